"""The similarity among the codewords of one codebook."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.packets import pack_long_words

SAMPLE_SIZE = 256
SORT_COUNT = 8


class Similarity(NamedTuple):
    coherence: float
    """The largest |cosine| between unequal codewords."""
    redundancy: float
    """The sum of a codeword's squared cosines, corrected for chance: 1 for random codewords."""
    is_correlated: bool
    """Whether `coherence` exceeds that of random codebooks."""


def measure_similarity(book: NDArray[Any]) -> Similarity:
    """The rows of `book` have a mean square of 1. A large codebook is sampled."""
    if len(book) > SAMPLE_SIZE:
        # Adjacent rows reveal level codes, and distant rows any other structure.
        starts = np.linspace(0, len(book) - 2, SAMPLE_SIZE // 2).astype(int)
        book = book[np.unique([*starts, *starts + 1, *_find_close_pair(book)])]
    rows, dim = book.astype(np.float32), book.shape[1]
    cosines = (rows @ rows.T).astype(float) / dim
    redundancy = (cosines**2).sum() / len(book) - (len(book) - 1) / dim
    coherence = float(np.abs(cosines[cosines < 1 - 1e-5]).max(initial=0))
    return Similarity(coherence, max(1.0, redundancy), coherence > _get_chance_coherence(dim))


def _find_close_pair(book: NDArray[Any]) -> list[int]:
    """Two unequal rows that are far more similar than chance, if sorting makes any adjacent."""
    packed, dim = pack_long_words(book < 0), book.shape[1]
    keys = packed.view(np.uint32).T[: min(SORT_COUNT, -(-dim // 32))]
    for order in map(np.argsort, keys):
        distances = np.bitwise_count(packed[order[1:]] ^ packed[order[:-1]]).sum(axis=1)
        close = (distances > 0) & (1 - 2 * distances / dim > _get_chance_coherence(dim) + 0.2)
        if close.any():
            return order[close.argmax() :][:2].tolist()
    return []


def _get_chance_coherence(dim: int) -> float:
    """An upper bound for random codebooks, below which coherence does not affect decoding."""
    return max(0.1, 6.5 / dim**0.5)
