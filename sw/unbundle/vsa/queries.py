"""Checks on queries before they are decoded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.errors import UnbundleError
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.models.recognition import as_vectors
from unbundle.vsa.packing import bit_order, unpacked
from unbundle.vsa.vectors import beyond_float64, bits_of, rows_of_bits, with_signs

CHECKED_ROWS = 1024


def as_queries(
    queries: Any, books: Codebooks, bits: str | None = None, first_row: int = 0, packed: Any = None
) -> tuple[NDArray[Any], tuple[int, ...]]:
    """Queries as a finite (B, D) array of their own dtype, and the leading axes that they had.

    Rows of bits become +-1. Messages count rows from `first_row`.
    """
    dim, bits = books.dim, bits_of(queries, bits or books.bits, "queries")
    array = as_vectors(queries, "queries")
    order = bit_order(packed) or books.bit_order
    if order and array.size and array.ndim and array.shape[-1] < dim:
        octets = unpacked(array, order, "queries")
        spare = octets.shape[-1] - dim
        array = octets[..., :dim] if 0 <= spare < octets.shape[-1] // array.shape[-1] else array
    array = array.reshape(flattened(array.shape, books))
    if array.shape in ((0,), (0, 0)):
        return np.empty((0, dim)), (0,)
    check_shape(array.shape, dim, books.sizes, first_row)
    leading = array.shape[:-1]
    array = array.reshape(-1, dim)
    if array.dtype.kind == "c" and not books.algebra.complex_valued:
        row = first_row + (array.imag != 0).any(axis=1).argmax() if len(array) else first_row
        raise UnbundleError(f"query row {row} is complex; these codebooks make real vectors")
    if array.dtype.kind in "fc" and not _is_finite(array):
        row, column = np.argwhere(~np.isfinite(array))[0]
        value = "NaN" if np.isnan(array[row, column]) else "infinity"
        raise UnbundleError(
            f"query row {first_row + row} has {value} at element {column}; "
            "remove the row, or put 0 where a value is unknown"
        )
    if array.itemsize > 8 and (beyond := beyond_float64(array)).any():
        raise UnbundleError(
            f"query row {first_row + beyond.argmax()} is outside the range of float64, in which "
            "weights are returned; scale it towards 1"
        )
    constant_too = bits is not None and not books.embedding and len(books.constant_terms) > 0
    if books.model == "map" and (rows := rows_of_bits(array, constant_too)) is not None:
        array = with_signs(array, rows, bits, f"query row {first_row + rows.argmax()}")
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False), leading


def _is_finite(array: NDArray[Any]) -> bool:
    """A few rows at a time, whose flags stay in the cache."""
    if len(array) <= CHECKED_ROWS:
        if array.dtype == np.float16:  # NumPy tests these one at a time, in software.
            return bool((array.view(np.uint16) & 0x7FFF).max(initial=0) < 0x7C00)
        return bool(np.isfinite(array).all())
    return all(map(_is_finite, np.split(array, range(CHECKED_ROWS, len(array), CHECKED_ROWS))))


def flattened(shape: tuple[int, ...], books: Codebooks) -> tuple[int, ...]:
    """With the axes of a tensor product, or of a block code, as one."""
    last = len(books.axes)
    return (*shape[:-last], books.dim) if shape[-last:] == books.axes else shape


def check_shape(
    shape: tuple[int, ...], dim: int, sizes: Sequence[int] = (), first_row: int = 0
) -> None:
    """Refuse any shape but (..., D), naming the likely cause."""
    if not shape or (len(shape) > 2 and shape[-1] != dim):
        raise UnbundleError(f"queries have shape {shape}; reshape them to ({dim},) or (B, {dim})")
    if shape[-1] == dim:
        return
    if set(sizes) == {shape[-1]}:
        remedy = f"the codebooks, {shape[-1]} x {dim}, look transposed: a codeword is a row"
    elif shape[0] == dim:
        remedy = f"the queries, {dim} x {shape[-1]}, look transposed: a query is a row"
    elif shape[-1] == -(-dim // 8):
        remedy = "for packed bits give packed=True (--packed)"
    else:
        remedy = "use the codebooks that the queries were made with"
    raise UnbundleError(
        f"query row {first_row} has {shape[-1]} elements but the codebooks have dimension {dim}; "
        + remedy
    )
