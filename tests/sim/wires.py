"""Simulated boards behind links with injected faults."""

import os
import select
import threading
import tty
from contextlib import contextmanager
from functools import cache

from tests.hw.echo import make_echo_endpoint

from unbundle_hw.tools import to_rtlil
from unbundle_sim.circuit import Circuit
from unbundle_sim.compiler import LINK_STREAMS, compile_design
from unbundle_sim.devices import SimulatedPort


@cache
def compile_echo(buffer_bytes=2048, queue_words=0):
    return compile_design(
        to_rtlil(make_echo_endpoint(buffer_bytes, queue_words), "top"), LINK_STREAMS
    )


class Wire(SimulatedPort):
    """`outbound` and `inbound` may change the bytes. `events[n]` is called before read `n`."""

    def __init__(self, compiled=None):
        self.compiled = compiled or compile_echo()
        super().__init__(self.compiled)
        self.outbound = self.inbound = bytes
        self.events, self.reads, self.sent = {}, 0, 0

    def write(self, data):
        self.sent += len(data)
        super().write(self.outbound(data))

    def read(self):
        self.reads += 1
        assert self.reads < 200_000, "the driver hangs"
        self.events.get(self.reads, lambda: None)()
        return self.inbound(super().read())

    def schedule(self, reads, event):
        self.events[self.reads + reads] = event

    def power_cycle(self, compiled=None):
        self.circuit = Circuit(compiled or self.compiled, data_bits=8)

    def disconnect(self, direction):
        setattr(self, direction, lambda data: b"")


@contextmanager
def open_pseudo_terminal(port):
    """The path of a terminal with the simulated `port` at its other end."""
    board, host = os.openpty()
    tty.setraw(host)
    os.set_blocking(board, False)
    done = threading.Event()

    def serve():
        while not done.is_set():
            if select.select([board], [], [], 0)[0]:
                port.write(os.read(board, 1 << 16))
            if (data := port.read()) and select.select([], [board], [], 0)[1]:
                os.write(board, data)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(host)
    finally:
        done.set()
        thread.join()
        os.close(board)
        os.close(host)


def to_lists(packets):
    return [packet.tolist() for packet in packets.split()]
