"""The length of an incoming packet, from its first word."""

from typing import Any

from amaranth import Mux

from unbundle.spec.packets import KEEP_LSB, PLANES_LSB, SETTINGS_WORDS, Kind, count_plane_words
from unbundle.spec.shape import MAX_SCHEDULE, Shape, count_index_bits
from unbundle_hw.layouts import SETUP


def count_remaining_words(shape: Shape, word: Any) -> Any:
    """The words of a packet after its first: at least one."""
    kind, plane = word[:PLANES_LSB], count_plane_words(shape)
    setup = SETTINGS_WORDS + word[SETUP["last_round"].offset :][: count_index_bits(MAX_SCHEDULE)]
    query = 1 + word[PLANES_LSB:KEEP_LSB] * plane
    return Mux(kind == Kind.SETUP.value, setup, Mux(kind == Kind.QUERY.value, query, plane))


def has_one_remaining_word(shape: Shape, word: Any) -> Any:
    """Whether `count_remaining_words` is 1, without that function's adder."""
    kind = word[:PLANES_LSB]
    short_codeword = (kind == Kind.CODEWORD.value) & (count_plane_words(shape) == 1)
    return short_codeword | (kind == Kind.QUERY.value) & (word[PLANES_LSB:KEEP_LSB] == 0)
