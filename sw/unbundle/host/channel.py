"""Frames over a port, with a timeout for a board that stops answering."""

import time
from typing import Protocol

from unbundle.host.errors import DeviceError
from unbundle.spec.frames import DELIMITER, Frame, FrameParser

TICK_SECONDS = 0.05
"""The read timeout of a port."""


class Port(Protocol):
    """A byte stream to a board."""

    name: str
    timeout: float
    """Seconds without a valid frame after which the board is considered disconnected."""

    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes:
        """Return the bytes received, or none after `TICK_SECONDS`."""
        ...

    def close(self) -> None: ...


class FrameChannel:
    """Measures its timeout in read ticks, not wall time, so that a stalled host cannot cause it."""

    def __init__(self, port: Port) -> None:
        self.port = port
        self.idle_ticks = 0
        self._parser = FrameParser()
        self._tick_start = time.monotonic()
        self._unmatched_bytes = 0

    def send(self, frames: bytes) -> None:
        # The delimiter terminates any partial frame left by noise or by a previous host.
        self.port.write(DELIMITER + frames)

    def receive(self) -> tuple[list[Frame], bool]:
        """Return the frames received, and whether another tick has elapsed."""
        if self.idle_ticks * TICK_SECONDS > self.port.timeout:
            raise DeviceError(self._describe_timeout())
        data = self.port.read()
        self._unmatched_bytes += len(data)
        ticked = not data or time.monotonic() - self._tick_start > TICK_SECONDS
        if ticked:
            self.idle_ticks += 1
            self._tick_start = time.monotonic()
        return self._parser.feed(data), ticked

    def reset_timeout(self) -> None:
        """Call it after receiving a frame that belongs to the current session."""
        self.idle_ticks = self._unmatched_bytes = 0
        self._tick_start = time.monotonic()

    def _describe_timeout(self) -> str:
        if self._unmatched_bytes:
            return (
                f"{self.port.name} sends bytes that are not answers; check that the board runs an "
                "unbundle bitstream, and give the baud rate it was built for as PORT@BAUD"
            )
        return (
            f"{self.port.name} has been silent for {self.port.timeout:.0f} s; check the cable, the "
            "port and the baud rate, and that the board is programmed (unbundle program)"
        )
