"""Random problem classes, decoded by `unbundle` and by a few lines of NumPy that are told N.

A class fixes the model, the sizes, the structure of the codewords, the weights and the channel.
It counts if a baseline solves it, and fails if the decoder does clearly worse.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import click
import numpy as np
from benchmarks._command import Config, define_benchmark, time_call
from numpy.random import Generator
from numpy.typing import NDArray

from unbundle import Codebooks, Decoder, Result, UnbundleWarning
from unbundle.bench.trials import Terms, are_true, random_terms
from unbundle.search.statistics import estimate_capacity
from unbundle.search.tuning import DEFAULT_TUNING, Tuning
from unbundle.support.display import Table

Array = NDArray[Any]

CLASS_COUNT, QUERY_COUNT = 400, 20
MAX_MATRIX_SIZE = 3_000_000
MAX_TERM_COUNT = 80
SOLVED_ACCURACY = 0.99
MAX_ACCURACY_LOSS = MAX_FALSE_FRACTION = 0.05
MAX_SLOWDOWN = 5


def make_levels(book: Array, rng: Generator) -> Array:
    """Each row takes more of its elements from the last row than the one before it does."""
    fractions = np.linspace(0, 1, len(book))[:, None]
    return np.where(rng.random(book.shape[1]) < fractions, book[-1], book[0])


def make_signs(book: Array, rng: Generator, positive_fraction: float) -> Array:
    return np.where(rng.random(book.shape) < positive_fraction, 1, -1)


def add_noise(sample: Callable[[Generator, Any], Array]) -> Callable[[Array, Generator], Array]:
    return lambda queries, rng: queries + rng.uniform(0.05, 0.6) * sample(rng, queries.shape)


STRUCTURES: dict[str, Callable[[Array, Generator], Array]] = {
    "random": lambda book, _: book,
    "levels": make_levels,
    "two clusters": lambda book, rng: np.where(
        rng.random(book.shape) < 0.6, book[np.arange(len(book)) % 2], book
    ),
    "biased": lambda book, rng: make_signs(book, rng, 0.7),
    "sparse bits": lambda book, rng: make_signs(book, rng, 0.9),
}
"""Each replaces the last codebook. The last two are for bipolar codebooks."""
CHANNELS: dict[str, Callable[[Array, Generator], Array]] = {
    "clean": lambda queries, _: queries,
    "Gaussian noise": add_noise(lambda rng, shape: rng.normal(size=shape)),
    "uniform noise": add_noise(lambda rng, shape: rng.uniform(-1.7, 1.7, shape)),
    "heavy-tailed noise": add_noise(lambda rng, shape: rng.standard_t(3, shape) / 1.7),
    "multiplicative noise": lambda queries, rng: queries * rng.normal(1, 0.2, queries.shape),
    "hum": lambda queries, _: queries + 0.5 * np.sin(np.arange(queries.shape[1]) / 3),
    "offset": lambda queries, rng: queries + rng.uniform(0.2, 3),
    "dropout": lambda queries, rng: np.where(rng.random(queries.shape) < 0.2, 0, queries),
    "4-bit quantization": lambda queries, _: (queries * 2.5).round() / 2.5,
    "soft clipping": lambda queries, _: queries / np.sqrt(1 + np.abs(queries) ** 2),
    "half precision": lambda queries, _: queries.astype(
        np.complex64 if np.iscomplexobj(queries) else np.float16
    ),
}
"""Each takes queries with a mean square of 1."""
WEIGHTS: dict[str, Callable[[Generator, Any], Array]] = {
    "equal": lambda _, shape: np.ones(shape),
    "integer": lambda rng, shape: rng.integers(1, 5, shape),
    "log-uniform": lambda rng, shape: 4 ** rng.random(shape),
    "one dominant": lambda _, shape: np.broadcast_to(1 + 15 * np.eye(1, shape[1]), shape),
}


class ProblemClass(NamedTuple):
    description: str
    books: Codebooks
    queries: Array
    expected: Terms


class Comparison(NamedTuple):
    description: str
    accuracy_loss: float
    """The best baseline's accuracy minus the decoder's F1 score, with or without `terms`."""
    false_fraction: float
    """Of the trusted terms."""
    time_ratio: float


def draw_class(seed: int) -> ProblemClass:
    rng = np.random.default_rng([seed, 1])
    model = rng.choice(["bipolar", "map", "fhrr", "hrr", "blocks", "tensor"], p=[0.5] + [0.1] * 5)
    side = int(2 ** rng.uniform(3, 5.6))
    factor_count = 2 if model == "tensor" else rng.choice([1, 2, 2, 3, 4])
    product_count = 2 ** rng.uniform(5, math.log2(MAX_MATRIX_SIZE / side**2))
    shares = rng.uniform(1, 2, factor_count)
    sizes = np.maximum(2, product_count ** (shares / shares.sum())).astype(int).tolist()
    name, dim = "map" if model == "bipolar" else str(model), side if model == "tensor" else side**2
    arrays = list(Codebooks.random(sizes, dim, rng, model=name))
    if model in ("map", "tensor"):
        arrays = [rng.normal(size=array.shape) for array in arrays]
    structures = list(STRUCTURES)[: 5 if model == "bipolar" else 1 if model == "blocks" else 3]
    structure = rng.choice(["random", *structures])
    arrays[-1] = STRUCTURES[structure](arrays[-1], rng)
    with warnings.catch_warnings(action="ignore", category=UnbundleWarning):
        books = Codebooks(arrays, model=name)

    channel, weighting = rng.choice(["clean"] * 2 + [*CHANNELS]), rng.choice(["equal", *WEIGHTS])
    rate = rng.uniform(0, 0.5 if channel == "clean" else 0.15)
    term_count = estimate_capacity(side**2, math.prod(sizes), rate)
    term_count = min(term_count, MAX_TERM_COUNT, math.prod(sizes) // 3)
    expected = random_terms(books, QUERY_COUNT, term_count, rng)
    sums = books.encode(expected, WEIGHTS[weighting](rng, expected.shape[:2]))
    queries = CHANNELS[channel](sums / np.sqrt(np.mean(np.abs(sums) ** 2)), rng)
    description = (
        f"seed {seed}: {model} {sizes}, D={side**2}, {structure}, N={term_count} {weighting}, "
        f"{channel}"
    )
    return ProblemClass(description, books, queries, expected)


def select_top(matrix: Array, queries: Array, term_count: int) -> Array:
    return np.argsort(queries @ matrix.T, axis=1)[:, -term_count:]


def select_by_pursuit(matrix: Array, queries: Array, term_count: int) -> Array:
    """Orthogonal matching pursuit."""
    chosen, residuals = np.empty((len(queries), 0), int), queries
    for _ in range(term_count):
        chosen = np.column_stack([chosen, (residuals @ matrix.T).argmax(axis=1)])
        residuals = queries - np.vecmat(solve_weights(matrix[chosen], queries), matrix[chosen])
    return chosen


def select_by_pseudoinverse(matrix: Array, queries: Array, term_count: int) -> Array:
    is_determined = len(matrix) <= matrix.shape[1]
    return select_top(np.linalg.pinv(matrix).T if is_determined else matrix, queries, term_count)


def solve_weights(atoms: Array, queries: Array) -> Array:
    gram = atoms @ atoms.mT + 1e-10 * np.eye(atoms.shape[1])
    return np.linalg.solve(gram, np.matvec(atoms, queries)[..., None])[..., 0]


def time_best_baseline(problem: ProblemClass) -> tuple[float, float]:
    """Return the accuracy and the seconds of the first baseline that solves the class."""
    books, term_count = problem.books, problem.expected.shape[1]
    terms = np.indices(books.sizes).reshape(len(books), -1).T
    dtype = np.result_type(problem.queries, float)
    matrix, queries = (
        own.astype(dtype).view(float) for own in (books.products(terms), problem.queries)
    )
    matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-300)

    def decode(select: Callable[..., Array]) -> Array:
        chosen = select(matrix, queries, term_count)
        solve_weights(matrix[chosen], queries)  # The decoder returns weights too.
        return terms[chosen]

    for select in select_top, select_by_pseudoinverse, select_by_pursuit:
        found, seconds = time_call(decode, select)
        if (accuracy := are_true(problem.expected, found).mean()) >= SOLVED_ACCURACY:
            break
    return accuracy, seconds


def score_result(result: Result, expected: Terms) -> tuple[float, float]:
    """Return the F1 score, and the fraction of trusted terms that are false."""
    is_unique = ~result.ambiguous
    true_counts, counts = are_true(result.indices, expected).sum(axis=1), result.counts
    total = counts[is_unique].sum() + is_unique.sum() * expected.shape[1]
    is_trusted = is_unique & (result.status != "unreliable")
    # A few false terms are expected of any detector.
    false_count = max(0, (counts - true_counts)[is_trusted].sum() - 1)
    f1_score = 2 * true_counts[is_unique].sum() / total if total else 1.0
    return f1_score, false_count / max(1, counts[is_trusted].sum())


def compare_classes(seeds: range, tuning: Tuning = DEFAULT_TUNING) -> Iterator[Comparison]:
    for problem in map(draw_class, seeds):
        accuracy, baseline_seconds = time_best_baseline(problem)
        if accuracy < SOLVED_ACCURACY:
            continue
        decoder = Decoder(problem.books, threads=1)
        decoder.tuning = tuning
        told = decoder.decode(problem.queries, problem.expected.shape[1])
        decoder.decode(problem.queries[:2])  # Builds the tables, as the baseline's matrix was.
        default, seconds = time_call(decoder.decode, problem.queries)
        scores, false_fractions = zip(
            *(score_result(each, problem.expected) for each in (told, default)), strict=True
        )
        yield Comparison(
            problem.description,
            accuracy - min(scores),
            max(false_fractions),
            seconds / baseline_seconds,
        )


@define_benchmark
def main(config: Config) -> list[Table]:
    first = config.seed * CLASS_COUNT
    comparisons = list(compare_classes(range(first, first + config.scale_count(CLASS_COUNT))))
    tests: dict[str, Callable[[Comparison], bool]] = {
        "the F1 score is over 0.05 below the baseline's": lambda each: (
            each.accuracy_loss > MAX_ACCURACY_LOSS
        ),
        "over 5% of the trusted terms are false": lambda each: (
            each.false_fraction > MAX_FALSE_FRACTION
        ),
        "decoding takes over 5 times as long": lambda each: each.time_ratio > MAX_SLOWDOWN,
    }
    rows = []
    for name, test in tests.items():
        failures = list(filter(test, comparisons))
        for failure in failures:
            click.echo(f"{name}: {failure}", err=True)
        rows.append([name, f"{len(failures) / len(comparisons):.1%}"])
    rows.append(
        [
            "(median time over the baseline's)",
            f"{np.median([each.time_ratio for each in comparisons]):.2f}",
        ]
    )
    caption = f"{len(comparisons)} random classes that NumPy solves (model)"
    return [Table(caption, ("classes in which", "fraction"), rows)]
