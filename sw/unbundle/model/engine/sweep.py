"""The sweep: propose every product whose similarity to the sub-query exceeds a threshold.

Products are numbered in key order. Hits are found a strip at a time, which is efficient on a
processor, and merged a scan at a time, as in the core.
"""

import numpy as np

from unbundle.model.engine.machine import STRIP, Machine
from unbundle.model.engine.products import count_products, unravel_key
from unbundle.model.engine.scans import (
    begin_scan,
    begin_search,
    measure_distances,
    record_lane,
    retire_scan,
)
from unbundle.model.engine.table import finish_merge, merge_proposal
from unbundle.model.engine.threshold_filter import filter_products
from unbundle.model.engine.trace import is_tracing
from unbundle.spec.subsampling import MAGNITUDE_SHIFT, SUBSAMPLE_RATIO
from unbundle.support.jit import jit_inline


@jit_inline
def propose_by_sweep(m: Machine, level: int, capacity: int, subsample: int) -> None:
    params, inner = m.params, m.params.factors - 1
    length, outer = m.rom.lengths[inner], count_products(m.rom.lengths[:inner])
    strip = strip_end = hit_count = merged_hits = read = written = 0
    begin_search(m, subsample)
    if subsample:
        _select_sketch_elements(m)
        level += params.dim - len(m.sketch_elements)
    for first in range(0, outer, params.probes):
        if m.halted[0]:
            break
        probes = min(params.probes, outer - first)
        start = begin_scan(m, inner, probes * params.chunks, params.max_active_scans)
        scan_end = (first + probes) * length
        while True:
            if merged_hits < hit_count and strip + m.hits[merged_hits] < scan_end:
                unravel_key(m.key, m.rom.lengths, strip + m.hits[merged_hits])
                read, written, cycles = merge_proposal(m, m.key, capacity, read, written)
                m.reg.drain_free += cycles
                merged_hits += 1
            elif strip_end < scan_end:
                strip, merged_hits = strip_end, 0
                width, hit_count = _search_strip(m, strip, level, subsample)
                strip_end += width
            else:
                break
        for probe in range(probes if is_tracing(m) else 0):
            _unbind(m, first + probe, inner)
            measure_distances(m.probe, m.rom.words, m.rom.starts[inner], m.distances[:length])
            for index in range(length):
                if subsample:
                    m.distances[index] = _compute_sketch_distance(m, m.rom.starts[inner] + index)
                record_lane(m, start, probe, index, 0, level)
        m.reg.drain_free += probes
        m.reg.clock = retire_scan(m) + 1
    finish_merge(m, read, written)


@jit_inline
def _select_sketch_elements(m: Machine) -> None:
    for group in range(len(m.sketch_elements)):
        best = 0
        for offset in range(SUBSAMPLE_RATIO):
            value = int(m.residual[SUBSAMPLE_RATIO * group + offset])
            magnitude = ((value ^ value >> 31) & m.params.weight_max) >> MAGNITUDE_SHIFT
            best = max(best, SUBSAMPLE_RATIO * magnitude + SUBSAMPLE_RATIO - 1 - offset)
        m.sketch_elements[group] = (
            SUBSAMPLE_RATIO * group + SUBSAMPLE_RATIO - 1 - (best & SUBSAMPLE_RATIO - 1)
        )


@jit_inline
def _compute_sketch_distance(m: Machine, codeword: int) -> int:
    distance = 0
    for group in range(len(m.sketch_elements)):
        word, bit = divmod(m.sketch_elements[group], 64)
        distance += np.int64(m.probe[word] ^ m.rom.words[word, codeword]) >> bit & 1
    return int(distance)


@jit_inline
def _search_strip(m: Machine, strip: int, level: int, subsample: int) -> tuple[int, int]:
    """List the hits in the strip that starts at `strip`. Return its width and its hit count."""
    suffix = m.rom.suffix
    prefix, offset = divmod(strip, suffix.length)
    width = min(STRIP, suffix.length - offset)
    _unbind(m, prefix, suffix.prefix_factors)
    return width, filter_products(m, offset, width, (m.params.dim + level) // 2 + 1, subsample)


@jit_inline
def _unbind(m: Machine, flat_index: int, factors: int) -> None:
    """Set the probe to the sub-query times a product of the first factors."""
    unravel_key(m.key, m.rom.lengths[:factors], flat_index)
    for word in range(len(m.probe)):
        bits = m.resonator_vectors[0, m.params.factors, word]
        for factor in range(factors):
            bits ^= m.rom.words[word, m.rom.starts[factor] + m.key[factor]]
        m.probe[word] = bits
