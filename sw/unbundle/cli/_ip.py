"""The options that say which core to export, which `verilog` and `verify` share."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from unbundle.cli._boards import BOARD_HELP, shape_options
from unbundle.search.options import CHOICES, CORE_PROPOSERS
from unbundle.spec.errors import UnbundleError
from unbundle.vsa.codebooks import Codebooks

if TYPE_CHECKING:
    from unbundle.ip.packet_core import PacketIp
    from unbundle.ip.standalone_core import StandaloneIp

STANDALONE_OPTIONS: dict[str, tuple[Any, str]] = {
    "--sample-bits": (int, "Of each signed sample.  [default: 8]"),
    "--samples-per-beat": (int, "On s_axis.  [default: 4]"),
    "--max-cycles": (int, "The most that a frame may take.  [default: room for every attempt]"),
    "--terms": (int, "In each frame, if known."),
    "--threshold": (float, "Keep terms of this share of the strongest.  [default: derived]"),
    "--method": (click.Choice(CHOICES["method"]), "mixed is the paper's.  [default: refine]"),
    "--width": (int, "Resonators in each round."),
    "--depth": (int, "Steps of the mixed method."),
    "--proposer": (click.Choice(CORE_PROPOSERS), "How refine finds candidates."),
    "--seed": (int, "Seeds the noise.  [default: 0]"),
}


def _checked_name(_ctx: click.Context, _option: click.Parameter, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise UnbundleError(f"{name!r} is no module name; use letters, digits and underscores")
    return name


def ip_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options: list[Callable[..., Any]] = [
        click.option(
            "--name",
            default="unbundle_core",
            show_default=True,
            callback=_checked_name,
            help="Of the top module.",
        ),
        click.option("--board", help=f"Size the core as `build` does for this board: {BOARD_HELP}"),
        shape_options,
        click.option(
            "--standalone",
            is_flag=True,
            help="The core that needs no host. The options from here to --seed are for it.",
        ),
        click.option("--signed", is_flag=True, help="Allow negative weights."),
        *(
            click.option(flag, type=kind, help=text)
            for flag, (kind, text) in STANDALONE_OPTIONS.items()
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def ip_for(
    books: Codebooks,
    board: str | None,
    size: dict[str, Any],
    standalone: bool,
    signed: bool,
    **options: Any,
) -> PacketIp | StandaloneIp:
    options["signed"] = signed or None
    given = {name: value for name, value in options.items() if value is not None}
    if standalone and size["writable"]:
        raise UnbundleError("a stand-alone core takes no codeword packets; leave out --writable")
    for name in "cores", "team", "table", "stride", "span":
        if standalone and size[name] is not None:
            raise UnbundleError(f"--{name} is only for the core that takes packets; leave it out")
    if given and not standalone:
        flag = next(iter(given)).replace("_", "-")
        raise UnbundleError(f"--{flag} is fixed only in a stand-alone core; add --standalone")

    from unbundle.ip.packet_core import PacketIp
    from unbundle.ip.standalone_core import StandaloneIp
    from unbundle.standalone.chip import Standalone
    from unbundle_boards.ip_sizing import choose_ip_shape

    if standalone:
        given |= {name: size[name] for name in ("lanes", "fold", "buckets")}
        return StandaloneIp(Standalone(books, board=board, **given))
    return PacketIp(books, choose_ip_shape(board, books.sizes, books.core_dim, **size))
