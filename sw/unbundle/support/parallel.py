"""Runs a compiled loop over rows on several threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

MIN_ROWS_PER_THREAD = 256
"""Starting a thread costs more than processing fewer rows."""


def run_over_rows(loop: Callable[..., None], rows: int, threads: int, *arguments: Any) -> None:
    """Call `loop(first, last, *arguments)` so as to cover every row once."""
    parts = min(threads, rows // MIN_ROWS_PER_THREAD)
    if parts <= 1:
        loop(0, rows, *arguments)
        return
    ends = [rows * part // parts for part in range(parts + 1)]
    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(lambda first, last: loop(first, last, *arguments), ends, ends[1:]))
