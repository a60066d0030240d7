"""The sampler: a bipolar sub-query that resembles the residual."""

from collections.abc import Sequence

import numpy as np

from unbundle.model.reference.state import State
from unbundle.model.reference.vectors import compute_signs
from unbundle.spec.arrays import Ints
from unbundle.spec.events import Signal
from unbundle.spec.settings import DITHER_PLANES
from unbundle.spec.shape import UNIT


def sample_by_magnitude(residual: Ints, terms: int, random_bits: Sequence[Ints]) -> Ints:
    """Eq. 8, as the sign of the residual plus a dither that is uniform over +-N."""
    uniform = (1 << np.arange(DITHER_PLANES)) @ np.array(random_bits)
    return compute_signs(residual + terms * (2 * uniform - UNIT), 1)


def sample_sub_query(state: State, negate: int) -> Ints:
    if state.settings.dither:
        random_bits = [state.next_random_bits() for _ in range(DITHER_PLANES)]
        sub_query = sample_by_magnitude(state.residual, state.settings.dither, random_bits)
    else:
        sub_query = compute_signs(state.residual, state.next_random_bits())
    sub_query = -sub_query if negate else sub_query
    state.observe(Signal.ESTIMATE, sub_query)
    return sub_query
