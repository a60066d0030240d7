"""Derives the weight thresholds and residual tests that validate an attempt."""

from typing import Any

from amaranth import Module, Mux
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.standalone import (
    DETECTION_SHIFT,
    DOMINANT_TERM_SHIFT,
    FRACTION_SHIFT,
    INTERMODULATION_SHIFT,
    MAX_EXACT_RESIDUAL,
    Program,
    Thresholds,
)
from unbundle_hw.pipeline import add_register
from unbundle_hw.standalone import layouts


def make_thresholds_layout(program: Program) -> data.StructLayout:
    weight = program.shape.weight_bits
    return data.StructLayout(
        {
            "keep_threshold": weight,
            "suspect_threshold": weight,  # up to here, a kept term may be cross-talk
            "intermodulation_threshold": weight,
            "gap_threshold": weight,  # with no candidate up to here, there is no cross-talk
            "sweep_threshold": weight,  # the last sweep's detection limit
            "candidates": range(program.shape.table + 1),
            **dict.fromkeys(
                ("explained", "significant", "high_confidence", "dominated", "near_capacity"), 1
            ),
        }
    )


class ThresholdGenerator(wiring.Component):
    """Scales an attempt's residuals by the ratios in a ROM, indexed by its candidate count.

    Parameters:
        program: The stand-alone core's build parameters.

    Ports:
        summary (in): The attempt's statistics.
        negligible_count (in): The candidates to exclude from that count.
        max_weight (in): The largest magnitude of a weight.
        exponent (in): The frame's scale.
        thresholds (out): The result.

    Latency: 7 cycles from stable inputs.
    Reference: the thresholds in `unbundle.standalone.reference.validate_attempt`.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        super().__init__(
            {
                "summary": In(layouts.make_summary_layout(program.shape)),
                "negligible_count": In(range(program.max_terms + 1)),
                "max_weight": In(program.shape.weight_bits),
                "exponent": In(range(program.sample_bits)),
                "thresholds": Out(make_thresholds_layout(program)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, program, summary, out = Module(), self._program, self.summary, self.thresholds
        bits = program.shape.weight_bits
        residual = summary.final_residual
        swept = summary.swept_residual
        ratios = self._look_up_ratios(m, out.candidates)

        def saturate_weight(value: Any) -> Any:
            return Mux(value[bits:].any(), (1 << bits) - 1, value[:bits])

        def scale_value(value: Any, factor: Any, shift: int, name: str) -> Any:
            return add_register(m, (value * factor)[shift:], name)

        noise = residual if program.refits else summary.initial_residual
        detection = saturate_weight(
            scale_value(noise, ratios.detection, DETECTION_SHIFT, "detection")
        )
        low_weight = scale_value(
            self.max_weight, program.low_weight_ratio, FRACTION_SHIFT, "low_weight"
        )
        floor = low_weight
        if not program.drops_low_weights:
            rounding = add_register(m, (1 << bits - 1) >> self.exponent, "rounding")
            floor = add_register(m, select_min(low_weight, rounding), "floor")
        error_bound = add_register(
            m,
            select_min(low_weight, saturate_weight(residual.shift_left(program.error_bound_shift))),
            "error_bound",
        )
        dominant_weight = add_register(m, swept - swept[DOMINANT_TERM_SHIFT:], "dominant_weight")
        sweep_limit = scale_value(swept, ratios.detection, DETECTION_SHIFT, "sweep_limit")
        gap_limit = residual.shift_left(program.error_bound_shift - 1)
        initial = summary.initial_residual
        significance = scale_value(initial, ratios.significance, FRACTION_SHIFT, "significance")
        confidence = scale_value(initial, ratios.high_confidence, FRACTION_SHIFT, "confidence")
        m.d.sync += [
            out.candidates.eq(summary.candidates - self.negligible_count),
            out.keep_threshold.eq(select_max(detection, floor)),
            out.suspect_threshold.eq(select_max(out.keep_threshold, error_bound)),
            out.intermodulation_threshold.eq(self.max_weight[INTERMODULATION_SHIFT:]),
            out.gap_threshold.eq(Mux(ratios.tests_crosstalk, saturate_weight(gap_limit), 0)),
            out.sweep_threshold.eq(saturate_weight(sweep_limit)),
            out.explained.eq(residual <= MAX_EXACT_RESIDUAL),
            out.significant.eq(residual < significance),
            out.high_confidence.eq(residual < confidence),
            out.dominated.eq(summary.max_weight_change >= dominant_weight),
            out.near_capacity.eq(ratios.near_capacity),
        ]
        return m

    def _look_up_ratios(self, m: Module, candidates: Any) -> Any:
        ratio_table = self._program.thresholds
        columns = zip(Thresholds._fields, zip(*ratio_table, strict=True), strict=True)
        layout = data.StructLayout({name: max(1, *column).bit_length() for name, column in columns})
        m.submodules.ratio_table = table = memory.Memory(
            shape=layout, depth=len(ratio_table), init=[ratios._asdict() for ratios in ratio_table]
        )
        read = table.read_port()
        m.d.sync += read.addr.eq(select_min(candidates, len(ratio_table) - 1))
        return add_register(m, read.data, "ratios")


def select_min(a: Any, b: Any) -> Any:
    return Mux(a < b, a, b)


def select_max(a: Any, b: Any) -> Any:
    return Mux(a > b, a, b)
