"""Different sets of terms with the same sum, where codewords are not bipolar."""

from collections import Counter
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.arrays import Floats
from unbundle.vsa.models.elementwise import Vectors
from unbundle.vsa.models.embedding import Embedding
from unbundle.vsa.models.equal_terms import EQUAL

MAX_RANK_SAMPLE = 256
HASH_COUNT = 3


class EqualSums:
    def __init__(self, embedding: Embedding) -> None:
        self._embedding = embedding

    @cached_property
    def ranks(self) -> list[int]:
        """Of each codebook over the reals. A large one is assumed full if a sample of it is."""
        ranks = []
        for book in self._embedding.factors:
            rows = book[np.linspace(0, len(book) - 1, min(len(book), MAX_RANK_SAMPLE), dtype=int)]
            rows = rows.view(float)
            rank = int(np.linalg.matrix_rank(rows @ rows.T, hermitian=True, rtol=EQUAL**2))
            ranks.append(rank if rank < len(rows) else min(len(book), rows.shape[1]))
        return ranks

    def may_be_underdetermined(self, term_count: int) -> bool:
        pairs = zip(self.ranks, self._embedding.factors, strict=True)
        return any(rank < len(book) and 2 * term_count > rank for rank, book in pairs)

    @property
    def has_dependent_codewords(self) -> bool:
        """Beyond what the length of the codewords forces."""
        pairs = zip(self.ranks, self._embedding.factors, strict=True)
        return any(rank < min(book.view(float).shape) for rank, book in pairs)

    def is_underdetermined(self, terms: NDArray[np.integer]) -> bool:
        """Whether terms that differ in one factor alone exceed half its rank.

        Past that a sum of dependent codewords need not be unique.
        """
        for factor, (rank, book) in enumerate(
            zip(self.ranks, self._embedding.factors, strict=True)
        ):
            if rank < len(book) and 2 * len(terms) > rank:
                others = np.delete(terms, factor, axis=1).tolist()
                if 2 * max(Counter(map(tuple, others)).values()) > rank:
                    return True
        return False

    def has_exchange(self, terms: NDArray[np.integer], signs: Floats) -> bool:
        """Whether two terms can each change one index and keep their sum."""
        factors = range(terms.shape[1])
        hashes = np.concatenate([self._hash_neighbors(terms, factor) for factor in factors], axis=1)
        hashes *= signs[:, None, None]
        own = hashes[np.arange(len(terms)), terms[:, 0]]
        owners = np.arange(len(terms)).repeat(hashes.shape[1])
        changes = (hashes - own[:, None]).reshape(-1, HASH_COUNT)
        tolerance = EQUAL * np.abs(hashes).mean()
        order = np.argsort(changes[:, 0])
        order = order[np.abs(changes[order]).max(axis=1) > tolerance]
        changes, owners = changes[order], owners[order]
        starts, stops = (
            np.searchsorted(changes[:, 0], bound - changes[:, 0])
            for bound in (-tolerance, tolerance)
        )
        for offset in range((stops - starts).max(initial=0)):
            a = np.flatnonzero(starts + offset < stops)
            b = starts[a] + offset
            cancels = np.abs(changes[a] + changes[b]).max(axis=1) <= tolerance
            # Two terms that only become each other are the same answer.
            is_new = np.abs(own[owners[a]] + changes[a] - own[owners[b]]).max(axis=1) > tolerance
            if (cancels & is_new & (owners[a] != owners[b])).any():
                return True
        return False

    def _hash_neighbors(self, terms: NDArray[np.integer], factor: int) -> Floats:
        """(K, M, `HASH_COUNT`): random linear functions of each term with each codeword."""
        embedding, book = self._embedding, self._embedding.factors[factor]
        codewords = [own[indices] for own, indices in zip(embedding.factors, terms.T, strict=True)]
        codewords[factor] = np.ones_like(codewords[factor])
        others = embedding.bind(codewords)
        probes = others[:, None] * self._mixers
        probes = probes.reshape(-1, *np.broadcast_shapes(*embedding.shapes))
        axes = [1 + axis for axis, size in enumerate(embedding.shapes[factor]) if size == 1]
        hashes = (probes.sum(tuple(axes)).reshape(len(probes), -1) @ book.T).real
        return np.asarray(hashes.reshape(len(terms), HASH_COUNT, -1).mT)

    @cached_property
    def _mixers(self) -> Vectors:
        size = HASH_COUNT, len(self._embedding.get_source_indices(0)) << self._embedding.is_complex
        return np.random.default_rng(0).normal(size=size).view(self._embedding.factors[0].dtype)
