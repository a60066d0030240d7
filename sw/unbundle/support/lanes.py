"""SIMD vectors of 64 bytes that compiled code keeps in registers. In Python they are arrays.

LLVM's auto-vectorizer passes every running sum through memory, and cannot use a word's bits as a
mask. These support `^`, `&`, `|`, `+` and `-`, and LLVM lowers them for any processor.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from unbundle.support.bit_expansion import expand_bits
from unbundle.support.jit import JIT_DISABLED, add_bounds_check

BYTES = 64
WORDS, ELEMENTS = BYTES // 8, BYTES // 4
"""The number of 64-bit lanes, and of 32-bit lanes."""


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"lanes of {bits} bits")


def _make_vector_type(bits: int, count: int = 0) -> Any:
    return ir.VectorType(ir.IntType(bits), count or 8 * BYTES // bits)


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _make_vector_type(lanes.bits))


def _get_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    return builder.bitcast(first, _make_vector_type(array_type.dtype.bitwidth).as_pointer())


@intrinsic
def _load(_context: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_get_address(context, builder, array, *args), align=1)

    return _Lanes(array.dtype.bitwidth)(array, types.intp), build


@intrinsic
def _store(_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _get_address(context, builder, array, *args[:2]), align=1)

    return types.none(array, types.intp, lanes), build


@intrinsic
def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        address, int32 = _get_address(context, builder, array, *args), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, *map(int32, (0, 3, 1))])  # read, high locality, data cache

    return types.none(array, types.intp), build


@intrinsic
def _broadcast(_context: Any, value: Any) -> Any:
    def build(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        zeros = _make_vector_type(value.bitwidth)(None)
        first = builder.insert_element(zeros, args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, zeros, _make_vector_type(32, zeros.type.count)(None))

    return _Lanes(value.bitwidth)(value), build


@intrinsic
def _expand_mask(_context: Any, bits: Any) -> Any:
    def build(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        return expand_bits(builder, args[0], ir.IntType(32), 0, -1)

    return _Lanes(32)(types.uint16), build


@intrinsic
def _get_sign_mask(_context: Any, lanes: Any) -> Any:
    return lanes(lanes), lambda _c, builder, _s, args: builder.ashr(
        args[0], _make_vector_type(32)(31)
    )


@intrinsic
def _pack_nonzero(_context: Any, lanes: Any) -> Any:
    def build(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        flags = builder.icmp_unsigned("!=", args[0], _make_vector_type(16)(None))
        return builder.bitcast(flags, ir.IntType(32))

    return types.uint32(_Lanes(16)), build


@intrinsic
def _sum_lanes(_context: Any, lanes: Any) -> Any:
    def build(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind, name = (
            ir.FunctionType(ir.IntType(32), [_make_vector_type(32)]),
            "llvm.vector.reduce.add.v16i32",
        )
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return types.int32(_Lanes(32)), build


def _define_operator(operation: Any, instruction: str) -> None:
    def type_operation(_context: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _c, builder, _s, args: getattr(builder, instruction)(*args)

    apply: Any = intrinsic(type_operation)

    def implement(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if isinstance(a, _Lanes) and a == b else None

    overload(operation, strict=False)(implement)


for _name in "xor", "and_", "or_", "add", "sub":
    _define_operator(getattr(operator, _name), _name)


def _load_python(array: Any, index: int) -> Any:
    return array[index : index + BYTES // array.itemsize].copy()


def _store_python(array: Any, index: int, lanes: Any) -> None:
    array[index : index + len(lanes)] = lanes


def _broadcast_python(value: Any) -> Any:
    return np.full(BYTES // value.itemsize, value)


def _expand_mask_python(bits: Any) -> Any:
    return -(int(bits) >> np.arange(ELEMENTS, dtype=np.int32) & 1)


def _pack_nonzero_python(lanes: Any) -> int:
    return int(np.packbits(lanes != 0, bitorder="little").view("<u4")[0])


load: Any = _load_python if JIT_DISABLED else add_bounds_check(_load, BYTES)
"""`load(array, index)`: 64 bytes from `index` of a contiguous array, which must contain them."""
store: Any = _store_python if JIT_DISABLED else add_bounds_check(_store, BYTES)
prefetch: Any = (lambda _array, _at: None) if JIT_DISABLED else _prefetch
"""`prefetch(array, index)`: a cache hint. `index` may be out of bounds."""
broadcast: Any = _broadcast_python if JIT_DISABLED else _broadcast
"""`broadcast(value)`: a NumPy integer in every lane."""
expand_mask: Any = _expand_mask_python if JIT_DISABLED else _expand_mask
"""`expand_mask(bits)`: -1 in each lane of 32 bits whose bit is set in these 16, else 0."""
get_sign_mask: Any = (lambda lanes: lanes >> 31) if JIT_DISABLED else _get_sign_mask
"""`get_sign_mask(lanes)`: -1 in each lane of 32 bits whose highest bit is set, else 0."""
pack_nonzero: Any = _pack_nonzero_python if JIT_DISABLED else _pack_nonzero
"""`pack_nonzero(lanes)`: a bit for each of 32 16-bit lanes, set if the lane is not 0."""
sum_lanes: Any = (lambda lanes: int(lanes.sum())) if JIT_DISABLED else _sum_lanes
"""`sum_lanes(lanes)`: the sum of lanes of 32 bits, which must itself fit in 32."""
