"""The ECP5's adders after `optimize_carry_chains`, against Yosys's own models of the cells."""

import json
from copy import deepcopy
from itertools import count

import pytest
from amaranth import Cat, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.errors import UnbundleError
from unbundle_boards.carry_chains import OPEN, optimize_carry_chains
from unbundle_hw import tools
from unbundle_hw.pipeline import add_or_subtract, is_greater

SUMS = {
    "sum": lambda a, b, c, s: a + b,
    "difference": lambda a, b, c, s: a - b,
    "count": lambda a, b, c, s: a + 1,
    "above": lambda a, b, c, s: is_greater(a, b),
    "signed_order": lambda a, b, c, s: a.as_signed() <= c.as_signed(),
    "either": lambda a, b, c, s: add_or_subtract(a, c, s),
    "gated": lambda a, b, c, s: Mux(s, 0, b) + c,
    "chosen": lambda a, b, c, s: Mux(s, a, b) - c,
    "mixed": lambda a, b, c, s: (a ^ b) + (c ^ a.rotate_left(1)),
    "wide_gates": lambda a, b, c, s: (a & b | c) + (b.rotate_left(2) & ~c.rotate_left(1)),
    "shared_gate": lambda a, b, c, s: Cat((a | c) + b, (a | c)[3]),
}


class Sums(wiring.Component):
    def __init__(self):
        inputs = {"a": In(7), "b": In(7), "c": In(7), "s": In(1)}
        super().__init__(inputs | {name: Out(9) for name in SUMS})

    def elaborate(self, platform):
        m = Module()
        for name, value in SUMS.items():
            m.d.comb += getattr(self, name).eq(value(self.a, self.b, self.c, self.s))
        return m


@pytest.fixture(scope="module")
def netlists(tmp_path_factory):
    """As Yosys leaves the design, and tightened."""
    directory = tmp_path_factory.mktemp("sums")
    (directory / "top.il").write_text(tools.to_rtlil(Sums(), "top"))
    tools.run_yosys("read_rtlil top.il; synth_ecp5 -top top -nowidelut -json top.json", directory)
    before = json.loads((directory / "top.json").read_text())["modules"]["top"]
    after = deepcopy(before)
    optimize_carry_chains(after)
    return before, after


def expose_open_carries(netlist):
    """On the chip an open carry in is whatever the slice before gives, so it becomes an input."""
    netlist, nets = deepcopy(netlist), count(100_000)
    open_carries = [next(nets) for _ in range(len(SUMS))]
    netlist["ports"]["open_carries"] = {"direction": "input", "bits": list(open_carries)}
    for ports in (cell["connections"] for cell in netlist["cells"].values()):
        if ports.get("CIN") == [OPEN]:
            ports["CIN"] = [open_carries.pop()]
        if ports.get("COUT") == [OPEN]:
            ports["COUT"] = [next(nets)]
    return netlist | {"attributes": {}}


def prove_equal(before, after, directory):
    modules = {"before": expose_open_carries(before), "after": expose_open_carries(after)}
    (directory / "both.json").write_text(json.dumps({"modules": modules}))
    tools.run_yosys(
        "read_json both.json; read_verilog -defer -DNO_INCLUDES +/lattice/cells_sim_ecp5.v; "
        "miter -equiv -make_assert before after miter; hierarchy -top miter; proc; flatten -wb; "
        "sat -verify -prove-asserts miter",
        directory,
    )


def count_packed_luts(netlist, directory):
    (directory / "top.json").write_text(json.dumps({"modules": {"top": netlist}}))
    arguments = "--25k --package CABGA381 --json top.json --pack-only --report report.json"
    tools.NEXTPNR_ECP5.run(*arguments.split(), cwd=directory)
    return json.loads((directory / "report.json").read_text())["utilization"]["TRELLIS_COMB"][
        "used"
    ]


def find_cells(netlist, kind):
    return [cell for cell in netlist["cells"].values() if cell["type"] == kind]


def test_the_function_is_the_same(netlists, tmp_path):
    prove_equal(*netlists, tmp_path)


def test_the_proof_fails_if_a_chain_needs_its_carry_in(netlists, tmp_path):
    before, _ = netlists
    corrupted = deepcopy(before)
    ports = (cell["connections"] for cell in find_cells(corrupted, "CCU2C"))
    next(each for each in ports if each["CIN"] == ["0"])["CIN"] = [OPEN]
    with pytest.raises(UnbundleError, match="proof did fail"):
        prove_equal(before, corrupted, tmp_path)


def test_nextpnr_adds_less_to_the_chains_and_gates_are_taken_in(netlists, tmp_path):
    before, after = netlists
    assert len(find_cells(after, "LUT4")) < len(find_cells(before, "LUT4")) - 14
    assert count_packed_luts(after, tmp_path) < 0.75 * count_packed_luts(before, tmp_path)
