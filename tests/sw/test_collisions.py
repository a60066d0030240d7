"""Spaces too large to sweep, and the choice of proposer."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from unbundle import Codebooks, Decoder, UnbundleError
from unbundle.bench.trials import are_true
from unbundle.model.engine.device import ModelDevice
from unbundle.search.attempts import UNIT_ANNEALED
from unbundle.search.options import Options
from unbundle.search.planning import choose_proposer
from unbundle.search.problem import Problem, Search
from unbundle.search.requests import first_requests
from unbundle.spec.settings import parse_setup, select_proposer
from unbundle.spec.shape import Shape

PAPER, PAIRS, FOURS = ((110, 110), 256), ((819, 819), 512), ((100,) * 4, 2048)


@cache
def books_of(sizes, dim):
    return Codebooks.random(sizes, dim, seed=7)


def problem(sizes, dim, terms, count=4):
    books, rng = books_of(sizes, dim), np.random.default_rng(terms)
    return books, rng.integers(sizes, size=(count, terms, len(sizes))), rng


def assert_found(result, indices):
    for found, count, true in zip(result.indices, result.counts, indices, strict=True):
        assert sorted(found[:count].tolist()) == sorted(true.tolist())


@pytest.mark.parametrize(
    ("sizes", "dim", "terms"),
    [
        (*FOURS, 32),
        ((100,) * 6, 4096, 8),
        ((7, 3000, 41, 90, 12), 1000, 5),
        ((10,) * 8, 10_000, 20),
    ],
)
def test_clean_sums_in_large_spaces(sizes, dim, terms):
    books, indices, _ = problem(sizes, dim, terms)
    result = Decoder(books).decode(books.encode(indices))
    assert_found(result, indices)
    assert set(result.status) == {"exact"}


@pytest.mark.parametrize("space", [PAIRS, FOURS])
@pytest.mark.parametrize("kind", ["weighted", "whole weights", "signed", "noisy", "sign"])
def test_other_queries(space, kind):
    books, indices, rng = problem(*space, 3 if kind == "sign" else 8)
    weights = {
        "weighted": rng.uniform(0.1, 1, indices.shape[:2]),
        "whole weights": rng.integers(1, 5, indices.shape[:2]),
        "signed": rng.choice([-1, 1], indices.shape[:2]),
    }
    queries = books.encode(indices, weights.get(kind))
    queries = queries + rng.normal(0, kind == "noisy", queries.shape)
    queries = np.sign(queries) if kind == "sign" else queries
    assert_found(Decoder(books).decode(queries, signed=kind == "signed"), indices)


def test_a_tail_that_does_not_fit_goes_in_slices():
    books, indices, _ = problem(*FOURS, 8)
    shape = replace(Shape.default(*FOURS), buckets=1024)
    decoder = Decoder(books, ModelDevice(shape, books.arrays))
    assert_found(decoder.decode(books.encode(indices)), indices)


def test_lanes_and_fold_change_no_result():
    books, indices, rng = problem(*PAIRS, 8)
    queries = books.encode(indices) + rng.normal(0, 2, (4, books.dim))
    narrow = replace(Shape.default(*PAIRS), rows=1, probes=1, fold=4)
    one, other = (
        Decoder(books, device).decode(queries, proposer="collision")
        for device in ("model", ModelDevice(narrow, books.arrays))
    )
    np.testing.assert_array_equal(one.indices, other.indices)
    np.testing.assert_array_equal(one.weights, other.weights)


def test_a_stride_changes_the_cycles_and_no_result():
    books, indices, _ = problem((256,) * 3, 256, 1)
    plain = Shape.default(books.sizes, books.dim)
    one, many = (
        Decoder(books, ModelDevice(shape, books.arrays)).decode(books.encode(indices))
        for shape in (plain, replace(plain, stride=32))
    )
    assert_found(many, indices)
    np.testing.assert_array_equal(one.indices, many.indices)
    np.testing.assert_array_equal(one.weights, many.weights)
    assert (10 * many.cycles < one.cycles).all()


def test_sweeps_finish_a_sum_that_is_near_capacity():
    problem = Problem(Shape.default(*PAIRS), Options())
    assert choose_proposer(problem, Search(UNIT_ANNEALED, load=38)) == "sweep"


def test_a_budget_that_was_enough_for_sweeps_still_is():
    books, indices, _ = problem(*PAIRS, 20)
    assert_found(Decoder(books).decode(books.encode(indices), budget=8), indices)


@pytest.mark.parametrize(
    ("space", "terms", "proposer"),
    [(PAPER, 1, "sweep"), (PAIRS, 8, "collision"), (FOURS, 32, "collision")],
)
def test_the_default_proposer(space, terms, proposer):
    books, indices, _ = problem(*space, terms, count=1)
    (request,) = first_requests(Shape.default(*space), books.encode(indices))
    settings, schedule = parse_setup(request.setup)
    assert select_proposer(settings, schedule[settings.loop]) == proposer


@pytest.mark.parametrize("sizes", [(1,), (300,), (1, 1), (2, 300), (110, 110)])
def test_any_space_can_be_asked_to_collide(sizes):
    books, indices, _ = problem(sizes, 256, 1)
    assert_found(Decoder(books).decode(books.encode(indices), proposer="collision"), indices)


def test_a_core_without_buckets_says_so():
    books, indices, _ = problem(*PAPER, 1)
    with pytest.raises(UnbundleError, match="built without the collision proposer"):
        Decoder(books, board="icebreaker").decode(books.encode(indices), proposer="collision")


@pytest.mark.parametrize("option", [{"method": "mixed"}, {"sampler": "magnitude"}])
def test_options_of_other_proposers_are_refused(option):
    books, indices, _ = problem(*PAPER, 1)
    with pytest.raises(UnbundleError, match="leave out proposer"):
        Decoder(books).decode(books.encode(indices), proposer="collision", **option)


def test_the_model_refuses_a_setup_for_more_buckets_than_it_has():
    books, indices, _ = problem(*PAIRS, 8)
    shape = Shape.default(*PAIRS)
    request = first_requests(shape, books.encode(indices))[0]
    with pytest.raises(UnbundleError, match="hash_bits is"):
        ModelDevice(replace(shape, buckets=2), books.arrays).exchange(*request[:2])


def test_a_term_with_a_few_flipped_signs_takes_one_try():
    books, indices, _ = problem((256,) * 3, 256, 1, count=1)
    query, decoder = books.encode(indices[0]) * np.repeat([-1, 1], [20, 236]), Decoder(books)
    result = decoder.decode(query[None])
    assert_found(result, indices)
    assert result.cycles[0] == decoder.trace(query)["cycle"].max() + 1


def test_terms_near_the_noise_are_found_as_a_sweep_finds_them():
    books, indices, rng = problem(*PAIRS, 22, count=40)
    result = Decoder(books).decode(books.encode(indices) + rng.normal(size=(40, books.dim)))
    assert are_true(indices, result.indices).mean() > 0.998


def test_a_resonator_finds_a_term_of_two_large_codebooks_soon():
    books, indices, _ = problem((5000, 5000), 1000, 1, count=8)
    result = Decoder(books).decode(books.encode(indices), proposer="resonator")
    assert_found(result, indices)
    assert result.iterations.mean() < 400


def test_sweeps_finish_what_collisions_leave_of_a_crowded_sum():
    books, indices, _ = problem((300, 300), 256, 20, count=600)
    assert set(Decoder(books).decode(books.encode(indices)).status) == {"exact"}
