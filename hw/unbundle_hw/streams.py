"""Stream types, and the registers and queues between blocks."""

from typing import Any

from amaranth import Module, Shape, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out


def make_framed_layout(bits: int) -> StructLayout:
    return StructLayout({"data": bits, "last": 1})


FRAME_BYTE = make_framed_layout(8)
FRAME_WORD = make_framed_layout(32)
"""A word of a reply or of a frame."""


def make_always_ready_signature(payload: Any) -> stream.Signature:
    """A stream without backpressure."""
    return stream.Signature(payload, always_ready=True)


class Stage(wiring.Component):
    """A one-entry buffer that cuts both timing paths. It passes one item in two cycles.

    Parameters:
        shape: The shape of the payload.

    Ports:
        i (in): The input stream.
        o (out): The output stream.

    Latency: 1 cycle.
    Reference: none; it only buffers.
    """

    def __init__(self, shape: Any) -> None:
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        data = Signal.like(self.o.payload, reset_less=True)
        m.d.comb += [self.i.ready.eq(~self.o.valid), self.o.payload.eq(data)]
        with m.If(~self.o.valid):
            m.d.sync += [data.eq(self.i.payload), self.o.valid.eq(self.i.valid)]
        with m.Elif(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        return m


class SkidBuffer(wiring.Component):
    """A two-entry buffer that cuts both timing paths. It passes one item per cycle.

    Parameters:
        payload: The shape of the payload.

    Ports:
        i (in): The input stream.
        o (out): The output stream.

    Latency: 1 cycle.
    Reference: none; it only buffers.
    """

    def __init__(self, payload: Any) -> None:
        super().__init__({"i": In(stream.Signature(payload)), "o": Out(stream.Signature(payload))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        overflow = Signal.like(self.i.payload, reset_less=True)
        overflow_valid = Signal()
        m.d.comb += self.i.ready.eq(~overflow_valid)
        with m.If(~overflow_valid):
            m.d.sync += overflow.eq(self.i.payload)
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += [self.o.valid.eq(overflow_valid | self.i.valid), overflow_valid.eq(0)]
            with m.If(overflow_valid):
                m.d.sync += self.o.payload.eq(overflow)
            with m.Else():
                m.d.sync += self.o.payload.eq(self.i.payload)
        with m.Elif(self.i.valid):
            m.d.sync += overflow_valid.eq(1)
        return m


class Queue(wiring.Component):
    """A FIFO between skid buffers, since a block RAM's output takes half a cycle.

    Parameters:
        shape: The shape of the payload.
        depth: FIFO entries.

    Ports:
        i (in): The input stream.
        o (out): The output stream.

    Latency: 4 cycles.
    Reference: none; it only buffers.
    """

    def __init__(self, shape: Any, depth: int) -> None:
        self._width, self._depth = Shape.cast(shape).width, depth
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.input_buffer = input_buffer = SkidBuffer(self._width)
        m.submodules.fifo = fifo = SyncFIFOBuffered(width=self._width, depth=self._depth)
        m.submodules.output_buffer = output_buffer = SkidBuffer(self._width)
        wiring.connect(m, wiring.flipped(self.i), input_buffer.i)
        wiring.connect(m, input_buffer.o, fifo.w_stream)
        wiring.connect(m, fifo.r_stream, output_buffer.i)
        wiring.connect(m, output_buffer.o, wiring.flipped(self.o))
        return m
