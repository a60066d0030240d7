"""The core's pseudorandom sources: noise for the resonators, and bits that break ties."""

from collections.abc import Iterator

import numpy as np

from unbundle.spec.arrays import Ints
from unbundle.spec.lfsr import NOISE_TAP, SAMPLE_BITS, STATE_BITS


def generate_bits(state: int, tap: int, length: int) -> Ints:
    """Return an LFSR's output sequence, which starts with the bits of `state`."""
    bits = [state >> index & 1 for index in range(STATE_BITS)]
    for n in range(length - STATE_BITS):
        bits.append(bits[n] ^ bits[n + tap])
    return np.array(bits[:length])


def iterate_states(state: int, tap: int) -> Iterator[int]:
    """Yield `state` and its successors, each `STATE_BITS` steps after the previous one."""
    while True:
        yield state
        next_bits = generate_bits(state, tap, 2 * STATE_BITS)[STATE_BITS:]
        state = int(next_bits @ (1 << np.arange(STATE_BITS)))


def generate_noise(state: int, level: int, count: int) -> Ints:
    """Return near-Gaussian samples: a + b - c - d, for four uniform 4-bit fields."""
    bits = generate_bits(state, NOISE_TAP, count * SAMPLE_BITS).reshape(count, 4, 4)
    a, b, c, d = (bits << np.arange(4)).sum(axis=2).T
    return (a + b - c - d) << level >> 3


def generate_random_bits(state: int, dim: int) -> Ints:
    """Return a bit per element: in each 16 x 16 tile, a column bit XOR a row bit."""
    row, column = np.divmod(np.arange(dim) % 256, 16)
    return (state >> column ^ state >> 16 + row) & 1
