"""`unbundle build`."""

import time
from pathlib import Path
from typing import Any

import click

from unbundle.cli._boards import (
    BOARD_HELP,
    describe_shape,
    link_option,
    resource_table,
    shape_options,
)
from unbundle.cli._options import FILE, bits_option, books_argument, model_option
from unbundle.spec.frames import BAUD
from unbundle.vsa.codebooks import Codebooks


@click.command("build")
@books_argument
@click.option("--board", required=True, help=BOARD_HELP)
@click.option("-o", "--output", required=True, type=FILE, help="The directory to fill.")
@shape_options
@click.option(
    "--clock",
    "clock_mhz",
    type=click.FloatRange(1, 400),
    metavar="MHZ",
    help="The clock to aim for. A core that misses it gets the fastest that it meets.",
)
@click.option("--strict", is_flag=True, help="Fail, and do not lower the clock, on a miss.")
@link_option
@click.option("--baud", default=BAUD, show_default=True, help="Of the UART.")
@click.option("--seed", default=1, type=click.IntRange(1), show_default=True, help="Of placement.")
@click.option(
    "--placer",
    type=click.Choice(["heap", "static"]),
    help="nextpnr's placer: the second leaves shorter wires.  "
    "[default: the second for a large ECP5 design]",
)
@click.option(
    "--router",
    type=click.Choice(["router1", "router2"]),
    help="nextpnr's router: the first finds faster routes, the second finishes sooner.  "
    "[default: the second for a large design]",
)
@click.option(
    "--netlist-edits/--no-netlist-edits",
    default=True,
    show_default=True,
    help="On an ECP5: optimise carry chains, and deduplicate and floorplan the cores of a cluster. "
    "Without them nextpnr gets the netlist as Yosys wrote it, with up to a tenth more LUTs.",
)
@bits_option
@model_option
def command(
    books_path: Path,
    board: str,
    output: Path,
    size: dict[str, Any],
    bits: str | None,
    model: str | None,
    **options: Any,
) -> None:
    """Build a bitstream for a board, with report.json."""
    from unbundle_boards import find_board, shape_for

    books = Codebooks.load(books_path, bits, model)
    shape = shape_for(board, books.sizes, books.core_dim, **size)
    click.echo(f"Core: {describe_shape(shape)}")

    from unbundle_boards.build import build

    start = time.monotonic()

    def progress(message: str) -> None:
        minutes, seconds = divmod(round(time.monotonic() - start), 60)
        click.echo(f"[{minutes}:{seconds:02}] {message}", err=True)

    report = build(
        find_board(board), shape, books.core_arrays, output, progress=progress, **options
    )
    if report["bitstream"]:
        caption = (
            f"Wrote {output / report['bitstream']}: {report['clock_mhz']:g} MHz, "
            f"timing met (Fmax {report['fmax_mhz']:.1f} MHz)"
        )
    else:
        caption = (
            f"Wrote sources for {report['clock_mhz']:g} MHz, with timing unchecked. "
            f"Run `sh build_top.sh` in {output} with the vendor's tools on the PATH."
        )
    click.echo(resource_table(caption, report["resources"]).text())
