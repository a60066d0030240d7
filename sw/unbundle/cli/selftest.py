"""`unbundle selftest`."""

from contextlib import closing
from pathlib import Path

import click

from unbundle.cli._options import bits_option, books_argument, model_option
from unbundle.devices import get_board_shape, open_device
from unbundle.spec.errors import UnbundleError
from unbundle.support.display import format_count
from unbundle.vsa.codebooks import Codebooks


@click.command()
@books_argument
@bits_option
@model_option
@click.option(
    "--device",
    "names",
    multiple=True,
    default=["sim"],
    show_default=True,
    help="sim, a serial port or a pyserial URL. Repeat it to test several in turn.",
)
@click.option("--board", help="Simulate the core that `build --board` builds.")
@click.option(
    "--queries", type=click.IntRange(1), default=10, show_default=True, help="For each method."
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def command(
    books_path: Path,
    bits: str | None,
    model: str | None,
    names: tuple[str, ...],
    board: str | None,
    queries: int,
    seed: int,
) -> None:
    """Check a device against the model.

    Random queries go through every method. Each reply must equal the model's in every bit, its
    cycle count included.
    """
    books = Codebooks.load(books_path, bits, model)
    shape = get_board_shape(board, books.core_arrays)
    from unbundle.host.checks import (  # slow to import, so after the files
        get_supported_cases,
        make_self_test_checks,
    )

    for name in names:
        with closing(open_device(name, books.core_arrays, shape)) as device:
            wrong = dict.fromkeys(get_supported_cases(device.shape), 0)
            for case, check in make_self_test_checks(
                device.shape, books.core_arrays, queries, seed
            ):
                wrong[case] += check.count_mismatches(device.exchange(check.setup, check.queries))
        total = format_count(queries * len(wrong), "reply", "replies")
        if any(wrong.values()):
            cases = ", ".join(case for case, count in wrong.items() if count)
            raise UnbundleError(
                f"{name} differs from the model in {sum(wrong.values())} of {total} ({cases}); "
                "program it again, or build it for a lower clock"
            )
        click.echo(f"{name}: {total} equal the model's ({', '.join(wrong)})")
