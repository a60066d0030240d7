"""What the stand-alone core, its model and its exporter agree on. See docs/standalone.md."""

from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import NamedTuple

from unbundle.spec.errors import UnbundleError
from unbundle.spec.packets import Words, count_plane_words
from unbundle.spec.shape import Shape, ceil_div, count_index_bits

MIN_SAMPLE_BITS, MAX_SAMPLE_BITS = 2, 24
MAX_SAMPLES_PER_BEAT = 256
MAX_CYCLES = 2**48

INDEX_BITS, WEIGHT_BITS, COUNT_LSB = 16, 32, 16
WEIGHT_FRACTION_BITS = 8
"""A reply's weights are in 256ths of a sample's unit."""

FRACTION_SHIFT, DETECTION_SHIFT = 8, 10
"""Fractions are in 256ths, and a detection threshold is in 1024ths."""
MIN_AMPLITUDE_SHIFT = 6
"""A frame is scaled for an amplitude of at least 1/64 of its offset."""
MAX_EXACT_RESIDUAL = 1
"""The mean absolute residual that the core's rounding leaves of a noiseless sum."""
MAX_NEGLIGIBLE_WEIGHT = 3
"""That rounding also leaves candidates of up to this weight."""
INTERMODULATION_SHIFT = 5
"""A suspect below 1/32 of the strongest weight is intermodulation, whatever its codewords."""
DOMINANT_TERM_SHIFT = 4
"""A sweep compares signs, so a term within 1/16 of mean|r| masks all others."""

SCALE_LATENCY = 7
"""From storing a frame's last plane to its scale."""
FEED_LATENCY = 4
"""From the start of an attempt to its first word at the packet core."""
THRESHOLD_SETUP_LATENCY = 2
"""From the last word of an attempt's reply to the first pass over its candidates."""
PASS_LATENCY = 6
"""What a pass takes beyond a cycle for each candidate."""
DECISION_LATENCY = 2
"""From the last pass to the next attempt, or to the reply."""
REPLY_LATENCY = 7
"""What a reply takes beyond a cycle for each candidate, until the next frame can start."""


class FrameStatus(IntEnum):
    EXACT = 0
    APPROXIMATE = 1
    UNRELIABLE = 2
    WRONG_LENGTH = 3


class Acceptance(Enum):
    """The criterion that an inexact result must meet for no further attempt to follow."""

    EXACT_ONLY = 0
    COMPLETE = 1
    """Significant, and the last sweep would have detected any other term above the threshold."""
    HIGH_CONFIDENCE = 2
    """Significant, with terms so far above chance that the residual cannot hide similar ones."""


class Attempt(NamedTuple):
    setup: Words
    acceptance: Acceptance
    next_index: int | None
    next_index_near_capacity: int | None
    """Both are indices into `Program.attempts`, or None if no attempt follows."""


class Thresholds(NamedTuple):
    """The validation thresholds for an attempt that ended with a given number of candidates."""

    detection: int
    """A weight is detected if it exceeds this multiple of the noise's mean magnitude."""
    significance: int
    """The result is significant if mean|r| is below this fraction of the frame's."""
    high_confidence: int
    """The same for `Acceptance.HIGH_CONFIDENCE`."""
    near_capacity: int
    tests_crosstalk: int
    """Zero if so many candidates would have most products as neighbors by chance."""


@dataclass(frozen=True, eq=False)
class Program:
    """All that is fixed when a stand-alone core is built, except for its codebooks."""

    shape: Shape
    sample_bits: int
    samples_per_beat: int
    max_cycles: int
    attempts: tuple[Attempt, ...]
    """A frame starts with the first, or with the last if all its samples have the same parity."""
    thresholds: tuple[Thresholds, ...]
    """Indexed by the number of candidates. The last applies to any larger number."""
    offset_threshold: int
    """A frame has an offset if its sum exceeds this fraction of its L1 norm."""
    max_terms: int
    """The maximum number of terms in a reply."""
    min_terms: int
    """A result with fewer terms gets another attempt."""
    low_weight_ratio: int
    """A weight is low if it is below this fraction of the strongest."""
    drops_low_weights: bool
    """Whether all low weights are dropped, or only those that resemble errors."""
    error_bound_shift: int
    """A weight above `mean|r| << error_bound_shift` is never treated as an error."""
    intermodulation_margin: int
    """Suspects are cross-talk if twice their intermodulation terms exceed their count by this."""
    refits: bool
    """Whether weights are fitted together. If not, each has all the other terms for its noise."""

    def __post_init__(self) -> None:
        check_samples(self.sample_bits, self.samples_per_beat)
        if not self.overhead < self.max_cycles <= MAX_CYCLES:
            raise UnbundleError(
                f"max_cycles is {self.max_cycles:,}; use {self.overhead + 1:,} to {MAX_CYCLES:,}"
            )

    @property
    def beats(self) -> int:
        """The number of beats in a frame."""
        return ceil_div(self.shape.dim, self.samples_per_beat)

    @property
    def frame_bits(self) -> int:
        """The width of one beat of a frame."""
        return self.sample_bits * self.samples_per_beat

    @property
    def reply_bits(self) -> int:
        return INDEX_BITS * self.shape.factors + WEIGHT_BITS

    @property
    def input_cycles(self) -> int:
        """From a frame's first sample to its search, if neither has to wait."""
        return count_plane_words(self.shape) * (32 + self.sample_bits) + SCALE_LATENCY + 1

    @property
    def overhead(self) -> int:
        """The most cycles that a frame spends outside its attempts, from its last beat on."""
        waiting = min(2 * self.samples_per_beat, self.shape.dim) + 4
        transposing = waiting + 32 + (waiting // 32 + 2) * self.sample_bits
        return transposing + SCALE_LATENCY + self.max_terms + REPLY_LATENCY + 8

    @property
    def search_cycles(self) -> int:
        """An attempt that would end later than this is aborted."""
        return self.max_cycles - self.overhead

    @property
    def mean_shift(self) -> int:
        """With `reciprocal`, a division by D that is right to a quarter of a sample's unit."""
        return count_index_bits(self.shape.dim) + self.sample_bits + 1

    @property
    def reciprocal(self) -> int:
        return (1 << self.mean_shift) // self.shape.dim


def check_samples(bits: int, per_beat: int) -> None:
    for name, value, low, high in (
        ("sample_bits", bits, MIN_SAMPLE_BITS, MAX_SAMPLE_BITS),
        ("samples_per_beat", per_beat, 1, MAX_SAMPLES_PER_BEAT),
    ):
        if value not in range(low, high + 1):
            raise UnbundleError(f"{name} is {value!r}; use a whole number from {low} to {high}")
