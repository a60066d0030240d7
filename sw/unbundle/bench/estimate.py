"""What a build would give: resources by formula, and the rest from runs of the model."""

import math
import os
import time
from typing import Any, NamedTuple

import numpy as np

from unbundle.bench.samples import sample_queries
from unbundle.bench.trials import random_terms
from unbundle.decoder import Decoder
from unbundle.model.engine.device import ModelDevice
from unbundle.spec.errors import UnbundleError
from unbundle.spec.frames import UART_BITS_PER_BYTE
from unbundle.spec.packets import Packets, Words
from unbundle.spec.shape import Shape
from unbundle.vsa.codebooks import Codebooks
from unbundle_boards.board import Board
from unbundle_boards.resources import estimate_resources

USB_BYTES_PER_SECOND = 45.8e6
"""Both directions together, in the simulation of benchmarks/usb.py. A real host gets less."""
UNOVERLAPPED = 0.12
"""Of the host's time, about so much finds the board idle, as benchmarks/link.py shows."""
ENOUGH_SECONDS, MOST_ELEMENTS = 0.1, 1 << 21
"""A timed batch grows until it reaches either."""


class ComputerRates(NamedTuple):
    """Queries a second by the wall clock."""

    model_rate: float
    """On every core."""
    host_rate: float
    """Of scaling and grading alone, on all cores but the one that drives a board."""


class TimedModel(ModelDevice):
    seconds = 0.0

    def exchange(self, setup: Words, queries: Packets) -> Packets:
        began = time.perf_counter()
        replies = super().exchange(setup, queries)
        self.seconds += time.perf_counter() - began
        return replies


def estimate(
    books: Codebooks, board: Board, shape: Shape, terms: int | None, link: str | None, baud: int
) -> dict[str, Any]:
    figures = board_figures(books, board, shape, terms, link, baud)
    computer = time_computer(books, figures["terms"])
    end_to_end_rate = end_to_end(figures["link_limited_rate"], computer.host_rate)
    return {
        **figures,
        **computer._asdict(),
        "end_to_end_rate": end_to_end_rate,
        "faster": "board" if end_to_end_rate > computer.model_rate else "processor",
    }


def end_to_end(board_rate: float, host_rate: float) -> float:
    """Of `Decoder.decode` on a large batch. With a second core, host and board work at once."""
    if (os.cpu_count() or 1) == 1:
        return 1 / (1 / board_rate + 1 / host_rate)
    return 1 / (1 / min(board_rate, host_rate) + UNOVERLAPPED / host_rate)


def board_figures(
    books: Codebooks,
    board: Board,
    shape: Shape,
    terms: int | None,
    link: str | None,
    baud: int,
    noise: float = 0,
) -> dict[str, Any]:
    link = board.choose_link(link)
    if link == "uart":
        board.check_baud(baud)
    terms = terms or usual_terms(shape)
    if terms > shape.products:
        raise UnbundleError(f"these codebooks have only {shape.products} products; lower --terms")
    sample = sample_queries(books, shape, terms, noise)
    clock_mhz = board.expected_mhz(shape.cores)
    core_rate = shape.cores * clock_mhz * 1e6 / sample.cycles
    if link == "usb":
        link_rate = USB_BYTES_PER_SECOND / (sample.bytes_in + sample.bytes_out)
    else:
        link_rate = baud / UART_BITS_PER_BYTE / max(sample.bytes_in, sample.bytes_out)
    available = board.family.get_capacity()
    return {
        "board": board.name,
        "shape": shape.as_dict(),
        "resources": {
            kind: {"used": used, "available": available.get(kind)}
            for kind, used in estimate_resources(shape, board.family, link).items()
        },
        "terms": terms,
        **sample._asdict(),
        "clock_mhz": clock_mhz,
        "core_rate": core_rate,
        "link": link,
        "link_limited_rate": min(core_rate, link_rate),
    }


def time_computer(books: Codebooks, terms: int) -> ComputerRates:
    """With the default model, which must have been compiled."""
    device = TimedModel(Decoder(books).shape, books.core_arrays)
    cores, rng = os.cpu_count() or 1, np.random.default_rng(1)

    def timed(queries: Any, threads: int) -> float:
        decoder = Decoder(books, device, threads=threads)
        device.seconds, began = 0.0, time.perf_counter()
        decoder.decode(queries)
        return time.perf_counter() - began

    count = cores
    while True:
        queries = books.encode(random_terms(books, count, terms, rng))
        seconds = timed(queries, cores)
        if seconds > ENOUGH_SECONDS or queries.size >= MOST_ELEMENTS:
            host_seconds = timed(queries, max(1, cores - 1)) - device.seconds
            return ComputerRates(count / seconds, count / host_seconds)
        count *= 4


def usual_terms(shape: Shape) -> int:
    """Eight, unless the dimension is too small for so many or the space too large to sweep."""
    if shape.products > 10_000_000:
        return 1
    return max(1, min(8, shape.products, int(shape.dim / math.log2(2 * shape.products) / 2)))
