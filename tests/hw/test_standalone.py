"""The exported cores against their models: every beat, and the cycle of each closing beat."""

import numpy as np
import pytest

from unbundle import Codebooks, Standalone
from unbundle.bench.trials import random_terms
from unbundle.ip.packet_core import PacketIp
from unbundle.ip.standalone_core import StandaloneIp
from unbundle.spec.shape import Shape
from unbundle.spec.standalone import FrameStatus
from unbundle.standalone import model
from unbundle_hw.axi import Axi
from unbundle_hw.export import AxiCore
from unbundle_sim.runner import run_bench

BENCH = "unbundle_sim.benches.axi"


def generate_frames(chip, count, seed):
    """Unequal weights, any noise, a constant now and then, and any gain."""
    books, rng = chip.books, np.random.default_rng(seed)
    max_sample = 2 ** (chip.program.sample_bits - 1)
    for _ in range(count):
        terms = random_terms(books, 1, rng.integers(1, 6), rng)[0]
        query = books.encode(terms, rng.choice([10, 10, 10, 7, 7, 5, 3, 2, -4], len(terms)))
        query = query + rng.choice([0, 0, 0.3, 1, 3, 12]) * rng.standard_t(3, books.dim)
        query += rng.choice([0, 0, 0, 37.6])
        gain = max_sample / np.abs(query).max() / rng.choice([0.9, 1, 3, 6])
        gain = max(1, int(gain)) if rng.random() < 0.3 else gain
        yield np.clip(np.rint(query * gain), -max_sample, max_sample - 1).astype(int)


def check_frames(chip, frames):
    ip = StandaloneIp(chip)
    regression = ip.regression(np.array(frames))._replace(smoke=ip.traffic(frames[:2]))
    run_bench(Axi(chip.component()), BENCH, regression)


def test_every_validation_rule(monkeypatch):
    """On the first frames, of many, that take each branch through the attempts."""
    chip = Standalone(Codebooks.random((4, 3, 5), 64, seed=1), max_cycles=2000, lanes=4, fold=32)
    branches = set()

    def validate_attempt(program, attempt, query, summary, original=model.validate_attempt):
        validation = original(program, attempt, query, summary)
        undominated = original(program, attempt, query, summary._replace(max_weight_change=0))
        branches.add((attempt.acceptance, validation.next_attempt))
        branches.add((validation.status, len(validation.kept) > 0))
        branches.add(
            ("passes", min(validation.passes, 4), len(summary.weights) > len(validation.kept))
        )
        branches.add("dominated" if undominated.next_attempt != validation.next_attempt else None)
        branches.add("offset" if query.offset % (query.spacing << query.planes - 1) else None)
        gapless = summary._replace(
            indices=np.vstack([summary.indices, [0, 0, 0]]), weights=np.append(summary.weights, 0)
        )
        has_gap = len(original(program, attempt, query, gapless).kept) != len(validation.kept)
        branches.add("gap" if has_gap else None)
        branches.add("many" if len(validation.kept) > 3 else None)
        return validation

    def drop_negligible_weights(summary, original=model.drop_negligible_weights):
        branches.add("negligible" if original(summary).candidates < summary.candidates else None)
        return original(summary)

    monkeypatch.setattr(model, "validate_attempt", validate_attempt)
    monkeypatch.setattr(model, "drop_negligible_weights", drop_negligible_weights)
    frames, seen = [], set()
    for frame in generate_frames(chip, 1000, seed=0):
        branches.clear()
        reply = chip.decode(frame)
        if reply.cycles > chip.program.search_cycles:
            branches = {("late", reply.status, bool(reply.terms))}
        if not branches <= seen:
            frames.insert(0 if "many" in branches else len(frames), frame)
            seen |= branches
    required = {"dominated", "gap", "offset", "negligible", "many", ("passes", 4, True)}
    assert seen >= required | {("late", status, True) for status in list(FrameStatus)[1:3]}
    check_frames(chip, frames)


@pytest.mark.parametrize(
    ("sizes", "dim", "options"),
    [
        ((9,), 33, {"sample_bits": 16, "samples_per_beat": 3, "signed": True, "threshold": 0.3}),
        ((5, 3), 32, {"sample_bits": 3, "samples_per_beat": 32, "method": "mixed", "depth": 1}),
    ],
    ids=["wide", "narrow"],
)
def test_edge_case_frames(sizes, dim, options):
    chip = Standalone(Codebooks.random(sizes, dim, seed=2), max_cycles=3000, **options)
    frames = list(generate_frames(chip, 6, seed=3))
    if options.get("signed"):
        frames.append(chip.books.encode([(2,), (7,)], [3000, -2000]) + 20_000)
        assert min(chip.decode(frames[-1]).weights) < 0
    assert sum(bool(reply.terms) for reply in chip.decode(frames)) >= 2
    check_frames(chip, frames)


def test_the_packet_core_recovers():
    books = Codebooks.random((5, 3), 40, seed=3)
    shape = Shape(books.sizes, books.dim, rows=2, probes=1, fold=16, table=64, writable=True)
    run_bench(AxiCore(shape, books.arrays), BENCH, PacketIp(books, shape).regression(None))
