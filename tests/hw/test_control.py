"""cocotb benches for the sequencers. Those that only call others are benched in the core."""

import random

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.sim import Simulator
from tests.hw.blocks import pack_entry, pack_fields, pack_indices, pack_setup, split_chunks

from unbundle.model.reference import resonator, weight_update
from unbundle.model.reference.controller import SearchResult
from unbundle.model.reference.packets import pack_reply
from unbundle.model.reference.table import merge_proposals
from unbundle.search.codec import build_query_packets
from unbundle.spec import timing
from unbundle.spec.packets import Outcome
from unbundle.spec.passes import Pass
from unbundle.spec.settings import Round, Settings, build_setup_packet
from unbundle.spec.shape import Shape
from unbundle_hw import layouts
from unbundle_hw.control import table
from unbundle_hw.control.convergence_detector import ConvergenceDetector
from unbundle_hw.control.loader import Loader
from unbundle_hw.control.merger import Merger
from unbundle_hw.control.projector import Projector
from unbundle_hw.control.proposer_mux import ProposerMux
from unbundle_hw.control.sampler import Sampler
from unbundle_hw.control.scan_sequencer import ScanSequencer
from unbundle_hw.control.selector import Selector
from unbundle_hw.control.weight_update_unit import WeightUpdateUnit
from unbundle_hw.datapath.scanner import make_scan_layout
from unbundle_hw.layouts import Mask
from unbundle_sim.benches.ports import Script

SHAPE = Shape((5, 7), 64, rows=2, probes=2, fold=64, table=16, team=2)


def pack_operation(**fields):
    return pack_fields(layouts.make_operation_layout(SHAPE), **fields)


class WithTable(wiring.Component):
    """A sequencer on a real table, which the bench can also command."""

    def __init__(self, block):
        self.block = block
        members = dict(block.signature.members)
        super().__init__(members | {name: members[name].flip() for name in ("command", "table")})

    def elaborate(self, platform):
        m = Module()
        m.submodules.block, m.submodules.ring = self.block, (ring := table.Table(SHAPE))
        for (path, member, outer), (_, _, inner) in zip(
            self.signature.flatten(self), self.block.signature.flatten(self.block), strict=True
        ):
            if path[0] not in ("command", "table"):
                m.d.comb += inner.eq(outer) if member.flow == wiring.In else outer.eq(inner)
        m.d.comb += [
            ring.command.eq(self.command.as_value() | self.block.command.as_value()),
            self.block.table.eq(ring.view),
            self.table.eq(ring.view),
        ]
        return m


def fill_table(script, candidates):
    """Push them into the table. Returns the first free cycle."""
    for cycle, candidate in enumerate(candidates.items()):
        command = (
            pack_fields(table.make_command_layout(SHAPE), push=1)
            | pack_entry(SHAPE, *candidate) << 4
        )
        script.drive(cycle, command=command)
    script.drive(len(candidates), command=0)
    return len(candidates) + 1


def test_table_and_merger():
    script, candidates = Script(), {(0, 3): 9, (1, 1): 20, (3, 0): -4, (4, 6): 64}
    start = fill_table(script, candidates)
    script.drive(start, merge__run=1, setup=pack_setup(table=6))
    # Two cycles for a proposal, and two for each entry that it passes.
    proposals = {(0, 0): 2, (1, 1): 4, (2, 5): 2, (3, 4): 4}
    cycle, taken = start + timing.REWIND_LATENCY, []
    for indices, cycles in proposals.items():
        script.drive(
            cycle,
            merge__run=0,
            merge__keys__valid=1,
            merge__keys__payload=pack_indices(SHAPE, indices),
        )
        cycle += cycles
        taken.append(cycle - 1)
    script.drive(cycle, merge__keys__valid=0, merge__flush=1)
    free = cycle + 2  # one entry is left to move
    script.expect_pulses("merge__keys__ready", taken, until=free)
    script.expect_pulses("merge__done", [free - 1], until=free + 2)
    script.drive(free, command=pack_fields(table.make_command_layout(SHAPE), rewind=1))
    script.drive(free + 1, command=0)
    merged = merge_proposals(candidates, proposals, capacity=6)
    for cycle, candidate in enumerate(merged.items(), free + timing.REWIND_LATENCY):
        script.drive(cycle, command=pack_fields(table.make_command_layout(SHAPE), skip=1))
        view = (
            pack_fields(table.make_view_layout(SHAPE), ready=1, count=6)
            | pack_entry(SHAPE, *candidate) << 1
        )
        script.expect(cycle, table=view)
    script.run(WithTable(Merger(SHAPE)))


@pytest.mark.parametrize("cycles", [1234, 1 << 40])
def test_selector(cycles):
    script, candidates = Script(), {(0, 3): 9, (1, 1): 20, (2, 2): 9, (3, 0): -30, (4, 6): 5}
    start = fill_table(script, candidates)
    script.drive(start, call__run=1, keep=3, o__ready=1)
    script.drive(start + 1, call__run=0)
    answer = SearchResult(candidates, Outcome.EXHAUSTED, rounds=7, iterations=0)
    reply = pack_reply(SHAPE, answer, 3, cycles)
    script.drive(0, trailer=sum(word << 128 - 32 * i for i, word in enumerate(reply[:2:-1], 1)))
    # A pass drops one of five entries, the next one of four, and the third sends the rest.
    first = start + 1 + 3 * (timing.REWIND_LATENCY + 1) + 2 * (5 + 4)
    end = first + 3 + timing.TRAILER_CYCLES
    sent = [*range(first, first + 3), *range(end - len(reply[3:]), end)]
    for cycle, value in zip(sent, reply, strict=True):
        script.expect(cycle, o__payload=value | (cycle == end - 1) << 32)
    script.expect_pulses("o__valid", sent, until=end + 5)
    script.run(WithTable(Selector(SHAPE)))


@pytest.mark.parametrize(("unit", "signed"), [(1, 0), (0, 1)])
def test_weight_update_unit(unit, signed):
    script, rng, l1_norm = Script(), random.Random(unit), 0
    settings = Settings(table=16, budget=1, unit=unit, signed=signed)
    script.drive(0, unit_weights=unit, signed_weights=signed, pass_kind=Pass.REFINE.value)
    script.drive(0, shrinkage=11, gain=23)
    for cycle in range(2, 300):
        # An entry cannot weigh more than all that has been added so far.
        weights = 0, rng.randint(0, 64), rng.randint(0, (1 << SHAPE.weight_bits) - 1)
        weight = min(l1_norm, rng.choice(weights))
        mean = rng.choice([rng.randint(-90, 90), rng.randint(-4000, 4000)])
        indices, old = (cycle % 5, cycle % 7), -weight if signed and cycle % 2 else weight
        script.drive(cycle, entry_valid=1, entry=pack_entry(SHAPE, indices, old), mean=mean)
        thresholded = weight_update.apply_firm_threshold(
            weight_update.estimate_weight(SHAPE, settings, old, mean), 11, 23, unit
        )
        new = weight_update.limit_growth(SHAPE, l1_norm, old, thresholded)
        l1_norm += abs(new) - abs(old)
        script.expect(cycle + timing.WEIGHT_UPDATE_LATENCY, valid=1, delta=new - old)
        if new:
            script.expect(
                cycle + timing.WEIGHT_UPDATE_LATENCY, result=pack_entry(SHAPE, indices, new)
            )
    script.run(WeightUpdateUnit(SHAPE))


def test_loader_with_gaps():
    script, rng = Script(), np.random.default_rng(0)
    second = Round(admit=-3, shrinkage=77, gain=19)
    setup = build_setup_packet(
        SHAPE, Settings(table=9, budget=5, seed=99), [Round(0, 0, 0), second]
    )
    levels = rng.integers(0, 4, (1, 64)).astype(np.uint16)
    query = build_query_packets(levels, np.array([128]), np.array([-192]), np.array([7])).words
    script.drive(0, call__run=1, op__last_chunk=1, round_index=1)
    cycle = 0
    for position, value in enumerate([0, *setup, *query]):
        script.drive(cycle, i__valid=0)
        cycle += int(rng.integers(0, 3))
        script.drive(cycle, i__valid=1, i__payload=value)
        script.expect(cycle, i__ready=1)
        position -= len(setup) + 1
        if position == 1:
            script.drive(cycle + 1, i__valid=0)
            script.expect(cycle + 1, op__payload=pack_operation(clear=1, scratch=1), i__ready=0)
            script.expect(cycle + 2, op__payload=pack_operation(clear=1))
            script.expect(cycle + 3, op__payload=pack_operation(add=1, mask=Mask.ONES, amount=-192))
            cycle += 3
        if position in (3, 5):
            plane = position // 2 - 1
            add = pack_operation(add=1, mask=Mask.PLANE, amount=128 << plane)
            script.expect(cycle, op__valid=1, op__payload=add)
            script.expect(cycle + 1, plane=split_chunks(SHAPE, levels[0] >> plane & 1)[0])
        cycle += 1
    script.drive(cycle, i__valid=0)
    script.expect_pulses("call__done", [cycle - 1], until=cycle + 2)
    script.expect(
        cycle, keep=7, round=setup[-1], setup=int.from_bytes(setup[:6].tobytes(), "little")
    )
    script.run(Loader(SHAPE))


@pytest.mark.parametrize("dither", [0, 3])
def test_sampler(dither):
    script = Script()
    script.drive(0, setup=pack_setup(resonate=1, dither=dither), last_member=1, op__last_chunk=1)
    script.drive(1, call__run=1)
    script.drive(2, call__run=0)
    ops = []
    for member in range(2):
        sub_query = {"sign": 1, "vector": {"slot": 2, "member": member}}
        if dither:
            up, down = (
                [
                    pack_operation(add=1, mask=Mask.RANDOM, mark=i == 0, amount=lowest << i)
                    for i in range(6)
                ]
                for lowest in (6, -6)
            )
            ops += [*up, pack_operation(**sub_query, mask=Mask.ONES, amount=-192, replay=1), *down]
        else:
            ops.append(pack_operation(**sub_query, mask=Mask.RANDOM))
        for slot in 0, 1:
            vector = {"slot": slot, "member": member}
            ops.append(pack_operation(sign=1, scratch=1, mask=Mask.RANDOM, vector=vector))
    for cycle, payload in enumerate(ops, 2):
        script.expect(cycle, op__valid=1, op__payload=payload)
    script.expect_pulses("call__done", [2 + len(ops)], until=6 + len(ops))
    script.run(Sampler(SHAPE))


def test_scan_sequencer_sweeps_the_outer_factor_in_groups():
    script = Script()
    script.drive(0, call__run=1, scan__ready=1)
    script.drive(1, call__run=0)
    gate, accepted = 1, []
    for bank, group in enumerate([(0, 1), (2, 3), (4,)]):
        for probe, outer in enumerate(group):
            payload = pack_operation(key=pack_indices(SHAPE, (outer, 0)), factors=1)
            script.expect(gate + 1 + probe, op__payload=payload, probe_loaded=1 << probe)
        gate += len(group) + timing.FEED_LATENCY
        accepted.append(gate - 1)
        job = pack_fields(
            make_scan_layout(SHAPE), factor=1, probes=(1 << len(group)) - 1, bank=bank % 2
        )
        script.expect(gate - 1, scan__payload=job)
    script.drive(30, retired=1)
    script.drive(33, retired=0)
    script.expect_pulses("scan__valid", accepted, until=40)
    script.expect_pulses("call__done", [32 + timing.RETIRE_LATENCY], until=40)
    script.run(ScanSequencer(SHAPE))


def test_projector():
    script, cycle = Script(), 0
    script.drive(0, hits__valid=1, op__last_chunk=1)
    scans = [{1: 20, 3: 31, 4: 31}, {6: 17}]
    for factor, hits in enumerate(scans):
        for index, activation in hits.items():
            hit = pack_fields(layouts.make_hit_layout(SHAPE), index=index, activation=activation)
            add = {"key": pack_indices(SHAPE, (index, index)), "factors": 1 << factor, "add": 1}
            script.drive(cycle, hits__payload=hit)
            script.expect(
                cycle, op__payload=pack_operation(**add, scratch=1, amount=-2 * activation)
            )
            cycle += 1
        sign = {"sign": 1, "mask": Mask.RANDOM, "vector": {"slot": factor}}
        script.drive(cycle, hits__payload=pack_fields(layouts.make_hit_layout(SHAPE), end=1))
        script.expect(
            cycle, op__payload=pack_operation(**sign, scratch=1, amount=sum(hits.values()))
        )
        script.expect(cycle, hits__ready=0)
        script.expect(
            cycle + 1, op__payload=pack_operation(clear=1, scratch=1), hits__ready=factor == 0
        )
        cycle += 2
    best_key = pack_indices(SHAPE, map(resonator.select_top_codeword, scans))
    script.expect(
        cycle, op__payload=pack_operation(measure=1, factors=3, key=best_key), lookup__key=best_key
    )
    script.run(Projector(SHAPE))


def test_convergence_detector():
    script = Script()
    script.drive(1, enable=1, last_member=1, stop=30)
    for iteration, scores in enumerate([(-5, 29), (30, 29), (12, 29)]):
        for member, score in enumerate(scores):
            cycle = 10 * iteration + 2 + member
            script.drive(cycle, mean=score, mean_valid=1)
            script.drive(cycle + 2, lookup__key=10 * iteration + member)
        script.drive(cycle + 1, mean_valid=0)
        script.expect(cycle + timing.DECISION_LATENCY - 1, converged=iteration > 0)
    script.expect_pulses("decision_valid", [5, 15, 25], until=30)
    for member, best in enumerate([10, 1]):
        script.drive(30 + member, enable=0, best__member=member)
        script.expect(31 + member, best__key=best)
    script.run(ConvergenceDetector(SHAPE))


@pytest.mark.parametrize("selected", range(3))
def test_proposer_mux(selected):
    mux = ProposerMux(SHAPE, 3)

    async def bench(sim):
        sim.set(mux.call.run, 1)
        sim.set(mux.select, selected)
        for index, port in enumerate(mux.proposers):
            assert sim.get(port.run) == (index == selected)
            sim.set(port.merge.keys.payload, 5 + index)
        port = mux.proposers[selected]
        for source, sink in (
            (port.done, mux.call.done),
            (port.merge.run, mux.merge.run),
            (port.merge.flush, mux.merge.flush),
            (port.merge.keys.valid, mux.merge.keys.valid),
            (mux.merge.keys.ready, port.merge.keys.ready),
            (mux.merge.done, port.merge.done),
        ):
            assert not sim.get(sink)
            sim.set(source, 1)
            assert sim.get(sink)
        assert sim.get(mux.merge.keys.payload) == 5 + selected

    simulator = Simulator(mux)
    simulator.add_testbench(bench)
    simulator.run()
