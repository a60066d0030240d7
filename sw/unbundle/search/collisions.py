"""The settings of the collision proposer, from the probability that a hash trial finds a term.

A *load* is the residual's power over that of the term that is sought.
"""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

from unbundle.search.attempts import Base, Effort
from unbundle.search.costs import SECONDS_PER_COMPARISON, get_revisit_cost, get_trial_cost
from unbundle.search.problem import Problem, Search
from unbundle.search.statistics import compute_detection_z, compute_tail_z
from unbundle.spec.collisions import SIGNATURE_BITS, SPARSE_BUCKET_RATIO
from unbundle.spec.settings import SETUP_FIELDS
from unbundle.spec.shape import Shape, ceil_div, count_index_bits

MAX_WIDTH = (1 << SETUP_FIELDS["width"]) - 1
MAX_CONVERGENCE_ROUNDS = (1 << SETUP_FIELDS["convergence_rounds"]) - 1
MAX_AGREEMENT = 0.97
"""Even a single term is assumed to have some noise."""
STALL_LIMITS_PER_BUDGET = 3
MIN_HITS = 8
"""The expected hits on a term at which finding none shows that it is absent."""


class Trial(NamedTuple):
    hash_bits: int
    admit: int
    """A collision is admitted if fewer of its other signature bits than this are wrong."""
    cost: float
    """Including the revisits of its chance candidates."""


class CollisionPlan(NamedTuple):
    trial: Trial
    width: int
    budget: int
    convergence_rounds: int
    """Both for one sign."""
    expected_cost: float
    max_load: float
    """Up to which a search that converges has missed no term."""


def plan_collisions(problem: Problem, search: Search, max_cost: float) -> CollisionPlan:
    """`max_cost` limits the trials for one sign."""
    shape, tuning, options = problem.shape, problem.tuning, problem.options
    is_unit, load = search.attempt.has_unit_weights, _choose_load(problem, search)
    design_load = load if is_unit else tuning.load_margin * load
    trial = choose_trial(problem, design_load, problem.table_size / 2)
    if is_unit:
        expected = estimate_trial_count(shape, trial, round(load))
        stall = tuning.stall_waits * (1 + expected / 4)
    else:
        expected = stall = tuning.stall_waits / compute_hit_probability(shape, trial, load)
    budget = min(STALL_LIMITS_PER_BUDGET * stall, max(2, max_cost / trial.cost))
    stall = min(stall, budget if is_unit else budget / STALL_LIMITS_PER_BUDGET)

    revisit_cost = load * get_revisit_cost(problem)
    wait = 1 / compute_hit_probability(shape, trial, load) / (load if is_unit else 1)
    width = min(wait, tuning.trials_per_revisit * revisit_cost / trial.cost)
    width = max(width, search.sign_count * stall / MAX_CONVERGENCE_ROUNDS)
    if options.budget and not options.proposer:  # The user counted rounds for any proposer.
        width = max(width, search.sign_count * budget / options.budget)
    # A small `budget` must give a short search, so no round exceeds the default work limit.
    width = min(width, tuning.attempt_seconds / SECONDS_PER_COMPARISON / trial.cost)
    width = options.width or min(MAX_WIDTH, math.ceil(width))
    trial = choose_trial(problem, design_load, problem.table_size / 2 / width)

    if search.attempt.base >= Base.ANSWER:  # Noise never converges, and a find leads to more.
        budget = stall
    max_load, trial_count = load, min(stall, (options.budget or math.inf) * width)
    while max_load > 1 and trial_count * compute_hit_probability(shape, trial, max_load) < MIN_HITS:
        max_load /= 1.25
    return CollisionPlan(
        trial,
        width,
        math.ceil(budget / width),
        math.ceil(stall / width),
        min(expected, stall) * (trial.cost + revisit_cost / width),
        max_load,
    )


def _choose_load(problem: Problem, search: Search) -> float:
    """The load of the weakest term that a search is designed to find."""
    shape, tuning = problem.shape, problem.tuning
    detection_z = compute_detection_z(shape.products, 1, tuning.false_term_rate)
    threshold_load = max(1.0, shape.dim / detection_z**2)
    if search.attempt.has_unit_weights:
        return search.load
    if search.attempt.effort == Effort.FAST:
        return min(threshold_load, search.load or tuning.fast_sparsity)
    return threshold_load if search.attempt.effort == Effort.ANNEALED else (threshold_load + 1) / 2


def choose_trial(problem: Problem, load: float, max_candidates: float) -> Trial:
    """The trial with the most hits for its cost, and at most `max_candidates` chance candidates."""
    return max(
        _enumerate_trials(problem, max_candidates),
        key=lambda trial: compute_hit_probability(problem.shape, trial, load) / trial.cost,
    )


def compute_hit_probability(shape: Shape, trial: Trial, load: float) -> float:
    """The probability that one trial proposes a given term."""
    occupancy = min(1, shape.join_split.build_side_size / (1 << trial.hash_bits))
    keeps_bucket = -math.expm1(-occupancy) / occupancy
    collides = _compute_agreement(shape.dim / trial.hash_bits, load) ** trial.hash_bits
    error_rate = 1 - _compute_agreement(max(1, shape.dim / SIGNATURE_BITS), load)
    check_bits = _count_check_bits(shape, trial.hash_bits)
    return keeps_bucket * collides * _compute_pass_probability(trial.admit, check_bits, error_rate)


def estimate_trial_count(shape: Shape, trial: Trial, term_count: int, noise: float = 0) -> float:
    """To find every one of equal terms. `noise` is its power over that of one term."""
    return sum(
        1 / (remaining * compute_hit_probability(shape, trial, remaining + noise))
        for remaining in range(1, term_count + 1)
    )


def count_chance_candidates(shape: Shape, hash_bits: int, admit: int) -> float:
    passes = _compute_pass_probability(admit, _count_check_bits(shape, hash_bits), 0.5)
    return _count_collisions(shape, hash_bits) * passes


def _enumerate_trials(problem: Problem, max_candidates: float) -> Iterator[Trial]:
    shape, split = problem.shape, problem.shape.join_split
    smaller_side = min(split.probe_side_size, split.build_side_size)
    balanced = min(count_index_bits(smaller_side), shape.max_hash_bits)
    sparse = count_index_bits(SPARSE_BUCKET_RATIO) * split.is_probe_side_dominant
    for bits in range(max(1, balanced - 1), min(balanced + 2 + sparse, shape.max_hash_bits) + 1):
        for admit in range(1, _count_check_bits(shape, bits) // 2 + 2):
            candidates = count_chance_candidates(shape, bits, admit)
            if admit == 1 or candidates <= max_candidates:
                cost = get_trial_cost(problem, bits) + candidates * get_revisit_cost(problem)
                yield Trial(bits, admit, cost)


def _compute_agreement(element_count: float, load: float) -> float:
    """How often a term has the residual's sign at the largest of `element_count` elements."""
    # Blom's expected maximum of that many magnitudes. The dither lowers it slightly.
    magnitude = compute_tail_z(1 / (3 + 1.8 * element_count))
    return min(MAX_AGREEMENT, (1 + magnitude / math.sqrt(load)) / 2)


def _count_collisions(shape: Shape, hash_bits: int) -> float:
    """The lookups of a trial that find an occupied bucket."""
    _, probe_side_size, build_side_size = shape.join_split
    partitions = ceil_div(build_side_size, 1 << hash_bits)
    occupancy = -math.expm1(-build_side_size / partitions / (1 << hash_bits))
    return probe_side_size * partitions * occupancy


def _count_check_bits(shape: Shape, hash_bits: int) -> int:
    return max(1, min(SIGNATURE_BITS, shape.dim) - hash_bits)


def _compute_pass_probability(admit: int, check_bits: int, error_rate: float) -> float:
    deviation = math.sqrt(check_bits * error_rate * (1 - error_rate))
    return max(1e-12, NormalDist(check_bits * error_rate, deviation).cdf(admit - 0.5))
