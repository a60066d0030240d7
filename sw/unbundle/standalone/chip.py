"""The stand-alone core's public interface."""

import math
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from unbundle.model.engine.device import ModelDevice
from unbundle.search.options import Options
from unbundle.spec.arrays import Ints
from unbundle.spec.errors import UnbundleError
from unbundle.spec.standalone import Program
from unbundle.standalone.model import Model, Reply
from unbundle.standalone.program import build_program, uses_resonators
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.queries import check_shape
from unbundle.vsa.vectors import as_array
from unbundle_boards import find_board
from unbundle_boards.ip_sizing import choose_ip_shape
from unbundle_boards.standalone_fit import require_fit

if TYPE_CHECKING:
    from unbundle_hw.standalone.core import StandaloneCore

CYCLE_LIMIT_MARGIN = 2
"""The default `max_cycles` is this multiple of a noise frame's, which runs every attempt."""


class Standalone:
    """A core that needs no host: its gateware, and a bit-exact model of its replies.

    sample_bits, samples_per_beat: the form of a frame's beats.
    max_cycles: the limit from a frame's last beat to the end of its reply; by default, enough for
        every attempt.
    board, lanes, fold, buckets: the size, as for `unbundle verilog`.
    The rest are those of `Decoder.decode`, for every frame.
    """

    def __init__(
        self,
        books: Codebooks,
        *,
        sample_bits: int = 8,
        samples_per_beat: int = 4,
        max_cycles: int | None = None,
        terms: int | None = None,
        signed: bool = False,
        threshold: float | None = None,
        method: str = "refine",
        width: int | None = None,
        depth: int | None = None,
        proposer: str | None = None,
        seed: int = 0,
        board: str | None = None,
        lanes: int | None = None,
        fold: int | None = None,
        buckets: int | None = None,
    ) -> None:
        if not isinstance(books, Codebooks):
            raise UnbundleError("Standalone takes Codebooks; wrap yours in unbundle.Codebooks(...)")
        if books.embedding:
            raise UnbundleError(
                "a stand-alone core takes bipolar codebooks, and these need a host to transform "
                "each query; export the core that takes packets"
            )
        if max_cycles is not None and not isinstance(max_cycles, Integral):
            raise UnbundleError(f"max_cycles is {max_cycles!r}; use a whole number")
        options = Options(method, width, depth, proposer, signed=signed, seed=seed).validate()
        shape = choose_ip_shape(
            board, books.sizes, books.dim, lanes=lanes, fold=fold, cores=1, buckets=buckets, span=0
        )
        choices = options, sample_bits, samples_per_beat, terms, threshold
        program = build_program(books, shape, *choices)
        if not uses_resonators(program):
            program = build_program(books, replace(shape, team=1), *choices)
        if board:
            require_fit(program, find_board(board))
        self.books, self.shape = books, program.shape
        self._device = ModelDevice(self.shape, books.arrays, threads=1)
        limit = self._compute_default_max_cycles(program) if max_cycles is None else int(max_cycles)
        self.program = replace(program, max_cycles=limit)
        self._model = Model(self.program, books.arrays, self._device)

    @property
    def max_cycles(self) -> int:
        return self.program.max_cycles

    def component(self) -> StandaloneCore:
        """For an Amaranth design: streams `i` and `o` of `data` and `last`, in `sync`."""
        from unbundle_hw.standalone.core import StandaloneCore

        return StandaloneCore(self.program, self.books.arrays)

    def decode(self, frames: Any) -> Any:
        """The `Reply` to a (D,) frame of whole samples, or a list of them for (B, D) frames."""
        samples = self._validate_frames(frames)
        if samples.ndim == 1:
            return self._model.compute_reply(samples)
        replies: list[Reply] = [self._model.compute_reply(frame) for frame in samples]
        return replies

    def frame_beats(self, frame: Any) -> list[int]:
        """The `tdata` of each beat of a (D,) frame."""
        bits, count = self.program.sample_bits, self.program.samples_per_beat
        samples = (self._validate_frames(frame).reshape(self.books.dim) % 2**bits).tolist()
        return [
            sum(
                sample << bits * position
                for position, sample in enumerate(samples[start : start + count])
            )
            for start in range(0, len(samples), count)
        ]

    def _validate_frames(self, frames: Any) -> Ints:
        array, sample_limit = as_array(frames, "frames"), 2 ** (self.program.sample_bits - 1)
        check_shape(array.shape, self.books.dim, self.books.sizes)
        if array.dtype.kind not in "iuf" or not (array == np.rint(array)).all():
            raise UnbundleError("a frame holds whole numbers; scale and round it as the chip's are")
        if (
            array.size
            and not -sample_limit <= float(array.min()) <= float(array.max()) < sample_limit
        ):
            raise UnbundleError(
                f"a sample lies outside {-sample_limit} to {sample_limit - 1}; scale the frames, "
                "or raise sample_bits"
            )
        return array.astype(np.int64)

    def _compute_default_max_cycles(self, program: Program) -> int:
        """Rounded up. The noise samples are all odd, so the attempt for clean sums also runs."""
        quarter = 2 ** (program.sample_bits - 2)
        noise = 2 * np.random.default_rng(0).integers(-quarter, quarter, self.books.dim) + 1
        cycles = Model(program, self.books.arrays, self._device).compute_reply(noise).cycles
        cycles = CYCLE_LIMIT_MARGIN * cycles + program.overhead
        granularity = 10 ** int(math.log10(cycles) - 1)
        return int(granularity * math.ceil(cycles / granularity))
