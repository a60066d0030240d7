"""The paper's RAVEN experiment: train an encoder, then decode its outputs. See docs/raven.md."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import unbundle as ub
from unbundle.raven.dataset import PANELS, read_split
from unbundle.raven.outputs import CODEBOOKS, Outputs
from unbundle.raven.scene import LABELS
from unbundle.raven.table import compare, tables
from unbundle.support.extras import RAVEN

TUNING_STRIDE = 5
"""Every fifth validation panel is plenty for choosing one threshold."""
PATH = click.Path(path_type=Path)
data_argument = click.argument("data", type=PATH)
run_argument = click.argument("run", type=PATH)


@click.group()
def main() -> None:
    """DATA is the RAVEN data set's directory. RUN is one for the checkpoint and outputs."""


@main.command()
@data_argument
@run_argument
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=60, show_default=True)
def train(data: Path, run: Path, minutes: float) -> None:
    """Train the encoder, or resume its training."""
    RAVEN.require()
    from unbundle.raven import training

    split = read_split(data, "train")
    run.mkdir(parents=True, exist_ok=True)
    checkpoint = run / "encoder.pt"
    if checkpoint.exists():
        encoder = training.load_encoder(checkpoint)
    else:
        encoder = training.pretrained_encoder(ub.Codebooks.load(CODEBOOKS))
    seen = training.train(split, encoder, checkpoint, minutes)
    click.echo(f"{checkpoint} has seen {seen:,} panels, {seen / len(split):.1f} epochs")


@main.command()
@data_argument
@run_argument
def encode(data: Path, run: Path) -> None:
    """Write the encoder's outputs: val.npz, test.npz, and sample.npz with a panel a problem."""
    RAVEN.require()
    from unbundle.raven import training

    encoder = training.load_encoder(run / "encoder.pt")
    books = ub.Codebooks(dict(zip(LABELS, encoder.arrays, strict=True)))
    for name in ("val", "test"):
        split = read_split(data, name)
        queries = training.encode(split, encoder)
        outputs = Outputs(books, queries, split.objects, split.constellations)
        outputs.save(run / f"{name}.npz")
    problems = np.arange(len(outputs) // PANELS)
    outputs[problems * PANELS + problems % PANELS].save(run / "sample.npz")


@main.command()
@run_argument
@click.option("--device", default="model", show_default=True)
def table(run: Path, device: Any) -> None:
    """Print the accuracy of each decoder on the test split."""
    validation, test = Outputs.load(run / "val.npz"), Outputs.load(run / "test.npz")
    with ub.Decoder(test.books, device=device) as decoder:
        rows = compare(validation[::TUNING_STRIDE], test, decoder)
    click.echo("\n\n".join(part.text() for part in tables(test, rows)))


if __name__ == "__main__":
    try:
        main()
    except (ub.UnbundleError, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
