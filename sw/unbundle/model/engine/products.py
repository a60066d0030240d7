"""Mixed-radix counting over products. `key` has one index for each of `lengths`."""

import numpy as np

from unbundle.spec.arrays import Ints
from unbundle.support.jit import jit_inline


@jit_inline
def count_products(lengths: Ints) -> int:
    count = 1
    for factor in range(len(lengths)):
        count *= lengths[factor]
    return count


@jit_inline
def unravel_key(key: Ints, lengths: Ints, flat_index: int) -> None:
    """Set `key` to the product at `flat_index` in key order."""
    quotient = np.uint64(flat_index)  # Unsigned division is faster.
    for factor in range(len(lengths) - 1, 0, -1):
        length = np.uint64(lengths[factor])
        quotient, key[factor] = quotient // length, quotient % length
    if len(lengths):
        key[0] = quotient


@jit_inline
def increment_key(key: Ints, lengths: Ints) -> None:
    for factor in range(len(lengths) - 1, -1, -1):
        key[factor] += 1
        if key[factor] < lengths[factor]:
            return
        key[factor] = 0
