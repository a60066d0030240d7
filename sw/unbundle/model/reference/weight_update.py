"""Coordinate descent: update each candidate's weight, and subtract the change from the residual."""

from collections.abc import Iterator

from unbundle.model.reference.state import State, Table
from unbundle.model.reference.vectors import Key, compute_product
from unbundle.spec.events import Signal
from unbundle.spec.settings import GAIN_SHIFT, Settings
from unbundle.spec.shape import UNIT, Shape


def saturate(shape: Shape, weight: int) -> int:
    max_weight = (1 << shape.weight_bits) - 1
    return max(-max_weight, min(max_weight, weight))


def estimate_weight(shape: Shape, settings: Settings, weight: int, overlap: int) -> int:
    """Return a product's coefficient in the query: its `weight` plus its `overlap` with r."""
    total = saturate(shape, weight + overlap)
    return total if settings.signed else max(0, total)


def apply_firm_threshold(estimate: int, shrinkage: int, gain: int, unit: int) -> int:
    """Return zero up to `shrinkage`, then a weight that rises with slope `gain` to a cap."""
    cap = UNIT if unit else abs(estimate)
    magnitude = min(cap, max(0, abs(estimate) - shrinkage) * gain >> GAIN_SHIFT)
    return -magnitude if estimate < 0 else magnitude


def limit_growth(shape: Shape, l1_norm: int, old: int, new: int) -> int:
    """Reject growth once `l1_norm` reaches its limit, so that the residual cannot overflow."""
    return old if abs(new) > abs(old) and l1_norm >= shape.l1_limit else new


def find_strong_candidates(table: Table, shrinkage: int) -> set[Key]:
    """Return the candidates whose magnitude exceeds twice `shrinkage`."""
    return {key for key, weight in table.items() if abs(weight) > 2 * shrinkage}


def refine_weights(state: State, shrinkage: int, gain: int, unit: int = 0) -> None:
    """One pass of `refine`. Every weight is re-estimated, so a false candidate decays to zero."""
    for key, overlap in _iterate_overlaps(state):
        old = state.table[key]
        estimate = estimate_weight(state.shape, state.settings, old, overlap)
        thresholded = apply_firm_threshold(estimate, shrinkage, gain, unit)
        state.table[key] = _update_residual(state, key, old, thresholded)
    _drop_zeros(state)


def keep_best_proposal(state: State, gain: int) -> None:
    """A step of `mixed` keeps the one new proposal that is most similar to the original query.

    A kept product's weight in the table is that similarity, and never changes.
    """
    table = state.table

    def compute_confidence(key: Key) -> int:
        return apply_firm_threshold(table[key], 0, gain, state.settings.unit)

    for key, _ in _iterate_overlaps(state):  # restore the original query
        _update_residual(state, key, compute_confidence(key), 0)

    scores = {
        key: estimate_weight(state.shape, state.settings, 0, overlap)
        for key, overlap in _iterate_overlaps(state)
        if not table[key]
    }
    best = max(scores, key=lambda key: abs(scores[key]), default=None)

    for key, _ in _iterate_overlaps(state):  # apply Eq. 9 for every kept product
        if key == best:
            table[key] = scores[key]
        if _update_residual(state, key, 0, compute_confidence(key)) != compute_confidence(key):
            table[key] = 0
    _drop_zeros(state)


def _iterate_overlaps(state: State) -> Iterator[tuple[Key, int]]:
    """Yield each candidate with its overlap. One block is measured against one residual."""
    keys, block_size = list(state.table), state.settings.block
    for first in range(0, len(keys), block_size):
        overlaps = {key: state.measure_overlap(key) for key in keys[first : first + block_size]}
        for key, overlap in overlaps.items():
            yield key, overlap
            state.observe(Signal.WEIGHT, (key, state.table[key]))


def _update_residual(state: State, key: Key, old: int, requested: int) -> int:
    """Change the subtracted weight of `key` from `old` to `requested`. Return the new weight."""
    new = limit_growth(state.shape, state.l1_norm, old, requested)
    state.residual -= (new - old) * compute_product(state.books, key)
    state.l1_norm += abs(new) - abs(old)
    return new


def _drop_zeros(state: State) -> None:
    state.table = {key: weight for key, weight in state.table.items() if weight}
