"""A batch decoded by worker threads, which the caller's thread halts on timeout or Ctrl-C."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import numpy as np

from unbundle.spec.arrays import Floats, Ints
from unbundle.spec.packets import Packets, raise_with_replies
from unbundle.spec.replies import compute_cycle_fractions
from unbundle.support.progress import Progress

QUERIES_PER_TASK = 1024
POLL_SECONDS = 0.02

Decode = Callable[[Packets, Ints, Ints], Packets]
"""Takes queries, the reply `starts` that it fills in as it proceeds, and the halt flag."""


class _KernelCall:
    """One call of compiled code, for `count` queries from index `first`."""

    def __init__(self, first: int, count: int) -> None:
        self.first, self.valid_count = first, count
        self.starts, self.halted = np.zeros(count + 1, np.int64), np.zeros(1, np.int64)
        self._answered, self._last_progress = 0, time.monotonic()

    def count_answered(self) -> int:
        return int(np.count_nonzero(self.starts))

    def halt(self, valid_count: int) -> None:
        """Stop the call. Only its first `valid_count` replies will be used."""
        self.valid_count, self.halted[0] = min(valid_count, self.valid_count), 1

    def check_timeout(self, seconds: Floats) -> None:
        answered, now = self.count_answered(), time.monotonic()
        if answered > self._answered:
            self._answered, self._last_progress = answered, now
        elif (
            answered < self.valid_count
            and now - self._last_progress > seconds[self.first + answered]
        ):
            seconds[self.first + answered] = 0
            self.halt(answered + 1)


class ParallelBatch:
    def __init__(self, decode: Decode, queries: Packets, seconds: Floats | None) -> None:
        self._decode, self._queries, self._seconds = decode, queries, seconds
        self._running: set[_KernelCall] = set()
        self._parts: dict[int, Packets] = {}
        self._stopped = False

    def run(self, threads: int) -> Packets:
        """Return every reply. Ctrl-C raises an `ExchangeInterrupt` with the completed ones."""
        try:
            self._run_tasks(threads)
        except KeyboardInterrupt as interrupt:
            rows = [start + np.arange(len(part.starts) - 1) for start, part in self._parts.items()]
            answered = np.sort(np.concatenate([np.empty(0, np.int64), *rows]))
            raise_with_replies(interrupt, answered, self._collect_replies())
        return self._collect_replies()

    def _run_tasks(self, threads: int) -> None:
        count = len(self._queries.starts) - 1
        task_size = max(1, min(QUERIES_PER_TASK, count // (4 * threads)))
        with Progress("this attempt:", count) as progress, ThreadPoolExecutor(threads) as pool:
            try:
                firsts = range(0, count, task_size)
                pending = {
                    pool.submit(self._decode_range, start, min(count, start + task_size))
                    for start in firsts
                }
                while pending:
                    done, pending = wait(pending, POLL_SECONDS, FIRST_EXCEPTION)
                    for task in done:
                        progress.done += task.result()
                    if self._seconds is not None:
                        for call in self._running.copy():
                            call.check_timeout(self._seconds)
            finally:
                self._stopped = True
                for call in self._running.copy():
                    call.halt(call.count_answered())

    def _decode_range(self, first: int, stop: int) -> int:
        """Decode the queries from `first` to `stop`, and return their count."""
        count = stop - first
        while first < stop:
            call, start_time = _KernelCall(first, stop - first), time.monotonic()
            self._running.add(call)
            if self._stopped:
                break
            replies = self._decode(self._queries.slice_rows(first, stop), call.starts, call.halted)
            self._running.remove(call)
            self._parts[first] = part = replies.slice_rows(0, call.valid_count)
            part_stop = first + len(part.starts) - 1
            if self._seconds is not None:
                elapsed = compute_cycle_fractions(part) * (time.monotonic() - start_time)
                self._seconds[first:part_stop] -= elapsed
            first = part_stop
        return count

    def _collect_replies(self) -> Packets:
        return Packets.concatenate([self._parts[first] for first in sorted(self._parts)])
