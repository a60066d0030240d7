"""The parser of incoming packets."""

from typing import Any

from amaranth import Cat, Module, Signal, signed
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.packets import (
    KEEP_LSB,
    PLANES_LSB,
    SETTINGS_WORDS,
    SPACING_LSB,
    Kind,
    count_plane_words,
)
from unbundle.spec.settings import SETUP_FIELDS
from unbundle.spec.shape import MAX_SCHEDULE, Shape
from unbundle_hw import layouts
from unbundle_hw.layouts import Mask
from unbundle_hw.pipeline import add_counter, add_register


class Loader(wiring.Component):
    """Stores the settings and the schedule, and builds each query in the residual.

    Parameters:
        shape: The core's build parameters.

    Ports:
        call (in): Packets are accepted while `run` is high. `done` marks the last cycle of a query.
        i (in): Packet words. A word that starts no known packet is dropped.
        busy (out): A cycle spent on a query, and not waiting for its words.
        setup (out): The settings of the last setup packet.
        round_index (in): The schedule address.
        round (out): The schedule entry, two cycles after `round_index`.
        keep (out): The maximum number of terms in the reply.
        op (out): Operations for the vector unit; zero when idle.
        plane (out): A chunk of a bit plane, a cycle after its operation.

    Latency: per query, 2 cycles and 3 vector operations, then a cycle per word or per chunk of each
        plane, whichever is more.
    Reference: `unbundle.model.reference.packets.parse_query`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "call": In(layouts.CALL),
                "i": In(stream.Signature(32)),
                "busy": Out(1),
                "setup": Out(layouts.SETUP),
                "round_index": In(SETUP_FIELDS["loop"]),
                "round": Out(layouts.ROUND),
                "keep": Out(SPACING_LSB - KEEP_LSB),
                "op": Out(layouts.make_operation_signature(shape)),
                "plane": Out(shape.fold),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape, word, op = Module(), self._shape, self.i.payload, self.op.payload
        m.submodules.schedule = schedule = memory.Memory(
            shape=layouts.ROUND, depth=MAX_SCHEDULE, init=[]
        )
        write = schedule.write_port()
        read = schedule.read_port()
        settings = Signal(32 * SETTINGS_WORDS, reset_less=True)
        count = Signal(range(MAX_SCHEDULE), reset_less=True)
        m.d.comb += [
            self.setup.eq(settings),
            write.addr.eq(count),
            write.data.eq(word),
            read.addr.eq(self.round_index),
            self.round.eq(add_register(m, read.data, "scheduled")),
        ]
        header = Signal(32, reset_less=True)
        planes = Signal(KEEP_LSB - PLANES_LSB, reset_less=True)
        offset = Signal(signed(shape.residual_bits), reset_less=True)
        amount = Signal(signed(shape.residual_bits), reset_less=True)
        m.d.comb += self.keep.eq(header[KEEP_LSB:SPACING_LSB])
        receiving_plane = Signal()
        word_used, chunk_full, plane_done = self._regroup_words(m, receiving_plane)

        with m.FSM():
            with m.State("HEADER"):
                m.d.comb += self.i.ready.eq(self.call.run)
                with m.If(self.call.run):
                    m.d.sync += [header.eq(word), count.eq(0)]
                    m.d.sync += [
                        amount.eq(word[SPACING_LSB:]),
                        planes.eq(word[PLANES_LSB:KEEP_LSB]),
                    ]
                with m.If(self.call.run & self.i.valid), m.Switch(word[:PLANES_LSB]):
                    with m.Case(Kind.SETUP.value):
                        m.d.sync += settings.eq(Cat(settings[32:], word))
                        m.next = "SETTINGS"
                    with m.Case(Kind.QUERY.value):
                        m.d.comb += self.busy.eq(1)
                        m.next = "OFFSET"
                    with m.Case(Kind.CODEWORD.value):
                        m.next = "CODEWORD"

            with m.State("SETTINGS"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid):
                    m.d.sync += [settings.eq(Cat(settings[32:], word)), count.eq(count + 1)]
                    with m.If(count == SETTINGS_WORDS - 2):
                        m.d.sync += count.eq(0)
                        m.next = "SCHEDULE"

            with m.State("SCHEDULE"):
                m.d.comb += [self.i.ready.eq(1), write.en.eq(self.i.valid)]
                with m.If(self.i.valid):
                    m.d.sync += count.eq(count + 1)
                    with m.If(count == self.setup.last_round):
                        m.next = "HEADER"

            with m.State("OFFSET"):
                m.d.comb += [self.i.ready.eq(1), self.busy.eq(self.i.valid)]
                m.d.sync += offset.eq(word)
                with m.If(self.i.valid):
                    m.next = "CLEAR_SCRATCH"

            with m.State("CLEAR_SCRATCH"):
                m.d.comb += Cat(self.busy, self.op.valid, op.clear, op.scratch).eq(-1)
                with m.If(self.op.last_chunk):
                    m.next = "CLEAR_RESIDUAL"

            with m.State("CLEAR_RESIDUAL"):
                m.d.comb += Cat(self.busy, self.op.valid, op.clear).eq(-1)
                with m.If(self.op.last_chunk):
                    m.next = "ADD_OFFSET"

            with m.State("ADD_OFFSET"):
                m.d.comb += Cat(self.busy, self.op.valid, op.add).eq(-1)
                m.d.comb += [op.mask.eq(Mask.ONES), op.amount.eq(offset)]
                with m.If(self.op.last_chunk & (planes == 0)):
                    m.d.comb += self.call.done.eq(1)
                    m.next = "HEADER"
                with m.Elif(self.op.last_chunk):
                    m.next = "PLANES"

            with m.State("PLANES"):
                m.d.comb += [receiving_plane.eq(1), self.busy.eq(self.i.valid)]
                m.d.comb += [op.mask.eq(Mask.PLANE), op.add.eq(1), op.amount.eq(amount)]
                with m.If(self.i.valid & plane_done):
                    m.d.sync += [amount.eq(amount << 1), planes.eq(planes - 1)]
                    with m.If(planes == 1):
                        m.d.comb += self.call.done.eq(1)
                        m.next = "HEADER"

            with m.State("CODEWORD"):
                m.d.comb += receiving_plane.eq(1)
                if shape.writable:
                    m.d.comb += [
                        op.program.eq(1),
                        op.factors.eq(1 << header[2:5]),
                        op.key.eq(layouts.pack_key(shape, [header[16:]] * shape.factors)),
                    ]
                with m.If(self.i.valid & plane_done):
                    m.next = "HEADER"

        with m.If(receiving_plane):
            m.d.comb += [self.i.ready.eq(word_used), self.op.valid.eq(self.i.valid & chunk_full)]
        return m

    def _regroup_words(self, m: Module, receiving_plane: Any) -> tuple[Any, Any, Any]:
        """Regroup words into chunks. Returns whether this beat ends a word, a chunk and a plane."""
        shape, word = self._shape, self.i.payload
        beats = max(count_plane_words(shape), shape.chunks)
        beat, last = add_counter(m, beats, receiving_plane & self.i.valid, "beat")
        plane = Signal.like(self.plane, reset_less=True)
        m.d.comb += self.plane.eq(plane)
        ratio = max(shape.fold // 32, 32 // shape.fold)
        part = beat[: ratio.bit_length() - 1]
        boundary = last | (part == ratio - 1)
        if shape.fold <= 32:
            m.d.sync += plane.eq(word.word_select(part, shape.fold))
            return boundary, 1, last
        for index in range(ratio):
            with m.If((part == index) & self.i.valid):
                m.d.sync += plane.word_select(index, 32).eq(word)
        return 1, boundary, last
