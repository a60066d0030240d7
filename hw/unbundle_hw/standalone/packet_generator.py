"""Generates the packets of an attempt."""

from typing import Any

import numpy as np
from amaranth import Array, Cat, Const, Module, Mux, Signal
from amaranth.lib import enum, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.packets import (
    KEEP_LSB,
    PLANES_LSB,
    SPACING_LSB,
    Kind,
    Packets,
    count_plane_words,
)
from unbundle.spec.standalone import FEED_LATENCY, Program
from unbundle_hw.pipeline import add_register, delay_signal
from unbundle_hw.standalone import layouts
from unbundle_hw.streams import SkidBuffer


class Source(enum.Enum, shape=3):  # type: ignore[call-arg]
    """Where a word comes from."""

    NONE = 0
    SETUP = 1
    HEADER = 2
    OFFSET = 3
    PLANES = 4


class PacketGenerator(wiring.Component):
    """Sends an attempt's setup packet from a ROM, and then the frame as a query.

    Parameters:
        program: The stand-alone core's build parameters.

    Ports:
        start (in): Starts the packets.
        attempt (in): The index of the attempt.
        frame (in): The frame's scale and bank.
        address, reading (out): The input buffer's read address and its enable.
        word (in): The input buffer's word, a cycle later.
        o (out): Packet words.

    Latency: `FEED_LATENCY` cycles from `start` to the first word, then one word per cycle.
    Reference: `unbundle.standalone.reference.Query.to_packet`.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        super().__init__(
            {
                "start": In(1),
                "attempt": In(range(len(program.attempts))),
                "frame": In(layouts.make_frame_layout(program)),
                "address": Out(layouts.make_plane_address_layout(program)),
                "reading": Out(1),
                "word": In(32),
                "o": Out(stream.Signature(32)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, program, scale, address = Module(), self._program, self.frame.scale, self.address
        words, starts = Packets.join([each.setup for each in program.attempts])
        m.submodules.setups = setups = memory.Memory(
            shape=32, depth=len(words), init=words.tolist()
        )
        m.submodules.output_buffer = output_buffer = SkidBuffer(32)
        wiring.connect(m, output_buffer.o, wiring.flipped(self.o))
        read = setups.read_port()
        words_left = Signal(range(max(np.diff(starts).tolist())), reset_less=True)
        source = Signal(Source)
        source_read = Signal(Source)
        source_selected = Signal(Source)
        m.d.comb += [read.en.eq(output_buffer.i.ready), self.reading.eq(output_buffer.i.ready)]

        with m.If(output_buffer.i.ready):
            m.d.sync += [source_read.eq(source), source_selected.eq(source_read)]
            sign = add_register(m, address.plane == scale.sign_plane, "sign")
            # With its sign inverted, a sample counts up from the lowest level.
            plane = self.word ^ sign.replicate(32)
            selected = add_register(
                m, Mux(source_read == Source.PLANES, plane, read.data), "selected"
            )
            self._advance_source(m, source, read.addr, words_left)
        with m.If(delay_signal(m, self.start, FEED_LATENCY - 4, "start", strobe=True)):
            m.d.sync += [
                source.eq(Source.SETUP),
                read.addr.eq(Array(starts[:-1].tolist())[self.attempt]),
                words_left.eq(Array((np.diff(starts) - 1).tolist())[self.attempt]),
                address.word.eq(0),
                address.plane.eq(scale.first_plane),
                address.bank.eq(self.frame.bank),
            ]

        kind = Const(Kind.QUERY.value, PLANES_LSB)
        keep = Const(program.max_terms, SPACING_LSB - KEEP_LSB)
        word = output_buffer.i.payload
        m.d.comb += output_buffer.i.valid.eq(source_selected != Source.NONE)
        with m.If(source_selected == Source.HEADER):
            m.d.comb += word.eq(Cat(kind, scale.planes, keep, scale.spacing))
        with m.Elif(source_selected == Source.OFFSET):
            m.d.comb += word.eq(scale.offset)
        with m.Else():
            m.d.comb += word.eq(selected)
        return m

    def _advance_source(self, m: Module, source: Any, setup_address: Any, words_left: Any) -> None:
        address = self.address
        with m.Switch(source):
            with m.Case(Source.SETUP):
                m.d.sync += [setup_address.eq(setup_address + 1), words_left.eq(words_left - 1)]
                with m.If(words_left == 0):
                    m.d.sync += source.eq(Source.HEADER)
            with m.Case(Source.HEADER):
                m.d.sync += source.eq(Source.OFFSET)
            with m.Case(Source.OFFSET):
                m.d.sync += source.eq(Source.PLANES)
            with m.Case(Source.PLANES):
                m.d.sync += address.word.eq(address.word + 1)
                with m.If(address.word == count_plane_words(self._program.shape) - 1):
                    m.d.sync += [address.word.eq(0), address.plane.eq(address.plane + 1)]
                    with m.If(address.plane == self.frame.scale.sign_plane):
                        m.d.sync += source.eq(Source.NONE)
