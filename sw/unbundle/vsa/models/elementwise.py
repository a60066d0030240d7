"""Binding element by element: of real vectors (MAP), and of phasors (FHRR)."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.arrays import Floats

Vectors = NDArray[Any]
"""Along the last axis."""


class Elementwise:
    """Multiply, add, permute. The other models change only what differs from it."""

    name: ClassVar[str] = "map"
    complex_valued: ClassVar[bool] = False
    is_outer: ClassVar[bool] = False
    """Whether transforms bind by an outer product, not element by element."""

    def bind(self, a: Vectors, b: Vectors) -> Vectors:
        return a * b

    def unbind(self, bound: Vectors, key: Vectors) -> Vectors:
        return self.bind(bound, key)

    def permute(self, vectors: Vectors, shifts: int) -> Vectors:
        return np.roll(vectors, shifts, axis=-1)

    def random(self, rng: np.random.Generator, count: int, dim: int) -> Vectors:
        return 2 * rng.integers(2, size=(count, dim), dtype=np.int8) - 1

    def axes(self, dims: Sequence[int]) -> tuple[int, ...]:
        """The shape that a term has before it is flattened, from its codewords' lengths."""
        return (dims[0],)

    def transform(self, vectors: Vectors) -> Vectors:
        """Terms or their sums, in the domain where binding multiplies."""
        return vectors

    def gains(self, dim: int) -> Floats:
        """For each real number of a transform, what makes it keep lengths; 0 if it is always 0."""
        return np.ones(dim * (1 + self.complex_valued))


class Phasors(Elementwise):
    """Plate's Fourier holographic reduced representations."""

    name = "fhrr"
    complex_valued = True

    def unbind(self, bound: Vectors, key: Vectors) -> Vectors:
        return bound * key.conj()

    def random(self, rng: np.random.Generator, count: int, dim: int) -> Vectors:
        return np.exp(1j * rng.uniform(-math.pi, math.pi, (count, dim)))

    def transform(self, vectors: Vectors) -> Vectors:
        return vectors.astype(complex)
