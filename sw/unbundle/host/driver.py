"""A board as a device: each query gets exactly one reply, despite errors on the link."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import accumulate, pairwise

import numpy as np

from unbundle.host.channel import Port
from unbundle.host.errors import ABORT_ERRORS, DeviceError
from unbundle.host.query_timer import QueryTimeoutError, QueryTimer
from unbundle.host.reorder_buffer import ReorderBuffer
from unbundle.host.session import (
    MAX_RETRIES,
    ExpectedReplies,
    Session,
    SessionLostError,
    make_lossy_link_error,
)
from unbundle.host.timeouts import EMPTY_REPLY, exchange_with_deepening
from unbundle.search.limits import compute_max_cycles
from unbundle.spec.arrays import Books, Floats
from unbundle.spec.frames import Identity, hash_codebooks
from unbundle.spec.packets import (
    Device,
    Packets,
    Request,
    Words,
    build_codeword_packets,
    raise_with_replies,
)
from unbundle.spec.settings import parse_setup
from unbundle.spec.shape import Shape

FALLBACK_FRACTION = 0.5
"""An aborted search returns no terms, so a shorter one gets this fraction of its timeout."""

Transfer = Callable[[Sequence[Request], ReorderBuffer], None]
"""Sends requests, and adds their replies to a reorder buffer under the requests' `rows`."""


def _number_queries(exchanges: Sequence[tuple[Words, Packets]]) -> list[Request]:
    """Make a request of each exchange, with consecutive row numbers."""
    ends = accumulate((len(queries.starts) - 1 for _, queries in exchanges), initial=0)
    rows = (np.arange(first, stop) for first, stop in pairwise(ends))
    return [
        Request(*exchange, own_rows) for exchange, own_rows in zip(exchanges, rows, strict=True)
    ]


def _select_unanswered(requests: Sequence[Request], reorder_buffer: ReorderBuffer) -> list[Request]:
    missing, remaining = reorder_buffer.get_missing_mask(), []
    for setup, queries, rows in requests:
        if len(own_rows := np.flatnonzero(missing[rows])):
            remaining.append(Request(setup, queries.select_rows(own_rows), rows[own_rows]))
    return remaining


class BoardDevice(Device):
    """Drives the board behind `port`, which it owns.

    A writable board is loaded with `arrays` and verified before its first query, and again after
    each reset.
    """

    interruptible = True

    def __init__(self, port: Port, arrays: Books) -> None:
        self.port, self._arrays = port, arrays
        try:
            self._session: Session | None = Session(port)
            self.identity = self._session.identity
            self._check_codebooks(self.identity)
        except BaseException:
            port.close()
            raise
        self.shape = self.identity.shape
        self._active_setup = b""

    def exchange(self, setup: Words, queries: Packets) -> Packets:
        return self.exchange_within(setup, queries, np.full(len(queries.starts) - 1, np.inf))

    def exchange_all(self, exchanges: Sequence[tuple[Words, Packets]]) -> Packets:
        """Stream all the exchanges, so that the board does not idle between them."""
        count = sum(len(queries.starts) - 1 for _, queries in exchanges)
        return self._exchange(_number_queries(exchanges), np.full(count, np.inf), 0)

    def exchange_within(
        self,
        setup: Words,
        queries: Packets,
        seconds: Floats,
        fallback_fraction: float = FALLBACK_FRACTION,
    ) -> Packets:
        """A query whose entry in `seconds` expires is aborted by opening a new session."""
        return self._exchange(_number_queries([(setup, queries)]), seconds, fallback_fraction)

    def close(self) -> None:
        self.port.close()

    def _exchange(
        self, requests: Sequence[Request], seconds: Floats, fallback_fraction: float
    ) -> Packets:
        reorder_buffer = ReorderBuffer(len(seconds))
        try:
            while not reorder_buffer.is_complete:
                try:
                    self._retry_until_complete(
                        partial(self._transfer_in_session, seconds), requests, reorder_buffer
                    )
                except QueryTimeoutError as timeout:
                    row, ((setup, queries, _),) = (
                        timeout.row,
                        requests,
                    )  # exchange_all has no timeout.
                    extra_seconds, seconds[row] = fallback_fraction * max(0, seconds[row]), 0
                    reorder_buffer.add(
                        [row],
                        [
                            self._run_fallback_search(
                                setup, queries.slice_rows(row, row + 1), extra_seconds
                            )
                        ],
                    )
                    if np.isneginf(seconds).any():  # A pool has cancelled the batch.
                        missing = np.flatnonzero(reorder_buffer.get_missing_mask())
                        seconds[missing] = 0
                        reorder_buffer.add(missing, [EMPTY_REPLY.tobytes()] * len(missing))
        except ABORT_ERRORS as error:
            raise_with_replies(
                error, reorder_buffer.get_answered_rows(), reorder_buffer.get_replies()
            )
        return reorder_buffer.get_replies()

    def _run_fallback_search(self, setup: Words, query: Packets, extra_seconds: float) -> bytes:
        if not extra_seconds:
            return EMPTY_REPLY.tobytes()
        remaining = np.array([extra_seconds])

        def exchange(shorter: Words, queries: Packets) -> Packets:
            return self.exchange_within(shorter, queries, remaining.copy(), fallback_fraction=0)

        return exchange_with_deepening(
            exchange, self.shape, setup, query, remaining
        ).words.tobytes()

    def _retry_until_complete(
        self, transfer: Transfer, requests: Sequence[Request], reorder_buffer: ReorderBuffer
    ) -> None:
        """Resend the unanswered queries until none remain. Queries are idempotent."""
        failure_count = 0
        while not reorder_buffer.is_complete:
            previous_count = len(reorder_buffer)
            transfer(_select_unanswered(requests, reorder_buffer), reorder_buffer)
            failure_count = 0 if len(reorder_buffer) > previous_count else failure_count + 1
            if failure_count == MAX_RETRIES:
                raise make_lossy_link_error(self.port)

    def _transfer_in_session(
        self, seconds: Floats, requests: Sequence[Request], reorder_buffer: ReorderBuffer
    ) -> None:
        # Restored only on success, so that a reset, an error or Ctrl-C discards the session.
        session, self._session = self._session or self._reopen(), None
        with suppress(SessionLostError):
            if self.shape.writable and not self._active_setup:
                self._load_codebooks(session)
            self._transfer(session, seconds, requests, reorder_buffer)
            self._session = session

    def _transfer(
        self,
        session: Session,
        seconds: Floats,
        requests: Sequence[Request],
        reorder_buffer: ReorderBuffer,
    ) -> None:
        pieces, ends, active_setup, cycles = [], [], self._active_setup, 0
        for setup, (words, starts), _ in requests:
            if setup.tobytes() != active_setup:
                active_setup = setup.tobytes()
                pieces.append(setup)
            ends.append(starts[1:] + (sum(map(len, pieces)) - starts[0]))
            pieces.append(words[starts[0] : starts[-1]])
            cycles = max(cycles, _get_max_cycles(self.shape, active_setup))
        rows = np.concatenate([request.rows for request in requests])
        expected = ExpectedReplies(np.concatenate(ends).data, rows.data, reorder_buffer)
        session.transfer(pieces, expected, cycles, QueryTimer(rows, seconds).update)
        self._active_setup = active_setup

    def _reopen(self) -> Session:
        session = Session(self.port)
        if session.identity != self.identity:
            raise DeviceError(
                f"{self.port.name} has been given another bitstream; open the device again"
            )
        self._active_setup = b""
        return session

    def _load_codebooks(self, session: Session) -> None:
        from unbundle.host.checks import make_load_checks  # The model is slow to import.

        session.transfer(
            [build_codeword_packets(self._arrays).words], ExpectedReplies([], [], ReorderBuffer(0))
        )
        for check in make_load_checks(self.shape, self._arrays):
            count = len(check.queries.starts) - 1
            transfer = partial(self._transfer, session, np.full(count, np.inf))
            reorder_buffer = ReorderBuffer(count)
            self._retry_until_complete(
                transfer, _number_queries([(check.setup, check.queries)]), reorder_buffer
            )
            if check.count_mismatches(reorder_buffer.get_replies()):
                raise DeviceError(
                    f"{self.port.name} did not keep the codebooks: a test query came back wrong; "
                    "program it again, or build it for a lower clock"
                )

    def _check_codebooks(self, identity: Identity) -> None:
        built = identity.shape.sizes, identity.shape.dim
        given = tuple(map(len, self._arrays)), self._arrays[0].shape[1]
        if built != given:
            raise DeviceError(
                f"{self.port.name} was built for {describe_problem(*built)}, and these codebooks "
                f"are {describe_problem(*given)}; build and program a bitstream for them"
            )
        if not identity.shape.writable and identity.codebook_hash != hash_codebooks(self._arrays):
            raise DeviceError(
                f"{self.port.name} holds other codebooks of the same shape; build and program a "
                "bitstream for these, or one with --writable, which takes any"
            )


def describe_problem(sizes: Sequence[int], dim: int) -> str:
    return f"{' x '.join(map(str, sizes))} at D={dim}"


@lru_cache(maxsize=64)
def _get_max_cycles(shape: Shape, setup: bytes) -> int:
    return compute_max_cycles(shape, *parse_setup(np.frombuffer(setup, np.uint32)))
