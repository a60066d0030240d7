"""The signature and the hash of every codeword."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.collisions import SIGNATURE_BITS
from unbundle.spec.shape import Shape, count_index_bits
from unbundle.spec.timing import MASK_LATENCY, SIGNATURE_LATENCY
from unbundle_hw import layouts
from unbundle_hw.collision.coordinate_sampler import COLUMN_BITS, make_coordinates_layout
from unbundle_hw.pipeline import add_counter, add_wire, delay_signal


def make_hashed_codeword_layout(shape: Shape) -> data.StructLayout:
    """`factors` is the one-hot codebook, or zero in a cycle without a codeword."""
    return data.StructLayout(
        {
            "factors": shape.factors,
            "index": count_index_bits(max(shape.sizes)),
            "signature": SIGNATURE_BITS,
            "bucket": shape.max_hash_bits,
        }
    )


class SignatureGenerator(wiring.Component):
    """Reads every codeword through the vector unit, and gathers its bits at the coordinates.

    Parameters:
        shape: The core's build parameters.

    Ports:
        call (in): Starts the block, and reports its last cycle.
        coordinates (in): The trial's sampled coordinates.
        op (out): Operations for the vector unit; zero when idle.
        mask (in): The vector unit's codeword chunk.
        codeword (out): Each codeword's signature and hash. `call.done` comes with the last.

    Latency: `SIGNATURE_LATENCY` cycles from the operation on a codeword's last chunk.
    Reference: `unbundle.model.reference.collision.extract_signatures`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "call": In(layouts.CALL),
                "coordinates": In(make_coordinates_layout(shape)),
                "op": Out(layouts.make_operation_signature(shape)),
                "mask": In(shape.fold),
                "codeword": Out(make_hashed_codeword_layout(shape)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape, op = Module(), self._shape, self.op
        index = Signal.like(self.codeword.index)
        chunk, _ = add_counter(m, shape.chunks, op.valid, "chunk")
        codeword_done, last_index = add_wire(m, op.valid & op.last_chunk, "codeword_done"), Signal()
        factor, last_factor = add_counter(m, shape.factors, codeword_done & last_index, "factor")
        m.d.comb += last_index.eq(index == Array(length - 1 for length in shape.lengths)[factor])
        with m.If(codeword_done):
            m.d.sync += index.eq(index + 1)
            with m.If(last_index):
                m.d.sync += index.eq(0)

        signature = self._gather_signature(m, delay_signal(m, chunk, MASK_LATENCY, "chunk"))
        bucket = Cat(signature.bit_select(column, 1) for column in self.coordinates.hash_columns)
        factors = op.payload.factors & codeword_done.replicate(shape.factors)
        last = codeword_done & last_index & last_factor
        remaining_latency = SIGNATURE_LATENCY - MASK_LATENCY - 1
        m.d.comb += [
            self.codeword.factors.eq(
                delay_signal(m, factors, SIGNATURE_LATENCY, "factors", strobe=True)
            ),
            self.codeword.index.eq(delay_signal(m, index, SIGNATURE_LATENCY, "index")),
            self.codeword.signature.eq(delay_signal(m, signature, remaining_latency, "signature")),
            self.codeword.bucket.eq(delay_signal(m, bucket, remaining_latency, "bucket")),
            self.call.done.eq(delay_signal(m, last, SIGNATURE_LATENCY, "last", strobe=True)),
        ]
        with m.FSM():
            with m.State("IDLE"), m.If(self.call.run):
                m.next = "READ"
            with m.State("READ"):
                m.d.comb += [
                    op.valid.eq(1),
                    op.payload.factors.eq(1 << factor),
                    op.payload.key.eq(layouts.pack_key(shape, [index] * shape.factors)),
                ]
                with m.If(last):
                    m.next = "DRAIN"
            with m.State("DRAIN"), m.If(self.call.done):
                m.next = "IDLE"
        return m

    def _gather_signature(self, m: Module, chunk: Any) -> Any:
        """The sampled bits of the chunks so far. A column maps to one lane in `SIGNATURE_BITS`."""
        shape, lane_bits = self._shape, count_index_bits(self._shape.fold)
        signature = Signal(SIGNATURE_BITS, reset_less=True)
        for column, row in enumerate(self.coordinates.rows[: shape.dim]):
            element = Cat(Const(column, COLUMN_BITS), row)
            lanes = self.mask[column % shape.fold :: SIGNATURE_BITS]
            lane_index = row[: max(0, lane_bits - COLUMN_BITS)]
            with m.If(element[lane_bits:] == chunk):
                m.d.sync += signature[column].eq(lanes.bit_select(lane_index, 1))
        return signature
