"""Runs a cocotb bench on Verilog."""

import os
import pickle
import shutil
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock
from xml.etree import ElementTree

from amaranth.lib import wiring

from unbundle.spec.errors import UnbundleError
from unbundle.support.storage import replace_atomically
from unbundle_hw.tools import to_verilog
from unbundle_sim.simulators import ICARUS, Simulator

TOP = "dut"
WAVES = "UNBUNDLE_WAVES"
"""If this environment variable names a directory, each run writes an FST waveform there."""
DIRECTORY_VARIABLE = "UNBUNDLE_BENCH_DIRECTORY"

# cocotb's own dump module is SystemVerilog, which `-g2005` refuses.
DUMP = 'module _dump; initial begin $dumpfile("waves.fst"); $dumpvars(0, {}); end endmodule\n'
FAILURES = RuntimeError, SystemExit, subprocess.CalledProcessError
"""What cocotb's runner raises when a program fails, and under pytest when a test does."""


class BenchFailure(AssertionError):
    """A bench failed."""


class Simulation(NamedTuple):
    simulator: Simulator = ICARUS
    junit: Path | None = None
    waves: Path | None = None
    """The waveform's file, less its suffix."""
    quiet: bool = False

    def run(self, verilog: str, top: str, bench: str, job: Any) -> tuple[dict[str, str], Any]:
        """Run the tests of the module `bench`, which get `job` from `read_job`.

        Returns what went wrong in each, if anything, and what they gave to `write_report`.
        """
        # cocotb looks for the programs on the PATH alone.
        directories = [str(Path(program).parent) for program in self.simulator.require()]
        path = os.pathsep.join([*directories, *os.get_exec_path()])
        with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, PATH=path):
            directory = Path(name)
            (directory / "job").write_bytes(pickle.dumps(job))
            self._simulate(directory, verilog, top, bench)
            results, report = directory / "results.xml", directory / "report"
            wave_file = directory / self.simulator.wave_file
            _copy_if_present(wave_file, self.waves and self.waves.with_suffix(wave_file.suffix))
            _copy_if_present(results, self.junit)
            outcomes = _read_outcomes(results)
            if not outcomes:
                raise UnbundleError(f"{bench} ran no test{_find_cause(directory / 'log')}")
            return outcomes, pickle.loads(report.read_bytes()) if report.exists() else None

    def _simulate(self, directory: Path, verilog: str, top: str, bench: str) -> None:
        from cocotb_tools.runner import get_runner

        runner, icarus = get_runner(self.simulator.name), self.simulator == ICARUS
        dumps, log = icarus and self.waves, directory / "log" if self.quiet else None
        source = directory / "design.v"
        source.write_text(verilog + (DUMP.format(top) if dumps else ""), encoding="utf-8")
        try:
            runner.build(
                sources=[source],
                hdl_toplevel=top,
                build_args=[*self.simulator.arguments, *(["-s", "_dump"] if dumps else [])],
                build_dir=directory,
                timescale=("1ns", "1ps"),
                waves=bool(self.waves) and not icarus,
                log_file=log,
            )
        except FAILURES as error:
            cause = _find_cause(directory / "log")
            raise UnbundleError(f"{self.simulator.name} cannot compile {top}{cause}") from error
        with suppress(*FAILURES):  # The results tell.
            runner.test(
                test_module=bench,
                hdl_toplevel=top,
                results_xml=str(directory / "results.xml"),
                extra_env={
                    DIRECTORY_VARIABLE: str(directory),
                    "COCOTB_REWRITE_ASSERTION_FILES": "",
                },
                waves=bool(self.waves),
                log_file=log,
            )


def run_bench(component: wiring.Component, bench: str, job: Any = None) -> Any:
    """`Simulation.run` on a component in Icarus. Returns the report, or raises `BenchFailure`."""
    waves = None
    if directory := os.environ.get(WAVES):
        Path(directory).mkdir(parents=True, exist_ok=True)
        waves = Path(directory, f"{type(component).__name__}-{uuid.uuid4().hex[:8]}")
    outcomes, report = Simulation(waves=waves).run(to_verilog(component, TOP), TOP, bench, job)
    for test, problem in outcomes.items():
        if problem:
            raise BenchFailure(f"{test}: {problem}")
    return report


def read_job() -> Any:
    return pickle.loads(Path(os.environ[DIRECTORY_VARIABLE], "job").read_bytes())


def write_report(report: Any) -> None:
    Path(os.environ[DIRECTORY_VARIABLE], "report").write_bytes(pickle.dumps(report))


def _copy_if_present(file: Path, target: Path | None) -> None:
    if target and file.exists():
        with replace_atomically(target) as temporary_path:
            shutil.copyfile(file, temporary_path)


def _read_outcomes(results: Path) -> dict[str, str]:
    outcomes = {}
    for case in ElementTree.parse(results).findall(".//testcase") if results.exists() else []:
        problems = (each for each in case if each.tag in ("failure", "error", "skipped"))
        messages = (each.get("message") or each.get("error_msg") or each.tag for each in problems)
        outcomes[case.attrib["name"]] = next(messages, "")
    return outcomes


def _find_cause(log: Path) -> str:
    lines = log.read_text("utf-8", "replace").strip().splitlines() if log.exists() else []
    errors = [line for line in lines if "error" in line.lower()] or lines[-1:]
    return f": {errors[0].strip()}" if errors else ""
