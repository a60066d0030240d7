"""The codebooks of a problem, and the encoding of terms."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.arrays import Bits, Ints
from unbundle.spec.errors import UnbundleError, UnbundleWarning
from unbundle.spec.packets import pack_long_words
from unbundle.spec.shape import check_problem
from unbundle.vsa import ambiguity
from unbundle.vsa.codebook_file import gather_codebooks, write_codebooks
from unbundle.vsa.coherence import measure_similarity
from unbundle.vsa.factors import as_factors, numbered
from unbundle.vsa.models import model_named
from unbundle.vsa.models.embedding import Embedding
from unbundle.vsa.models.equal_float_sums import EqualSums
from unbundle.vsa.models.equal_terms import EqualProducts
from unbundle.vsa.naming import Naming
from unbundle.vsa.packing import bit_order
from unbundle.vsa.terms import as_indices, term_indices
from unbundle.vsa.vectors import as_array, generator, without_overflow


class Codebooks(Naming):
    """One codebook for each factor of a term.

    `books` is a dict or a list of (M, D) arrays or tensors. A codebook may also be a `Vocabulary`
    or a dict of vectors, whose keys become its labels. `labels` is a dict or a list with a list of
    strings for each codebook. `bits` is "xor" or "xnor", the operator that binds 0/1 input.
    `packed` says that bits lie in integers: True or "big" as by `numpy.packbits`, or "little".

    `model` is "map", "fhrr", "hrr", "blocks" or "tensor". Bipolar and complex arrays and torchhd's
    classes need none. `blocks` counts those of a block code, unless each holds a single 1.
    """

    def __init__(
        self,
        books: Any,
        labels: Any = None,
        bits: str | None = None,
        model: str | None = None,
        blocks: int | None = None,
        packed: bool | str | None = None,
    ) -> None:
        self.bit_order = bit_order(packed)
        factors, self.algebra = as_factors(books, labels, bits, model, blocks, self.bit_order)
        self.scales = tuple(factor.scale for factor in factors)
        """The magnitude of each codebook's elements, where `arrays` hold only their signs."""
        self.scale = math.prod(self.scales)
        if not 1e-150 < self.scale < 1e150:
            raise UnbundleError("the codebooks' products vanish or overflow; scale them towards 1")
        self.names = tuple(factor.name for factor in factors)
        self.arrays = tuple(factor.codewords for factor in factors)
        self.labels = tuple(factor.labels for factor in factors)
        self.bits = next((factor.bits for factor in factors if factor.bits), None)
        self.sizes = tuple(len(array) for array in self.arrays)
        self.model = self.algebra.name
        self.axes = self.algebra.axes([array.shape[1] for array in self.arrays])
        """The shape of a term before it is flattened."""
        self.dim = math.prod(self.axes)

        bipolar = self.model == "map" and all(array.dtype == np.int8 for array in self.arrays)
        self.embedding = None if bipolar else Embedding(self.algebra, self.arrays, self.dim)
        self.core_dim: int = len(self.embedding.taps) if self.embedding else self.dim
        self._compare_codewords()
        if self.ambiguities:
            message = (
                f"answers can be ambiguous: {'; '.join(self.ambiguities)}; results list each "
                "term's equal alternatives (to avoid them, use distinct or permuted codewords)"
            )
            warnings.warn(message, UnbundleWarning, stacklevel=2)

    def _compare_codewords(self) -> None:
        self.coincidences: ambiguity.Coincidences | EqualProducts
        self.ambiguities: tuple[str, ...] = ()
        """The reasons why different bipolar terms can be the same vector; usually none."""
        if self.embedding:
            self.coincidences = EqualProducts(self.embedding)
        else:
            self.coincidences = ambiguity.Coincidences(self.packed, self.hashes, self.dim)
            self.ambiguities = tuple(ambiguity.causes(self.names, self.hashes))
        books = self.embedding.normalize_codewords() if self.embedding else self.arrays
        self.similarities = tuple(map(measure_similarity, books))
        self.coherence = max(own.coherence for own in self.similarities)
        """The largest |cosine| seen between unequal codewords of one codebook."""
        self.correlated = any(own.is_correlated for own in self.similarities)

    @property
    def core_arrays(self) -> tuple[NDArray[Any], ...]:
        """The bipolar codebooks that a core is built for."""
        return self.embedding.signs if self.embedding else self.arrays

    @cached_property
    def packed(self) -> tuple[Bits, ...]:
        return tuple(pack_long_words(array < 0) for array in self.core_arrays)

    @cached_property
    def hashes(self) -> tuple[ambiguity.Fingerprints, ...]:
        return tuple(map(ambiguity.fingerprints, self.packed))

    @classmethod
    def random(
        cls,
        sizes: Sequence[int] | Mapping[str, int],
        dim: int,
        seed: int | np.random.Generator | None = None,
        labels: Any = None,
        model: str = "map",
        blocks: int | None = None,
    ) -> Codebooks:
        """Random codebooks, with codewords of `dim` elements. A dict of sizes names the factors.

        A block code has as many `blocks` as it can with at least sqrt(`dim`) elements in each.
        """
        if not isinstance(sizes, Mapping):
            sizes = numbered(sizes if isinstance(sizes, Iterable) else [sizes])
        for number in (*sizes.values(), dim):
            if not isinstance(number, Integral):
                raise UnbundleError(f"sizes and dim must be whole numbers, not {number!r}")
        check_problem(tuple(sizes.values()), dim ** (len(sizes) if model == "tensor" else 1))
        if model == "blocks" and blocks is None:
            blocks = max(count for count in range(1, math.isqrt(dim) + 1) if dim % count == 0)
        algebra, rng = model_named(model, blocks), generator(seed)
        books = {name: algebra.random(rng, size, dim) for name, size in sizes.items()}
        return cls(books, labels, model=model, blocks=blocks)

    @classmethod
    def load(
        cls,
        path: Any,
        bits: str | None = None,
        model: str | None = None,
        *,
        packed: bool | str | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
    ) -> Codebooks:
        """Read a NumPy, CSV or `$readmem` file, a list of them, or a dict of them by name."""
        said = {"bits": bits, "model": model, "packed": bit_order(packed)}
        books, labels, notes = gather_codebooks(path, said, encoding, delimiter)
        return cls(books, labels, **notes)

    def save(self, path: str | Path) -> None:
        """Write an `.npz` that keeps names, labels, scales, `bits`, `packed` and the model."""
        notes = {
            "bits": self.bits,
            "model": self.embedding and self.model,
            "blocks": self.axes[0] if self.model == "blocks" else None,
            "packed": self.bit_order,
        }
        pairs = zip(self.arrays, self.scales, strict=True)
        arrays = [array if scale == 1 else array * scale for array, scale in pairs]
        write_codebooks(Path(path), self.names, arrays, self.labels, notes)

    def __getitem__(self, factor: str | int) -> NDArray[Any]:
        """The (M, D) codewords of a factor, by its name or position."""
        by_name = isinstance(factor, str) or str(factor) in self.names
        return self.arrays[self.factor(factor) if by_name else factor]  # type: ignore[index]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter(self.arrays)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}={m}" for name, m in zip(self.names, self.sizes, strict=True))
        model = f", model={self.model}" if self.embedding else ""
        return f"<Codebooks {sizes}, dim={self.dim}{model}>"

    @cached_property
    def constant_terms(self) -> Ints:
        """The indices of terms whose elements are all equal, at most one of each sign."""
        if isinstance(self.coincidences, ambiguity.Coincidences):
            found = self.coincidences.constants()
        else:
            rows = [np.flatnonzero((a == a[:, :1]).all(axis=1) & a.any(axis=1)) for a in self]
            found = [tuple(own[0] for own in rows)] if all(map(len, rows)) else []
        return np.array(found, np.int64).reshape(-1, len(self))

    @cached_property
    def equal_sums(self) -> EqualSums:
        assert self.embedding
        return EqualSums(self.embedding)

    @property
    def has_alternatives(self) -> bool:
        """Whether different terms may be the same vector."""
        return bool(self.coincidences.possible)

    def products(self, indices: NDArray[np.integer]) -> NDArray[Any]:
        """The (..., D) vectors of the terms with these (..., F) indices, less any `scale`."""
        codewords = (array.take(indices[..., f], axis=0) for f, array in enumerate(self.arrays))
        return reduce(self.algebra.bind, codewords)

    def fingerprints(self, indices: NDArray[np.integer]) -> NDArray[np.uint64]:
        """A hash for each of the (..., F) terms: equal where the terms are the same vector."""
        return np.bitwise_xor.reduce([h[indices[..., f]] for f, h in enumerate(self.hashes)])

    def alternatives(self, term: Any, limit: int = 16) -> list[tuple[int, ...]]:
        """The indices of up to `limit` other terms that are the same vector as `term`."""
        if not self.coincidences.possible:
            return []
        own = term_indices(self, term)
        others = (other for other in self.coincidences.others(own) if other != own)
        return sorted(set(islice(others, limit)))

    def encode(self, terms: Any, weights: Any = None) -> NDArray[Any]:
        """The (D,) sum of a list of terms, or the (B, D) sums of a list of such lists.

        A term has an index or a label for each factor: in order, or in a dict by name. Terms that
        are all -1 are padding, so `encode(result.indices, result.weights)` re-encodes a result.
        """
        indices = as_indices(self, terms)
        present = indices[..., 0] >= 0
        scale = present.astype(np.int64)
        if weights is not None:
            weights = as_array(weights, "weights")
            if weights.shape != scale.shape:
                raise UnbundleError(f"weights have shape {weights.shape}; give {scale.shape}")
            if weights.dtype.kind == "c" or not np.isfinite(weights[present]).all():
                raise UnbundleError("weights must be finite real numbers")
            scale = scale * np.where(present, weights, 0)
            with np.errstate(over="ignore"):
                largest = np.abs(scale * 1.0).sum(axis=-1).max(initial=0)
            (scale,) = without_overflow([scale], largest, "weights")
        dtype = np.result_type(scale, *self.arrays)
        total = np.zeros((*indices.shape[:-2], self.dim), dtype)
        for k in range(indices.shape[-2]):
            total += scale[..., k, None] * self.products(indices[..., k, :])
        return total if self.scale == 1 else total * self.scale
