"""Lattice ECP5."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from amaranth import Elaboratable, Instance, Module, Signal
from amaranth.build.run import BuildPlan

from unbundle.spec.errors import UnbundleError
from unbundle_boards.carry_chains import optimize_carry_chains
from unbundle_boards.deduplication import FLATTEN, deduplicate_cores
from unbundle_boards.families.base import (
    SYNTHESIS_HINTS,
    Clocks,
    PllSetting,
    Resources,
    RoutedFamily,
    edit_top_module,
    to_instance_parameters,
)
from unbundle_boards.families.costs import ECP5
from unbundle_boards.floorplan import QUARTERS, anchor_cores
from unbundle_hw import tools

# LUTs, block RAMs and multipliers. The 12F is the 25F's die, and nextpnr uses all of it.
DEVICES = {
    "12F": (24_288, 56, 28),
    "25F": (24_288, 56, 28),
    "45F": (43_848, 108, 72),
    "85F": (83_640, 208, 156),
}

SHALLOW_LOGIC = 'scratchpad -set abc9.script "+&scorr;&sweep;&dc2;&dch,-f,-r;&if,-W,900,-t;&mfs"'
"""Yosys's default script lets every path grow as deep as the deepest, and assumes 300 ps wires.

This one keeps each path shallow (`-t`), since control logic sets a cluster's clock.
"""


class Ecp5(RoutedFamily):
    costs = ECP5
    clock_mhz = 100
    logic_fill = 0.64
    large_placer = "static"
    nextpnr = tools.NEXTPNR_ECP5
    packer = tools.ECPPACK
    bitstream = "top.bit"
    cells: ClassVar = {
        "luts": "TRELLIS_COMB",
        "flip_flops": "TRELLIS_FF",
        "block_rams": "DP16KD",
        "multipliers": "MULT18X18D",
    }

    def matches(self) -> bool:
        return self.platform.toolchain == "Trellis" and self.platform.family == "ecp5"

    def get_capacity(self) -> Resources:
        luts, block_rams, multipliers = DEVICES[self.platform.device[-3:]]
        return dict(zip(self.cells, (luts, luts, block_rams, multipliers), strict=True))

    def list_pll_settings(self) -> Iterator[PllSetting]:
        # CLKOP only closes the loop, so CLKOS can be any fraction of the VCO.
        oscillator = self.platform.default_clk_frequency
        for reference in range(1, max(1, int(oscillator / 10e6)) + 1):
            for feedback in range(1, 129):
                vco = oscillator / reference * feedback
                if not 400e6 <= vco <= 800e6:
                    continue
                for output in range(2, 129):
                    yield PllSetting(
                        vco / output,
                        {
                            "CLKI_DIV": reference,
                            "CLKOP_DIV": feedback,
                            "CLKOP_CPHASE": feedback - 1,
                            "CLKOS_DIV": output,
                            "CLKOS_CPHASE": output - 1,
                        },
                    )

    def add_clocks(self, m: Module, setting: PllSetting) -> Clocks:
        oscillator = self.add_oscillator(m)
        core, feedback, locked = Signal(), Signal(), Signal()
        m.submodules.pll = Instance(
            "EHXPLLL",
            **to_instance_parameters(setting.parameters),
            p_CLKFB_DIV=1,
            p_FEEDBK_PATH="CLKOP",
            p_CLKOP_ENABLE="ENABLED",
            p_CLKOS_ENABLE="ENABLED",
            # The loop filter that Project Trellis's ecppll chooses.
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            i_RST=0,
            i_STDBY=0,
            i_CLKI=oscillator,
            i_CLKFB=feedback,
            o_CLKOP=feedback,
            o_CLKOS=core,
            o_LOCK=locked,
        )
        return Clocks(core, oscillator, self.platform.default_clk_frequency, locked)

    def prepare(self, design: Elaboratable, cores: int, netlist_edits: bool) -> BuildPlan:
        plan = super().prepare(design, cores, netlist_edits)
        if cores > 1:
            plan.files["top.ys"] = f"{SHALLOW_LOGIC}\n{plan.files['top.ys']!s}"
        if cores > 1 and netlist_edits:
            plan.files["top.il"] = deduplicate_cores(str(plan.files["top.il"]))
        return plan

    def get_plan_overrides(self) -> dict[str, str]:
        # The last stage is cut short because `autoname` is slow and bloats a large netlist.
        return {
            "script_after_read": SYNTHESIS_HINTS,
            "synth_opts": "-nowidelut -run :check",
            "script_after_synth": f"{FLATTEN}; stat; blackbox =A:whitebox",
            "ecppack_opts": "--compress",
        }

    def prepare_netlist(self, directory: Path, cores: int) -> list[str]:
        with edit_top_module(directory / self.netlist) as top:
            optimize_carry_chains(top)
            if not (self.platform.device.endswith("85F") and 1 < cores <= len(QUARTERS)):
                return []
            anchor_cores(top["cells"])
        return ["--placer-heap-timingweight", "30"]  # Three times the default.

    def retune(self, directory: Path, setting: PllSetting, route_arguments: list[str]) -> None:
        config = directory / "top.config"
        text = config.read_text(encoding="utf-8")
        for name, value in setting.parameters.items():
            stored = value - 1 if name.endswith("_DIV") else value
            text, found = re.subn(rf"(?m)^(word: {name}) [01]{{7}}$", rf"\1 {stored:07b}", text)
            if found != 1:
                raise UnbundleError(f"{config} has no single {name}; build with a lower --clock")
        config.write_text(text, encoding="utf-8")
