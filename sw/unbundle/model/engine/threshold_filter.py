"""A bit-sliced filter for the suffix products that match a probe in enough elements.

A product's match count is its clear bits, plus twice its set bits where the probe's are set, minus
the probe's set bits. So only about half the elements are read. The counts are stored as bit planes,
so carry-save adders process a whole tile of products at once.
"""

from typing import Any

import numpy as np

from unbundle.model.engine.machine import Machine
from unbundle.model.engine.rom import PLANES_PER_LEVEL, TILE
from unbundle.model.engine.scans import list_bits
from unbundle.spec.arrays import Ints
from unbundle.support.jit import jit_inline, jit_no_refcount, prevent_inlining
from unbundle.support.lanes import WORDS, broadcast, load, prefetch, store

CONSECUTIVE_ROWS = np.arange(8)


@jit_inline
def filter_products(m: Machine, first: int, count: int, min_matches: int, subsample: int) -> int:
    """List in `hits` those of `count` products from `first` with at least `min_matches`.

    Return the number of hits.
    """
    suffix = m.rom.suffix
    direct_count, rows, min_count = (
        _list_sketch(m, min_matches) if subsample else _list_set_bits(m, min_matches)
    )
    min_count = min(max(0, min_count), 2 * (rows if subsample else m.params.dim) + 1)
    for index in range(0, count, TILE):
        tile = (first + index) // TILE
        counts = m.zero_counts if subsample else suffix.clear_bits[tile]
        _filter_tile(
            suffix.columns[tile],
            counts,
            m.row_indices,
            direct_count,
            rows,
            min_count,
            subsample,
            m.carries,
        )
        store(m.pass_bits, index // 64, load(m.carries, 0))
    nonzero_count = hit_count = 0
    for word in range((count + 63) // 64):  # Branchless, to avoid mispredictions.
        m.nonzero_words[np.uint64(nonzero_count)] = word
        nonzero_count += m.pass_bits[word] != 0
    for index in range(nonzero_count):
        word = m.nonzero_words[index]
        hit_count = list_bits(m.pass_bits[np.uint64(word)], 64 * word, m.hits, hit_count)
    while hit_count and m.hits[hit_count - 1] >= count:
        hit_count -= 1
    return hit_count


@jit_inline
def _list_set_bits(m: Machine, min_matches: int) -> tuple[int, int, int]:
    """Fill `row_indices`. Return the counts of direct rows and of all rows, and the threshold."""
    row_count = 0
    for word in range(len(m.probe)):
        row_count = list_bits(np.int64(m.probe[word]), 64 * word, m.row_indices, row_count)
    rows = _pad_rows(m, row_count)
    return rows, rows, min_matches + row_count


@jit_inline
def _list_sketch(m: Machine, min_matches: int) -> tuple[int, int, int]:
    """Like `_list_set_bits`, for a sketch. Rows where the probe is clear are inverted."""
    direct_count, inverted = 0, len(m.sketch_elements)
    for group in range(len(m.sketch_elements)):
        element = m.sketch_elements[group]
        bit = np.int64(m.probe[element >> 6]) >> (element & 63) & 1
        m.row_indices[direct_count] = m.row_indices[inverted - 1] = element
        direct_count, inverted = direct_count + bit, inverted + bit - 1
    rows = _pad_rows(m, len(m.sketch_elements))
    return direct_count, rows, 2 * (min_matches - m.params.dim + rows)


@jit_inline
def _pad_rows(m: Machine, rows: int) -> int:
    """Pad `row_indices` to a multiple of eight with the all-zero row. Return the new length."""
    for padding in range(rows, rows + 7):
        m.row_indices[padding] = m.params.dim
    return rows + -rows % 8


@jit_no_refcount
def _filter_tile(
    columns: Ints,
    counts: Ints,
    row_indices: Ints,
    direct_count: int,
    row_count: int,
    min_count: int,
    subsample: int,
    carries: Ints,
) -> None:
    """Set the first row of `carries` to whether `counts` plus twice the rows reach `min_count`.

    Each level adds eight rows at a time, and passes one row of carries to the next level.
    """
    prevent_inlining()
    passed = _compare_plane(load(counts, 0), min_count, broadcast(np.int64(-1)))
    for plane in range(1, len(counts) // WORDS, PLANES_PER_LEVEL):
        if (
            subsample and row_count == 1
        ):  # Its counts are zero, so the one carry is the highest plane.
            passed = _compare_plane(load(carries, 0), min_count >> plane, passed)
            break
        index, groups = plane * WORDS, (row_count + 7) // 8
        sums = load(counts, index), load(counts, index + WORDS), load(counts, index + 2 * WORDS)
        if plane == 1:
            sums = _add_rows(sums, columns, row_indices, direct_count, groups, carries)
        else:
            for padding in range(row_count, 8 * groups):
                store(carries, WORDS * padding, broadcast(np.int64(0)))
            for group in range(groups):
                sums, eights = _add_eight(sums, carries[8 * WORDS * group :], CONSECUTIVE_ROWS)
                store(carries, WORDS * group, eights)
        for level in range(PLANES_PER_LEVEL):
            passed = _compare_plane(sums[level], min_count >> plane + level, passed)
        row_count = groups
    store(carries, 0, passed)


@jit_inline
def _add_rows(
    sums: Any, columns: Ints, row_indices: Ints, direct_count: int, groups: int, carries: Ints
) -> Any:
    """Rows from `direct_count` on are inverted, by inverting the adders' other ports instead."""
    ones, boundary_group = broadcast(np.int64(-1)), direct_count // 8
    for group in range(boundary_group):
        _prefetch_next_tile(columns, row_indices[8 * group :])
        sums, eights = _add_eight(sums, columns, row_indices[8 * group :])
        store(carries, WORDS * group, eights)
    if boundary_group == groups:
        return sums
    _prefetch_next_tile(columns, row_indices[8 * boundary_group :])
    for row in range(8 * boundary_group, 8 * boundary_group + 8):
        bits = load(columns, WORDS * row_indices[row]) ^ broadcast(-np.int64(row >= direct_count))
        store(carries, WORDS * (boundary_group + row % 8), bits)
    sums, eights = _add_eight(sums, carries[WORDS * boundary_group :], CONSECUTIVE_ROWS)
    store(carries, WORDS * boundary_group, eights)
    sums = sums[0] ^ ones, sums[1] ^ ones, sums[2] ^ ones
    for group in range(boundary_group + 1, groups):
        _prefetch_next_tile(columns, row_indices[8 * group :])
        sums, eights = _add_eight(sums, columns, row_indices[8 * group :])
        store(carries, WORDS * group, eights ^ ones)
    return sums[0] ^ ones, sums[1] ^ ones, sums[2] ^ ones


@jit_inline
def _prefetch_next_tile(columns: Ints, row_indices: Ints) -> None:
    """The access pattern is too irregular for the hardware prefetcher."""
    for row in range(8):
        prefetch(columns, len(columns) + WORDS * row_indices[row])


@jit_inline
def _add_eight(sums: Any, rows: Ints, row_indices: Ints) -> tuple[Any, Any]:
    """Add the rows at `row_indices[:8]` into three planes. Return the planes and the carry."""
    ones, twos, fours = sums
    ones, ab = _add_three(
        ones, load(rows, WORDS * row_indices[0]), load(rows, WORDS * row_indices[1])
    )
    ones, cd = _add_three(
        ones, load(rows, WORDS * row_indices[2]), load(rows, WORDS * row_indices[3])
    )
    twos, abcd = _add_three(twos, ab, cd)
    ones, ef = _add_three(
        ones, load(rows, WORDS * row_indices[4]), load(rows, WORDS * row_indices[5])
    )
    ones, gh = _add_three(
        ones, load(rows, WORDS * row_indices[6]), load(rows, WORDS * row_indices[7])
    )
    twos, efgh = _add_three(twos, ef, gh)
    fours, eights = _add_three(fours, abcd, efgh)
    return (ones, twos, fours), eights


@jit_inline
def _add_three(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    return a ^ (b ^ c), b & c | a & (b ^ c)


@jit_inline
def _compare_plane(plane: Any, bits: int, passed: Any) -> Any:
    """One step of a bit-serial `>=`, lowest plane first. Bit 0 of `bits` is the threshold's."""
    return plane & passed if bits & 1 else plane | passed
