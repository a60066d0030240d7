"""The collision proposer: a hash join that finds the products matching the residual's hash key.

A bucket holds the signature of the last build-side product that hashed to it, with the product's
position in its partition in place of the hash key bits. Buckets are never cleared, so each match is
verified against that product. A *run* is the products of one side that differ only in its last
factor.

If few buckets are occupied, a first pass tests an occupancy bitmap. A core with a stride above 1
always does so, and its cycle count depends on the result.
"""

import numpy as np
from numpy.typing import NDArray

from unbundle.model.engine.machine import Machine
from unbundle.model.engine.products import count_products, increment_key, unravel_key
from unbundle.model.engine.signatures import begin_hash_trial
from unbundle.model.engine.table import finish_merge, get_event_index, merge_proposal
from unbundle.model.engine.trace import is_tracing, record_event
from unbundle.spec.arrays import Ints
from unbundle.spec.collisions import MAX_BUCKETS, SIGNATURE_BITS, SPARSE_BUCKET_RATIO
from unbundle.spec.events import Signal
from unbundle.spec.settings import Settings
from unbundle.spec.timing import LOOKUP_LATENCY
from unbundle.support.jit import jit_inline, jit_no_refcount, popcount, prevent_inlining


@jit_inline
def propose_collisions(m: Machine, settings: Settings, admit: int, negate: int) -> None:
    split, bucket_count = m.params.probe_side_factors, 1 << settings.hash_bits
    lengths, starts, key = m.rom.lengths[split:], m.rom.starts[split:], m.key[split:]
    build_size = count_products(lengths)
    m.reg.clock += 1
    for _ in range(settings.width):
        clear_start = m.reg.clock
        target = begin_hash_trial(m, settings.hash_bits, negate)
        for first in range(0, build_size, bucket_count):
            if m.halted[0]:
                return
            count = min(bucket_count, build_size - first)
            uses_bitmap = m.params.stride_bits > 0 or SPARSE_BUCKET_RATIO * count <= bucket_count
            occupied = m.occupied[: bucket_count * uses_bitmap]
            unravel_key(key, lengths, first)
            _build_table(
                m.buckets, occupied, bucket_count - 1, m.signatures, starts, lengths, key, count
            )
            if m.params.stride_bits:
                m.reg.clock = max(m.reg.clock + 1, clear_start + m.params.build_partition_size)
            m.reg.clock += count + m.params.bitmap_filter_latency
            _probe_table(m, settings, first, count, target, admit, uses_bitmap)
            clear_start = m.reg.clock


@jit_no_refcount
def _build_table(
    buckets: Ints,
    occupied: NDArray[np.uint8],
    hash_mask: int,
    signatures: Ints,
    starts: Ints,
    lengths: Ints,
    key: Ints,
    count: int,
) -> None:
    """Insert `count` build-side products, starting at `key`. `occupied` may be empty."""
    prevent_inlining()
    for bucket in range(len(occupied)):
        occupied[bucket] = 0
    hash_mask &= MAX_BUCKETS - 1  # Shows the compiler that no index is negative.
    last = len(lengths) - 1
    if last < 0:
        buckets[0] = 0  # The empty product.
        if len(occupied):
            occupied[0] = 1
        return
    codebook = signatures[starts[last] : starts[last] + lengths[last]]
    inserted, skipped = 0, key[last]
    while inserted < count:
        outer, run = (
            _bind_signatures(signatures, starts[:last], key),
            codebook[skipped:][: count - inserted],
        )
        for i in range(len(run)):
            signature = outer ^ run[i]
            buckets[signature & hash_mask] = signature & ~hash_mask | inserted + i
        for i in range(len(run) if len(occupied) else 0):
            occupied[(outer ^ run[i]) & hash_mask] = 1
        increment_key(key, lengths[:last])
        inserted, skipped = inserted + len(run), 0


@jit_inline
def _probe_table(
    m: Machine,
    settings: Settings,
    first: int,
    count: int,
    target: int,
    admit: int,
    uses_bitmap: bool,
) -> None:
    """Look up every probe-side product, and merge the collisions at a distance below `admit`."""
    last, lengths, starts, key = m.params.probe_side_factors - 1, m.rom.lengths, m.rom.starts, m.key
    run = m.signatures[starts[last] : starts[last] + lengths[last]]
    hash_mask, max_distance = (
        (1 << settings.hash_bits) - 1,
        SIGNATURE_BITS + 1 if is_tracing(m) else admit,
    )
    read, written, stride_bits = 0, 0, m.params.stride_bits
    unravel_key(key, lengths[:last], 0)
    for _ in range(count_products(lengths[:last])):
        outer = target ^ _bind_signatures(m.signatures, starts[:last], key)
        if uses_bitmap:
            hits = _list_occupied(m.occupied, hash_mask, outer, run, m.hits)
        else:
            hits = _list_near_matches(m.buckets, hash_mask, outer, run, max_distance, m.hits)
        group = -1
        for hit in range(hits):
            index = key[last] = m.hits[hit]
            m.reg.clock += index >> stride_bits == group  # A group's second hit takes a cycle more.
            group, required = index >> stride_bits, outer ^ run[index]
            if popcount((required ^ m.buckets[required & hash_mask]) & ~hash_mask) >= max_distance:
                continue
            position = m.buckets[required & hash_mask] & hash_mask
            unravel_key(key[last + 1 :], lengths[last + 1 :], first + min(position, count - 1))
            difference = target ^ _bind_signatures(m.signatures, starts, key)
            if position >= count or difference & hash_mask:
                continue
            if is_tracing(m):
                cycle = m.reg.clock + group + LOOKUP_LATENCY - 1
                record_event(
                    m, cycle, Signal.COLLISION, get_event_index(m, key), popcount(difference)
                )
            if popcount(difference) < admit:
                read, written, cycles = merge_proposal(m, key, settings.table, read, written)
                m.reg.clock += cycles
        m.reg.clock += (len(run) - 1 >> stride_bits) + 1
        increment_key(key, lengths[:last])
        if m.halted[0]:
            break
    m.reg.clock += LOOKUP_LATENCY
    finish_merge(m, read, written)


@jit_no_refcount
def _list_near_matches(
    buckets: Ints, hash_mask: int, outer: int, run: Ints, admit: int, hits: Ints
) -> int:
    """List the indices in `run` whose bucket is at a distance below `admit`. Return the count."""
    prevent_inlining()
    hash_mask &= MAX_BUCKETS - 1
    found = 0
    for i in range(len(run)):
        required = outer ^ run[i]
        if popcount((required ^ buckets[required & hash_mask]) & ~hash_mask) < admit:
            hits[found] = i
            found += 1
    return found


@jit_no_refcount
def _list_occupied(
    occupied: NDArray[np.uint8], hash_mask: int, outer: int, run: Ints, hits: Ints
) -> int:
    """List the indices in `run` whose bucket is occupied, without branching. Return the count."""
    prevent_inlining()
    hash_mask &= MAX_BUCKETS - 1
    found = np.uint64(0)
    for i in range(len(run)):
        hits[found] = i
        found += occupied[(outer ^ run[i]) & hash_mask]
    return int(np.int64(found))


@jit_inline
def _bind_signatures(signatures: Ints, starts: Ints, key: Ints) -> int:
    """Return the signature of the product `key` of the codebooks that begin at `starts`."""
    bits = 0
    for factor in range(len(starts)):
        bits ^= signatures[starts[factor] + key[factor]]
    return bits
