"""The thresholds of estimation and validation, in the form that compiled code takes."""

import math
from typing import Any, NamedTuple

import numpy as np

from unbundle.estimation.estimates import ANSWER
from unbundle.search.options import Selection
from unbundle.search.statistics import (
    MIN_DETECTION_Z,
    get_max_terms,
    tabulate_log_supports,
    tabulate_thresholds,
)
from unbundle.search.tuning import Tuning
from unbundle.spec.arrays import Floats
from unbundle.support.jit import jit_no_refcount
from unbundle.vsa.codebooks import Codebooks


class Criteria(NamedTuple):
    """The tables are indexed by the number of terms. `Tuning` describes the scalars."""

    detection: Floats
    """The z-score that a term of the answer needs."""
    working: Floats
    """The z-score that a term of the working set needs."""
    admission: Floats
    """The z-score at which direct scoring admits so many products."""
    discovery: Floats
    """The z-score at which so many products show that a residual is more than noise."""
    log_supports: Floats
    coherences: Floats
    """For each factor: its coherence if its codewords are correlated, else zero."""
    redundancies: Floats
    dim: int
    max_terms: int
    has_phases: bool
    """Whether queries are complex, so that a weight could be."""
    is_signed: bool
    """Whether the user allows either sign. Otherwise a negative term needs more evidence."""
    allows_negative: bool
    threshold: float
    one_per: int
    offset_z: float
    min_evidence: float
    min_evidence_gain: float
    max_missing_terms: float
    low_weight: float
    error_bound: float
    structure_z: float
    rival_margin: float
    checks_integer_sums: bool
    detects_nonlinearity: bool
    refines_one_bit: bool


def build_criteria(
    books: Codebooks, dim: int, tuning: Tuning, signed: bool | None, selection: Selection
) -> Criteria:
    product_count, max_terms = math.prod(books.sizes) << bool(signed), get_max_terms(dim)
    table_size = min(max_terms, product_count) + 1
    detection = tabulate_thresholds(product_count, table_size, tuning.false_term_rate)
    if selection.one_per >= 0:
        tuning = tuning._replace(low_weight=tuning.one_per_low_weight)
    return Criteria(
        np.maximum(MIN_DETECTION_Z, detection),
        tabulate_thresholds(product_count, table_size, tuning.working_rate),
        tabulate_thresholds(product_count, table_size, tuning.admission_rate),
        tabulate_thresholds(product_count, table_size, tuning.discovery_rate),
        tabulate_log_supports(product_count, table_size),
        np.array([own.coherence * own.is_correlated for own in books.similarities]),
        np.array([own.redundancy for own in books.similarities]),
        dim,
        max_terms,
        books.algebra.complex_valued,
        bool(signed),
        signed is None or bool(signed),
        *selection,
        **{name: getattr(tuning, name) for name in Criteria._fields if hasattr(tuning, name)},
    )


@jit_no_refcount
def has_filter(criteria: Criteria, state: Any) -> bool:
    """Whether the user's `terms`, `threshold` or `one_per` may leave out a term of the answer."""
    has_too_many = 0 <= state["term_count"] < state["counts"][ANSWER]
    return criteria.threshold > 0 or criteria.one_per >= 0 or has_too_many
