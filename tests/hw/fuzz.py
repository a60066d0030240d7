"""Byte streams in which good frames lie among damaged ones."""

import zlib

from cobs import cobs

from unbundle.spec.frames import DELIMITER, encode_frame


def make_random_frame(rng):
    """Bodies with many zeros or none, some about as long as a COBS block."""
    words = rng.choice([0, 0, 1, 2, 3, 5, 8, 13, 61, 62, 63, 64, 130])
    alphabet = rng.choice([range(256), range(1, 256), [0, 0, 1, 255]])
    return rng.randrange(256), rng.getrandbits(24), bytes(rng.choices(alphabet, k=4 * words))


def append_crc(content):
    return cobs.encode(content + zlib.crc32(content).to_bytes(4, "little"))


def make_damaged_frame(rng):
    wire = encode_frame(*make_random_frame(rng))[:-1]
    position = rng.randrange(len(wire))
    return rng.choice(
        [
            wire[:position]
            + bytes([wire[position] ^ 1 << rng.randrange(8)])
            + wire[position + 1 :],
            wire[:position] + wire[position + 1 :],
            wire[: position + 1] + wire[position:],
            wire[:position],
            wire + wire,
            wire + b"\x01",
            rng.randbytes(rng.randrange(40)),
            # A right CRC on too little, on no whole number of words, and in an unfinished block.
            append_crc(b""),
            append_crc(rng.randbytes(rng.choice([1, 2, 3, 5, 6, 7]))),
            b"\x0a" + append_crc(b"\x01\x02\x03\x04")[1:],
        ]
    )


def make_fuzzed_stream(rng, count):
    """The bytes, and the good frames in them. Each good frame directly follows a delimiter."""
    frames = [make_random_frame(rng) for _ in range(count)]
    junk = [
        b"".join(make_damaged_frame(rng) + DELIMITER for _ in range(rng.randrange(3)))
        for _ in frames
    ]
    return b"".join(j + encode_frame(*f) for j, f in zip(junk, frames, strict=True)), frames
