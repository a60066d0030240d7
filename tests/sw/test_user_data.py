"""Data as users bring it decodes with default settings."""

import os

import numpy as np
import pytest
from tests.sw.handmade import bipolar, precision_and_recall, refused

import unbundle as ub
from unbundle.bench.trials import random_terms

pytestmark = pytest.mark.filterwarnings("error::unbundle.UnbundleWarning")

PAPER = ub.Codebooks.random((110, 110), 256, seed=0)
SHAPE_DEVICES = os.environ.get("UNBUNDLE_TEST_DEVICES", "model").split(",")
"""For shapes other than the paper's. Each needs its own simulator, so `sim` is on request."""


@pytest.fixture(scope="module", params=["model", "sim"])
def decoder(request):
    with ub.Decoder(PAPER, device=request.param) as decoder:
        yield decoder


@pytest.fixture(params=SHAPE_DEVICES)
def decode(request):
    def decode(books, queries, *args, **settings):
        with ub.Decoder(books, device=request.param) as decoder:
            return decoder.decode(queries, *args, **settings)

    return decode


def draw(books, queries, terms):
    return random_terms(books, queries, terms, np.random.default_rng(0))


def sets(batch):
    return [{tuple(term) for term in terms if term[0] >= 0} for terms in np.asarray(batch).tolist()]


def assert_exact(result, truth):
    assert sets(result.indices) == sets(truth)
    assert set(result.status) == {"exact"}


FORMS = {
    **{name: lambda q, name=name: q.astype(name) for name in ("i1", "i8", "f2", "f4", "f8")},
    "list": lambda q: q.tolist(),
    "column-major": np.asfortranarray,
    "q/N": lambda q: q / 7,
    "q/|q|": lambda q: q / np.linalg.norm(q, axis=1, keepdims=True),
    "q/|q| in float16": lambda q: (q / np.linalg.norm(q, axis=1, keepdims=True)).astype("f2"),
    "1000 q": lambda q: 1000 * q,
    "1000 q in float16": lambda q: (1000 * q).astype("f2"),
    "1e200 q": lambda q: 1e200 * q,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_type_and_scale_gives_the_same_terms(decoder, form):
    truth = draw(PAPER, 3, 7)
    assert_exact(decoder.decode(FORMS[form](PAPER.encode(truth))), truth)


@pytest.mark.parametrize("times", [12, 127])
def test_int8_is_widened_before_any_arithmetic(decoder, times):
    result = decoder.decode((times * PAPER.encode([(3, 17)])).astype(np.int8))
    assert (result.status, result.terms, result.weights.tolist()) == ("exact", [(3, 17)], [times])


DISTORTIONS = {
    "clipped": lambda q: q.clip(-3, 3),
    "ties at zero": np.sign,
    "ties up": lambda q: np.where(q >= 0, 1, -1),
    "ties down": lambda q: np.where(q > 0, 1, -1),
    "ties at random": lambda q: np.where(q == 0, bipolar(*q.shape), np.sign(q)),
}


@pytest.mark.parametrize("terms", [4, None])
@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_clipped_and_signed_queries(decoder, distortion, terms, request):
    truth = draw(PAPER, 500 if "model" in request.node.callspec.id else 2, 4)
    queries = DISTORTIONS[distortion](PAPER.encode(truth))
    result = decoder.decode(queries, terms)
    assert min(precision_and_recall(result, truth)) > 0.99
    assert np.array_equal(result.cycles[:2], ub.Decoder(PAPER).decode(queries[:2], terms).cycles)
    assert np.mean(result.status == "approximate") >= 0.99


@pytest.mark.parametrize("weights", [[2, 1, 1], [3, 2, 1], [1, 0.6, 0.3], [100, 10, 1]])
def test_weighted_terms(decoder, weights):
    truth = draw(PAPER, 2, 3)
    result = decoder.decode(PAPER.encode(truth, [weights] * 2))
    assert_exact(result, truth)
    assert np.array_equal(result.indices[:, 0], truth[:, 0])
    assert np.allclose(result.weights, weights)


@pytest.mark.parametrize("terms", [None, 2, 3])
def test_a_term_that_occurs_twice(decoder, terms):
    result = decoder.decode(PAPER.encode([(1, 2), (3, 4), (1, 2)]), terms)
    assert (result.terms, result.weights.tolist()) == ([(1, 2), (3, 4)], [2, 1])
    assert result.status == "exact"


def test_a_difference_is_exact_unless_negative_terms_are_forbidden(decoder):
    truth = draw(PAPER, 3, 2)
    queries = PAPER.encode(truth, [[1, -1]] * 3)
    for result, (plus, minus) in zip(decoder.decode(queries), truth, strict=True):
        assert result.status == "exact"
        assert {t: t.weight for t in result.terms} == {tuple(plus): 1, tuple(minus): -1}
    unsigned = decoder.decode(queries[:1], signed=False)
    assert unsigned.status[0] != "exact"
    assert (unsigned.weights >= 0).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1j])
def test_a_bad_value_is_refused_by_row(decoder, value):
    with refused("row 2"):
        decoder.decode(np.where(np.arange(4)[:, None] == 2, value, np.ones(256)))


def test_a_wrong_dimension_is_refused_and_an_empty_batch_is_not(decoder):
    with refused("row 0 has 255 elements"):
        decoder.decode(np.ones((3, 255)))
    for empty in ([], np.empty((0, 256))):
        result = decoder.decode(empty)
        assert (len(result), result.indices.shape[2], result.status.shape) == (0, 2, (0,))


def test_codebooks_that_are_all_transposed_are_named_by_the_first_query():
    with refused("codebooks.*transposed"):
        ub.Decoder(ub.Codebooks([book.T for book in PAPER])).decode(PAPER.encode([(1, 2)]))


@pytest.mark.parametrize(
    ("sizes", "dim", "terms"),
    [
        ((37, 3, 11), 200, 4),
        ((50,), 255, 9),
        ((1, 9), 257, 4),
        ((1,), 64, 1),
        ((13, 1, 6), 10_000, 12),
    ],
)
def test_awkward_shapes_leave_no_trace_of_padding(decode, sizes, dim, terms):
    books = ub.Codebooks.random(sizes, dim, seed=2)
    truth = draw(books, 4, terms)
    queries = books.encode(truth)
    noise = np.random.default_rng(3).normal(size=(2, dim))
    result = decode(books, np.concatenate([queries, noise]))
    assert_exact(result[:4], truth)
    assert np.array_equal(result.weights[:4, :terms], np.ones((4, terms)))
    assert (result.indices < sizes).all()
    assert set(result.status[4:]) == {"unreliable"}


def equals(result):
    """Each term of a query, together with its alternatives."""
    return {frozenset([term, *term.alternatives]): term.weight for term in result.terms}


def test_duplicate_rows_give_every_equal_answer(decode):
    a, b = bipolar(2, 9, 256)
    a[7] = a[2]
    with pytest.warns(ub.UnbundleWarning, match="duplicate"):
        books = ub.Codebooks([a, b])
    result = decode(books, books.encode([(7, 3), (4, 4)]))
    assert (result.status, result.ambiguous) == ("exact", True)
    assert equals(result) == {frozenset([(2, 3), (7, 3)]): 1, frozenset([(4, 4)]): 1}


def test_one_codebook_for_two_factors_gives_both_orders(decode):
    with pytest.warns(ub.UnbundleWarning, match="share"):
        books = ub.Codebooks([bipolar(9, 256)] * 2)
    result = decode(books, books.encode([(1, 5), (8, 2), (3, 3)]))
    assert (result.status, result.ambiguous) == ("exact", True)
    assert equals(result) == {
        frozenset([(1, 5), (5, 1)]): 1,
        frozenset([(8, 2), (2, 8)]): 1,
        frozenset((i, i) for i in range(9)): 1,
    }


@pytest.mark.parametrize("device", SHAPE_DEVICES)
def test_cleanup_memory(device):
    items = bipolar(50, 255)
    names = [f"n{i}" for i in range(50)]
    with ub.CleanupMemory(items, names, device=device) as memory:
        flipped = items[:3] * np.where(np.arange(255) % 10 < 3, -1, 1)
        assert memory.cleanup([*flipped, np.zeros(255)]) == ["n0", "n1", "n2", None]
        assert memory.cleanup(2 * items[9] + items[4]) == "n9"
        assert sorted(memory.recall(ub.bundle(items[5:8])).terms) == [("n5",), ("n6",), ("n7",)]
    items[1] = items[0]
    with pytest.warns(ub.UnbundleWarning):
        memory = ub.CleanupMemory(items, names, device=device)
    with memory, refused("'n0'.*'n1'|'n1'.*'n0'"):
        memory.cleanup(items[0])
