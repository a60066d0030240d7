"""`unbundle decode`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from unbundle.cli._options import (
    FILE,
    books_arguments,
    check_output,
    device_option,
    reading_options,
)
from unbundle.cli._run import Run, partial_name
from unbundle.files import suffix_of
from unbundle.results.result import Result
from unbundle.results.result_file import SUFFIXES
from unbundle.search.options import CHOICES
from unbundle.support.display import format_status_counts
from unbundle.vsa.codebook_file import spare_codebooks
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.query_file import open_queries


@click.command("decode")
@books_arguments
@click.argument("queries_path", metavar="QUERIES", type=FILE)
@click.option("-o", "--output", type=FILE, help="A .csv, .json or .npz file.  [default: print]")
@click.option("--terms", type=int, help="Terms in each query, if known.")
@device_option
@click.option("--board", help="Model or simulate the core that `build --board` builds.")
@click.option("--threads", type=int, help="Threads of the model.  [default: all cores]")
@click.option(
    "--method",
    type=click.Choice(CHOICES["method"]),
    help="mixed is the paper's width and depth decoder.  [default: refine]",
)
@click.option("--width", type=int, help="Resonators in each round.")
@click.option("--depth", type=int, help="Steps of the mixed method.")
@click.option(
    "--proposer",
    type=click.Choice(list(filter(None, CHOICES["proposer"]))),
    help="How refine finds candidates; direct is on the host.  [default: the cheapest]",
)
@click.option(
    "--sampler",
    type=click.Choice(CHOICES["sampler"]),
    help="How sub-queries are drawn; magnitude is the paper's Eq. 8.  [default: sign]",
)
@click.option(
    "--signed/--unsigned",
    default=None,
    help="Expect negative weights, or forbid them.  [default: return those that are plain]",
)
@click.option("--budget", type=int, help="The most rounds in each attempt at a query.")
@click.option("--table", type=int, help="Candidates to hold.")
@click.option("--team", type=int, help="Resonators that run together.")
@click.option("--seed", type=int, help="Seeds the noise.  [default: 0]")
@click.option(
    "--threshold",
    type=float,
    help="Keep terms that weigh at least this share of the strongest.  [default: derived]",
)
@click.option("--one-per", metavar="FACTOR", help="Keep one term for each codeword of a factor.")
@click.option("--timeout", type=float, help="Seconds for each query.  [default: no limit]")
@reading_options
def command(
    books_paths: tuple[Path, ...],
    queries_path: Path,
    output: Path | None,
    device: str | list[str],
    board: str | None,
    threads: int | None,
    reading: dict[str, Any],
    **settings: Any,
) -> None:
    """Find the terms in each query.

    BOOKS are one or more files with a codeword a row, and QUERIES is one of any length with a query
    a row. Each is .npz, .npy, CSV, or lines of bits or hex digits.
    """
    if output:
        suffix_of(output, SUFFIXES, "result")
        for path in output, partial_name(output):
            check_output(path, *books_paths, queries_path)
            spare_codebooks(path)
    books = Codebooks.load(books_paths, **reading)
    if (factor := settings["one_per"]) and factor.isdecimal() and factor not in books.names:
        settings["one_per"] = int(factor)
    with open_queries(queries_path, books, reading["encoding"], reading["delimiter"]) as queries:
        from unbundle.decoder import Decoder  # slow to import, so after the files are checked

        with Decoder(books, device=device, board=board, threads=threads) as decoder:
            run = Run(decoder, {key: value for key, value in settings.items() if value is not None})
            if output:
                run.save(queries, output)
            else:
                _print(run.batches(queries))
    if run.failure:
        raise run.failure
    written = f"; wrote {output}" if output else ""
    click.echo(f"{format_status_counts(run.statuses)}; {run.total_cycles:,} cycles{written}")


def _print(batches: Iterable[Result]) -> None:
    for row, result in enumerate(result for batch in batches for result in batch):
        click.echo(f"query {row}, {result}\n")
