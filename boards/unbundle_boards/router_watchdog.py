"""Aborts the routing of a congested design, on which nextpnr would never terminate."""

import math
import re
import time
from collections.abc import Callable

from unbundle.spec.errors import UnbundleError

# The column of remaining arcs in router1's table, or router2's count of overused wires.
REMAINING_WORK = re.compile(r"^Info: +\d+ \|[^|]*\|[^|]*\| *(\d+)\||overuse=(\d+)")
PROGRESS_RATIO = 0.8
"""The router has progressed when its remaining work falls below this fraction of the last mark."""
MIN_STALL_TIMEOUT_S = 300


class RouterStalledError(UnbundleError):
    """The router made no progress. Another placement may route."""


class RouterWatchdog:
    """Detects a stall: no progress for as long as the router had run at its last progress."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._start_time = clock, clock()
        self._remaining = self._deadline = math.inf

    def check_line(self, line: str) -> None:
        if match := REMAINING_WORK.search(line):
            remaining, now = int(match[1] or match[2]), self._clock()
            if remaining < PROGRESS_RATIO * self._remaining:
                self._remaining = remaining
                self._deadline = now + max(MIN_STALL_TIMEOUT_S, now - self._start_time)
            elif now > self._deadline:
                raise RouterStalledError("the router has stalled, since the wiring is too dense")
