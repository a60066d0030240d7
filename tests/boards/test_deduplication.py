"""A cluster whose cores are deduplicated into one module."""

from dataclasses import replace

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import wiring

from unbundle.model.engine.device import ModelDevice
from unbundle.spec.frames import BAUD
from unbundle.spec.shape import Shape
from unbundle_boards import find_board
from unbundle_boards.deduplication import FLATTEN, WRAPPER_INSTANCE, deduplicate_cores
from unbundle_boards.families import detect_family
from unbundle_boards.families.ecp5 import SHALLOW_LOGIC
from unbundle_boards.flow import Flow
from unbundle_hw.cluster.cluster import Cluster
from unbundle_hw.tools import to_rtlil
from unbundle_hw.top import Top
from unbundle_sim.compiler import CORE_STREAMS, compile_design
from unbundle_sim.devices import CoreDevice
from unbundle_sim.regression import assert_same_replies
from unbundle_sim.scenarios import make_random_books, make_random_queries, make_random_setup

SHAPE = Shape((3, 4), 16, rows=1, probes=1, fold=4, table=32, team=1, cores=2)


def test_merged_cores_decode_with_the_bits_of_the_model():
    rng = np.random.default_rng(0)
    books = make_random_books(rng, SHAPE)
    merged = deduplicate_cores(to_rtlil(Cluster(SHAPE, books), "top"))
    assert WRAPPER_INSTANCE.findall(merged) == [r"\top.core_wrapper0"] * 2
    read = f"read_rtlil design; hierarchy -check -top top; proc; {FLATTEN}"
    device = CoreDevice(SHAPE, compile_design(merged, CORE_STREAMS, read=read))
    setup, queries = (
        make_random_setup(rng, SHAPE, budget=3),
        make_random_queries(rng, SHAPE, books, 8),
    )
    expected = ModelDevice(SHAPE, books).exchange(setup, queries)
    assert_same_replies("merged", device.exchange(setup, queries), expected)


def test_cores_with_other_codebooks_stay_apart():
    class Two(wiring.Component):
        def elaborate(self, platform):
            m, rng = Module(), np.random.default_rng(0)
            m.submodules.a, m.submodules.b = (
                Cluster(SHAPE, make_random_books(rng, SHAPE)) for _ in range(2)
            )
            return m

    wrappers = WRAPPER_INSTANCE.findall(deduplicate_cores(to_rtlil(Two({}), "top")))
    assert wrappers == [r"\top.a.core_wrapper0"] * 2 + [r"\top.b.core_wrapper0"] * 2


@pytest.mark.parametrize(("cores", "netlist_edits"), [(1, True), (2, True), (2, False)])
def test_only_a_cluster_is_planned_for_shallow_logic(cores, netlist_edits):
    family, shape = detect_family(find_board("ulx3s-25f").platform()), replace(SHAPE, cores=cores)
    flow = Flow(
        family,
        family.find_fastest_setting(50),
        "uart",
        BAUD,
        cores=cores,
        netlist_edits=netlist_edits,
    )
    plan = flow.plan(Top(shape, make_random_books(np.random.default_rng(0), shape)))
    assert plan.files["top.ys"].startswith(SHALLOW_LOGIC) == (cores > 1)
    assert ("keep_hierarchy" in plan.files["top.il"]) == (cores > 1 and netlist_edits)
