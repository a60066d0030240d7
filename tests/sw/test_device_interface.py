"""`Device`'s defaults, user transports, and the partial results of aborted batches."""

import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

import unbundle as ub
from unbundle.host import DecodeInterrupt, DeviceError
from unbundle.host.adapter import adapt_transport
from unbundle.model.engine.device import ModelDevice
from unbundle.spec.packets import Device, ExchangeInterrupt, Packets, raise_with_replies
from unbundle.spec.settings import parse_setup
from unbundle.spec.shape import Shape

BOOKS = ub.Codebooks.random((12, 10), 128, seed=0)
SHAPE = Shape.default(BOOKS.sizes, BOOKS.dim)
TERMS = [[(row, 3)] for row in range(8)]
QUERIES = BOOKS.encode(TERMS)
EXCHANGES = [(np.uint32([1]), Packets.join([np.uint32([1]), np.uint32([2, 3])]))] * 3


class MinimalTransport:
    """Has only the three required members. Records the round budget of each exchange."""

    shape = SHAPE

    def __init__(self):
        self.model, self.budgets, self.closed = ModelDevice(SHAPE, BOOKS.arrays), [], False

    def exchange(self, setup, queries):
        self.budgets.append(parse_setup(setup)[0].budget)
        return self.model.exchange(setup, queries)

    def close(self):
        self.closed = True


class EchoDevice(Device):
    """Returns the queries as replies, and raises `error` in its third exchange."""

    shape = SHAPE

    def __init__(self, error=None):
        self.error, self.exchange_count = error, 0

    def exchange(self, setup, queries):
        self.exchange_count += 1
        if self.error and self.exchange_count == 3:
            raise self.error
        return queries

    def close(self):
        self.error = None


def test_a_transport_with_three_members_decodes_and_is_closed():
    transport = MinimalTransport()
    with ub.Decoder(BOOKS, transport) as decoder:
        assert decoder.decode(QUERIES).terms == TERMS
    assert transport.closed


def test_a_transport_gets_the_defaults_and_a_device_is_not_wrapped():
    transport = MinimalTransport()
    adapter = adapt_transport(transport)
    assert (adapter.thread_safe, adapter.interruptible) == (False, False)
    assert adapt_transport(transport.model) is transport.model


def test_a_timeout_limits_the_round_budget_if_the_device_is_not_interruptible():
    transport = MinimalTransport()
    assert ub.Decoder(BOOKS, transport).decode(QUERIES, timeout=600).terms == TERMS
    assert transport.budgets[0] == 1


def test_the_default_exchange_all_concatenates_the_replies():
    replies = EchoDevice().exchange_all(EXCHANGES)
    assert [reply.tolist() for reply in replies.split()] == [[1], [2, 3]] * 3


def test_the_default_exchange_all_keeps_replies_after_a_plain_interrupt():
    with pytest.raises(ExchangeInterrupt) as caught:
        EchoDevice(KeyboardInterrupt()).exchange_all(EXCHANGES)
    assert caught.value.answered.tolist() == [0, 1, 2, 3]
    assert [reply.tolist() for reply in caught.value.replies.split()] == [[1], [2, 3]] * 2


def test_the_default_exchange_all_offsets_the_indices_of_a_failed_exchange():
    error = DeviceError("disconnected")
    error.answered, error.replies = np.array([1]), Packets.join([np.uint32([9])])
    with pytest.raises(DeviceError, match="disconnected") as caught:
        EchoDevice(error).exchange_all(EXCHANGES)
    assert caught.value.answered.tolist() == [0, 1, 2, 3, 5]
    assert caught.value.replies.split()[-1].tolist() == [9]


@pytest.mark.parametrize(
    ("raised", "expected"), [(KeyboardInterrupt, DecodeInterrupt), (DeviceError, DeviceError)]
)
def test_an_aborted_decode_has_its_finished_rows_and_can_be_pickled(raised, expected):
    class FailingTransport(MinimalTransport):
        def exchange(self, setup, queries):
            replies = super().exchange(setup, queries.slice_rows(0, 3))
            raise_with_replies(raised("aborted"), np.arange(3), replies)

    with pytest.raises(raised, match="aborted") as caught:
        ub.Decoder(BOOKS, FailingTransport()).decode(QUERIES)
    error = pickle.loads(pickle.dumps(caught.value))
    assert type(error) is expected
    assert error.rows.tolist() == [0, 1, 2]
    assert error.result.terms == TERMS[:3]


def test_an_uncaught_decode_interrupt_exits_as_ctrl_c_does():
    program = "from unbundle.host import DecodeInterrupt; raise DecodeInterrupt"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert process.returncode == -signal.SIGINT
