"""Wrappers that fit the stand-alone core to the simulator's streams and to a board's pins."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle import Standalone
from unbundle.spec.standalone import INDEX_BITS
from unbundle_hw.pipeline import add_counter
from unbundle_hw.streams import FRAME_BYTE, Stage, make_framed_layout

ITEM_BITS = 63


class NarrowedCore(wiring.Component):
    """The core with a beat counter for `last`, and each index cut to its low byte."""

    def __init__(self, chip: Standalone) -> None:
        self._chip = chip
        super().__init__(
            {
                "i": In(stream.Signature(32)),
                "o": Out(stream.Signature(make_framed_layout(ITEM_BITS))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, factors = Module(), len(self._chip.books)
        m.submodules.core = core = self._chip.component()
        _, last = add_counter(m, self._chip.program.beats, self.i.valid & self.i.ready, "beat")
        beat = core.o.payload.data
        indices = (beat[INDEX_BITS * factor :][:8] for factor in range(factors))
        m.d.comb += [
            core.i.payload.eq(Cat(self.i.payload, last)),
            core.i.valid.eq(self.i.valid),
            self.i.ready.eq(core.i.ready),
            self.o.payload.data.eq(Cat(*indices, beat[INDEX_BITS * factors :][:31])),
            self.o.payload.last.eq(core.o.payload.last),
            self.o.valid.eq(core.o.valid),
            core.o.ready.eq(self.o.ready),
        ]
        return m


class StandaloneTop(wiring.Component):
    """Ties every bit of the core's ports to a board's UART, so that synthesis keeps it all."""

    def __init__(self, chip: Standalone) -> None:
        self._chip = chip
        super().__init__({"rx": In(stream.Signature(8)), "tx": Out(stream.Signature(FRAME_BYTE))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = core = NarrowedCore(self._chip)
        m.submodules.output_stage = output_stage = Stage(FRAME_BYTE)
        word = Signal(32)
        m.d.sync += core.i.valid.eq(self.rx.valid & self.rx.ready)
        with m.If(self.rx.valid):
            m.d.sync += word.eq(Cat(word[8:], self.rx.payload))
        item = core.o.payload.as_value()
        m.d.comb += [
            self.rx.ready.eq(core.i.ready),
            core.i.payload.eq(word),
            output_stage.i.payload.data.eq(Cat(item[bit::8].xor() for bit in range(8))),
            output_stage.i.valid.eq(core.o.valid),
            core.o.ready.eq(output_stage.i.ready),
        ]
        wiring.connect(m, output_stage.o, wiring.flipped(self.tx))
        return m
