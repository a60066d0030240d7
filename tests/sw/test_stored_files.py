"""What a release wrote opens in every later one. `tests/stored` has a directory for each format."""

from pathlib import Path

import numpy as np
import pytest

import unbundle as ub
from unbundle_boards.report import find_bitstream, read_report

FIRST = Path(__file__).parents[1] / "stored" / "v1"


def test_codebooks():
    books = ub.Codebooks.load(FIRST / "books.npz")
    assert (books.names, books.sizes, books.bits) == (("colour", "shape"), (3, 2), "xor")
    assert books.labels == (("red", "=1+2", "赤"), None)
    assert np.array_equal(books["shape"], np.load(FIRST / "books.npz")["shape"])


@pytest.mark.parametrize("suffix", ["csv", "json", "npz"])
def test_results(suffix):
    result = ub.Result.load(FIRST / f"results.{suffix}", ub.Codebooks.load(FIRST / "books.npz"))
    assert result.terms == [[("red", 1), ("赤", 0)], [], [("=1+2", 0)]]
    assert result.weights.tolist() == [[2, 1], [0, 0], [1, 0]]
    assert (result.status.tolist(), result.cycles.tolist()) == (["exact"] * 3, [808, 31, 121])


def test_a_build_folder():
    report = read_report(FIRST)
    assert (find_bitstream(FIRST, report), report["loader"]) == (FIRST / "top.bit", "ulx3s")


@pytest.mark.parametrize("suffix", ["csv", "json", "npz"])
@pytest.mark.parametrize("again", ["csv", "json", "npz"])
def test_what_a_result_never_recorded_stays_unknown(tmp_path, suffix, again):
    books = ub.Codebooks.load(FIRST / "books.npz")
    ub.Result.load(FIRST / f"results.{suffix}", books).save(tmp_path / f"r.{again}")
    result = ub.Result.load(tmp_path / f"r.{again}", books)
    assert np.isnan(result.explained).all() and not result.offsets.any()
    assert np.array_equal(np.isnan(result.scores), result.weights > 0)
