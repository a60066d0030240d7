"""The errors and warnings that users see."""


class UnbundleError(Exception):
    """Bad input or a failed device. The message is one line: the cause, then the remedy."""


class UnbundleWarning(UserWarning):
    """The call succeeded, but its answer needs care."""
