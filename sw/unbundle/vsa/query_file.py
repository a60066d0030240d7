"""Query files, a query a row, read and written a block at a time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from unbundle.files import TEXT_SUFFIXES, suffix_of
from unbundle.files.arrays import StoredArray, new_archive, open_arrays, write_blocks
from unbundle.files.words import holds_words, read_words
from unbundle.spec.errors import UnbundleError
from unbundle.support.storage import replace_atomically
from unbundle.vsa.codebook_file import NUMBERS, spare_codebooks
from unbundle.vsa.codebook_file import QUERIES_KEY as KEY
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.queries import as_queries, check_shape, flattened
from unbundle.vsa.query_text import read_vectors


class QueryFile(NamedTuple):
    blocks: Iterator[NDArray[Any]]
    total: int | None
    """The number of queries, unless only reading them all would tell."""


def block_rows(dim: int) -> int:
    """Queries in a block: enough to keep a device busy, few enough to bound memory."""
    return min(1024, (1 << 21) // dim)


@contextmanager
def open_queries(
    path: Path, books: Codebooks, encoding: str | None = None, delimiter: str | None = None
) -> Iterator[QueryFile]:
    """The queries of a file in checked (B, D) blocks. A bad row raises after those above it."""
    rows = block_rows(books.dim)
    if path.suffix.lower() in TEXT_SUFFIXES:
        vectors = _text_vectors(path, books, encoding, delimiter)
        yield QueryFile(_checked(_in_blocks(vectors, rows), books), None)
        return
    with open_arrays(path) as arrays:
        stored = _query_array(path, arrays)
        shape = flattened(stored.shape, books)
        if shape != (0,) and not (shape and books.bit_order):
            check_shape(shape, books.dim, books.sizes)
        if len(shape) == 2 and shape == stored.shape:
            yield QueryFile(_checked(stored.blocks(rows), books), shape[0])
        else:
            whole = stored.read().reshape(-1, shape[-1] or books.dim)
            parts = (whole[first : first + rows] for first in range(0, max(1, len(whole)), rows))
            yield QueryFile(_checked(parts, books), len(whole))


def _text_vectors(
    path: Path, books: Codebooks, encoding: str | None, delimiter: str | None
) -> Iterator[NDArray[Any]]:
    if not holds_words(path, encoding):
        return read_vectors(path, books.dim, encoding, delimiter)
    step = -1 if books.bit_order == "little" else 1
    return (bits[::step] for bits in read_words(path, encoding, books.dim))


def _in_blocks(vectors: Iterator[NDArray[Any]], rows: int) -> Iterator[NDArray[Any]]:
    block: list[NDArray[Any]] = []
    try:
        for vector in vectors:
            block.append(vector)
            if len(block) == rows:
                yield np.array(block)
                block = []
    except UnbundleError:
        if block:
            yield np.array(block)
        raise
    if block:
        yield np.array(block)


def _checked(blocks: Iterable[NDArray[Any]], books: Codebooks) -> Iterator[NDArray[Any]]:
    first = 0
    for block in blocks:
        try:
            as_queries(block, books, first_row=first)
        except UnbundleError:
            for row, query in enumerate(block):
                try:
                    as_queries(query, books, first_row=first + row)
                except UnbundleError:
                    if row:
                        yield block[:row]
                    raise
            raise
        first += len(block)
        yield block


def _query_array(path: Path, arrays: dict[str, StoredArray]) -> StoredArray:
    if len(arrays) != 1 and KEY not in arrays:
        raise UnbundleError(
            f"{path} holds the arrays {list(arrays)!s:.200}; name the one to decode {KEY!r}"
        )
    stored = arrays.get(KEY) or next(iter(arrays.values()))
    if stored.dtype.kind not in NUMBERS:
        raise UnbundleError(
            f"{path} has dtype {stored.dtype!s:.40}; save the queries as plain numbers"
        )
    return stored


def write_queries(
    path: Path, shape: tuple[int, int], dtype: DTypeLike, blocks: Iterable[NDArray[Any]]
) -> None:
    spare_codebooks(path)
    if suffix_of(path, [".npy", ".npz"], "query") == ".npy":
        with replace_atomically(path) as draft, draft.open("wb") as stream:
            write_blocks(stream, shape, dtype, blocks)
    else:
        with new_archive(path) as archive, archive.member(KEY) as stream:
            write_blocks(stream, shape, dtype, blocks)
