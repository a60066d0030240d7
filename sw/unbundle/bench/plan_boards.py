"""The boards that would hold a planned problem, and their rates."""

import warnings
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from unbundle.bench.dimension import Problem, estimate_mean_seconds, estimate_worst_seconds
from unbundle.bench.estimate import board_figures
from unbundle.bench.plan import DEAREST_FAILURE, Plan
from unbundle.spec.errors import UnbundleWarning
from unbundle.spec.frames import BAUD
from unbundle.spec.shape import Shape
from unbundle.vsa.codebooks import Codebooks
from unbundle_boards.catalog import BOARDS
from unbundle_boards.sizing import find_fastest_fit

DEAREST_SAMPLE = 0.5
"""Seconds for one query."""
ROOMY_TABLE = 8
"""Candidates for each term, with which a query is not expected to fail."""


def on_boards(plan: Plan) -> Iterator[dict[str, Any]]:
    """Whether each `fits`, and its `board_figures` unless that would take long."""
    problem = Problem(plan.sizes, plan.terms, plan.noise, plan.accuracy)
    books = cache(partial(Codebooks.random, plan.sizes, plan.dim, seed=0))
    for board in BOARDS.values():
        shape = find_fastest_fit(board, plan.sizes, plan.dim)
        # A table with fewer places than there are terms cannot hold an answer.
        figures = {"board": board.name, "fits": shape is not None and shape.table >= plan.terms}
        if shape and figures["fits"] and _is_quick(problem, shape):
            with warnings.catch_warnings(action="ignore", category=UnbundleWarning):
                figures |= board_figures(books(), board, shape, plan.terms, None, BAUD, plan.noise)
        yield figures


def _is_quick(problem: Problem, shape: Shape) -> bool:
    if estimate_mean_seconds(problem, shape) > DEAREST_SAMPLE:
        return False
    roomy = shape.table >= ROOMY_TABLE * problem.terms
    return roomy or estimate_worst_seconds(problem, shape) < DEAREST_FAILURE
