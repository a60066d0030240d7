"""One core of a cluster, with the FIFOs and registers on its long wires."""

from typing import Any

from amaranth import Module, Shape
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from unbundle_hw.core import Core
from unbundle_hw.pipeline import add_register, add_register_copy, delay_signal
from unbundle_hw.streams import FRAME_WORD, SkidBuffer, make_always_ready_signature

WIRE_LATENCY = 2
"""Registers on a long wire: one at each end."""
FIFO_MARGIN = 2 * WIRE_LATENCY + 4
"""Entries reserved for the words that are sent while the fall of `has_space` is in flight."""
REQUEST_FIFO_DEPTH = 16
"""A core gets a query only when it is free, so this covers only the wire latency."""
REPLY_FIFO_DEPTH = 512
"""One block RAM, which holds the replies to some dozens of queries that overtake a slow one."""


class PipelinedFifo(wiring.Component):
    """A FIFO at the end of a long wire, which only registers drive in both directions.

    Parameters:
        payload: The shape of a word.
        depth: FIFO entries.

    Ports:
        i (in): A word may be sent in a cycle in which `has_space` is high, or in the next.
        has_space (out): The level is below `depth - FIFO_MARGIN`, delayed by `WIRE_LATENCY`.
        o (out): The words, in order.

    Latency: `WIRE_LATENCY + 2` cycles.
    Reference: none; it only buffers.
    """

    def __init__(self, payload: Any, depth: int) -> None:
        self._width, self._depth = Shape.cast(payload).width, depth
        super().__init__(
            {
                "i": In(make_always_ready_signature(payload)),
                "has_space": Out(1),
                "o": Out(stream.Signature(payload)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # One entry is the output register.
        m.submodules.queue = queue = SyncFIFOBuffered(width=self._width, depth=self._depth + 1)
        below_margin = queue.level < self._depth - FIFO_MARGIN
        m.d.comb += [
            queue.w_data.eq(
                add_register_copy(m, add_register(m, self.i.payload, "source_data"), "sink_data")
            ),
            queue.w_en.eq(delay_signal(m, self.i.valid, WIRE_LATENCY, "valid", strobe=True)),
            self.has_space.eq(
                delay_signal(m, below_margin, WIRE_LATENCY, "has_space", strobe=True)
            ),
            self.o.payload.eq(queue.r_data),
            self.o.valid.eq(queue.r_rdy),
            queue.r_en.eq(self.o.ready),
        ]
        return m


class CoreWrapper(wiring.Component):
    """A core between two `PipelinedFifo`s.

    Parameters:
        core: The core to wrap.

    Ports:
        i (in): Packet words, as for `PipelinedFifo`.
        has_space (out): Flow control for `i`.
        reply_done (out): Pulses `WIRE_LATENCY` after the core has sent a reply's last word.
        request_pending (out): Words are waiting for the core; delayed by `WIRE_LATENCY`.
        o (out): Reply words, with `last`.

    Latency: the core's, plus `WIRE_LATENCY + 3` cycles in each direction.
    Reference: none; it only buffers.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        super().__init__(
            {
                "i": In(make_always_ready_signature(32)),
                "has_space": Out(1),
                "reply_done": Out(1),
                "request_pending": Out(1),
                "o": Out(stream.Signature(FRAME_WORD)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = core = self._core
        m.submodules.requests = requests = PipelinedFifo(32, REQUEST_FIFO_DEPTH)
        m.submodules.replies = replies = PipelinedFifo(FRAME_WORD, REPLY_FIFO_DEPTH)
        m.submodules.input_buffer = input_buffer = SkidBuffer(
            32
        )  # The core's `ready` is a late signal.
        # A block RAM's output takes half a cycle.
        m.submodules.output_buffer = output_buffer = SkidBuffer(FRAME_WORD)
        wiring.connect(m, wiring.flipped(self.i), requests.i)
        wiring.connect(m, requests.o, input_buffer.i)
        wiring.connect(m, input_buffer.o, core.i)
        wiring.connect(m, replies.o, output_buffer.i)
        wiring.connect(m, output_buffer.o, wiring.flipped(self.o))
        last_word = replies.i.valid & core.o.payload.last
        pending = requests.o.valid | input_buffer.o.valid
        m.d.comb += [
            core.o.ready.eq(replies.has_space),
            replies.i.valid.eq(core.o.valid & replies.has_space),
            replies.i.payload.eq(core.o.payload),
            self.has_space.eq(requests.has_space),
            self.reply_done.eq(delay_signal(m, last_word, WIRE_LATENCY, "reply_done", strobe=True)),
            self.request_pending.eq(
                delay_signal(m, pending, WIRE_LATENCY, "request_pending", strobe=True)
            ),
        ]
        return m
