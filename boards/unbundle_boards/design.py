"""Everything between a board's pins and the framed core."""

from amaranth import ClockDomain, DomainRenamer, Elaboratable, Module, Signal, Value
from amaranth.build import Platform
from amaranth.lib import cdc, io, wiring
from amaranth.lib.wiring import In, Out

from unbundle_boards.crossing import ByteCrossing
from unbundle_boards.families.base import Family, PllSetting
from unbundle_boards.ulpi_pads import UlpiPads
from unbundle_hw.link.uart import Uart
from unbundle_hw.link.usb import UsbSerial


class UartBridge(wiring.Component):
    """Connects a design in the `sync` domain to a UART in the `link` domain.

    Parameters:
        top: A component with the byte streams `rx` and `tx`.
        link_hz: The frequency of `link`.
        baud: The bit rate.

    Ports:
        rx_pin (in): The UART's input.
        tx_pin (out): The UART's output.

    Latency: that of `top`, plus a `Uart` and a `ByteCrossing` in each direction.
    Reference: none; it only connects ports.
    """

    rx_pin: Signal
    tx_pin: Signal

    def __init__(self, top: wiring.Component, link_hz: float, baud: int) -> None:
        self.top = top
        self.uart = Uart(link_hz, baud)
        super().__init__({"rx_pin": In(1, init=1), "tx_pin": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.top = top = self.top
        m.submodules.uart = DomainRenamer("link")(self.uart)
        m.submodules.rx_crossing = rx_crossing = ByteCrossing("link", "sync")
        m.submodules.tx_crossing = tx_crossing = ByteCrossing("sync", "link")
        # A UART has no backpressure, and the crossing is free long before the next byte.
        m.d.comb += [
            rx_crossing.i.valid.eq(self.uart.rx.valid),
            rx_crossing.i.payload.eq(self.uart.rx.payload),
        ]
        wiring.connect(m, rx_crossing.o, top.rx)
        m.d.comb += [
            tx_crossing.i.valid.eq(top.tx.valid),
            tx_crossing.i.payload.eq(top.tx.payload.data),
            top.tx.ready.eq(tx_crossing.i.ready),
            self.uart.tx.valid.eq(tx_crossing.o.valid),
            self.uart.tx.payload.data.eq(tx_crossing.o.payload),
            tx_crossing.o.ready.eq(self.uart.tx.ready),
            self.uart.rx_pin.eq(self.rx_pin),
            self.tx_pin.eq(self.uart.tx_pin),
        ]
        return m


class Design(Elaboratable):
    """`top` on the PLL's clock, held in reset until it locks, with a link and a heartbeat."""

    def __init__(
        self, top: wiring.Component, family: Family, setting: PllSetting, link: str, baud: int
    ) -> None:
        self.top, self.family, self.setting, self.link, self.baud = top, family, setting, link, baud

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        clocks = self.family.add_clocks(m, self.setting)
        reset = ~clocks.locked
        if platform.default_rst:
            m.submodules.button = button = io.Buffer(
                "i", platform.request(platform.default_rst, dir="-")
            )
            reset |= button.i
        add_domain(m, "sync", clocks.core, reset)

        if self.link == "usb":
            self.add_usb(m, reset)
        else:
            add_domain(m, "link", clocks.link, reset)
            self.add_uart(m, platform, clocks.link_hz)
        self.add_heartbeat(m, platform)
        if ("esp32", 0) in platform.resources:
            disable_esp32_loader(m, platform)
        return m

    def add_uart(self, m: Module, platform: Platform, link_hz: float) -> None:
        pins = platform.request("uart", dir="-")
        m.submodules.rx_pad = rx = io.Buffer("i", pins.rx)
        m.submodules.tx_pad = tx = io.Buffer("o", pins.tx)
        m.submodules.bridge = bridge = UartBridge(self.top, link_hz, self.baud)
        m.d.comb += [bridge.rx_pin.eq(rx.i), tx.o.eq(bridge.tx_pin)]

    def add_usb(self, m: Module, reset: Value) -> None:
        m.submodules.ulpi = pads = UlpiPads()
        add_domain(m, "usb", pads.clock, reset)

        m.submodules.top = top = self.top
        m.submodules.serial = serial = UsbSerial()
        wiring.connect(m, serial.rx, top.rx)
        wiring.connect(m, top.tx, serial.tx)
        # Not by the USB domain's reset, whose release needs the clock that a PHY in reset stops.
        m.d.sync += pads.reset.eq(0)
        m.d.comb += [
            pads.to_phy.eq(serial.to_phy),
            serial.from_phy.eq(pads.from_phy),
        ]

    def add_heartbeat(self, m: Module, platform: Platform) -> None:
        if ("led", 0) in platform.resources:
            pin = platform.request("led", dir="-")
        elif ("rgb_led", 0) in platform.resources:
            pin = platform.request("rgb_led", dir="-").g
        else:
            return
        m.submodules.led = led = io.Buffer("o", pin)
        beat = Signal(round(self.setting.hz / 2).bit_length())
        m.d.sync += beat.eq(beat + 1)
        m.d.comb += led.o.eq(beat[-1])


def disable_esp32_loader(m: Module, platform: Platform) -> None:
    """While its GPIO0 is low, the firmware of a ULX3S's ESP32 loads a bitstream of its own.

    From v3.1.6 of the board, GPIO0 is on the pin that the platform calls `en`.
    """
    pins = platform.request("esp32", dir="-")
    m.submodules.esp32 = pads = io.Buffer("o", pins.gpio0 + pins.en)
    m.d.comb += pads.o.eq(0b11)


def add_domain(m: Module, name: str, clock: Value, reset: Value) -> None:
    domain = ClockDomain(name)
    m.domains += domain
    m.d.comb += domain.clk.eq(clock)
    m.submodules[f"{name}_reset"] = cdc.ResetSynchronizer(reset, domain=name)
