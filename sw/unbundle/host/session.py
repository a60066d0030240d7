"""One session with a board: a reliable, ordered stream of words."""

import secrets
from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from unbundle.host.channel import TICK_SECONDS, FrameChannel, Port
from unbundle.host.errors import DeviceError
from unbundle.host.reorder_buffer import ReorderBuffer
from unbundle.spec.errors import UnbundleError
from unbundle.spec.frames import (
    ATTEMPT_BITS,
    NUMBER_BITS,
    POSITION_BITS,
    STATUS_BODY,
    Frame,
    FrameType,
    Identity,
    LinkStatus,
    encode_frame,
)
from unbundle.spec.packets import Words

MAX_RETRIES = 32
"""Consecutive failures without progress after which the link is considered broken."""
MIN_FRAME_WORDS, DEFAULT_FRAME_WORDS = 8, 256
MAX_FRAMES_IN_FLIGHT = 32
TICKS_PER_OPEN = 4
"""The retry interval. An OPEN truncates the response to the previous one."""
MIN_CYCLES_PER_TICK = 20_000
"""A lower bound on a core's clock rate: the simulation's, which every board far exceeds."""
HANG_MARGIN_TICKS = 200
SEQUENCE_MODULUS = 1 << NUMBER_BITS


class SessionLostError(Exception):
    """The board has been reset."""


class ExpectedReplies(NamedTuple):
    """For each query of a transfer: its end offset in words, and its row in `reorder_buffer`."""

    ends: Sequence[int]
    rows: Sequence[int]
    reorder_buffer: ReorderBuffer


def make_lossy_link_error(port: Port) -> DeviceError:
    return DeviceError(
        f"nothing got through {port.name} in {MAX_RETRIES} attempts: the link damages frames or "
        "the board keeps resetting; check its cable and power, or build for a lower baud rate"
    )


class Session:
    """Opening one resets the core and empties the buffer. After any exception, open another.

    Positions count words, from the session's first reply number. In order, they are those that
    the core has `consumed`, that the board has `accepted`, that this attempt has `sent`, and that
    any attempt has `reached`.
    """

    def __init__(self, port: Port) -> None:
        self._channel = FrameChannel(port)
        # Unpredictable, so that the frames of an earlier session are not accepted in this one.
        self._next_reply = secrets.randbits(NUMBER_BITS)
        self.identity = self._open()
        self._consumed = self._accepted = self._sent = self._reached = self._next_reply
        self._attempt = self._failure_count = 0
        self._window_words = self.identity.buffer_bytes // 4 - 1  # A frame's CRC needs a word too.
        # A large buffer means a fast link, where the work on each frame would limit the rate.
        max_frame_words = max(
            min(DEFAULT_FRAME_WORDS, self._window_words // 4), self._window_words // 8
        )
        self._frame_words = self._max_frame_words = max_frame_words

    def transfer(
        self,
        pieces: Sequence[Words],
        expected: ExpectedReplies,
        max_cycles: int = 0,
        on_progress: Callable[[int], None] | None = None,
    ) -> None:
        """Stream `pieces` to the core. A reply that the link loses is not retransmitted.

        A core that makes no progress in `max_cycles` is reported as hung. After each read,
        `on_progress` receives the number of queries that the core has answered.
        """
        start, first = self._sent, self._next_reply
        bounds = list(accumulate(map(len, pieces), initial=start))
        end, count = bounds[-1], len(expected.ends)
        max_idle_ticks = (
            max_cycles // MIN_CYCLES_PER_TICK
            + HANG_MARGIN_TICKS
            + self._channel.port.timeout / TICK_SECONDS
        )
        idle_ticks, progress = 0, self._get_progress()
        while self._accepted < end or self._next_reply < first + count:
            self._send(pieces, bounds)
            frames, ticked = self._channel.receive()
            if self._process_frames(frames, expected, start, first):
                self._channel.reset_timeout()
            elif ticked:
                self._channel.send(self._encode_data_frame(b""))
            idle_ticks = idle_ticks + ticked if progress == self._get_progress() else 0
            progress = self._get_progress()
            if idle_ticks > max_idle_ticks:
                raise DeviceError(
                    f"the core on {self._channel.port.name} has hung: it answers polls, but has "
                    f"exceeded this query's limit of {max_cycles:,} cycles; program it again, or "
                    "build it for a lower clock"
                )
            if on_progress:
                on_progress(self._next_reply - first)
        self._sent = end

    def _process_frames(
        self, frames: list[Frame], expected: ExpectedReplies, start: int, first: int
    ) -> bool:
        """Return whether any frame is for the transfer from position `start` and reply `first`."""
        ends, rows, reorder_buffer = expected
        next_query, reached, status_received = (
            self._next_reply - first,
            self._reached - start,
            False,
        )
        queries, bodies, reply = [], [], FrameType.REPLY.value
        try:
            for kind, number, body in frames:
                # A duplicate reply has an old sequence number, which wraps to a large index.
                query = next_query + (number - first - next_query) % SEQUENCE_MODULUS
                if kind == reply:
                    if query < len(ends) and ends[query] <= reached:
                        bodies.append(body)
                        queries.append(query)
                        next_query = query + 1
                elif kind == FrameType.STATUS and len(body) == STATUS_BODY.size:
                    if query > len(ends):
                        raise SessionLostError
                    self._process_status(LinkStatus.unpack(body))
                    next_query, status_received = query, True
        finally:
            reorder_buffer.add([rows[query] for query in queries], bodies)
        self._next_reply = first + next_query
        if queries and (position := start + ends[queries[-1]]) > self._consumed:
            self._consumed, self._accepted = position, max(position, self._accepted)
        return status_received or bool(queries)

    def _get_progress(self) -> int:
        return self._accepted + self._consumed + self._next_reply

    def _open(self) -> Identity:
        request = encode_frame(FrameType.OPEN, self._next_reply)
        self._channel.send(request)
        while True:
            frames, ticked = self._channel.receive()
            for kind, number, body in frames:
                if kind == FrameType.IDENTITY and number == self._next_reply:
                    self._channel.reset_timeout()
                    try:
                        return Identity.unpack(body)
                    except UnbundleError as error:
                        raise DeviceError(f"{self._channel.port.name}: {error}") from error
            if ticked and self._channel.idle_ticks % TICKS_PER_OPEN == 0:
                self._channel.send(request)

    def _send(self, pieces: Sequence[Words], bounds: list[int]) -> None:
        """Send as many whole frames as the window allows. `bounds` are the pieces' positions."""
        self._sent = max(self._sent, self._accepted)
        limit = min(
            self._consumed + self._window_words,
            self._accepted + MAX_FRAMES_IN_FLIGHT * self._frame_words,
        )
        frames = []
        while self._sent < bounds[-1]:
            piece_index = bisect(bounds, self._sent) - 1
            body = pieces[piece_index][self._sent - bounds[piece_index] :][: self._frame_words]
            if self._sent + len(body) > limit:
                break
            frames.append(self._encode_data_frame(body.tobytes()))
            self._sent += len(body)
        if frames:
            self._reached = max(self._reached, self._sent)
            self._channel.send(b"".join(frames))

    def _encode_data_frame(self, body: bytes) -> bytes:
        number = self._attempt << POSITION_BITS | self._sent % (1 << POSITION_BITS)
        return encode_frame(FrameType.DATA, number, body)

    def _process_status(self, status: LinkStatus) -> None:
        accepted = self._reached - (self._reached - status.accepted) % (1 << POSITION_BITS)
        if not status.opened or accepted < self._accepted:
            raise SessionLostError
        if accepted > self._accepted:
            self._failure_count = 0
            self._frame_words = min(self._max_frame_words, self._frame_words + 1)
        self._accepted = accepted
        self._consumed = accepted - (status.accepted - status.consumed) % (1 << POSITION_BITS)
        # Every frame after a lost one reports the same gap; only the first report counts.
        if status.gap and status.attempt == self._attempt:
            self._failure_count += 1
            if self._failure_count == MAX_RETRIES:
                raise make_lossy_link_error(self._channel.port)
            self._sent = accepted
            self._attempt = (self._attempt + 1) % (1 << ATTEMPT_BITS)
            self._frame_words = max(MIN_FRAME_WORDS, self._frame_words // 2)
