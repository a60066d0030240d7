"""Compares a core with the reference's values, on each of the engine's cycles."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from unbundle.model.engine.device import ModelDevice
from unbundle.spec.arrays import Books
from unbundle.spec.events import Signal
from unbundle.spec.packets import LONG_LSB, Outcome, Words, build_codeword_packets
from unbundle.spec.shape import Shape
from unbundle_sim.benches.core import Events, Job, Transfer
from unbundle_sim.expected import compute_expected_events
from unbundle_sim.observed import ObservedCore
from unbundle_sim.runner import run_bench

Case = tuple[Words, Words]
"""A setup packet and a query packet."""


def check_core(
    shape: Shape,
    arrays: Books,
    cases: Sequence[Case],
    *,
    idle: float = 0.3,
    resets: int = 0,
    seed: int = 0,
) -> dict[str, bool]:
    """Raise `BenchFailure` at the first mismatch; otherwise return the coverage of the cases.

    Both streams pause in a fraction `idle` of their cycles. The first `resets` cases are
    interrupted by a reset, and run again. A writable core starts with other codebooks, and loads
    `arrays`.
    """
    model, rng = ModelDevice(shape, arrays, threads=1), np.random.default_rng(seed)
    transfers, outcomes = [], set()
    if shape.writable:
        transfers += [Transfer(words.tolist()) for words in build_codeword_packets(arrays).split()]
    for number, (setup, query) in enumerate(cases):
        expected: dict[int, Events] = defaultdict(dict)
        reply_started = []
        for cycle, signal, index, value in compute_expected_events(
            model, arrays, setup, query
        ).tolist():
            expected[cycle][signal, index] = value
            reply_started += [value] if signal == Signal.REPLY else []
        outcomes.add(Outcome(reply_started[-1] % (1 << LONG_LSB)))
        complete = Transfer(query.tolist(), dict(expected))
        if number < resets:
            interrupted = complete._replace(reset_at=int(rng.integers(1, max(expected))))
            transfers += [Transfer(setup.tolist()), interrupted]
        if number < resets or not number or not np.array_equal(setup, cases[number - 1][0]):
            transfers.append(Transfer(setup.tolist()))
        transfers.append(complete)

    core = ObservedCore(shape, [-array for array in arrays] if shape.writable else arrays)
    coverage = run_bench(
        core, "unbundle_sim.benches.core", Job(shape, transfers, idle, seed, core.rules)
    )
    return {
        **{name: any(bits >> i & 1 for bits in coverage) for i, name in enumerate(core.points)},
        **{f"ended {outcome.name}": outcome in outcomes for outcome in Outcome},
        "reset in flight": resets > 0,
    }
