"""The user's settings for one call of `Decoder.decode`."""

from collections.abc import Hashable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from unbundle.spec.arrays import Floats, Ints
from unbundle.spec.errors import UnbundleError
from unbundle.spec.shape import MAX_TABLE, MAX_TEAM, MAX_TERMS
from unbundle.vsa.naming import Naming

UNKNOWN = -1
"""Stands for a setting that the user did not give, where compiled code needs a number."""

CORE_PROPOSERS = "sweep", "resonator", "collision"
CHOICES = {
    "method": ("refine", "mixed"),
    "proposer": (None, *CORE_PROPOSERS, "direct"),
    "sampler": ("sign", "magnitude"),
    "signed": (None, False, True),
}
MAX_VALUES = {
    "width": 4095,
    "depth": MAX_TERMS,
    "budget": 1_000_000,
    "table": MAX_TABLE,
    "team": MAX_TEAM,
}


class Options(NamedTuple):
    """`Decoder.decode` describes each. None leaves the choice to the decoder."""

    method: str = "refine"
    width: int | None = None
    depth: int | None = None
    proposer: str | None = None
    sampler: str = "sign"
    signed: bool | None = None
    budget: int | None = None
    table: int | None = None
    team: int | None = None
    seed: int = 0

    @property
    def selects_resonators(self) -> bool:
        implied = not self.proposer and (self.method == "mixed" or bool(self.width))
        return implied or self.proposer == "resonator"

    @property
    def selects_core(self) -> bool:
        """Whether the user asked for a feature of the core, which then does every search."""
        has_feature = self.width or self.table or self.team or self.sampler != "sign"
        return bool(has_feature or self.method == "mixed" or self.proposer in CORE_PROPOSERS)

    def validate(self) -> Options:
        for name, value, default in zip(self._fields, self, DEFAULTS, strict=True):
            if value is not default:
                _validate_option(name, value)
        if self.method == "refine" and self.depth:
            raise UnbundleError("depth belongs to method 'mixed'; limit 'refine' with budget")
        if self.proposer in ("sweep", "direct") and (self.method == "mixed" or self.width):
            raise UnbundleError("width and method 'mixed' need resonators; leave out proposer")
        if self.proposer == "collision" and (self.method == "mixed" or self.sampler != "sign"):
            raise UnbundleError(
                "collisions work with method 'refine' and sampler 'sign'; leave out proposer"
            )
        if self.proposer == "direct" and self.selects_core:
            raise UnbundleError("sampler, table and team are the core's; leave out proposer")
        return self


DEFAULTS = Options()


def _validate_option(name: str, value: Any) -> None:
    if name in CHOICES:
        if not isinstance(value, Hashable) or value not in CHOICES[name]:
            named = " or ".join(repr(choice) for choice in CHOICES[name] if choice is not None)
            raise UnbundleError(f"{name} is {value!r}; use {named}")
    elif name in MAX_VALUES:
        if not (isinstance(value, Integral) and 1 <= int(value) <= MAX_VALUES[name]):
            raise UnbundleError(
                f"{name} is {value!r}; use a whole number from 1 to {MAX_VALUES[name]:,}"
            )
    elif not isinstance(value, Integral):
        raise UnbundleError(f"{name} is {value!r}; use a whole number")


def parse_timeout(timeout: Any, query_count: int) -> Floats | None:
    """Return the seconds that each query has, or None for no limit."""
    if timeout is None:
        return None
    if isinstance(timeout, bool) or not isinstance(timeout, Real) or not float(timeout) > 0:
        raise UnbundleError(f"timeout is {timeout!r}; use a number of seconds above 0")
    return np.full(query_count, float(timeout))


def parse_term_counts(terms: Any, query_count: int, leading: tuple[int, ...] = ()) -> Ints:
    """Return each query's number of terms, from one number, one for each query, or None."""
    if terms is None:
        return np.full(query_count, UNKNOWN)
    try:
        counts = np.asarray(terms)
    except ValueError:
        raise UnbundleError("terms is ragged; give one number, or one for each query") from None
    if counts.shape not in ((), (query_count,), leading):
        raise UnbundleError(
            f"terms has shape {counts.shape} for {query_count:,} queries; "
            "give one number, or one for each query"
        )
    is_integer = counts.dtype.kind in "iu"
    invalid = counts[(counts < 0) | (counts > MAX_TERMS)] if is_integer else counts
    if invalid.size:
        first = invalid.ravel().tolist()[0]
        raise UnbundleError(f"terms is {first!r}; use a whole number from 0 to {MAX_TERMS:,}")
    return np.full(query_count, counts.ravel(), np.int64)


class Selection(NamedTuple):
    """The user's filters on the terms that are found. Each is `UNKNOWN` by default."""

    threshold: float = float(UNKNOWN)
    one_per: int = UNKNOWN


def parse_selection(threshold: Any, one_per: Any, books: Naming) -> Selection:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise UnbundleError(f"threshold is {threshold!r}; use a share from 0 to 1")
    return Selection(
        float(UNKNOWN if threshold is None else threshold),
        UNKNOWN if one_per is None else books.factor(one_per),
    )
