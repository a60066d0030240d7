"""The tests on an answer's residual: which terms are returned, and whether any has a rival."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.estimation.criteria import Criteria, has_filter
from unbundle.estimation.crosstalk import has_crosstalk
from unbundle.estimation.dictionary import (
    REAL,
    Dictionary,
    build_atoms,
    compute_dot,
    compute_overlap,
    correlate,
    subtract_atom,
    subtract_atoms,
)
from unbundle.estimation.estimates import (
    ANSWER,
    CONFIRMED_RATIO,
    Estimates,
    get_noise_variance,
    load_support,
)
from unbundle.estimation.neighbors import has_rival
from unbundle.estimation.nonlinearity import (
    count_intermodulation_terms,
    drop_gain_errors,
    remove_nonlinearity,
)
from unbundle.estimation.one_bit import has_no_second_term
from unbundle.estimation.outliers import drop_outlier_fits
from unbundle.search.options import UNKNOWN
from unbundle.spec.arrays import Bits, Floats, Ints
from unbundle.support.jit import jit_allocating, jit_no_refcount


class Answer(NamedTuple):
    terms: Ints
    weights: Floats
    powers: Floats
    atoms: Bits
    residual: Floats


@jit_allocating
def inspect_answer(
    row: int, dictionary: Dictionary, criteria: Criteria, estimates: Estimates
) -> None:
    state, query = estimates.states[row], estimates.queries[row]
    terms, weights = load_support(estimates, row, ANSWER)
    powers = estimates.powers[row, : len(terms)]
    is_returned = estimates.is_returned[row, : len(terms)]
    state["needs_inspection"] = False
    if criteria.refines_one_bit and has_no_second_term(criteria, state, query, weights):
        state["searched_powers"][:] = state["undetected_powers"][:] = 0

    # The user's `terms` or `threshold` takes the place of the tests for errors.
    is_default = state["term_count"] == UNKNOWN and criteria.threshold < 0
    is_perfect = state["is_exact"] or state["residual_power"] <= state["rounding_power"]
    suspects = _find_suspects(criteria, state, weights, powers, is_default, is_perfect)
    tests_gain = dictionary.binding == REAL and is_default and criteria.detects_nonlinearity
    tests_rivals = criteria.has_phases or criteria.coherences.any()
    has_tests = len(suspects) > 0 or (not is_perfect and (tests_gain or tests_rivals))
    if not (has_tests or has_filter(criteria, state)):
        return
    atoms = build_atoms(dictionary, terms)
    residual = subtract_atoms(dictionary, query, atoms, weights)
    if len(suspects):
        answer = Answer(terms, weights, powers, atoms, residual)
        _drop_errors(dictionary, criteria, state, query, answer, suspects, is_returned)
        if state["term_count"] == UNKNOWN and not (is_perfect or criteria.is_signed):
            _drop_marginal_negatives(criteria, state, weights, powers, is_returned)
    if tests_gain and not is_perfect:
        drop_gain_errors(dictionary, criteria, query, atoms, weights, residual, is_returned)
        drop_outlier_fits(dictionary, criteria, atoms, weights, residual, is_returned)
    _apply_filters(criteria, state["term_count"], terms, weights, is_returned)

    state["has_rival"] = not is_perfect and (
        has_rival(dictionary, criteria, terms, weights, is_returned, atoms, residual)
        or _has_phase_error(dictionary, criteria, query, powers, is_returned, atoms, residual)
    )
    state["has_negative_terms"] = False
    for index in range(len(terms)):
        state["has_negative_terms"] |= is_returned[index] and weights[index] < 0
        if not is_returned[index]:
            subtract_atom(dictionary, residual, atoms[index], -weights[index])
    state["unreturned_power"] = compute_dot(residual, residual)


@jit_allocating
def _find_suspects(
    criteria: Criteria,
    state: Any,
    weights: Floats,
    powers: Floats,
    is_default: bool,
    is_perfect: bool,
) -> Ints:
    """Return the terms that errors could have made, from the weakest to the strongest.

    They are those of low weight or of the rarer sign. Unless `is_default`, they are only negative
    terms that the user did not ask for.
    """
    balance = low_power = 0.0
    for index in range(len(powers)):
        balance += np.sign(weights[index]) * powers[index]
        low_power = max(low_power, criteria.low_weight**2 * powers[index])
    suspects, count = np.empty(len(powers), np.int64), 0
    for index in range(len(powers) - 1, -1, -1):
        is_rare = weights[index] * balance < 0 and (is_default or not criteria.is_signed)
        if is_rare or (is_default and powers[index] < low_power):
            suspects[count], count = index, count + 1
    if is_perfect:
        # Only the sign, clip or tanh of three equal terms is exact: those minus their product.
        is_triple = len(powers) == 4 and count == 1 and weights[0] * state["scale"] % 1 != 0
        count *= is_triple and abs(weights[0]) - abs(weights[2]) <= state["max_exact_error"]
    return suspects[:count]


@jit_allocating
def _drop_errors(
    dictionary: Dictionary,
    criteria: Criteria,
    state: Any,
    query: Floats,
    answer: Answer,
    suspects: Ints,
    is_returned: NDArray[np.bool_],
) -> None:
    """Drop the `suspects` that a nonlinearity or cross-talk made."""
    terms, weights, powers, atoms, residual = answer
    low_power, dropped_count = criteria.low_weight**2 * powers.max(), 0
    is_nonlinear, rest = remove_nonlinearity(query, residual, criteria)
    is_nonlinear &= not state["is_exact"]
    # An intermodulation term can take up the whole residual. It then has the rarer sign.
    has_heavy_suspect = state["is_exact"] or powers[suspects[-1]] >= low_power
    if criteria.detects_nonlinearity and (is_nonlinear or has_heavy_suspect):
        arguments = query, atoms, weights, powers, suspects, residual, is_nonlinear
        dropped_count = count_intermodulation_terms(dictionary, *arguments)
    for index in suspects[:dropped_count]:
        is_returned[index], state["error_power"] = False, min(low_power, powers[index])
    # A term is cross-talk only if errors of the residual's size could have made it.
    max_power = min(low_power, criteria.error_bound**2 * compute_dot(rest, rest))
    may_be_crosstalk = dropped_count < len(suspects) and powers[suspects[dropped_count]] < max_power
    may_be_crosstalk &= not state["is_integer_sum"]
    if may_be_crosstalk and has_crosstalk(
        dictionary, criteria, terms, weights, powers, low_power, rest
    ):
        for index in suspects:
            is_returned[index] &= powers[index] >= max_power
        state["error_power"] = max_power


@jit_no_refcount
def _drop_marginal_negatives(
    criteria: Criteria, state: Any, weights: Floats, powers: Floats, is_returned: NDArray[np.bool_]
) -> None:
    """Without `signed`, a query has negative terms only if one of them is heavy or confirmed."""
    confirmed = (CONFIRMED_RATIO * criteria.detection[1]) ** 2
    confirmed *= get_noise_variance(state, criteria.dim)
    min_power = min(confirmed, criteria.low_weight**2 * powers.max())
    for index in range(len(powers)):
        if is_returned[index] and weights[index] < 0 and powers[index] >= min_power:
            return
    for index in range(len(powers)):
        is_returned[index] &= weights[index] > 0


@jit_no_refcount
def _apply_filters(
    criteria: Criteria,
    term_count: int,
    terms: Ints,
    weights: Floats,
    is_returned: NDArray[np.bool_],
) -> None:
    """The user's `terms`, `threshold` and `one_per`."""
    count, strongest, factor = 0, 0.0, criteria.one_per
    for index in range(len(terms)):
        strongest = strongest or abs(weights[index]) * is_returned[index]
        is_returned[index] &= count != term_count
        is_returned[index] &= abs(weights[index]) >= criteria.threshold * strongest * (1 - 1e-9)
        for other in range(index if factor >= 0 else 0):
            if is_returned[other] and terms[other, factor] == terms[index, factor]:
                is_returned[index] = False
        count += is_returned[index]


@jit_allocating
def _has_phase_error(
    dictionary: Dictionary,
    criteria: Criteria,
    query: Floats,
    powers: Floats,
    is_returned: NDArray[np.bool_],
    atoms: Bits,
    residual: Floats,
) -> bool:
    """Whether a term's weight is far from real. A term at a right angle would then be missing."""
    if not criteria.has_phases:
        return False
    rotated, lightest = np.empty(len(residual)), np.inf
    for i in range(0, len(residual), 2):
        rotated[i], rotated[i + 1] = residual[i + 1], -residual[i]
    for index in range(len(powers)):
        lightest = min(lightest, powers[index] if is_returned[index] else np.inf)
    chance = criteria.detection[1] ** 2 * compute_dot(residual, residual) / dictionary.dim
    limit = math.sqrt(max(chance, criteria.low_weight**2 * lightest))
    if np.ptp(query[::2] ** 2 + query[1::2] ** 2) < 1e-3 * (query[0] ** 2 + query[1] ** 2):
        limit *= 2  # Rounding each element to one of a few phasors can rotate every term.
    for index, dot in enumerate(correlate(dictionary, atoms[:-1], rotated)):
        norm = math.sqrt(compute_overlap(dictionary, atoms[index], atoms[index]))
        if is_returned[index] and abs(dot) > limit * norm:
            return True
    return False
