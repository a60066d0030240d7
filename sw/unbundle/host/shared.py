"""One device for all the threads of a decoder."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from threading import RLock

import numpy as np

from unbundle.host.adapter import adapt_transport
from unbundle.host.errors import ABORT_ERRORS
from unbundle.host.timeouts import exchange_within
from unbundle.spec.arrays import Floats, Ints
from unbundle.spec.packets import Packets, Request, Transport, get_partial_replies

Response = tuple[Ints, Packets]
"""The rows of a request that were answered, and their replies."""


class SharedDevice:
    """Serializes access, unless the device is `thread_safe`. Timeouts exclude the lock wait."""

    def __init__(self, transport: Transport) -> None:
        self._device = adapt_transport(transport)
        self._lock: AbstractContextManager[object] = (
            nullcontext() if self._device.thread_safe else RLock()
        )

    def exchange(
        self, requests: Sequence[Request], seconds: Floats | None, responses: list[Response]
    ) -> None:
        """Append a response for each request to `responses`, in order.

        `seconds` holds the remaining time of each row of the batch. After one of the
        `ABORT_ERRORS`, `responses` holds the replies that had arrived.
        """
        streamed = seconds is None and len(requests) > 1
        for group in [requests] if streamed else ([request] for request in requests):
            try:
                with self._lock:
                    replies = self._exchange_group(group, seconds)
            except ABORT_ERRORS as error:
                responses += _split_by_request(group, *get_partial_replies(error))
                raise
            if streamed:
                responses += _split_by_request(group, np.arange(len(replies.starts) - 1), replies)
            else:
                responses.append((group[0].rows, replies))

    def close(self) -> None:
        with self._lock:
            self._device.close()

    def _exchange_group(self, group: Sequence[Request], seconds: Floats | None) -> Packets:
        if len(group) > 1:
            return self._device.exchange_all([request[:2] for request in group])
        setup, queries, rows = group[0]
        if seconds is None:
            return self._device.exchange(setup, queries)
        remaining = seconds[rows]
        replies = exchange_within(self._device, setup, queries, remaining)
        seconds[rows] = remaining
        return replies


def _split_by_request(
    group: Sequence[Request], answered: Ints, replies: Packets
) -> Iterator[Response]:
    """`answered` indexes the concatenated queries of all the requests in `group`."""
    offset = 0
    for request in group:
        start, stop = np.searchsorted(answered, [offset, offset + len(request.rows)])
        yield request.rows[answered[start:stop] - offset], replies.slice_rows(start, stop)
        offset += len(request.rows)
