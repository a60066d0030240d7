"""The sub-query sampler."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.settings import DITHER_PLANES
from unbundle.spec.shape import UNIT, Shape
from unbundle_hw import layouts
from unbundle_hw.layouts import Mask
from unbundle_hw.pipeline import add_counter, add_register

DITHER_LSB_WEIGHT = 2 * UNIT >> DITHER_PLANES
"""The weight of the dither's lowest bit plane, per term."""


class Sampler(wiring.Component):
    """Stores a sub-query for each member of a team, and for resonators a random initial state.

    A sub-query is the sign of the residual with random ties or, for the paper's Eq. 8, the sign of
    the residual plus a uniform dither. The dither is added one bit plane at a time, and subtracted
    by replaying the same planes.

    Parameters:
        shape: The core's build parameters.

    Ports:
        call (in): Starts the block, and reports its last cycle.
        setup (in): The settings of the last setup packet.
        negate (in): Search for terms of negative weight.
        last_member (in): The index of the team's last resonator.
        op (out): Operations for the vector unit; zero when idle.

    Latency: per member, 1 vector operation, `2 * DITHER_PLANES` more with dither, and 1 more per
        factor for a resonator; then 1 cycle.
    Reference: `unbundle.model.reference.sampler.sample_sub_query`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "call": In(layouts.CALL),
                "setup": In(layouts.SETUP),
                "negate": In(1),
                "last_member": In(range(shape.team)),
                "op": Out(layouts.make_operation_signature(shape)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape, op = Module(), self._shape, self.op.payload
        member = Signal.like(self.last_member, reset_less=True)
        amount = Signal.like(op.amount, reset_less=True)
        dithered = add_register(m, self.setup.dither != 0, "dithered")
        minus_terms = add_register(m, -self.setup.dither, "minus_terms")
        next_plane = Signal()
        next_factor = Signal()
        undoing = Signal()
        plane, last_plane = add_counter(m, DITHER_PLANES, next_plane, "plane")
        factor, last_factor = add_counter(m, shape.factors, next_factor, "factor")

        def begin_member() -> None:
            m.d.sync += [amount.eq(self.setup.dither * DITHER_LSB_WEIGHT), undoing.eq(0)]
            with m.If(dithered):
                m.next = "DITHER"
            with m.Else():
                m.next = "SIGN"

        def end_sub_query() -> None:
            with m.If(self.setup.resonate):
                m.next = "RANDOMIZE"
            with m.Else():
                m.next = "DONE"

        def store_signs(slot: Any) -> None:
            m.d.comb += [Cat(self.op.valid, op.sign).eq(-1), op.mask.eq(Mask.RANDOM)]
            m.d.comb += [op.vector.member.eq(member), op.vector.slot.eq(slot)]

        with m.FSM():
            with m.State("IDLE"):
                m.d.sync += member.eq(0)
                with m.If(self.call.run):
                    begin_member()

            with m.State("DITHER"):
                m.d.comb += [Cat(self.op.valid, op.add).eq(-1), op.mark.eq(plane == 0)]
                m.d.comb += [op.mask.eq(Mask.RANDOM), op.amount.eq(amount)]
                with m.If(self.op.last_chunk):
                    m.d.comb += next_plane.eq(1)
                    m.d.sync += amount.eq(amount << 1)
                    with m.If(last_plane & undoing):
                        end_sub_query()
                    with m.Elif(last_plane):
                        m.next = "SIGN"

            with m.State("SIGN"):
                store_signs(shape.factors)
                m.d.comb += op.negate.eq(self.negate)
                with m.If(dithered):
                    m.d.comb += [op.mask.eq(Mask.ONES), op.replay.eq(1)]
                    m.d.comb += op.amount.eq(minus_terms * UNIT)
                with m.If(self.op.last_chunk & dithered):
                    m.d.sync += [amount.eq(minus_terms * DITHER_LSB_WEIGHT), undoing.eq(1)]
                    m.next = "DITHER"
                with m.Elif(self.op.last_chunk):
                    end_sub_query()

            # The scratch vector is zero here, so every element is a tie.
            with m.State("RANDOMIZE"):
                store_signs(factor)
                m.d.comb += [op.scratch.eq(1), next_factor.eq(self.op.last_chunk)]
                with m.If(self.op.last_chunk & last_factor):
                    m.d.sync += member.eq(member + 1)
                    with m.If(member == self.last_member):
                        m.next = "DONE"
                    with m.Else():
                        begin_member()

            with m.State("DONE"):
                m.d.comb += self.call.done.eq(1)
                m.next = "IDLE"
        return m
