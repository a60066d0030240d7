"""The options, timing and number formats that the benchmarks share."""

import math
import time
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

import click
from threadpoolctl import threadpool_limits

from unbundle.support.display import Table

seed_option = click.option("--seed", type=click.IntRange(0), default=7351, show_default=True)
scale_option = click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    show_default=True,
    help="Multiplier on the query counts.",
)


class Config(NamedTuple):
    seed: int
    scale: float

    def scale_count(self, count: float) -> int:
        return math.ceil(self.scale * count)


def define_benchmark(function: Callable[[Config], list[Table]]) -> click.Command:
    """Make a command that prints the tables of `function`, and returns them to the recorder."""

    @click.command()
    @seed_option
    @scale_option
    @wraps(function)
    def run_command(seed: int, scale: float) -> list[Table]:
        with threadpool_limits(1):  # Idle BLAS threads spin, which would count as processor time.
            tables = function(Config(seed, scale))
        for table in tables:
            click.echo(table.text() + "\n")
        return tables

    return run_command


def time_call[T](
    function: Callable[..., T], *args: Any, clock: Callable[[], float] = time.process_time
) -> tuple[T, float]:
    """Return the result of `function(*args)`, and its duration in seconds of `clock`."""
    start = clock()
    return function(*args), clock() - start


def format_number(value: float, digits: int = 3) -> str:
    """Round a positive number to `digits` significant digits, with no exponent."""
    decimals = digits - 1 - math.floor(math.log10(value))
    return f"{round(value, decimals):,.{max(0, decimals)}f}"


def format_percent(fraction: float, decimals: int = 2) -> str:
    return "100%" if fraction == 1 else f"{fraction:.{decimals}%}"


def format_problem(sizes: Sequence[int], dim: int) -> str:
    is_power = len(sizes) > 1 and len(set(sizes)) == 1
    books = f"{sizes[0]:,}^{len(sizes)}" if is_power else " x ".join(f"{size:,}" for size in sizes)
    return f"{books}, D={dim:,}"
