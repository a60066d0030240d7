"""The sweep: propose every product of Eq. 3 that is similar enough to one sub-query."""

from collections.abc import Iterator

import numpy as np

from unbundle.model.reference.sampler import sample_sub_query
from unbundle.model.reference.scan import scan_codebook
from unbundle.model.reference.state import State
from unbundle.model.reference.vectors import Key, bind, compute_product
from unbundle.spec.arrays import Ints
from unbundle.spec.settings import Round, get_admit_shift
from unbundle.spec.shape import Shape
from unbundle.spec.subsampling import MAGNITUDE_SHIFT, SUBSAMPLE_RATIO


def select_sketch_elements(shape: Shape, residual: Ints) -> Ints:
    """Return the index of the first largest element in each group of `SUBSAMPLE_RATIO`."""
    magnitudes = np.maximum(residual, ~residual) % (1 << shape.weight_bits) >> MAGNITUDE_SHIFT
    groups = np.pad(magnitudes, (0, -shape.dim % SUBSAMPLE_RATIO)).reshape(-1, SUBSAMPLE_RATIO)
    return SUBSAMPLE_RATIO * np.arange(len(groups)) + groups.argmax(axis=1)


def propose_by_sweep(state: State, current: Round) -> Iterator[Key]:
    """Unbind each product of all codebooks but the last, and scan the last with the result."""
    *outer, inner = state.books
    sub_query = sample_sub_query(state, current.negate)
    level = current.admit << get_admit_shift(state.shape)
    no_noise = np.zeros(len(inner), np.int64)
    ignored = np.full(len(sub_query), bool(current.subsample))
    ignored[select_sketch_elements(state.shape, state.residual)] = False
    # The lanes count only mismatches, so every element that subsampling ignores is a match.
    inner, level = np.where(ignored, 1, inner), level + int(ignored.sum())
    for prefix in np.ndindex(*map(len, outer)):
        probe = bind([sub_query, compute_product(outer, prefix)]) if prefix else sub_query
        for index in scan_codebook(state, inner, np.where(ignored, 1, probe), no_noise, level):
            yield (*prefix, index)
