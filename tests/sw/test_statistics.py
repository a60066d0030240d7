"""The statistics of chance, against closed forms, enumeration and simulation."""

import itertools
import math

import numpy as np
import pytest

from unbundle.search import statistics
from unbundle.spec.shape import MAX_TERMS


def compute_tail_probability(z):
    return math.erfc(z / math.sqrt(2)) / 2


@pytest.mark.parametrize("probability", [0.5, 0.025, 1e-6, 1e-40])
def test_the_tail_z_inverts_the_normal_tail(probability):
    z = statistics.compute_tail_z(probability)
    assert compute_tail_probability(z) == pytest.approx(probability, rel=1e-9, abs=0)


@pytest.mark.parametrize("probability", [0.6, 1, 40])
def test_the_tail_z_is_zero_above_one_half(probability):
    assert statistics.compute_tail_z(probability) == 0


def test_the_rms_ratio_is_that_of_gaussian_noise():
    noise = np.random.default_rng(0).normal(size=400_000)
    ratio = noise.std() / np.abs(noise).mean()
    assert ratio == pytest.approx(statistics.RMS_PER_MEAN_MAGNITUDE, rel=0.003)


@pytest.mark.parametrize("term_count", [2, 30])
def test_about_term_count_products_exceed_the_chance_z(term_count):
    scores = np.random.default_rng(1).normal(size=(200, 3000))
    counts = (scores > statistics.compute_chance_z(3000, term_count)).sum(axis=1)
    assert term_count / 2 < counts.mean() < term_count


@pytest.mark.parametrize(("product_count", "term_count"), [(1, 1), (4, 100), (10**30, 1)])
def test_the_chance_z_is_positive_and_finite(product_count, term_count):
    assert 0 < statistics.compute_chance_z(product_count, term_count) < 12


@pytest.mark.parametrize(("product_count", "term_count"), [(500, 1), (12_100, 20), (10**20, 3)])
def test_the_detection_z_gives_the_false_term_rate(product_count, term_count):
    z = statistics.compute_detection_z(product_count, term_count, 0.01)
    assert product_count * compute_tail_probability(z) == pytest.approx(0.01 * term_count)


def test_the_detection_z_has_a_lower_bound():
    assert statistics.compute_detection_z(4, 4, 0.3) == statistics.MIN_DETECTION_Z


def test_the_threshold_table_gives_the_false_term_rate_for_each_count():
    thresholds = statistics.tabulate_thresholds(5000, 6, 0.1)
    false_counts = [5000 * compute_tail_probability(z) for z in thresholds]
    assert false_counts == pytest.approx([0.1, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6])


@pytest.mark.parametrize("product_count", [1, 10, 11, 12_100, 10**25])
def test_the_support_table_holds_log_binomials_up_to_their_maximum(product_count):
    counts = [min(count, product_count // 2) for count in range(13)]
    expected = [math.log(math.comb(product_count, count)) for count in counts]
    assert statistics.tabulate_log_supports(product_count, 12) == pytest.approx(expected)


@pytest.mark.parametrize(("product_count", "term_count"), [(100, 10), (12_100, 30), (10**9, 4)])
def test_the_information_rate_is_within_one_nat_per_term_of_the_entropy(product_count, term_count):
    nats = 256 * statistics.compute_information_rate(256, product_count, term_count)
    assert 0 < math.log(math.comb(product_count, term_count)) - nats < term_count


@pytest.mark.parametrize(("dim", "product_count"), [(256, 12_100), (1000, 3000), (4096, 10**24)])
def test_the_capacity_is_the_last_count_within_the_rate(dim, product_count):
    capacity = statistics.estimate_capacity(dim, product_count, 0.75)
    assert statistics.compute_information_rate(dim, product_count, capacity) <= 0.75
    assert statistics.compute_information_rate(dim, product_count, capacity + 1) > 0.75


def test_the_capacity_is_between_one_and_the_product_count():
    assert statistics.estimate_capacity(16, 10**12, 0.75) == 1
    assert statistics.estimate_capacity(4096, 12, 0.75) == 12


@pytest.mark.parametrize("term_count", range(1, 10))
def test_the_sign_correlation_equals_an_enumeration(term_count):
    signs = np.array(list(itertools.product([-1, 1], repeat=term_count)))
    expected = (signs[:, 0] * np.sign(signs.sum(axis=1))).mean()
    assert statistics.compute_sign_correlation(term_count) == pytest.approx(expected)


def test_the_sign_correlation_of_many_terms_does_not_overflow():
    expected = math.sqrt(2 / (math.pi * 3000))
    assert statistics.compute_sign_correlation(3000) == pytest.approx(expected, rel=1e-3)


def test_the_evidence_separates_a_term_from_the_best_fit_to_noise():
    rng = np.random.default_rng(2)
    atoms, noise = rng.choice([-1.0, 1.0], (500, 128)), rng.normal(size=(200, 128))

    def compute_best_evidence(query):
        power = query @ query
        residual_power = power - np.max((atoms @ query) ** 2) / 128
        return statistics.compute_evidence(128, 1, power / residual_power, math.log(500))

    chance = np.array([compute_best_evidence(query) for query in noise])
    assert abs(np.median(chance)) < 2 and chance.max() < 7
    assert min(compute_best_evidence(query) for query in noise + atoms[:200]) > 10


@pytest.mark.parametrize("evidence", [0, 10, 300])
def test_the_max_residual_ratio_inverts_the_evidence(evidence):
    ratio = statistics.compute_max_residual_ratio(256, 12, evidence, 90.0)
    assert statistics.compute_evidence(256, 12, ratio**-2, 90.0) == pytest.approx(evidence)


def test_the_largest_support_leaves_degrees_of_freedom_for_the_noise():
    assert statistics.get_max_terms(64) == 48
    assert statistics.get_max_terms(100 * MAX_TERMS) == MAX_TERMS
