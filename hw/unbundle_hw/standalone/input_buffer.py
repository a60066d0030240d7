"""The double buffer for frames."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.standalone import SCALE_LATENCY, Program
from unbundle_hw.pipeline import delay_signal
from unbundle_hw.standalone import layouts
from unbundle_hw.standalone.scaler import Scaler


class InputBuffer(wiring.Component):
    """Transposes samples into bit planes, 32 at a time, and outputs each frame's scale.

    Parameters:
        program: The stand-alone core's build parameters.

    Ports:
        i (in): Samples.
        o (out): A frame's scale and bank. The frame is readable until this is accepted, and the
            next fills the other bank.
        address, reading (in): The read address and its enable.
        word (out): The plane word, a cycle later.

    Latency: `program.input_cycles` from a frame's first sample to `o`.
    Reference: the levels of `unbundle.standalone.reference.scale_frame`.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        super().__init__(
            {
                "i": In(stream.Signature(layouts.make_sample_layout(program))),
                "o": Out(stream.Signature(layouts.make_frame_layout(program))),
                "address": In(layouts.make_plane_address_layout(program)),
                "reading": In(1),
                "word": Out(32),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, program, sample = Module(), self._program, self.i.payload
        m.submodules.scaler = scaler = Scaler(program)
        address = Signal(layouts.make_plane_address_layout(program))
        m.submodules.banks = banks = memory.Memory(
            shape=32, depth=1 << len(address.as_value()), init=[]
        )
        write = banks.write_port()
        read = banks.read_port()
        planes = Signal(data.ArrayLayout(32, program.sample_bits), reset_less=True)
        shifting = Signal()
        ended = Signal()
        wrong_length = Signal()
        stored = Signal()
        sample_index = Signal(range(32))
        scaled = delay_signal(m, stored, SCALE_LATENCY, "scaled", strobe=True)
        m.d.comb += [
            read.addr.eq(self.address),
            read.en.eq(self.reading),
            self.word.eq(read.data),
            write.addr.eq(address),
            write.data.eq(planes[0]),
            scaler.sample.eq(sample.value),
            scaler.valid.eq(self.i.valid & self.i.ready),
        ]
        with m.If(write.en):
            m.d.sync += planes.eq(planes.as_value()[32:])
        with m.Elif(shifting):
            pairs = zip(planes, sample.value, strict=True)
            m.d.sync += [plane.eq(Cat(plane[1:], bit)) for plane, bit in pairs]
            m.d.sync += sample_index.eq(sample_index + 1)
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)

        with m.FSM():
            with m.State("RECEIVE"):
                m.d.comb += [self.i.ready.eq(1), shifting.eq(self.i.valid)]
                m.d.sync += [ended.eq(sample.last), wrong_length.eq(sample.wrong_length)]
                with m.If(self.i.valid & sample_index.all()):
                    m.next = "STORE"
                with m.Elif(self.i.valid & sample.last):
                    m.next = "PAD"

            with m.State("PAD"):
                m.d.comb += shifting.eq(1)
                with m.If(sample_index.all()):
                    m.next = "STORE"

            with m.State("STORE"):
                m.d.comb += write.en.eq(1)
                m.d.sync += address.plane.eq(address.plane + 1)
                with m.If(address.plane == program.sample_bits - 1):
                    m.d.sync += [address.plane.eq(0), address.word.eq(address.word + 1)]
                    m.next = "RECEIVE"
                    with m.If(ended):
                        m.d.comb += stored.eq(1)
                        m.next = "SCALE"

            with m.State("SCALE"), m.If(scaled):
                m.next = "EMIT"

            with m.State("EMIT"), m.If(self.o.ready | ~self.o.valid):
                m.d.comb += scaler.clear.eq(1)
                m.d.sync += [
                    self.o.valid.eq(1),
                    self.o.payload.scale.eq(scaler.scale),
                    self.o.payload.bank.eq(address.bank),
                    self.o.payload.wrong_length.eq(wrong_length),
                    address.bank.eq(~address.bank),
                    address.word.eq(0),
                ]
                m.next = "RECEIVE"
        return m
