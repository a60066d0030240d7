"""A scan: one probe against one codebook. Sweeps and resonators use it."""

import numpy as np

from unbundle.model.reference.state import State
from unbundle.model.reference.vectors import compute_similarities
from unbundle.spec.arrays import Ints
from unbundle.spec.events import Signal

Hits = dict[int, int]
"""The activations that are above a threshold, by the index of their codeword."""


def apply_threshold(similarity: Ints, noise: Ints, level: int) -> Hits:
    """Eq. 6."""
    noisy = similarity + noise
    return {int(index): int(noisy[index]) for index in np.flatnonzero(noisy > level)}


def scan_codebook(state: State, book: Ints, probe: Ints, noise: Ints, level: int) -> Hits:
    similarity = compute_similarities(book, probe)
    hits = apply_threshold(similarity, noise, level)
    state.observe(Signal.SIMILARITY, similarity)
    state.observe(Signal.NOISE, noise)
    state.observe(Signal.ACTIVATION, list(hits.values()))
    return hits
