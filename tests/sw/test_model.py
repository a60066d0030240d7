"""The model, checked against independently computed values."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from unbundle.model.engine.device import ModelDevice
from unbundle.search.codec import build_query_packets, parse_replies
from unbundle.spec.errors import UnbundleError
from unbundle.spec.events import Signal
from unbundle.spec.packets import Outcome
from unbundle.spec.settings import Round, Settings, build_setup_packet, get_admit_shift, parse_setup
from unbundle.spec.shape import UNIT, Shape
from unbundle.vsa.vectors import products
from unbundle_sim.regression import assert_same_replies
from unbundle_sim.scenarios import (
    make_random_books,
    make_random_queries,
    make_random_setup,
    make_random_shape,
)

seeded = hypothesis_settings(max_examples=25, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32)


def make_query_packets(queries, keep=64):
    """Integer queries, in units of one term."""
    queries = np.atleast_2d(queries).astype(np.int64)
    low, count = queries.min(axis=1), len(queries)
    levels = (queries - low[:, None]).astype(np.uint16)
    return build_query_packets(levels, np.full(count, UNIT), low * UNIT, np.full(count, keep))


def get_terms(replies, row=0):
    count = replies.counts[row]
    indices = map(tuple, replies.indices[row, :count].tolist())
    return dict(zip(indices, replies.weights[row, :count].tolist(), strict=True))


def get_values(events, signal):
    return events["value"][events["signal"] == signal]


def unpack_vectors(events, dim):
    words = get_values(events, Signal.ESTIMATE).astype(np.uint32)
    return 1 - 2 * np.unpackbits(words.view(np.uint8), bitorder="little").reshape(-1, dim).astype(
        int
    )


def test_worked_example():
    # Products of these Walsh functions are orthogonal, so every overlap is known exactly.
    walsh = np.array([[(-1) ** (i & j).bit_count() for j in range(16)] for i in range(16)], np.int8)
    books, shape = [walsh[[4, 8, 12]], walsh[[1, 2, 3]]], Shape.default((3, 3), 16)
    query = 3 * walsh[4 ^ 2] + walsh[12 ^ 3]
    setup = build_setup_packet(
        shape, Settings(table=9, budget=1), [Round(admit=-16, shrinkage=0, gain=16)]
    )
    replies = parse_replies(
        shape, ModelDevice(shape, books).exchange(setup, make_query_packets(query))
    )
    assert get_terms(replies) == {(0, 1): 3 * UNIT, (2, 2): UNIT}
    assert (replies.outcomes[0], replies.rounds[0]) == (Outcome.EXPLAINED, 1)


@pytest.mark.parametrize("sizes", [(20, 30), (6, 7, 8)])
def test_the_resonator_follows_equations_4_to_7_in_floating_point(sizes):
    dim, threshold, rng = 256, 24, np.random.default_rng(0)
    shape = Shape(sizes, dim, rows=1, probes=1, fold=dim, table=16)
    books = make_random_books(rng, shape)
    settings = Settings(table=16, budget=1, resonate=1, iterations=12, stop=8191, seed=12345)
    setup = build_setup_packet(
        shape, settings._replace(threshold=threshold, noise=3), [Round(0, 0, 16)]
    )
    query = np.prod([book[:4] for book in books], axis=0).sum(axis=0)
    events = ModelDevice(shape, books).trace(setup, make_query_packets(query).words)
    noise = iter(get_values(events, Signal.NOISE))
    sub_query, *rest = unpack_vectors(events, dim)
    estimates, updates = rest[: len(sizes)], rest[len(sizes) :]
    assert np.array_equal(sub_query[query != 0], np.sign(query[query != 0]))
    assert len(updates) == 12 * len(sizes)
    decided = 0
    for factor, update in zip(itertools.cycle(range(len(sizes))), updates, strict=False):
        others = [estimate for f, estimate in enumerate(estimates) if f != factor]
        unbound, book = sub_query * np.prod(others, axis=0), books[factor].astype(float)
        cosines = book @ unbound / np.linalg.norm(book, axis=1) / np.linalg.norm(unbound)
        noisy = cosines + np.fromiter(noise, float, len(book)) / dim
        projection = np.sign(book.T @ np.where(noisy > threshold / dim, noisy, 0))
        assert np.array_equal(update[projection != 0], projection[projection != 0])
        estimates[factor] = update
        decided += projection.any()
    assert decided > len(sizes)


def test_the_sampler_follows_equation_8():
    shape = Shape((2,), 256, rows=1, probes=1, fold=256, table=64)
    query = np.resize([-4, -2, 0, 2, 4], 256)
    settings = Settings(table=64, budget=1, resonate=1, width=400, team=1, dither=4, seed=99991)
    model = ModelDevice(shape, make_random_books(np.random.default_rng(0), shape))
    events = model.trace(
        build_setup_packet(shape, settings, [Round(0, 0, 16)]), make_query_packets(query).words
    )
    samples = unpack_vectors(events, 256)[::3]
    for value in np.unique(query):
        fraction = np.mean(samples[:, query == value] > 0)
        assert fraction == pytest.approx((4 + value) / 8, abs=0.015 if abs(value) < 4 else 0)


def test_mixed_follows_equation_9_and_ranks_by_the_original_query():
    shape, rng = Shape.default((12, 12), 256), np.random.default_rng(3)
    books = make_random_books(rng, shape)
    products = (books[0][:, None] * books[1]).reshape(-1, 256).astype(float)
    query = products[[5, 40, 77]].sum(axis=0) + rng.integers(-1, 2, 256)
    settings = Settings(table=256, budget=3, mixed=1)
    setup = build_setup_packet(shape, settings, [Round(admit=-256, shrinkage=0, gain=16)])
    model = ModelDevice(shape, books)
    similarity = products @ query / 256
    best = np.argsort(-similarity)[:3]
    found = get_terms(parse_replies(shape, model.exchange(setup, make_query_packets(query))))
    assert found == {divmod(i, 12): pytest.approx(UNIT * similarity[i], abs=1) for i in best}
    residual = query - similarity[best] @ products[best]
    final_residual = get_values(model.trace(setup, make_query_packets(query).words), Signal.MEAN)[
        -1
    ]
    assert final_residual == pytest.approx(UNIT * np.abs(residual).mean(), abs=1.5)


@seeded
@given(seeds)
def test_a_sweep_proposes_what_brute_force_finds(seed):
    rng = np.random.default_rng(seed)
    shape = Shape.default(tuple(sorted(rng.integers(1, 6, rng.integers(1, 4)).tolist())), 100)
    books = make_random_books(rng, shape)
    query = rng.choice([-1, 1], 100)
    setup = build_setup_packet(
        shape, Settings(table=128, budget=1), [Round(admit=4, shrinkage=0, gain=16)]
    )
    events = ModelDevice(shape, books, threads=1).trace(setup, make_query_packets(query).words)
    expected = [
        sum(i << offset for i, offset in zip(indices, shape.key_offsets, strict=True))
        for indices in np.ndindex(shape.sizes)
        if np.prod([book[i] for book, i in zip(books, indices, strict=True)], axis=0) @ query > 4
    ]
    assert events["index"][events["signal"] == Signal.WEIGHT].tolist() == expected


@pytest.mark.parametrize(
    ("sizes", "dim", "admit"),
    [
        ((40_000,), 63, 24),  # several strips, the last one partial
        ((3, 5, 50, 60), 300, 27),  # two factors before the suffix
        ((2, 3), 4097, 0),  # five levels of carries
        ((9, 11), 16, -17),  # every product
        ((9, 11), 16, 16),  # none
    ],
)
@pytest.mark.parametrize("negative", [0, 0.5, 1])
def test_the_threshold_filter_finds_what_brute_force_finds(sizes, dim, admit, negative):
    rng, shape = np.random.default_rng(dim), replace(Shape.default(sizes, dim), table=4096)
    books, query = make_random_books(rng, shape), np.where(rng.random(dim) < negative, -1, 1)
    setup = build_setup_packet(shape, Settings(table=4096, budget=1), [Round(admit, 0, gain=16)])
    events = ModelDevice(shape, books, threads=1).trace(setup, make_query_packets(query).words)
    terms = np.indices(sizes).reshape(len(sizes), -1).T
    hits = terms[products(books, terms) @ query > admit << get_admit_shift(shape)]
    expected = (hits << shape.key_offsets).sum(axis=1)
    assert events["index"][events["signal"] == Signal.WEIGHT].tolist() == expected.tolist()


@seeded
@given(seeds)
def test_results_do_not_depend_on_lanes_or_fold(seed):
    rng = np.random.default_rng(seed)
    shape, other = make_random_shape(rng), make_random_shape(rng)
    span = shape.span and (other.span or other.fold)
    reshaped = replace(shape, rows=other.rows, probes=other.probes, fold=other.fold, span=span)
    books, setup = make_random_books(rng, shape), make_random_setup(rng, shape)
    queries = make_random_queries(rng, shape, books, 5)
    replies = (ModelDevice(s, books).exchange(setup, queries) for s in (shape, reshaped))
    assert_same_replies("reshaped", *replies, skip=2)


@seeded
@given(seeds)
def test_settings_round_trip_through_a_setup_packet(seed):
    rng = np.random.default_rng(seed)
    shape = make_random_shape(rng)
    setup = make_random_setup(rng, shape)
    assert np.array_equal(build_setup_packet(shape, *parse_setup(setup)), setup)


@pytest.mark.parametrize("field", ["table", "team", "budget", "noise", "threshold", "dither"])
def test_a_setting_that_does_not_fit_is_rejected(field):
    settings = Settings(table=16, budget=1)._replace(**{field: 1 << 20})
    with pytest.raises(UnbundleError, match=field):
        build_setup_packet(Shape.default((4, 4), 64), settings, [Round(0, 0, 16)])
