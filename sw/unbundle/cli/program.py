"""`unbundle program`."""

from pathlib import Path

import click

from unbundle.cli._options import FILE


@click.command("program")
@click.argument("directory", metavar="DIR", type=FILE)
@click.argument("loader_options", metavar="[-- OPTIONS]", nargs=-1)
@click.option("--flash", is_flag=True, help="Write the flash, to survive a power cycle.")
def command(directory: Path, loader_options: tuple[str, ...], flash: bool) -> None:
    """Load a build onto its board with openFPGALoader.

    OPTIONS go to openFPGALoader: `-- --ftdi-serial S` picks one of several boards.
    """
    from unbundle_boards.loader import load
    from unbundle_boards.report import find_bitstream, read_report

    report = read_report(directory)
    bitstream = find_bitstream(directory, report)
    load(bitstream, report.get("loader"), flash, loader_options)
    click.echo(f"Loaded {bitstream}. `unbundle devices` lists its port.")
