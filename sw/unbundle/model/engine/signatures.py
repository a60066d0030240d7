"""One hash trial of the collision proposer: its coordinates, and every codeword's bits there.

The engine moves the hash key bits to the low end of a signature, where they index its bucket.
"""

import numpy as np
from numpy.typing import NDArray

from unbundle.model.engine.lfsr import get_next_state
from unbundle.model.engine.machine import Machine
from unbundle.model.engine.scans import BITS
from unbundle.model.engine.trace import is_tracing, record_event
from unbundle.spec.arrays import Ints
from unbundle.spec.collisions import DITHER_BITS, GREEDY_DITHER_BASE, SIGNATURE_BITS
from unbundle.spec.events import Signal
from unbundle.spec.lfsr import SEED_TAP, STATE_BITS
from unbundle.spec.timing import COORDINATE_SAMPLER_LATENCY, SIGNATURE_LATENCY
from unbundle.support.jit import jit_inline, jit_no_refcount, prevent_inlining

LOW_HALVES = np.array([(1 << 64) // ((1 << (1 << level)) + 1) for level in range(6)])
"""By level: the low half of each field of `2 << level` bits."""


@jit_inline
def begin_hash_trial(m: Machine, hash_bits: int, negate: int) -> int:
    """Sample the coordinates, fill `signatures`, and return the residual's signature."""
    params, reg, scores, elements = (
        m.params,
        m.reg,
        m.sampled_coordinates[0],
        m.sampled_coordinates[1],
    )
    _sample_coordinates(
        m.residual,
        reg.trial_seeds,
        0 if reg.trial_count & 1 else GREEDY_DITHER_BASE,
        scores,
        elements,
    )
    reg.trial_seeds, reg.trial_count = (
        get_next_state(reg.trial_seeds, SEED_TAP),
        reg.trial_count + 1,
    )
    reg.clock += (
        1
        + (params.dim + SIGNATURE_BITS - 1) // SIGNATURE_BITS * SIGNATURE_BITS
        + COORDINATE_SAMPLER_LATENCY
    )
    if is_tracing(m):
        _record_signatures(m, elements)
    reg.clock += 1 + len(m.rom.stripes) * params.chunks + SIGNATURE_LATENCY
    _move_hash_bits_first(scores, elements, hash_bits)
    _gather_signatures(m.rom.columns, elements, m.gathered, m.signatures)
    target = 0
    for bit in range(SIGNATURE_BITS):
        negative = elements[bit] < params.dim and (m.residual[elements[bit]] < 0) != (negate != 0)
        target |= BITS[bit] & -int(negative)
    return target


@jit_no_refcount
def _sample_coordinates(
    residual: NDArray[np.int32],
    state: int,
    base: int,
    scores: NDArray[np.int32],
    elements: NDArray[np.int32],
) -> None:
    """Find the first element with the highest score in each column, and that score."""
    prevent_inlining()
    for column in range(SIGNATURE_BITS):
        scores[column], elements[column] = 0, column
    for first in range(0, len(residual), SIGNATURE_BITS):
        part = residual[first : first + SIGNATURE_BITS]
        for column in range(len(part)):
            phase = np.int32((first + column + 1) * int(state) & (1 << STATE_BITS) - 1)
            dither = np.int32((phase >> STATE_BITS - DITHER_BITS) + base)
            score = np.int32(np.int32(part[column] ^ part[column] >> 31) * dither)
            better = score > scores[column]
            elements[column] = np.int32(first + column) if better else elements[column]
            scores[column] = score if better else scores[column]


@jit_no_refcount
def _move_hash_bits_first(
    scores: NDArray[np.int32], elements: NDArray[np.int32], hash_bits: int
) -> None:
    first = 0
    for hash_bit in range(hash_bits):
        stop, best = ((hash_bit + 1) * SIGNATURE_BITS + hash_bits - 1) // hash_bits, 0
        for column in range(first, stop):
            best = max(best, int(scores[column]) * SIGNATURE_BITS + SIGNATURE_BITS - 1 - column)
        selected = SIGNATURE_BITS - 1 - best % SIGNATURE_BITS
        elements[hash_bit], elements[selected] = elements[selected], elements[hash_bit]
        first = stop


@jit_no_refcount
def _gather_signatures(
    columns: Ints, elements: NDArray[np.int32], rows: Ints, signatures: Ints
) -> None:
    """Copy the rows of `columns` at `elements`, and transpose each 64 x 64 bit matrix."""
    prevent_inlining()
    words = columns.shape[1]
    for bit in range(SIGNATURE_BITS):
        source, row = columns[elements[bit]], rows[bit * words :]
        for word in range(words):
            row[word] = source[word]
    for level in range(len(LOW_HALVES)):
        span, low = 1 << level, LOW_HALVES[level]
        for first in range(0, SIGNATURE_BITS, 2 * span):
            upper, lower = rows[first * words :], rows[(first + span) * words :]
            for i in range(span * words):
                swapped = (upper[i] >> span ^ lower[i]) & low
                upper[i] ^= swapped << span
                lower[i] ^= swapped
    for word in range(words):
        square = signatures[64 * word :]
        for bit in range(64):
            square[bit] = rows[np.uint64(bit * words + word)]


@jit_inline
def _record_signatures(m: Machine, elements: NDArray[np.int32]) -> None:
    for codeword in range(len(m.rom.stripes)):
        cycle = m.reg.clock + (codeword + 1) * m.params.chunks + SIGNATURE_LATENCY
        for half in range(SIGNATURE_BITS // 32):
            bits = 0
            for bit in range(32):
                word = int(m.rom.columns[elements[32 * half + bit], codeword // 64])
                bits |= (word >> codeword % 64 & 1) << bit
            record_event(m, cycle, Signal.SIGNATURE, half, bits)
