"""Splits a batch into blocks, and alternates the host and a device on them.

The device is always driven from the caller's thread, which is the one that receives Ctrl-C.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from itertools import islice
from typing import NoReturn

import numpy as np

from unbundle.estimation.core_search import CoreSearch
from unbundle.host.errors import raise_with_result
from unbundle.host.shared import SharedDevice
from unbundle.loop import DecodeLoop
from unbundle.results.gathering import Gathering
from unbundle.results.result import Result
from unbundle.spec.arrays import Ints

MAX_ACTIVE_BLOCKS = 4
"""A new block is then ready while the ones before it get their later, shorter attempts."""
BLOCK_SIZE_RATIO = 16
"""Of the largest block of a batch to the smallest."""


class Block:
    """Call `exchange` after each `advance` that returns True. They may run in different threads."""

    def __init__(
        self, rows: range, create_loop: Callable[[], DecodeLoop], output: Gathering
    ) -> None:
        self.rows, self._output = rows, output
        self._loop: DecodeLoop | None = None
        self._search: CoreSearch | None = None
        self._searches = self._run(create_loop)

    def advance(self) -> bool:
        """Run the host until it needs the device. Return False if the block is finished."""
        self._search = None
        self._search = next(self._searches, None)
        return self._search is not None

    def exchange(self, device: SharedDevice) -> None:
        assert self._search
        device.exchange(self._search.requests, self._search.seconds, self._search.responses)

    def abort(self) -> tuple[Ints, Result] | None:
        """Return the rows of the batch that need no further attempt, and their results."""
        if self._output.has(self.rows):
            return np.array(self.rows, np.int64), self._output.part(self.rows)
        if self._loop is None:
            return None
        self._loop.is_aborted = True
        if self._search:
            self.advance()
        done = self._loop.get_done_rows()
        return self.rows.start + done, self._loop.build_result()[done]

    def _run(self, create_loop: Callable[[], DecodeLoop]) -> Iterator[CoreSearch]:
        self._loop = loop = create_loop()
        yield from loop.run()
        if not loop.is_aborted:
            self._output.add(self.rows, loop.build_result())
            self._loop = None


def split_rows(row_count: int, max_size: int) -> Iterator[slice]:
    """A device is idle between blocks, and while the host works on the first and the last.

    So the blocks of a long batch are small at its ends, and grow as fast as the host can follow.
    """
    min_size = row_count if row_count <= max_size // 2 else max_size // BLOCK_SIZE_RATIO
    start = 0
    while start < row_count or not start:
        size = max(1, min_size, min(max_size, 3 * start, (row_count - start) // 2))
        yield slice(start, start + size)
        start += size


def run_in_sequence(
    blocks: Sequence[Block], get_device: Callable[[], SharedDevice]
) -> Generator[Block]:
    """Yield each block when it is finished."""
    for block in blocks:
        while block.advance():
            block.exchange(get_device())
        yield block


def run_overlapped(
    blocks: Sequence[Block], get_device: Callable[[], SharedDevice]
) -> Generator[Block]:
    """Like `run_in_sequence`, with the host in a second thread so that the device stays busy."""
    queued, host = iter(blocks), ThreadPoolExecutor(1, "unbundle host")
    try:
        futures = {block: host.submit(block.advance) for block in islice(queued, MAX_ACTIVE_BLOCKS)}
        while futures:
            ready, _ = wait(futures.values(), return_when=FIRST_COMPLETED)
            oldest = next(block for block, future in futures.items() if future in ready)
            if futures[oldest].result():
                oldest.exchange(get_device())
                futures[oldest] = host.submit(oldest.advance)
            else:
                del futures[oldest]
                futures |= {block: host.submit(block.advance) for block in islice(queued, 1)}
                yield oldest
    finally:
        host.shutdown(cancel_futures=True)


def raise_with_finished_rows(error: BaseException, blocks: Sequence[Block]) -> NoReturn:
    """Re-raise `error` with the finished `rows` and their `result`."""
    parts = [part for block in blocks if (part := block.abort())]
    rows = np.concatenate([np.empty(0, np.int64), *(rows for rows, _ in parts)])
    results = [result for _, result in parts]
    raise_with_result(error, rows, Result.concatenate(results) if results else None)
