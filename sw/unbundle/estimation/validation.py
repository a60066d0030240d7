"""The status of an answer, and whether it ends the search.

A status is trusted if the returned terms are real and no term as heavy as they are is missing.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.estimation.criteria import Criteria
from unbundle.estimation.dictionary import Dictionary
from unbundle.estimation.estimates import (
    ANSWER,
    APPROXIMATE,
    CONFIRMED_RATIO,
    EXACT,
    UNRELIABLE,
    Estimates,
    get_noise_variance,
)
from unbundle.estimation.inspection import inspect_answer
from unbundle.search.attempts import Polarity
from unbundle.spec.arrays import Floats, Ints
from unbundle.support.jit import jit_allocating, jit_entry_point, jit_no_refcount

KNOWN_COUNT_EVIDENCE = 4.0
"""What the user's `terms` adds: about the log of the number of sparsities otherwise tried."""
SEPARATED_EVIDENCE = 2.5
"""Multiplier on `min_evidence`. With less, the terms may be the few of many that noise favors."""
QUARTILE_Z = 0.67
"""By which noise alone puts the lower quartile of equal terms below their mean."""


class Coverage(NamedTuple):
    """What the latest search of each of n rows would have found."""

    polarities: Ints
    capacities: Ints
    """It converged if the answer has fewer terms than this, or if it made no progress."""
    min_powers: Floats
    """The residual power below which it could resolve nothing."""
    max_loads: Floats
    """The largest ratio of the residual's power to that of a term which it finds."""
    is_fast: bool
    """Whether it may miss terms near the detection threshold."""

    @classmethod
    def of_host_search(cls, row_count: int, polarity: Polarity, max_load: float) -> Coverage:
        integers, floats = np.zeros((2, row_count), np.int64), np.zeros((2, row_count))
        integers[0], floats[1] = polarity, max_load
        return cls(integers[0], integers[1], floats[0], floats[1], False)

    def select(self, rows: slice) -> Coverage:
        polarities, capacities, min_powers, max_loads, is_fast = self
        return Coverage(
            polarities[rows], capacities[rows], min_powers[rows], max_loads[rows], is_fast
        )


@jit_entry_point
def validate_rows(
    rows: Ints, coverage: Coverage, dictionary: Dictionary, criteria: Criteria, estimates: Estimates
) -> None:
    for index, row in enumerate(rows):
        state = estimates.states[row]
        if state["stall_count"] or state["counts"][ANSWER] < coverage.capacities[index]:
            _record_search(state, coverage, index, dictionary.dim / criteria.detection[-1] ** 2)
        # Terms that are still missing would look like errors that are not white.
        has_converged = state["searched_powers"][0] <= 2 * state["residual_power"]
        is_limited = state["term_count"] >= 0 or criteria.threshold >= 0
        is_single = state["is_one_bit"] and state["counts"][ANSWER] == 1
        is_final = has_converged or is_limited or is_single or state["is_done"]
        _validate_row(row, is_final, dictionary, criteria, estimates)


@jit_entry_point
def finalize_rows(
    rows: Ints, dictionary: Dictionary, criteria: Criteria, estimates: Estimates
) -> None:
    """Validate answers that were not accepted, or that needed no validation to be."""
    for row in rows:
        _validate_row(row, True, dictionary, criteria, estimates)


@jit_no_refcount
def _record_search(state: Any, coverage: Coverage, index: int, sweep_load: float) -> None:
    power = max(state["residual_power"], coverage.min_powers[index])
    max_load, is_fast = coverage.max_loads[index], coverage.is_fast
    for sign in range(2):
        if coverage.polarities[index] >> sign & 1:
            undetected = power / min(max_load, sweep_load)
            state["undetected_powers"][sign] = min(state["undetected_powers"][sign], undetected)
            # A fast search by collisions is designed for strong terms only.
            if sign or not is_fast or max_load == np.inf:
                state["searched_powers"][sign] = min(state["searched_powers"][sign], power)
    if coverage.polarities[index] & 1:
        state["has_fast_search_only"] = is_fast


@jit_allocating
def _validate_row(
    row: int, inspects: bool, dictionary: Dictionary, criteria: Criteria, estimates: Estimates
) -> None:
    state = estimates.states[row]
    if inspects and state["needs_inspection"]:
        inspect_answer(row, dictionary, criteria, estimates)
    count = state["counts"][ANSWER]
    powers, is_returned = estimates.powers[row, :count], estimates.is_returned[row, :count]
    _assign_status(criteria, state, dictionary.dim, powers, is_returned)


@jit_no_refcount
def _assign_status(
    criteria: Criteria, state: Any, dim: int, powers: Floats, is_returned: NDArray[np.bool_]
) -> None:
    count, lightest, strongest = 0, np.inf, 0.0
    for index in range(len(powers)):
        if is_returned[index]:
            count += 1
            lightest, strongest = min(lightest, powers[index]), max(strongest, powers[index])
    state["lightest_power"], state["strongest_power"] = lightest, strongest
    variance, residual_power = get_noise_variance(state, dim), state["residual_power"]
    threshold_z = criteria.detection[max(0, len(powers) - 1)]
    threshold_power, is_full = threshold_z**2 * variance, count == state["term_count"]
    # Lighter terms would not be returned, so the search need not find them.
    min_power = max(state["error_power"], max(0.0, criteria.threshold) ** 2 * strongest)
    min_power = max(min_power, lightest) if is_full else min_power

    # Are the terms real?
    evidence = state["evidence"] + KNOWN_COUNT_EVIDENCE * is_full
    is_identifiable = criteria.log_supports[len(powers)] < max(dim, evidence)
    state["is_significant"] = count > 0 and evidence > criteria.min_evidence and is_identifiable
    is_real = state["is_significant"] and lightest > threshold_power
    is_real &= len(powers) >= state["term_count"]

    # Is a term as heavy missing? Not if the residual is too small to hold one.
    is_bounded = residual_power < lightest
    quartile_z = math.sqrt(_get_quantile(powers, is_returned, 0.75 * count) / variance)
    quartile_z += QUARTILE_Z * (1 - 1 / max(1, count))
    is_complete = (
        is_bounded or _count_missing(count, quartile_z - threshold_z) < criteria.max_missing_terms
    )
    # A fast search may end before it has subtracted the terms that hide others.
    is_confirmed = is_real and lightest > CONFIRMED_RATIO**2 * threshold_power
    is_confirmed &= lightest * dim > threshold_z**2 * state["power"]
    for sign in range(2):
        undetected = min(residual_power, state["undetected_powers"][sign])
        is_needed = not sign or criteria.allows_negative
        is_complete &= undetected < lightest or not is_needed
        is_thorough = sign or is_confirmed or not state["has_fast_search_only"]
        has_converged = is_thorough and state["searched_powers"][sign] <= 2 * residual_power
        state["is_searched"][sign] = not is_needed or has_converged or undetected < min_power
    is_complete = is_full or (is_complete and count < criteria.max_terms)
    state["is_trusted"] = (is_real and is_complete) or state["is_consistent"]
    if state["is_exact"]:
        state["status"] = EXACT if count == len(powers) else APPROXIMATE
    else:
        state["status"] = (
            APPROXIMATE if state["is_trusted"] and not state["has_rival"] else UNRELIABLE
        )

    # Could another attempt do better?
    median_z = math.sqrt(_get_quantile(powers, is_returned, 0.5 * count) / variance)
    has_margin = _count_missing(count, median_z - threshold_z) < criteria.max_missing_terms
    has_margin &= evidence > SEPARATED_EVIDENCE * criteria.min_evidence
    state["is_separated"] = is_real and (is_bounded or has_margin)
    # Noise alone adds evidence in proportion to the size of the working set.
    has_weak_terms = state["hidden_evidence"] > criteria.min_evidence_gain + len(powers) / 4
    # The rest of an integer sum may be terms of weight one, each too weak to detect.
    is_unfinished = (
        criteria.checks_integer_sums and state["is_integer_sum"] and not state["is_exact"]
    )
    is_unfinished &= dim < CONFIRMED_RATIO**2 * threshold_power * state["scale"] ** 2
    state["has_hidden_terms"] = (has_weak_terms or is_unfinished) and min_power < threshold_power
    is_accepted = state["is_separated"] and state["is_searched"].all()
    is_accepted &= not (state["has_hidden_terms"] or state["needs_inspection"])
    is_resolved = residual_power <= state["rounding_power"]
    state["is_done"] |= is_accepted or is_resolved or state["is_consistent"]


@jit_no_refcount
def _count_missing(count: int, margin_z: float) -> float:
    """How many of `count` terms noise would put below a threshold `margin_z` under their mean."""
    return count * math.erfc(margin_z / math.sqrt(2)) / 2


@jit_no_refcount
def _get_quantile(powers: Floats, is_returned: NDArray[np.bool_], rank: float) -> float:
    """The power of the first returned term that follows `rank` others."""
    for index in range(len(powers)):
        rank -= is_returned[index]
        if rank < 0:
            return float(powers[index])
    return 0.0
