"""The constants of a *subsampled sweep*, which compares only the residual's largest elements.

It selects one of every `SUBSAMPLE_RATIO` adjacent elements. A vector's bits there are its *sketch*.
"""

import math

SUBSAMPLE_RATIO = 4
MAGNITUDE_SHIFT = 5
"""Magnitudes are compared in half terms, and without the bits above a weight's."""

MIN_PROBES, MIN_SUBSAMPLED_DIM, MAX_SPACE_BITS = 32, 128, 1 << 30


def should_subsample(sizes: tuple[int, ...], dim: int) -> bool:
    """The last codebook's sketches must serve many probes, in a space that sweeps can search."""
    products = math.prod(sizes)
    many_probes = products // max(sizes) >= MIN_PROBES
    return many_probes and dim >= MIN_SUBSAMPLED_DIM and products * dim <= MAX_SPACE_BITS
