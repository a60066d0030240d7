"""Exchanges with a timeout for each query.

`seconds` has an entry for each query, from which its elapsed time is subtracted in place.
"""

import time
from collections.abc import Callable

import numpy as np

from unbundle.host.errors import ABORT_ERRORS
from unbundle.spec.arrays import Floats
from unbundle.spec.packets import Device, Outcome, Packets, Words, raise_with_replies
from unbundle.spec.replies import compute_cycle_fractions, parse_outcomes
from unbundle.spec.settings import build_setup_packet, parse_setup
from unbundle.spec.shape import Shape

EMPTY_REPLY = np.array([Outcome.EXHAUSTED], np.uint32)
"""Substitutes for the reply to an aborted query."""
TIME_BUDGET_FRACTION = 0.8
"""The fraction of the remaining time that is scheduled, since later rounds can be slower."""


def exchange_within(device: Device, setup: Words, queries: Packets, seconds: Floats) -> Packets:
    if device.interruptible or np.isinf(seconds).all():
        return device.exchange_within(setup, queries, seconds)
    return exchange_with_deepening(device.exchange, device.shape, setup, queries, seconds)


def exchange_with_deepening(
    exchange: Callable[[Words, Packets], Packets],
    shape: Shape,
    setup: Words,
    queries: Packets,
    seconds: Floats,
) -> Packets:
    """Iterative deepening: search for one round, then for as many as the remaining time allows.

    A core replies only at the end of a search, and a shorter search is a prefix of a longer one.
    """
    settings, schedule = parse_setup(setup)
    packets, rounds = queries.split(), 1
    replies, rows = [EMPTY_REPLY] * len(packets), np.arange(len(packets))
    while len(rows):
        limited_setup = build_setup_packet(shape, settings._replace(budget=rounds), schedule)
        start_time = time.monotonic()
        try:
            received = exchange(limited_setup, Packets.join([packets[row] for row in rows]))
        except ABORT_ERRORS as error:  # Its replies are for a reduced budget.
            finished_rows = np.setdiff1d(np.arange(len(packets)), rows)
            raise_with_replies(
                error, finished_rows, Packets.join([replies[row] for row in finished_rows])
            )
        # Cores run in parallel, so a query's time exceeds its fraction of the total cycles.
        elapsed = np.minimum(1, shape.cores * compute_cycle_fractions(received)) * (
            time.monotonic() - start_time
        )
        seconds[rows] -= elapsed
        for row, reply in zip(rows, received.split(), strict=True):
            if not np.array_equal(reply, EMPTY_REPLY):
                replies[row] = reply
        exhausted = parse_outcomes(received) == Outcome.EXHAUSTED
        if rounds == settings.budget:
            break
        affordable_rounds = np.floor(
            TIME_BUDGET_FRACTION * rounds * seconds[rows] / np.maximum(elapsed, 1e-9)
        )
        seconds[rows[exhausted & (affordable_rounds <= rounds)]] = 0
        unfinished = exhausted & (affordable_rounds > rounds)
        rows, rounds = (
            rows[unfinished],
            int(affordable_rounds[unfinished].min(initial=settings.budget)),
        )
    return Packets.join(replies)
