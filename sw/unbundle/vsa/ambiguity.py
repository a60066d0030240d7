"""Different terms that are the same vector."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.arrays import Bits, Ints
from unbundle.spec.packets import pack_long_words

SAMPLE = 256
"""Codewords of each codebook that enter the check of a pair of them."""
MOST_LISTED, MOST_TABLED, MOST_ROWS = 1 << 20, 1 << 22, 4096

Fingerprints = NDArray[np.uint64]


def fingerprints(book: Bits) -> Fingerprints:
    """A 64-bit hash of each codeword, such that the hash of a product is the XOR of its factors'.

    Each bit is the parity of a fixed random subset of the elements.
    """
    words = np.ascontiguousarray(book.T)
    masks = np.random.default_rng(0).integers(1 << 64, size=(64, len(words), 1), dtype=np.uint64)
    hashes = np.zeros(len(book), np.uint64)
    for mask in masks:
        hashes = hashes << 1 | np.bitwise_count(np.bitwise_xor.reduce(words & mask)) & 1
    return hashes


def causes(names: Sequence[str], hashes: Sequence[Fingerprints]) -> list[str]:
    """The reasons, of those that are quick to find, why two terms can be the same vector."""
    found = []
    for name, book in zip(names, hashes, strict=True):
        if len(repeated := _repeated(book)):
            first, second = np.flatnonzero(book == repeated[0])[:2]
            found.append(f"codebook {name!r} has duplicate rows, such as {first} and {second}")
    for a, b in combinations(range(len(names)), 2):
        pair = f"codebooks {names[a]!r} and {names[b]!r}"
        products = np.unique(hashes[a][:SAMPLE])[:, None] ^ np.unique(hashes[b][:SAMPLE])
        if len(np.intersect1d(hashes[a], hashes[b])) > 1:
            found.append(f"{pair} share the same codewords")
        elif len(_repeated(products)):
            found.append(f"{pair} make some products in more than one way")
    listed = len(names) > 2 and math.prod(map(len, hashes)) <= MOST_LISTED
    if listed and not found and len(_repeated(all_products(hashes))):
        found.append("three or more codebooks make some products in more than one way")
    return found


def _repeated(hashes: Fingerprints) -> Fingerprints:
    ordered = np.sort(hashes, axis=None)
    return ordered[1:][ordered[1:] == ordered[:-1]]


class Coincidences:
    """Finds the terms that are one vector, however many codebooks it takes."""

    def __init__(self, packed: Sequence[Bits], hashes: Sequence[Fingerprints], dim: int) -> None:
        self._packed, self._hashes = packed, hashes
        self._sizes = [len(book) for book in packed]
        self._negation = fingerprints(pack_long_words(np.ones((1, dim), bool)))[0]

    @cached_property
    def possible(self) -> bool:
        """False if no two terms are equal."""
        if math.prod(self._sizes) <= MOST_LISTED:
            return bool(len(_repeated(all_products(self._hashes))))
        return not _independent([row for book in self._packed for row in book[1:] ^ book[0]])

    def others(self, term: Sequence[int], sign: int = 1) -> Iterator[tuple[int, ...]]:
        """The terms that are `sign` times this one."""
        own = np.bitwise_xor.reduce(
            [book[index] for book, index in zip(self._hashes, term, strict=True)]
        )
        return self._terms_with(own ^ self._negation if sign < 0 else own, term)

    def constants(self) -> list[tuple[int, ...]]:
        """A term that is +1 throughout, and one that is -1, if there are any."""
        near = (0,) * len(self._sizes)
        found = (next(self._terms_with(h, near), None) for h in (np.uint64(0), self._negation))
        return [term for term in found if term]

    def _terms_with(self, target: Any, near: Sequence[int]) -> Iterator[tuple[int, ...]]:
        """The terms of this fingerprint: in a vast space, those within two indices of `near`."""
        for table in self._tables:
            term, rest = list(near), target
            for factor in set(range(len(term))) - set(table.factors):
                rest ^= self._hashes[factor][term[factor]]
            for indices in table.find(rest):
                for factor, index in zip(table.factors, indices, strict=True):
                    term[factor] = int(index)
                yield tuple(term)

    @cached_property
    def _tables(self) -> list[_Table]:
        factors = range(len(self._sizes))
        whole = math.prod(self._sizes[f] for f in _halves(self._sizes, factors)[1]) <= MOST_TABLED
        groups = [tuple(factors)] if whole else combinations(factors, 2)
        return [_Table(self._hashes, *_halves(self._sizes, group)) for group in groups]


class _Table:
    """The products of some factors, in two halves that meet in the middle."""

    def __init__(self, hashes: Sequence[Fingerprints], head: list[int], tail: list[int]) -> None:
        self.factors = head + tail
        self._sizes = [len(hashes[factor]) for factor in self.factors]
        self._head, self._tail = (all_products([hashes[f] for f in half]) for half in (head, tail))
        self._mask = np.uint64((8 << len(self._tail).bit_length()) - 1)
        self._present = np.zeros(int(self._mask) + 1, bool)
        self._present[self._tail & self._mask] = True

    @cached_property
    def _sorted(self) -> tuple[Ints, Fingerprints]:
        order = np.argsort(self._tail)
        return order, self._tail[order]

    def find(self, target: np.uint64) -> Iterator[tuple[Any, ...]]:
        (order, tail), expected = self._sorted, self._head ^ target
        heads = np.flatnonzero(self._present[expected & self._mask])
        first, stop = (np.searchsorted(tail, expected[heads], side) for side in ("left", "right"))
        for at in np.flatnonzero(stop > first):
            for row in np.sort(order[first[at] : stop[at]]):
                yield np.unravel_index(heads[at] * len(tail) + row, self._sizes)


def all_products(hashes: Sequence[Fingerprints]) -> Fingerprints:
    """In the order of their indices."""
    return reduce(np.bitwise_xor.outer, hashes, np.zeros(1, np.uint64)).ravel()


def _halves(sizes: Sequence[int], factors: Sequence[int]) -> list[list[int]]:
    """With about as many products in each, the smaller first."""
    halves: list[list[int]] = [[], []]
    for factor in sorted(factors, key=sizes.__getitem__, reverse=True):
        halves[0].append(factor)
        halves.sort(key=lambda half: math.prod(sizes[f] for f in half))
    return halves


def _independent(rows: list[Bits]) -> bool:
    """Whether no rows XOR to zero. Their first bits are enough to show that, nearly always."""
    words, basis = len(rows) // 64 + 2, dict[int, int]()
    if len(rows) > min(MOST_ROWS, 64 * len(rows[0])):
        return False
    for row in rows:
        bits = int.from_bytes(row[:words].tobytes())
        while bits.bit_length() in basis:
            bits ^= basis[bits.bit_length()]
        if not bits:
            return False
        basis[bits.bit_length()] = bits
    return True
