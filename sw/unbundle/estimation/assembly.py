"""The `Result` of a block's estimates, in the scale of its queries."""

import math

import numpy as np
from numpy.typing import NDArray

from unbundle.estimation.estimates import ANSWER, EPSILON, Estimates
from unbundle.results.fields import STATUSES
from unbundle.results.result import Result
from unbundle.search.quantization import ARITHMETIC_ERROR
from unbundle.spec.arrays import Floats, Ints
from unbundle.support.jit import jit_entry_point, jit_no_refcount
from unbundle.vsa.codebooks import Codebooks

STATUS_NAMES = np.array(STATUSES)


def assemble_result(books: Codebooks, dim: int, estimates: Estimates, setup_cycles: int) -> Result:
    indices, weights, scores, integers, floats = _gather_fields(estimates, dim)
    counts, statuses, cycles, iterations = integers
    total = int(cycles.sum()) + setup_cycles
    if books.scale != 1:  # The division's own rounding must not spoil a whole number.
        weights /= books.scale
        weights = np.where(np.isclose(weights, weights.round(), 1e-14, 0), weights.round(), weights)
    names, (explained, offsets) = STATUS_NAMES.take(statuses), floats
    return Result(
        books,
        indices,
        weights,
        counts,
        names,
        cycles,
        iterations,
        total,
        explained,
        scores,
        offsets,
    )


@jit_entry_point
def _gather_fields(
    estimates: Estimates, dim: int
) -> tuple[NDArray[np.int32], Floats, Floats, Ints, Floats]:
    """Return indices, weights, scores, (counts, statuses, cycles, iterations) and the floats."""
    row_count, factor_count, width = len(estimates.states), estimates.terms.shape[3], 0
    integers, floats = np.zeros((4, row_count), np.int64), np.empty((2, row_count))
    for row in range(row_count):
        for index in range(estimates.states[row]["counts"][ANSWER]):
            integers[0, row] += estimates.is_returned[row, index]
        width = max(width, integers[0, row])
    indices = np.full((row_count, width, factor_count), -1, np.int32)
    weights, scores = np.zeros((row_count, width)), np.zeros((row_count, width))
    for row in range(row_count):
        state, slot = estimates.states[row], 0
        residual_power = state["unreturned_power"] + state["outlier_power"]
        offset = state["offsets"][ANSWER]
        variance = max(residual_power, state["rounding_power"] / 4) / (dim - integers[0, row])
        for index in range(state["counts"][ANSWER]):
            if estimates.is_returned[row, index]:
                weights[row, slot] = _unscale(estimates.weights[ANSWER, row, index], state["scale"])
                scores[row, slot] = math.sqrt(estimates.powers[row, index] / variance)
                for factor in range(factor_count):
                    indices[row, slot, factor] = estimates.terms[ANSWER, row, index, factor]
                slot += 1
        integers[1, row], integers[2, row] = state["status"], state["cycles"]
        integers[3, row] = state["iterations"]
        power = state["outlier_power"] + (state["centered_power"] if offset else state["power"])
        is_explained = residual_power <= state["rounding_power"]
        floats[0, row] = 1.0 if is_explained else max(0.0, 1 - residual_power / power)
        floats[1, row] = _unscale(offset, state["scale"])
    return indices, weights, scores, integers, floats


@jit_no_refcount
def _unscale(weight: float, scale: float) -> float:
    """A value that is a whole number within arithmetic error becomes that number."""
    value = weight * scale
    rounded = float(np.rint(value))
    tolerance = max(ARITHMETIC_ERROR * abs(value), 4 * EPSILON * scale)
    return rounded if abs(value - rounded) <= tolerance else value
