"""The engine against the reference: every inner value and every reply word, bit for bit."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from unbundle import Codebooks
from unbundle.model.engine.device import ModelDevice
from unbundle.model.reference import weight_update
from unbundle.model.reference.state import State
from unbundle.search.codec import build_query_packets
from unbundle.search.requests import first_requests
from unbundle.spec.events import Signal
from unbundle.spec.packets import LONG_LSB, LONG_TRAILER_WORDS, Outcome
from unbundle.spec.settings import Round, Settings, build_setup_packet
from unbundle.spec.shape import Shape
from unbundle_sim.expected import compute_expected_events
from unbundle_sim.scenarios import (
    make_random_books,
    make_random_queries,
    make_random_setup,
    make_random_shape,
)

METHODS = {"refine": {"mixed": 0}, "mixed": {"mixed": 1}}
PROPOSERS = {"sweep": {"resonate": 0}, "resonator": {"resonate": 1}}
SAMPLERS = {"sign": {"dither": 0}, "magnitude": {"dither": 3}}


def compare_models(shape, books, setup, query):
    """Assert that both models agree, and return the values of each signal."""
    model = ModelDevice(shape, books, threads=1)
    expected = compute_expected_events(model, books, setup, query)
    np.testing.assert_array_equal(model.events(setup, query), expected)
    return {signal: expected["value"][expected["signal"] == signal] for signal in Signal}


def get_outcome(values):
    return Outcome(values[Signal.REPLY][-1] % (1 << LONG_LSB))


def make_full_scale_query(shape, signs, keep=5):
    levels, limit = (signs[None] > 0).astype(np.uint16), shape.query_limit
    return build_query_packets(levels, *np.array([[2 * limit], [-limit], [keep]])).words


@pytest.mark.bounds_checked
@pytest.mark.parametrize("signed", [0, 1])
@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("proposer", PROPOSERS)
@pytest.mark.parametrize("method", METHODS)
def test_random_cores_and_settings(method, proposer, sampler, signed):
    overrides = METHODS[method] | PROPOSERS[proposer] | SAMPLERS[sampler] | {"signed": signed}
    rng, weights = np.random.default_rng(list(overrides.values())), 0
    for _ in range(12):
        shape = make_random_shape(rng)
        books, setup = make_random_books(rng, shape), make_random_setup(rng, shape, **overrides)
        for query in make_random_queries(rng, shape, books, 2).split():
            weights += np.count_nonzero(compare_models(shape, books, setup, query)[Signal.WEIGHT])
    assert weights >= 10


@pytest.mark.bounds_checked
@pytest.mark.parametrize("seed", range(4))
def test_random_subsampled_sweeps(seed):
    rng, hits = np.random.default_rng(seed), 0
    for _ in range(12):
        shape = make_random_shape(rng)
        shape = replace(shape, span=shape.fold)
        books = make_random_books(rng, shape)
        setup = make_random_setup(rng, shape, collide=0, subsample=1, resonate=0)
        for query in make_random_queries(rng, shape, books, 2).split():
            hits += len(compare_models(shape, books, setup, query)[Signal.ACTIVATION])
    assert hits >= 100


@pytest.mark.bounds_checked
@pytest.mark.parametrize("subsample", [0, 1])
@pytest.mark.parametrize("dim", [32, 256, 513, 2048, 2100])
def test_sweeps_of_several_tiles_and_stripes(dim, subsample):
    """At 32, 256 and 2,048 a sketch exactly fills the threshold filter's adder levels."""
    rng = np.random.default_rng(dim)
    shape = Shape((23, 50), dim, rows=4, probes=3, fold=32, table=64, span=32)
    books = make_random_books(rng, shape)
    rounds = [Round(admit, 20, 24, subsample=subsample) for admit in (16, 6, -3)]
    setup = build_setup_packet(shape, Settings(table=64, budget=3), rounds)
    queries = make_random_queries(rng, shape, books, 3).split()
    values = [compare_models(shape, books, setup, query) for query in queries]
    assert any(np.count_nonzero(each[Signal.WEIGHT]) for each in values)


@pytest.mark.bounds_checked
@pytest.mark.parametrize("seed", range(4))
def test_random_collisions(seed):
    rng, collisions = np.random.default_rng(seed), 0
    for _ in range(12):
        shape = replace(make_random_shape(rng), buckets=2 << int(rng.integers(6)))
        books, setup = make_random_books(rng, shape), make_random_setup(rng, shape, collide=1)
        for query in make_random_queries(rng, shape, books, 2).split():
            collisions += len(compare_models(shape, books, setup, query)[Signal.COLLISION])
    assert collisions >= 100


@pytest.mark.parametrize(
    ("terms", "sigma", "options", "expected_outcome"),
    [
        (20, 0, {}, Outcome.EXPLAINED),
        (8, 1, {}, Outcome.CONVERGED),
        (8, 1, {"signed": True}, Outcome.CONVERGED),
        (60, 0, {"budget": 14}, Outcome.EXHAUSTED),
        (3, 0, {"proposer": "resonator"}, Outcome.EXPLAINED),
        (8, 0, {"proposer": "collision"}, Outcome.EXPLAINED),
        (3, 1, {"proposer": "collision", "signed": True}, Outcome.CONVERGED),
        (3, 0, {"method": "mixed"}, Outcome.EXPLAINED),
    ],
)
def test_the_paper_problem_with_the_settings_of_the_host(terms, sigma, options, expected_outcome):
    rng, shape = np.random.default_rng(terms), Shape.default((110, 110), 256)
    books = Codebooks.random(shape.sizes, shape.dim, rng)
    query = books.encode(rng.integers(110, size=(terms, 2))) + rng.normal(0, sigma, 256)
    (request,) = first_requests(shape, query[None], **options)
    values = compare_models(shape, books.arrays, request.setup, request.queries.words)
    assert get_outcome(values) == expected_outcome


@pytest.mark.parametrize("proposer", PROPOSERS)
def test_a_full_table(proposer):
    shape, rng = Shape.default((9, 11), 64), np.random.default_rng(0)
    settings = Settings(table=5, budget=1, width=12, team=4, **PROPOSERS[proposer])
    setup = build_setup_packet(shape, settings, [Round(admit=0, shrinkage=0, gain=16)])
    query = make_full_scale_query(shape, rng.normal(size=64))
    assert (
        len(compare_models(shape, make_random_books(rng, shape), setup, query)[Signal.WEIGHT]) == 5
    )


@pytest.mark.parametrize("signed", [0, 1])
@pytest.mark.parametrize("method", METHODS)
def test_weights_saturate_and_then_stop_growing(method, signed):
    shape = Shape.default((3, 4), 64)
    books = [np.ones((size, 64), np.int8) for size in shape.sizes]
    settings = Settings(table=12, budget=6, signed=signed, **METHODS[method])
    setup = build_setup_packet(shape, settings, [Round(admit=-100, shrinkage=0, gain=16)])
    query = make_full_scale_query(shape, np.full(64, -1 if signed else 1))
    weights = np.abs(compare_models(shape, books, setup, query)[Signal.WEIGHT])
    assert weights.max() == (1 << shape.weight_bits) - 1
    assert weights[-12:].sum() < 2 * shape.query_limit


@pytest.mark.parametrize(
    ("element", "expected"),
    [
        (1536, [1536] * 4 + [0] * 2 + [1536] * 4),  # four weights reach the limit exactly
        (4094, [2047] * 4 + [0] * 2 + [-2047] * 4),  # a change of sign is not growth
    ],
)
def test_the_boundary_of_the_l1_limit(element, expected):
    shape = Shape.default((2, 3), 64)
    books = [np.ones((size, 64), np.int8) for size in shape.sizes]
    schedule = [Round(admit=-100, shrinkage=0, gain=16), Round(0, 0, gain=16, propose=0)]
    setup = build_setup_packet(shape, Settings(table=6, budget=2, signed=1), schedule)
    query = build_query_packets(
        np.zeros((1, 64), np.uint16), *np.array([[1], [element], [6]])
    ).words
    assert compare_models(shape, books, setup, query)[Signal.WEIGHT].tolist() == expected


def test_a_projection_saturates():
    shape, rng = Shape.default((2, 300), 32), np.random.default_rng(0)
    settings = Settings(table=16, budget=1, resonate=1, noise=7, threshold=0)
    setup = build_setup_packet(shape, settings, [Round(0, 0, 16)])
    query = make_full_scale_query(shape, rng.normal(size=32))
    values = compare_models(shape, make_random_books(rng, shape), setup, query)
    assert values[Signal.ACTIVATION].sum() > 2 * 2 * shape.query_limit


def test_keys_of_three_words_and_a_dimension_past_one_tile_of_random_bits():
    shape, rng = Shape.default((300,) * 8, 300), np.random.default_rng(0)
    settings = Settings(table=16, budget=2, resonate=1, width=2, iterations=2, threshold=30)
    setup = build_setup_packet(shape, settings._replace(signed=1), [Round(0, 0, 16)])
    query = make_full_scale_query(shape, rng.normal(size=300))
    reply = compare_models(shape, make_random_books(rng, shape), setup, query)[Signal.REPLY]
    assert len(reply) > LONG_TRAILER_WORDS


@pytest.mark.parametrize("dim", [16, 256, 1000])
def test_the_residual_never_wraps(dim):
    # The worst case: equal codewords, so that all the weights land on one element against its sign.
    shape = Shape.default((8, 8), dim)
    books, limit, peaks = [np.ones((8, dim), np.int8)] * 2, shape.query_limit, []
    query = np.where(np.arange(dim) > 0, limit, -limit)

    def observe(signal, value):
        peaks.append(np.abs(state.residual).max())

    state = State(shape, books, Settings(table=64, budget=1, signed=1), query, observe)
    for _ in range(4):
        state.table = dict.fromkeys(np.ndindex(8, 8), 0) | state.table
        weight_update.refine_weights(state, shrinkage=0, gain=63)
    headroom = (1 << shape.residual_bits - 1) - limit  # the sampler's dither takes the rest
    assert 0.99 * headroom < max(peaks) < headroom


def test_the_engine_gives_the_same_bits_as_plain_python():
    check = "from tests.sw.test_reference import *; list(map(test_a_full_table, PROPOSERS))"
    environment, root = os.environ | {"NUMBA_DISABLE_JIT": "1"}, Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", check], env=environment, cwd=root, check=True)
