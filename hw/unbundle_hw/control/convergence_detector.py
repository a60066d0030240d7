"""Convergence detection, and the best product of each resonator."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape
from unbundle.spec.timing import DECISION_LATENCY
from unbundle_hw import layouts
from unbundle_hw.pipeline import add_or_subtract, add_register, delay_signal

COMPARE_STAGE = 2
"""The pipeline stage at which a score has been rectified and compared."""


class ConvergenceDetector(wiring.Component):
    """Keeps each resonator's best product, and detects that a score has reached `stop`.

    Parameters:
        shape: The core's build parameters.

    Ports:
        enable (in): High while a team runs. Each `mean` is then the score of the next resonator.
        setup (in): The settings of the last setup packet.
        last_member (in): The index of the team's last resonator.
        stop (in): The score at which the team stops.
        mean (in): The vector unit's measurement.
        mean_valid (in): Strobe for `mean`.
        lookup (out): Reads the scored product from the projector, combinationally.
        decision_valid (out): Strobe for `converged`, once per iteration.
        converged (out): A score has reached `stop` since `enable` rose.
        score_valid (out): Pulses for each score.
        best (in): While `enable` is low, `key` is the best product of `member`, a cycle later.

    Latency: `DECISION_LATENCY - 1` cycles from the last resonator's score to `decision_valid`; the
        scan sequencer's register adds one.
    Reference: `unbundle.model.reference.resonator._run_team`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "enable": In(1),
                "setup": In(layouts.SETUP),
                "last_member": In(range(shape.team)),
                "stop": In(shape.residual_bits + 1),
                "mean": In(signed(shape.residual_bits + 1)),
                "mean_valid": In(1),
                "lookup": Out(layouts.make_key_lookup_signature(shape)),
                "decision_valid": Out(1),
                "converged": Out(1),
                "score_valid": Out(1),
                "best": In(layouts.make_key_lookup_signature(shape)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape = Module(), self._shape
        record = data.StructLayout({"key": shape.key_bits, "score": self.mean.shape()})
        m.submodules.best = best = memory.Memory(shape=record, depth=shape.team, init=[])
        write = best.write_port()
        read = best.read_port(domain="comb")
        member = Signal.like(self.lookup.member)
        first_iteration = Signal()
        mean_accepted = self.enable & self.mean_valid
        with m.If(mean_accepted):
            m.d.sync += member.eq(Mux(member == self.last_member, 0, member + 1))
        m.d.comb += read.addr.eq(Mux(self.enable, member, self.best.member))

        # With one resonator the memory is already a register.
        best_record = add_register(m, read.data, "best_record") if shape.team > 1 else read.data
        score = add_register(
            m, add_or_subtract(0, self.mean, self.setup.signed & self.mean[-1]), "score"
        )
        last = delay_signal(m, member == self.last_member, COMPARE_STAGE, "last")
        better = add_register(m, score > best_record.score, "improves") | first_iteration
        reached = add_register(m, score >= self.stop, "reached")
        reached_before = Signal()
        any_reached = reached | reached_before
        remaining_latency = DECISION_LATENCY - 1 - COMPARE_STAGE
        m.d.comb += [
            self.best.key.eq(best_record.key),
            self.score_valid.eq(
                delay_signal(m, mean_accepted, COMPARE_STAGE, "mean_accepted", strobe=True)
            ),
            self.lookup.member.eq(delay_signal(m, member, COMPARE_STAGE, "member")),
            write.addr.eq(self.lookup.member),
            write.data.key.eq(self.lookup.key),
            write.data.score.eq(add_register(m, score, "compared_score")),
            write.en.eq(self.score_valid & better),
            self.decision_valid.eq(
                delay_signal(
                    m, self.score_valid & last, remaining_latency, "decision_valid", strobe=True
                )
            ),
            self.converged.eq(delay_signal(m, any_reached, remaining_latency, "converged")),
        ]
        with m.If(~self.enable):
            m.d.sync += [reached_before.eq(0), first_iteration.eq(1)]
        with m.Elif(self.score_valid):
            m.d.sync += [
                reached_before.eq(any_reached),
                first_iteration.eq(first_iteration & ~last),
            ]
        return m
