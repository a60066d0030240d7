"""A stand-in for a fast board on USB, which answers from a recording at a fixed pace."""

import time
from bisect import bisect
from collections import deque
from collections.abc import Sequence

import numpy as np

from unbundle.host.channel import TICK_SECONDS
from unbundle.model.engine.device import ModelDevice
from unbundle.spec.arrays import Books
from unbundle.spec.frames import (
    NUMBER_BITS,
    POSITION_BITS,
    STATUS_BODY,
    FrameParser,
    FrameType,
    Identity,
    encode_frame,
)
from unbundle.spec.packets import Packets, Words
from unbundle.spec.shape import Shape

LATENCY = 125e-6
"""Each way: a microframe of USB."""
READ_BYTES = 4095
"""The most that a Linux terminal gives in one read."""

Exchange = tuple[Words, Packets, Packets]
"""A setup, queries, and their replies."""


class Recorder(ModelDevice):
    def __init__(self, shape: Shape, arrays: Books) -> None:
        super().__init__(shape, arrays)
        self.exchanges: list[Exchange] = []

    def exchange(self, setup: Words, queries: Packets) -> Packets:
        replies = super().exchange(setup, queries)
        self.exchanges.append((setup, queries, replies))
        return replies


class PacedBoard:
    """It must be asked what was recorded, in that order.

    It frames its replies when it is opened, since a real board costs the host nothing for that.
    The rest of its work takes `own_seconds` of the driver's thread.
    """

    name, timeout = "paced board", 2.0

    def __init__(self, identity: Identity, recording: Sequence[Exchange], rate: float) -> None:
        self._identity, self._recording, self._each = identity, recording, 1 / rate
        self._parser, self._unread = FrameParser(), bytearray()
        self._outgoing: deque[tuple[float, bytes]] = deque()
        self._frames: list[bytes] = []
        self._ends = [0]
        self._origin = self._words = self._answered = 0
        self._free_at = self.busy_seconds = self.own_seconds = 0.0

    def write(self, data: bytes) -> None:
        began = time.perf_counter()
        self._free_at = max(self._free_at, began + LATENCY)
        for kind, number, body in self._parser.feed(data):
            answer = self._open(number) if kind == FrameType.OPEN else self._take(len(body) // 4)
            self._outgoing.append((self._free_at + LATENCY, answer))
        self.own_seconds += time.perf_counter() - began

    def read(self) -> bytes:
        wait = self._outgoing[0][0] - time.perf_counter() if self._outgoing else TICK_SECONDS
        # As a real read does, this lets the other thread run.
        time.sleep(0 if self._unread else max(0, wait))
        now = time.perf_counter()
        while self._outgoing and self._outgoing[0][0] <= now:
            self._unread += self._outgoing.popleft()[1]
        data = bytes(self._unread[:READ_BYTES])
        del self._unread[:READ_BYTES]
        return data

    def close(self) -> None:
        """A recording holds nothing that needs closing."""

    def _open(self, number: int) -> bytes:
        self._origin, in_force = number, b""
        for setup, queries, replies in self._recording:
            start = self._ends[-1] + len(setup) * (setup.tobytes() != in_force)
            self._ends += (start + queries.starts[1:]).tolist()
            in_force = setup.tobytes()
            for reply in replies.split():
                self._frames.append(
                    self._frame(FrameType.REPLY, len(self._frames), reply.tobytes())
                )
        return self._frame(FrameType.IDENTITY, 0, np.uint32(self._identity.to_words()).tobytes())

    def _take(self, words: int) -> bytes:
        """The replies to the queries that so many more words complete, and then a status."""
        self._words += words
        first, self._answered = self._answered, bisect(self._ends, self._words) - 1
        self._free_at += (self._answered - first) * self._each
        self.busy_seconds += (self._answered - first) * self._each
        position = (self._origin + self._words) % (1 << POSITION_BITS)
        status = STATUS_BODY.pack(True, False, 0, 0, position, position)
        replies = b"".join(self._frames[first : self._answered])
        return replies + self._frame(FrameType.STATUS, self._answered, status)

    def _frame(self, kind: FrameType, count: int, body: bytes) -> bytes:
        return encode_frame(kind, (self._origin + count) % (1 << NUMBER_BITS), body)
