"""`unbundle estimate`'s resources beside those of real syntheses, packed but not placed."""

import json
import shutil
import tempfile
from pathlib import Path

import click

from unbundle import Codebooks
from unbundle.spec.frames import BAUD
from unbundle.spec.shape import Shape
from unbundle.support.display import Table
from unbundle_boards import find_board
from unbundle_boards.families import detect_family
from unbundle_boards.families.base import Resources, RoutedFamily
from unbundle_boards.flow import OUTCOME, Flow
from unbundle_boards.resources import LINK_BUFFERS, estimate_resources
from unbundle_hw.top import Top

CASES = (
    ("ulx3s-25f", Shape((110, 110), 256, 4, 8, 64, 512)),
    ("ulx3s-25f", Shape((110, 110), 256, 1, 1, 8, 512)),
    ("ulx3s-25f", Shape((22, 5, 6, 10), 512, 2, 4, 32, 1024)),
    ("ulx3s-25f", Shape((256, 256, 256), 256, 2, 1, 128, 512, writable=True)),
    ("ulx3s-25f", Shape((30, 40), 64, 4, 2, 64, 128)),
    ("ulx3s-25f", Shape((64, 64), 2048, 4, 4, 16, 4096)),
    ("ulx3s-25f", Shape((40,) * 4, 512, 1, 1, 32, 256, team=4, buckets=2048)),
    ("ulx3s-25f", Shape((256,) * 3, 256, 1, 1, 128, 512, team=4, buckets=512)),
    ("ulx3s-25f", Shape((64,) * 3, 64, 1, 1, 64, 64, team=2, buckets=2048, stride=8)),
    ("icebreaker", Shape((110, 110), 256, 1, 1, 4, 256, team=1)),
    ("icebreaker", Shape((8, 8, 8), 128, 1, 2, 8, 256, team=1)),
    ("tang-nano-9k", Shape((110, 110), 256, 1, 1, 16, 512, team=4)),
    ("tang-nano-9k", Shape((22, 5, 6, 10), 512, 1, 1, 4, 512, team=4)),
    ("arty-a7-100", Shape((110, 110), 256, 2, 2, 16, 512)),
)


def synthesize_design(board: str, shape: Shape) -> Resources:
    definition = find_board(board)
    family = detect_family(definition.platform())
    setting = family.find_fastest_setting(definition.target_mhz)
    assert setting
    flow = Flow(family, setting, "uart", BAUD)
    top = Top(shape, Codebooks.random(shape.sizes, shape.dim, 0).arrays, **LINK_BUFFERS["uart"])
    if not isinstance(family, RoutedFamily):
        usage = json.loads((flow.run(top) / OUTCOME).read_text())["resources"]
        return {kind: count["used"] for kind, count in usage.items()}
    plan = flow.plan(top)
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(flow.synthesise(plan), directory, dirs_exist_ok=True)
        family.prepare_netlist(Path(directory), shape.cores)
        arguments = flow.get_route_arguments(family, plan)
        for output in {"--asc", "--textcfg", "--write"}.intersection(arguments):
            index = arguments.index(output)
            del arguments[index : index + 2]
        family.nextpnr.run(*arguments, "--pack-only", cwd=directory)
        usage = json.loads(Path(directory, "timing.json").read_text())["utilization"]
    return {kind: usage[cell]["used"] for kind, cell in family.cells.items()}


@click.command(help=__doc__)
def main() -> list[Table]:
    rows = []
    for board, shape in CASES:
        actual = synthesize_design(board, shape)
        for kind, predicted in estimate_resources(shape, find_board(board).family, "uart").items():
            problem = f"{'x'.join(map(str, shape.sizes))}, D={shape.dim}"
            core = f"{shape.rows}x{shape.probes}x{shape.fold}"
            error = f"{predicted / actual[kind] - 1:+.0%}"
            rows.append([board, problem, core, kind, actual[kind], predicted, error])
    header = ["board", "codebooks", "core", "resource", "synthesised", "estimated", "error"]
    table = Table("Resources", header, rows)
    click.echo(table.text())
    return [table]


if __name__ == "__main__":
    main()
