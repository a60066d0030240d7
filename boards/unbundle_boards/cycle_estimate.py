"""Estimates the cycles of a sweep round, by which the sizing ranks shapes."""

from unbundle.spec.shape import Shape, ceil_div
from unbundle.spec.timing import FEED_LATENCY

VECTOR_OPERATIONS, WAIT_CYCLES = 75, 150
"""The typical vector operations and idle cycles of a round, beside its sweep."""
SCAN_GAP_CYCLES = 20
"""Idle cycles between the scans of a single row, beyond loading its probes."""
HALF_CLOCK_BITS = 16_384
"""The array size at which long wires about halve the clock."""


def estimate_round_cycles(shape: Shape) -> int:
    groups, probes = shape.row_groups[-1], shape.products // shape.lengths[-1]
    scan = groups * (shape.sketch_chunks if shape.span else shape.chunks)
    feed = min(probes, shape.probes) * shape.chunks + FEED_LATENCY
    cycles_per_scan = scan + feed + SCAN_GAP_CYCLES if shape.rows == 1 else max(scan, feed)
    operations = VECTOR_OPERATIONS + (groups if shape.span else 0)
    return (
        ceil_div(probes, shape.probes) * cycles_per_scan + operations * shape.chunks + WAIT_CYCLES
    )


def estimate_round_time(shape: Shape) -> float:
    """The round's duration, in clock cycles of a small core."""
    return estimate_round_cycles(shape) * (1 + shape.lanes * shape.lane_bits / HALF_CLOCK_BITS)
