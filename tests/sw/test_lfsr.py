"""The random sources: full periods, and noise that is near Gaussian and uncorrelated."""

from itertools import islice

import numpy as np
import pytest
from benchmarks.noise import compute_max_correlations, sample_lane_noise

from unbundle.model.reference.lfsr import generate_noise, iterate_states
from unbundle.spec import lfsr


@pytest.mark.parametrize("tap", [lfsr.TIE_TAP, lfsr.SEED_TAP, lfsr.NOISE_TAP])
def test_every_nonzero_state_lies_on_one_cycle(tap):
    # 2**31 - 1 is prime, so the polynomial is primitive if x**(2**31) is x modulo it.
    power = 0b10
    for _ in range(31):
        power = sum(1 << 2 * bit for bit in range(31) if power >> bit & 1)
        while power >> 31:
            power ^= (1 << 31 | 1 << tap | 1) << power.bit_length() - 32
    assert power == 0b10


def test_the_next_state_is_the_next_31_bits_of_the_sequence():
    # From a single one, x^31 + x^6 + 1 gives a one 31 bits later, and another 31 - 6 after that.
    assert list(islice(iterate_states(1, lfsr.SEED_TAP), 2)) == [1, 1 | 1 << 25]


def test_a_noise_sample_is_two_fields_less_two_others():
    assert generate_noise(0x21FF, level=5, count=1).tolist() == [(15 + 15 - 1 - 2) * 32 // 8]


@pytest.mark.parametrize("seed", [0, 1, 2**30 - 1, 271828182])
def test_no_seed_locks_the_noise_up_or_correlates_it(seed):
    samples = sample_lane_noise(seed, iterations=100)
    assert samples.std() == pytest.approx(9.22, rel=0.03)
    assert abs(samples.mean()) < 0.2
    assert max(compute_max_correlations(samples).values()) < 5 / np.sqrt(samples[..., 0].size)
