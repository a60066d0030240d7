"""The model in large spaces: its time on one thread, and the growth of each proposer's."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from benchmarks._command import (
    Config,
    define_benchmark,
    format_number,
    format_percent,
    format_problem,
    time_call,
)
from benchmarks._records import DOCS_DIRECTORY

from unbundle import Codebooks, Decoder
from unbundle.bench import GOAL
from unbundle.bench.peers import NUMPY_PEERS, Peer, as_method
from unbundle.bench.trials import are_true, random_terms
from unbundle.support.display import Table

PROPOSERS = ("sweep", "resonator", "collision")
MAX_QUERY_COUNT = 2000
MAX_REPEAT_COUNT, REPEAT_SECONDS = 3, 1.0
"""A batch is timed again while that fits within `REPEAT_SECONDS`, and its best time counts."""


class Problem(NamedTuple):
    sizes: tuple[int, ...]
    dim: int
    term_count: int
    kind: str = "clean"

    @property
    def label(self) -> str:
        suffix = "" if self.kind == "clean" else f", {self.kind}"
        return f"{format_problem(self.sizes, self.dim)}, N={self.term_count}{suffix}"


class Timing(NamedTuple):
    seconds: float
    """Processor time for one query."""
    accuracy: float
    query_count: int


LARGE_PROBLEMS = [
    Problem((819,) * 2, 512, 8),
    Problem((10_000,) * 2, 1024, 1),
    Problem((256,) * 3, 256, 1),
    Problem((256,) * 3, 256, 1, "10% flipped"),
    Problem((1000,) * 3, 1536, 8),
    Problem((100,) * 4, 2048, 8),
    Problem((100,) * 4, 2048, 32),
    Problem((100,) * 6, 4096, 8),
    Problem((1000,) * 4, 4096, 16),
    Problem((1000,) * 4, 4096, 24),
]
PROPOSER_PROBLEMS = [
    Problem((110, 110), 256, 2),
    Problem((110, 110), 256, 8),
    Problem((110, 110), 256, 8, "weighted"),
    Problem((300, 300), 256, 20),
    Problem((100, 100), 10_000, 10),
    Problem((100, 100), 10_000, 100),
    Problem((50_000,), 1024, 1),
    Problem((50_000,), 1024, 20),
    Problem((12, 40_000), 1024, 6),
    Problem((50, 200, 700), 1000, 12),
    Problem((50, 200, 700), 1000, 6, "sigma 1"),
    Problem((50, 200, 700), 1000, 6, "weighted"),
    Problem((50, 200, 700), 1000, 6, "signed"),
    Problem((50, 200, 700), 1000, 5, "sign of the sum"),
    Problem((10, 100, 100, 1000), 2000, 8),
    Problem((20,) * 5, 768, 10),
    Problem((9,) * 7, 10_000, 40),
    Problem((400, 400), 4096, 8, "sigma 1"),
    Problem((400, 400), 4096, 8, "weighted"),
]
RESONATOR_TIMEOUT_S = 0.2
PUBLISHED_ITERATIONS = ((10_000, 300, 136), (31_623, 50, 663))
"""Codebook size, our query count, and the best mean of IBM's in-memory-factorizer."""
PLOT_DIM, PLOT_TERM_COUNT = 2048, 8
PLOT_MAX_SECONDS = 0.1
"""A curve ends once a query takes this long."""
PLOT_SIZES = {2: (32, 100, 316, 1000, 3162, 10_000, 31_623), 4: (6, 10, 18, 32, 56, 100, 316, 1000)}
"""Codebook sizes, for each number of factors."""

DecoderFactory = Callable[[Codebooks], Callable[[Any], Any]]


def make_factory(**options: Any) -> DecoderFactory:
    return lambda books: partial(Decoder(books, threads=1).decode, **options)


def make_peer_factory(peer: Peer) -> DecoderFactory:
    return lambda books: lambda queries: as_method(peer)(books, queries, PLOT_TERM_COUNT)


def draw_queries(problem: Problem, books: Codebooks, count: int, seed: int) -> tuple[Any, Any]:
    """Return the true terms and the queries."""
    rng, shape = np.random.default_rng([seed, count]), (count, problem.term_count)
    truth = random_terms(books, *shape, rng)
    weights = {"weighted": rng.uniform(0.3, 1, shape), "signed": rng.choice([-1, 1], shape)}
    queries = books.encode(truth, weights.get(problem.kind))
    match problem.kind:
        case "sigma 1":
            queries = queries + rng.normal(size=queries.shape)
        case "10% flipped":
            queries = np.where(rng.random(queries.shape) < 0.1, -queries, queries)
        case "sign of the sum":
            queries = np.sign(queries)
    return truth, queries


def time_problem(
    problem: Problem, factory: DecoderFactory, config: Config, batch_seconds: float
) -> Timing:
    """Grow a batch until it takes `batch_seconds`."""
    books = Codebooks.random(problem.sizes, problem.dim, config.seed)
    decode, count, batch_seconds = factory(books), 3, config.scale * batch_seconds
    decode(draw_queries(problem, books, 2, config.seed)[1])  # Lays out the codebooks.
    while True:
        truth, queries = draw_queries(problem, books, count, config.seed)
        result, seconds = time_call(decode, queries)
        if seconds > batch_seconds or count == MAX_QUERY_COUNT:
            repeat_count = min(MAX_REPEAT_COUNT, int(REPEAT_SECONDS / seconds))
            seconds = min([seconds, *(time_call(decode, queries)[1] for _ in range(repeat_count))])
            return Timing(seconds / count, float(are_true(truth, result.indices).mean()), count)
        count = min(MAX_QUERY_COUNT, 4 * count)


@define_benchmark
def measure_spaces(config: Config) -> list[Table]:
    rows = []
    for problem in LARGE_PROBLEMS:
        seconds, accuracy, count = time_problem(problem, make_factory(), config, 0.5)
        milliseconds = format_number(1e3 * seconds, 2)
        rows.append([problem.label, f"{count:,}", format_percent(accuracy), milliseconds])
    return [Table("Large spaces (model)", ("problem", "queries", "accuracy", "ms a query"), rows)]


@define_benchmark
def compare_proposers(config: Config) -> list[Table]:
    """The default's time over that of the fastest proposer with the same accuracy."""
    ratios = {}
    for problem in PROPOSER_PROBLEMS:
        timings = []
        for proposer in (None, *PROPOSERS):
            timeout = RESONATOR_TIMEOUT_S if proposer == "resonator" else None
            signed = problem.kind == "signed" or None
            factory = make_factory(proposer=proposer, timeout=timeout, signed=signed)
            timings.append(time_problem(problem, factory, config, 0.1))
        default = timings[0]
        best = min(each.seconds for each in timings if each.accuracy >= default.accuracy - 0.01)
        ratios[problem.label] = default.seconds / best
    worst = max(ratios, key=ratios.__getitem__)
    row = [
        len(ratios),
        sum(ratio <= 1.1 for ratio in ratios.values()),
        f"{ratios[worst]:.2f}, for {worst}",
    ]
    caption = "The default's time over that of the fastest proposer (model)"
    return [Table(caption, ("problems", "ratio of at most 1.1", "highest ratio"), [row])]


@define_benchmark
def measure_iterations(config: Config) -> list[Table]:
    rows = []
    for size, full_count, published in PUBLISHED_ITERATIONS:
        problem, count = Problem((size, size), 1000, 1), config.scale_count(full_count)
        books = Codebooks.random(problem.sizes, problem.dim, config.seed)
        truth, queries = draw_queries(problem, books, count, config.seed)
        result = make_factory(proposer="resonator")(books)(queries)
        accuracy = format_percent(are_true(truth, result.indices).mean())
        rows.append([problem.label, count, accuracy, round(result.iterations.mean()), published])
    header = ("problem", "queries", "accuracy", "unbundle", "IBM, published")
    return [Table("Resonator iterations for one clean term (model)", header, rows)]


def measure_curve(factor_count: int, factory: DecoderFactory, config: Config) -> dict[int, float]:
    """Return seconds by the number of products, wherever the accuracy exceeds `GOAL`."""
    points = {}
    for size in PLOT_SIZES[factor_count]:
        problem = Problem((size,) * factor_count, PLOT_DIM, PLOT_TERM_COUNT)
        seconds, accuracy, _ = time_problem(problem, factory, config, 0.1)
        if accuracy > GOAL:
            points[math.prod(problem.sizes)] = seconds
        if seconds > PLOT_MAX_SECONDS:
            break
    return points


@define_benchmark
def plot_spaces(config: Config) -> list[Table]:
    """Time against the number of products. The peers take only two codebooks, and are given N."""
    from matplotlib.figure import Figure

    proposers = {name: make_factory(proposer=name) for name in PROPOSERS}
    peers = {name: make_peer_factory(peer) for name, peer in NUMPY_PEERS.items()}
    figure, rows = Figure(figsize=(9, 4.2), dpi=120, layout="constrained"), []
    panels = figure.subplots(1, 2, sharey=True)
    for axes, factor_count, factories in zip(
        panels, PLOT_SIZES, (proposers | peers, proposers), strict=True
    ):
        for name, factory in factories.items():
            points = measure_curve(factor_count, factory, config)
            rows += [[name, factor_count, count, f"{s:.2g}"] for count, s in points.items()]
            style = {"lw": 2.2, "ms": 4.5} if name in proposers else {"ls": "--", "ms": 3}
            axes.loglog(list(points), list(points.values()), marker="o", label=name, **style)
        axes.set(xlabel="products, P", title=f"{factor_count} codebooks")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel=f"seconds a query (N={PLOT_TERM_COUNT}, D={PLOT_DIM:,})")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(DOCS_DIRECTORY / "spaces.png")
    return [
        Table("The plotted points (model)", ("decoder", "factors", "products", "seconds"), rows)
    ]
