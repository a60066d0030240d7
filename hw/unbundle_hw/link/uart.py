"""A UART: eight data bits, no parity, one stop bit, no flow control."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from unbundle.spec.errors import UnbundleError
from unbundle.spec.frames import BAUD
from unbundle.spec.shape import count_index_bits
from unbundle_hw.streams import FRAME_BYTE, make_always_ready_signature

MIN_CYCLES_PER_BIT = 8
MIN_WHOLE_CYCLES_PER_BIT = 4


class Uart(wiring.Component):
    """Converts between pins and byte streams.

    Parameters:
        clock_hz: The frequency of `sync`.
        baud: The bit rate. The error is within 0.2%, whether or not it divides the clock.

    Ports:
        rx_pin (in): The asynchronous input.
        tx_pin (out): The output.
        rx (out): Received bytes. One without its stop bit is dropped.
        tx (in): Bytes to send, without gaps. `last` is ignored.

    Latency: 10 bit times per byte. `rx` is valid in the middle of the stop bit.
    Reference: none; its bench uses cocotbext-uart.
    """

    def __init__(self, clock_hz: float, baud: float = BAUD) -> None:
        cycles = clock_hz / baud if baud > 0 else 0
        if cycles < (MIN_CYCLES_PER_BIT if cycles % 1 else MIN_WHOLE_CYCLES_PER_BIT):
            raise UnbundleError(
                f"a clock of {clock_hz / 1e6:g} MHz cannot carry {baud:,.0f} baud; "
                f"use at most {clock_hz // MIN_CYCLES_PER_BIT:,.0f}"
            )
        self._phase_bits = count_index_bits(round(cycles)) + 8
        self._step = round(2**self._phase_bits / cycles)
        super().__init__(
            {
                "rx_pin": In(1, init=1),
                "tx_pin": Out(1, init=1),
                "rx": Out(make_always_ready_signature(8)),
                "tx": In(stream.Signature(FRAME_BYTE)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._add_receiver(m)
        self._add_transmitter(m)
        return m

    def _add_bit_clock(self, m: Module, name: str, running: Value, start: int) -> Value:
        """A pulse per bit: the carry of a phase accumulator, held at `start` unless `running`."""
        phase = Signal(self._phase_bits + 1, name=name)
        # Not a set or reset of the register: a mix of the two cuts an iCE40's carry chain up.
        m.d.sync += phase.eq(Mux(running, phase[:-1], 0) + Mux(running, self._step, start))
        return phase[-1]

    def _add_receiver(self, m: Module) -> None:
        line = Signal(init=1)
        previous_line = Signal()
        receiving = Signal()
        bit = Signal(range(10))
        m.submodules.synchronizer = FFSynchronizer(self.rx_pin, line, init=1)
        # Half a bit, less the cycles that it takes to see the edge, puts each sample mid-bit.
        start = 2 ** (self._phase_bits - 1) + 2 * self._step
        sample = self._add_bit_clock(m, "rx_phase", receiving, start)

        m.d.sync += [previous_line.eq(line), self.rx.valid.eq(0)]
        with m.If(~receiving):
            m.d.sync += [receiving.eq(previous_line & ~line), bit.eq(0)]
        with m.Elif(sample):
            m.d.sync += bit.eq(bit + 1)
            # Rearming in the middle of the stop bit tolerates a faster sender.
            with m.If(bit == 9):
                m.d.sync += [receiving.eq(0), self.rx.valid.eq(line)]
            with m.Elif((bit == 0) & line):
                m.d.sync += receiving.eq(0)
            with m.Else():
                m.d.sync += self.rx.payload.eq(Cat(self.rx.payload[1:], line))

    def _add_transmitter(self, m: Module) -> None:
        # The data, then the stop bit, which also marks the end: zeros follow it.
        shift_register = Signal(9)
        tick = self._add_bit_clock(m, "tx_phase", Value.cast(1), 0)
        m.d.comb += self.tx.ready.eq(tick & (shift_register == 0))
        with m.If(tick & (shift_register != 0)):
            m.d.sync += Cat(self.tx_pin, shift_register).eq(shift_register)
        with m.Elif(tick & self.tx.valid):
            m.d.sync += Cat(self.tx_pin, shift_register).eq(Cat(0, self.tx.payload.data, 1))
