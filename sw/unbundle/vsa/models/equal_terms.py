"""Different terms that are the same vector, where codewords are not bipolar."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import combinations

import numpy as np

from unbundle.vsa.models.elementwise import Vectors
from unbundle.vsa.models.embedding import Embedding

PROBED, MOST_LISTED = 32, 1 << 20
EQUAL = 1e-5
"""Of a length. Codewords may have been made in float32."""


class EqualProducts:
    """Lists a random projection of every product, and checks those whose projections are equal."""

    def __init__(self, embedding: Embedding) -> None:
        self._embedding, rng = embedding, np.random.default_rng(0)
        probed = rng.permutation(len(embedding.get_source_indices(0)))[:PROBED]
        self._probes = [
            own[:, embedding.get_source_indices(factor)[probed]]
            for factor, own in enumerate(embedding.factors)
        ]
        self._mixer = rng.normal(size=(len(probed), 2)).view(complex).ravel()
        self._sizes = [len(own) for own in embedding.factors]

    @cached_property
    def possible(self) -> bool:
        """False if no two terms are equal."""
        if math.prod(self._sizes) > MOST_LISTED:
            return True
        sketches = np.sort(self._whole)
        near, gap = EQUAL * np.abs(sketches).mean(), 1
        while (sketches.real[gap:] - sketches.real[:-gap] <= near).any():
            if (np.abs(sketches[gap:] - sketches[:-gap]) <= near).any():
                return True
            gap += 1
        return False

    def others(self, term: Sequence[int], sign: int = 1) -> Iterator[tuple[int, ...]]:
        """The terms that are `sign` times this one: in a vast space, within two indices of it."""
        factors, target = range(len(term)), sign * self._build_product(term)
        sketch = sign * math.prod(_select_rows(self._probes, term)) @ self._mixer
        whole = math.prod(self._sizes) <= MOST_LISTED
        pairs = [g for g in combinations(factors, 2) if self._count(g) <= MOST_LISTED]
        for group in [tuple(factors)] if whole else [*pairs, *combinations(factors, 1)]:
            sketches = self._whole if whole else self._sketches(group, term)
            for at in np.flatnonzero(np.abs(sketches - sketch) <= EQUAL * np.abs(sketches).mean()):
                changed = dict(
                    zip(group, np.unravel_index(at, [self._sizes[f] for f in group]), strict=True)
                )
                other = tuple(int(changed.get(factor, term[factor])) for factor in factors)
                error = np.linalg.norm(self._build_product(other) - target)
                if error <= EQUAL * np.linalg.norm(target):
                    yield other

    @cached_property
    def _whole(self) -> Vectors:
        return self._sketches(tuple(range(len(self._sizes))), [0] * len(self._sizes))

    def _sketches(self, group: Sequence[int], term: Sequence[int]) -> Vectors:
        """Of the term with every choice of codewords for a group of its factors."""
        rows = [own if f in group else own[[term[f]]] for f, own in enumerate(self._probes)]
        cut = min(range(len(rows) + 1), key=lambda at: max(map(_rows_in, (rows[:at], rows[at:]))))
        head, tail = (
            reduce(lambda a, b: (a[:, None] * b).reshape(-1, a.shape[1]), half, first[None])
            for half, first in ((rows[:cut], self._mixer), (rows[cut:], np.ones_like(self._mixer)))
        )
        return np.asarray(head @ tail.T).ravel()

    def _count(self, group: Sequence[int]) -> int:
        return math.prod(self._sizes[factor] for factor in group)

    def _build_product(self, term: Sequence[int]) -> Vectors:
        return self._embedding.bind(_select_rows(self._embedding.factors, term))


def _select_rows(books: Sequence[Vectors], term: Sequence[int]) -> list[Vectors]:
    return [book[index] for book, index in zip(books, term, strict=True)]


def _rows_in(books: Sequence[Vectors]) -> int:
    return math.prod(map(len, books))
