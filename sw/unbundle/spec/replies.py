"""Parsers for the trailers of replies."""

import numpy as np

from unbundle.spec.arrays import Floats, Ints
from unbundle.spec.packets import CYCLES_LSB, LONG_LSB, SUMMARY_CYCLE_BITS, Packets


def parse_outcomes(replies: Packets) -> Ints:
    return (replies.words[replies.starts[1:] - 1] % (1 << LONG_LSB)).astype(int)


def parse_cycle_counts(replies: Packets) -> Ints:
    lasts = replies.starts[1:] - 1
    summaries = replies.words[lasts].astype(np.int64)
    long = summaries >> LONG_LSB & 1
    return summaries >> CYCLES_LSB | long * replies.words[lasts - long] << SUMMARY_CYCLE_BITS


def compute_cycle_fractions(replies: Packets) -> Floats:
    """Return each reply's fraction of the total cycles."""
    cycle_counts = parse_cycle_counts(replies) + 1.0
    return cycle_counts / cycle_counts.sum()
