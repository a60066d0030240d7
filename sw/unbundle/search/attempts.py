"""The table of attempts. `unbundle.loop` runs it, and a stand-alone core holds part of it in ROM.

An attempt is one search for candidates. The host then fits them to the query and validates the
answer. A query leaves the table as soon as its answer is accepted.
"""

from enum import IntEnum, auto
from typing import NamedTuple

from unbundle.search.options import Options
from unbundle.search.tuning import Tuning
from unbundle.spec.standalone import Acceptance
from unbundle.vsa.codebooks import Codebooks

MAX_CORE_FACTORS = 4
"""Of complex codebooks. With more, the signs of 8 of a similarity's 2^F parts lose the signal."""


class Searcher(IntEnum):
    CORE = auto()
    DIRECT = auto()
    """The host scores every product in floating point."""
    RESONATOR = auto()
    """The host runs floating-point resonators."""


class Effort(IntEnum):
    """Selects the schedule."""

    FAST = auto()
    INCREMENTAL = auto()
    """Only the opening, for a residual that is most likely noise."""
    CONVERGED = auto()
    ANNEALED = auto()


class Base(IntEnum):
    """The terms that are subtracted from the query before a search, and refitted after it."""

    NONE = 0
    CONFIRMED = 1
    """The answer's terms that are far above the detection threshold."""
    ANSWER = 2
    WORKING_SET = 3


class Polarity(IntEnum):
    """A bit mask of the signs that are searched."""

    POSITIVE = 1
    NEGATIVE = 2
    BOTH = 3


class Condition(IntEnum):
    """Which of the pending queries get an attempt. `unbundle.loop` evaluates these."""

    ALWAYS = auto()
    INTEGER_SUM = auto()
    """The query could be a sum of equal terms."""
    EQUAL_SUM_NEAR_CAPACITY = auto()
    """That still holds after a fit, and the information rate calls for annealing."""
    DOUBTFUL = auto()
    """Many terms are near the detection threshold, or the residual shows more terms."""
    CLEAN_OR_SIGNED = auto()
    """The same, for a query that has negative terms or is a clean sum."""
    INCOMPLETE = auto()
    """The answer is not trusted, or the residual shows more terms."""
    POSITIVE_UNSEARCHED = auto()
    NEGATIVE_UNSEARCHED = auto()
    """No search for terms of that sign has converged on the current residual."""


class Attempt(NamedTuple):
    condition: Condition
    effort: Effort
    base: Base
    acceptance: Acceptance = Acceptance.HIGH_CONFIDENCE
    polarity: Polarity = Polarity.POSITIVE
    """Both signs are searched anyway for a query that has negative terms."""
    has_unit_weights: bool = False
    repeats: bool = False
    """Whether it runs again for as long as the evidence grows."""
    work: float = 0.5
    """Its fraction of `Tuning.attempt_seconds`."""
    searcher: Searcher = Searcher.CORE


UNIT = Attempt(
    Condition.INTEGER_SUM,
    Effort.CONVERGED,
    Base.NONE,
    Acceptance.EXACT_ONLY,
    has_unit_weights=True,
    work=1,
)
UNIT_ANNEALED = UNIT._replace(condition=Condition.EQUAL_SUM_NEAR_CAPACITY, effort=Effort.ANNEALED)
FAST = Attempt(Condition.ALWAYS, Effort.FAST, Base.NONE, Acceptance.COMPLETE, work=1 / 6)
CONVERGED = Attempt(Condition.DOUBTFUL, Effort.CONVERGED, Base.CONFIRMED)
ANNEALED = Attempt(Condition.DOUBTFUL, Effort.ANNEALED, Base.CONFIRMED)
SIGNED_ANNEALED = ANNEALED._replace(condition=Condition.CLEAN_OR_SIGNED, polarity=Polarity.BOTH)
NEGATIVE = FAST._replace(
    condition=Condition.NEGATIVE_UNSEARCHED, base=Base.ANSWER, polarity=Polarity.NEGATIVE
)
RESIDUAL = Attempt(
    Condition.POSITIVE_UNSEARCHED, Effort.INCREMENTAL, Base.WORKING_SET, repeats=True, work=1 / 6
)
POSITIVE_DIRECT = RESIDUAL._replace(condition=Condition.ALWAYS, searcher=Searcher.DIRECT)
DIRECT = POSITIVE_DIRECT._replace(polarity=Polarity.BOTH)
RESONATOR = DIRECT._replace(searcher=Searcher.RESONATOR, work=1 / 12)
MIXED = Attempt(Condition.ALWAYS, Effort.CONVERGED, Base.NONE, work=1)

LATER_ATTEMPTS = (
    UNIT_ANNEALED,
    CONVERGED,
    NEGATIVE,
    ANNEALED,
    RESIDUAL,
    NEGATIVE,
    SIGNED_ANNEALED,
    RESIDUAL,
)
STANDALONE_ATTEMPTS = FAST, CONVERGED, ANNEALED
"""A stand-alone core runs these on the frame itself, until one meets its `acceptance`."""


def select_attempts(
    books: Codebooks, options: Options, tuning: Tuning, direct_cost: float
) -> tuple[Attempt, ...]:
    """`direct_cost` is the number of multiplications that score every product once."""
    # Among correlated codewords the core finds only the neighborhood, and unit weights do not help.
    first = (FAST,) if books.correlated else (UNIT, FAST)
    # Their differences could fit anything, so negative terms wait until the positive ones stall.
    direct = (POSITIVE_DIRECT, DIRECT) if books.correlated else (DIRECT,)
    if options.method == "mixed":
        return (MIXED,)
    if options.proposer == "direct":
        return direct
    if options.selects_core:
        return first + LATER_ATTEMPTS
    final = tuple(each._replace(condition=Condition.INCOMPLETE) for each in direct)
    if not books.embedding:
        if direct_cost <= tuning.tiny_direct_cost:
            return (
                *first,
                *direct,
                UNIT_ANNEALED,
                ANNEALED._replace(condition=Condition.CLEAN_OR_SIGNED),
            )
        return first + LATER_ATTEMPTS + final * (direct_cost <= tuning.small_direct_cost)
    is_affordable = direct_cost <= tuning.max_direct_cost
    loses_signal = books.embedding.is_complex and len(books) > MAX_CORE_FACTORS
    if direct_cost <= tuning.small_direct_cost or (loses_signal and is_affordable):
        return direct
    return (RESONATOR,) * loses_signal + (FAST, *LATER_ATTEMPTS) + final * is_affordable
