"""What memories and logic take in each family. `resources` turns these into estimates."""

from typing import NamedTuple


class LutRam(NamedTuple):
    depth: int
    width: int
    cost: int
    luts: int


class Costs(NamedTuple):
    """A cost is in the units of Yosys's memory libraries: one for a bit held in a flip-flop."""

    luts: tuple[float, ...]
    """A coefficient for each of `resources.compute_logic_terms`."""
    flip_flops: tuple[float, ...]
    block_shapes: tuple[tuple[int, int], ...] = (
        *((1, 16_384), (2, 8192), (4, 4096)),
        *((9, 2048), (18, 1024), (36, 512)),
    )
    """The widths and depths that one block RAM can have."""
    block_cost: int = 128
    write_grain: int = 9
    """Bits that share a write enable."""
    lut_ram: LutRam | None = LutRam(depth=16, width=4, cost=4, luts=6)
    luts_per_rom_bit: float = 0.11
    lut_share: float = 1.0
    """The fraction of LUTs that remains after the netlist edits."""


ECP5 = Costs(
    luts=(2560, 16, 80, 170, 2.24, 4.3, 1.12),
    flip_flops=(1130, 15, 59, 87, 1.56, 4.7, 0.65),
    lut_share=0.91,
)
GOWIN = Costs(
    luts=(2000, 30, 80, 220, 2.4, 6, 0.6),
    flip_flops=(1000, 25, 60, 87, 1.56, 4.7, 0.65),
    lut_ram=None,
)
ICE40 = Costs(
    luts=(2160, 35, 80, 250, 3, 7, 1),
    flip_flops=(0,) * 7,
    block_shapes=((2, 2048), (4, 1024), (8, 512), (16, 256)),
    block_cost=64,
    write_grain=16,
    lut_ram=None,
)
SERIES7 = Costs(
    luts=tuple(0.65 * coefficient for coefficient in ECP5.luts),
    flip_flops=ECP5.flip_flops,
    lut_ram=LutRam(depth=32, width=6, cost=8, luts=4),
    luts_per_rom_bit=0.02,
)
