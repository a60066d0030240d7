"""The similarity array: a tile of rows by probes."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape
from unbundle.spec.timing import PROBE_LATENCY, get_popcount_latency
from unbundle_hw.datapath.popcount import HammingDistance
from unbundle_hw.pipeline import add_register, add_register_copy, delay_signal, split_slices


def make_probe_write_layout(shape: Shape) -> data.StructLayout:
    """One chunk of the next scan's probes, with a bit for each. `bits` follow a cycle later."""
    return data.StructLayout(
        {"probes": shape.probes, "bank": 1, "chunk": range(shape.chunks), "bits": shape.lane_bits}
    )


class SimilarityArray(wiring.Component):
    """The Hamming distance of every probe to every row, summed over the chunks.

    Parameters:
        shape: The core's build parameters.

    Ports:
        write (in): The next scan's probes. They may be written, to the other bank, once this scan
            has started.
        start, bank, chunk (in): The start of a scan and the probes' address, `PROBE_LATENCY` before
            `rows`.
        rows (in): A chunk of each row.
        distances (out): The distance in lane `probe * rows + row`.

    Latency: `get_popcount_latency(lane_bits) + 1` cycles from the last chunk of `rows`.
    Reference: `unbundle.model.reference.vectors.compute_similarities`, which is
        `dim - 2 * distance`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "write": In(make_probe_write_layout(shape)),
                "start": In(1),
                "bank": In(1),
                "chunk": In(range(shape.chunks)),
                "rows": In(shape.lane_bits).array(shape.rows),
                "distances": Out(range(shape.dim + 1)).array(shape.lanes),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape = Module(), self._shape
        count_latency = PROBE_LATENCY + get_popcount_latency(shape.lane_bits)
        first = delay_signal(m, self.chunk == 0, count_latency, "first")
        storage = self._add_probe_registers if shape.chunks == 1 else self._add_probe_memories
        slices = [
            storage(m, bits, f"slice{i}") for i, bits in enumerate(split_slices(self.write.bits))
        ]
        for probe in range(shape.probes):
            bits = Cat(probes[probe] for probes in slices)
            for row in range(shape.rows):
                lane = probe * shape.rows + row
                m.submodules[f"lane{lane}"] = distance = HammingDistance(shape.lane_bits)
                total = self.distances[lane]
                earlier = Mux(first, 0, total) if shape.chunks > 1 else 0
                m.d.comb += [
                    distance.a.eq(bits),
                    distance.b.eq(self.rows[row]),
                    total.eq(
                        add_register(m, (earlier + distance.count)[: len(total)], f"distance{lane}")
                    ),
                ]
        return m

    def _add_probe_registers(self, m: Module, bits: Any, part: str) -> list[Any]:
        """One slice of each probe. Its copy of `start` and its own register take a cycle each."""
        probes, start = [], delay_signal(m, self.start, PROBE_LATENCY - 2, f"{part}_start")
        for probe, write_enable in enumerate(
            add_register_copy(m, self.write.probes, f"{part}_write_enable")
        ):
            name = f"probe{probe}_{part}"
            shadow = Signal(len(bits), name=f"{name}_shadow", reset_less=True)
            active = Signal(len(bits), name=name, reset_less=True)
            with m.If(write_enable):
                m.d.sync += shadow.eq(bits)
            with m.If(add_register_copy(m, start, f"{name}_start")):
                m.d.sync += active.eq(shadow)
            probes.append(active)
        return probes

    def _add_probe_memories(self, m: Module, bits: Any, part: str) -> list[Any]:
        """One slice of each probe, in memory. The address copy and the read take a cycle each."""
        probes = []
        write_address = add_register_copy(
            m, Cat(self.write.bank, self.write.chunk), f"{part}_write_address"
        )
        address = delay_signal(m, Cat(self.bank, self.chunk), PROBE_LATENCY - 2, f"{part}_address")
        for probe, write_enable in enumerate(
            add_register_copy(m, self.write.probes, f"{part}_write_enable")
        ):
            name = f"probe{probe}_{part}"
            banks = memory.Memory(shape=len(bits), depth=2 * self._shape.chunks, init=[])
            m.submodules[name] = banks
            port = banks.write_port()
            read = banks.read_port()
            m.d.comb += [port.addr.eq(write_address), port.data.eq(bits), port.en.eq(write_enable)]
            m.d.comb += read.addr.eq(add_register_copy(m, address, f"{name}_address"))
            probes.append(read.data)
        return probes
