"""Subsampling: the residual's strongest elements, and the sketch of a vector's bits there."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape
from unbundle.spec.subsampling import MAGNITUDE_SHIFT, SUBSAMPLE_RATIO
from unbundle.spec.timing import MASK_LATENCY
from unbundle_hw import layouts
from unbundle_hw.pipeline import add_counter, add_register, add_wire, delay_signal, is_greater


def make_offsets_layout(shape: Shape) -> data.ArrayLayout:
    """The offset of the strongest element in each group of a chunk."""
    return data.ArrayLayout(range(SUBSAMPLE_RATIO), shape.fold // SUBSAMPLE_RATIO)


def make_sketching_layout(shape: Shape) -> data.StructLayout:
    """How one chunk of a vector goes into a word of its sketch."""
    return data.StructLayout(
        {
            "offsets": make_offsets_layout(shape),
            "continues": 1,  # this chunk goes into the same word as the previous one
            "stores": 1,  # this chunk ends a word of a codeword's sketch
        }
    )


def add_sketch_register(m: Module, shape: Shape, bits: Any, control: Any, name: str) -> Any:
    """The word so far, a cycle later."""
    word = Signal(shape.span, name=name, reset_less=True)
    groups = (
        Array(bits.word_select(group, SUBSAMPLE_RATIO)) for group in range(len(control.offsets))
    )
    sampled = (group[offset] for group, offset in zip(groups, control.offsets, strict=True))
    m.d.sync += word.eq(Cat(*sampled, Mux(control.continues, word, 0)))
    return word


class GroupArgmax(wiring.Component):
    """Stores the offset of the largest magnitude in each group of `SUBSAMPLE_RATIO` elements.

    Parameters:
        shape: The core's build parameters.

    Ports:
        magnitudes, valid, chunk (in): A chunk of the residual's magnitudes, and its index.
        read_chunk (in): The chunk to read.
        offsets (out): That chunk's offsets.

    Latency: 2 cycles from `valid` to the write, and 2 from `read_chunk` to `offsets`.
    Reference: `unbundle.model.reference.sweep.select_sketch_elements`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "magnitudes": In(layouts.make_elements_layout(shape)),
                "valid": In(1),
                "chunk": In(range(shape.chunks)),
                "read_chunk": In(range(shape.chunks)),
                "offsets": Out(make_offsets_layout(shape)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape = Module(), self._shape
        m.submodules.offset_memory = offset_memory = memory.Memory(
            shape=make_offsets_layout(shape), depth=shape.chunks, init=[]
        )
        write = offset_memory.write_port()
        read = offset_memory.read_port()
        magnitudes = [each[MAGNITUDE_SHIFT : shape.weight_bits] for each in self.magnitudes]
        pair_offsets, pair_maxima = [], []
        for pair, (a, b) in enumerate(zip(magnitudes[::2], magnitudes[1::2], strict=True)):
            second = add_wire(m, is_greater(b, a), f"pair{pair}_second")
            pair_offsets.append(add_register(m, second, f"pair{pair}_offset"))
            pair_maxima.append(add_register(m, Mux(second, b, a), f"pair{pair}_maximum"))
        for group, offset in enumerate(write.data):
            upper = add_wire(
                m,
                is_greater(pair_maxima[2 * group + 1], pair_maxima[2 * group]),
                f"group{group}_upper",
            )
            index = Cat(Mux(upper, pair_offsets[2 * group + 1], pair_offsets[2 * group]), upper)
            m.d.comb += offset.eq(add_register(m, index, f"group{group}_offset"))
        m.d.comb += [
            write.addr.eq(delay_signal(m, self.chunk, 2, "chunk")),
            write.en.eq(delay_signal(m, self.valid, 2, "valid")),
            read.addr.eq(self.read_chunk),
            self.offsets.eq(add_register(m, read.data, "offsets_read")),
        ]
        return m


class SketchMemory(wiring.Component):
    """The last codebook's sketches, written and read in order, for a core with no `RowRom`.

    The memory has one port, so it fits an iCE40's SPRAM.

    Parameters:
        shape: The core's build parameters.

    Ports:
        store (in): Writes the next word.
        word (in): The data, a cycle after `store`.
        scanning (in): Reads the next word.
        row (out): The word that was read.

    Latency: `MASK_LATENCY` cycles from `scanning` to `row`.
    Reference: none; it stores the subsampled codebook of
        `unbundle.model.reference.sweep.propose_by_sweep`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {"store": In(1), "word": In(shape.span), "scanning": In(1), "row": Out(shape.span)}
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape = Module(), self._shape
        m.submodules.storage = storage = memory.Memory(
            shape=shape.span, depth=shape.sketch_words, init=[], attrs={"uninitialised": 1}
        )
        write = storage.write_port()
        read = storage.read_port()
        storing = delay_signal(m, self.store, 1, "storing", strobe=True)
        reading = delay_signal(m, self.scanning, MASK_LATENCY - 1, "reading", strobe=True)
        address, _ = add_counter(m, shape.sketch_words, storing | reading, "address")
        m.d.comb += [
            write.addr.eq(address),
            write.data.eq(self.word),
            write.en.eq(storing),
            read.addr.eq(address),
            read.en.eq(~storing),
            self.row.eq(read.data),
        ]
        return m
