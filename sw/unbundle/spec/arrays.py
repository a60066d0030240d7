"""The types of array that pass between modules."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bits = NDArray[np.uint64]
"""Vectors of 64 elements to a word. A set bit is -1."""
Records = NDArray[np.void]
Books = Sequence[NDArray[np.int8]]
"""A bipolar (M, D) codebook for each factor."""
