"""The store of estimates and sub-queries, and the probes made from them."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape, count_index_bits
from unbundle.spec.subsampling import SUBSAMPLE_RATIO
from unbundle.spec.timing import MASK_LATENCY
from unbundle_hw import layouts
from unbundle_hw.datapath.similarity import make_probe_write_layout
from unbundle_hw.datapath.sketches import GroupArgmax, add_sketch_register, make_sketching_layout
from unbundle_hw.pipeline import add_fanout, add_register, delay_signal


def make_fetch_layout(shape: Shape) -> data.StructLayout:
    """One stored chunk that goes into a probe. With the last of them, `probes` names the probe."""
    return data.StructLayout(
        {
            "vector": layouts.make_vector_address_layout(shape),
            "chunk": range(shape.chunks),
            "first": 1,
            "with_mask": 1,
            "probes": shape.probes,
            "bank": 1,
            "gather": 1,  # the chunk is for a codeword's sketch, not for a probe
        }
    )


class Unbinder(wiring.Component):
    """Stores estimates and sub-queries, and XORs them into probes.

    Parameters:
        shape: The core's build parameters.

    Ports:
        signs (in): A chunk to store, from the vector unit.
        fetch (in): A stored chunk to XOR into the probe.
        mask (in): The vector unit's product, which a sweep also XORs in.
        subsample (in): The current round is a subsampled sweep.
        magnitudes, magnitudes_valid (in): The residual's magnitudes in chunk `signs.chunk`, for
            subsampling.
        write (out): A chunk of the probe, or of its sketch when subsampling.
        sketching (out): Controls the scanner's sketch registers, in step with `write`.

    Latency: `MASK_LATENCY` cycles from the last fetch to `write`; the memory read takes the last
        two.
    Reference: `unbundle.model.reference.resonator.unbind` and
        `unbundle.model.reference.vectors.bind`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "signs": In(layouts.make_signs_layout(shape)),
                "fetch": In(make_fetch_layout(shape)),
                "mask": In(shape.fold),
                "subsample": In(1),
                "magnitudes": In(layouts.make_elements_layout(shape)),
                "magnitudes_valid": In(1),
                "write": Out(make_probe_write_layout(shape)),
                "sketching": Out(make_sketching_layout(shape)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape = Module(), self._shape
        address = Cat(self.signs.chunk, self.signs.vector)
        m.submodules.store = store = memory.Memory(
            shape=shape.fold, depth=1 << len(address), init=[]
        )
        write = store.write_port()
        read = store.read_port()
        read_stage = delay_signal(m, self.fetch, MASK_LATENCY - 2, "read_stage")
        data_stage = add_register(m, read_stage, "data_stage")
        bind_stage = add_register(m, data_stage, "bind_stage")
        probe = Signal(shape.fold, reset_less=True)
        masked = add_fanout(m, data_stage.first & data_stage.with_mask, shape.fold, "masked")
        continued = add_fanout(m, ~data_stage.first, shape.fold, "continued")
        # With one row a codeword's sketch is made here too, without the sub-query.
        codeword_only = data_stage.gather & (shape.rows == 1)
        stored = add_register(m, Mux(codeword_only, 0, read.data), "stored")
        m.d.sync += probe.eq((self.mask & masked | probe & continued) ^ stored)
        m.d.comb += [
            write.addr.eq(address),
            write.data.eq(self.signs.bits),
            write.en.eq(self.signs.valid),
            read.addr.eq(Cat(read_stage.chunk, read_stage.vector)),
            self.write.probes.eq(bind_stage.probes),
            self.write.bank.eq(bind_stage.bank),
        ]
        if shape.span:
            m.submodules.argmax = argmax = GroupArgmax(shape)
            m.d.comb += [
                argmax.magnitudes.eq(self.magnitudes),
                argmax.valid.eq(self.magnitudes_valid),
                argmax.chunk.eq(self.signs.chunk),
                argmax.read_chunk.eq(read_stage.chunk),
                self.sketching.offsets.eq(argmax.offsets),
            ]
            self._add_sketch(m, data_stage.chunk, bind_stage.chunk, self.mask ^ stored, probe)
        else:
            m.d.comb += [self.write.bits.eq(probe), self.write.chunk.eq(bind_stage.chunk)]
        return m

    def _add_sketch(self, m: Module, next_chunk: Any, chunk: Any, bits: Any, probe: Any) -> None:
        """Drive `write` with the sketch of `bits` when subsampling, and otherwise with `probe`."""
        shape, control = self._shape, self.sketching
        in_word = count_index_bits(SUBSAMPLE_RATIO * shape.span // shape.fold)
        gathers = delay_signal(m, self.fetch.gather, MASK_LATENCY - 1, "gathers", strobe=True)
        ends = (next_chunk == shape.chunks - 1) | Cat(next_chunk, Const(0, in_word))[:in_word].all()
        m.d.sync += control.continues.eq(self.subsample & next_chunk[:in_word].any())
        m.d.sync += control.stores.eq(gathers & ends)
        word = add_sketch_register(m, shape, bits, control, "sketch")
        low_bits = Mux(self.subsample, word[: shape.fold], probe)
        m.d.comb += [
            self.write.bits.eq(Cat(low_bits, word[shape.fold :])),
            self.write.chunk.eq(Mux(self.subsample, chunk[in_word:], chunk)),
        ]
