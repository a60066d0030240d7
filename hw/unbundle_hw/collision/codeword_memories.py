"""Memories for each codeword's signature and hash in the current trial."""

import operator
from functools import reduce
from typing import Any

from amaranth import Const, Module
from amaranth.lib import memory

from unbundle.spec.shape import Shape
from unbundle_hw.pipeline import add_register


def add_memory(
    m: Module, name: str, depth: int, write_request: tuple[Any, Any, Any], address: Any
) -> Any:
    """Add a memory, and return its word at `address` two cycles later.

    `write_request` is the enable, the address and the word.
    """
    enable, write_address, word = write_request
    storage = memory.Memory(shape=len(word), depth=depth, init=[])
    m.submodules[name] = storage
    write, read = storage.write_port(), storage.read_port()
    m.d.comb += [
        write.en.eq(enable),
        write.addr.eq(write_address),
        write.data.eq(word),
        read.addr.eq(address),
    ]
    return add_register(m, read.data, f"{name}_word")


def add_codeword_memories(
    m: Module, shape: Shape, codeword: Any, field: str, indices: list[Any]
) -> list[Any]:
    """Store `codeword[field]` for each of the first factors. Returns the words at `indices`, two
    cycles later.
    """
    return [
        add_memory(
            m,
            f"{field}s{factor}",
            shape.lengths[factor],
            (codeword.factors[factor], codeword.index, codeword[field]),
            index,
        )
        for factor, index in enumerate(indices)
    ]


def xor_all(values: list[Any]) -> Any:
    return reduce(operator.xor, values, Const(0))
