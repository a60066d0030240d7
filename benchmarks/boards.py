"""The rates of the routed designs that `core` does not simulate, from the model's cycle counts."""

import numpy as np
from benchmarks._command import Config, define_benchmark, format_number, format_percent
from benchmarks.post_route import HIGH_DIMENSION, SMALL_BOARDS, Design

from unbundle import Decoder
from unbundle.bench.trials import are_true, random_terms
from unbundle.model.engine.device import ModelDevice
from unbundle.support.display import Table
from unbundle_boards import shape_for

CASES = [
    *((Design(board), 8) for board in SMALL_BOARDS),
    (Design("icebreaker"), 32),
    (HIGH_DIMENSION, 8),
]


def measure_design(design: Design, term_count: int, config: Config) -> list[object]:
    books, shape = design.make_codebooks(), shape_for(design.board, design.sizes, design.dim)
    count = config.scale_count(300)
    truth = random_terms(books, count, term_count, np.random.default_rng(config.seed))
    result = Decoder(books, ModelDevice(shape, books.arrays)).decode(books.encode(truth))
    accuracy = are_true(result.indices, truth).sum() / (count * term_count)
    rate = shape.cores * design.get_clock_mhz(shape) * 1e6 / result.cycles.mean()
    return [design.label, term_count, f"{count:,}", format_percent(accuracy), format_number(rate)]


@define_benchmark
def measure_boards(config: Config) -> list[Table]:
    rows = [measure_design(design, term_count, config) for design, term_count in CASES]
    header = ("design", "N", "queries", "accuracy", "queries a second")
    return [Table("Other designs (the model's cycles at the post-route clock)", header, rows)]
