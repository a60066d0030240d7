"""Test queries for a device. Its replies must equal the model's, word for word."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from unbundle.model.engine.device import ModelDevice
from unbundle.search.codec import build_query_packets
from unbundle.search.requests import first_requests
from unbundle.spec.arrays import Books
from unbundle.spec.packets import Packets, Words
from unbundle.spec.settings import SETUP_FIELDS, Round, Settings, build_setup_packet, parse_setup
from unbundle.spec.shape import Shape
from unbundle.vsa.vectors import products

TERM_COUNT = 3
ROUND_BUDGET = 4
"""Replies are compared with the model's, not the true terms, so a short search suffices."""
SCAN_CHECK_COUNT = 24
"""Each check misses a given flipped bit with a probability just under 0.5."""
CASES: dict[str, dict[str, Any]] = {
    "default": {"budget": ROUND_BUDGET},
    "noisy": {"budget": ROUND_BUDGET},
    "signed": {"budget": ROUND_BUDGET, "signed": True},
    "resonator": {"budget": ROUND_BUDGET, "proposer": "resonator", "width": 2},
    "collision": {"budget": ROUND_BUDGET, "proposer": "collision", "width": 2},
    "magnitude sampler": {"budget": ROUND_BUDGET, "sampler": "magnitude"},
    "mixed": {"method": "mixed", "width": 2, "depth": TERM_COUNT},
}


def get_supported_cases(shape: Shape) -> dict[str, dict[str, Any]]:
    return {name: case for name, case in CASES.items() if name != "collision" or shape.buckets}


class Check(NamedTuple):
    setup: Words
    queries: Packets
    expected: Packets

    def count_mismatches(self, replies: Packets) -> int:
        pairs = zip(replies.split(), self.expected.split(), strict=True)
        return sum(not np.array_equal(actual, expected) for actual, expected in pairs)


def make_load_checks(shape: Shape, arrays: Books) -> Iterator[Check]:
    """Check both copies of the codebooks. A core with `rows == 1` has only the first."""
    yield from make_codeword_checks(shape, arrays)
    if shape.rows > 1:
        yield from make_scan_checks(shape, arrays)


def make_scan_checks(shape: Shape, arrays: Books) -> Iterator[Check]:
    """Scan every codeword with random probes, to check the similarity array's copy.

    A flipped bit changes a similarity by two, which crosses a threshold of zero in about one of
    1.25 sqrt(D) scans. Every codeword above the threshold adds to the reply's cycle count.
    """
    model, scans = ModelDevice(shape, arrays), math.ceil(1.25 * math.sqrt(shape.dim))
    # The sampler picks a random sign for each zero. One large element keeps the search going.
    spike = np.eye(1, shape.dim, dtype=np.uint16) * (shape.query_limit // 2048)
    query = build_query_packets(spike, np.array([1024]), np.array([0]), np.array([1]))
    for seed in np.random.default_rng(0).integers(1 << SETUP_FIELDS["seed"], size=SCAN_CHECK_COUNT):
        settings = Settings(table=1, budget=1, seed=int(seed), resonate=1, width=scans)
        setup = build_setup_packet(shape, settings, [Round(admit=0, shrinkage=0, gain=0)])
        yield Check(setup, query, model.exchange(setup, query))


def make_codeword_checks(shape: Shape, arrays: Books) -> Iterator[Check]:
    """Single products that cover every codeword, decoded with a tolerance of zero."""
    queries = products(arrays, np.arange(max(shape.sizes))[:, None] % shape.sizes)
    model = ModelDevice(shape, arrays)
    for request in first_requests(shape, queries, 1, proposer="resonator", budget=ROUND_BUDGET):
        settings, schedule = parse_setup(request.setup)
        setup = build_setup_packet(shape, settings._replace(tolerance=0), schedule)
        yield Check(setup, request.queries, model.exchange(setup, request.queries))


def make_self_test_checks(
    shape: Shape, arrays: Books, count: int, seed: int
) -> Iterator[tuple[str, Check]]:
    """Yield `count` random queries for each of the `CASES` that the core supports."""
    rng, model = np.random.default_rng(seed), ModelDevice(shape, arrays)
    for name, options in get_supported_cases(shape).items():
        terms = products(arrays, rng.integers(shape.sizes, size=(count, TERM_COUNT, shape.factors)))
        weights = np.ones(TERM_COUNT) * ([1, -1, 1] if name == "signed" else 1)
        queries = weights @ terms + rng.normal(0, name == "noisy", (count, shape.dim))
        for request in first_requests(shape, queries, TERM_COUNT, seed=seed, **options):
            settings, schedule = parse_setup(request.setup)
            if settings.hash_bits:  # A short budget gets wide rounds, which take `sim` minutes.
                settings = settings._replace(width=min(settings.width, 2))
            setup = build_setup_packet(shape, settings, schedule)
            yield name, Check(setup, request.queries, model.exchange(setup, request.queries))
