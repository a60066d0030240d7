"""Regression tests: ordinary inputs on which a decoder easily loses terms or trusts false ones."""

import itertools
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from tests.sw.handmade import (
    bipolar,
    decoded,
    drawn,
    levels,
    precision_and_recall,
    refused,
    weighted,
    wholly_right,
    with_noise,
)

import unbundle as ub
from unbundle.spec.standalone import FrameStatus


def assert_accurate(result, truth, min_accuracy=0.98):
    precision, recall = precision_and_recall(result, truth)
    assert precision >= min_accuracy
    assert recall >= min_accuracy


def draw_records(books, query_count, field_count):
    """Each of the first `field_count` codewords of factor 0, bound to a random one of factor 1."""
    terms = np.random.default_rng(3).integers(books.sizes[1], size=(query_count, field_count, 2))
    terms[..., 0] = np.arange(field_count)
    return terms


def count_trusted_correct_replies(books, frames, truth):
    replies = ub.Standalone(books).decode(np.rint(frames))
    return sum(
        reply.status != FrameStatus.UNRELIABLE and sorted(map(list, reply.terms)) == sorted(terms)
        for reply, terms in zip(replies, truth.tolist(), strict=True)
    )


@pytest.mark.parametrize("decimals", [5, 7])
def test_a_rounded_histogram_keeps_its_lightest_terms(decimals):
    books = ub.Codebooks.random((20, 24), 1536, seed=31)
    truth = drawn(books, 3, 90)
    queries = weighted(books, truth, np.ceil(24 / np.arange(1, 91)))
    queries /= np.linalg.norm(queries, axis=1)[:, None]
    assert wholly_right(decoded(books, np.round(queries, decimals)), truth).all()


@pytest.mark.parametrize("dominant_weight", [15, 300, 3000])
def test_a_dominant_term_does_not_hide_the_others_in_noise(dominant_weight):
    books = ub.Codebooks.random((90, 120), 320, seed=32)
    truth = drawn(books, 30, 11)
    queries = with_noise(weighted(books, truth, [dominant_weight] + [1] * 10), 1)
    assert_accurate(decoded(books, queries), truth)


@pytest.mark.parametrize("sigma", [0, 0.5])
@pytest.mark.parametrize("weights", [(2, 1, -1, -1), (-1, -1)])
def test_negative_terms_are_returned_by_default(weights, sigma):
    books = ub.Codebooks.random((40, 25), 768, seed=33)
    truth = drawn(books, 20, len(weights))
    result = decoded(books, with_noise(weighted(books, truth, weights), sigma))
    assert_accurate(result, truth, 0.97)
    assert result.weights.sum(axis=1).mean() == pytest.approx(sum(weights), abs=0.05)


@pytest.mark.parametrize("outlier", [-9999, 65_535])
def test_an_outlier_element_hides_no_term(outlier):
    books = ub.Codebooks.random((24, 36), 4000, seed=34)
    truth = drawn(books, 6, 4)
    queries = books.encode(truth)
    queries[np.arange(6), 700 * np.arange(6)] = outlier
    result = decoded(books, queries)
    assert wholly_right(result, truth).all()
    assert "exact" not in result.status


def test_a_sequence_that_holds_a_quarter_of_the_products_is_recovered():
    books = ub.Codebooks.random((150, 4), 384, seed=35)
    truth = draw_records(books, 4, 150)
    assert wholly_right(decoded(books, books.encode(truth)), truth).all()


@pytest.mark.parametrize(
    ("sizes", "dim", "term_count"),
    [((3, 4, 3, 2, 3, 4, 3), 768, 1), ((5, 5), 36, 3)],
    ids=["many_factors", "small_dimension"],
)
def test_hrr_is_decoded_where_signs_lose_the_signal(sizes, dim, term_count):
    books = ub.Codebooks.random(sizes, dim, seed=36, model="hrr")
    truth = drawn(books, 30, term_count)
    assert_accurate(decoded(books, books.encode(truth)), truth)


def test_a_codeword_that_is_a_sum_of_others_is_returned_as_one_term():
    basis, roles = ub.Codebooks.random((4, 6), 384, seed=37, model="fhrr")
    pair_sums = [a + b for a, b in itertools.combinations(basis, 2)]
    books = ub.Codebooks([np.vstack([basis, pair_sums, basis.sum(axis=0)]), roles])
    truth = np.array(list(np.ndindex(books.sizes)))[:, None]
    result = decoded(books, books.encode(truth))
    assert wholly_right(result, truth).all()
    assert (result.status == "exact").all()


def test_the_mean_of_nonnegative_noise_adds_no_terms_to_a_block_code():
    books = ub.Codebooks.random((24, 20), 576, seed=38, model="blocks")
    truth = drawn(books, 20, 2)
    result = decoded(
        books, books.encode(truth) + np.random.default_rng(38).uniform(0, 0.16, (20, 576))
    )
    assert_accurate(result, truth, 0.97)
    assert result.offsets == pytest.approx(0.08, abs=0.01)


def test_a_tensor_product_with_a_filler_outside_the_codebook_is_not_trusted():
    books = ub.Codebooks.random((80, 6), 24, seed=39, model="tensor")
    fillers = np.random.default_rng(139).normal(size=(12, 24))
    result = decoded(books, np.kron(fillers, books[1][4]))
    assert ((result.status == "unreliable") | result.ambiguous).all()


def test_an_incomplete_answer_to_complex_weights_is_not_trusted():
    books = ub.Codebooks.random((6, 200), 320, seed=40, model="fhrr")
    truth = draw_records(books, 200, 5)
    weights = np.exp(1j * np.random.default_rng(140).uniform(-np.pi, np.pi, (200, 5, 1)))
    result = decoded(books, (weights * books.products(truth)).sum(axis=1))
    is_incorrect = ~wholly_right(result, truth)
    assert is_incorrect.mean() > 0.3
    assert (is_incorrect & (result.status != "unreliable")).mean() < 0.04


def test_an_incomplete_search_of_a_large_space_is_not_trusted():
    books = ub.Codebooks.random((200,) * 4, 1024, seed=41)
    truth = drawn(books, 10, 3)
    with ub.Decoder(books) as decoder:
        # This limits estimated work, not time, so the search always ends at the same round.
        decoder.tuning = decoder.tuning._replace(attempt_seconds=0.04)
        result = decoder.decode(with_noise(books.encode(truth), 3.5))
    is_incorrect = ~wholly_right(result, truth)
    assert (is_incorrect & (result.scores[:, 0] > 7)).any(), "no answer is partial"
    assert (result.status[is_incorrect] == "unreliable").all()


@pytest.mark.parametrize("coarse_dtype", [np.float16, np.float32])
def test_each_row_of_a_list_keeps_the_precision_of_its_own_dtype(coarse_dtype):
    books = ub.Codebooks.random((50, 60), 320, seed=42)
    fine = books.encode([(7, 9), (30, 2)], [1, 1e-9])
    coarse = books.encode([(11, 12), (0, 59)], [0.7, 0.3]).astype(coarse_dtype)
    result = decoded(books, [fine, coarse])
    assert result.terms == [[(7, 9), (30, 2)], [(11, 12), (0, 59)]]
    assert (result.status == "exact").all()


def test_a_timeout_interrupts_the_hosts_search_of_a_level_code(monkeypatch):
    books = ub.Codebooks([bipolar(60, 2048, seed=43), levels(50, 2048, seed=143)])
    query = books.encode(draw_records(books, 1, 60))[0]
    # Each step of the host takes 1,000 s by this clock, and the core's real time is negligible.
    clock = itertools.count(step=1000)
    monkeypatch.setattr(
        "unbundle.estimation.estimator.time", SimpleNamespace(monotonic=clock.__next__)
    )
    assert decoded(books, query, timeout=1e9).status == "exact"
    interrupted = decoded(books, query, timeout=1500)
    assert interrupted.status == "unreliable" and interrupted.counts > 0


def test_tensor_product_codebooks_are_not_tiled_in_memory():
    rng = np.random.default_rng(44)
    fillers, roles = rng.normal(size=(4000, 96)), rng.normal(size=(6, 160))
    query = np.kron(fillers[1100], roles[5])
    decoded(ub.Codebooks([fillers[:9], roles], model="tensor"), query)  # Loads the compiled code.
    tracemalloc.start()
    try:
        with ub.Decoder(ub.Codebooks([fillers, roles], model="tensor")) as decoder:
            _, setup_bytes = tracemalloc.get_traced_memory()
            result = decoder.decode(query)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.terms == [(1100, 5)]
    tiled_element_count = len(fillers) * len(query)
    assert setup_bytes < tiled_element_count, "enough for tiled int8 signs"
    assert peak_bytes < 4 * tiled_element_count, "enough for tiled float32 codewords"


@pytest.mark.parametrize(("first", "second"), [("KIND", "Kind"), ("caf\xe9", "cafe\u0301")])
def test_two_spellings_of_a_factor_name_are_refused(tmp_path, first, second):
    keys = [("size", "small"), ("size", "large"), (first, "cat"), (second, "dog")]
    rows = [[*key, *map(str, row)] for key, row in zip(keys, bipolar(4, 48), strict=True)]
    path = tmp_path / "books.csv"
    path.write_text("\n".join(map(",".join, rows)), encoding="utf-8")
    with refused(f"'{first}' and '{second}' differ only in letter case"):
        ub.Codebooks.load(path)


def test_the_standalone_core_trusts_terms_of_unequal_weights():
    books = ub.Codebooks.random((12, 9), 768, seed=45)
    truth = drawn(books, 20, 10)
    frames = with_noise(weighted(books, truth, [12, 12, 12, 8, 8, 8, 4, 4, 4, 4]), 2)
    assert count_trusted_correct_replies(books, frames, truth) >= 19


@pytest.mark.parametrize("dim", [512, 768])
def test_the_standalone_core_finds_the_exact_level_in_a_clean_frame(dim):
    books = ub.Codebooks([bipolar(6, dim, seed=46), levels(24, dim, seed=146)])
    truth = drawn(books, 20, 1)
    assert count_trusted_correct_replies(books, 30 * books.encode(truth), truth) >= 19


def test_a_product_of_real_codewords_is_not_fitted_to_an_impulse():
    rng = np.random.default_rng(47)
    books = ub.Codebooks([rng.normal(size=(size, 120)) for size in (25, 30)], model="map")
    truth = drawn(books, 100, 1)
    queries = books.encode(truth) + 0.2 * rng.standard_t(2.5, (100, 120))
    assert wholly_right(decoded(books, queries), truth).mean() >= 0.95


def test_a_term_with_an_imaginary_weight_makes_the_answer_unreliable():
    books = ub.Codebooks.random((12, 80), 256, seed=48, model="fhrr")
    truth = drawn(books, 20, 3)
    result = decoded(books, books.encode(truth[:, :2]) + 1j * books.encode(truth[:, 2:]))
    assert (result.status == "unreliable").all()
