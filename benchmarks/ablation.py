"""Halve and double each number of `Tuning`, invert each flag, and name the workload that suffers.

A workload's cost is the core's cycles, or processor time if the host does much of the work.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from benchmarks._command import Config, define_benchmark, time_call
from benchmarks.structured import draw_level_codebook
from benchmarks.workloads import WORKLOADS, Inputs

from unbundle import Codebooks, Decoder, Standalone, UnbundleError
from unbundle.bench.trials import are_true, random_terms
from unbundle.raven.outputs import SAMPLE, Outputs
from unbundle.search.tuning import DEFAULT_TUNING, Stage, Tuning
from unbundle.standalone import chip
from unbundle.support.display import Table

MIN_QUALITY_LOSS, MIN_CYCLE_RATIO, MIN_TIME_RATIO = 0.005, 1.05, 1.5
"""Smaller changes are not reported."""


class Measurement(NamedTuple):
    f1_score: float
    status_accuracy: float
    """The fraction of answers that are trusted if and only if their F1 score is at least 0.8."""
    cycles: float
    seconds: float


def measure_decoder(decoder: Decoder, inputs: Inputs, tuning: Tuning) -> Measurement:
    decoder.tuning = tuning
    decode = partial(decoder.decode, inputs.queries, **inputs.options)
    result = decode()  # Builds the setup packets.
    seconds = time_call(decode)[1]
    true_counts = (are_true(result.indices, inputs.expected) & (result.indices[..., 0] >= 0)).sum(1)
    totals = result.counts + (inputs.expected[..., 0] >= 0).sum(axis=1)
    is_status_right = (result.status != "unreliable") == (2 * true_counts >= 0.8 * totals)
    return Measurement(
        2 * true_counts.sum() / totals.sum(), is_status_right.mean(), result.cycles.mean(), seconds
    )


def measure_standalone(inputs: Inputs, tuning: Tuning) -> Measurement:
    with mock.patch.object(chip, "build_program", partial(chip.build_program, tuning=tuning)):
        core = Standalone(inputs.books, board="ecpix5-85f")
    replies = core.decode(np.rint(inputs.queries * (127 // np.abs(inputs.queries).max())))
    scores = [
        2 * len(set(reply.terms) & set(map(tuple, terms))) / (len(reply.terms) + len(terms))
        for reply, terms in zip(replies, inputs.expected.tolist(), strict=True)
    ]
    return Measurement(float(np.mean(scores)), 1, np.mean([each.cycles for each in replies]), 0)


def generate_inputs(config: Config) -> Iterator[tuple[str, Inputs]]:
    for name, workload in WORKLOADS.items():
        yield name, workload.draw(config.scale_count(workload.query_count), config.seed)
    sample, rng = Outputs.load(SAMPLE), np.random.default_rng(config.seed)
    yield "RAVEN", Inputs(sample.books, sample.queries[::3], sample.objects[::3], {})
    options = {"one_per": "position"}
    yield (
        "RAVEN, `one_per`",
        Inputs(sample.books, sample.queries[::3], sample.objects[::3], options),
    )
    books = Codebooks([rng.choice([-1, 1], (8, 1024)), draw_level_codebook(64, 1024, rng)])
    terms = random_terms(books, config.scale_count(40), 3, rng)
    noise = rng.normal(0, 1.5, (len(terms), books.dim))
    yield "levels", Inputs(books, books.encode(terms) + noise, terms, {})


def build_measurers(config: Config) -> dict[str, Callable[[Tuning], Measurement]]:
    all_inputs = dict(generate_inputs(config))
    measurers: dict[str, Callable[[Tuning], Measurement]] = {
        name: partial(measure_decoder, Decoder(inputs.books, threads=1), inputs)
        for name, inputs in all_inputs.items()
    }
    for name in "medium", "noisy":
        inputs = all_inputs[name]
        inputs = inputs._replace(queries=inputs.queries[:20], expected=inputs.expected[:20])
        measurers[f"stand-alone {name}"] = partial(measure_standalone, inputs)
    return measurers


def scale_value(value: Any, factor: float) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, tuple):
        items = [scale_value(item, factor) for item in value]
        return Stage(*items) if isinstance(value, Stage) else tuple(items)
    return max(1, round(value * factor)) if isinstance(value, int) else value * factor


def rank_regressions(base: Measurement, changed: Measurement) -> Iterator[tuple[float, str]]:
    """Yield the severity and the description of each. Wrong terms outrank any cost."""
    if (loss := base.f1_score - changed.f1_score) > MIN_QUALITY_LOSS:
        yield 2 + loss, f"F1 -{loss:.3f}"
    if (loss := base.status_accuracy - changed.status_accuracy) > MIN_QUALITY_LOSS:
        yield 2 + loss / 4, f"right statuses -{loss:.1%}"
    if base.cycles and (ratio := changed.cycles / base.cycles) > MIN_CYCLE_RATIO:
        yield 2 - 1 / ratio, f"cycles x{ratio:.2f}"
    if base.seconds and (ratio := changed.seconds / base.seconds) > MIN_TIME_RATIO:
        yield 1 - 1 / ratio, f"time x{ratio:.1f}"


@define_benchmark
def main(config: Config) -> list[Table]:
    measurers = build_measurers(config)
    for measure in measurers.values():
        measure(DEFAULT_TUNING)  # Loads the kernels.
    bases = {name: measure(DEFAULT_TUNING) for name, measure in measurers.items()}

    def describe_worst(tuning: Tuning) -> str:
        regressions = [(0.0, "")]
        for name, measure in measurers.items():
            with suppress(UnbundleError):  # A stand-alone core refuses a program that is too long.
                base, changed = bases[name], measure(tuning)
                if changed.seconds > MIN_TIME_RATIO * base.seconds:  # Rule out a slow moment.
                    base, changed = measure(DEFAULT_TUNING), measure(tuning)
                ranked = rank_regressions(base, changed)
                regressions += [(severity, f"{name}: {text}") for severity, text in ranked]
        return max(regressions)[1]

    rows = []
    for field, value in DEFAULT_TUNING._asdict().items():
        factors = (0.5,) if isinstance(value, bool) else (0.5, 2)
        changes = (DEFAULT_TUNING._replace(**{field: scale_value(value, each)}) for each in factors)
        rows.append([f"`{field}`", *map(describe_worst, changes), ""][:3])
    caption = f"The largest regression among {len(measurers)} workloads (model)"
    return [Table(caption, ("constant", "halved, or off", "doubled"), rows)]
