"""The model's speed through the Python API and the command line."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from benchmarks._command import (
    Config,
    define_benchmark,
    format_number,
    format_percent,
    format_problem,
    time_call,
)
from numpy.typing import NDArray

from unbundle import Codebooks, Decoder, Result
from unbundle.bench import DIM, SIZES
from unbundle.bench.trials import are_true, noisy, random_terms
from unbundle.results.result_file import SUFFIXES
from unbundle.support.display import Table
from unbundle.vsa.query_file import open_queries

INPUTS = [
    # sizes, D, N, sigma, query count, signed
    (SIZES, DIM, 8, 1, 5000, None),
    (SIZES, DIM, 8, 0, 5000, True),
    ((22, 5, 6, 10), 512, 9, 1, 5000, None),
    ((100, 100), 10_000, 100, 0, 200, None),
    ((100, 100), 10_000, 100, 3, 100, None),
    ((50_000,), 1024, 20, 0, 200, None),
    ((50_000,), 1024, 1, 3, 200, None),
]
USAGE_WRAPPER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])
"""
"""A small intermediate process, since a child's peak memory starts at its parent's."""


def draw_paper_queries(count: int, config: Config) -> tuple[Codebooks, NDArray[np.int8]]:
    """Return the paper's codebooks and queries of 8 terms, with the decoder compiled."""
    rng = np.random.default_rng(config.seed)
    books = Codebooks.random(SIZES, DIM, rng)
    queries = books.encode(random_terms(books, config.scale_count(count), 8, rng)).astype(np.int8)
    Decoder(books).decode(queries)
    return books, queries


@define_benchmark
def measure_inputs(config: Config) -> list[Table]:
    rng, rows = np.random.default_rng(config.seed), []
    for sizes, dim, term_count, sigma, full_count, signed in INPUTS:
        books, count = Codebooks.random(sizes, dim, rng), config.scale_count(full_count)
        truth = random_terms(books, count, term_count, rng)
        queries = noisy(sigma)(books.encode(truth), rng).astype(np.float32)
        decode = partial(Decoder(books, threads=1).decode, signed=signed)
        decode(queries[: 1 + count // 4])  # Loads the kernels and lays out the codebooks.
        result, seconds = time_call(decode, queries)
        accuracy = format_percent(are_true(result.indices, truth).sum() / (count * term_count))
        label = format_problem(sizes, dim) + (", `signed=True`" if signed else "")
        rows.append([label, term_count, sigma, format_number(count / seconds), accuracy])
    header = ("codebooks", "N", "sigma", "queries a second", "accuracy")
    return [Table("Other float32 inputs (model)", header, rows)]


@define_benchmark
def measure_latency(config: Config) -> list[Table]:
    """By the wall clock, so it needs two idle cores."""
    books, queries = draw_paper_queries(20_000, config)
    time_wall = partial(time_call, clock=time.perf_counter)
    one_thread, two_threads = (
        min(time_wall(decoder.decode, queries)[1] for _ in range(3))
        for decoder in (Decoder(books, threads=1), Decoder(books, threads=2))
    )
    decoder = Decoder(books)
    latency = median(time_wall(decoder.decode, query)[1] for query in queries[:2000])
    rows = [
        ("milliseconds for a single query", format_number(1e3 * latency, 2)),
        ("speedup of a batch on two threads", format_number(one_thread / two_threads, 2)),
    ]
    return [Table("The paper's problem at N=8 (model, wall clock)", ("quantity", "value"), rows)]


def measure_command_line(books: Codebooks, block: NDArray[np.int8], config: Config) -> Table:
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        books_path, queries_path = Path(directory, "books.npz"), Path(directory, "queries.npy")
        books.save(books_path)
        for count in map(config.scale_count, (10, 100_000, 1_000_000)):
            with queries_path.open("wb") as file:
                header = {"descr": "|i1", "fortran_order": False, "shape": (count, books.dim)}
                np.lib.format.write_array_header_1_0(file, header)
                for start in range(0, count, len(block)):
                    block[: count - start].tofile(file)
            command = [sys.executable, "-m", "unbundle", "decode", books_path, queries_path]
            command += ["--threads", "1", "-o", Path(directory, "results.npz")]
            usage = subprocess.check_output([sys.executable, "-c", USAGE_WRAPPER, *command])
            user_seconds, system_seconds, kilobytes = map(float, usage.split()[-3:])
            seconds = f"{user_seconds + system_seconds:.1f}"
            rows.append([f"{count:,}", seconds, f"{kilobytes / 1024:.0f} MB"])
    caption = "`unbundle decode` from `.npy` to `.npz` at N=8, with start-up (model)"
    return Table(caption, ("queries", "processor seconds", "peak memory"), rows)


def measure_formats(books: Codebooks, queries: NDArray[np.int8]) -> Table:
    result, rows = Decoder(books).decode(queries), []
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(text_path := Path(directory, "queries.csv"), queries, "%d", ",")
        with open_queries(text_path, books) as query_file:
            parse_rate = format_number(len(queries) / time_call(list, query_file.blocks)[1])
        for suffix in SUFFIXES:
            path = Path(directory, "results" + suffix)
            timings = time_call(result.save, path), time_call(Result.load, path, books)
            rates = (format_number(len(queries) / seconds) for _, seconds in timings)
            rows.append([f"`{suffix}`", parse_rate if suffix == ".csv" else "", *rates])
    header = ("format", "reading queries", "writing results", "reading results")
    return Table("File input and output, in queries a second", header, rows)


@define_benchmark
def measure_files(config: Config) -> list[Table]:
    books, queries = draw_paper_queries(20_000, config)
    return [measure_command_line(books, queries, config), measure_formats(books, queries)]
