"""The core's three random sources: 31-bit Fibonacci LFSRs with primitive trinomials.

In the sequence of the polynomial x^31 + x^tap + 1, bit n + 31 is bit n XOR bit n + tap. A state is
31 consecutive bits, the earliest lowest.
"""

STATE_BITS = 31
TIE_TAP = 3
"""Gives one state for each random vector."""
SEED_TAP = 6
"""Gives one state for each update of a factor: the seed of that update's noise.

The collision proposer has a copy of its own, which gives one state for each hash trial.
"""
NOISE_TAP = 13
SAMPLE_BITS = 16
"""Bits that one noise sample consumes: four uniform fields of four bits."""
