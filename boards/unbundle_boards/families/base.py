"""The interface of an FPGA family, and its default for an unknown platform."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from amaranth import Const, Elaboratable, Module, Signal, Value
from amaranth.build import Platform
from amaranth.build.run import BuildPlan
from amaranth.lib import io

from unbundle_boards.families.costs import ECP5, Costs
from unbundle_hw.tools import Tool

Resources = dict[str, int]
"""Counts by kind: `luts`, `flip_flops`, `block_rams`, `single_port_rams`, `multipliers`."""


# Yosys would merge the core's local copies of a register, unless the cells say `keep`. And no
# memory is read where it is being written, except to throw the word away, so none needs the
# registers and multiplexers that would define that word. Modules on other clocks, which are
# LUNA's and the crossings, stay as they are.
SYNTHESIS_HINTS = (
    "setattr -set keep 1 a:keep %ci1:+[Q]; "
    "setparam -set COLLISION_X_MASK 1'1 t:$memrd_v2 r:CLK_ENABLE=1 %i r:TRANSPARENCY_MASK=1'0 %i "
    "w:*_clk %m %d"
)


class PllSetting(NamedTuple):
    hz: float
    parameters: dict[str, int]


class Clocks(NamedTuple):
    core: Value
    link: Value
    link_hz: float
    locked: Value


class Family:
    """Runs from the board's oscillator, and leaves the build to the vendor's tools."""

    clock_mhz: ClassVar[float | None] = None
    """The target clock, unless the board or the user overrides it."""
    costs: ClassVar[Costs] = ECP5
    logic_fill: ClassVar[float] = 0.7
    """The utilisation above which routing is slow or fails."""
    large_placer: ClassVar[str] = "heap"
    """nextpnr's placer for a large design. Not every family has `static`."""

    def __init__(self, platform: Platform) -> None:
        self.platform = platform

    def matches(self) -> bool:
        return True

    def get_capacity(self) -> Resources:
        """The device's resources; empty if they are unknown."""
        return {}

    def list_pll_settings(self) -> Iterator[PllSetting]:
        """Every legal setting, those that are better at an equal frequency first."""
        yield PllSetting(self.platform.default_clk_frequency, {})

    def find_fastest_setting(self, limit_mhz: float) -> PllSetting | None:
        allowed = (setting for setting in self.list_pll_settings() if setting.hz <= limit_mhz * 1e6)
        return max(allowed, key=lambda setting: round(setting.hz), default=None)

    def add_clocks(self, m: Module, setting: PllSetting) -> Clocks:
        clock = self.add_oscillator(m)
        return Clocks(clock, clock, setting.hz, Const(1))

    def add_oscillator(self, m: Module) -> Signal:
        port = self.platform.request(self.platform.default_clk, dir="-")
        m.submodules.oscillator = buffer = io.Buffer("i", port)
        return buffer.i

    def prepare(self, design: Elaboratable, cores: int, netlist_edits: bool) -> BuildPlan:
        return self.platform.prepare(design, emit_src=False, **self.get_plan_overrides())

    def get_plan_overrides(self) -> dict[str, str]:
        """Options for Amaranth's build plan."""
        return {}

    def count_cells(self, directory: Path) -> Resources:
        """An estimate from the sources in `directory`, where Yosys can make one."""
        return {}


class RoutedFamily(Family):
    """A family that Yosys and nextpnr take all the way to a bitstream.

    The link runs from the oscillator and only the core from the PLL, so `retune` can slow a routed
    core without changing the baud rate.
    """

    nextpnr: ClassVar[Tool]
    packer: ClassVar[Tool]
    bitstream: ClassVar[str]
    netlist: ClassVar[str] = "top.json"
    cells: ClassVar[dict[str, str]]
    """nextpnr's name for each kind of resource."""

    def get_route_arguments(self, planned: list[str], setting: PllSetting) -> list[str]:
        """nextpnr's arguments, from those of Amaranth's build plan."""
        return planned

    def prepare_netlist(self, directory: Path, cores: int) -> list[str]:
        """Edit the netlist between synthesis and placement. Returns more arguments for nextpnr."""
        return []

    def retune(self, directory: Path, setting: PllSetting, route_arguments: list[str]) -> None:
        """Change the PLL's dividers in the routed design."""
        raise NotImplementedError


@contextmanager
def edit_top_module(netlist: Path) -> Iterator[dict[str, Any]]:
    """The top module, which is then written back."""
    design: dict[str, Any] = json.loads(netlist.read_text(encoding="utf-8"))
    (module,) = (each for each in design["modules"].values() if "top" in each["attributes"])
    yield module
    netlist.write_text(json.dumps(design), encoding="utf-8")


def set_cell_parameters(netlist: Path, cell_type: str, parameters: dict[str, int]) -> None:
    """Edit the one cell of a type in a netlist that nextpnr wrote."""
    with edit_top_module(netlist) as top:
        (cell,) = (cell for cell in top["cells"].values() if cell["type"] == cell_type)
        cell["parameters"] |= {name: f"{value:032b}" for name, value in parameters.items()}


def to_instance_parameters(values: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments that set an `Instance`'s parameters."""
    return {f"p_{name}": value for name, value in values.items()}
