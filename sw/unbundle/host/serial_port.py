"""A serial port or pyserial URL as a `Port`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial
from serial import rfc2217
from serial.urlhandler import protocol_socket

from unbundle.host.channel import TICK_SECONDS
from unbundle.host.errors import DeviceError
from unbundle.spec.frames import BAUD, MAX_BUFFER_BYTES, UART_BITS_PER_BYTE

DEFAULT_TIMEOUT_SECONDS = 2.0
MAX_FRAME_BYTES = 21_000
RECEIVE_BUFFER_BYTES = 1 << 20
"""Replies arrive while a write blocks, and pyserial's default on Windows is 4,096 bytes."""


class SerialPort:
    """`name` may end in `@BAUD`. The largest frame's transmission time is added to `timeout`."""

    def __init__(self, name: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        url, separator, rate = name.rpartition("@")
        url, baud = (
            (url, int(rate)) if separator and rate.isdecimal() and int(rate) else (name, BAUD)
        )
        self.name = url
        self.timeout = timeout + MAX_FRAME_BYTES * UART_BITS_PER_BYTE / baud
        try:
            self._serial = serial.serial_for_url(
                url, baud, timeout=TICK_SECONDS, exclusive=True, do_not_open=True
            )
            # An RFC 2217 port rejects write_timeout, and its socket has its own timeout.
            if not isinstance(self._serial, rfc2217.Serial):
                self._serial.write_timeout = timeout + MAX_BUFFER_BYTES * UART_BITS_PER_BYTE / baud
            self._serial.open()
        except (OSError, ValueError, OverflowError, NotImplementedError) as error:
            raise DeviceError(
                f"cannot open the device {url!r}: {_describe_open_error(error)}"
            ) from error
        if hasattr(self._serial, "set_buffer_size"):
            self._serial.set_buffer_size(RECEIVE_BUFFER_BYTES, MAX_BUFFER_BYTES)
        # Lowers an FTDI chip's latency timer from 16 ms to 1 ms. Linux only.
        with suppress(AttributeError, NotImplementedError, ValueError):
            self._serial.set_low_latency_mode(True)

    def write(self, data: bytes) -> None:
        with self._translate_errors():
            self._serial.write(data)

    def read(self) -> bytes:
        with self._translate_errors():
            data = bytearray(self._serial.read(1))
            while len(data) < MAX_BUFFER_BYTES and (available := self._serial.in_waiting):
                data += self._read_available(available)
        return bytes(data)

    def close(self) -> None:
        self._serial.close()

    def _read_available(self, count: int) -> bytes:
        if not isinstance(self._serial, protocol_socket.Serial):
            return self._serial.read(count)
        # A socket's in_waiting is at most 1, however many bytes are available.
        self._serial.timeout = 0
        try:
            return self._serial.read(MAX_BUFFER_BYTES)
        finally:
            self._serial.timeout = TICK_SECONDS

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        if not self._serial.is_open:
            raise DeviceError(f"{self.name} has been closed; open the device again")
        try:
            yield
        except OSError as error:
            raise DeviceError(
                f"lost {self.name} ({error}); check the cable and open the device again"
            ) from error


def _describe_open_error(error: Exception) -> str:
    """pyserial wraps the operating system's error, which identifies the cause."""
    cause = error.__context__
    if isinstance(cause, BlockingIOError):
        return "another program is using it; close that first"
    if isinstance(cause, PermissionError):
        return "permission denied; join the group that owns the port (dialout on most of Linux)"
    reason = getattr(cause, "strerror", None) or error
    return f"{reason}; use model, sim, or a port that `unbundle devices` lists"
