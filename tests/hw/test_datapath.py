"""A cocotb bench for each block of the datapath."""

import random
from collections import defaultdict

import numpy as np
import pytest
from tests.hw.blocks import make_books, pack_fields, pack_indices, split_chunks

from unbundle.model.reference import vectors
from unbundle.model.reference.lfsr import generate_noise, generate_random_bits, iterate_states
from unbundle.model.reference.scan import apply_threshold
from unbundle.spec import lfsr, timing
from unbundle.spec.shape import Shape
from unbundle_hw import layouts
from unbundle_hw.datapath.hit_queues import HitQueues
from unbundle_hw.datapath.lfsr import Lfsr, NoiseSource
from unbundle_hw.datapath.popcount import HammingDistance
from unbundle_hw.datapath.rom import ProductRom, RowRom, compute_scan_addresses, make_access_layout
from unbundle_hw.datapath.similarity import SimilarityArray, make_probe_write_layout
from unbundle_hw.datapath.threshold import ThresholdUnit
from unbundle_hw.datapath.unbinder import Unbinder, make_fetch_layout
from unbundle_hw.datapath.vector_unit import VectorUnit
from unbundle_hw.layouts import Mask
from unbundle_sim.benches.ports import Script
from unbundle_sim.runner import BenchFailure

SHAPE = Shape((3, 7), 40, rows=2, probes=2, fold=16, table=16, team=2)
SEED = 0x5EED1234


@pytest.fixture
def rng():
    return random.Random(1)


@pytest.mark.parametrize("width", [4, 256])
def test_hamming_distance(rng, width):
    script, ones = Script(), (1 << width) - 1
    pairs = [(0, 0), (0, ones), (ones, ones)]
    pairs += [(rng.getrandbits(width), rng.getrandbits(width)) for _ in range(100)]
    for cycle, (a, b) in enumerate(pairs):
        script.drive(cycle, a=a, b=b)
        script.expect(cycle + timing.get_popcount_latency(width), count=(a ^ b).bit_count())
    script.run(HammingDistance(width))


def test_a_mismatch_names_the_cycle_the_signal_and_both_values():
    script = Script()
    script.drive(0, a=0b0111)
    script.expect(timing.get_popcount_latency(4), count=2)
    with pytest.raises(BenchFailure, match="cycle 3: count is 3 in the RTL and 2 in the model"):
        script.run(HammingDistance(4))


def test_waveforms_on_request(tmp_path, monkeypatch):
    monkeypatch.setenv("UNBUNDLE_WAVES", str(tmp_path))
    script = Script()
    script.expect(5, count=0)
    script.run(HammingDistance(4))
    (waves,) = tmp_path.glob("HammingDistance-*.fst")
    assert waves.stat().st_size > 0


def test_lfsr(rng):
    script, upcoming = Script(), iterate_states(SEED, lfsr.TIE_TAP)
    state = next(upcoming)
    script.drive(0, seed=SEED, load=1, advance=1)
    for cycle in range(1, 60):
        advance = rng.random() < 0.7
        script.drive(cycle, load=0, advance=advance)
        script.expect(cycle, bits=state)
        state = next(upcoming) if advance else state
    script.run(Lfsr(lfsr.TIE_TAP, lfsr.STATE_BITS))


def test_noise_source():
    script, seeds, cycle = Script(), iterate_states(SEED, lfsr.SEED_TAP), 1
    script.drive(0, seed=SEED, reseed=1, enable=1)
    for level in range(8):
        samples = [generate_noise(next(seeds), level, 20) for _ in range(2)]
        for probe in range(2):
            script.drive(cycle + probe, reseed=0, assign_seed=1 << probe, amplitude=level)
        script.drive(cycle + 2, assign_seed=0, start=1)
        script.drive(cycle + 3, start=0, advance=1)
        for group in range(5):
            for lane in range(8):
                sample = {f"samples__{lane}": samples[lane // 4][4 * group + lane % 4]}
                script.expect(cycle + 3 + group + timing.NOISE_LATENCY, **sample)
        cycle += 10
    script.run(NoiseSource(rows=4, probes=2))


def test_threshold(rng):
    script = Script()
    for cycle in range(300):
        distance, sample, live = rng.randint(0, 40), rng.randint(-480, 480), rng.random() < 0.8
        noisy = 40 - 2 * distance + sample
        level = max(-500, min(500, noisy + rng.randint(-1, 1)))
        script.drive(cycle, distance=distance, noise=sample)
        script.drive(cycle + 1, live=live, threshold=level)
        hits = apply_threshold(np.array([40 - 2 * distance]), np.array([sample]), level)
        script.expect(cycle + timing.THRESHOLD_LATENCY, active=live and bool(hits))
        script.expect(cycle + timing.THRESHOLD_LATENCY, activation=hits.get(0, noisy))
    script.run(ThresholdUnit(SHAPE))


def test_product_rom(rng):
    script, books = Script(), make_books(SHAPE)
    for cycle in range(60):
        indices, chunk = [rng.randrange(size) for size in SHAPE.sizes], rng.randrange(3)
        factors = rng.randint(1, 3)
        chosen = [books[f][indices[f]] for f in range(2) if factors >> f & 1]
        bits = vectors.bind(chosen) < 0
        fields = {"key": pack_indices(SHAPE, indices), "factors": factors, "chunk": chunk}
        script.drive(cycle, access=pack_fields(make_access_layout(SHAPE), **fields))
        script.expect(cycle + 2, product=split_chunks(SHAPE, bits)[chunk])
    script.run(ProductRom(SHAPE, books))


def test_row_rom():
    script, books = Script(), make_books(SHAPE)
    for book, start in zip(books, compute_scan_addresses(SHAPE), strict=False):
        for index, codeword in enumerate(book):
            for chunk, bits in enumerate(split_chunks(SHAPE, codeword < 0)):
                address = start + index // 2 * 3 + chunk
                script.drive(address, address=address)
                script.expect(address + 4, **{f"rows__{index % 2}": bits})
    script.run(RowRom(SHAPE, books))


def test_similarity_array():
    script, rng, writes = Script(), np.random.default_rng(0), defaultdict(dict)
    for scan in range(4):
        probes, rows = rng.random((2, 2, SHAPE.dim)) < 0.5
        begin, bank = 7 * scan, scan % 2
        for probe in range(2):
            for chunk, bits in enumerate(split_chunks(SHAPE, probes[probe])):
                cycle = begin + 3 * probe + chunk
                writes[cycle] |= {"probes": 1 << probe, "bank": bank, "chunk": chunk}
                writes[cycle + 1]["bits"] = bits
        for chunk in range(3):
            script.drive(begin + 7 + chunk, bank=bank, chunk=chunk)
            words = {f"rows__{row}": split_chunks(SHAPE, rows[row])[chunk] for row in range(2)}
            script.drive(begin + 9 + chunk, **words)
        similarities = [
            vectors.compute_similarities(1 - 2 * rows, 1 - 2 * probe) for probe in probes
        ]
        distances = (SHAPE.dim - np.ravel(similarities)) // 2
        script.expect(
            begin + 12 + timing.get_popcount_latency(SHAPE.fold),
            **{f"distances__{lane}": distance for lane, distance in enumerate(distances)},
        )
    for cycle, fields in writes.items():
        script.drive(cycle, write=pack_fields(make_probe_write_layout(SHAPE), **fields))
    script.run(SimilarityArray(SHAPE))


def test_hit_queues_keep_their_order_under_stalls(rng):
    script, pending = Script(), []
    for scan in range(SHAPE.max_active_scans):
        for probe in range(2):
            first_hit = 4 * scan + 3 + timing.QUEUE_LATENCY
            for group in range(4):
                hits = 3 if scan == 0 else rng.getrandbits(2)
                activations = [rng.randrange(500) for _ in range(2)]
                row = {"group": group, "hits": hits, "end": group == 3, "final": probe}
                row["single"] = hits.bit_count() + (group == 3) <= 1
                row = pack_fields(
                    layouts.make_hit_row_layout(SHAPE), activations=activations, **row
                )
                script.drive(4 * scan + group, **{f"rows__{probe}": row})
                pending += [
                    (
                        first_hit,
                        {"index": 2 * group + i, "activation": activations[i], "end": 0},
                        probe,
                    )
                    for i in range(2)
                    if hits >> i & 1
                ]
            pending.append((first_hit, {"index": 6, "activation": activations[0], "end": 1}, probe))
    script.drive(4 * SHAPE.max_active_scans, rows__0=0, rows__1=0)
    for cycle in range(200):
        ready, valid = rng.random() < 0.6, bool(pending) and cycle >= pending[0][0]
        script.drive(cycle, hits__ready=ready)
        script.expect(cycle, hits__valid=valid)
        if valid:
            _, hit, final = pending.pop(0) if ready else pending[0]
            script.expect(
                cycle, hits__payload=pack_fields(layouts.make_hit_layout(SHAPE), final=final, **hit)
            )
    assert not pending
    script.run(HitQueues(SHAPE))


def test_unbinder(rng):
    script = Script()
    stored = [rng.getrandbits(16) for _ in range(3)]
    addresses = [{"slot": slot, "member": 1} for slot in range(3)]
    for slot, (vector, bits) in enumerate(zip(addresses, stored, strict=True)):
        script.drive(
            slot,
            signs=pack_fields(
                layouts.make_signs_layout(SHAPE), valid=1, vector=vector, chunk=2, bits=bits
            ),
        )
    fetches = [
        {"vector": addresses[2], "first": 1},
        {"vector": addresses[0], "probes": 2},
        {"vector": addresses[2], "first": 1, "with_mask": 1, "probes": 1},
    ]
    for cycle, fields in enumerate(fetches, 3):
        script.drive(
            cycle, fetch=pack_fields(make_fetch_layout(SHAPE), chunk=2, **fields), mask=0xA5C3
        )
    script.drive(6, fetch=pack_fields(make_fetch_layout(SHAPE), chunk=2))
    for cycle, probes, bits in (
        (4, 2, stored[2]),
        (5, 1, stored[2] ^ stored[0]),
        (6, 0, stored[2] ^ 0xA5C3),
    ):
        write = pack_fields(make_probe_write_layout(SHAPE), probes=probes, chunk=2, bits=bits)
        script.expect(cycle + timing.MASK_LATENCY, write=write)
    script.run(Unbinder(SHAPE))


@pytest.mark.parametrize("fold", [16, 64])
def test_vector_unit_and_its_accumulators(rng, fold):
    shape = Shape((3, 7), 40, rows=1, probes=1, fold=fold, table=16, team=2)
    script, books = Script(), make_books(shape)
    script.drive(0, seed=SEED, reseed=1)
    residual, ties, measured = np.zeros(shape.dim, np.int64), iterate_states(SEED, lfsr.TIE_TAP), []
    for step in range(80):
        first, indices = 1 + step * shape.chunks, [rng.randrange(size) for size in shape.sizes]
        last, amount = first + shape.chunks - 1, rng.randint(-300, 300)
        op, product = (
            {"key": pack_indices(shape, indices), "factors": 3},
            vectors.compute_product(books, indices),
        )
        match rng.choice(["add", "add", "overlap", "mean_abs", "sign"]):
            case "add":
                op |= {"add": 1, "amount": amount}
                residual[product < 0] += amount
            case "sign":
                op = {"sign": 1, "mask": Mask.RANDOM, "negate": amount & 1}
                sample = vectors.compute_signs(
                    residual, generate_random_bits(next(ties), shape.dim)
                )
                for chunk, bits in enumerate(split_chunks(shape, (sample < 0) ^ amount & 1)):
                    signs = pack_fields(
                        layouts.make_signs_layout(shape), valid=1, chunk=chunk, bits=bits
                    )
                    script.expect(first + chunk + timing.SIGN_LATENCY, signs=signs)
            case kind:
                op |= {"measure": 1, "magnitude": kind == "mean_abs"}
                overlap = vectors.compute_overlap(shape, residual, product)
                mean_abs = vectors.compute_mean_abs(shape, residual)
                measured.append(last + timing.get_mean_latency(fold))
                script.expect(measured[-1], mean=mean_abs if kind == "mean_abs" else overlap)
        script.drive(
            first,
            reseed=0,
            op__valid=1,
            op__payload=pack_fields(layouts.make_operation_layout(shape), **op),
        )
        script.expect(last, op__last_chunk=1)
    script.drive(last + 1, op__valid=0, op__payload=0)
    script.expect_pulses("mean_valid", measured, until=last + 20)
    script.run(VectorUnit(shape, books))
