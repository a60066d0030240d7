"""Progress bars. They appear only on a terminal, and only after `DELAY_SECONDS`."""

import shutil
import sys
import time
from functools import cache
from threading import Lock, Thread
from typing import Any, Self

from tqdm import tqdm

DELAY_SECONDS, REDRAW_SECONDS = 1.0, 0.25


def make_progress_bar(*args: Any, **options: Any) -> tqdm:
    return tqdm(
        *args, disable=None, delay=DELAY_SECONDS, leave=False, **_get_screen_options(), **options
    )


def _get_screen_options() -> dict[str, Any]:
    """By default tqdm draws nothing on a terminal that reports no size, as in some containers."""
    columns, lines = shutil.get_terminal_size()
    return {"ncols": columns - 1, "nrows": lines}


def is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except AttributeError, ValueError:  # there is none, or it is closed
        return False


class Progress:
    """A bar whose timer advances even if `done` does not, with negligible cost for short tasks.

    If several are active, the oldest owns the bar, and the newest is shown as its suffix.
    """

    def __init__(self, description: str, total: int | None = None, unit: str = " queries") -> None:
        self.done = 0
        self._options: dict[str, Any] = {"desc": description, "total": total, "unit": unit}
        self._start_time = time.time()
        self._bar: tqdm | None = None

    def __enter__(self) -> Self:
        if is_terminal():
            with _draw_lock:
                _active.append(self)
                _start_drawing()
        return self

    def __exit__(self, *_: object) -> None:
        if self in _active:
            with _draw_lock:
                _active.remove(self)
                if self._bar is not None:
                    self._bar.close()

    def draw(self, newest: Progress) -> None:
        if time.time() - self._start_time < DELAY_SECONDS:
            return
        if self._bar is None:
            self._bar = tqdm(leave=False, smoothing=0, **_get_screen_options(), **self._options)
            self._bar.start_t = self._start_time
        self._bar.n = self.done
        self._bar.set_postfix_str("" if newest is self else str(newest))

    def __str__(self) -> str:
        return f"{self._options['desc']} {self.done}/{self._options['total']}"


_active: list[Progress] = []
_draw_lock = Lock()


@cache
def _start_drawing() -> None:
    def draw() -> None:
        while True:
            time.sleep(REDRAW_SECONDS)
            with _draw_lock:
                if _active:
                    _active[0].draw(_active[-1])

    Thread(target=draw, name="unbundle progress", daemon=True).start()
