"""The pipeline that binds, subtracts and measures products, projects and samples."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.arrays import Books
from unbundle.spec.lfsr import STATE_BITS, TIE_TAP
from unbundle.spec.shape import Shape, count_index_bits
from unbundle.spec.timing import MASK_LATENCY, PRODUCT_LATENCY, SIGN_LATENCY, get_mean_latency
from unbundle_hw import layouts
from unbundle_hw.datapath.accumulators import Accumulators
from unbundle_hw.datapath.lfsr import Lfsr
from unbundle_hw.datapath.rom import ProductRom, make_access_layout
from unbundle_hw.layouts import Mask
from unbundle_hw.pipeline import (
    add_counter,
    add_delay_line,
    add_fanout,
    add_register,
    add_wire,
    delay_signal,
)

WRITE_FIELDS = "add", "program"


class VectorUnit(wiring.Component):
    """Runs vector operations in order, one chunk per cycle, with no stall.

    Parameters:
        shape: The core's build parameters.
        books: The codebooks, in the core's factor order.

    Ports:
        op (in): The OR of its clients' operations.
        plane (in): The loader's bit plane, a cycle after its operation.
        seed (in): The LFSR state for a new query.
        reseed (in): Loads `seed`.
        shift (in): As for `Accumulators`.
        access (out): Its codebook access, so that the scanner's copy sees the writes.
        mask (out): The operation's mask.
        signs (out): The signs to store, for the unbinder.
        elements (out): The residual's chunk, under an operation of all zeros, valid or not.
        magnitudes_valid (out): `elements` holds magnitudes.
        mean, mean_valid (out): The result of a measurement.

    Latency: from a chunk, `MASK_LATENCY` cycles to `mask`, and `SIGN_LATENCY` to `signs` and
        `elements`. From the last chunk, `get_mean_latency(fold)` to `mean`.
    Reference: `unbundle.model.reference.vectors.compute_product`,
        `unbundle.model.reference.vectors.compute_signs`,
        `unbundle.model.reference.vectors.compute_overlap`,
        `unbundle.model.reference.vectors.compute_mean_abs` and
        `unbundle.model.reference.lfsr.generate_random_bits`.
    """

    def __init__(self, shape: Shape, books: Books) -> None:
        self._shape, self._books = shape, books
        super().__init__(
            {
                "op": In(layouts.make_operation_signature(shape)),
                "plane": In(shape.fold),
                "seed": In(STATE_BITS),
                "reseed": In(1),
                "shift": In(1),
                "access": Out(make_access_layout(shape)),
                "mask": Out(shape.fold),
                "signs": Out(layouts.make_signs_layout(shape)),
                "elements": Out(layouts.make_elements_layout(shape)),
                "magnitudes_valid": Out(1),
                "mean": Out(signed(shape.residual_bits + 1)),
                "mean_valid": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape = Module(), self._shape
        m.submodules.rom = rom = ProductRom(shape, self._books)
        m.submodules.accumulators = accumulators = Accumulators(shape)
        chunk, last = add_counter(m, shape.chunks, self.op.valid, "chunk")
        m.d.comb += self.op.last_chunk.eq(last)

        issued = Signal.like(self.op.payload)
        # A block may hold its payload while `valid` is low, so the fields that write are gated.
        for name, _ in issued.shape():
            field = self.op.payload[name]
            m.d.comb += issued[name].eq(field & self.op.valid if name in WRITE_FIELDS else field)
        # Each list is indexed by the cycles since the chunk was issued.
        ops = add_delay_line(m, issued, SIGN_LATENCY, "op")
        chunks = add_delay_line(m, chunk, SIGN_LATENCY, "chunk")
        lasts = add_delay_line(m, last, SIGN_LATENCY, "last_chunk")

        m.d.comb += [
            self.access.key.eq(ops[1].key),
            self.access.factors.eq(ops[1].factors),
            self.access.chunk.eq(chunks[1]),
            self.access.write.eq(ops[1].program),
            self.access.word.eq(self.plane & layouts.make_padding_mask(shape, lasts[1])),
            rom.access.eq(self.access),
        ]
        plane = add_register(m, Mux(ops[1].mask == Mask.PLANE, self.plane, 0), "plane")
        pattern = self._generate_pattern(m, ops[1], chunks[1], lasts[1])
        other = (plane ^ pattern) & layouts.make_padding_mask(shape, lasts[2])
        other = delay_signal(m, other, PRODUCT_LATENCY - 1, "other")
        negate = add_fanout(m, ops[SIGN_LATENCY - 1].negate, shape.fold, "negate")
        m.d.comb += [
            self.mask.eq(add_register(m, rom.product ^ other, "combined")),
            accumulators.op.eq(ops[MASK_LATENCY - 1]),
            accumulators.address.eq(Cat(ops[MASK_LATENCY - 2].scratch, chunks[MASK_LATENCY - 2])),
            accumulators.will_clear.eq(ops[MASK_LATENCY - 2].clear),
            accumulators.mask.eq(self.mask),
            accumulators.shift.eq(self.shift),
            self.elements.eq(accumulators.terms),
            self.magnitudes_valid.eq(ops[SIGN_LATENCY].magnitude),
            self.signs.valid.eq(delay_signal(m, issued.sign, SIGN_LATENCY, "sign", strobe=True)),
            self.signs.vector.eq(ops[SIGN_LATENCY].vector),
            self.signs.chunk.eq(chunks[SIGN_LATENCY]),
            self.signs.bits.eq(
                (accumulators.negative ^ negate)
                & layouts.make_padding_mask(shape, lasts[SIGN_LATENCY])
            ),
        ]
        self._compute_mean(m, accumulators.total, issued.measure, chunk, last)
        return m

    def _generate_pattern(self, m: Module, op: Any, chunk: Any, last: Any) -> Any:
        """Ones, zeros or a random vector, a cycle later.

        In each square of 16 by 16 elements a random bit is its column's XOR its row's, so a whole
        vector costs one LFSR state, and any two elements of a square are independent.
        """
        fold = self._shape.fold
        m.submodules.ties = ties = Lfsr(TIE_TAP, STATE_BITS)
        random = op.mask == Mask.RANDOM
        saved_state = Signal(STATE_BITS, reset_less=True)
        with m.If(op.mark):
            m.d.sync += saved_state.eq(ties.bits)
        m.d.comb += [
            ties.seed.eq(Mux(self.reseed, self.seed, saved_state)),
            ties.load.eq(self.reseed | op.replay),
            ties.advance.eq(random & last),
        ]
        start = add_wire(m, Cat(chunk * fold, Const(0, 8))[:8], "start")
        columns = ties.bits[:16].bit_select(start[:4], min(fold, 16))
        rows = Cat(ties.bits[16:], 0).bit_select(start[4:], max(1, min(fold // 16, 16)))
        columns = add_register(
            m, Mux(random, columns, (op.mask == Mask.ONES).replicate(len(columns))), "columns"
        )
        rows = add_register(m, Mux(random, rows, 0), "rows")
        square = Cat(columns ^ row.replicate(len(columns)) for row in rows)
        return square.replicate(fold // len(square))

    def _compute_mean(self, m: Module, total: Any, measure: Any, chunk: Any, last: Any) -> None:
        shape = self._shape
        sum_latency = get_mean_latency(shape.fold) - 2
        finished = delay_signal(m, measure & last, sum_latency + 1, "finished", strobe=True)
        first = delay_signal(m, chunk == 0, sum_latency, "first")
        running_sum = Signal(
            signed(shape.residual_bits + count_index_bits(shape.dim) + 1), reset_less=True
        )
        m.d.sync += running_sum.eq(Mux(first, shape.dim - 1, running_sum) + total)
        m.d.sync += self.mean_valid.eq(finished)
        scaled = running_sum.shift_right(shape.mean_shift) * shape.reciprocal
        m.d.comb += self.mean.eq(add_register(m, scaled.shift_right(10), "scaled"))
