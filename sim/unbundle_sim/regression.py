"""The random regression: compiled RTL against the model, reply for reply.

python -m unbundle_sim.regression --shapes 100 --queries 1000
"""

from dataclasses import replace

import click
import numpy as np

from unbundle.model.engine.device import ModelDevice
from unbundle.search.codec import parse_replies
from unbundle.spec.packets import Packets
from unbundle.spec.shape import MAX_CORES
from unbundle_sim.devices import make_simulated_core
from unbundle_sim.scenarios import (
    make_random_books,
    make_random_queries,
    make_random_setup,
    make_random_shape,
)

QUERIES_PER_SETUP = 10
CLUSTER_SEED_INTERVAL = 4
"""One seed in this many has several cores."""
MAX_CLUSTER_BITS = 2000
"""Bounds the lane and accumulator bits of all cores, and so the compile time."""


def assert_same_replies(label: str, replies: Packets, expected: Packets, skip: int = 0) -> None:
    """`skip` leaves out words at the end of each reply."""
    for number, (actual, expected_reply) in enumerate(
        zip(replies.split(), expected.split(), strict=True)
    ):
        if not np.array_equal(
            actual[: len(actual) - skip], expected_reply[: len(expected_reply) - skip]
        ):
            raise AssertionError(
                f"{label}, query {number}: {actual.tolist()} != {expected_reply.tolist()}"
            )


def check_shape(seed: int, queries: int) -> str:
    """Run one random shape, and describe it."""
    rng = np.random.default_rng(seed)
    shape = make_random_shape(rng)
    if seed % CLUSTER_SEED_INTERVAL == CLUSTER_SEED_INTERVAL - 1:
        max_cores = MAX_CLUSTER_BITS // (shape.fold * (shape.lanes + shape.residual_bits))
        shape = replace(shape, cores=int(rng.integers(2, np.clip(max_cores, 2, MAX_CORES) + 1)))
    books = make_random_books(rng, shape)
    other = make_random_shape(rng)
    reshaped = replace(
        shape,
        rows=other.rows,
        probes=other.probes,
        fold=other.fold,
        span=shape.span and other.fold,
        stride=other.stride,
    )
    rtl = make_simulated_core(shape, books)
    model = ModelDevice(shape, books, threads=1)
    other_model = ModelDevice(reshaped, books, threads=1)
    cycles = 0
    for first in range(0, queries, QUERIES_PER_SETUP):
        setup = make_random_setup(rng, shape)
        packets = make_random_queries(rng, shape, books, min(QUERIES_PER_SETUP, queries - first))
        replies, location = rtl.exchange(setup, packets), f"seed {seed}, from query {first}"
        assert_same_replies(f"{location}: RTL and model", replies, model.exchange(setup, packets))
        assert_same_replies(
            f"{location}: other lanes", replies, other_model.exchange(setup, packets), skip=2
        )
        counted = parse_replies(shape, replies).cycles.sum()
        if shape.cores == 1 and rtl.cycles != len(setup) + counted:
            raise AssertionError(
                f"{location}: {rtl.cycles} cycles passed, not those in the replies"
            )
        cycles += rtl.cycles
    return f"seed {seed}: {queries} queries and {cycles:,} cycles agree on {shape}"


@click.command()
@click.option("--shapes", default=100, show_default=True)
@click.option("--queries", default=1000, show_default=True, help="For each shape.")
@click.option("--seed", default=0, show_default=True, help="Of the first shape.")
def main(shapes: int, queries: int, seed: int) -> None:
    """Compare random cores with the model. A mismatch ends the run with its seed."""
    for offset in range(shapes):
        click.echo(check_shape(seed + offset, queries))
    click.echo(f"No mismatch in {shapes} shapes and {shapes * queries:,} queries.")


if __name__ == "__main__":
    main()
