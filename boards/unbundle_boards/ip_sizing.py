"""Sizes an exported core that targets no board."""

from typing import Any

from unbundle.spec.shape import Shape
from unbundle_boards.cycle_estimate import estimate_round_cycles
from unbundle_boards.families.costs import ECP5
from unbundle_boards.resources import compute_logic_terms
from unbundle_boards.sizing import list_halvings, shape_for

TARGET_ROUND_CYCLES = 2000
"""A core that completes a round in this many cycles need be no larger."""
MIN_FOLD = 16


def choose_ip_shape(
    board: str | None,
    sizes: tuple[int, ...],
    dim: int,
    *,
    lanes: int | None = None,
    fold: int | None = None,
    **others: Any,
) -> Shape:
    """As `shape_for`, but by default the smallest core that meets `TARGET_ROUND_CYCLES`."""

    def make_shape(lanes: int | None, fold: int | None) -> Shape:
        return shape_for(board, sizes, dim, lanes=lanes, fold=fold, **others)

    largest = make_shape(lanes, fold)
    if board or lanes or fold or others.get("span"):
        return largest
    shapes = [
        make_shape(count, width)
        for count in list_halvings(largest.lanes, 2)
        for width in list_halvings(largest.fold, MIN_FOLD)
    ]
    sufficient = [shape for shape in shapes if estimate_round_cycles(shape) <= TARGET_ROUND_CYCLES]
    return min(sufficient, key=_estimate_luts, default=largest)


def _estimate_luts(shape: Shape) -> float:
    return sum(
        cost * term for cost, term in zip(ECP5.luts, compute_logic_terms(shape), strict=True)
    )
