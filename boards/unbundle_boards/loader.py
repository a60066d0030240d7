"""Loading a bitstream with openFPGALoader."""

import re
from collections.abc import Sequence
from pathlib import Path

from unbundle.spec.errors import UnbundleError
from unbundle_hw.tools import LOADER

FAILED = re.compile(r"(?i)(^|[\s:])fail\s*$")
"""openFPGALoader exits with 0 after some failures, such as an iCE40's CDONE or a Gowin's CRC."""
NO_CABLE = "unable to open ftdi device"
FALLBACK_CABLES = {"ecpix5": "ft4232"}
"""The chip on a later revision of a board. openFPGALoader 0.10 has no name for the ECPIX-5 r03."""


def load(bitstream: Path, board: str | None, flash: bool, options: Sequence[str]) -> None:
    """`board` is openFPGALoader's name for it, and `options` are the user's own."""
    if not board and not options:
        raise UnbundleError(
            "openFPGALoader's name for this board is not known; add `-- --board NAME`"
        )
    LOADER.require()
    arguments = [*(["--board", board] if board else []), *(["--write-flash"] if flash else [])]
    arguments += [*options, str(bitstream.absolute())]
    cable_is_given = any(option.startswith(("-c", "--cable")) for option in options)

    failure = run_loader(arguments)
    if failure and NO_CABLE in failure and board in FALLBACK_CABLES and not cable_is_given:
        failure = run_loader(["--cable", FALLBACK_CABLES[board], *arguments])
    if failure:
        raise UnbundleError(f"{failure}; check the board's cable and your permission to use it")


def run_loader(arguments: list[str]) -> str | None:
    """Run openFPGALoader. Returns its error message, or None."""
    try:
        lines = [line.strip() for line in LOADER.run(*arguments).splitlines() if line.strip()]
    except UnbundleError as error:
        return str(error)
    for before, line in zip(["", *lines], lines, strict=False):
        if FAILED.search(line):
            # A bare "fail" refers to the step on the previous line.
            step = f"{before} {line}".strip() if line.lower() == "fail" else line
            return f"{LOADER.command} failed: {step}"
    return None
