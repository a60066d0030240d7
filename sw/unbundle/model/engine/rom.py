"""The codebooks, laid out for a processor."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.arrays import Bits, Books, Ints
from unbundle.spec.collisions import SIGNATURE_BITS
from unbundle.spec.packets import pack_long_words
from unbundle.spec.shape import Shape, ceil_div, get_factor_order
from unbundle.support.lanes import ELEMENTS, WORDS

WORD_ALIGNMENT = 4
"""Rows of words are padded to a multiple of this, which one vector instruction takes."""
TARGET_SUFFIX_LENGTH, MAX_SUFFIX_BITS = 2048, 1 << 28
"""The suffix gains factors until it has this many products, up to this size in bits."""
MAX_CACHED_BITS = 1 << 24
"""The size limit of a suffix that already fills half a tile, so that it stays in the cache."""
CACHE_LINE_BYTES = 64
STRIPE = 32 * ELEMENTS
"""Elements whose bits fill one vector."""
TILE = 64 * WORDS
"""Products that the threshold filter processes in parallel."""
PLANES_PER_LEVEL = 3
"""Count bits per level of the filter's adder tree, which adds eight rows at a time."""
ELEMENTS_PER_BATCH = 128
"""Bounds the memory used while building the suffix products."""


class SuffixProducts(NamedTuple):
    """Every product of the last few factors, since long runs vectorize best."""

    prefix_factors: int
    """The number of factors before the suffix."""
    length: int
    columns: Ints
    """[tile, element * WORDS + word]: a bit for each product, set for -1. Element D is zeros."""
    clear_bits: Ints
    """[tile, plane * WORDS + word]: how many elements of each product are +1."""


class Rom(NamedTuple):
    """The codebooks end to end, in the core's order."""

    lengths: Ints
    starts: Ints
    """The index of each codebook's first codeword."""
    key_offsets: Ints
    row_groups: Ints
    stripes: NDArray[np.int32]
    """[codeword, lane]: in each `STRIPE` a lane has every 16th element's bit, the first highest.

    Doubling all the lanes then brings the signs of the next 16 elements to the top.
    """
    words: Bits
    """[word, codeword]."""
    suffix: SuffixProducts
    columns: Ints
    """[element, word]: a bit for each codeword, for collisions. Padding rows are zero."""


def build_rom(shape: Shape, arrays: Books) -> Rom:
    """Omits the layouts that only one proposer reads, which are slow to build."""
    negative = np.concatenate([arrays[factor] < 0 for factor in get_factor_order(shape.sizes)])
    lengths = np.array(shape.lengths, np.int64)
    starts = np.cumsum(lengths) - lengths
    rows, empty = _pack_rows(negative), np.zeros((0, 0), np.int64)
    return Rom(
        lengths=lengths,
        starts=starts,
        key_offsets=np.array(shape.key_offsets, np.int64),
        row_groups=np.array(shape.row_groups, np.int64),
        stripes=copy_aligned(_pack_stripes(negative)),
        words=copy_aligned(
            rows.T[: WORD_ALIGNMENT * ceil_div(shape.dim, 64 * WORD_ALIGNMENT)]
        ).view(np.uint64),
        suffix=SuffixProducts(0, 0, empty, empty),
        columns=empty,
    )


def add_sweep_layout(shape: Shape, rom: Rom) -> Rom:
    return rom._replace(
        suffix=_build_suffix_products(
            shape, np.split(_unpack_codewords(rom, shape.dim), rom.starts[1:])
        )
    )


def add_collision_layout(shape: Shape, rom: Rom) -> Rom:
    bits = _unpack_codewords(rom, shape.column_height * SIGNATURE_BITS).view(np.uint8)
    octets = np.zeros((8 * ceil_div(len(bits), 64), bits.shape[1]), np.uint8)
    for bit in range(8):
        octets[: len(bits[bit::8])] |= bits[bit::8] * np.uint8(1 << bit)
    return rom._replace(columns=copy_aligned(octets.T).view(np.int64))


def _build_suffix_products(shape: Shape, books: list[NDArray[np.bool_]]) -> SuffixProducts:
    prefix_factors, length = shape.factors - 1, shape.lengths[-1]
    while prefix_factors and length < TARGET_SUFFIX_LENGTH:
        max_bits = MAX_SUFFIX_BITS if 2 * length < TILE else MAX_CACHED_BITS
        if (
            extended_length := math.prod(shape.lengths[prefix_factors - 1 :])
        ) * shape.dim > max_bits:
            break
        prefix_factors, length = prefix_factors - 1, extended_length
    columns, clear_bits = [], np.full(length, shape.dim)
    for first in range(0, shape.dim, ELEMENTS_PER_BATCH):
        *outer, bits = (
            book[:, first : first + ELEMENTS_PER_BATCH].T.copy() for book in books[prefix_factors:]
        )
        for book in reversed(outer):
            bits = (book[:, :, None] ^ bits[:, None]).reshape(len(bits), -1)
        columns.append(_pack_rows(bits))
        clear_bits -= bits.view(np.uint8).sum(axis=0, dtype=np.uint8)
    levels = ceil_div(shape.dim.bit_length(), PLANES_PER_LEVEL)
    planes = clear_bits >> np.arange(1 + levels * PLANES_PER_LEVEL)[:, None] & 1
    columns.append(np.zeros_like(columns[0][:1]))
    return SuffixProducts(
        prefix_factors,
        length,
        _split_into_tiles(np.concatenate(columns)),
        _split_into_tiles(_pack_rows(planes > 0)),
    )


def _split_into_tiles(rows: Ints) -> Ints:
    tiles = rows.reshape(len(rows), -1, WORDS).swapaxes(0, 1)
    return copy_aligned(tiles).reshape(len(tiles), -1)


def copy_aligned(array: NDArray[Any]) -> NDArray[Any]:
    """Copy to a cache line boundary. A vector load across two lines takes twice as long."""
    buffer = np.empty(array.nbytes + CACHE_LINE_BYTES, np.uint8)
    copy = np.ndarray(
        array.shape, array.dtype, buffer, offset=-buffer.ctypes.data % CACHE_LINE_BYTES
    )
    copy[:] = array
    return copy


def _pack_rows(bits: NDArray[np.bool_]) -> Ints:
    words = pack_long_words(bits).view(np.int64)
    return np.pad(words, [(0, 0), (0, -words.shape[1] % WORDS)])


def _pack_stripes(bits: NDArray[np.bool_]) -> NDArray[np.int32]:
    padded = np.pad(bits, [(0, 0), (0, -bits.shape[1] % STRIPE)]).view(np.uint8)
    steps = padded.reshape(len(bits), -1, 4, 8, ELEMENTS)
    octets = reduce(np.bitwise_or, (steps[..., bit, :] * np.uint8(128 >> bit) for bit in range(8)))
    lanes = np.ascontiguousarray(octets.swapaxes(-1, -2)).view(">i4")
    return lanes.reshape(len(bits), -1).astype(np.int32)


def _unpack_codewords(rom: Rom, elements: int) -> NDArray[np.bool_]:
    rows = np.ascontiguousarray(rom.words.T)
    return np.unpackbits(rows.view(np.uint8), 1, elements, "little").view(np.bool_)
