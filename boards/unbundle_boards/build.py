"""From codebooks to a directory with a bitstream and its report."""

import hashlib
import json
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from amaranth.lib import wiring

from unbundle.spec.arrays import Books
from unbundle.spec.errors import UnbundleError, UnbundleWarning
from unbundle.spec.frames import BAUD, hash_codebooks
from unbundle.spec.shape import Shape
from unbundle.support.storage import replace_atomically
from unbundle_boards.board import Board
from unbundle_boards.families import detect_family
from unbundle_boards.families.base import RoutedFamily
from unbundle_boards.flow import CRITICAL_PATHS, OUTCOME, Flow, to_megahertz
from unbundle_boards.report import REPORT, REPORT_FORMAT
from unbundle_boards.resources import LINK_BUFFERS, estimate_resources
from unbundle_hw.top import Top

LARGE_DESIGN_LUTS = 27_000
"""Above this, nextpnr's default placer causes congestion, and its default router is slow."""


def build(
    board: Board,
    shape: Shape,
    arrays: Books,
    directory: Path,
    *,
    clock_mhz: float | None = None,
    strict: bool = False,
    link: str | None = None,
    baud: int = BAUD,
    seed: int = 1,
    placer: str | None = None,
    router: str | None = None,
    netlist_edits: bool = True,
    top: wiring.Component | None = None,
    progress: Callable[[str], None] = lambda message: None,
) -> dict[str, Any]:
    """Fill `directory` and return the report.

    A core that misses `clock_mhz` is given the fastest clock that it does meet, unless `strict`.
    Without `netlist_edits`, nextpnr gets an ECP5 netlist as Yosys wrote it.
    `top` is a design of your own around a core of this shape, with byte streams `rx` and `tx`.
    """
    family, link = detect_family(board.platform()), board.choose_link(link)
    if link == "uart":
        board.check_baud(baud)
    target_mhz = clock_mhz or board.target_mhz
    setting = family.find_fastest_setting(target_mhz)
    if setting is None:
        raise UnbundleError(f"{board.name} has no clock as slow as {target_mhz:g} MHz; raise it")
    large = estimate_resources(shape, family, link)["luts"] > LARGE_DESIGN_LUTS
    # Small cores have no congestion, and the default placer gives them the faster clock.
    placer = placer or (family.large_placer if large and shape.cores == 1 else "heap")
    router = router or ("router2" if large else "router1")
    directory.mkdir(parents=True, exist_ok=True)

    flow = Flow(
        family, setting, link, baud, seed, placer, router, progress, shape.cores, netlist_edits
    )
    description = {
        "board": board.name,
        "loader": board.loader,
        "shape": shape.as_dict(),
        "codebook_hash": f"{hash_codebooks(arrays):016x}",
    }
    top = top or Top(shape, arrays, **LINK_BUFFERS[link])
    return write_outputs(flow, top, description, directory, strict)


def write_outputs(
    flow: Flow, top: wiring.Component, description: dict[str, Any], directory: Path, strict: bool
) -> dict[str, Any]:
    """Copy the flow's outputs and write the report. A bitstream that fails timing is omitted."""
    products = flow.run(top)
    report = {
        "format": REPORT_FORMAT,
        **description,
        "link": flow.link,
        "baud": flow.baud if flow.link == "uart" else None,
        "target_mhz": to_megahertz(flow.setting.hz),
        **json.loads((products / OUTCOME).read_text()),
        "timing_met": None,
        "bitstream": None,
    }
    lowered = report["clock_mhz"] < report["target_mhz"]
    if strict and lowered:
        report["clock_mhz"] = report["target_mhz"]

    excluded = {OUTCOME}
    if isinstance(flow.family, RoutedFamily):
        name = flow.family.bitstream
        report |= {
            "placer": flow.placer,
            "router": flow.router,
            "netlist_edits": flow.netlist_edits,
        }
        report["timing_met"] = not list_timing_violations(report)
        if report["timing_met"]:
            checksum = hashlib.sha256((products / name).read_bytes()).hexdigest()
            report |= {"bitstream": name, "sha256": checksum}
        else:
            excluded.add(name)
            (directory / name).unlink(missing_ok=True)
    for path in products.iterdir():
        if path.name not in excluded:
            with replace_atomically(directory / path.name) as temporary_path:
                shutil.copyfile(path, temporary_path)
    with replace_atomically(directory / REPORT) as temporary_path:
        temporary_path.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")

    if report["timing_met"] is False:
        cause, remedy = list_timing_violations(report)[0]
        raise UnbundleError(
            f"timing is not met: {cause}; see {directory / CRITICAL_PATHS}, and try {remedy}"
        )
    if lowered:
        warnings.warn(
            f"the core missed {report['target_mhz']:g} MHz, so its clock is "
            f"{report['clock_mhz']:g} MHz, which it meets",
            UnbundleWarning,
            stacklevel=3,
        )
    return report


def list_timing_violations(report: dict[str, Any]) -> list[tuple[str, str]]:
    """The cause and a remedy for each timing violation of a routed design."""
    violations = []
    for part, prefix, remedy in (
        ("core", "", "a lower --clock, another --seed or fewer --lanes"),
        ("link", "link_", "another --seed or fewer --lanes"),
    ):
        fmax, clock = report[f"{prefix}fmax_mhz"], report[f"{prefix}clock_mhz"]
        if fmax < clock:
            violations.append((f"the {part} reaches {fmax:.1f} of {clock:g} MHz", remedy))
    if count := report["hold_violations"]:
        violations.append((f"paths that violate a hold time: {count}", "another --seed"))
    for budget, slack in report["pin_slack_ns"].items():
        if slack < 0:
            cause = f"the USB PHY's pins are {-slack:g} ns late ({budget})"
            violations.append((cause, "another --seed, or --link uart"))
    return violations
