"""The frames that cross the link, as docs/protocol.md describes them.

A frame is little-endian 32-bit words: a header, a body and the CRC-32 of both. It is COBS-encoded
and followed by a zero byte. The header holds the type in its low byte and a number above that.
"""

import hashlib
import struct
import zlib
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from cobs import cobs

from unbundle.spec.arrays import Books
from unbundle.spec.errors import UnbundleError
from unbundle.spec.packets import pack_bits
from unbundle.spec.shape import Shape

VERSION = 2
"""Of the frames and of the packets inside them."""
BAUD = 3_000_000
UART_BITS_PER_BYTE = 10
DELIMITER = b"\0"
NUMBER_BITS = 24
POSITION_BITS = 16
ATTEMPT_BITS = NUMBER_BITS - POSITION_BITS
MIN_BUFFER_BYTES, MAX_BUFFER_BYTES = 256, 65_536

_CRC_RESIDUE = 0x2144DF1C
_SHAPE_SCALARS = [field.name for field in fields(Shape) if field.name != "sizes"]


class FrameType(IntEnum):
    OPEN = 0x01
    DATA = 0x02
    IDENTITY = 0x81
    STATUS = 0x82
    REPLY = 0x83


Frame = tuple[int, int, bytes]
"""Type, number and body."""


def encode_frame(kind: int, number: int, body: bytes = b"") -> bytes:
    content = (kind | number << 8).to_bytes(4, "little") + body
    return cobs.encode(content + zlib.crc32(content).to_bytes(4, "little")) + DELIMITER


class FrameParser:
    """Finds the good frames in a byte stream that arrives in pieces, and counts the others."""

    def __init__(self) -> None:
        self.dropped = 0
        self._partial_frame = b""

    def feed(self, data: bytes) -> list[Frame]:
        *pieces, self._partial_frame = (self._partial_frame + data).split(DELIMITER)
        contents = _decode_cobs(list(filter(None, pieces)))
        frames = [
            (each[0], each[1] | each[2] << 8 | each[3] << 16, each[4:-4])
            for each, check in zip(contents, map(zlib.crc32, contents), strict=True)
            if check == _CRC_RESIDUE and len(each) >= 8 and not len(each) % 4
        ]
        self.dropped += len(contents) - len(frames)
        return frames


def _decode_cobs(pieces: list[bytes]) -> list[bytes]:
    """A piece that is not valid COBS decodes to no bytes."""
    try:
        return list(map(cobs.decode, pieces))
    except cobs.DecodeError:
        half = len(pieces) // 2
        return _decode_cobs(pieces[:half]) + _decode_cobs(pieces[half:]) if half else [b""]


class LinkStatus(NamedTuple):
    """The body of a STATUS frame."""

    opened: bool
    """False from a reset until the next OPEN."""
    gap: bool
    """The latest DATA frame began past `accepted`, so one before it was lost."""
    attempt: int
    """The attempt number of the latest DATA frame."""
    dropped: int
    """Bad frames seen, modulo 256."""
    accepted: int
    """Words that have entered the buffer, modulo 2**POSITION_BITS."""
    consumed: int
    """Words that have left it, likewise."""

    @classmethod
    def unpack(cls, body: bytes) -> LinkStatus:
        return cls(*STATUS_BODY.unpack(body))


STATUS_BODY = struct.Struct("<??BBHH")


def hash_codebooks(arrays: Books) -> int:
    digest = hashlib.sha256(b"".join(pack_bits(array < 0).tobytes() for array in arrays))
    return int.from_bytes(digest.digest()[:8], "little")


@dataclass(frozen=True)
class Identity:
    """The body of an IDENTITY frame. Its first word is the version, in every version."""

    shape: Shape
    codebook_hash: int
    buffer_bytes: int

    def __post_init__(self) -> None:
        size = self.buffer_bytes
        if not MIN_BUFFER_BYTES <= size <= MAX_BUFFER_BYTES or size & (size - 1):
            raise UnbundleError(
                f"buffer_bytes is {size}; "
                f"use a power of two from {MIN_BUFFER_BYTES} to {MAX_BUFFER_BYTES}"
            )

    def to_words(self) -> list[int]:
        high, low = divmod(self.codebook_hash, 1 << 32)
        scalars = [int(getattr(self.shape, name)) for name in _SHAPE_SCALARS]
        return [VERSION, self.buffer_bytes, low, high, *scalars, *self.shape.sizes]

    @classmethod
    def unpack(cls, body: bytes) -> Identity:
        words = np.frombuffer(body, "<u4").tolist()
        version = words[0] if words else 0
        if version != VERSION or len(words) <= 4 + len(_SHAPE_SCALARS):
            raise UnbundleError(
                f"the bitstream speaks protocol version {version} and this driver version "
                f"{VERSION}; build and program it again with this release"
            )
        _, buffer_bytes, low, high, *rest = words
        scalars = dict(zip(_SHAPE_SCALARS, rest, strict=False))
        scalars["writable"] = bool(scalars["writable"])
        shape = Shape(sizes=tuple(rest[len(scalars) :]), **scalars)
        return cls(shape, high << 32 | low, buffer_bytes)
