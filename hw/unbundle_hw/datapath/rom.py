"""The codebooks on chip: one copy to bind products from, and one to scan."""

from itertools import accumulate
from typing import Any

import numpy as np
from amaranth import Cat, Const, Module, Mux
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from unbundle.spec.arrays import Books
from unbundle.spec.packets import pack_bits
from unbundle.spec.shape import Shape, count_index_bits
from unbundle.spec.timing import MASK_LATENCY, PRODUCT_LATENCY
from unbundle_hw.layouts import extract_index
from unbundle_hw.pipeline import add_counter, add_register_copy, delay_signal, split_slices

LOGIC_ROM_DEPTH = 16
"""The deepest codebook memory that may be built from LUTs, as Yosys would by default."""


def pack_chunks(shape: Shape, codewords: NDArray[np.int8]) -> list[int]:
    """The chunks of each codeword in turn, with padding clear."""
    bits = np.pad(codewords < 0, [(0, 0), (0, shape.chunks * shape.fold - shape.dim)])
    return [int.from_bytes(w.tobytes(), "little") for w in pack_bits(bits.reshape(-1, shape.fold))]


def make_access_layout(shape: Shape) -> data.StructLayout:
    """A chunk of the codewords that `key` names in the selected `factors`."""
    return data.StructLayout(
        {
            "key": shape.key_bits,
            "factors": shape.factors,
            "chunk": range(shape.chunks),
            "write": 1,
            "word": shape.fold,
        }
    )


def make_codebook_memory(shape: Shape, words: list[int]) -> memory.Memory:
    attrs = {"rom_style": "block"} if len(words) > LOGIC_ROM_DEPTH else {}
    return memory.Memory(shape=shape.fold, depth=len(words), init=words, attrs=attrs)


def compute_scan_addresses(shape: Shape) -> list[int]:
    """The address in a `RowRom` at which each factor starts, and after them the sketches."""
    return list(accumulate((groups * shape.chunks for groups in shape.row_groups), initial=0))


class ProductRom(wiring.Component):
    """A memory for each factor, whose outputs are XORed.

    Parameters:
        shape: The core's build parameters.
        books: The codebooks, in the core's factor order.

    Ports:
        access (in): The chunk to read or, in a writable core, to write.
        product (out): The XOR of the selected codewords' chunks.

    Latency: `PRODUCT_LATENCY` cycles.
    Reference: `unbundle.model.reference.vectors.compute_product`.
    """

    def __init__(self, shape: Shape, books: Books) -> None:
        self._shape, self._books = shape, books
        super().__init__({"access": In(make_access_layout(shape)), "product": Out(shape.fold)})

    def elaborate(self, platform: Any) -> Module:
        m, shape = Module(), self._shape
        product = Const(0, shape.fold)
        for factor, book in enumerate(self._books):
            m.submodules[f"factor{factor}"] = rom = make_codebook_memory(
                shape, pack_chunks(shape, book)
            )
            address = (
                extract_index(shape, self.access.key, factor) * shape.chunks + self.access.chunk
            )
            if shape.writable:
                port = rom.write_port()
                m.d.comb += [
                    port.addr.eq(address),
                    port.data.eq(self.access.word),
                    port.en.eq(self.access.write & self.access.factors[factor]),
                ]
            read = rom.read_port()
            m.d.comb += [read.addr.eq(address), read.en.eq(self.access.factors[factor])]
            parts = []
            for index, part in enumerate(split_slices(read.data)):
                name = f"factor{factor}_slice{index}"
                selected = add_register_copy(m, read.en, f"{name}_chosen")
                parts.append(delay_signal(m, Mux(selected, part, 0), PRODUCT_LATENCY - 1, name))
            product ^= Cat(parts)
        m.d.comb += self.product.eq(product)
        return m


class RowRom(wiring.Component):
    """The codebooks in one bank per row: codeword `i` is in bank `i % rows`.

    A core that subsamples stores the last codebook's sketches after the codebooks, where its block
    RAMs usually have free space.

    Parameters:
        shape: The core's build parameters.
        books: The codebooks, in the core's factor order.

    Ports:
        address (in): The read address of every bank.
        store (in): Writes `sketches` to the next sketch address.
        sketches (in): A word for each bank, a cycle after `store`.
        access (in): Codeword writes, in a writable core.
        rows (out): The word of each bank.

    Latency: `MASK_LATENCY` cycles from `address` to `rows`.
    Reference: none; it stores the codebook that `unbundle.model.reference.scan.scan_codebook`
        reads.
    """

    def __init__(self, shape: Shape, books: Books) -> None:
        self._shape, self._books = shape, books
        super().__init__(
            {
                "address": In(range(compute_scan_addresses(shape)[-1] + shape.sketch_words)),
                "store": In(1),
                "sketches": In(shape.span).array(shape.rows),
                "access": In(make_access_layout(shape)),
                "rows": Out(shape.fold).array(shape.rows),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape = Module(), self._shape
        padded = np.concatenate(
            [np.pad(book, [(0, -len(book) % shape.rows), (0, 0)]) for book in self._books]
        )
        storing = delay_signal(m, self.store, 1, "storing", strobe=True)
        sketch_address, _ = add_counter(m, max(1, shape.sketch_words), storing, "sketch_address")
        for row in range(shape.rows):
            words = pack_chunks(shape, padded[row :: shape.rows]) + [0] * shape.sketch_words
            m.submodules[f"bank{row}"] = bank = make_codebook_memory(shape, words)
            read = bank.read_port()
            m.d.comb += [
                read.addr.eq(add_register_copy(m, self.address, f"address{row}")),
                # The address and the read take a cycle each. Then one register takes the block
                # RAM's slow output, and the last drives the probes.
                self.rows[row].eq(delay_signal(m, read.data, MASK_LATENCY - 2, f"row{row}")),
            ]
            if shape.writable or shape.span:
                self._add_write_port(m, bank.write_port(), row, storing, sketch_address)
        return m

    def _add_write_port(
        self, m: Module, port: Any, row: int, storing: Any, sketch_address: Any
    ) -> None:
        """Write a sketch while `storing`, and otherwise a codeword of `access`."""
        shape, write = self._shape, self.access
        row_bits, starts = count_index_bits(shape.rows), compute_scan_addresses(shape)
        sketch_write = [
            port.addr.eq(starts[-1] + sketch_address),
            port.data.eq(self.sketches[row]),
            port.en.eq(storing),
        ]
        if not shape.writable:
            m.d.comb += sketch_write
            return
        with m.If(storing if shape.span else 0):
            m.d.comb += sketch_write
        with m.Else():
            m.d.comb += port.data.eq(write.word)
            for factor, start in enumerate(starts[:-1]):
                index = extract_index(shape, write.key, factor)
                with m.If(write.factors[factor]):
                    m.d.comb += [
                        port.addr.eq(start + index[row_bits:] * shape.chunks + write.chunk),
                        port.en.eq(write.write & (index[:row_bits] == row)),
                    ]
