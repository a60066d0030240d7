"""Smolensky's tensor product, flattened: the last factor's index runs fastest."""

from collections.abc import Sequence

from unbundle.spec.errors import UnbundleError
from unbundle.vsa.models.elementwise import Elementwise, Vectors


class Tensor(Elementwise):
    name = "tensor"
    is_outer = True

    def bind(self, a: Vectors, b: Vectors) -> Vectors:
        outer = a[..., :, None] * b[..., None, :]
        return outer.reshape(*outer.shape[:-2], a.shape[-1] * b.shape[-1])

    def unbind(self, bound: Vectors, key: Vectors) -> Vectors:
        """The first factor: exact for keys that are orthogonal."""
        length = key.shape[-1]
        if bound.shape[-1] % length:
            raise UnbundleError(
                f"a key of {length} elements is no factor of {bound.shape[-1]}; check their order"
            )
        rows = bound.reshape(*bound.shape[:-1], length, bound.shape[-1] // length)
        return (key[..., None] * rows).sum(axis=-2) / (key * key).sum(axis=-1, keepdims=True)

    def axes(self, dims: Sequence[int]) -> tuple[int, ...]:
        return tuple(dims)
