"""Runs a small circuit on every combination of its inputs, in the compiled simulation."""

import numpy as np
from amaranth import Cat, Module, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle_hw.tools import to_rtlil
from unbundle_sim.circuit import Circuit
from unbundle_sim.compiler import CORE_STREAMS, compile_design


class Harness(wiring.Component):
    """A word in and up to four signed 16-bit results out, in every cycle."""

    i: In(stream.Signature(32))
    o: Out(stream.Signature(64))

    def __init__(self, build, layout):
        self.build, self.layout = build, layout
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        inputs = self.layout(self.i.payload[: self.layout.size])
        values = self.build(m, inputs)
        results = [Signal(signed(16)) for _ in values]
        m.d.comb += [result.eq(value) for result, value in zip(results, values, strict=True)]
        m.d.comb += [self.i.ready.eq(1), self.o.valid.eq(1), self.o.payload.eq(Cat(results))]
        m.d.sync += Signal(name="clocked").eq(1)  # The harness expects a clock and a reset.
        return m


def run_exhaustive(build, latency=0, **shapes):
    """Each input's values, by name, and then the results of `build(m, inputs)` for them.

    The first input changes fastest.
    """
    layout = data.StructLayout(shapes)
    words = np.arange(1 << layout.size, dtype=np.uint32)
    design = to_rtlil(Harness(build, layout), "top")
    circuit = Circuit(compile_design(design, CORE_STREAMS), data_bits=64)
    circuit.send(words)
    items = []
    while remaining := len(words) + latency - circuit.cycles:
        items.append(circuit.run(remaining, packets=1))
    results = np.concatenate(items)[latency:].view(np.int16).reshape(-1, 4).T
    return {name: _extract_field(words, field) for name, field in layout}, results


def _extract_field(words, field):
    values = words.astype(np.int64) >> field.offset & (1 << field.width) - 1
    if getattr(field.shape, "signed", False):
        values -= values >> field.width - 1 << field.width
    return values
