"""The candidate table: merging proposals in, and selecting the result."""

from unbundle.model.engine.machine import Machine
from unbundle.spec.arrays import Ints
from unbundle.spec.timing import REWIND_LATENCY
from unbundle.support.jit import jit_inline


@jit_inline
def copy_entry(source: Ints, target: Ints) -> None:
    for column in range(len(source)):
        target[column] = source[column]


@jit_inline
def compare_keys(m: Machine, a: Ints, b: Ints) -> int:
    """Negative, zero or positive as product `a` comes before, at or after `b`."""
    for factor in range(m.params.factors):
        if a[factor] != b[factor]:
            return a[factor] - b[factor]
    return 0


@jit_inline
def shift_into_word(field: int, shift: int) -> int:
    """Return the part of `field << shift` within a 32-bit word. `field` has at most 16 bits."""
    if 0 <= shift < 32:
        return field << shift & 0xFFFF_FFFF
    return field >> -shift if -16 < shift < 0 else 0


@jit_inline
def get_key_word(m: Machine, key: Ints, word: int) -> int:
    """Return 32-bit word number `word` of a product's packed key."""
    bits = 0
    for factor in range(m.params.factors):
        bits |= shift_into_word(key[factor], m.rom.key_offsets[factor] - 32 * word)
    return bits


@jit_inline
def get_event_index(m: Machine, key: Ints) -> int:
    """Return the low 62 bits of a product's key, which identify it in an event."""
    return get_key_word(m, key, 0) | (get_key_word(m, key, 1) & 0x3FFF_FFFF) << 32


@jit_inline
def merge_proposal(
    m: Machine, key: Ints, capacity: int, read: int, written: int
) -> tuple[int, int, int]:
    """Move entries to `merged` up to `key`, and add it at weight zero if it is new and fits.

    Returns how many entries are now read and written, and the cycles taken.
    """
    cycles = 2
    while read < m.reg.candidate_count:
        order = compare_keys(m, m.table[read], key)
        if order > 0:
            break
        copy_entry(m.table[read], m.merged[written])
        read, written = read + 1, written + 1
        if order == 0:
            return read, written, cycles
        cycles += 2
    if m.reg.candidate_count - read + written < capacity:
        copy_entry(key, m.merged[written])
        m.merged[written, m.params.factors] = 0
        written += 1
    return read, written, cycles


@jit_inline
def finish_merge(m: Machine, read: int, written: int) -> None:
    rest = m.reg.candidate_count - read
    m.reg.clock += rest + 1
    if written > read:
        for entry in range(rest - 1, -1, -1):
            copy_entry(m.table[read + entry], m.table[written + entry])
        for entry in range(written):
            copy_entry(m.merged[entry], m.table[entry])
        m.reg.candidate_count = written + rest


@jit_inline
def select_strongest(m: Machine, max_terms: int) -> None:
    """Drop the weakest candidate, pass by pass, until `max_terms` are left."""
    table, weight, weakest = m.table, m.params.factors, m.key
    m.reg.clock += 1
    while m.reg.candidate_count > max_terms:
        copy_entry(table[0], weakest)
        for entry in range(1, m.reg.candidate_count):
            if abs(table[entry, weight]) <= abs(weakest[weight]):
                copy_entry(weakest, table[entry - 1])
                copy_entry(table[entry], weakest)
            else:
                copy_entry(table[entry], table[entry - 1])
        m.reg.clock += REWIND_LATENCY + 1 + 2 * m.reg.candidate_count
        m.reg.candidate_count -= 1
    m.reg.clock += REWIND_LATENCY + 1
