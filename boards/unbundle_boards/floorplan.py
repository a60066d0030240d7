"""Assigns a quarter of an ECP5 85F to each core of a cluster.

nextpnr has no region constraints. Unconstrained, it pulls every core towards the link's pins and
overlaps them. A few fixed cells in each core prevent that.
"""

import re
from typing import Any, NamedTuple


class Quarter(NamedTuple):
    """The centre of a quarter, in the tiles of Project Trellis's tilegrid.json."""

    column: int
    ram_row: int
    multiplier_row: int

    def list_sites(self) -> dict[str, list[str]]:
        x, y = self.column, self.multiplier_row
        return {
            "DP16KD": [f"X{x + 2 * n}/Y{self.ram_row}/EBR{n}" for n in range(4)],
            "MULT18X18D": [f"X{x + n}/Y{y}/MULT18_{n}" for n in (0, 1, 4, 5)],
        }


QUARTERS = Quarter(31, 22, 34), Quarter(87, 70, 58), Quarter(87, 22, 34), Quarter(31, 70, 58)
CONTROL_BLOCKS = "controller", "weight_update_unit", "schedule", "ring"
"""The submodules whose memories and multipliers belong at the centre of a core."""
CONTROL = re.compile(rf"core_wrapper(\d)\b.*\b(?:{'|'.join(CONTROL_BLOCKS)})\b")


def anchor_cores(cells: dict[str, Any]) -> None:
    """Fix some cells of a synthesised cluster, which has no more cores than there are quarters."""
    free = [quarter.list_sites() for quarter in QUARTERS]
    for name, cell in cells.items():
        if (match := CONTROL.search(name)) and (sites := free[int(match[1])].get(cell["type"])):
            cell["attributes"]["BEL"] = sites.pop(0)
