"""LLVM code that expands the bits of a word into the lanes of a vector, by a table of bytes.

Without AVX-512, testing each lane's bit takes twice as many instructions.
"""

from typing import Any

import numpy as np
from llvmlite import ir


def expand_bits(builder: Any, bits: Any, element: Any, clear: float, set_: float) -> Any:
    """Return a vector of `element`, with `set_` or `clear` for each of `bits`, lowest first."""
    table, index = _get_byte_table(builder.module, element, clear, set_), ir.IntType(32)
    parts = []
    for first in range(0, bits.type.width, 8):
        byte = builder.trunc(builder.lshr(bits, bits.type(first)), ir.IntType(8))
        parts.append(builder.load(builder.gep(table, [index(0), builder.zext(byte, index)])))
    while len(parts) > 1:
        lanes = list(range(2 * parts[0].type.count))
        joined = ir.VectorType(index, len(lanes))(lanes)
        parts = [
            builder.shuffle_vector(*parts[start : start + 2], joined)
            for start in range(0, len(parts), 2)
        ]
    return parts[0]


def _get_byte_table(module: Any, element: Any, clear: float, set_: float) -> Any:
    name, row = f"byte_lanes_{element}_{clear}_{set_}", ir.VectorType(element, 8)
    if name not in module.globals:
        rows = np.where(np.arange(256)[:, None] >> np.arange(8) & 1, set_, clear).tolist()
        table: Any = ir.GlobalVariable(module, ir.ArrayType(row, 256), name)
        table.initializer = table.value_type([row(each) for each in rows])
        table.linkage, table.global_constant, table.align = "linkonce_odr", True, 64
    return module.globals[name]
