"""Clean sums in each vector-symbolic model, beside two NumPy decoders that are given N."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from benchmarks._command import Config, define_benchmark, format_number, format_percent, time_call
from numpy.typing import NDArray

from unbundle import Codebooks, Decoder
from unbundle.bench import SIZES
from unbundle.bench.trials import Terms, are_true, random_terms
from unbundle.support.display import Table

CODEBOOK_DRAWS, BATCH_SIZE = 5, 40
MAX_REFIT_PASSES = 20
Vectors = NDArray[Any]
CodebookFactory = Callable[[np.random.Generator], Codebooks]


def draw_gaussian_codebooks(rng: np.random.Generator) -> Codebooks:
    return Codebooks(rng.normal(size=(2, 110, 1024)), model="map")


def draw_fractional_powers(rng: np.random.Generator) -> Codebooks:
    """40 x 40 positions, four to each unit of the exponent."""
    phases = rng.uniform(-np.pi, np.pi, (2, 1, 512))
    return Codebooks(np.exp(1j * phases * np.arange(40)[:, None] / 4))


PROBLEMS: list[tuple[str, CodebookFactory, tuple[int, ...]]] = [
    ("FHRR, D=256", partial(Codebooks.random, SIZES, 256, model="fhrr"), (24, 40)),
    ("HRR, D=1,024", partial(Codebooks.random, SIZES, 1024, model="hrr"), (24, 40)),
    ("Gaussian MAP, D=1,024", draw_gaussian_codebooks, (24, 40)),
    (
        "16 blocks of 64",
        partial(Codebooks.random, SIZES, 1024, model="blocks", blocks=16),
        (16, 32),
    ),
    ("tensor, 20 x 30 at 48 x 48", partial(Codebooks.random, (20, 30), 48, model="tensor"), (24,)),
    ("fractional powers, 40 x 40, D=512", draw_fractional_powers, (3, 8)),
]


class Baseline:
    """Scores all products of two codebooks by matrix products, in the model's own domain."""

    def __init__(self, books: Codebooks) -> None:
        assert books.embedding
        self._embedding = books.embedding
        self._dtype = np.complex64 if self._embedding.is_complex else np.float32
        self._a, self._b = (factor.astype(self._dtype) for factor in self._embedding.factors)
        powers_a, powers_b = np.abs(self._a) ** 2, np.abs(self._b) ** 2
        if self._embedding.is_outer:
            self._half_powers = np.outer(powers_a.sum(axis=1), powers_b.sum(axis=1)) / 2
        else:
            self._half_powers = powers_a @ powers_b.T / 2

    def _score_products(self, residual: Vectors) -> Vectors:
        """Return half of the power that subtracting each product would remove from `residual`."""
        if self._embedding.is_outer:
            matrix = residual.reshape(self._a.shape[1], -1)
            return self._a @ matrix @ self._b.T - self._half_powers
        return (self._a.conj() * residual).view("f4") @ self._b.view("f4").T - self._half_powers

    def _transform_query(self, query: Vectors) -> Vectors:
        coordinates = self._embedding.compute_coordinates(query[None])[0]
        return coordinates.astype(np.float32).view(self._dtype)

    def _compute_product(self, key: int) -> Vectors:
        a, b = self._a[key // len(self._b)], self._b[key % len(self._b)]
        return np.outer(a, b).ravel() if self._embedding.is_outer else a * b

    def _unravel_keys(self, keys: Any) -> Terms:
        return np.stack(np.divmod(keys, len(self._b)), axis=-1)

    def decode_top_n(self, queries: Vectors, term_count: int) -> Terms:
        scores = (self._score_products(self._transform_query(query)) for query in queries)
        return self._unravel_keys(
            [np.argpartition(each, -term_count, axis=None)[-term_count:] for each in scores]
        )

    def decode_greedy(self, queries: Vectors, term_count: int) -> Terms:
        return self._unravel_keys([self._pursue_terms(query, term_count) for query in queries])

    def _pursue_terms(self, query: Vectors, term_count: int) -> list[int]:
        residual, keys = self._transform_query(query), [-1] * term_count
        for _ in range(MAX_REFIT_PASSES):
            previous_keys = keys.copy()
            for index, key in enumerate(previous_keys):
                if key >= 0:
                    residual += self._compute_product(key)
                keys[index] = int(self._score_products(residual).argmax())
                residual -= self._compute_product(keys[index])
            if keys == previous_keys or np.abs(residual).max() < 1e-3:
                break
        return keys


def measure_problem(factory: CodebookFactory, term_count: int, config: Config) -> list[str]:
    rng, batch_size = np.random.default_rng(config.seed), config.scale_count(BATCH_SIZE)
    accuracies, seconds, exact_fractions = [], [], []
    for _ in range(CODEBOOK_DRAWS):
        books = factory(rng)
        truth = random_terms(books, batch_size, term_count, rng)
        queries, baseline, decoder = books.encode(truth), Baseline(books), Decoder(books, threads=1)
        decoder.decode(queries[:3])  # Loads the kernels.
        result, decoder_seconds = time_call(decoder.decode, queries)
        timings = [
            (result.indices, decoder_seconds),
            time_call(baseline.decode_top_n, queries, term_count),
            time_call(baseline.decode_greedy, queries, term_count),
        ]
        accuracies.append([are_true(truth, indices).mean() for indices, _ in timings])
        seconds.append([batch_seconds / batch_size for _, batch_seconds in timings])
        exact_fractions.append((result.status == "exact").mean())
    means = zip(np.mean(accuracies, axis=0), np.mean(seconds, axis=0), strict=True)
    cells = (f"{format_percent(accuracy, 1)}, {format_number(1e3 * s, 2)}" for accuracy, s in means)
    return [format_percent(np.mean(exact_fractions), 1), *cells]


@define_benchmark
def measure_models(config: Config) -> list[Table]:
    rows = [
        [label, term_count, *measure_problem(factory, term_count, config)]
        for label, factory, term_counts in PROBLEMS
        for term_count in term_counts
    ]
    query_count = CODEBOOK_DRAWS * config.scale_count(BATCH_SIZE)
    caption = f"Accuracy and milliseconds a query, over {query_count} clean queries (model)"
    header = "VSA model", "N", "`exact`", "unbundle", "top N", "greedy with refit"
    return [Table(caption, header, rows)]
