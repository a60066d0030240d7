"""Several cores behind one stream give one core's replies, in order."""

from dataclasses import replace

import numpy as np

from unbundle import Codebooks
from unbundle.ip.packet_core import PacketIp
from unbundle.model.engine.device import ModelDevice
from unbundle.search.codec import build_query_packets, parse_replies
from unbundle.spec.beats import Traffic
from unbundle.spec.packets import Packets, Rejection, build_codeword_packets
from unbundle.spec.settings import Round, Settings, build_setup_packet
from unbundle.spec.shape import Shape
from unbundle_hw.cluster import cluster, core_wrapper
from unbundle_hw.export import AxiCore
from unbundle_sim.benches.cluster import Segment
from unbundle_sim.runner import run_bench
from unbundle_sim.scenarios import make_random_books, make_random_queries, make_random_setup

SHAPE = Shape((4, 6), 40, rows=2, probes=1, fold=16, table=32, team=2, writable=True, cores=3)
BOOKS = make_random_books(np.random.default_rng(0), SHAPE)
BENCH = "unbundle_sim.benches.cluster"
ADMIT_ALL = build_setup_packet(
    SHAPE, Settings(table=32, budget=2, signed=1), [Round(-40, 0, 8)] * 30
)
"""It admits every product, and is longer than a core's queue."""


def parse_cycles(replies):
    return parse_replies(SHAPE, Packets.join(replies)).cycles


def make_segment(*batches, first=(), **options):
    model, words, replies = ModelDevice(SHAPE, BOOKS, threads=1), list(first), []
    for setup, queries in batches:
        words += [*setup.tolist(), *queries.words.tolist(), 0]  # A word of no kind is dropped.
        replies += model.exchange(setup, queries).split()
    max_cycles = int(parse_cycles(replies).sum()) + 10 * len(words) + options.get("stall_cycles", 0)
    return Segment(words, [reply.tolist() for reply in replies], max_cycles, **options)


def make_noise_queries(rng, count):
    levels = rng.integers(0, 1 << 9, (count, SHAPE.dim)).astype(np.uint16)
    return build_query_packets(levels, *(np.full(count, field) for field in (4, -1024, 24)))


def make_zero_queries(count):
    levels = np.zeros((count, SHAPE.dim), np.uint16)
    return build_query_packets(levels, *(np.full(count, field) for field in (1, 0, 1)))


def test_stalls_setups_long_replies_and_resets(monkeypatch):
    """The queues are made short, so that replies and turns overfill them."""
    monkeypatch.setattr(core_wrapper, "REPLY_FIFO_DEPTH", 12)
    monkeypatch.setattr(cluster, "ORDER_QUEUE_DEPTH", 2)
    rng = np.random.default_rng(1)
    short = {"budget": 1, "iterations": 2, "width": 2}

    def make_batch(count):
        return make_random_setup(rng, SHAPE, **short), make_random_queries(rng, SHAPE, BOOKS, count)

    loading = build_codeword_packets(BOOKS).words.tolist()
    long = make_segment((ADMIT_ALL, make_noise_queries(rng, 4)), stall_cycles=900, idle=0.2)
    assert min(map(len, long.replies)) > core_wrapper.REPLY_FIFO_DEPTH + 5
    varied = make_segment(make_batch(5), make_batch(1), make_batch(4), idle=0.4, first=loading)
    many = make_segment((ADMIT_ALL, make_zero_queries(14)), stall_cycles=500)
    interrupted = [
        many._replace(max_cycles=cycle, stall_cycles=0, ends_in_reset=True)
        for cycle in range(50, 170, 9)
    ]
    segments = [varied, long, long._replace(max_cycles=910, ends_in_reset=True), *interrupted, many]
    run_bench(cluster.Cluster(SHAPE, [-book for book in BOOKS]), BENCH, segments)


def test_other_queries_overtake_a_slow_one():
    rng = np.random.default_rng(2)
    setup = build_setup_packet(
        SHAPE, Settings(table=32, budget=6, convergence_rounds=2), [Round(-40, 0, 8)]
    )
    segment = make_segment(
        (setup, Packets.join(make_noise_queries(rng, 1).split() + make_zero_queries(15).split()))
    )
    slow, *quick = parse_cycles([np.array(reply, np.uint32) for reply in segment.replies])
    assert slow > sum(quick) > 500
    (cycles,) = run_bench(cluster.Cluster(SHAPE, BOOKS), BENCH, [segment])
    assert cycles < slow + sum(quick) / 4


def test_a_bad_request_spares_the_queries_under_way():
    ip = PacketIp(Codebooks(BOOKS), replace(SHAPE, cores=2))
    regression = ip.regression(None)
    smoke, malformed = regression.smoke, regression.malformed
    (setup, query), (reply,) = smoke.requests, smoke.replies
    (rejection,) = (each for each in malformed.replies if each[0] == Rejection.TRUNCATED)
    requests = [setup, query[:2], query, query, query[:-1], query]
    cases = Traffic(requests, [rejection, reply, reply, rejection, reply], 4 * smoke.cycles)
    run_bench(
        AxiCore(ip.shape, BOOKS), "unbundle_sim.benches.axi", regression._replace(cases=cases)
    )
