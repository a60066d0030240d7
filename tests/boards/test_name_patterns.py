"""The build flow finds cells and clocks by name, so each pattern must match today's gateware."""

import re

import numpy as np
import pytest
from tests.boards.test_build import make_flow

from unbundle.spec.shape import Shape
from unbundle_boards import find_board
from unbundle_boards.deduplication import WRAPPER_INSTANCE
from unbundle_boards.floorplan import CONTROL, CONTROL_BLOCKS
from unbundle_boards.timing import CORE_CLOCK
from unbundle_hw.top import Top
from unbundle_sim.scenarios import make_random_books

SHAPE = Shape((3, 4), 16, rows=1, probes=1, fold=4, table=32, team=1, cores=2)


@pytest.fixture(scope="module")
def rtlil():
    flow = make_flow(find_board("ulx3s-85f"), 50, cores=SHAPE.cores, netlist_edits=False)
    top = Top(SHAPE, make_random_books(np.random.default_rng(0), SHAPE))
    return flow.plan(top).files["top.il"]


def list_modules(rtlil):
    return dict(re.findall(r"(?ms)^module \\(\S+)$(.*?)^end$", rtlil))


def test_deduplication_finds_every_core(rtlil):
    assert len(WRAPPER_INSTANCE.findall(rtlil)) == SHAPE.cores


@pytest.mark.parametrize("block", CONTROL_BLOCKS)
def test_the_floorplan_finds_each_control_block_in_every_core(rtlil, block):
    paths = [
        f"{module}.{cell}"
        for module, text in list_modules(rtlil).items()
        for cell in re.findall(r"(?m)^  (?:cell|memory) .*\\(\S+) *$", text)
        if cell == block
    ]
    matches = filter(None, map(CONTROL.search, paths))
    assert sorted(int(match[1]) for match in matches) == list(range(SHAPE.cores))


def test_every_alias_of_the_core_clock_matches_and_the_link_clock_does_not(rtlil):
    """nextpnr may report a clock under the name that it has in any module."""
    clocks = {"core": set(), "link": set()}
    for module, text in list_modules(rtlil).items():
        names = re.findall(r"connect \\CLK \\(\S+)", text)
        if module.startswith("top.bridge.top"):
            clocks["core"].update(names)
        elif module.startswith("top.bridge.uart"):
            clocks["link"].update(names)
    clocks["core"].update(re.findall(r"connect \\CLKOS \\(\S+)", rtlil))
    assert all(clocks.values())
    assert not any(map(CORE_CLOCK.search, clocks["link"]))
    assert all(map(CORE_CLOCK.search, clocks["core"]))
