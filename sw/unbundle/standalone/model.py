"""The stand-alone core's reply to a frame, with its cycle count."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unbundle.model.reference.vectors import compute_mean_abs
from unbundle.search.codec import Replies, parse_replies
from unbundle.search.limits import compute_max_cycles, estimate_max_seconds
from unbundle.spec import standalone as spec
from unbundle.spec.arrays import Books, Ints
from unbundle.spec.packets import Device, Outcome, Packets, Words, get_max_reply_words
from unbundle.spec.settings import build_setup_packet, parse_setup
from unbundle.spec.shape import MAX_TERMS
from unbundle.spec.standalone import Acceptance, Attempt, FrameStatus, Program
from unbundle.standalone.reference import (
    Query,
    SearchSummary,
    convert_to_sample_units,
    drop_negligible_weights,
    scale_frame,
    validate_attempt,
)
from unbundle.vsa.vectors import products


class Reply(NamedTuple):
    """The core's reply to one frame."""

    terms: list[tuple[int, ...]]
    weights: list[int]
    """In 256ths of a sample's unit."""
    status: FrameStatus
    cycles: int
    """From the start of the frame's search to the start of the next, if neither has to wait."""

    def beats(self, factors: int) -> list[int]:
        """The `tdata` of each beat."""
        keys = (sum(i << spec.INDEX_BITS * f for f, i in enumerate(term)) for term in self.terms)
        weights = (w % 2**spec.WEIGHT_BITS << spec.INDEX_BITS * factors for w in self.weights)
        closing = self.status | len(self.terms) << spec.COUNT_LSB
        return [*(key | weight for key, weight in zip(keys, weights, strict=True)), closing]


WRONG_LENGTH_REPLY = Reply([], [], FrameStatus.WRONG_LENGTH, spec.REPLY_LATENCY)
MAX_UNCHECKED_SECONDS = 1.0
ENTRY_LATENCY = 2
"""The registers between a frame's first beat and its first sample."""


def compute_reply_end_cycles(program: Program, replies: Iterable[Reply]) -> Iterator[int]:
    """Yield the cycle of each reply's last beat, if frames stream from cycle 0 without stalls."""
    start_cycle, ready_cycle = ENTRY_LATENCY, 0
    for reply in replies:
        start_cycle = max(start_cycle + program.input_cycles, ready_cycle)
        ready_cycle = start_cycle + reply.cycles
        yield ready_cycle


class Model:
    """`device` models the packet core."""

    def __init__(self, program: Program, arrays: Books, device: Device) -> None:
        self._program, self._arrays, self._device = program, arrays, device

    def compute_reply(self, frame: Ints) -> Reply:
        program, query = self._program, scale_frame(self._program, frame)
        reply, cycles, stored_count = Reply([], [], FrameStatus.UNRELIABLE, 0), 0, 0
        attempt_index: int | None = len(program.attempts) - 1 if query.clean else 0
        while attempt_index is not None:
            attempt = program.attempts[attempt_index]
            if self._exceeds_cycles(attempt, query, program.search_cycles - cycles):
                cycles = program.search_cycles
                break
            summary, search_cycles = self._search(attempt, query)
            validation = validate_attempt(program, attempt, query, summary)
            cycles += (
                spec.FEED_LATENCY
                + len(attempt.setup)
                + search_cycles
                + spec.THRESHOLD_SETUP_LATENCY
            )
            cycles += validation.passes * (len(summary.weights) + spec.PASS_LATENCY)
            cycles += spec.DECISION_LATENCY
            if cycles > program.search_cycles:
                cycles = program.search_cycles
                break
            terms = list(map(tuple, summary.indices[validation.kept].tolist()))
            weights = convert_to_sample_units(
                program, query, summary.weights[validation.kept]
            ).tolist()
            reply, stored_count = Reply(terms, weights, validation.status, 0), len(summary.weights)
            attempt_index = validation.next_attempt
        return reply._replace(cycles=cycles + stored_count + spec.REPLY_LATENCY)

    def _exceeds_cycles(self, attempt: Attempt, query: Query, cycles: int) -> bool:
        """Whether `attempt` is certain to exceed `cycles`. Avoids simulating a long search."""
        shape = self._program.shape
        settings, rounds = parse_setup(attempt.setup)
        if (
            estimate_max_seconds(shape, settings, rounds) < MAX_UNCHECKED_SECONDS
            or compute_max_cycles(shape, settings, rounds) < cycles
        ):
            return False
        budget = 1
        while budget < settings.budget:
            setup = build_setup_packet(shape, settings._replace(budget=budget), rounds)
            reply = self._exchange(setup, query, MAX_TERMS)
            if reply.cycles[0] > cycles + get_max_reply_words(shape):
                return True
            if reply.outcomes[0] != Outcome.EXHAUSTED:
                break
            budget *= 4
        return False

    def _search(self, attempt: Attempt, query: Query) -> tuple[SearchSummary, int]:
        """Derive from replies what the gateware reads from the packet core's statistics port."""
        shape, max_terms = self._program.shape, self._program.max_terms
        truncated = complete = self._exchange(attempt.setup, query, max_terms)
        if truncated.counts[0] == max_terms:
            complete = self._exchange(attempt.setup, query, MAX_TERMS)
        residuals = (
            compute_mean_abs(shape, query.elements),
            self._compute_mean_abs_residual(query, complete),
        )
        summary = SearchSummary(
            truncated.indices[0], truncated.weights[0], int(complete.counts[0]), *residuals
        )
        if attempt.acceptance == Acceptance.COMPLETE:
            summary = self._add_sweep_statistics(summary, attempt.setup, query)
        return drop_negligible_weights(summary), int(truncated.cycles[0])

    def _add_sweep_statistics(
        self, summary: SearchSummary, setup: Words, query: Query
    ) -> SearchSummary:
        settings, rounds = parse_setup(setup)
        last_sweep = max(index for index, each in enumerate(rounds) if each.propose)
        setups = (
            build_setup_packet(self._program.shape, settings._replace(budget=budget), rounds)
            for budget in range(last_sweep, len(rounds) + 1)
        )
        steps = [self._exchange(each, query, MAX_TERMS) for each in setups]
        tables = [
            dict(zip(map(bytes, step.indices[0]), step.weights[0].tolist(), strict=True))
            for step in steps
        ]
        changes = (
            abs(new.get(key, 0) - old.get(key, 0))
            for old, new in pairwise(tables)
            for key in old | new
        )
        swept = self._compute_mean_abs_residual(query, steps[0])
        return summary._replace(swept_residual=swept, max_weight_change=max(changes, default=0))

    def _exchange(self, setup: Words, query: Query, max_terms: int) -> Replies:
        packets = Packets.join([query.to_packet(max_terms)])
        return parse_replies(self._program.shape, self._device.exchange(setup, packets))

    def _compute_mean_abs_residual(self, query: Query, reply: Replies) -> int:
        explained = reply.weights[0] @ products(self._arrays, reply.indices[0]).astype(np.int64)
        return compute_mean_abs(self._program.shape, query.elements - explained)
