"""The host's steps for one block of queries, in chunks that leave room for timeouts and Ctrl-C."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbundle.estimation.assembly import assemble_result
from unbundle.estimation.criteria import Criteria, build_criteria
from unbundle.estimation.dictionary import build_dictionary
from unbundle.estimation.direct import DirectScorer, choose_split
from unbundle.estimation.estimates import (
    ANSWER,
    APPROXIMATE,
    CONFIRMED_RATIO,
    UNRELIABLE,
    compute_residuals,
    create_estimates,
)
from unbundle.estimation.neighbors import propose_neighbors
from unbundle.estimation.one_bit import select_consistent_terms
from unbundle.estimation.outliers import zero_outliers
from unbundle.estimation.resonator import FloatResonator
from unbundle.estimation.update import Candidates, update_rows, verify_equal_sums
from unbundle.estimation.validation import Coverage, finalize_rows, validate_rows
from unbundle.results.result import Result
from unbundle.search.attempts import Base, Polarity
from unbundle.search.options import Selection
from unbundle.search.problem import Problem
from unbundle.search.quantization import Quantized, quantize
from unbundle.search.tuning import Tuning
from unbundle.spec.arrays import Floats, Ints
from unbundle.spec.shape import UNIT
from unbundle.support.blas import limit_blas_threads
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.coherence import measure_similarity
from unbundle.vsa.precision import add_binding_error

CHUNK_WORK = 1 << 26
"""Operations on float64 between two checks for Ctrl-C: about 20 ms."""
MIN_THREAD_WORK = CHUNK_WORK >> 4
SAMPLE_SIZE = 32


class CodebookTables:
    """What the host derives from codebooks, once for each decoder."""

    def __init__(self, books: Codebooks) -> None:
        self.books, self.dictionary = books, build_dictionary(books)
        self.direct_cost = choose_split(books).cost
        self.get_criteria = lru_cache(maxsize=16)(self._build_criteria)

    @cached_property
    def scorer(self) -> DirectScorer:
        return DirectScorer(self.books)

    @cached_property
    def resonator(self) -> FloatResonator:
        return FloatResonator(self.books)

    @cached_property
    def product_coherence(self) -> float:
        """Products of heavy-tailed codewords can be nearly parallel when the codewords are not."""
        products = self._sample_products.view(float)
        norms = np.sqrt((products**2).mean(axis=1, keepdims=True))
        coherence = measure_similarity(products / np.where(norms, norms, 1)).coherence
        return max(coherence, self.books.coherence)

    @cached_property
    def crest_factor(self) -> float:
        """The largest element of a typical product, over the mean magnitude."""
        magnitudes = np.abs(self._sample_products)
        return float(magnitudes.max(axis=1).sum() / magnitudes.mean(axis=1).sum())

    @cached_property
    def _sample_products(self) -> NDArray[Any]:
        terms = np.random.default_rng(0).integers(
            self.books.sizes, size=(SAMPLE_SIZE, len(self.books))
        )
        return self.books.products(terms) * 1.0

    def _build_criteria(
        self, tuning: Tuning, signed: bool | None, selection: Selection
    ) -> Criteria:
        return build_criteria(self.books, self.dictionary.dim, tuning, signed, selection)


class Estimator:
    """Each method takes the `rows` of the block to work on.

    `seconds` has each row's remaining time, or is None. The steps subtract theirs from it.
    """

    def __init__(
        self,
        tables: CodebookTables,
        problem: Problem,
        selection: Selection,
        queries: NDArray[Any],
        precisions: Floats,
        term_counts: Ints,
        seconds: Floats | None,
        threads: int,
    ) -> None:
        self._tables, self._problem, self._threads = tables, problem, threads
        self._books, self._dictionary = books, dictionary = tables.books, tables.dictionary
        self._criteria = tables.get_criteria(problem.tuning, problem.options.signed, selection)
        self.is_bipolar, self.coherence = not books.embedding, books.coherence * books.correlated
        self._queries, self.seconds = queries, seconds
        self._precisions = add_binding_error(precisions) if books.embedding else precisions
        values = self._compute_coordinates(queries)
        self._estimates = create_estimates(
            dictionary, values, self._precisions, term_counts, threads
        )
        self.states = self._estimates.states

    def select_pending(self, rows: Ints) -> Ints:
        """Those that have neither an accepted answer nor an expired timeout."""
        return self._select_with_time(rows[~self.states["is_done"][rows]])

    def _select_with_time(self, rows: Ints) -> Ints:
        return rows if self.seconds is None else rows[self.seconds[rows] > 0]

    @cached_property
    def quantized_queries(self) -> Quantized:
        return self.quantize(self._estimates.queries, self._precisions[:, 0].copy())

    def quantize(self, vectors: Floats, epsilons: Floats | None = None) -> Quantized:
        """`vectors` are in the host's coordinates, and the result is in the core's."""
        if self._books.embedding:
            vectors = vectors.take(self._books.embedding.taps, axis=1)
        epsilons = np.zeros(len(vectors)) if epsilons is None else epsilons
        return quantize(vectors, epsilons, self._problem.tuning, self._threads)

    def remove_outliers(self) -> Ints:
        """Start again on the inexact queries that outliers may have spoiled, with those zeroed.

        Return their rows.
        """
        ratio, rows = self._problem.tuning.outlier_ratio, (~self.states["is_exact"]).nonzero()[0]
        if not len(rows := self._select_with_time(rows)) or self._tables.crest_factor > ratio:
            return rows[:0]
        rows, queries = zero_outliers(self._queries, rows, self.states["is_trusted"][rows], ratio)
        if len(rows):
            values, old = self._compute_coordinates(queries), self.states[rows]
            arguments = values, self._precisions[rows], old["term_count"].copy(), self._threads
            new = create_estimates(self._dictionary, *arguments).states
            for name in "cycles", "iterations":
                new[name] = old[name]
            rescaling = np.minimum(old["scale"] / new["scale"], 1e100) ** 2
            new["outlier_power"], new["max_exact_power"] = (
                old["power"] * rescaling - new["power"],
                -1,
            )
            self.states[rows], self._estimates.queries[rows] = new, values
            vars(self).pop("quantized_queries", None)
        return rows

    def compute_residuals(self, rows: Ints, base: Base) -> tuple[Floats, Floats]:
        """Return the inputs of a search, and their powers."""
        detection = self._criteria.detection
        return compute_residuals(rows, int(base), self._dictionary, detection, self._estimates)

    def propose_directly(self, rows: Ints, polarity: Polarity) -> Candidates:
        scorer = self._tables.scorer
        is_coherent = self._tables.product_coherence > self._problem.tuning.high_coherence

        def propose(part: slice) -> Candidates:
            residuals, _ = self.compute_residuals(rows[part], Base.WORKING_SET)
            return scorer.propose(
                residuals, rows[part], self.states, self._criteria, int(polarity), is_coherent
            )

        work = max(self._tables.direct_cost / 8, 16 * scorer.row_size)
        with limit_blas_threads():
            return Candidates.concatenate(self._run(propose, rows, work))

    def propose_by_resonators(self, rows: Ints, work: float) -> Candidates:
        """`work` is as in an `Attempt`."""
        resonator, problem = self._tables.resonator, self._problem

        def propose(part: slice) -> Candidates:
            own = rows[part]
            residuals, _ = self.compute_residuals(own, Base.WORKING_SET)
            deadline = math.inf
            if self.seconds is not None:
                deadline = time.monotonic() + self.seconds[own].min(initial=math.inf)
            return resonator.propose(residuals, problem, self._criteria, work, deadline)

        with limit_blas_threads():
            return Candidates.concatenate(self._run(propose, rows, CHUNK_WORK))

    def propose_neighbors(self, rows: Ints) -> Candidates:
        shared = self._dictionary, self._criteria, self._estimates
        work = self._get_scan_work()
        return Candidates.concatenate(
            self._run(lambda part: propose_neighbors(rows[part], *shared), rows, work)
        )

    def verify_equal_sums(self, rows: Ints, candidates: Candidates) -> None:
        """Accept the answers that need no fit. With similar or constant products, all need one."""
        books, width = self._books, candidates.scores.shape[1]
        if books.embedding or books.correlated or len(books.constant_terms):
            return
        self._estimates = self._estimates.reserve(width)
        shared = UNIT / 2, self._dictionary, self._criteria, self._estimates
        self._run(
            lambda part: verify_equal_sums(rows[part], candidates.select(part), *shared),
            rows,
            width * self._dictionary.dim,
        )

    def update(
        self, rows: Ints, candidates: Candidates, base: Base, min_counts: Ints | None = None
    ) -> None:
        """Fit the candidates. An answer has `min_counts` terms or more; by default the user's."""
        constant_terms = self._books.constant_terms
        held_count = int(self.states["counts"][rows].max(initial=0)) if base != Base.NONE else 0
        size = len(constant_terms) + held_count + candidates.scores.shape[1]
        self._estimates = self._estimates.reserve(min(size, self._criteria.max_terms + 3))
        min_counts = self.states["term_count"][rows] if min_counts is None else min_counts
        shared = int(base), constant_terms, self._dictionary, self._criteria, self._estimates
        self._run(
            lambda part: update_rows(
                rows[part], candidates.select(part), min_counts[part], *shared
            ),
            rows,
            size * (size * (size + len(self._dictionary.constant)) + 2 * self._dictionary.dim),
        )

    def force_term_counts(self, rows: Ints, counts: Ints) -> None:
        """Replace each answer by the best `counts` terms of its working set."""
        if len(rows):
            self.states["evidence"][rows] = -np.inf
            self.update(
                rows, Candidates.create_empty(len(rows), len(self._books)), Base.WORKING_SET, counts
            )

    def enforce_sign_consistency(self, rows: Ints, candidates: Candidates) -> None:
        """For one-bit queries with `terms` given, take the terms that contradict them least."""
        states = self.states
        mask = states["is_one_bit"][rows]
        if not (mask.any() and self.is_bipolar) or self._criteria.is_signed:
            return
        term_counts = states["term_count"][rows]
        mask &= (term_counts > 1) & (term_counts <= states["counts"][rows, ANSWER])
        if mask.any():
            rows, shared = rows[mask], (self._dictionary, self._criteria, self._estimates)
            selected, is_consistent = select_consistent_terms(
                rows, candidates.select(mask), *shared
            )
            self.update(rows, selected, Base.NONE)
            states["is_consistent"][rows] = is_consistent

    def validate(self, rows: Ints, coverage: Coverage) -> None:
        """Record the search that `coverage` describes, and decide whether each row is done."""
        shared = self._dictionary, self._criteria, self._estimates
        self._run(
            lambda part: validate_rows(rows[part], coverage.select(part), *shared),
            rows,
            self._get_scan_work(),
        )

    def build_result(self, setup_cycles: int) -> Result:
        rows = self.states["needs_inspection"].nonzero()[0]
        if len(rows):
            shared = self._dictionary, self._criteria, self._estimates
            self._run(lambda part: finalize_rows(rows[part], *shared), rows, self._get_scan_work())
        is_small = self._tables.direct_cost <= self._problem.tuning.small_direct_cost
        if self._criteria.has_phases and is_small:
            self._distrust_imaginary_terms()
        return assemble_result(self._books, self._dictionary.dim, self._estimates, setup_cycles)

    def _distrust_imaginary_terms(self) -> None:
        """A search for real weights cannot see a term whose weight is imaginary."""
        states, dim = self.states, self._dictionary.dim
        has_room = 2 * states["residual_power"] > states["lightest_power"]
        rows = np.flatnonzero(has_room & (states["status"] == APPROXIMATE))
        if not len(rows):
            return
        scorer, min_z = self._tables.scorer, CONFIRMED_RATIO * self._criteria.detection[1]

        def check_rows(part: slice) -> None:
            residuals, powers = self.compute_residuals(rows[part], Base.ANSWER)
            z = scorer.compute_peak_z((1j * residuals.view(complex)).view(float), dim)
            is_heavy = 2 * z**2 * powers / dim > states["lightest_power"][rows[part]]
            states["status"][rows[part][is_heavy & (z > min_z)]] = UNRELIABLE

        with limit_blas_threads():
            self._run(check_rows, rows, max(self._tables.direct_cost / 8, 16 * scorer.row_size))

    def _compute_coordinates(self, queries: NDArray[Any]) -> Floats:
        if embedding := self._books.embedding:
            return embedding.compute_coordinates(queries)
        return np.array(queries, np.float64, order="C")

    def _get_scan_work(self) -> float:
        """Of one pass over the terms of an answer and their correlated neighbors."""
        scanned = sum(self._books.sizes) if self._books.correlated else 4
        return (1 + self._estimates.powers.shape[1]) * scanned * self._dictionary.dim

    def _run[Output](
        self, step: Callable[[slice], Output], rows: Ints, row_work: float
    ) -> list[Output]:
        """Call `step` on slices of `rows`. `row_work` is the number of operations for one."""
        work, seconds = len(rows) * row_work, self.seconds
        if work < MIN_THREAD_WORK and seconds is None:
            return [step(slice(None))]
        thread_count = max(1, min(self._threads, len(rows), int(work / MIN_THREAD_WORK)))
        chunk_count = min(len(rows), max(thread_count, math.ceil(work / CHUNK_WORK))) or 1
        ends = [len(rows) * index // chunk_count for index in range(chunk_count + 1)]
        parts = [slice(*pair) for pair in pairwise(ends)]

        def run_chunk(part: slice) -> Output:
            start = time.monotonic()
            output = step(part)
            if seconds is not None:
                seconds[rows[part]] -= (time.monotonic() - start) / max(1, len(rows[part]))
            return output

        if seconds is not None:  # Compilation is no part of a query's time.
            step(slice(0, 0))
        if thread_count == 1:
            return list(map(run_chunk, parts))
        with ThreadPoolExecutor(thread_count) as pool:
            return list(pool.map(run_chunk, parts))
