"""Single huge elements, such as a sensor's error code. Least squares counts them as noise."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbundle.estimation.criteria import Criteria
from unbundle.estimation.dictionary import Dictionary, compute_dot, subtract_atom
from unbundle.spec.arrays import Bits, Floats, Ints
from unbundle.support.jit import jit_allocating

MIN_POWER_FRACTION = 0.25
"""A trusted answer stands unless one element holds this much of its query's power."""
MIN_Z_FRACTION = 0.75
"""Of the detection threshold. A true term also loses some of its z-score with its best elements."""


def zero_outliers(
    queries: NDArray[Any], rows: Ints, is_trusted: NDArray[np.bool_], ratio: float
) -> tuple[Ints, NDArray[Any]]:
    """Return those of `rows` that have outliers, and their queries without them.

    An outlier exceeds `ratio` times the upper quartile of the magnitudes, which ignores outliers
    and still sees a query that is half zeros.
    """
    magnitudes = np.abs(queries[rows], dtype=np.float64)
    magnitudes /= np.maximum(magnitudes.max(axis=1, keepdims=True), np.finfo(float).tiny)
    is_dominant = np.vecdot(magnitudes, magnitudes) * MIN_POWER_FRACTION < 1
    is_suspect = is_dominant | ~is_trusted
    if not is_suspect.any():
        return rows[:0], queries[:0]
    rows, magnitudes = rows[is_suspect], magnitudes[is_suspect]
    quartile = 3 * magnitudes.shape[1] // 4
    limits = ratio * np.partition(magnitudes, quartile, axis=1)[:, quartile, None]
    is_outlier = (magnitudes > limits) & (limits > 0)
    has_outliers = is_outlier.any(axis=1)
    return rows[has_outliers], np.where(is_outlier, 0, queries[rows])[has_outliers]


@jit_allocating
def drop_outlier_fits(
    dictionary: Dictionary,
    criteria: Criteria,
    atoms: Bits,
    weights: Floats,
    residual: Floats,
    is_returned: NDArray[np.bool_],
) -> None:
    """Drop each term but the first that is not detected without its two best elements.

    A product of real codewords has a few large elements, which can fit impulses in the noise.
    """
    variance = compute_dot(residual, residual) / max(1, dictionary.dim - len(weights))
    for index in range(1, len(is_returned)):
        term = np.zeros(len(residual))
        subtract_atom(dictionary, term, atoms[index], -weights[index])
        gains = term * (term + residual)
        for _ in range(2):
            best = np.argmax(gains)
            gains[best] = term[best] = 0
        min_gain = criteria.detection[index] * math.sqrt(variance * compute_dot(term, term))
        is_returned[index] &= gains.sum() >= MIN_Z_FRACTION * min_gain
