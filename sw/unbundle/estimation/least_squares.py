"""Least squares on a changing subset of n atoms, by rank-one updates of the inverse Gram matrix."""

from typing import NamedTuple

import numpy as np

from unbundle.estimation.dictionary import compute_dot
from unbundle.spec.arrays import Floats, Ints
from unbundle.support.jit import jit_allocating, jit_no_refcount

MIN_INDEPENDENCE = 1e-7
"""An atom with a smaller fraction of its power outside the members' span is dependent on them."""


class Fit(NamedTuple):
    """The weights are `base + deltas`. Fitting only the deltas keeps the query's last digits."""

    gram: Floats
    """(n, n)"""
    correlations: Floats
    """(n,): of each atom with the query minus the `base` weights."""
    base: Floats
    deltas: Floats
    members: Ints
    """(n,): the first `size[0]` entries are the atoms in the fit."""
    inverse: Floats
    """(n, n): the inverse Gram matrix of the members, in their order."""
    scratch: Floats
    """(2, n)"""
    feasible: Floats
    """(n,): the latest weights that all had their permitted signs."""
    size: Ints
    residual_power: Floats
    """Both have one element."""


@jit_allocating
def create_fit(gram: Floats, correlations: Floats, power: float) -> Fit:
    """Return a fit with no members."""
    n = len(gram)
    vectors, indices = np.zeros((6, n)), np.zeros(n + 1, np.int64)
    vectors[5, 0] = power
    return Fit(
        gram,
        correlations,
        vectors[0],
        vectors[1],
        indices[1:],
        np.empty((n, n)),
        vectors[2:4],
        vectors[4],
        indices[:1],
        vectors[5, :1],
    )


@jit_no_refcount
def get_weight(fit: Fit, atom: int) -> float:
    return float(fit.base[atom] + fit.deltas[atom])


@jit_no_refcount
def compute_loss(fit: Fit, slot: int) -> float:
    """The power that the residual gains if `members[slot]` is removed."""
    return float(get_weight(fit, fit.members[slot]) ** 2 / fit.inverse[slot, slot])


@jit_no_refcount
def compute_correlation(fit: Fit, atom: int) -> float:
    """Of an atom with the residual."""
    return float(fit.correlations[atom] - compute_dot(fit.gram[atom], fit.deltas))


@jit_no_refcount
def add_atom(fit: Fit, atom: int, sign: float, min_gain: float) -> bool:
    """Add an atom if it explains more power than `min_gain`, with a weight of this `sign`.

    A `sign` of zero allows either. Return whether the atom was added.
    """
    size, power = fit.size[0], fit.gram[atom, atom]
    correlation = compute_correlation(fit, atom)
    if correlation * sign < 0 or correlation**2 <= min_gain * power * MIN_INDEPENDENCE:
        return False
    overlaps, projection = fit.scratch[0, :size], fit.scratch[1, :size]
    for slot in range(size):
        overlaps[slot] = fit.gram[atom, fit.members[slot]]
    for slot in range(size):
        projection[slot] = compute_dot(overlaps, fit.inverse[slot])
    independent = power - compute_dot(overlaps, projection)
    if independent <= MIN_INDEPENDENCE * power or correlation**2 <= min_gain * independent:
        return False
    _update(fit, size, 1 / independent, correlation / independent)
    for slot in range(size):
        fit.inverse[slot, size] = fit.inverse[size, slot] = -projection[slot] / independent
    fit.inverse[size, size] = 1 / independent
    fit.deltas[atom] += correlation / independent
    fit.members[size], fit.size[0] = atom, size + 1
    fit.residual_power[0] -= correlation**2 / independent
    return True


@jit_no_refcount
def remove_member(fit: Fit, slot: int) -> None:
    """The last member moves into `slot`."""
    last, atom, inverse = fit.size[0] - 1, fit.members[slot], fit.inverse
    fit.residual_power[0] += compute_loss(fit, slot)
    for other in range(last + 1):
        fit.scratch[1, other] = inverse[slot, other]
    _update(fit, last + 1, -1 / inverse[slot, slot], get_weight(fit, atom) / inverse[slot, slot])
    fit.deltas[atom] = -fit.base[atom]
    for other in range(last):
        inverse[slot, other] = inverse[other, slot] = inverse[last, other]
    inverse[slot, slot] = inverse[last, last]
    fit.members[slot], fit.size[0] = fit.members[last], last


@jit_no_refcount
def restore_signs(fit: Fit, signs: Floats) -> None:
    """Remove members until every weight has its sign, by the inner loop of Lawson and Hanson.

    It walks from the `feasible` weights towards the fit's, and removes each one that reaches zero.
    """
    while True:
        first, step = -1, np.inf
        for slot in range(fit.size[0]):
            atom = fit.members[slot]
            if atom < len(signs) and get_weight(fit, atom) * signs[atom] < 0:
                fraction = fit.feasible[atom] / (fit.feasible[atom] - get_weight(fit, atom))
                if fraction < step:
                    first, step = slot, fraction
        for atom in range(len(signs)):
            fit.feasible[atom] += min(1.0, step) * (get_weight(fit, atom) - fit.feasible[atom])
        if first < 0:
            return
        remove_member(fit, first)


@jit_no_refcount
def _update(fit: Fit, size: int, scale: float, step: float) -> None:
    """With v = `scratch[1]`, add `scale * v v^T` to the inverse and `-step * v` to the weights."""
    vector = fit.scratch[1, :size]
    for slot in range(size):
        row, factor = fit.inverse[slot], scale * vector[slot]
        for other in range(size):
            row[other] += factor * vector[other]
        fit.deltas[fit.members[slot]] -= step * vector[slot]


@jit_no_refcount
def rebase_fit(fit: Fit, base: Floats, correlations: Floats, power: float) -> None:
    """One step of iterative refinement. The last two arguments describe the residual of `base`."""
    size, gathered = fit.size[0], fit.scratch[0, : fit.size[0]]
    for atom in range(len(base)):
        fit.base[atom], fit.deltas[atom], fit.correlations[atom] = base[atom], 0, correlations[atom]
    for slot in range(size):
        gathered[slot] = correlations[fit.members[slot]]
    for slot in range(size):
        fit.deltas[fit.members[slot]] = compute_dot(gathered, fit.inverse[slot])
    fit.residual_power[0] = power - compute_dot(fit.deltas, correlations)
