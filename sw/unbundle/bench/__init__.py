"""What `unbundle bench` measures: the paper's problem, for our decoders and for others."""

SIZES, DIM = (110, 110), 256
GOAL = 0.99
"""Capacity is the most terms at which accuracy is still above this."""
