"""One result from those of a batch's blocks, built as they come and not all at the end."""

from dataclasses import replace
from typing import Any

import numpy as np

from unbundle.results.fields import PER_QUERY, PER_TERM
from unbundle.results.result import Result


class Gathering:
    """The blocks may come in any order, and must between them cover all `count` rows.

    Only a lone block is kept. The memory of the others is used again, which is faster than fresh.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._whole: Any = None
        self._cycles: dict[range, int] = {}

    def add(self, rows: range, part: Result) -> None:
        if len(part) == self._count:
            self._whole = part
        else:
            if self._whole is None or part.weights.shape[1] > self._whole.weights.shape[1]:
                self._widen(part)
            _copy(part, self._whole, rows)
        self._cycles[rows] = part.total_cycles

    def has(self, rows: range) -> bool:
        return rows in self._cycles

    def part(self, rows: range) -> Result:
        return replace(self._whole[rows.start : rows.stop], total_cycles=self._cycles[rows])

    def result(self) -> Result:
        return replace(self._whole, total_cycles=sum(self._cycles.values()))

    def _widen(self, widest: Result) -> None:
        fields = {name: getattr(widest, name) for name in (*PER_TERM, *PER_QUERY)}
        empty: Any = {
            name: np.empty((self._count, *field.shape[1:]), field.dtype)
            for name, field in fields.items()
        }
        whole = Result(widest.books, **empty, total_cycles=0)
        for rows in self._cycles:
            _copy(self.part(rows), whole, rows)
        self._whole = whole


def _copy(part: Result, whole: Result, rows: range) -> None:
    width = part.weights.shape[1]
    for name, padding in PER_TERM.items():
        own = getattr(whole, name)[rows.start : rows.stop]
        own[:, :width], own[:, width:] = getattr(part, name), padding
    for name in PER_QUERY:
        getattr(whole, name)[rows.start : rows.stop] = getattr(part, name)
