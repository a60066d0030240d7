"""A core as IP: Verilog with AXI4-Stream ports, and the files that go with it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from amaranth.lib import wiring

from unbundle.spec import packets, settings, standalone
from unbundle.spec.arrays import Books
from unbundle.spec.beats import Burst, Traffic
from unbundle.spec.shape import MAX_PLANES, UNIT, Shape, ceil_div, get_factor_order
from unbundle.spec.standalone import Program
from unbundle.support.storage import replace_atomically
from unbundle_hw.axi import Axi
from unbundle_hw.guard import GuardedCore
from unbundle_hw.standalone.core import StandaloneCore
from unbundle_hw.tools import to_verilog

LINT_WAIVERS = {
    "WIDTH": "Yosys leaves it to Verilog's own rules to extend and cut operands",
    "CASEOVERLAP": "Yosys writes a one-hot multiplexer as a `casez` with a `?` in each other bit",
    "UNUSEDSIGNAL": "blocks share whole records, and every name is kept for the waveforms",
    "DECLFILENAME": "all the modules are in one file",
}
Labels = Sequence[Sequence[str] | None]
Export = dict[str, str]
"""The text of each file, by its name. The Verilog of the core comes first."""


class AxiCore(Axi):
    """`GuardedCore` with AXI4-Stream ports, all of whose outputs are registered.

    Parameters:
        shape: The core's build parameters.
        arrays: A bipolar (M, D) codebook for each factor.

    Ports:
        aclk (in): The only clock.
        aresetn (in): Synchronous reset, active low. A setup packet must follow.
        s_axis_tdata, s_axis_tvalid, s_axis_tlast (in): Packet words.
        s_axis_tready (out): Low while a query is being decoded.
        m_axis_tdata, m_axis_tvalid, m_axis_tlast (out): Reply words.
        m_axis_tready (in): May stay low for any time.

    Latency: that of `GuardedCore`.
    Reference: `unbundle.model.reference.packets.compute_reply`.
    """

    def __init__(self, shape: Shape, arrays: Books) -> None:
        super().__init__(GuardedCore(shape, arrays))


def export_packet_core(
    name: str, shape: Shape, arrays: Books, names: Sequence[str], labels: Labels, test: Traffic
) -> Export:
    context = {
        "order": get_factor_order(shape.sizes),
        "unit": UNIT,
        "max_planes": MAX_PLANES,
        "packets": packets,
        "setup_fields": list(locate_fields(settings.SETUP_FIELDS)),
        "round_fields": list(locate_fields(settings.ROUND_FIELDS)),
    }
    common = {"name": name, "shape": shape, "names": names, "labels": labels}
    return _render_export("packets", AxiCore(shape, arrays), test, common | context)


def export_standalone_core(
    name: str, program: Program, arrays: Books, names: Sequence[str], labels: Labels, test: Traffic
) -> Export:
    common = {"name": name, "shape": program.shape, "names": names, "labels": labels}
    context = {"program": program, "spec": standalone}
    return _render_export(
        "standalone", Axi(StandaloneCore(program, arrays)), test, common | context
    )


def _render_export(
    kind: str, core: wiring.Component, test: Traffic, context: dict[str, Any]
) -> Export:
    name, in_bits, out_bits = context["name"], len(core.s_axis_tdata), len(core.m_axis_tdata)
    context = context | {
        "in_bits": in_bits,
        "out_bits": out_bits,
        "request_beats": sum(map(len, test.requests)),
        "reply_beats": sum(map(len, test.replies)),
        "cycles": test.cycles,
        "waivers": LINT_WAIVERS,
    }
    return {
        f"{name}.v": render_template(
            "core.v", context | {"verilog": _generate_verilog(core, name)}
        ),
        f"{name}.md": render_template(f"{kind}.md", context),
        f"{name}.h": render_template(f"{kind}.h", context),
        f"{name}.core": render_template("fusesoc.core", context),
        f"{name}_tb.v": render_template("testbench.v", context),
        f"{name}_requests.hex": format_hex(test.requests, in_bits),
        f"{name}_replies.hex": format_hex(test.replies, out_bits),
    }


def _generate_verilog(core: wiring.Component, name: str) -> str:
    """Registers get their initial values in `initial` statements, as Verilator's lint prefers."""
    declaration = r"(?m)^( *)(reg (?:signed )?(?:\[\S+\] )?(\S+ ?)) = (\d+'s?h\w+);$"
    return re.sub(declaration, r"\1\2;\n\1initial \3 = \4;", to_verilog(core, name))


def write_export(directory: Path, files: Export) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for file, text in files.items():
        with replace_atomically(directory / file) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")


class Field(NamedTuple):
    name: str
    low: int
    width: int

    @property
    def bits(self) -> str:
        return f"{self.low + self.width - 1}:{self.low}" if self.width > 1 else str(self.low)


def locate_fields(widths: Mapping[str, int]) -> Iterator[Field]:
    low = 0
    for name, width in widths.items():
        yield Field(name, low, width)
        low += width


def format_hex(bursts: Sequence[Burst], bits: int) -> str:
    """For `$readmemh`: a beat a line, with `tlast` in a digit above it."""
    return "".join(
        f"{position == len(burst):d}_{beat:0{ceil_div(bits, 4)}x}\n"
        for burst in bursts
        for position, beat in enumerate(burst, 1)
    )


def format_c_string(text: str) -> str:
    """A literal of the text's UTF-8, in which nothing is a quote, an escape or a trigraph."""
    plain = set(range(0x20, 0x7F)) - set(b'"\\?')
    escaped = (chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(escaped)}"'


def render_template(template: str, context: dict[str, Any]) -> str:
    directory = resources.files("unbundle_hw") / "templates"
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (directory / f"{name}.j2").read_text("utf-8")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["c_string"] = format_c_string
    return environment.get_template(template).render(context)
