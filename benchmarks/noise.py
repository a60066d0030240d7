"""The LFSR noise beside an ideal Gaussian source: distribution, correlation, iteration counts."""

import math
from statistics import NormalDist

import numpy as np
from benchmarks._command import Config, define_benchmark, format_percent
from numba import njit
from numpy.typing import NDArray

from unbundle.model.engine.device import ModelDevice
from unbundle.search.codec import build_query_packets, parse_replies
from unbundle.spec.arrays import Ints
from unbundle.spec.events import Signal
from unbundle.spec.packets import Packets
from unbundle.spec.settings import Round, Settings, build_setup_packet
from unbundle.spec.shape import UNIT, Shape
from unbundle.support.display import Table
from unbundle_sim.scenarios import make_random_books

SIGMA = math.sqrt(4 * (16**2 - 1) / 12)
"""Of four uniform fields of four bits, which is noise level 3."""


def build_bipolar_packets(queries: NDArray[np.int8]) -> Packets:
    spacing, offset, keep = (np.full(len(queries), value) for value in (2 * UNIT, -UNIT, 1))
    return build_query_packets((queries > 0).astype(np.uint16), spacing, offset, keep)


def sample_lane_noise(seed: int, iterations: int) -> Ints:
    """[update, cycle, probe, row]: the noise that reaches the lanes of a 4 by 8 array."""
    shape = Shape((32, 32), 64, rows=4, probes=8, fold=64, table=16)
    books = make_random_books(np.random.default_rng(0), shape)
    settings = Settings(table=16, budget=1, seed=seed, resonate=1, width=8, team=8, stop=8191)
    settings = settings._replace(iterations=iterations, threshold=64, noise=3)
    setup = build_setup_packet(shape, settings, [Round(0, 0, 16)])
    events = ModelDevice(shape, books).trace(setup, build_bipolar_packets(books[0][:1]).words)
    return events["value"][events["signal"] == Signal.NOISE].reshape(-1, 8, 8, 4)


def compute_max_correlations(noise: Ints) -> dict[str, float]:
    """For each axis, the largest autocorrelation at lags of 1 to 7."""
    maxima = {}
    for axis, name in enumerate(("updates", "cycles", "probes", "rows")):
        samples = np.moveaxis(noise, axis, 0)
        lags = range(1, min(8, len(samples) // 2 + 1))
        pairs = ((samples[lag:].ravel(), samples[:-lag].ravel()) for lag in lags)
        maxima[name] = max(abs(float(np.corrcoef(a, b)[0, 1])) for a, b in pairs)
    return maxima


@njit
def seed_compiled_generator(seed: int) -> None:
    np.random.seed(seed)


@njit
def count_ideal_iterations(
    books: NDArray[np.float32], truth: Ints, threshold: int, sigma: float, limit: int
) -> int:
    """Iterations of a floating-point resonator with Gaussian noise and fair ties."""
    factors, size, dim = books.shape
    unbound = np.ones(dim, np.float32)
    estimates = np.sign(np.random.randn(factors, dim)).astype(np.float32)
    for factor in range(factors):
        unbound *= books[factor, truth[factor]] * estimates[factor]
    for iteration in range(1, limit):
        correct_count = 0
        for factor in range(factors):
            unbound *= estimates[factor]
            noisy = books[factor] @ unbound + np.floor(sigma * np.random.randn(size) + 0.25)
            total = np.random.rand(dim) - 0.5
            for index in np.flatnonzero(noisy > threshold):
                total += noisy[index] * books[factor, index]
            estimates[factor] = np.sign(total)
            unbound *= estimates[factor]
            correct_count += noisy.argmax() == truth[factor] and noisy.max() > threshold
        if correct_count == factors:
            return iteration
    return limit


def compare_iterations(config: Config, size: int = 64, limit: int = 5000) -> Table:
    query_count = config.scale_count(2000)
    shape, rng = Shape.default((size,) * 3, 256), np.random.default_rng(config.seed)
    books, truth = make_random_books(rng, shape), rng.integers(size, size=(query_count, 3))
    products = np.prod([book[truth[:, f]] for f, book in enumerate(books)], axis=0, dtype=np.int8)
    threshold, model, correct_count, counts = 26, ModelDevice(shape, books, threads=1), 0, []
    settings = Settings(table=16, budget=1, resonate=1, iterations=limit, stop=3000, unit=1)
    for product, indices in zip(products, truth, strict=True):
        tuned = settings._replace(threshold=threshold, noise=2, seed=int(rng.integers(2**30)))
        setup = build_setup_packet(shape, tuned, [Round(0, 0, 16)])
        replies = parse_replies(shape, model.exchange(setup, build_bipolar_packets(product[None])))
        correct_count += replies.indices[0, :1].tolist() == [indices.tolist()]
        # The core runs one iteration past convergence.
        counts.append(replies.iterations[0] - 1)
    seed_compiled_generator(config.seed)
    floats = np.array(books, np.float32)
    ideal = np.array(
        [count_ideal_iterations(floats, t, threshold, SIGMA / 2, limit) for t in truth]
    )
    rows = [
        [
            label,
            format_percent(correct / query_count),
            f"{np.mean(iterations):.1f} +- {np.std(iterations) / math.sqrt(query_count):.1f}",
        ]
        for label, iterations, correct in (
            ("the core's", counts, correct_count),
            ("floating point, Gaussian noise", ideal, (ideal < limit).sum()),
        )
    ]
    caption = f"{query_count:,} single terms of {size}^3, D={shape.dim} (model)"
    return Table(caption, ("resonator", "accuracy", "iterations"), rows)


def compare_distributions(config: Config) -> Table:
    noise = sample_lane_noise(config.seed, config.scale_count(2000))
    standardized = (noise - noise.mean()) / noise.std()
    edges = np.arange(-30, 31)
    gaussian = np.array([NormalDist(0, SIGMA).cdf(edge + 0.5) for edge in edges])
    distance = np.abs(np.array([(noise <= edge).mean() for edge in edges]) - gaussian).max()
    correlations = compute_max_correlations(noise)
    rows = [
        ("mean, deviation", f"{noise.mean():.3f}, {noise.std():.3f}", f"0, {SIGMA:.3f}"),
        ("kurtosis", f"{(standardized**4).mean():.2f}", 3),
        ("largest distance from the Gaussian CDF", f"{distance:.4f}", 0),
        (
            f"largest correlation across {', '.join(correlations)}",
            ", ".join(f"{correlation:.4f}" for correlation in correlations.values()),
            f"0, with a sampling error of {1 / math.sqrt(noise.size / 2):.4f}",
        ),
    ]
    return Table(f"{noise.size:,} noise samples (model)", ("statistic", "measured", "ideal"), rows)


@define_benchmark
def measure_noise(config: Config) -> list[Table]:
    return [compare_distributions(config), compare_iterations(config)]
