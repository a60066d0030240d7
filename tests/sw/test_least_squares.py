"""Atoms, least squares and stepwise regression, against dense linear algebra."""

import itertools

import numpy as np
import pytest
from tests.sw.handmade import bipolar, decoded, drawn, levels, weighted, wholly_right, with_noise

import unbundle as ub
from unbundle.estimation.dictionary import (
    build_atoms,
    build_dictionary,
    compute_gram,
    correlate,
    subtract_atoms,
)
from unbundle.estimation.estimator import CodebookTables, Estimator
from unbundle.estimation.least_squares import (
    add_atom,
    compute_correlation,
    compute_loss,
    create_fit,
    rebase_fit,
    remove_member,
    restore_signs,
)
from unbundle.estimation.update import Candidates
from unbundle.search.attempts import Base
from unbundle.search.options import UNKNOWN, Options, Selection
from unbundle.search.problem import Problem
from unbundle.search.statistics import get_max_terms
from unbundle.spec.shape import Shape
from unbundle.support.jit import jit_entry_point
from unbundle.vsa.precision import get_precisions

RNG = np.random.default_rng(50)
# No dimension of the bipolar codebooks is a multiple of the 64 bits in a word.
BOOKS = {
    "bipolar": ub.Codebooks.random((9, 7, 5), 203, seed=51),
    "levels": ub.Codebooks([bipolar(8, 650, seed=52), levels(40, 650, seed=53)]),
    "real": ub.Codebooks([RNG.normal(size=(size, 1100)) for size in (20, 15, 3)], model="map"),
    "fhrr": ub.Codebooks.random((40, 30, 3), 150, seed=54, model="fhrr"),
    "hrr_even": ub.Codebooks.random((12, 10), 200, seed=55, model="hrr"),
    "hrr_odd": ub.Codebooks.random((12, 10), 201, seed=56, model="hrr"),
    "blocks": ub.Codebooks.random((12, 10), 256, seed=57, model="blocks"),
    "tensor": ub.Codebooks([RNG.normal(size=(4, dim)) for dim in (5, 8, 6)], model="tensor"),
}
INDEPENDENT_MODELS = [name for name in BOOKS if name != "levels"]


@jit_entry_point
def apply_dictionary(dictionary, terms, vector, weights):
    """The bit operations exist only in compiled code."""
    atoms = build_atoms(dictionary, terms)
    residual = subtract_atoms(dictionary, vector, atoms, weights)
    return compute_gram(dictionary, atoms), correlate(dictionary, atoms, vector), residual


def to_real(vectors):
    return np.concatenate([vectors.real, vectors.imag], axis=-1) * 1.0


def solve_least_squares(atoms, query):
    """Return the weights and the residual."""
    weights = np.linalg.lstsq(to_real(atoms).T, to_real(query))[0]
    return weights, query - weights @ atoms


def create_full_fit(atoms, query):
    fit = create_fit(atoms @ atoms.T, atoms @ query, query @ query)
    for atom in range(len(atoms)):
        add_atom(fit, atom, 0.0, 0.0)
    return fit


def get_members(fit):
    return fit.members[: fit.size[0]].tolist()


def assert_matches_lstsq(fit, atoms, query):
    members, expected = get_members(fit), np.zeros(len(atoms))
    expected[members], residual = solve_least_squares(atoms[members], query)
    assert fit.base + fit.deltas == pytest.approx(expected, abs=1e-9)
    assert fit.residual_power[0] == pytest.approx(residual @ residual)
    correlations = [compute_correlation(fit, atom) for atom in range(len(atoms))]
    assert correlations == pytest.approx(atoms @ residual, abs=1e-9)
    inverse = np.linalg.inv(atoms[members] @ atoms[members].T)
    assert fit.inverse[: len(members), : len(members)] == pytest.approx(inverse, abs=1e-9)


def draw_regression(seed, atom_count=7):
    """Return correlated atoms and a query."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(atom_count, 30)) + rng.normal(size=30), rng.normal(size=30)


def fit_candidates(books, query, *pools, signs=1.0, **options):
    """Fit each pool of terms together with the answer to the previous ones."""
    problem = Problem(Shape.default(books.sizes, books.core_dim), Options(**options))
    inputs = query[None], get_precisions(query, 1), np.full(1, UNKNOWN), None
    estimator = Estimator(CodebookTables(books), problem, Selection(), *inputs, threads=1)
    for pool in pools:
        candidates = Candidates(np.array([pool]), np.ones((1, len(pool))) * signs)
        estimator.update(np.arange(1), candidates, Base.ANSWER)
    return estimator.build_result(0)[0]


def to_tuples(terms):
    return [tuple(term) for term in terms.tolist()]


@pytest.mark.parametrize("term_count", [0, 1, 3, 7])
@pytest.mark.parametrize("name", BOOKS)
def test_atoms_have_the_geometry_of_the_products(name, term_count):
    books, rng = BOOKS[name], np.random.default_rng(term_count)
    terms = rng.integers(books.sizes, size=(term_count, len(books)))
    if name == "levels":  # Similar consecutive atoms are correlated by their difference.
        terms[:, 0], terms[:, 1] = 2, np.arange(term_count)
    vectors = np.vstack([books.products(terms), np.ones(books.dim)])
    query, weights = rng.normal(size=books.dim), rng.normal(size=term_count + 1)
    to_coordinates = books.embedding.compute_coordinates if books.embedding else np.array
    gram, correlations, residual = apply_dictionary(
        build_dictionary(books), terms, to_coordinates(query), weights
    )
    scale = np.sum(to_coordinates(query) ** 2) / (query @ query)
    assert gram / scale == pytest.approx(to_real(vectors) @ to_real(vectors).T, abs=1e-9)
    assert correlations / scale == pytest.approx(vectors.real @ query, abs=1e-9)
    assert residual == pytest.approx(to_coordinates(query - weights @ vectors), abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_fit_equals_lstsq_after_every_addition_and_removal(seed):
    atoms, query = draw_regression(seed)
    fit = create_fit(atoms @ atoms.T, atoms @ query, query @ query)
    expected_members = set()
    for atom in np.random.default_rng(seed).integers(len(atoms), size=40).tolist():
        if atom in expected_members:
            remove_member(fit, get_members(fit).index(atom))
        else:
            assert add_atom(fit, atom, 0.0, 0.0)
        expected_members ^= {atom}
        assert sorted(get_members(fit)) == sorted(expected_members)
        assert_matches_lstsq(fit, atoms, query)


def test_the_loss_of_a_member_is_the_power_that_its_removal_adds():
    atoms, query = draw_regression(3)
    fit = create_full_fit(atoms, query)
    for slot, atom in enumerate(get_members(fit)):
        _, residual = solve_least_squares(np.delete(atoms, atom, axis=0), query)
        assert fit.residual_power[0] + compute_loss(fit, slot) == pytest.approx(residual @ residual)


def test_a_dependent_atom_is_added_only_after_a_member_of_its_span_is_removed():
    atoms, query = draw_regression(4, atom_count=6)
    atoms[3], atoms[4], atoms[5] = atoms[0] - 2 * atoms[1], -atoms[2], 0
    fit = create_full_fit(atoms, query)
    assert get_members(fit) == [0, 1, 2]
    remove_member(fit, 0)
    assert add_atom(fit, 3, 0.0, 0.0)
    assert_matches_lstsq(fit, atoms, query)


def test_an_atom_needs_its_sign_and_more_than_min_gain():
    atoms, query = draw_regression(5, atom_count=3)
    fit = create_full_fit(atoms, query)
    weight, gain = fit.deltas[2], compute_loss(fit, 2)
    remove_member(fit, 2)
    assert not add_atom(fit, 2, -np.sign(weight), 0.0)
    assert not add_atom(fit, 2, np.sign(weight), 1.01 * gain)
    assert_matches_lstsq(fit, atoms, query)
    assert add_atom(fit, 2, np.sign(weight), 0.99 * gain)


@pytest.mark.parametrize("seed", range(6))
def test_restoring_signs_converges_to_the_best_fit_with_those_signs(seed):
    atoms, _ = draw_regression(seed, atom_count=6)
    signs = np.array([1.0, 1, 1, 1, -1, -1])
    query = np.random.default_rng([seed, 1]).normal(0.5, 1, 6) @ atoms
    fit = create_fit(atoms @ atoms.T, atoms @ query, query @ query)
    for atom in list(range(6)) * 6:
        if atom not in get_members(fit) and add_atom(fit, atom, signs[atom], 1e-9):
            restore_signs(fit, signs)
            assert (fit.deltas * signs >= 0).all()
    feasible_powers = []
    for mask in map(np.array, itertools.product([False, True], repeat=6)):
        weights, residual = solve_least_squares(atoms[mask], query)
        if (weights * signs[mask] > 0).all():
            feasible_powers.append(residual @ residual)
    assert fit.residual_power[0] == pytest.approx(min(feasible_powers), abs=1e-9)


def test_rebasing_corrects_inexact_weights():
    atoms, query = draw_regression(6)
    fit = create_full_fit(atoms, query)
    base = fit.deltas.round(1)
    residual = query - base @ atoms
    rebase_fit(fit, base, atoms @ residual, residual @ residual)
    assert_matches_lstsq(fit, atoms, query)
    remove_member(fit, int(np.abs(base).argmax()))
    assert_matches_lstsq(fit, atoms, query)


@pytest.mark.bounds_checked
@pytest.mark.parametrize("offset", [0, 2])
@pytest.mark.parametrize("name", INDEPENDENT_MODELS)
def test_stepwise_regression_drops_false_candidates_and_equals_lstsq(name, offset):
    books = BOOKS[name]
    pool = drawn(books, 1, 12)[0]
    truth = pool[[9, 2, 5]]
    clean = books.encode(truth, [3.0, 2.5, 2.0])
    query = with_noise(clean + offset * clean.std(), 0.05 * clean.std())
    result = fit_candidates(books, query, pool)
    assert result.terms == to_tuples(truth)
    vectors = np.vstack([books.products(truth), np.ones((int(offset > 0), books.dim))])
    expected, _ = solve_least_squares(vectors, query)
    assert result.weights == pytest.approx(expected[:3], rel=1e-9)
    assert result.offsets == pytest.approx(expected[3] if offset else 0, rel=1e-9)


@pytest.mark.parametrize("name", BOOKS)
def test_a_repeated_candidate_is_fitted_once(name):
    truth = drawn(BOOKS[name], 1, 2)[0]
    query = BOOKS[name].encode(truth, [2.0, 0.5])
    result = fit_candidates(BOOKS[name], query, truth[[0, 1, 1, 0, 0]])
    assert (result.status, result.terms) == ("exact", to_tuples(truth))
    assert result.weights == pytest.approx([2, 0.5])


def test_a_term_is_removed_once_a_later_candidate_explains_it():
    books = BOOKS["levels"]
    query = books.encode([(3, 30)])
    assert fit_candidates(books, query, [(3, 25)]).terms == [(3, 25)]
    result = fit_candidates(books, query, [(3, 25)], [(3, 30)])
    assert (result.status, result.terms) == ("exact", [(3, 30)])


def test_a_candidate_keeps_its_proposed_sign_unless_signed_is_true():
    books = BOOKS["bipolar"]
    truth = drawn(books, 1, 2)[0]
    query = books.encode(truth, [3, -1])
    assert fit_candidates(books, query, truth).terms == to_tuples(truth[:1])
    assert fit_candidates(books, query, truth, signs=[1, -1]).weights == pytest.approx([3, -1])
    assert fit_candidates(books, query, truth, signed=True).weights == pytest.approx([3, -1])


def test_iterative_refinement_resolves_weights_twelve_decades_apart():
    books, weights = BOOKS["bipolar"], [1, 1e-4, 1e-8, 1e-12]
    pool = drawn(books, 1, 10)[0]
    result = fit_candidates(books, books.encode(pool[:4], weights), pool)
    assert (result.status, result.terms) == ("exact", to_tuples(pool[:4]))
    assert result.weights == pytest.approx(weights, rel=1e-3, abs=0)


@pytest.mark.bounds_checked
@pytest.mark.parametrize("name", BOOKS)
def test_the_last_product_is_decoded_beside_a_query_without_terms(name):
    books = BOOKS[name]
    truth = np.array([[np.subtract(books.sizes, 1), [0] * len(books)]])
    queries = np.vstack([weighted(books, truth, [2.0, 1.5]), np.zeros(books.dim)])
    result = decoded(books, queries)
    assert wholly_right(result[:1], truth).all()
    assert result.counts.tolist() == [2, 0]
    assert (result.status == "exact").all()


@pytest.mark.bounds_checked
def test_an_answer_is_limited_to_the_largest_support():
    books = ub.Codebooks.random((12, 12), 40, seed=58)
    queries = with_noise(books.encode(drawn(books, 4, 60)), 1)
    result = decoded(books, queries, terms=60, signed=True)
    assert result.counts.max() == get_max_terms(40)
    assert (result.status == "unreliable").all()
