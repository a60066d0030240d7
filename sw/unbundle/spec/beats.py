"""The traffic on an exported core's two streams, for its tests."""

from collections.abc import Sequence
from typing import NamedTuple

Burst = list[int]
"""The `tdata` of some beats, of which the last has `tlast`."""


class Traffic(NamedTuple):
    requests: Sequence[Burst]
    replies: Sequence[Burst]
    cycles: int
    """An upper bound on the core's cycles for `requests`, without stalls."""
    reply_end_cycles: Sequence[int] = ()
    """The cycle of each reply's last beat from the first beat in, if neither stream pauses."""


class Regression(NamedTuple):
    cases: Traffic
    smoke: Traffic
    """A small subset, for the tests that repeat their traffic."""
    malformed: Traffic
    """Requests that are truncated, too long or out of order, among valid ones."""
