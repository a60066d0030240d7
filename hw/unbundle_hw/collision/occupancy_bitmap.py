"""Filters `stride` probe-side keys per cycle by whether their buckets are occupied."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, fifo, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape, ceil_div, count_index_bits
from unbundle.spec.timing import BITMAP_LATENCY, get_popcount_latency
from unbundle_hw.collision.codeword_memories import add_codeword_memories, add_memory, xor_all
from unbundle_hw.collision.signature_generator import make_hashed_codeword_layout
from unbundle_hw.control.mixed_radix_counter import add_product_counter
from unbundle_hw.datapath.popcount import HammingDistance
from unbundle_hw.pipeline import (
    add_counter,
    add_register,
    add_register_copy,
    add_wire,
    delay_signal,
)

QUEUE_DEPTH = 16
"""Groups that may be tested and not yet dequeued. It covers the test's latency."""
BITMAPS_PER_COPY = 8
"""The bitmaps are placed far apart, so this many share one copy of the broadcast registers."""


class OccupancyBitmap(wiring.Component):
    """Outputs each probe-side key whose bucket is marked, in key order.

    A group is `stride` keys that differ only in the last factor. Each has its own copy of the
    bitmap. A group takes one cycle per output key, and at least one.

    Parameters:
        shape: The core's build parameters.

    Ports:
        codeword (in): Each codeword's hash, which is stored.
        residual_bucket (in): The residual's hash.
        hash_mask (in): The hash key bits in use.
        clear (in): Held until `clear_done` before each partition, for `shape.build_partition_size`
            cycles.
        clear_done (out): The last cycle of clearing.
        mark, marked_bucket (in): Sets a bucket's bit.
        run (in): High during the pass over the probe side.
        enable (in): Low stalls the outputs. A queue isolates the bitmaps from that stall.
        valid, probe_indices (out): A key whose bucket is occupied.
        last (out): The final cycle of the pass.
        full (out): The queue is full. Only the benches read it.

    Latency: `get_bitmap_filter_latency(stride)` cycles from `run` to the first group.
    Reference: `unbundle.model.reference.collision.find_collisions`, whose results it does not
        change.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape, self._last_factor = shape, shape.join_split.probe_side_factors - 1
        self._length = shape.lengths[self._last_factor]
        self._groups = ceil_div(self._length, shape.stride)
        self._lane_bits = count_index_bits(shape.stride)
        super().__init__(
            {
                "codeword": In(make_hashed_codeword_layout(shape)),
                "residual_bucket": In(shape.max_hash_bits),  # the residual's bucket
                "hash_mask": In(shape.max_hash_bits),
                "clear": In(1),
                "clear_done": Out(1),
                "mark": In(1),
                "marked_bucket": In(shape.max_hash_bits),
                "run": In(1),
                "enable": In(1),
                "valid": Out(1),
                "probe_indices": Out(
                    data.ArrayLayout(max(shape.index_bits), shape.join_split.probe_side_factors)
                ),
                "last": Out(1),
                "full": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, stride = Module(), self._shape.stride
        outstanding, finished = Signal(range(QUEUE_DEPTH + 1)), Signal()
        m.d.comb += self.full.eq(outstanding[-1])
        testing = add_wire(m, self.run & ~finished & ~self.full, "testing")
        outer, group, last_group, last = self._add_group_counter(m, testing)
        m.d.sync += finished.eq(self.run & (finished | testing & last))

        present = (1 << self._length - (self._groups - 1) * stride) - 1
        lanes = Mux(delay_signal(m, last_group, BITMAP_LATENCY, "last_group"), present, -1)
        hits = add_wire(m, (self._test_buckets(m, outer, group) & lanes)[:stride], "hits")
        m.submodules.counter = counter = HammingDistance(stride)
        tested = Signal(data.StructLayout({"hits": stride, "count": range(stride + 1)}))
        m.submodules.queue = queue = fifo.SyncFIFOBuffered(
            width=len(Cat(tested)), depth=QUEUE_DEPTH + 1
        )
        count_latency = get_popcount_latency(stride)
        m.d.comb += [
            counter.a.eq(hits),
            tested.hits.eq(delay_signal(m, hits, count_latency, "hits")),
            tested.count.eq(counter.count),
            queue.w_data.eq(tested),
            queue.w_en.eq(
                delay_signal(m, testing, BITMAP_LATENCY + count_latency, "testing", strobe=True)
            ),
        ]
        m.d.sync += outstanding.eq(
            outstanding + testing - delay_signal(m, queue.r_en, 1, "dequeued", strobe=True)
        )
        self._serialize_hits(m, queue, tested.shape()(queue.r_data))
        return m

    def _add_group_counter(self, m: Module, advance: Any) -> tuple[list[Any], Any, Any, Any]:
        """The outer indices, the group, and whether that is the last of its run and of the pass."""
        group, wraps = add_counter(m, self._groups, advance, "group")
        outer, last = add_product_counter(m, self._shape, range(self._last_factor), advance & wraps)
        return outer, group, wraps, wraps & last

    def _add_write_log(self, m: Module) -> tuple[Any, Any, Any]:
        """The enable, bucket and bit of the write to every bitmap.

        A log of the marked buckets lists those to clear. Like the bitmaps, it survives a reset.
        """
        entries = self._shape.build_partition_size
        logged_count = Signal(range(entries + 1), reset_less=True)
        cleared_count = Signal(range(entries + 1))
        m.d.comb += self.clear_done.eq(cleared_count == entries - 1)
        m.d.sync += [
            logged_count.eq(Mux(self.clear, 0, logged_count + self.mark)),
            cleared_count.eq(Mux(self.clear, cleared_count + ~self.clear_done, 0)),
        ]
        stale = add_memory(
            m, "log", entries, (self.mark, logged_count, self.marked_bucket), cleared_count
        )
        clearing = delay_signal(m, self.clear, 2, "clearing", strobe=True)
        return self.mark | clearing, Mux(self.mark, self.marked_bucket, stale), self.mark

    def _test_buckets(self, m: Module, outer: list[Any], group: Any) -> Any:
        """Whether the bucket of each key of a group is marked, `BITMAP_LATENCY` later."""
        shape, codeword = self._shape, self.codeword
        parts = add_codeword_memories(m, shape, codeword, "bucket", outer)
        index = Cat(codeword.index, Const(0, self._lane_bits))
        enable, bucket, bit = self._add_write_log(m)
        shared = {
            "hash_write": codeword.factors[self._last_factor] << index[: self._lane_bits],
            "hash_group": index[self._lane_bits :][: count_index_bits(self._groups)],
            "hash_value": codeword.bucket & self.hash_mask,
            "change": enable,
            "changed_bucket": bucket,
            "changed_bit": bit,
            "group": group,
            "outer": xor_all([self.residual_bucket, *parts]) & self.hash_mask,
        }
        shared = {name: add_register(m, value, name) for name, value in shared.items()}
        hash_write, hits = shared.pop("hash_write"), []
        for lane in range(min(shape.stride, self._length)):
            if lane % BITMAPS_PER_COPY == 0:
                local = {
                    name: add_register_copy(m, value, f"{name}_from{lane}")
                    for name, value in shared.items()
                }
            lane_write = add_register(m, hash_write[lane], f"signed{lane}")
            write = lane_write, local["hash_group"], local["hash_value"]
            lane_bucket = add_memory(m, f"lane{lane}", self._groups, write, local["group"])
            write = local["change"], local["changed_bucket"], local["changed_bit"]
            lookup_bucket = add_register(m, lane_bucket ^ local["outer"], f"lookup_bucket{lane}")
            hits.append(add_memory(m, f"bitmap{lane}", shape.buckets, write, lookup_bucket))
        return Cat(hits)

    def _serialize_hits(self, m: Module, queue: Any, tested: Any) -> None:
        """Dequeue the groups, and output their hits one per cycle, lowest first."""
        shape = self._shape
        hits, hits_left = Signal(shape.stride), Signal.like(tested.count, reset_less=True)
        group_valid, final = Signal(), Signal(init=1)
        outer, group, _, last = self._add_group_counter(m, self.enable & group_valid & final)
        rest = add_wire(m, (hits & hits - 1)[: shape.stride], "rest")
        m.d.comb += queue.r_en.eq(self.enable & final & queue.r_rdy)
        with m.If(self.enable & final):
            m.d.sync += [
                group_valid.eq(queue.r_rdy),
                hits.eq(Mux(queue.r_rdy, tested.hits, 0)),
                hits_left.eq(tested.count),
                final.eq(~queue.r_rdy | (tested.count[1:] == 0)),
            ]
        with m.Elif(self.enable):
            m.d.sync += [hits.eq(rest), hits_left.eq(hits_left - 1), final.eq(hits_left == 2)]

        def add_stalled_register(value: Any, name: str) -> Any:
            register = Signal.like(value, name=name)
            with m.If(self.enable):
                m.d.sync += register.eq(value)
            return register

        lowest = add_stalled_register(hits & ~rest, "lowest")
        lane = Cat(
            Cat(bit for lane_index, bit in enumerate(lowest) if lane_index >> position & 1).any()
            for position in range(self._lane_bits)
        )
        indices = [
            add_stalled_register(each, f"index{factor}")
            for factor, each in enumerate([*outer, group])
        ]
        indices[-1] = Cat(lane, indices[-1])
        for factor, index in enumerate(indices):
            m.d.comb += self.probe_indices[factor].eq(
                add_stalled_register(index, f"output{factor}")
            )
        m.d.comb += [
            self.valid.eq(add_stalled_register(lowest.any(), "output")),
            self.last.eq(
                add_stalled_register(
                    add_stalled_register(group_valid & final & last, "last_group_hit"),
                    "last_output",
                )
            ),
        ]
