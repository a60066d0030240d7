"""The UART on a board's oscillator, and the crossings to a core on another clock."""

import random

import pytest
from amaranth import ClockDomain, Module
from amaranth.lib import fifo, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from unbundle.spec.frames import BAUD
from unbundle_boards.design import UartBridge
from unbundle_hw.streams import FRAME_BYTE


class Loopback(wiring.Component):
    rx: In(stream.Signature(8))
    tx: Out(stream.Signature(FRAME_BYTE))

    def elaborate(self, platform):
        m = Module()
        m.submodules.queue = queue = fifo.SyncFIFO(width=8, depth=8)
        wiring.connect(m, wiring.flipped(self.rx), queue.w_stream)
        m.d.comb += [
            self.tx.payload.data.eq(queue.r_data),
            self.tx.valid.eq(queue.r_rdy),
            queue.r_en.eq(self.tx.ready),
        ]
        return m


@pytest.mark.parametrize(
    ("link_mhz", "core_mhz", "host_error"),
    [(12, 16.9, 0.02), (12, 36, -0.02), (25, 97.3, 0.02), (100, 8.1, -0.02)],
)
def test_gapless_bytes_come_back_without_gaps(link_mhz, core_mhz, host_error):
    m = Module()
    m.domains.link = ClockDomain()
    m.submodules.bridge = bridge = UartBridge(Loopback(), link_mhz * 1e6, BAUD)
    sent, received, stop_bits = random.Random(0).randbytes(24), bytearray(), []
    bit = 1 / BAUD

    async def send(ctx):
        for byte in sent:
            for level in (0, *(byte >> i & 1 for i in range(8)), 1):
                ctx.set(bridge.rx_pin, level)
                await ctx.delay(bit / (1 + host_error))

    async def receive(ctx):
        while True:
            await ctx.negedge(bridge.tx_pin)
            await ctx.delay(bit / 2)
            byte = 0
            for i in range(9):
                await ctx.delay(bit)
                byte |= ctx.get(bridge.tx_pin) << i
            stop_bits.append(byte >> 8)
            received.append(byte & 255)

    simulator = Simulator(m)
    simulator.add_clock(1e-6 / core_mhz)
    simulator.add_clock(1e-6 / link_mhz, domain="link")
    simulator.add_testbench(send)
    simulator.add_testbench(receive, background=True)
    simulator.run_until(10 * bit * (len(sent) + 2.5))
    assert received == sent
    assert all(stop_bits)
