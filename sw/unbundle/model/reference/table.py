"""The candidate table: merging proposals in, and selecting the result."""

from collections.abc import Iterable

from unbundle.model.reference.state import Table
from unbundle.model.reference.vectors import Key


def merge_proposals(table: Table, proposals: Iterable[Key], capacity: int) -> Table:
    """Insert new products at weight zero, up to `capacity`. The table is sorted by key."""
    merged = dict(table)
    for key in proposals:
        if len(merged) < capacity:
            merged.setdefault(key, 0)
    return dict(sorted(merged.items()))


def select_strongest(table: Table, max_terms: int) -> Table:
    """Keep `max_terms` candidates. Each pass carries the weakest to the end, and drops it."""
    entries = list(table.items())
    while len(entries) > max_terms:
        weakest, *entries = entries
        for index, entry in enumerate(entries):
            if abs(entry[1]) <= abs(weakest[1]):
                weakest, entries[index] = entry, weakest
    return dict(entries)
