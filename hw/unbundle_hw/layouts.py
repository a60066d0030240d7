"""The layouts and signatures between the core's blocks. In every vector a set bit is -1."""

from typing import Any

from amaranth import Cat, Const, Mux, signed
from amaranth.lib import data, enum, stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.settings import ROUND_FIELDS, SETUP_FIELDS, get_admit_shift
from unbundle.spec.shape import Shape, count_index_bits

SETUP = data.StructLayout(SETUP_FIELDS)
ROUND = data.StructLayout({**ROUND_FIELDS, "admit": signed(ROUND_FIELDS["admit"])})
NOISE_PEAK = 30 << (1 << SETUP_FIELDS["noise"]) - 1 >> 3

CALL = wiring.Signature({"run": Out(1), "done": In(1)})
"""From the caller's side. The callee starts in the cycle after `run`, and raises `done` in its
last cycle."""


class Mask(enum.Enum, shape=2):  # type: ignore[call-arg]
    PRODUCT = 0
    ONES = 1
    RANDOM = 2
    PLANE = 3


def make_operation_layout(shape: Shape) -> data.StructLayout:
    """One operation of the vector unit on a whole vector. All zeros is a no-op."""
    return data.StructLayout(
        {
            "mask": Mask,
            "key": shape.key_bits,
            "factors": shape.factors,  # those that take part in a product
            "amount": signed(shape.residual_bits),
            "scratch": 1,  # work on the scratch vector, not on the residual
            "add": 1,  # add the amount where the mask is set
            "clear": 1,
            "mark": 1,  # save the LFSR state of this random mask
            "replay": 1,  # restore that state for the next operation
            "measure": 1,  # the mean of the residual times the mask
            "magnitude": 1,  # measure with the residual's own signs as the mask
            "sign": 1,  # store the sign of the sum; a zero is positive where the mask is set
            "negate": 1,
            "vector": make_vector_address_layout(shape),
            "program": 1,  # write the plane to the codeword that `key` and `factors` name
        }
    )


def make_operation_signature(shape: Shape) -> wiring.Signature:
    """A block's port to the vector unit, which never stalls, so this is not a stream.

    Each `valid` cycle runs one chunk of the `payload`. `last_chunk` tells the block that this
    chunk ends the operation. An idle block drives zeros.
    """
    return wiring.Signature(
        {"payload": Out(make_operation_layout(shape)), "valid": Out(1), "last_chunk": In(1)}
    )


def make_merge_signature(shape: Shape) -> wiring.Signature:
    """One pass of the merger, from the proposer's side.

    `run` starts it, `keys` follow in ascending order, and `flush` is then held until `done`.
    """
    keys = stream.Signature(shape.key_bits)
    return wiring.Signature({**CALL.members, "keys": Out(keys), "flush": Out(1)})


def make_proposer_signature(shape: Shape) -> wiring.Signature:
    """What every proposer implements, from the multiplexer's side.

    Between `run` and `done` a proposer makes any number of passes on `merge`. When idle it holds
    `merge.run`, `merge.flush` and `merge.keys.valid` low.
    """
    merge = make_merge_signature(shape)
    return wiring.Signature({**CALL.members, "setup": Out(SETUP), "merge": In(merge)})


def make_key_lookup_signature(shape: Shape) -> wiring.Signature:
    """A read of one key per resonator, from the reader's side."""
    return wiring.Signature({"member": Out(range(shape.team)), "key": In(shape.key_bits)})


def make_statistics_signature(shape: Shape) -> wiring.Signature:
    """What the core reports of a search in progress, from the core's side."""
    return wiring.Signature(
        {
            "mean": Out(signed(shape.residual_bits + 1)),  # each measurement of the vector unit
            "mean_valid": Out(1),
            "delta": Out(signed(shape.weight_bits + 2)),  # each change of a weight
            "delta_valid": Out(1),
            "candidate_count": Out(range(shape.table + 1)),
            "proposing": Out(1),
            "sending_trailer": Out(1),  # the reply's words are its trailer, not terms
        }
    )


def make_vector_address_layout(shape: Shape) -> data.StructLayout:
    """Each resonator has a slot for the estimate of each factor, then one for its sub-query."""
    return data.StructLayout({"slot": range(shape.factors + 1), "member": range(shape.team)})


def make_signs_layout(shape: Shape) -> data.StructLayout:
    """One chunk of an estimate or a sub-query, for the unbinder's memory."""
    return data.StructLayout(
        {
            "valid": 1,
            "vector": make_vector_address_layout(shape),
            "chunk": range(shape.chunks),
            "bits": shape.fold,
        }
    )


def make_elements_layout(shape: Shape) -> data.ArrayLayout:
    """One chunk of the residual. It is empty unless the core has buckets or a span."""
    read = shape.buckets or shape.span
    return data.ArrayLayout(signed(shape.residual_bits), shape.fold if read else 0)


def make_entry_layout(shape: Shape) -> data.StructLayout:
    """A candidate, with its weight as a magnitude and a sign."""
    return data.StructLayout({"key": shape.key_bits, "weight": shape.weight_bits, "negative": 1})


def count_activation_bits(shape: Shape) -> int:
    return (shape.dim + NOISE_PEAK).bit_length()


def make_threshold_shape(shape: Shape) -> Any:
    """Holds any noisy similarity, and any threshold."""
    bits = max(count_activation_bits(shape) + 1, ROUND_FIELDS["admit"] + get_admit_shift(shape))
    return signed(bits + bool(shape.span))


def make_hit_row_layout(shape: Shape) -> data.StructLayout:
    """What one probe found in one group of rows."""
    return data.StructLayout(
        {
            "group": range(max(shape.row_groups)),
            "hits": shape.rows,
            "end": 1,  # of this probe's scan
            "final": 1,  # this probe is the last of its scan
            "single": 1,  # of `hits` and `end`, only one bit is set
            "activations": data.ArrayLayout(count_activation_bits(shape), shape.rows),
        }
    )


def make_hit_layout(shape: Shape) -> data.StructLayout:
    """An active codeword or, with `end`, the marker after a probe's last hit."""
    return data.StructLayout(
        {
            "index": count_index_bits(max(shape.sizes)),
            "activation": count_activation_bits(shape),
            "end": 1,
            "final": 1,
        }
    )


def extract_index(shape: Shape, key: Any, factor: int) -> Any:
    offset = shape.key_offsets[factor]
    return key[offset : offset + shape.index_bits[factor]]


def pack_key(shape: Shape, indices: list[Any]) -> Any:
    """The key of a product, from an index for each factor."""
    fields = zip(indices, shape.index_bits, strict=True)
    return Cat(reversed([Cat(index, Const(0, bits))[:bits] for index, bits in fields]))


def make_padding_mask(shape: Shape, last_chunk: Any) -> Any:
    """The elements of a chunk that are not padding."""
    last_chunk_size = shape.dim - (shape.chunks - 1) * shape.fold
    ones = Const(-1, shape.fold)
    return (
        ones
        if last_chunk_size == shape.fold
        else Mux(last_chunk, Const((1 << last_chunk_size) - 1, shape.fold), ones)
    )
