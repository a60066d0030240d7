"""Final selection, and the reply."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.packets import (
    KEEP_LSB,
    LONG_LSB,
    LONG_TRAILER_WORDS,
    SPACING_LSB,
    count_term_words,
)
from unbundle.spec.shape import Shape
from unbundle.spec.timing import TRAILER_LATENCY
from unbundle_hw import layouts
from unbundle_hw.control import table
from unbundle_hw.pipeline import add_counter, add_register, delay_signal
from unbundle_hw.streams import FRAME_WORD


class Selector(wiring.Component):
    """Drops the weakest candidate, one pass at a time, until `keep` remain, and sends those.

    Of equal weights the last is dropped. The table ends empty.

    Parameters:
        shape: The core's build parameters.

    Ports:
        call (in): Starts the block, and reports its last cycle.
        table (in): The table's current entry and count.
        command (out): Table commands; zero when idle.
        keep (in): The maximum number of terms in the reply.
        trailer (in): The controller's trailer words.
        sending_trailer (out): High during the trailer.
        o (out): Reply words, with `last`.

    Latency: 2 cycles per entry in each dropping pass, then 1 per term word, and `TRAILER_CYCLES`.
    Reference: `unbundle.model.reference.table.select_strongest` and
        `unbundle.model.reference.packets.pack_reply`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "call": In(layouts.CALL),
                **table.make_client_members(shape),
                "keep": In(SPACING_LSB - KEEP_LSB),
                "trailer": In(data.ArrayLayout(32, LONG_TRAILER_WORDS)),
                "sending_trailer": Out(1),
                "o": Out(stream.Signature(FRAME_WORD)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, command, current, word = Module(), self.command, self.table.entry, self.o.payload
        weakest = Signal.like(current, reset_less=True)
        entries_left = Signal.like(self.table.count)
        weaker = add_register(m, current.weight <= weakest.weight, "weaker")
        excess = add_register(m, self.table.count > self.keep, "excess")
        counts_valid = delay_signal(
            m, self.sending_trailer, TRAILER_LATENCY, "counts_valid", strobe=True
        )
        next_term_word = Signal()
        next_trailer_word = Signal()
        term_word, last_term_word = add_counter(
            m, count_term_words(self._shape), next_term_word, "term_word"
        )
        trailer_word, last_word = add_counter(
            m, LONG_TRAILER_WORDS, next_trailer_word, "trailer_word"
        )

        with m.FSM():
            with m.State("IDLE"), m.If(self.call.run):
                m.next = "REWIND"

            with m.State("REWIND"):
                m.d.comb += command.rewind.eq(1)
                m.d.sync += entries_left.eq(self.table.count)
                m.next = "DECIDE"

            with m.State("DECIDE"), m.If(self.table.ready):
                with m.If(excess):
                    m.next = "HOLD"
                with m.Elif(entries_left != 0):
                    m.next = "TERM"
                with m.Else():
                    m.next = "TRAILER"

            with m.State("HOLD"):
                m.d.comb += command.pop.eq(1)
                m.d.sync += [weakest.eq(current), entries_left.eq(entries_left - 1)]
                m.next = "COMPARE"

            with m.State("COMPARE"):
                with m.If(entries_left == 0):
                    m.next = "REWIND"
                with m.Else():
                    m.next = "MOVE"

            with m.State("MOVE"):
                m.d.comb += [Cat(command.pop, command.push).eq(-1), command.entry.eq(current)]
                m.d.sync += entries_left.eq(entries_left - 1)
                with m.If(weaker):
                    m.d.comb += command.entry.eq(weakest)
                    m.d.sync += weakest.eq(current)
                m.next = "COMPARE"

            with m.State("TERM"):
                m.d.comb += [
                    self.o.valid.eq(1),
                    word.data.eq(current.as_value().word_select(term_word, 32)),
                    next_term_word.eq(self.o.ready),
                ]
                with m.If(self.o.ready & last_term_word):
                    m.d.comb += command.pop.eq(1)
                    with m.If(self.table.count == 1):
                        m.next = "TRAILER"

            with m.State("TRAILER"):
                included = last_word | self.trailer[LONG_TRAILER_WORDS - 1][LONG_LSB]
                m.d.comb += [
                    self.sending_trailer.eq(1),
                    self.o.valid.eq(counts_valid & included),
                    word.data.eq(self.trailer[trailer_word]),
                    word.last.eq(last_word),
                    next_trailer_word.eq(counts_valid & (self.o.ready | ~included)),
                ]
                with m.If(self.o.ready & last_word):
                    m.d.comb += self.call.done.eq(1)
                    m.next = "IDLE"
        return m
