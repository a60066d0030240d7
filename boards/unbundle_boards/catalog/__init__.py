"""The boards that have a name, and any other Amaranth platform as `module:Class`."""

import pkgutil

from amaranth.build import Platform

from unbundle.spec.errors import UnbundleError
from unbundle_boards.board import Board, Limits
from unbundle_boards.catalog.arty_a7 import ARTY_A7_100
from unbundle_boards.catalog.ecpix5 import ECPIX5_85F
from unbundle_boards.catalog.icebreaker import ICEBREAKER
from unbundle_boards.catalog.tang_nano import TANG_NANO_9K
from unbundle_boards.catalog.ulx3s import ULX3S_25F, ULX3S_85F
from unbundle_boards.families import detect_family

BOARDS = {
    board.name: board
    for board in (ICEBREAKER, TANG_NANO_9K, ULX3S_25F, ULX3S_85F, ECPIX5_85F, ARTY_A7_100)
}


def find_board(name: str) -> Board:
    if name in BOARDS:
        return BOARDS[name]
    if ":" not in name:
        raise UnbundleError(
            f"there is no board {name!r}; use {', '.join(BOARDS)}, "
            "or an Amaranth platform as module:Class"
        )
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UnbundleError(
            f"cannot load the board {name!r}: {error}; name a class that Python can import"
        ) from error
    if isinstance(found, Board):
        return found
    if not (isinstance(found, type) and issubclass(found, Platform)):
        raise UnbundleError(f"{name} is not an Amaranth platform; name a subclass of Platform")
    try:
        platform = found()
    except (TypeError, ValueError) as error:
        raise UnbundleError(
            f"cannot create {name}: {error}; name a complete platform that needs no arguments"
        ) from error
    for resource, what in (("uart", "resource `uart`"), (platform.default_clk, "clock pin")):
        if (resource, 0) not in platform.resources:
            raise UnbundleError(f"{name} has no {what}; add one in a subclass")
    # Without LUT RAM, the state of each resonator in a team takes flip-flops.
    limits = Limits() if detect_family(platform).costs.lut_ram else Limits(team=4)
    return Board(name, found, limits=limits)
