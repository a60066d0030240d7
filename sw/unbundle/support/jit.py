"""Compilation by Numba. With `NUMBA_DISABLE_JIT=1` the same functions run as plain Python.

| decorator | called from | may allocate or return arrays |
| --- | --- | --- |
| `jit_entry_point` | Python or compiled code | yes |
| `jit_allocating` | compiled code | yes |
| `jit_no_refcount` | compiled code | no |
| `jit_inline` | compiled code | no |
"""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

from numba import config, int64, njit, typeof, types
from numba.core import event
from numba.extending import intrinsic, is_jitted, register_jitable
from tqdm import tqdm

JIT_DISABLED = bool(vars(config)["DISABLE_JIT"])
BOUNDS_CHECKED = bool(vars(config)["BOUNDSCHECK"])
# Reassociation lets sums vectorize. Division stays exact.
COMMON_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "nsz", "contract"},
}

SOURCE_ROOT = Path(__file__).parents[2]
FROM_IMPORT = re.compile(rb"^from ([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


def jit_entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that releases the GIL, and cache its machine code on disk if possible."""
    # Numba keys its cache by the function's name, and checks only the function's own source file.
    function.__qualname__ += f"_{_hash_sources(Path(inspect.getfile(function)))}"
    try:
        return cast(Function, njit(function, cache=True, nogil=True, **COMMON_OPTIONS))
    except RuntimeError:  # Neither the package directory nor the user's cache is writable.
        return cast(Function, njit(function, nogil=True, **COMMON_OPTIONS))


def jit_allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function into its callers' libraries, with reference counting."""
    return _register(function, refcount=True, inline=False)


def jit_no_refcount[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_allocating`, but without reference counting.

    The function must not return an array, even a view of an argument: its caller would release a
    reference that was never taken. Reference counts are atomic, and a call updates one for every
    array in its arguments. With them the engine decodes 13,000 queries a second, not 102,000
    (8 terms, 110 x 110 codewords, D=256).
    """
    return _register(function, refcount=False, inline=False)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_no_refcount`, and always inlined, since a call passes a tuple field by field."""
    return _register(function, refcount=False, inline=True)


def add_bounds_check(access: Any, byte_count: int) -> Any:
    """Extend `NUMBA_BOUNDSCHECK` to `access(array, index, ...)`, an intrinsic that Numba trusts."""
    if not BOUNDS_CHECKED:
        return access

    @jit_no_refcount
    def access_checked(array: Any, index: int, *arguments: Any) -> Any:
        if index < 0 or index + byte_count // array.itemsize > array.size:
            raise IndexError("vector access is out of bounds")
        return access(array, index, *arguments)

    return access_checked


def specialize[Function: Callable[..., Any]](entry_point: Function, *arguments: Any) -> Function:
    """Return an entry point's code for exactly these argument types. Calls are not type-checked.

    Dispatching on the types of a `Machine` is slow. With it the engine answers 29,000 single-query
    exchanges a second, not 43,000.
    """
    dispatcher: Any = entry_point
    if not is_jitted(dispatcher):
        return entry_point
    return cast(Function, dispatcher.compile(tuple(map(typeof, arguments))))


def _register[Function: Callable[..., Any]](
    function: Function, refcount: bool, inline: bool
) -> Function:
    # Both are explicit, because an option that is not set is inherited from the caller.
    options = {"_nrt": refcount, "forceinline": inline, **COMMON_OPTIONS}
    return cast(Function, register_jitable(**options)(function))


@cache
def _hash_sources(file: Path) -> str:
    """Hash `file` and every module that it may call or take constants from."""
    sources = [file]
    for source in sources:
        sources += [imported for imported in _find_imports(source) if imported not in sources]
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]


@cache
def _find_imports(file: Path) -> list[Path]:
    """Return the modules of this package that the `from` statements of `file` name."""
    modules: list[Path] = []
    for module, names in FROM_IMPORT.findall(file.read_bytes()):
        if module.startswith(b"unbundle."):
            path = SOURCE_ROOT.joinpath(*module.decode().split("."))
            members = [path / f"{name}.py" for name in re.findall(r"\w+", names.decode())]
            modules += filter(Path.exists, members) if path.is_dir() else [path.with_suffix(".py")]
    return modules


class _CompileNotice(event.Listener):
    """Announces the first compilation on a terminal. Loading cached code raises no event."""

    announced = False

    def on_start(self, started: Any) -> None:
        module = str(started.data["dispatcher"].py_func.__module__)
        on_terminal = sys.stderr and sys.stderr.isatty()
        if module.startswith("unbundle.") and on_terminal and not self.announced:
            self.announced = True
            tqdm.write("Compiling the decoder; the first run takes about a minute.", sys.stderr)

    def on_end(self, ended: Any) -> None:
        """Required by `Listener`. The end of a compilation needs no message."""


event.register("numba:compile", _CompileNotice())


@intrinsic
def _popcount_intrinsic(_context: Any, word: Any) -> Any:
    return int64(word), lambda _c, builder, _s, args: builder.ctpop(args[0])


def _popcount_python(word: Any) -> int:
    return (int(word) % 2**64).bit_count()


@intrinsic
def _prevent_inlining_intrinsic(_context: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        builder.function.attributes.add("noinline")

    return types.none(), build


prevent_inlining: Any = (lambda: None) if JIT_DISABLED else _prevent_inlining_intrinsic
"""Call it in a function whose loop needs all the registers. It speeds collisions up by 6%."""
popcount: Any = _popcount_python if JIT_DISABLED else _popcount_intrinsic
