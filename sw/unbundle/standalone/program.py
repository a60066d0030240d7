"""The ROM contents of a stand-alone core, from the host's attempts, schedule and statistics."""

import math
from functools import reduce
from numbers import Integral, Real

import numpy as np

from unbundle.search import attempts as host
from unbundle.search.options import UNKNOWN, Options
from unbundle.search.planning import plan_search
from unbundle.search.problem import Problem, Search
from unbundle.search.schedule import Step, encode_steps
from unbundle.search.statistics import (
    RMS_PER_MEAN_MAGNITUDE,
    compute_detection_z,
    compute_information_rate,
    compute_max_residual_ratio,
    tabulate_log_supports,
)
from unbundle.search.tuning import DEFAULT_TUNING, Tuning
from unbundle.spec.errors import UnbundleError
from unbundle.spec.settings import Round, Settings, build_setup_packet, parse_setup
from unbundle.spec.shape import MAX_TERMS, Shape
from unbundle.spec.standalone import (
    DETECTION_SHIFT,
    FRACTION_SHIFT,
    MAX_CYCLES,
    MAX_EXACT_RESIDUAL,
    Acceptance,
    Attempt,
    Program,
    Thresholds,
)
from unbundle.vsa.codebooks import Codebooks

Setup = tuple[Settings, list[Round]]

MAX_FAST_SWEEP_COST = 2**26
"""Above this the fast attempt is left out, since a wasted sweep costs too many cycles."""
MAX_DIVISION_ERROR = 1 / 64
"""The relative error of a weight that the core estimates once, if D is no power of two."""
PRUNING_ROUNDS = 3


def build_program(
    books: Codebooks,
    shape: Shape,
    options: Options,
    sample_bits: int,
    samples_per_beat: int,
    terms: int | None,
    threshold: float | None,
    tuning: Tuning = DEFAULT_TUNING,
) -> Program:
    """The program has no limit on a frame's cycles yet."""
    table = min(shape.table, MAX_TERMS)
    max_terms = min(table, shape.dim // 4, shape.products)
    if terms is not None and not (isinstance(terms, Integral) and 1 <= terms <= max_terms):
        raise UnbundleError(
            f"terms is {terms!r}; this core takes a whole number from 1 to {max_terms}"
        )
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise UnbundleError(f"threshold is {threshold!r}; use a share from 0 to 1")
    if options.proposer == "direct":
        raise UnbundleError("proposer 'direct' needs a host; leave out proposer")
    # A frame has no further attempt, so long runs would only delay the next frame.
    tuning = tuning._replace(annealing_runs=tuning.annealing_runs[:2])
    is_correlated = bool(books.ambiguities) or books.correlated
    problem = Problem(shape, options._replace(table=table).validate(), is_correlated, tuning)
    coherence, refits = books.coherence * books.correlated, options.method == "refine"
    rows = [_compute_thresholds(problem, count, coherence) for count in range(max_terms + 2)]
    if terms and not refits:  # `mixed` has only its best guesses, and is told how many to give.
        rows = [row._replace(detection=row.detection // 2) for row in rows]
    low_weight = threshold if threshold is not None else 0 if terms else tuning.low_weight
    offset = tuning.offset_z * RMS_PER_MEAN_MAGNITUDE / math.sqrt(shape.dim)
    return Program(
        shape,
        sample_bits,
        samples_per_beat,
        MAX_CYCLES,
        _build_attempts(problem, terms or UNKNOWN, coherence > 0),
        tuple(rows),
        offset_threshold=_encode_fraction(min(offset, 1) if _is_balanced(books) else 1),
        max_terms=int(terms or max_terms),
        min_terms=int(terms or 1),
        low_weight_ratio=min(_encode_fraction(low_weight), 2**FRACTION_SHIFT - 1),
        drops_low_weights=threshold is not None,
        # Correlated codewords share a term's weight for a long time, however small the residual.
        error_bound_shift=shape.weight_bits
        if coherence
        else round(math.log2(tuning.error_bound / 2)),
        intermodulation_margin=2 if shape.factors <= 2 and not coherence else 0,
        refits=refits,
    )


def uses_resonators(program: Program) -> bool:
    return any(parse_setup(each.setup)[0].resonate for each in program.attempts)


def _build_attempts(problem: Problem, term_count: int, is_coherent: bool) -> tuple[Attempt, ...]:
    """A noisy frame starts with the first attempt, and a clean one with the last."""
    shape, options = problem.shape, problem.options

    def encode(setup: Setup, acceptance: Acceptance, *next_indices: int | None) -> Attempt:
        settings = setup[0]._replace(tolerance=MAX_EXACT_RESIDUAL)
        return Attempt(build_setup_packet(shape, settings, setup[1]), acceptance, *next_indices)

    def plan(attempt: host.Attempt) -> Setup:
        polarity = host.Polarity.BOTH if options.signed else host.Polarity.POSITIVE
        return plan_search(problem, Search(attempt, polarity, 0, term_count))[:2]

    if options.method == "mixed":
        return (encode(plan(host.MIXED), host.MIXED.acceptance, None, None),)
    converged = plan(host.CONVERGED)
    is_sweep = not (converged[0].resonate or converged[0].hash_bits)
    is_cheap = is_sweep and shape.products * shape.dim <= MAX_FAST_SWEEP_COST
    # A term of one sign could hide those of the other from the fast attempt's sweeps.
    table = host.STANDALONE_ATTEMPTS[0 if is_cheap and not options.signed else 1 :]
    last, attempts = len(table) - 1, []
    for index, attempt in enumerate(table):
        setup = _add_pruning(problem, attempt.effort, *plan(attempt), is_cheap)
        next_indices = (index + 1, last) if index < last else (None, None)
        attempts.append(encode(setup, attempt.acceptance, *next_indices))
    attempts.append(
        encode(_add_revisits(problem, *converged, is_cheap), Acceptance.EXACT_ONLY, 0, last)
    )
    if is_coherent and is_sweep:
        setup = _find_single_term(problem, converged[0])
        attempts.append(encode(setup, Acceptance.HIGH_CONFIDENCE, last + 1, last + 1))
    return tuple(attempts)


def _add_pruning(
    problem: Problem, effort: host.Effort, settings: Settings, rounds: list[Round], is_cheap: bool
) -> Setup:
    """No host will refit the weights, so an attempt's last rounds remove what is near chance."""
    (pruning,) = encode_steps(problem.shape, [_build_pruning_step(problem)], host.Polarity.POSITIVE)
    if effort == host.Effort.FAST:
        rounds = [*rounds, rounds[0], pruning]
        return settings._replace(budget=len(rounds), loop=0, convergence_rounds=0), rounds
    opening, loop = rounds[: settings.loop], rounds[settings.loop :]
    if effort == host.Effort.ANNEALED and is_cheap:
        loop = [pruning] * PRUNING_ROUNDS + loop
        budget = len(opening) + PRUNING_ROUNDS + problem.tuning.fast_sweeps * len(loop)
        return settings._replace(budget=budget, convergence_rounds=0), opening + loop
    first = max(0, min(settings.loop - 1, settings.budget - 2))
    ending = [
        each._replace(shrinkage=pruning.shrinkage, gain=pruning.gain) for each in rounds[first:]
    ]
    return settings, rounds[:first] + ending


def _add_revisits(
    problem: Problem, settings: Settings, rounds: list[Round], is_cheap: bool
) -> Setup:
    """For a clean frame. Revisits after each sweep bring its weights to the last bit."""
    sign_count, tuning = 1 + bool(problem.options.signed), problem.tuning
    stall_limit = max(settings.convergence_rounds, sign_count * tuning.annealing_runs[0])
    settings = settings._replace(convergence_rounds=stall_limit)
    if not is_cheap:
        return settings, rounds
    rounds = rounds[:sign_count] + [rounds[sign_count]] * tuning.clean_revisits
    return settings._replace(budget=(tuning.clean_revisits + 1) * len(rounds), loop=0), rounds


def _find_single_term(problem: Problem, settings: Settings) -> Setup:
    """One step of `mixed` keeps the nearest product, where `refine` would spread its weight."""
    polarity = host.Polarity.BOTH if problem.options.signed else host.Polarity.POSITIVE
    rounds = encode_steps(problem.shape, [Step(0.9 * math.sqrt(problem.shape.dim), 0, 1)], polarity)
    return settings._replace(mixed=1, budget=len(rounds), loop=0, convergence_rounds=0), rounds


def _get_detection_z(problem: Problem) -> float:
    product_count = problem.shape.products << bool(problem.options.signed)
    return compute_detection_z(product_count, 2, problem.tuning.false_term_rate)


def _build_pruning_step(problem: Problem) -> Step:
    """A term at the detection threshold keeps about its whole weight."""
    shrinkage = problem.tuning.pruning_shrinkage * _get_detection_z(problem)
    return Step(None, shrinkage, problem.tuning.sharp.gain)


def _compute_thresholds(problem: Problem, count: int, coherence: float) -> Thresholds:
    """The host's tests for `count` candidates, as ratios of mean magnitudes."""
    tuning, dim, count = problem.tuning, problem.shape.dim, max(count, 1)
    product_count = problem.shape.products << bool(problem.options.signed)
    detection_z, pruning = _get_detection_z(problem), _build_pruning_step(problem)
    weight_z = detection_z
    if problem.options.method == "refine":
        # The fit absorbs part of the noise, and a weight near the threshold is still shrunk.
        weight_z *= dim / (dim - count)
        weight_z = min(weight_z, (weight_z - pruning.shrinkage) * pruning.gain)
    log_supports = tabulate_log_supports(product_count, MAX_TERMS + 1)[count]
    significance = compute_max_residual_ratio(dim, count, tuning.min_evidence, log_supports)
    if log_supports >= dim:  # More candidates than the elements can identify must fit far better.
        significance **= 2
    if coherence:  # It must leave much less than a term's nearest neighbor would in its place.
        # Several candidates can share the weight of a term between them, and then leave less.
        margin = 1 if count == 1 else 4 * math.sqrt(count)
        significance = min(significance, (1 - coherence) / margin)
    rate = compute_information_rate(dim, product_count, count)
    mean_z_squared = (1.2 + tuning.confidence_slope * rate) * detection_z**2
    high_confidence = (1 + mean_z_squared * count / (dim - count)) ** -0.5
    if coherence and count == 1:  # `_find_single_term` must leave no room for a second term.
        high_confidence = MAX_DIVISION_ERROR
    return Thresholds(
        round(weight_z * RMS_PER_MEAN_MAGNITUDE / math.sqrt(dim) * 2**DETECTION_SHIFT),
        _encode_fraction(significance),
        _encode_fraction(high_confidence),
        int(rate > 0.7),
        int(bool(coherence) or _compute_neighbor_probability(problem.shape.sizes, count) < 0.75),
    )


def _compute_neighbor_probability(sizes: tuple[int, ...], count: int) -> float:
    """That a random product shares half its codewords with another of `count` random ones."""
    shared = reduce(np.convolve, (np.array([1 - 1 / size, 1 / size]) for size in sizes))
    return float(1 - np.sum(shared[: (len(sizes) + 1) // 2]) ** (count - 1))


def _encode_fraction(fraction: float) -> int:
    return int(fraction * 2**FRACTION_SHIFT)


def _is_balanced(books: Codebooks) -> bool:
    """Whether products have about as many of each sign. If not, a frame's mean is its terms'."""
    rng = np.random.default_rng(0)
    means = books.products(rng.integers(books.sizes, size=(256, len(books)))).mean(axis=1)
    return not len(books.constant_terms) and float(np.mean(means**2)) * books.dim < 2
