"""The stand-alone core's arithmetic around its packet core, in integers and without a clock."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle.spec.arrays import Ints
from unbundle.spec.packets import KEEP_LSB, PLANES_LSB, SPACING_LSB, Kind, Words, pack_bits
from unbundle.spec.shape import MAX_PLANES
from unbundle.spec.standalone import (
    DETECTION_SHIFT,
    DOMINANT_TERM_SHIFT,
    FRACTION_SHIFT,
    INTERMODULATION_SHIFT,
    MAX_EXACT_RESIDUAL,
    MAX_NEGLIGIBLE_WEIGHT,
    MIN_AMPLITUDE_SHIFT,
    WEIGHT_FRACTION_BITS,
    Acceptance,
    Attempt,
    FrameStatus,
    Program,
    Thresholds,
)


class Query(NamedTuple):
    """A frame as the packet core gets it: the elements `offset + spacing * levels`."""

    levels: Ints
    planes: int
    spacing: int
    offset: int
    exponent: int
    """An amplitude of `2**exponent` in the frame maps to the core's maximum weight."""
    clean: bool

    @property
    def elements(self) -> Ints:
        return self.offset + self.spacing * self.levels

    def to_packet(self, max_terms: int) -> Words:
        header = Kind.QUERY | self.planes << PLANES_LSB | max_terms << KEEP_LSB
        header |= self.spacing << SPACING_LSB
        bits = self.levels >> np.arange(self.planes)[:, None] & 1
        return np.append(np.array([header, self.offset % 2**32], np.uint32), pack_bits(bits > 0))


class SearchSummary(NamedTuple):
    """The state at the end of an attempt. Each residual is a mean absolute value."""

    indices: Ints
    weights: Ints
    """`indices` and `weights` cover the strongest `Program.max_terms` candidates."""
    candidates: int
    initial_residual: int
    final_residual: int
    swept_residual: int = 0
    """The residual that the last sweep searched."""
    max_weight_change: int = 0
    """Since that sweep. Only `Acceptance.COMPLETE` reads these two fields."""


class Validation(NamedTuple):
    kept: Ints
    """The indices of the candidates that are reported as terms."""
    status: FrameStatus
    next_attempt: int | None
    passes: int
    """The number of passes over the candidates, which determines the validation's cycles."""


def scale_frame(program: Program, frame: Ints) -> Query:
    """Remove a statistically significant offset, and set the gain to a power of two."""
    total, magnitudes = int(frame.sum()), int(np.abs(frame).sum())
    peak = int(np.bitwise_or.reduce(np.where(frame < 0, ~frame, frame)))
    centre, amplitude = 0, peak
    if abs(total) > magnitudes * program.offset_threshold >> FRACTION_SHIFT:
        centre = (total * program.reciprocal >> program.mean_shift - 1) + 1 >> 1
        amplitude = int(frame.max() - frame.min()) >> 1
    exponent = (amplitude | peak >> MIN_AMPLITUDE_SHIFT | 1).bit_length()
    width = peak.bit_length() + 1
    planes = min(width, MAX_PLANES)
    dropped, zero = width - planes, 1 << planes - 1
    spacing = 1 << program.shape.weight_bits + dropped - exponent
    offset = -spacing * (zero + (centre >> dropped))
    clean = len(np.unique(frame & 1)) == 1
    return Query((frame >> dropped) + zero, planes, spacing, offset, exponent, clean)


def convert_to_sample_units(program: Program, query: Query, weights: Ints) -> Ints:
    """Convert the core's weights to 256ths of a sample's unit."""
    shifted = np.abs(weights) << query.exponent + WEIGHT_FRACTION_BITS
    return np.sign(weights) * (shifted >> program.shape.weight_bits)


def drop_negligible_weights(summary: SearchSummary) -> SearchSummary:
    retained = np.abs(summary.weights) > MAX_NEGLIGIBLE_WEIGHT
    candidate_count = summary.candidates - int(np.count_nonzero(~retained))
    return summary._replace(
        indices=summary.indices[retained],
        weights=summary.weights[retained],
        candidates=candidate_count,
    )


def validate_attempt(
    program: Program, attempt: Attempt, query: Query, summary: SearchSummary
) -> Validation:
    thresholds = program.thresholds[min(summary.candidates, len(program.thresholds) - 1)]
    weights, residual = np.abs(summary.weights), summary.final_residual
    detection = (
        residual if program.refits else summary.initial_residual
    ) * thresholds.detection >> DETECTION_SHIFT
    strongest = int(weights.max(initial=0))
    low_weight = strongest * program.low_weight_ratio >> FRACTION_SHIFT
    rounding = 1 << program.shape.weight_bits - 1 >> query.exponent
    keep_threshold = max(
        detection, low_weight if program.drops_low_weights else min(low_weight, rounding)
    )
    suspect_threshold = max(keep_threshold, min(low_weight, residual << program.error_bound_shift))
    suspects = np.flatnonzero((weights > keep_threshold) & (weights <= suspect_threshold))
    intermodulation = find_neighbours(
        summary.indices[suspects], summary.indices[weights > suspect_threshold]
    )
    intermodulation |= weights[suspects] <= strongest >> INTERMODULATION_SHIFT
    is_crosstalk = (
        0 < len(suspects) <= 2 * int(intermodulation.sum()) - program.intermodulation_margin
    )
    # Errors come in every size, so they leave no gap between the residual and the candidates.
    gap_threshold = thresholds.tests_crosstalk * residual << program.error_bound_shift - 1
    is_crosstalk &= bool((weights <= gap_threshold).any())
    keep_threshold = suspect_threshold if is_crosstalk else keep_threshold
    kept = np.flatnonzero(weights > keep_threshold)

    def is_residual_below(fraction: int) -> bool:
        return residual < summary.initial_residual * fraction >> FRACTION_SHIFT

    significant = len(kept) > 0 and is_residual_below(thresholds.significance)
    exact = residual <= MAX_EXACT_RESIDUAL and len(kept) == summary.candidates
    accepted = {
        Acceptance.EXACT_ONLY: False,
        Acceptance.COMPLETE: is_sweep_complete(summary, thresholds, keep_threshold),
        Acceptance.HIGH_CONFIDENCE: is_residual_below(thresholds.high_confidence),
    }[attempt.acceptance]
    final = residual <= MAX_EXACT_RESIDUAL or (
        significant and accepted and len(kept) >= program.min_terms
    )
    next_attempt = (
        attempt.next_index_near_capacity if thresholds.near_capacity else attempt.next_index
    )
    return Validation(
        kept,
        FrameStatus.EXACT
        if exact
        else FrameStatus.APPROXIMATE
        if significant
        else FrameStatus.UNRELIABLE,
        None if final else next_attempt,
        1 + len(suspects) + is_crosstalk,
    )


def is_sweep_complete(summary: SearchSummary, thresholds: Thresholds, keep_threshold: int) -> bool:
    """Whether the last sweep's threshold was near `keep_threshold`, and far below the terms."""
    weights, swept = np.abs(summary.weights), summary.swept_residual
    sweep_threshold = swept * thresholds.detection >> DETECTION_SHIFT
    dominated = summary.max_weight_change >= swept - (swept >> DOMINANT_TERM_SHIFT)
    separated = bool(
        (weights[weights > keep_threshold] > sweep_threshold + (sweep_threshold >> 1)).all()
    )
    return sweep_threshold >> 1 <= keep_threshold and separated and not dominated


def find_neighbours(terms: Ints, others: Ints) -> NDArray[np.bool_]:
    """Which terms share half their codewords with one of the others.

    A network's errors lie along such products, where white noise favours none.
    """
    shared = (terms[:, None] == others).sum(axis=2)
    return np.asarray((2 * shared >= terms.shape[1]).any(axis=1))
