"""Stepwise regression: which atoms of a pool are terms.

Atoms are added for as long as they lower the residual with the sign that was proposed. Then the
weakest is removed until every one exceeds the detection threshold. The pool's last atom is the
constant.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from unbundle.estimation.criteria import Criteria
from unbundle.estimation.dictionary import (
    Dictionary,
    compute_dot,
    compute_gram,
    correlate,
    subtract_atoms,
)
from unbundle.estimation.estimates import ANSWER, WORKING_SET, compute_centered_power
from unbundle.estimation.least_squares import (
    Fit,
    add_atom,
    compute_correlation,
    compute_loss,
    create_fit,
    get_weight,
    rebase_fit,
    remove_member,
    restore_signs,
)
from unbundle.search import statistics
from unbundle.search.quantization import find_peak
from unbundle.spec.arrays import Bits, Floats
from unbundle.support.jit import jit_allocating, jit_no_refcount

MIN_RESOLVED_POWER = 1e-13
"""The smallest fraction of a vector's power that a fit can tell from its own arithmetic error."""
MAX_REFINEMENTS, MAX_PASSES, MAX_EXCHANGES = 4, 8, 2
WEIGHT_SCALE = 2.0**50
"""Weights are multiples of its inverse, so that subtracting them does not round."""

compute_evidence = jit_no_refcount(statistics.compute_evidence)


class Solution(NamedTuple):
    weights: Floats
    """(2, n): of the answer and of the working set. Zero for an atom that is no term."""
    residual_power: float
    evidence: float
    peak_evidence: float
    """Of any support that the elimination passed."""
    is_exact: bool


@jit_allocating
def select_terms(
    dictionary: Dictionary,
    criteria: Criteria,
    query: Floats,
    state: Any,
    atoms: Bits,
    signs: Floats,
    constant_count: int,
    min_count: int,
) -> Solution:
    """The answer has at least `min_count` terms. The first `constant_count` atoms are constant."""
    correlations = correlate(dictionary, atoms, query)
    fit = create_fit(compute_gram(dictionary, atoms), correlations, state["power"])
    weights, power, residual = np.zeros((2, len(atoms))), state["power"], query
    peak_evidence = -np.inf
    for _ in range(MAX_REFINEMENTS):
        floor = max(MIN_RESOLVED_POWER * power, state["rounding_power"] / 4)
        # A constant term takes precedence over the offset.
        for atom in range(constant_count):
            add_atom(fit, atom, signs[atom], floor)
        add_atom(fit, len(atoms) - 1, 0.0, floor)
        _add_atoms(fit, signs, floor, len(criteria.detection) - 1, dictionary.dim)
        if not state["centered_power"]:
            state["centered_power"] = compute_centered_power(dictionary, query)
        peak_evidence = _eliminate(
            fit, criteria, state, signs, dictionary.dim, floor, min_count, weights
        )
        residual = subtract_atoms(dictionary, query, atoms, weights[ANSWER])
        resolution, power = 1000 * MIN_RESOLVED_POWER * power, compute_dot(residual, residual)
        if not state["rounding_power"] < power < resolution:
            break
        rebase_fit(fit, weights[ANSWER], correlate(dictionary, atoms, residual), power)

    has_offset = weights[ANSWER, -1] != 0
    evidence = _get_evidence(
        criteria, state, dictionary.dim, fit.size[0] - has_offset, has_offset, power
    )
    is_exact = (
        power <= state["max_exact_power"]
        and find_peak(residual) <= state["max_exact_error"]
        and 4 * fit.size[0] <= dictionary.dim
    )
    return Solution(weights, power, evidence, max(peak_evidence, evidence), is_exact)


@jit_no_refcount
def _add_atoms(fit: Fit, signs: Floats, floor: float, max_size: int, dim: int) -> None:
    """Non-negative least squares by an active set, with each atom's sign in place of positive."""
    for index in range(MAX_PASSES):
        # Later passes add only atoms that explain more than an average dimension.
        min_gain, added_count = max(floor, fit.residual_power[0] / dim if index else 0.0), 0
        for atom in range(len(signs)):
            if get_weight(fit, atom) or fit.size[0] >= max_size:
                continue
            if add_atom(fit, atom, signs[atom], min_gain):
                added_count += 1
                restore_signs(fit, signs)
        if not added_count:
            return


@jit_no_refcount
def _add_best_atom(fit: Fit, signs: Floats, floor: float) -> bool:
    best, best_gain = -1, 0.0
    for atom in range(len(signs)):
        correlation = compute_correlation(fit, atom)
        gain = correlation**2 / fit.gram[atom, atom]
        if gain > best_gain and correlation * signs[atom] >= 0 and not get_weight(fit, atom):
            best, best_gain = atom, gain
    is_added = best >= 0 and add_atom(fit, best, signs[best], floor)
    restore_signs(fit, signs)
    return is_added


@jit_no_refcount
def _eliminate(
    fit: Fit,
    criteria: Criteria,
    state: Any,
    signs: Floats,
    dim: int,
    floor: float,
    min_count: int,
    weights: Floats,
) -> float:
    """Backward elimination, into `weights`. Return the highest evidence that it passed."""
    peak_evidence, has_working_set, exchange_count = -np.inf, False, 0
    while True:
        has_offset = _update_offset(fit, criteria.offset_z**2, dim, floor)
        count, power = fit.size[0] - has_offset, max(fit.residual_power[0], floor)
        if not count:
            break
        slot, loss, required_z = _find_weakest(fit, criteria, count)
        z_squared = (dim - count) * math.log1p(loss / power)
        is_perfect = power <= max(floor, state["rounding_power"])
        # More terms than the elements can identify fit any query, unless they fit perfectly.
        is_identifiable = is_perfect or criteria.log_supports[count] < dim
        is_significant = z_squared > required_z**2 and power + loss > state["rounding_power"]
        if is_identifiable:
            evidence = _get_evidence(criteria, state, dim, count, has_offset, power)
            peak_evidence = max(peak_evidence, evidence)
        is_required = count <= min_count and not is_perfect
        if count <= criteria.max_terms and (is_required or (is_significant and is_identifiable)):
            # Weak terms are easily lost among chance ones, so the best that is left gets a chance.
            exchange_count += 1
            if (
                is_significant
                or exchange_count > MAX_EXCHANGES
                or not _add_best_atom(fit, signs, floor)
            ):
                break
            continue
        is_plausible = z_squared > criteria.working[count] ** 2 and 2 * count <= dim
        if is_plausible and not (has_working_set or is_perfect):
            has_working_set = True
            _copy_weights(fit, weights[WORKING_SET])
        remove_member(fit, slot)
        restore_signs(fit, signs)
    _copy_weights(fit, weights[ANSWER])
    if not has_working_set:
        _copy_weights(fit, weights[WORKING_SET])
    return peak_evidence


@jit_no_refcount
def _find_weakest(fit: Fit, criteria: Criteria, count: int) -> tuple[int, float, float]:
    """Return the slot of the term that is furthest below its threshold, its loss, and that."""
    negative_count, constant = 0, len(fit.gram) - 1
    for slot in range(0 if criteria.is_signed else fit.size[0]):
        negative_count += fit.members[slot] != constant and get_weight(fit, fit.members[slot]) < 0
    weakest, weakest_loss, weakest_z = -1, np.inf, 1.0
    for slot in range(fit.size[0]):
        # Unless the user expects them, negative terms get no support from the positive ones.
        is_unexpected = negative_count > 0 and get_weight(fit, fit.members[slot]) < 0
        z = criteria.detection[(negative_count if is_unexpected else count) - 1]
        loss = compute_loss(fit, slot)
        if fit.members[slot] != constant and loss * weakest_z**2 <= weakest_loss * z**2:
            weakest, weakest_loss, weakest_z = slot, loss, z
    return weakest, weakest_loss, weakest_z


@jit_no_refcount
def _update_offset(fit: Fit, min_z_squared: float, dim: int, floor: float) -> bool:
    """Keep the constant in the fit exactly if it is significant, and return whether it is."""
    constant, ratio = len(fit.gram) - 1, math.expm1(min_z_squared / (dim - fit.size[0]))
    for slot in range(fit.size[0]):
        if fit.members[slot] == constant:
            if compute_loss(fit, slot) > ratio * max(fit.residual_power[0], floor):
                return True
            remove_member(fit, slot)
            return False
    min_gain = ratio * max(fit.residual_power[0] / (1 + ratio), floor)
    return add_atom(fit, constant, 0.0, min_gain)


@jit_no_refcount
def _get_evidence(
    criteria: Criteria, state: Any, dim: int, count: int, has_offset: bool, power: float
) -> float:
    total = state["centered_power"] if has_offset and state["centered_power"] else state["power"]
    ratio = max(1.0, total / max(power, state["rounding_power"]))
    return compute_evidence(dim, count, ratio, criteria.log_supports[count])


@jit_no_refcount
def _copy_weights(fit: Fit, out: Floats) -> None:
    for atom in range(len(out)):
        out[atom] = np.rint(get_weight(fit, atom) * WEIGHT_SCALE) / WEIGHT_SCALE
