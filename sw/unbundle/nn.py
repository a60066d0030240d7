"""Targets and a loss for training a PyTorch network whose outputs `Decoder` reads."""

import math
from functools import reduce
from typing import Any

import numpy as np

from unbundle.spec.errors import UnbundleError
from unbundle.support.extras import TORCH
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.terms import as_indices

TORCH.require()

import torch  # noqa: E402
from torch import Tensor  # noqa: E402
from torch.nn import functional  # noqa: E402

LOGIT_SCALE = 16.0
MOST_TABLE_ELEMENTS = 1 << 28


class Targets(torch.nn.Module):
    """The superpositions of fixed codebooks, as tensors of this module's dtype and device.

    Terms are what `Codebooks.encode` takes, such as a (B, N, F) tensor padded with -1.
    """

    _like: Tensor
    _table: Tensor | None
    _length: float
    """The root mean square of the products' lengths."""

    def __init__(self, books: Codebooks) -> None:
        super().__init__()
        if not isinstance(books, Codebooks):
            raise UnbundleError("Targets takes Codebooks; wrap yours in unbundle.Codebooks(...)")
        self.books = books
        self.register_buffer("_like", torch.zeros(()), persistent=False)
        self.register_buffer("_table", None, persistent=False)

    def forward(self, terms: Any, weights: Tensor | None = None) -> Tensor:
        """The (..., D) sums of the terms. Gradients reach the (..., N) `weights`."""
        vectors = self.vectors(terms)
        if weights is not None:
            if weights.shape != vectors.shape[:-1]:
                expected = tuple(vectors.shape[:-1])
                raise UnbundleError(f"weights have shape {tuple(weights.shape)}; give {expected}")
            vectors = vectors * weights[..., None]
        return vectors.sum(-2)

    def vectors(self, terms: Any) -> Tensor:
        """(..., N, D): each term's own vector, and zeros for padding."""
        indices = as_indices(self.books, terms)
        return self._tensor(self.books.products(indices) * (indices[..., :1] >= 0))

    def expected(self, *shares: Tensor) -> Tensor:
        """The (..., D) mean term. Gradients reach each factor's (..., M) probabilities."""
        if tuple(share.shape[-1] for share in shares) != self.books.sizes:
            raise UnbundleError(f"give a tensor for each factor, ending in {self.books.sizes}")
        joint = reduce(lambda a, b: (a[..., None] * b[..., None, :]).flatten(-2), shares)
        products = self._products()
        return joint.to(products.dtype) @ products

    def loss(self, queries: Tensor, terms: Any, scale: float = LOGIT_SCALE) -> Tensor:
        """Additive cross-entropy, the paper's loss, averaged over the (B, D) queries.

        The summed logits of the true terms compete in a softmax with every product's own logit. A
        logit is a cosine times `scale`.
        """
        targets, products = self(terms), self._products()
        if queries.shape != targets.shape:
            expected = tuple(targets.shape)
            raise UnbundleError(f"queries have shape {tuple(queries.shape)}; give {expected}")
        if products.is_complex():
            queries, targets, products = (
                torch.view_as_real(each).flatten(-2) for each in (queries, targets, products)
            )
        directions = functional.normalize(queries, dim=-1) * scale / self._length
        summed = (directions * targets).sum(-1, keepdim=True)
        return -torch.cat([summed, directions @ products.T], -1).log_softmax(-1)[..., 0].mean()

    def _products(self) -> Tensor:
        """(P, D), made on first use, since only a small space has room for it."""
        if self._table is None:
            count = math.prod(self.books.sizes)
            if count * self.books.dim > MOST_TABLE_ELEMENTS:
                raise UnbundleError(
                    f"{count:,} products of {self.books.dim:,} elements are too many to hold; "
                    "train on the squared error to the targets instead"
                )
            indices = np.indices(self.books.sizes).reshape(len(self.books), -1).T
            with torch.inference_mode(False):  # Training may follow an evaluation.
                self._table = self._tensor(self.books.products(indices))
            self._length = self._table.norm().item() / math.sqrt(count)
        return self._table

    def _tensor(self, vectors: Any) -> Tensor:
        tensor, dtype = torch.from_numpy(vectors), self._like.dtype
        dtype = dtype.to_complex() if tensor.is_complex() else dtype
        return tensor.to(self._like.device, dtype).mul_(self.books.scale)
