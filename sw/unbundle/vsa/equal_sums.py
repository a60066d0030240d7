"""Whether other terms give the same sum as those of an answer."""

import math
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.packets import pack_long_words
from unbundle.vsa.codebooks import Codebooks

SMALL_DIM = 64
MIN_EXCHANGE_COHERENCE = 0.45
"""Below this coherence, and above `SMALL_DIM`, no two terms can trade elements."""
MOST_SUMS = 1 << 21
RARE, LIKELY = -14.0, -5.0
"""The log of the number of other sets that chance gives one sum."""

Terms = NDArray[np.integer]


def always_unique(books: Codebooks, count: int) -> bool:
    """Whether every sum of so many terms with positive weights can be made in only one way."""
    if books.embedding:
        sums = books.equal_sums
        may_differ = count > 1 and (_may_trade(books) or sums.may_be_underdetermined(count))
        return not (books.coincidences.possible or may_differ)
    chance = _log_other_sets(books, count)
    return not (books.coincidences.possible or _may_trade(books) or chance > RARE)


def is_ambiguous(books: Codebooks, terms: Terms, weights: NDArray[np.floating]) -> bool:
    """Other terms may have weights of either sign only if some of these do."""
    if any(books.alternatives(term, limit=1) for term in terms):
        return True
    if (weights < 0).any() and any(any(books.coincidences.others(t, -1)) for t in terms.tolist()):
        return True
    if len(terms) < 2:
        return False
    if books.embedding:
        return books.equal_sums.is_underdetermined(terms) or (
            _may_trade(books) and books.equal_sums.has_exchange(terms, np.sign(weights))
        )
    if _may_trade(books) and _two_trade(books, terms, weights < 0):
        return True
    whole = (weights % 1 == 0).all() and np.abs(weights).sum() <= books.dim / 4
    repeats = np.abs(weights).astype(int) if whole else np.ones(len(terms), int)
    vectors = books.products(terms) * np.sign(weights).astype(int)[:, None]
    return _other_set(books, vectors.repeat(repeats, axis=0), signed=bool((weights < 0).any()))


def _may_trade(books: Codebooks) -> bool:
    if books.embedding and books.equal_sums.has_dependent_codewords:
        return True
    return books.correlated or books.coherence > MIN_EXCHANGE_COHERENCE or books.dim <= SMALL_DIM


def _two_trade(books: Codebooks, terms: Terms, negative: NDArray[np.bool_]) -> bool:
    """Whether two terms can each change an index, and flip only elements where they cancel.

    That covers swapped indices, and opposite points of a circle that move together.
    """
    # A move is of its `owner` from an `old` codeword to a `new` one, numbered through all books.
    factors = np.arange(len(books)).repeat(books.sizes)
    firsts = np.cumsum(books.sizes) - books.sizes
    owner, new = np.indices((len(terms), len(factors))).reshape(2, -1)
    old = (terms + firsts)[:, factors].ravel()
    hashes, words = np.concatenate(books.hashes), np.concatenate(books.packed)
    changes = hashes[old] ^ hashes[new]
    order = np.argsort(changes)[np.count_nonzero(changes == 0) :]
    vectors = pack_long_words((books.products(terms) < 0) != negative[:, None])
    for gap in range(1, len(order)):
        equal = changes[order[gap:]] == changes[order[:-gap]]
        if not equal.any():
            break
        pairs = np.stack([order[gap:][equal], order[:-gap][equal]])
        for a, b in np.array_split(pairs, 1 + pairs.size * words.shape[1] // MOST_SUMS, axis=1):
            flips, cancel = words[old[a]] ^ words[new[a]], vectors[owner[a]] ^ vectors[owner[b]]
            # Flipping all of those elements would only exchange the two.
            if (~(flips & ~cancel).any(axis=1) & (flips != cancel).any(axis=1)).any():
                return True
    return False


def _other_set(books: Codebooks, vectors: NDArray[np.integer], signed: bool) -> bool:
    """Whether as many other products have the same sum, as chance allows at a small dimension.

    Where the sets are too many to meet in the middle, the odds decide.
    """
    count, products = len(vectors), math.prod(books.sizes) << signed
    chance = _log_other_sets(books, count)
    if chance < RARE or products ** (count - count // 2) > MOST_SUMS:
        return chance > LIKELY
    # A hash that adds as the vectors do.
    mixer = np.random.default_rng(0).integers(1 << 56, size=books.dim)
    pool = books.products(np.indices(books.sizes).reshape(len(books), -1).T) @ mixer
    pool, own = np.append(pool, -pool) if signed else pool, vectors @ mixer
    halves = count - count // 2, count // 2
    large, small = (reduce(np.add.outer, [pool] * size).ravel() for size in halves)
    return bool(
        any(
            not np.isin(pool[list(np.unravel_index(at, [len(pool)] * size))], own).all()
            for size, sums, others in zip(halves, (large, small), (small, large), strict=True)
            for at in np.flatnonzero(np.isin(own.sum() - sums, others))
        )
    )


def _log_other_sets(books: Codebooks, count: int) -> float:
    """The sets of so many terms, times the chance that one has a given sum."""
    count = max(1, count)
    log_sets = count * math.log(math.prod(books.sizes)) - math.lgamma(count + 1)
    return log_sets + books.dim * math.log(math.comb(2 * count, count) / 4**count)
