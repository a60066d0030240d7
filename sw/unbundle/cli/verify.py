"""`unbundle verify`."""

from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from unbundle.cli._boards import describe_shape
from unbundle.cli._ip import ip_for, ip_options
from unbundle.cli._options import FILE, books_arguments, check_output, reading_options
from unbundle.spec.errors import UnbundleError
from unbundle.support.extras import VERIFY
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.query_file import open_queries


@click.command("verify")
@books_arguments
@click.option("--queries", "queries_path", type=FILE, help="The cases.  [default: a few made up]")
@click.option("--verilog", type=FILE, help="A file that was exported with the same options.")
@click.option(
    "--simulator", type=click.Choice(["icarus", "verilator"]), default="icarus", show_default=True
)
@click.option("--junit", type=FILE, help="Write the results to this file, as JUnit XML.")
@click.option("--waves", type=FILE, help="Leave a waveform in this directory.")
@ip_options
@reading_options
def command(
    books_paths: tuple[Path, ...],
    queries_path: Path | None,
    verilog: Path | None,
    simulator: str,
    junit: Path | None,
    waves: Path | None,
    name: str,
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Test the Verilog that `verilog` exports against the model, with cocotb.

    The exit status is 0 only if every test ran and passed.
    """
    if junit:
        check_output(junit, *books_paths, *filter(None, (queries_path, verilog)))
        junit.unlink(missing_ok=True)  # An earlier run's pass must not outlive an error in this.
    VERIFY.require()

    from unbundle_sim.runner import Simulation
    from unbundle_sim.simulators import SIMULATORS

    SIMULATORS[simulator].require()
    books = Codebooks.load(books_paths, **reading)
    queries = _read(queries_path, books, reading) if queries_path else None
    source = verilog.read_text("utf-8", "replace") if verilog else None
    if waves:
        waves.mkdir(parents=True, exist_ok=True)
    ip = ip_for(books, **options)
    regression = ip.regression(queries)
    click.echo(f"Core: {describe_shape(ip.shape)}")
    click.echo(f"Cases: {len(regression.cases.replies):,}, of {regression.cases.cycles:,} cycles")
    if source is None:
        source = ip.export(name)[f"{name}.v"]
    simulation = Simulation(SIMULATORS[simulator], junit, waves and waves / name, quiet=True)
    outcomes, _ = simulation.run(source, name, "unbundle_sim.benches.axi", regression)
    for test, problem in outcomes.items():
        click.echo(f"{'FAIL' if problem else 'PASS'} {test}{f': {problem}' if problem else ''}")
    if failed := sum(map(bool, outcomes.values())):
        raise UnbundleError(f"{failed} of {len(outcomes)} tests failed; --waves shows the signals")


def _read(path: Path, books: Codebooks, reading: dict[str, Any]) -> NDArray[Any]:
    with open_queries(path, books, reading["encoding"], reading["delimiter"]) as queries:
        blocks = [block for block in queries.blocks if len(block)]
    if not blocks:
        raise UnbundleError(f"{path} holds no queries, so nothing would be tested; give some")
    return np.concatenate(blocks)
