"""Serialises the lanes' simultaneous hits into one stream, in a fixed order."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Signal
from amaranth.lib import fifo, stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape
from unbundle.spec.timing import QUEUE_LATENCY
from unbundle_hw import layouts
from unbundle_hw.pipeline import add_wire, delay_signal, is_at_most_one_hot
from unbundle_hw.streams import SkidBuffer


class HitQueues(wiring.Component):
    """A FIFO per probe, deep enough for `shape.max_active_scans` scans in which every row hits.

    Parameters:
        shape: The core's build parameters.

    Ports:
        rows (in): Each probe's hits in one group of rows.
        hits (out): One hit per cycle, by probe and then by index. An end marker follows each
            probe's.

    Latency: `QUEUE_LATENCY` cycles from a scan's last rows to its first hit.
    Reference: the order of the hits of `unbundle.model.reference.scan.apply_threshold`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "rows": In(layouts.make_hit_row_layout(shape)).array(shape.probes),
                "hits": Out(stream.Signature(layouts.make_hit_layout(shape))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape = Module(), self._shape
        m.submodules.skid = skid = SkidBuffer(layouts.make_hit_layout(shape))
        wiring.connect(m, skid.o, wiring.flipped(self.hits))

        current_probe = Signal(shape.probes, init=1)
        load_row = Signal()
        front = Const(0, layouts.make_hit_row_layout(shape).size)
        for probe in range(shape.probes):
            head = self._add_queue(m, probe, load_row & current_probe[probe])
            front |= head & current_probe[probe].replicate(len(head))
        front = layouts.make_hit_row_layout(shape)(add_wire(m, front, "front"))

        row = Signal(layouts.make_hit_row_layout(shape), reset_less=True)
        # `load_row` drives every queue, so it comes directly from registers: `scans` is unary.
        pending = Signal(shape.rows + 1)
        scans = Signal(shape.max_active_scans)
        busy = Signal()
        lowest = [pending[i] & ~pending[:i].any() for i in range(len(pending))]
        remaining = add_wire(m, pending & ~Cat(lowest), "remaining")
        m.d.comb += load_row.eq(scans[0] & (~busy | row.single & skid.i.ready))
        with m.If(load_row):
            m.d.sync += [row.eq(front), pending.eq(Cat(front.hits, front.end)), busy.eq(1)]
            with m.If(front.end & front.final):
                m.d.sync += current_probe.eq(1)
            with m.Elif(front.end):
                m.d.sync += current_probe.eq(current_probe << 1)
        with m.Elif(skid.i.ready):
            m.d.sync += [
                pending.eq(remaining),
                row.single.eq(is_at_most_one_hot(remaining)),
                busy.eq(remaining.any()),
            ]

        # `scans`, `row` and the skid buffer take a cycle each.
        scan_written = delay_signal(
            m, self.rows[0].end, QUEUE_LATENCY - 3, "scan_written", strobe=True
        )
        scan_done = add_wire(m, load_row & front.end & front.final, "scan_done")
        with m.If(scan_written & ~scan_done):
            m.d.sync += scans.eq(Cat(1, scans))
        with m.Elif(scan_done & ~scan_written):
            m.d.sync += scans.eq(scans >> 1)

        row_index = Signal(range(shape.rows))
        for i in range(shape.rows):
            with m.If(lowest[i]):
                m.d.comb += row_index.eq(i)
        hit = skid.i.payload
        m.d.comb += [
            skid.i.valid.eq(busy),
            hit.index.eq(Cat(row_index, row.group)),
            hit.activation.eq(Array(row.activations)[row_index]),
            hit.end.eq(lowest[-1]),
            hit.final.eq(row.final),
        ]
        return m

    def _add_queue(self, m: Module, probe: int, pop: Any) -> Any:
        """The oldest row of a probe, in a register, three cycles after it arrived."""
        shape, row = self._shape, self.rows[probe]
        depth = 1 << (shape.max_active_scans * max(shape.row_groups) - 1).bit_length()
        queue = fifo.SyncFIFOBuffered(width=len(row.as_value()), depth=depth + 1)
        m.submodules[f"queue{probe}"] = queue
        head = Signal.like(queue.r_data, name=f"head{probe}", reset_less=True)
        head_valid = Signal(name=f"head_valid{probe}")
        m.d.comb += [
            queue.w_data.eq(row),
            queue.w_en.eq(row.hits.any() | row.end),
            queue.r_en.eq(pop | ~head_valid),
        ]
        with m.If(queue.r_en):
            m.d.sync += [head.eq(queue.r_data), head_valid.eq(queue.r_rdy)]
        return head
