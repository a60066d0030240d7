"""The core's setup for one search: the cheapest proposer, its settings and its schedule."""

import hashlib
import math
from typing import NamedTuple

from unbundle.search import attempts
from unbundle.search.attempts import Base, Effort, Polarity
from unbundle.search.collisions import MAX_CONVERGENCE_ROUNDS, choose_trial, plan_collisions
from unbundle.search.costs import (
    SECONDS_PER_COMPARISON,
    get_iteration_cost,
    get_revisit_cost,
    get_sweep_cost,
)
from unbundle.search.limits import estimate_round_cost
from unbundle.search.options import MAX_VALUES
from unbundle.search.problem import Problem, Search
from unbundle.search.resonators import configure_resonators, estimate_iterations
from unbundle.search.schedule import (
    build_schedule,
    build_step,
    encode_steps,
    estimate_sparsity,
    is_near_capacity,
)
from unbundle.search.statistics import compute_information_rate, get_max_terms
from unbundle.spec.collisions import MIN_COLLISION_SPACE_BITS
from unbundle.spec.errors import UnbundleError
from unbundle.spec.settings import (
    GAIN_SHIFT,
    NO_COLLIDER_MESSAGE,
    SETUP_FIELDS,
    Proposer,
    Round,
    Settings,
)
from unbundle.spec.shape import MAX_BLOCK, MAX_TEAM, MAX_TERMS, UNIT, Shape

ALWAYS_SEARCHED_PRODUCTS = 10**12
MAX_SINGLE_TERM_SECONDS = 60
"""A larger space is refused if one clean term would take longer."""
MAX_SWEEP_COST = 2**44
"""`proposer="sweep"` is refused above this."""
MIXED_GAIN = 1.5
"""A proposal that is two thirds of a term is subtracted whole."""


class Plan(NamedTuple):
    settings: Settings
    rounds: list[Round]
    keep: int
    """The maximum number of candidates in a reply."""
    max_load: float = math.inf
    """Up to which a search that converges has missed no detectable term."""


def get_input_power(shape: Shape) -> float:
    """The mean square of a query of unknown weights. At capacity a term then weighs over one."""
    return max(UNIT, shape.dim / 4)


def plan_search(problem: Problem, search: Search) -> Plan:
    settings = _build_common_settings(problem, search)
    if not problem.options.budget and problem.options.proposer != "sweep":
        _check_searchable(problem)
    if problem.options.method == "mixed":
        return _plan_mixed(problem, search, settings)
    proposer = choose_proposer(problem, search)
    if proposer == Proposer.COLLISION:
        return _plan_collisions(problem, search, settings)
    return _plan_scans(problem, search, settings, proposer)


def choose_proposer(problem: Problem, search: Search) -> Proposer:
    """The user's choice, or else the one with the lowest expected cost."""
    shape, options = problem.shape, problem.options
    sweep_cost, max_cost = get_sweep_cost(shape), _get_max_cost(problem, search)
    if options.proposer == "sweep" and sweep_cost > MAX_SWEEP_COST:
        raise UnbundleError(
            f"a sweep of {shape.products:.3g} products would take too long; leave out proposer"
        )
    if options.proposer == "collision" and not shape.buckets:
        raise UnbundleError(NO_COLLIDER_MESSAGE)
    if options.proposer or options.width:
        return Proposer(options.proposer or "resonator")

    sparsity, costs = estimate_sparsity(problem, search), {}
    rate = compute_information_rate(shape.dim, shape.products, sparsity)
    is_unit = search.attempt.has_unit_weights
    sweep_count = 1 + 7 * rate**2 if is_unit else problem.tuning.fast_sweeps
    if search.attempt.effort == Effort.FAST:  # A fast sweep can rule out weak terms as well.
        sweep_count = 1
    if 2 * sweep_count * sweep_cost <= _get_default_max_cost(problem, search):
        if search.attempt.effort == Effort.ANNEALED:  # Only sweeps reach capacity.
            return Proposer.SWEEP
        costs[Proposer.SWEEP] = sweep_count * (
            sweep_cost / (2 if shape.span else 1) + 3 * sparsity * get_revisit_cost(problem)
        )
    # Similar codewords evict each other from their buckets.
    is_sweep_better = costs and (problem.is_correlated or sweep_cost <= MIN_COLLISION_SPACE_BITS)
    if shape.buckets and options.sampler == "sign" and not is_sweep_better:
        plan = plan_collisions(problem, search, max_cost)
        # Not even `budget` can shorten a single trial.
        if plan.trial.cost * SECONDS_PER_COMPARISON <= MAX_SINGLE_TERM_SECONDS:
            costs[Proposer.COLLISION] = plan.expected_cost
    if not costs or (is_unit and Proposer.COLLISION not in costs):
        iterations = sparsity * (estimate_iterations(problem, sparsity) + 3 * MAX_TEAM)
        costs[Proposer.RESONATOR] = iterations * get_iteration_cost(shape)
    return min(costs, key=costs.__getitem__)


def _get_default_max_cost(problem: Problem, search: Search) -> float:
    """The attempt's work limit if no `budget` is given."""
    return problem.tuning.attempt_seconds * search.attempt.work / SECONDS_PER_COMPARISON


def _get_max_cost(problem: Problem, search: Search) -> float:
    """Of the rounds for one sign."""
    if problem.options.budget:
        return math.inf
    return _get_default_max_cost(problem, search) / search.sign_count


def _check_searchable(problem: Problem) -> None:
    shape = problem.shape
    if shape.products <= ALWAYS_SEARCHED_PRODUCTS:
        return
    cost = estimate_iterations(problem, 1) * get_iteration_cost(shape)
    if shape.buckets and not problem.options.selects_resonators:
        cost = 3 * choose_trial(problem, 1, shape.table).cost
    if cost * SECONDS_PER_COMPARISON > MAX_SINGLE_TERM_SECONDS:
        raise UnbundleError(
            f"{shape.products:.3g} products are too many to search at dimension {shape.dim:,}; use "
            "fewer or smaller codebooks, or unbind the factors that you know"
        )


def _build_common_settings(problem: Problem, search: Search) -> Settings:
    shape, options, is_unit = problem.shape, problem.options, search.attempt.has_unit_weights
    digest = hashlib.sha256(str(int(options.seed)).encode()).digest()
    rms = math.sqrt(search.load if is_unit else get_input_power(shape))
    dither = 0
    if options.sampler == "magnitude":
        span = search.load if is_unit else round(3 * rms)
        dither = min(span, shape.query_limit // UNIT, MAX_TERMS)
    if problem.is_correlated or (options.method == "mixed" and not is_unit):
        tolerance = 1
    elif is_unit:
        # Below half a term, rounding the weights gives the answer. Near capacity a wrong set of
        # candidates can fit that closely.
        tolerance = UNIT // 10 if is_near_capacity(problem, search) else 7 * UNIT // 16
    else:
        tolerance = round(problem.tuning.resolution / 2 * UNIT * rms)
    return Settings(
        table=problem.table_size,
        budget=0,
        seed=int.from_bytes(digest, "little") % 2 ** SETUP_FIELDS["seed"],
        unit=int(is_unit),
        signed=int(search.polarity != Polarity.POSITIVE),
        # Correlated candidates in one block would all claim the same part of the residual.
        block=1 if problem.is_correlated else min(MAX_BLOCK, shape.dim // MAX_BLOCK),
        tolerance=min(tolerance, (1 << SETUP_FIELDS["tolerance"]) - 1),
        dither=dither,
    )


def _plan_collisions(problem: Problem, search: Search, settings: Settings) -> Plan:
    plan = plan_collisions(problem, search, _get_max_cost(problem, search))
    # Chance candidates accumulate over the trials unless the shrinkage is high.
    step = build_step(problem, search, problem.tuning.steady, problem.tuning.fast_sparsity)
    rounds = [
        each._replace(admit=plan.trial.admit, collide=1)
        for each in encode_steps(problem.shape, [step], search.polarity)
    ]
    settings = settings._replace(
        hash_bits=plan.trial.hash_bits,
        width=plan.width,
        budget=problem.options.budget or min(search.sign_count * plan.budget, MAX_VALUES["budget"]),
        convergence_rounds=min(search.sign_count * plan.convergence_rounds, MAX_CONVERGENCE_ROUNDS),
    )
    if search.polarity == Polarity.NEGATIVE:
        settings = settings._replace(budget=min(settings.budget, plan.budget))
    # Trials alternate between two dithers, and each sign needs both.
    rounds += rounds[::-1] if search.sign_count > 1 else []
    return Plan(settings, rounds, get_max_terms(problem.shape.dim), plan.max_load)


def _plan_scans(problem: Problem, search: Search, settings: Settings, proposer: Proposer) -> Plan:
    """For sweeps and resonators, which share the schedule."""
    shape, options, sparsity = problem.shape, problem.options, estimate_sparsity(problem, search)
    is_sweep = proposer == Proposer.SWEEP
    # A sketch separates correlated codewords even less than all the signs do.
    can_subsample = is_sweep and shape.span and not (settings.dither or problem.is_correlated)
    schedule = build_schedule(problem, search, bool(can_subsample))
    opening, loop = (encode_steps(shape, steps, search.polarity) for steps in schedule[:2])
    budget, convergence_rounds = schedule.budget, schedule.convergence_rounds
    if not is_sweep:
        load = search.load or max(1, min(sparsity, shape.dim // 160))
        settings = configure_resonators(problem, settings, load)
        if search.attempt.base < Base.ANSWER:  # A round finds only one or two terms.
            budget += 4 * sparsity
        convergence_rounds += bool(convergence_rounds)
    elif is_near_capacity(problem, search) and not settings.dither:
        # Without dither the sweeps can enter a limit cycle.
        settings = settings._replace(dither=round(math.sqrt(search.load) / 2))
    budget *= search.sign_count
    if options.budget:
        # Rounds beyond its own go to the attempt that follows a short one.
        is_short = search.attempt.effort in (Effort.FAST, Effort.INCREMENTAL)
        is_short |= is_sweep and search.attempt == attempts.UNIT
        budget = min(budget, options.budget) if is_short else options.budget
    rounds = (opening + loop)[:budget]
    settings = settings._replace(
        budget=budget,
        loop=min(len(opening), len(rounds) - 1),
        convergence_rounds=search.sign_count * convergence_rounds,
    )
    limited = _limit_work(problem, search, settings, rounds)
    max_load = math.inf if is_sweep or limited == settings else 1
    return Plan(limited, rounds, get_max_terms(shape.dim), max_load)


def _plan_mixed(problem: Problem, search: Search, settings: Settings) -> Plan:
    options, keep = problem.options, get_max_terms(problem.shape.dim)
    if search.term_count > 0:
        load = keep = depth = search.term_count
    else:
        load = search.load or max(1, (options.depth or 16) // 2)
        depth = 2 * load + 4
    settings = configure_resonators(problem, settings._replace(mixed=1), load)
    # A signed search spends every other step on each sign, and has false steps to make up for.
    depth = options.depth or depth * (2 * search.sign_count - 1)
    depth = min(depth, options.budget or depth)
    if not options.depth:
        depth = max(1, min(depth, settings.table - settings.width))
    if settings.width + depth > settings.table:
        raise UnbundleError(
            f"width {settings.width} and depth {depth} need a table of {settings.width + depth} "
            f"and it holds {settings.table}; lower one of them"
        )
    step = Round(admit=0, shrinkage=0, gain=round(MIXED_GAIN * 2**GAIN_SHIFT))
    rounds = [step._replace(negate=negate) for negate in range(search.sign_count)]
    return Plan(_limit_work(problem, search, settings._replace(budget=depth), rounds), rounds, keep)


def _limit_work(
    problem: Problem, search: Search, settings: Settings, rounds: list[Round]
) -> Settings:
    """Shorten a search until it fits the attempt's work limit.

    Resonators find terms at a steady rate, so their iterations are cut before the rounds are.
    """
    max_cost = search.sign_count * _get_max_cost(problem, search)
    if settings.resonate:
        max_round_cost = max_cost / settings.budget
        if problem.options.budget:  # It sets the number of rounds, and must not lengthen them.
            max_round_cost = (
                _get_default_max_cost(problem, search) / problem.tuning.converged_budget
            )
        fraction = max_round_cost / estimate_round_cost(problem, settings, rounds)
        shortest = min(settings.iterations, 4 * problem.tuning.min_iterations)
        iterations = max(shortest, int(min(1, fraction) * settings.iterations))
        # A short round often finds nothing, which must not count as convergence.
        stall = math.ceil(settings.convergence_rounds * settings.iterations / iterations)
        settings = settings._replace(
            iterations=iterations, convergence_rounds=min(stall, MAX_CONVERGENCE_ROUNDS)
        )
    if settings.mixed:  # Its rounds are its terms.
        return settings
    affordable = max_cost / estimate_round_cost(problem, settings, rounds)
    return settings._replace(budget=int(min(settings.budget, max(2, affordable))))
