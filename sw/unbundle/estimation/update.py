"""Fits new candidates to their queries, and keeps the better answer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from unbundle.estimation.criteria import Criteria, has_filter
from unbundle.estimation.dictionary import (
    Dictionary,
    build_atoms,
    compute_dot,
    compute_overlap,
    subtract_atoms,
)
from unbundle.estimation.estimates import (
    ANSWER,
    EXACT,
    WORKING_SET,
    Estimates,
    load_base,
    sort_by_magnitude,
)
from unbundle.estimation.stepwise import Solution, select_terms
from unbundle.search.attempts import Base
from unbundle.search.quantization import find_peak
from unbundle.spec.arrays import Bits, Floats, Ints
from unbundle.support.jit import jit_allocating, jit_entry_point, jit_no_refcount


class Candidates(NamedTuple):
    """For n queries."""

    terms: Ints
    """(n, C, F)"""
    scores: Floats
    """(n, C): the sign of each candidate's weight times its priority. Zero is padding."""

    @classmethod
    def create_empty(cls, row_count: int, factor_count: int) -> Candidates:
        return cls(np.zeros((row_count, 0, factor_count), np.int64), np.zeros((row_count, 0)))

    @classmethod
    def concatenate(cls, parts: Sequence[Candidates]) -> Candidates:
        if len(parts) == 1:
            return parts[0]
        width = max(part.scores.shape[1] for part in parts)
        pairs = [(part, (0, width - part.scores.shape[1])) for part in parts]
        return cls(
            np.concatenate([np.pad(part.terms, [(0, 0), own, (0, 0)]) for part, own in pairs]),
            np.concatenate([np.pad(part.scores, [(0, 0), own]) for part, own in pairs]),
        )

    def select(self, rows: Any) -> Candidates:
        return Candidates(self.terms[rows], self.scores[rows])


@jit_entry_point
def update_rows(
    rows: Ints,
    candidates: Candidates,
    min_counts: Ints,
    base: int,
    constant_terms: Ints,
    dictionary: Dictionary,
    criteria: Criteria,
    estimates: Estimates,
) -> None:
    """Fit each row's `Base` and candidates together. An answer has `min_counts` terms or more."""
    for index, row in enumerate(rows):
        state, scores = estimates.states[row], candidates.scores[index]
        state["stall_count"] += 1
        if base >= Base.ANSWER.value and state["evidence"] > -np.inf and not find_peak(scores):
            continue
        old_terms, old_weights = load_base(estimates, row, base, dictionary.dim, criteria.detection)
        capacity = len(constant_terms) + len(old_terms) + len(scores)
        pool, signs = np.empty((capacity, old_terms.shape[1]), np.int64), np.empty(capacity)
        size = _extend_pool(pool, signs, 0, constant_terms, np.ones(len(constant_terms)))
        size = _extend_pool(pool, signs, size, old_terms, old_weights[:-1])
        size = _extend_pool(pool, signs, size, candidates.terms[index], scores)
        for atom in range(size if criteria.is_signed else 0):
            signs[atom] = 0
        atoms = build_atoms(dictionary, pool[:size])
        solution = select_terms(
            dictionary,
            criteria,
            estimates.queries[row],
            state,
            atoms,
            signs[:size],
            len(constant_terms),
            max(1, min_counts[index]),
        )
        peak_evidence = max(state["peak_evidence"], solution.peak_evidence)
        gain = max(peak_evidence - state["peak_evidence"], solution.evidence - state["evidence"])
        if gain > criteria.min_evidence_gain:
            state["stall_count"] = 0
        state["peak_evidence"] = peak_evidence
        is_better = _is_better(solution, state, min_counts[index])
        if is_better:
            _store_answer(dictionary, criteria, estimates, row, pool, atoms, solution)
        if not state["is_done"] and (is_better or base == Base.WORKING_SET.value):
            _store_support(estimates, row, WORKING_SET, pool, solution.weights[WORKING_SET])


@jit_entry_point
def verify_equal_sums(
    rows: Ints,
    candidates: Candidates,
    min_score: float,
    dictionary: Dictionary,
    criteria: Criteria,
    estimates: Estimates,
) -> None:
    """Finish the rows whose candidates above `min_score` are exact at one common magnitude."""
    for index, row in enumerate(rows):
        state, query, scores = (
            estimates.states[row],
            estimates.queries[row],
            candidates.scores[index],
        )
        pool, signs = np.empty(candidates.terms.shape[1:], np.int64), np.empty(len(scores))
        size = _extend_pool(pool, signs, 0, candidates.terms[index], scores, min_score)
        if not 0 < size <= dictionary.dim / 4:
            continue
        atoms, signs = build_atoms(dictionary, pool[:size]), signs[:size]
        residual = subtract_atoms(dictionary, np.zeros(len(query)), atoms, signs)
        weight = -compute_dot(residual, query) / compute_dot(residual, residual)
        for i in range(len(query)):
            residual[i] = query[i] + weight * residual[i]
        power = compute_dot(residual, residual)
        is_exact = power <= min(state["rounding_power"], state["max_exact_power"])
        is_exact &= find_peak(residual) <= state["max_exact_error"]
        if is_exact and weight > 0 and _are_distinct(dictionary, atoms[:size]):
            weights = np.zeros((2, size + 1))
            for atom in range(size):
                weights[ANSWER, atom] = weight * signs[atom]
            solution = Solution(weights, power, np.inf, np.inf, True)
            _store_answer(dictionary, criteria, estimates, row, pool, atoms, solution)


@jit_no_refcount
def _are_distinct(dictionary: Dictionary, atoms: Bits) -> bool:
    """Only a fit can tell which of two equal or opposite atoms is needed."""
    largest = 0.0
    for a in range(len(atoms)):
        for b in range(a):
            largest = max(largest, abs(compute_overlap(dictionary, atoms[a], atoms[b])))
    return largest < dictionary.dim / 2


@jit_allocating
def _extend_pool(
    pool: Ints, signs: Floats, size: int, terms: Ints, scores: Floats, min_score: float = 0.0
) -> int:
    """Append the terms whose scores exceed `min_score`, highest first. Return the new size."""
    for index in sort_by_magnitude(scores):
        if abs(scores[index]) > min_score:
            for factor in range(pool.shape[1]):
                pool[size, factor] = terms[index, factor]
            signs[size], size = np.sign(scores[index]), size + 1
    return size


@jit_no_refcount
def _is_better(solution: Solution, state: Any, min_count: int) -> bool:
    """Exact answers win, then those with `min_count` terms, and then the evidence decides.

    Among exact answers the evidence favors the fewest terms.
    """
    if solution.is_exact != state["is_exact"]:
        return solution.is_exact
    old_count, count = state["counts"][ANSWER], 0
    for weight in solution.weights[ANSWER, :-1]:
        count += weight != 0
    if not solution.is_exact and old_count < min(count, min_count):
        return True
    is_too_small = not solution.is_exact and count < min(old_count, min_count)
    return not is_too_small and solution.evidence > state["evidence"]


@jit_allocating
def _store_answer(
    dictionary: Dictionary,
    criteria: Criteria,
    estimates: Estimates,
    row: int,
    pool: Ints,
    atoms: Bits,
    solution: Solution,
) -> None:
    state, weights = estimates.states[row], solution.weights[ANSWER]
    state["has_negative_terms"] = state["has_rival"] = state["is_consistent"] = False
    state["needs_inspection"], state["error_power"] = True, 0.0
    for index, atom in enumerate(_store_support(estimates, row, ANSWER, pool, weights)):
        power = compute_overlap(dictionary, atoms[atom], atoms[atom])
        estimates.powers[row, index] = power * weights[atom] ** 2
        estimates.is_returned[row, index] = True
        state["has_negative_terms"] |= weights[atom] < 0
    state["residual_power"] = state["unreturned_power"] = solution.residual_power
    state["evidence"], state["is_exact"] = solution.evidence, solution.is_exact
    state["hidden_evidence"] = solution.peak_evidence - solution.evidence
    if solution.is_exact and solution.residual_power <= state["rounding_power"]:
        state["status"], state["is_done"] = EXACT, True
        state["needs_inspection"] = has_filter(criteria, state) or state["has_negative_terms"]


@jit_allocating
def _store_support(
    estimates: Estimates, row: int, support: int, pool: Ints, weights: Floats
) -> Ints:
    """Return the atoms in the order in which they were stored."""
    order, state = sort_by_magnitude(weights[:-1]), estimates.states[row]
    for index, atom in enumerate(order):
        estimates.weights[support, row, index] = weights[atom]
        for factor in range(pool.shape[1]):
            estimates.terms[support, row, index, factor] = pool[atom, factor]
    state["counts"][support], state["offsets"][support] = len(order), weights[-1]
    return order
