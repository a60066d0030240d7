import random
import struct

import pytest
from tests.hw.fuzz import make_fuzzed_stream

from unbundle.spec.errors import UnbundleError
from unbundle.spec.frames import VERSION, FrameParser, FrameType, Identity, encode_frame
from unbundle.spec.shape import Shape


def test_the_documented_frame():
    assert encode_frame(FrameType.OPEN, 0x123456).hex(" ") == "09 01 56 34 12 c4 68 5a b9 00"


@pytest.mark.parametrize("seed", range(5))
def test_the_parser_finds_every_good_frame_however_the_bytes_arrive(seed):
    rng = random.Random(seed)
    data, frames = make_fuzzed_stream(rng, 2000)
    split_points = sorted(rng.sample(range(len(data)), 5000))
    parser = FrameParser()
    pieces = [
        data[a:b] for a, b in zip([0, *split_points], [*split_points, len(data)], strict=True)
    ]
    assert [frame for piece in pieces for frame in parser.feed(piece)] == frames
    assert parser.dropped > 1000


def test_random_bytes_hold_no_frame():
    assert FrameParser().feed(random.Random(0).randbytes(2_000_000)) == []


def test_the_identity_carries_the_whole_shape():
    shape = Shape((65_536, 1, 7), 65_536, 2, 8, 64, 4096, team=4, writable=True)
    identity = Identity(shape, 0xFEDC_BA98_7654_3210, 65_536)
    words = identity.to_words()
    assert Identity.unpack(struct.pack(f"<{len(words)}I", *words)) == identity


def test_another_version_is_named_whatever_follows_it():
    with pytest.raises(UnbundleError, match=f"version 99 and this driver version {VERSION}"):
        Identity.unpack(struct.pack("<I", 99))


@pytest.mark.parametrize("size", [128, 3000, 1 << 17])
def test_a_bad_buffer_size_is_rejected(size):
    with pytest.raises(UnbundleError, match="power of two from 256 to 65536"):
        Identity(Shape.default((2,), 16), 0, size)
