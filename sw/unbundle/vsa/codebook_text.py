"""Codebooks as text, a codeword a row: CSV, or words of bits or hex digits."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.files.number_rows import is_number, numbers_columns, trimmed, vector_of
from unbundle.files.tables import HEAD_LINES, Row, column_name, read_rows, unprotect
from unbundle.files.words import holds_words, read_words
from unbundle.spec.errors import UnbundleError
from unbundle.spec.shape import MAX_FACTORS, MAX_SIZE, MIN_DIM

FRONT = 3
"""The most columns before the elements: a data frame's index, a factor and a label."""
FACTOR_COLUMNS = {"factor", "codebook"}
NAMING_COLUMNS = {"", "label", "name", "id", "index", *FACTOR_COLUMNS}


class Line(NamedTuple):
    front: Row
    """The cells that may be names."""
    rest: NDArray[Any]


def read_text_codebooks(
    path: Path, encoding: str | None, delimiter: str | None, low_first: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Codebooks and labels. One that has no name of its own has the empty name."""
    if holds_words(path, encoding):
        bits = np.array(list(_limited(read_words(path, encoding), path, MAX_SIZE)))
        return {"": bits[:, ::-1] if low_first else bits}, {}
    header, rows = _split_heading(read_rows(path, encoding, delimiter, True, blank_from=MIN_DIM))
    lines = list(_limited(_lines(rows), path, MAX_FACTORS * MAX_SIZE))
    if not lines or not len(lines[0].rest) + sum(map(is_number, lines[0].front.cells)):
        raise UnbundleError(f"{path} has no rows of numbers; give a codeword a row")
    count = _count_names(header, lines)
    factors, labels = _names(header[:count], lines, count)
    books, named = defaultdict(list), defaultdict(list)
    for (front, rest), factor, label in zip(lines, factors, labels, strict=True):
        books[factor].append(np.append(vector_of(front, front.cells[count:]), rest))
        named[factor].append(label)
    return {name: np.array(book) for name, book in books.items()}, {
        name: own for name, own in named.items() if not _counts_rows(own) and any(own)
    }


def _limited(items: Iterable[Any], path: Path, most: int) -> Iterator[Any]:
    for count, item in enumerate(items):
        if count == most:
            raise UnbundleError(f"{path} has over {most:,} codewords; use {MAX_SIZE:,} a codebook")
        yield item


def _split_heading(rows: Iterator[Row]) -> tuple[list[str], Iterator[Row]]:
    """The names of the first columns, if any, and the rows of data without an empty margin."""
    head = list(islice(rows, HEAD_LINES))
    most = max((sum(map(is_number, row.cells)) for row in head), default=0)
    header: list[str] = []
    # Under the header, a row with few numbers is a damaged codeword and no title.
    while head and not header and _is_heading(head[0].cells, most):
        cells = head.pop(0).cells
        header = cells if 2 * len(trimmed(cells)) > most else []
    filled = (at for row in head for at, cell in enumerate(row.cells) if cell)
    margin = min(filled, default=0)
    data = (row._replace(cells=row.cells[margin:]) for row in chain(head, rows))
    return list(map(column_name, header[margin:][: FRONT + 1])), data


def _is_heading(cells: list[str], most_numbers: int) -> bool:
    few = sum(map(is_number, cells)) <= min(MIN_DIM, most_numbers) / 2
    return few or numbers_columns(cells)


def _lines(rows: Iterator[Row]) -> Iterator[Line]:
    width, blank = 0, None
    for row in rows:
        if not trimmed(row.cells):  # At the end it shifts no index.
            blank = blank or row
            continue
        if blank:
            raise blank.error("a codeword is empty; remove the row, or fill it in")
        cells = list(row.cells)
        while not cells[-1].strip():
            cells.pop()
        if len(cells) != (width := width or len(cells)):
            raise row.error(
                f"the row has {len(cells):,} cells and the first has {width:,}; give a codeword a "
                "row, all of one length"
            )
        yield Line(row._replace(cells=cells[:FRONT]), vector_of(row, cells[FRONT:], FRONT))


def _count_names(header: list[str], lines: list[Line]) -> int:
    """The columns before the elements. Labels may be numbers, so they show in several ways."""
    values = set(np.concatenate([line.rest for line in lines[:HEAD_LINES]]).tolist())
    # In "digit,d0,d1", the elements' own names are the ones that end in a number.
    numbered = bool(header) and bool(re.search(r"\d$", header[-1]))
    count = 0
    for at, column in enumerate(zip(*(line.front.cells for line in lines), strict=True)):
        name = header[at] if at < len(header) else None
        words = 2 * sum(map(is_number, column)) < len(column)
        named = name in NAMING_COLUMNS or (numbered and not re.search(r"\d$", name or ""))
        varied = len(values) == 2 and len(set(column)) > min(3, max(2, len(column) - 1))
        if words or named or varied:
            count = at + 1
    return count


def _names(header: list[str], lines: list[Line], count: int) -> tuple[list[str], list[str]]:
    """Each row's factor and label, which are empty where the file has none."""
    columns = [[unprotect(line.front.cells[at]) for line in lines] for at in range(count)]
    for line in lines:
        if "" in line.front.cells[:count]:
            raise line.front.error('a name is empty; fill it in, and write a space as " "')
    if count > 1 and _counts_rows(columns[0]):
        columns, header = columns[1:], header[1:]
    none = [""] * len(lines)
    at = next((at for at, name in enumerate(header) if name in FACTOR_COLUMNS), None)
    factors = columns.pop(at or 0) if at is not None or len(columns) > 1 else none
    if len(columns) > 1:
        raise lines[0].front.error("three columns hold names; keep only a factor and a label")
    factors = [factor.strip() for factor in factors]
    _check_spellings(factors, lines)
    return factors, columns[0] if columns else none


def _check_spellings(factors: list[str], lines: list[Line]) -> None:
    """A spreadsheet may capitalize one cell, which would split its codebook in two."""
    spellings: dict[str, str] = {}
    for factor, line in zip(factors, lines, strict=True):
        key = unicodedata.normalize("NFKC", factor).casefold()
        if (first := spellings.setdefault(key, factor)) != factor:
            raise line.front.error(
                f"the factors {first!r} and {factor!r} differ only in letter case or Unicode form; "
                "spell them the same, or give them distinct names"
            )


def _counts_rows(column: list[str]) -> bool:
    return column == list(map(str, range(len(column))))
