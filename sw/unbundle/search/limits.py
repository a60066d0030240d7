"""Upper bounds on the work of one search, for timeouts and work limits."""

from collections.abc import Sequence

from unbundle.search.collisions import count_chance_candidates
from unbundle.search.costs import (
    SECONDS_PER_COMPARISON,
    get_iteration_cost,
    get_revisit_cost,
    get_sweep_cost,
    get_trial_cost,
)
from unbundle.search.problem import Problem
from unbundle.spec.settings import Round, Settings
from unbundle.spec.shape import Shape, ceil_div

MAX_LATENCY = 64
"""More cycles than any pipeline of the core is deep."""


def estimate_round_cost(problem: Problem, settings: Settings, rounds: Sequence[Round]) -> float:
    """The maximum cost of a round, averaged over those that run."""
    shape, revisit_cost = problem.shape, get_revisit_cost(problem)
    if all(each.collide for each in rounds):
        admit = max(each.admit for each in rounds)
        candidates = count_chance_candidates(shape, settings.hash_bits, admit)
        trial_cost = get_trial_cost(problem, settings.hash_bits)
        return settings.width * (trial_cost + candidates * revisit_cost)
    if settings.resonate:
        proposal_cost = settings.width * settings.iterations * get_iteration_cost(shape)
    else:
        proposal_cost = get_sweep_cost(shape)
    proposal_rate = sum(each.propose for each in rounds) / len(rounds)
    return proposal_rate * proposal_cost + _count_revisits(shape, settings) * revisit_cost


def estimate_max_seconds(shape: Shape, settings: Settings, rounds: Sequence[Round]) -> float:
    """That one query takes the model."""
    round_cost = estimate_round_cost(Problem(shape), settings, rounds)
    return settings.budget * round_cost * SECONDS_PER_COMPARISON


def compute_max_cycles(shape: Shape, settings: Settings, rounds: Sequence[Round]) -> int:
    """That one query takes the core, if every comparison is a hit and nothing overlaps."""
    chunks = shape.chunks
    setup = (shape.factors + 2) * chunks + MAX_LATENCY
    if all(each.collide for each in rounds):
        scans = 0
    elif settings.resonate:
        iteration = 2 * sum(shape.sizes) * chunks + shape.factors * setup
        scans = settings.width * settings.iterations * iteration
    else:
        scans = 2 * shape.products + shape.products // max(shape.sizes) * setup
        scans += ceil_div(shape.products * chunks, shape.rows)
    # Each resonator is sampled, and its proposal is merged with the whole table.
    merges = settings.width * (2 * settings.table + 16 * chunks + setup)
    revisit = 4 * chunks + MAX_LATENCY // max(1, settings.block) + 2
    trials = settings.width * _count_trial_cycles(shape, settings) if settings.hash_bits else 0
    round_cycles = scans + merges + trials + _count_revisits(shape, settings) * revisit + setup
    return (settings.budget + 1) * round_cycles


def _count_revisits(shape: Shape, settings: Settings) -> int:
    is_bounded = settings.resonate and not settings.hash_bits
    candidates = settings.width * settings.budget if is_bounded else shape.products
    return min(settings.table, candidates) * (3 if settings.mixed else 1)


def _count_trial_cycles(shape: Shape, settings: Settings) -> int:
    partitions = ceil_div(shape.join_split.build_side_size, 1 << settings.hash_bits)
    signatures = shape.dim + sum(shape.sizes) * shape.chunks + 2 * MAX_LATENCY
    lookups = 3 * shape.count_lookups(settings.hash_bits)
    return signatures + lookups + partitions * (2 * settings.table + MAX_LATENCY)
