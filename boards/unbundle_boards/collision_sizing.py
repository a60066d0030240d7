"""Sizes a core's collision proposer, and trades lanes for it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from unbundle.spec.collisions import get_max_useful_buckets
from unbundle.spec.shape import Shape, ceil_div

STRIDES = (32, 16, 8, 4, 2)
MAX_BITMAP_OCCUPANCY = 0.25
"""The fraction of occupied buckets above which bitmaps save too few lookups."""
MAX_SWEEP_COST_IN_TRIALS = 1000
"""Above this, sweeps are impractical, and lanes serve only resonators."""
MAX_SLOWDOWN_FOR_LANES, MAX_SLOWDOWN_FOR_AREA = 1.6, 1.25
"""How much slower a hash trial may be in a core that keeps its lanes, or one that routes easily."""
MIN_LANES, MIN_FOLD = 4, 64


def list_collision_shapes(shape: Shape, buckets: int | None, stride: int | None) -> Iterator[Shape]:
    """`shape` with each useful number of buckets and stride, the smallest last."""
    max_buckets = get_max_useful_buckets(shape.sizes)
    for count in (
        [buckets] if buckets else (max_buckets >> n for n in range(max_buckets.bit_length() - 1))
    ):
        use_bitmaps = (
            shape.join_split.is_probe_side_dominant
            and shape.join_split.build_side_size <= MAX_BITMAP_OCCUPANCY * count
        )
        for width in (*STRIDES * use_bitmaps, 1) if stride is None else [stride]:
            yield replace(shape, buckets=count, stride=width)


def estimate_trial_cycles(shape: Shape) -> float:
    """With the widest hash key, divided by the probability that a key is not overwritten."""
    split = shape.join_split
    fill = shape.build_partition_size / shape.buckets
    occupied = -math.expm1(-fill)
    run = shape.lengths[split.probe_side_factors - 1]
    # A group takes a cycle for each occupied bucket, and one if there is none.
    empty_groups = ceil_div(run, shape.stride) * (1 - occupied) ** min(run, shape.stride)
    width = (
        split.probe_side_size
        * (occupied + empty_groups / run)
        * ceil_div(split.build_side_size, shape.buckets)
    )
    return (
        (shape.dim + sum(shape.sizes) * shape.chunks + split.build_side_size + width)
        * fill
        / occupied
    )


def choose_collision_shape(shapes: list[Shape], fits: Callable[[Shape], bool]) -> Shape | None:
    """Of the shapes that fit with the largest table, one whose trials are near the fastest."""
    cycles = {shape: estimate_trial_cycles(shape) for shape in shapes}
    ranked = sorted(shapes, key=lambda shape: (-shape.table, cycles[shape]))
    fastest = next(filter(fits, ranked), None)
    if fastest is None:
        return None
    sweep_impractical = (
        fastest.products * fastest.chunks / fastest.lanes
        > MAX_SWEEP_COST_IN_TRIALS * cycles[fastest]
    )
    max_cycles = cycles[fastest] * (
        MAX_SLOWDOWN_FOR_AREA if sweep_impractical else MAX_SLOWDOWN_FOR_LANES
    )
    acceptable = [
        shape
        for shape in ranked
        if shape.table == fastest.table
        and cycles[shape] <= max_cycles
        and shape.lanes >= min(MIN_LANES, fastest.lanes)
        and shape.fold >= min(MIN_FOLD, fastest.fold)
    ]
    if sweep_impractical:
        acceptable.sort(key=lambda shape: (shape.fold, shape.lanes, shape.rows, shape.buckets))
    else:
        acceptable.sort(key=lambda shape: -shape.lanes * shape.fold)
    return next(filter(fits, acceptable))
