"""Unpacks beats into samples."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.standalone import Program
from unbundle_hw.standalone import layouts
from unbundle_hw.streams import make_framed_layout


class SampleUnpacker(wiring.Component):
    """Outputs one sample per cycle, and at most D per frame. Only `last` ends a frame.

    Parameters:
        program: The stand-alone core's build parameters.

    Ports:
        i (in): Beats of `program.samples_per_beat` samples.
        o (out): Samples. The last has `wrong_length` if the frame had another number of beats.

    Latency: 0; it is combinational.
    Reference: the inverse of `unbundle.Standalone.frame_beats`.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        super().__init__(
            {
                "i": In(stream.Signature(make_framed_layout(program.frame_bits))),
                "o": Out(stream.Signature(layouts.make_sample_layout(program))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, program, beat, sample = Module(), self._program, self.i.payload, self.o.payload
        element = Signal(range(program.shape.dim))
        part = Signal(range(program.samples_per_beat))
        final = Signal()
        too_long = Signal()
        beat_done = final | (part == program.samples_per_beat - 1)
        skipping = final & ~beat.last
        m.d.comb += [
            sample.value.eq(beat.data.word_select(part, program.sample_bits)),
            sample.last.eq(beat_done & beat.last),
            sample.wrong_length.eq(sample.last & (too_long | ~final)),
            self.o.valid.eq(self.i.valid & ~skipping),
            self.i.ready.eq(skipping | self.o.ready & beat_done),
        ]
        with m.If(self.i.valid & skipping):
            m.d.sync += too_long.eq(1)
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [element.eq(element + 1), part.eq(part + 1)]
            m.d.sync += final.eq(element == program.shape.dim - 2)
            with m.If(beat_done):
                m.d.sync += part.eq(0)
            with m.If(sample.last):
                m.d.sync += [element.eq(0), final.eq(0), too_long.eq(0)]
        return m
