"""What the stand-alone core answers, by its model. tests/hw holds the gateware to that."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from unbundle import Codebooks, Standalone, UnbundleError
from unbundle.bench.trials import random_terms
from unbundle.model.reference.packets import compute_reply
from unbundle.raven.outputs import SAMPLE, Outputs
from unbundle.spec.packets import Packets
from unbundle.spec.standalone import FrameStatus
from unbundle.standalone.model import Model, Reply
from unbundle.standalone.reference import scale_frame
from unbundle_hw.tools import to_rtlil

PAPER = Codebooks.random((110, 110), 256, seed=11)
SMALL = Codebooks.random((12, 5, 7), 200, seed=12)


@pytest.fixture(scope="module")
def chip():
    return Standalone(PAPER, board="ecpix5-85f")


def trial(chip, weights, sigma=0.0, constant=0, frames=40):
    """Replies, their true terms and their gains, which vary eightfold."""
    books, rng = chip.books, np.random.default_rng(len(weights))
    terms = random_terms(books, frames, len(weights), rng)
    queries = books.encode(terms, np.tile(weights, (frames, 1))) + constant
    queries = queries + rng.normal(0, sigma, queries.shape)
    most = 2 ** (chip.program.sample_bits - 1) - 1
    gains = most / np.abs(queries).max(axis=1) / 8 ** rng.random(frames)
    truth = [list(map(tuple, own)) for own in terms.tolist()]
    return chip.decode(np.rint(queries * gains[:, None])), truth, gains


def share_right(replies, truth, _gains=None):
    return np.mean([set(r.terms) == set(t) for r, t in zip(replies, truth, strict=True)])


@pytest.mark.parametrize(
    ("terms", "sigma", "least", "most_cycles"),
    [(1, 1, 0.97, 1400), (8, 1, 0.97, 1450), (24, 0, 0.95, 30_000), (12, 2, 0.9, 40_000)],
)
def test_frames_of_any_gain_are_right_and_quick(chip, terms, sigma, least, most_cycles):
    replies, truth, _ = trial(chip, [1] * terms, sigma)
    assert share_right(replies, truth) >= least
    assert max(reply.status for reply in replies) == FrameStatus.APPROXIMATE
    assert np.mean([reply.cycles for reply in replies]) < most_cycles


@pytest.mark.parametrize("gain", [1, 3, 8])
def test_a_clean_sum_is_exact_with_its_weights(chip, gain):
    terms = {(3, 17): 1, (40, 2): 2, (99, 64): 1, (5, 5): 4}
    reply = chip.decode(gain * PAPER.encode(list(terms), list(terms.values())))
    assert reply.status == FrameStatus.EXACT
    weights = dict(zip(reply.terms, np.array(reply.weights) / 256 / gain, strict=True))
    assert weights == pytest.approx(terms, abs=0.02)


def test_noise_and_overload_are_unreliable(chip):
    rng = np.random.default_rng(0)
    noise = [rng.normal(0, 20, 256), rng.normal(0, 1, 256), rng.laplace(0, 5, 256) + 40]
    noise += [rng.choice([-9, 9], 256), 100 * np.eye(256)[7], rng.uniform(-128, 127, 256)]
    replies = chip.decode(np.rint(noise)) + trial(chip, [1] * 70, frames=5)[0]
    assert {reply.status for reply in replies} == {FrameStatus.UNRELIABLE}


@pytest.mark.parametrize("weights", [(1, 0.55, 0.35), (1, 0.5, 0.25, 0.125), (1,) * 7 + (0.7,)])
def test_a_strong_term_does_not_hide_the_weaker_from_the_first_try(chip, weights):
    assert share_right(*trial(chip, weights, 0.02)) >= 0.95


@pytest.mark.parametrize(("bits", "constant"), [(8, 0), (8, -9), (5, 0), (16, 300), (24, 1)])
def test_weights_are_in_the_samples_unit_whatever_the_constant(bits, constant):
    replies, truth, gains = trial(Standalone(SMALL, sample_bits=bits), [1, 1], 0.2, constant)
    assert share_right(replies, truth) >= 0.95
    assert np.median([r.weights[0] / 256 / g for r, g in zip(replies, gains, strict=True)]) == (
        pytest.approx(1, abs=0.03)
    )


@pytest.mark.parametrize("bits", [2, 8, 13, 24])
def test_no_frame_leaves_the_range_of_the_packet_core(bits):
    program, most = Standalone(SMALL, sample_bits=bits).program, 2 ** (bits - 1)
    for low in (-most, -most // 2, -1, 0, most - 2):
        for high in (low, low + 1, most - 1):
            for count in (1, 100, 199):
                query = scale_frame(program, np.where(np.arange(200) < count, low, high))
                assert np.abs(query.elements).max() <= program.shape.query_limit
                assert 0 <= query.levels.min() <= query.levels.max() < 2**query.planes
                assert query.spacing < 2**15


def test_a_networks_cross_talk_is_dropped():
    sample = Outputs.load(SAMPLE)[::4]
    replies = Standalone(sample.books).decode(np.rint(sample.queries.astype(float) * 8))
    truth = [[tuple(term) for term in own if term[0] >= 0] for own in sample.objects.tolist()]
    assert share_right(replies, truth) >= 0.97


def test_a_neighbouring_level_is_not_trusted():
    rng = np.random.default_rng(0)
    levels = rng.choice([-1, 1], 256) * np.where(np.arange(256) < 12 * np.c_[:10], -1, 1)
    chip = Standalone(Codebooks([rng.choice([-1, 1], (12, 256)), levels]))
    for sigma in 0, 2:
        replies, truth, _ = trial(chip, [1] * 3, sigma, frames=20)
        trusted = [at for at, reply in enumerate(replies) if reply.status < FrameStatus.UNRELIABLE]
        assert all(set(replies[at].terms) <= set(truth[at]) for at in trusted)
        assert sigma or len(trusted) >= 8


@pytest.mark.parametrize(
    ("options", "weights", "kept"),
    [
        ({"signed": True}, (1, -1, -0.6), 3),
        ({"terms": 2}, (1, 0.9, 0.6), 2),
        ({"threshold": 0.7}, (1, 0.9, 0.5), 2),
        ({"threshold": 0}, (1, 0.9, 0.2), 3),
        ({"method": "mixed", "width": 2, "depth": 4}, (1, 1, 1), 3),
        ({"proposer": "resonator"}, (1, 1, 1), 3),
        ({"proposer": "collision", "buckets": 64}, (1, 1, 1), 3),
    ],
)
def test_options(options, weights, kept):
    replies, truth, _ = trial(Standalone(SMALL, **options), weights, 0.1, frames=10)
    assert share_right(replies, [own[:kept] for own in truth]) >= 0.9
    assert np.sign(sorted(replies[0].weights)).tolist() == np.sign(sorted(weights[:kept])).tolist()


def test_a_frame_that_runs_out_of_time_keeps_its_last_finished_try():
    sizes = {"board": "ecpix5-85f"}
    for limit, counts in (600, {0}), (2500, set(range(1, 14))):
        replies, *_ = trial(Standalone(PAPER, max_cycles=limit, **sizes), [1] * 14, 2, frames=5)
        assert {len(reply.terms) for reply in replies} <= counts
        assert all(limit - 200 < reply.cycles < limit for reply in replies)
        assert counts != {0} or {reply.status for reply in replies} == {FrameStatus.UNRELIABLE}


def test_the_reference_alone_gives_the_same_terms():
    chip = Standalone(SMALL)

    class Reference:
        def exchange(self, setup, queries):
            words = compute_reply(chip.shape, SMALL.arrays, setup, queries.words)
            return Packets.join([np.array(words, np.uint32)])

    frame = np.rint(
        20 * SMALL.encode([(1, 2, 3), (4, 0, 6)]) + np.random.default_rng(0).normal(0, 9, 200)
    ).astype(int)
    reply = Model(chip.program, SMALL.arrays, Reference()).compute_reply(frame)
    assert reply[:3] == chip.decode(frame)[:3]
    assert len(reply.terms) == 2


def test_beats_are_as_the_manual_says():
    chip = Standalone(Codebooks.random((3, 2), 18, seed=0), sample_bits=4)
    assert chip.frame_beats([-1, 2, 0, -8] + [0] * 13 + [7]) == [0x802F, 0, 0, 0, 0x70]
    reply = Reply([(258, 1)], [-768], FrameStatus.APPROXIMATE, cycles=0)
    assert reply.beats(factors=2) == [0xFFFFFD00_0001_0102, 0x0001_0001]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_bits": 32}, "from 2 to 24"),
        ({"samples_per_beat": 0}, "from 1 to 256"),
        ({"max_cycles": 10}, "max_cycles is 10; use"),
        ({"terms": 0}, "from 1 to 50"),
        ({"threshold": 2}, "a share from 0 to 1"),
        ({"depth": 3}, "belongs to method 'mixed'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(UnbundleError, match=message):
        Standalone(SMALL, **options)


def test_a_core_that_a_board_cannot_hold_is_refused():
    with pytest.raises(UnbundleError, match="does not fit icebreaker: it needs about"):
        Standalone(PAPER, board="icebreaker")


def test_the_icebreaker_example_will_answer_its_scenes():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/icebreaker_standalone.py"))
    replies = example["chip"].decode(example["frames"])
    assert [reply.terms for reply in replies] == list(map(sorted, example["scenes"]))
    assert "sensor" in to_rtlil(example["Top"](), "top")


def test_codebooks_that_need_a_host_are_refused():
    with pytest.raises(UnbundleError, match="takes bipolar codebooks"):
        Standalone(Codebooks.random((4, 4), 64, seed=0, model="fhrr"))


@pytest.mark.parametrize(
    ("frame", "message"),
    [([0.5] * 256, "whole"), ([np.nan] * 256, "whole"), ([128] * 256, "127"), ([0] * 9, "9 elem")],
)
def test_bad_frames_are_refused(chip, frame, message):
    with pytest.raises(UnbundleError, match=message):
        chip.decode(frame)
