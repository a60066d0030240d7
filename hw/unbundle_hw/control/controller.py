"""The top-level state machine of the core."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.packets import (
    LONG_LSB,
    LONG_TRAILER_WORDS,
    SUMMARY_CYCLE_BITS,
    SUMMARY_ROUND_BITS,
    Outcome,
)
from unbundle.spec.passes import Pass
from unbundle.spec.settings import SETUP_FIELDS, STOP_SHIFT, get_admit_shift, get_shrinkage_shift
from unbundle.spec.shape import Shape
from unbundle.spec.timing import TRAILER_CYCLES
from unbundle_hw import layouts
from unbundle_hw.pipeline import add_register, delay_signal

CYCLE_BITS = 48


class Controller(wiring.Component):
    """Runs rounds until the query is explained, the weights converge or the budget is spent.

    A round measures the residual, proposes, and makes one coordinate descent pass for `refine` or
    three for `mixed`.

    Parameters:
        shape: The core's build parameters.

    Ports:
        setup (in): The settings of the last setup packet.
        round (in): The current round's schedule entry.
        round_index (out): The schedule address of `round`.
        load, propose, update_weights, select (out): Calls to the loader, the proposer multiplexer,
            the weight updater and the selector.
        op (out): Operations for the vector unit; zero when idle.
        mean (in): The vector unit's measurement.
        mean_valid (in): Strobe for `mean`.
        threshold (out): The scanner's threshold.
        stop (out): The score at which a team of resonators stops.
        shrinkage (out): The round's shrinkage, proportional to the mean absolute residual.
        pass_kind (out): The weight updater's pass.
        support_unchanged (in): The last pass left the set of strong candidates as it was.
        iteration_done (in): Counts one resonator iteration.
        busy (in): Counts one cycle of the query.
        sending_trailer (in): Freezes the cycle count.
        trailer (out): The reply's trailer words.

    Latency: per round, one measurement and 3 cycles, plus its calls.
    Reference: `unbundle.model.reference.controller.decode` and
        `unbundle.model.reference.packets.pack_trailer`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "setup": In(layouts.SETUP),
                "round": In(layouts.ROUND),
                "round_index": Out(SETUP_FIELDS["loop"]),
                **dict.fromkeys(("load", "propose", "update_weights", "select"), Out(layouts.CALL)),
                "op": Out(layouts.make_operation_signature(shape)),
                "mean": In(signed(shape.residual_bits + 1)),
                "mean_valid": In(1),
                "threshold": Out(layouts.make_threshold_shape(shape)),
                "stop": Out(shape.residual_bits + 1),
                "shrinkage": Out(shape.weight_bits),
                "pass_kind": Out(Pass),
                "support_unchanged": In(1),
                "iteration_done": In(1),
                "busy": In(1),
                "sending_trailer": In(1),
                "trailer": Out(data.ArrayLayout(32, LONG_TRAILER_WORDS)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape, setup, current = Module(), self._shape, self.setup, self.round
        mean_abs_residual = Signal(shape.residual_bits - 1, reset_less=True)
        rounds = Signal.like(setup.budget)
        unchanged_rounds = Signal.like(setup.convergence_rounds)
        outcome = Signal(LONG_LSB)
        shrinkage = add_register(
            m, (mean_abs_residual * current.shrinkage)[get_shrinkage_shift(shape) :], "shrinkage"
        )
        saturated = Mux(shrinkage[shape.weight_bits :].any(), -1, shrinkage)
        admit = current.admit.shift_left(get_admit_shift(shape))
        if shape.span:  # The lanes count every element that subsampling skips as a match.
            admit += Mux(current.subsample, shape.dim - shape.sketch_bits, 0)
        m.d.sync += [
            self.shrinkage.eq(Mux(setup.mixed, 0, saturated)),
            self.stop.eq((mean_abs_residual * setup.stop)[STOP_SHIFT:]),
            self.threshold.eq(Mux(setup.resonate, setup.threshold, admit)),
        ]
        stop_conditions = {
            Outcome.EXHAUSTED: add_register(m, rounds == setup.budget, "exhausted"),
            Outcome.CONVERGED: add_register(
                m,
                (unchanged_rounds == setup.convergence_rounds) & (unchanged_rounds != 0),
                "converged",
            ),
            Outcome.EXPLAINED: add_register(m, mean_abs_residual <= setup.tolerance, "explained"),
        }
        last_round = add_register(m, self.round_index == setup.last_round, "last_round")

        with m.FSM():
            with m.State("LOAD"):
                m.d.comb += self.load.run.eq(1)
                m.d.sync += Cat(rounds, unchanged_rounds, self.round_index).eq(0)
                with m.If(self.load.done):
                    m.next = "MEASURE"

            with m.State("MEASURE"):
                op = self.op.payload
                m.d.comb += Cat(self.op.valid, op.measure, op.magnitude).eq(-1)
                with m.If(self.op.last_chunk):
                    m.next = "WAIT"

            with m.State("WAIT"):
                m.d.sync += mean_abs_residual.eq(self.mean)
                with m.If(self.mean_valid):
                    m.next = "SCALE"

            with m.State("SCALE"):
                m.next = "DECIDE"

            with m.State("DECIDE"):
                m.d.sync += self.pass_kind.eq(Mux(setup.mixed, Pass.RESTORE, Pass.REFINE))
                with m.If(current.propose):
                    m.next = "PROPOSE"
                with m.Else():
                    m.next = "UPDATE"
                # A later stop condition has priority.
                for reason, condition in stop_conditions.items():
                    with m.If(condition):
                        m.d.sync += outcome.eq(reason.value)
                        m.next = "SELECT"

            with m.State("PROPOSE"):
                m.d.comb += self.propose.run.eq(1)
                with m.If(self.propose.done):
                    m.next = "UPDATE"

            with m.State("UPDATE"):
                m.d.comb += self.update_weights.run.eq(1)
                with m.If(self.update_weights.done):
                    m.d.sync += self.pass_kind.eq(self.pass_kind + 1)
                    with m.If((self.pass_kind == Pass.REFINE) | (self.pass_kind == Pass.APPLY)):
                        m.next = "NEXT"

            with m.State("NEXT"):
                m.d.sync += [
                    rounds.eq(rounds + 1),
                    unchanged_rounds.eq(
                        Mux(self.support_unchanged & ~setup.mixed, unchanged_rounds + 1, 0)
                    ),
                    self.round_index.eq(Mux(last_round, setup.loop, self.round_index + 1)),
                ]
                m.next = "MEASURE"

            with m.State("SELECT"):
                m.d.comb += self.select.run.eq(1)
                with m.If(self.select.done):
                    m.next = "LOAD"

        # The count is frozen during the trailer, so its initial value includes those cycles.
        cycles = Signal(CYCLE_BITS, init=TRAILER_CYCLES)
        iterations = Signal(32)
        long_trailer = Signal()
        with m.If(delay_signal(m, self.busy & ~self.sending_trailer, 1, "counting", strobe=True)):
            m.d.sync += cycles.eq(cycles + 1)
        with m.If(self.iteration_done):
            m.d.sync += iterations.eq(iterations + 1)
        # A count cannot outgrow its field in the summary without passing through the next bit.
        with m.If(self.iteration_done | rounds[SUMMARY_ROUND_BITS] | cycles[SUMMARY_CYCLE_BITS]):
            m.d.sync += long_trailer.eq(1)
        with m.If(delay_signal(m, self.select.done, 1, "reply_done", strobe=True)):
            m.d.sync += [cycles.eq(cycles.init), Cat(iterations, long_trailer).eq(0)]
        summary = Cat(
            outcome, long_trailer, rounds[:SUMMARY_ROUND_BITS], cycles[:SUMMARY_CYCLE_BITS]
        )
        m.d.comb += [
            self.trailer[0].eq(iterations),
            self.trailer[1].eq(rounds[SUMMARY_ROUND_BITS:]),
            self.trailer[2].eq(cycles[SUMMARY_CYCLE_BITS:]),
            self.trailer[3].eq(summary),
        ]
        return m
