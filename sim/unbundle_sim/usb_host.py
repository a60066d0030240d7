"""A high-speed USB host with one serial device, as a `Port` for the real driver."""

import struct
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum

from amaranth.lib.crc.catalog import CRC5_USB, CRC16_USB

from unbundle.spec.errors import UnbundleError
from unbundle_hw.link.usb import USB_HZ
from unbundle_sim.ulpi import LineState, Phy

MILLISECOND = int(USB_HZ / 1000)
MICROFRAME = MILLISECOND // 8
TIMEOUT_CYCLES = 92
"""The 736 bit times within which a device must answer."""
TRANSACTION_OVERHEAD = 80
CHIRP_CYCLES = MILLISECOND // 20
FUNCTION_CONTROL, HIGH_SPEED = 0x04, 0x40
GET_DESCRIPTOR, SET_ADDRESS = (0x80, 6), (0x00, 5)
SET_CONFIGURATION, CLEAR_HALT = (0x00, 9), (0x02, 1)
SET_LINE_CODING, GET_LINE_CODING = (0x21, 0x20), (0xA1, 0x21)
SET_CONTROL_LINE_STATE, SEND_BREAK = (0x21, 0x22), (0x21, 0x23)
DTR_AND_RTS = 3
DEVICE, CONFIGURATION, ENDPOINT, BULK = 1, 2, 5, 2
CONTROL_PACKET_BYTES = 64


class Pid(IntEnum):
    OUT = 0xE1
    IN = 0x69
    SOF = 0xA5
    SETUP = 0x2D
    PING = 0xB4
    DATA0 = 0xC3
    DATA1 = 0x4B
    ACK = 0xD2
    NAK = 0x5A


DATA = (Pid.DATA0, Pid.DATA1)
_crc5, _crc16 = CRC5_USB(data_width=11), CRC16_USB(data_width=8)


def build_token(pid: Pid, field: int) -> bytes:
    return struct.pack("<BH", pid, field | _crc5.compute([field]) << 11)


def build_data_packet(toggle: int, payload: bytes) -> bytes:
    return bytes([DATA[toggle], *payload]) + _crc16.compute(payload).to_bytes(2, "little")


class UsbHost:
    """Resets and enumerates the device, then takes turns at its two bulk endpoints.

    The driver gets its turn once a microframe, and time stands still while it works.
    """

    name = "simulated USB"
    timeout = 2.0

    def __init__(self, phy: Phy) -> None:
        self.phy = phy
        self.nak_count = 0
        """OUT packets and pings that the device was too full for."""
        self._address = 0
        self._toggles: Counter[tuple[Pid, int]] = Counter()
        self._unsent = bytearray()
        self._must_ping = False
        self._reset()
        self._enumerate()

    @property
    def seconds(self) -> float:
        """Bus time since power-up."""
        return self.phy.cycles / USB_HZ

    def write(self, data: bytes) -> None:
        self._unsent += data

    def read(self) -> bytes:
        """Run one microframe."""
        end = self.phy.cycles + MICROFRAME
        self.phy.send(build_token(Pid.SOF, self.phy.cycles // MILLISECOND % 2048))
        last_start = end - self.packet_bytes - TRANSACTION_OVERHEAD
        received = b""
        while self.phy.cycles < last_start:
            received += self._transfer_in(self._bulk_in) or b""
            if self._unsent and self.phy.cycles < last_start:
                self._send_pending()
        self.phy.listen(end - self.phy.cycles)
        return received

    def close(self) -> None:
        """A simulation holds nothing that needs closing."""

    def _reset(self) -> None:
        """The handshake that takes a device from full speed to high speed."""
        self.phy.set_line(LineState.J)
        self.phy.listen(MILLISECOND + MICROFRAME)
        self.phy.set_line(LineState.SE0)
        chirp = self.phy.listen(MILLISECOND)
        for state in 3 * [LineState.K, LineState.J] + [LineState.SE0]:
            self.phy.set_line(state)
            self.phy.listen(CHIRP_CYCLES)
        if len(chirp or b"") < MILLISECOND or self.phy.registers[FUNCTION_CONTROL] != HIGH_SPEED:
            raise UnbundleError("the simulated USB device did not reach high speed")

    def clear_halts(self) -> None:
        """Start both bulk endpoints afresh, as a host may when a port is opened."""
        for pid, address in (Pid.IN, 0x80 | self._bulk_in), (Pid.OUT, self._bulk_out):
            self.control(CLEAR_HALT, 0, index=address)
            self._toggles[pid, address & 15] = 0

    def _enumerate(self) -> None:
        """Up to the opening of the port, with the class requests of Linux's cdc-acm."""
        self.control(GET_DESCRIPTOR, DEVICE << 8, read_length=CONTROL_PACKET_BYTES)
        self.control(SET_ADDRESS, 1)
        self._address = 1
        configuration = self.control(GET_DESCRIPTOR, CONFIGURATION << 8, read_length=255)
        for descriptor in split_descriptors(configuration):
            if descriptor[1] == ENDPOINT and descriptor[3] == BULK:
                self.packet_bytes = int.from_bytes(descriptor[4:6], "little")
                if descriptor[2] & 0x80:
                    self._bulk_in = descriptor[2] & 15
                else:
                    self._bulk_out = descriptor[2]
        self.control(SET_CONFIGURATION, 1)
        self.control(SET_LINE_CODING, 0, struct.pack("<IBBB", 9600, 0, 0, 8))
        self.control(SET_CONTROL_LINE_STATE, DTR_AND_RTS)

    def control(
        self,
        request: tuple[int, int],
        value: int,
        sent: bytes = b"",
        read_length: int = 0,
        index: int = 0,
    ) -> bytes:
        self._toggles[Pid.SETUP, 0], self._toggles[Pid.OUT, 0], self._toggles[Pid.IN, 0] = 0, 1, 1
        setup = struct.pack("<BBHHH", *request, value, index, len(sent) or read_length)
        accepted = self._transfer_out(0, setup, Pid.SETUP) and (
            not sent or self._transfer_out(0, sent)
        )
        parts = [self._transfer_in(0)]
        while len(parts[-1] or b"") == CONTROL_PACKET_BYTES:
            parts.append(self._transfer_in(0))
        if not accepted or None in parts or (read_length and not self._transfer_out(0, b"")):
            raise UnbundleError(f"the simulated USB device refused the request {setup.hex()}")
        return b"".join(filter(None, parts))

    def _send_pending(self) -> None:
        if self._must_ping:
            self._send_token(Pid.PING, self._bulk_out)
            self._must_ping = not self._await_ack()
        elif self._transfer_out(self._bulk_out, bytes(self._unsent[: self.packet_bytes])):
            del self._unsent[: self.packet_bytes]
        else:
            self._must_ping = True

    def _transfer_out(self, endpoint: int, payload: bytes, pid: Pid = Pid.OUT) -> bool:
        self._send_token(pid, endpoint)
        self.phy.send(build_data_packet(self._toggles[pid, endpoint], payload))
        accepted = self._await_ack()
        self._toggles[pid, endpoint] ^= accepted
        return accepted

    def _transfer_in(self, endpoint: int) -> bytes | None:
        """New data, if the device has any and it arrives intact."""
        self._send_token(Pid.IN, endpoint)
        packet = self.phy.listen(TIMEOUT_CYCLES)
        if not packet or packet[0] not in DATA:
            return None
        toggle, payload = DATA.index(Pid(packet[0])), packet[1:-2]
        if packet != build_data_packet(toggle, payload):
            return None
        self.phy.send(bytes([Pid.ACK]))
        if toggle != self._toggles[Pid.IN, endpoint]:
            return None
        self._toggles[Pid.IN, endpoint] ^= 1
        return payload

    def _send_token(self, pid: Pid, endpoint: int) -> None:
        self.phy.send(build_token(pid, self._address | endpoint << 7))

    def _await_ack(self) -> bool:
        answer = self.phy.listen(TIMEOUT_CYCLES)
        self.nak_count += answer == bytes([Pid.NAK])
        return answer == bytes([Pid.ACK])


def split_descriptors(data: bytes) -> Iterator[bytes]:
    while data:
        yield data[: data[0]]
        data = data[data[0] :]
