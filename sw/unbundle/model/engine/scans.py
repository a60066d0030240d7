"""The similarity array, and its timing.

A scan compares a group of probes with one codebook. Three stages overlap: feeding the next scan's
probes, scanning, and draining the hits of earlier scans.
"""

from typing import Any

import numpy as np

from unbundle.model.engine.machine import Machine
from unbundle.model.engine.rom import WORD_ALIGNMENT
from unbundle.model.engine.trace import record_event
from unbundle.spec.arrays import Bits, Ints
from unbundle.spec.events import Signal
from unbundle.spec.timing import FEED_LATENCY, QUEUE_LATENCY, RETIRE_LATENCY, THRESHOLD_LATENCY
from unbundle.support.jit import jit_inline, jit_no_refcount, popcount

BITS = 1 << np.arange(64)


@jit_no_refcount
def measure_distances(probe: Bits, words: Bits, first: int, distances: Ints) -> None:
    """The Hamming distance from the probe to each column of `words`, from `first` on."""
    for index in range(0, len(probe), WORD_ALIGNMENT):
        a, b, c, d = probe[index], probe[index + 1], probe[index + 2], probe[index + 3]
        w, x = words[index, first:], words[index + 1, first:]
        y, z = words[index + 2, first:], words[index + 3, first:]
        for i in range(len(distances)):
            part = popcount(a ^ w[i]) + popcount(b ^ x[i]) + popcount(c ^ y[i]) + popcount(d ^ z[i])
            distances[i] = distances[i] + part if index else part


@jit_no_refcount
def list_at_most(values: Ints, limit: int, indices: Ints) -> int:
    """Write the indices of the `values` at most `limit` to `indices`. Return their count."""
    count = 0
    for first in range(0, len(values), 64):
        part, pass_bits = values[first : first + 64], 0
        for i in range(len(part)):
            pass_bits |= BITS[i] & -int(part[i] <= limit)
        count = list_bits(pass_bits, first, indices, count)
    return count


@jit_inline
def list_bits(bits: Any, first: int, indices: Ints, count: int) -> int:
    """Append `first` plus each set bit's position to `indices[:count]`. Return the new count."""
    remaining, one = np.uint64(bits), np.uint64(1)
    while remaining:
        indices[np.uint64(count)] = first + popcount(~remaining & remaining - one)
        remaining, count = remaining & remaining - one, count + 1
    return count


@jit_inline
def begin_search(m: Machine, subsample: int) -> None:
    """A subsampled sweep first gathers the last codebook's sketches, which takes one full scan."""
    params, reg = m.params, m.reg
    reg.scans = reg.scan_free = reg.drain_free = 0
    reg.feed_free = reg.clock + 1 + subsample * m.rom.row_groups[params.factors - 1] * params.chunks
    reg.scan_chunks = params.sketch_chunks if subsample else params.chunks


@jit_inline
def begin_scan(m: Machine, factor: int, feed_cycles: int, window: int) -> int:
    """Schedule a scan. Returns its first cycle, and leaves `drain_free` at its first hit."""
    params, reg = m.params, m.reg
    feed_start = reg.feed_free
    if reg.scans >= window:
        feed_start = max(
            feed_start, m.retire_cycles[reg.scans - window & params.max_active_scans - 1]
        )
    start = max(feed_start + feed_cycles + FEED_LATENCY, reg.scan_free)
    reg.feed_free = start
    reg.scan_free = start + m.rom.row_groups[factor] * reg.scan_chunks
    first_hit = reg.scan_free - 1 + params.similarity_latency + THRESHOLD_LATENCY + QUEUE_LATENCY
    reg.drain_free = max(reg.drain_free, first_hit)
    return start


@jit_inline
def retire_scan(m: Machine) -> int:
    """Retire a drained scan. Return the cycle in which the scan sequencer is notified."""
    cycle = m.reg.drain_free - 1 + RETIRE_LATENCY
    m.retire_cycles[m.reg.scans & m.params.max_active_scans - 1] = cycle
    m.reg.scans += 1
    return cycle


@jit_inline
def record_lane(m: Machine, start: int, probe: int, index: int, noise: int, level: int) -> None:
    params = m.params
    cycle = start + (index // params.rows + 1) * m.reg.scan_chunks - 1 + params.similarity_latency
    lane = probe * params.rows + index % params.rows
    similarity = params.dim - 2 * m.distances[index]
    record_event(m, cycle, Signal.SIMILARITY, lane, similarity)
    record_event(m, cycle, Signal.NOISE, lane, noise)
    if similarity + noise > level:
        record_event(m, cycle + THRESHOLD_LATENCY, Signal.ACTIVATION, lane, similarity + noise)
