"""CSV files of terms, a term a row: the input of `encode`, and the body of a result file."""

import math
import unicodedata
import warnings
from array import array
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.files import VERSION_KEY
from unbundle.files.tables import Row, column_name, number, read_rows, split_header, unprotect
from unbundle.spec.errors import UnbundleError, UnbundleWarning
from unbundle.vsa.codebooks import Codebooks

FIRST_COLUMNS = ("weight", "status", "cycles", "iterations", "alternatives", VERSION_KEY)
"""The columns that every result file has, after "query" and the factors."""
TRAILING_COLUMNS = (*FIRST_COLUMNS, "score", "explained", "offset", "ambiguous")


class TermList(NamedTuple):
    """The terms of query `i` are rows `starts[i]:starts[i + 1]`. A row of -1 is no term."""

    indices: NDArray[np.integer]
    weights: NDArray[np.floating]
    starts: NDArray[np.integer]

    @property
    def queries(self) -> int:
        return len(self.starts) - 1

    def padded(self, first: int, stop: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The (B, K, F) indices and (B, K) weights of a range of queries."""
        starts = self.starts[first : stop + 1]
        counts = np.diff(starts)
        present = np.arange(counts.max(initial=0)) < counts[:, None]
        indices = np.full((*present.shape, self.indices.shape[1]), -1)
        weights = np.zeros(present.shape)
        indices[present] = self.indices[starts[0] : starts[-1]]
        weights[present] = self.weights[starts[0] : starts[-1]]
        return indices, weights


def read_terms(
    path: Path, books: Codebooks, encoding: str | None = None, delimiter: str | None = None
) -> TermList:
    """Queries come in the order of their numbers or, if they are named, of first mention."""
    names = set(map(column_name, books.names))
    header, rows = split_header(read_rows(path, encoding, delimiter, names=names), names)
    columns = Columns(header, books)
    queries: dict[str, int] = {}
    owners, indices, weights = array("i"), array("i"), array("d")
    for row in rows:
        columns.check(row)
        owners.append(queries.setdefault(columns.query(row), len(queries)))
        indices.extend(columns.term(row))
        weights.append(columns.weight(row) if indices[-1] >= 0 else 0)
    owner = np.asarray(owners)
    if all(map(str.isdecimal, queries)):
        owner = np.unique([int(query) for query in queries], return_inverse=True)[1][owner]
    order = np.argsort(owner, kind="stable")
    starts = np.concatenate([[0], np.bincount(owner).cumsum()])
    terms = np.asarray(indices).reshape(-1, len(books))
    return TermList(terms[order], np.asarray(weights)[order], starts)


class Columns:
    """Reads rows under a header. Without one, the columns are the factors of a single query."""

    def __init__(self, header: Row | None, books: Codebooks) -> None:
        self._books, self._headed = books, header is not None
        names = list(map(column_name, header.cells if header else books.names))
        self._named = {at for at, name in enumerate(names) if name}
        # Each column is claimed once, in the order written, so a factor may be named "weight".
        expected = [*map(column_name, books.names), *TRAILING_COLUMNS]
        factor_is_query = expected.count("query") >= names.count("query")
        self._query = None if factor_is_query else _claim(names, "query")
        places = [_claim(names, name) for name in expected]
        self._factors = places[: len(books)]
        self._others = dict(zip(TRAILING_COLUMNS, places[len(books) :], strict=True))
        if header and (unused := [name for name in names if name]):
            message = f"{header.path}: ignoring the columns {unused}; besides the factors, "
            warnings.warn(message + "only query and weight count", UnbundleWarning, stacklevel=2)
        self._known = [self._spellings(factor) for factor in range(len(books))]

    def _spellings(self, factor: int) -> dict[str, int]:
        rows = self._books.rows_by_label[factor]
        indices = {str(row): row for row in range(self._books.sizes[factor])}
        # Where labels are numbers, a number is never an index.
        return rows if any(map(str.isdecimal, rows)) else indices | rows

    def check(self, row: Row) -> None:
        filled = {at for at, cell in enumerate(row.cells) if cell.strip()}
        given = {at for at, cell in enumerate(row.cells) if cell}
        if filled <= self._named and (self._headed or given >= self._named):
            return
        if self._headed:
            raise row.error("a cell lies outside the header's columns; quote it or remove it")
        raise row.error(
            f"found {len(filled)} values and no header; give a term a row under the header "
            f"query,{','.join(self._books.names)} (and weight, if needed), or check --delimiter"
        )

    def other(self, row: Row, name: str) -> str:
        return _cell(row, self._others[name]).strip()

    def query(self, row: Row) -> str:
        name = "0" if self._query is None else _cell(row, self._query).strip()
        if not name:
            raise row.error("the query column is empty; name the query on each of its rows")
        return name

    def term(self, row: Row) -> list[int]:
        """The indices of a row, or -1 throughout for a query with no terms."""
        cells = [unprotect(_cell(row, at)) for at in self._factors]
        blank = not any(map(str.strip, cells)) and cells[0] not in self._known[0]
        if len(row.cells) > len(cells) and blank:
            if self.other(row, "weight") and self.weight(row):
                raise row.error("a weight has no term; remove the row if it is a total")
            return [-1] * len(cells)
        return [self._index(row, factor, cell) for factor, cell in enumerate(cells)]

    def _index(self, row: Row, factor: int, cell: str) -> int:
        if cell in self._known[factor]:
            return self._known[factor][cell]
        for spelling in (unicodedata.normalize(form, cell.strip()) for form in ("NFC", "NFD")):
            if spelling in self._known[factor]:
                return self._known[factor][spelling]
        key: str | int = cell
        with suppress(ValueError):
            if not self._books.labels[factor] and float(cell).is_integer():
                key = int(float(cell))
        try:
            return self._books.index(factor, key)
        except UnbundleError as error:
            names = ",".join(self._books.names)
            hint = "" if self._headed else f" (no header with {names} was found)"
            raise row.error(f"{error}{hint}") from None

    def weight(self, row: Row) -> float:
        if self._others["weight"] is None:
            return 1
        cell = self.other(row, "weight")
        if row.may_be_grouped(cell):
            raise row.grouping_error(cell)
        with suppress(ValueError):
            if math.isfinite(weight := number(cell)):
                return weight
        raise row.error(f"the weight is {cell!r}; give a plain, finite number")


def _claim(names: list[str], name: str) -> int | None:
    if name not in names:
        return None
    at = names.index(name)
    names[at] = ""
    return at


def _cell(row: Row, at: int | None) -> str:
    return row.cells[at] if at is not None and at < len(row.cells) else ""
