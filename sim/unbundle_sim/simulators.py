"""The simulators that cocotb can drive here, and what each needs."""

import re
from typing import NamedTuple

from unbundle.spec.errors import UnbundleError
from unbundle_hw.tools import IVERILOG, VERILATOR, VVP, Tool

MIN_VERILATOR_VERSION = 5.036
"""The oldest that cocotb 2 compiles against."""


class Simulator(NamedTuple):
    name: str
    tools: tuple[Tool, ...]
    arguments: tuple[str, ...]
    wave_file: str

    def require(self) -> list[str]:
        """The path of each of its programs."""
        paths = [tool.require() for tool in self.tools]
        if VERILATOR in self.tools:
            found = re.search(r"Verilator (\d+\.\d+)", VERILATOR.run("--version"))
            if found and float(found[1]) < MIN_VERILATOR_VERSION:
                raise UnbundleError(
                    f"{found[0]} is too old for cocotb, which needs {MIN_VERILATOR_VERSION}; "
                    "install a newer one, such as conda-forge's, or use --simulator icarus"
                )
        return paths


# As SystemVerilog, Amaranth's combinational blocks would not run at time zero.
ICARUS = Simulator("icarus", (IVERILOG, VVP), ("-g2005",), "waves.fst")
SIMULATORS = {
    "icarus": ICARUS,
    "verilator": Simulator("verilator", (VERILATOR,), ("-Wno-fatal",), "dump.vcd"),
}
