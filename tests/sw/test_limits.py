from dataclasses import replace

import numpy as np
import pytest
from tests.sw.handmade import refused

import unbundle as ub
from unbundle.model.engine.device import ModelDevice
from unbundle.search import attempts, limits
from unbundle.search.codec import parse_replies
from unbundle.search.options import Options
from unbundle.search.planning import plan_search
from unbundle.search.problem import Problem, Search
from unbundle.spec.settings import parse_setup
from unbundle.spec.shape import Shape
from unbundle_sim.scenarios import make_random_queries, make_random_setup


def plan_attempts(sizes, dim, load=8, later=(attempts.CONVERGED, attempts.ANNEALED), **options):
    """The attempts of a query that seems to be a sum of `load` terms, and is never explained."""
    problem = Problem(Shape.default(sizes, dim), Options(**options))
    polarity = attempts.Polarity.BOTH if options.get("signed") else attempts.Polarity.POSITIVE
    searches = [Search(attempts.UNIT, polarity, load)]
    searches += [Search(each, polarity) for each in later]
    return problem.shape, [plan_search(problem, search)[:2] for search in searches]


@pytest.mark.parametrize("proposer", [None, "resonator"])
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    ("sizes", "dim"),
    [((10_000,) * 3, 1024), ((1000,) * 4, 256), ((31,) * 8, 10_000), ((30_000,) * 2, 2048)],
)
def test_by_default_a_hopeless_query_gives_up(sizes, dim, signed, proposer):
    later = attempts.FAST, attempts.CONVERGED, attempts.ANNEALED, attempts.RESIDUAL
    shape, settings = plan_attempts(sizes, dim, dim // 4, later, signed=signed, proposer=proposer)
    assert 4 < sum(limits.estimate_max_seconds(shape, *one) for one in settings) < 20


@pytest.mark.parametrize("proposer", [None, "resonator"])
def test_a_budget_lifts_the_limit(proposer):
    shape, settings = plan_attempts((10_000,) * 3, 1024, load=60, budget=1000, proposer=proposer)
    assert all(
        one[0].budget == 1000 and limits.estimate_max_seconds(shape, *one) > 50 for one in settings
    )


def test_the_limit_leaves_the_paper_problem_its_longest_search():
    problem = Problem(Shape.default((110, 110), 256))
    assert plan_search(problem, Search(attempts.UNIT_ANNEALED, load=40)).settings.budget == 3000


def test_a_space_that_cannot_be_searched_is_refused_only_by_decode():
    books = ub.Codebooks.random((1000,) * 6, 256, seed=0)
    query, decoder = books.encode([(1, 2, 3, 4, 5, 6)]), ub.Decoder(books)
    with refused("1e\\+18 products are too many"):
        decoder.decode(query)


@pytest.mark.filterwarnings("ignore::unbundle.UnbundleWarning")
@pytest.mark.parametrize("seed", range(12))
def test_no_query_takes_more_cycles_than_the_driver_waits_for(seed):
    rng = np.random.default_rng(seed)
    sizes, lanes = tuple(rng.integers(1, 30, 1 + seed % 3).tolist()), 1 << rng.integers(4, size=3)
    shape = Shape(sizes, 100, int(lanes[0]), int(lanes[1]), fold=16 * int(lanes[2]), table=64)
    shape = replace(shape, buckets=16)
    arrays = list(ub.Codebooks.random(sizes, 100, seed=seed).arrays)
    if seed % 2:  # Every codeword is a hit when one is.
        arrays = [array[[0] * len(array)] for array in arrays]
    for _ in range(20):
        setup, queries = make_random_setup(rng, shape), make_random_queries(rng, shape, arrays, 4)
        replies = parse_replies(shape, ModelDevice(shape, arrays).exchange(setup, queries))
        assert replies.cycles.max() <= limits.compute_max_cycles(shape, *parse_setup(setup))
