"""Searches that end early, by a timeout or by Ctrl-C, and decoders that threads share."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tests.sw.handmade import refused

import unbundle as ub

BOOKS = ub.Codebooks.random((110, 110), 256, seed=0)
RNG = np.random.default_rng(0)
QUICK = BOOKS.encode(RNG.integers(110, size=(40, 4, 2)))
CROWDED = BOOKS.encode(RNG.integers(110, size=(45, 2)))
ENDLESS = {"budget": 2000, "method": "refine", "proposer": "resonator", "width": 2000}


class Own:
    """A user's transport: it cannot be halted, and it serves one thread at a time."""

    def __init__(self):
        self._model, self._busy = ub.Decoder(BOOKS).device, threading.Lock()
        self.shape = self._model.shape

    def exchange(self, setup, queries):
        assert self._busy.acquire(blocking=False)
        time.sleep(0.001)
        replies = self._model.exchange(setup, queries)
        self._busy.release()
        return replies

    def close(self):
        pass


@pytest.fixture(params=["model", "pool", "own"])
def decoder(request):
    return ub.Decoder(BOOKS, {"model": "model", "pool": ["model"] * 2, "own": Own()}[request.param])


def same(a, b):
    fields = "indices", "weights", "status", "cycles", "iterations"
    return all(np.array_equal(getattr(a, name), getattr(b, name)) for name in fields)


def test_a_timeout_that_does_not_expire_changes_nothing(decoder):
    queries = np.vstack([QUICK, QUICK + RNG.normal(size=QUICK.shape), RNG.normal(size=(2, 256))])
    assert same(decoder.decode(queries, timeout=60), decoder.decode(queries))


def test_a_query_that_runs_out_keeps_its_finds_and_the_next_gets_its_own_time(decoder):
    queries = [CROWDED + 20 * QUICK[0], CROWDED, *QUICK[:9]]
    result = decoder.decode(queries, timeout=0.4, **ENDLESS)
    assert set(decoder.decode(QUICK[0]).terms) <= set(result[0].terms)
    assert result.status[1] != "exact"
    assert set(result.status[2:]) == {"exact"}


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "2", True])
def test_a_bad_timeout_is_refused(timeout):
    with refused("timeout is"):
        ub.Decoder(BOOKS).decode(QUICK, timeout=timeout)


@pytest.mark.parametrize("device", ["model", ["model"]])
def test_ctrl_c_keeps_the_finished_results(device):
    decoder = ub.Decoder(BOOKS, device, threads=1)
    expected = decoder.decode(QUICK[:3], **ENDLESS)
    threading.Timer(1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        decoder.decode([*QUICK[:3], *[CROWDED] * 30, CROWDED + RNG.normal(size=256)], **ENDLESS)
    assert caught.value.rows.tolist() == [0, 1, 2]
    assert caught.value.result.terms == expected.terms
    assert same(decoder.decode(QUICK[:3], **ENDLESS), expected)


@pytest.mark.parametrize("terminal", [True, False])
def test_long_work_shows_on_a_terminal_only(terminal, monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setattr("unbundle.support.progress.DELAY_SECONDS", 0)
    ub.Decoder(BOOKS).decode(CROWDED, timeout=0.6, **ENDLESS)
    assert ("decoding" in capsys.readouterr().err) == terminal


def test_threads_may_share_a_decoder(decoder):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: decoder.decode(QUICK, seed=seed), range(8)))
    assert all(same(got, decoder.decode(QUICK, seed=seed)) for seed, got in enumerate(results))
