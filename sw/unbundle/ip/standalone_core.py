"""The core that takes frames of samples."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbundle.bench.trials import random_terms
from unbundle.spec.arrays import Floats, Ints
from unbundle.spec.beats import Regression, Traffic
from unbundle.standalone.chip import Standalone
from unbundle.standalone.model import WRONG_LENGTH_REPLY, compute_reply_end_cycles
from unbundle_hw.export import Export, export_standalone_core

MOST_SAMPLE_CYCLES = 15_000
"""After so many, the frames that are made up for a test end, since event simulators are slow."""


class StandaloneIp:
    def __init__(self, chip: Standalone) -> None:
        self.chip, self.books, self.shape = chip, chip.books, chip.shape
        self._frames: list[Ints] = []
        cycles = 0
        for frame in self._sample_frames():
            more = chip.decode(frame).cycles
            if not self._frames or cycles + more <= MOST_SAMPLE_CYCLES:
                self._frames.append(frame)
                cycles += more

    def export(self, name: str) -> Export:
        books, traffic = self.books, self.traffic(self._frames)
        program = self.chip.program
        return export_standalone_core(
            name, program, books.arrays, books.names, books.labels, traffic
        )

    def regression(self, queries: NDArray[Any] | None) -> Regression:
        """Queries that are not frames already are scaled to fill the samples' range."""
        frames = self._frames if queries is None else list(map(self._as_frame, queries))
        return Regression(self.traffic(frames), self.traffic(self._frames[:2]), self._faulty())

    def traffic(self, frames: Sequence[Ints]) -> Traffic:
        replies = [self.chip.decode(frame) for frame in frames]
        reply_end_cycles = list(compute_reply_end_cycles(self.chip.program, replies))
        beats = [reply.beats(self.shape.factors) for reply in replies]
        return Traffic(
            list(map(self.chip.frame_beats, frames)), beats, reply_end_cycles[-1], reply_end_cycles
        )

    def _faulty(self) -> Traffic:
        sound = self.traffic(self._frames[:1])
        (frame,), (reply,) = sound.requests, sound.replies
        short = [frame[:1], frame[:-1]] if len(frame) > 1 else []
        requests = [*short, frame, [*frame, 0], 2 * frame + frame[:1], frame]
        refusal = WRONG_LENGTH_REPLY.beats(self.shape.factors)
        replies = [reply if request is frame else refusal for request in requests]
        return Traffic(requests, replies, (len(requests) + 2) * sound.cycles)

    def _sample_frames(self) -> Iterator[Ints]:
        rng, books = np.random.default_rng(0), self.books

        def mixed(*weights: float, noise: float = 0) -> Floats:
            weights = weights[: self.shape.products]
            terms = random_terms(books, 1, len(weights), rng)[0]
            return np.array(weights) @ books.products(terms) + rng.normal(0, noise, books.dim)

        yield self._scaled(mixed(1))
        yield self._scaled(mixed(1, 1, 1, noise=0.3), 0.4)
        yield self._scaled(mixed(1, 0.7, noise=0.1) - 5)
        yield np.zeros(books.dim, np.int64)
        yield self._scaled(mixed(1, -0.8, 0.3, 0.1, noise=0.02))
        yield self._scaled(mixed(0, noise=1), 0.2)

    def _scaled(self, query: NDArray[Any], share: float = 1) -> Ints:
        values, most = query.astype(float), 2 ** (self.chip.program.sample_bits - 1) - 1
        return np.rint(values / (np.abs(values).max() or 1) * most * share).astype(np.int64)

    def _as_frame(self, query: NDArray[Any]) -> Ints:
        values, most = query.astype(float), 2 ** (self.chip.program.sample_bits - 1)
        fits = (values == np.clip(np.rint(values), -most, most - 1)).all()
        return values.astype(np.int64) if fits else self._scaled(values)
