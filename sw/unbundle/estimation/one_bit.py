"""Queries that hold only the sign of a sum.

Least squares treats what the sign discards as noise. The true terms never contradict the query,
which is a much sharper test.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbundle.estimation.criteria import Criteria
from unbundle.estimation.dictionary import Dictionary, build_atoms, subtract_atoms
from unbundle.estimation.estimates import ANSWER, Estimates, load_support
from unbundle.estimation.update import Candidates
from unbundle.spec.arrays import Floats, Ints
from unbundle.support.jit import jit_allocating, jit_entry_point, jit_no_refcount


@jit_no_refcount
def has_no_second_term(criteria: Criteria, state: Any, query: Floats, weights: Floats) -> bool:
    """Whether a one-bit query differs from a single term in too few signs to hold another."""
    if not state["is_one_bit"] or len(weights) != 2 or criteria.coherences.any() or not query.all():
        return False
    # At best that term agrees with the query at every element where the first does not.
    flipped = (1 - abs(weights[0] / query[0])) / 2
    return len(query) * flipped / (1 - flipped) < criteria.detection[1] ** 2


@jit_entry_point
def select_consistent_terms(
    rows: Ints,
    candidates: Candidates,
    dictionary: Dictionary,
    criteria: Criteria,
    estimates: Estimates,
) -> tuple[Candidates, NDArray[np.bool_]]:
    """For each row, the `term_count` terms of its answer and candidates that contradict it least.

    Also return whether that selection is consistent with every element, and no accident. The
    rows lose their evidence, so that the next fit replaces their answers.
    """
    factor_count, width = len(dictionary.sizes), estimates.weights.shape[2]
    selected = np.zeros((len(rows), width, factor_count), np.int64)
    scores, is_consistent = np.zeros((len(rows), width)), np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows):
        terms, query = load_support(estimates, row, ANSWER)[0], estimates.queries[row]
        pool = np.empty((len(terms) + candidates.terms.shape[1], factor_count), np.int64)
        size = 0
        for source in range(len(pool)):
            other = source - len(terms)
            if other < 0 or candidates.scores[index, other] > 0:
                pool[size] = terms[source] if other < 0 else candidates.terms[index, other]
                size += 1
        atoms, agreements = (
            build_atoms(dictionary, pool[:size]),
            np.empty((size, len(query)), np.int16),
        )
        for atom in range(size):
            values = subtract_atoms(
                dictionary, np.zeros(len(query)), atoms[atom:], np.full(1, -1.0)
            )
            for i in range(len(query)):
                agreements[atom, i] = values[i] * np.sign(query[i])
        members = np.arange(estimates.states[row]["term_count"])
        # An element that could have had either sign is worth about half a nat.
        evidence = np.count_nonzero(query) / 2 - criteria.log_supports[len(members)]
        is_consistent[index] = not minimize_contradiction(agreements, members) and query.all()
        is_consistent[index] &= evidence > criteria.min_evidence
        estimates.states[row]["evidence"] = -np.inf
        for slot, atom in enumerate(members):
            selected[index, slot], scores[index, slot] = pool[atom], 1.0
    return Candidates(selected, scores), is_consistent


@jit_allocating
def minimize_contradiction(agreements: np.ndarray, members: Ints) -> int:
    """Exchange `members` in place for other rows, while that lowers the cost that is returned.

    `agreements` holds each atom times the query's signs.
    """
    total = np.zeros(agreements.shape[1], np.int16)
    for atom in members:
        for i in range(len(total)):
            total[i] += agreements[atom, i]
    lowest = _sum_contradictions(total, agreements[0], agreements[0])
    while lowest:
        best_slot = best_atom = -1
        for atom in range(len(agreements)):
            for slot in range(0 if atom in members else len(members)):
                cost = _sum_contradictions(total, agreements[members[slot]], agreements[atom])
                if cost < lowest:
                    lowest, best_slot, best_atom = cost, slot, atom
        if best_slot < 0:
            break
        for i in range(len(total)):
            total[i] += agreements[best_atom, i] - agreements[members[best_slot], i]
        members[best_slot] = best_atom
    return lowest


@jit_no_refcount
def _sum_contradictions(total: np.ndarray, removed: np.ndarray, added: np.ndarray) -> int:
    cost = np.int32(0)
    for i in range(len(total)):
        against = np.int16(removed[i] - total[i] - added[i])
        cost = np.int32(cost + (against if against > 0 else 0))
    return int(cost)
