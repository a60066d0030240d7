"""The pipeline that computes a candidate's new weight."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.passes import Pass
from unbundle.spec.settings import GAIN_SHIFT, ROUND_FIELDS
from unbundle.spec.shape import UNIT, Shape
from unbundle.spec.timing import WEIGHT_UPDATE_LATENCY, get_weight_update_interval
from unbundle_hw import layouts
from unbundle_hw.pipeline import (
    add_delay_line,
    add_or_subtract,
    add_register,
    add_wire,
    delay_signal,
    is_greater,
)

# Pipeline stages, from `entry_valid`. The multiplier gets the remaining cycles.
ESTIMATE_STAGE = 3
THRESHOLD_STAGE = WEIGHT_UPDATE_LATENCY - 3
COMPARE_STAGE = WEIGHT_UPDATE_LATENCY - 1
MULTIPLY_CYCLES = THRESHOLD_STAGE - ESTIMATE_STAGE - 1


class WeightUpdateUnit(wiring.Component):
    """Applies firm thresholding: 0 up to `shrinkage`, then a slope of `gain` up to a cap.

    - REFINE: the new weight is the thresholded sum of the weight and `mean`.
    - RESTORE: the thresholded weight is added back to the residual.
    - SCORE: finds the zero-weight candidate with the largest `mean`.
    - APPLY: that candidate takes its mean as its weight, and each thresholded weight is subtracted.

    No weight grows once the L1 norm reaches `shape.l1_limit`, so the residual cannot overflow.

    Parameters:
        shape: The core's build parameters.

    Ports:
        unit_weights (in): Cap a weight at one term, not at its estimate.
        signed_weights (in): Allow negative weights.
        new_query (in): Clears the L1 norm.
        pass_start (in): Starts a pass.
        pass_kind (in): One of the passes above.
        shrinkage, gain (in): The threshold and the slope. They are constant during a pass.
        entry_valid, entry (in): A candidate, at most one per `get_weight_update_interval` cycles.
        mean (in): The candidate's correlation with the residual.
        valid, result (out): The updated candidate.
        delta (out): The multiple of its product to subtract from the residual.
        next_delta_nonzero (out): `delta` will be nonzero in the next cycle.
        support_unchanged (out): The set of weights above `2 * shrinkage` is nonempty, and has not
            changed in this pass.
        growth_blocked (out): The L1 limit blocked an update. Only the benches read it.

    Latency: `WEIGHT_UPDATE_LATENCY` cycles from `entry_valid` to `valid`.
    Reference: `unbundle.model.reference.weight_update.estimate_weight`,
        `unbundle.model.reference.weight_update.apply_firm_threshold` and
        `unbundle.model.reference.weight_update.limit_growth`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "unit_weights": In(1),
                "signed_weights": In(1),
                "new_query": In(1),
                "pass_start": In(1),
                "pass_kind": In(Pass),
                "shrinkage": In(shape.weight_bits),
                "gain": In(ROUND_FIELDS["gain"]),
                "entry_valid": In(1),
                "entry": In(layouts.make_entry_layout(shape)),
                "mean": In(signed(shape.residual_bits + 1)),
                "valid": Out(1),
                "result": Out(layouts.make_entry_layout(shape)),
                "delta": Out(signed(shape.weight_bits + 2)),
                "next_delta_nonzero": Out(1),
                "support_unchanged": Out(1),
                "growth_blocked": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape = Module(), self._shape
        bits = shape.weight_bits
        refine, restore, score, apply = (
            add_register(m, self.pass_kind == pass_kind, pass_kind.name.lower())
            for pass_kind in Pass
        )

        best = Signal(layouts.make_entry_layout(shape), reset_less=True)
        input_entry = Signal(layouts.make_entry_layout(shape), reset_less=True)
        is_best = apply & (self.entry.weight == 0) & (self.entry.key == best.key)
        mean = Signal.like(self.mean, reset_less=True)
        with m.If(self.entry_valid):
            m.d.sync += input_entry.eq(Mux(is_best, best, self.entry))
            m.d.sync += mean.eq(Mux(refine | score, self.mean, 0))
        # Both lists are indexed by stage.
        valid = add_delay_line(m, self.entry_valid, WEIGHT_UPDATE_LATENCY, "valid", strobe=True)
        entries = [self.entry, input_entry]
        if get_weight_update_interval(shape.chunks) > 1:
            entries += [input_entry] * (COMPARE_STAGE - 1)
        else:
            entries += add_delay_line(m, input_entry, COMPARE_STAGE - 1, "input_entry")[1:]

        total = add_register(
            m, add_or_subtract(mean, input_entry.weight, input_entry.negative), "total"
        )
        magnitude = add_wire(m, add_or_subtract(0, total, total[-1]), "magnitude")
        clipped = Mux(magnitude[bits:].any(), -1, magnitude)[:bits]
        estimate = add_register(m, Mux(total[-1] & ~self.signed_weights, 0, clipped), "estimate")
        negative = add_register(m, total[-1], "negative")

        scored = entries[ESTIMATE_STAGE]
        eligible = add_register(m, score & (entries[ESTIMATE_STAGE - 1].weight == 0), "eligible")
        with m.If(self.pass_start & (self.pass_kind == Pass.SCORE)):
            m.d.sync += best.weight.eq(0)
        with m.Elif(valid[ESTIMATE_STAGE] & eligible & is_greater(estimate, best.weight)):
            m.d.sync += best.eq(Cat(scored.key, estimate, negative))

        difference = add_wire(m, estimate - self.shrinkage, "difference")
        excess = add_register(m, Mux(difference[-1], 0, difference[:bits]), "excess")
        amplified = delay_signal(m, (excess * self.gain)[GAIN_SHIFT:], MULTIPLY_CYCLES, "amplified")
        delayed_estimate = self._delay_operand(m, estimate, MULTIPLY_CYCLES, "estimate")
        cap = add_register(m, Mux(self.unit_weights, UNIT, delayed_estimate), "cap")
        thresholded = add_wire(m, Mux(amplified < cap, amplified, cap)[:bits], "thresholded")
        new = add_register(m, Mux(refine | apply, thresholded, 0), "new")
        old = add_register(
            m, Mux(restore, thresholded, Mux(refine, entries[THRESHOLD_STAGE].weight, 0)), "old"
        )
        negative = self._delay_operand(
            m, negative, THRESHOLD_STAGE + 1 - ESTIMATE_STAGE, "negative"
        )
        was_negative = entries[THRESHOLD_STAGE + 1].negative
        self._commit_weight(
            m,
            valid[COMPARE_STAGE],
            entries[COMPARE_STAGE],
            old,
            new,
            negative,
            was_negative,
            refine,
        )
        m.d.comb += self.valid.eq(valid[WEIGHT_UPDATE_LATENCY])
        return m

    def _delay_operand(self, m: Module, value: Any, stages: int, name: str) -> Any:
        """Delay `value` by `stages`. With one candidate in flight it is stable, and needs no
        register.
        """
        return (
            value
            if get_weight_update_interval(self._shape.chunks) > 1
            else delay_signal(m, value, stages, name)
        )

    def _commit_weight(
        self,
        m: Module,
        valid: Any,
        entry: Any,
        old: Any,
        new: Any,
        new_negative: Any,
        old_negative: Any,
        refine: Any,
    ) -> None:
        """The last two stages. `valid` and `entry` belong to the second, the rest to the first."""
        shape = self._shape
        growth = add_register(m, new - old, "growth")
        grows = add_register(m, new > old, "grows")
        aligned_delta = add_register(
            m, add_or_subtract(new, old, new_negative == old_negative), "aligned_delta"
        )
        was_above = add_register(m, old > self.shrinkage.shift_left(1), "was_above")
        is_above = add_register(m, new > self.shrinkage.shift_left(1), "is_above")
        old = self._delay_operand(m, old, 1, "old")
        new = self._delay_operand(m, new, 1, "new")
        new_negative = self._delay_operand(m, new_negative, 1, "new_negative")

        l1_norm = Signal(range(shape.l1_limit + (1 << shape.weight_bits)))
        support_nonempty = Signal()
        support_changed = Signal()
        at_l1_limit = l1_norm[shape.weight_bits :] >= shape.l1_limit >> shape.weight_bits
        m.d.comb += [
            self.growth_blocked.eq(valid & grows & at_l1_limit),
            self.support_unchanged.eq(support_nonempty & ~support_changed),
        ]
        m.d.comb += self.next_delta_nonzero.eq(valid & ~self.growth_blocked & aligned_delta.any())
        with m.If(self.growth_blocked):
            m.d.sync += [self.result.eq(entry), self.result.weight.eq(old), self.delta.eq(0)]
            m.d.sync += support_nonempty.eq(support_nonempty | was_above)
        with m.Elif(valid):
            m.d.sync += [
                self.result.eq(Mux(refine, Cat(entry.key, new, new_negative), entry)),
                self.delta.eq(add_or_subtract(0, aligned_delta, new_negative)),
                l1_norm.eq(l1_norm + growth),
                support_nonempty.eq(support_nonempty | is_above),
                support_changed.eq(support_changed | (was_above != is_above)),
            ]
        with m.If(self.pass_start):
            m.d.sync += [support_nonempty.eq(0), support_changed.eq(0)]
        with m.If(self.new_query):
            m.d.sync += l1_norm.eq(0)
