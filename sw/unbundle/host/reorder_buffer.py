"""The replies to a batch, which a faulty link can deliver in any order."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.arrays import Ints
from unbundle.spec.packets import Packets


class ReorderBuffer:
    """Concatenates replies as they arrive, because the board would idle if that were deferred."""

    def __init__(self, count: int) -> None:
        self._count, self._bodies = count, bytearray()
        self._lengths, self._rows = array("q"), array("q")

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def is_complete(self) -> bool:
        return len(self) == self._count

    def add(self, rows: Iterable[int], bodies: Sequence[bytes]) -> None:
        """`rows` are appended last, so that an interrupt cannot leave a row without its reply."""
        self._bodies += b"".join(bodies)
        self._lengths.extend(map(len, bodies))
        self._rows.extend(rows)

    def get_answered_rows(self) -> Ints:
        return np.sort(self._rows, kind="stable")

    def get_missing_mask(self) -> NDArray[np.bool_]:
        missing = np.ones(self._count, bool)
        missing[np.asarray(self._rows)] = False
        return missing

    def get_replies(self) -> Packets:
        """Return the replies in the order of `get_answered_rows`."""
        starts = np.cumulative_sum(np.asarray(self._lengths)[: len(self)], include_initial=True)
        joined = Packets(np.frombuffer(self._bodies, np.uint32), starts // 4)
        return joined.select_rows(np.argsort(self._rows, kind="stable"))
