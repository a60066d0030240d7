"""A zero-latency fake core, for timing a link alone."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.packets import Packets
from unbundle_hw.streams import FRAME_WORD

SCRIPT_LINE = data.StructLayout({"word": FRAME_WORD, "words_before": 32})


class Replay(wiring.Component):
    """Sends recorded replies as soon as their queries have arrived."""

    def __init__(self, setup_words: int, queries: Packets, replies: Packets) -> None:
        self._script = [
            {"word": {"data": word, "last": n == len(reply)}, "words_before": setup_words + end}
            for end, reply in zip(queries.starts[1:].tolist(), replies.split(), strict=True)
            for n, word in enumerate(reply.tolist(), 1)
        ]
        super().__init__({"i": In(stream.Signature(32)), "o": Out(stream.Signature(FRAME_WORD))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        lines = [*self._script, {"words_before": 2**32 - 1}]
        m.submodules.script = script = memory.Memory(
            shape=SCRIPT_LINE, depth=len(lines), init=lines
        )
        line, taken = script.read_port(domain="comb"), Signal(32)
        m.d.comb += [
            self.o.valid.eq(taken == line.data.words_before),
            self.o.payload.eq(line.data.word),
            self.i.ready.eq(~self.o.valid),
        ]
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += taken.eq(taken + 1)
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += line.addr.eq(line.addr + 1)
        return m
