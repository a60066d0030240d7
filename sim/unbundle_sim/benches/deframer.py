"""Reports the frames that `Deframer` finds in the job's bytes, and its count of errors."""

import random
from typing import Any

import cocotb
from cocotb.triggers import RisingEdge

from unbundle_sim.benches import clocking
from unbundle_sim.runner import read_job, write_report

LATENCY = 4


@cocotb.test()
async def parses(dut: Any) -> None:
    data, gap_chance = read_job()
    rng = random.Random(0)
    dut.i__valid.value = dut.i__payload.value = 0
    await clocking.start(dut)
    cycles: list[int | None] = []
    for byte in data:
        cycles += [None] * (rng.random() < gap_chance) + [byte]
    frames, error_count, body = [], 0, b""
    for item in cycles + [None] * LATENCY:
        dut.i__valid.value = item is not None
        dut.i__payload.value = rng.randrange(3) if item is None else item
        await RisingEdge(dut.clk)
        if dut.start.value:
            body = b""
        if dut.body__valid.value:
            body += int(dut.body__payload.value).to_bytes(2, "little")
        if dut.frame_valid.value:
            number, kind = divmod(int(dut.header.value), 256)
            frames.append((kind, number, body[:-4]))
        error_count += int(dut.frame_error.value)
    write_report((frames, error_count))
