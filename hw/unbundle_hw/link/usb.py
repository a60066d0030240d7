"""A high-speed USB serial port on a ULPI PHY."""

from types import SimpleNamespace

from amaranth import DomainRenamer, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import AsyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from unbundle_hw.link.cdc_acm import CdcAcm
from unbundle_hw.link.ulpi import ULPI_PORTS, UlpiStage
from unbundle_hw.streams import FRAME_BYTE

USB_HZ = 60e6
FIFO_BYTES = 2048


class UsbSerial(wiring.Component):
    """A CDC-ACM device. The ULPI ports are in the `usb` domain, and the streams in `sync`.

    Ports:
        from_phy (in): As for `UlpiStage`.
        to_phy (out): As for `UlpiStage`.
        rx (out): Bytes from the host.
        tx (in): Bytes to the host. They leave in full packets while more are queued, and otherwise
            directly after a `last`.

    Latency: depends on the host's polling.
    Reference: none; `unbundle_sim.usb_host.UsbHost` models its peer.
    """

    from_phy: data.View
    to_phy: data.View
    rx: stream.Interface
    tx: stream.Interface

    def __init__(self) -> None:
        streams = {"rx": Out(stream.Signature(8)), "tx": In(stream.Signature(FRAME_BYTE))}
        super().__init__(ULPI_PORTS | streams)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.stage = stage = DomainRenamer("usb")(UlpiStage())
        m.d.comb += [stage.from_phy.eq(self.from_phy), self.to_phy.eq(stage.to_phy)]
        # The board drives the PHY's clock and reset. LUNA still gets dummy signals for them, since
        # with a reset it waits for the PHY to start.
        bus = SimpleNamespace(
            data=SimpleNamespace(i=stage.to_link.data, o=stage.from_link.data, oe=Signal()),
            dir=SimpleNamespace(i=stage.to_link.dir),
            nxt=SimpleNamespace(i=stage.to_link.nxt),
            stp=SimpleNamespace(o=stage.from_link.stp),
            clk=SimpleNamespace(o=Signal()),
            rst=SimpleNamespace(o=Signal()),
        )
        m.submodules.device = device = CdcAcm(bus)
        m.submodules.rx_fifo = rx_fifo = AsyncFIFOBuffered(
            width=8, depth=FIFO_BYTES + 1, w_domain="usb", r_domain="sync"
        )
        m.submodules.tx_fifo = tx_fifo = AsyncFIFOBuffered(
            width=9, depth=FIFO_BYTES + 1, w_domain="sync", r_domain="usb"
        )
        wiring.connect(m, rx_fifo.r_stream, wiring.flipped(self.rx))
        m.d.comb += [
            rx_fifo.w_data.eq(device.rx.payload),
            rx_fifo.w_en.eq(device.rx.valid),
            device.rx.ready.eq(rx_fifo.w_rdy),
            tx_fifo.w_data.eq(self.tx.payload),
            tx_fifo.w_en.eq(self.tx.valid),
            self.tx.ready.eq(tx_fifo.w_rdy),
        ]

        # One byte is held back, to see whether another follows it.
        lookahead = Signal.like(self.tx.payload)
        m.d.comb += [
            tx_fifo.r_en.eq(~device.tx.valid | device.tx.ready),
            device.tx.payload.eq(lookahead.data),
            device.tx.last.eq(lookahead.last & ~tx_fifo.r_rdy),
        ]
        with m.If(tx_fifo.r_en):
            m.d.usb += [lookahead.eq(tx_fifo.r_data), device.tx.valid.eq(tx_fifo.r_rdy)]
        return m
