"""`unbundle encode`."""

from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import DTypeLike

from unbundle.cli._options import (
    FILE,
    books_arguments,
    check_output,
    reading_options,
)
from unbundle.support.display import format_count
from unbundle.support.progress import make_progress_bar
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.query_file import block_rows, write_queries
from unbundle.vsa.term_file import read_terms


@click.command("encode")
@books_arguments
@click.argument("terms_path", metavar="TERMS", type=FILE)
@click.option("-o", "--output", required=True, type=FILE, help="The .npy or .npz file to write.")
@reading_options
def command(
    books_paths: tuple[Path, ...],
    terms_path: Path,
    output: Path,
    reading: dict[str, Any],
) -> None:
    """Add up terms into queries.

    TERMS is a CSV file with a term a row. Its header names the factors, whose cells hold labels or
    indices. Rows with the same value under `query` form one query; without that column they all
    do. A `weight` column is optional. What `decode` writes as CSV is such a file.
    """
    check_output(output, *books_paths, terms_path)
    books = Codebooks.load(books_paths, **reading)
    terms = read_terms(terms_path, books, reading["encoding"], reading["delimiter"])
    largest = np.abs(terms.weights).max(initial=0) * np.diff(terms.starts).max(initial=0)
    dtype: DTypeLike = (
        np.int32 if largest < 2**31 and (terms.weights % 1 == 0).all() else np.float64
    )
    dtype = np.result_type(dtype if books.scale == 1 else float, *books.arrays)
    rows = block_rows(books.dim)
    with make_progress_bar(range(0, terms.queries, rows), unit="block") as firsts:
        blocks = (books.encode(*terms.padded(first, first + rows)) for first in firsts)
        write_queries(output, (terms.queries, books.dim), dtype, blocks)
    count = format_count(int((terms.indices[:, 0] >= 0).sum()), "term")
    click.echo(f"Wrote {output}: {format_count(terms.queries, 'query', 'queries')}, {count} in all")
