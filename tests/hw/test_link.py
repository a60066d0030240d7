# amaranth: UnusedElaboratable=no

import random
import struct

import pytest
from tests.hw.fuzz import make_fuzzed_stream, make_random_frame

from unbundle.spec.errors import UnbundleError
from unbundle.spec.frames import FrameParser
from unbundle_hw.link.framing import Deframer, Framer
from unbundle_hw.link.uart import Uart
from unbundle_sim.runner import run_bench


@pytest.mark.parametrize("mismatch", [-0.02, 0.02])
@pytest.mark.parametrize("clock_hz", [12e6, 25e6])
def test_uart(clock_hz, mismatch):
    run_bench(Uart(clock_hz, 3e6), "unbundle_sim.benches.uart", (clock_hz, 3e6, mismatch))


@pytest.mark.parametrize(("clock_hz", "baud"), [(9e6, 3e6), (16e6, 3e6), (12e6, 0)])
def test_a_rate_that_the_clock_cannot_carry_is_refused(clock_hz, baud):
    with pytest.raises(UnbundleError, match="cannot carry"):
        Uart(clock_hz, baud)


@pytest.mark.parametrize("gap_chance", [0, 0.3])
def test_the_deframer_agrees_with_the_host_on_fuzzed_bytes(gap_chance):
    data, frames = make_fuzzed_stream(random.Random(gap_chance), 60)
    parser = FrameParser()
    assert parser.feed(data) == frames
    found = run_bench(Deframer(), "unbundle_sim.benches.deframer", (data, gap_chance))
    assert found == (frames, parser.dropped)


@pytest.mark.parametrize("pause_chance", [0, 0.4])
def test_the_host_reads_what_the_framer_writes(pause_chance):
    rng = random.Random(1)
    # A run of 254 bytes fills a COBS block: end one just before, at and after a zero.
    edges = [(1, 0x010101, (b"\x07" * run).ljust(256, b"\0")) for run in (249, 250, 251)]
    frames = edges + [make_random_frame(rng) for _ in range(15)]
    words = [[k | n << 8, *struct.unpack(f"<{len(b) // 4}I", b)] for k, n, b in frames]
    wire = run_bench(Framer(), "unbundle_sim.benches.framer", (words, pause_chance))
    parser = FrameParser()
    assert (wire[0], parser.feed(wire), parser.dropped) == (0, frames, 0)
