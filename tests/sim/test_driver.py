"""The real driver against the compiled link, with the echo for a core."""

import itertools
import random

import numpy as np
import pytest
from tests.hw.echo import ARRAYS, build_setup_packet, echoes, make_random_queries, query_packet
from tests.hw.fuzz import make_damaged_frame
from tests.sim.wires import Wire, compile_echo, to_lists

from unbundle.host import DeviceError
from unbundle.host.channel import TICK_SECONDS
from unbundle.host.driver import BoardDevice
from unbundle.spec import frames
from unbundle.spec.frames import DELIMITER, FrameParser, FrameType, LinkStatus, encode_frame
from unbundle.spec.packets import Packets
from unbundle_sim.devices import CYCLES_PER_CALL

KEY = 0x0100_00FF
QUERIES = make_random_queries(200)


@pytest.fixture
def wire(monkeypatch):
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)
    return Wire()


@pytest.fixture
def device(wire):
    return BoardDevice(wire, ARRAYS)


def assert_echoes(device, queries=QUERIES, key=KEY):
    assert to_lists(device.exchange(build_setup_packet(key), queries)) == echoes(queries, key)


def assert_fails_with_partial_replies(device, message):
    with pytest.raises(DeviceError, match=message) as caught:
        device.exchange(build_setup_packet(KEY), QUERIES)
    error, expected = caught.value, echoes(QUERIES, KEY)
    assert to_lists(error.replies) == [expected[row] for row in error.answered]
    return error.answered


@pytest.mark.parametrize("lossy", [False, True])
def test_exchanges_in_one_stream_each_get_their_own_setup(device, wire, lossy):
    if lossy:
        read, reads = wire.read, itertools.count()
        wire.read = lambda: read()[0 if next(reads) % 3 else 5 :]
    parts = [
        (KEY, QUERIES.slice_rows(0, 9)),
        (1, QUERIES.slice_rows(9, 10)),
        (KEY, QUERIES.slice_rows(3, 20)),
    ]
    replies = device.exchange_all([(build_setup_packet(key), part) for key, part in parts])
    assert to_lists(replies) == [reply for key, part in parts for reply in echoes(part, key)]
    assert_echoes(device)


@pytest.mark.parametrize("sizes", [(2048, 0), (256, 8)])
def test_a_clean_link_carries_each_word_once(sizes):
    """Positions wrap round, and with the small buffer most queries are longer than it is."""
    wire, queries = Wire(compile_echo(*sizes)), make_random_queries(600, longest=300)
    assert len(queries.words) > 1 << frames.POSITION_BITS
    assert_echoes(BoardDevice(wire, ARRAYS), queries)
    assert wire.sent < queries.words.nbytes * (1.03 if sizes[0] > 256 else 1.25)


def test_queries_are_streamed_several_to_a_frame(wire, device):
    writes = []
    wire.outbound = lambda data: writes.append(data) or data
    assert_echoes(device)
    assert len(FrameParser().feed(b"".join(writes))) < 200 / 4
    assert len(writes[0]) > 0.9 * device.identity.buffer_bytes


def test_batches_of_any_size_under_changing_setups(wire, device):
    for count, key in (0, 1), (1, 1), (3, 2), (1, 2), (0, 3), (50, 1):
        assert_echoes(device, make_random_queries(count, seed=count), key)
    assert_echoes(device, Packets(QUERIES.words, QUERIES.starts[7:20]))


def test_reply_numbers_wrap_round(wire, monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda bits: (1 << bits) - 50)
    assert_echoes(BoardDevice(wire, ARRAYS))


def test_a_busy_core_does_not_cause_a_link_timeout(wire, device):
    wire.timeout = 5 * TICK_SECONDS
    assert_echoes(device, Packets.join([query_packet([1, 2], wait=40 * CYCLES_PER_CALL)]))
    assert wire.reads > 40


@pytest.mark.parametrize("queued_count", [0, 200])
def test_a_core_that_hangs_but_answers_polls(device, monkeypatch, queued_count):
    monkeypatch.setattr("unbundle.host.session.HANG_MARGIN_TICKS", 0)
    device.port.timeout = 10 * TICK_SECONDS
    hung = [
        *QUERIES.split()[:3],
        query_packet([1], wait=1_000_000),
        *QUERIES.split()[:queued_count],
    ]
    with pytest.raises(DeviceError, match="has hung") as caught:
        device.exchange(build_setup_packet(1), Packets.join(hung))
    assert caught.value.answered.tolist() == [0, 1, 2]
    assert_echoes(device)


def make_byte_fault_injector(rng, kinds, probability):
    def damage(data):
        result = bytearray()
        for byte in data:
            fault = rng.choice(kinds) if rng.random() < probability else None
            changed = {"corrupt": [byte ^ rng.randrange(1, 256)], "drop": [], "repeat": [byte] * 2}
            result.extend(changed.get(fault, [byte]))
        return bytes(result)

    return damage


@pytest.mark.parametrize("direction", ["outbound", "inbound"])
@pytest.mark.parametrize("kind", ["corrupt", "drop", "repeat"])
def test_damaged_bytes(wire, kind, direction):
    setattr(wire, direction, make_byte_fault_injector(random.Random(0), [kind], 0.002))
    assert_echoes(BoardDevice(wire, ARRAYS))
    assert wire.sent > 1.1 * QUERIES.words.nbytes


@pytest.mark.parametrize("seed", range(4))
def test_all_damage_at_once_with_resets(wire, seed):
    rng = random.Random(seed)
    wire.outbound = wire.inbound = make_byte_fault_injector(
        rng, ["corrupt", "drop", "repeat"], 0.003
    )
    for reads in rng.sample(range(600), 5):
        wire.schedule(reads, wire.circuit.reset)
    assert_echoes(BoardDevice(wire, ARRAYS), make_random_queries(200, seed, wait=512))


@pytest.mark.parametrize("seed", range(4))
def test_whole_frames_dropped_repeated_replayed_and_fuzzed(wire, seed):
    rng = random.Random(seed)

    def make_frame_fault_injector():
        history = []

        def inject_faults(data):
            result = []
            for frame in filter(None, data.split(DELIMITER)):
                history.append(frame)
                faults = [
                    [],
                    [frame] * 2,
                    [rng.choice(history), frame],
                    [make_damaged_frame(rng), frame],
                ]
                result += rng.choice(faults) if rng.random() < 0.1 else [frame]
            return b"".join(frame + DELIMITER for frame in result)

        return inject_faults

    wire.outbound, wire.inbound = make_frame_fault_injector(), make_frame_fault_injector()
    device = BoardDevice(wire, ARRAYS)
    for key in range(3):
        assert_echoes(device, make_random_queries(100, key), key)


@pytest.mark.parametrize("reads", [1, 2, 30, 200])
def test_a_reset_mid_batch(wire, device, reads):
    wire.schedule(reads, wire.power_cycle)
    assert_echoes(device)


def test_a_reset_between_batches(wire, device):
    assert_echoes(device)
    wire.circuit.reset()
    assert_echoes(device)


def test_a_frame_of_an_earlier_session_is_rejected(wire, device):
    writes = []
    wire.outbound = lambda data: writes.append(data) or data
    assert_echoes(device, make_random_queries(20, seed=9))
    device = BoardDevice(wire, ARRAYS)
    wire.write(writes[0])
    assert_echoes(device)


def raise_interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("kept", [1, 5, 700, 1500])
def test_a_host_killed_mid_frame_and_restarted(wire, device, kept):
    """The old host's replies are still on their way when the new one starts."""
    wire.outbound = lambda data: data[:kept]
    wire.schedule(1, raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        device.exchange(build_setup_packet(9), make_random_queries(100, seed=9))
    wire.outbound = bytes
    backlog = [wire.circuit.run(2000, packets=1000).astype(np.uint8).tobytes()]
    wire.inbound = lambda data: (backlog.pop() if backlog else b"") + data
    assert_echoes(BoardDevice(wire, ARRAYS))


def test_ctrl_c_aborts_a_long_query(wire, device):
    wire.schedule(3, raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        device.exchange(build_setup_packet(KEY), Packets.join([query_packet([1], wait=1_000_000)]))
    assert_echoes(device)
    assert wire.circuit.cycles < 500_000


def test_a_slow_reader_whose_input_overflows(wire, device):
    def read_late():
        return wire.circuit.run(CYCLES_PER_CALL, packets=1000).astype(np.uint8).tobytes()[:400]

    wire.read = read_late
    assert_echoes(device)


@pytest.mark.parametrize("direction", ["outbound", "inbound"])
def test_a_disconnected_wire_keeps_the_results_so_far(wire, device, direction):
    wire.schedule(60, lambda: wire.disconnect(direction))
    assert 40 < len(assert_fails_with_partial_replies(device, "silent")) < 200
    wire.outbound = wire.inbound = bytes
    assert_echoes(device)


@pytest.mark.parametrize("direction", ["outbound", "inbound"])
def test_a_link_that_passes_only_short_frames_gives_up(wire, device, direction):
    def keep_short_frames(data):
        return DELIMITER.join(frame for frame in data.split(DELIMITER) if len(frame) < 20)

    setattr(wire, direction, keep_short_frames)
    assert_fails_with_partial_replies(device, "nothing got through")


def test_a_board_that_keeps_resetting_gives_up(wire, device):
    def reset_on_data(data):
        if len(data) > 20:
            wire.circuit.reset()
        return data

    wire.outbound = reset_on_data
    assert_fails_with_partial_replies(device, "keeps resetting")


def test_a_board_reprogrammed_mid_batch(wire, device):
    wire.schedule(60, lambda: wire.power_cycle(compile_echo(256, 8)))
    assert len(assert_fails_with_partial_replies(device, "another bitstream")) > 40


@pytest.mark.parametrize(
    ("inbound", "message"),
    [(lambda _: b"", "silent"), (lambda _: b"login: \0", "not answers.*baud")],
)
def test_silence_and_garbage(wire, inbound, message):
    wire.inbound = inbound
    with pytest.raises(DeviceError, match=message):
        BoardDevice(wire, ARRAYS)


def test_another_protocol_version(wire, monkeypatch):
    built = frames.VERSION
    monkeypatch.setattr(frames, "VERSION", built + 1)
    with pytest.raises(DeviceError, match=f"version {built} and this driver version {built + 1}"):
        BoardDevice(wire, ARRAYS)


def test_other_codebooks(wire):
    with pytest.raises(DeviceError, match=r"built for 5 x 7 at D=64.* 7 x 5 at D=64"):
        BoardDevice(wire, ARRAYS[::-1])
    changed = [ARRAYS[0], ARRAYS[1].copy()]
    changed[1][-1, -1] *= -1
    with pytest.raises(DeviceError, match="other codebooks of the same shape"):
        BoardDevice(wire, changed)


def test_the_board_drops_what_is_bad_or_does_not_fit(wire):
    def send_and_read_status(data):
        wire.write(data)
        answers = FrameParser().feed(wire.circuit.run(9000, 99).astype(np.uint8).tobytes())
        return LinkStatus.unpack(answers[-1][2])

    def data(position, words, attempt=0):
        return encode_frame(FrameType.DATA, attempt << 16 | position, np.uint32(words).tobytes())

    busy = query_packet([1], wait=1_000_000)
    assert send_and_read_status(data(0, busy)) == LinkStatus(False, False, 0, 0, 0, 0)
    opening = encode_frame(FrameType.OPEN, 5 << 16)
    assert send_and_read_status(opening + b"bad\0" + data(0, busy)) == LinkStatus(
        True, False, 0, 1, 2, 2
    )
    assert send_and_read_status(data(3, [1], attempt=7)) == LinkStatus(True, True, 7, 1, 2, 2)
    assert send_and_read_status(data(2, [1] * 600)).accepted == 2
    assert send_and_read_status(data(2, [1] * 511)).accepted == 513


def test_a_reset_ends_the_work_in_progress(wire):
    slow = query_packet([1], wait=5000)
    data = encode_frame(FrameType.DATA, 0, np.uint32(slow).tobytes())
    for reset, replies in (False, 1), (True, 0):
        wire.write(encode_frame(FrameType.OPEN, 0) + data)
        wire.circuit.run(2000, 999)
        if reset:
            wire.circuit.reset()
        received = wire.circuit.run(9000, 999).astype(np.uint8).tobytes()
        assert len(FrameParser().feed(received)) == replies
