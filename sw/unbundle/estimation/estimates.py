"""The arrays that hold a block of queries and the best answer to each."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.estimation.dictionary import (
    XOR,
    Dictionary,
    build_atoms,
    compute_dot,
    correlate,
    subtract_atoms,
)
from unbundle.search.attempts import Base
from unbundle.search.quantization import ARITHMETIC_ERROR, find_peak
from unbundle.spec.arrays import Floats, Ints, Records
from unbundle.support.jit import jit_allocating, jit_entry_point, jit_no_refcount
from unbundle.support.parallel import run_over_rows

EPSILON = 2.0**-52
FIT_ERROR = 32 * EPSILON
"""The RMS that a fit in float64 leaves of an exact sum."""
ROUNDING_RMS = 0.45
"""Of epsilon times an element. Rounding leaves about 0.2, and a term of one ulp over 0.5."""
MAX_ACCUMULATOR_EPSILON, ACCUMULATED_ROUNDINGS = 2.0**-9, 8.0
"""A query in a finer dtype may have been summed in it, which multiplies the rounding error."""


class Status(IntEnum):
    """Indexes `results.fields.STATUSES`."""

    EXACT = 0
    APPROXIMATE = 1
    UNRELIABLE = 2


EXACT, APPROXIMATE, UNRELIABLE = map(int, Status)
ANSWER, WORKING_SET = 0, 1
"""Indices of a query's two supports. The working set also holds terms below the threshold."""
CONFIRMED_RATIO = 1.6
"""A term at this multiple of the detection threshold is real, whatever else the query holds."""

STATE = np.dtype(
    [
        # The query. Powers are sums of squares, in units of `scale`.
        ("scale", np.float64),  # a power of two, so that dividing by it changes no digit
        ("power", np.float64),
        ("centered_power", np.float64),  # without the constant
        ("rounding_power", np.float64),  # of a residual that can hold nothing but rounding
        ("max_exact_power", np.float64),
        ("max_exact_error", np.float64),  # in any one element
        ("outlier_power", np.float64),  # of the elements that were removed from it
        ("term_count", np.int64),  # the user's `terms`
        ("is_one_bit", np.bool_),  # all nonzero elements have one magnitude
        ("is_integer_sum", np.bool_),  # the elements are other integers of one parity
        # Estimation
        ("counts", np.int64, (2,)),
        ("offsets", np.float64, (2,)),
        ("residual_power", np.float64),
        ("evidence", np.float64),
        ("peak_evidence", np.float64),  # of any support that has been seen
        ("hidden_evidence", np.float64),  # that terms below the threshold would add
        ("is_exact", np.bool_),
        ("stall_count", np.int64),  # consecutive fits that made no progress
        # The searches so far, for positive and for negative terms
        ("searched_powers", np.float64, (2,)),  # the residual's, when a search last converged
        ("undetected_powers", np.float64, (2,)),  # of the heaviest term that they could miss
        ("has_fast_search_only", np.bool_),
        ("cycles", np.int64),
        ("iterations", np.int64),
        # Inspection
        ("needs_inspection", np.bool_),
        ("error_power", np.float64),  # lighter terms were dropped as errors
        ("unreturned_power", np.float64),  # the residual of the returned terms
        ("has_rival", np.bool_),
        ("has_negative_terms", np.bool_),
        ("is_consistent", np.bool_),  # with every sign of a one-bit query
        # Validation, of the returned terms
        ("lightest_power", np.float64),
        ("strongest_power", np.float64),
        ("is_significant", np.bool_),  # together they are no accident
        ("is_separated", np.bool_),  # most are well above the detection threshold
        ("is_searched", np.int8, (2,)),  # no further term of that sign could be returned
        ("has_hidden_terms", np.bool_),
        ("is_trusted", np.bool_),
        ("status", np.int64),
        ("is_done", np.bool_),
    ],
    align=True,
)


class Estimates(NamedTuple):
    """For B queries of F factors, with room for K terms each."""

    queries: Floats
    """(B, coordinates): divided by each row's `scale`."""
    states: Records
    """(B,) of `STATE`."""
    terms: NDArray[np.int32]
    """(2, B, K, F), by decreasing weight."""
    weights: Floats
    """(2, B, K)"""
    powers: Floats
    """(B, K): of each term of the answer, times its weight squared."""
    is_returned: NDArray[np.bool_]
    """(B, K)"""

    def reserve(self, width: int) -> Estimates:
        """Return these estimates with room for at least `width` terms."""
        _, row_count, old_width, factor_count = self.terms.shape
        if width <= old_width:
            return self
        wider = Estimates(self.queries, self.states, *_allocate(row_count, width, factor_count))
        if old_width:
            wider.terms[:, :, :old_width] = self.terms
            for new, old in zip(wider[3:], self[3:], strict=True):
                new[..., :old_width] = old
        return wider


def create_estimates(
    dictionary: Dictionary, queries: Floats, precisions: Floats, term_counts: Ints, threads: int
) -> Estimates:
    """`queries` is scaled in place. `precisions` is as `vsa.precision.get_precisions` returns."""
    states = np.zeros(len(queries), STATE)
    arguments = dictionary, queries, precisions, term_counts, states
    run_over_rows(_initialize_rows, len(queries), threads, *arguments)
    return Estimates(queries, states, *_allocate(len(queries), 0, len(dictionary.sizes)))


def _allocate(row_count: int, width: int, factor_count: int) -> tuple[Any, Any, Any, Any]:
    shape = row_count, width
    return (
        np.empty((2, *shape, factor_count), np.int32),
        np.empty((2, *shape)),
        np.empty(shape),
        np.empty(shape, bool),
    )


@jit_entry_point
def _initialize_rows(
    first: int,
    last: int,
    dictionary: Dictionary,
    queries: Floats,
    precisions: Floats,
    term_counts: Ints,
    states: Records,
) -> None:
    for row in range(first, last):
        query, state = queries[row], states[row]
        epsilon, smallest, peak = precisions[row, 0], precisions[row, 1], find_peak(query)
        scale = math.ldexp(1.0, math.frexp(peak)[1] - 1)
        for i in range(len(query)):
            query[i] /= scale
        power = compute_dot(query, query)
        rms = math.sqrt(power / dictionary.dim)
        rounding = max(
            ROUNDING_RMS * max(max(epsilon, EPSILON) * rms, smallest / scale),
            FIT_ERROR if epsilon else min(FIT_ERROR, 0.25 / scale),  # integers hold a weight of 1
        )
        accumulation = ACCUMULATED_ROUNDINGS if 0 < epsilon < MAX_ACCUMULATOR_EPSILON else 1.0
        state["scale"], state["power"], state["residual_power"] = scale, power, power
        state["rounding_power"] = dictionary.dim * rounding**2
        state["max_exact_power"] = state["rounding_power"] * accumulation**2
        state["max_exact_error"] = max(max(2 * epsilon, ARITHMETIC_ERROR) * peak, smallest) / scale
        state["term_count"], state["unreturned_power"] = term_counts[row], power
        state["evidence"] = state["peak_evidence"] = -np.inf
        state["status"], state["lightest_power"] = UNRELIABLE, np.inf
        if dictionary.binding == XOR:
            _classify_values(query, peak / scale, state)
        for sign in range(2):
            state["searched_powers"][sign] = state["undetected_powers"][sign] = np.inf


@jit_no_refcount
def _classify_values(query: Floats, peak: float, state: Any) -> None:
    """Each element of a clean sum with integer weights has the parity of their total."""
    other_magnitudes = other_parities = 0
    for i in range(len(query)):
        half_step = (query[i] - query[0]) * state["scale"] / 2
        other_parities += half_step != np.rint(half_step)
        other_magnitudes += (query[i] != 0) & (abs(query[i]) != peak)
    state["is_one_bit"] = not other_magnitudes
    state["is_integer_sum"] = other_magnitudes and not other_parities and state["scale"] < 2.0**52


@jit_allocating
def compute_centered_power(dictionary: Dictionary, query: Floats) -> float:
    """The power of a query without its best constant."""
    constant = dictionary.constant.reshape(1, -1)
    ones = subtract_atoms(dictionary, np.zeros(len(query)), constant, np.full(1, -1.0))
    mean = correlate(dictionary, constant, query)[0] / compute_dot(ones, ones)
    centered = subtract_atoms(dictionary, query, constant, np.full(1, mean))
    return compute_dot(centered, centered)


@jit_allocating
def load_support(estimates: Estimates, row: int, support: int) -> tuple[Ints, Floats]:
    """Return the (K, F) terms, and their K weights followed by the offset."""
    state = estimates.states[row]
    count = state["counts"][support]
    terms, weights = np.empty((count, estimates.terms.shape[3]), np.int64), np.empty(count + 1)
    for index in range(count):
        weights[index] = estimates.weights[support, row, index]
        for factor in range(terms.shape[1]):
            terms[index, factor] = estimates.terms[support, row, index, factor]
    weights[count] = state["offsets"][support]
    return terms, weights


@jit_allocating
def load_base(
    estimates: Estimates, row: int, base: int, dim: int, detection: Floats
) -> tuple[Ints, Floats]:
    """Like `load_support`, for a `Base`. The terms that it leaves out have weight zero."""
    support = WORKING_SET if base == Base.WORKING_SET.value else ANSWER
    terms, weights = load_support(estimates, row, support)
    variance = get_noise_variance(estimates.states[row], dim)
    for index in range(len(terms) if base <= Base.CONFIRMED.value else 0):
        is_confirmed = (
            estimates.powers[row, index] > variance * (CONFIRMED_RATIO * detection[1]) ** 2
        )
        weights[index] *= is_confirmed and base == Base.CONFIRMED.value
    return terms, weights


@jit_no_refcount
def get_noise_variance(state: Any, dim: int) -> float:
    power = max(state["residual_power"], state["rounding_power"] / 4)
    return float(power / max(1, dim - state["counts"][ANSWER]))


@jit_entry_point
def compute_residuals(
    rows: Ints, base: int, dictionary: Dictionary, detection: Floats, estimates: Estimates
) -> tuple[Floats, Floats]:
    """Return each row's query minus its `Base`, and the power of that."""
    residuals, powers = np.empty((len(rows), estimates.queries.shape[1])), np.empty(len(rows))
    for index, row in enumerate(rows):
        terms, weights = load_base(estimates, row, base, dictionary.dim, detection)
        atoms = build_atoms(dictionary, terms)
        residual = subtract_atoms(dictionary, estimates.queries[row], atoms, weights)
        for i in range(len(residual)):
            residuals[index, i] = residual[i]
        powers[index] = compute_dot(residual, residual)
    return residuals, powers


@jit_allocating
def sort_by_magnitude(values: Floats) -> Ints:
    """The indices of the nonzero values, largest first. Values within rounding keep their order."""
    order, count = np.empty(len(values), np.int64), 0
    for index in range(len(values)):
        if values[index]:
            slot, magnitude = count, abs(values[index]) * (1 - 1e-9)
            while slot and abs(values[order[slot - 1]]) < magnitude:
                order[slot], slot = order[slot - 1], slot - 1
            order[slot], count = index, count + 1
    return order[:count]
