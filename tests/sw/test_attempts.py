"""The table of attempts, and the schedule, quantization and validation of an attempt."""

import itertools

import numpy as np
import pytest
from tests.sw.handmade import bipolar, drawn, levels, weighted, with_noise

import unbundle as ub
from unbundle.estimation.estimator import CodebookTables, Estimator
from unbundle.estimation.update import Candidates
from unbundle.estimation.validation import Coverage
from unbundle.search import attempts
from unbundle.search.attempts import Base, Polarity, Searcher, select_attempts
from unbundle.search.options import CORE_PROPOSERS, UNKNOWN, Options, Selection
from unbundle.search.problem import Problem, Search
from unbundle.search.quantization import MAX_LEVEL, compute_scales, quantize
from unbundle.search.schedule import Step, build_schedule, build_step, encode_steps
from unbundle.search.tuning import DEFAULT_TUNING
from unbundle.spec.settings import GAIN_SHIFT, ROUND_FIELDS, get_admit_shift, get_shrinkage_shift
from unbundle.spec.shape import UNIT, Shape
from unbundle.vsa.precision import get_precisions

BOOKS = {
    "bipolar": ub.Codebooks.random((40, 40), 512, seed=80),
    "levels": ub.Codebooks([bipolar(5, 512, seed=81), levels(10, 512, seed=82)]),
    "hrr": ub.Codebooks.random((5, 5), 128, seed=83, model="hrr"),
    "many_factors": ub.Codebooks.random((3,) * 6, 128, seed=84, model="fhrr"),
}
BIPOLAR = BOOKS["bipolar"]
DIRECT_COSTS = [2.0**exponent for exponent in (0, 19, 22, 25, 28, 30, 31, 80)]
CORE_ATTEMPTS = list(dict.fromkeys([attempts.UNIT, attempts.FAST, *attempts.LATER_ATTEMPTS]))


def get_searchers(name, direct_cost, **options):
    selected = select_attempts(BOOKS[name], Options(**options), DEFAULT_TUNING, direct_cost)
    return [attempt.searcher for attempt in selected]


def quantize_to_integers(vectors, epsilon=2.0**-52):
    """Return the integers that the core gets, and their grids."""
    vectors = np.array(vectors, float)
    own_levels, grids = quantize(vectors, np.full(len(vectors), epsilon), DEFAULT_TUNING)
    return grids["lowest"][:, None] + grids["stride"][:, None] * own_levels, grids


def validate_answer(query, terms, max_load, polarity=Polarity.BOTH, term_count=UNKNOWN):
    """Return the status of `terms`, and whether they are accepted, after a converged search."""
    problem, rows = Problem(Shape.default(BIPOLAR.sizes, BIPOLAR.dim)), np.arange(1)
    inputs = query[None], get_precisions(query, 1), np.full(1, term_count), None
    estimator = Estimator(CodebookTables(BIPOLAR), problem, Selection(), *inputs, threads=1)
    for _ in range(2):  # The second fit makes no progress, which marks the search as converged.
        estimator.update(rows, Candidates(terms[None], np.ones((1, len(terms)))), Base.NONE)
    estimator.validate(rows, Coverage.of_host_search(1, polarity, max_load))
    is_accepted = bool(estimator.states["is_done"][0])
    return estimator.build_result(0)[0].status, is_accepted


@pytest.mark.parametrize("name", ["bipolar", "levels"])
def test_the_core_searches_bipolar_codebooks_first(name):
    for direct_cost, signed in itertools.product(DIRECT_COSTS, [None, False, True]):
        assert get_searchers(name, direct_cost, signed=signed)[0] == Searcher.CORE


@pytest.mark.parametrize("name", BOOKS)
def test_the_direct_proposer_never_uses_the_core(name):
    for direct_cost in DIRECT_COSTS:
        assert set(get_searchers(name, direct_cost, proposer="direct")) == {Searcher.DIRECT}


@pytest.mark.parametrize("name", BOOKS)
def test_an_option_of_the_core_rules_out_the_hosts_searches(name):
    core_options = [{"proposer": proposer} for proposer in CORE_PROPOSERS]
    core_options += [{"method": "mixed"}, {"width": 8}, {"table": 16}, {"sampler": "magnitude"}]
    for direct_cost, options in itertools.product(DIRECT_COSTS, core_options):
        assert set(get_searchers(name, direct_cost, **options)) == {Searcher.CORE}


@pytest.mark.parametrize("name", BOOKS)
def test_a_space_above_max_direct_cost_is_never_scored_directly(name):
    assert Searcher.DIRECT not in get_searchers(name, 2 * DEFAULT_TUNING.max_direct_cost)


def test_other_models_move_from_the_host_to_the_core_as_the_space_grows():
    small, large = DEFAULT_TUNING.small_direct_cost, DEFAULT_TUNING.max_direct_cost
    assert get_searchers("hrr", small) == [Searcher.DIRECT]
    first, *_, last = get_searchers("hrr", large)
    assert (first, last) == (Searcher.CORE, Searcher.DIRECT)


def test_many_complex_factors_start_on_the_host_at_any_size():
    assert get_searchers("many_factors", DEFAULT_TUNING.max_direct_cost) == [Searcher.DIRECT]
    assert get_searchers("many_factors", 2.0**80)[0] == Searcher.RESONATOR


@pytest.mark.parametrize("name", ["bipolar", "hrr"])
def test_a_direct_decode_takes_no_cycles(name):
    with ub.Decoder(BOOKS[name]) as decoder:
        query = BOOKS[name].encode([(1, 2), (4, 0)], [2, 1])
        on_host, on_core = (decoder.decode(query, proposer=each) for each in ("direct", "sweep"))
    assert on_host.terms == on_core.terms == [(1, 2), (4, 0)]
    assert on_host.cycles == 0 < on_core.cycles


@pytest.mark.parametrize("stage_name", ["sharp", "steady", "annealing_end"])
def test_thresholds_grow_with_the_product_count_and_fall_with_the_sparsity(stage_name):
    stage, search = getattr(DEFAULT_TUNING, stage_name), Search(attempts.FAST)
    problems = [Problem(Shape.default((size, size), 1024)) for size in (30, 100, 300, 1000)]
    thresholds = np.array(
        [[build_step(own, search, stage, count)[:2] for count in (2, 50)] for own in problems]
    )
    assert (np.diff(thresholds, axis=0) > 0).all()
    assert (np.diff(thresholds, axis=1) <= 0).all()
    assert (thresholds[:, 1, 1] < thresholds[:, 0, 1]).all()


def test_chance_candidates_do_not_fill_a_small_table():
    problem = Problem(Shape.default((200, 200), 1024), Options(table=32))
    step = build_step(problem, Search(attempts.ANNEALED), DEFAULT_TUNING.annealing_end, 100)
    scores = np.random.default_rng(0).normal(size=(20, 200 * 200))
    assert 16 < (scores > step.admission).sum(axis=1).mean() < 32


@pytest.mark.parametrize("dim", [32, 250, 1024, 10_000])
@pytest.mark.parametrize("sizes", [(2,), (3, 4), (110, 110), (1000,) * 4])
def test_every_round_fits_its_fields(sizes, dim):
    shape = Shape.default(sizes, dim)
    for attempt, polarity, load in itertools.product(CORE_ATTEMPTS, Polarity, [1, 9, dim // 2]):
        schedule = build_schedule(Problem(shape), Search(attempt, polarity, load), bool(shape.span))
        rounds = encode_steps(shape, schedule.opening + schedule.loop, polarity)
        assert schedule.loop and schedule.budget >= len(schedule.opening)
        for field, bit_count in ROUND_FIELDS.items():
            values = [getattr(each, field) for each in rounds]
            # The admission is signed.
            lowest, limit = (-1, 1 << bit_count - 1) if field == "admit" else (0, 1 << bit_count)
            assert lowest <= min(values) and max(values) < limit, (field, attempt, polarity, load)


@pytest.mark.parametrize("dim", [64, 250, 10_000])
def test_a_round_holds_its_step_to_one_unit_of_fixed_point(dim):
    shape = Shape.default((100, 100), dim)
    (encoded,) = encode_steps(shape, [Step(3.1, 2.7, 1.3)], Polarity.POSITIVE)
    admit_unit = 2 ** get_admit_shift(shape)
    assert encoded.admit * admit_unit == pytest.approx(3.1 * np.sqrt(dim), abs=admit_unit + 1)
    expected_shrinkage = 2.7 * np.sqrt(np.pi / 2 / dim) * 2 ** get_shrinkage_shift(shape)
    assert encoded.shrinkage == pytest.approx(expected_shrinkage, abs=0.5)
    assert encoded.gain == pytest.approx(1.3 * 2**GAIN_SHIFT, abs=0.5)


def test_both_signs_take_two_sweeps_and_one_revisit():
    sweep = Step(3.0, 3.0, 2.0)
    rounds = encode_steps(Shape.default((9, 9), 256), [sweep, sweep.to_revisit()], Polarity.BOTH)
    assert [(each.propose, each.negate) for each in rounds] == [(1, 0), (1, 1), (0, 0)]


@pytest.mark.parametrize("term_count", [1, 2, 3, 6, 7, 40])
def test_a_sum_gives_its_own_integers_at_any_scale(term_count):
    query = BIPOLAR.encode(drawn(BIPOLAR, 1, term_count))[0]
    scaled = [query, query / term_count, 1000 * query, 1e-200 * query, 1e200 * query]
    integers, grids = quantize_to_integers(scaled)
    assert (integers == query).all()
    assert (grids["peak"] == np.abs(query).max()).all()
    assert grids["power"] == pytest.approx(np.mean(query**2))
    assert grids["load"] == pytest.approx(term_count, rel=0.25 if term_count > 12 else 0)


def test_a_mean_in_half_precision_gives_the_integers_of_the_sum():
    query = BIPOLAR.encode(drawn(BIPOLAR, 1, 7))
    integers, _ = quantize_to_integers((query / 7).astype(np.float16), epsilon=2.0**-10)
    assert np.array_equal(integers, query)


@pytest.mark.parametrize("term_count", [4, 5])
def test_an_offset_is_removed_from_a_sum(term_count):
    query = BIPOLAR.encode(drawn(BIPOLAR, 1, term_count))
    integers, _ = quantize_to_integers(0.3 * query + 17.1)
    assert np.array_equal(integers, query)


def test_arbitrary_values_are_rounded_relative_to_their_peak():
    query = np.random.default_rng(1).normal(size=512)
    integers, grids = quantize_to_integers([query, query / 7, 1000 * query])
    assert (integers == np.rint(MAX_LEVEL * query / np.abs(query).max())).all()
    assert not grids["load"].any()


def test_an_outlier_does_not_take_all_the_levels():
    query = np.random.default_rng(2).normal(size=512)
    (integers,), _ = quantize_to_integers([np.append(query[:-1], 1e9)])
    assert integers[-1] == MAX_LEVEL
    assert np.corrcoef(integers[:-1], query[:-1])[0, 1] > 0.99


def test_a_zero_query_gives_zeros():
    integers, grids = quantize_to_integers(np.zeros((1, 64)))
    assert not integers.any() and grids["load"] == 0


def test_packet_scales_give_unit_weights_unless_the_limit_is_lower():
    queries = BIPOLAR.encode(drawn(BIPOLAR, 2, 5))
    own_levels, grids = quantize(queries * 0.1, np.full(2, 2.0**-52), DEFAULT_TUNING)
    for limit, weight in (100 * UNIT, UNIT), (16, 3):
        spacings, offsets = compute_scales(grids, np.arange(2), 0.0, limit)
        assert np.array_equal(offsets[:, None] + spacings[:, None] * own_levels, weight * queries)


@pytest.mark.parametrize("missing_weight", [1, 3, -1])
def test_an_answer_with_a_heavy_term_missing_is_not_trusted(missing_weight):
    truth = drawn(BIPOLAR, 1, 4)
    query = with_noise(weighted(BIPOLAR, truth, [1, 1, 1, missing_weight])[0], 0.5)
    # A search with this `max_load` finds only a term that holds all of the residual's power.
    assert validate_answer(query, truth[0, :3], max_load=1.0)[0] == "unreliable"


def test_a_missing_term_that_is_lighter_than_the_returned_ones_leaves_them_trusted():
    truth = drawn(BIPOLAR, 1, 4)
    query = with_noise(weighted(BIPOLAR, truth, [1, 1, 1, 0.5])[0], 0.5)
    assert validate_answer(query, truth[0, :3], max_load=1.0)[0] == "approximate"


def test_an_answer_in_strong_noise_is_trusted_only_after_a_full_search_of_both_signs():
    (truth,) = drawn(BIPOLAR, 1, 3)
    query = with_noise(BIPOLAR.encode(truth), 1.5)
    assert validate_answer(query, truth, np.inf) == ("approximate", True)
    assert validate_answer(query, truth, np.inf, Polarity.POSITIVE) == ("unreliable", False)
    assert validate_answer(query, truth, max_load=1.0)[0] == "unreliable"


def test_a_given_term_count_makes_an_answer_complete():
    (truth,) = drawn(BIPOLAR, 1, 3)
    query = with_noise(BIPOLAR.encode(truth), 1.5)
    assert validate_answer(query, truth, 1.0, term_count=3)[0] == "approximate"
    assert validate_answer(query, truth, np.inf, term_count=4)[0] == "unreliable"


@pytest.mark.bounds_checked
@pytest.mark.parametrize("candidate_count", [0, 30])
def test_a_fit_to_noise_is_not_trusted(candidate_count):
    query = with_noise(np.zeros(BIPOLAR.dim), 1)
    products = np.array(list(np.ndindex(BIPOLAR.sizes)))
    best = products[np.argsort(-(BIPOLAR.products(products) @ query))[:candidate_count]]
    assert validate_answer(query, best, np.inf) == ("unreliable", False)
