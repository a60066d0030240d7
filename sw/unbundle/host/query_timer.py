"""The timeout of the query that a board is decoding."""

import time

from unbundle.spec.arrays import Floats, Ints


class QueryTimeoutError(Exception):
    """The timeout of the query in `row` has expired."""

    def __init__(self, row: int) -> None:
        self.row = row


class QueryTimer:
    """Times the queries of one transfer, whose timeouts are `seconds[rows]`."""

    def __init__(self, rows: Ints, seconds: Floats) -> None:
        self._rows, self._seconds = rows, seconds
        self._answered, self._last_progress = 0, time.monotonic()

    def update(self, answered: int) -> None:
        """Charge the elapsed time, given that the core has answered `answered` queries."""
        now = time.monotonic()
        if answered > self._answered:
            finished_rows = self._rows[self._answered : answered]
            self._seconds[finished_rows] -= (now - self._last_progress) / len(finished_rows)
            self._answered, self._last_progress = answered, now
        elif (
            answered < len(self._rows)
            and now - self._last_progress > self._seconds[self._rows[answered]]
        ):
            raise QueryTimeoutError(int(self._rows[answered]))
