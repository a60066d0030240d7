"""The decode loop, for one block of queries.

    query -> for each attempt: quantize -> search -> estimate -> validate -> accepted? -> result
                                  ^------------------ residual -----------------'

`search/attempts.py` has the table of attempts, and docs/decoding.md the rules.
"""

from collections.abc import Generator, Iterator

import numpy as np
from numpy.typing import NDArray

from unbundle.estimation.core_search import CoreSearch
from unbundle.estimation.estimates import ANSWER
from unbundle.estimation.estimator import Estimator
from unbundle.estimation.update import Candidates
from unbundle.estimation.validation import Coverage
from unbundle.results.result import Result
from unbundle.search.attempts import Attempt, Base, Condition, Polarity, Searcher
from unbundle.search.options import UNKNOWN
from unbundle.search.problem import Problem
from unbundle.search.requests import is_unit_sum
from unbundle.spec.arrays import Floats, Ints

MAX_REPEATS = 256
"""Of one attempt. The evidence must grow in each, so this is only a safeguard."""
MAX_UNIT_WEIGHT = 1.7
"""An answer with a heavier term, in units of the query's lattice, is no sum of equal terms."""


class DecodeLoop:
    def __init__(
        self, problem: Problem, attempts: tuple[Attempt, ...], estimator: Estimator
    ) -> None:
        self._problem, self._attempts = problem, attempts
        self._estimator, self._states = estimator, estimator.states
        self._setup_cycles = 0
        self.is_aborted = False
        """If set, `run` returns as soon as it has used the responses to its current search."""

    def run(self) -> Iterator[CoreSearch]:
        """Give each query the attempts that apply to it, until its answer is accepted.

        The caller has a device answer each search that is yielded.
        """
        for select_rows in (lambda: np.arange(len(self._states)), self._estimator.remove_outliers):
            pending = yield from self._run_attempts(select_rows())
            if self.is_aborted:
                return
            self._add_guesses(pending)
        self._states["is_done"] = True

    def _run_attempts(self, pending: Ints) -> Generator[CoreSearch, None, Ints]:
        """Return the rows that are still pending afterwards."""
        for attempt in self._attempts:
            if not len(pending):
                break
            rows = self._select_rows(attempt.condition, pending)
            for _ in range(self._count_repeats(attempt) if len(rows) else 0):
                if attempt.searcher == Searcher.CORE:
                    search = CoreSearch(self._problem, attempt, self._estimator, rows)
                    yield search
                    self._use_responses(attempt, search)
                else:
                    self._search_on_host(attempt, rows)
                if self.is_aborted:
                    return pending
                pending = self._estimator.select_pending(pending)
                if not (len(pending) and len(rows := self._select_repeats(attempt, rows))):
                    break
        return pending

    def get_done_rows(self) -> Ints:
        return np.flatnonzero(self._states["is_done"])

    def build_result(self) -> Result:
        return self._estimator.build_result(self._setup_cycles)

    def _select_rows(self, condition: Condition, rows: Ints) -> Ints:
        if condition == Condition.ALWAYS:
            return rows
        return rows[self._evaluate(condition)[rows]]

    def _evaluate(self, condition: Condition) -> NDArray[np.bool_]:
        states = self._states
        match condition:
            case Condition.INTEGER_SUM:
                loads = self._estimator.quantized_queries.grids["load"]
                return is_unit_sum(loads, states["term_count"])
            case Condition.EQUAL_SUM_NEAR_CAPACITY:
                return self._find_equal_sums_near_capacity()
            case Condition.DOUBTFUL:
                return ~states["is_separated"] | states["has_hidden_terms"]
            case Condition.INCOMPLETE:
                return ~states["is_trusted"] | states["has_hidden_terms"]
            case Condition.POSITIVE_UNSEARCHED:
                return states["is_searched"][:, 0] == 0
            case Condition.NEGATIVE_UNSEARCHED:
                return states["is_searched"][:, 1] == 0
            case _:
                assert condition == Condition.CLEAN_OR_SIGNED
                is_likely = states["is_integer_sum"] | states["has_negative_terms"]
                return is_likely & self._evaluate(Condition.DOUBTFUL)

    def _find_equal_sums_near_capacity(self) -> NDArray[np.bool_]:
        shape, tuning, states = self._problem.shape, self._problem.tuning, self._states
        loads = self._estimator.quantized_queries.grids["load"]
        product_count = float(shape.products << bool(self._problem.options.signed))
        rates = loads * np.log1p(product_count / np.maximum(loads, 1)) / shape.dim
        is_equal = states["strongest_power"] * loads < MAX_UNIT_WEIGHT**2 * states["power"]
        return is_equal & (tuning.annealing_rate < rates) & (rates < tuning.capacity_rate)

    def _count_repeats(self, attempt: Attempt) -> int:
        if attempt.searcher != Searcher.CORE:  # Each repeat is a round.
            return self._problem.options.budget or MAX_REPEATS
        return MAX_REPEATS if attempt.repeats else 1

    def _select_repeats(self, attempt: Attempt, rows: Ints) -> Ints:
        """Those that made progress. The host also retries where terms seem to be hidden."""
        if not attempt.repeats:
            return rows[:0]
        rows = self._estimator.select_pending(rows)
        stall_counts = self._states["stall_count"][rows]
        is_active = stall_counts == 0
        if attempt.searcher == Searcher.CORE:
            return self._select_rows(attempt.condition, rows[is_active])
        is_stuck = self._states["has_hidden_terms"] | ~self._states["is_significant"]
        has_retries = stall_counts < self._problem.tuning.host_stall_rounds
        return rows[is_active | has_retries & is_stuck[rows]]

    def _use_responses(self, attempt: Attempt, search: CoreSearch) -> None:
        rows, candidates = search.parse_responses()
        self._setup_cycles += search.setup_cycles
        if attempt.has_unit_weights and self._problem.tuning.checks_equal_weights:
            self._estimator.verify_equal_sums(rows, candidates)
            is_open = ~self._states["is_done"][rows]
            if not len(rows := rows[is_open]):
                return
            candidates = candidates.select(is_open)
        self._estimate(attempt, rows, candidates, search.get_coverage(rows))

    def _search_on_host(self, attempt: Attempt, rows: Ints) -> None:
        polarity = Polarity.BOTH if self._problem.options.signed else attempt.polarity
        if attempt.searcher == Searcher.DIRECT:
            candidates, max_load = self._estimator.propose_directly(rows, polarity), np.inf
        else:
            candidates, max_load = self._estimator.propose_by_resonators(rows, attempt.work), 1.0
        self._estimate(
            attempt, rows, candidates, Coverage.of_host_search(len(rows), polarity, max_load)
        )

    def _estimate(
        self, attempt: Attempt, rows: Ints, candidates: Candidates, coverage: Coverage
    ) -> None:
        """Fit the candidates, improve on what signs can show, and validate the answers."""
        estimator, tuning = self._estimator, self._problem.tuning
        evidence = self._states["evidence"][rows]
        estimator.update(rows, candidates, attempt.base)
        if self._problem.options.method == "refine":
            if not estimator.coherence and tuning.refines_one_bit:
                estimator.enforce_sign_consistency(rows, candidates)
            elif estimator.coherence > tuning.high_coherence:
                self._search_neighbors(rows, evidence)
        estimator.validate(rows, coverage)

    def _search_neighbors(self, rows: Ints, evidence: Floats) -> None:
        """Move terms to their neighbors for as long as that raises the `evidence`."""
        estimator, states = self._estimator, self._states
        stall_counts, active = states["stall_count"][rows], rows
        for _ in range(MAX_REPEATS):
            active = estimator.select_pending(active[states["evidence"][active] > evidence + 1e-6])
            if not len(active):
                break
            evidence = states["evidence"][active]
            estimator.update(active, estimator.propose_neighbors(active), Base.ANSWER)
        states["stall_count"][rows] = stall_counts

    def _add_guesses(self, rows: Ints) -> None:
        """An integer sum whose answer is no better than chance gets as many terms as its load."""
        if len(rows) and self._estimator.is_bipolar:
            rows = rows[~self._states["is_significant"][rows]]
            states, loads = (
                self._states[rows],
                self._estimator.quantized_queries.grids["load"][rows],
            )
            mask = (states["term_count"] == UNKNOWN) & (loads > states["counts"][:, ANSWER])
            self._estimator.force_term_counts(rows[mask], loads[mask])
