"""Short runs of the golden model, for test vectors and for estimates."""

from typing import Any, NamedTuple

import numpy as np

from unbundle.bench.trials import noisy, random_terms
from unbundle.decoder import Decoder
from unbundle.model.engine.device import ModelDevice
from unbundle.search.codec import parse_replies
from unbundle.search.requests import first_requests
from unbundle.spec.frames import FrameType, encode_frame
from unbundle.spec.packets import Packets, Words
from unbundle.spec.shape import Shape
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.vectors import products

MOST_QUERIES = 256
MOST_WORK = 2e10
"""Bit comparisons after which a sample stops: about a second of the model."""
MOST_VECTOR_CYCLES = 50_000
"""Cycles after which a test takes no more cases, since event simulators are slow."""
VECTOR_CASES: tuple[tuple[int, dict[str, Any]], ...] = (
    (1, {}),
    (3, {}),
    (2, {"method": "mixed", "width": 2, "depth": 2}),
    (6, {}),
)
"""The terms in each query of the IP's test, and how it is decoded."""
FRAME_OVERHEAD = len(encode_frame(FrameType.REPLY, 0))


class Sample(NamedTuple):
    """Means for one query."""

    queries: int
    accuracy: float
    cycles: float
    bytes_in: float
    bytes_out: float


class MeteredModel(ModelDevice):
    """Counts the bytes that a link would carry."""

    bytes_in = bytes_out = 0

    def exchange(self, setup: Words, queries: Packets) -> Packets:
        replies = super().exchange(setup, queries)
        self.bytes_in += 4 * int(queries.starts[-1] - queries.starts[0])
        self.bytes_out += replies.words.nbytes + FRAME_OVERHEAD * (len(replies.starts) - 1)
        return replies


def sample_queries(books: Codebooks, shape: Shape, terms: int, noise: float = 0) -> Sample:
    """Decode random queries with default settings and their number of terms not given."""
    device = MeteredModel(shape, books.core_arrays)
    done = cycles = 0
    rng, shares = np.random.default_rng(0), []
    with Decoder(books, device) as decoder:
        while done < MOST_QUERIES and cycles * shape.lanes * shape.fold < MOST_WORK:
            truth = random_terms(books, max(1, done), terms, rng)
            queries = books.encode(truth)
            queries = noisy(noise)(queries, rng) if noise else queries
            result = decoder.decode(queries, team=shape.team)  # `team` keeps the search on the core
            for true, found in zip(truth, result.indices[:, :terms], strict=True):
                # Fingerprints, since ambiguous codebooks give one vector several names.
                expected = np.unique(books.fingerprints(true))
                shares.append(np.isin(expected, books.fingerprints(found[found[:, 0] >= 0])).mean())
            done += len(truth)
            cycles += int(result.cycles.sum())
    totals = (cycles, device.bytes_in, device.bytes_out)
    return Sample(done, float(np.mean(shares)), *(total / done for total in totals))


def sample_packets(books: Codebooks, shape: Shape) -> tuple[Packets, Packets]:
    """Requests that exercise both methods, and the model's replies."""
    device = ModelDevice(shape, books.core_arrays)
    requests: list[Words] = []
    replies, cycles = [], 0
    rng = np.random.default_rng(0)
    for terms, options in VECTOR_CASES:
        indices = random_terms(books, 1, min(terms, shape.products), rng)
        query = products(books.core_arrays, indices).sum(axis=1)
        (request,) = first_requests(shape, query, **options)
        reply = device.exchange(request.setup, request.queries)
        cycles += int(parse_replies(shape, reply).cycles[0])
        if requests and cycles > MOST_VECTOR_CYCLES:
            break
        requests += [request.setup, request.queries.words]
        replies.append(reply.words)
    return Packets.join(requests), Packets.join(replies)
