# amaranth: UnusedElaboratable=no
"""How the core is put together: its connections, the rules between its blocks, and its names."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from amaranth import Const, Elaboratable, Fragment, Module, Signal, Value
from amaranth.hdl._ast import Assign
from amaranth.hdl._xfrm import LHSMaskCollector
from amaranth.lib import wiring
from tests.hw.designs import list_components

import unbundle
from unbundle import Codebooks, Standalone
from unbundle.spec.settings import Round, Settings, build_setup_packet
from unbundle.spec.shape import Shape
from unbundle_hw.control.sampler import Sampler
from unbundle_hw.control.scan_proposer import ScanProposer
from unbundle_hw.control.selector import Selector
from unbundle_hw.core import Core
from unbundle_hw.pipeline import delay_signal
from unbundle_hw.tools import to_rtlil
from unbundle_hw.top import Top
from unbundle_sim.runner import BenchFailure
from unbundle_sim.scenarios import make_random_books, make_random_queries
from unbundle_sim.scoreboard import check_core

FOLDED = Shape((3, 4), 16, rows=1, probes=1, fold=8, table=16, team=2, writable=True)
WHOLE = Shape((3, 4), 16, rows=2, probes=2, fold=16, table=16, team=2)
BOOKS = make_random_books(np.random.default_rng(0), WHOLE)


def test_every_input_of_every_block_is_connected():
    """Amaranth leaves a forgotten input at zero, and says nothing."""
    core = Core(replace(WHOLE, buckets=4, span=16), BOOKS)
    statements = Fragment.get(core, None).statements.values()
    driven = {id(signal) for domain in statements for signal in domain._lhs_signals()}
    inputs = {
        (name, *path): id(Value.cast(port))
        for name, block in vars(core).items()
        if isinstance(block, wiring.Component)
        for path, member, port in block.signature.flatten(block)
        if member.flow == wiring.In and not isinstance(port, Const)
    }
    assert ("convergence_detector", "stop") in inputs
    assert [name for name, signal in inputs.items() if signal not in driven] == []


def find_overridden_signals(fragment):
    """The signals with an unconditional combinational assignment and a second one."""
    assignments = []
    for statement in fragment.statements.get("comb", ()):
        collector = LHSMaskCollector()
        collector.visit_stmt(statement)
        assignments += [(isinstance(statement, Assign), *each) for each in collector.masks()]
    unconditional, assigned, names = Counter(), Counter(), set()
    for always, signal, mask in assignments:
        if mask & (assigned if always else unconditional)[id(signal)]:
            names.add(signal.name)
        assigned[id(signal)] |= mask
        unconditional[id(signal)] |= mask * always
    return names


def test_no_assignment_overrides_a_connection():
    """Amaranth lets the last assignment win, so the earlier one would misstate the wiring."""
    overridden = {
        (type(component).__name__, name)
        for component, fragment in list_components()
        if isinstance(component, wiring.Component)
        for name in find_overridden_signals(fragment)
    }
    assert overridden == set()


def test_an_overridden_connection_is_found():
    m, pair, split = Module(), Signal(2, name="pair"), Signal(2, name="split")
    m.d.comb += [pair.eq(1), split[0].eq(1)]
    with m.If(split[0]):
        m.d.comb += [pair[1].eq(1), split[1].eq(1)]
    assert find_overridden_signals(Fragment.get(m, None)) == {"pair"}


def test_the_standalone_core_uses_only_the_ports_of_its_inner_core():
    standalone = Standalone(Codebooks(BOOKS), max_cycles=2000).component()
    core = standalone.core

    class PortsOnly(Elaboratable):
        def __init__(self):
            vars(self).update({name: getattr(core, name) for name in core.signature.members})

        def elaborate(self, platform):
            return core

    standalone.core = PortsOnly()
    assert "statistics__delta" in to_rtlil(standalone, "top")


def drive_stray_operation(m, sampler):
    m.d.comb += sampler.op.payload.replay.eq(1)


def drive_stray_command(m, selector):
    m.d.comb += selector.command.entry.negative.eq(1)


def drive_unstable_key(m, scan_proposer):
    odd = Signal()
    m.d.sync += odd.eq(~odd)
    m.d.comb += scan_proposer.control.merge.keys.payload.eq(odd)


@pytest.mark.parametrize(
    ("block", "mutate", "message"),
    [
        (
            Sampler,
            drive_stray_operation,
            "the loader drives the vector unit .*; the sampler drives",
        ),
        (Selector, drive_stray_command, "the merger drives the table .*; the selector drives"),
        (ScanProposer, drive_unstable_key, "the stream of keys changed its payload"),
    ],
)
def test_the_bench_names_a_broken_rule(monkeypatch, block, mutate, message):
    def elaborate(self, platform, original=block.elaborate):
        m = original(self, platform)
        mutate(m, self)
        return m

    monkeypatch.setattr(block, "elaborate", elaborate)
    settings = Settings(table=16, budget=1, resonate=1, iterations=1)
    query = max(make_random_queries(np.random.default_rng(0), FOLDED, BOOKS, 4).split(), key=len)
    with pytest.raises(BenchFailure, match=message):
        check_core(
            FOLDED, BOOKS, [(build_setup_packet(FOLDED, settings, [Round(0, 0, 16)]), query)]
        )


@pytest.mark.parametrize("shape", [FOLDED, WHOLE], ids=["folded", "whole"])
def test_every_signal_and_block_has_a_name(shape):
    """Amaranth calls a signal `$signal` or the like unless it is assigned alone or named."""
    design = to_rtlil(Top(shape, BOOKS), "top")
    names = re.findall(r"(?m)^ *(?:wire|memory|module) .*?\\(\S+)$", design)
    assert len(names) > 1000
    assert {name for name in names if re.search(r"(^|\.)U?\$", name)} == set()


def test_the_gateware_and_the_engine_both_follow_the_latencies(tmp_path):
    """With each one a cycle longer, the two still agree on every cycle."""
    package = Path(unbundle.__file__).parent
    shutil.copytree(package, tmp_path / "unbundle", ignore=shutil.ignore_patterns("__pycache__"))
    timing = tmp_path / "unbundle/spec/timing.py"
    slower, changed = re.subn(r"(?m)^\w+_LATENCY = \d+$", r"\g<0> + 1", timing.read_text())
    assert changed >= 10
    timing.write_text(slower)
    shapes = Path(__file__).with_name("test_core.py::test_shapes")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    subprocess.run(
        [sys.executable, "-m", "pytest", f"{shapes}[folded]", f"{shapes}[five factors]"],
        env={**os.environ, "PYTHONPATH": path, "NUMBA_DISABLE_JIT": "1"},
        check=True,
    )


def test_a_latency_that_a_block_cannot_meet_is_refused():
    with pytest.raises(ValueError, match="raise its latency"):
        delay_signal(Module(), Signal(), -1, "early")
