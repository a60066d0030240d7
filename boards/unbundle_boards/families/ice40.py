"""Lattice iCE40."""

from bisect import bisect
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import ClassVar

from amaranth import Instance, Module, Signal

from unbundle_boards.families.base import (
    SYNTHESIS_HINTS,
    Clocks,
    PllSetting,
    Resources,
    RoutedFamily,
    set_cell_parameters,
    to_instance_parameters,
)
from unbundle_boards.families.costs import ICE40
from unbundle_hw import tools

# In the order of `Ice40.cells`. The 4K is the 8K's die, and nextpnr uses all of it.
DEVICES = {
    "1K": (1280, 16, 0, 0),
    "3K": (2800, 20, 4, 4),
    "4K": (7680, 32, 0, 0),
    "5K": (5280, 30, 4, 8),
    "8K": (7680, 32, 0, 0),
}
FILTER_EDGES = (17e6, 26e6, 44e6, 66e6, 101e6)
SYNTHESIS_OPTIONS = "-dffe_min_ce_use 4"
# ABC's slower script saves about one cell in eighty, which a nearly full chip needs.
HINTS = f"{SYNTHESIS_HINTS}; scratchpad -copy abc9.script.flow3 abc9.script"
# Amaranth gives every memory initial contents, and SPRAM cannot have any.
USE_SPRAM = (
    "proc; memory_collect; setparam -set INIT 1'bx a:uninitialised; "
    'setattr -set ram_style "huge" a:uninitialised'
)
PLL_PAD = ("SG48", "35")
"""An oscillator on this package and pin blocks the PLL unless it feeds the PLL directly."""


class Ice40(RoutedFamily):
    costs = ICE40
    clock_mhz = 36
    logic_fill = 0.925  # At 0.95 about one placement in five cannot be routed.
    nextpnr = tools.NEXTPNR_ICE40
    packer = tools.ICEPACK
    bitstream = "top.bin"
    cells: ClassVar = {
        "luts": "ICESTORM_LC",
        "block_rams": "ICESTORM_RAM",
        "single_port_rams": "ICESTORM_SPRAM",
        "multipliers": "ICESTORM_DSP",
    }

    def matches(self) -> bool:
        return self.platform.toolchain == "IceStorm" and self.platform.device[-2:] in DEVICES

    def get_capacity(self) -> Resources:
        return dict(zip(self.cells, DEVICES[self.platform.device[-2:]], strict=True))

    def list_pll_settings(self) -> Iterator[PllSetting]:
        for divr, divf, divq in product(range(16), range(128), range(1, 7)):
            compared = self.platform.default_clk_frequency / (divr + 1)
            vco = compared * (divf + 1)
            if 10e6 <= compared <= 133e6 and 533e6 <= vco <= 1066e6 and vco / 2**divq >= 16e6:
                loop_filter = 1 + bisect(FILTER_EDGES, compared)
                yield PllSetting(
                    vco / 2**divq,
                    {"DIVR": divr, "DIVF": divf, "DIVQ": divq, "FILTER_RANGE": loop_filter},
                )

    def add_clocks(self, m: Module, setting: PllSetting) -> Clocks:
        core, locked = Signal(), Signal()
        common = to_instance_parameters({**setting.parameters, "FEEDBACK_PATH": "SIMPLE"})
        common |= {"i_RESETB": 1, "i_BYPASS": 0, "o_LOCK": locked}
        pin = self.platform.lookup(self.platform.default_clk).ios[0].names[0]
        if (self.platform.package, pin) == PLL_PAD:
            oscillator = Signal()
            m.submodules.pll = Instance(
                "SB_PLL40_2_PAD",
                **common,
                p_PLLOUT_SELECT_PORTB="GENCLK",
                i_PACKAGEPIN=self.platform.request(self.platform.default_clk, dir="-").io,
                o_PLLOUTGLOBALA=oscillator,
                o_PLLOUTGLOBALB=core,
            )
        else:
            oscillator = self.add_oscillator(m)
            m.submodules.pll = Instance(
                "SB_PLL40_CORE", **common, i_REFERENCECLK=oscillator, o_PLLOUTGLOBAL=core
            )
        return Clocks(core, oscillator, self.platform.default_clk_frequency, locked)

    def get_plan_overrides(self) -> dict[str, str]:
        if not self.get_capacity()["single_port_rams"]:
            return {"synth_opts": SYNTHESIS_OPTIONS, "script_after_read": HINTS}
        return {
            "synth_opts": f"{SYNTHESIS_OPTIONS} -device u -dsp",
            "script_after_read": f"{HINTS}; {USE_SPRAM}",
        }

    def get_route_arguments(self, planned: list[str], setting: PllSetting) -> list[str]:
        return [*planned, "--write", "routed.json"]

    def retune(self, directory: Path, setting: PllSetting, route_arguments: list[str]) -> None:
        set_cell_parameters(directory / "routed.json", "ICESTORM_PLL", setting.parameters)
        device = self.platform._nextpnr_device_options[self.platform.device]
        package = route_arguments[route_arguments.index("--package") + 1]
        self.nextpnr.run(
            *(device, "--package", package, "--json", "routed.json", "--asc", "top.asc"),
            *("--no-pack", "--no-place", "--no-route"),
            cwd=directory,
        )
