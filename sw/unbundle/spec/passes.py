"""The kinds of pass that the weight updater makes over the table."""

from enum import IntEnum


class Pass(IntEnum):
    """A round of `refine` makes the first, and a step of `mixed` the other three, in order."""

    REFINE = 0
    """Re-estimate each weight."""
    RESTORE = 1
    """Add every subtracted product back, which restores the original query."""
    SCORE = 2
    """Find the new proposal that is most similar to it."""
    APPLY = 3
    """Keep that one, and explain every kept product away by its confidence."""
