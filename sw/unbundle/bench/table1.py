"""Table 1 of Hersche et al. (2023): the capacity of `mixed` at six widths and depths."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from unbundle.bench import DIM, GOAL, SIZES
from unbundle.bench.trials import ours, run_trial
from unbundle.support.display import Table
from unbundle.support.progress import make_progress_bar

MOST_TERMS = 31
"""Past the capacity of every row."""


class Row(NamedTuple):
    name: str
    width: str
    depth: str
    paper: int
    """The capacity that the paper reports."""
    shape: Callable[[int], tuple[int, int]]
    """The width and depth for N terms."""


ROWS = (
    Row("explaining away", "1", "N", 1, lambda n: (1, n)),
    Row("sequential", "1", "2N", 5, lambda n: (1, 2 * n)),
    Row("sequential", "1", "4N", 5, lambda n: (1, 4 * n)),
    Row("parallel", "2N", "1", 1, lambda n: (2 * n, 1)),
    Row("mixed", "2", "N", 5, lambda n: (2, n)),
    Row("mixed", "4", "N", 8, lambda n: (4, n)),
)


def accuracy(row: Row, terms: int, queries: int, seed: int) -> float:
    width, depth = row.shape(terms)
    method = ours(given=True, method="mixed", width=width, depth=depth)
    return run_trial(method, SIZES, DIM, terms, queries, seed).accuracy


def capacity(row: Row, queries: int, seed: int) -> int:
    """By bisection. Failures are slow, so a small sample turns the clear ones away first."""

    def fails(terms: int) -> bool:
        is_far_below = accuracy(row, terms, min(queries, 30), seed) < 0.9
        return is_far_below or accuracy(row, terms, queries, seed) <= GOAL

    return bisect_left(range(1, MOST_TERMS + 1), True, key=fails)


def table1(queries: int, seed: int) -> Table:
    return Table(
        f"Capacity of mixed decoding, over {queries:,} queries for each N",
        ("method", "width", "depth", "paper", "unbundle"),
        [(*row[:4], capacity(row, queries, seed)) for row in make_progress_bar(ROWS, unit=" rows")],
    )
