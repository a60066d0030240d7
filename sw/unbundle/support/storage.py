"""Atomic file replacement, and the cache of build outputs."""

import atexit
import hashlib
import os
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import IO

from unbundle.spec.errors import UnbundleError

TEMPORARY_PREFIX = ".unbundle-tmp-"


@contextmanager
def replace_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path that replaces the file at `path` if the block succeeds.

    A symbolic link and the file's mode are preserved. A pipe or a device is written to directly.
    """
    path = Path(path)
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        # Replacing a temporary file would drop its lock.
        if path.name.startswith(TEMPORARY_PREFIX) or (path.exists() and not path.is_file()):
            yield path
            return
        _remove_stale_temporaries(target.parent, int(time.monotonic()))
        with temporary.open("xb") as lock_holder:
            try:
                _lock_file(lock_holder)
            except OSError:  # Without lock support, no process removes another's files.
                lock_holder.close()
            if target.exists():
                temporary.chmod(target.stat().st_mode & 0o777 | 0o600)
            yield temporary
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
    except OSError as error:
        raise UnbundleError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _lock_file(file: IO[bytes]) -> None:
    """Mark a temporary file as in use until it is closed or its process exits."""
    if sys.platform == "win32":
        raise OSError("there is no flock")
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@lru_cache(maxsize=1)
def _remove_stale_temporaries(directory: Path, _second: int) -> None:
    """Runs at most once a second, since a program may write many files to one directory."""
    for temporary in directory.glob(f"{TEMPORARY_PREFIX}*"):
        with suppress(OSError), temporary.open("r+b") as file:
            _lock_file(file)
            temporary.unlink()


def _get_cache_directory(kind: str) -> Path:
    from platformdirs import user_cache_path

    directory = Path(os.environ.get("UNBUNDLE_CACHE") or user_cache_path("unbundle")) / kind
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        if os.access(directory, os.W_OK):
            return directory
    directory = _get_temporary_cache() / kind
    directory.mkdir(exist_ok=True)
    return directory


@cache
def _get_temporary_cache() -> Path:
    """A cache that is deleted at exit, for a user without a writable cache directory."""
    directory = tempfile.mkdtemp(prefix="unbundle-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    os.environ.setdefault(
        "YOWASP_CACHE_DIR", directory
    )  # Its default is in the home directory too.
    return Path(directory)


def get_or_build(kind: str, inputs: object, build: Callable[[Path], None]) -> Path:
    """Return the directory that `build` fills, cached by the `repr` of `inputs`.

    The output of a failed `build` is kept, for its logs, until the next call.
    """
    from filelock import FileLock

    root = _get_cache_directory(kind)
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:24]
    directory, temporary = root / digest, root / f"{digest}.tmp"
    with FileLock(root / f"{digest}.lock"):
        if not directory.exists():
            shutil.rmtree(temporary, ignore_errors=True)
            temporary.mkdir()
            build(temporary)
            temporary.rename(directory)
    return directory
