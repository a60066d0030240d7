"""Between encoded bytes and the words of frames, with the CRC checked or added."""

from typing import Any

from amaranth import Cat, Module, Mux, ResetInserter, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from unbundle.spec.frames import NUMBER_BITS
from unbundle_hw.link.cobs import CobsDecoder, CobsEncoder
from unbundle_hw.streams import FRAME_BYTE, FRAME_WORD, Stage, make_always_ready_signature

HEADER = StructLayout({"type": 8, "number": NUMBER_BITS})


class Deframer(wiring.Component):
    """Decodes one byte per cycle, forwards each frame as it arrives, and then checks it.

    Ports:
        i (in): Encoded bytes.
        header (out): The frame's header, held until after `frame_valid` or `frame_error`.
        start (out): Pulses when `header` is complete.
        body (out): The body and then the CRC, in half-words, never in consecutive cycles.
        frame_valid, frame_error (out): One of them pulses at the end of each frame.

    Latency: 3 cycles.
    Reference: `unbundle.spec.frames.FrameParser`.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(make_always_ready_signature(8)),
                "header": Out(HEADER),
                "start": Out(1),
                "body": Out(make_always_ready_signature(16)),
                "frame_valid": Out(1),
                "frame_error": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.decoder = decoder = CobsDecoder()
        byte, frame_end = decoder.o.payload.data, decoder.o.valid & decoder.o.payload.end
        m.submodules.crc = crc = ResetInserter(frame_end)(CRC32_ISO_HDLC(data_width=8).create())
        wiring.connect(m, wiring.flipped(self.i), decoder.i)
        m.d.comb += [crc.data.eq(byte), crc.valid.eq(decoder.o.valid)]

        byte_index = Signal(2)
        has_header = Signal()
        has_crc = Signal()
        m.d.sync += [
            self.start.eq(0),
            self.body.valid.eq(0),
            self.frame_valid.eq(0),
            self.frame_error.eq(0),
        ]
        with m.If(decoder.o.valid & ~decoder.o.payload.end):
            m.d.sync += [
                byte_index.eq(byte_index + 1),
                self.body.payload.eq(Cat(self.body.payload[8:], byte)),
                self.body.valid.eq(has_header & byte_index[0]),
            ]
            with m.If(~has_header):
                m.d.sync += self.header.eq(Cat(self.header.as_value()[8:], byte))
            with m.If(byte_index == 3):
                m.d.sync += [has_header.eq(1), has_crc.eq(has_header), self.start.eq(~has_header)]
        with m.If(frame_end):
            frame_valid = (
                crc.match_detected & has_crc & (byte_index == 0) & ~decoder.o.payload.truncated
            )
            m.d.sync += [self.frame_valid.eq(frame_valid), self.frame_error.eq(~frame_valid)]
            m.d.sync += [byte_index.eq(0), has_header.eq(0), has_crc.eq(0)]
        return m


class Framer(wiring.Component):
    """Appends the CRC to a frame, and encodes it.

    Ports:
        i (in): The header and body words, with `last`.
        o (out): Encoded bytes and delimiters.

    Latency: that of `CobsEncoder`, plus 1 cycle.
    Reference: `unbundle.spec.frames.encode_frame`.
    """

    def __init__(self) -> None:
        super().__init__({"i": In(stream.Signature(FRAME_WORD)), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        crc_sent = Signal()
        m.submodules.crc = crc = ResetInserter(crc_sent)(CRC32_ISO_HDLC(data_width=8).create())
        m.submodules.stage = stage = Stage(FRAME_BYTE)
        m.submodules.encoder = encoder = CobsEncoder()
        wiring.connect(m, stage.o, encoder.i)
        wiring.connect(m, encoder.o, wiring.flipped(self.o))

        byte_index = Signal(2)
        sending_crc = Signal()
        word = Mux(sending_crc, crc.crc, self.i.payload.data)
        m.d.comb += [
            stage.i.payload.data.eq(word.word_select(byte_index, 8)),
            stage.i.payload.last.eq(sending_crc & (byte_index == 3)),
            stage.i.valid.eq(sending_crc | self.i.valid),
            self.i.ready.eq(stage.i.ready & ~sending_crc & (byte_index == 3)),
        ]
        # The CRC takes a byte in its first cycle in the stage, and so is ready for the next.
        m.d.comb += crc.data.eq(stage.o.payload.data)
        m.d.sync += [crc.valid.eq(0), crc_sent.eq(0)]
        with m.If(stage.i.valid & stage.i.ready):
            m.d.sync += [byte_index.eq(byte_index + 1), crc.valid.eq(~sending_crc)]
            with m.If(byte_index == 3):
                m.d.sync += [
                    sending_crc.eq(~sending_crc & self.i.payload.last),
                    crc_sent.eq(sending_crc),
                ]
        return m
