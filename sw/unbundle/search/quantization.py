"""Vectors of any scale as the integers that the core takes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.search.tuning import Tuning
from unbundle.spec.arrays import Floats, Ints, Records
from unbundle.spec.packets import SPACING_LSB
from unbundle.spec.shape import UNIT
from unbundle.support.jit import jit_allocating, jit_entry_point, jit_no_refcount
from unbundle.support.parallel import run_over_rows

MAX_LEVEL = 127
"""Arbitrary values are rounded to this many levels on each side of zero: 8 bit planes."""
MAX_SPACING = (1 << 32 - SPACING_LSB) - 1
ARITHMETIC_ERROR = 1e-12
"""The relative error that the host's own arithmetic may leave in an element."""
MAX_ROUNDING = 1 / 64

GRID = np.dtype(
    [
        ("lowest", np.int64),
        ("stride", np.int64),
        ("peak", np.int64),  # the largest magnitude among the integers
        ("power", np.float64),  # their mean square
        ("load", np.int64),  # the estimated sparsity if the vector could be a sum of equal terms
    ]
)
"""Up to its scale and an offset, a vector is the integers `lowest + stride * levels`."""


class Quantized(NamedTuple):
    levels: NDArray[np.uint16]
    grids: Records
    """A `GRID` for each row."""


def quantize(vectors: Floats, epsilons: Floats, tuning: Tuning, threads: int = 1) -> Quantized:
    """`epsilons` has the relative rounding error of each row."""
    result = Quantized(np.empty(vectors.shape, np.uint16), np.empty(len(vectors), GRID))
    limits = tuning.offset_z, tuning.outlier_ratio
    run_over_rows(_quantize_rows, len(vectors), threads, vectors, epsilons, *limits, *result)
    return result


@jit_entry_point
def _quantize_rows(
    first: int,
    last: int,
    vectors: Floats,
    epsilons: Floats,
    offset_z: float,
    outlier_ratio: float,
    levels: NDArray[np.uint16],
    grids: Records,
) -> None:
    values = np.empty(vectors.shape[1])
    for row in range(first, last):
        for i in range(len(values)):
            values[i] = vectors[row, i]
        rounding = min(max(ARITHMETIC_ERROR, 2 * epsilons[row]), MAX_ROUNDING)
        signed_levels = levels[row].view(np.int16)
        is_lattice = _round_to_levels(values, rounding, offset_z, outlier_ratio, signed_levels)
        _describe_levels(signed_levels, is_lattice, grids[row])


@jit_no_refcount
def _round_to_levels(
    values: Floats, rounding: float, offset_z: float, outlier_ratio: float, out: NDArray[np.int16]
) -> bool:
    """Return whether `values`, which are overwritten, are multiples of one step."""
    _normalize(values, 0.0)
    has_offset = _has_offset(values, offset_z)
    if has_offset:  # The core has no term for it. Any element is on the lattice, if there is one.
        rounding = min(MAX_ROUNDING, rounding / (_normalize(values, _find_central(values)) or 1.0))
    step = _find_lattice_step(values, rounding)
    if not step:
        _clip_outliers(values, outlier_ratio)
        _normalize(values, values.mean() if has_offset else 0.0)
    scale = 1 / step if step else float(MAX_LEVEL)
    for i in range(len(out)):
        out[i] = np.int32(np.rint(values[i] * scale))
    if has_offset and step:  # Adjacent sums are two apart, and zero may lie between them.
        center = round(2 * scale * values.mean())
        for i in range(len(out)):
            out[i] = 2 * out[i] - center
    return step != 0


@jit_no_refcount
def _describe_levels(levels: NDArray[np.int16], is_lattice: bool, grid: Any) -> None:
    """Fill `grid`, and shift `levels` to start at zero."""
    dim, lowest, highest, squares, odd_count = len(levels), levels[0], levels[0], 0, np.int32(0)
    for i in range(dim):
        lowest, highest = min(lowest, levels[i]), max(highest, levels[i])
        squares += int(levels[i]) * int(levels[i])
        odd_count = np.int32(odd_count + (levels[i] & 1))
    # Every element of a sum of bipolar terms has the parity of their number.
    halve = int(odd_count == 0 or odd_count == dim)
    for i in range(dim):
        levels[i] = levels[i] - lowest >> halve
    scale = 2 if is_lattice and not halve else 1
    grid["lowest"], grid["stride"] = scale * lowest, scale << halve
    grid["peak"] = scale * max(highest, -lowest)
    grid["power"] = scale * scale * squares / dim
    is_sum = is_lattice and 0 < grid["power"] < 3 * dim / 4
    grid["load"] = _estimate_sparsity(grid["power"], int(odd_count == dim)) if is_sum else 0


@jit_no_refcount
def _estimate_sparsity(power: float, parity: int) -> int:
    """Large values keep three significant bits, so that a batch needs few setups."""
    if power < 13:
        return max(2 - parity, 2 * round((power - parity) / 2) + parity)
    granularity = 1 << int(np.log2(power)) - 2
    return granularity * round(power / granularity)


@jit_no_refcount
def _has_offset(values: Floats, min_z: float) -> bool:
    total = power = 0.0
    for i in range(len(values)):
        total += values[i]
        power += values[i] * values[i]
    return total**2 > min_z**2 * (power - total**2 / len(values))


@jit_no_refcount
def _find_central(values: Floats) -> float:
    """The element that is nearest to the mean."""
    nearest, mean = values[0], values.mean()
    for value in values:
        nearest = value if abs(value - mean) < abs(nearest - mean) else nearest
    return float(nearest)


@jit_no_refcount
def _clip_outliers(values: Floats, ratio: float) -> None:
    """Clip a vector whose peak is 1, so that a few elements do not take all the levels."""
    peak = 1.0
    while True:
        total, count = 0.0, 0
        for i in range(len(values)):
            total, count = total + abs(values[i]), count + (values[i] != 0)
        limit = ratio * total / count
        if 2 * limit > peak:
            return
        for i in range(len(values)):
            values[i] = min(limit, max(-limit, values[i]))
        peak = limit


@jit_no_refcount
def find_peak(values: Floats) -> float:
    """The largest magnitude."""
    # Magnitudes are ordered like their bit patterns, and a maximum of integers vectorizes.
    patterns, largest = values.view(np.int64), 0
    for i in range(len(values)):
        largest = max(largest, patterns[i] & (1 << 63) - 1)
    return float(np.int64(largest).view(np.float64))


@jit_no_refcount
def _normalize(values: Floats, center: float) -> float:
    """Subtract `center`, divide by the peak so that no square overflows, and return the peak."""
    for i in range(len(values) if center else 0):
        values[i] -= center
    peak = find_peak(values)
    for i in range(len(values)):
        values[i] /= peak or 1.0
    return peak


@jit_no_refcount
def _find_lattice_step(values: Floats, rounding: float) -> float:
    """The smallest nonzero magnitude, if every value is a multiple of it; else zero."""
    patterns, zero = values.view(np.int64), np.float64(rounding).view(np.int64)
    smallest = one = np.float64(1).view(np.int64)
    for i in range(len(values)):
        magnitude = patterns[i] & (1 << 63) - 1
        # Zeros count as one or more. A branch in place of the mask would not vectorize.
        smallest = min(smallest, magnitude | one * (magnitude <= zero))
    multiples = np.rint(1 / np.int64(smallest).view(np.float64))
    if multiples > 2 * MAX_LEVEL:
        return 0.0
    mismatches, tolerance = 0, min(0.25, 2 * rounding * multiples)
    for i in range(len(values)):
        mismatches += abs(values[i] * multiples - np.rint(values[i] * multiples)) > tolerance
    return 0.0 if mismatches else float(1 / multiples)


@jit_allocating
def compute_scales(grids: Records, rows: Ints, power: float, limit: int) -> tuple[Ints, Ints]:
    """The spacings and offsets of these rows' packets, with every element within `limit`.

    Each vector is scaled to a mean square of `power`; if that is zero, to terms of weight one.
    """
    spacings, offsets = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    for index, row in enumerate(rows):
        grid = grids[row]
        exact = UNIT * np.sqrt(power / grid["power"]) if power and grid["power"] else UNIT
        scale = max(1, min(round(exact), (limit - 1) // max(1, grid["peak"]), MAX_SPACING // 4))
        spacings[index], offsets[index] = scale * grid["stride"], scale * grid["lowest"]
    return spacings, offsets
