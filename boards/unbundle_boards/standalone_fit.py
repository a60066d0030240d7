"""Estimates a stand-alone core's FPGA resources."""

from collections.abc import Iterator

from unbundle.spec.errors import UnbundleError
from unbundle.spec.shape import count_index_bits
from unbundle.spec.standalone import Program
from unbundle_boards.board import Board
from unbundle_boards.families.base import Resources
from unbundle_boards.resources import (
    Memory,
    estimate_resources,
    list_link_memories,
    list_memory_mappings,
)
from unbundle_hw.layouts import make_entry_layout
from unbundle_hw.standalone.layouts import make_plane_address_layout

FIXED_LUTS, LUTS_PER_SAMPLE_BIT = 900, 55
"""The LUTs of its own blocks, less those of the link that they replace."""
CONSTANT_SETUP_SAVING = 1000
"""The LUTs that a core of one row saves when its setups are constants."""
THRESHOLD_ROM_WIDTH = 26


def estimate_standalone_resources(program: Program, board: Board) -> Resources:
    family = board.family
    used = estimate_resources(program.shape, family, "uart")
    used["luts"] += FIXED_LUTS + LUTS_PER_SAMPLE_BIT * program.sample_bits
    used["luts"] -= CONSTANT_SETUP_SAVING * (program.shape.rows == 1)
    for sign, memories in (1, _list_memories(program)), (-1, list_link_memories(family, "uart")):
        for memory in memories:
            _, kind, amount = min(list_memory_mappings(memory, family.costs))
            used[kind] += sign * round(amount)
    return used


def require_fit(program: Program, board: Board) -> None:
    used = estimate_standalone_resources(program, board)
    for kind, limit in board.family.get_capacity().items():
        if used.get(kind, 0) > limit:
            raise UnbundleError(
                f"the stand-alone core does not fit {board.name}: it needs about {used[kind]:,} "
                f"{kind.replace('_', ' ')} of {limit:,}; use fewer --sample-bits, --lanes or "
                "--fold, smaller codebooks, or a larger board"
            )


def _list_memories(program: Program) -> Iterator[Memory]:
    yield Memory(1, 32, 1 << make_plane_address_layout(program).size)
    yield Memory(1, 32, sum(len(each.setup) for each in program.attempts), read_only=True)
    yield Memory(1, make_entry_layout(program.shape).size, 2 << count_index_bits(program.max_terms))
    yield Memory(1, THRESHOLD_ROM_WIDTH, len(program.thresholds), read_only=True)
