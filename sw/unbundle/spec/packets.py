"""The packets of 32-bit words that enter and leave the core, and the interface that carries them.

A packet that enters starts with its `Kind` in the low two bits and implies its own length. Only a
query has a reply.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.arrays import Books, Floats, Ints
from unbundle.spec.shape import MAX_TERMS, Shape, ceil_div, get_factor_order

Words = NDArray[np.uint32]

SETTINGS_WORDS = 6
QUERY_HEADER_WORDS = 2
LONG_TRAILER_WORDS = 4
"""A reply ends with a summary word. If that has `LONG_LSB` set, three more come before it: the
iterations, and the bits of the rounds and of the cycles for which it has no room."""

PLANES_LSB, KEEP_LSB, SPACING_LSB = 2, 6, 17
"""Where the fields of a query's first word start. Its second word is the signed offset."""
LONG_LSB, ROUNDS_LSB, CYCLES_LSB = 3, 4, 12
"""Where the fields of a summary start, above the outcome."""
SUMMARY_ROUND_BITS, SUMMARY_CYCLE_BITS = CYCLES_LSB - ROUNDS_LSB, 32 - CYCLES_LSB


class Kind(IntEnum):
    SETUP = 1
    QUERY = 2
    CODEWORD = 3


class Outcome(IntEnum):
    """Why a search ended."""

    EXPLAINED = 0
    CONVERGED = 1
    EXHAUSTED = 2


class Rejection(IntEnum):
    """Why the exported core did not search. It replaces the `Outcome` in a summary."""

    NO_SETUP = 3
    TRUNCATED = 4


class Packets(NamedTuple):
    """Packets end to end: packet `i` is `words[starts[i]:starts[i + 1]]`."""

    words: Words
    starts: Ints

    @classmethod
    def join(cls, packets: Sequence[Words]) -> Packets:
        starts = np.cumsum([0, *map(len, packets)], dtype=np.int64)
        return cls(np.concatenate([np.empty(0, np.uint32), *packets]), starts)

    @classmethod
    def concatenate(cls, parts: Sequence[Packets]) -> Packets:
        words = (part.words[part.starts[0] : part.starts[-1]] for part in parts)
        lengths = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
        return cls(np.concatenate([np.empty(0, np.uint32), *words]), np.cumsum(lengths))

    def select_rows(self, rows: Ints) -> Packets:
        if np.array_equal(rows, np.arange(len(self.starts) - 1)):
            return self
        return Packets.join([self.words[self.starts[row] : self.starts[row + 1]] for row in rows])

    def slice_rows(self, first: int, stop: int) -> Packets:
        return Packets(self.words, self.starts[first : stop + 1])

    def split(self) -> list[Words]:
        return [self.words[a:b] for a, b in zip(self.starts, self.starts[1:], strict=False)]


class Request(NamedTuple):
    """The arguments of one `Device.exchange`, and the rows of the batch that they are for."""

    setup: Words
    queries: Packets
    rows: Ints


class PartialReplies(BaseException):
    """Base of the exceptions that abort an exchange."""

    answered: Ints = np.empty(0, np.int64)
    """Indices, within the exchange, of the queries that were answered, in ascending order."""
    replies: Packets = Packets.join([])
    """One reply for each index in `answered`."""


class ExchangeInterrupt(KeyboardInterrupt, PartialReplies):
    """Ctrl-C during an exchange."""


def get_partial_replies(error: BaseException) -> tuple[Ints, Packets]:
    """Return `answered` and `replies`. Both are empty for a plain `KeyboardInterrupt`."""
    partial = error if isinstance(error, PartialReplies) else PartialReplies()
    return partial.answered, partial.replies


def raise_with_replies(error: BaseException, answered: Ints, replies: Packets) -> NoReturn:
    """Re-raise a `PartialReplies` or a `KeyboardInterrupt` with these replies."""
    if isinstance(error, PartialReplies):
        error.answered, error.replies = answered, replies
        raise error
    interrupt = ExchangeInterrupt(*error.args)
    interrupt.answered, interrupt.replies = answered, replies
    raise interrupt.with_traceback(error.__traceback__) from None


class Transport(Protocol):
    """The required members of a `Device`. `Decoder` accepts any object that has them."""

    shape: Shape

    def exchange(self, setup: Words, queries: Packets) -> Packets: ...

    def close(self) -> None: ...


class Device(ABC):
    """Answers packets as the core does.

    `shape`, `exchange` and `close` are required, and an object that has them need not inherit from
    this class. The other members are optional, with the defaults below. A device that fails during
    an exchange raises `unbundle.host.DeviceError`, which carries the replies that it has received.
    """

    shape: Shape
    thread_safe: bool = False
    """Whether threads may call the device concurrently. If not, the host holds a lock."""
    interruptible: bool = False
    """Whether `exchange_within` enforces timeouts. If not, the host limits the round budget."""

    @abstractmethod
    def exchange(self, setup: Words, queries: Packets) -> Packets:
        """Return the reply to each query under one setup packet, in order."""

    @abstractmethod
    def close(self) -> None:
        """Release the device's resources."""

    def exchange_all(self, exchanges: Sequence[tuple[Words, Packets]]) -> Packets:
        """Return the concatenated replies to several (setup, queries) pairs.

        Override it to stream them, if the device would be idle between calls of `exchange`.
        """
        completed: list[Packets] = []
        for setup, queries in exchanges:
            try:
                completed.append(self.exchange(setup, queries))
            except (PartialReplies, KeyboardInterrupt) as error:
                answered, replies = get_partial_replies(error)
                offset = sum(len(part.starts) - 1 for part in completed)
                answered = np.append(np.arange(offset), offset + answered)
                raise_with_replies(error, answered, Packets.concatenate([*completed, replies]))
        return Packets.concatenate(completed)

    def exchange_within(self, setup: Words, queries: Packets, seconds: Floats) -> Packets:
        """Like `exchange`, with a timeout for each query. The default ignores the timeouts.

        An `interruptible` device subtracts each query's elapsed time from `seconds` in place, and
        ends a search whose entry reaches zero.
        """
        return self.exchange(setup, queries)


def count_plane_words(shape: Shape) -> int:
    """Words in one bit plane of a query, or in one codeword."""
    return ceil_div(shape.dim, 32)


def count_term_words(shape: Shape) -> int:
    """Words of one term in a reply: its key lowest, then its weight's magnitude, then the sign."""
    return ceil_div(shape.key_bits + shape.weight_bits + 1, 32)


def get_max_reply_words(shape: Shape) -> int:
    return min(shape.table, MAX_TERMS) * count_term_words(shape) + LONG_TRAILER_WORDS


def pack_bits(bits: NDArray[np.bool_]) -> Words:
    """The last axis as words: element `i` is bit `i % 32` of word `i // 32`."""
    padding = [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % 32)]
    packed = np.packbits(np.pad(bits, padding), axis=-1, bitorder="little")
    return np.ascontiguousarray(packed).view("<u4")


def pack_long_words(bits: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Rows of bits as `pack_bits` orders them, in the 64-bit words that a processor counts best."""
    words = pack_bits(bits)
    return np.pad(words, [(0, 0), (0, words.shape[1] % 2)]).view(np.uint64)


def build_codeword_packets(books: Books) -> Packets:
    """The packets that load bipolar codebooks into a writable core. A set bit is -1."""
    return Packets.join(
        [
            np.append(np.uint32(Kind.CODEWORD | position << 2 | index << 16), words)
            for position, factor in enumerate(get_factor_order(tuple(map(len, books))))
            for index, words in enumerate(pack_bits(books[factor] < 0))
        ]
    )
