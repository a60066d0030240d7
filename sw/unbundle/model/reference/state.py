"""The core's state during one query."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unbundle.model.reference import lfsr, vectors
from unbundle.model.reference.vectors import Key
from unbundle.spec.arrays import Books, Ints
from unbundle.spec.events import Signal
from unbundle.spec.lfsr import SEED_TAP, STATE_BITS, TIE_TAP
from unbundle.spec.settings import Settings
from unbundle.spec.shape import Shape, get_factor_order

Table = dict[Key, int]
"""The candidates, with their weights."""
Observer = Callable[[Signal, Any], None]
"""Receives each intermediate value as it is computed. It cannot change the result."""


class State:
    def __init__(
        self, shape: Shape, books: Books, settings: Settings, query: Ints, observe: Observer | None
    ) -> None:
        self.shape, self.settings = shape, settings
        self.books = [books[factor].astype(np.int64) for factor in get_factor_order(shape.sizes)]
        self.residual = query.astype(np.int64)
        self.table: Table = {}
        self.l1_norm = 0
        """The sum of the magnitudes of the weights that are subtracted from the query."""
        self.iterations = self.trial_count = 0
        self.observe: Observer = observe or (lambda signal, value: None)
        seed = settings.seed | 1 << STATE_BITS - 1  # an LFSR never leaves the state of all zeros
        self._ties, self._seeds = (
            lfsr.iterate_states(seed, TIE_TAP),
            lfsr.iterate_states(seed, SEED_TAP),
        )
        self._trial_seeds = lfsr.iterate_states(seed, SEED_TAP)

    def next_random_bits(self) -> Ints:
        return lfsr.generate_random_bits(next(self._ties), self.shape.dim)

    def next_trial_seed(self) -> int:
        return next(self._trial_seeds)

    def next_noise(self, count: int) -> Ints:
        return lfsr.generate_noise(next(self._seeds), self.settings.noise, count)

    def measure_overlap(self, key: Key) -> int:
        """Return r.p / D for the product p that `key` identifies."""
        mean = vectors.compute_overlap(
            self.shape, self.residual, vectors.compute_product(self.books, key)
        )
        self.observe(Signal.MEAN, mean)
        return mean
