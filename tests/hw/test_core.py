# amaranth: UnusedElaboratable=no
"""The whole core against the model, on every cycle, under gaps, stalls and resets."""

import numpy as np
import pytest

from unbundle.search.codec import build_query_packets
from unbundle.search.requests import first_requests
from unbundle.spec.errors import UnbundleError
from unbundle.spec.settings import Round, Settings, build_setup_packet
from unbundle.spec.shape import Shape
from unbundle_hw.core import Core
from unbundle_sim.scenarios import make_random_books, make_random_queries, make_random_setup
from unbundle_sim.scoreboard import check_core


def make_random_cases(rng, shape, books, *pinned):
    queries = make_random_queries(rng, shape, books, 3 * len(pinned)).split()
    busy = [query for query in queries if len(query) > 2]
    pairs = zip(pinned, busy, strict=False)
    return [
        (make_random_setup(rng, shape, **{"collide": 0} | pins), query) for pins, query in pairs
    ]


def make_extreme_query(rng, shape, keep=5):
    levels = rng.integers(0, 2, (1, shape.dim)).astype(np.uint16)
    spacing, offset = np.array([2 * shape.query_limit]), np.array([-shape.query_limit])
    return build_query_packets(levels, spacing, offset, np.array([keep])).words


def make_two_term_query(rng, shape, books):
    terms = np.prod([book[[1, 0]] for book in books], axis=0)
    levels = (40 * terms[0] - 24 * terms[1] + rng.integers(64, 72, shape.dim)).astype(np.uint16)
    return build_query_packets(levels[None], *np.array([[2], [-136], [4]])).words


def test_every_state_and_rare_event_is_covered():
    shape = Shape(
        (2, 190), 32, rows=4, probes=2, fold=32, table=16, team=8, writable=True, buckets=64
    )
    rng = np.random.default_rng(0)
    books = make_random_books(rng, shape)
    short = {"budget": 2, "iterations": 3, "tolerance": 0, "threshold": 13, "noise": 2}
    cases = make_random_cases(
        rng,
        shape,
        books,
        {**short, "resonate": 0, "mixed": 0, "signed": 1, "dither": 0, "block": 3},
        {**short, "resonate": 1, "mixed": 1, "width": 3, "team": 2, "dither": 2},
        {**short, "resonate": 1, "mixed": 0, "width": 7, "team": 8, "dither": 0, "budget": 1},
        {**short, "resonate": 0, "mixed": 1, "signed": 1, "unit": 0},
    )
    term = books[0][1].astype(int) * books[1][77]
    clean, noisy = np.array([32 * term + 32, 200 * term + rng.integers(200, 400, 32)], np.uint16)
    plain = Settings(table=16, budget=9, convergence_rounds=2, seed=7)
    high_noise = plain._replace(budget=1, resonate=1, noise=7, threshold=0)
    for settings, only, query in (
        (plain._replace(unit=1), Round(24, 20, 24), (clean, 2, -64)),
        (plain, Round(20, 40, 24), (noisy, 1, -300)),
        (plain, Round(24, 20, 24), (clean, 128, -4096)),
        (plain._replace(signed=1, budget=2), Round(6, 0, 40), None),
        (high_noise, Round(0, 0, 16), None),
        (plain._replace(budget=1, hash_bits=6), Round(12, 20, 24, collide=1), (clean, 2, -64)),
    ):
        if query:
            levels, *fields = query
            words = build_query_packets(levels[None], *(np.array([x]) for x in (*fields, 4))).words
        else:
            words = make_extreme_query(rng, shape)
        cases.append((build_setup_packet(shape, settings, [only]), words))
    covered = check_core(shape, books, cases, resets=3)
    assert len(covered) > 50
    assert [point for point, seen in covered.items() if not seen] == []


@pytest.mark.parametrize(
    "shape",
    [
        Shape((4, 3, 2), 21, rows=1, probes=1, fold=4, table=16, team=1),
        Shape((3, 5), 130, rows=2, probes=4, fold=16, table=16, team=4, writable=True),
        Shape((9,), 100, rows=4, probes=1, fold=64, table=16, team=2),
        Shape((2, 1, 3, 2, 2), 17, rows=1, probes=2, fold=32, table=32, team=4, writable=True),
    ],
    ids=["narrow", "folded", "one factor", "five factors"],
)
def test_shapes(shape):
    rng = np.random.default_rng(1)
    books = make_random_books(rng, shape)
    short = {"budget": 1, "iterations": 2, "width": 2, "tolerance": 0}
    pinned = {**short, "resonate": 0, "mixed": 0, "budget": 2}, {**short, "resonate": 1, "mixed": 1}
    check_core(shape, books, make_random_cases(rng, shape, books, *pinned), resets=1)


@pytest.mark.parametrize(
    "shape",
    [
        Shape((4, 5, 5), 70, rows=1, probes=1, fold=16, table=16, team=1, buckets=4),
        Shape((9, 12), 200, rows=2, probes=1, fold=128, table=16, team=1, buckets=32),
        Shape((3, 2, 3, 2), 64, rows=1, probes=1, fold=64, table=16, team=1, buckets=8),
        Shape((9,), 21, rows=2, probes=1, fold=32, table=16, team=1, buckets=2),
        Shape((3, 11, 11), 64, rows=1, probes=1, fold=64, table=16, team=1, buckets=32, stride=4),
        Shape((5, 9), 40, rows=1, probes=1, fold=16, table=16, team=1, buckets=8, stride=8),
    ],
    ids=["partitions", "wide", "four factors", "one factor", "strides", "one stride"],
)
def test_collisions(shape):
    rng = np.random.default_rng(1)
    books = make_random_books(rng, shape)
    query = make_two_term_query(rng, shape, books)
    settings = Settings(
        table=6, budget=6, seed=123_456_789, loop=2, unit=1, signed=1, convergence_rounds=1
    )
    admit = min(shape.dim, 64) // 2 - 2
    preliminary = Round(admit, 8, 40, collide=1, preliminary=1)
    rest = preliminary._replace(propose=0)
    schedule = [
        preliminary,
        preliminary._replace(negate=1),
        rest,
        rest,
        rest._replace(preliminary=0),
    ]
    cases = [
        (
            build_setup_packet(
                shape, settings._replace(hash_bits=hash_bits, width=width), schedule
            ),
            query,
        )
        for hash_bits, width in ((shape.max_hash_bits, 2), (max(1, shape.max_hash_bits - 2), 1))
    ]
    covered = check_core(shape, books, cases, resets=1)
    assert covered["collision stalled"]


@pytest.mark.parametrize(
    "shape",
    [
        Shape((3, 4), 70, rows=1, probes=1, fold=4, table=16, team=1, span=8),
        Shape((6, 7), 130, rows=2, probes=4, fold=16, table=16, team=2, span=16, writable=True),
        Shape((2, 3, 5), 61, rows=4, probes=2, fold=16, table=16, team=1, span=16),
        Shape((3, 2), 30, rows=4, probes=1, fold=32, table=16, team=1, span=32),
    ],
    ids=["one row", "three words", "one word", "one chunk"],
)
def test_subsampled_sweeps_between_other_searches(shape):
    rng = np.random.default_rng(1)
    books = make_random_books(rng, shape)
    query = make_two_term_query(rng, shape, books)
    settings = Settings(table=8, budget=3, signed=1)
    subsample = Round(admit=3, shrinkage=20, gain=24, subsample=1)
    sweeps = build_setup_packet(
        shape, settings, [subsample, subsample._replace(subsample=0), subsample._replace(negate=1)]
    )
    resonators = build_setup_packet(
        shape, settings._replace(resonate=1, budget=1), [Round(0, 20, 24)]
    )
    cases = [(setup, query) for setup in (sweeps, resonators, sweeps)]
    assert check_core(shape, books, cases, resets=1)["scan_sequencer GATHER"]


def test_spare_probes_sweep_and_do_not_resonate():
    shape = Shape((7, 8), 40, rows=2, probes=3, fold=16, table=16, team=4)
    rng = np.random.default_rng(1)
    books = make_random_books(rng, shape)
    query = make_two_term_query(rng, shape, books)
    sweeps = Settings(table=16, budget=1)
    team = sweeps._replace(resonate=1, width=3, team=3, iterations=2, threshold=6, noise=2)
    cases = [
        (build_setup_packet(shape, each, [Round(6, 20, 24)]), query) for each in (sweeps, team)
    ]
    assert check_core(shape, books, cases)["scan_sequencer FEED"]


def test_the_occupancy_bitmap_waits_for_its_clear_and_fills_its_queue():
    """There are more build keys than a trial has cycles, and more groups than queue entries."""
    shape = Shape((10, 11, 11, 12), 16, 1, 1, fold=16, table=16, team=1, buckets=256, stride=4)
    rng = np.random.default_rng(1)
    books = make_random_books(rng, shape)
    settings = Settings(table=8, budget=1, seed=123_456_789, hash_bits=8, width=2)
    setup = build_setup_packet(shape, settings, [Round(5, 8, 40, collide=1)])
    covered = check_core(shape, books, [(setup, make_extreme_query(rng, shape))], resets=2)
    assert covered["collision stalled"]
    assert covered["bitmap queue full"]


def test_the_paper_problem_on_the_core_of_an_85f():
    shape = Shape((110, 110), 256, rows=4, probes=8, fold=256, table=512)
    rng = np.random.default_rng(2)
    books = make_random_books(rng, shape)
    query = (books[0][:8] * books[1][:8]).sum(axis=0)
    (request,) = first_requests(shape, query[None])
    mixed = Settings(table=512, budget=1, mixed=1, resonate=1, unit=1, width=4, team=4)
    mixed = mixed._replace(iterations=1, threshold=32, noise=3, stop=1300)
    setups = request.setup, build_setup_packet(shape, mixed, [Round(0, 0, 24)])
    covered = check_core(shape, books, [(setup, request.queries.words) for setup in setups])
    assert covered["ended EXPLAINED"]


def test_codebooks_of_another_shape_are_refused():
    with pytest.raises(UnbundleError, match=r"\(5, 16\)\] do not match shape.sizes \(3, 4\)"):
        Core(Shape.default((3, 4), 16), [np.ones((3, 16), np.int8), np.ones((5, 16), np.int8)])
