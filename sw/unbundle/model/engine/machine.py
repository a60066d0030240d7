"""The state of the modelled core: its parameters, memories and registers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.model.engine.rom import Rom, copy_aligned
from unbundle.spec import timing
from unbundle.spec.arrays import Bits, Ints
from unbundle.spec.collisions import SIGNATURE_BITS
from unbundle.spec.packets import count_plane_words, count_term_words
from unbundle.spec.settings import get_admit_shift, get_shrinkage_shift
from unbundle.spec.shape import MAX_BLOCK, Shape, ceil_div
from unbundle.support.lanes import WORDS

STRIP = 16_384
"""Products that a sweep filters per call."""
NOISE_RUN = 128
"""Noise samples generated per batch."""


class Parameters(NamedTuple):
    """The values derived from a `Shape`, as a tuple that Numba can type."""

    factors: int
    probe_side_factors: int
    stride_bits: int
    build_partition_size: int
    bitmap_filter_latency: int
    dim: int
    rows: int
    probes: int
    resonator_probes: int
    fold: int
    chunks: int
    sketch_chunks: int
    max_active_scans: int
    plane_words: int
    term_words: int
    key_bits: int
    weight_max: int
    query_limit: int
    l1_limit: int
    mean_shift: int
    reciprocal: int
    admit_shift: int
    shrinkage_shift: int
    similarity_latency: int
    mean_latency: int
    weight_update_interval: int


REGISTERS = (
    "clock",  # the first cycle of the controller's next operation
    "ties",
    "seeds",
    "trial_seeds",
    "candidate_count",
    "l1_norm",
    "unit",  # whether this round caps weights at one
    "iterations",
    "trial_count",
    "events",
    "scans",  # since the search began
    "scan_chunks",  # per row group of a scan
    "feed_free",
    "scan_free",
    "drain_free",
)


class Machine(NamedTuple):
    params: Parameters
    rom: Rom
    reg: Any
    """A record of `REGISTERS`."""
    residual: NDArray[np.int32]
    scratch: NDArray[np.int32]
    """Both are padded to whole words of a vector. The residual's padding stays zero."""
    product: NDArray[np.int32]
    """The stripes of the codewords that were last bound."""
    mask: NDArray[np.int8]
    """One vector: -1 where its bit is set, else 0."""
    mask_words: NDArray[np.uint64]
    """The same memory, padded to whole rows of 16 elements."""
    flags: NDArray[np.uint8]
    """One byte per element, before packing into bits."""
    flag_words: Bits
    resonator_vectors: Bits
    """[resonator, slot, word]: an estimate of each factor, then the sub-query."""
    probe: Bits
    sketch_elements: Ints
    """The element of each group that a subsampled sweep compares."""
    distances: Ints
    noise: NDArray[np.int16]
    hits: Ints
    """The indices of the products that pass a threshold."""
    row_indices: Ints
    carries: Ints
    zero_counts: Ints
    pass_bits: Ints
    nonzero_words: Ints
    """These five arrays are the threshold filter's workspace."""
    sampled_coordinates: NDArray[np.int32]
    """[0] is the score and [1] the index of each coordinate of a hash trial."""
    gathered: Ints
    signatures: Ints
    buckets: Ints
    occupied: NDArray[np.uint8]
    retire_cycles: Ints
    """The cycle in which each of the last `max_active_scans` scans retired."""
    top_codewords: Ints
    """[resonator, factor]: the index of the highest activation."""
    best: Ints
    """[resonator, factor]: the best product so far, and in the last column its score."""
    table: Ints
    """[entry, factor]: candidates in product order, and in the last column their weights."""
    merged: Ints
    means: Ints
    update_steps: Ints
    """The steps of the weight update unit in which this block's residual updates stall it."""
    key: Ints
    events: Ints
    """[event, (cycle, signal, index, value)]; empty unless tracing."""
    halted: Ints
    """Another thread may set its one element to end the search at the next check."""


def _allocate_aligned(shape: int | tuple[int, ...], dtype: type) -> NDArray[Any]:
    return copy_aligned(np.zeros(shape, dtype))


def build_machine(shape: Shape, rom: Rom, events: int = 0) -> Machine:
    params = Parameters(
        factors=shape.factors,
        probe_side_factors=shape.join_split.probe_side_factors,
        stride_bits=shape.stride.bit_length() - 1,
        build_partition_size=shape.build_partition_size,
        bitmap_filter_latency=timing.get_bitmap_filter_latency(shape.stride),
        dim=shape.dim,
        rows=shape.rows,
        probes=shape.probes,
        resonator_probes=shape.resonator_probes,
        fold=shape.fold,
        chunks=shape.chunks,
        sketch_chunks=shape.sketch_chunks,
        max_active_scans=shape.max_active_scans,
        plane_words=count_plane_words(shape),
        term_words=count_term_words(shape),
        key_bits=shape.key_bits,
        weight_max=(1 << shape.weight_bits) - 1,
        query_limit=shape.query_limit,
        l1_limit=shape.l1_limit,
        mean_shift=shape.mean_shift,
        reciprocal=shape.reciprocal,
        admit_shift=get_admit_shift(shape),
        shrinkage_shift=get_shrinkage_shift(shape),
        similarity_latency=timing.get_similarity_latency(shape.lane_bits),
        mean_latency=timing.get_mean_latency(shape.fold),
        weight_update_interval=timing.get_weight_update_interval(shape.chunks),
    )
    words, columns = len(rom.words), shape.factors + 1
    lanes = max(STRIP, ceil_div(max(shape.sizes), NOISE_RUN) * NOISE_RUN)
    mask_words = _allocate_aligned(2 * ceil_div(shape.dim, 16), np.uint64)
    flag_words = _allocate_aligned(8 * words, np.uint64)
    return Machine(
        params=params,
        rom=rom,
        reg=np.zeros(1, [(name, np.int64) for name in REGISTERS]).view(np.recarray)[0],
        residual=_allocate_aligned(64 * ceil_div(shape.dim, 64), np.int32),
        scratch=_allocate_aligned(64 * ceil_div(shape.dim, 64), np.int32),
        product=_allocate_aligned(rom.stripes.shape[1], np.int32),
        mask=mask_words.view(np.int8)[: shape.dim],
        mask_words=mask_words,
        flags=flag_words.view(np.uint8),
        flag_words=flag_words,
        resonator_vectors=_allocate_aligned((shape.team, columns, words), np.uint64),
        probe=_allocate_aligned(words, np.uint64),
        sketch_elements=_allocate_aligned(shape.sketch_bits, np.int64),
        distances=_allocate_aligned(lanes, np.int64),
        noise=_allocate_aligned(lanes, np.int16),
        hits=_allocate_aligned(lanes, np.int64),
        row_indices=_allocate_aligned(shape.dim + 16, np.int64),
        carries=_allocate_aligned((shape.dim // 8 + 9) * WORDS, np.int64),
        zero_counts=_allocate_aligned(rom.suffix.clear_bits.shape[1], np.int64),
        pass_bits=_allocate_aligned(STRIP // 64, np.int64),
        nonzero_words=_allocate_aligned(STRIP // 64, np.int64),
        sampled_coordinates=_allocate_aligned((2, SIGNATURE_BITS), np.int32),
        gathered=_allocate_aligned(SIGNATURE_BITS * rom.columns.shape[1], np.int64),
        signatures=_allocate_aligned(SIGNATURE_BITS * rom.columns.shape[1], np.int64),
        buckets=np.zeros(shape.buckets, np.int64),  # Only the pages in use take memory.
        occupied=np.zeros(shape.buckets, np.uint8),
        retire_cycles=_allocate_aligned(shape.max_active_scans, np.int64),
        top_codewords=_allocate_aligned((shape.team, shape.factors), np.int64),
        best=_allocate_aligned((shape.team, columns), np.int64),
        table=_allocate_aligned((shape.table, columns), np.int64),
        merged=_allocate_aligned((shape.table, columns), np.int64),
        means=_allocate_aligned(MAX_BLOCK, np.int64),
        update_steps=_allocate_aligned(MAX_BLOCK, np.int64),
        key=_allocate_aligned(columns, np.int64),
        events=np.zeros((events, 4), np.int64),
        halted=_allocate_aligned(1, np.int64),
    )
