"""The bench for a single block: drive its inputs and compare its outputs, cycle by cycle."""

from collections import defaultdict
from typing import Any

import cocotb
from cocotb.triggers import RisingEdge

from unbundle_sim.benches import clocking
from unbundle_sim.runner import read_job, run_bench


class Script:
    """Values of ports by cycle. An input is zero until it is first driven, and then holds."""

    def __init__(self) -> None:
        self.driven: dict[int, dict[str, int]] = defaultdict(dict)
        self.expected: dict[int, dict[str, int]] = defaultdict(dict)

    def drive(self, cycle: int, **ports: Any) -> None:
        self.driven[cycle].update({name: int(value) for name, value in ports.items()})

    def expect(self, cycle: int, **ports: Any) -> None:
        self.expected[cycle].update({name: int(value) for name, value in ports.items()})

    def expect_pulses(self, port: str, cycles: list[int], until: int) -> None:
        """Expect a strobe in these cycles, and in no other before `until`."""
        for cycle in range(until):
            self.expect(cycle, **{port: cycle in cycles})

    def run(self, component: Any) -> None:
        assert self.expected, "the script expects nothing"
        inputs = [
            "__".join(map(str, path))
            for path, member, _ in component.signature.flatten(component)
            if member.flow.name == "In"
        ]
        run_bench(component, __name__, (inputs, self))


@cocotb.test()
async def follows_the_script(dut: Any) -> None:
    inputs, script = read_job()
    for name in inputs:
        # A port of no width does not exist in Verilog.
        if hasattr(dut, name):
            dut[name].value = 0
    await clocking.start(dut)
    for cycle in range(max(script.expected) + 1):
        for name, value in script.driven[cycle].items():
            dut[name].value = value % (1 << len(dut[name]))
        await RisingEdge(dut.clk)
        for name, value in script.expected[cycle].items():
            actual, expected = int(dut[name].value), value % (1 << len(dut[name]))
            assert actual == expected, (
                f"cycle {cycle}: {name} is {actual} in the RTL and {expected} in the model"
            )
