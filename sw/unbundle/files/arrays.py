"""`.npy` and `.npz` files, a block at a time. A header is checked before any data is read."""

import io
import math
import shutil
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from unbundle.files import FORMAT_VERSION, VERSION_KEY, check_version, unreadable
from unbundle.spec.errors import UnbundleError
from unbundle.support.storage import replace_atomically

MAX_WHOLE_BYTES = 4 << 30
"""The most that is read in one piece: the largest codebook, as int8."""
MAX_HEADER_BYTES = 10_016
"""NumPy's limit, which it checks only after reading the header."""
MAX_NOTE_BYTES = 4096
"""Of a member that holds a word or a number."""

_DAMAGE = (
    ValueError,
    EOFError,
    SyntaxError,
    RuntimeError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unreadable(path, error) from error
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0][:80]
        raise UnbundleError(f"{path} is truncated or damaged ({cause}); save it again") from error


class StoredArray:
    """An array of which only the header has been read. Read it once, whole or in blocks."""

    def __init__(self, path: Path, stream: IO[bytes], length: int) -> None:
        self._path, self._stream = path, stream
        head = io.BytesIO(stream.read(MAX_HEADER_BYTES))
        first_version = npy.read_magic(head) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        self.shape, self._by_column, self.dtype = read_header(head)
        stream.seek(head.tell())
        if self.dtype.hasobject:
            raise UnbundleError(
                f"{path} holds pickled objects, which are never loaded; save plain arrays"
            )
        if self.dtype.itemsize == 0 or min(self.shape, default=0) < 0:
            raise ValueError("its header is invalid")
        self._bytes = math.prod(self.shape) * self.dtype.itemsize
        if self._bytes > length - stream.tell():
            raise UnbundleError(
                f"{path} is truncated: an array of shape {self.shape} needs {self._bytes:,} bytes "
                f"and {length - stream.tell():,} are there; save or copy it again"
            )

    def expect(self, what: str, kinds: str, shape: tuple[int, ...] | None = None) -> Self:
        """Refuse, unread, an array whose dtype is of none of these kinds or of another shape."""
        if self.dtype.kind not in kinds or shape not in (None, self.shape):
            raise UnbundleError(
                f"{self._path}: {what:.80} cannot be {self.dtype!s:.40} of shape {self.shape}"
                + ("" if shape in (None, self.shape) else f", only of shape {shape}")
                + "; save the file again"
            )
        return self

    def first_values(self, count: int) -> NDArray[Any]:
        """In place of reading it."""
        with _reading(self._path):
            data = self._stream.read(min(self._bytes, count * self.dtype.itemsize))
            return np.frombuffer(data, self.dtype)

    def read_text(self) -> NDArray[Any]:
        """Names or labels, which have no limit but the file's own size, compressed or not."""
        return self.read(max(1 << 24, 32 * self._path.stat().st_size))

    def read(self, most_bytes: int = MAX_WHOLE_BYTES) -> NDArray[Any]:
        if self._bytes > most_bytes:
            raise UnbundleError(
                f"{self._path} is too large: an array takes {self._bytes:,} bytes and the limit is "
                f"{most_bytes:,}; use a narrower dtype or a smaller array"
            )
        with _reading(self._path):
            self._stream.seek(0)
            return npy.read_array(self._stream, allow_pickle=False)

    def blocks(self, rows: int) -> Iterator[NDArray[Any]]:
        """A 2-D array, `rows` rows at a time."""
        if self._by_column and self.shape[0] > rows:
            yield from self._blocks_by_column(rows)
            return
        total, width = self.shape
        for start in range(0, total, rows):
            count = min(rows, total - start)
            with _reading(self._path):
                data = bytearray(self._stream.read(count * width * self.dtype.itemsize))
                flat = np.frombuffer(data, self.dtype)
                block = flat.reshape(count, width, order="F" if self._by_column else "C")
            yield block

    def _blocks_by_column(self, rows: int) -> Iterator[NDArray[Any]]:
        # Rows are scattered over the file, and a member of an archive cannot seek.
        with tempfile.TemporaryFile() as copy:
            with _reading(self._path):
                shutil.copyfileobj(self._stream, copy)
            total, width = self.shape
            for start in range(0, total, rows):
                columns = np.empty((width, min(rows, total - start)), self.dtype)
                for index, column in enumerate(columns):
                    copy.seek((index * total + start) * self.dtype.itemsize)
                    copy.readinto(column.view(np.uint8))
                yield columns.T


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """The arrays of a file by name. That of an `.npy` file has the empty name."""
    with ExitStack() as stack:
        with _reading(path):
            _refuse_foreign(path)
            file = stack.enter_context(path.open("rb"))
            magic = file.peek(len(npy.MAGIC_PREFIX))
            if magic.startswith(npy.MAGIC_PREFIX):
                arrays = {"": StoredArray(path, file, path.stat().st_size)}
            elif magic.startswith(b"PK"):
                arrays = _members(path, stack.enter_context(zipfile.ZipFile(file)), stack)
            else:
                found = {b"": "empty", b"\x80": "a pickle"}.get(magic[:1], "not a NumPy file")
                raise UnbundleError(f"{path} is {found}; write it with numpy.save or numpy.savez")
        if VERSION_KEY in arrays:
            check_version(path, arrays.pop(VERSION_KEY).read(MAX_NOTE_BYTES).tolist())
        yield arrays


def _refuse_foreign(path: Path) -> None:
    given, stem = repr(str(path)), str(path.with_suffix(""))
    one, many = repr(stem + ".npy"), repr(stem + ".npz")
    if path.suffix.lower() in (".pt", ".pth"):
        raise UnbundleError(
            f"{path} is a PyTorch pickle, which is never loaded; convert it: import numpy, torch; "
            f"t = torch.load({given}, 'cpu'); numpy.savez({many}, **{{k: v.data for k, v in "
            f"t.items()}}) if isinstance(t, dict) else numpy.save({one}, t.data)"
        )
    if path.suffix.lower() == ".mat":
        raise UnbundleError(
            f"{path} is a MATLAB file; convert it: import numpy, scipy.io; numpy.savez({many}, "
            f"**{{k: v for k, v in scipy.io.loadmat({given}).items() if k[0] != '_'}})"
        )


def _members(path: Path, archive: zipfile.ZipFile, stack: ExitStack) -> dict[str, StoredArray]:
    arrays = {}
    for member in archive.infolist():
        if not member.filename.endswith(".npy"):
            raise UnbundleError(
                f"{path} holds {member.filename!r:.80}, which is not a NumPy array (torch.save "
                "writes pickles, which are never loaded); write it with numpy.savez"
            )
        # Python expands the other methods without a limit.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnbundleError(f"{path} is compressed as NumPy never does; write it with savez")
        stream = stack.enter_context(archive.open(member))
        arrays[member.filename.removesuffix(".npy")] = StoredArray(path, stream, member.file_size)
    return arrays


def write_blocks(
    stream: IO[bytes], shape: tuple[int, ...], dtype: DTypeLike, blocks: Iterable[NDArray[Any]]
) -> None:
    """Write one array in `.npy` format from blocks of its rows."""
    header = {"descr": npy.dtype_to_descr(np.dtype(dtype)), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(stream, header)
    for block in blocks:
        stream.write(block.astype(dtype, copy=False).tobytes())


class Archive:
    """An `.npz` file that is being written."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def member(self, name: str) -> IO[bytes]:
        if f"{name}.npy" in self._archive.namelist():
            raise UnbundleError(f"the file format needs the name {name!r}; rename that codebook")
        return self._archive.open(f"{name}.npy", "w", force_zip64=True)

    def add(self, name: str, value: Any) -> None:
        with self.member(name) as stream:
            npy.write_array(stream, np.asarray(value), allow_pickle=False)


@contextmanager
def new_archive(path: Path) -> Iterator[Archive]:
    """A versioned `.npz` that appears at `path` if the block succeeds."""
    with replace_atomically(path) as draft, zipfile.ZipFile(draft, "w") as file:
        archive = Archive(file)
        yield archive
        archive.add(VERSION_KEY, FORMAT_VERSION)
