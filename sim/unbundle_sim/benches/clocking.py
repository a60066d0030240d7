"""The clock and reset of every bench."""

from typing import Any

from cocotb.clock import Clock
from cocotb.triggers import RisingEdge


async def start(dut: Any) -> None:
    """Start the clock, and reset the design if it has anything to reset."""
    Clock(dut.clk, 10, unit="ns").start(start_high=False)
    await reset(dut)


async def reset(dut: Any) -> None:
    dut.rst.value = 1
    await RisingEdge(dut.clk)
    dut.rst.value = 0
