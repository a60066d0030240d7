"""Inputs that are not random codebooks in white noise, beside NumPy baselines that are given N."""

from collections.abc import Callable, Iterator
from functools import partial
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import numpy as np
from benchmarks._command import Config, define_benchmark, format_number, format_percent, time_call
from numpy.typing import NDArray

from unbundle import Codebooks, Decoder
from unbundle.bench import DIM, SIZES, peers
from unbundle.bench.trials import Terms, are_true, noisy, random_terms, signs
from unbundle.raven.outputs import SAMPLE, Outputs
from unbundle.support.display import Table

Vectors = NDArray[Any]


def decode_top_n(books: Codebooks, queries: Vectors, truth: Terms) -> Terms:
    terms = np.indices(books.sizes).reshape(len(books), -1).T
    ranks = np.argsort(-queries.astype("f4") @ books.products(terms).T.astype("f4"))
    return np.where(truth >= 0, terms[ranks[:, : truth.shape[1]]], -1)


def decode_greedy(books: Codebooks, queries: Vectors, truth: Terms) -> Terms:
    return peers.as_method(peers.greedy)(books, queries, truth.shape[1]).indices


def decode_by_unbinding(books: Codebooks, queries: Vectors, truth: Terms) -> Terms:
    values = [((books[0] * query.astype("f4")) @ books[1].T).argmax(1) for query in queries]
    return np.stack([truth[..., 0], values], axis=-1)


BASELINES: dict[str, Callable[[Codebooks, Vectors, Terms], Terms]] = {
    "top N": decode_top_n,
    "greedy with refit": decode_greedy,
    "unbinding": decode_by_unbinding,
}


class Case(NamedTuple):
    label: str
    books: Codebooks
    queries: Vectors
    truth: Terms
    baseline: str | None = "top N"
    options: dict[str, Any] | None = None


def draw_level_codebook(level_count: int, dim: int, rng: np.random.Generator) -> Vectors:
    first, last = rng.choice([-1, 1], (2, dim))
    return np.where(rng.random(dim) < np.linspace(0, 1, level_count)[:, None], last, first)


def draw_records(
    record_count: int, field_count: int, level_count: int, rng: np.random.Generator
) -> tuple[Codebooks, Terms]:
    keys = rng.choice([-1, 1], (field_count, 10_000))
    books = Codebooks([keys, draw_level_codebook(level_count, 10_000, rng)])
    values = rng.integers(level_count, size=(record_count, field_count))
    return books, np.stack(np.broadcast_arrays(np.arange(field_count), values), axis=-1)


def generate_cases(config: Config) -> Iterator[Case]:
    rng, sample = np.random.default_rng(config.seed), Outputs.load(SAMPLE)
    raven = sample.books, sample.queries, sample.objects
    yield Case("a network's outputs: the RAVEN sample", *raven)
    yield Case('the same, `one_per="position"`', *raven, None, {"one_per": "position"})
    yield Case("the same, `threshold=0`", *raven, None, {"threshold": 0})

    books = Codebooks.random((3, 3, 7, 10), 10_000, rng)
    truth = random_terms(books, config.scale_count(200), 9, rng)
    yield Case("sign of 9 terms, 3 x 3 x 7 x 10", books, signs(books.encode(truth), rng), truth)

    books = Codebooks.random(SIZES, DIM, rng)
    for label, weights, sigma in (
        ("weights 10:5:2:1, sigma 1", [10, 5, 2, 1], 1),
        ("weights 1,000:1", [1000] + [1] * 7, 0),
    ):
        truth = random_terms(books, config.scale_count(500), len(weights), rng)
        yield Case(
            label, books, noisy(sigma)(books.encode(truth, [weights] * len(truth)), rng), truth
        )

    text = np.frombuffer(" ".join(topics.values()).lower().encode()[:35_000], np.uint8)
    letters = np.where((text > 96) & (text < 123), text - 96, 0)
    pairs, counts = np.unique([letters[:-1], letters[1:]], axis=1, return_counts=True)
    books = Codebooks.random((27, 27), 2048, rng)
    queries = books.encode([pairs.T], [counts])
    yield Case(f"the counts of a text's {len(counts)} bigrams", books, queries, pairs.T[None])

    books, truth = draw_records(config.scale_count(30), 20, 256, rng)
    yield Case("20 fields of 256 levels", books, books.encode(truth), truth, "unbinding")
    books, truth = draw_records(config.scale_count(30), 64, 17, rng)
    queries = signs(books.encode(truth), rng)
    yield Case("sign of 64 fields of 17 levels", books, queries, truth, "unbinding")

    books = Codebooks([draw_level_codebook(100, 4096, rng) for _ in range(2)])
    truth = random_terms(books, config.scale_count(100), 3, rng)
    queries = books.encode(truth)
    yield Case("3 points on a plane of levels", books, queries, truth, "greedy with refit")


def score_indices(indices: Terms, truth: Terms, seconds: float) -> tuple[str, str, str]:
    """Return the accuracy, the precision and the milliseconds for a query."""
    is_returned = indices[..., 0] >= 0
    true_count = (are_true(indices, truth) & is_returned).sum()
    return (
        format_percent(true_count / (truth[..., 0] >= 0).sum(), 1),
        format_percent(true_count / is_returned.sum(), 1),
        format_number(1e3 * seconds / len(truth), 2),
    )


def measure_case(case: Case) -> list[str]:
    decode = partial(Decoder(case.books, threads=1).decode, **case.options or {})
    decode(case.queries[: 1 + len(case.queries) // 4])  # Loads the kernels.
    result, seconds = time_call(decode, case.queries)
    cells = [case.label, *score_indices(result.indices, case.truth, seconds)]
    if not case.baseline:
        return [*cells, "", "", ""]
    indices, seconds = time_call(BASELINES[case.baseline], case.books, case.queries, case.truth)
    accuracy, _, milliseconds = score_indices(indices, case.truth, seconds)
    return [*cells, case.baseline, accuracy, milliseconds]


@define_benchmark
def measure_structured_inputs(config: Config) -> list[Table]:
    header = "input", "accuracy", "precision", "ms a query", "baseline", "its accuracy", "its ms"
    return [
        Table("Structured inputs (model)", header, list(map(measure_case, generate_cases(config))))
    ]
