"""The direct proposer: the host scores every product in floating point.

The factors are split in two. A residual times each product of the first part, the *probes*, meets a
table of the products of the second part in one matrix multiplication.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.estimation.criteria import Criteria
from unbundle.estimation.estimates import WORKING_SET
from unbundle.estimation.update import Candidates
from unbundle.search.attempts import Polarity
from unbundle.spec.arrays import Floats, Ints, Records
from unbundle.support.jit import jit_allocating, jit_entry_point
from unbundle.vsa.codebooks import Codebooks

Singles = NDArray[Any]
"""Of float32 or complex64."""

MAX_TABLE_SIZE = 1 << 21
"""The numbers in a table of more than one codebook, which should stay in the cache."""
PROBE_COST = 24
"""Of forming an element of a probe, in the multiplications of a matrix product."""
SELECTION_COST = 64
"""Of testing one score, in the same unit."""
MIN_CANDIDATES = 128
"""A round may add these and double the working set. A fit costs the square of its size."""
MIN_CORRELATED_CANDIDATES = 8
BIN_COUNT = 256


class Split(NamedTuple):
    cost: float
    """In multiplications, for one query."""
    probe_factors: list[int]
    table_factors: list[int]


def choose_split(books: Codebooks) -> Split:
    """The cheapest split whose table is within `MAX_TABLE_SIZE`, or holds one codebook."""
    embedding, order = books.embedding, sorted(range(len(books)), key=books.sizes.__getitem__)
    shapes = embedding.shapes if embedding else [(books.dim,)] * len(books)
    parts = 1 + bool(embedding and embedding.is_complex)
    splits = []
    for cut in range(len(books)):
        probe_count = math.prod(books.sizes[factor] for factor in order[:cut])
        table_shape = np.broadcast_shapes(*(shapes[factor] for factor in order[cut:]))
        table_size = parts * math.prod([*table_shape, *(books.sizes[f] for f in order[cut:])])
        if table_size <= MAX_TABLE_SIZE or cut == len(books) - 1:
            probe_size = parts * math.prod(np.broadcast_shapes(*shapes))
            cost = probe_count * (table_size + PROBE_COST * probe_size * bool(cut))
            cost += SELECTION_COST * math.prod(books.sizes)
            splits.append(Split(float(cost), order[:cut], order[cut:]))
    return min(splits)


def build_unit_codewords(books: Codebooks) -> list[Singles]:
    """The codebooks in single precision, with a mean square of 1 and broadcastable shapes."""
    if not (embedding := books.embedding):
        return [book.astype(np.float32) for book in books]
    dtype, result = np.complex64 if embedding.is_complex else np.float32, []
    for factor, book in enumerate(embedding.factors):
        norms = np.sqrt((np.abs(book) ** 2).mean(axis=1, keepdims=True))
        unit_book = (book / np.where(norms, norms, 1)).astype(dtype)
        result.append(embedding.reshape_codewords(unit_book, factor))
    return result


class DirectScorer:
    def __init__(self, books: Codebooks) -> None:
        _, probe_factors, table_factors = choose_split(books)
        codewords = build_unit_codewords(books)
        self._order = np.array(probe_factors + table_factors)
        self._sizes = np.array(books.sizes)
        self._shape = np.broadcast_shapes(*(book.shape[1:] for book in codewords))
        table = _bind_all([codewords[factor] for factor in table_factors])
        self._probes = None
        if probe_factors:
            self._probes = _bind_all([codewords[factor] for factor in probe_factors]).conj()
        self._table = table.reshape(len(table), -1)
        # A tensor product's other factors are contracted before the table is met.
        self._axes = tuple(2 + axis for axis, size in enumerate(table.shape[1:]) if size == 1)
        powers = np.abs(self._table) ** 2
        if self._probes is None:
            powers = powers.sum(axis=1)
        else:
            probe_powers = np.broadcast_to(
                np.abs(self._probes) ** 2, (len(self._probes), *self._shape)
            )
            powers = self._contract(probe_powers[None]) @ powers.T
        self._inverse_norms = 1 / np.sqrt(np.where(powers, powers, np.inf).ravel())
        self.row_size = len(self._inverse_norms) // len(table) * max(len(table), table[0].size)
        """About the numbers that scoring one query holds at a time."""

    def propose(
        self,
        residuals: Floats,
        rows: Ints,
        states: Records,
        criteria: Criteria,
        polarity: int,
        is_coherent: bool,
    ) -> Candidates:
        scores = self._compute_scores(residuals, criteria.dim)
        arguments = self._inverse_norms, self._order, self._sizes, criteria, polarity, is_coherent
        return Candidates(*_select_candidates(scores, rows, states, *arguments))

    def compute_peak_z(self, residuals: Floats, dim: int) -> Singles:
        """The largest magnitude of a product's z-score in each row."""
        return np.abs(self._compute_scores(residuals, dim) * self._inverse_norms).max(axis=1)

    def _compute_scores(self, residuals: Floats, dim: int) -> Singles:
        vectors = _normalize_rows(residuals, dim).view(self._table.dtype)
        if self._probes is not None:
            vectors = self._contract(vectors.reshape(len(vectors), 1, *self._shape) * self._probes)
        scores = vectors.view(np.float32) @ self._table.view(np.float32).T
        return scores.reshape(len(residuals), len(self._inverse_norms))

    def _contract(self, probes: Singles) -> Singles:
        """From (B, probes, *shape) to (B * probes, the length of a table row)."""
        return (probes.sum(self._axes) if self._axes else probes).reshape(-1, self._table.shape[1])


def _bind_all(books: Sequence[Singles]) -> Singles:
    """Every product of these codebooks, in the order of their indices."""

    def bind_pairs(a: Singles, b: Singles) -> Singles:
        products = a[:, None] * b
        return products.reshape(-1, *products.shape[2:])

    return reduce(bind_pairs, books)


@jit_entry_point
def _normalize_rows(vectors: Floats, dim: int) -> Singles:
    """To a variance of 1, which makes the scores z-scores."""
    result = np.empty(vectors.shape, np.float32)
    for row in range(len(vectors)):
        power = 0.0
        for value in vectors[row]:
            power += value * value
        scale = math.sqrt(dim / power) if power else 0.0
        for i in range(vectors.shape[1]):
            result[row, i] = scale * vectors[row, i]
    return result


@jit_entry_point
def _select_candidates(
    scores: Singles,
    rows: Ints,
    states: Records,
    inverse_norms: Singles,
    order: Ints,
    sizes: Ints,
    criteria: Criteria,
    polarity: int,
    is_coherent: bool,
) -> tuple[Ints, Floats]:
    selected, width = np.empty((len(rows), len(criteria.admission)), np.int64), 0
    counts = np.zeros(len(rows), np.int64)
    for index, row in enumerate(rows):
        counts[index] = _admit(
            scores[index],
            inverse_norms,
            states[row],
            criteria,
            polarity,
            is_coherent,
            selected[index],
        )
        width = max(width, counts[index])
    terms, z_scores = (
        np.zeros((len(rows), width, len(sizes)), np.int64),
        np.zeros((len(rows), width)),
    )
    for index in range(len(rows)):
        for slot in range(counts[index]):
            product = selected[index, slot]
            z_scores[index, slot] = scores[index, product]
            for factor in order[::-1]:
                product, terms[index, slot, factor] = divmod(product, sizes[factor])
    return terms, z_scores


@jit_allocating
def _admit(
    scores: Singles,
    inverse_norms: Singles,
    state: Any,
    criteria: Criteria,
    polarity: int,
    is_coherent: bool,
    out: Ints,
) -> int:
    """The step-up procedure of Benjamini and Hochberg. Return how many products are in `out`.

    `scores` become z-scores in place. If the products are nearly parallel (`is_coherent`), one
    with a low score can still lower the residual much, so the best few are always admitted.
    """
    # Floats of one sign are ordered like their bit patterns, and a maximum of integers vectorizes.
    patterns, highest, lowest = scores.view(np.int32), np.int32(0), np.uint32(1 << 31)
    positive_power = negative_power = np.float32(0)
    for product in range(len(scores)):
        z = scores[product] = scores[product] * inverse_norms[product]
        positive_power += z * z if z > 0 else np.float32(0)
        negative_power += z * z if z < 0 else np.float32(0)
    for product in range(len(scores)):
        highest, lowest = max(highest, patterns[product]), max(lowest, np.uint32(patterns[product]))
    peak, negative_peak = np.int32(highest).view(np.float32), -np.uint32(lowest).view(np.float32)
    is_signed = criteria.is_signed or state["has_negative_terms"]
    if criteria.allows_negative and polarity & Polarity.NEGATIVE.value:
        is_signed |= negative_peak > max(peak, criteria.detection[1])
    peak = max(peak, negative_peak) if is_signed else peak

    held, max_index = state["counts"][WORKING_SET], len(criteria.admission) - 1
    room = min(max_index - held, MIN_CANDIDATES + held)
    if is_coherent or criteria.coherences.any():  # Many products score high for each term.
        room = min(room, MIN_CORRELATED_CANDIDATES + held)
    # Heavy-tailed products interfere more than noise does. The sign without terms shows how much.
    spread = math.sqrt(max(1.0, 2 * np.minimum(positive_power, negative_power) / len(scores)))
    # A search that is stuck admits more. Two signs double the chance candidates.
    is_stuck = state["has_hidden_terms"] or not state["is_significant"]
    widening = 1.0 if not is_stuck else 4.0 ** min(8, state["stall_count"])
    widening /= 1 + (is_signed and not criteria.is_signed)
    floor = criteria.admission[min(max_index, int((held + room) * widening))]
    min_z = np.float32(peak / 4 if is_coherent else min(peak, floor))

    # Counting in bins finds the threshold without a sort.
    counts, scale = np.zeros(BIN_COUNT + 1, np.int64), BIN_COUNT / np.maximum(peak - min_z, 1e-3)
    for z in scores:
        if abs(z) >= min_z and (is_signed or z > 0):
            counts[int((peak - abs(z)) * scale)] += 1
    total, last_bin, has_terms = 0, 0, is_coherent or is_stuck
    for index in range(len(counts)):
        total += counts[index]
        if counts[index] and total <= room:
            z = peak - (index + 0.5) / scale
            has_terms |= z > criteria.discovery[total]
            if (
                is_coherent
                or z > spread * criteria.admission[min(max_index, int((held + total) * widening))]
            ):
                last_bin = index
    count, min_z = 0, np.float32(max(min_z, peak - (last_bin + 1) / scale))
    for product in range(len(scores) if has_terms else 0):
        if abs(scores[product]) >= min_z and (is_signed or scores[product] > 0) and count < room:
            out[count], count = product, count + 1
    return count
