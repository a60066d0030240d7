"""What a RAVEN panel can hold, and the codebooks that describe it."""

from typing import NamedTuple

DIM = 512


class Constellation(NamedTuple):
    name: str
    directory: str
    max_objects: int


CONSTELLATIONS = (
    Constellation("C", "center_single", 1),
    Constellation("L-R", "left_center_single_right_center_single", 2),
    Constellation("U-D", "up_center_single_down_center_single", 2),
    Constellation("OI-C", "in_center_single_out_center_single", 2),
    Constellation("2x2", "distribute_four", 4),
    Constellation("OI-G", "in_distribute_four_out_center_single", 5),
    Constellation("3x3", "distribute_nine", 9),
)
MAX_OBJECTS = max(constellation.max_objects for constellation in CONSTELLATIONS)

Box = tuple[float, float, float, float]
"""The centre's row and column, then height and width, as shares of the panel."""


def _grid(name: str, centres: tuple[float, ...], side: float) -> dict[str, Box]:
    return {
        f"{name}-r{i}c{j}": (row, column, side, side)
        for i, row in enumerate(centres, 1)
        for j, column in enumerate(centres, 1)
    }


# The outer object of both out-in constellations has the box "centre", and the inner one of OI-C
# has the middle box of the 3x3 grid.
BOXES: dict[str, Box] = {
    "centre": (0.5, 0.5, 1, 1),
    "left": (0.5, 0.25, 0.5, 0.5),
    "right": (0.5, 0.75, 0.5, 0.5),
    "up": (0.25, 0.5, 0.5, 0.5),
    "down": (0.75, 0.5, 0.5, 0.5),
    **_grid("2x2", (0.25, 0.75), 0.5),
    **_grid("3x3", (0.16, 0.5, 0.83), 0.33),
    **_grid("inner", (0.42, 0.58), 0.15),
}

LABELS = {
    "position": list(BOXES),
    "type": ["triangle", "square", "pentagon", "hexagon", "circle"],
    "size": [f"size-0.{tenths}" for tenths in range(4, 10)],
    "colour": [f"grey-{level}" for level in (255, 224, 196, 168, 140, 112, 84, 56, 28, 0)],
}
SIZES = tuple(len(labels) for labels in LABELS.values())
