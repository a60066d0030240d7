"""Which dimension a problem needs: a formula's guess, corrected by trials of the decoder."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from unbundle.bench import GOAL
from unbundle.bench.dimension import (
    Problem,
    estimate_mean_seconds,
    estimate_worst_seconds,
    predict_dim,
)
from unbundle.bench.trials import are_true, noisy, random_terms
from unbundle.decoder import Decoder
from unbundle.spec.errors import UnbundleError, UnbundleWarning
from unbundle.spec.shape import MAX_DIM, MAX_TERMS, MIN_DIM, Shape, check_problem
from unbundle.support.display import format_count
from unbundle.support.progress import Progress
from unbundle.vsa.codebooks import Codebooks

STEP = 1.06
"""From one dimension that is tried to the next."""
MEASURED_MARGIN, EXTRAPOLATED_MARGIN = 1.16, 1.22
SECONDS, CONFIRMING_SECONDS = 3.0, 1.0
"""Of work to find a dimension, and to check a guess: counted and not timed, so plans repeat."""
DEAREST_FAILURE = 1.5
"""No search begins if a failing query could take more seconds."""
CYCLE_SECONDS, ELEMENT_SECONDS, DRAW_SECONDS = 2e-8, 1e-8, 3e-3
"""For a cycle of the core, an element that the host handles, and a new set of codebooks."""
MISSES = 6
"""A trial is long enough that the goal allows so many."""
TERMS_LOST_TOGETHER, FEWEST_QUERIES, FEWEST_DRAWS = 4, 8, 8
HIGHEST_MEASURED = 0.998


@dataclass(frozen=True)
class Plan:
    sizes: tuple[int, ...]
    terms: int
    noise: float
    accuracy: float
    dim: int
    """The least dimension that reaches the accuracy, with a small margin."""
    measured: bool
    """Whether trials of the decoder found it. If not, it is extrapolated by a formula."""

    def __str__(self) -> str:
        space, noise = " x ".join(map(str, self.sizes)), f"noise of sigma {self.noise:g}"
        return (
            f"D = {self.dim} for {100 * self.accuracy:g}% of {format_count(self.terms, 'term')} of "
            f"{space}, with {noise if self.noise else 'no noise'} "
            f"({'measured on the model' if self.measured else 'extrapolated by a formula'})"
        )


def plan(sizes: Any, terms: int, noise: float = 0, accuracy: float = GOAL) -> Plan:
    """The dimension at which random bipolar codebooks of these `sizes` decode so many `terms`.

    That is with default settings, equal weights and the number of terms not given. `noise` is the
    deviation of each element, where a term weighs one. `accuracy` is the share of terms returned.
    """
    problem = _checked(sizes, terms, noise, accuracy)
    tried = problem._replace(accuracy=min(problem.accuracy, HIGHEST_MEASURED))
    predicted = _within_limits(predict_dim(problem), problem)
    guess, trials = predict_dim(tried), _Trials(tried)
    with warnings.catch_warnings(action="ignore", category=UnbundleWarning), Progress("planning"):
        least, measured = trials.least_dim(guess)
        least = _within_limits(least * predicted / guess, problem)
        measured = measured and tried == problem
        dim = _whole(least * (MEASURED_MARGIN if measured else EXTRAPOLATED_MARGIN))
        return Plan(*problem, trials.confirmed(dim), measured)


def _whole(dim: float) -> int:
    return min(max(math.ceil(dim), MIN_DIM), MAX_DIM)


def _within_limits(dim: float, problem: Problem) -> float:
    if dim == math.inf:
        raise UnbundleError(
            f"{math.prod(problem.sizes):.3g} products are too many to search for such a query at "
            "any dimension; use fewer or smaller codebooks, fewer terms or less noise"
        )
    if dim > MAX_DIM:
        raise UnbundleError(
            f"this needs a dimension over the limit of {MAX_DIM:,}; use fewer terms or less noise"
        )
    return dim


def _checked(sizes: Any, terms: Any, noise: Any, accuracy: Any) -> Problem:
    sizes = sizes.values() if isinstance(sizes, Mapping) else sizes
    sizes = tuple(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else (sizes,)
    for size in sizes:
        if not isinstance(size, Integral):
            raise UnbundleError(f"a size is {size!r:.40}; give whole numbers, such as (110, 110)")
    sizes = tuple(map(int, sizes))
    check_problem(sizes, MIN_DIM)
    most = min(MAX_TERMS, math.prod(sizes))
    if not (isinstance(terms, Integral) and 1 <= int(terms) <= most):
        raise UnbundleError(f"terms is {terms!r:.40}; use a whole number from 1 to {most:,}")
    if not (isinstance(noise, Real) and 0 <= float(noise) < math.inf):
        raise UnbundleError(f"noise is {noise!r:.40}; use a deviation of 0 or more")
    if not (isinstance(accuracy, Real) and 0 < float(accuracy) < 1):
        raise UnbundleError(f"accuracy is {accuracy!r:.40}; use a share under 1, such as 0.99")
    return Problem(sizes, int(terms), float(noise), float(accuracy))


class _Trials:
    """Random queries at one dimension after another, for as long as the work allows."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._seconds = problem, SECONDS
        query_count = MISSES / (1 - problem.accuracy) / min(problem.terms, TERMS_LOST_TOGETHER)
        self._queries = max(FEWEST_QUERIES, round(max(query_count, 200 / problem.terms)))

    def least_dim(self, guess: float) -> tuple[float, bool]:
        """The first that passes next to one that fails, or else the best guess and False."""
        dim = max(MIN_DIM, round(guess))
        if (
            estimate_worst_seconds(self._problem, Shape.default(self._problem.sizes, dim))
            > DEAREST_FAILURE
        ):
            return guess, False
        first = passes = self._passes(dim)
        while passes is not None:
            following = math.floor(dim / STEP) if first else math.ceil(dim * STEP)
            if not MIN_DIM <= following <= MAX_DIM:
                return (dim if first else following), True
            passes = self._passes(following)
            if passes is (not first):
                return max(dim, following), self._seconds >= 0
            dim = dim if first and passes is None else following
        return dim, False

    def confirmed(self, dim: int) -> int:
        """Raised for as long as it fails. A success is cheap where a failure is not."""
        self._seconds = CONFIRMING_SECONDS
        if (
            estimate_mean_seconds(self._problem, Shape.default(self._problem.sizes, dim))
            < self._seconds
        ):
            while dim < MAX_DIM and self._passes(dim) is False:
                dim = _whole(dim * MEASURED_MARGIN)
        return dim

    def _passes(self, dim: int) -> bool | None:
        """None if the work runs out with no sign of failure."""
        sizes, terms, noise, accuracy = self._problem
        rng = np.random.default_rng([dim, terms, *sizes])
        done, missed, allowed = 0, 0, (1 - accuracy) * terms
        while done < self._queries:
            # Batches grow from one query, since those that fail are the slow ones.
            count = min(max(1, done), math.ceil(self._queries / FEWEST_DRAWS), self._queries - done)
            self._seconds -= DRAW_SECONDS + ELEMENT_SECONDS * dim * (sum(sizes) + count * terms)
            if self._seconds < 0:
                return False if missed > allowed * done else None
            books = Codebooks.random(sizes, dim, rng)
            truth = random_terms(books, count, terms, rng)
            queries = noisy(noise)(books.encode(truth), rng)
            with Decoder(books) as decoder:
                result = decoder.decode(queries)
            self._seconds -= CYCLE_SECONDS * result.total_cycles
            missed += count * terms - int(are_true(result.indices, truth).sum())
            if missed > allowed * self._queries:
                return False
            done += count
        return True
