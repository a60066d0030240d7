"""The candidate table."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape
from unbundle.spec.timing import REWIND_LATENCY
from unbundle_hw import layouts
from unbundle_hw.pipeline import add_register, delay_signal


def make_command_layout(shape: Shape) -> data.StructLayout:
    """All zeros is a no-op."""
    return data.StructLayout(
        {
            "rewind": 1,  # move to the oldest entry
            "skip": 1,  # move to the next entry
            "pop": 1,  # move to the next entry, and remove the oldest
            "push": 1,
            "entry": layouts.make_entry_layout(shape),
        }
    )


def make_view_layout(shape: Shape) -> data.StructLayout:
    return data.StructLayout(
        {"ready": 1, "entry": layouts.make_entry_layout(shape), "count": range(shape.table + 1)}
    )


def make_client_members(shape: Shape) -> dict[str, Any]:
    """The ports of a block that uses the table."""
    return {
        "table": In(make_view_layout(shape)),
        "command": Out(make_command_layout(shape)),
    }


class Table(wiring.Component):
    """A ring buffer of candidates. A pass pops each entry, and pushes back those that remain.

    Parameters:
        shape: The core's build parameters.

    Ports:
        command (in): The OR of its clients' commands.
        view (out): The current entry, whether it is `ready`, and the entry count.

    Latency: `REWIND_LATENCY` cycles from a rewind to `view.ready`, then one entry per cycle.
    Reference: none; it stores the table that `unbundle.model.reference.table.merge_proposals`
        returns.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {"command": In(make_command_layout(shape)), "view": Out(make_view_layout(shape))}
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape, command = Module(), self._shape, self.command
        m.submodules.ring = ring = memory.Memory(
            shape=layouts.make_entry_layout(shape), depth=shape.table, init=[]
        )
        write = ring.write_port()
        read = ring.read_port()
        front = Signal(range(shape.table))
        back = Signal(range(shape.table))
        cursor = Signal(range(shape.table))
        count = Signal.like(self.view.count)
        prefetch = Signal(REWIND_LATENCY - 1)
        # After a rewind, one cycle moves the cursor, one reads, and the rest fill these registers.
        current = read.data
        for stage in range(1, REWIND_LATENCY - 1):
            with m.If(read.en):
                current = add_register(m, current, f"current_{stage}")
        m.d.comb += [
            write.addr.eq(back),
            write.data.eq(add_register(m, command.entry, "pushed")),
            write.en.eq(delay_signal(m, command.push, 1, "push", strobe=True)),
            read.addr.eq(cursor),
            read.en.eq(command.skip | command.pop | prefetch[0]),
            self.view.ready.eq(~prefetch[0]),
            self.view.entry.eq(current),
            self.view.count.eq(count),
        ]
        m.d.sync += prefetch.eq(prefetch >> 1)
        with m.If(write.en):
            m.d.sync += back.eq(back + 1)
        with m.If(read.en):
            m.d.sync += cursor.eq(cursor + 1)
        with m.If(command.rewind):
            m.d.sync += [cursor.eq(front), prefetch.eq(-1)]
        with m.If(command.pop):
            m.d.sync += front.eq(front + 1)
        with m.If(command.push & ~command.pop):
            m.d.sync += count.eq(count + 1)
        with m.Elif(command.pop & ~command.push):
            m.d.sync += count.eq(count - 1)
        return m
