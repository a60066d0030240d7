"""Mutation tests: each edits one expression in a copy of the gateware, and a bench must fail.

python -m tests.mutations [NAME ...]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
GATEWARE = ROOT / "hw" / "unbundle_hw"
COVERAGE = "test_core.py::test_every_state_and_rare_event_is_covered"
FOLDED = "test_core.py::test_shapes[folded]"
PARTITIONS = "test_core.py::test_collisions[partitions]"
WIDE = "test_core.py::test_collisions[wide]"
STRIDES = "test_core.py::test_collisions[strides]"
BITMAP = "test_core.py::test_the_occupancy_bitmap_waits_for_its_clear_and_fills_its_queue"
ONE_ROW = "test_core.py::test_subsampled_sweeps_between_other_searches[one row]"
WORDS = "test_core.py::test_subsampled_sweeps_between_other_searches[three words]"
SPARE = "test_core.py::test_spare_probes_sweep_and_do_not_resonate"
STANDALONE = "test_standalone.py::test_every_validation_rule"
WIDE_SAMPLES = "test_standalone.py::test_edge_case_frames[wide]"
GUARD = "test_standalone.py::test_the_packet_core_recovers"
CLUSTER = "test_cluster.py"


class Mutation(NamedTuple):
    file: str
    name: str
    original: str
    """Occurs exactly once in `file`."""
    replacement: str
    bench: str = COVERAGE


MUTATIONS_BY_FILE = {
    "datapath/lfsr.py": [
        ("wrong noise tap", "Lfsr(NOISE_TAP,", "Lfsr(NOISE_TAP - 1,"),
        ("noise in a sweep", " & self.enable.replicate(STATE_BITS)", ""),
        ("noise seeded late", "self.start if self._overlap else", "self.start if 1 else", ONE_ROW),
    ],
    "datapath/vector_unit.py": [
        ("wrong tie tap", "Lfsr(TIE_TAP,", "Lfsr(TIE_TAP + 1,"),
        ("mean rounded down", "shape.dim - 1, running_sum", "0, running_sum"),
    ],
    "datapath/threshold.py": [
        ("threshold off by one", "is_greater(noisy, self.threshold)", "(noisy >= self.threshold)"),
        ("missing lane stage", 'add_register(m, noisy, "compared")', "noisy"),
    ],
    "datapath/rom.py": [("missing ROM stage", "data, MASK_LATENCY - 2", "data, MASK_LATENCY - 3")],
    "datapath/popcount.py": [("wrong carry", "a & b | c & (a | b)", "a & b | c & a")],
    "datapath/scanner.py": [
        ("padding rows are live", "last_rows[job.factor]", "last_rows[job.factor] + 1"),
        (
            "idle block drives the vector bus",
            "[rom.address.eq(address),",
            "[self.op.payload.vector.member.eq(self.setup.mixed), rom.address.eq(address),",
        ),
    ],
    "datapath/similarity.py": [("one probe bank", "Cat(self.bank, ", "Cat(0, ", FOLDED)],
    "datapath/accumulators.py": [("constant tie break", "Cat(carry, value)", "Cat(1, value)")],
    "datapath/hit_queues.py": [("hit queue ignores a stall", "single & skid.i.ready", "single")],
    "datapath/sketches.py": [
        ("argmax prefers the last", "is_greater(b, a)", "b >= a", WORDS),
        ("sketch keeps stale bits", "word, 0)", "word, word)", WORDS),
    ],
    "datapath/unbinder.py": [("sketch includes sub-query", "codeword_only, 0,", "0, 0,", ONE_ROW)],
    "layouts.py": [("padding counts", "1 << last_chunk_size", "2 << last_chunk_size", FOLDED)],
    "streams.py": [("skid buffer drops a word", "overflow_valid.eq(1)", "overflow_valid.eq(0)")],
    "control/projector.py": [("projection overflows", "Mux(self.saturated, 0,", "Mux(0, 0,")],
    "control/weight_update_unit.py": [
        ("weight overflows", "Mux(magnitude[bits:].any(), -1, magnitude)", "magnitude"),
        ("L1 norm is unbounded", "grows & at_l1_limit", "grows & 0"),
        ("unit weights are not capped", "unit_weights, UNIT,", "unit_weights, 2 * UNIT,"),
    ],
    "control/weight_updater.py": [("update ignores a stall", "== 0) & ~stalled", "== 0)", FOLDED)],
    "control/merger.py": [
        ("table overflows", "count < self.setup.table", "count <= self.setup.table"),
        ("duplicates enter the table", "key_below | key_equal", "key_below"),
    ],
    "control/selector.py": [
        ("selection keeps one more", "count > self.keep", "count > self.keep + 1"),
        ("reply ignores a stall", " & (self.o.ready | ~included)", ""),
    ],
    "control/controller.py": [
        ("iterations are not reported", "self.iteration_done | rounds", "rounds"),
        ("one round too many", "rounds == setup.budget", "rounds > setup.budget"),
        ("subsampled threshold is low", "sketch_bits,", "sketch_bits - 2,", WORDS),
    ],
    "control/loader.py": [("loader ignores a gap", "self.i.valid & chunk_full", "chunk_full")],
    "control/table.py": [
        ("table survives reset", "like(self.view.count)", "like(self.view.count, reset_less=True)"),
    ],
    "control/sampler.py": [("dither is not removed", "op.replay.eq(1)", "op.replay.eq(0)")],
    "control/scan_sequencer.py": [
        ("group is reloaded too early", "other_groups, max_scans", "other_groups + 1, max_scans"),
        ("spare probe resonates", "probe[shape.resonator_probes - 1]", "probe[-1]", SPARE),
    ],
    "control/scan_proposer.py": [
        ("key is valid too early", "merge.run.eq(1)", "[merge.run.eq(1), merge.keys.valid.eq(1)]"),
    ],
    "control/proposer_mux.py": [
        ("every proposer runs", " & (self.select == index)", "", PARTITIONS)
    ],
    "core.py": [
        ("stalls count as cycles", "(self.o.ready | ~self.o.valid)", "1"),
        ("preliminary round converges", "&= ~current.preliminary", "&= 1", PARTITIONS),
        ("collisions cap their weights", "setup.mixed | ~current.collide", "1", PARTITIONS),
    ],
    "collision/coordinate_sampler.py": [
        ("every trial is greedy", "greedy ^ self.call.done", "greedy", PARTITIONS),
        ("sampler prefers the last", "score > previous_best", "score >= previous_best", PARTITIONS),
        ("stale hash bits", "is_hash_bit.eq(0)", "is_hash_bit.eq(stored.is_hash_bit)", WIDE),
    ],
    "collision/signature_generator.py": [
        ("signature from the wrong lane", "bit_select(lane_index, 1)", "bit_select(0, 1)", WIDE),
    ],
    "collision/hash_table.py": [
        ("stale bucket matches", "(m, hash_matches,", "(m, Const(1),", WIDE),
        ("other partition matches", "(build_key >= self.first_build_key) & ", "", PARTITIONS),
    ],
    "collision/collision_proposer.py": [
        ("lookups ignore a stall", "probing & enable", "probing", PARTITIONS),
        ("admission off by one", "mismatch_count <", "mismatch_count <=", PARTITIONS),
        ("build starts too early", "m.If(occupancy_bitmap.clear_done)", "m.If(1)", BITMAP),
    ],
    "collision/occupancy_bitmap.py": [
        ("bitmaps are not cleared", "self.mark | clearing", "self.mark", STRIDES),
        ("padding lanes hit", "present, -1", "-1, -1", STRIDES),
        ("bitmap queue overflows", " & ~self.full", "", BITMAP),
    ],
    "standalone/sample_unpacker.py": [("long frame passes", "too_long | ~", "~", STANDALONE)],
    "standalone/scaler.py": [
        ("offset rounded down", "(halves + 1)", "halves", STANDALONE),
        ("offset is not shifted", "(centre >> dropped)", "centre", WIDE_SAMPLES),
    ],
    "standalone/input_buffer.py": [("one frame bank", "eq(~address.bank)", "eq(0)", STANDALONE)],
    "standalone/packet_generator.py": [
        ("sign not inverted", "sign.replicate(32)", "0", STANDALONE)
    ],
    "standalone/reply_parser.py": [
        ("negligible weights kept", " & (term.weight > MAX_NEGLIGIBLE_WEIGHT)", "", STANDALONE),
    ],
    "standalone/validator.py": [
        ("cross-talk despite a gap", " & has_no_gap,", ",", STANDALONE),
        ("dominated sweep passes", " & ~thresholds.dominated", "", STANDALONE),
        (
            "no term is a neighbour",
            "is_intermodulation | neighbour",
            "is_intermodulation",
            STANDALONE,
        ),
        ("any fit is significant", "thresholds.significant & ", "", STANDALONE),
    ],
    "standalone/core.py": [
        ("one result bank", "write_bank.eq(~result", "write_bank.eq(result", STANDALONE),
        ("timeout is a cycle late", "cycles_left == 1", "cycles_left == 0", STANDALONE),
        ("result buffer ignores a stall", "| reply_serializer.o.ready", "| 1", STANDALONE),
    ],
    "standalone/reply_serializer.py": [
        ("weights lose their sign", "-magnitude, mag", "magnitude, mag", WIDE_SAMPLES),
    ],
    "cluster/dispatcher.py": [
        ("query goes to a busy core", "~is_query | free.any()", "1", CLUSTER),
        ("setup reaches one core", "targets.eq(-1)", "targets.eq(1)", CLUSTER),
    ],
    "cluster/core_wrapper.py": [("FIFO overflows", "_depth - FIFO_MARGIN", "_depth", CLUSTER)],
    "guard.py": [
        ("truncated setup counts", "configured.eq(last_word)", "configured.eq(1)", GUARD),
        ("stale word survives reset", "o.valid & out_of_reset", "o.valid", GUARD),
    ],
}
MUTATIONS = [Mutation(file, *row) for file, rows in MUTATIONS_BY_FILE.items() for row in rows]


def run_mutation(mutation: Mutation) -> str | None:
    """The bench's mismatch message, or None if the mutant passed or failed in another way."""
    with tempfile.TemporaryDirectory() as directory:
        path = shutil.copytree(GATEWARE, Path(directory, GATEWARE.name)) / mutation.file
        source = path.read_text()
        assert source.count(mutation.original) == 1, f"{mutation.name} does not apply"
        path.write_text(source.replace(mutation.original, mutation.replacement))
        run = subprocess.run(
            [sys.executable, "-m", "pytest", "-x", "--tb=line", f"tests/hw/{mutation.bench}"],
            cwd=ROOT,
            env={**os.environ, "PYTHONPATH": os.pathsep.join([directory, *sys.path])},
            capture_output=True,
            text=True,
        )
    failures = [line for line in run.stdout.splitlines() if "BenchFailure: " in line]
    return failures[0].partition("BenchFailure: ")[2] if failures else None


def main(names: list[str]) -> int:
    by_name = {mutation.name: mutation for mutation in MUTATIONS}
    selected = [by_name[name] for name in names] or MUTATIONS
    survivor_count = 0
    for mutation in selected:
        failure = run_mutation(mutation)
        survivor_count += failure is None
        print(f"{mutation.name}: {failure or 'SURVIVED'}", flush=True)
    print(f"{len(selected) - survivor_count} of {len(selected)} mutants killed")
    return survivor_count


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
