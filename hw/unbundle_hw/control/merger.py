"""Inserts proposals into the table, which stays sorted by key and free of duplicates."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from unbundle.spec.shape import Shape
from unbundle_hw import layouts
from unbundle_hw.control import table
from unbundle_hw.pipeline import add_register


class Merger(wiring.Component):
    """Merges an ascending stream of keys into the table, in one pass.

    A new key enters with weight zero if the table has fewer than `setup.table` entries.

    Parameters:
        shape: The core's build parameters.

    Ports:
        table (in): The table's current entry and count.
        command (out): Table commands; zero when idle.
        setup (in): The settings of the last setup packet.
        merge (in): The pass and its keys.

    Latency: 2 cycles for each key and each entry before it, and 1 for each entry left at `flush`.
    Reference: `unbundle.model.reference.table.merge_proposals`.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__(
            {
                **table.make_client_members(shape),
                "setup": In(layouts.SETUP),
                "merge": In(layouts.make_merge_signature(shape)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, command, current = Module(), self.command, self.table.entry
        entries_left = Signal.like(self.table.count, reset_less=True)
        has_entries = Signal()
        key_below = (
            add_register(m, current.key < self.merge.keys.payload, "key_below") & has_entries
        )
        key_equal = (
            add_register(m, current.key == self.merge.keys.payload, "key_equal") & has_entries
        )
        has_space = add_register(m, self.table.count < self.setup.table, "has_space")

        def keep_entry() -> None:
            m.d.comb += [Cat(command.pop, command.push).eq(-1), command.entry.eq(current)]
            m.d.sync += [entries_left.eq(entries_left - 1), has_entries.eq(entries_left != 1)]

        with m.FSM():
            with m.State("IDLE"):
                m.d.sync += [
                    entries_left.eq(self.table.count),
                    has_entries.eq(self.table.count != 0),
                ]
                with m.If(self.merge.run):
                    m.d.comb += command.rewind.eq(1)
                    m.next = "COMPARE"

            with m.State("COMPARE"):
                with m.If(self.merge.flush & has_entries):
                    keep_entry()
                with m.Elif(self.merge.flush):
                    m.d.comb += self.merge.done.eq(1)
                    m.next = "IDLE"
                with m.Elif(self.table.ready & self.merge.keys.valid):
                    m.next = "MOVE"

            with m.State("MOVE"):
                m.d.comb += self.merge.keys.ready.eq(~key_below)
                with m.If(key_below | key_equal):
                    keep_entry()
                with m.Else():
                    m.d.comb += [
                        command.push.eq(has_space),
                        command.entry.key.eq(self.merge.keys.payload),
                    ]
                m.next = "COMPARE"
        return m
