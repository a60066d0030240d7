"""An ECP5's pins to a ULPI PHY, built so that their timing does not depend on the core."""

from typing import Any

from amaranth import Cat, Const, Instance, Module, Signal, Value
from amaranth.lib import data, io, wiring
from amaranth.lib.wiring import In, Out

from unbundle_hw.link.ulpi import FROM_PHY, TO_PHY, ULPI_PORTS
from unbundle_hw.link.usb import USB_HZ

OUTPUT_MUX_INIT = 0x00CA
"""A LUT's table: its input B if C is high and else A, but zero if D is high."""


class UlpiPads(wiring.Component):
    """Drives outputs from the pads' registers, and samples inputs on the falling edge.

    The PHY's hold time is shorter than the clock's delay across the FPGA, so the rising edge would
    race the inputs. That leaves half a cycle for one LUT or one more register. A platform places
    those beside the pins: `ulpi_rows` has each pin's row on the die's right edge, and `ulpi_column`
    the nearest logic column.

    Ports:
        from_phy (out): The pins in the previous cycle.
        to_phy (in): The pins in the next cycle, for each value of `nxt`.
        clock (out): The PHY's clock.
        reset (in): The PHY's reset.

    Latency: 1 cycle in each direction.
    Reference: none; `unbundle_sim.ulpi.UsbBoard` models it.
    """

    clock: Signal
    reset: Signal
    from_phy: data.View
    to_phy: data.View

    def __init__(self) -> None:
        ports = {name: member.flip() for name, member in ULPI_PORTS.items()}
        super().__init__(ports | {"clock": Out(1), "reset": In(1, init=1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pins, pads = platform.request("ulpi", dir="-"), {}
        for name in ("data", "clk", "dir", "nxt", "stp", "rst"):
            port = getattr(pins, name)
            m.submodules[name] = pads[name] = io.Buffer(port.direction, port)
        platform.add_clock_constraint(pins.clk.io, USB_HZ)
        m.d.comb += [
            self.clock.eq(pads["clk"].i),
            pads["rst"].o.eq(self.reset),
            pads["data"].oe.eq(~pads["dir"].i),
        ]

        def make_flip_flop(edge: str, i: Value, o: Value, site: dict[str, str]) -> Instance:
            return Instance(
                "TRELLIS_FF", **site, p_CLKMUX=edge, i_CLK=self.clock, i_LSR=0, i_DI=i, o_Q=o
            )

        sampled = Signal(FROM_PHY)
        inputs = Cat(pads[name].i for name in FROM_PHY.members)
        first_sites, second_sites = (
            get_site_attributes(platform, FROM_PHY, column_offset, "FF0")
            for column_offset in (0, 1)
        )
        for bit in range(FROM_PHY.size):
            sample, held = sampled.as_value()[bit], self.from_phy.as_value()[bit]
            m.submodules[f"sampler{bit}"] = make_flip_flop(
                "INV", inputs[bit], sample, first_sites[bit]
            )
            m.submodules[f"input_register{bit}"] = make_flip_flop(
                "CLK", sample, held, second_sites[bit]
            )

        selected = Signal(TO_PHY.size)
        outputs = Cat(pads[name].o for name in TO_PHY.members)
        for bit, site in enumerate(get_site_attributes(platform, TO_PHY, 0, "K1")):
            m.submodules[f"output_mux{bit}"] = Instance(
                "LUT4",
                **site,
                a_keep=1,
                p_INIT=Const(OUTPUT_MUX_INIT, 16),
                i_A=self.to_phy[0].as_value()[bit],
                i_B=self.to_phy[1].as_value()[bit],
                i_C=sampled.nxt,
                i_D=sampled.dir,
                o_Z=selected[bit],
            )
            m.submodules[f"driver{bit}"] = Instance(
                "OFS1P3DX", i_SCLK=self.clock, i_SP=1, i_CD=0, i_D=selected[bit], o_Q=outputs[bit]
            )
        return m


def get_site_attributes(
    platform: Any, pins: data.StructLayout, column_offset: int, cell: str
) -> list[dict[str, str]]:
    """For each pin, the attribute that places a cell `column_offset` columns from it."""
    if not hasattr(platform, "ulpi_rows"):
        return [{}] * pins.size
    rows = [row for name in pins.members for row in platform.ulpi_rows[name]]
    column = platform.ulpi_column - column_offset
    return [
        {"a_BEL": f"X{column}/Y{row}/SLICE{'ABCD'[rows[:pin].count(row)]}.{cell}"}
        for pin, row in enumerate(rows)
    ]
