"""What `timing_met` covers beyond each clock's Fmax: pins, hold times and block RAMs."""

import json
import re

import pytest
from amaranth import ClockDomain, ClockSignal, Instance, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from tests.boards.test_build import FourAdders, make_flow

from unbundle import UnbundleError
from unbundle_boards import find_board
from unbundle_boards.build import list_timing_violations, write_outputs
from unbundle_boards.ulpi_budget import compute_ulpi_slack
from unbundle_boards.ulpi_pads import OUTPUT_MUX_INIT
from unbundle_hw.streams import FRAME_BYTE

AT_THE_PADS = {("pin", "negedge"): 1.0, ("pin", "pin"): 2.7}


class FakeTop(wiring.Component):
    rx: In(stream.Signature(8))
    tx: Out(stream.Signature(FRAME_BYTE))


class LateClock(FakeTop):
    """Its second register gets the clock through a chain of LUTs, long after the data."""

    def elaborate(self, platform):
        m = Module()
        clock = ClockSignal()
        for _ in range(4):
            early, clock = clock, Signal()
            m.submodules += Instance("SB_LUT4", a_keep=1, p_LUT_INIT=2, i_I0=early, o_O=clock)
        m.domains.late = late = ClockDomain(local=True, reset_less=True)
        first = Signal()
        m.d.comb += [late.clk.eq(clock), self.rx.ready.eq(1), self.tx.valid.eq(1)]
        m.d.sync += first.eq(first ^ self.rx.payload[0])
        m.d.late += self.tx.payload.data.eq(self.tx.payload.data << 1 | first)
        return m


class Memories(FakeTop):
    """One that Yosys would make dual-port, one single-port, and one read-only."""

    def elaborate(self, platform):
        m = Module()
        address, value = Signal(10), self.rx.payload
        m.d.sync += address.eq(address + 1)
        for kind in "dual", "single", "rom":
            init = [n * n >> 3 & 511 for n in range(1024)] if kind == "rom" else []
            m.submodules[kind] = memory = Memory(shape=9, depth=1024, init=init)
            read = memory.read_port()
            m.d.comb += read.addr.eq(address ^ self.rx.payload if kind == "dual" else address)
            if kind != "rom":
                write = memory.write_port()
                m.d.comb += [write.addr.eq(address), write.data.eq(value)]
                m.d.comb += [write.en.eq(self.rx.valid), read.en.eq(~self.rx.valid)]
            value = value ^ read.data
        m.d.comb += [self.tx.payload.eq(value), self.tx.valid.eq(1), self.rx.ready.eq(1)]
        return m


def test_the_usb_design_meets_the_phys_timing(tmp_path):
    flow = make_flow(find_board("ecpix5-85f"), 50, "usb")
    report = write_outputs(flow, FourAdders(), {}, tmp_path, strict=True)
    assert (report["timing_met"], report["hold_violations"]) == (True, 0)
    assert set(report["pin_slack_ns"]) == {"in", "out", "turnaround"}
    assert min(report["pin_slack_ns"].values()) > 0.5


def test_the_pads_choose_as_the_simulation_does():
    for inputs in range(16):
        held, following, nxt, direction = (inputs >> bit & 1 for bit in range(4))
        assert OUTPUT_MUX_INIT >> inputs & 1 == (0 if direction else (held, following)[nxt])


@pytest.mark.parametrize(
    ("ends", "delay", "budget"),
    [
        (("posedge", "pin"), 13.3, "out"),
        (("posedge", "pin"), 4, "out"),
        (("pin", "negedge"), 2.5, "in"),
        (("pin", "pin"), 10, "turnaround"),
    ],
)
def test_a_slow_path_at_a_pin_is_a_violation(ends, delay, budget):
    report = {"fmax_mhz": 99, "clock_mhz": 99, "link_fmax_mhz": 70, "link_clock_mhz": 60}
    report |= {
        "hold_violations": 0,
        "pin_slack_ns": compute_ulpi_slack(AT_THE_PADS | {ends: delay}),
    }
    ((cause, _),) = list_timing_violations(report)
    assert cause.endswith(f"late ({budget})")


def test_pins_that_were_not_timed_do_not_pass():
    with pytest.raises(UnbundleError, match="did not time"):
        compute_ulpi_slack({})


def test_a_hold_violation_withholds_the_bitstream(tmp_path):
    with pytest.raises(UnbundleError, match=r"timing is not met.*hold"):
        write_outputs(
            make_flow(find_board("icebreaker"), 18), LateClock(), {}, tmp_path, strict=False
        )
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["timing_met"], report["bitstream"]) == (False, None)
    assert not (tmp_path / "top.bin").exists()


def test_gowin_memories_are_of_the_one_kind_that_nextpnr_times(tmp_path):
    flow = make_flow(find_board("tang-nano-9k"), 54)
    netlist = json.loads((flow.synthesise(flow.plan(Memories())) / "top.syn.json").read_text())
    kinds = [cell["type"] for cell in netlist["modules"]["top"]["cells"].values()]
    assert [kind for kind in kinds if re.match("S?DP|SP|pROM", kind)] == 3 * ["SDPX9B"]


def test_a_ulx3s_holds_its_esp32_off_on_every_revision():
    for name in "ulx3s-25f", "amaranth_boards.ulx3s:ULX3S_45F_Platform":
        flow = make_flow(find_board(name), 50)
        directory = flow.synthesise(flow.plan(FourAdders()))
        top = json.loads((directory / "top.json").read_text())["modules"]["top"]
        sites = dict(re.findall(r'COMP "(.*)" SITE "(.*)"', (directory / "top.lpf").read_text()))
        pins = {port["bits"][0]: sites[name] for name, port in top["ports"].items()}
        high = [
            pins[wires["B"][0]]
            for wires in (cell["connections"] for cell in top["cells"].values())
            if (wires.get("I"), wires.get("T")) == (["1"], ["0"])
        ]
        assert sorted(high) == ["F1", "L2"]
