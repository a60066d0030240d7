"""Reading back what a build wrote."""

import hashlib
import json
from pathlib import Path
from typing import Any

from unbundle.spec.errors import UnbundleError

REPORT = "report.json"
REPORT_FORMAT = 1
VIVADO_BITSTREAM = "top.bit"


def read_report(directory: Path) -> dict[str, Any]:
    path = directory / REPORT
    try:
        report = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise UnbundleError(
            f"cannot read {path}; name a directory that `unbundle build` wrote"
        ) from error
    if not isinstance(report, dict) or report.get("format") != REPORT_FORMAT:
        raise UnbundleError(f"{path} is not a report of this release; run `unbundle build` again")
    return report


def find_bitstream(directory: Path, report: dict[str, Any]) -> Path:
    """The bitstream that the report describes, if it is fit to load."""
    if report.get("timing_met") is False:
        raise UnbundleError(f"the build in {directory} missed timing; run `unbundle build` again")
    if not report.get("bitstream"):
        path = directory / VIVADO_BITSTREAM
        if not path.exists() or path.stat().st_mtime < (directory / REPORT).stat().st_mtime:
            raise UnbundleError(
                f"{directory} has no {path.name} as new as its sources; run `sh build_top.sh` there"
            )
        return path
    path = directory / report["bitstream"]
    if not path.exists() or hashlib.sha256(path.read_bytes()).hexdigest() != report.get("sha256"):
        raise UnbundleError(f"{path} is missing or has changed; run `unbundle build` again")
    return path
