"""The rounding error of the dtype that each query came in."""

import math
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from unbundle.spec.arrays import Floats


def get_precisions(data: Any, row_count: int) -> Floats:
    """Return (row_count, 2): each row's machine epsilon and smallest subnormal; 0 for integers.

    `data` is an array, a tensor or nested lists of them, before their dtypes are unified.
    """
    if not isinstance(data, list | tuple):
        return np.full((row_count, 2), get_precision(data))
    precisions, sizes = zip(*_describe_arrays(data), strict=True)
    ends = np.cumsum(sizes) * row_count // max(1, sum(sizes))
    return np.array(precisions)[np.searchsorted(ends, np.arange(row_count), "right")]


def add_binding_error(precisions: Floats) -> Floats:
    """Products of floats and Fourier transforms add a few roundings, in float32 or better."""
    epsilons = np.maximum(precisions[:, 0], 8 * precisions[:, 0].clip(2.0**-52, 2.0**-23))
    return np.column_stack([epsilons, precisions[:, 1]])


def get_precision(array: Any) -> tuple[float, float]:
    return _get_dtype_precision(getattr(array, "dtype", None))


def _describe_arrays(data: Any) -> Iterator[tuple[tuple[float, float], int]]:
    """Yield the precision and the size of each array, or list of scalars, in nested lists."""
    if not isinstance(data, list | tuple) or not data:
        yield get_precision(data), math.prod(getattr(data, "shape", (0,)))
    elif isinstance(data[0], list | tuple) or len(getattr(data[0], "shape", ())):
        for item in data:
            yield from _describe_arrays(item)
    else:
        yield get_precision(data[0]), len(data)


@cache
def _get_dtype_precision(dtype: Any) -> tuple[float, float]:
    if "int" in str(dtype) or "bool" in str(dtype):
        return 0.0, 0.0
    # NumPy, PyTorch and JAX's ml_dtypes each describe their own floats.
    library = sys.modules[getattr(dtype, "type", type(dtype)).__module__]
    limits = library.finfo(dtype) if hasattr(library, "finfo") else np.finfo(np.float64)
    return max(float(limits.eps), 2.0**-52), float(limits.eps) * float(limits.tiny)
