"""Random bits, noise samples and random vectors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbundle.model.engine.machine import NOISE_RUN, Machine
from unbundle.spec.lfsr import NOISE_TAP, SAMPLE_BITS, STATE_BITS, TIE_TAP
from unbundle.support.jit import jit_inline, jit_no_refcount


@jit_inline
def advance_state(state: Any, tap: int, bits: int) -> Any:
    """Return the state after `bits` steps. `bits` is at most `STATE_BITS - tap`."""
    new_bits = (state ^ state >> tap) & (1 << bits) - 1
    return state >> bits | new_bits << STATE_BITS - bits


@jit_inline
def get_next_state(state: int, tap: int) -> int:
    """Return the state after `STATE_BITS` steps."""
    return advance_state(advance_state(state, tap, SAMPLE_BITS), tap, STATE_BITS - SAMPLE_BITS)


def _build_digit_runs() -> NDArray[np.int16]:
    """[digit, value, sample]: one hex digit's contribution to `NOISE_RUN + 2` samples."""
    states = [np.arange(16) << np.arange(0, 32, 4)[:, None] & (1 << STATE_BITS) - 1]
    while len(states) < NOISE_RUN + 2:
        states.append(advance_state(states[-1], NOISE_TAP, SAMPLE_BITS))
    return np.stack(states, axis=-1).astype(np.int16)


DIGIT_RUNS = _build_digit_runs()
"""An LFSR is linear, so its output is the XOR of the outputs for each digit of its state."""
SCALES = (1 << np.arange(8)).astype(np.int16)
"""Indexed by noise level. A variable shift would widen past 16 bits, and vectorize worse."""
BYTE_MASKS = (-(np.arange(256)[:, None] >> np.arange(8) & 1)).astype(np.int8).view(np.uint64)[:, 0]
"""The eight elements of a mask for each byte of bits."""


@jit_no_refcount
def generate_noise(state: int, level: int, noise: NDArray[np.int16], count: int) -> None:
    """Write `count` samples, rounded up to `NOISE_RUN`. Each is a signed sum of four fields."""
    scale = SCALES[level]
    for first in range(0, count, NOISE_RUN):
        run = noise[first:]
        for i in range(NOISE_RUN):
            bits = _get_sample_bits(state, i)
            added, subtracted = (bits & 15) + (bits >> 4 & 15), (bits >> 8 & 15) + (bits >> 12 & 15)
            run[i] = np.int16((added - subtracted) * scale) >> 3
        low, high = (
            int(_get_sample_bits(state, NOISE_RUN)),
            int(_get_sample_bits(state, NOISE_RUN + 1)),
        )
        state = low & 0xFFFF | high << SAMPLE_BITS


@jit_inline
def _get_sample_bits(state: int, sample: int) -> np.int16:
    bits = np.int16(0)
    for digit in range(8):
        bits = np.int16(bits ^ DIGIT_RUNS[digit, state >> 4 * digit & 15, sample])
    return bits


@jit_inline
def generate_mask(m: Machine) -> None:
    """Set `mask` to a random vector: in each 16 x 16 tile, a column bit XOR a row bit."""
    state, mask_words = m.reg.ties, m.mask_words
    for row in range(len(mask_words) // 2):
        bits = state ^ -(state >> 16 + (row & 15) & 1)
        mask_words[2 * row], mask_words[2 * row + 1] = (
            BYTE_MASKS[bits & 255],
            BYTE_MASKS[bits >> 8 & 255],
        )
    m.reg.ties = get_next_state(state, TIE_TAP)
