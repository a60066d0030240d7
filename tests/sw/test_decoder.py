"""The decoder with its default settings, on the model."""

from dataclasses import replace

import numpy as np
import pytest
from tests.sw.handmade import refused

import unbundle as ub
from unbundle import decoder as decoder_module
from unbundle.bench.trials import are_true, noisy, ours, random_terms, run_trial, signs
from unbundle.host import DeviceError
from unbundle.model.engine.device import ModelDevice
from unbundle.search.requests import first_requests
from unbundle.spec.packets import Packets
from unbundle.spec.shape import Shape

PAPER = (110, 110), 256
BOOKS = ub.Codebooks.random(*PAPER, seed=11)
DECODER = ub.Decoder(BOOKS)
RESONATORS, GIVEN = ours(proposer="resonator"), ours(given=True)


def draw(queries, terms, books=BOOKS, seed=0):
    truth = random_terms(books, queries, terms, np.random.default_rng([seed, terms]))
    return books.encode(truth), truth


def medley():
    """Queries that end in each of the three tries, and with each status."""
    rng = np.random.default_rng(1)
    clean = [draw(2, terms)[0] for terms in (0, 1, 7, 20)]
    rough = [noisy(2)(draw(2, terms)[0], rng) for terms in (0, 5, 24)]
    return np.concatenate([*clean, *rough, signs(draw(2, 4)[0], rng)])


def answers(result):
    return [(one.indices.tolist(), one.weights.tolist(), one.status) for one in result]


@pytest.mark.parametrize(
    ("method", "problem", "terms", "queries", "distortion"),
    [
        (ours(), PAPER, 1, 50, None),
        (ours(), PAPER, 17, 50, None),
        (ours(), PAPER, 34, 100, None),
        (ours(table=128), PAPER, 24, 50, None),
        (RESONATORS, PAPER, 28, 30, None),
        (ours(given=True, method="mixed", width=4, depth=8), PAPER, 8, 300, None),
        (ours(method="mixed"), PAPER, 6, 100, None),
        (ours(method="mixed", table=16), PAPER, 7, 50, None),
        (ours(given=True, method="mixed", width=1), ((22, 5, 6, 10), 512), 2, 200, None),
        (ours(), PAPER, 16, 200, noisy(2)),
        (ours(signed=True), PAPER, 12, 100, noisy(2)),
        (GIVEN, PAPER, 20, 200, noisy(2)),
        (GIVEN, PAPER, 9, 300, signs),
        (ours(), ((22, 5, 6, 10), 512), 30, 50, noisy(1)),
        (ours(), ((819, 819), 512), 32, 4, None),
        (ours(), ((256,) * 3, 256), 1, 10, None),
        (ours(), ((256,) * 3, 1024), 16, 2, None),
        (ours(), ((100,) * 4, 2048), 1, 2, None),
        (ours(), ((60, 60), 8192), 500, 1, None),
    ],
)
def test_capacity(method, problem, terms, queries, distortion):
    score = run_trial(method, *problem, terms, queries, seed=5, distortion=distortion)
    assert min(score.accuracy, score.precision) > 0.99


@pytest.mark.parametrize(("terms", "distortion"), [(0, noisy(1)), (0, signs), (60, None)])
def test_noise_and_overload_are_unreliable(terms, distortion):
    score = run_trial(ours(), *PAPER, terms, 40, seed=5, distortion=distortion)
    assert score.statuses["unreliable"] == 40


def test_signed_mixed_has_enough_steps_for_terms_of_one_sign():
    method = ours(given=True, method="mixed", signed=True)
    assert run_trial(method, *PAPER, 4, 100, seed=5).accuracy > 0.99


def test_an_unreliable_answer_holds_guesses():
    queries, truth = draw(5, 60)
    result = DECODER.decode(queries)
    assert set(result.status) == {"unreliable"}
    assert are_true(result.indices, truth).sum() > 30


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_exact_means_within_the_rounding_of_the_dtype(dtype):
    truth = draw(20, 5)[1]
    weights = np.random.default_rng(0).uniform(0.3, 1, (20, 5))
    queries = BOOKS.encode(truth, weights).astype(dtype)
    result = DECODER.decode(queries)
    assert set(result.status) == {"exact"}
    slack = max(2 * np.finfo(dtype).eps, 1e-12) * np.abs(queries).max()
    assert np.abs(BOOKS.encode(result.indices, result.weights) - queries).max() <= slack
    assert (np.diff(result.weights) <= 0).all()
    queries[:, 7] += 4 * slack
    assert set(DECODER.decode(queries).status) == {"approximate"}


@pytest.mark.parametrize("scale", [1e-300, 1e300, 2**59])
def test_extreme_scales_keep_their_terms_and_weights(scale):
    queries, truth = draw(3, 6)
    result = DECODER.decode(queries * scale)
    assert set(result.status) == {"exact"}
    assert are_true(result.indices, truth).sum() == 18
    assert result.weights == pytest.approx(np.full((3, 6), float(scale)), rel=1e-12, abs=0)


@pytest.mark.parametrize("dim", [16, 200, 256, 10_000, 65_536])
def test_packets_carry_the_query_within_the_limit(dim):
    shape, rng = Shape.default((4, 4), dim), np.random.default_rng(dim)
    spike, bits = np.eye(1, dim)[0], rng.choice([-1.0, 1.0], dim)
    queries = [spike, 1e9 * spike + bits, 200 * spike + bits, 1e6 + bits, rng.standard_cauchy(dim)]
    queries = np.array([*queries, bits, -np.ones(dim), rng.normal(size=dim), 2 * spike + bits])
    seen = 0
    for _, packets, rows in first_requests(shape, queries):
        for packet, query in zip(packets.split(), queries[rows], strict=True):
            planes = np.unpackbits(packet[2:].view(np.uint8), bitorder="little")
            planes = planes.reshape(-1, -(-dim // 32) * 32)[:, :dim]
            levels = (1 << np.arange(len(planes))) @ planes
            sent = packet[1].view(np.int32) + int(packet[0] >> 17) * levels
            peak = np.abs(sent).max()
            assert peak < shape.query_limit
            # A constant may have been taken out, and outliers are clipped to the extreme levels.
            assert (np.diff(sent[np.argsort(query)]) >= 0).all()
            distances = np.abs(query - np.median(query))
            is_inlier = distances <= 4 * np.median(distances)
            values, received = query[is_inlier] - np.median(query), sent[is_inlier]
            slope, constant = (
                np.polyfit(values, received, 1) if np.ptp(values) else (1, received[0])
            )
            assert (np.ptp(sent) > 0) == (np.ptp(query) > 0)
            assert np.abs(received - slope * values - constant).max() <= peak / 120
            assert abs(sent.mean()) <= 4.6 * sent.std() / dim**0.5
            seen += 1
    assert seen == len(queries)


@pytest.mark.parametrize("settings", [{}, {"method": "mixed"}, {"proposer": "resonator"}])
def test_answers_depend_on_neither_the_batch_nor_the_core(settings, monkeypatch):
    queries = medley()
    whole = DECODER.decode(queries, **settings)
    assert set(whole.status) == {"exact", "approximate", "unreliable"}
    assert answers(DECODER.decode(q, **settings) for q in queries) == answers(whole)
    other = ModelDevice(replace(DECODER.shape, rows=1, probes=2, fold=16), BOOKS.arrays)
    monkeypatch.setattr(decoder_module, "BLOCK_ELEMENTS", 5 * BOOKS.dim)
    assert answers(ub.Decoder(BOOKS, other).decode(queries[::-1], **settings))[::-1] == answers(
        whole
    )


def test_threads_change_nothing():
    queries = noisy(0.5)(draw(800, 3)[0], np.random.default_rng(0))
    one, three = (ub.Decoder(BOOKS, threads=n).decode(queries) for n in (1, 3))
    assert answers(one) == answers(three)
    assert one.total_cycles == three.total_cycles > one.cycles.sum()


def test_the_seed_changes_the_search():
    queries = draw(10, 8)[0]
    runs = [DECODER.decode(queries, method="mixed", seed=s).iterations for s in (1, 1, -1, 2**70)]
    assert len({tuple(run) for run in runs}) == 3


def test_terms_caps_each_answer():
    _, truth = draw(4, 4)
    queries = BOOKS.encode(truth, [[4, 3, 2, 1]] * 4)
    result = DECODER.decode(queries, [0, 2, 4, 9])
    assert result.counts.tolist() == [0, 2, 4, 4]
    assert result.status[1:].tolist() == ["approximate", "exact", "exact"]
    assert result.weights[1].tolist() == [4, 3, 0, 0]
    assert np.array_equal(result.indices[1, :2], truth[1, :2])


def test_a_noisy_query_converges_and_a_hopeless_one_obeys_the_budget():
    rng = np.random.default_rng(0)
    clean = draw(20, 5)[0]
    queries = np.concatenate([noisy(1)(clean, rng), signs(clean, rng)])
    usual, lavish = (DECODER.decode(queries, budget=budget).cycles for budget in (200, 100_000))
    assert np.array_equal(usual, lavish)
    short, long = (DECODER.decode(draw(1, 60)[0], budget=budget).cycles for budget in (2, 40))
    assert short < 25_000 < 10 * short < long


def test_without_buckets_the_proposer_follows_the_sizes_and_the_load():
    books = ub.Codebooks.random((256,) * 3, 1024, seed=0)
    core = ModelDevice(replace(Shape.default(books.sizes, books.dim), buckets=0), books.arrays)
    light, heavy = (ub.Decoder(books, core).decode(draw(1, n, books)[0][0]) for n in (1, 16))
    assert (light.status, heavy.status) == ("exact", "exact")
    assert light.iterations > heavy.iterations == DECODER.decode(draw(1, 1)[0][0]).iterations == 0


def test_a_few_strong_terms_in_noise_need_only_the_fast_attempt():
    rng = np.random.default_rng(0)
    few, many = (noisy(1)(draw(20, terms)[0], rng) for terms in (4, 18))
    thorough = ub.Decoder(BOOKS)
    thorough.tuning = thorough.tuning._replace(sharp=thorough.tuning.steady, fast_sparsity=16)
    for queries, count in (few, 4), (many, 18):
        default, expected = DECODER.decode(queries), thorough.decode(queries)
        assert [set(terms[:count]) for terms in default.terms] == [
            set(terms[:count]) for terms in expected.terms
        ]
    assert DECODER.decode(few).cycles.sum() < 0.8 * thorough.decode(few).cycles.sum()


def test_a_trace_ends_with_the_first_attempt():
    query = draw(1, 5)[0][0]
    assert DECODER.trace(query)["cycle"].max() + 1 == DECODER.decode(query).cycles
    with refused("one query"):
        DECODER.trace([query, query])


def test_a_failing_device_leaves_the_finished_rows(monkeypatch):
    class Failing(ModelDevice):
        left = 7

        def exchange(self, setup, queries):
            replies = super().exchange(setup, queries).split()
            if len(replies) > self.left:
                error = DeviceError("unplugged")
                error.answered = np.arange(self.left)
                error.replies = Packets.join(replies[: self.left])
                raise error
            self.left -= len(replies)
            return Packets.join(replies)

    monkeypatch.setattr(
        decoder_module, "split_rows", lambda count, _: (slice(n, n + 4) for n in range(0, count, 4))
    )
    queries = np.concatenate([draw(1, terms)[0] for terms in (3, 1, 3, 1, 3, 1, 3, 1, 3)])
    with pytest.raises(DeviceError, match="unplugged") as caught:
        ub.Decoder(BOOKS, Failing(DECODER.shape, BOOKS.arrays)).decode(queries)
    assert caught.value.rows.tolist() == [0, 1, 2, 3, 4, 5, 7]
    assert answers(caught.value.result) == answers(DECODER.decode(queries[caught.value.rows]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"terms": -1}, "terms is -1"),
        ({"terms": 2.5}, "terms is 2.5"),
        ({"terms": 1025}, "0 to 1,024"),
        ({"terms": [1, 2, 3]}, "for 2 queries"),
        ({"terms": [1, [2]]}, "ragged"),
        ({"method": "fast"}, "'refine' or 'mixed'"),
        ({"sampler": "eq8"}, "'sign' or 'magnitude'"),
        ({"budget": 0}, "budget is 0"),
        ({"seed": None}, "seed is None"),
        ({"depth": 4}, "belongs to method 'mixed'"),
        ({"method": "mixed", "proposer": "sweep"}, "need resonators"),
        ({"method": "mixed", "width": 500, "depth": 500}, "need a table of 1000"),
        ({"table": 1024}, "table is 1,024; this core takes 1 to 512"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with refused(message):
        DECODER.decode(draw(2, 3)[0], **settings)


def test_bad_decoders_and_endless_sweeps_are_refused():
    with refused("takes Codebooks"):
        ub.Decoder(BOOKS.arrays)
    with refused("threads is 0"):
        ub.Decoder(BOOKS, threads=0)
    books = ub.Codebooks.random((300,) * 8, 64, seed=0)
    with refused("too long"):
        ub.Decoder(books).decode(np.ones(64), proposer="sweep")
    assert ub.Decoder(books).decode(draw(1, 1, books)[0][0], budget=1).status == "unreliable"
