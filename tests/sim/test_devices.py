"""The real core, compiled: bare, behind the driver, and behind UART pins and pyserial."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from tests.hw import echo
from tests.sim.wires import Wire, open_pseudo_terminal, to_lists

import unbundle as ub
from unbundle.cli import devices, selftest
from unbundle.devices import open_device
from unbundle.host import DeviceError, driver
from unbundle.host.checks import make_codeword_checks, make_scan_checks
from unbundle.host.driver import BoardDevice
from unbundle.model.engine.device import ModelDevice
from unbundle.model.engine.rom import build_rom
from unbundle.search.codec import build_query_packets, parse_replies
from unbundle.search.requests import first_requests
from unbundle.spec.packets import Packets
from unbundle.spec.replies import parse_cycle_counts
from unbundle.spec.settings import Round, Settings, build_setup_packet, parse_setup
from unbundle.spec.shape import Shape
from unbundle_hw.top import Top
from unbundle_sim.devices import SimulatedPort, make_simulated_board, make_simulated_core
from unbundle_sim.scenarios import make_random_queries, make_random_setup
from unbundle_sim.uart_board import CYCLES_PER_BYTE, AdapterPort, compile_uart_board

SHAPE = Shape((9, 6), 64, rows=2, probes=1, fold=16, table=32, team=2)
WRITABLE = replace(SHAPE, writable=True)
BOOKS, OTHER_BOOKS = (ub.Codebooks.random(SHAPE.sizes, SHAPE.dim, seed=seed) for seed in (0, 1))


def assert_matches_model(device, books, count=10):
    rng = np.random.default_rng(0)
    model = ModelDevice(device.shape, books.arrays)
    for _ in range(3):
        setup = make_random_setup(rng, device.shape)
        queries = make_random_queries(rng, device.shape, list(books.arrays), count)
        assert to_lists(device.exchange(setup, queries)) == to_lists(model.exchange(setup, queries))


@pytest.fixture(scope="module")
def uart_board():
    """Writable, and 2% slower than the host's adapter."""
    return compile_uart_board(Top(WRITABLE, BOOKS.arrays), mismatch=0.02)


def test_sim_is_the_model_and_compiles_once_for_a_shape():
    for books in BOOKS, OTHER_BOOKS:
        assert_matches_model(open_device("sim", books.arrays, SHAPE), books)
    first, second = (make_simulated_board(SHAPE, b.arrays).circuit for b in (BOOKS, OTHER_BOOKS))
    assert first.compiled.library == second.compiled.library


def test_the_bare_core_reports_the_clock_cycles_of_a_batch():
    core = make_simulated_core(SHAPE, BOOKS.arrays)
    assert_matches_model(core, BOOKS)
    result = ub.Decoder(BOOKS, core).decode(BOOKS.encode([[(1, 2), (3, 4)]] * 20))
    assert set(result.status) == {"exact"}
    assert result.cycles.sum() <= core.cycles <= 1.02 * result.total_cycles


def test_counts_that_overflow_the_summary_are_still_right():
    shape, books = replace(SHAPE, sizes=(60, 60), rows=1), ub.Codebooks.random((60, 60), 64, seed=0)
    core, model = make_simulated_core(shape, books.arrays), ModelDevice(shape, books.arrays)
    query = build_query_packets(np.eye(1, 64, dtype=np.uint16), *np.array([[640], [0], [1]]))
    for rounds, sweeps, words in (512, 0, 4), (255, 0, 1), (256, 0, 4), (150, 1, 4), (2, 1, 1):
        schedule = [Round(admit=63, shrinkage=0, gain=0, propose=sweeps)]
        setup = build_setup_packet(shape, Settings(table=1, budget=rounds), schedule)
        reply = core.exchange(setup, query)
        assert to_lists(reply) == to_lists(model.exchange(setup, query))
        read = parse_replies(shape, reply)
        assert (len(reply.words), read.rounds[0], read.counts[0]) == (words, rounds, 0)
        assert 0 <= core.cycles - read.cycles[0] < 1000
        assert parse_cycle_counts(reply) == read.cycles


def test_a_term_whose_weight_straddles_two_words():
    books = ub.Codebooks.random((9,) * 6, 64, seed=0)
    core = make_simulated_core(replace(SHAPE, sizes=books.sizes), books.arrays)
    settings = Settings(table=16, budget=2, resonate=1, width=2, iterations=2, signed=1)
    setup = build_setup_packet(core.shape, settings, [Round(0, 0, 16, negate=1)])
    levels = np.random.default_rng(0).integers(4, size=(8, 64), dtype=np.uint16)
    queries = build_query_packets(levels, *np.full((8, 3), [1300, -1950, 4]).T.copy())
    replies = core.exchange(setup, queries)
    assert to_lists(replies) == to_lists(
        ModelDevice(core.shape, books.arrays).exchange(setup, queries)
    )
    assert parse_replies(core.shape, replies).weights.min() < -256


def test_a_pool_of_sim_and_model_answers_in_order():
    pool = open_device(["sim", "model", "sim"], BOOKS.arrays, SHAPE)
    assert_matches_model(pool, BOOKS, count=40)
    pool.close()


def test_threads_may_share_a_simulation():
    decoder = ub.Decoder(BOOKS, open_device("sim", BOOKS.arrays, SHAPE))
    queries = np.split(BOOKS.encode(np.random.default_rng(0).integers(6, size=(40, 2, 2))), 4)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(decoder.decode, queries))
    assert [one.terms for one in results] == [decoder.decode(part).terms for part in queries]


def test_a_board_aborts_a_query_that_times_out_and_still_finds_its_terms():
    decoder = ub.Decoder(BOOKS, open_device("sim", BOOKS.arrays, SHAPE))
    clean = BOOKS.encode([(1, 2)])
    queries = [clean, clean + np.random.default_rng(0).normal(0, 0.5, 64), clean]
    result = decoder.decode(queries, method="mixed", width=1, depth=30, timeout=60)
    assert result.terms == decoder.decode(queries, method="mixed", width=1, depth=30).terms
    setup, packets, _ = first_requests(SHAPE, np.array(queries[1:2]))[0]
    settings, rounds = parse_setup(setup)
    settings = settings._replace(budget=1_000_000, convergence_rounds=0)
    endless = build_setup_packet(SHAPE, settings, rounds)
    seconds = np.full(2, 1.0)
    replies = decoder.device.exchange_within(endless, Packets.join([packets.words] * 2), seconds)
    assert (seconds <= 0).all()
    assert all([1, 2] in terms for terms in parse_replies(SHAPE, replies).indices.tolist())


def test_pyserial_through_a_terminal_and_uart_pins(uart_board, tmp_path):
    queries = OTHER_BOOKS.encode(np.random.default_rng(0).integers(6, size=(20, 3, 2)))
    OTHER_BOOKS.save(tmp_path / "books.npz")
    expected = ub.Decoder(OTHER_BOOKS, ModelDevice(WRITABLE, OTHER_BOOKS.arrays)).decode(queries)
    with open_pseudo_terminal(SimulatedPort(uart_board)) as path:
        with ub.Decoder(OTHER_BOOKS, device=path) as decoder:
            result = decoder.decode(queries)
            with pytest.raises(DeviceError, match="another program is using it"):
                open_device(path, OTHER_BOOKS.arrays)
        described = CliRunner().invoke(devices.command, [f"{path}@115200"])
        arguments = [str(tmp_path / "books.npz"), "--device", path, "--queries", "2"]
        tested = CliRunner().invoke(selftest.command, arguments)
    assert set(result.status) == {"exact"}
    np.testing.assert_array_equal(result.indices, expected.indices)
    np.testing.assert_array_equal(result.cycles, expected.cycles)
    assert "9 x 6 at D=64" in described.output
    assert "writable" in described.output
    assert "12 replies equal the model's" in tested.output


def test_codebooks_are_loaded_again_after_a_power_cycle(uart_board):
    wire = Wire(uart_board)
    device = BoardDevice(wire, OTHER_BOOKS.arrays)
    for reads in 5, 60:
        wire.schedule(reads, wire.power_cycle)
    assert_matches_model(device, OTHER_BOOKS)
    assert wire.reads > 60
    # The built-in codebooks are no longer there, although their hash is.
    assert_matches_model(BoardDevice(wire, BOOKS.arrays), BOOKS)


def test_a_load_that_goes_wrong_is_caught(uart_board, monkeypatch):
    wrong = [BOOKS.arrays[0], BOOKS.arrays[1].copy()]
    wrong[1][5, 63] *= -1
    packets = driver.build_codeword_packets(wrong)
    monkeypatch.setattr(driver, "build_codeword_packets", lambda _: packets)
    with pytest.raises(DeviceError, match="did not keep the codebooks"):
        assert_matches_model(BoardDevice(Wire(uart_board), BOOKS.arrays), BOOKS)


@pytest.mark.parametrize(("sizes", "dim"), [((110, 110), 256), ((22, 5, 6, 10), 512), ((40,), 100)])
def test_the_check_of_a_load_sees_single_wrong_bits(sizes, dim):
    books, shape = ub.Codebooks.random(sizes, dim, seed=0), Shape.default(sizes, dim)
    (check,), rng = make_codeword_checks(shape, books.arrays), np.random.default_rng(0)
    for _ in range(20):
        arrays = [array.copy() for array in books.arrays]
        book = arrays[rng.integers(len(arrays))]
        book[rng.integers(len(book)), rng.integers(dim)] *= -1
        assert check.count_mismatches(
            ModelDevice(shape, arrays).exchange(check.setup, check.queries)
        )


@pytest.mark.parametrize(("sizes", "dim"), [((110, 110), 256), ((22, 5, 6, 10), 512), ((40,), 101)])
def test_the_check_of_a_load_sees_single_wrong_bits_in_the_copy_that_is_scanned(sizes, dim):
    books, shape = ub.Codebooks.random(sizes, dim, seed=0), Shape.default(sizes, dim)
    checks, rng = list(make_scan_checks(shape, books.arrays)), np.random.default_rng(0)
    for _ in range(20):
        arrays = [array.copy() for array in books.arrays]
        book = arrays[rng.integers(len(arrays))]
        book[rng.integers(len(book)), rng.integers(dim)] *= -1
        model = ModelDevice(shape, books.arrays)
        model._machines._rom = model._machines._rom._replace(words=build_rom(shape, arrays).words)
        assert sum(c.count_mismatches(model.exchange(c.setup, c.queries)) for c in checks) > 3


def test_a_failed_decode_keeps_its_finished_rows():
    wire = Wire(make_simulated_board(SHAPE, BOOKS.arrays).circuit.compiled)
    decoder = ub.Decoder(BOOKS, BoardDevice(wire, BOOKS.arrays))
    wire.timeout = 0.2
    wire.schedule(15, lambda: wire.disconnect("inbound"))
    terms = [[(row % 9, row // 9)] for row in range(40)]
    with pytest.raises(DeviceError, match="silent") as caught:
        decoder.decode(BOOKS.encode(terms))
    rows = caught.value.rows
    assert 5 < len(rows) < 40
    np.testing.assert_array_equal(caught.value.result.indices, np.array(terms)[rows])


def test_the_uart_stays_busy_behind_a_slow_adapter_that_is_off_by_2_percent():
    port = AdapterPort(compile_uart_board(echo.make_echo_endpoint(8192), mismatch=-0.02))
    device = BoardDevice(port, echo.ARRAYS)
    bodies = np.random.default_rng(0).integers(2**32, size=(450, 33))
    queries = Packets.join([echo.query_packet(body, echoed=20) for body in bodies])
    sent, start_cycle = port.sent, port.circuit.cycles
    assert to_lists(device.exchange(echo.build_setup_packet(1), queries)) == echo.echoes(queries, 1)
    assert port.sent - sent < 1.02 * queries.words.nbytes
    assert (port.sent - sent) * CYCLES_PER_BYTE > 0.9 * (port.circuit.cycles - start_cycle)


def test_another_model_runs_on_the_rtl():
    books = ub.Codebooks.random((9, 7), 16, seed=0, model="fhrr")
    query = books.encode([(1, 2), (5, 3)])
    with ub.Decoder(books, "sim") as decoder:
        result = decoder.decode(query)
    assert (sorted(result.terms), result.status) == ([(1, 2), (5, 3)], "exact")
    assert result.cycles == ub.Decoder(books).decode(query).cycles
