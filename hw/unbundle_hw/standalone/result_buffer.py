"""The candidates of the last two attempts."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import count_index_bits
from unbundle.spec.standalone import Program
from unbundle_hw import layouts
from unbundle_hw.pipeline import add_register
from unbundle_hw.streams import make_always_ready_signature


def make_view_layout(program: Program) -> data.StructLayout:
    """A `valid` candidate, or the marker at the `end` of a pass."""
    return data.StructLayout(
        {"entry": layouts.make_entry_layout(program.shape), "valid": 1, "end": 1}
    )


class ResultBuffer(wiring.Component):
    """Two banks of candidates, read in passes.

    Parameters:
        program: The stand-alone core's build parameters.

    Ports:
        i, write_index, write_bank (in): A candidate to write, and its address.
        count, read_bank (in): The length and the bank of a pass.
        rewind (in): Starts a pass.
        advance (in): The read pipeline's enable.
        view (out): Each candidate of the pass, and then its end marker.

    Latency: 3 enabled cycles from `rewind` to the first candidate.
    Reference: none; it only stores.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        super().__init__(
            {
                "i": In(make_always_ready_signature(layouts.make_entry_layout(program.shape))),
                **dict.fromkeys(("write_index", "count"), In(range(program.max_terms + 1))),
                **dict.fromkeys(("write_bank", "read_bank", "rewind", "advance"), In(1)),
                "view": Out(make_view_layout(program)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, program, bits = Module(), self._program, count_index_bits(self._program.max_terms)
        m.submodules.banks = banks = memory.Memory(
            shape=layouts.make_entry_layout(program.shape), depth=2 << bits, init=[]
        )
        write = banks.write_port()
        read = banks.read_port()
        cursor = Signal.like(self.count, reset_less=True)
        reading = Signal()
        valid = Signal(2)
        end = Signal(2)
        at_end = cursor == self.count
        with m.If(self.advance):
            m.d.sync += [
                cursor.eq(cursor + 1),
                reading.eq(reading & ~at_end),
                valid.eq(Cat(reading & ~at_end, valid)),
                end.eq(Cat(reading & at_end, end)),
            ]
            entry = add_register(m, read.data, "entry")
        with m.If(self.rewind):
            m.d.sync += [cursor.eq(0), reading.eq(1), valid.eq(0), end.eq(0)]
        m.d.comb += [
            write.addr.eq(Cat(self.write_index[:bits], self.write_bank)),
            write.data.eq(self.i.payload),
            write.en.eq(self.i.valid),
            read.addr.eq(Cat(cursor[:bits], self.read_bank)),
            read.en.eq(self.advance),
            self.view.eq(Cat(entry, valid[1], end[1])),
        ]
        return m
