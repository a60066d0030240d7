"""The exceptions that abort a batch, with the results that were complete by then."""

from typing import NoReturn

import numpy as np

from unbundle.results.result import Result
from unbundle.spec.arrays import Ints
from unbundle.spec.errors import UnbundleError
from unbundle.spec.packets import PartialReplies


class PartialResult(BaseException):
    """Base of the exceptions that abort `Decoder.decode`."""

    rows: Ints = np.empty(0, np.int64)
    """Indices of the batch's finished queries, in ascending order."""
    result: Result | None = None
    """The results of `rows`, or None if no query was started."""


class DeviceError(UnbundleError, PartialReplies, PartialResult):
    """A device failed. `Device.exchange` sets `answered` and `replies`, and a decoder the rest."""


class DecodeInterrupt(KeyboardInterrupt, PartialResult):
    """Ctrl-C during `Decoder.decode`."""


ABORT_ERRORS = DeviceError, KeyboardInterrupt
"""The exceptions for which partial results are kept."""


def raise_with_result(error: BaseException, rows: Ints, result: Result | None) -> NoReturn:
    """Re-raise one of the `ABORT_ERRORS` with its partial result."""
    if isinstance(error, PartialResult):
        error.rows, error.result = rows, result
        raise error
    interrupt = DecodeInterrupt(*error.args)
    interrupt.rows, interrupt.result = rows, result
    raise interrupt.with_traceback(error.__traceback__) from None
