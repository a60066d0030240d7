"""Reports the bytes that `Framer` makes of the job's frames of words, under gaps and stalls."""

import random
from typing import Any

import cocotb
from cocotb.triggers import RisingEdge

from unbundle_sim.benches import clocking
from unbundle_sim.runner import read_job, write_report

LONG_STALL = 1200
"""Cycles at the start with no byte taken: enough to fill the encoder's memory."""


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def encodes(dut: Any) -> None:
    frames, pause_chance = read_job()
    rng = random.Random(0)
    items = [w | (n == len(frame)) << 32 for frame in frames for n, w in enumerate(frame, 1)][::-1]
    dut.i__valid.value = dut.i__payload.value = dut.o__ready.value = 0
    await clocking.start(dut)
    wire, valid, cycle = bytearray(), False, 0
    while wire.count(0) <= len(frames):
        valid = valid or (bool(items) and rng.random() >= pause_chance)
        dut.i__valid.value = valid
        dut.i__payload.value = items[-1] if valid else rng.getrandbits(33)
        dut.o__ready.value = cycle > LONG_STALL and rng.random() >= pause_chance
        await RisingEdge(dut.clk)
        cycle += 1
        if valid and dut.i__ready.value:
            valid = False
            items.pop()
        if dut.o__valid.value and dut.o__ready.value:
            wire.append(int(dut.o__payload.value))
    write_report(bytes(wire))
