"""A bus that several blocks drive in turn."""

import operator
from functools import reduce
from typing import Any

from amaranth import Cat, Value

from unbundle_hw.pipeline import is_at_most_one_hot


class SharedBus:
    """The OR of the `drivers`, each keyed by its block's name.

    There is no arbiter: an idle block drives zeros, and at most one block may be active. Only the
    benches call `detect_conflicts`, so that check costs no logic on a chip.
    """

    def __init__(self, name: str, **drivers: Any) -> None:
        self.name = name
        self._drivers = {block: Value.cast(value) for block, value in drivers.items()}

    @property
    def value(self) -> Value:
        return reduce(operator.or_, self._drivers.values())

    def detect_conflicts(self) -> dict[str, Value]:
        """For each block, whether it drives the bus in this cycle while another does."""
        driving = Cat(value.any() for value in self._drivers.values())
        conflict = ~is_at_most_one_hot(driving)
        return {block: conflict & driving[i] for i, block in enumerate(self._drivers)}
