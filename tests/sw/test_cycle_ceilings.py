"""The tuned schedule stays fast. The model counts the cycles, so no test here is timed."""

import pytest

from unbundle import Decoder
from unbundle.bench.trials import noisy, run_trial, signs
from unbundle.model.engine.device import ModelDevice
from unbundle.spec.shape import Shape

# Pinned, so that a change of the default shape cannot hide a slower schedule.
PAIRS = Shape((110, 110), 256, rows=4, probes=4, fold=64, table=512, buckets=512, span=64)
SCENES = Shape((22, 5, 6, 10), 512, rows=4, probes=4, fold=128, table=1024, buckets=128, span=128)
TRIPLES = Shape((40,) * 3, 1024, rows=4, probes=4, fold=256, table=2048, buckets=4096, span=256)

# The shape, the term count, the distortion, the options, and about 3% over the mean cycles.
WORKLOADS = {
    "light": (PAIRS, 8, None, {}, 1950),
    "medium": (PAIRS, 20, None, {}, 5130),
    "near capacity": (PAIRS, 32, None, {}, 16_700),
    "noisy": (PAIRS, 12, noisy(1), {}, 11_500),
    "very noisy": (PAIRS, 20, noisy(2), {"terms": 20}, 36_500),
    "one bit": (PAIRS, 6, signs, {"terms": 6}, 5670),
    "signed": (PAIRS, 8, None, {"signed": True}, 2670),
    "scenes": (SCENES, 9, noisy(1), {}, 5770),
    "resonators": (PAIRS, 8, None, {"proposer": "resonator"}, 21_200),
    "three factors": (TRIPLES, 2, None, {"proposer": "resonator"}, 22_400),
    "mixed": (PAIRS, 4, None, {"terms": 4, "method": "mixed"}, 17_000),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_stays_under_its_ceiling(name):
    shape, term_count, distortion, options, ceiling = WORKLOADS[name]

    def decode(books, queries, _):
        with Decoder(books, ModelDevice(shape, books.arrays)) as decoder:
            return decoder.decode(queries, **options)

    score = run_trial(decode, shape.sizes, shape.dim, term_count, 60, 7, distortion)
    assert score.cycles <= ceiling
    assert min(score.accuracy, score.precision) >= 0.99
