"""`unbundle verilog`."""

from pathlib import Path
from typing import Any

import click

from unbundle.cli._boards import describe_shape
from unbundle.cli._ip import ip_for, ip_options
from unbundle.cli._options import FILE, books_arguments, reading_options
from unbundle.vsa.codebooks import Codebooks


@click.command("verilog")
@books_arguments
@click.option("-o", "--output", required=True, type=FILE, help="The directory to fill.")
@ip_options
@reading_options
def command(
    books_paths: tuple[Path, ...], output: Path, name: str, reading: dict[str, Any], **options: Any
) -> None:
    """Write the core as Verilog with AXI4-Stream ports, a description and a test."""
    ip = ip_for(Codebooks.load(books_paths, **reading), **options)

    from unbundle_hw.export import write_export

    files = ip.export(name)
    write_export(output, files)
    click.echo(f"Core: {describe_shape(ip.shape)}")
    click.echo(f"Wrote {', '.join(files)} in {output}")
