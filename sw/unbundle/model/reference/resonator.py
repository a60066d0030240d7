"""Stochastic, sparsely activated resonators (Eq. 4 to 7). Each proposes its best product."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from unbundle.model.reference.sampler import sample_sub_query
from unbundle.model.reference.scan import Hits, scan_codebook
from unbundle.model.reference.state import State
from unbundle.model.reference.vectors import Key, bind, compute_mean_abs, compute_signs
from unbundle.spec.arrays import Ints
from unbundle.spec.events import Signal
from unbundle.spec.settings import STOP_SHIFT, Round
from unbundle.spec.shape import Shape


@dataclass
class Resonator:
    sub_query: Ints
    estimates: list[Ints]
    """One for each factor."""
    top_codewords: list[int]
    """The index of the highest activation for each factor."""


def unbind(sub_query: Ints, estimates: Sequence[Ints], factor: int) -> Ints:
    """Eq. 4: unbind the estimates of all factors except `factor` from `sub_query`."""
    return bind([sub_query, *estimates[:factor], *estimates[factor + 1 :]])


def project(shape: Shape, book: Ints, hits: Hits, random_bits: Ints) -> Ints:
    """Eq. 7. Hits are ignored once the accumulators could overflow."""
    bundle, total = np.zeros(shape.dim, np.int64), 0
    for index, activation in hits.items():
        if total < 2 * shape.query_limit:
            bundle, total = bundle + activation * book[index], total + activation
    return compute_signs(bundle, random_bits)


def select_top_codeword(hits: Hits) -> int:
    """Return the first index with the highest activation, or 0 if there are no hits."""
    return max(hits, key=hits.__getitem__, default=0)


def propose_by_resonators(state: State, current: Round) -> Iterator[Key]:
    """Run `width` resonators, a team at a time."""
    settings = state.settings
    stop = compute_mean_abs(state.shape, state.residual) * settings.stop >> STOP_SHIFT
    for first in range(0, settings.width, settings.team):
        members = min(settings.team, settings.width - first)
        yield from _run_team(
            state, [_initialize_resonator(state, current.negate) for _ in range(members)], stop
        )


def _initialize_resonator(state: State, negate: int) -> Resonator:
    sub_query = sample_sub_query(state, negate)
    estimates = [2 * state.next_random_bits() - 1 for _ in state.books]
    for estimate in estimates:
        state.observe(Signal.ESTIMATE, estimate)
    return Resonator(sub_query, estimates, top_codewords=[0] * len(estimates))


def _run_team(state: State, team: list[Resonator], stop: int) -> list[Key]:
    """The team stops one iteration after a score reaches `stop`, since the core is pipelined."""
    best: list[tuple[int, Key]] = []
    for _ in range(state.settings.iterations):
        stopping = any(score >= stop for score, _ in best)
        for factor in range(len(state.books)):
            for member in team:
                _update_factor(state, member, factor)
        state.iterations += len(team)
        latest = [_score_top_product(state, member) for member in team]
        best = [max(pair, key=itemgetter(0)) for pair in zip(best or latest, latest, strict=True)]
        if stopping:
            break
    return [key for _, key in best]


def _update_factor(state: State, member: Resonator, factor: int) -> None:
    book = state.books[factor]
    probe = unbind(member.sub_query, member.estimates, factor)
    hits = scan_codebook(state, book, probe, state.next_noise(len(book)), state.settings.threshold)
    member.estimates[factor] = project(state.shape, book, hits, state.next_random_bits())
    member.top_codewords[factor] = select_top_codeword(hits)
    state.observe(Signal.ESTIMATE, member.estimates[factor])


def _score_top_product(state: State, member: Resonator) -> tuple[int, Key]:
    """Return the residual's overlap with the product of the top codewords, and that product."""
    key = tuple(member.top_codewords)
    score = state.measure_overlap(key)
    return abs(score) if state.settings.signed else score, key
