import runpy
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from dask.distributed import Client

import unbundle as ub
from unbundle.cli import devices, selftest
from unbundle.devices import open_device
from unbundle.host import DeviceError
from unbundle.host.driver import BoardDevice
from unbundle.host.pool import DevicePool
from unbundle.host.serial_port import SerialPort
from unbundle.model.engine.device import ModelDevice
from unbundle.spec.packets import Packets
from unbundle.spec.shape import Shape

BOOKS = ub.Codebooks.random((12, 10), 128, seed=0)
SHAPE = Shape.default(BOOKS.sizes, BOOKS.dim)
SETUP = np.uint32([1])
QUERIES = Packets.join([np.full(1 + row % 3, row, np.uint32) for row in range(100)])


class Doubler:
    """Doubles each word, and fails at the query `failing_query` after answering those before it."""

    def __init__(self, failing_query=None, shape=SHAPE):
        self.failing_query, self.shape, self.closed = failing_query, shape, False

    def exchange(self, setup, queries):
        replies = []
        for query in queries.split():
            if query[0] == self.failing_query:
                error = DeviceError("gone")
                error.answered, error.replies = np.arange(len(replies)), Packets.join(replies)
                raise error
            replies.append(2 * query)
        return Packets.join(replies)

    def close(self):
        self.closed = True


def test_a_pool_keeps_the_order_and_the_smallest_settings():
    members = [Doubler(), Doubler(shape=replace(SHAPE, table=32, team=2))]
    pool = DevicePool(members)
    replies = pool.exchange(SETUP, QUERIES)
    np.testing.assert_array_equal(replies.words, 2 * QUERIES.words)
    np.testing.assert_array_equal(replies.starts, QUERIES.starts)
    assert pool.exchange(SETUP, Packets.join([])).split() == []
    assert (pool.shape.table, pool.shape.team) == (32, 2)
    pool.close()
    assert all(member.closed for member in members)


def test_a_slow_device_does_not_block_a_pool():
    class Slow(Doubler):
        query_count = 0

        def exchange(self, setup, queries):
            self.query_count += len(queries.starts) - 1
            time.sleep(0.5)
            return super().exchange(setup, queries)

    slow = Slow()
    replies = DevicePool([slow, Doubler()]).exchange(SETUP, QUERIES)
    np.testing.assert_array_equal(replies.words, 2 * QUERIES.words)
    assert slow.query_count < 5


def test_a_pool_that_fails_keeps_the_results_so_far():
    with pytest.raises(DeviceError, match="gone") as caught:
        DevicePool([Doubler(failing_query=52), Doubler(failing_query=52)]).exchange(SETUP, QUERIES)
    answered = caught.value.answered.tolist()
    assert answered[:52] == list(range(52))
    assert 52 not in answered
    assert [reply[0] for reply in caught.value.replies.split()] == [2 * row for row in answered]


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ("modle", "cannot open the device 'modle': No such file.*unbundle devices"),
        ("nonsense://x", "cannot open the device"),
        (["model", "absent"], "cannot open the device 'absent'"),
        ([], "use model, sim"),
        (3, "use model, sim"),
    ],
)
def test_a_bad_device_is_named(device, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ub.UnbundleError, match=message):
        open_device(device, BOOKS.arrays)


def test_a_loopback_is_not_a_board_and_is_closed_again():
    port = SerialPort("loop://", timeout=0.2)
    with pytest.raises(DeviceError, match="loop:// sends bytes that are not answers"):
        BoardDevice(port, BOOKS.arrays)
    with pytest.raises(DeviceError, match="closed"):
        port.read()


def test_devices_lists_ports_without_opening_them(monkeypatch):
    port = SimpleNamespace(device="/no/such/port", description="unbundle")
    monkeypatch.setattr(devices, "comports", lambda: [port])
    lines = CliRunner().invoke(devices.command).output.splitlines()
    assert [line.split()[0] for line in lines[2:]] == ["model", "sim", "/no/such/port"]


def test_selftest_fails_on_a_device_that_is_one_cycle_off(tmp_path, monkeypatch):
    class Late(ModelDevice):
        def exchange(self, setup, queries):
            replies = super().exchange(setup, queries)
            replies.words[-2] += 1
            return replies

    BOOKS.save(tmp_path / "books.npz")
    monkeypatch.setattr(selftest, "open_device", lambda *_: Late(SHAPE, BOOKS.arrays))
    outcome = CliRunner().invoke(selftest.command, [str(tmp_path / "books.npz")])
    assert "sim differs from the model" in str(outcome.exception)


def test_the_dask_example_equals_one_decoder():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "dask_cluster.py"))
    queries = BOOKS.encode(np.random.default_rng(0).integers(10, size=(50, 3, 2)))
    expected = ub.Decoder(BOOKS).decode(queries)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        result = example["decode"](client, BOOKS, queries, share=7)
    np.testing.assert_array_equal(result.indices, expected.indices)
    np.testing.assert_array_equal(result.cycles, expected.cycles)
