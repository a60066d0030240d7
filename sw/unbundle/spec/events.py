"""The signals that the model predicts and the benches monitor."""

from enum import IntEnum


class Signal(IntEnum):
    SIMILARITY = 0
    """Its index is the lane: probe * rows + row."""
    NOISE = 1
    ACTIVATION = 2
    """The noisy similarity of a lane that is above the threshold."""
    ESTIMATE = 3
    """32 bits of a chunk of an estimate or a sub-query; its index counts them within the chunk."""
    MEAN = 4
    """mean|r|, or a product's mean overlap with the residual."""
    WEIGHT = 5
    """A candidate's weight after an update; its index is the low 62 bits of its key."""
    REPLY = 6
    """A word of the reply; its index is 1 for the last, else 0."""
    SIGNATURE = 7
    """32 bits of a codeword's signature; its index is 0 for the low half and 1 for the high."""
    COLLISION = 8
    """The Hamming distance of a collision's signature; its index is as for a weight."""
