"""The inputs from which the settings of a search are derived."""

from typing import NamedTuple

from unbundle.search.attempts import Attempt, Polarity
from unbundle.search.options import UNKNOWN, Options
from unbundle.search.tuning import DEFAULT_TUNING, Tuning
from unbundle.spec.shape import Shape, get_max_useful_table


class Problem(NamedTuple):
    """What all the searches of a batch have in common.

    No setting depends on the shape's rows, probes or fold, so those cannot change a result.
    """

    shape: Shape
    options: Options = Options()
    is_correlated: bool = False
    """Whether some codewords are equal or similar."""
    tuning: Tuning = DEFAULT_TUNING

    @property
    def table_size(self) -> int:
        return self.options.table or min(self.shape.table, get_max_useful_table(self.shape.dim))


class Search(NamedTuple):
    """An attempt, as it applies to a group of queries."""

    attempt: Attempt
    polarity: Polarity = Polarity.POSITIVE
    load: int = 0
    """The input's power over that of one term: the sparsity, for equal terms. 0 if unknown."""
    term_count: int = UNKNOWN
    """The user's `terms`, which only `mixed` reads."""

    @property
    def sign_count(self) -> int:
        return self.polarity.bit_count()
