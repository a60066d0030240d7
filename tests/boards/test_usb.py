"""The real driver, through USB transactions on the ULPI pins and both clock crossings."""

import random
import struct

import pytest
from tests.hw import echo

from unbundle import UnbundleError
from unbundle.host.driver import BoardDevice
from unbundle.spec.packets import Packets
from unbundle_boards.resources import LINK_BUFFERS
from unbundle_hw.link.usb import USB_HZ
from unbundle_sim import usb_host as usb
from unbundle_sim.ulpi import Phy, compile_usb_board
from unbundle_sim.usb_host import DATA, Pid, UsbHost, build_data_packet, build_token


@pytest.fixture(scope="module")
def compiled():
    return compile_usb_board(echo.make_echo_endpoint(**LINK_BUFFERS["usb"]))


def check_echo(host, queries):
    """The bus time that the queries took."""
    device = BoardDevice(host, echo.ARRAYS)
    began = host.seconds
    replies = device.exchange(echo.build_setup_packet(7), queries)
    assert [reply.tolist() for reply in replies.split()] == echo.echoes(queries, 7)
    return host.seconds - began


def test_packets_are_those_that_begin_every_enumeration():
    assert build_token(Pid.SETUP, 0) == bytes.fromhex("2d0010")
    assert build_data_packet(0, bytes.fromhex("8006000100004000"))[-2:] == bytes.fromhex("dd94")


@pytest.mark.parametrize("core_hz", [USB_HZ, 103.7e6])
def test_paper_size_queries_stream_at_high_speed(compiled, core_hz):
    host = UsbHost(Phy(compiled, core_hz))
    rng = random.Random(0)
    bodies = [[rng.getrandbits(32) for _ in range(33)] for _ in range(400)]
    queries = Packets.join([echo.query_packet(body, echoed=20) for body in bodies])
    assert len(bodies) / check_echo(host, queries) > 100_000
    assert host.packet_bytes == 512
    assert host.nak_count == 0


def test_a_core_slower_than_the_bus_loses_nothing(compiled):
    host = UsbHost(Phy(compiled, 21e6))
    check_echo(host, echo.make_random_queries(200, longest=100))
    assert host.nak_count > 0


def test_damaged_and_repeated_packets_lose_nothing(compiled):
    phy, rng, faults = Phy(compiled, 77e6), random.Random(1), []
    host = UsbHost(phy)
    send, listen = phy.send, phy.listen

    def damaged(packet):
        if packet and packet[0] in (*DATA, Pid.ACK) and rng.random() < 0.15:
            faults.append(packet[0])
            return packet[:-1] + bytes([packet[-1] ^ 1])
        return packet

    phy.send = lambda packet: send(damaged(packet))
    phy.listen = lambda cycles: damaged(listen(cycles))
    check_echo(host, echo.make_random_queries(200, seed=1))
    assert set(faults) == {*DATA, Pid.ACK}


def test_a_phy_that_keeps_taking_the_bus_loses_nothing(compiled):
    phy, rng, taken = Phy(compiled, 77e6), random.Random(2), set()
    chances = {"command": 0.4, "register": 0.4, "packet": 0}

    def should_interrupt(part):
        return rng.random() < chances[part] and not taken.add(part)

    phy.should_interrupt = should_interrupt
    host = UsbHost(phy)
    chances["packet"] = 0.002
    check_echo(host, echo.make_random_queries(200, seed=2))
    assert taken == set(chances)


def test_every_answer_starts_within_the_fourteen_cycles_that_ulpi_allows(compiled):
    phy, waits = Phy(compiled, 77e6), set()
    listen = phy.listen

    def timed(cycles):
        packet = listen(cycles)
        if packet and cycles == usb.TIMEOUT_CYCLES:
            waits.add(phy.waited)
        return packet

    phy.listen = timed
    check_echo(UsbHost(phy), echo.make_random_queries(20))
    # They count from the RX CMD that ends a packet, and a turnaround follows that.
    assert 1 + max(waits) <= 14


def test_the_port_answers_what_hosts_ask_when_they_open_it(compiled):
    host = UsbHost(Phy(compiled, USB_HZ))
    device = host.control(usb.GET_DESCRIPTOR, usb.DEVICE << 8, read_length=18)
    assert device[4:7].hex() == "ef0201"  # Windows looks for associated interfaces by this
    configuration = host.control(usb.GET_DESCRIPTOR, usb.CONFIGURATION << 8, read_length=255)
    parts = list(usb.split_descriptors(configuration))
    assert [part[5:8].hex() for part in parts if part[1] == 4] == ["020200", "0a0000"]
    assert bytes.fromhex("04240202") in parts  # ACM, with the line requests
    name = host.control(usb.GET_DESCRIPTOR, 0x300 | device[15], read_length=255, index=0x409)
    assert name[2:].decode("utf-16-le") == "unbundle"
    with pytest.raises(UnbundleError, match="refused"):
        host.control(usb.GET_DESCRIPTOR, 0x3EE, read_length=18)  # Microsoft's own string

    for baud in 115_200, 3_000_000:
        coding = struct.pack("<IBBB", baud, 0, 0, 8)
        host.control(usb.SET_LINE_CODING, 0, coding)
        host.control(usb.SET_CONTROL_LINE_STATE, 0)
        host.control(usb.SEND_BREAK, 0)
        assert host.control(usb.GET_LINE_CODING, 0, read_length=7) == coding
        host.clear_halts()
        check_echo(host, echo.make_random_queries(5))
