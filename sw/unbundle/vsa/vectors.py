"""Users' vectors as NumPy arrays: lists, tensors and bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.arrays import Books
from unbundle.spec.errors import UnbundleError

SET_BIT = {"xor": -1, "xnor": 1}
"""What bit 1 stands for, by the operator that binds the bits."""


def as_array(data: Any, what: str) -> NDArray[Any]:
    """`data` as an array of its own dtype. `what` names it in messages."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise UnbundleError(f"{what}: some values are masked; fill them, with 0 for unknown")
    if hasattr(data, "state_dict"):
        raise UnbundleError(
            f"{what}: got the module {type(data).__name__}; give its codewords, as module.weight"
        )
    if hasattr(data, "detach"):
        data = _from_tensor(data, what)
    elif hasattr(data, "toarray"):  # SciPy's sparse arrays
        data = data.toarray()
    elif isinstance(data, list | tuple) and data and hasattr(data[0], "detach"):
        data = [as_array(row, what) for row in data]
    try:
        array = np.asarray(data)
    except ValueError:
        raise UnbundleError(f"{what}: {_unevenness(data)}; give all rows one length") from None
    if array.dtype.type.__module__ == "ml_dtypes":  # JAX's bfloat16 and float8
        array = array.astype(np.float32)
    if array.dtype.kind not in "biufc":
        found = "text" if array.dtype.kind in "SU" else f"{type(data).__name__} of {array.dtype}"
        if hasattr(data, "set_index"):
            raise UnbundleError(f"{what}: a column is not numbers; move it with set_index")
        raise UnbundleError(f"{what}: got {found}; give an array, a tensor or a list of numbers")
    return array


def _from_tensor(tensor: Any, what: str) -> NDArray[Any]:
    try:
        plain = tensor.detach().cpu()
        if str(plain.dtype).startswith(("torch.bfloat", "torch.float8")):  # NumPy has none of these
            plain = plain.float()
        plain = plain.dequantize() if plain.is_quantized else plain.to_dense()
        array = plain.numpy(force=True)
    except (TypeError, RuntimeError) as error:
        cause = str(error).partition("\n")[0][:80]
        raise UnbundleError(
            f"{what}: cannot read this tensor ({cause}); give a dense one of float32"
        ) from None
    return array != 0 if type(tensor).__name__ == "BSCTensor" else array


def _unevenness(rows: Any) -> str:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            return f"row {row} has {length} elements and row 0 has {lengths[0]}"
    return "the rows are nested unevenly"


def bits_of(data: Any, bits: str | None, what: str) -> str | None:
    """How to read bits in `data`: as its type says, or else as `bits` says."""
    if bits is not None and bits not in tuple(SET_BIT):
        raise UnbundleError(f'bits is {bits!r:.40}; use "xor" or "xnor"')
    sample = data[0] if isinstance(data, list | tuple) and data else data
    if type(sample).__name__ != "BSCTensor":
        return bits
    if bits == "xnor":
        raise UnbundleError(f'{what}: torchhd binds a BSCTensor by XOR; use bits="xor"')
    return "xor"


def holds_bits(array: NDArray[Any]) -> bool:
    """Whether `array` is Boolean, or has both 0 and 1 and nothing else."""
    if array.dtype.kind == "b":
        return True
    if array.size == 0 or array.min() != 0 or array.max() != 1:
        return False
    return bool(((array == 0) | (array == 1)).all())


def rows_of_bits(array: NDArray[Any], constant_too: bool) -> NDArray[np.bool_] | None:
    """Which vectors are bits, each judged by itself, or None if none is.

    Those of all 0 or all 1 may be numbers just as well, and count only if `constant_too`.
    """
    if array.dtype.kind == "b":
        return np.ones(array.shape[:-1], bool)
    if not array.size:
        return None
    vectors = array.reshape(-1, array.shape[-1])
    suspects = np.arange(len(vectors))
    for column in vectors.T[:8]:  # These rule out nearly every vector of numbers.
        elements = column[suspects]
        if not len(suspects := suspects[(elements == 0) | (elements == 1)]):
            return None
    elements = vectors[suspects]
    zeros, ones = elements == 0, elements == 1
    mixed = constant_too | zeros.any(axis=-1) & ones.any(axis=-1)
    rows = np.zeros(len(vectors), bool)
    rows[suspects] = (zeros | ones).all(axis=-1) & mixed
    return rows.reshape(array.shape[:-1]) if rows.any() else None


def with_signs(
    array: NDArray[Any], rows: NDArray[np.bool_], bits: str | None, what: str
) -> NDArray[Any]:
    """`array` with +1 and -1 for the bits in these rows."""
    return np.where(rows[..., None], from_bits(array, bits, what), array)


def beyond_float64(array: NDArray[Any]) -> NDArray[np.bool_]:
    """Which vectors of long doubles would become infinite, or lose their digits."""
    peaks, limits = np.abs(array).max(axis=-1, initial=0), np.finfo(np.float64)
    return (peaks > limits.max) | ((peaks > 0) & (peaks < limits.smallest_normal))


def from_bits(array: NDArray[Any], bits: str | None, what: str) -> NDArray[np.int8]:
    if bits is None:
        raise UnbundleError(
            f'{what}: 0/1 values can be read two ways; name their binding with bits="xor" '
            '(1 means -1, as in torchhd) or bits="xnor" (1 means +1), or with --bits'
        )
    return np.where(array != 0, np.int8(SET_BIT[bits]), np.int8(-SET_BIT[bits]))


def without_overflow(arrays: list[NDArray[Any]], largest: float, what: str) -> list[NDArray[Any]]:
    """Operands in a dtype that holds a result of this magnitude: float64 where int64 would wrap."""
    if not np.isfinite(largest):
        raise UnbundleError(f"the {what} are too large for float64; scale them down")
    if largest < 2.0**63 * (1 - 1e-9):
        return arrays
    return [array if array.dtype.kind == "f" else array.astype(np.float64) for array in arrays]


def products(arrays: Books, indices: NDArray[np.integer]) -> NDArray[np.int8]:
    """The (..., D) vectors of the terms with these (..., F) indices."""
    product = arrays[0].take(indices[..., 0], axis=0)
    for factor in range(1, len(arrays)):
        product *= arrays[factor].take(indices[..., factor], axis=0)
    return product


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise UnbundleError(f"seed is {seed!r}; use a whole number from 0") from None
