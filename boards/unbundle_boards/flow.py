"""From a design to a routed bitstream, each stage cached by its content."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from amaranth.build.run import BuildPlan
from amaranth.lib import wiring

from unbundle.spec.errors import UnbundleError
from unbundle.support.storage import get_or_build
from unbundle_boards.design import Design
from unbundle_boards.families.base import Family, PllSetting, RoutedFamily
from unbundle_boards.router_watchdog import RouterStalledError, RouterWatchdog
from unbundle_boards.timing import count_hold_violations, read_critical_paths, read_routed
from unbundle_boards.ulpi_budget import compute_ulpi_slack
from unbundle_hw import tools
from unbundle_hw.link.usb import USB_HZ

SYNTHESIS_LOG, ROUTING_LOG, CRITICAL_PATHS = "synthesis.log", "routing.log", "critical_path.txt"
OUTCOME = "outcome.json"
PACKAGE_DIRECTORY = Path(__file__).parent
MAX_SEEDS = 4
"""Placement seeds for a small design. On a nearly full chip, some placements cannot be routed."""


@dataclass(frozen=True)
class Flow:
    """One run of the tools. Each stage returns a cache directory, with its figures in `OUTCOME`."""

    family: Family
    setting: PllSetting
    link: str
    baud: int
    seed: int = 1
    placer: str = "heap"
    router: str = "router1"
    progress: Callable[[str], None] = lambda message: None
    cores: int = 1
    netlist_edits: bool = True
    """Whether the family may edit the netlist before and after synthesis. Only the ECP5 does."""

    def run(self, top: wiring.Component) -> Path:
        plan = self.plan(top)
        if isinstance(self.family, RoutedFamily):
            return self.route(self.family, plan)
        return self.write_sources(plan)

    def plan(self, top: wiring.Component) -> BuildPlan:
        self.progress("generating the design")
        # Amaranth runs Yosys itself to write a vendor's Verilog.
        os.environ[tools.YOSYS.variable] = tools.YOSYS.require()
        design = Design(top, self.family, self.setting, self.link, self.baud)
        return self.family.prepare(design, self.cores, self.netlist_edits)

    def write_sources(self, plan: BuildPlan) -> Path:
        versions = get_tool_versions(tools.YOSYS)

        def fill_directory(directory: Path) -> None:
            self.progress(f"writing sources and counting cells in {directory}")
            plan.extract(directory)
            used, available = self.family.count_cells(directory), self.family.get_capacity()
            outcome = {
                "clock_mhz": to_megahertz(self.setting.hz),
                "fmax_mhz": None,
                "resources": {
                    kind: {"used": used[kind], "available": available.get(kind)} for kind in used
                },
                "tools": versions,
            }
            (directory / OUTCOME).write_text(json.dumps(outcome))

        return get_or_build(
            "sources", (plan.digest(), versions, hash_flow_sources()), fill_directory
        )

    def synthesise(self, plan: BuildPlan) -> Path:
        def fill_directory(directory: Path) -> None:
            self.progress(f"synthesising; the log is {directory / SYNTHESIS_LOG}")
            plan.extract(directory)
            start = time.monotonic()
            tools.YOSYS.run("-q", "-l", SYNTHESIS_LOG, "top.ys", cwd=directory)
            (directory / OUTCOME).write_text(json.dumps(round(time.monotonic() - start)))

        return get_or_build(
            "netlists", (plan.digest(), get_tool_versions(tools.YOSYS)), fill_directory
        )

    def route(self, family: RoutedFamily, plan: BuildPlan) -> Path:
        family.packer.require()
        self.progress("starting the tools; the first time, each compiles for up to a minute")
        versions = get_tool_versions(tools.YOSYS, family.nextpnr)
        arguments = self.get_route_arguments(family, plan)

        def fill_directory(directory: Path) -> None:
            shutil.copytree(self.synthesise(plan), directory, dirs_exist_ok=True)
            outcome = {"synthesis_seconds": json.loads((directory / OUTCOME).read_text())}
            start = time.monotonic()
            extra = family.prepare_netlist(directory, self.cores) if self.netlist_edits else []
            outcome |= self.place_and_route(family, [*arguments, *extra], directory)
            self.progress("packing the bitstream")
            family.packer.run(*get_planned_arguments(plan)[-1], cwd=directory)
            outcome |= {"routing_seconds": round(time.monotonic() - start), "tools": versions}
            for path in directory.iterdir():
                if path.name not in (family.bitstream, SYNTHESIS_LOG, ROUTING_LOG, CRITICAL_PATHS):
                    path.unlink()
            (directory / OUTCOME).write_text(json.dumps(outcome))

        options = arguments, self.link, self.cores, self.netlist_edits
        packer = family.packer.get_package_version()
        key = plan.digest(), hash_flow_sources(), versions, packer, options
        return get_or_build("bitstreams", key, fill_directory)

    def get_route_arguments(self, family: RoutedFamily, plan: BuildPlan) -> list[str]:
        planned = [word for word in get_planned_arguments(plan)[1] if word != "--quiet"]
        planned[planned.index("--log") + 1] = ROUTING_LOG
        return [
            *family.get_route_arguments(planned, self.setting),
            *("--seed", str(self.seed), "--placer", self.placer, "--router", self.router),
            *("--timing-allow-fail", "--report", "timing.json"),
        ]

    def place_and_route(
        self, family: RoutedFamily, arguments: list[str], directory: Path
    ) -> dict[str, Any]:
        """Route the design, and set the fastest clock that it meets, up to the target."""
        self.progress(f"placing and routing; the log is {directory / ROUTING_LOG}")
        try:
            seed = self.route_with_retries(family, arguments, directory)
        except UnbundleError as error:
            raise UnbundleError(
                f"{error}; see {directory / ROUTING_LOG}, then try another --seed, or a smaller "
                "--lanes or --fold"
            ) from error
        paths = read_critical_paths(directory / ROUTING_LOG)
        (directory / CRITICAL_PATHS).write_text(paths, encoding="utf-8")
        routed = read_routed(directory / "timing.json", family.cells)

        setting = self.setting
        if routed.fmax_mhz * 1e6 < setting.hz:
            setting = family.find_fastest_setting(routed.fmax_mhz) or setting
            family.retune(directory, setting, arguments)
        link_hz = USB_HZ if self.link == "usb" else family.platform.default_clk_frequency
        return {
            "seed": seed,
            "clock_mhz": to_megahertz(setting.hz),
            "fmax_mhz": round(routed.fmax_mhz, 3),
            "link_clock_mhz": to_megahertz(link_hz),
            "link_fmax_mhz": round(routed.link_fmax_mhz, 3),
            "hold_violations": count_hold_violations(paths),
            "pin_slack_ns": compute_ulpi_slack(routed.link_pin_delays)
            if self.link == "usb"
            else {},
            "resources": routed.resources,
        }

    def route_with_retries(
        self, family: RoutedFamily, arguments: list[str], directory: Path
    ) -> int:
        """Run nextpnr, and return the seed. Only `router1`, for small designs, retries a stall."""
        seed, last = self.seed, self.seed + (MAX_SEEDS - 1) * (self.router == "router1")
        seeded = list(arguments)
        while True:
            seeded[arguments.index("--seed") + 1] = str(seed)
            try:
                family.nextpnr.run(*seeded, cwd=directory, on_line=RouterWatchdog().check_line)
                return seed
            except RouterStalledError:
                if seed == last:
                    raise
            seed += 1
            self.progress(f"the router has stalled; placing again with seed {seed}")


def hash_flow_sources() -> str:
    """A digest of the code that edits, routes and checks a netlist.

    It covers this whole package, so that a new module cannot be omitted. The gateware enters a
    cache key through the digest of the build plan.
    """
    digest = hashlib.sha256()
    for path in [*sorted(PACKAGE_DIRECTORY.rglob("*.py")), Path(tools.__file__)]:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def get_planned_arguments(plan: BuildPlan) -> list[list[str]]:
    """The arguments that Amaranth would pass to Yosys, nextpnr and the packer."""
    return [command[1:] for command in json.loads(plan.files["build_top.json"])["commands"]]


def to_megahertz(hz: float) -> float:
    return round(hz / 1e6, 3)


def get_tool_versions(*programs: tools.Tool) -> dict[str, str]:
    versions = {name: metadata.version(name) for name in ("unbundle", "amaranth")}
    return versions | {tool.command: tool.run("-V").strip().splitlines()[-1] for tool in programs}
