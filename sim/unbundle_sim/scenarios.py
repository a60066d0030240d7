"""Seeded random shapes, settings and queries, which target edge cases and are not tuned."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from unbundle.search.codec import build_query_packets
from unbundle.spec.collisions import SIGNATURE_BITS
from unbundle.spec.packets import Packets, Words
from unbundle.spec.settings import (
    Round,
    Settings,
    build_setup_packet,
    get_admit_shift,
    get_shrinkage_shift,
)
from unbundle.spec.shape import MAX_BLOCK, MAX_PLANES, UNIT, Shape

Rng = np.random.Generator


def make_random_shape(rng: Rng) -> Shape:
    factors = int(rng.integers(1, 6))
    largest = round(150 ** (1 / factors)) + 2
    dim = int(rng.choice([16, 17, 31, 32, 33, 50, 64, 65, 100, 127, 200, 255, 257]))
    # Few chunks keep a run short, and narrow folds keep its compilation short.
    folds = [fold for fold in (4, 8, 8, 16, 16, 16, 32, 32, 64, 128) if dim <= 10 * fold]
    shape = Shape(
        sizes=tuple(int(size) for size in rng.integers(1, largest + 1, factors)),
        dim=dim,
        rows=1 << int(rng.integers(0, 4)),
        probes=int(rng.choice([1, 1, 2, 2, 3, 4, 4, 5])),
        fold=int(rng.choice(folds)),
        table=1 << int(rng.integers(4, 8)),
        team=1 << int(rng.integers(0, 5)),
        writable=bool(rng.random() < 0.2),
        buckets=int(rng.choice([0, 0, 2, 8, 32, 128])),
        stride=int(rng.choice([1, 1, 2, 4, 16])),
    )
    wider = int(rng.choice([1, 2, 4])) if shape.rows == 1 else 1
    return replace(shape, span=shape.fold * wider * (rng.random() < 0.7))


def make_random_books(rng: Rng, shape: Shape) -> list[NDArray[np.int8]]:
    return [rng.choice(np.array([-1, 1], np.int8), (size, shape.dim)) for size in shape.sizes]


def make_random_setup(
    rng: Rng, shape: Shape, collide: float = 0.4, subsample: float = 0.5, **fixed: int
) -> Words:
    """`collide` and `subsample` are probabilities per round. `fixed` overrides settings."""
    sigma = math.sqrt(shape.dim)

    def sample_flag(chance: float) -> int:
        return int(rng.random() < chance)

    def sample_integer(low: int, high: int) -> int:
        return int(rng.integers(low, high + 1))

    schedule = [
        Round(
            admit=round(sigma * rng.uniform(-0.5, 3)) >> get_admit_shift(shape),
            shrinkage=round(rng.uniform(0, 3) / sigma * (1 << get_shrinkage_shift(shape))),
            gain=sample_integer(12, 40),
            propose=sample_flag(0.8),
            negate=sample_flag(0.2),
        )
        for _ in range(sample_integer(1, 4))
    ]
    settings = Settings(
        table=sample_integer(shape.table // 4, shape.table) if sample_flag(0.5) else shape.table,
        budget=sample_integer(0, 4),
        seed=sample_integer(0, 2**30 - 1),
        loop=sample_integer(0, len(schedule) - 1),
        mixed=sample_flag(0.3),
        resonate=sample_flag(0.5),
        unit=sample_flag(0.5),
        signed=sample_flag(0.3),
        block=sample_integer(1, MAX_BLOCK),
        tolerance=sample_integer(0, 12),
        convergence_rounds=sample_integer(0, 2),
        width=sample_integer(1, shape.team + 2),
        team=sample_integer(1, shape.team) if sample_flag(0.5) else shape.team,
        iterations=sample_integer(1, 5),
        threshold=round(sigma * rng.uniform(0, 2)),
        noise=sample_integer(0, 7) if sample_flag(0.2) else sample_integer(1, 3),
        stop=sample_integer(500, 4096),
        dither=sample_integer(1, 8) * sample_flag(0.3),
    )
    if shape.buckets and collide:
        settings = settings._replace(hash_bits=sample_integer(1, shape.max_hash_bits))
        for index, each in enumerate(schedule):
            if sample_flag(collide):
                max_mismatches = sample_integer(-1, min(shape.dim, SIGNATURE_BITS) * 5 // 8)
                schedule[index] = each._replace(
                    admit=max_mismatches, collide=1, preliminary=sample_flag(0.3)
                )
    settings = settings._replace(**fixed)
    for index, each in enumerate(schedule if shape.span and not settings.resonate else ()):
        if not each.collide and sample_flag(subsample):
            schedule[index] = each._replace(admit=each.admit // 2, subsample=1)
    if settings.mixed:
        schedule = [each._replace(gain=schedule[0].gain) for each in schedule]
    return build_setup_packet(shape, settings, schedule)


def make_random_queries(
    rng: Rng, shape: Shape, arrays: list[NDArray[np.int8]], count: int
) -> Packets:
    """Sums of a few terms: plain, weighted, noisy, or scaled to the limit; now and then zero."""
    queries = np.zeros((count, shape.dim))
    for query in queries:
        terms, style = int(rng.integers(0, 7)), rng.integers(4)
        products = np.prod([a[rng.integers(len(a), size=terms)] for a in arrays], axis=0)
        query += UNIT * (np.ones(terms) if style < 2 else rng.normal(1, 1, terms)) @ products
        if style == 2:
            query += rng.normal(0, UNIT, shape.dim)
        peak = max(1, np.abs(query).max())
        if peak > shape.query_limit or (style == 3 and rng.random() < 0.5):
            query *= shape.query_limit / peak
    rounded = queries.astype(np.int64)
    offset = rounded.min(axis=1)
    levels = rounded - offset[:, None]
    spacing = np.maximum(np.gcd.reduce(levels, axis=1), (levels.max(axis=1) >> MAX_PLANES) + 1)
    spacing = np.minimum(spacing, (1 << 15) - 1)
    keep = rng.integers(0, 20, count)
    return build_query_packets(
        (levels // spacing[:, None]).astype(np.uint16), spacing, offset, keep
    )
