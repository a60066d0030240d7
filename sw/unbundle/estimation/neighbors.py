"""A term's *neighbors* differ from it in one index.

The core works on signs, and among correlated codewords it finds only the right neighborhood. The
host then compares neighbors on the query's own values.
"""

import numpy as np
from numpy.typing import NDArray

from unbundle.estimation.criteria import Criteria
from unbundle.estimation.dictionary import (
    Dictionary,
    build_atoms,
    compute_dot,
    compute_overlap,
    correlate,
    subtract_atom,
    subtract_atoms,
)
from unbundle.estimation.estimates import ANSWER, Estimates, load_support
from unbundle.estimation.update import Candidates
from unbundle.spec.arrays import Bits, Floats, Ints
from unbundle.spec.shape import MAX_SIZE
from unbundle.support.jit import jit_allocating, jit_entry_point, jit_no_refcount

MAX_COSINE = 1 - 1e-7
"""Atoms that are more similar than this are the same vector."""
MIN_ADDITION_Z = 2.0
MAX_EXCHANGED_TERMS = 12
"""Every pair among this many of the strongest terms is tried with one index exchanged."""
SCAN_WORDS = 1 << 15
"""Neighbors are built in chunks of this size, which stay in the cache."""


@jit_allocating
def scan_neighbors(
    dictionary: Dictionary, term: Ints, factor: int, vector: Floats, max_count: int
) -> Floats:
    """Put each of the first `max_count` codewords of `factor` into `term`.

    Return (2, count): the dot products of those atoms, at unit length, with `vector` and `term`.
    """
    count = min(max_count, dictionary.sizes[factor])
    dots, own = np.empty((2, count)), build_atoms(dictionary, term.reshape(1, -1))[0]
    chunk_size = max(1, SCAN_WORDS // len(own))
    for first in range(0, count, chunk_size):
        terms = np.empty((min(chunk_size, count - first), len(term)), np.int64)
        for index in range(len(terms)):
            for other in range(len(term)):
                terms[index, other] = first + index if other == factor else term[other]
        atoms = build_atoms(dictionary, terms)[:-1]
        for index, dot in enumerate(correlate(dictionary, atoms, vector)):
            norm = np.sqrt(compute_overlap(dictionary, atoms[index], atoms[index])) or 1.0
            dots[0, first + index] = dot / norm
            dots[1, first + index] = compute_overlap(dictionary, atoms[index], own) / norm
    return dots


@jit_no_refcount
def _find_best_replacement(dots: Floats, own: int, weight: float) -> tuple[int, float]:
    """From a scan of the residual: the best codeword in place of `own`, and the power it gains."""
    best, best_power = own, -np.inf
    for index in range(dots.shape[1]):
        power = max(0.0, np.sign(weight) * (dots[0, index] + weight * dots[1, index])) ** 2
        if power > best_power and abs(dots[1, index]) < MAX_COSINE * dots[1, own]:
            best, best_power = index, power
    return best, best_power - (dots[0, own] + weight * dots[1, own]) ** 2


@jit_no_refcount
def _find_best_addition(dots: Floats, own: int, weight: float) -> tuple[int, float]:
    """The same for a codeword beside `own`, of which only the orthogonal part counts."""
    best, best_gain = own, 0.0
    for index in range(dots.shape[1]):
        cosine = dots[1, index] / dots[1, own]
        power = max(0.0, np.sign(weight) * (dots[0, index] - cosine * dots[0, own])) ** 2
        if abs(cosine) < MAX_COSINE and power > best_gain * (1 - cosine**2):
            best, best_gain = index, power / (1 - cosine**2)
    return best, best_gain


@jit_entry_point
def propose_neighbors(
    rows: Ints, dictionary: Dictionary, criteria: Criteria, estimates: Estimates
) -> Candidates:
    """For each term of each answer, the neighbors that promise a better fit."""
    factor_count = len(dictionary.sizes)
    width = 4 * factor_count * estimates.weights.shape[2] + 2
    terms, scores = (
        np.zeros((len(rows), width, factor_count), np.int64),
        np.zeros((len(rows), width)),
    )
    max_count = 0
    for index, row in enumerate(rows):
        count = _propose_row(row, dictionary, criteria, estimates, terms[index], scores[index])
        max_count = max(max_count, count)
    return Candidates(terms[:, :max_count].copy(), scores[:, :max_count].copy())


@jit_allocating
def _propose_row(
    row: int,
    dictionary: Dictionary,
    criteria: Criteria,
    estimates: Estimates,
    out: Ints,
    scores: Floats,
) -> int:
    terms, weights = load_support(estimates, row, ANSWER)
    atoms, count = build_atoms(dictionary, terms), 0
    residual = subtract_atoms(dictionary, estimates.queries[row], atoms, weights)
    variance = compute_dot(residual, residual) / dictionary.dim
    for pair_term in _find_best_exchange(dictionary, criteria, terms, weights, atoms, residual)[0]:
        count = _append(out, scores, count, pair_term, 0, pair_term[0], weights[0] * variance)
    for own in range(len(terms)):
        term, weight, sign = terms[own], weights[own], np.sign(weights[own])
        is_split = _has_similar_atom(dictionary, atoms[:-1], own)
        for factor in range(len(term)):
            if not criteria.coherences[factor]:
                continue
            dots = scan_neighbors(dictionary, term, factor, residual, MAX_SIZE)
            addition, gain = _find_best_addition(dots, term[factor], weight)
            if gain > MIN_ADDITION_Z**2 * variance:
                count = _append(out, scores, count, term, factor, addition, sign * gain)
            replacement, gain = _find_best_replacement(dots, term[factor], weight)
            # Similar terms stand in for those between them, which only a joint fit can show.
            dots[1, term[factor]] = 0
            for _ in range(2 * is_split):
                nearest = dots[1].argmax()
                count = _append(out, scores, count, term, factor, nearest, sign * variance)
                dots[1, nearest] = 0
            if gain > 0:  # Later scans see the move.
                count = _append(out, scores, count, term, factor, replacement, sign * gain)
                term[factor] = replacement
                subtract_atom(dictionary, residual, atoms[own], -weight)
                atoms[own] = build_atoms(dictionary, term.reshape(1, -1))[0]
                subtract_atom(dictionary, residual, atoms[own], weight)
    return count


@jit_no_refcount
def _append(
    out: Ints, scores: Floats, count: int, term: Ints, factor: int, codeword: int, score: float
) -> int:
    """Append `term` with `codeword` for `factor`, and return the new count."""
    for other in range(len(term)):
        out[count, other] = codeword if other == factor else term[other]
    scores[count] = score
    return count + 1


@jit_no_refcount
def _has_similar_atom(dictionary: Dictionary, atoms: Bits, own: int) -> bool:
    power = compute_overlap(dictionary, atoms[own], atoms[own])
    for other in range(len(atoms)):
        if other != own and 2 * compute_overlap(dictionary, atoms[own], atoms[other]) > power:
            return True
    return False


@jit_allocating
def has_rival(
    dictionary: Dictionary,
    criteria: Criteria,
    terms: Ints,
    weights: Floats,
    is_returned: NDArray[np.bool_],
    atoms: Bits,
    residual: Floats,
) -> bool:
    """Whether changing an index of a returned term, or exchanging two, fits about as well."""
    margin = criteria.rival_margin * compute_dot(residual, residual) / (dictionary.dim - len(terms))
    for own in range(len(terms)):
        power = weights[own] ** 2 * compute_overlap(dictionary, atoms[own], atoms[own])
        for factor, coherence in enumerate(criteria.coherences):
            # A neighbor that is expected to lose by many times the margin needs no scan.
            if is_returned[own] and coherence and power * (1 - coherence**2) < 8 * margin:
                dots = scan_neighbors(dictionary, terms[own], factor, residual, MAX_SIZE)
                if _find_best_replacement(dots, terms[own, factor], weights[own])[1] > -margin:
                    return True
    return _find_best_exchange(dictionary, criteria, terms, weights, atoms, residual)[1] > -margin


@jit_allocating
def _find_best_exchange(
    dictionary: Dictionary,
    criteria: Criteria,
    terms: Ints,
    weights: Floats,
    atoms: Bits,
    residual: Floats,
) -> tuple[Ints, float]:
    """Return the two terms that the best exchange of an index makes, and the power that it gains.

    Neither term could make that move alone. It takes two correlated factors to be a close call.
    """
    best, best_gain, correlated_count = terms[:0].copy(), -np.inf, 0
    for coherence in criteria.coherences:
        correlated_count += coherence > 0
    for a in range(min(len(terms), MAX_EXCHANGED_TERMS) if correlated_count > 1 else 0):
        for b in range(a):
            for factor in range(terms.shape[1] - (terms.shape[1] == 2)):
                pair = np.empty((2, terms.shape[1]), np.int64)
                for other in range(terms.shape[1]):
                    pair[0, other] = terms[b if other == factor else a, other]
                    pair[1, other] = terms[a if other == factor else b, other]
                new_atoms, change = build_atoms(dictionary, pair), np.zeros(len(residual))
                difference = np.zeros(len(residual))
                for own, new_atom in (a, new_atoms[0]), (b, new_atoms[1]):
                    for vector, weight in (change, weights[own]), (difference, 1.0):
                        subtract_atom(dictionary, vector, atoms[own], -weight)
                        subtract_atom(dictionary, vector, new_atom, weight)
                gain = -2 * compute_dot(change, residual) - compute_dot(change, change)
                is_new = compute_dot(difference, difference) > (1 - MAX_COSINE) * dictionary.dim
                if is_new and gain > best_gain:
                    best, best_gain = pair, gain
    return best, best_gain
