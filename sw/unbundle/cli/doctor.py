"""`unbundle doctor`."""

import click

from unbundle.support.display import Table
from unbundle.support.extras import EXTRAS


@click.command("doctor")
def command() -> None:
    """Show which tools are found, and how to get the others."""
    from unbundle_hw.tools import TOOLS

    rows = [
        [tool.command, tool.purpose, tool.find() or f"missing: {tool.advice}"] for tool in TOOLS
    ]
    for extra in EXTRAS:
        state = f"missing: {extra.advice}" if extra.find_missing() else "found"
        rows.append([f"unbundle[{extra.name}]", extra.purpose, state])
    caption = "Decoding on the model or a programmed board needs none of these."
    click.echo(Table(caption, ["tool", "needed for", "where"], rows).text())
