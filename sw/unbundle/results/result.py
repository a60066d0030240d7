"""What a decoder returns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from unbundle.results.fields import PER_QUERY, PER_TERM, Fields
from unbundle.results.legend import Books, is_ambiguous, joined, legend_of
from unbundle.results.result_file import read_results, write_results
from unbundle.results.term_rows import data_frame
from unbundle.spec.errors import UnbundleError
from unbundle.support.display import (
    SHOWN_TERMS,
    Table,
    format_alternatives,
    format_count,
    format_status_counts,
)
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.naming import Label

SHOWN_QUERIES = 10


class Term(tuple[Label, ...]):
    """One decoded term: a tuple of labels, with indices where a codebook has none."""

    names: tuple[str, ...]
    indices: tuple[int, ...]
    weight: float
    alternatives: tuple[tuple[Label, ...], ...]
    """Other terms that are the same vector, and so equally good answers: up to 16."""

    @classmethod
    def of(cls, books: Books, indices: Sequence[int], weight: float) -> Self:
        term = cls(books.label(indices))
        term.names, term.indices, term.weight = books.names, tuple(indices), weight
        term.alternatives = tuple(map(books.label, books.alternatives(indices)))
        return term

    @property
    def labels(self) -> dict[str, Label]:
        """The labels by factor name."""
        return dict(zip(self.names, self, strict=True))

    def __repr__(self) -> str:
        return " or ".join(map(repr, [tuple(self), *self.alternatives]))


@dataclass(frozen=True, eq=False, repr=False)
class QueryResult:
    """The terms of one query, strongest first: `indices` is (N, F) and `weights` is (N,)."""

    books: Books
    indices: NDArray[np.integer]
    weights: NDArray[np.floating]
    status: str
    cycles: int
    iterations: int
    total_cycles: int
    explained: float
    scores: NDArray[np.floating]
    offsets: float

    @property
    def counts(self) -> int:
        """The number of terms, under the name that it has in a batch."""
        return len(self.indices)

    @property
    def terms(self) -> list[Term]:
        pairs = zip(self.indices.tolist(), self.weights.tolist(), strict=True)
        return [Term.of(self.books, indices, weight) for indices, weight in pairs]

    @property
    def ambiguous(self) -> bool:
        """Whether other terms give the same sum."""
        return is_ambiguous(self.books, (self.indices, self.weights))

    def __getstate__(self) -> dict[str, Any]:
        ambiguous = [(self.indices, self.weights)] * self.ambiguous
        return {**vars(self), "books": legend_of(self.books, self.indices, ambiguous)}

    def save(self, path: str | Path) -> None:
        """Write this as a batch of one."""
        self._as_batch().save(path)

    def to_pandas(self) -> Any:
        """A data frame with a term a row."""
        return self._as_batch().to_pandas()

    def _as_batch(self) -> Result:
        fields: Any = {name: np.array([getattr(self, name)]) for name in (*PER_TERM, *PER_QUERY)}
        return Result(self.books, **fields, total_cycles=self.total_cycles)

    def __repr__(self) -> str:
        return _query_table(self).text()

    def _repr_html_(self) -> str:
        return _query_table(self).html()


class Result(Fields):
    """The terms of a batch of queries. `result[i]` is those of one."""

    def __iter__(self) -> Iterator[QueryResult]:
        return (self[row] for row in range(len(self)))

    @overload
    def __getitem__(self, rows: int | np.integer) -> QueryResult: ...
    @overload
    def __getitem__(self, rows: slice | list[int] | tuple[Any, ...] | NDArray[Any]) -> Result: ...
    def __getitem__(self, rows: Any) -> QueryResult | Result:
        """One query's result, or a smaller batch, whose total leaves out streaming."""
        if self.counts.ndim > 1 or isinstance(rows, tuple):
            places = np.arange(self.counts.size).reshape(self.shape)[rows]
            flat = self.reshape(-1)
            return flat[places.ravel()].reshape(places.shape) if places.ndim else flat[int(places)]
        if isinstance(rows, int | np.integer):
            count, cycles = self.counts[rows], int(self.cycles[rows])
            return QueryResult(
                self.books,
                self.indices[rows, :count],
                self.weights[rows, :count],
                str(self.status[rows]),
                cycles,
                int(self.iterations[rows]),
                int(self.total_cycles) if len(self) == 1 else cycles,
                float(self.explained[rows]),
                self.scores[rows, :count],
                float(self.offsets[rows]),
            )
        fields = {name: getattr(self, name)[rows] for name in (*PER_TERM, *PER_QUERY)}
        return Result(self.books, **fields, total_cycles=int(fields["cycles"].sum()))

    @property
    def terms(self) -> list[list[Term]]:
        return [query.terms for query in self]

    @classmethod
    def concatenate(cls, parts: Sequence[Result]) -> Result:
        """One or more batches under the same codebooks, end to end."""
        if len(inner := {part.shape[1:] for part in parts}) > 1:
            raise UnbundleError("the results differ in their leading axes; reshape(-1) each first")
        shape = (sum(map(len, parts)), *inner.pop())
        parts = [part.reshape(-1) for part in parts]
        width = max(part.weights.shape[1] for part in parts)
        fields: Any = {name: [part.padded(name, width) for part in parts] for name in PER_TERM}
        fields |= {name: [getattr(part, name) for part in parts] for name in PER_QUERY}
        return cls(
            joined([part.books for part in parts]),
            **{name: np.concatenate(arrays) for name, arrays in fields.items()},
            total_cycles=sum(part.total_cycles for part in parts),
        ).reshape(shape)

    def save(self, path: str | Path) -> None:
        """Write a `.csv`, `.json` or `.npz` file."""
        write_results(Path(path), self.books, [self.reshape(-1)])

    def to_pandas(self) -> Any:
        """A data frame with a term a row, as in the CSV file."""
        return data_frame(self.reshape(-1))

    @staticmethod
    def load(path: str | Path, books: Codebooks) -> Result:
        """Read a file of results that were decoded with `books`."""
        return Result(**vars(read_results(Path(path), books)))

    def __repr__(self) -> str:
        return _batch_table(self.reshape(-1)).text()

    def _repr_html_(self) -> str:
        return _batch_table(self.reshape(-1)).html()


def _query_table(result: QueryResult) -> Table:
    terms = result.terms
    header = [*result.books.names, "weight"]
    rows = [[*term, f"{term.weight:.4g}"] for term in terms]
    caption = f"{result.status}: {format_count(len(terms), 'term')}, "
    caption += format_count(result.cycles, "cycle")
    if result.status != "exact" and result.explained >= 0:
        caption += f"; explains {result.explained:.1%}"
    if result.offsets:
        caption += f"; offset {result.offsets:.4g}"
    if result.ambiguous:
        caption += "; ambiguous"
    if any(term.alternatives for term in terms):
        header.append("equally")
        for row, term in zip(rows, terms, strict=True):
            row.append(format_alternatives(term.alternatives))
    return Table(caption, header, rows)


def _batch_table(result: Result) -> Table:
    rows: list[Sequence[object]] = []
    for row, query in enumerate(result[:SHOWN_QUERIES]):
        shown = [
            format_alternatives([term, *term.alternatives]) for term in query.terms[:SHOWN_TERMS]
        ]
        more = ["..."] * (query.counts > SHOWN_TERMS)
        rows.append([row, query.status, query.counts, query.cycles, ", ".join(shown + more)])
    header = ["query", "status", "terms", "cycles", "strongest first"]
    if len(result) > SHOWN_QUERIES:
        rows.append(["..."] + [""] * (len(header) - 1))
    return Table(format_status_counts(Counter(result.status.tolist())), header, rows)
