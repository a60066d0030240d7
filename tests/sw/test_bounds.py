"""Each proposer through `Decoder.decode`. CI repeats these tests with `NUMBA_BOUNDSCHECK=1`."""

import numpy as np
import pytest

import unbundle as ub
from unbundle.model.engine import machine_pool
from unbundle.model.engine.machine import build_machine
from unbundle.support.jit import BOUNDS_CHECKED

pytestmark = pytest.mark.bounds_checked

# No size or dimension is a multiple of a vector width, so that every loop has a remainder.
PROBLEMS = [((37,), 131), ((41, 45), 301), ((5, 7, 9), 1031)]


@pytest.mark.parametrize("noise_deviation", [0, 0.5])
@pytest.mark.parametrize(("sizes", "dim"), PROBLEMS)
@pytest.mark.parametrize(
    "options",
    [
        {"proposer": "sweep"},
        {"proposer": "sweep", "signed": True},
        {"proposer": "collision"},
        {"proposer": "resonator"},
        {"proposer": "resonator", "sampler": "magnitude"},
        {"method": "mixed", "terms": 2},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_the_first_and_last_products_are_decoded(options, sizes, dim, noise_deviation):
    books = ub.Codebooks.random(sizes, dim, seed=0)
    expected = [(0,) * len(sizes), tuple(size - 1 for size in sizes)]
    noise = np.random.default_rng(0).normal(0, noise_deviation, dim)
    result = ub.Decoder(books, threads=1).decode(books.encode(expected) + noise, **options)
    assert sorted(result.terms) == expected


@pytest.mark.skipif(not BOUNDS_CHECKED, reason="needs NUMBA_BOUNDSCHECK=1")
@pytest.mark.parametrize(
    ("buffer_name", "message"), [("means", "^index is out"), ("product", "^vector access")]
)
def test_the_bounds_check_detects_a_truncated_buffer(buffer_name, message, monkeypatch):
    def build_truncated_machine(*arguments):
        machine = build_machine(*arguments)
        return machine._replace(**{buffer_name: getattr(machine, buffer_name)[:1]})

    monkeypatch.setattr(machine_pool, "build_machine", build_truncated_machine)
    books = ub.Codebooks.random((41, 45), 301, seed=0)
    with pytest.raises(IndexError, match=message):
        ub.Decoder(books).decode(books.encode([(1, 2), (3, 4)]))
