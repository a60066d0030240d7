"""An exported core under cocotbext-axi. The job is a `Regression`."""

import logging
import random
from collections.abc import Iterator
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import convert
from cocotb.triggers import ClockCycles, RisingEdge, SimTimeoutError, with_timeout
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSink, AxiStreamSource

from unbundle.spec.beats import Traffic
from unbundle_sim.runner import read_job

PERIOD_NS = 10
SETTLE_CYCLES = 50
"""Cycles to wait for a stray beat after the last reply."""


def generate_pauses(seed: int, longest: int) -> Iterator[bool]:
    rng = random.Random(seed)
    while True:
        yield from [rng.random() < 0.4] * rng.randint(1, rng.choice([3, 3, longest]))


class Ports:
    def __init__(self, dut: Any) -> None:
        self.dut = dut
        self.source = self._attach(AxiStreamSource, "s_axis")
        self.sink = self._attach(AxiStreamSink, "m_axis")

    @classmethod
    async def start(cls, dut: Any, pausing: bool = False) -> Ports:
        dut.aresetn.value = 0
        Clock(dut.aclk, PERIOD_NS, "ns").start(start_high=False)
        await ClockCycles(dut.aclk, 2)
        ports = cls(dut)
        if pausing:
            ports.source.set_pause_generator(generate_pauses(1, 6))
            ports.sink.set_pause_generator(generate_pauses(2, 40))
            cocotb.start_soon(ports.check_stable_output())
        await ports.reset()
        await ClockCycles(dut.aclk, 2)
        return ports

    def _attach(self, kind: Any, prefix: str) -> Any:
        dut = self.dut
        logging.getLogger(f"cocotb.{dut._name}.{prefix}").setLevel(logging.WARNING)
        bus = AxiStreamBus.from_prefix(dut, prefix)
        return kind(bus, dut.aclk, dut.aresetn, False, byte_size=len(bus.tdata))

    async def reset(self) -> None:
        self.dut.aresetn.value = 0
        self.source.clear()
        await RisingEdge(self.dut.aclk)
        self.sink.clear()
        self.dut.aresetn.value = 1

    async def check_stable_output(self) -> None:
        dut, stalled_beat = self.dut, None
        while True:
            await RisingEdge(dut.aclk)
            beat = dut.m_axis_tvalid.value, dut.m_axis_tdata.value, dut.m_axis_tlast.value
            assert stalled_beat in (None, beat), "m_axis changed while stalled"
            stalled = beat[0] and not dut.m_axis_tready.value
            stalled_beat = beat if stalled and dut.aresetn.value else None

    async def exchange(self, traffic: Traffic) -> list[int]:
        """Send the requests and check the replies. Returns the cycle in which each ended."""
        sent: list[AxiStreamFrame] = []
        for request in traffic.requests:
            self.source.send_nowait(AxiStreamFrame(request, tx_complete=sent.append))
        beats = sum(map(len, [*traffic.requests, *traffic.replies]))
        timeout, ends = 2 * traffic.cycles + 50 * beats + 1000, []
        for number, expected_beats in enumerate(traffic.replies):
            try:
                reply = await with_timeout(self.sink.recv(), timeout * PERIOD_NS, "ns")
            except SimTimeoutError:
                raise AssertionError(f"reply {number} did not come") from None
            actual, expected = (
                " ".join(f"{b:x}" for b in side) for side in (reply.tdata, expected_beats)
            )
            assert actual == expected, (
                f"reply {number} is {actual} in the RTL and {expected} in the model"
            )
            ends.append(reply.sim_time_end)
        await ClockCycles(self.dut.aclk, SETTLE_CYCLES)
        assert self.sink.empty() and self.sink.idle(), "there is a beat after the last reply"
        period = convert(PERIOD_NS, "ns", to="step")
        return [(end - sent[0].sim_time_start) // period - 1 for end in ends]


@cocotb.test()
async def cases_match_the_model(dut: Any) -> None:
    ports, cases = await Ports.start(dut), read_job().cases
    ends = await ports.exchange(cases)
    for number, (actual, expected) in enumerate(zip(ends, cases.reply_end_cycles, strict=False)):
        assert actual == expected, (
            f"reply {number} ends in cycle {actual}, and the model's in {expected}"
        )


@cocotb.test()
async def stalls_change_nothing(dut: Any) -> None:
    ports = await Ports.start(dut, pausing=True)
    await ports.exchange(read_job().smoke)


@cocotb.test()
async def bad_requests_cost_only_themselves(dut: Any) -> None:
    ports = await Ports.start(dut, pausing=True)
    await ports.exchange(read_job().malformed)


@cocotb.test()
async def a_reset_in_flight_leaves_nothing_behind(dut: Any) -> None:
    """In a request, in a search, in a reply, and with replies that are backed up."""
    ports, smoke = await Ports.start(dut), read_job().smoke
    backed_up = ClockCycles(dut.aclk, 2 * smoke.cycles)
    for trigger in (
        ClockCycles(dut.aclk, 9),
        ClockCycles(dut.aclk, smoke.cycles // 2),
        None,
        backed_up,
    ):
        ports.sink.pause = trigger is backed_up
        for request in smoke.requests * (2 if trigger is backed_up else 1):
            ports.source.send_nowait(AxiStreamFrame(request))
        first_beat = RisingEdge(dut.m_axis_tvalid)
        await with_timeout(trigger or first_beat, (2 * smoke.cycles + 1000) * PERIOD_NS, "ns")
        await ports.reset()
        ports.sink.pause = False
        await ClockCycles(dut.aclk, 5)
        assert ports.sink.empty() and ports.sink.idle(), "a beat outlived the reset"
    await ports.exchange(smoke)
