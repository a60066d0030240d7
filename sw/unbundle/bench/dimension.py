"""The dimension that a problem needs, by a formula fitted to trials on random codebooks."""

import math
from statistics import NormalDist
from typing import NamedTuple

from unbundle.search import problem as search
from unbundle.search.attempts import ANNEALED, CONVERGED, FAST, UNIT, UNIT_ANNEALED
from unbundle.search.collisions import choose_trial, estimate_trial_count
from unbundle.search.costs import SECONDS_PER_COMPARISON, get_sweep_cost
from unbundle.search.limits import estimate_max_seconds
from unbundle.search.planning import plan_search
from unbundle.search.schedule import is_near_capacity
from unbundle.search.tuning import DEFAULT_TUNING
from unbundle.spec.shape import MAX_DIM, MIN_DIM, Shape

CLEAN_RATE, NOISY_RATE = 0.92, 0.82
"""Nats for each element that a search reaches with many terms in a small space."""
RATE_LOSS = 0.022
"""For each nat past `SMALL_SPACE` that a term holds."""
SMALL_SPACE = 6.0
ONE_SWEEP_FRACTION, FRACTION_PER_DOUBLING = 0.55, 0.04
"""The fraction of that rate with time for one sweep, and what twice the sweeps add."""
MAX_MEAN_SECONDS = 2.0
"""The mean work at which the slowest queries still end within the work limit."""
TYPICAL_SWEEPS = 12
SPREAD = 1.3
"""Elements for each standard deviation of a query's difficulty, over the root of its nats."""
DETECTION_MARGIN = 8.0
"""How far past 2 ln(P / N) the square of a z-score must be for its term to be detected."""
ELEMENTS_PER_TERM, ELEMENTS_PER_NAT = 2.8, 0.6
"""The least, which is what counts when the terms are a large share of the products."""


class Problem(NamedTuple):
    sizes: tuple[int, ...]
    terms: int
    noise: float
    accuracy: float


def predict_dim(problem: Problem) -> float:
    """Enough to tell the terms apart and to find them in time; infinite if no dimension is."""
    dim = _estimate_min_dim(problem, rate_fraction=1)
    if dim > MAX_DIM:
        return dim
    shape = Shape.default(problem.sizes, max(MIN_DIM, round(dim)))
    sweeps = DEFAULT_TUNING.attempt_seconds / _get_sweep_seconds(shape)
    fraction = ONE_SWEEP_FRACTION + FRACTION_PER_DOUBLING * math.log2(max(1, sweeps))
    dim = _estimate_min_dim(problem, min(1, fraction))
    while dim <= MAX_DIM:
        shape = Shape.default(problem.sizes, max(MIN_DIM, round(dim)))
        if (
            _is_swept(problem, shape)
            or _estimate_collision_seconds(problem, shape) < MAX_MEAN_SECONDS
        ):
            return dim
        dim *= 1.1
    return math.inf


def _estimate_min_dim(problem: Problem, rate_fraction: float) -> float:
    """Room for so many terms, and for each to stand clear of the noise."""
    each = math.log1p(math.prod(problem.sizes) / problem.terms)
    nats, z = problem.terms * each, NormalDist().inv_cdf(problem.accuracy)
    rate = NOISY_RATE if problem.noise else CLEAN_RATE
    rate *= min(rate_fraction, 1 / (1 + RATE_LOSS * max(0, each - SMALL_SPACE)))
    apart = nats / rate + SPREAD * max(0, z) * math.sqrt(nats)
    clear = problem.noise * max(1, math.sqrt(2 * each + DETECTION_MARGIN) + z)
    dense = ELEMENTS_PER_TERM * problem.terms + ELEMENTS_PER_NAT * nats
    return min(math.hypot(max(apart, dense), clear * clear), 2 * MAX_DIM)


def _get_sweep_seconds(shape: Shape) -> float:
    return get_sweep_cost(shape) * SECONDS_PER_COMPARISON


def _is_swept(problem: Problem, shape: Shape) -> bool:
    """Whether an attempt has time for the sweeps that it needs."""
    work = (CONVERGED.work / 4 if problem.noise else UNIT.work) * DEFAULT_TUNING.attempt_seconds
    return TYPICAL_SWEEPS * _get_sweep_seconds(shape) <= work


def _estimate_collision_seconds(problem: Problem, shape: Shape) -> float:
    if not shape.buckets:
        return math.inf
    noise = problem.noise**2
    trial = choose_trial(search.Problem(shape), problem.terms + noise, shape.table / 2)
    trial_count = estimate_trial_count(shape, trial, problem.terms, noise)
    return trial_count * trial.cost * SECONDS_PER_COMPARISON


def estimate_mean_seconds(problem: Problem, shape: Shape) -> float:
    """The work of a query that the dimension has room for."""
    sweeping = TYPICAL_SWEEPS * _get_sweep_seconds(shape)
    colliding = _estimate_collision_seconds(problem, shape)
    return min(sweeping, colliding) if _is_swept(problem, shape) else colliding


def estimate_worst_seconds(problem: Problem, shape: Shape) -> float:
    """The work of a query that is never explained."""
    searches = [search.Search(attempt) for attempt in (FAST, CONVERGED, ANNEALED)]
    if not problem.noise:
        unit = search.Search(UNIT, load=problem.terms)
        annealed = [unit._replace(attempt=UNIT_ANNEALED)]
        searches += [unit, *annealed * is_near_capacity(search.Problem(shape), unit)]
    plans = (plan_search(search.Problem(shape), each) for each in searches)
    return sum(estimate_max_seconds(shape, plan.settings, plan.rounds) for plan in plans)
