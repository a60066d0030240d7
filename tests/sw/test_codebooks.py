import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest
from tests.sw.handmade import bipolar, labelled_books, refused

import unbundle as ub

pytestmark = pytest.mark.filterwarnings("error::unbundle.UnbundleWarning")

A, B = bipolar(20, 128, seed=1), bipolar(30, 128, seed=2)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, unbundle; print({'numpy', 'numba', 'amaranth'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_listing_devices_loads_no_compiler():
    modules = "unbundle.cli.devices, unbundle.host.driver"
    code = f"import sys, {modules}; print({{'numba', 'amaranth'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    "given", [[A, B], (A.tolist(), B.astype(np.float16)), {"f0": A, "f1": np.asfortranarray(B)}]
)
def test_any_container_gives_the_same_codebooks(given):
    books = ub.Codebooks(given)
    assert (books.names, books.sizes, books.dim) == (("f0", "f1"), (20, 30), 128)
    assert np.array_equal(books["f1"], B)
    assert books[1].dtype == np.int8


def test_one_array_is_one_codebook_or_a_stack():
    assert ub.Codebooks(A).sizes == (20,)
    assert ub.Codebooks(np.stack([A, B[:20]])).sizes == (20, 20)


def test_codebooks_do_not_follow_the_callers_array():
    mine = A.copy()
    books = ub.Codebooks([mine])
    mine[:] = 1
    assert np.array_equal(books[0], A)
    assert np.array_equal(pickle.loads(pickle.dumps(books))[0], A)


def test_random_follows_its_seed():
    first, again, other = (ub.Codebooks.random((5, 6), 300, seed) for seed in (0, 0, 1))
    assert np.array_equal(first[1], again[1])
    assert not np.array_equal(first[1], other[1])
    assert set(np.unique(first[0])) == {-1, 1}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ub.Codebooks([]), "0 codebooks"),
        (lambda: ub.Codebooks([A] * 9), "1 to 8"),
        (lambda: ub.Codebooks("books.npz"), "Codebooks.load"),
        (lambda: ub.Codebooks([A[0]]), r"shape \(128,\)"),
        (lambda: ub.Codebooks([A[:0]]), "0 codewords"),
        (lambda: ub.Codebooks([A, B[:, :100]]), "differ in dimension.*same number of columns"),
        (lambda: ub.Codebooks([A * 0.5 + 1]), ".5 in row 0"),
        (lambda: ub.Codebooks([np.where(A[3] == A, np.nan, A)]), "NaN in row 0"),
        (lambda: ub.Codebooks([A.astype(np.uint8)]), "255"),
        (lambda: ub.Codebooks([A > 0]), "xor.*xnor"),
        (lambda: ub.Codebooks([(A > 0).astype(float)]), "xor.*xnor"),
        (lambda: ub.Codebooks([A > 0], bits="and"), "bits is 'and'"),
        (lambda: ub.Codebooks({1.5: A}), "named 1.5"),
        (lambda: ub.Codebooks([A], labels=[["x"]]), "20 codewords and 1 labels"),
        (lambda: ub.Codebooks([A], labels=["x"] * 20), "'x' 20 times"),
        (lambda: ub.Codebooks([A], labels=[range(1, 21)]), "pass for an index"),
        (lambda: ub.Codebooks([A], labels={"color": []}), "'color'"),
        (lambda: ub.Codebooks.random((65_537,), 16), "65,536"),
        (lambda: ub.Codebooks.random((4,), 10**12), "16 to 65,536"),
        (lambda: ub.Codebooks.random((4.5,), 16), "whole"),
        (lambda: ub.Codebooks.random((4,), 16, seed=-1), "seed"),
    ],
)
def test_bad_codebooks_are_refused(make, message):
    with refused(message):
        make()


@pytest.mark.parametrize(
    ("books", "labels", "culprit"),
    [
        ([A, B.T], None, "f1"),
        ([A.T, B], None, "f0"),
        ([A.T, B.T], None, "f0"),
        ([A[:5].T], None, "f0"),
        ([A.T], [f"w{i}" for i in range(20)], "f0"),
    ],
)
def test_a_transposed_codebook_is_named(books, labels, culprit):
    with refused(f"'{culprit}'[^']*transposed"):
        ub.Codebooks(books, labels)


def test_encode_sums_products():
    books = ub.Codebooks([A, B])
    first, second = A[3] * B[17], A[19] * B[2]
    assert np.array_equal(books.encode([(3, 17), (19, 2)]), first + second)
    assert np.array_equal(books.encode((3, 17)), first)
    assert np.array_equal(books.encode([(3, 17)] * 200), 200 * first.astype(int))
    assert np.array_equal(books.encode([(3, 17), (19, 2)], [2, -0.5]), 2 * first - second / 2)
    assert np.array_equal(books.encode([]), np.zeros(128))
    batch = [first + second, 0 * first, second]
    assert np.array_equal(books.encode([[(3, 17), (19, 2)], [], [(19, 2)]]), batch)
    padded = np.array([[(3, 17), (19, 2)], [(-1, -1), (-1, -1)], [(19, 2), (-1, -1)]])
    assert np.array_equal(books.encode(padded), batch)
    assert np.array_equal(ub.Codebooks([A]).encode([1, 2]), A[1] + A[2])


def test_encode_takes_labels():
    books = labelled_books()
    expected = books.encode([(2, 0)])
    for terms in ([("赤", "square")], [(2, "square")], [{"shape": "square", "colour": "赤"}]):
        assert np.array_equal(books.encode(terms), expected)


@pytest.mark.parametrize(
    ("terms", "weights", "message"),
    [
        ([("red", "sqare")], None, "did you mean 'square'"),
        ([(8, 0)], None, "no index 8; use 0 to 7"),
        ([(-1, 0)], None, "no index -1"),
        (np.array([(0, 0), (-1, 0)]), None, "no index -1"),
        (np.array([(0, 0, 0)]), None, "for each of"),
        ([(0.5, 0)], None, "no label 0.5"),
        ([{"colour": "red"}], None, "for each of"),
        ([(0, 0)], [1, 2], "weights have shape"),
        ([(0, 0)], [np.nan], "finite"),
    ],
)
def test_bad_terms_are_refused(terms, weights, message):
    with refused(message):
        labelled_books().encode(terms, weights)


@pytest.mark.parametrize(
    ("books", "message"),
    [
        ([A[[0, 1, 2, 1]]], "duplicate rows, such as 1 and 3"),
        ([A[[0, 1, 2, 1]], B[[0, 0, 1]]], "duplicate rows"),
        ([A[:4], A[:4]], "share the same codewords"),
        ([A[:4], B[:3], A[[5, 3, 2]]], "'f0' and 'f2' share"),
        ([A[:3]] * 3, "share"),
        ([A[:4], -A[:4]], "more than one way"),
        ([A[:2], np.stack([B[0], B[0] * A[0] * A[1]])], "more than one way"),
    ],
)
def test_alternatives_are_the_terms_with_the_same_vector(books, message):
    with pytest.warns(ub.UnbundleWarning, match=f"ambiguous.*{message}"):
        books = ub.Codebooks(books)
    vectors = {t: books.encode([t]).tobytes() for t in itertools.product(*map(range, books.sizes))}
    for term, vector in vectors.items():
        equal = [other for other in vectors if other != term and vectors[other] == vector]
        assert books.alternatives(term, limit=100) == equal


def test_permuted_codebooks_and_one_common_row_are_not_ambiguous():
    assert not ub.Codebooks([A, ub.permute(A), ub.permute(A, 2)]).ambiguities
    assert not ub.Codebooks([A, np.vstack([B, A[:1]])]).ambiguities


def test_one_duplicate_is_found_in_the_largest_codebook():
    book = bipolar(65_536, 64)
    book[61_234] = book[777]
    with pytest.warns(ub.UnbundleWarning, match="777 and 61234"):
        assert ub.Codebooks([book]).alternatives([777]) == [(61_234,)]


@pytest.mark.parametrize("levels", [5, 400])
def test_level_codebooks_are_correlated(levels):
    flips = np.arange(1000) < np.linspace(0, 500, levels)[:, None]
    books = ub.Codebooks([np.where(flips, -1, 1) * bipolar(1000)])
    assert books.correlated
    assert books.coherence == pytest.approx(1 - 1 / (levels - 1), abs=0.01)


@pytest.mark.parametrize("dim", [64, 256, 10_000])
def test_random_codebooks_do_not_warn(dim):
    books = ub.Codebooks.random((300, 110), dim, seed=dim)
    assert not books.correlated
    assert not books.ambiguities
