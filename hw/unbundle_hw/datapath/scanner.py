"""Streams a codebook past the probes: ROM, similarity array, noise, thresholds, hit queues."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.arrays import Books
from unbundle.spec.lfsr import STATE_BITS
from unbundle.spec.shape import Shape
from unbundle.spec.timing import (
    MASK_LATENCY,
    NOISE_LATENCY,
    PROBE_LATENCY,
    THRESHOLD_LATENCY,
    get_similarity_latency,
)
from unbundle_hw import layouts
from unbundle_hw.datapath.hit_queues import HitQueues
from unbundle_hw.datapath.lfsr import NoiseSource
from unbundle_hw.datapath.rom import RowRom, compute_scan_addresses, make_access_layout
from unbundle_hw.datapath.similarity import SimilarityArray, make_probe_write_layout
from unbundle_hw.datapath.sketches import SketchMemory, add_sketch_register, make_sketching_layout
from unbundle_hw.datapath.threshold import ThresholdUnit
from unbundle_hw.pipeline import add_counter, add_register_copy, delay_signal, is_at_most_one_hot


def make_scan_layout(shape: Shape) -> data.StructLayout:
    """`probes` has a bit for each probe in use, from the first."""
    return data.StructLayout({"factor": range(shape.factors), "probes": shape.probes, "bank": 1})


class Scanner(wiring.Component):
    """Runs scans back to back, each starting in the cycle after it is accepted.

    With one row it has no ROM, and reads codewords through the vector unit. In a subsampled sweep
    the rows are sketches.

    Parameters:
        shape: The core's build parameters.
        books: The codebooks, in the core's factor order.

    Ports:
        setup (in): The settings of the last setup packet.
        seed (in): The LFSR state for a new query.
        reseed (in): Loads `seed`.
        threshold (in): A noisy similarity above it is a hit.
        write (in): The next scan's probes, from the unbinder.
        subsample (in): The current round is a subsampled sweep.
        gathering (in): The last codebook is being read, to store its sketches.
        sketching (in): Controls that store.
        probe_loaded (in): Seeds a probe's noise, one bit per probe.
        scan (in): The scans to run.
        access (in): Codeword writes, in a writable core.
        op (out): Operations for the vector unit; zero when idle.
        mask (in): The vector unit's codeword chunk, with one row.
        hits (out): The hits, in key order.
        live (out): The lanes whose similarity and noise are valid. Only the benches read it.

    Latency: `get_similarity_latency(lane_bits) + THRESHOLD_LATENCY + QUEUE_LATENCY` cycles from a
        scan's last read to its first hit.
    Reference: `unbundle.model.reference.scan.scan_codebook`.
    """

    def __init__(self, shape: Shape, books: Books) -> None:
        self._shape, self._books = shape, books
        self.array = SimilarityArray(shape)
        self.noise = NoiseSource(
            shape.rows, shape.resonator_probes, overlap=shape.max_active_scans > 1
        )
        self.threshold_units = [ThresholdUnit(shape) for _ in range(shape.lanes)]
        super().__init__(
            {
                "setup": In(layouts.SETUP),
                "seed": In(STATE_BITS),
                "reseed": In(1),
                "threshold": In(layouts.make_threshold_shape(shape)),
                "write": In(make_probe_write_layout(shape)),
                "subsample": In(1),
                "gathering": In(1),
                "sketching": In(make_sketching_layout(shape)),
                "probe_loaded": In(shape.probes),
                "scan": In(stream.Signature(make_scan_layout(shape))),
                "access": In(make_access_layout(shape)),
                "op": Out(layouts.make_operation_signature(shape)),
                "mask": In(shape.fold),
                "hits": Out(stream.Signature(layouts.make_hit_layout(shape))),
                "live": Out(shape.lanes),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape, array = Module(), self._shape, self.array
        m.submodules.array, m.submodules.noise = array, self.noise
        groups = shape.row_groups
        busy = Signal()
        job = Signal(make_scan_layout(shape), reset_less=True)
        group = Signal(range(max(groups)), reset_less=True)
        last_group = Signal()
        shorter = (self.subsample, shape.sketch_chunks) if shape.span else None
        chunk, last_chunk = add_counter(m, shape.chunks, busy, "chunk", shorter)
        accept = self.scan.valid & self.scan.ready
        m.d.comb += self.scan.ready.eq(~busy | last_chunk & last_group)
        with m.If(self.scan.ready):
            m.d.sync += [
                busy.eq(self.scan.valid),
                job.eq(self.scan.payload),
                group.eq(0),
                last_group.eq(Array(count == 1 for count in groups)[self.scan.payload.factor]),
            ]
        with m.Elif(last_chunk):
            m.d.sync += [
                group.eq(group + 1),
                last_group.eq(group == Array(max(0, count - 2) for count in groups)[job.factor]),
            ]

        if shape.rows == 1:
            self._read_shared_rom(m, busy, job.factor, group)
        else:
            self._read_row_rom(m)
        probe_delay = MASK_LATENCY - PROBE_LATENCY
        m.d.comb += [
            array.write.eq(self.write),
            array.start.eq(delay_signal(m, accept, probe_delay + 1, "array_start")),
            array.bank.eq(delay_signal(m, job.bank, probe_delay, "bank")),
            array.chunk.eq(delay_signal(m, chunk, probe_delay, "chunk")),
        ]
        latency = get_similarity_latency(shape.lane_bits)
        noise_delay = latency - NOISE_LATENCY
        advance = delay_signal(m, busy & last_chunk, noise_delay, "advance", strobe=True)
        m.d.comb += [
            self.noise.seed.eq(self.seed),
            self.noise.reseed.eq(self.reseed),
            self.noise.enable.eq(self.setup.resonate),
            self.noise.amplitude.eq(self.setup.noise),
            self.noise.assign_seed.eq(
                delay_signal(m, self.probe_loaded, noise_delay, "probe_loaded", strobe=True)
            ),
            self.noise.start.eq(delay_signal(m, accept, noise_delay, "noise_start")),
            self.noise.advance.eq(advance),
        ]
        valid = delay_signal(m, advance, NOISE_LATENCY, "valid", strobe=True)
        delayed_job = delay_signal(m, job, latency, "job")
        delayed_last_group = delay_signal(m, last_group, latency, "last_group")
        self._add_thresholds(m, valid, delayed_job, delayed_last_group)
        return m

    def _read_shared_rom(self, m: Module, busy: Any, factor: Any, group: Any) -> None:
        shape = self._shape
        with m.If(busy & ~self.subsample if shape.span else busy):
            m.d.comb += [
                self.op.valid.eq(1),
                self.op.payload.key.eq(layouts.pack_key(shape, [group] * shape.factors)),
                self.op.payload.factors.eq(1 << factor),
            ]
        row = self.mask
        if shape.span:
            m.submodules.sketches = sketches = SketchMemory(shape)
            m.d.comb += [
                sketches.store.eq(self.sketching.stores),
                sketches.word.eq(self.write.bits),
                sketches.scanning.eq(busy & self.subsample),
            ]
            row = Mux(self.subsample, sketches.row, self.mask)
        m.d.comb += self.array.rows[0].eq(row)

    def _read_row_rom(self, m: Module) -> None:
        shape, starts = self._shape, compute_scan_addresses(self._shape)
        m.submodules.rom = rom = RowRom(shape, self._books)
        address = Signal.like(rom.address, reset_less=True)
        with m.If(~self.scan.ready | self.gathering):
            m.d.sync += address.eq(address + 1)
        with m.Elif(self.subsample & self.scan.valid):
            m.d.sync += address.eq(starts[-1])
        with m.Else():
            m.d.sync += address.eq(Array(starts[:-1])[self.scan.payload.factor])
        m.d.comb += [rom.address.eq(address), rom.access.eq(self.access)]
        m.d.comb += [a.eq(b) for a, b in zip(self.array.rows, rom.rows, strict=True)]
        m.d.comb += rom.store.eq(self.sketching.stores)
        for row, bits in enumerate(rom.rows if shape.span else ()):
            m.d.comb += rom.sketches[row].eq(
                add_sketch_register(m, shape, bits, self.sketching, f"sketch{row}")
            )

    def _add_thresholds(self, m: Module, valid: Any, job: Any, last_group: Any) -> None:
        shape = self._shape
        m.submodules.queues = queues = HitQueues(shape)
        wiring.connect(m, queues.hits, wiring.flipped(self.hits))
        last_rows = Array((length - 1) % shape.rows for length in shape.lengths)
        rows = [valid & (~last_group | (row <= last_rows[job.factor])) for row in range(shape.rows)]
        m.d.comb += self.live.eq(Cat(row & probe for probe in job.probes for row in rows))
        live = delay_signal(m, self.live, THRESHOLD_LATENCY - 1, "live", strobe=True)
        ends = job.probes & (valid & last_group).replicate(shape.probes)
        ends = delay_signal(m, ends, THRESHOLD_LATENCY, "ends", strobe=True)
        group = Signal.like(queues.rows[0].group, name="activated_group")
        with m.If(delay_signal(m, valid, THRESHOLD_LATENCY, "activated", strobe=True)):
            m.d.sync += group.eq(Mux(ends[0], 0, group + 1))
        for probe, row in enumerate(queues.rows):
            m.d.comb += [
                row.group.eq(group),
                row.end.eq(ends[probe]),
                row.final.eq(~Cat(ends, 0)[probe + 1]),
                row.single.eq(is_at_most_one_hot(Cat(row.hits, row.end))),
            ]
        thresholds = [
            add_register_copy(m, self.threshold, f"threshold{probe}")
            for probe in range(shape.probes)
        ]
        for lane, unit in enumerate(self.threshold_units):
            m.submodules[f"threshold_unit{lane}"] = unit
            row, row_index = queues.rows[lane // shape.rows], lane % shape.rows
            m.d.comb += [
                unit.distance.eq(self.array.distances[lane]),
                unit.live.eq(live[lane]),
                unit.threshold.eq(thresholds[lane // shape.rows]),
                row.hits[row_index].eq(unit.active),
            ]
            if lane < len(self.noise.samples):
                m.d.comb += unit.noise.eq(self.noise.samples[lane])
                m.d.comb += row.activations[row_index].eq(unit.activation)
