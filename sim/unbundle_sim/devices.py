"""The compiled RTL as a board on a port, and as a bare core."""

from collections.abc import Callable
from importlib import metadata, resources
from pathlib import Path

import numpy as np
from amaranth.lib import wiring

from unbundle.spec.arrays import Books
from unbundle.spec.frames import hash_codebooks
from unbundle.spec.packets import Packets, Words
from unbundle.spec.shape import Shape
from unbundle.support.storage import get_or_build
from unbundle_hw.cluster.cluster import build_cores
from unbundle_hw.tools import CXX, YOSYS, to_rtlil
from unbundle_hw.top import Top
from unbundle_sim.circuit import Circuit
from unbundle_sim.compiler import CORE_STREAMS, LINK_STREAMS, Compiled, compile_design

CYCLES_PER_CALL = 20_000
"""Small enough for a prompt Ctrl-C. It is also the simulated board's time step."""


class SimulatedPort:
    """The `Port` of a compiled `Top`. Its clock runs while the host reads."""

    name = "sim"
    timeout = 2.0

    def __init__(self, compiled: Compiled) -> None:
        self.circuit = Circuit(compiled, data_bits=8)

    def write(self, data: bytes) -> None:
        self.circuit.send(np.frombuffer(data, np.uint8))

    def read(self) -> bytes:
        return self.circuit.run(CYCLES_PER_CALL, packets=1).astype(np.uint8).tobytes()

    def close(self) -> None:
        """A simulation holds nothing that needs closing."""


class CoreDevice:
    """The compiled cores with no link, given their words back to back.

    After an exchange, `cycles` is the clock cycles from the first word of its setup to the last
    of its replies.
    """

    def __init__(self, shape: Shape, compiled: Compiled) -> None:
        self.shape, self.cycles = shape, 0
        self.circuit = Circuit(compiled, data_bits=32)

    def exchange(self, setup: Words, queries: Packets) -> Packets:
        self.circuit.send(setup)
        self.circuit.send(queries.words[queries.starts[0] : queries.starts[-1]])
        began, awaited = self.circuit.cycles, len(queries.starts) - 1
        parts = [np.empty(0, np.uint64)]
        while awaited:
            parts.append(self.circuit.run(CYCLES_PER_CALL, awaited))
            awaited -= int(np.count_nonzero(parts[-1] >> 32))
        self.cycles = self.circuit.cycles - began
        items = np.concatenate(parts)
        return Packets(items.astype(np.uint32), np.append(0, np.flatnonzero(items >> 32) + 1))

    def close(self) -> None:
        """A simulation holds nothing that needs closing."""


def make_simulated_board(shape: Shape, arrays: Books) -> SimulatedPort:
    return SimulatedPort(compile_design(_elaborate(Top, shape, arrays), LINK_STREAMS))


def make_simulated_core(shape: Shape, arrays: Books) -> CoreDevice:
    return CoreDevice(shape, compile_design(_elaborate(build_cores, shape, arrays), CORE_STREAMS))


def _elaborate(kind: Callable[..., wiring.Component], shape: Shape, arrays: Books) -> str:
    """The design's RTLIL, cached by its parameters and sources, since elaboration is slow."""
    for tool in YOSYS, CXX:
        tool.require()
    directories = [Path(str(resources.files(name))) for name in ("unbundle_hw", "unbundle.spec")]
    sources = [
        file.read_bytes() for directory in directories for file in sorted(directory.rglob("*.py"))
    ]
    inputs = kind.__name__, shape, hash_codebooks(arrays), metadata.version("amaranth"), sources

    def write(directory: Path) -> None:
        (directory / "top.il").write_text(to_rtlil(kind(shape, arrays), "top"), encoding="utf-8")

    return (get_or_build("rtlil", inputs, write) / "top.il").read_text(encoding="utf-8")
