"""Checks on the names, codewords and labels that users give for each factor."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.errors import UnbundleError
from unbundle.spec.shape import MAX_DIM, MIN_DIM, check_problem
from unbundle.vsa.models import Model, model_named
from unbundle.vsa.models.recognition import as_vectors, model_of
from unbundle.vsa.packing import unpacked
from unbundle.vsa.precision import get_precision
from unbundle.vsa.vectors import bits_of, from_bits, holds_bits

TRANSPOSED = "looks transposed: a codeword is a row, so pass its transpose"
BIPOLAR = 'bipolar (+1 and -1) or bits, unless you name a model such as "map" or "hrr" (--model)'


class Factor(NamedTuple):
    name: str
    codewords: NDArray[Any]
    labels: tuple[str, ...] | None
    bits: str | None
    scale: float = 1
    """Of the user's codewords, where `codewords` are their signs."""


def as_factors(
    books: Any,
    labels: Any,
    bits: str | None,
    model: Any = None,
    blocks: Any = None,
    order: str | None = None,
) -> tuple[list[Factor], Model]:
    """The arguments of `Codebooks`, checked."""
    books = _by_name(books)
    labels = _labels_by_name(labels, list(books))
    for name, book in books.items():
        if isinstance(book, Mapping):
            labels.setdefault(name, list(book))
            books[name] = list(book.values())
        elif hasattr(book, "columns") and list(getattr(book, "index", ())) not in (
            [],
            list(range(len(book))),
        ):
            labels.setdefault(name, list(map(str, book.index)))
    arrays = {name: as_vectors(book, f"codebook {name!r}") for name, book in books.items()}
    for name, array in arrays.items():
        if order and not holds_bits(array) and not (np.abs(array) == 1).all():
            arrays[name] = unpacked(array, order, f"codebook {name!r}")
        if model == "blocks" and array.ndim == 3:
            arrays[name], blocks = array.reshape(len(array), -1), blocks or array.shape[1]
    check_shapes({name: array.shape for name, array in arrays.items()}, model)
    said = model_of(list(books.values()), list(arrays.values()), model, blocks)
    if bits and said and said.name != "map":
        raise UnbundleError(
            f"bits are bound by XOR, and the model is {said.name!r}; leave out bits"
        )
    factors = []
    for name, array in arrays.items():
        what = f"codebook {name!r}"
        own_bits = bits_of(books[name], bits, what)
        own_labels = _checked_labels(labels.get(name), array.shape, what)
        scale = _bipolar_scale(array) if not said or said.name == "map" else 1
        codewords = _codewords(array if scale == 1 else np.sign(array), own_bits, said, what)
        factors.append(Factor(name, codewords, own_labels, own_bits, scale))
    return factors, said or model_named("map")


def numbered(items: Iterable[Any]) -> dict[str, Any]:
    """Factors under their default names."""
    return {f"f{factor}": item for factor, item in enumerate(items)}


def _name(key: Any) -> Any:
    return str(key) if isinstance(key, Integral) else key


def _by_name(books: Any) -> dict[str, Any]:
    if isinstance(books, Mapping):
        named = {_name(name): book for name, book in books.items()}
        for name in named:
            if not isinstance(name, str) or not name.strip() or not name.isprintable():
                raise UnbundleError(f"a codebook is named {name!r}; name each with a line of text")
        if len(named) < len(books):
            raise UnbundleError(f"the codebooks {list(books)} share a name; make each unique")
        return named
    if hasattr(books, "state_dict") and not isinstance(books, Iterable):
        return numbered([books])
    if isinstance(books, str) or not isinstance(books, Iterable) or getattr(books, "ndim", 1) == 0:
        raise UnbundleError(
            f"codebooks are a {type(books).__name__}; give a dict or a list of (M, D) arrays, "
            "or read a file with Codebooks.load"
        )
    return numbered([books] if getattr(books, "ndim", None) == 2 else books)


def _labels_by_name(labels: Any, names: list[str]) -> dict[str, Any]:
    if labels is None:
        return {}
    if isinstance(labels, Mapping):
        labels = {_name(name): own for name, own in labels.items()}
        for name in labels.keys() - set(names):
            raise UnbundleError(f"labels are given for {name!r}; the codebooks are {names}")
        return dict(labels)
    if not isinstance(labels, Sequence | np.ndarray) or len(labels) == 0:
        raise UnbundleError("labels must be a dict or a list, with a list for each codebook")
    if len(names) == 1 and isinstance(labels[0], str):
        return {names[0]: labels}
    if len(labels) != len(names):
        raise UnbundleError(f"{len(labels)} lists of labels given; give {len(names)}, one a factor")
    return dict(zip(names, labels, strict=True))


def check_shapes(shapes: Mapping[str, tuple[int, ...]], model: Any = None) -> None:
    """Refuse codebooks that are not (M, D) with one D, or that are past the limits."""
    for name, shape in shapes.items():
        if len(shape) != 2:
            raise UnbundleError(f"codebook {name!r} has shape {shape}; give an (M, D) array")
        if model != "tensor" and shape[1] < MIN_DIM <= shape[0] <= MAX_DIM:
            raise UnbundleError(
                f"codebook {name!r} of shape {shape} has dimension under {MIN_DIM} and {TRANSPOSED}"
            )
    dims = {dim for _, dim in shapes.values()}
    if model == "tensor":
        dims = {math.prod(dim for _, dim in shapes.values())}
    if len(dims) > 1:
        listing = ", ".join(f"{name!r} is {shape}" for name, shape in shapes.items())
        remedy = "give every codebook the same number of columns"
        if common := set.intersection(*map(set, shapes.values())):
            turned = next(name for name, shape in shapes.items() if shape[1] != max(common))
            remedy = f"{turned!r} {TRANSPOSED}"
        raise UnbundleError(f"the codebooks differ in dimension ({listing}); {remedy}")
    check_problem(tuple(size for size, _ in shapes.values()), max(dims, default=0))


def _bipolar_scale(array: NDArray[Any]) -> float:
    """The magnitude that all elements share within rounding, or else 1."""
    if abs(float(array[0, 0])) in (0, 1):
        return 1
    sizes = np.abs(array, dtype=np.result_type(array, np.float16))
    least, most = float(sizes.min()), float(sizes.max())
    rounding = 4 * get_precision(array)[0]
    return (least + most) / 2 if 0 < least <= most <= least * (1 + rounding) < math.inf else 1


def _remedy(array: NDArray[Any], what: str) -> str:
    """For the usual reasons why codewords are not bipolar."""
    for row in np.flatnonzero(~array.any(axis=1))[:1]:
        return (
            f"{what} has only zeros in row {row}, as padding does; drop it with "
            f"numpy.delete(book, {row}, axis=0), which lowers the later indices by one"
        )
    if array.dtype.kind == "u":
        return f"{what} has values up to {array.max()}; for packed bits give packed=True (--packed)"
    return ""


def _codewords(
    array: NDArray[Any], bits: str | None, model: Model | None, what: str
) -> NDArray[Any]:
    """int8 only if they are bipolar, or the ones of a block code."""
    if (not model or model.name == "map") and holds_bits(array):
        array = from_bits(array, bits, what)
    small = np.isin(array, (0, 1)) if model and model.name == "blocks" else np.abs(array) == 1
    wrong = ~np.isfinite(array) if model else ~small
    if wrong.any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        if not model and (advice := _remedy(array, what)):
            raise UnbundleError(advice)
        remedy = "finite" if model else BIPOLAR
        raise UnbundleError(
            f"{what} has {str(array[row, column]).replace('nan', 'NaN')} in row {row}, element "
            f"{column}; codewords must be {remedy}"
        )
    dtype = complex if model and model.complex_valued else np.int8 if small.all() else float
    codewords = array.astype(dtype, order="C")
    codewords.flags.writeable = False
    return codewords


def _checked_labels(labels: Any, shape: tuple[int, ...], what: str) -> tuple[str, ...] | None:
    if labels is None:
        return None
    if not isinstance(labels, Iterable) or isinstance(labels, str | set | frozenset):
        raise UnbundleError(f"{what} has a {type(labels).__name__} for labels; give a list")
    labels = list(labels)
    if len(labels) != shape[0]:
        remedy = f"it {TRANSPOSED}" if len(labels) == shape[1] else "give one for each"
        raise UnbundleError(f"{what} has {shape[0]} codewords and {len(labels)} labels; {remedy}")
    for row, label in enumerate(labels):
        if isinstance(label, Integral) and label != row:
            raise UnbundleError(f"{what}: label {label} would pass for an index; use '{label}'")
        if not str(label) or "\0" in str(label):
            raise UnbundleError(
                f"{what} has the label {label!r:.80} in row {row}; give text without NUL"
            )
    texts = tuple(map(str, labels))
    [(commonest, count)] = Counter(texts).most_common(1)
    if count > 1:
        raise UnbundleError(
            f"{what} has the label {commonest!r:.80} {count} times; make each unique"
        )
    return texts
