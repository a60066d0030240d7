"""pyserial's kinds of port, against servers on this computer."""

import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import serial
from serial import rfc2217
from serial.urlhandler import protocol_loop

from unbundle.host.serial_port import SerialPort
from unbundle.spec.frames import MAX_BUFFER_BYTES

SENT = bytes(range(256)) * 16


@contextmanager
def run_echo_server(scheme):
    def serve():
        with listener.accept()[0] as peer:
            if scheme == "rfc2217":
                line = SimpleNamespace(write=peer.sendall)
                telnet = rfc2217.PortManager(serial.serial_for_url("loop://"), line)
            while data := peer.recv(1 << 16):
                if scheme == "rfc2217":
                    data = b"".join(telnet.escape(b"".join(telnet.filter(data))))
                peer.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.filterwarnings("ignore::DeprecationWarning:serial")
@pytest.mark.parametrize("scheme", ["socket", "rfc2217"])
def test_a_port_on_the_network_opens_and_is_read_in_bulk(scheme, monkeypatch):
    with run_echo_server(scheme) as url:
        port, reads = SerialPort(url), []
        read = port._serial.read
        monkeypatch.setattr(port._serial, "read", lambda size: reads.append(size) or read(size))
        port.write(SENT)
        received = b""
        while len(received) < len(SENT) and len(reads) < 1000:
            received += port.read()
        assert (received, port.read()) == (SENT, b"")
        assert len(reads) < 1000
        port.close()


def test_a_port_gets_a_buffer_for_a_window_of_replies_and_low_latency(monkeypatch):
    calls = {}
    for name in "set_buffer_size", "set_low_latency_mode":

        def record(self, *arguments, name=name):
            calls[name] = arguments

        monkeypatch.setattr(protocol_loop.Serial, name, record, raising=False)
    SerialPort("loop://").close()
    assert min(calls["set_buffer_size"]) >= MAX_BUFFER_BYTES
    assert calls["set_low_latency_mode"] == (True,)
