"""A register stage between a ULPI link and its PHY.

LUNA drives the bus through deep logic and acts on `nxt` at once, which misses the PHY's setup time.
"""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

FROM_PHY = data.StructLayout({"data": 8, "dir": 1, "nxt": 1})
TO_PHY = data.StructLayout({"data": 8, "stp": 1})
ULPI_PORTS = {"from_phy": In(FROM_PHY), "to_phy": Out(data.ArrayLayout(TO_PHY, 2))}
"""Towards the pads. `from_phy` is what the pins held in the last cycle. In the next they hold
`to_phy[nxt]`, by the `nxt` of this cycle, or zeros if `dir` is high."""
DEPTH = 8
HIGH_WATERMARK = DEPTH - 3
"""Two more bytes and a stop can enter the queue after it has reached this level."""


class UlpiStage(wiring.Component):
    """Emulates the PHY towards the link, so that the next byte is ready when the PHY requests it.

    The link's commands, a transmission or a register write, pass through a queue one at a time.
    Register reads are not supported.

    Ports:
        from_phy (in): The pins in the previous cycle.
        to_phy (out): The pins in the next cycle, for each value of `nxt`.
        to_link (out): The emulated PHY's outputs.
        from_link (in): The link's outputs.

    Latency: 0 cycles for received data. A packet leaves once its first byte is queued, and a
        register write once it is complete.
    Reference: none; `unbundle_sim.ulpi.Phy` models its peer.
    """

    from_phy: data.View
    to_phy: data.View
    to_link: data.View
    from_link: data.View

    def __init__(self) -> None:
        super().__init__(ULPI_PORTS | {"to_link": Out(FROM_PHY), "from_link": In(TO_PHY)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = Memory(shape=TO_PHY, depth=DEPTH, init=[])
        write = queue.write_port()
        current, successor = (queue.read_port(domain="comb") for _ in range(2))
        phy, link = self.from_phy, self.from_link
        last_address = Signal.like(current.addr)

        # A command fills the queue from address 0. A packet may leave once it has begun, and a
        # register write once it is whole, since the PHY can make that start again at any byte.
        filling = Signal()
        command_started = Signal()
        command_complete = Signal()
        is_register = Signal()
        has_space = Signal()
        turnaround = Signal()
        level = (write.addr - last_address)[: len(write.addr)]
        m.d.sync += [has_space.eq(level < HIGH_WATERMARK), turnaround.eq(phy.dir)]
        m.d.comb += [
            self.to_link.data.eq(phy.data),
            self.to_link.dir.eq(phy.dir),
            self.to_link.nxt.eq(Mux(phy.dir, phy.nxt, filling & has_space)),
            write.data.eq(link),
            write.en.eq(filling & (link.stp | has_space & ~phy.dir)),
        ]
        with m.If(write.en):
            m.d.sync += [write.addr.eq(write.addr + 1), command_started.eq(1)]
        with m.If(~filling & ~command_complete):
            m.d.sync += [write.addr.eq(0), is_register.eq(link.data[7])]
            m.d.sync += filling.eq(link.data[6:].any() & ~phy.dir & ~turnaround)
        with m.Elif(filling & link.stp):
            m.d.sync += [filling.eq(0), command_complete.eq(1)]
        with m.Elif(filling & phy.dir & (is_register | ~command_started)):
            # The link has seen the PHY take the bus, and will start this command again.
            m.d.sync += [filling.eq(0), command_started.eq(0)]

        # What the pins hold now follows from what they held, and from what the PHY then did.
        was_requesting = Signal()
        was_driving = Signal()
        stopped = Signal()
        accepted = Signal()
        dropping = Signal()
        continuing = was_driving & ~stopped & ~phy.dir
        driving = continuing | was_requesting & ~phy.dir
        requesting = Mux(is_register, command_complete, command_started) & ~(
            was_requesting | was_driving | dropping | phy.dir
        )
        m.d.comb += [
            current.addr.eq(Mux(continuing, last_address + phy.nxt, 0)),
            successor.addr.eq(current.addr + 1),
        ]
        m.d.sync += [
            was_requesting.eq(requesting),
            was_driving.eq(driving),
            stopped.eq(driving & current.data.stp),
            last_address.eq(Mux(dropping, write.addr, current.addr)),
        ]
        with m.If(requesting):
            m.d.comb += [self.to_phy[0].eq(current.data), self.to_phy[1].eq(current.data)]
        with m.Elif(driving & ~current.data.stp):
            m.d.comb += [self.to_phy[0].eq(current.data), self.to_phy[1].eq(successor.data)]

        # When the PHY takes the bus, a command starts again, unless it is a packet that has begun
        # to leave. The rest of that is dropped, and the host asks for it again.
        with m.If(stopped & ~(phy.dir & is_register) | dropping & command_complete):
            m.d.sync += [
                command_started.eq(0),
                command_complete.eq(0),
                accepted.eq(0),
                dropping.eq(0),
            ]
        with m.Elif(continuing & phy.nxt & ~is_register):
            m.d.sync += accepted.eq(1)
        with m.Elif(accepted & phy.dir):
            m.d.sync += dropping.eq(1)
        return m
