"""The decoding of a file, which keeps what is finished whatever ends it."""

import shutil
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from unbundle.host.errors import PartialResult
from unbundle.results.result import Result
from unbundle.results.result_file import write_results
from unbundle.spec.errors import UnbundleError
from unbundle.support.progress import Progress
from unbundle.support.storage import replace_atomically
from unbundle.vsa.query_file import QueryFile


def partial_name(output: Path) -> Path:
    return output.with_suffix(f".partial{output.suffix}")


class Run:
    """Decodes block by block. A bad row, a failed device or Ctrl-C is kept in `failure`."""

    def __init__(self, decoder: Any, settings: dict[str, Any]) -> None:
        self._decoder, self._settings = decoder, settings
        self.statuses: Counter[str] = Counter()
        self.total_cycles = 0
        self.failure: UnbundleError | KeyboardInterrupt | None = None
        self._decoding = False

    def batches(self, queries: QueryFile) -> Iterator[Result]:
        while not self.failure and (batch := self._next_batch(queries)) is not None:
            self.statuses.update(batch.status.tolist())
            self.total_cycles += batch.total_cycles
            yield batch

    def save(self, queries: QueryFile, output: Path) -> None:
        with self._interrupts_deferred(), replace_atomically(output) as draft:
            write_results(draft, self._decoder.books, self._with_bar(queries))
            if self.failure and (done := self.statuses.total()) and draft.is_file():
                with replace_atomically(partial_name(output)) as kept:
                    shutil.move(draft, kept)
                cause = str(self.failure) or "interrupted"
                self.failure.args = (
                    f"{cause}; the first {done:,} results are in {partial_name(output)}",
                )
            if self.failure:
                raise self.failure

    def _with_bar(self, queries: QueryFile) -> Iterator[Result]:
        with Progress("decoding", queries.total) as progress:
            for batch in self.batches(queries):
                progress.done += len(batch)
                yield batch

    def _next_batch(self, queries: QueryFile) -> Result | None:
        try:
            self._decoding = True
            block = next(queries.blocks, None)
            batch = None if block is None else self._decoder.decode(block, **self._settings)
            self._decoding = False
        except (UnbundleError, KeyboardInterrupt) as failure:
            self._decoding, self.failure = False, failure
            return _finished(failure)
        return batch

    @contextmanager
    def _interrupts_deferred(self) -> Iterator[None]:
        """While results are being written, the first Ctrl-C only ends the run after them."""

        def interrupt(*_: object) -> None:
            if self._decoding or isinstance(self.failure, KeyboardInterrupt):
                raise KeyboardInterrupt
            self.failure = self.failure or KeyboardInterrupt()

        with ExitStack() as stack:
            for number in signal.SIGINT, signal.SIGTERM:
                if signal.getsignal(number) is signal.default_int_handler:
                    stack.callback(signal.signal, number, signal.signal(number, interrupt))
            yield


def _finished(failure: BaseException) -> Result | None:
    """The results that a stopped decoder gave, up to the first gap: a file's rows have none."""
    if not isinstance(failure, PartialResult) or failure.result is None:
        return None
    return failure.result[failure.rows == np.arange(len(failure.rows))]
