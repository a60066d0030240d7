"""Leap-forward LFSRs, and the noise source."""

from typing import Any

from amaranth import Cat, Module, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.lfsr import NOISE_TAP, SAMPLE_BITS, SEED_TAP, STATE_BITS
from unbundle.spec.settings import SETUP_FIELDS
from unbundle.spec.timing import NOISE_LATENCY
from unbundle_hw.layouts import NOISE_PEAK
from unbundle_hw.pipeline import add_register, add_register_copy, add_wire, delay_signal

NOISE = signed(NOISE_PEAK.bit_length() + 1)


class Lfsr(wiring.Component):
    """A leap-forward LFSR of `STATE_BITS` bits, with a trinomial.

    Parameters:
        tap: The trinomial's middle exponent.
        leap: Bits per cycle.

    Ports:
        seed, load (in): Set the state. `load` has priority over `advance`.
        advance (in): Consumes `bits`.
        bits (out): The next `leap` bits of the sequence.

    Latency: 1 cycle from `load` or `advance`.
    Reference: `unbundle.model.reference.lfsr.generate_bits`.
    """

    def __init__(self, tap: int, leap: int) -> None:
        self._tap = tap
        super().__init__(
            {"seed": In(STATE_BITS), "load": In(1), "advance": In(1), "bits": Out(leap)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        leap, stride = len(self.bits), STATE_BITS - self._tap
        state = Signal(STATE_BITS, reset_less=True)
        sequence = state
        while len(sequence) < leap + STATE_BITS:
            window = sequence[-STATE_BITS:]
            next_bits = add_wire(
                m, window[:stride] ^ window[self._tap :], f"bits_from{len(sequence)}"
            )
            sequence = Cat(sequence, next_bits)
        m.d.comb += self.bits.eq(sequence)
        with m.If(self.load):
            m.d.sync += state.eq(self.seed)
        with m.Elif(self.advance):
            m.d.sync += state.eq(sequence[leap:])
        return m


class NoiseSource(wiring.Component):
    """Near-Gaussian noise for every lane.

    A master LFSR seeds each probe's own LFSR. A codeword's noise thus depends on its index and on
    the order of the updates, and not on its lane.

    Parameters:
        rows, probes: The dimensions of the lane array.
        overlap: Whether probes are loaded during a scan. If not, a seed need not wait for `start`.

    Ports:
        seed (in): The LFSR state for a new query.
        reseed (in): Loads `seed`.
        enable (in): The samples are zero while it is low.
        amplitude (in): The left shift of each sample.
        assign_seed (in): Takes the next seed for a probe, one bit per probe.
        start (in): Loads those seeds into the probes' LFSRs.
        advance (in): Consumes one sample for each lane.
        samples (out): The sample of lane `probe * rows + row`.

    Latency: `NOISE_LATENCY` cycles from `advance`.
    Reference: `unbundle.model.reference.lfsr.generate_noise`.
    """

    def __init__(self, rows: int, probes: int, overlap: bool = True) -> None:
        self._rows, self._probes, self._overlap = rows, probes, overlap
        super().__init__(
            {
                "seed": In(STATE_BITS),
                "reseed": In(1),
                "enable": In(1),
                "amplitude": In(SETUP_FIELDS["noise"]),
                "assign_seed": In(probes),
                "start": In(1),
                "advance": In(1),
                "samples": Out(NOISE).array(rows * probes),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.master = master = Lfsr(SEED_TAP, STATE_BITS)
        m.d.comb += [
            master.seed.eq(self.seed),
            master.load.eq(self.reseed),
            master.advance.eq(self.assign_seed.any() & self.enable),
        ]
        fields = data.ArrayLayout(data.ArrayLayout(SAMPLE_BITS // 4, 4), self._rows)
        for probe in range(self._probes):
            m.submodules[f"probe{probe}"] = lfsr = Lfsr(NOISE_TAP, SAMPLE_BITS * self._rows)
            probe_seed = master.bits
            if self._overlap:
                with m.If(self.assign_seed[probe]):
                    probe_seed = add_register(m, probe_seed, f"probe_seed{probe}")
            m.d.comb += [
                lfsr.seed.eq(probe_seed & self.enable.replicate(STATE_BITS)),
                lfsr.load.eq(self.start if self._overlap else self.assign_seed[probe]),
                lfsr.advance.eq(self.advance),
            ]
            amplitude = add_register_copy(m, self.amplitude, f"amplitude{probe}")
            for row in range(self._rows):
                a, b, c, d = fields(lfsr.bits)[row]
                lane = probe * self._rows + row
                total = add_register(m, (a + b) - (c + d), f"total{lane}")
                scaled = (total << amplitude >> 3)[: NOISE.width]
                sample = delay_signal(m, scaled, NOISE_LATENCY - 1, f"sample{lane}")
                m.d.comb += self.samples[lane].eq(sample)
        return m
