"""The decoder: it checks its arguments, and runs `unbundle.loop` on each block of a batch."""

import os
from collections.abc import Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from unbundle.blocks import (
    Block,
    raise_with_finished_rows,
    run_in_sequence,
    run_overlapped,
    split_rows,
)
from unbundle.devices import get_board_shape, open_device
from unbundle.estimation.estimator import CodebookTables, Estimator
from unbundle.host.adapter import is_transport
from unbundle.host.errors import ABORT_ERRORS
from unbundle.host.shared import SharedDevice
from unbundle.loop import DecodeLoop
from unbundle.model.engine.device import ModelDevice
from unbundle.results.gathering import Gathering
from unbundle.search.attempts import select_attempts
from unbundle.search.options import Options, parse_selection, parse_term_counts, parse_timeout
from unbundle.search.problem import Problem
from unbundle.search.requests import first_requests
from unbundle.search.tuning import DEFAULT_TUNING
from unbundle.spec.errors import UnbundleError
from unbundle.spec.packets import Transport
from unbundle.spec.shape import Shape
from unbundle.support.progress import Progress
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.precision import get_precisions
from unbundle.vsa.queries import as_queries

BLOCK_ELEMENTS = 1 << 22
"""The most query elements that are worked on at a time, which bounds the memory."""


class Decoder:
    """Finds the terms of superpositions under one set of codebooks.

    `device` is "model", "sim", a serial port or pyserial URL, a list of these, or an open `Device`.
    `board` gives the model and the simulation the core that is built for that board. `threads`
    limits the work on this computer; the default is every core. Threads may share a decoder.
    """

    def __init__(
        self,
        books: Codebooks,
        device: str | Sequence[str] | Transport = "model",
        board: str | None = None,
        threads: int | None = None,
    ) -> None:
        if not isinstance(books, Codebooks):
            raise UnbundleError("a Decoder takes Codebooks; wrap yours in unbundle.Codebooks(...)")
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise UnbundleError(f"threads is {threads!r}; use a whole number from 1")
        self.books, self.tuning = books, DEFAULT_TUNING
        self._arguments = books, device, board, threads
        self._threads = threads or os.cpu_count() or 1
        self._is_correlated = bool(books.ambiguities) or books.correlated
        self._tables = CodebookTables(books)
        self._is_model = isinstance(device, str) and device == "model"
        # The core's codebooks can be far larger than the user's, so the model waits until needed.
        is_lazy = self._is_model and board is None
        self.shape = Shape.default(books.sizes, books.core_dim) if is_lazy else self.device.shape
        if not self._is_model:
            self._shared = SharedDevice(self.device)

    @cached_property
    def device(self) -> Transport:
        books, device, board, threads = self._arguments
        shape = get_board_shape(board, books.core_arrays)
        if is_transport(device):
            return device
        return open_device(device, books.core_arrays, shape, threads)

    @cached_property
    def _shared(self) -> SharedDevice:
        return SharedDevice(self.device)

    def decode(
        self,
        queries: Any,
        terms: Any = None,
        *,
        method: str = "refine",
        width: int | None = None,
        depth: int | None = None,
        proposer: str | None = None,
        sampler: str = "sign",
        signed: bool | None = None,
        budget: int | None = None,
        table: int | None = None,
        team: int | None = None,
        seed: int = 0,
        bits: str | None = None,
        timeout: float | None = None,
        threshold: float | None = None,
        one_per: str | int | None = None,
        packed: bool | str | None = None,
    ) -> Any:
        """A `Result` for (..., D) queries, or a `QueryResult` for one of shape (D,).

        terms: how many terms there are, if known; one number, or one for each query.
        method: "refine", or "mixed" for the paper's decoder.
        width: resonators in each round, or hash trials if the proposer is "collision".
        depth: steps of "mixed".
        proposer: "sweep", "collision" or "resonator" on the core, or "direct" on the host; by
            default the cheapest.
        sampler: "sign", or "magnitude" for the paper's Eq. 8.
        signed: True expects negative weights and False forbids them. By default they are returned
            where a query plainly has them.
        budget: the most rounds in an attempt. A query may get several.
        table, team: hold fewer candidates, or run fewer resonators together, than the core can.
        seed: of the core's noise and of its ties.
        bits: "xor" or "xnor", the operator that binds queries of 0 and 1.
        timeout: seconds for each query, after which it comes back with what was found.
        threshold: keep the terms that weigh at least this share of the strongest; 0 keeps all
            that are significant. By default those are dropped that look like cross-talk.
        one_per: a factor's name or number; keep the strongest term for each of its codewords.
        packed: True, "big" or "little" if the queries are bits packed into integers.

        A `DeviceError` or a `KeyboardInterrupt` has the finished `rows` and their `result`.
        """
        options = Options(
            method, width, depth, proposer, sampler, signed, budget, table, team, seed
        ).validate()
        books, tables = self.books, self._tables
        selection = parse_selection(threshold, one_per, books)
        array, leading = as_queries(queries, books, bits, packed=packed)
        term_counts = parse_term_counts(terms, len(array), leading)
        seconds, precisions = (
            parse_timeout(timeout, len(array)),
            get_precisions(queries, len(array)),
        )

        problem = Problem(self.shape, options, self._is_correlated, self.tuning)
        attempts = select_attempts(books, options, self.tuning, tables.direct_cost)
        parts = list(split_rows(len(array), BLOCK_ELEMENTS // max(books.dim, self.shape.dim)))
        # The model keeps every core busy by itself. Driving a board takes one.
        overlaps = len(parts) > 1 and self._threads > 1 and not self._is_model
        threads, output = self._threads - overlaps, Gathering(len(array))

        def create_loop(rows: slice) -> DecodeLoop:
            own_seconds = None if seconds is None else seconds[rows]
            inputs = array[rows], precisions[rows], term_counts[rows], own_seconds
            estimator = Estimator(tables, problem, selection, *inputs, threads)
            return DecodeLoop(problem, attempts, estimator)

        all_rows = range(len(array))
        self._run(
            [Block(all_rows[rows], partial(create_loop, rows), output) for rows in parts], overlaps
        )
        return output.result().reshape(leading) if leading else output.result()[0]

    def trace(
        self, query: Any, terms: int | None = None, bits: str | None = None, **options: Any
    ) -> NDArray[np.void]:
        """The events of the core's first attempt at one query: (cycle, signal, index, value)."""
        array, _ = as_queries(query, self.books, bits)
        if len(array) != 1:
            raise UnbundleError("a trace is of one query; give an array of shape (D,)")
        if embedding := self.books.embedding:
            array = embedding.compute_coordinates(array)[:, embedding.taps]
        (request,) = first_requests(self.shape, array, terms, self._is_correlated, **options)
        model = ModelDevice(self.shape, self.books.core_arrays, threads=1)
        return model.trace(request.setup, request.queries.words)

    def close(self) -> None:
        if not self._is_model:
            self._shared.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._is_model:
            raise UnbundleError(
                "only a Decoder on the model can be pickled; send its books, and open the device "
                "in the other process"
            )
        return type(self), self._arguments

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, blocks: list[Block], overlaps: bool) -> None:
        finished = (run_overlapped if overlaps else run_in_sequence)(blocks, lambda: self._shared)
        try:
            with Progress("decoding", blocks[-1].rows.stop) as progress:
                for block in finished:
                    progress.done += len(block.rows)
        except ABORT_ERRORS as error:
            finished.close()
            raise_with_finished_rows(error, blocks)
