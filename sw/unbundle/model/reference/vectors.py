"""The arithmetic of the vector unit. A residual or a weight is in 64ths of a term."""

from collections.abc import Sequence

import numpy as np

from unbundle.spec.arrays import Ints
from unbundle.spec.shape import Shape

Key = tuple[int, ...]
"""Identifies a product: an index into each codebook."""


def bind(vectors: Sequence[Ints]) -> Ints:
    """Eq. 2. A bipolar vector is its own inverse, so this also unbinds."""
    return np.prod(vectors, axis=0)


def compute_product(books: Sequence[Ints], key: Key) -> Ints:
    return bind([book[index] for book, index in zip(books, key, strict=True)])


def compute_similarities(book: Ints, probe: Ints) -> Ints:
    """Eq. 5, times D."""
    return book @ probe


def compute_signs(values: Ints, random_bits: Ints | int) -> Ints:
    """A zero becomes +1 where `random_bits` is 1, and -1 where it is 0."""
    return np.where(values + random_bits > 0, 1, -1)


def compute_overlap(shape: Shape, residual: Ints, bipolar: Ints) -> int:
    """Return r.p / D, for the residual r and a bipolar vector p.

    The core negates by ones' complement, which is one too low, so it rounds the mean up.
    """
    total = int(np.where(bipolar < 0, ~residual, residual).sum())
    return (total + shape.dim - 1 >> shape.mean_shift) * shape.reciprocal >> 10


def compute_mean_abs(shape: Shape, residual: Ints) -> int:
    """Return mean|r|, the mean absolute residual."""
    return compute_overlap(shape, residual, compute_signs(residual, 1))
