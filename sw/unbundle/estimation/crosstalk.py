"""Terms that are only errors of the network that made the query.

White noise favors no product, so the detection threshold rejects it. A network's errors lie along
the neighbors of its true terms and pass that threshold. They also show in the residual, which then
correlates with those neighbors more than white noise would.
"""

import math

import numpy as np
from numpy.typing import NDArray

from unbundle.estimation.criteria import Criteria
from unbundle.estimation.dictionary import Dictionary, compute_dot
from unbundle.estimation.neighbors import scan_neighbors
from unbundle.spec.arrays import Floats, Ints
from unbundle.support.jit import jit_allocating, jit_no_refcount

MIN_NEIGHBORS, MAX_NEIGHBORS = 16, 512
EARLY_MARGIN = 1.5
"""By which a statistic must exceed its threshold to end the test before `MAX_NEIGHBORS`."""
ADJACENT_Z = 0.6
"""The evidence of a low-weight term that shares half its codewords with a strong one."""


@jit_allocating
def has_crosstalk(
    dictionary: Dictionary,
    criteria: Criteria,
    terms: Ints,
    weights: Floats,
    powers: Floats,
    low_power: float,
    residual: Floats,
) -> bool:
    """Whether the residual has excess power along the terms' neighbors.

    True terms below the threshold add only positive power, so the negative half always counts.
    The total counts if the weights have a gap below `low_power`, which such terms would fill.
    """
    # One large correlation may be a true term, so each is capped.
    cap, count, power, negative_power = criteria.detection[1] ** 2 / 2, 0.0, 0.0, 0.0
    total_limit, heaviest = criteria.structure_z + ADJACENT_Z, 0.0
    for own in range(len(terms)):
        if powers[own] < low_power:
            distance = _find_distance_to_strong(terms, powers, low_power, own)
            total_limit -= ADJACENT_Z * (2 * distance <= terms.shape[1])
            heaviest = max(heaviest, powers[own])
            if weights[own] < 0 and distance == 1:  # It would be in the residual if not fitted.
                count, negative_power = count + 1, negative_power + cap
    has_gap = heaviest < criteria.low_weight**2 * low_power or criteria.is_signed
    total_limit = max(criteria.structure_z / 2, total_limit) if has_gap else np.inf
    negative_limit = np.inf if criteria.is_signed else criteria.structure_z

    variance = compute_dot(residual, residual) / (dictionary.dim - len(terms))
    is_new, margin = np.empty(MAX_NEIGHBORS, np.bool_), -np.inf
    for line in range(terms.size):
        own, factor = divmod(line, terms.shape[1])
        if not _mark_new_neighbors(terms, own, factor, is_new):
            continue
        dots = scan_neighbors(dictionary, terms[own], factor, residual, MAX_NEIGHBORS)[0]
        for index, dot in enumerate(dots):
            weight = is_new[index] / criteria.redundancies[factor]
            count += weight
            power += weight * min(2 * cap, dot**2 / variance)
            negative_power += weight * min(cap, min(dot, 0.0) ** 2 / variance)
        if count:
            # The mean and the deviation of each sum under white noise are those of chi-squared.
            margin = max(
                (power - count) / math.sqrt(2 * count) - total_limit,
                (negative_power - count / 2) / math.sqrt(1.25 * count) - negative_limit,
            )
        is_futile = not has_gap and count > 6 * MIN_NEIGHBORS and margin < -2 * EARLY_MARGIN
        if (
            count >= MAX_NEIGHBORS
            or is_futile
            or (count >= MIN_NEIGHBORS and margin > EARLY_MARGIN)
        ):
            break
    return margin > 0


@jit_no_refcount
def _find_distance_to_strong(terms: Ints, powers: Floats, low_power: float, own: int) -> int:
    distance = terms.shape[1]
    for other in range(len(terms)):
        if powers[other] >= low_power:
            distance = min(distance, _count_differences(terms[own], terms[other]))
    return distance


@jit_no_refcount
def _mark_new_neighbors(terms: Ints, own: int, factor: int, is_new: NDArray[np.bool_]) -> bool:
    """Mark the codewords of `factor` that make neither a term nor an earlier term's neighbor.

    Return False if an earlier term has all the same neighbors.
    """
    is_new[:] = True
    for other in range(len(terms)):
        index = terms[other, factor]
        elsewhere = _count_differences(terms[own], terms[other]) - (index != terms[own, factor])
        if other < own and not elsewhere:
            return False
        if index < len(is_new) and elsewhere <= (other < own):
            is_new[index] = False
    return True


@jit_no_refcount
def _count_differences(a: Ints, b: Ints) -> int:
    count = 0
    for factor in range(len(a)):
        count += a[factor] != b[factor]
    return count
