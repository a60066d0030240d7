"""Queries into packets, and replies back into terms, a batch at a time."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.arrays import Ints
from unbundle.spec.packets import (
    CYCLES_LSB,
    KEEP_LSB,
    LONG_LSB,
    LONG_TRAILER_WORDS,
    PLANES_LSB,
    QUERY_HEADER_WORDS,
    ROUNDS_LSB,
    SPACING_LSB,
    SUMMARY_CYCLE_BITS,
    SUMMARY_ROUND_BITS,
    Kind,
    Packets,
    Words,
    count_term_words,
)
from unbundle.spec.shape import Shape, get_factor_order
from unbundle.support.jit import jit_entry_point
from unbundle.support.lanes import broadcast, load, pack_nonzero


class Replies(NamedTuple):
    indices: Ints
    """(B, K, F), in the user's order of factors and the core's order of terms; padded with -1."""
    weights: Ints
    """(B, K), in 64ths."""
    counts: Ints
    outcomes: Ints
    rounds: Ints
    iterations: Ints
    cycles: Ints


@jit_entry_point
def build_query_packets(
    levels: NDArray[np.uint16], spacing: Ints, offset: Ints, keep: Ints
) -> Packets:
    """Packets for the queries `offset + spacing * levels`, in 64ths, each asking for `keep` terms.

    Levels are below `2**MAX_PLANES`, spacings below `2**15`, and each element within the shape's
    `query_limit`. A query travels in as many bit planes as its highest level needs.
    """
    count, dim = levels.shape
    plane_words = (dim + 31) // 32
    starts = np.zeros(count + 1, np.int64)
    for row in range(count):
        planes, highest = 0, int(levels[row].max())
        while highest >> planes:
            planes += 1
        starts[row + 1] = starts[row] + QUERY_HEADER_WORDS + planes * plane_words
    words, padded = np.empty(starts[-1], np.uint32), np.zeros(32 * plane_words, np.uint16)
    for row in range(count):
        packet = words[starts[row] : starts[row + 1]]
        planes = (len(packet) - QUERY_HEADER_WORDS) // plane_words
        packet[0] = (
            Kind.QUERY.value
            | planes << PLANES_LSB
            | keep[row] << KEEP_LSB
            | spacing[row] << SPACING_LSB
        )
        packet[1] = offset[row] & 0xFFFF_FFFF
        for i in range(dim):
            padded[i] = levels[row, i]
        for plane in range(planes):
            for word in range(plane_words):
                bits = load(padded, 32 * word) & broadcast(np.uint16(1 << plane))
                packet[QUERY_HEADER_WORDS + plane * plane_words + word] = pack_nonzero(bits)
    return Packets(words, starts)


def get_term_fields(shape: Shape) -> Ints:
    """Where each field of a term starts, and its width: the user's factors, magnitude, sign."""
    indices = np.empty((shape.factors, 2), np.int64)
    indices[get_factor_order(shape.sizes)] = list(
        zip(shape.key_offsets, shape.index_bits, strict=True)
    )
    weight = (shape.key_bits, shape.weight_bits), (shape.key_bits + shape.weight_bits, 1)
    return np.concatenate([indices, weight])


def parse_replies(shape: Shape, replies: Packets) -> Replies:
    indices, weights, summaries = _read_replies(*replies, *_describe_terms(shape))
    return Replies(indices, weights, *summaries)


@lru_cache
def _describe_terms(shape: Shape) -> tuple[Ints, int]:
    return get_term_fields(shape), count_term_words(shape)


@jit_entry_point
def _read_replies(
    words: Words, starts: Ints, fields: Ints, term_length: int
) -> tuple[Ints, Ints, Ints]:
    """Return the indices, the weights, and the other fields of `Replies` as rows of one array."""
    summaries, width = np.zeros((5, len(starts) - 1), np.int64), 0
    for row in range(len(starts) - 1):
        end, summary = starts[row + 1], np.int64(words[starts[row + 1] - 1])
        is_long = summary >> LONG_LSB & 1
        count = (end - starts[row] - (LONG_TRAILER_WORDS if is_long else 1)) // term_length
        rounds, iterations, cycles = (
            summary % (1 << CYCLES_LSB) >> ROUNDS_LSB,
            0,
            summary >> CYCLES_LSB,
        )
        if is_long:
            iterations = int(words[end - 4])
            rounds |= np.int64(words[end - 3]) << SUMMARY_ROUND_BITS
            cycles |= np.int64(words[end - 2]) << SUMMARY_CYCLE_BITS
        for field, value in enumerate(
            (count, summary % (1 << LONG_LSB), rounds, iterations, cycles)
        ):
            summaries[field, row] = value
        width = max(width, count)
    factor_count, values = len(fields) - 2, np.empty(len(fields), np.int64)
    indices = np.full((len(starts) - 1, width, factor_count), -1, np.int64)
    weights = np.zeros(indices.shape[:2], np.int64)
    for row in range(len(starts) - 1):
        for term in range(summaries[0, row]):
            for field in range(len(fields)):
                word, lsb = divmod(32 * (starts[row] + term * term_length) + fields[field, 0], 32)
                pair = int(words[word]) | (int(words[word + 1]) & 0xFFFF) << 32
                values[field] = pair >> lsb & (1 << fields[field, 1]) - 1
            for factor in range(factor_count):
                indices[row, term, factor] = values[factor]
            weights[row, term] = -values[-2] if values[-1] else values[-2]
    return indices, weights, summaries
