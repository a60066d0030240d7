"""The decoder: rounds that measure the residual, propose candidates and update weights."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, cycle
from typing import NamedTuple

from unbundle.model.reference import vectors, weight_update
from unbundle.model.reference.collision import propose_collisions
from unbundle.model.reference.resonator import propose_by_resonators
from unbundle.model.reference.state import Observer, State, Table
from unbundle.model.reference.sweep import propose_by_sweep
from unbundle.model.reference.table import merge_proposals
from unbundle.spec.arrays import Books, Ints
from unbundle.spec.events import Signal
from unbundle.spec.packets import Outcome
from unbundle.spec.settings import Proposer, Round, Settings, get_shrinkage_shift, select_proposer
from unbundle.spec.shape import Shape

PROPOSERS: dict[Proposer, Callable[[State, Round], Iterable[vectors.Key]]] = {
    Proposer.SWEEP: propose_by_sweep,
    Proposer.RESONATOR: propose_by_resonators,
    Proposer.COLLISION: propose_collisions,
}
"""Each yields products that the residual may contain. A full table ignores later proposals."""


class SearchResult(NamedTuple):
    table: Table
    """Keys are in the core's order of factors, the smallest codebook first."""
    outcome: Outcome
    rounds: int
    iterations: int


def decode(
    shape: Shape,
    books: Books,
    settings: Settings,
    schedule: Sequence[Round],
    query: Ints,
    observe: Observer | None = None,
) -> SearchResult:
    """Search for the terms of `query`, whose elements are in 64ths of a term."""
    state = State(shape, books, settings, query, observe)
    round_iterator = iterate_rounds(schedule, settings.loop)
    rounds = stable_rounds = 0
    while True:
        mean_abs_residual = vectors.compute_mean_abs(shape, state.residual)
        state.observe(Signal.MEAN, mean_abs_residual)
        if (
            outcome := check_termination(settings, mean_abs_residual, stable_rounds, rounds)
        ) is not None:
            return SearchResult(state.table, outcome, rounds, state.iterations)
        current, rounds = next(round_iterator), rounds + 1
        if proposer := select_proposer(settings, current):
            state.table = merge_proposals(
                state.table, PROPOSERS[proposer](state, current), settings.table
            )
        if settings.mixed:
            weight_update.keep_best_proposal(state, current.gain)
        else:
            shrinkage = compute_shrinkage(shape, current, mean_abs_residual)
            before = weight_update.find_strong_candidates(state.table, shrinkage)
            weight_update.refine_weights(
                state, shrinkage, current.gain, settings.unit and not current.collide
            )
            unchanged = before and before == weight_update.find_strong_candidates(
                state.table, shrinkage
            )
            stable_rounds = stable_rounds + 1 if unchanged and not current.preliminary else 0


def iterate_rounds(schedule: Sequence[Round], loop: int) -> Iterator[Round]:
    return chain(schedule, cycle(schedule[loop:]))


def compute_shrinkage(shape: Shape, current: Round, mean_abs_residual: int) -> int:
    """The shrinkage is proportional to mean|r|, so it decreases as the query is explained."""
    return weight_update.saturate(
        shape, mean_abs_residual * current.shrinkage >> get_shrinkage_shift(shape)
    )


def check_termination(
    settings: Settings, mean_abs_residual: int, stable_rounds: int, rounds: int
) -> Outcome | None:
    """Return the outcome if the search ends here.

    `stable_rounds` counts the consecutive rounds that left the strong candidates unchanged.
    """
    if mean_abs_residual <= settings.tolerance:
        return Outcome.EXPLAINED
    if settings.convergence_rounds and stable_rounds == settings.convergence_rounds:
        return Outcome.CONVERGED
    return Outcome.EXHAUSTED if rounds == settings.budget else None
