"""Decides an attempt's status, and whether another attempt follows."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.standalone import (
    DECISION_LATENCY,
    PASS_LATENCY,
    THRESHOLD_SETUP_LATENCY,
    Acceptance,
    FrameStatus,
    Program,
)
from unbundle_hw.layouts import extract_index
from unbundle_hw.pipeline import add_register, add_wire, delay_signal
from unbundle_hw.standalone import result_buffer, threshold_generator


class Validator(wiring.Component):
    """Passes over the candidates: once, and once more for each cross-talk suspect.

    If the suspects are cross-talk, a last pass counts the terms without them.

    Parameters:
        program: The stand-alone core's build parameters.

    Ports:
        start (in): Starts the validation.
        attempt (in): The index of the attempt.
        thresholds (in): From the threshold generator.
        rewind (out): Starts a pass of the result buffer.
        view (in): The result buffer's output.
        done (out): Strobe for the outputs below.
        keep_threshold (out): Candidates above this weight are terms.
        status (out): A `FrameStatus`.
        final (out): No further attempt is needed.
        next_attempt (out): The attempt to run otherwise.

    Latency: `THRESHOLD_SETUP_LATENCY + DECISION_LATENCY` cycles, plus `PASS_LATENCY` and one per
        candidate for each pass.
    Reference: `unbundle.standalone.reference.validate_attempt`.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        attempts = range(len(program.attempts))
        super().__init__(
            {
                "start": In(1),
                "attempt": In(attempts),
                "thresholds": In(threshold_generator.make_thresholds_layout(program)),
                "rewind": Out(1),
                "view": In(result_buffer.make_view_layout(program)),
                "done": Out(1),
                "keep_threshold": Out(program.shape.weight_bits),
                "status": Out(2),
                "final": Out(1),
                "next_attempt": Out(attempts),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, program, thresholds, entry = Module(), self._program, self.thresholds, self.view.entry
        count = range(program.max_terms + 1)
        kept_count = Signal(count)
        suspect_count = Signal(count)
        examined_count = Signal(count)
        intermodulation_count = Signal(count)
        busy = Signal()
        suspects_rejected = Signal()
        is_intermodulation = Signal()
        has_low_snr = Signal()
        has_no_gap = Signal()
        suspect = Signal(program.shape.key_bits, reset_less=True)
        next_suspect = Signal.like(entry, reset_less=True)
        m.d.sync += self.keep_threshold.eq(
            Mux(suspects_rejected, thresholds.suspect_threshold, thresholds.keep_threshold)
        )

        valid = delay_signal(m, self.view.valid & busy, 1, "valid", strobe=True)
        ended = delay_signal(m, self.view.end & busy, 1, "ended", strobe=True)
        compared = add_register(m, entry, "compared")
        above_threshold = add_register(m, entry.weight > self.keep_threshold, "above_threshold")
        above_suspect = add_register(
            m, entry.weight > thresholds.suspect_threshold, "above_suspect"
        )
        snr_threshold = add_register(
            m, thresholds.sweep_threshold + thresholds.sweep_threshold[1:], "snr_threshold"
        )
        low_snr = add_register(m, entry.weight <= snr_threshold, "low_snr")
        neighbour = add_register(m, self._are_neighbours(entry.key, suspect), "neighbour")
        in_gap = add_register(m, entry.weight <= thresholds.gap_threshold, "in_gap")
        with m.If(valid & in_gap):
            m.d.sync += has_no_gap.eq(1)
        with m.If(valid & above_threshold):
            m.d.sync += [kept_count.eq(kept_count + 1), has_low_snr.eq(has_low_snr | low_snr)]
            with m.If(above_suspect):
                m.d.sync += is_intermodulation.eq(is_intermodulation | neighbour)
            with m.Else():
                m.d.sync += suspect_count.eq(suspect_count + 1)
                with m.If(suspect_count == examined_count):
                    m.d.sync += next_suspect.eq(compared)
        with m.If(ended & is_intermodulation & (examined_count != 0)):
            m.d.sync += intermodulation_count.eq(intermodulation_count + 1)

        more_suspects = add_register(m, examined_count < suspect_count, "more_suspects")
        mostly_intermodulation = (
            intermodulation_count.shift_left(1) >= suspect_count + program.intermodulation_margin
        )
        cross_talk = add_register(
            m, (suspect_count != 0) & mostly_intermodulation & has_no_gap, "cross_talk"
        )
        deciding = delay_signal(m, ended, PASS_LATENCY - 4, "deciding", strobe=True)
        first_pass = delay_signal(m, self.start, THRESHOLD_SETUP_LATENCY, "first_pass", strobe=True)
        finishing = add_wire(m, deciding & ~more_suspects & ~cross_talk, "finishing")
        m.d.comb += [
            self.rewind.eq(first_pass | deciding & ~finishing),
            self.done.eq(delay_signal(m, finishing, DECISION_LATENCY - 1, "finished", strobe=True)),
        ]
        with m.If(self.rewind):
            m.d.sync += [Cat(kept_count, suspect_count, has_low_snr, has_no_gap).eq(0), busy.eq(1)]
            m.d.sync += [
                suspect.eq(next_suspect.key),
                is_intermodulation.eq(next_suspect.weight <= thresholds.intermodulation_threshold),
            ]
        with m.If(deciding):
            m.d.sync += [
                examined_count.eq(examined_count + 1),
                suspects_rejected.eq(suspects_rejected | ~more_suspects & cross_talk),
            ]
        with m.If(self.done):
            m.d.sync += Cat(examined_count, intermodulation_count, suspects_rejected, busy).eq(0)
        self._decide_status(m, kept_count, has_low_snr)
        return m

    def _are_neighbours(self, a: Any, b: Any) -> Any:
        shape = self._program.shape
        shared = sum(
            extract_index(shape, a, f) == extract_index(shape, b, f) for f in range(shape.factors)
        )
        return shared >= (shape.factors + 1) // 2

    def _decide_status(self, m: Module, kept_count: Any, has_low_snr: Any) -> None:
        program, thresholds = self._program, self.thresholds
        significant = add_register(m, thresholds.significant & (kept_count != 0), "significant")
        exact = add_register(
            m, thresholds.explained & (kept_count == thresholds.candidates), "exact"
        )
        has_min_terms = add_register(m, kept_count >= program.min_terms, "has_min_terms")
        complete = (
            (thresholds.sweep_threshold[1:] <= self.keep_threshold)
            & ~has_low_snr
            & ~thresholds.dominated
        )
        criteria = {
            Acceptance.EXACT_ONLY: 0,
            Acceptance.COMPLETE: add_register(m, complete, "complete"),
            Acceptance.HIGH_CONFIDENCE: thresholds.high_confidence,
        }

        def select_by_attempt(values: Any) -> Any:
            return Array(values)[self.attempt]

        last = select_by_attempt(each.next_index is None for each in program.attempts)
        sufficient = (
            significant
            & has_min_terms
            & select_by_attempt(criteria[each.acceptance] for each in program.attempts)
        )
        inexact = Mux(significant, FrameStatus.APPROXIMATE.value, FrameStatus.UNRELIABLE.value)
        m.d.sync += [
            self.status.eq(Mux(exact, FrameStatus.EXACT.value, inexact)),
            self.final.eq(thresholds.explained | sufficient | last),
            self.next_attempt.eq(
                select_by_attempt(
                    Mux(
                        thresholds.near_capacity,
                        each.next_index_near_capacity or 0,
                        each.next_index or 0,
                    )
                    for each in program.attempts
                )
            ),
        ]
