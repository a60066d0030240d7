"""Core rate: the recorded post-route clock, divided by a query's cycles in that design's RTL."""

from typing import Any, NamedTuple

import numpy as np
from benchmarks._command import (
    Config,
    define_benchmark,
    format_number,
    format_percent,
    format_problem,
)
from benchmarks.post_route import FOUR_FACTORS, LARGE_BOARD, PAPER_CLUSTER, THREE_FACTORS, Design

from unbundle import Codebooks, Decoder
from unbundle.bench.trials import are_true, random_terms
from unbundle.spec.events import Signal
from unbundle.spec.packets import Packets, Words
from unbundle.spec.shape import Shape
from unbundle.support.display import Table
from unbundle_boards import shape_for
from unbundle_sim.devices import make_simulated_core

TRACED_QUERY_COUNT = 10
ACTIVITIES = {
    "scans": (Signal.SIMILARITY, Signal.NOISE, Signal.ACTIVATION),
    "hash trials": (Signal.SIGNATURE, Signal.COLLISION),
    "projection": (Signal.ESTIMATE,),
    "weight updates": (Signal.MEAN, Signal.WEIGHT),
    "reply": (Signal.REPLY,),
}


class Workload(NamedTuple):
    term_count: int
    query_count: int
    options: dict[str, Any]
    label_suffix: str = ""


WORKLOADS = {
    PAPER_CLUSTER: [
        Workload(8, 1000, {}),
        Workload(24, 400, {}),
        Workload(8, 100, {"method": "mixed", "width": 4, "depth": 8, "terms": 8}, ", `mixed`, W=4"),
    ],
    THREE_FACTORS: [
        Workload(1, 200, {}),
        Workload(1, 20, {"proposer": "resonator"}, ", resonators"),
    ],
    FOUR_FACTORS: [Workload(8, 40, {})],
}


class CycleCountingCore:
    """The compiled RTL, with the clock cycles of all its exchanges summed."""

    def __init__(self, shape: Shape, books: Codebooks) -> None:
        self.shape, self.cycles, self._core = shape, 0, make_simulated_core(shape, books.arrays)

    def exchange(self, setup: Words, queries: Packets) -> Packets:
        replies = self._core.exchange(setup, queries)
        self.cycles += self._core.cycles
        return replies

    def close(self) -> None:
        self._core.close()


def profile_cycles(decoder: Decoder, queries: Any, options: dict[str, Any]) -> list[str]:
    """Return each activity's fraction of the cycles. A cycle is charged to the next event."""
    cycles = np.zeros(len(Signal))
    for query in queries:
        events = decoder.trace(query, **options)
        np.add.at(cycles, events["signal"], np.diff(events["cycle"], prepend=-1))
    return [f"{cycles[list(signals)].sum() / cycles.sum():.0%}" for signals in ACTIVITIES.values()]


def simulate_workload(
    design: Design, workload: Workload, config: Config
) -> tuple[list[str], list[str]]:
    """Return a row of the table of rates, and one of the cycle profile."""
    books, shape = design.make_codebooks(), shape_for(design.board, design.sizes, design.dim)
    clock_mhz, count = design.get_clock_mhz(shape), config.scale_count(workload.query_count)
    truth = random_terms(books, count, workload.term_count, np.random.default_rng(config.seed))
    queries, core = books.encode(truth), CycleCountingCore(shape, books)
    with Decoder(books, device=core) as decoder:
        result = decoder.decode(queries, **workload.options)
        cycles = core.cycles / count
        profile = profile_cycles(decoder, queries[:TRACED_QUERY_COUNT], workload.options)
    problem = format_problem(design.sizes, design.dim)
    label = f"{problem}, N={workload.term_count}{workload.label_suffix}"
    rate_row = [
        label,
        f"{count:,}",
        format_percent(are_true(truth, result.indices).mean()),
        f"{cycles:,.0f}",
        format_number(clock_mhz * 1e6 / cycles),
        format_number(result.cycles.mean() / clock_mhz, 2),
    ]
    return rate_row, [label, *profile]


@define_benchmark
def measure_cores(config: Config) -> list[Table]:
    rows = [
        simulate_workload(design, workload, config)
        for design, workloads in WORKLOADS.items()
        for workload in workloads
    ]
    rate_rows, profile_rows = zip(*rows, strict=True)
    header = ("problem", "queries", "accuracy", "cycles", "queries a second", "latency, us")
    return [
        Table(f"`{LARGE_BOARD}` (RTL simulation at the post-route clock)", header, rate_rows),
        Table("Cycles by activity (model)", ("problem", *ACTIVITIES), profile_rows),
    ]
