"""Recovery from malformed packets."""

from typing import Any

from amaranth import Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.arrays import Books
from unbundle.spec.packets import PLANES_LSB, Kind, Rejection
from unbundle.spec.shape import Shape
from unbundle_hw.cluster.cluster import Cluster, build_cores
from unbundle_hw.packet_length import count_remaining_words, has_one_remaining_word
from unbundle_hw.pipeline import add_local_reset, add_wire, delay_signal
from unbundle_hw.streams import FRAME_WORD, SkidBuffer

RECOVERY_CYCLES = 8
"""The cycles for a reset to reach the core, and for its pipelines to drain."""


class GuardedCore(wiring.Component):
    """The cores between skid buffers, with recovery from malformed packets.

    A packet ends at its implied length, or at `last` if that is earlier. The reply to a truncated
    query, or to one with no complete setup before it, is one `Rejection` word. Once `last` has been
    seen, a word that starts no packet is dropped with all words up to the next `last`.

    Parameters:
        shape: The core's build parameters.
        arrays: A bipolar (M, D) codebook for each factor.

    Ports:
        i (in): Packet words, with an optional `last`.
        o (out): Reply words, with `last`.

    Latency: the cores', plus 1 cycle in each direction.
    Reference: `unbundle.model.reference.packets.compute_reply`, for well-formed packets.
    """

    def __init__(self, shape: Shape, arrays: Books) -> None:
        self._shape, self._core = shape, build_cores(shape, arrays)
        words = stream.Signature(FRAME_WORD)
        super().__init__({"i": In(words), "o": Out(words)})

    def elaborate(self, platform: Any) -> Module:
        m, core = Module(), self._core
        abort = Signal()
        # A reset preserves the settings and the schedule.
        m.submodules.core = add_local_reset(m, core, abort)
        m.submodules.requests = requests = SkidBuffer(FRAME_WORD)
        m.submodules.replies = replies = SkidBuffer(FRAME_WORD)
        wiring.connect(m, wiring.flipped(self.i), requests.i)
        # The core's reset is a cycle after this block's, and its output is stale in that cycle.
        out_of_reset = delay_signal(m, Const(1), 1, "out_of_reset", strobe=True)
        wiring.connect(m, replies.o, wiring.flipped(self.o))
        word, last, valid = requests.o.payload.data, requests.o.payload.last, requests.o.valid
        header_kind = word[:PLANES_LSB]
        body_words = add_wire(m, count_remaining_words(self._shape, word), "body_words")
        kind = Signal(PLANES_LSB)
        words_left = Signal.like(body_words)
        last_word = Signal()
        configured = Signal()
        recovered = delay_signal(m, abort, RECOVERY_CYCLES, "recovered", strobe=True)
        accepted = valid & requests.o.ready
        m.d.comb += core.i.payload.eq(word)
        delimited = Signal()
        with m.If(valid & last):
            m.d.sync += delimited.eq(1)

        with m.FSM() as fsm:
            with m.State("HEADER"):
                # The core is ready only after its last reply, so a rejection stays in order.
                missing_setup = (header_kind == Kind.QUERY.value) & ~configured
                m.d.comb += core.i.valid.eq(valid & ~last & ~missing_setup)
                m.d.comb += requests.o.ready.eq(core.i.ready)
                m.d.sync += [kind.eq(header_kind), words_left.eq(body_words)]
                m.d.sync += last_word.eq(has_one_remaining_word(self._shape, word))
                with m.If(accepted & ~last & (header_kind != 0)):
                    m.next = "BODY"
                with m.Elif(accepted & ~last & delimited):
                    m.next = "SKIP"

            with m.State("SKIP"):
                m.d.comb += requests.o.ready.eq(1)
                with m.If(valid & last):
                    m.next = "HEADER"

            with m.State("BODY"):
                query, setup = kind == Kind.QUERY.value, kind == Kind.SETUP.value
                dropping = query & ~configured
                m.d.comb += core.i.valid.eq(valid & ~dropping)
                m.d.comb += requests.o.ready.eq(core.i.ready | dropping)
                with m.If(accepted):
                    m.d.sync += [words_left.eq(words_left - 1), last_word.eq(words_left == 2)]
                    with m.If(setup):
                        m.d.sync += configured.eq(last_word)
                    with m.If(last_word & ~dropping):
                        m.next = "HEADER"
                    with m.Elif(last_word | last):
                        m.next = "DRAIN" if isinstance(core, Cluster) else "ABORT"

            if isinstance(core, Cluster):
                # A cluster buffers earlier packets, which the reset must not discard.
                with m.State("DRAIN"), m.If(core.drained):
                    m.next = "ABORT"

            with m.State("ABORT"):
                m.d.comb += abort.eq(1)
                m.next = "RECOVER"

            with m.State("RECOVER"), m.If(recovered):
                m.next = "HEADER"
                with m.If(kind == Kind.QUERY.value):
                    m.next = "REJECT"

            with m.State("REJECT"), m.If(replies.i.ready):
                m.next = "HEADER"

        rejecting = fsm.ongoing("REJECT")
        rejection = Mux(configured, Rejection.TRUNCATED.value, Rejection.NO_SETUP.value)
        m.d.comb += [
            replies.i.valid.eq(rejecting | core.o.valid & out_of_reset),
            replies.i.payload.data.eq(Mux(rejecting, rejection, core.o.payload.data)),
            replies.i.payload.last.eq(rejecting | core.o.payload.last),
            core.o.ready.eq(replies.i.ready),
        ]
        return m
