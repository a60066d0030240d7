"""Codebooks of any model, in the domain where binding multiplies.

The host computes with the true transforms. There a term's similarity with a query is a sum of real
products, one for each element and each choice of real or imaginary parts. A core searches the
signs of those parts as a bipolar problem.
"""

import math
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.arrays import Floats, Ints
from unbundle.spec.errors import UnbundleError
from unbundle.spec.shape import MAX_DIM, MIN_DIM
from unbundle.vsa.models.elementwise import Elementwise, Vectors

MAX_PARTS = 8
"""Of the 2^F choices of real or imaginary parts, those that the core gets for each element."""
NEGLIGIBLE = 1e-6
"""Relative to a codebook's RMS. The sign of a smaller value would depend on rounding."""


class Embedding:
    """A linear map to real *coordinates* that preserves lengths up to one common scale.

    The scale gives a typical term a mean square of one.
    """

    def __init__(self, model: Elementwise, books: Sequence[Vectors], dim: int) -> None:
        self._model = model
        self._transforms = [
            np.ascontiguousarray(own, np.result_type(own, float))
            for own in map(model.transform, books)
        ]
        self.is_complex = np.iscomplexobj(self._transforms[0])
        self.is_outer = model.is_outer
        lengths = [own.shape[1] for own in self._transforms]
        self.shapes = [
            tuple(length if axis == factor else 1 for axis, length in enumerate(lengths))
            if self.is_outer
            else (lengths[0],)
            for factor in range(len(lengths))
        ]
        """For each factor, a shape of its codewords in which binding is a broadcast product."""
        self._element_shape = np.broadcast_shapes(*self.shapes)

        gains = model.gains(dim).reshape(-1, 1 + self.is_complex)
        self.dim = int(np.count_nonzero(gains))
        """The number of coordinates that are not always zero."""
        powers = self.bind([(np.abs(own) ** 2).mean(axis=0) for own in self._transforms])
        mean_square = float(powers @ gains.max(axis=1) ** 2) / self.dim
        if not 0 < mean_square < np.inf:
            raise UnbundleError(
                "the codebooks' products are zero or overflow; scale them towards 1"
            )
        self._gains = gains.max(axis=1) / math.sqrt(mean_square)
        self.factors = [self._transforms[0] * self._gains[: lengths[0]], *self._transforms[1:]]
        """The transformed codebooks. Their products are the coordinates of the terms."""

        self._elements, self._choices = self._select_parts()
        self.taps: Ints = (1 + self.is_complex) * self._elements + (
            np.bitwise_count(self._choices) & 1
        )
        """For each element of the core's query, the index of its coordinate."""

    def bind(self, codewords: Sequence[Vectors]) -> Vectors:
        """Multiply (..., length) arrays, one for each factor, into flat (..., elements) ones."""
        shaped = (self.reshape_codewords(own, factor) for factor, own in enumerate(codewords))
        product = reduce(np.multiply, shaped)
        leading = product.shape[: -len(self._element_shape)]
        return product.reshape(*leading, math.prod(self._element_shape))

    def reshape_codewords(self, codewords: Vectors, factor: int) -> Vectors:
        return codewords.reshape(codewords.shape[:-1] + self.shapes[factor])

    def get_source_indices(self, factor: int) -> Ints:
        """For each element of a term, the element of this factor's codeword that enters it."""
        indices = self.reshape_codewords(np.arange(self.factors[factor].shape[1]), factor)
        return np.broadcast_to(indices, self._element_shape).ravel()

    def compute_coordinates(self, vectors: Vectors) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            transform = self._model.transform(vectors) * self._gains
        values = np.ascontiguousarray(transform, self.factors[0].dtype).view(float)
        if not np.isfinite(values).all():
            raise UnbundleError("a query's weights are too large for float64; scale it towards 1")
        return values

    def normalize_codewords(self) -> list[Floats]:
        """Each codeword's real numbers at a mean square of 1, without those common to all terms."""
        books = []
        for factor, own in enumerate(self._transforms):
            varying = np.unique(self.get_source_indices(factor)[self._elements])
            rows = np.ascontiguousarray(own[:, varying]).view(float)
            norms = np.sqrt((rows**2).mean(axis=1, keepdims=True))
            books.append(rows / np.where(norms, norms, 1))
        return books

    @cached_property
    def signs(self) -> tuple[NDArray[np.int8], ...]:
        """The core's codebooks. Those of a tensor product are tiled, so they are built lazily."""
        return tuple(self._compute_signs(factor) for factor in range(len(self.factors)))

    def _compute_signs(self, factor: int) -> NDArray[np.int8]:
        values = self._transforms[factor].view(float)
        limit = NEGLIGIBLE * _compute_rms(values)
        ternary = (values > limit).astype(np.int8) - (values < -limit)
        sources = self.get_source_indices(factor)[self._elements]
        signs = ternary[:, (1 + self.is_complex) * sources + (self._choices >> factor & 1)]
        if factor == 0:  # i^2 is -1
            signs[:, np.bitwise_count(self._choices) & 2 > 0] *= -1
        coins = np.random.default_rng(factor).integers(2, size=signs.shape, dtype=bool)
        return np.ascontiguousarray(np.where(signs, signs, 1 - 2 * coins.view(np.int8)))

    def _select_parts(self) -> tuple[Ints, Ints]:
        """Elements, and for each a bit mask of the factors whose imaginary part is used."""
        choices = np.arange((1 + self.is_complex) ** len(self.factors))
        is_nonzero = np.ones((math.prod(self._element_shape), len(choices)), bool)
        varies = np.zeros(len(is_nonzero), bool)
        for factor, own in enumerate(self._transforms):
            limit, sources = NEGLIGIBLE * _compute_rms(own), self.get_source_indices(factor)
            has_part = np.abs(np.stack([own.real, own.imag], axis=-1)).max(axis=0) > limit
            is_nonzero &= has_part[sources][:, choices >> factor & 1]
            varies |= (np.abs(own - own[0]).max(axis=0) > limit)[sources]
        parts = np.flatnonzero(is_nonzero & (varies | ~varies.any())[:, None])
        max_count = min(MAX_DIM, MAX_PARTS * len(is_nonzero))
        if len(parts) > max_count:
            parts = np.sort(np.random.default_rng(0).permutation(parts)[:max_count])
        return np.divmod(np.resize(parts, max(MIN_DIM, len(parts))), len(choices))


def _compute_rms(values: Vectors) -> float:
    return float(np.linalg.norm(values)) / math.sqrt(values.size)
