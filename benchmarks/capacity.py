"""Accuracy with default settings, and the reliability of each status, in the model."""

from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from benchmarks._command import Config, define_benchmark, format_percent, format_problem

from unbundle import Codebooks, Decoder
from unbundle.bench import GOAL
from unbundle.bench.trials import DRAWS, Distortion, Method, are_true, noisy, ours, run_trial, signs
from unbundle.spec.arrays import Ints
from unbundle.support.display import Table

PAPER = (110, 110), 256
SCENES = (22, 5, 6, 10), 512
make_method = partial(ours, threads=1)


class Case(NamedTuple):
    label: str
    problem: tuple[tuple[int, ...], int]
    query_counts: dict[int | range, int]
    """For each N, or for each N of a range that shares a row."""
    method: Method = make_method()
    distortion: Distortion | None = None


def repeat_count(query_count: int, *term_counts: int | range) -> dict[int | range, int]:
    return dict.fromkeys(term_counts, query_count)


N_GIVEN = make_method(given=True)
PAPER_CASES = [
    Case("clean", PAPER, {range(33): 1000, range(33, 36): 1000, 36: 5000, 37: 1000, 40: 300}),
    Case(
        "resonators only", PAPER, repeat_count(200, 28, 32, 34), make_method(proposer="resonator")
    ),
    Case("`mixed`, W=4, N given", PAPER, {8: 5000}, make_method(given=True, method="mixed")),
    Case("sigma 2, N given", PAPER, repeat_count(1000, 16, 22, 24), N_GIVEN, noisy(2)),
    Case("sigma 2", PAPER, repeat_count(1000, 12, 20, 22), distortion=noisy(2)),
    Case("sign of the sum, N given", PAPER, repeat_count(1000, 8, 9, 10, 11), N_GIVEN, signs),
]
LARGE_CASES = [
    Case("sigma 1", SCENES, {45: 1000}, distortion=noisy(1)),
    Case("clean", ((819, 819), 512), repeat_count(200, 24, 30, 36, 38, 39)),
    Case("clean", ((256,) * 3, 256), {1: 2000}),
    Case("clean", ((256,) * 3, 1024), repeat_count(200, 4, 16)),
    Case("clean", ((100,) * 4, 2048), {2: 200, 32: 200, 96: 10, 104: 10}),
]
HEADER = ("input", "N", "queries", "accuracy", "precision", "capacity")


def measure_case(case: Case, label: str, config: Config) -> list[list[object]]:
    rows: list[list[object]] = []
    accuracies = {}
    for key, full_count in case.query_counts.items():
        term_counts = key if isinstance(key, range) else [key]
        count = config.scale_count(full_count)
        scores = [
            run_trial(case.method, *case.problem, n, count, config.seed, case.distortion)
            for n in term_counts
        ]
        accuracies |= {n: score.accuracy for n, score in zip(term_counts, scores, strict=True)}
        lowest = min(score.accuracy for score in scores), min(score.precision for score in scores)
        n_text = f"worst of {key[0]} to {key[-1]}" if isinstance(key, range) else key
        rows.append(["", n_text, f"{count:,}", *map(format_percent, lowest), ""])
    passing = list(takewhile(lambda n: accuracies[n] > GOAL, accuracies))
    rows[0][0] = label
    if not passing:
        rows[0][-1] = f"under {min(accuracies)}"
    else:
        rows[0][-1] = f"{passing[-1]}{' or more' if len(passing) == len(accuracies) else ''}"
    return rows


def draw_adjacent_terms(term_count: int, rng: np.random.Generator) -> Ints:
    """Each term differs from an earlier one in a single factor."""
    sizes = SCENES[0]
    terms = [tuple(rng.integers(sizes))]
    while len(terms) < term_count:
        term, factor = list(terms[rng.integers(len(terms))]), rng.integers(len(sizes))
        term[factor] = rng.integers(sizes[factor])
        if tuple(term) not in terms:
            terms.append(tuple(term))
    return np.array(terms)


def measure_adjacent_terms(term_count: int, config: Config) -> list[object]:
    rng, batch_size = np.random.default_rng([config.seed, term_count]), config.scale_count(100)
    true_count = returned_count = 0
    for _ in range(DRAWS):
        books = Codebooks.random(*SCENES, rng)
        truth = np.array([draw_adjacent_terms(term_count, rng) for _ in range(batch_size)])
        result = Decoder(books, threads=1).decode(noisy(1)(books.encode(truth), rng))
        true_count += are_true(result.indices, truth).sum()
        returned_count += result.counts.sum()
    query_count = batch_size * DRAWS
    fractions = true_count / (query_count * term_count), true_count / returned_count
    label = "the same, each term sharing three factors with another"
    return [label, term_count, f"{query_count:,}", *map(format_percent, fractions), ""]


@define_benchmark
def measure_capacity(config: Config) -> list[Table]:
    rows = [row for case in PAPER_CASES for row in measure_case(case, case.label, config)]
    return [Table("The paper's problem (model)", HEADER, rows)]


@define_benchmark
def measure_large_capacity(config: Config) -> list[Table]:
    rows = []
    for case in LARGE_CASES:
        rows += measure_case(case, f"{format_problem(*case.problem)}, {case.label}", config)
        if case.problem == SCENES:
            rows += [measure_adjacent_terms(term_count, config) for term_count in (9, 30)]
    return [Table("Other codebooks (model)", HEADER, rows)]


@define_benchmark
def measure_statuses(config: Config) -> list[Table]:
    scores = [
        run_trial(make_method(), *PAPER, n, config.scale_count(100), config.seed, noisy(sigma))
        for sigma in (0.5, 1, 2, 3, 4)
        for n in (1, 2, 4, 8, 12, 16, 20, 24, 28, 32, 40)
    ]
    term_count = sum(score.approximate_terms for score in scores)
    precision = 1 - sum(score.false_approximate_terms for score in scores) / term_count
    rows = [
        (
            "sigma 0.5 to 4, N from 1 to 40",
            f"{format_percent(precision)} of {term_count:,} `approximate` terms are true",
        )
    ]
    for label, n, full_count, distortion in ("noise", 0, 1000, noisy(1)), ("N=60", 60, 300, None):
        count = config.scale_count(full_count)
        statuses = run_trial(make_method(), *PAPER, n, count, config.seed, distortion).statuses
        rows.append((label, f"{statuses['unreliable']:,} of {count:,} queries are `unreliable`"))
    return [Table("Statuses on the paper's problem (model)", ("input", "result"), rows)]
