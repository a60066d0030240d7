"""Several devices as one."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from threading import Lock

import numpy as np

from unbundle.host.adapter import adapt_transport
from unbundle.host.errors import ABORT_ERRORS, DeviceError
from unbundle.host.timeouts import exchange_within
from unbundle.spec.arrays import Floats
from unbundle.spec.packets import Device, Packets, Transport, Words, raise_with_replies
from unbundle.spec.shape import ceil_div

TARGET_CHUNK_SECONDS = 0.5
"""Much longer than a link's round trip, but a short wait for the slowest device or Ctrl-C."""
MIN_CHUNKS_PER_DEVICE = 4
MAX_CHUNK_GROWTH = 4


class _Batch:
    """The unclaimed queries of one exchange, and the replies so far."""

    def __init__(self, seconds: Floats) -> None:
        self.count, self.seconds, self.cancelled = len(seconds), seconds, False
        self.replies: dict[int, Words] = {}
        self._claimed_count, self._lock = 0, Lock()

    def claim_rows(self, max_count: int) -> range:
        with self._lock:
            first, self._claimed_count = (
                self._claimed_count,
                min(self.count, self._claimed_count + max_count),
            )
            return range(first, self._claimed_count)

    def stop_dispatch(self) -> None:
        self.claim_rows(self.count)

    def cancel(self) -> None:
        """Make the devices abort their current searches. Aborted queries get finite `seconds`."""
        self.cancelled = True
        self.seconds[:] = -np.inf

    def get_replies(self) -> Packets:
        return Packets.join([self.replies[row] for row in sorted(self.replies)])


class DevicePool(Device):
    """An idle device claims the next chunk of a batch, sized by its measured throughput.

    `shape` is the first device's, with the smallest `table`, `team` and `buckets` of any device.
    """

    interruptible = True

    def __init__(self, devices: Sequence[Transport]) -> None:
        self._devices = [adapt_transport(device) for device in devices]
        self._chunk_sizes = [1] * len(devices)
        self.shape = replace(
            devices[0].shape,
            table=min(device.shape.table for device in devices),
            team=min(device.shape.team for device in devices),
            buckets=min(device.shape.buckets for device in devices),
        )

    def exchange(self, setup: Words, queries: Packets) -> Packets:
        return self.exchange_within(setup, queries, np.full(len(queries.starts) - 1, np.inf))

    def exchange_within(self, setup: Words, queries: Packets, seconds: Floats) -> Packets:
        batch, device_indices = _Batch(seconds), range(len(self._devices))
        try:
            with ThreadPoolExecutor(len(device_indices)) as threads:
                try:
                    list(
                        threads.map(
                            lambda n: self._run_device(n, setup, queries, batch), device_indices
                        )
                    )
                except KeyboardInterrupt:
                    batch.cancel()
                    raise
                finally:
                    batch.stop_dispatch()
        except ABORT_ERRORS as error:
            answered = np.array(sorted(batch.replies), np.int64)
            raise_with_replies(error, answered, batch.get_replies())
        return batch.get_replies()

    def close(self) -> None:
        with ExitStack() as stack:
            for device in self._devices:
                stack.callback(device.close)

    def _run_device(self, device_index: int, setup: Words, queries: Packets, batch: _Batch) -> None:
        max_chunk_size = ceil_div(batch.count, MIN_CHUNKS_PER_DEVICE * len(self._devices))
        try:
            while rows := batch.claim_rows(min(max_chunk_size, self._chunk_sizes[device_index])):
                chunk = queries.slice_rows(rows.start, rows.stop)
                start_time = time.perf_counter()
                remaining = batch.seconds[rows.start : rows.stop]
                replies = exchange_within(self._devices[device_index], setup, chunk, remaining)
                if batch.cancelled:
                    outcomes = zip(rows, replies.split(), np.isinf(remaining), strict=True)
                    batch.replies.update(
                        (row, reply) for row, reply, completed in outcomes if completed
                    )
                    return
                seconds = max(
                    time.perf_counter() - start_time, TARGET_CHUNK_SECONDS / MAX_CHUNK_GROWTH
                )
                self._chunk_sizes[device_index] = max(
                    1, int(len(rows) * TARGET_CHUNK_SECONDS / seconds)
                )
                batch.replies.update(zip(rows, replies.split(), strict=True))
        except DeviceError as error:
            if batch.cancelled:
                return
            answered = (rows.start + error.answered).tolist()
            batch.replies.update(zip(answered, error.replies.split(), strict=True))
            raise
        finally:
            batch.stop_dispatch()
