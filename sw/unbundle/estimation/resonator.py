"""Floating-point resonators, for complex codebooks with too many factors for the core's signs.

They iterate on the phases of the codewords and of the residual. A product's phases are exactly
the sum of its codewords' phases, whatever the magnitudes.
"""

import math
import time
from functools import reduce

import numpy as np

from unbundle.estimation.criteria import Criteria
from unbundle.estimation.direct import Singles, build_unit_codewords
from unbundle.estimation.update import Candidates
from unbundle.search.costs import FLOAT_COST, SECONDS_PER_COMPARISON
from unbundle.search.problem import Problem
from unbundle.spec.arrays import Floats
from unbundle.spec.shape import MAX_TEAM
from unbundle.vsa.codebooks import Codebooks


class FloatResonator:
    def __init__(self, books: Codebooks) -> None:
        self._books = [_to_phasors(book) for book in build_unit_codewords(books)]
        self._conjugates = [book.conj() for book in self._books]
        self._product_count = math.prod(books.sizes)

    def propose(
        self, residuals: Floats, problem: Problem, criteria: Criteria, work: float, deadline: float
    ) -> Candidates:
        """Search each residual until a product is detected, or its share of `work` is spent."""
        element_count = self._books[0].shape[1]
        cost = (
            FLOAT_COST * MAX_TEAM * element_count * sum(4 * len(book) + 200 for book in self._books)
        )
        seconds = work * problem.tuning.attempt_seconds
        # Past this many iterations, a team has met most products by chance.
        iteration_count = int(
            min(seconds / (cost * SECONDS_PER_COMPARISON), self._product_count / MAX_TEAM)
        )
        terms = np.zeros((len(residuals), MAX_TEAM, len(self._books)), np.int64)
        scores = np.zeros(terms.shape[:2])
        for row, residual in enumerate(residuals):
            target = _to_phasors(residual.view(complex) / (np.abs(residual).max() or 1)).astype(
                np.complex64
            )
            terms[row], scores[row] = self._search(
                target, problem, criteria, iteration_count, deadline
            )
        return Candidates(terms, scores)

    def _search(
        self,
        target: Singles,
        problem: Problem,
        criteria: Criteria,
        iteration_count: int,
        deadline: float,
    ) -> tuple[Singles, Floats]:
        """Return each resonator's best product and its z-score."""
        rng = np.random.default_rng(int(problem.options.seed) % 2**64)
        deviation = math.sqrt(len(target) / 2)
        activations = [rng.random((MAX_TEAM, len(book)), np.float32) for book in self._books]
        estimates = [
            _to_phasors(own @ book) for own, book in zip(activations, self._conjugates, strict=True)
        ]
        unbound = reduce(np.multiply, estimates, target)
        leaders = np.zeros((MAX_TEAM, len(self._books)), np.int64)
        best_terms, best_scores = leaders.copy(), np.zeros(MAX_TEAM)
        for _ in range(max(1, iteration_count)):
            for factor in range(len(estimates)):
                probes = unbound * estimates[factor].conj()
                similarities = probes @ self._conjugates[factor].T
                # The estimates share an arbitrary phase, so only magnitudes count.
                leaders[:, factor] = np.abs(similarities).argmax(axis=1)
                estimates[factor] = _to_phasors(similarities.conj() @ self._conjugates[factor])
                unbound = probes * estimates[factor]
            codewords = (book[own] for book, own in zip(self._conjugates, leaders.T, strict=True))
            scores = (reduce(np.multiply, codewords) @ target).real / deviation
            is_better = (np.abs(scores) if criteria.allows_negative else scores) > np.abs(
                best_scores
            )
            best_terms[is_better], best_scores[is_better] = leaders[is_better], scores[is_better]
            if np.abs(best_scores).max() > criteria.detection[1] or time.monotonic() > deadline:
                break
        return best_terms, best_scores


def _to_phasors(values: Singles) -> Singles:
    magnitudes = np.abs(values)
    return values * (1 / np.where(magnitudes, magnitudes, 1))
