"""Several cores that share one stream of queries."""

from typing import Any

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.arrays import Books
from unbundle.spec.shape import Shape
from unbundle_hw.cluster.core_wrapper import WIRE_LATENCY, CoreWrapper
from unbundle_hw.cluster.dispatcher import Dispatcher
from unbundle_hw.core import Core
from unbundle_hw.pipeline import add_local_reset, add_register
from unbundle_hw.streams import FRAME_WORD, Queue, SkidBuffer

ORDER_QUEUE_DEPTH = 512
"""The maximum number of queries whose replies are outstanding."""
DRAIN_CYCLES = 2 * WIRE_LATENCY + 4
"""Exceeds the cycles that a word spends in registers that `drained` does not observe."""


def build_cores(shape: Shape, arrays: Books) -> Core | Cluster:
    """A `Cluster`, or a bare `Core` if `shape.cores` is 1."""
    return Core(shape, arrays) if shape.cores == 1 else Cluster(shape, arrays)


class Cluster(wiring.Component):
    """`shape.cores` cores with the streams of one. Replies equal one core's, in query order.

    A setup or codeword packet waits for the queries before it.

    Parameters:
        shape: The core's build parameters.
        arrays: A bipolar (M, D) codebook for each factor.

    Ports:
        i (in): Packet words.
        o (out): Reply words, with `last`.
        drained (out): The cores have consumed every word, and every complete query has been
            answered.

    Latency: a core's, plus dispatch and FIFO delays, which the replies' cycle counts exclude.
    Reference: `unbundle.model.reference.packets.compute_reply`, for each query.
    """

    def __init__(self, shape: Shape, arrays: Books) -> None:
        self._shape = shape
        self._wrappers = [CoreWrapper(Core(shape, arrays)) for _ in range(shape.cores)]
        super().__init__(
            {
                "i": In(stream.Signature(32)),
                "o": Out(stream.Signature(FRAME_WORD)),
                "drained": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, wrappers = Module(), self._wrappers
        m.submodules.input_buffer = input_buffer = SkidBuffer(32)
        m.submodules.dispatcher = dispatcher = Dispatcher(self._shape)
        m.submodules.reply_order = reply_order = Queue(len(wrappers), ORDER_QUEUE_DEPTH)
        m.submodules.output_buffer = output_buffer = SkidBuffer(FRAME_WORD)
        wiring.connect(m, wiring.flipped(self.i), input_buffer.i)
        wiring.connect(m, input_buffer.o, dispatcher.i)
        wiring.connect(m, dispatcher.reply_order, reply_order.i)
        wiring.connect(m, output_buffer.o, wiring.flipped(self.o))
        for index, core_wrapper in enumerate(wrappers):
            # Its reset is a cycle after the cluster's, before any query can reach it.
            m.submodules[f"core_wrapper{index}"] = add_local_reset(
                m, core_wrapper, Const(0), "core_wrapper"
            )
            m.d.comb += [
                core_wrapper.i.payload.eq(dispatcher.word),
                core_wrapper.i.valid.eq(dispatcher.word_valid[index]),
                dispatcher.reply_done[index].eq(core_wrapper.reply_done),
            ]
        m.d.comb += dispatcher.has_space.eq(
            add_register(m, Cat(each.has_space for each in wrappers).all(), "has_space")
        )
        current_core = self._merge_replies(m, reply_order.o, output_buffer.i)

        pending = (
            self.i.valid,
            input_buffer.o.valid,
            reply_order.o.valid,
            current_core,
            output_buffer.o.valid,
        )
        idle_history = Signal(DRAIN_CYCLES)
        m.d.sync += idle_history.eq(Cat(1, idle_history))
        with m.If(Cat(*pending, *(each.request_pending for each in wrappers)).any()):
            m.d.sync += idle_history.eq(0)
        m.d.comb += self.drained.eq(idle_history[-1])
        return m

    def _merge_replies(self, m: Module, reply_order: Any, replies: Any) -> Signal:
        """Forward one reply for each entry of `reply_order`. Returns the one-hot current core."""
        current_core = Signal(len(self._wrappers))
        word, valid = Const(0, FRAME_WORD.size), Const(0)
        m.d.comb += reply_order.ready.eq(~current_core.any())
        with m.If(reply_order.valid & reply_order.ready):
            m.d.sync += current_core.eq(reply_order.payload)
        for selected, core_wrapper in zip(current_core, self._wrappers, strict=True):
            word |= core_wrapper.o.payload.as_value() & selected.replicate(FRAME_WORD.size)
            valid |= core_wrapper.o.valid & selected
            m.d.comb += core_wrapper.o.ready.eq(replies.ready & selected)
            with m.If(core_wrapper.o.valid & core_wrapper.o.ready & core_wrapper.o.payload.last):
                m.d.sync += selected.eq(0)
        m.d.comb += [replies.payload.eq(word), replies.valid.eq(valid)]
        return current_core
