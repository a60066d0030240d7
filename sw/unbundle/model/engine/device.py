"""The model as a device."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from unbundle.model.engine.controller import decode_all
from unbundle.model.engine.machine import Machine
from unbundle.model.engine.machine_pool import MachinePool
from unbundle.model.engine.tasks import ParallelBatch
from unbundle.search.limits import estimate_max_seconds
from unbundle.spec.arrays import Books, Floats, Ints, Records
from unbundle.spec.packets import Device, Packets, Words, get_max_reply_words
from unbundle.spec.settings import Proposer, Settings, check_setup, parse_setup, select_proposer
from unbundle.spec.shape import Shape
from unbundle.support.jit import specialize

EVENT = np.dtype([(name, np.int64) for name in ("cycle", "signal", "index", "value")])
MAX_INLINE_SECONDS = 0.25
"""Compiled code does not handle Ctrl-C, so work that may take longer runs in other threads."""
MIN_PARALLEL_SECONDS = 0.02
"""Work that cannot take this long is not worth starting threads for."""


class Program(NamedTuple):
    """A parsed setup packet."""

    settings: Settings
    schedule: Ints
    proposers: frozenset[Proposer]
    max_seconds: float


@lru_cache(maxsize=64)
def _parse_program(shape: Shape, setup: bytes) -> Program:
    settings, schedule = parse_setup(np.frombuffer(setup, np.uint32))
    check_setup(shape, settings, schedule)  # Compiled code checks no bounds.
    proposers = frozenset(filter(None, (select_proposer(settings, each) for each in schedule)))
    max_seconds = estimate_max_seconds(shape, settings, schedule)
    return Program(settings, np.array(schedule, np.int64), proposers, max_seconds)


class ModelDevice(Device):
    """Returns the same reply words as a core of this shape, including the cycle counts."""

    thread_safe = True
    interruptible = True

    def __init__(self, shape: Shape, arrays: Books, threads: int | None = None) -> None:
        self.shape = shape
        self._threads = threads or os.cpu_count() or 1
        self._machines = MachinePool(shape, arrays)
        self._max_reply_words = get_max_reply_words(shape)
        self._kernel: Callable[..., None] | None = None
        self._warmed_up: set[frozenset[Proposer]] = set()

    def exchange(self, setup: Words, queries: Packets) -> Packets:
        program, count = _parse_program(self.shape, setup.tobytes()), len(queries.starts) - 1
        limit = MIN_PARALLEL_SECONDS if min(count, self._threads) > 1 else MAX_INLINE_SECONDS
        if count * program.max_seconds <= limit:
            return self._decode_pooled(program, queries)
        return ParallelBatch(partial(self._decode_pooled, program), queries, None).run(
            self._threads
        )

    def exchange_within(self, setup: Words, queries: Packets, seconds: Floats) -> Packets:
        """A query whose entry in `seconds` expires returns the candidates found so far."""
        program = _parse_program(self.shape, setup.tobytes())
        if program.proposers not in self._warmed_up:  # Timeouts exclude compilation.
            self._decode_pooled(program, queries.slice_rows(0, 0))
            self._warmed_up.add(program.proposers)
        return ParallelBatch(partial(self._decode_pooled, program), queries, seconds).run(
            self._threads
        )

    def trace(self, setup: Words, query: Words, limit: int = 20_000_000) -> Records:
        """Return the first `limit` events of one query, as `EVENT` records in cycle order."""
        return np.sort(self.events(setup, query, limit), order=["cycle", "signal", "index"])

    def events(self, setup: Words, query: Words, limit: int = 20_000_000) -> Records:
        """Like `trace`, but in the order of computation, which is the reference's order."""
        program = _parse_program(self.shape, setup.tobytes())
        machine = self._machines.build(program.proposers, events=limit)
        self._decode(machine, program, Packets.join([query]))
        return machine.events[: machine.reg.events].view(EVENT).ravel()

    def close(self) -> None:
        """The model holds no resources."""

    def _decode_pooled(
        self,
        program: Program,
        queries: Packets,
        starts: Ints | None = None,
        halted: Ints | None = None,
    ) -> Packets:
        machine = self._machines.acquire(program.proposers)
        try:
            running = machine if halted is None else machine._replace(halted=halted)
            return self._decode(running, program, queries, starts)
        finally:
            self._machines.release(program.proposers, machine)

    def _decode(
        self, m: Machine, program: Program, queries: Packets, starts: Ints | None = None
    ) -> Packets:
        if starts is None:
            starts = np.zeros(len(queries.starts), np.int64)
        words = np.empty((len(starts) - 1) * self._max_reply_words, np.uint32)
        contiguous = Packets(
            np.ascontiguousarray(queries.words, np.uint32),
            np.ascontiguousarray(queries.starts, np.int64),
        )
        arguments = m, program.settings, program.schedule, contiguous, words, starts
        self._kernel = self._kernel or specialize(decode_all, *arguments)
        self._kernel(*arguments)
        return Packets(words[: starts[-1]].copy(), starts)
