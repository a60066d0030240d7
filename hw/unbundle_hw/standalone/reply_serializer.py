"""Formats the beats of a reply."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import get_factor_order
from unbundle.spec.standalone import (
    COUNT_LSB,
    INDEX_BITS,
    WEIGHT_BITS,
    WEIGHT_FRACTION_BITS,
    Program,
)
from unbundle_hw.layouts import CALL, extract_index
from unbundle_hw.pipeline import add_register, delay_signal
from unbundle_hw.standalone import layouts, result_buffer
from unbundle_hw.streams import make_framed_layout


class ReplySerializer(wiring.Component):
    """Sends the terms of a result, and then its status.

    Parameters:
        program: The stand-alone core's build parameters.

    Ports:
        call (in): `run` is held until `done`.
        result (in): The status, and the threshold that selects the terms.
        exponent (in): The frame's scale, which converts weights to sample units.
        view (in): The result buffer's output, which must advance only while `o` is ready.
        o (out): The beats, with `last` on the status.

    Latency: 2 cycles from `view` to `o`.
    Reference: `unbundle.standalone.reference.convert_to_sample_units`.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        super().__init__(
            {
                "call": In(CALL),
                "result": In(layouts.make_result_layout(program)),
                "exponent": In(range(program.sample_bits)),
                "view": In(result_buffer.make_view_layout(program)),
                "o": Out(stream.Signature(make_framed_layout(program.reply_bits))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, program, view, beat = Module(), self._program, self.view, self.o.payload
        shape, term_count = program.shape, Signal.like(self.result.stored_count)
        with m.If(self.o.ready):
            above_threshold = (
                self.call.run & view.valid & (view.entry.weight > self.result.keep_threshold)
            )
            above_threshold = delay_signal(m, above_threshold, 1, "above_threshold", strobe=True)
            is_status = delay_signal(m, self.call.run & view.end, 1, "is_status", strobe=True)
            entry = add_register(m, view.entry, "entry")
            scaled = (view.entry.weight << self.exponent).shift_left(WEIGHT_FRACTION_BITS)
            bits = program.sample_bits - 1 + WEIGHT_FRACTION_BITS
            magnitude = add_register(m, scaled[shape.weight_bits :][:bits], "magnitude")
            weight = Mux(entry.negative, -magnitude, magnitude)
            order = get_factor_order(shape.sizes)
            indices = (
                extract_index(shape, entry.key, order.index(f)) for f in range(shape.factors)
            )
            term = Cat(
                *(extend_bits(i, INDEX_BITS) for i in indices), extend_bits(weight, WEIGHT_BITS)
            )
            status_beat = Cat(extend_bits(self.result.status, COUNT_LSB), term_count)
            m.d.sync += [
                self.o.valid.eq(above_threshold | is_status),
                beat.data.eq(Mux(is_status, status_beat, term)),
                beat.last.eq(is_status),
                term_count.eq(Mux(is_status, 0, term_count + above_threshold)),
            ]
        m.d.comb += self.call.done.eq(self.o.valid & self.o.ready & beat.last)
        return m


def extend_bits(value: Any, bits: int) -> Any:
    return (value | Const(0, bits))[:bits]
