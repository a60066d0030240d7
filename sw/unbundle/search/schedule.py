"""The rounds of `refine`. Each threshold is a multiple of the problem's chance z-score."""

import math
from typing import NamedTuple

import numpy as np

from unbundle.search.attempts import Effort, Polarity
from unbundle.search.costs import get_revisit_cost, get_sweep_cost
from unbundle.search.problem import Problem, Search
from unbundle.search.statistics import (
    RMS_PER_MEAN_MAGNITUDE,
    compute_chance_z,
    compute_detection_z,
    compute_information_rate,
    compute_tail_z,
    estimate_capacity,
)
from unbundle.search.tuning import Stage
from unbundle.spec.settings import (
    GAIN_SHIFT,
    ROUND_FIELDS,
    Round,
    get_admit_shift,
    get_shrinkage_shift,
)
from unbundle.spec.shape import MAX_TERMS, Shape
from unbundle.spec.subsampling import SUBSAMPLE_RATIO

TABLE_FILL = 0.8
"""The fraction of the table that chance candidates may fill. A full table drops proposals."""


class Step(NamedTuple):
    """A round in z-scores, before it is converted to the core's fixed point."""

    admission: float | None
    """None for a round that only revisits."""
    shrinkage: float
    gain: float
    is_subsampled: bool = False

    def to_revisit(self) -> Step:
        return self._replace(admission=None, is_subsampled=False)


class Schedule(NamedTuple):
    opening: list[Step]
    loop: list[Step]
    """Repeats after the opening."""
    budget: int
    convergence_rounds: int
    """Both for one sign."""


def build_schedule(problem: Problem, search: Search, can_subsample: bool) -> Schedule:
    tuning, effort = problem.tuning, search.attempt.effort
    sparsity = estimate_sparsity(problem, search)
    later_stage = tuning.unit if search.attempt.has_unit_weights else tuning.steady
    stage = tuning.sharp if effort == Effort.FAST else later_stage
    sweep = build_step(problem, search, stage, sparsity)._replace(is_subsampled=can_subsample)
    if effort == Effort.FAST:
        pair = [sweep, sweep.to_revisit()]
        if search.polarity != Polarity.NEGATIVE:
            return Schedule([], pair, len(pair) * tuning.fast_sweeps, len(pair))
        # One sweep, whose candidates cost the host a fit only if they are near the threshold.
        detection_z = compute_detection_z(problem.shape.products, 1, tuning.false_term_rate)
        return Schedule([], [sweep._replace(shrinkage=0.85 * detection_z)], 1, 0)
    # A run much longer than the number of terms adds nothing.
    lengths = [min(length, 2 + 2 * sparsity) for length in tuning.annealing_runs]
    runs = _build_annealing(problem, search, sparsity, lengths)
    if search.attempt.has_unit_weights:
        if effort == Effort.ANNEALED:
            return Schedule([], runs, tuning.max_budget, 0)
        opening = [sweep, sweep.to_revisit()] * tuning.unit_sweeps
        opening[0] = _sharpen_first_sweep(problem, search, sweep)
        if is_near_capacity(problem, search):
            return Schedule(opening, runs, len(opening + runs), 0)
        first_run = tuning.annealing_runs[0]
        return Schedule(opening, runs, len(opening) + first_run, first_run)
    sweep = _widen_admission(problem, search, sweep)
    opening = [sweep, sweep.to_revisit()] * 2
    if effort == Effort.INCREMENTAL:
        return Schedule(opening, [sweep], len(opening) + 1, 0)
    if effort == Effort.CONVERGED:
        return Schedule(opening, [sweep], tuning.converged_budget, tuning.convergence_rounds)
    loop = [build_step(problem, search, tuning.steady, min(sparsity, tuning.fast_sparsity**2))]
    return Schedule(runs, loop, len(runs) + lengths[0], lengths[0])


def estimate_sparsity(problem: Problem, search: Search) -> int:
    """The number of terms that a search is designed for."""
    tuning, shape = problem.tuning, problem.shape
    if search.attempt.has_unit_weights:
        return search.load
    capacity = estimate_capacity(shape.dim, search.sign_count * shape.products, 0.75)
    limit = {
        Effort.FAST: tuning.fast_sparsity,
        Effort.INCREMENTAL: tuning.fast_sparsity**2,
        Effort.CONVERGED: tuning.fast_sparsity**2,
        Effort.ANNEALED: MAX_TERMS // 4,
    }[search.attempt.effort]
    return max(1, min(limit, capacity, shape.products // 4))


def is_near_capacity(problem: Problem, search: Search) -> bool:
    """Whether a sum of equal terms needs annealing."""
    if not search.attempt.has_unit_weights:
        return False
    product_count = search.sign_count * problem.shape.products
    rate = compute_information_rate(problem.shape.dim, product_count, search.load)
    return problem.tuning.annealing_rate < rate < problem.tuning.capacity_rate


def build_step(problem: Problem, search: Search, stage: Stage, sparsity: float) -> Step:
    product_count = search.sign_count * problem.shape.products
    chance_z = compute_chance_z(product_count, sparsity)
    table_z = compute_tail_z(TABLE_FILL * problem.table_size / product_count)
    return Step(max(table_z, stage.admission * chance_z), stage.shrinkage * chance_z, stage.gain)


def _sharpen_first_sweep(problem: Problem, search: Search, sweep: Step) -> Step:
    """The first round knows its noise, so it follows the posterior mean of a weight of 0 or 1."""
    shape, tuning = problem.shape, problem.tuning
    term_z = math.sqrt(shape.dim / search.load)
    gain = min(tuning.sharp.gain, max(tuning.annealing_start.gain, tuning.first_gain * term_z**2))
    even_odds_z = term_z / 2 + math.log1p(shape.products / search.load) / term_z
    shrinkage = min(even_odds_z - term_z / (2 * gain), tuning.first_shrinkage * sweep.shrinkage)
    # One more chance candidate then costs as much as it saves in sweeps for missed terms.
    sign_z = term_z / RMS_PER_MEAN_MAGNITUDE
    ratio = tuning.first_ratio * get_revisit_cost(problem) / (shape.dim * search.load)
    admission = max(sweep.admission or 0, sign_z / 2 + math.log(ratio) / sign_z)
    return sweep._replace(admission=admission, shrinkage=shrinkage, gain=gain)


def _widen_admission(problem: Problem, search: Search, sweep: Step) -> Step:
    """Admit chance candidates for as long as revisiting them costs less than another sweep."""
    shape = problem.shape
    affordable = get_sweep_cost(shape) / get_revisit_cost(problem)
    count = min(affordable, shape.dim / SUBSAMPLE_RATIO, problem.table_size / 2)
    cost_z = compute_tail_z(count / (search.sign_count * shape.products))
    return sweep._replace(admission=min(sweep.admission or 0, cost_z))


def _build_annealing(
    problem: Problem, search: Search, sparsity: int, lengths: list[int]
) -> list[Step]:
    """Within a run ever more candidates share the query. The next run removes the weak ones."""
    start, end = problem.tuning.annealing_start, problem.tuning.annealing_end
    stages = (stage for length in lengths for stage in np.linspace(start, end, length).tolist())
    return [build_step(problem, search, Stage(*stage), sparsity) for stage in stages]


def encode_steps(shape: Shape, steps: list[Step], polarity: Polarity) -> list[Round]:
    """Convert to fixed point. A step that proposes takes one round for each sign."""
    negations = {Polarity.POSITIVE: [0], Polarity.NEGATIVE: [1], Polarity.BOTH: [0, 1]}[polarity]
    rounds = []
    for admission, shrinkage, gain, is_subsampled in steps:
        compared = shape.sketch_bits if is_subsampled else shape.dim
        level = int((admission or 0) * math.sqrt(compared) - 1) >> get_admit_shift(shape)
        factor = shrinkage * RMS_PER_MEAN_MAGNITUDE / math.sqrt(shape.dim)
        encoded = Round(
            admit=min(level, _get_max_value("admit") // 2),
            shrinkage=min(
                round(factor * 2 ** get_shrinkage_shift(shape)), _get_max_value("shrinkage")
            ),
            gain=min(round(gain * 2**GAIN_SHIFT), _get_max_value("gain")),
            propose=int(admission is not None),
            subsample=int(is_subsampled),
        )
        rounds += [encoded._replace(negate=each) for each in negations[: 1 + encoded.propose]]
    return rounds


def _get_max_value(field: str) -> int:
    return (1 << ROUND_FIELDS[field]) - 1
