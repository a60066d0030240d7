"""A ULPI PHY around the compiled gateware. One cycle is one byte time of a high-speed bus."""

import ctypes
import weakref
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path

from amaranth import Module, Mux
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from unbundle_hw.link.ulpi import FROM_PHY, TO_PHY
from unbundle_hw.link.usb import USB_HZ, UsbSerial
from unbundle_hw.tools import to_rtlil
from unbundle_sim.compiler import Compiled, compile_library

SYNC_CYCLES = 4
GAP_CYCLES = 12
"""The end of a packet, and the 88 bit times that a host leaves before the next."""
STUFFING_INTERVAL = 64
"""A pause every so many bytes stands for bit stuffing; random data needs one in 126."""
TRANSMIT, WRITE_REGISTER = 1, 2
STP = 1 << 8
VBUS_VALID, RX_ACTIVE = 0b1100, 0b1_0000


class LineState(IntEnum):
    SE0 = 0
    J = 1
    K = 2


class UsbBoard(wiring.Component):
    """`top` behind the USB port and the registers at its pads, as on a board."""

    from_phy: data.View
    to_phy: data.View

    def __init__(self, top: wiring.Component) -> None:
        self._top = top
        super().__init__({"from_phy": In(FROM_PHY), "to_phy": Out(TO_PHY)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.top = self._top
        m.submodules.serial = serial = UsbSerial()
        wiring.connect(m, serial.rx, self._top.rx)
        wiring.connect(m, self._top.tx, serial.tx)
        selected = serial.to_phy[self.from_phy.nxt]
        m.d.usb += [
            serial.from_phy.eq(self.from_phy),
            self.to_phy.eq(Mux(self.from_phy.dir, 0, selected)),
        ]
        return m


def compile_usb_board(top: wiring.Component) -> Compiled:
    design = to_rtlil(UsbBoard(top), "top")
    return compile_library(design, Path(__file__).with_name("ulpi.cpp"))


class Phy:
    """Packets and line states on one side, the pins of a compiled `UsbBoard` on the other."""

    def __init__(self, compiled: Compiled, core_hz: float) -> None:
        code = ctypes.CDLL(str(compiled.library))
        code.create.restype = ctypes.c_void_p
        code.cycle.argtypes = [
            *(ctypes.c_void_p, ctypes.c_double),
            *(ctypes.c_bool, ctypes.c_bool, ctypes.c_uint8),
        ]
        self._code, self._bench = code, ctypes.c_void_p(code.create(compiled.memory_image))
        weakref.finalize(self, code.destroy, self._bench)
        self._ratio = core_hz / USB_HZ
        self.cycles = 0
        self.registers: dict[int, int] = {}
        self.should_interrupt: Callable[[str], bool] = lambda part: False
        """Whether to interrupt the link at this "command", "register" byte or "packet" byte."""
        self.waited = 0
        """Cycles before the latest packet's command."""
        self._line = LineState.SE0

    def set_line(self, state: LineState) -> None:
        self._line = state
        self._run_cycle(1, 0)
        self._run_cycle(1, 0, VBUS_VALID | state)
        self._run_cycle(0, 0)

    def send(self, packet: bytes) -> None:
        """Deliver a packet from the host."""
        self.listen(GAP_CYCLES)
        receiving = VBUS_VALID | RX_ACTIVE | LineState.J
        self._run_cycle(1, 1)
        for _ in range(SYNC_CYCLES):
            self._run_cycle(1, 0, receiving)
        for count, byte in enumerate(packet, 1):
            self._run_cycle(1, 1, byte)
            if count % STUFFING_INTERVAL == 0:
                self._run_cycle(1, 0, receiving)
        self._run_cycle(1, 0, VBUS_VALID | LineState.SE0)
        self._run_cycle(0, 0)

    def listen(self, cycles: int) -> bytes | None:
        """The first packet that the device starts within so many cycles. A chirp is zeros."""
        start_cycle = self.cycles
        while self.cycles < start_cycle + cycles:
            kind, argument = divmod(self._run_cycle(0, 0) & 0xFF, 64)
            if kind and self._maybe_interrupt("command"):
                continue
            if kind == TRANSMIT:
                self.waited = self.cycles - start_cycle
                return self._receive_packet(argument)
            if kind == WRITE_REGISTER:
                self._receive_register(argument)
        return None

    def _maybe_interrupt(self, part: str) -> bool:
        if interrupted := self.should_interrupt(part):
            self.set_line(self._line)
        return interrupted

    def _receive_register(self, address: int) -> None:
        for _ in ("the command", "the value"):
            value = self._run_cycle(0, 1)
            if self._maybe_interrupt("register"):
                return
        if self._run_cycle(0, 0) & STP:
            self.registers[address] = value

    def _receive_packet(self, pid: int) -> bytes | None:
        packet = bytearray([pid | (pid ^ 15) << 4 if pid else 0])
        self._run_cycle(0, 1)
        start_cycle = self.cycles
        while True:
            elapsed = self.cycles - start_cycle - SYNC_CYCLES
            accepting = elapsed >= 0 and elapsed % (STUFFING_INTERVAL + 1) != STUFFING_INTERVAL
            sampled = self._run_cycle(0, accepting)
            if sampled & STP:
                # A handshake ends at the pins before its SYNC has ended on the wire.
                self.listen(-elapsed)
                return bytes(packet)
            if accepting:
                packet.append(sampled)
            if self._maybe_interrupt("packet"):
                return None

    def _run_cycle(self, direction: int, nxt: int, byte: int = 0) -> int:
        self.cycles += 1
        return self._code.cycle(self._bench, self._ratio, direction, nxt, byte)
