"""SIMD arithmetic on 64 floats, with signs taken from the bits of a word.

LLVM's auto-vectorizer cannot use a word's bits as a mask, and is six times slower.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from unbundle.support.bit_expansion import expand_bits
from unbundle.support.jit import JIT_DISABLED, add_bounds_check

WORD = 64
_FLOATS = ir.VectorType(ir.DoubleType(), WORD)
_REASSOCIATE = "reassoc", "contract"


def _get_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    assert (signature.args[0].dtype, signature.args[0].layout) == (types.float64, "C")
    first = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(first, [args[1]]), _FLOATS.as_pointer())


def _apply_signs(builder: Any, floats: Any, bits: Any) -> Any:
    signs = expand_bits(builder, bits, ir.DoubleType(), 1.0, -1.0)
    return builder.fmul(floats, signs, flags=_REASSOCIATE)


@intrinsic
def _sum_signed(_context: Any, values: Any, index: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats = builder.load(_get_address(context, builder, signature, args), align=8)
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _FLOATS])
        add = cgutils.get_or_insert_function(builder.module, kind, "llvm.vector.reduce.fadd.v64f64")
        terms = ir.DoubleType()(-0.0), _apply_signs(builder, floats, args[2])
        return builder.call(add, terms, fastmath=_REASSOCIATE)

    return types.float64(values, types.intp, types.uint64), build


@intrinsic
def _subtract_signed(_context: Any, values: Any, index: Any, bits: Any, amount: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, zero = _get_address(context, builder, signature, args), ir.IntType(32)(0)
        first = builder.insert_element(_FLOATS(None), args[3], zero)
        amounts = builder.shuffle_vector(first, first, ir.VectorType(zero.type, WORD)(None))
        terms = builder.load(address, align=8), _apply_signs(builder, amounts, args[2])
        builder.store(builder.fsub(*terms, flags=_REASSOCIATE), address, align=8)

    return types.none(values, types.intp, types.uint64, types.float64), build


def _unpack_signs(bits: Any) -> Any:
    return 1.0 - 2.0 * (bits >> np.arange(WORD, dtype=np.uint64) & np.uint64(1))


def _sum_signed_python(values: Any, index: int, bits: Any) -> float:
    return float(values[index : index + WORD] @ _unpack_signs(bits))


def _subtract_signed_python(values: Any, index: int, bits: Any, amount: float) -> None:
    values[index : index + WORD] -= amount * _unpack_signs(bits)


sum_signed: Any = _sum_signed_python if JIT_DISABLED else add_bounds_check(_sum_signed, 8 * WORD)
"""`sum_signed(values, index, bits)`: sum `WORD` float64 values, negated where a bit is set."""
subtract_signed: Any = (
    _subtract_signed_python if JIT_DISABLED else add_bounds_check(_subtract_signed, 8 * WORD)
)
"""`subtract_signed(values, index, bits, amount)`: subtract, or add where a bit is set."""
