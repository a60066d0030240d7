"""A stand-alone core on the iCEBreaker: `python examples/icebreaker_standalone.py OUT`.

A ROM stands in for a sensor, and plays four frames over and over. Each beat of each reply leaves
the UART as eight bytes, the lowest first, and a ninth that is 1 for a closing beat.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from amaranth import Module, Signal
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

import unbundle as ub
from unbundle_boards import find_board
from unbundle_boards.build import build
from unbundle_hw.streams import FRAME_BYTE

DIM = 128
books = ub.Codebooks.random((12, 20), DIM, seed=0)
chip = ub.Standalone(books, board="icebreaker", samples_per_beat=1, sample_bits=6)

scenes = [[(3, 17)], [(0, 2), (7, 7)], [(11, 19), (4, 0), (5, 9)], [(1, 1), (2, 2)]]
gains, noise = np.array([[12], [3], [5], [8]]), np.random.default_rng(0).normal(0, 0.3, (4, DIM))
frames = np.rint(gains * (books.encode(scenes) + noise)).astype(np.int8)


class Top(wiring.Component):
    def __init__(self) -> None:
        super().__init__({"rx": In(stream.Signature(8)), "tx": Out(stream.Signature(FRAME_BYTE))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = core = chip.component()

        samples = [beat for frame in frames for beat in chip.frame_beats(frame)]
        m.submodules.sensor = sensor = memory.Memory(shape=6, depth=len(samples), init=samples)
        read = sensor.read_port()
        m.d.comb += [read.en.eq(core.i.ready), core.i.payload.data.eq(read.data)]
        with m.If(core.i.ready):
            m.d.sync += [read.addr.eq(read.addr + 1), core.i.valid.eq(1)]
            m.d.sync += core.i.payload.last.eq(read.addr % DIM == DIM - 1)

        byte = Signal(range(9))
        m.d.comb += [
            self.tx.payload.data.eq(core.o.payload.as_value().word_select(byte, 8)),
            self.tx.valid.eq(core.o.valid),
            core.o.ready.eq(self.tx.ready & (byte == 8)),
        ]
        with m.If(self.tx.valid & self.tx.ready):
            m.d.sync += byte.eq(byte + 1)
            with m.If(byte == 8):
                m.d.sync += byte.eq(0)
        return m


if __name__ == "__main__":
    for reply in chip.decode(frames):
        print("The chip will answer", reply.status.name.lower(), reply.terms)
    directory = Path(sys.argv[1] if len(sys.argv) > 1 else "build/icebreaker_standalone")
    board = find_board("icebreaker")
    report = build(board, chip.shape, books.arrays, directory, top=Top(), progress=print)
    print(f"It meets {report['clock_mhz']:g} MHz. Load it with: unbundle program {directory}")
