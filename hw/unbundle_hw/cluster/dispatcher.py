"""Routes packets to the cores of a cluster."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.packets import PLANES_LSB, Kind
from unbundle.spec.shape import Shape
from unbundle_hw.packet_length import count_remaining_words
from unbundle_hw.pipeline import add_wire


class Dispatcher(wiring.Component):
    """Sends a query to the first free core, and any other packet to all cores.

    Parameters:
        shape: The core's build parameters.

    Ports:
        i (in): Packet words. A word that starts no packet is dropped.
        has_space (in): Every core's request FIFO can accept a word.
        word (out): The word for the cores.
        word_valid (out): Strobe for `word`, one bit per core.
        reply_done (in): Marks a core as free, one bit per core.
        reply_order (out): The one-hot core of each complete query.

    Latency: 2 cycles per packet while a core is free, then one word per cycle.
    Reference: none; it only routes packets.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "i": In(stream.Signature(32)),
                "has_space": In(1),
                "word": Out(32),
                "word_valid": Out(shape.cores),
                "reply_done": In(shape.cores),
                "reply_order": Out(stream.Signature(shape.cores)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, word, cores = Module(), self.i.payload, self._shape.cores
        kind = word[:PLANES_LSB]
        body_words = add_wire(m, count_remaining_words(self._shape, word), "body_words")
        words_left = Signal.like(body_words, reset_less=True)
        last_word = Signal(reset_less=True)
        is_query = Signal(reset_less=True)
        targets = Signal(cores, reset_less=True)
        free = Signal(cores, init=(1 << cores) - 1)
        first_free = add_wire(m, Cat(free[i] & ~free[:i].any() for i in range(cores)), "first_free")
        m.d.comb += [self.word.eq(word), self.reply_order.payload.eq(targets)]
        m.d.sync += free.eq(free | self.reply_done)
        with m.If(self.reply_order.ready):
            m.d.sync += self.reply_order.valid.eq(0)

        with m.FSM():
            with m.State("HEADER"):
                m.d.sync += [
                    words_left.eq(body_words),
                    last_word.eq(0),
                    is_query.eq(kind == Kind.QUERY.value),
                ]
                with m.If(self.i.valid & (kind == 0)):
                    m.next = "DROP"
                with m.Elif(self.i.valid & ~self.reply_order.valid):
                    m.next = "ARBITRATE"

            with m.State("DROP"):
                m.d.comb += self.i.ready.eq(1)
                m.next = "HEADER"

            with m.State("ARBITRATE"):
                with m.If(is_query):
                    m.d.sync += [
                        targets.eq(first_free),
                        free.eq(free ^ first_free | self.reply_done),
                    ]
                with m.Else():
                    m.d.sync += targets.eq(-1)
                with m.If(~is_query | free.any()):
                    m.next = "SEND"

            with m.State("SEND"):
                m.d.comb += self.i.ready.eq(self.has_space)
                with m.If(self.i.valid & self.has_space):
                    m.d.comb += self.word_valid.eq(targets)
                    m.d.sync += [words_left.eq(words_left - 1), last_word.eq(words_left == 1)]
                    with m.If(last_word):
                        m.d.sync += self.reply_order.valid.eq(is_query)
                        m.next = "HEADER"
        return m
