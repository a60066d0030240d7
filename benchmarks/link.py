"""The limits between the host and a board, on the paper's problem. It needs two idle cores."""

import math
import time
from statistics import median

import click
import numpy as np
from benchmarks._command import Config, define_benchmark, format_number, time_call
from benchmarks._paced_board import Exchange, PacedBoard, Recorder
from benchmarks.post_route import LARGE_BOARD, PAPER_CLUSTER

from unbundle import Decoder
from unbundle.bench.estimate import estimate
from unbundle.bench.trials import random_terms
from unbundle.host.driver import BoardDevice
from unbundle.model.engine.device import ModelDevice
from unbundle.search.requests import first_requests
from unbundle.spec.frames import BAUD, Identity, hash_codebooks
from unbundle.spec.packets import Packets, Words
from unbundle.spec.shape import Shape
from unbundle.support.display import Table
from unbundle_boards import find_board, shape_for
from unbundle_boards.resources import LINK_BUFFERS
from unbundle_hw.link.endpoint import Endpoint
from unbundle_sim.devices import make_simulated_board
from unbundle_sim.replay import Replay
from unbundle_sim.uart_board import CLOCK_HZ, CYCLES_PER_BYTE, AdapterPort, compile_uart_board

BOOKS = PAPER_CLUSTER.make_codebooks()
SHAPE = Shape.default(BOOKS.sizes, BOOKS.dim)
TERM_COUNT, REPEAT_COUNT = 8, 3
MOCK_BOARD_RATE = 200_000


class TimedModel(ModelDevice):
    seconds = 0.0

    def exchange(self, setup: Words, queries: Packets) -> Packets:
        replies, seconds = time_call(super().exchange, setup, queries)
        self.seconds += seconds
        return replies


def make_identity(link: str) -> Identity:
    return Identity(SHAPE, hash_codebooks(BOOKS.arrays), LINK_BUFFERS[link]["buffer_bytes"])


def draw_queries(count: int, config: Config) -> np.ndarray:
    rng = np.random.default_rng(config.seed)
    return BOOKS.encode(random_terms(BOOKS, config.scale_count(count), TERM_COUNT, rng))


def record_exchange(count: int, config: Config, shape: Shape = SHAPE) -> Exchange:
    """Return the largest request of the first attempt, with the model's replies."""
    requests = first_requests(shape, draw_queries(count, config))
    setup, packets, *_ = max(requests, key=lambda request: len(request.rows))
    return setup, packets, ModelDevice(shape, BOOKS.arrays).exchange(setup, packets)


def replay_exchange(device: BoardDevice, exchange: Exchange) -> int:
    """Check the replies of `device`, and return the query count."""
    setup, queries, expected = exchange
    if not np.array_equal(device.exchange(setup, queries).words, expected.words):
        raise click.ClickException("the device's replies differ from the model's")
    return len(queries.starts) - 1


def measure_uart(config: Config) -> tuple[str, ...]:
    setup, queries, replies = exchange = record_exchange(1500, config)
    top = Endpoint(Replay(len(setup), queries, replies), make_identity("uart"))
    port = AdapterPort(compile_uart_board(top))
    device = BoardDevice(port, BOOKS.arrays)
    port.sent, start_cycle = 0, port.circuit.cycles
    count = replay_exchange(device, exchange)
    cycles = port.circuit.cycles - start_cycle
    utilization = port.sent * CYCLES_PER_BYTE / cycles
    method = f"RTL simulation with 16 ms of adapter latency; the line is {utilization:.0%} busy"
    return "UART at 3 Mbaud", format_number(count * CLOCK_HZ / cycles), method


def measure_driver(config: Config) -> tuple[str, ...]:
    exchange, rates = record_exchange(50_000, config), []
    for _ in range(REPEAT_COUNT):
        board = PacedBoard(make_identity("usb"), [exchange], math.inf)
        device = BoardDevice(board, BOOKS.arrays)
        board.own_seconds = 0.0
        count, seconds = time_call(replay_exchange, device, exchange)
        rates.append(count / (seconds - board.own_seconds))
    return "the driver and framing alone", format_number(median(rates)), "processor time"


def measure_host(config: Config) -> tuple[str, ...]:
    device, queries = TimedModel(SHAPE, BOOKS.arrays), draw_queries(50_000, config)
    decoder = Decoder(BOOKS, device, threads=1)
    decoder.decode(queries[:2000])
    device.seconds = 0.0
    _, seconds = time_call(decoder.decode, queries)
    rate = format_number(len(queries) / (seconds - device.seconds))
    return "quantisation, refit and validation alone", rate, "processor time"


def measure_mock_board(config: Config) -> tuple[str, ...]:
    queries = draw_queries(200_000, config).astype(np.float32)
    recorder = Recorder(SHAPE, BOOKS.arrays)
    expected, rates = Decoder(BOOKS, recorder).decode(queries), []
    for _ in range(REPEAT_COUNT):
        board = PacedBoard(make_identity("usb"), recorder.exchanges, MOCK_BOARD_RATE)
        with Decoder(BOOKS, BoardDevice(board, BOOKS.arrays), threads=2) as decoder:
            result, seconds = time_call(decoder.decode, queries, clock=time.perf_counter)
        if not np.array_equal(result.indices, expected.indices):
            raise click.ClickException("the mock board's terms differ from the model's")
        rates.append(len(queries) / seconds)
    label = f"`decode` with a mock board that answers {MOCK_BOARD_RATE:,} a second"
    return label, format_number(median(rates)), "wall clock, two threads"


def estimate_end_to_end() -> tuple[str, ...]:
    shape = shape_for(LARGE_BOARD, BOOKS.sizes, BOOKS.dim)
    figures = estimate(BOOKS, find_board(LARGE_BOARD), shape, TERM_COUNT, None, BAUD)
    rate = format_number(figures["end_to_end_rate"])
    return f"`{LARGE_BOARD}` end to end", rate, "`unbundle estimate`; an upper bound"


def measure_simulator(config: Config) -> tuple[str, ...]:
    exchange = record_exchange(100, config)
    device = BoardDevice(make_simulated_board(SHAPE, BOOKS.arrays), BOOKS.arrays)
    count, seconds = time_call(replay_exchange, device, exchange)
    return '`device="sim"`', format_number(count / seconds, 2), "processor time"


@define_benchmark
def measure_links(config: Config) -> list[Table]:
    rows = [
        measure_uart(config),
        measure_driver(config),
        measure_host(config),
        measure_mock_board(config),
        estimate_end_to_end(),
        measure_simulator(config),
    ]
    header = ("path", "queries a second", "method")
    return [Table(f"The paper's problem at N={TERM_COUNT}", header, rows)]
