"""The vector unit: binding, and the residual and scratch accumulators."""

import numpy as np
from numpy.typing import NDArray

from unbundle.model.engine.machine import Machine
from unbundle.model.engine.rom import STRIPE
from unbundle.model.engine.trace import is_tracing, record_event
from unbundle.spec.arrays import Bits, Ints
from unbundle.spec.events import Signal
from unbundle.spec.timing import SIGN_LATENCY
from unbundle.support.jit import jit_inline
from unbundle.support.lanes import (
    ELEMENTS,
    broadcast,
    expand_mask,
    get_sign_mask,
    load,
    store,
    sum_lanes,
)

GATHER = np.uint64(0x0102_0408_1020_4080)
"""Multiplying by it gathers the lowest bit of each byte into the highest byte."""


@jit_inline
def bind(m: Machine, key: Ints) -> None:
    """Set `product` to that of the codewords in `key`."""
    for index in range(0, len(m.product), ELEMENTS):
        bits = broadcast(np.int32(0))
        for factor in range(m.params.factors):
            bits = bits ^ load(m.rom.stripes[np.uint64(m.rom.starts[factor] + key[factor])], index)
        store(m.product, index, bits)


@jit_inline
def clear_padding(m: Machine) -> None:
    for i in range(m.params.dim, len(m.residual)):
        m.residual[i] = 0


@jit_inline
def add_where(values: NDArray[np.int32], index: int, bits: int, amount: int) -> None:
    """Add `amount` to `values[index + i]` for each of the `ELEMENTS` bits i set in `bits`."""
    store(
        values,
        index,
        load(values, index) + (broadcast(np.int32(amount)) & expand_mask(bits & 0xFFFF)),
    )


@jit_inline
def add_masked(values: NDArray[np.int32], mask: NDArray[np.int8], amount: int) -> None:
    narrow = np.int32(amount)
    for i in range(len(mask)):
        values[i] += narrow & mask[i]


@jit_inline
def add_bipolar(values: NDArray[np.int32], stripes: NDArray[np.int32], amount: int) -> None:
    """Add `amount`, or subtract it where a vector's bit is set."""
    amounts = broadcast(np.int32(amount))
    for first in range(0, len(values), STRIPE):
        bits = load(stripes, first >> 5)
        for word in range(first, min(len(values), first + STRIPE), 64):
            for part in range(0, 64, ELEMENTS):
                mask, index, bits = get_sign_mask(bits), word + part, bits + bits
                store(values, index, load(values, index) + ((amounts ^ mask) - mask))


@jit_inline
def compute_mean(m: Machine, total: int, issue_cycle: int) -> int:
    """Return `total / D`, rounded up, for an operation that began in `issue_cycle`.

    Rounding up compensates for ones' complement negation, which is half a unit low on average.
    """
    params = m.params
    mean = (total + params.dim - 1 >> params.mean_shift) * params.reciprocal >> 10
    if is_tracing(m):
        record_event(m, issue_cycle + params.chunks - 1 + params.mean_latency, Signal.MEAN, 0, mean)
    return mean


@jit_inline
def compute_overlap(m: Machine, key: Ints, issue_cycle: int) -> int:
    """Return r.p / D, for the residual r and the product p that `key` identifies."""
    bind(m, key)
    residual, total = m.residual, 0
    for first in range(0, len(residual), STRIPE):
        # A stripe of the widest residual still adds up within 32 bits.
        bits, sums = load(m.product, first >> 5), broadcast(np.int32(0))
        for word in range(first, min(len(residual), first + STRIPE), 64):
            for part in range(0, 64, ELEMENTS):
                sums, bits = sums + (load(residual, word + part) ^ get_sign_mask(bits)), bits + bits
        total += sum_lanes(sums)
    return compute_mean(m, total, issue_cycle)


@jit_inline
def compute_mean_abs_residual(m: Machine, issue_cycle: int) -> int:
    """Return mean|r|."""
    residual, total = m.residual, 0
    for i in range(len(residual)):
        total += int(residual[i] ^ residual[i] >> 31)
    return compute_mean(m, total, issue_cycle)


@jit_inline
def store_signs(
    m: Machine, values: NDArray[np.int32], negate: int, out: Bits, issue_cycle: int
) -> None:
    """Pack the signs of `values`. A zero is positive where the mask is set."""
    flags = m.flags
    for i in range(m.params.dim):
        flags[i] = (np.int32(values[i] - m.mask[i]) <= 0) != (negate != 0)
    for word in range(len(out)):
        out[word] = _pack_flags(m.flag_words[8 * word :])
    if is_tracing(m):
        _record_vector(m, out, issue_cycle + SIGN_LATENCY)


@jit_inline
def _pack_flags(flag_words: Bits) -> np.uint64:
    """One word from the next 64 bytes, each 0 or 1."""
    bits = np.uint64(0)
    for byte in range(8):
        bits |= np.multiply(flag_words[byte], GATHER) >> np.uint64(56) << np.uint64(8 * byte)
    return bits


@jit_inline
def _record_vector(m: Machine, words: Bits, cycle: int) -> None:
    width = min(32, m.params.fold)
    for index in range(0, m.params.chunks * m.params.fold, width):
        word = words[index // 64] if index < m.params.dim else np.uint64(0)
        value = np.int64(word >> np.uint64(index % 64) & np.uint64((1 << width) - 1))
        record_event(
            m,
            cycle + index // m.params.fold,
            Signal.ESTIMATE,
            index % m.params.fold // 32,
            int(value),
        )
