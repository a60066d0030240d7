"""Places and routes each design that the manual quotes. Other benchmarks read its clocks."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import click
from benchmarks._command import format_problem
from benchmarks._records import load_records
from benchmarks._standalone_top import StandaloneTop

from unbundle import Codebooks, Standalone
from unbundle.bench import DIM, SIZES
from unbundle.raven.outputs import SAMPLE, Outputs
from unbundle.spec.shape import Shape
from unbundle.support.display import Table
from unbundle_boards import find_board, shape_for
from unbundle_boards.build import build

LARGE_BOARD = "ecpix5-85f"
SMALL_BOARDS = ("icebreaker", "tang-nano-9k", "ulx3s-25f", "ulx3s-85f")
RAVEN_SIZES = (22, 5, 6, 10)
RESOURCE_COLUMNS = {"luts": "LUTs", "flip_flops": "flip-flops", "block_rams": "block RAMs"}
SHAPE_COLUMN, CLOCK_COLUMN = "cores x lanes x fold", "clock, MHz"
HEADER = (
    "design",
    SHAPE_COLUMN,
    "span, table, team",
    *RESOURCE_COLUMNS.values(),
    CLOCK_COLUMN,
    "Fmax, MHz",
    "minutes to build",
)


class Design(NamedTuple):
    board: str = LARGE_BOARD
    sizes: tuple[int, ...] = SIZES
    dim: int = DIM
    is_standalone: bool = False
    seed: int = 73019
    """Of the codebooks, which affect the routing and so the clock."""

    @property
    def label(self) -> str:
        kind = ", stand-alone" if self.is_standalone else ""
        return f"`{self.board}`, {format_problem(self.sizes, self.dim)}{kind}"

    def make_codebooks(self) -> Codebooks:
        if self.sizes == RAVEN_SIZES:
            return Outputs.load(SAMPLE).books
        return Codebooks.random(self.sizes, self.dim, self.seed)

    def get_clock_mhz(self, shape: Shape) -> float:
        """Return the recorded clock, which must be that of a design with this `shape`."""
        record = load_records()["post-route"]
        if (recorded := record.get_cell(self.label, SHAPE_COLUMN)) != format_shape(shape):
            raise click.ClickException(
                f"{self.label} is {format_shape(shape)} but was routed as {recorded}; "
                "record post-route again"
            )
        return float(record.get_cell(self.label, CLOCK_COLUMN))


PAPER_CLUSTER = Design()
THREE_FACTORS = Design(sizes=(256,) * 3, seed=4177)
FOUR_FACTORS = Design(sizes=(100,) * 4, dim=2048, seed=4177)
HIGH_DIMENSION = Design(sizes=(100, 100), dim=10_000)
PAPER_STANDALONE = Design(is_standalone=True, seed=20270104)
RAVEN_STANDALONE = Design(sizes=RAVEN_SIZES, dim=512, is_standalone=True)
DESIGNS = [
    *map(Design, SMALL_BOARDS),
    PAPER_CLUSTER,
    THREE_FACTORS,
    FOUR_FACTORS,
    HIGH_DIMENSION,
    PAPER_STANDALONE,
    RAVEN_STANDALONE,
]


def format_shape(shape: Shape) -> str:
    return f"{shape.cores} x {shape.lanes} x {shape.fold}"


def build_design(design: Design) -> list[object]:
    books, options = design.make_codebooks(), dict[str, Any]()
    if design.is_standalone:
        chip = Standalone(books, board=design.board)
        shape, options = chip.shape, {"link": "uart", "top": StandaloneTop(chip)}
    else:
        shape = shape_for(design.board, design.sizes, design.dim)
    with tempfile.TemporaryDirectory() as directory:
        report = build(find_board(design.board), shape, books.arrays, Path(directory), **options)
    usage = {kind: f"{counts['used']:,}" for kind, counts in report["resources"].items()}
    seconds = report.get("synthesis_seconds", 0) + report.get("routing_seconds", 0)
    return [
        design.label,
        format_shape(shape),
        f"{shape.span}, {shape.table}, {shape.team}",
        *(usage.get(kind, "") for kind in RESOURCE_COLUMNS),
        f"{report['clock_mhz']:.4g}",
        f"{report['fmax_mhz']:.1f}",
        f"{seconds / 60:.0f}",
    ]


@click.command(help=__doc__)
def build_designs() -> list[Table]:
    table = Table("Routed designs (post-route estimates)", HEADER, list(map(build_design, DESIGNS)))
    click.echo(table.text())
    return [table]
