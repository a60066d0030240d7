import numpy as np
import pytest
from tests.sw.handmade import bipolar, refused

import unbundle as ub
from unbundle.vsa.queries import as_queries

BOOKS = ub.Codebooks.random((110, 110), 32, seed=0)
Q = bipolar(3, 5, 32).sum(axis=0)


def spoiled(value):
    queries = Q.astype(type(value))
    queries[3, 7] = value
    return queries


@pytest.mark.parametrize("dtype", ["i1", "i8", "f2", "f4", "f8", ">f4"])
def test_the_dtype_is_kept(dtype):
    array, leading = as_queries(Q.astype(dtype), BOOKS)
    assert array.dtype == np.dtype(dtype).newbyteorder("=")
    assert np.array_equal(array, Q)
    assert leading == (5,)


def test_one_query_and_none():
    array, leading = as_queries(Q[0].tolist(), BOOKS)
    assert (array.shape, leading) == ((1, 32), ())
    for empty in ([], np.empty((0, 32))):
        array, leading = as_queries(empty, BOOKS)
        assert (array.shape, leading) == ((0, 32), (0,))


def test_bits_are_read_as_told_and_other_values_are_left_alone():
    signs = bipolar(2, 32)
    assert np.array_equal(as_queries(signs < 0, BOOKS, "xor")[0], signs)
    assert np.array_equal(as_queries((signs > 0).astype(float), BOOKS, "xnor")[0], signs)
    assert np.array_equal(as_queries(Q, BOOKS, "xor")[0], Q)
    assert not as_queries(np.zeros(32), BOOKS)[0].any()


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        (spoiled(np.nan), "row 3 has NaN at element 7"),
        (spoiled(-np.inf), "row 3 has infinity"),
        (spoiled(np.nan).astype(np.float16), "row 3 has NaN at element 7"),
        (spoiled(-np.inf).astype(np.float16), "row 3 has infinity"),
        (spoiled(1j), "row 3 is complex"),
        (Q[:, :31], "row 0 has 31 elements.*dimension 32"),
        ([Q[0], Q[1], Q[2, :30]], "row 2 has 30 elements"),
        (Q.T, "queries.*transposed"),
        (np.ones(110), "codebooks.*transposed"),
        (Q[..., None], r"shape \(5, 32, 1\)"),
        (3, r"shape \(\)"),
        (None, "NoneType"),
        ("queries.npy", "text"),
        (Q > 0, "xor.*xnor"),
        ((Q > 0).astype(np.uint8), "xor.*xnor"),
        (np.ma.masked_equal(Q, 1), "masked"),
    ],
)
def test_bad_queries_are_refused(queries, message):
    with refused(message):
        as_queries(queries, BOOKS)


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
@pytest.mark.parametrize("bits", ["xor", "xnor"])
def test_a_row_is_read_as_it_would_be_alone(dtype, bits):
    rows = np.array([Q[0] > 0, np.zeros(32), np.ones(32), abs(Q[1]), Q[2] > 0], dtype)
    for read in lambda x: as_queries(x, BOOKS, bits)[0], lambda x: ub.bind(x, bits=bits):
        alone = np.vstack([read(row) for row in rows])
        assert set(alone[0]) == {-1, 1}
        assert np.array_equal(alone[3], rows[3])
        for some in [0, 1, 2, 3, 4], [0, 1, 2], [1, 2]:
            assert np.array_equal(read(rows[some]), alone[some])
    with refused("row 1: 0/1 values"):
        as_queries(rows[3:], BOOKS)


@pytest.mark.filterwarnings("ignore::unbundle.UnbundleWarning")
def test_the_ends_of_a_thermometer_code_are_bits():
    levels = np.tri(33, 32, -1, int)
    books = ub.Codebooks([levels], bits="xor")
    assert np.array_equal(np.vstack([as_queries(row, books)[0] for row in levels]), books[0])


@pytest.mark.skipif(np.finfo(np.longdouble).maxexp <= 1024, reason="long doubles are doubles here")
@pytest.mark.parametrize("scale", ["1e400", "1e-400"])
def test_long_doubles_beyond_float64_are_refused(scale):
    queries = Q.astype(np.longdouble)
    queries[1] *= np.longdouble(scale)
    with refused("row 1 is outside the range of float64"):
        as_queries(queries, BOOKS)
    with refused("outside the range of float64"):
        ub.permute(queries)


@pytest.mark.parametrize("weights", [[2**62] * 3, [-(2**63), 1, 1], np.full(3, 2**63, "u8")])
def test_large_whole_numbers_do_not_wrap(weights):
    terms = np.array([(0, 1), (2, 3), (4, 5)])
    expected = np.array(weights, float) @ BOOKS.products(terms)
    assert np.allclose(BOOKS.encode(terms, weights), expected)
    column = np.array(weights)[:, None]
    assert np.allclose(ub.bundle(column), sum(map(float, weights)))
    assert np.allclose(ub.bind(column[0], [4]), 4.0 * float(weights[0]))
    with refused("too large"):
        BOOKS.encode(terms, [1e308] * 3)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "f2", "f4", "f8"])
def test_decoding_keeps_every_digit_of_a_dtype_and_leaves_the_queries_alone(dtype):
    books = ub.Codebooks.random((12, 10), 128, seed=0)
    digits = np.finfo(dtype).nmant if "f" in dtype else min(40, np.iinfo(dtype).bits - 2)
    weight = 2**digits + 1
    queries = (weight * books.encode([[(3, 4)]]).astype(np.int64)).astype(dtype)
    before = queries.copy()
    for writeable in (True, False):
        queries.flags.writeable = writeable
        assert ub.Decoder(books).decode(queries).weights.tolist() == [[weight]]
        assert np.array_equal(queries, before)
