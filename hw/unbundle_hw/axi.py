"""AXI4-Stream ports."""

from typing import Any

from amaranth import ClockDomain, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


class Axi(wiring.Component):
    """Renames the clock, the reset and the streams `i` and `o` of a core to AXI4-Stream ports.

    Parameters:
        core: A component whose streams have the payload fields `data` and `last`.

    Ports:
        aclk (in): The clock of `core`.
        aresetn (in): Synchronous reset, active low.
        s_axis_tdata, s_axis_tvalid, s_axis_tlast (in): To `core.i`.
        s_axis_tready (out): From `core.i`.
        m_axis_tdata, m_axis_tvalid, m_axis_tlast (out): From `core.o`.
        m_axis_tready (in): To `core.o`.

    Latency: that of `core`.
    Reference: none; it only connects ports.
    """

    def __init__(self, core: wiring.Component) -> None:
        self._core = core
        super().__init__(
            {
                "aclk": In(1),
                "aresetn": In(1),
                "s_axis_tdata": In(len(core.i.payload.data)),
                "s_axis_tvalid": In(1),
                "s_axis_tready": Out(1),
                "s_axis_tlast": In(1),
                "m_axis_tdata": Out(len(core.o.payload.data)),
                "m_axis_tvalid": Out(1),
                "m_axis_tready": In(1),
                "m_axis_tlast": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = domain = ClockDomain()
        m.submodules.core = core = self._core
        m.d.comb += [
            domain.clk.eq(self.aclk),
            domain.rst.eq(~self.aresetn),
            core.i.payload.data.eq(self.s_axis_tdata),
            core.i.payload.last.eq(self.s_axis_tlast),
            core.i.valid.eq(self.s_axis_tvalid),
            self.s_axis_tready.eq(core.i.ready),
            self.m_axis_tdata.eq(core.o.payload.data),
            self.m_axis_tlast.eq(core.o.payload.last),
            self.m_axis_tvalid.eq(core.o.valid),
            core.o.ready.eq(self.m_axis_tready),
        ]
        return m
