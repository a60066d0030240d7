"""The collision proposer's hash table, and the check of each match."""

from typing import Any

from amaranth import Cat, Const, Module, Mux
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.collisions import SIGNATURE_BITS
from unbundle.spec.shape import Shape
from unbundle.spec.timing import LOOKUP_LATENCY, get_popcount_latency
from unbundle_hw import layouts
from unbundle_hw.collision.codeword_memories import add_codeword_memories, xor_all
from unbundle_hw.collision.coordinate_sampler import make_coordinates_layout
from unbundle_hw.collision.signature_generator import make_hashed_codeword_layout
from unbundle_hw.datapath.popcount import HammingDistance
from unbundle_hw.pipeline import add_delay_line, add_register, add_wire, delay_signal

# Pipeline stages, from `key`.
ADDRESS_STAGE = 3
BUCKET_STAGE = ADDRESS_STAGE + 2
SIGNATURE_STAGE = BUCKET_STAGE + 3


class HashTable(wiring.Component):
    """Inserts a build-side key or looks up a probe-side key in every cycle.

    Buckets are never cleared. An entry counts only if it lies in the current partition and its hash
    matches, in which case this partition has inserted it again.

    Parameters:
        shape: The core's build parameters.

    Ports:
        coordinates (in): The trial's sampled coordinates.
        codeword (in): Each codeword's signature and hash, which are stored.
        hash_mask (in): The hash key bits in use.
        key (in): The build-side indices to insert, or the probe-side indices to look up.
        insert, lookup (in): Select the operation on `key`.
        first_build_key, last_build_key (in): The bounds of the current partition.
        inserting (out): Strobe for a write to `bucket`.
        bucket (out): The address of that write.
        found (out): Strobe for a collision.
        found_key (out): The colliding product.
        mismatch_count (out): The signature bits in which it differs from the residual.

    Latency: `LOOKUP_LATENCY - 1` cycles from `lookup` to `found`.
    Reference: `unbundle.model.reference.collision.find_collisions`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "coordinates": In(make_coordinates_layout(shape)),
                "codeword": In(make_hashed_codeword_layout(shape)),
                "hash_mask": In(shape.max_hash_bits),
                "key": In(shape.key_bits),
                "insert": In(1),
                "lookup": In(1),
                "first_build_key": In(shape.build_side_bits),
                "last_build_key": In(shape.build_side_bits),
                "inserting": Out(1),
                "bucket": Out(shape.max_hash_bits),
                "found": Out(1),
                "found_key": Out(shape.key_bits),
                "mismatch_count": Out(range(SIGNATURE_BITS + 1)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape, split = Module(), self._shape, self._shape.join_split.probe_side_factors
        keys = add_delay_line(m, self.key, BUCKET_STAGE, "key")
        insert_pipeline = add_delay_line(
            m, self.insert, ADDRESS_STAGE, "insert_pipeline", strobe=True
        )
        parts = self._read_field(m, "bucket", self.key)
        probe_hash = xor_all([self.coordinates.bucket, *parts[:split]])
        build_hash = xor_all(parts[split:])
        address = add_register(
            m,
            Mux(insert_pipeline[ADDRESS_STAGE - 1], build_hash, probe_hash) & self.hash_mask,
            "address",
        )
        m.d.comb += [self.inserting.eq(insert_pipeline[ADDRESS_STAGE]), self.bucket.eq(address)]

        build_key = Const(0, 0)
        if shape.build_side_bits:
            buckets = memory.Memory(shape=shape.build_side_bits, depth=shape.buckets, init=[])
            m.submodules.buckets = buckets
            write, read = buckets.write_port(), buckets.read_port()
            m.d.comb += [
                write.addr.eq(address),
                write.data.eq(keys[ADDRESS_STAGE]),
                write.en.eq(insert_pipeline[ADDRESS_STAGE]),
                read.addr.eq(address),
                read.en.eq(~insert_pipeline[ADDRESS_STAGE]),
            ]
            build_key = add_register(m, read.data, "build_key")
        key = add_wire(
            m, Cat(build_key, keys[BUCKET_STAGE][shape.build_side_bits :]), "product_key"
        )
        signature = add_register(m, xor_all(self._read_field(m, "signature", key)), "signature")

        m.submodules.distance = distance = HammingDistance(SIGNATURE_BITS)
        remaining_latency = LOOKUP_LATENCY - 1 - SIGNATURE_STAGE
        in_partition = (build_key >= self.first_build_key) & (build_key <= self.last_build_key)
        hash_matches = ~(
            (signature ^ self.coordinates.signature) & self.coordinates.is_hash_bit
        ).any()
        m.d.comb += [
            distance.a.eq(signature),
            distance.b.eq(self.coordinates.signature),
            self.mismatch_count.eq(
                delay_signal(
                    m,
                    distance.count,
                    remaining_latency - get_popcount_latency(SIGNATURE_BITS),
                    "mismatch_count",
                )
            ),
            self.found_key.eq(
                delay_signal(
                    m, key, SIGNATURE_STAGE - BUCKET_STAGE + remaining_latency, "found_key"
                )
            ),
            self.found.eq(
                delay_signal(
                    m, self.lookup, SIGNATURE_STAGE + remaining_latency, "lookup", strobe=True
                )
                & delay_signal(
                    m,
                    in_partition,
                    SIGNATURE_STAGE - BUCKET_STAGE + remaining_latency,
                    "in_partition",
                )
                & delay_signal(m, hash_matches, remaining_latency, "hash_matches")
            ),
        ]
        return m

    def _read_field(self, m: Module, field: str, key: Any) -> list[Any]:
        shape = self._shape
        indices = [layouts.extract_index(shape, key, factor) for factor in range(shape.factors)]
        return add_codeword_memories(m, shape, self.codeword, field, indices)
