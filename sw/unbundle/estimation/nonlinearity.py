"""Queries that are a monotone function of a sum, such as its sign, clip or tanh.

The function adds *intermodulation terms*: products of the true terms, which may be products of the
codebooks too. A sum predicts the query through the function without them.
"""

import math

import numpy as np
from numpy.typing import NDArray

from unbundle.estimation.criteria import Criteria
from unbundle.estimation.dictionary import Dictionary, compute_dot, subtract_atom
from unbundle.search.quantization import find_peak
from unbundle.spec.arrays import Bits, Floats, Ints
from unbundle.support.jit import jit_allocating

BIN_COUNT = 24
"""On each side of the first element. The sum spans between half of them and all."""


@jit_allocating
def _fit_link(query: Floats, residual: Floats) -> tuple[Floats, int, bool]:
    """Fit `residual` by a piecewise constant function of the fitted sum, `query - residual`.

    Return what is left of it, the number of pieces, and whether the query is monotone in the sum
    within noise.
    """
    rest, bins = query - residual, np.empty(len(query), np.uint8)
    peak, totals = find_peak(rest - rest[0]) or 1.0, np.zeros((3, 2 * BIN_COUNT + 1))
    for i in range(len(query)):
        bins[i] = np.uint8((rest[i] - rest[0]) * (BIN_COUNT / peak) + BIN_COUNT + 0.5)
    for i in range(len(query)):
        totals[0, bins[i]] += 1
        totals[1, bins[i]] += residual[i]
        totals[2, bins[i]] += query[i]
    for index in range(totals.shape[1]):
        for moment in 1, 2:
            totals[moment, index] /= max(1.0, totals[0, index])
    for i in range(len(query)):
        rest[i] = residual[i] - totals[1, bins[i]]
    tolerance = 5 * math.sqrt(compute_dot(rest, rest) / len(query)) + 1e-6 * peak
    bound, piece_count, is_monotone = -np.inf, 0, True
    for index in range(totals.shape[1]):
        if totals[0, index]:
            error = tolerance / math.sqrt(totals[0, index])
            is_monotone &= totals[2, index] + error >= bound
            bound, piece_count = max(bound, totals[2, index] - error), piece_count + 1
    return rest, piece_count, is_monotone


@jit_allocating
def remove_nonlinearity(query: Floats, residual: Floats, criteria: Criteria) -> tuple[bool, Floats]:
    """Return whether `residual` is a function of the fitted sum, and what is left without that."""
    rest, piece_count, _ = _fit_link(query, residual)
    power = compute_dot(rest, rest)
    explained = (compute_dot(residual, residual) - power) * (criteria.dim - piece_count)
    is_nonlinear = explained > power * (
        piece_count + 2 * criteria.structure_z * math.sqrt(2 * piece_count)
    )
    return is_nonlinear, rest if is_nonlinear else residual


@jit_allocating
def count_intermodulation_terms(
    dictionary: Dictionary,
    query: Floats,
    atoms: Bits,
    weights: Floats,
    powers: Floats,
    suspects: Ints,
    residual: Floats,
    is_nonlinear: bool,
) -> int:
    """How many of the first `suspects` a function of the other terms' sum explains.

    Omitting a true term adds its whole power to what that function leaves, and omitting an
    intermodulation term adds none. The test is halfway between. Unless the residual shows that the
    query `is_nonlinear`, the function must be monotone.
    """
    rest, dropped_power = residual.copy(), 0.0
    unexplained = _fit_link(query, rest)[0]
    lowest, best_count = compute_dot(unexplained, unexplained), 0
    for index, term in enumerate(suspects):
        subtract_atom(dictionary, rest, atoms[term], -weights[term])
        dropped_power += powers[term]
        unexplained, _, is_monotone = _fit_link(query, rest)
        cost = compute_dot(unexplained, unexplained) - dropped_power / 2
        if cost < lowest and (is_monotone or is_nonlinear):
            lowest, best_count = cost, index + 1
    return best_count


@jit_allocating
def drop_gain_errors(
    dictionary: Dictionary,
    criteria: Criteria,
    query: Floats,
    atoms: Bits,
    weights: Floats,
    residual: Floats,
    is_returned: NDArray[np.bool_],
) -> None:
    """Drop the terms that fit the query's largest elements and spoil the fit of the others.

    A product of real codewords has most of its power in a few elements. Errors in proportion to
    the query lie there too, so other products can fit them.
    """
    precisions = 1 / ((query - residual) ** 2 + compute_dot(query, query) / len(query) / 100)
    rest, lowest, kept_count = residual.copy(), np.inf, len(is_returned)
    margin = math.exp(-2 * criteria.min_evidence / dictionary.dim)
    for count in range(len(is_returned), 0, -1):
        power = 0.0
        for i in range(len(query)):
            power += precisions[i] * rest[i] ** 2
        if power < lowest:
            lowest, kept_count = power * (margin if lowest == np.inf else 1), count
        subtract_atom(dictionary, rest, atoms[count - 1], -weights[count - 1])
    is_returned[kept_count:] = False
