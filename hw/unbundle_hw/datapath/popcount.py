"""The XNOR-popcount of one lane."""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Const, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.timing import get_popcount_latency
from unbundle_hw.pipeline import add_register, add_wire, split_slices

Columns = list[Any]
"""Column `i` holds bits of weight `2**i`."""


class HammingDistance(wiring.Component):
    """A pipelined popcount of `a ^ b`, one pair per cycle.

    It is a tree of 3:2 compressors, whose first levels stay within a slice. It is written on whole
    words, which simulators run much faster than single bits.

    Parameters:
        width: Bits in each operand.

    Ports:
        a, b (in): The operands.
        count (out): The number of bits in which they differ.

    Latency: `get_popcount_latency(width)` cycles.
    Reference: `unbundle.model.reference.vectors.compute_similarities`, which is
        `width - 2 * count`.
    """

    def __init__(self, width: int) -> None:
        super().__init__({"a": In(width), "b": In(width), "count": Out(range(width + 1))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        width = len(self.a)
        # The first stage has the long wires, so it gets one level; the last has the adder.
        middle, levels = get_popcount_latency(width) - 2, _count_levels(width) - 1
        plan = [1] + [(levels + stage) // middle for stage in range(middle)]
        slices = _split_columns(add_wire(m, self.a ^ self.b, "differing"))
        for stage, depth in enumerate(plan, 1):
            for level in range(depth):
                slices = _map_columns(
                    m, add_wire, _reduce_level(slices), f"stage{stage}_level{level}"
                )
            slices = _map_columns(m, add_register, slices, f"stage{stage}")
        (columns,) = slices
        rows = [Cat(c[row] if row < len(c) else Const(0, 1) for c in columns) for row in (0, 1)]
        m.d.comb += self.count.eq(add_register(m, (rows[0] + rows[1])[: len(self.count)], "total"))
        return m


def _split_columns(bits: Any) -> list[Columns]:
    return [[part] for part in split_slices(bits)]


def _map_columns(
    m: Module, make: Callable[..., Any], slices: list[Columns], name: str
) -> list[Columns]:
    """A wire or a register for each column."""
    return [
        [make(m, column, f"{name}_slice{index}_worth{1 << i}") for i, column in enumerate(columns)]
        for index, columns in enumerate(slices)
    ]


def _reduce_level(slices: list[Columns]) -> list[Columns]:
    """One compressor level. Adjacent slices merge once their columns are shorter than five bits."""
    if len(slices) > 1 and max(map(len, slices[0])) < 5:
        pairs = zip(slices[::2], slices[1::2], strict=True)
        slices = [[Cat(both) for both in zip(*pair, strict=True)] for pair in pairs]
    return [_compress_columns(columns) for columns in slices]


def _compress_columns(columns: Columns) -> Columns:
    result, carries = [], Cat()
    for column in columns:
        third = len(column) // 3
        a, b, c = (column[i * third : (i + 1) * third] for i in range(3))
        result.append(Cat(column[3 * third :], carries, a ^ b ^ c))
        carries = a & b | c & (a | b)
    return [*result, carries] if len(carries) else result


def _count_levels(width: int) -> int:
    """Levels until one slice is left, with no column higher than two."""
    slices, levels = _split_columns(Const(0, width)), 0
    while len(slices) > 1 or max(map(len, slices[0])) > 2:
        slices = [
            [Const(0, len(column)) for column in columns] for columns in _reduce_level(slices)
        ]
        levels += 1
    return levels
