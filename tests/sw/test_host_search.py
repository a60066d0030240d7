"""The host's proposers and repairs, against brute force in NumPy."""

import itertools

import numpy as np
import pytest
from tests.sw.handmade import bipolar, decoded, drawn, levels, weighted, wholly_right, with_noise

import unbundle as ub
from unbundle.bench.trials import are_true
from unbundle.estimation.direct import choose_split
from unbundle.estimation.estimator import CodebookTables, Estimator
from unbundle.estimation.one_bit import minimize_contradiction
from unbundle.estimation.outliers import zero_outliers
from unbundle.estimation.update import Candidates
from unbundle.search.attempts import Base, Polarity
from unbundle.search.options import UNKNOWN, Options, Selection
from unbundle.search.problem import Problem
from unbundle.spec.shape import Shape
from unbundle.vsa.precision import get_precisions

RNG = np.random.default_rng(60)
BOOKS = {
    "bipolar": ub.Codebooks.random((9, 4, 6), 203, seed=61),
    "real": ub.Codebooks(
        [RNG.normal(size=(size, 300)) * RNG.uniform(0.8, 1.2, (size, 1)) for size in (15, 12)],
        model="map",
    ),
    "fhrr": ub.Codebooks.random((9, 4, 6), 150, seed=62, model="fhrr"),
    "hrr": ub.Codebooks.random((15, 12), 256, seed=63, model="hrr"),
    "blocks": ub.Codebooks.random((15, 12), 400, seed=64, model="blocks"),
    "tensor": ub.Codebooks([RNG.normal(size=(9, 30)), RNG.normal(size=(6, 20))], model="tensor"),
}
LEVELS = ub.Codebooks([bipolar(5, 1000, seed=65), levels(30, 1000, seed=66)])
MANY_FACTORS = ub.Codebooks.random((6,) * 6, 1024, seed=67, model="fhrr")


def create_estimator(books, queries, term_count=UNKNOWN, seconds=None, **options):
    problem = Problem(Shape.default(books.sizes, books.core_dim), Options(**options))
    inputs = queries, get_precisions(queries, len(queries)), np.full(len(queries), term_count)
    return Estimator(CodebookTables(books), problem, Selection(), *inputs, seconds, threads=1)


def fit_terms(estimator, terms):
    candidates = Candidates(np.array(terms), np.ones(np.shape(terms)[:2]))
    estimator.update(np.arange(len(terms)), candidates, Base.NONE)


def get_scores(candidates, row=0):
    """Map each of a row's candidates to its score, without the padding."""
    pairs = zip(candidates.terms[row].tolist(), candidates.scores[row].tolist(), strict=True)
    return {tuple(term): score for term, score in pairs if score}


def compute_cosines(books, query):
    """Of every product with the query, in an array of shape `books.sizes`."""
    products = books.products(np.moveaxis(np.indices(books.sizes), 0, -1)) * 1.0
    norms = np.linalg.norm(products, axis=-1) * np.linalg.norm(query)
    return (products.conj() @ query).real / norms


def get_strongest(candidates):
    slots = np.abs(candidates.scores).argmax(axis=1)
    rows = np.arange(len(slots))
    return candidates.terms[rows, slots], candidates.scores[rows, slots]


@pytest.mark.parametrize("uses_probes", [False, True])
@pytest.mark.parametrize("name", BOOKS)
def test_direct_scores_equal_a_matrix_product(name, uses_probes, monkeypatch):
    books = BOOKS[name]
    if uses_probes:
        monkeypatch.setattr("unbundle.estimation.direct.MAX_TABLE_SIZE", 0)
        assert len(choose_split(books).table_factors) == 1
    else:
        monkeypatch.setattr("unbundle.estimation.direct.PROBE_COST", 10**9)
        assert not choose_split(books).probe_factors
    truth = drawn(books, 3, 3)
    queries = weighted(books, truth, [1.2, 1.1, 1.0])
    candidates = create_estimator(books, queries).propose_directly(np.arange(3), Polarity.POSITIVE)
    degrees_of_freedom = books.dim * (2 if name == "fhrr" else 1)
    for row, query in enumerate(queries):
        expected = compute_cosines(books, query) * np.sqrt(degrees_of_freedom)
        scores = get_scores(candidates, row)
        assert scores == pytest.approx({term: expected[term] for term in scores}, rel=1e-4)
        # No product with a higher score than a candidate is left out.
        assert (expected > min(scores.values()) + 1e-3).sum() < len(scores)
        assert set(scores) >= set(map(tuple, truth[row].tolist()))


@pytest.mark.parametrize(
    ("signed", "polarity", "is_proposed"),
    [
        (None, Polarity.BOTH, True),
        (None, Polarity.POSITIVE, False),
        (False, Polarity.BOTH, False),
        (True, Polarity.BOTH, True),
    ],
)
def test_direct_scoring_proposes_a_negative_term_only_if_allowed(signed, polarity, is_proposed):
    books = BOOKS["bipolar"]
    queries = books.encode([[(8, 3, 5), (1, 2, 0)]], [[-2.0, 1.0]])
    estimator = create_estimator(books, queries, signed=signed)
    scores = get_scores(estimator.propose_directly(np.arange(1), polarity))
    assert scores[1, 2, 0] > 0
    assert (scores.get((8, 3, 5), 0) < 0) == is_proposed


def test_direct_scoring_searches_the_residual_of_the_fit():
    books = BOOKS["bipolar"]
    estimator = create_estimator(books, books.encode([[(8, 3, 5), (1, 2, 0)]], [[500.0, 1.0]]))
    fit_terms(estimator, [[(8, 3, 5)]])
    scores = get_scores(estimator.propose_directly(np.arange(1), Polarity.BOTH))
    assert max(scores, key=scores.get) == (1, 2, 0)
    assert (8, 3, 5) not in scores


def test_direct_scoring_admits_few_candidates_for_noise():
    books = BOOKS["bipolar"]
    estimator = create_estimator(books, with_noise(np.zeros((100, books.dim)), 1))
    candidates = estimator.propose_directly(np.arange(100), Polarity.BOTH)
    assert np.count_nonzero(candidates.scores) < 300


@pytest.mark.parametrize("weight", [0.01, -3.0])
def test_a_resonator_finds_a_product_of_many_factors_with_its_sign(weight):
    truth = drawn(MANY_FACTORS, 3, 1)
    estimator = create_estimator(MANY_FACTORS, weighted(MANY_FACTORS, truth, weight))
    terms, scores = get_strongest(estimator.propose_by_resonators(np.arange(3), 1 / 12))
    assert np.array_equal(terms, truth[:, 0])
    assert scores == pytest.approx(np.sign(weight) * np.sqrt(2 * MANY_FACTORS.dim), rel=1e-4)


def test_resonator_scores_are_correlations_with_the_phases_of_the_query():
    queries = weighted(MANY_FACTORS, drawn(MANY_FACTORS, 1, 2), [2.0, 1.0])
    estimator = create_estimator(MANY_FACTORS, queries)
    candidates = estimator.propose_by_resonators(np.arange(1), 1 / 12)
    correlations = MANY_FACTORS.products(candidates.terms[0]).conj() @ np.sign(queries[0])
    expected = correlations.real / np.sqrt(MANY_FACTORS.dim / 2)
    assert candidates.scores[0] == pytest.approx(expected, abs=1e-3)
    assert expected.max() > 10


def test_a_resonator_stops_at_its_deadline():
    truth = drawn(MANY_FACTORS, 4, 1)
    queries = MANY_FACTORS.encode(truth)
    found_counts = []
    for seconds in np.full(4, 1e6), np.full(4, -1.0):
        estimator = create_estimator(MANY_FACTORS, queries, seconds=seconds)
        candidates = estimator.propose_by_resonators(np.arange(4), 1 / 12)
        found_counts.append(are_true(candidates.terms, truth).any(axis=1).sum())
    assert found_counts[0] == 4 > found_counts[1]


@pytest.mark.bounds_checked
@pytest.mark.parametrize(("level", "start"), [(0, 6), (14, 10), (29, 22)])
def test_the_proposed_neighbors_hold_the_best_level(level, start):
    queries = with_noise(LEVELS.encode([[(4, level)]]), 0.5)
    estimator = create_estimator(LEVELS, queries)
    fit_terms(estimator, [[(4, start)]])
    scores = get_scores(estimator.propose_neighbors(np.arange(1)))
    assert compute_cosines(LEVELS, queries[0])[4].argmax() == level
    assert scores[4, level] > 0
    assert {field for field, _ in scores} == {4}, "factor 0 is not correlated"


def test_the_best_level_has_no_neighbor_to_propose():
    estimator = create_estimator(LEVELS, with_noise(LEVELS.encode([[(2, 14)]]), 0.1))
    fit_terms(estimator, [[(2, 14)]])
    assert not get_scores(estimator.propose_neighbors(np.arange(1)))


@pytest.mark.bounds_checked
def test_two_terms_with_swapped_levels_are_proposed_with_the_right_ones():
    books = ub.Codebooks([levels(20, 1000, seed=68), levels(20, 1000, seed=69)])
    estimator = create_estimator(books, books.encode([[(3, 8), (16, 13)]]))
    fit_terms(estimator, [[(3, 13), (16, 8)]])
    assert set(get_scores(estimator.propose_neighbors(np.arange(1)))) >= {(3, 8), (16, 13)}


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200, 1j])
def test_outliers_are_zeroed_and_other_rows_are_left_out(unit):
    queries = np.random.default_rng(0).normal(size=(5, 200)) * unit
    expected = queries[[1, 4]]
    expected[0, [0, 199]] = expected[1, 7] = 0
    queries[1, [0, 199]], queries[3:, 7] = -500 * unit, 90 * unit
    original = queries.copy()
    rows, cleaned = zero_outliers(queries, np.array([0, 1, 2, 4]), np.zeros(4, bool), 8.0)
    assert rows.tolist() == [1, 4]
    assert np.array_equal(cleaned, expected)
    assert np.array_equal(queries, original)


def test_a_trusted_row_keeps_an_outlier_that_holds_little_of_its_power():
    queries = bipolar(3, 1000).astype(np.int16)
    queries[:, 3] = 12, 12, -32768
    rows, _ = zero_outliers(queries, np.arange(3), np.array([False, True, True]), 8.0)
    assert rows.tolist() == [0, 2]


def test_the_nonzero_elements_of_a_sparse_query_are_not_outliers():
    queries = np.array([np.arange(200) < count for count in (0, 1, 40, 100)], float)
    rows, cleaned = zero_outliers(queries, np.arange(4), np.zeros(4, bool), 8.0)
    assert len(rows) == len(cleaned) == 0


@pytest.mark.parametrize("flip_count", [0, 9])
@pytest.mark.parametrize("seed", range(3))
def test_exchanges_reach_the_subset_with_the_least_contradiction(seed, flip_count):
    atoms = bipolar(7, 64, seed=seed).astype(np.int16)
    signs = np.sign(atoms[[0, 4, 6]].sum(axis=0, dtype=np.int16))
    signs[:flip_count] *= -1
    agreements, members = atoms * signs, np.arange(3)
    costs = {
        subset: np.maximum(0, -agreements[list(subset)].sum(axis=0)).sum()
        for subset in itertools.combinations(range(7), 3)
    }
    cost = minimize_contradiction(agreements, members)
    assert cost == costs[tuple(sorted(members))] == min(costs.values())


@pytest.mark.bounds_checked
def test_sign_consistency_replaces_a_false_term_and_rejects_a_flipped_sign():
    books = ub.Codebooks.random((20, 20), 333, seed=70)
    pool = np.repeat(drawn(books, 1, 9), 2, axis=0)
    truth = pool[:, :5]
    queries = np.sign(books.encode(truth))
    queries[1, 0] *= -1
    estimator = create_estimator(books, queries, term_count=5)
    fit_terms(estimator, np.concatenate([pool[:, :4], pool[:, 5:]], axis=1))
    assert (estimator.states["counts"][:, 0] >= 5).all()
    estimator.enforce_sign_consistency(np.arange(2), Candidates(pool, np.ones((2, 9))))
    assert estimator.states["is_consistent"].tolist() == [True, False]
    assert wholly_right(estimator.build_result(0), truth).all()


@pytest.mark.bounds_checked
@pytest.mark.parametrize("term_count", [None, 3])
def test_the_sign_of_a_sum_is_decoded(term_count):
    books = ub.Codebooks.random((20, 20), 333, seed=70)
    truth = drawn(books, 4, 3)
    assert wholly_right(decoded(books, np.sign(books.encode(truth)), term_count), truth).all()
