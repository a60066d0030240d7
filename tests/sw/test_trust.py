"""How much an answer explains, and when it is not to be trusted."""

import numpy as np
import pytest
from tests.sw.handmade import (
    decoded,
    drawn,
    weighted,
    with_noise,
)

import unbundle as ub
from unbundle.bench.trials import random_terms

PAPER = ub.Codebooks.random((110, 110), 256, seed=8)
TRUTH = drawn(PAPER, 200, 4)


def test_explained_and_scores_follow_from_the_returned_terms():
    queries = with_noise(weighted(PAPER, TRUTH[:20], [4, 3, 2, 1]), 1)
    for settings in {}, {"terms": 2}, {"threshold": 0.6}:
        result = decoded(PAPER, queries, **settings)
        left = ((queries - PAPER.encode(result.indices, result.weights)) ** 2).sum(axis=1)
        assert result.explained == pytest.approx(1 - left / (queries**2).sum(axis=1))
        deviation = np.sqrt(left / (256 - result.counts) / 256)
        assert result.scores == pytest.approx(result.weights / deviation[:, None])
        assert (result[3].explained, *result[3].scores) == (
            result.explained[3],
            *result.scores[3, : result.counts[3]],
        )


def test_an_exact_answer_explains_all():
    result = decoded(PAPER, [PAPER.encode(TRUTH[0]), np.zeros(256)])
    assert result.explained.tolist() == [1, 1]
    assert np.isfinite(result.scores).all() and (result.scores[0] > 1e6).all()


@pytest.mark.parametrize("suffix", ["csv", "json", "npz"])
def test_files_keep_them(tmp_path, suffix):
    result = decoded(PAPER, [with_noise(PAPER.encode(TRUTH[0]), 1) + 3, np.zeros(256)])
    result.save(tmp_path / f"r.{suffix}")
    loaded = ub.Result.load(tmp_path / f"r.{suffix}", PAPER)
    for name in "explained", "scores", "offsets":
        assert np.array_equal(getattr(loaded, name), getattr(result, name))


@pytest.mark.parametrize(("dim", "terms"), [(8192, 1500), (10_000, 1100)])
def test_a_part_of_too_many_terms_is_unreliable(dim, terms):
    books = ub.Codebooks.random((100, 100), dim, seed=0)
    result = decoded(books, books.encode(drawn(books, 1, terms))[0])
    assert result.status == "unreliable" and 5 < result.counts < terms


@pytest.mark.parametrize(
    ("terms", "sigma", "status"), [(1600, 0, "unreliable"), (900, 3, "approximate")]
)
def test_only_a_reply_with_no_room_left_is_doubted(terms, sigma, status):
    rng = np.random.default_rng(11)
    books = ub.Codebooks.random((100, 100), 10_000, seed=1)
    halves = random_terms(books, 1, terms, rng).reshape(2, -1, 2)
    query = books.encode(halves).sum(axis=0) + rng.normal(0, sigma, 10_000)
    assert decoded(books, query).status == status


def test_the_luckiest_term_of_a_crowd_does_not_end_the_search():
    rng = np.random.default_rng(6)
    books = ub.Codebooks.random((110, 110), 256, seed=92)
    queries = books.encode(random_terms(books, 500, 20, rng)) + rng.normal(0, 2, (500, 256))
    result = decoded(books, queries)
    assert min(map(len, result[result.status == "approximate"].terms)) > 10


def test_a_term_at_chance_is_not_approximate():
    queries = with_noise(PAPER.encode(TRUTH), 1)
    assert (decoded(PAPER, queries, 4).status == "approximate").all()
    assert (decoded(PAPER, queries, 5).status == "unreliable").mean() > 0.97


@pytest.mark.parametrize(
    ("weights", "sigma"),
    [([1, 1, 1, -1], 0), ([1, 1, 1, -1], 1), ([-1] * 4, 0), ([99, 9, 9, -1], 0)],
)
def test_plain_negative_terms_are_returned_by_default(weights, sigma):
    query = with_noise(PAPER.encode(TRUTH[0], weights), sigma)
    for signed in None, True:
        found = {term: term.weight for term in decoded(PAPER, query, signed=signed).terms}
        assert found == pytest.approx(
            dict(zip(map(tuple, TRUTH[0]), weights, strict=True)), abs=0.2
        )
    assert (decoded(PAPER, query, signed=False).weights >= 0).all()
    assert (
        decoded(PAPER, with_noise(PAPER.encode(TRUTH[0], np.abs(weights)), 3)).weights >= 0
    ).all()


def test_a_fast_search_of_a_dozen_terms_in_noise_is_not_taken_as_complete():
    rng = np.random.default_rng(3)
    truth = random_terms(PAPER, 300, 12, rng)
    result = decoded(PAPER, PAPER.encode(truth) + rng.normal(size=(300, PAPER.dim)))
    assert (result.counts >= 12).mean() > 0.99
