"""The sparse activation of one lane."""

from typing import Any

from amaranth import Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape
from unbundle.spec.timing import THRESHOLD_LATENCY
from unbundle_hw.datapath.lfsr import NOISE
from unbundle_hw.layouts import count_activation_bits, make_threshold_shape
from unbundle_hw.pipeline import add_register, delay_signal, is_greater


class ThresholdUnit(wiring.Component):
    """Adds noise to one lane's similarity, and compares it with a threshold.

    Parameters:
        shape: The core's build parameters.

    Ports:
        distance (in): The lane's Hamming distance.
        noise (in): Its noise sample.
        live (in): The lane has a valid row and probe; one cycle before `active`.
        threshold (in): Sampled with `live`.
        activation (out): The similarity plus noise.
        active (out): `activation` is above `threshold`.

    Latency: `THRESHOLD_LATENCY` cycles.
    Reference: `unbundle.model.reference.scan.apply_threshold`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "distance": In(range(shape.dim + 1)),
                "noise": In(NOISE),
                "live": In(1),
                "threshold": In(make_threshold_shape(shape)),
                "activation": Out(signed(count_activation_bits(shape) + 1)),
                "active": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # As one sum of three, Yosys would give the constant a row of full adders.
        bias = Signal(signed(count_activation_bits(self._shape) + 1), attrs={"keep": 1})
        m.d.comb += bias.eq(self._shape.dim + self.noise)
        noisy = bias - self.distance.shift_left(1)
        noisy = delay_signal(
            m, noisy[: len(self.activation)].as_signed(), THRESHOLD_LATENCY - 1, "noisy"
        )
        m.d.sync += self.active.eq(self.live & is_greater(noisy, self.threshold))
        m.d.comb += self.activation.eq(add_register(m, noisy, "compared"))
        return m
