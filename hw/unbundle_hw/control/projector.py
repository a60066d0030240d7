"""Projection: from a resonator's active codewords to its next estimate."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape
from unbundle_hw import layouts
from unbundle_hw.layouts import Mask
from unbundle_hw.pipeline import add_counter


class Projector(wiring.Component):
    """Adds each hit to the scratch vector, and stores the sum's sign at a probe's end marker.

    It then clears the vector. After the last factor it measures the product of the resonator's most
    active codewords.

    Parameters:
        shape: The core's build parameters.

    Ports:
        hits (in): The scanner's hits for the resonators.
        last_member (in): The index of the team's last resonator.
        op (out): Operations for the vector unit; zero when idle.
        lookup (in): `key` is that product for `member`, combinationally.
        saturated (out): The sum is full, and further hits are ignored. Only the benches read it.

    Latency: one vector operation per hit, two per end marker, and one per measurement.
    Reference: `unbundle.model.reference.resonator.project` and
        `unbundle.model.reference.resonator.select_top_codeword`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "hits": In(stream.Signature(layouts.make_hit_layout(shape))),
                "last_member": In(range(shape.team)),
                "op": Out(layouts.make_operation_signature(shape)),
                "lookup": In(layouts.make_key_lookup_signature(shape)),
                "saturated": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape, hit, op = Module(), self._shape, self.hits.payload, self.op.payload
        member = Signal.like(self.last_member)
        clearing = Signal()
        measuring = Signal()
        sign_stored = Signal()
        probe_done = Signal()
        last_member = member == self.last_member
        factor, last_factor = add_counter(m, shape.factors, probe_done & last_member, "factor")
        max_activation = Signal.like(hit.activation)
        argmax = Signal.like(hit.index)
        total = Signal(shape.residual_bits - 1)
        # Hits beyond this total are ignored, so that the sum cannot overflow.
        m.d.comb += self.saturated.eq(total[-1])
        activation = Mux(self.saturated, 0, hit.activation)

        argmax_indices, lookup_indices = [], []
        for index, bits in enumerate(shape.index_bits):
            storage = memory.Memory(shape=bits, depth=shape.team, init=[])
            m.submodules[f"argmax_memory{index}"] = storage
            write = storage.write_port()
            member_read = storage.read_port(domain="comb")
            lookup_read = storage.read_port(domain="comb")
            m.d.comb += [
                write.addr.eq(member),
                write.data.eq(argmax),
                write.en.eq(sign_stored & (factor == index)),
                member_read.addr.eq(member),
                lookup_read.addr.eq(self.lookup.member),
            ]
            argmax_indices.append(member_read.data)
            lookup_indices.append(lookup_read.data)
        m.d.comb += [
            self.lookup.key.eq(layouts.pack_key(shape, lookup_indices)),
            self.op.valid.eq(self.hits.valid),
            self.hits.ready.eq(
                self.op.last_chunk & (~hit.end | clearing & ~last_factor | measuring)
            ),
            probe_done.eq(self.hits.valid & self.hits.ready & hit.end),
        ]

        with m.If(measuring):
            m.d.comb += [op.measure.eq(1), op.factors.eq(-1)]
            m.d.comb += op.key.eq(layouts.pack_key(shape, argmax_indices))
            with m.If(self.op.last_chunk):
                m.d.sync += measuring.eq(0)
        with m.Elif(clearing):
            m.d.comb += Cat(op.clear, op.scratch).eq(-1)
            with m.If(self.op.last_chunk):
                m.d.sync += [clearing.eq(0), measuring.eq(last_factor)]
        with m.Elif(self.hits.valid & hit.end):
            m.d.comb += Cat(op.sign, op.scratch).eq(-1)
            m.d.comb += [op.mask.eq(Mask.RANDOM), op.amount.eq(total)]
            m.d.comb += [op.vector.member.eq(member), op.vector.slot.eq(factor)]
            with m.If(self.op.last_chunk):
                m.d.comb += sign_stored.eq(1)
                m.d.sync += [Cat(total, max_activation, argmax).eq(0), clearing.eq(1)]
        with m.Elif(self.hits.valid):
            m.d.comb += Cat(op.add, op.scratch).eq(-1)
            m.d.comb += [op.amount.eq(-activation.shift_left(1)), op.factors.eq(1 << factor)]
            m.d.comb += op.key.eq(layouts.pack_key(shape, [hit.index] * shape.factors))
            with m.If(self.op.last_chunk):
                m.d.sync += total.eq(total + activation)
                with m.If(hit.activation > max_activation):
                    m.d.sync += [max_activation.eq(hit.activation), argmax.eq(hit.index)]

        with m.If(probe_done):
            m.d.sync += member.eq(Mux(last_member, 0, member + 1))
        return m
