"""A cluster under gaps, stalls and resets. The job is a list of `Segment`."""

import random
from typing import Any, NamedTuple

import cocotb
from cocotb.triggers import RisingEdge

from unbundle_sim.benches import clocking
from unbundle_sim.runner import read_job, write_report


class Segment(NamedTuple):
    """The traffic from one reset to the next."""

    words: list[int]
    replies: list[list[int]]
    max_cycles: int
    idle: float = 0
    """The probability of a gap before each input word, and of a stall in each output cycle."""
    stall_cycles: int = 0
    """The output is stalled for this many cycles at the start."""
    ends_in_reset: bool = False
    """Whether the reset is expected before the last reply."""


async def run_segment(dut: Any, number: int, segment: Segment) -> int:
    """Returns the cycles that the segment took."""
    rng, sent, received, valid, stalled_output = random.Random(number), 0, 0, False, None
    reply: list[int] = []
    for cycle in range(segment.max_cycles):
        valid = sent < len(segment.words) and (valid or rng.random() >= segment.idle)
        ready = cycle >= segment.stall_cycles and rng.random() >= segment.idle
        dut.i__valid.value, dut.o__ready.value = valid, ready
        dut.i__payload.value = segment.words[sent] if valid else rng.getrandbits(32)
        await RisingEdge(dut.clk)
        if valid and dut.i__ready.value:
            sent, valid = sent + 1, False
        location = f"segment {number}, cycle {cycle}, reply {received}"
        output = int(dut.o__payload.value) if dut.o__valid.value else None
        assert stalled_output in (None, output), f"{location}: the output changed while stalled"
        stalled_output = None if ready else output
        if ready and output is not None:
            last, word = divmod(output, 1 << 32)
            reply.append(word)
            expected = segment.replies[received]
            assert reply == (expected if last else expected[:-1][: len(reply)]), (
                f"{location}: {reply} in the RTL and {expected} in the model"
            )
            if last:
                reply, received = [], received + 1
        if received == len(segment.replies):
            return cycle + 1
    assert segment.ends_in_reset, f"segment {number}: reply {received} did not come"
    return segment.max_cycles


@cocotb.test()
async def replies_are_the_models_in_order(dut: Any) -> None:
    dut.i__valid.value = dut.i__payload.value = dut.o__ready.value = 0
    await clocking.start(dut)
    cycles = []
    for number, segment in enumerate(read_job()):
        cycles.append(await run_segment(dut, number, segment))
        dut.i__valid.value = 0
        await clocking.reset(dut)
    write_report(cycles)
