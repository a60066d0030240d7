"""Drives the observed core, and compares every cycle with the model's events."""

import random
from typing import Any, NamedTuple

import cocotb
from cocotb.triggers import RisingEdge

from unbundle.spec.events import Signal
from unbundle.spec.shape import Shape
from unbundle_sim.benches import clocking
from unbundle_sim.runner import read_job, write_report

Events = dict[tuple[int, int], int]
"""The values in one cycle, by signal and index."""
LANE_FIELD_BITS = 24
"""Bits that the observed core gives each lane's value."""
TIMEOUT_CYCLES = 1000


class Transfer(NamedTuple):
    """A packet, and for a query what each of its cycles must show."""

    words: list[int]
    expected: dict[int, Events] | None = None
    reset_at: int | None = None
    """Reset the core in this cycle of the query, and go on to the next packet."""


class Job(NamedTuple):
    shape: Shape
    transfers: list[Transfer]
    idle: float
    """The probability of a gap before each input word, and of a stall in each output cycle."""
    seed: int
    rules: list[str]
    """The message for each bit of the observed core's `violations`."""


def extract_signed_field(packed: int, lane: int) -> int:
    half = 1 << LANE_FIELD_BITS - 1
    return ((packed >> LANE_FIELD_BITS * lane) + half) % (2 * half) - half


def sample_events(dut: Any, shape: Shape) -> Events:
    actual: Events = {}
    for valid, ports in (
        (dut.live, {Signal.SIMILARITY: dut.similarities, Signal.NOISE: dut.noise}),
        (dut.active, {Signal.ACTIVATION: dut.activations}),
    ):
        if lanes := int(valid.value):
            for signal, port in ports.items():
                packed = int(port.value)
                for lane in range(shape.lanes):
                    if lanes >> lane & 1:
                        actual[signal, lane] = extract_signed_field(packed, lane)
    if dut.estimate_valid.value:
        bits = int(dut.estimate.value)
        for index in range(-(-shape.fold // 32)):
            actual[Signal.ESTIMATE, index] = bits >> 32 * index & 0xFFFF_FFFF
    if dut.mean_valid.value:
        actual[Signal.MEAN, 0] = extract_signed_field(int(dut.mean.value), 0)
    if dut.weight_valid.value:
        actual[Signal.WEIGHT, int(dut.key.value) % (1 << 62)] = extract_signed_field(
            int(dut.weight.value), 0
        )
    if dut.signature_valid.value:
        high, low = divmod(int(dut.signature_bits.value), 1 << 32)
        actual[Signal.SIGNATURE, 0], actual[Signal.SIGNATURE, 1] = low, high
    if dut.collision_valid.value:
        actual[Signal.COLLISION, int(dut.collision_key.value) % (1 << 62)] = int(
            dut.collision.value
        )
    if dut.o__valid.value and dut.o__ready.value:
        word = int(dut.o__payload.value)
        actual[Signal.REPLY, word >> 32] = word & 0xFFFF_FFFF
    return actual


def compare_events(location: str, actual: Events, expected: Events) -> None:
    if actual != expected:
        key = min(k for k in actual.keys() | expected.keys() if actual.get(k) != expected.get(k))
        raise AssertionError(
            f"{location}: {Signal(key[0]).name.lower()}[{key[1]}] is {actual.get(key, 'absent')} "
            f"in the RTL and {expected.get(key, 'absent')} in the model"
        )


class Bench:
    def __init__(self, dut: Any, job: Job) -> None:
        self.dut, self.job, self.random = dut, job, random.Random(job.seed)
        self.covered: set[int] = set()
        self.valid = False

    async def transfer(self, number: int, transfer: Transfer, next_word: int | None) -> None:
        """Send one packet and check its reply. `next_word` is presented early, as a host would."""
        dut, words, expected = self.dut, transfer.words, transfer.expected or {}
        last_cycle = max(expected, default=-1)
        sent = cycle = waited = 0
        valid = self.valid
        while sent < len(words) or cycle <= last_cycle:
            word = words[sent] if sent < len(words) else next_word
            valid = word is not None and (valid or self.random.random() >= self.job.idle)
            dut.i__valid.value = valid
            dut.i__payload.value = word if valid else self.random.getrandbits(32)
            dut.o__ready.value = self.random.random() >= self.job.idle
            await RisingEdge(dut.clk)

            location = f"packet {number}, cycle {cycle}"
            if violations := int(dut.violations.value):
                messages = (
                    rule for bit, rule in enumerate(self.job.rules) if violations >> bit & 1
                )
                raise AssertionError(f"{location}: {'; '.join(messages)}")
            self.covered.add(int(dut.coverage.value))
            starved = sent < len(words) and not valid
            stalled = dut.o__valid.value and not dut.o__ready.value
            if dut.busy.value:
                compare_events(
                    location, sample_events(dut, self.job.shape), expected.get(cycle, {})
                )
                assert not stalled, f"{location}: a stall was counted"
                cycle, waited = cycle + 1, 0
            else:
                compare_events(location, sample_events(dut, self.job.shape), {})
                assert starved or stalled or not expected, f"{location}: idle with work to do"
                waited += 1
                assert waited < TIMEOUT_CYCLES + 40 * len(words), f"{location}: the core hangs"
            if valid and dut.i__ready.value:
                assert sent < len(words), f"{location}: took a word of the next packet"
                sent, valid = sent + 1, False
            if cycle == transfer.reset_at:
                valid = False
                dut.i__valid.value = 0
                await clocking.reset(dut)
                break
        self.valid = valid


@cocotb.test()
async def matches_the_model(dut: Any) -> None:
    job: Job = read_job()
    bench = Bench(dut, job)
    dut.i__valid.value = dut.i__payload.value = dut.o__ready.value = 0
    await clocking.start(dut)
    for number, transfer in enumerate(job.transfers):
        next_word = job.transfers[number + 1].words[0] if number + 1 < len(job.transfers) else None
        await bench.transfer(number, transfer, next_word)
    write_report(bench.covered)
