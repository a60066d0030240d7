"""Keeps BLAS on one thread, since the decoder shares its work among threads itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = Lock()
_saved_counts: list[int] = []
_user_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """The limit is global, so the last of several threads to leave restores it."""
    global _user_count
    with _lock:
        if not _user_count:
            _saved_counts[:] = [library.get_num_threads() for library in _find_libraries()]
            for library in _find_libraries():
                library.set_num_threads(1)
        _user_count += 1
    try:
        yield
    finally:
        with _lock:
            _user_count -= 1
            for library, count in zip(_find_libraries(), _saved_counts, strict=True):
                if not _user_count:
                    library.set_num_threads(count)


@cache
def _find_libraries() -> list[Any]:

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
