"""The reference decoder behind the core's packet interface."""

import numpy as np

from unbundle.model.reference.controller import SearchResult, decode
from unbundle.model.reference.state import Observer
from unbundle.model.reference.table import select_strongest
from unbundle.model.reference.vectors import Key
from unbundle.spec.arrays import Books, Ints
from unbundle.spec.packets import (
    CYCLES_LSB,
    KEEP_LSB,
    LONG_LSB,
    QUERY_HEADER_WORDS,
    ROUNDS_LSB,
    SPACING_LSB,
    SUMMARY_CYCLE_BITS,
    SUMMARY_ROUND_BITS,
    Words,
    count_plane_words,
    count_term_words,
)
from unbundle.spec.settings import parse_setup
from unbundle.spec.shape import Shape


def parse_query(shape: Shape, packet: Words) -> tuple[Ints, int]:
    """Return the elements of a query packet, and the maximum number of terms in its reply."""
    header, offset = int(packet[0]), int(packet.view(np.int32)[1])
    bits = np.unpackbits(packet[QUERY_HEADER_WORDS:].view(np.uint8), bitorder="little")
    planes = bits.reshape(-1, 32 * count_plane_words(shape))[:, : shape.dim]
    levels = (1 << np.arange(len(planes))) @ planes
    return offset + (header >> SPACING_LSB) * levels, header % (1 << SPACING_LSB) >> KEEP_LSB


def pack_key(shape: Shape, key: Key) -> int:
    return sum(index << offset for index, offset in zip(key, shape.key_offsets, strict=True))


def pack_reply(shape: Shape, result: SearchResult, max_terms: int, cycles: int) -> list[int]:
    words = []
    for key, weight in select_strongest(result.table, max_terms).items():
        field = abs(weight) | (weight < 0) << shape.weight_bits
        term = pack_key(shape, key) | field << shape.key_bits
        words += [term >> 32 * i & 0xFFFF_FFFF for i in range(count_term_words(shape))]
    return words + pack_trailer(result, cycles)


def pack_trailer(result: SearchResult, cycles: int) -> list[int]:
    high_rounds, low_rounds = divmod(result.rounds, 1 << SUMMARY_ROUND_BITS)
    high_cycles, low_cycles = divmod(cycles, 1 << SUMMARY_CYCLE_BITS)
    summary = result.outcome | low_rounds << ROUNDS_LSB | low_cycles << CYCLES_LSB
    if result.iterations or high_rounds or high_cycles:
        return [result.iterations & 0xFFFF_FFFF, high_rounds, high_cycles, summary | 1 << LONG_LSB]
    return [summary]


def compute_reply(
    shape: Shape,
    books: Books,
    setup: Words,
    packet: Words,
    observe: Observer | None = None,
    cycles: int = 0,
) -> list[int]:
    """The reference has no clock, so the trailer reports the given `cycles`."""
    query, max_terms = parse_query(shape, packet)
    return pack_reply(
        shape, decode(shape, books, *parse_setup(setup), query, observe), max_terms, cycles
    )
