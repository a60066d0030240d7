"""The core that takes a host's packets."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from unbundle.bench.samples import sample_packets
from unbundle.decoder import Decoder
from unbundle.model.engine.device import ModelDevice
from unbundle.search.codec import parse_replies
from unbundle.spec.beats import Burst, Regression, Traffic
from unbundle.spec.packets import Packets, Rejection, Words
from unbundle.spec.shape import Shape
from unbundle.vsa.codebooks import Codebooks
from unbundle_hw.export import Export, export_packet_core


class Recorder(ModelDevice):
    """Keeps all that a decoder sends and gets."""

    def __init__(self, shape: Shape, books: Codebooks) -> None:
        super().__init__(shape, books.core_arrays, threads=1)
        self.requests: list[Words] = []
        self.replies: list[Words] = []

    def exchange(self, setup: Words, queries: Packets) -> Packets:
        replies = super().exchange(setup, queries)
        self.requests += [setup, *queries.split()]
        self.replies += replies.split()
        return replies


class PacketIp:
    def __init__(self, books: Codebooks, shape: Shape) -> None:
        self.books, self.shape = books, shape
        self._requests, self._replies = (each.split() for each in sample_packets(books, shape))

    def export(self, name: str) -> Export:
        books, traffic = self.books, self._traffic(self._requests, self._replies)
        return export_packet_core(
            name, self.shape, books.core_arrays, books.names, books.labels, traffic
        )

    def regression(self, queries: NDArray[Any] | None) -> Regression:
        """With `queries`, its cases are every attempt that a `Decoder` gives them."""
        requests, replies = self._requests, self._replies
        brief = self._traffic(requests[:2], replies[:1])
        if queries is not None:
            recorder = Recorder(self.shape, self.books)
            with Decoder(self.books, recorder, threads=1) as decoder:
                decoder.decode(queries, team=self.shape.team)  # `team` selects the core
            requests, replies = recorder.requests, recorder.replies
        return Regression(self._traffic(requests, replies), brief, _with_faults(brief))

    def _traffic(self, requests: Sequence[Words], replies: Sequence[Words]) -> Traffic:
        cycles = parse_replies(self.shape, Packets.join(replies)).cycles.sum()
        sent, expected = ([each.tolist() for each in side] for side in (requests, replies))
        return Traffic(sent, expected, int(cycles) + sum(map(len, sent)))


def _with_faults(sound: Traffic) -> Traffic:
    (setup, query), (reply,) = sound.requests, sound.replies
    no_setup, cut_short = ([int(why)] for why in Rejection)
    steps: list[tuple[Burst, Burst | None]] = [
        (query, no_setup),
        (setup, None),
        (query[:-1], cut_short),
        ([*query, query[0]], reply),
        ([0, *query], None),
        (setup[:-1], None),
        (query[:2], no_setup),
        (setup + query, reply),
    ]
    replies = [reply for _, reply in steps if reply]
    return Traffic([request for request, _ in steps], replies, len(steps) * sound.cycles)
