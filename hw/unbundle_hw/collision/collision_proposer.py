"""The state machine of the collision proposer."""

from typing import Any

from amaranth import Cat, EnableInserter, Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.lfsr import STATE_BITS
from unbundle.spec.shape import Shape
from unbundle.spec.timing import LOOKUP_LATENCY
from unbundle_hw import layouts
from unbundle_hw.collision.coordinate_sampler import CoordinateSampler
from unbundle_hw.collision.hash_table import HashTable
from unbundle_hw.collision.occupancy_bitmap import OccupancyBitmap
from unbundle_hw.collision.signature_generator import SignatureGenerator
from unbundle_hw.control.mixed_radix_counter import add_product_counter
from unbundle_hw.pipeline import add_register


class CollisionProposer(wiring.Component):
    """Runs `setup.width` hash trials, each a hash join of two groups of factors.

    A trial inserts the build side one partition at a time, and looks up the whole probe side for
    each. With `shape.stride` above 1, an occupancy bitmap skips the empty buckets. A partition's
    collisions come in key order, so each partition is one merge pass. The pipeline stalls while the
    merger has not accepted a key.

    Parameters:
        shape: The core's build parameters.

    Ports:
        control (in): The proposer interface.
        round (in): The current round's schedule entry.
        seed (in): The LFSR state for a new query.
        reseed (in): Loads `seed`.
        op (out): Operations for the vector unit; zero when idle.
        element (in): The first element of the residual chunk in the vector unit.
        shift (out): Shifts the next element of that chunk into `element`.
        mask (in): The vector unit's codeword chunk.

    Latency: per trial, a cycle for each residual element and each codeword chunk, then one for each
        inserted or looked-up key, and `LOOKUP_LATENCY` per partition.
    Reference: `unbundle.model.reference.collision.propose_collisions`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self.coordinate_sampler = CoordinateSampler(shape)
        self.signature_generator = SignatureGenerator(shape)
        self.hash_table = HashTable(shape)
        self.occupancy_bitmap = OccupancyBitmap(shape) if shape.stride > 1 else None
        super().__init__(
            {
                "control": In(layouts.make_proposer_signature(shape)),
                "round": In(layouts.ROUND),
                "seed": In(STATE_BITS),
                "reseed": In(1),
                "op": Out(layouts.make_operation_signature(shape)),
                "element": In(signed(shape.residual_bits)),
                "shift": Out(1),
                "mask": In(shape.fold),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape, hash_table = Module(), self._shape, self.hash_table
        merge = self.control.merge
        enable = ~merge.keys.valid
        m.submodules.coordinate_sampler = self.coordinate_sampler
        m.submodules.signature_generator = self.signature_generator
        m.submodules.hash_table = EnableInserter(enable)(hash_table)
        self._connect_blocks(m)

        split = shape.join_split.probe_side_factors
        probing = Signal()
        clearing = Signal()
        if occupancy_bitmap := self.occupancy_bitmap:
            self._add_occupancy_bitmap(m, occupancy_bitmap)
            m.d.comb += [
                occupancy_bitmap.run.eq(probing),
                occupancy_bitmap.clear.eq(clearing),
                occupancy_bitmap.enable.eq(enable),
            ]
            probe_key, last_probe = occupancy_bitmap.probe_indices, occupancy_bitmap.last
        else:
            probe_key, last_probe = add_product_counter(m, shape, range(split), probing & enable)
        m.d.comb += hash_table.lookup.eq(occupancy_bitmap.valid if occupancy_bitmap else probing)
        build_key, last_build = add_product_counter(
            m, shape, range(split, shape.factors), hash_table.insert
        )
        m.d.comb += hash_table.key.eq(layouts.pack_key(shape, [*probe_key, *build_key]))
        with m.If(enable):
            admitted = hash_table.mismatch_count < add_register(m, self.round.admit, "admit")
            m.d.sync += merge.keys.valid.eq(hash_table.found & admitted)
            m.d.sync += merge.keys.payload.eq(hash_table.found_key)
        with m.Elif(merge.keys.ready):
            m.d.sync += merge.keys.valid.eq(0)

        trials_left = Signal.like(self.control.setup.width, reset_less=True)
        inserted_count = Signal.like(hash_table.hash_mask, reset_less=True)
        drain_cycles = Signal(range(LOOKUP_LATENCY), reset_less=True)
        last_partition = Signal(reset_less=True)
        last_trial = add_register(m, trials_left == 0, "last_trial")
        partition_state = "CLEAR" if occupancy_bitmap else "BUILD"
        with m.FSM():
            with m.State("IDLE"):
                m.d.sync += trials_left.eq(self.control.setup.width)
                with m.If(self.control.run):
                    m.next = "SAMPLE"

            with m.State("SAMPLE"):
                m.d.comb += Cat(self.coordinate_sampler.call.run, clearing).eq(-1)
                with m.If(self.coordinate_sampler.call.done):
                    m.d.sync += [trials_left.eq(trials_left - 1), inserted_count.eq(0)]
                    m.next = "HASH"

            with m.State("HASH"):
                m.d.comb += Cat(self.signature_generator.call.run, clearing).eq(-1)
                with m.If(self.signature_generator.call.done):
                    m.next = partition_state

            if occupancy_bitmap:
                with m.State("CLEAR"):
                    m.d.comb += clearing.eq(1)
                    with m.If(occupancy_bitmap.clear_done):
                        m.next = "BUILD"

            with m.State("BUILD"):
                m.d.comb += Cat(hash_table.insert, merge.run).eq(-1)
                m.d.sync += [inserted_count.eq(inserted_count + 1), last_partition.eq(last_build)]
                m.d.sync += hash_table.last_build_key.eq(hash_table.key)
                with m.If(inserted_count == 0):
                    m.d.sync += hash_table.first_build_key.eq(hash_table.key)
                with m.If(last_build | (inserted_count == hash_table.hash_mask)):
                    m.next = "PROBE"

            with m.State("PROBE"):
                m.d.comb += probing.eq(1)
                m.d.sync += [inserted_count.eq(0), drain_cycles.eq(LOOKUP_LATENCY - 1)]
                with m.If(enable & last_probe):
                    m.next = "DRAIN"

            with m.State("DRAIN"), m.If(enable):
                m.d.sync += drain_cycles.eq(drain_cycles - 1)
                with m.If(drain_cycles == 0):
                    m.next = "FLUSH"

            with m.State("FLUSH"):
                m.d.comb += merge.flush.eq(1)
                with m.If(merge.done & ~last_partition):
                    m.next = partition_state
                with m.Elif(merge.done & ~last_trial):
                    m.next = "SAMPLE"
                with m.Elif(merge.done):
                    m.d.comb += self.control.done.eq(1)
                    m.next = "IDLE"
        return m

    def _connect_blocks(self, m: Module) -> None:
        coordinate_sampler, signature_generator = self.coordinate_sampler, self.signature_generator
        hash_table = self.hash_table
        hash_mask = Cat(
            self.control.setup.hash_bits > bit for bit in range(self._shape.max_hash_bits)
        )
        m.d.comb += [
            coordinate_sampler.setup.eq(self.control.setup),
            coordinate_sampler.negate.eq(self.round.negate),
            coordinate_sampler.seed.eq(self.seed),
            coordinate_sampler.reseed.eq(self.reseed),
            coordinate_sampler.element.eq(self.element),
            self.shift.eq(coordinate_sampler.shift),
            signature_generator.coordinates.eq(coordinate_sampler.coordinates),
            signature_generator.mask.eq(self.mask),
            signature_generator.op.last_chunk.eq(self.op.last_chunk),
            self.op.payload.eq(signature_generator.op.payload),
            self.op.valid.eq(coordinate_sampler.op.valid | signature_generator.op.valid),
            hash_table.coordinates.eq(coordinate_sampler.coordinates),
            hash_table.codeword.eq(signature_generator.codeword),
            hash_table.hash_mask.eq(add_register(m, hash_mask, "hash_mask")),
        ]

    def _add_occupancy_bitmap(self, m: Module, occupancy_bitmap: OccupancyBitmap) -> None:
        m.submodules.occupancy_bitmap = occupancy_bitmap
        m.d.comb += [
            occupancy_bitmap.codeword.eq(self.signature_generator.codeword),
            occupancy_bitmap.residual_bucket.eq(self.coordinate_sampler.coordinates.bucket),
            occupancy_bitmap.hash_mask.eq(self.hash_table.hash_mask),
            occupancy_bitmap.mark.eq(self.hash_table.inserting),
            occupancy_bitmap.marked_bucket.eq(self.hash_table.bucket),
        ]
