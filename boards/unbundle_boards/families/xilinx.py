"""AMD 7 series: sources for Vivado, and an estimate from Yosys."""

import json
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from amaranth import Instance, Module, Signal

from unbundle_boards.families.base import (
    Clocks,
    Family,
    PllSetting,
    Resources,
    to_instance_parameters,
)
from unbundle_boards.families.costs import SERIES7
from unbundle_hw import tools

# Six-input LUTs, 18-kbit block RAMs and multipliers.
DEVICES = {
    "xc7a35t": (20_800, 100, 90),
    "xc7s50": (32_600, 150, 120),
    "xc7a100t": (63_400, 270, 240),
    "xc7a200t": (134_600, 730, 740),
    "xc7k325t": (203_800, 890, 840),
}
# A pattern of cell names, the resource that such a cell takes, and how much of it.
CELLS = (
    (r"LUT\d|INV|SRL.*", "luts", 1),
    (r"RAM(32|64)X1D", "luts", 2),
    (r"RAM(32M|64M|128X1D|256X1S)", "luts", 4),
    (r"FD[CPRS]E", "flip_flops", 1),
    (r"RAMB18E1", "block_rams", 1),
    (r"RAMB36E1", "block_rams", 2),
    (r"DSP48E1", "multipliers", 1),
)
STOP_ON_NEGATIVE_SLACK = (
    "phys_opt_design; "
    'if {[get_property SLACK [get_timing_paths]] < 0} {error "timing is not met; lower --clock"}'
)


class Series7(Family):
    costs = SERIES7
    clock_mhz = 100

    def matches(self) -> bool:
        return self.platform.toolchain == "Vivado" and self.platform.family == "series7"

    def get_capacity(self) -> Resources:
        for device, (luts, block_rams, multipliers) in DEVICES.items():
            if self.platform.device.lower().startswith(device):
                return {
                    "luts": luts,
                    "flip_flops": 2 * luts,
                    "block_rams": block_rams,
                    "multipliers": multipliers,
                }
        return {}

    def list_pll_settings(self) -> Iterator[PllSetting]:
        # An MMCM, since the plain PLL cannot take the 12 MHz oscillator of the Cmod boards.
        for feedback, output in product(range(2, 65), range(2, 129)):
            vco = self.platform.default_clk_frequency * feedback
            if 600e6 <= vco <= 1200e6:
                yield PllSetting(
                    vco / output, {"CLKFBOUT_MULT_F": feedback, "CLKOUT1_DIVIDE": output}
                )

    def add_clocks(self, m: Module, setting: PllSetting) -> Clocks:
        unbuffered, clock, feedback, locked = Signal(), Signal(), Signal(), Signal()
        m.submodules.pll = Instance(
            "MMCME2_BASE",
            **to_instance_parameters(setting.parameters),
            p_CLKIN1_PERIOD=1e9 / self.platform.default_clk_frequency,
            i_RST=0,
            i_PWRDWN=0,
            i_CLKIN1=self.add_oscillator(m),
            i_CLKFBIN=feedback,
            o_CLKFBOUT=feedback,
            o_CLKOUT1=unbuffered,
            o_LOCKED=locked,
        )
        m.submodules.clock_buffer = Instance("BUFG", i_I=unbuffered, o_O=clock)
        # The link shares the core's clock, so Vivado needs no exceptions for the crossing.
        return Clocks(clock, clock, setting.hz, locked)

    def get_plan_overrides(self) -> dict[str, str]:
        return {"script_after_route": STOP_ON_NEGATIVE_SLACK}

    def count_cells(self, directory: Path) -> Resources:
        log = tools.run_yosys(
            "read_verilog top.v; synth_xilinx -flatten -noiopad -nowidelut -top top; "
            "tee -q -o cells.json stat -json",
            directory,
        )
        (directory / "synthesis.log").write_text(log, encoding="utf-8")
        counts = json.loads((directory / "cells.json").read_text())["design"]["num_cells_by_type"]
        used = dict.fromkeys((kind for _, kind, _ in CELLS), 0)
        for (pattern, kind, amount), (cell, count) in product(CELLS, counts.items()):
            if re.fullmatch(pattern, cell):
                used[kind] += amount * count
        return used
