"""Consistent overhead byte stuffing: frames without zeros, and a zero after each."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from unbundle_hw.streams import FRAME_BYTE, make_always_ready_signature

FULL_BLOCK = 255
"""The code of the longest block, which implies no trailing zero."""
DECODED = StructLayout({"data": 8, "end": 1, "truncated": 1})
"""A byte or, with `end`, the marker after a frame; `truncated` if that ended inside a block."""


class CobsDecoder(wiring.Component):
    """Decodes one byte per cycle.

    Ports:
        i (in): Encoded bytes.
        o (out): Decoded bytes. An end marker follows each nonempty frame, at least two cycles
            before the next frame's first byte.

    Latency: 2 cycles.
    Reference: `cobs.cobs.decode`.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(make_always_ready_signature(8)),
                "o": Out(make_always_ready_signature(DECODED)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        byte = Signal(8)
        byte_valid = Signal()
        delimiter = Signal()
        m.d.sync += [
            byte.eq(self.i.payload),
            byte_valid.eq(self.i.valid),
            delimiter.eq(self.i.payload == 0),
        ]

        to_next_code = Signal(8, init=1)
        zero_pending = Signal()
        in_frame = Signal()
        at_code = to_next_code == 1
        m.d.sync += [
            self.o.valid.eq(byte_valid & Mux(delimiter, in_frame, zero_pending | ~at_code)),
            self.o.payload.data.eq(Mux(at_code, 0, byte)),
            self.o.payload.end.eq(delimiter),
            self.o.payload.truncated.eq(~at_code),
        ]
        with m.If(byte_valid):
            m.d.sync += in_frame.eq(~delimiter)
            with m.If(delimiter):
                m.d.sync += [to_next_code.eq(1), zero_pending.eq(0)]
            with m.Elif(at_code):
                m.d.sync += [to_next_code.eq(byte), zero_pending.eq(byte != FULL_BLOCK)]
            with m.Else():
                m.d.sync += to_next_code.eq(to_next_code - 1)
        return m


class CobsEncoder(wiring.Component):
    """Encodes frames of any length in one 4-kbit memory.

    A block is buffered behind an empty slot until its length is known. After a reset the first byte
    out is a delimiter, which ends any frame that the reset truncated.

    Ports:
        i (in): Bytes, with `last`.
        o (out): Encoded bytes and delimiters.

    Latency: until the block ends, at most 254 bytes later; then one byte per 2 cycles.
    Reference: `cobs.cobs.encode`.
    """

    def __init__(self) -> None:
        super().__init__({"i": In(stream.Signature(FRAME_BYTE)), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.ring = ring = Memory(shape=8, depth=512, init=[], attrs={"no_rw_check": 1})
        write = ring.write_port()
        read = ring.read_port()
        head = Signal(9, init=1)
        code_address = Signal(9)
        tail = Signal(9)
        code = Signal(8)
        ended = Signal()
        almost_full = Signal()
        writing_code = Signal()
        m.d.sync += almost_full.eq((head - tail)[7:9].all())

        def close_block(next_code: int) -> None:
            m.d.comb += [writing_code.eq(1), write.en.eq(1)]
            m.d.sync += [code_address.eq(head), head.eq(head + 1), code.eq(next_code)]

        byte = self.i.payload
        m.d.comb += [
            write.addr.eq(Mux(writing_code, code_address, head)),
            write.data.eq(Mux(writing_code, code, byte.data)),
        ]
        with m.FSM(init="delimit"):
            with m.State("receive"):
                m.d.comb += [self.i.ready.eq(~almost_full), write.en.eq(1)]
                with m.If(self.i.valid & ~almost_full):
                    m.d.sync += ended.eq(byte.last)
                    with m.If(byte.data != 0):
                        m.d.sync += [head.eq(head + 1), code.eq(code + 1)]
                    with m.If((byte.data == 0) | (code == FULL_BLOCK - 1)):
                        m.next = "close"
                    with m.Elif(byte.last):
                        m.next = "finish"
            with m.State("close"):
                close_block(next_code=1)
                with m.If(ended):
                    m.next = "finish"
                with m.Else():
                    m.next = "receive"
            with m.State("finish"):
                close_block(next_code=0)
                m.next = "delimit"
            with m.State("delimit"):
                close_block(next_code=1)
                m.next = "receive"

        m.d.comb += [read.addr.eq(tail), read.en.eq(~self.o.valid), self.o.payload.eq(read.data)]
        with m.If(~self.o.valid & (tail != code_address)):
            m.d.sync += [self.o.valid.eq(1), tail.eq(tail + 1)]
        with m.Elif(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        return m
