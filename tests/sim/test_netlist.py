"""A synthesised netlist, block RAMs and carry chains included, against the model."""

import numpy as np

from unbundle.model.engine.device import ModelDevice
from unbundle.spec.shape import Shape
from unbundle_boards.families.ice40 import HINTS
from unbundle_hw.core import Core
from unbundle_hw.tools import run_yosys, to_rtlil
from unbundle_sim.compiler import CORE_STREAMS, compile_design
from unbundle_sim.devices import CoreDevice
from unbundle_sim.regression import assert_same_replies
from unbundle_sim.scenarios import make_random_books, make_random_queries, make_random_setup


def test_an_ice40_netlist_decodes_with_the_bits_of_the_model(tmp_path):
    shape = Shape((9, 12), 64, rows=1, probes=1, fold=4, table=32, team=2)
    rng = np.random.default_rng(0)
    books = make_random_books(rng, shape)
    (tmp_path / "core.il").write_text(to_rtlil(Core(shape, books), "top"))
    synthesis = f"read_rtlil core.il; {HINTS}; synth_ice40 -run :check"
    run_yosys(f"{synthesis}; delete =A:blackbox =A:whitebox; write_json core.json", tmp_path)
    netlist = (tmp_path / "core.json").read_text()
    assert netlist.count('"type": "SB_RAM40_4K"') >= 8
    read = "read_json design; read_verilog -defer +/ice40/cells_sim.v"
    device = CoreDevice(shape, compile_design(netlist, CORE_STREAMS, read=read))
    model = ModelDevice(shape, books)
    for resonate, mixed in (0, 0), (1, 0), (1, 1):
        setup = make_random_setup(rng, shape, resonate=resonate, mixed=mixed, budget=3)
        queries = make_random_queries(rng, shape, books, 4)
        assert_same_replies(
            "netlist", device.exchange(setup, queries), model.exchange(setup, queries)
        )
