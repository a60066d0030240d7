"""The small arithmetic blocks on every input. Random queries seldom reach their corners."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from amaranth import Array, Cat, Module, Mux, Signal, signed
from amaranth.sim import Simulator
from numpy.testing import assert_array_equal
from tests.hw.exhaustive import run_exhaustive

from unbundle.spec import timing
from unbundle.spec.passes import Pass
from unbundle.spec.settings import GAIN_SHIFT, ROUND_FIELDS, SETUP_FIELDS
from unbundle.spec.shape import MAX_ROWS, Shape
from unbundle_hw import layouts
from unbundle_hw.control.mixed_radix_counter import add_outer_counter
from unbundle_hw.control.weight_update_unit import WeightUpdateUnit
from unbundle_hw.datapath.accumulators import Accumulators
from unbundle_hw.datapath.lfsr import NOISE, NoiseSource
from unbundle_hw.datapath.popcount import HammingDistance
from unbundle_hw.datapath.threshold import ThresholdUnit
from unbundle_hw.pipeline import add_or_subtract, delay_signal, is_at_most_one_hot


def simulate(design, bench):
    simulator = Simulator(design)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


def test_add_or_subtract():
    """The four kinds of operands that the core gives it."""

    def build(m, x):
        pairs = (x.a, x.u), (x.u, x.v), (0, x.a), (0, x.u)
        return [add_or_subtract(a, b, x.minus) for a, b in pairs]

    x, results = run_exhaustive(build, a=signed(5), u=5, v=5, minus=1)
    sign = 1 - 2 * x["minus"]
    a, u, v = x["a"], x["u"], x["v"]
    assert_array_equal(results, [a + sign * u, u + sign * v, sign * a, sign * u])


def test_is_at_most_one_hot():
    widths = 1, 2, 5, MAX_ROWS + 1
    x, results = run_exhaustive(
        lambda m, x: [is_at_most_one_hot(x.bits[:w]) for w in widths], bits=widths[-1]
    )
    assert_array_equal(results, [np.bitwise_count(x["bits"] % 2**w) <= 1 for w in widths])


def test_popcount_of_every_narrow_word():
    widths, latency = (4, 8, 16), timing.get_popcount_latency(16)

    def build(m, x):
        counts = []
        for width in widths:
            m.submodules[f"of{width}"] = block = HammingDistance(width)
            m.d.comb += [block.a.eq(x.a), block.b.eq(x.b.replicate(8))]
            counts.append(
                delay_signal(m, block.count, latency - timing.get_popcount_latency(width), "count")
            )
        return counts

    x, results = run_exhaustive(build, latency, a=16, b=2)
    differing = x["a"] ^ x["b"] * 0x5555
    assert_array_equal(results[:3], [np.bitwise_count(differing % 2**w) for w in widths])


@pytest.mark.parametrize("width", [32, 64, 128, 256, 512, 1024])
def test_popcount_reaches_every_count_of_a_wide_word(width):
    """The word fills in a random order, so each column of the tree ends up at its fullest."""
    positions = np.random.default_rng(width).permutation(width).tolist()
    words = list(itertools.accumulate((1 << position for position in positions), initial=0))
    block, latency, counts = HammingDistance(width), timing.get_popcount_latency(width), []

    async def bench(sim):
        for word in words + [0] * latency:
            sim.set(block.a, word)
            counts.append(sim.get(block.count))
            await sim.tick()

    simulate(block, bench)
    assert counts[latency:] == list(range(width + 1))


def test_threshold_at_every_distance_and_noise():
    """At D=31 the loudest noise brings an activation to the very top of its width."""
    shape = Shape.default((2,), 31)
    bits = layouts.make_threshold_shape(shape).width
    levels = -(1 << bits - 1), -511, -1, 0, 1, 510, 511, (1 << bits - 1) - 1

    def build(m, x):
        m.submodules.block = block = ThresholdUnit(shape)
        late = delay_signal(m, x, timing.THRESHOLD_LATENCY - 1, "late")
        m.d.comb += [block.distance.eq(x.distance), block.noise.eq(x.noise)]
        m.d.comb += [block.live.eq(late.live), block.threshold.eq(Array(levels)[late.level])]
        return block.activation, block.active

    x, results = run_exhaustive(
        build, timing.THRESHOLD_LATENCY, distance=5, noise=NOISE, live=1, level=3
    )
    noisy = shape.dim - 2 * x["distance"] + x["noise"]
    active = x["live"] & (noisy > np.take(levels, x["level"]))
    possible = abs(x["noise"]) <= layouts.NOISE_PEAK
    assert_array_equal(results[:2, possible], [noisy[possible], active[possible]])


def test_every_noise_sample_at_every_level():
    seeding = 3  # The seed passes through the master, its seed register and the probe's LFSR.

    def build(m, x):
        m.submodules.block = block = NoiseSource(rows=1, probes=1)
        m.d.comb += Cat(block.reseed, block.enable, block.assign_seed, block.start).eq(-1)
        m.d.comb += [
            block.seed.eq(x.fields),
            block.amplitude.eq(delay_signal(m, x.level, seeding, "level")),
        ]
        return block.samples

    x, results = run_exhaustive(
        build, seeding + timing.NOISE_LATENCY, fields=16, level=SETUP_FIELDS["noise"]
    )
    a, b, c, d = (x["fields"] >> at & 15 for at in range(0, 16, 4))
    assert_array_equal(results[0], (a + b - c - d) << x["level"] >> 3)
    assert abs(results[0]).max() == layouts.NOISE_PEAK


def test_accumulators_sum_every_residual_under_every_mask():
    """Two elements of four bits. A case takes four cycles: clear, add to each, and measure."""
    shape = SimpleNamespace(
        fold=2, chunks=1, residual_bits=4, key_bits=1, factors=1, team=1, buckets=0, span=0
    )

    def build(m, x):
        m.submodules.block = block = Accumulators(shape)
        m.d.comb += [
            block.op.clear.eq(x.phase == 0),
            block.op.add.eq((x.phase == 1) | (x.phase == 2)),
            block.op.amount.eq(Array([0, x.first, x.second, 0])[x.phase]),
            block.op.magnitude.eq(x.magnitude),
            block.mask.eq(delay_signal(m, Mux(x.phase == 3, x.mask, x.phase), 1, "mask")),
        ]
        return [block.total]

    x, results = run_exhaustive(
        build, 3, phase=2, first=signed(4), second=signed(4), mask=2, magnitude=1
    )
    values = np.array([x["first"], x["second"]])
    flipped = np.where(x["magnitude"], values < 0, [x["mask"] & 1, x["mask"] >> 1])
    total = np.where(flipped, ~values, values).sum(axis=0)
    assert_array_equal(results[0, x["phase"] == 3], total[x["phase"] == 3])


@pytest.mark.parametrize("full", [False, True], ids=["below the L1 limit", "at the L1 limit"])
def test_weight_update_unit_refines_every_weight_by_every_mean(monkeypatch, full):
    """With weights of three bits, under every shrinkage, gain and mode."""
    unit, largest, latency = 5, 7, timing.WEIGHT_UPDATE_LATENCY
    monkeypatch.setattr("unbundle_hw.control.weight_update_unit.UNIT", unit)
    shape = SimpleNamespace(
        key_bits=1, weight_bits=3, residual_bits=4, chunks=1, l1_limit=0 if full else 8
    )

    def build(m, x):
        m.submodules.block = block = WeightUpdateUnit(shape)
        m.d.comb += [
            block.entry_valid.eq(1),
            block.new_query.eq(1),
            block.pass_kind.eq(Pass.REFINE),
        ]
        m.d.comb += [block.entry.weight.eq(x.weight), block.entry.negative.eq(x.negative)]
        m.d.comb += [block.mean.eq(x.mean), block.shrinkage.eq(x.shrinkage), block.gain.eq(x.gain)]
        m.d.comb += [block.unit_weights.eq(x.unit), block.signed_weights.eq(x.signed)]
        result = block.result
        return Mux(result.negative, -result.weight, result.weight), block.delta

    # Settings must stand while a candidate passes, so each set of them runs its cases twice.
    cases = {"weight": 3, "negative": 1, "mean": signed(5), "again": 1}
    settings = {"shrinkage": 3, "gain": ROUND_FIELDS["gain"], "unit": 1, "signed": 1}
    x, results = run_exhaustive(build, latency, **cases, **settings)
    old = np.where(x["negative"], -x["weight"], x["weight"])
    total = old + x["mean"]
    estimate = np.minimum(np.where(x["signed"], abs(total), total.clip(0)), largest)
    amplified = (estimate - x["shrinkage"]).clip(0) * x["gain"] >> GAIN_SHIFT
    new = np.sign(total | 1) * np.minimum(amplified, np.where(x["unit"], unit, estimate))
    new = np.where(full & (abs(new) > abs(old)), old, new)
    settled = np.roll(x["again"], -latency) >= x["again"]
    settled[0] = False  # `pass_kind` reaches its register a cycle after the start
    assert_array_equal(results[:2, settled], [new[settled], (new - old)[settled]])


@pytest.mark.parametrize("sizes", [(1, 1, 9), (2, 3, 4, 9), (5, 8, 9), (7, 9)], ids=str)
def test_the_mixed_radix_counter_visits_every_index_in_order_and_wraps(sizes):
    m, advance = Module(), Signal()
    indices, last = add_outer_counter(m, Shape.default(sizes, 16), advance)
    m.d.sync += Signal(name="clocked").eq(1)
    visits = list(itertools.product(*map(range, sizes[:-1])))

    async def bench(sim):
        for visit, moves in itertools.product(visits * 2, (0, 1)):
            assert tuple(map(sim.get, indices)) == visit
            assert sim.get(last) == (visit == visits[-1])
            sim.set(advance, moves)
            await sim.tick()

    simulate(m, bench)
