"""Results with a term a row, as the CSV file and the data frame have them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.files import FORMAT_VERSION
from unbundle.results.fields import PER_TERM, Fields
from unbundle.results.legend import Books
from unbundle.spec.arrays import Ints
from unbundle.support.display import format_alternatives
from unbundle.support.extras import PANDAS
from unbundle.vsa.term_file import TRAILING_COLUMNS


class TermRows(NamedTuple):
    """A query with no terms has one row, with indices of -1 and a weight and score of NaN."""

    queries: Ints
    terms: NDArray[np.integer]
    others: list[NDArray[Any]]
    """The `TRAILING_COLUMNS`."""


def term_rows(batch: Fields) -> TermRows:
    width = max(1, batch.weights.shape[1])
    queries, ranks = np.nonzero(np.arange(width) < batch.counts.clip(1)[:, None])
    terms, weights, scores = (batch.padded(name, width)[queries, ranks] for name in PER_TERM)
    others = [
        np.where(terms[:, 0] >= 0, weights, np.nan),
        *(field[queries] for field in (batch.status, batch.cycles, batch.iterations)),
        _alternatives(batch.books, terms),
        np.full(len(terms), FORMAT_VERSION),
        np.where(terms[:, 0] >= 0, scores, np.nan),
        batch.explained[queries],
        batch.offsets[queries],
        batch.ambiguous[queries].astype(int),
    ]
    return TermRows(queries, terms, others)


def data_frame(batch: Fields) -> Any:
    PANDAS.require()
    import pandas as pd

    queries, terms, others = term_rows(batch)
    factors = [
        pd.array(labels or np.arange(size)).take(rows, allow_fill=True)
        for labels, size, rows in zip(batch.books.labels, batch.books.sizes, terms.T, strict=True)
    ]
    frame = pd.DataFrame(dict(enumerate([queries, *factors, *others])))
    return frame.set_axis(["query", *batch.books.names, *TRAILING_COLUMNS], axis="columns")


def _alternatives(books: Books, terms: NDArray[np.integer]) -> NDArray[Any]:
    cells = np.full(len(terms), "", object)
    for row in np.flatnonzero(terms[:, 0] >= 0) if books.has_alternatives else ():
        if others := books.alternatives(terms[row]):
            cells[row] = "or " + format_alternatives(map(books.label, others))
    return cells
