"""Parses nextpnr's reports on a routed design."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from unbundle.spec.errors import UnbundleError

CORE_CLOCK = re.compile(r"(^|[.$])clk($|_?\$)")
"""nextpnr reports a clock under any one of its names in the design, possibly decorated."""
HOLD_VIOLATIONS = re.compile(r"(\d+) Hold/min time violations")
PIN = "<async>"


class Routed(NamedTuple):
    fmax_mhz: float
    link_fmax_mhz: float
    resources: dict[str, dict[str, int]]
    link_pin_delays: dict[tuple[str, str], float]
    """The slowest path in ns, from and to each of `pin` and the link's `posedge` and `negedge`."""


def read_routed(path: Path, cells: dict[str, str]) -> Routed:
    """`cells` has nextpnr's name for each kind of resource."""
    report = json.loads(path.read_text(encoding="utf-8"))
    core: list[float] = []
    link: list[float] = []
    ends = {PIN: "pin"}
    for name, clock in report["fmax"].items():
        if CORE_CLOCK.search(name):
            core.append(clock["achieved"])
        else:
            link.append(clock["achieved"])
            ends |= {f"{edge} {name}": edge for edge in ("posedge", "negedge")}
    if not core or not link:
        raise UnbundleError(
            f"nextpnr timed the clocks {list(report['fmax'])}, not the core's and the link's; "
            "use the nextpnr that unbundle installs"
        )
    usage = report["utilization"]
    resources = {kind: usage[cell] for kind, cell in cells.items() if cell in usage}
    delays = {
        (ends[slowest["from"]], ends[slowest["to"]]): sum(step["delay"] for step in slowest["path"])
        for slowest in report["critical_paths"]
        if slowest["from"] in ends and slowest["to"] in ends
    }
    return Routed(min(core), min(link), resources, delays)


def read_critical_paths(log: Path) -> str:
    """The slowest path of each clock, cell by cell, and any hold violations."""
    text = log.read_text(encoding="utf-8", errors="replace")
    return text[text.index("Info: Critical path report") :]


def count_hold_violations(paths: str) -> int:
    """From the text of `critical_paths`, since nextpnr's report leaves them out."""
    return max(map(int, HOLD_VIOLATIONS.findall(paths)), default=0)
