"""One coordinate descent pass over the table."""

from typing import Any

from amaranth import Cat, EnableInserter, Module, Mux, Signal, signed
from amaranth.lib import fifo, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.passes import Pass
from unbundle.spec.settings import ROUND_FIELDS
from unbundle.spec.shape import MAX_BLOCK, Shape
from unbundle.spec.timing import get_weight_update_interval
from unbundle_hw import layouts
from unbundle_hw.control import table
from unbundle_hw.control.weight_update_unit import WeightUpdateUnit
from unbundle_hw.layouts import Mask
from unbundle_hw.pipeline import add_counter, add_register


class WeightUpdater(wiring.Component):
    """Measures `setup.block` candidates against one residual, then updates their weights.

    Candidates that end at weight zero are removed, except in the RESTORE and SCORE passes. For a
    nonzero change, the update unit stalls until the last chunk of the vector operation.

    Parameters:
        shape: The core's build parameters.

    Ports:
        call (in): Starts the block, and reports its last cycle.
        table (in): The table's current entry and count.
        command (out): Table commands; zero when idle.
        setup (in): The settings of the last setup packet.
        unit_weights, new_query, pass_kind, shrinkage, gain (in): To the `WeightUpdateUnit`.
        support_unchanged (out): From the `WeightUpdateUnit`.
        op (out): Operations for the vector unit; zero when idle.
        mean (in): The vector unit's measurement.
        mean_valid (in): Strobe for `mean`.
        delta, delta_valid (out): Each change of a weight, held during a stall.
        result_accepted (out): A result enters the table. Only the benches read it.

    Latency: per block, a vector operation for each measurement, each nonzero change and the offset,
        plus the latencies of the mean and the update unit.
    Reference: `unbundle.model.reference.weight_update.refine_weights` and
        `unbundle.model.reference.weight_update.keep_best_proposal`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self.weight_update_unit = WeightUpdateUnit(shape)
        super().__init__(
            {
                "call": In(layouts.CALL),
                **table.make_client_members(shape),
                "setup": In(layouts.SETUP),
                "unit_weights": In(1),
                "new_query": In(1),
                "pass_kind": In(Pass),
                "shrinkage": In(shape.weight_bits),
                "gain": In(ROUND_FIELDS["gain"]),
                "support_unchanged": Out(1),
                "op": Out(layouts.make_operation_signature(shape)),
                "mean": In(signed(shape.residual_bits + 1)),
                "mean_valid": In(1),
                "delta": Out(signed(shape.weight_bits + 2)),
                "delta_valid": Out(1),
                "result_accepted": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape, command, op = Module(), self._shape, self.command, self.op.payload
        unit = self.weight_update_unit
        stalled, updating = self._add_update_unit(m)
        m.submodules.means = means = fifo.SyncFIFOBuffered(
            width=len(self.mean), depth=MAX_BLOCK + 1
        )
        m.d.comb += [
            unit.unit_weights.eq(self.unit_weights),
            unit.signed_weights.eq(self.setup.signed),
            self.delta.eq(unit.delta),
            self.delta_valid.eq(unit.valid),
            unit.new_query.eq(self.new_query),
            unit.pass_kind.eq(self.pass_kind),
            unit.shrinkage.eq(self.shrinkage),
            unit.gain.eq(self.gain),
            means.w_data.eq(self.mean),
            means.r_en.eq(unit.entry_valid),
            unit.mean.eq(means.r_data),
            unit.entry.eq(self.table.entry),
            self.support_unchanged.eq(unit.support_unchanged),
        ]

        entries_left = Signal.like(self.table.count, reset_less=True)
        to_measure = Signal(range(MAX_BLOCK + 1), reset_less=True)
        to_update = Signal(range(MAX_BLOCK + 1), reset_less=True)
        to_finish = Signal(range(MAX_BLOCK + 1), reset_less=True)
        delta_sum = Signal(signed(shape.residual_bits))
        interval_running = Signal()
        interval_cycle, _ = add_counter(
            m, get_weight_update_interval(shape.chunks), interval_running, "interval_cycle"
        )

        keep_all = add_register(
            m, (self.pass_kind == Pass.RESTORE) | (self.pass_kind == Pass.SCORE), "keep_all"
        )
        m.d.comb += self.result_accepted.eq(unit.valid & ~stalled)
        with m.If(self.result_accepted):
            m.d.comb += command.push.eq(keep_all | (unit.result.weight != 0))
            m.d.comb += command.entry.eq(unit.result)
            m.d.sync += [
                delta_sum.eq(delta_sum - unit.delta),
                to_finish.eq(to_finish - 1),
            ]
        with m.If(updating):
            m.d.comb += [Cat(self.op.valid, op.add, op.factors).eq(-1)]
            m.d.comb += [
                op.key.eq(unit.result.key),
                op.amount.eq(unit.delta * 2),
            ]

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.sync += entries_left.eq(self.table.count)
                with m.If(self.call.run):
                    m.d.comb += [command.rewind.eq(1), unit.pass_start.eq(1)]
                    m.next = "BLOCK"

            with m.State("BLOCK"):
                size = Mux(entries_left < self.setup.block, entries_left, self.setup.block)
                m.d.sync += [to_measure.eq(size), to_update.eq(size), to_finish.eq(size)]
                m.d.sync += delta_sum.eq(0)
                with m.If(entries_left == 0):
                    m.d.comb += self.call.done.eq(1)
                    m.next = "IDLE"
                with m.Else():
                    m.next = "MEASURE"

            with m.State("MEASURE"), m.If(self.table.ready):
                m.d.comb += Cat(self.op.valid, op.measure, op.factors).eq(-1)
                m.d.comb += [op.key.eq(self.table.entry.key), command.skip.eq(self.op.last_chunk)]
                with m.If(self.op.last_chunk):
                    m.d.sync += [to_measure.eq(to_measure - 1), entries_left.eq(entries_left - 1)]
                    with m.If(to_measure == 1):
                        m.d.comb += command.rewind.eq(1)
                        m.next = "UPDATE"

            with m.State("UPDATE"):
                with m.If(self.table.ready & means.r_rdy & (interval_cycle == 0) & ~stalled):
                    m.d.comb += [unit.entry_valid.eq(1), command.pop.eq(1)]
                    m.d.sync += to_update.eq(to_update - 1)
                    with m.If(to_update == 1):
                        m.next = "DRAIN"

            with m.State("DRAIN"):
                with m.If(self.result_accepted & (to_finish == 1)):
                    m.next = "OFFSET"

            # Twice each delta was added where its product is -1, so subtract their sum everywhere.
            with m.State("OFFSET"):
                m.d.comb += Cat(self.op.valid, op.add).eq(-1)
                m.d.comb += [op.mask.eq(Mask.ONES), op.amount.eq(delta_sum)]
                with m.If(self.op.last_chunk):
                    m.next = "BLOCK"

        m.d.comb += [
            interval_running.eq(unit.entry_valid | (interval_cycle != 0)),
            means.w_en.eq(self.mean_valid & ~fsm.ongoing("IDLE")),
        ]
        return m

    def _add_update_unit(self, m: Module) -> tuple[Any, Any]:
        """Returns whether the unit is stalled, and whether its result goes to the vector unit."""
        chunks = self._shape.chunks
        stalled = Signal()
        if chunks == 1:
            m.submodules.weight_update_unit = self.weight_update_unit
            return stalled, self.weight_update_unit.valid
        m.submodules.weight_update_unit = EnableInserter(~stalled)(self.weight_update_unit)
        updating = Signal()
        _, last_stall = add_counter(m, chunks - 1, stalled, "stall")
        m.d.sync += [
            stalled.eq(Mux(stalled, ~last_stall, self.weight_update_unit.next_delta_nonzero)),
            updating.eq(stalled | self.weight_update_unit.next_delta_nonzero),
        ]
        return stalled, updating
