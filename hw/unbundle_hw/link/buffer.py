"""The receive buffer: a FIFO that a frame enters atomically."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from unbundle.spec.frames import POSITION_BITS
from unbundle.spec.shape import count_index_bits
from unbundle_hw.streams import make_always_ready_signature


class ReceiveBuffer(wiring.Component):
    """Stores the output of `Deframer`, and outputs the bodies of committed frames.

    The memory has one 16-bit port and is never read before it is written, so it fits an iCE40's
    SPRAM. Its attribute `uninitialised` tells a build that its initial contents may be dropped.

    Parameters:
        size_bytes: The capacity.

    Ports:
        load, origin (in): Set `accepted` and `consumed` to `origin`, in the cycle after a reset.
        start (in): Discards uncommitted data.
        i (in): Half-words of a frame's body and CRC.
        commit (in): Keeps everything since `start` except the last word, the CRC, unless it
            overflowed.
        o (out): The committed words.
        accepted, consumed (out): Counts of the words in and out.

    Latency: one word per 5 cycles, or slower while bytes arrive.
    Reference: none; docs/protocol.md specifies it.
    """

    def __init__(self, size_bytes: int) -> None:
        self._depth = size_bytes // 2
        super().__init__(
            {
                "load": In(1),
                "origin": In(POSITION_BITS),
                "start": In(1),
                "i": In(make_always_ready_signature(16)),
                "commit": In(1),
                "o": Out(stream.Signature(32)),
                "accepted": Out(POSITION_BITS),
                "consumed": Out(POSITION_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        memory = Memory(shape=16, depth=self._depth, init=[], attrs={"uninitialised": 1})
        m.submodules.memory = memory
        write = memory.write_port()
        read = memory.read_port()
        m.d.comb += [read.addr.eq(write.addr), read.en.eq(~write.en)]

        head = Signal(POSITION_BITS + 1)
        tail = Signal(POSITION_BITS + 1)
        full = Signal()
        overflowed = Signal()
        m.d.comb += self.consumed.eq(tail[1:])
        m.d.sync += [
            full.eq((head - tail)[count_index_bits(self._depth)]),
            write.addr.eq(Mux(self.i.valid, head, tail)),
            write.data.eq(self.i.payload),
            write.en.eq(self.i.valid & ~full),
        ]
        with m.If(self.start):
            m.d.sync += [head.eq(Cat(0, self.accepted)), overflowed.eq(0)]
        with m.Elif(self.i.valid & full):
            m.d.sync += overflowed.eq(1)
        with m.Elif(self.i.valid):
            m.d.sync += head.eq(head + 1)
        with m.If(self.commit & ~overflowed):
            m.d.sync += self.accepted.eq(head[1:] - 1)

        # One word is in flight at a time, so `nonempty` is current again before it has left.
        nonempty = Signal()
        fetched = Signal()
        fetch = nonempty & ~fetched & ~self.i.valid
        reading = Signal(2)
        high_half = Signal()
        m.d.sync += [nonempty.eq(self.accepted != self.consumed), reading.eq(Cat(fetch, reading))]
        with m.If(fetch):
            m.d.sync += [tail.eq(tail + 1), fetched.eq(tail[0])]
        with m.If(reading[-1]):
            m.d.sync += [
                self.o.payload.eq(Cat(self.o.payload[16:], read.data)),
                self.o.valid.eq(high_half),
                high_half.eq(~high_half),
            ]
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [self.o.valid.eq(0), fetched.eq(0)]

        with m.If(self.load):
            m.d.sync += [self.accepted.eq(self.origin), tail.eq(Cat(0, self.origin))]
        return m
