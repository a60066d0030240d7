"""Collects the statistics that validation needs and a reply omits."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape
from unbundle_hw.layouts import make_statistics_signature
from unbundle_hw.pipeline import add_register, delay_signal
from unbundle_hw.standalone import layouts


class StatisticsMonitor(wiring.Component):
    """Summarises one search of the packet core.

    The first and last means of a search are its initial and final mean absolute residuals.

    Parameters:
        shape: The core's build parameters.

    Ports:
        start (in): Marks the start of a search.
        statistics (in): From the packet core.
        summary (out): The summary so far.

    Latency: 2 cycles from a mean, and 3 from a weight change.
    Reference: the fields of `unbundle.standalone.reference.SearchSummary`.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__(
            {
                "start": In(1),
                "statistics": In(make_statistics_signature(shape)),
                "summary": Out(layouts.make_summary_layout(shape)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, statistics, summary = Module(), self.statistics, self.summary
        mean = add_register(m, statistics.mean, "mean")
        delta = add_register(m, abs(add_register(m, statistics.delta, "signed_delta")), "delta")
        delta_ready = delay_signal(m, statistics.delta_valid, 2, "delta_ready", strobe=True)
        first_mean = Signal()
        with m.If(delay_signal(m, statistics.mean_valid, 1, "measured", strobe=True)):
            m.d.sync += [
                summary.final_residual.eq(mean),
                summary.candidates.eq(statistics.candidate_count),
            ]
            with m.If(first_mean):
                m.d.sync += [summary.initial_residual.eq(mean), first_mean.eq(0)]
        with m.If(self.start):
            m.d.sync += first_mean.eq(1)
        with m.If(add_register(m, statistics.proposing, "sweeping")):
            m.d.sync += [
                summary.swept_residual.eq(summary.final_residual),
                summary.max_weight_change.eq(0),
            ]
        with m.Elif(delta_ready & (delta > summary.max_weight_change)):
            m.d.sync += summary.max_weight_change.eq(delta)
        return m
