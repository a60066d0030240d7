"""The gain and the DC offset of a frame."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import MAX_PLANES, count_index_bits
from unbundle.spec.standalone import FRACTION_SHIFT, MIN_AMPLITUDE_SHIFT, Program
from unbundle_hw.pipeline import add_register, add_wire, delay_signal
from unbundle_hw.standalone import layouts


class Scaler(wiring.Component):
    """Accumulates a frame's statistics, and derives its scale.

    Parameters:
        program: The stand-alone core's build parameters.

    Ports:
        sample, valid (in): The frame's samples.
        clear (in): Resets the statistics.
        scale (out): The scale of the samples since `clear`.

    Latency: `SCALE_LATENCY` cycles from the last sample.
    Reference: `unbundle.standalone.reference.scale_frame`.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        super().__init__(
            {
                "sample": In(signed(program.sample_bits)),
                "valid": In(1),
                "clear": In(1),
                "scale": Out(layouts.make_scale_layout(program)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, program, bits = Module(), self._program, self._program.sample_bits
        sample = add_register(m, self.sample, "input_sample")
        folded = add_wire(m, Mux(sample[-1], ~sample, sample)[:-1], "folded")
        total = Signal(signed(bits + count_index_bits(program.shape.dim)))
        magnitudes = Signal(len(total))
        peak = Signal(bits - 1)
        lowest = Signal(signed(bits), init=(1 << bits - 1) - 1)
        highest = Signal(signed(bits), init=-1 << bits - 1)
        parities = Signal(2)
        with m.If(delay_signal(m, self.valid, 1, "valid", strobe=True)):
            m.d.sync += [
                total.eq(total + sample),
                magnitudes.eq(magnitudes + folded + sample[-1]),
                peak.eq(peak | folded),
                parities.eq(parities | 1 << sample[0]),
                lowest.eq(Mux(sample < lowest, sample, lowest)),
                highest.eq(Mux(sample > highest, sample, highest)),
            ]
        with m.If(self.clear):
            accumulators = total, magnitudes, peak, lowest, highest, parities
            m.d.sync += [accumulator.eq(accumulator.init) for accumulator in accumulators]

        # The inputs are stable until the next frame, so the stages need no matching delays.
        offset_limit = add_register(
            m, (magnitudes * program.offset_threshold)[FRACTION_SHIFT:], "offset_limit"
        )
        has_offset = add_register(
            m, add_register(m, abs(total), "abs_total") > offset_limit, "has_offset"
        )
        halves = add_register(
            m, (total * program.reciprocal).shift_right(program.mean_shift - 1), "mean"
        )
        centre = add_register(
            m, Mux(has_offset, (halves + 1)[1 : bits + 1], 0).as_signed(), "centre"
        )
        half_range = add_register(m, (highest - lowest)[1:bits], "half_range")
        amplitude = add_register(
            m, Mux(has_offset, half_range, peak) | peak[MIN_AMPLITUDE_SHIFT:] | 1, "amplitude"
        )
        exponent = add_register(m, compute_bit_length(amplitude), "exponent")
        sign_plane = add_register(m, compute_bit_length(peak), "sign_plane")
        dropped: Any = Const(0)
        if bits > MAX_PLANES:
            surplus = Mux(sign_plane < MAX_PLANES, 0, sign_plane + 1 - MAX_PLANES)
            dropped = add_register(m, surplus[: len(sign_plane)], "dropped")
        top = add_register(m, (sign_plane - dropped)[: count_index_bits(MAX_PLANES)], "top")
        lowest_level = add_register(
            m, ((-1 << top) - (centre >> dropped))[: bits + 1], "lowest_level"
        )
        shift = add_register(m, (program.shape.weight_bits + dropped - exponent)[:4], "shift")
        m.d.comb += [
            self.scale.first_plane.eq(dropped),
            self.scale.sign_plane.eq(sign_plane),
            self.scale.planes.eq(top + 1),
            self.scale.spacing.eq(1 << shift),
            self.scale.offset.eq(lowest_level.as_signed() << shift),
            self.scale.exponent.eq(exponent),
            self.scale.uniform_parity.eq(~parities.all()),
        ]
        return m


def compute_bit_length(value: Any) -> Any:
    length: Any = Const(0)
    for position, bit in enumerate(value, 1):
        length = Mux(bit, position, length)
    return length
