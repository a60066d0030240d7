"""The stand-alone core: its accuracy beside the host's, and its rate at the post-route clock.

Accuracy is the model's. The RTL must give the same beats in the same cycles on the first frames of
each row.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import click
import numpy as np
from benchmarks._command import Config, define_benchmark, format_number, format_percent
from benchmarks._standalone_top import ITEM_BITS, NarrowedCore
from benchmarks.post_route import LARGE_BOARD, PAPER_STANDALONE, RAVEN_STANDALONE

from unbundle import Codebooks, Decoder, Standalone
from unbundle.bench.trials import random_terms
from unbundle.raven.outputs import SAMPLE, Outputs
from unbundle.spec.standalone import INDEX_BITS, FrameStatus
from unbundle.standalone.model import Reply, compute_reply_end_cycles
from unbundle.support.display import Table
from unbundle_hw.tools import to_rtlil
from unbundle_sim.circuit import Circuit
from unbundle_sim.compiler import CORE_STREAMS, compile_design

FRAME_COUNT, GAIN_RANGE = 1000, 8
PAPER_INPUTS = [
    # label, minimum N, maximum N, sigma, frames simulated in RTL
    ("N=8, sigma 1", 8, 8, 1, 200),
    ("N from 1 to 24, clean", 1, 24, 0, 60),
    ("N from 1 to 24, sigma 1", 1, 24, 1, 60),
    ("N from 1 to 24, sigma 2", 1, 24, 2, 20),
    ("noise", 0, 0, 1, 5),
]
TermSets = list[set[tuple[int, ...]]]


class Workload(NamedTuple):
    label: str
    frames: Any
    truth: TermSets
    rtl_frame_count: int


def quantize_frames(queries: Any, rng: np.random.Generator) -> Any:
    """Return int8 frames, with peaks from 127 down to 127 / `GAIN_RANGE`."""
    gains = 127 / np.abs(queries).max(axis=1) / GAIN_RANGE ** rng.random(len(queries))
    return np.rint(queries * gains[:, None]).astype(np.int8)


def to_term_sets(indices: Any) -> TermSets:
    return [{tuple(term) for term in terms.tolist() if term[0] >= 0} for terms in indices]


def draw_paper_workloads(books: Codebooks, config: Config) -> Iterator[Workload]:
    rng, count = np.random.default_rng(config.seed), config.scale_count(FRAME_COUNT)
    for label, min_terms, max_terms, sigma, rtl_frame_count in PAPER_INPUTS:
        terms = random_terms(books, count, max(1, max_terms), rng)
        terms[np.arange(terms.shape[1]) >= rng.integers(min_terms, max_terms + 1, (count, 1))] = -1
        queries = books.encode(terms) + rng.normal(0, sigma, (count, books.dim))
        yield Workload(label, quantize_frames(queries, rng), to_term_sets(terms), rtl_frame_count)


def load_raven_workload(config: Config) -> Workload:
    sample, rng = Outputs.load(SAMPLE), np.random.default_rng(config.seed)
    order = rng.permutation(len(sample))  # The first frames must represent every constellation.
    frames = quantize_frames(sample.queries[order].astype(float), rng)
    return Workload("the RAVEN sample", frames, to_term_sets(sample.objects[order]), 100)


def score_answers(truth: TermSets, answers: TermSets, trusted: list[bool]) -> list[str]:
    """Return the fractions of correct frames, of true trusted terms, and of unreliable frames."""
    frames = list(zip(answers, truth, trusted, strict=True))
    correct = np.mean([actual == expected for actual, expected, _ in frames])
    checks = [
        term in expected for actual, expected, is_trusted in frames if is_trusted for term in actual
    ]
    precision = format_percent(np.mean(checks)) if checks else ""
    correct_text = format_percent(correct, 1) if any(truth) else ""
    return [correct_text, precision, format_percent(1 - np.mean(trusted), 1)]


def simulate_frames(chip: Standalone, circuit: Circuit, frames: Any, replies: list[Reply]) -> int:
    """Return the cycles from the first input beat to the last output beat, which are checked."""
    factors, expected = len(chip.books), []
    for reply in replies:
        for beat in reply.beats(factors):
            indices = sum((beat >> INDEX_BITS * f & 255) << 8 * f for f in range(factors))
            expected.append(indices | (beat >> INDEX_BITS * factors) % 2**31 << 8 * factors)
        expected[-1] |= 1 << ITEM_BITS
    *_, end_cycle = compute_reply_end_cycles(chip.program, replies)
    circuit.send(np.ascontiguousarray(frames).view("<u4").ravel())
    start_cycle = circuit.cycles
    if circuit.run(2 * end_cycle, len(replies)).tolist() != expected:
        raise click.ClickException("the RTL's output beats differ from the model's")
    if (cycles := circuit.cycles - start_cycle) != end_cycle + 1:
        raise click.ClickException(f"the RTL took {cycles} cycles; expected {end_cycle + 1}")
    return cycles


def measure_workload(
    chip: Standalone, circuit: Circuit, clock_mhz: float, workload: Workload, config: Config
) -> list[str]:
    label, frames, truth, full_count = workload
    replies, hosted = chip.decode(frames), Decoder(chip.books).decode(frames)
    trusted = [reply.status < FrameStatus.UNRELIABLE for reply in replies]
    scores = zip(
        score_answers(truth, [set(reply.terms) for reply in replies], trusted),
        score_answers(truth, to_term_sets(hosted.indices), list(hosted.status != "unreliable")),
        strict=True,
    )
    count = config.scale_count(full_count)
    cycles = simulate_frames(chip, circuit, frames[:count], replies[:count]) / count
    return [
        label,
        *(f"{on_chip} ({on_host})" if on_chip or on_host else "" for on_chip, on_host in scores),
        f"{len(frames):,}, {count:,}",
        f"{cycles:,.0f}",
        format_number(clock_mhz * 1e6 / cycles),
    ]


@define_benchmark
def measure_standalone(config: Config) -> list[Table]:
    rows = []
    for design, workloads in (
        (PAPER_STANDALONE, draw_paper_workloads(PAPER_STANDALONE.make_codebooks(), config)),
        (RAVEN_STANDALONE, [load_raven_workload(config)]),
    ):
        chip = Standalone(design.make_codebooks(), board=design.board)
        clock_mhz = design.get_clock_mhz(chip.shape)
        compiled = compile_design(to_rtlil(NarrowedCore(chip), "top"), CORE_STREAMS)
        circuit = Circuit(compiled, ITEM_BITS)
        rows += [measure_workload(chip, circuit, clock_mhz, each, config) for each in workloads]
    header = ("input", "correct frames", "trusted terms that are true", "unreliable")
    header += ("frames: model, RTL", "cycles", "frames a second")
    caption = f"`{LARGE_BOARD}` (accuracy: model; rate: RTL simulation at the post-route clock)"
    return [Table(caption, header, rows)]
