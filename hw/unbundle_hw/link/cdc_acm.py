"""A USB serial device on LUNA's endpoints.

LUNA's own device rejects requests that hosts send to a serial port, and claims to be a modem.
"""

import struct
from enum import IntEnum
from typing import Any

from amaranth import Cat, Elaboratable, Module, Signal
from luna.gateware.stream import StreamInterface
from luna.gateware.stream.generator import StreamSerializer
from luna.gateware.usb.stream import USBInStreamInterface
from luna.gateware.usb.usb2.device import USBDevice
from luna.gateware.usb.usb2.endpoints.stream import USBStreamInEndpoint, USBStreamOutEndpoint
from luna.gateware.usb.usb2.request import USBRequestHandler
from usb_protocol.emitters import DeviceDescriptorCollection
from usb_protocol.emitters.descriptors import cdc
from usb_protocol.types import USBRequestType, USBTransferType

from unbundle.spec.frames import BAUD

# The identifier that pid.codes sets aside for tests. A product needs its own.
VENDOR_ID, PRODUCT_ID = 0x1209, 0x0001
PACKET_BYTES, NOTIFICATION_BYTES = 512, 16
NOTIFICATION_ENDPOINT, DATA_ENDPOINT, TO_HOST = 3, 4, 0x80
CONTROL_INTERFACE, DATA_INTERFACE = 0, 1
# Class, subclass and protocol. With a protocol, ModemManager would send AT commands to the port.
ASSOCIATED_INTERFACES, SERIAL_CONTROL, SERIAL_DATA = (0xEF, 2, 1), (2, 2, 0), (0x0A, 0, 0)
DEFAULT_LINE_CODING = struct.pack("<IBBB", BAUD, 0, 0, 8)


class Request(IntEnum):
    SET_LINE_CODING = 0x20
    GET_LINE_CODING = 0x21
    SET_CONTROL_LINE_STATE = 0x22
    SEND_BREAK = 0x23


def build_descriptors() -> DeviceDescriptorCollection:
    """There is no serial number: it would be the same on every board with this bitstream."""
    collection = DeviceDescriptorCollection()
    with collection.DeviceDescriptor() as device:
        device.idVendor, device.idProduct = VENDOR_ID, PRODUCT_ID
        device.bDeviceClass, device.bDeviceSubclass, device.bDeviceProtocol = ASSOCIATED_INTERFACES
        device.iManufacturer = device.iProduct = "unbundle"
        device.bNumConfigurations = 1
    with collection.ConfigurationDescriptor() as configuration:
        with configuration.InterfaceAssociationDescriptor() as pair:
            pair.bFirstInterface, pair.bInterfaceCount = CONTROL_INTERFACE, 2
            pair.bFunctionClass, pair.bFunctionSubClass, pair.bFunctionProtocol = SERIAL_CONTROL
        with configuration.InterfaceDescriptor() as control:
            set_interface_class(control, CONTROL_INTERFACE, SERIAL_CONTROL)
            calls = cdc.CallManagementFunctionalDescriptorEmitter()
            union = cdc.UnionFunctionalDescriptorEmitter()
            union.bControlInterface = CONTROL_INTERFACE
            union.bSubordinateInterface0 = calls.bDataInterface = DATA_INTERFACE
            header, model = cdc.HeaderDescriptorEmitter(), cdc.ACMFunctionalDescriptorEmitter()
            for functional in header, calls, model, union:
                control.add_subordinate_descriptor(functional)
            with control.EndpointDescriptor() as endpoint:
                endpoint.bEndpointAddress = TO_HOST | NOTIFICATION_ENDPOINT
                endpoint.bmAttributes = USBTransferType.INTERRUPT
                endpoint.wMaxPacketSize, endpoint.bInterval = NOTIFICATION_BYTES, 11
        with configuration.InterfaceDescriptor() as data:
            set_interface_class(data, DATA_INTERFACE, SERIAL_DATA)
            for address in TO_HOST | DATA_ENDPOINT, DATA_ENDPOINT:
                with data.EndpointDescriptor() as endpoint:
                    endpoint.bEndpointAddress, endpoint.wMaxPacketSize = address, PACKET_BYTES
    return collection


def set_interface_class(interface: Any, number: int, kind: tuple[int, int, int]) -> None:
    interface.bInterfaceNumber = number
    interface.bInterfaceClass, interface.bInterfaceSubclass, interface.bInterfaceProtocol = kind


class LineRequests(USBRequestHandler):
    """Accepts any line coding, which has no effect, and returns it on request."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        port, setup = self.interface, self.interface.setup
        size = len(DEFAULT_LINE_CODING)
        coding = Signal(8 * size, init=int.from_bytes(DEFAULT_LINE_CODING, "little"))
        m.submodules.serializer = serializer = StreamSerializer(
            size, "usb", stream_type=USBInStreamInterface, max_length_width=len(setup.length)
        )
        m.d.comb += [
            serializer.stream.attach(port.tx),
            Cat(*serializer.data).eq(coding),
            serializer.max_length.eq(setup.length),
        ]
        with m.If((setup.type == USBRequestType.CLASS) & setup.request.matches(*Request)):
            m.d.comb += port.claim.eq(1)
            with m.If(setup.request == Request.GET_LINE_CODING):
                m.d.comb += [
                    serializer.start.eq(port.data_requested),
                    port.handshakes_out.ack.eq(port.status_requested),
                ]
            with m.Else():
                m.d.comb += port.handshakes_out.ack.eq(port.rx_ready_for_response)
                with m.If(port.rx.valid & port.rx.next):
                    m.d.usb += coding.eq(Cat(coding[8:], port.rx.payload))
                with m.If(port.status_requested):
                    m.d.comb += self.send_zlp()
        return m


class Notifications(USBStreamInEndpoint):
    """An endpoint that never sends.

    LUNA names a second endpoint of one class by its memory address, which would defeat every cache.
    """


class CdcAcm(Elaboratable):
    """`rx` and `tx` are LUNA's streams, in the `usb` domain."""

    def __init__(self, bus: object) -> None:
        self._bus = bus
        self.rx, self.tx = StreamInterface(), StreamInterface()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.usb = usb = USBDevice(bus=self._bus)
        usb.add_standard_control_endpoint(build_descriptors()).add_request_handler(LineRequests())
        bulk = {"endpoint_number": DATA_ENDPOINT, "max_packet_size": PACKET_BYTES}
        out_endpoint, in_endpoint = USBStreamOutEndpoint(**bulk), USBStreamInEndpoint(**bulk)
        idle = Notifications(
            endpoint_number=NOTIFICATION_ENDPOINT, max_packet_size=NOTIFICATION_BYTES
        )
        for endpoint in idle, out_endpoint, in_endpoint:
            usb.add_endpoint(endpoint)
        m.d.comb += [
            in_endpoint.stream.stream_eq(self.tx),
            self.rx.stream_eq(out_endpoint.stream),
            usb.connect.eq(1),
        ]
        return m
