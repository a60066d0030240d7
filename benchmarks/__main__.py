"""Runs the named benchmarks, or all but the builds, each in a new process."""

import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pkgutil import resolve_name

import click
from benchmarks._command import scale_option, seed_option
from benchmarks._records import Record, describe_processor, save_record

BENCHMARKS = {
    "capacity": "capacity:measure_capacity",
    "capacity-large": "capacity:measure_large_capacity",
    "statuses": "capacity:measure_statuses",
    "structured": "structured:measure_structured_inputs",
    "models": "models:measure_models",
    "differential": "differential:main",
    "ablation": "ablation:main",
    "capacity-plot": "peers:plot_capacity",
    "table1": "peers:measure_table1",
    "speed": "peers:measure_speed",
    "inputs": "host:measure_inputs",
    "latency": "host:measure_latency",
    "files": "host:measure_files",
    "spaces": "spaces:measure_spaces",
    "spaces-plot": "spaces:plot_spaces",
    "proposers": "spaces:compare_proposers",
    "iterations": "spaces:measure_iterations",
    "core": "core:measure_cores",
    "boards": "boards:measure_boards",
    "standalone": "standalone:measure_standalone",
    "link": "link:measure_links",
    "usb": "usb:measure_usb",
    "noise": "noise:measure_noise",
}
"""Each is a click command that prints its `Table`s and returns them as a list."""
BUILDS = {"post-route": "post_route:build_designs", "resources": "resources:main"}
"""These take hours, so they run only by name."""


def run_benchmark(name: str, seed: int, scale: float) -> Record:
    command = resolve_name(f"benchmarks.{(BENCHMARKS | BUILDS)[name]}")
    accepted = {parameter.name for parameter in command.params}
    options = {
        key: value for key, value in {"seed": seed, "scale": scale}.items() if key in accepted
    }
    if scale == 1:
        options.pop("scale", None)
    arguments = [f"--{key}={value}" for key, value in options.items()]
    tables = command.main(arguments, standalone_mode=False)
    if tables is None:
        raise TypeError(f"benchmark {name} returned None; expected a list of Table")
    command_line = " ".join(["python -m benchmarks", name, *arguments])
    return Record(command_line, options.get("seed"), describe_processor(), tables)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*BENCHMARKS, *BUILDS]))
@click.option("--record", is_flag=True, help="Write the tables to benchmarks/results/NAME.json.")
@seed_option
@scale_option
def main(names: tuple[str, ...], record: bool, seed: int, scale: float) -> None:
    # A worker process can import the function only from a module with its real name.
    from benchmarks.__main__ import run_benchmark

    failed = []
    for name in names or BENCHMARKS:
        click.echo(f"# {name}\n")
        start = time.perf_counter()
        with ProcessPoolExecutor(1) as pool:
            future = pool.submit(run_benchmark, name, seed, scale)
        if error := future.exception():
            traceback.print_exception(error)
            failed.append(name)
        elif record:
            save_record(name, future.result())
        click.echo(f"{name} took {time.perf_counter() - start:.0f} s\n")
    if failed:
        raise click.ClickException(f"{', '.join(failed)} failed")


if __name__ == "__main__":
    main()
