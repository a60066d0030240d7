"""The host's work on one block while a board has another."""

import threading

import numpy as np
import pytest
from tests.sw.test_decoder import BOOKS, DECODER, answers, medley

import unbundle as ub
from unbundle import decoder as decoder_module
from unbundle.blocks import split_rows
from unbundle.estimation.core_search import CoreSearch
from unbundle.host import DeviceError
from unbundle.results.fields import PER_QUERY, PER_TERM
from unbundle.results.gathering import Gathering
from unbundle.spec.packets import ExchangeInterrupt, Packets

QUERIES = np.tile(medley(), (2, 1))


class Board:
    """The model, as a device that streams. It raises `stop` once it has given `left` replies."""

    shape = DECODER.shape

    def __init__(self, left=10**6, stop=None):
        self.left, self.stop, self.threads = left, stop, set()

    def exchange(self, setup, queries):
        return self.exchange_all([(setup, queries)])

    def exchange_all(self, exchanges):
        self.threads.add(threading.current_thread())
        replies = [reply for each in exchanges for reply in DECODER.device.exchange(*each).split()]
        if len(replies) > self.left:
            self.stop.answered = np.arange(self.left)
            self.stop.replies = Packets.join(replies[: self.left])
            raise self.stop
        self.left -= len(replies)
        return Packets.join(replies)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(decoder_module, "BLOCK_ELEMENTS", 5 * BOOKS.dim)


@pytest.mark.parametrize("timeout", [None, 600])
def test_the_results_are_the_models(timeout):
    board = Board()
    board.exchange_within = lambda setup, queries, _: board.exchange(setup, queries)
    result = ub.Decoder(BOOKS, board, threads=2).decode(QUERIES, timeout=timeout)
    expected = DECODER.decode(QUERIES)
    assert (
        answers(result) == answers(expected) == [answers([DECODER.decode(q)])[0] for q in QUERIES]
    )
    assert result.total_cycles == expected.total_cycles
    assert board.threads == {threading.current_thread()}


def test_a_block_is_estimated_while_the_board_has_the_next(monkeypatch):
    second_requested, parsed, board = threading.Event(), threading.Event(), Board()
    exchange_all, parse_responses, requests = board.exchange_all, CoreSearch.parse_responses, []

    def parse_only_meanwhile(search):
        assert second_requested.wait(10)
        parsed.set()
        return parse_responses(search)

    def answer_only_afterwards(exchanges):
        if requests:
            second_requested.set()
            assert parsed.wait(10)
        requests.append(exchanges)
        return exchange_all(exchanges)

    monkeypatch.setattr(CoreSearch, "parse_responses", parse_only_meanwhile)
    board.exchange_all = answer_only_afterwards
    assert len(ub.Decoder(BOOKS, board, threads=2).decode(QUERIES)) == len(QUERIES)


@pytest.mark.parametrize(
    ("stop", "expected"), [(DeviceError, DeviceError), (ExchangeInterrupt, KeyboardInterrupt)]
)
@pytest.mark.parametrize("left", [3, 23])
def test_a_stop_keeps_the_finished_rows_and_ends_the_thread(stop, expected, left):
    clean = np.tile(QUERIES[[2, 4]], (20, 1))
    with pytest.raises(expected) as caught:
        ub.Decoder(BOOKS, Board(left, stop("gone")), threads=2).decode(clean)
    rows = caught.value.rows
    assert len(rows) == left
    assert (np.diff(rows) > 0).all()
    assert answers(caught.value.result) == answers(DECODER.decode(clean[rows]))
    assert not any(thread.name.startswith("unbundle host") for thread in threading.enumerate())


def test_a_refusal_in_the_hosts_thread_reaches_the_caller():
    with pytest.raises(ub.UnbundleError, match="need a table"):
        ub.Decoder(BOOKS, Board(), threads=2).decode(QUERIES, method="mixed", width=500, depth=500)


@pytest.mark.parametrize("most", [1, 5, 64, 16_384])
@pytest.mark.parametrize("count", [0, 1, 33, 8192, 8193, 100_000])
def test_blocks_cover_a_batch_once_and_within_their_limit(count, most):
    blocks = [range(count)[rows] for rows in split_rows(count, most)]
    assert [row for block in blocks for row in block] == list(range(count))
    assert all(0 < len(block) <= most for block in blocks) if count else len(blocks) == 1


def test_a_long_batch_has_small_blocks_at_its_ends_and_a_short_one_is_whole():
    sizes = [len(range(100_000)[rows]) for rows in split_rows(100_000, 16_384)]
    assert sizes[:4] == [1024, 3072, 12_288, 16_384]
    assert sizes[-1] <= 1024
    assert list(split_rows(8192, 16_384)) == [slice(0, 8192)]


def test_gathered_blocks_may_come_in_any_order_and_width():
    bounds = range(4, 6), range(2), range(2, 4), range(6, len(QUERIES))
    gathering = Gathering(len(QUERIES))
    parts = {rows: DECODER.decode(QUERIES[rows]) for rows in bounds}
    assert len({part.weights.shape[1] for part in parts.values()}) > 1
    for rows in sorted(parts, key=lambda rows: parts[rows].weights.shape[1]):
        gathering.add(rows, parts[rows])
    whole = gathering.result()
    expected = ub.Result.concatenate([parts[rows] for rows in sorted(parts, key=min)])
    for name in (*PER_TERM, *PER_QUERY, "total_cycles"):
        np.testing.assert_array_equal(getattr(whole, name), getattr(expected, name))
