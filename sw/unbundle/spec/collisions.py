"""The constants of the collision proposer, a hash join that docs/algorithms.md describes.

A *hash trial* samples one coordinate from each of `SIGNATURE_BITS` columns, where element `e` lies
in column `e % SIGNATURE_BITS`. A vector's bits there are its *signature*. The columns form
`Settings.hash_bits` groups, and the best coordinate of each group is a *hash key bit*. A product's
hash key is the index of its bucket.
"""

import math
from functools import lru_cache
from typing import NamedTuple

SIGNATURE_BITS = 64
DITHER_BITS = 7
"""A column's sample maximizes |r| times a dither: the top bits of `(e + 1) * state % 2**31`."""
GREEDY_DITHER_BASE = 2 << DITHER_BITS
"""Added to the dither in even-numbered trials, which then favor the largest elements."""
MAX_BUCKETS = 1 << 22
MAX_STRIDE = 64
SPARSE_BUCKET_RATIO = 16
"""With this many buckets per build-side product, an occupancy bitmap speeds up lookups."""
MIN_COLLISION_SPACE_BITS = 1 << 23
"""If P * D is smaller, the collision proposer is used only on request."""


class JoinSplit(NamedTuple):
    """The factors in the core's order, split into a probe side and a stored build side."""

    probe_side_factors: int
    probe_side_size: int
    build_side_size: int
    """Both sizes are numbers of products."""

    @property
    def is_probe_side_dominant(self) -> bool:
        """Whether the probe side is large enough to justify a sparse hash table."""
        return self.probe_side_size >= SPARSE_BUCKET_RATIO * self.build_side_size


@lru_cache
def choose_join_split(lengths: tuple[int, ...]) -> JoinSplit:
    """Return the split with the fewest steps. A larger build side costs double, for partitions."""
    splits = (
        JoinSplit(split, math.prod(lengths[:split]), math.prod(lengths[split:]))
        for split in range(1, len(lengths) + 1)
    )
    return min(
        splits,
        key=lambda split: max(split.probe_side_size, split.build_side_size) + split.build_side_size,
    )


def get_max_useful_buckets(sizes: tuple[int, ...]) -> int:
    """Return the bucket count beyond which the search does not improve.

    Few build-side products then share a bucket. If the probe side is dominant, few of its lookups
    find an occupied bucket.
    """
    split = choose_join_split(tuple(sorted(sizes)))
    return min(
        MAX_BUCKETS,
        (4 * SPARSE_BUCKET_RATIO if split.is_probe_side_dominant else 4)
        << (split.build_side_size - 1).bit_length(),
    )
