"""The run-time settings of a core, and the setup packet that carries them."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from unbundle.spec.errors import UnbundleError
from unbundle.spec.packets import SETTINGS_WORDS, Kind, Words
from unbundle.spec.shape import MAX_BLOCK, MAX_SCHEDULE, UNIT, Shape

GAIN_SHIFT = 4
STOP_SHIFT = 12
DITHER_PLANES = 6
NO_COLLIDER_MESSAGE = (
    "this core was built without the collision proposer; "
    "leave out proposer, or build it with --buckets"
)


class Proposer(StrEnum):
    SWEEP = "sweep"
    RESONATOR = "resonator"
    COLLISION = "collision"


class Round(NamedTuple):
    """One round of the schedule."""

    admit: int
    """A sweep admits products whose similarity is above `admit << get_admit_shift(shape)`.

    A collision is admitted if its signature differs from the residual's in fewer bits than this.
    """
    shrinkage: int
    """The round's shrinkage is `mean|r| * shrinkage >> get_shrinkage_shift(shape)`."""
    gain: int
    """In sixteenths."""
    propose: int = 1
    """Zero for a round that only updates weights."""
    negate: int = 0
    """Search the negated residual, for terms of negative weight."""
    collide: int = 0
    """Propose by collisions, and let `refine`'s weights be free, whatever the settings say."""
    preliminary: int = 0
    """The round searches too little to show convergence, so it resets the convergence count."""
    subsample: int = 0
    """A sweep compares only sketches, and `admit` is for their similarity."""


class Settings(NamedTuple):
    """All that is not in the schedule. Flags are 0 or 1."""

    table: int
    """The maximum number of candidates, at most `Shape.table`."""
    budget: int
    """The maximum number of rounds; the depth of `mixed`."""
    seed: int = 1
    loop: int = 0
    """The round that follows the last."""
    mixed: int = 0
    """Keep one proposal a round and never change its weight."""
    resonate: int = 0
    """Propose by resonators, not by a sweep."""
    unit: int = 0
    """Cap weights at one, not at their own estimate."""
    signed: int = 0
    block: int = MAX_BLOCK
    """Candidates measured against one residual before their weights are updated."""
    tolerance: int = 0
    """Stop when mean|r| is no more than this."""
    convergence_rounds: int = 0
    """Stop once the set of weights above twice the shrinkage is stable this long. 0 disables it."""
    width: int = 1
    """Resonators in a round, or hash trials in a collision round."""
    team: int = 1
    """How many of them run together, at most the shape's."""
    iterations: int = 1
    """Iterations of a team at most."""
    threshold: int = 0
    """A codeword is active when its noisy similarity is above this."""
    noise: int = 0
    """The noise has a deviation of 1.15 * 2**noise."""
    stop: int = 0
    """A team stops when the weight of a member's product reaches `mean|r| * stop >> 12`."""
    dither: int = 0
    """N for the sampler of the paper's Eq. 8; 0 samples by sign."""
    hash_bits: int = 0
    """The width of the hash key. The hash table uses 2**hash_bits buckets."""


ROUND_FIELDS = {
    "admit": 10,
    "shrinkage": 11,
    "gain": 6,
    "propose": 1,
    "negate": 1,
    "collide": 1,
    "preliminary": 1,
    "subsample": 1,
}
SETUP_FIELDS = {
    "kind": 2,
    "last_round": 8,
    "loop": 8,
    "table": 13,
    "budget": 20,
    "seed": 30,
    "mixed": 1,
    "resonate": 1,
    "unit": 1,
    "signed": 1,
    "block": 5,
    "tolerance": 8,
    "convergence_rounds": 8,
    "width": 12,
    "team": 6,
    "iterations": 20,
    "threshold": 16,
    "noise": 3,
    "stop": 13,
    "dither": 11,
    "hash_bits": 5,
}
"""Widths in bits, lowest field first. Only `admit` is signed."""


def select_proposer(settings: Settings, current: Round) -> Proposer | None:
    if not current.propose:
        return None
    if current.collide:
        return Proposer.COLLISION
    return Proposer.RESONATOR if settings.resonate else Proposer.SWEEP


def get_admit_shift(shape: Shape) -> int:
    return max(0, shape.sigma_bits - 3)


def get_shrinkage_shift(shape: Shape) -> int:
    return shape.sigma_bits + 5


def check_setup(shape: Shape, settings: Settings, schedule: Sequence[Round]) -> None:
    """Raise `UnbundleError` if a core of this shape cannot run the setup."""
    collides = any(each.collide or each.preliminary for each in schedule)
    if collides and not shape.buckets:
        raise UnbundleError(NO_COLLIDER_MESSAGE)
    if any(each.subsample for each in schedule) and (settings.resonate or not shape.span):
        raise UnbundleError("subsample needs resonate=0 and a core whose span is not 0")
    for name, value, low, high in (
        ("the schedule's length", len(schedule), 1, MAX_SCHEDULE),
        ("loop", settings.loop, 0, len(schedule) - 1),
        ("table", settings.table, 1, shape.table),
        ("team", settings.team, 1, shape.team),
        ("block", settings.block, 1, MAX_BLOCK),
        ("width", settings.width, 1, (1 << SETUP_FIELDS["width"]) - 1),
        ("iterations", settings.iterations, 1, (1 << SETUP_FIELDS["iterations"]) - 1),
        ("threshold", settings.threshold, 0, shape.dim),
        ("dither", settings.dither, 0, shape.query_limit // UNIT),
        ("hash_bits", settings.hash_bits, int(collides), shape.max_hash_bits),
    ):
        _check_range(name, value, low, high)
    if settings.mixed and len({each.gain for each in schedule}) > 1:
        raise UnbundleError("the rounds of `mixed` must share one gain: each undoes the one before")


def build_setup_packet(shape: Shape, settings: Settings, schedule: Sequence[Round]) -> Words:
    """The packet that puts these settings in force. Values that do not fit are refused."""
    check_setup(shape, settings, schedule)
    header = _pack_fields(
        SETUP_FIELDS, {"kind": Kind.SETUP, "last_round": len(schedule) - 1, **settings._asdict()}
    )
    words = [header >> 32 * i & 0xFFFF_FFFF for i in range(SETTINGS_WORDS)]
    return np.array(
        words + [_pack_fields(ROUND_FIELDS, each._asdict()) for each in schedule], np.uint32
    )


def parse_setup(words: Iterable[int]) -> tuple[Settings, list[Round]]:
    values = [int(word) for word in words]
    header = _unpack_fields(
        SETUP_FIELDS, sum(w << 32 * i for i, w in enumerate(values[:SETTINGS_WORDS]))
    )
    schedule = [Round(**_unpack_fields(ROUND_FIELDS, word)) for word in values[SETTINGS_WORDS:]]
    return Settings(*(header[name] for name in Settings._fields)), schedule


def _get_field_minimum(name: str, bits: int) -> int:
    return -(1 << bits - 1) if name == "admit" else 0


def _check_range(name: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise UnbundleError(f"{name} is {value:,}; this core takes {low:,} to {high:,}")


def _pack_fields(fields: Mapping[str, int], values: Mapping[str, int]) -> int:
    packed = 0
    for name, bits in reversed(list(fields.items())):
        low = _get_field_minimum(name, bits)
        _check_range(name, values[name], low, low + (1 << bits) - 1)
        packed = packed << bits | int(values[name]) % (1 << bits)
    return packed


def _unpack_fields(fields: Mapping[str, int], packed: int) -> dict[str, int]:
    values = {}
    for name, bits in fields.items():
        low = _get_field_minimum(name, bits)
        values[name] = (packed - low) % (1 << bits) + low
        packed >>= bits
    return values
