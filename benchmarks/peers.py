"""The paper's problem, beside the paper's results and other decoders."""

from functools import partial
from importlib import import_module
from statistics import median

import numpy as np
from benchmarks._command import (
    Config,
    define_benchmark,
    format_number,
    format_percent,
    time_call,
)
from benchmarks._records import DOCS_DIRECTORY
from threadpoolctl import threadpool_limits

from unbundle import Codebooks, Decoder
from unbundle.bench import DIM, SIZES, curves, table1
from unbundle.bench.peers import LIBRARY_PEERS, NUMPY_PEERS, as_method
from unbundle.bench.trials import Method, are_true, random_terms
from unbundle.support import extras
from unbundle.support.display import Table

TERM_COUNTS = (1, 8, 24)
BATCH_SECONDS = 0.25
"""A timed batch grows until it takes this long."""
MIN_QUERY_COUNT = 50
MAX_REPEAT_COUNT, REPEAT_SECONDS = 2, 2.0


def import_peer_libraries() -> None:
    """Load them before any timing, and limit the thread pools that they start."""
    extras.PEERS.require()
    for module in extras.PEERS.modules:
        import_module(module)
    threadpool_limits(1)


def measure_rate(
    method: Method, books: Codebooks, term_count: int, config: Config
) -> tuple[float, float]:
    """Return the median queries a second, and the accuracy."""
    rng, count = (
        np.random.default_rng([config.seed, term_count]),
        config.scale_count(MIN_QUERY_COUNT),
    )
    method(books, books.encode(random_terms(books, 2, term_count, rng)), term_count)
    while True:
        truth = random_terms(books, count, term_count, rng)
        decode = partial(method, books, books.encode(truth), term_count)
        result, seconds = time_call(decode)
        if seconds > config.scale * BATCH_SECONDS:
            break
        count *= 3
    repeat_count = min(MAX_REPEAT_COUNT, int(REPEAT_SECONDS / seconds))
    timings = [seconds, *(time_call(decode)[1] for _ in range(repeat_count))]
    return count / median(timings), are_true(result.indices, truth).sum() / (count * term_count)


@define_benchmark
def measure_speed(config: Config) -> list[Table]:
    import_peer_libraries()
    books = Codebooks.random(SIZES, DIM, config.seed)
    decode = Decoder(books, threads=1).decode
    methods: dict[str, Method] = {
        "`refine`": lambda _, queries, n: decode(queries),
        "`refine`, resonators only": lambda _, queries, n: decode(queries, proposer="resonator"),
        "`mixed`, W=4, L=N": lambda _, queries, n: decode(queries, n, method="mixed"),
        **{name: as_method(peer) for name, peer in (NUMPY_PEERS | LIBRARY_PEERS).items()},
    }
    rows = []
    for name, method in methods.items():
        rates, accuracies = zip(
            *(measure_rate(method, books, n, config) for n in TERM_COUNTS), strict=True
        )
        accuracy_text = ", ".join(format_percent(accuracy, 1) for accuracy in accuracies)
        rows.append([name, *map(format_number, rates), accuracy_text])
    header = ("decoder", *(f"N={n}" for n in TERM_COUNTS), "accuracy at each N")
    return [Table("Queries a second on the paper's problem (model)", header, rows)]


@define_benchmark
def measure_table1(config: Config) -> list[Table]:
    count = config.scale_count(500)
    rows = [
        [f"{name}, W={width}, L={depth}", *capacities]
        for name, width, depth, *capacities in table1.table1(count, config.seed).rows
    ]
    caption = f"Capacity of `mixed` at width W and depth L, {count:,} queries for each N (model)"
    return [Table(caption, ("method", "paper", "unbundle"), rows)]


@define_benchmark
def plot_capacity(config: Config) -> list[Table]:
    import_peer_libraries()
    count = config.scale_count(200)
    measured = curves.measure(curves.methods(libraries=True), count, config.seed)
    curves.plot(measured, DOCS_DIRECTORY / "capacity.png")
    return [curves.tabulate(measured, count)]
