"""The parser of the packet core's replies."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.packets import count_term_words
from unbundle.spec.standalone import MAX_NEGLIGIBLE_WEIGHT, Program
from unbundle_hw import layouts
from unbundle_hw.pipeline import add_counter, add_register, delay_signal
from unbundle_hw.streams import FRAME_WORD, make_always_ready_signature


class ReplyParser(wiring.Component):
    """Extracts a reply's candidates, and drops those of negligible weight.

    Parameters:
        program: The stand-alone core's build parameters.

    Ports:
        start (in): Clears the counts and `max_weight`.
        i (in): The core's reply words.
        sending_trailer (in): Marks the trailer's words, which are ignored.
        o (out): The candidates above `MAX_NEGLIGIBLE_WEIGHT`.
        stored_count, negligible_count (out): The numbers of candidates output and dropped.
        max_weight (out): The largest magnitude.
        done (out): Pulses a cycle after the reply's last word.

    Latency: 2 cycles from a term's last word to `o`.
    Reference: `unbundle.standalone.reference.drop_negligible_weights`.
    """

    def __init__(self, program: Program) -> None:
        self._shape = shape = program.shape
        super().__init__(
            {
                "start": In(1),
                "i": In(make_always_ready_signature(FRAME_WORD)),
                "sending_trailer": In(1),
                "o": Out(make_always_ready_signature(layouts.make_entry_layout(shape))),
                "stored_count": Out(range(program.max_terms + 1)),
                "negligible_count": Out(range(program.max_terms + 1)),
                "max_weight": Out(shape.weight_bits),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape, entry = Module(), self._shape, self.o.payload
        word = add_register(m, self.i.payload.data, "word")
        valid = delay_signal(m, self.i.valid & ~self.sending_trailer, 1, "valid", strobe=True)
        _, last_part = add_counter(m, count_term_words(shape), valid, "part")
        previous_words = Signal(32 * (count_term_words(shape) - 1), reset_less=True)
        words = Cat(previous_words, word)
        with m.If(valid):
            m.d.sync += previous_words.eq(words[32:])
        term = layouts.make_entry_layout(shape)(words[: layouts.make_entry_layout(shape).size])
        m.d.sync += [
            entry.eq(term),
            self.o.valid.eq(valid & last_part & (term.weight > MAX_NEGLIGIBLE_WEIGHT)),
            self.done.eq(self.i.valid & self.i.payload.last),
        ]
        with m.If(valid & last_part & (term.weight <= MAX_NEGLIGIBLE_WEIGHT)):
            m.d.sync += self.negligible_count.eq(self.negligible_count + 1)
        with m.If(self.o.valid):
            m.d.sync += self.stored_count.eq(self.stored_count + 1)
            with m.If(entry.weight > self.max_weight):
                m.d.sync += self.max_weight.eq(entry.weight)
        with m.If(self.start):
            m.d.sync += Cat(self.stored_count, self.negligible_count, self.max_weight).eq(0)
        return m
