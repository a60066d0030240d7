"""One attempt on a core: from estimates to requests, and from replies to candidates."""

import numpy as np

from unbundle.estimation.estimator import Estimator
from unbundle.estimation.update import Candidates
from unbundle.estimation.validation import Coverage
from unbundle.search.attempts import Attempt, Base, Effort, Polarity
from unbundle.search.codec import parse_replies
from unbundle.search.problem import Problem
from unbundle.search.requests import build_requests
from unbundle.spec.arrays import Ints
from unbundle.spec.packets import Outcome, Packets


class CoreSearch:
    """A device answers `requests`, and the caller appends to `responses` in the same order."""

    def __init__(
        self, problem: Problem, attempt: Attempt, estimator: Estimator, rows: Ints
    ) -> None:
        self._problem, self._attempt, self._estimator = problem, attempt, estimator
        self.seconds = estimator.seconds
        self.responses: list[tuple[Ints, Packets]] = []
        """For each request, the rows that were answered and their replies."""
        states, self._input_powers = estimator.states, estimator.states["power"]
        if attempt.base == Base.NONE:
            quantized, input_rows = estimator.quantized_queries, rows
        else:
            self._input_powers = np.empty(len(states))
            inputs, self._input_powers[rows] = estimator.compute_residuals(rows, attempt.base)
            quantized, input_rows = estimator.quantize(inputs), np.arange(len(rows))
        signed, polarity = problem.options.signed, attempt.polarity.value
        if signed is None and polarity == Polarity.POSITIVE:
            self._polarities = polarity | Polarity.NEGATIVE.value * states["has_negative_terms"]
        else:
            forced = Polarity.BOTH if signed else Polarity.POSITIVE
            self._polarities = np.full(len(states), polarity if signed is None else forced)
        if attempt.has_unit_weights or problem.options.method == "mixed":
            loads = quantized.grids["load"][rows]
        elif attempt.polarity == Polarity.NEGATIVE:
            # The search is designed for a term as heavy as the lightest that is returned.
            ratios = states["residual_power"][rows] / states["lightest_power"][rows]
            loads = 2 << np.log2(ratios.clip(1, problem.shape.dim)).astype(np.int64)
        else:
            loads = np.zeros(len(rows), np.int64)
        per_row = self._polarities[rows], loads, states["term_count"][rows]
        pairs = build_requests(problem, attempt, quantized, input_rows, *per_row)
        self._plans = [plan for plan, _ in pairs]
        self.requests = [
            request if input_rows is rows else request._replace(rows=rows[request.rows])
            for _, request in pairs
        ]

    @property
    def setup_cycles(self) -> int:
        return sum(len(request.setup) for request in self.requests[: len(self.responses)])

    def parse_responses(self) -> tuple[Ints, Candidates]:
        """Return the rows that were answered and their candidates, and count their cycles."""
        if len(self.responses) == 1:
            rows, packets = self.responses[0]
        else:
            rows = np.concatenate([np.empty(0, np.int64), *(own for own, _ in self.responses)])
            packets = Packets.concatenate([replies for _, replies in self.responses])
        replies, states = parse_replies(self._problem.shape, packets), self._estimator.states
        states["cycles"][rows] += replies.cycles
        states["iterations"][rows] += replies.iterations
        self._outcomes = np.empty(len(states), np.int64)
        self._outcomes[rows] = replies.outcomes
        return rows, Candidates(replies.indices, replies.weights.astype(float))

    def get_coverage(self, rows: Ints) -> Coverage:
        """For some of the rows that `parse_responses` returned."""
        problem, attempt = self._problem, self._attempt
        max_loads, budgets = np.empty(len(self._outcomes)), np.empty_like(self._outcomes)
        for plan, request in zip(self._plans, self.requests, strict=True):
            max_loads[request.rows], budgets[request.rows] = plan.max_load, plan.settings.budget
        if problem.options.method == "mixed":
            # It gets no further attempt, and has found every term if it had steps to spare.
            polarities, capacities = np.full(len(rows), Polarity.BOTH), budgets[rows]
        else:
            # Unit weights cannot show that no term is left.
            polarities = self._polarities[rows] * (not attempt.has_unit_weights)
            # The core's residual is the true one only if its table has room for bipolar terms.
            capacity = problem.table_size // 2 * self._estimator.is_bipolar
            capacities = capacity * (self._outcomes[rows] != Outcome.EXHAUSTED.value)
        # The core can converge before the weights of a residual's widely spread terms have.
        resolution = problem.tuning.resolution * (1 if attempt.base == Base.NONE else 4)
        min_powers = resolution**2 * self._input_powers[rows]
        return Coverage(
            polarities, capacities, min_powers, max_loads[rows], attempt.effort == Effort.FAST
        )
