"""What the parts of a search cost the model, in the bit comparisons of a sweep.

Work is counted and never timed, so that every device makes the same choices.
"""

from unbundle.search.problem import Problem
from unbundle.spec.collisions import SPARSE_BUCKET_RATIO
from unbundle.spec.shape import Shape

SECONDS_PER_COMPARISON = 1.4e-12
"""On one processor core. It gives `Tuning.attempt_seconds` its unit."""
INTEGER_COST = 10
"""Of adding one integer element."""
FLOAT_COST = 30
"""Of one float32 multiplication in a matrix product."""
CACHED_BUCKETS = 2**19
"""With this many buckets, cache misses double the cost of a lookup."""


def get_sweep_cost(shape: Shape) -> float:
    return shape.products * shape.dim


def get_revisit_cost(problem: Problem) -> float:
    """Of one candidate."""
    shape = problem.shape
    return problem.tuning.revisit_cost + INTEGER_COST * shape.dim * (shape.factors + 1)


def get_trial_cost(problem: Problem, hash_bits: int) -> float:
    """Of one hash trial, without the candidates that it admits."""
    shape, tuning, bucket_count = problem.shape, problem.tuning, 1 << hash_bits
    occupancy = shape.join_split.build_side_size / bucket_count
    # The occupancy bitmap rejects most lookups in a sparse table.
    lookup_factor = 0.75 + 4 * occupancy if occupancy * SPARSE_BUCKET_RATIO <= 1 else 1
    lookups = shape.count_lookups(hash_bits) * lookup_factor * (1 + bucket_count / CACHED_BUCKETS)
    return tuning.trial_cost + tuning.lookup_cost * (lookups + 2 * sum(shape.sizes) + shape.dim / 2)


def get_iteration_cost(shape: Shape) -> float:
    """Of one resonator iteration: a scan of each codebook, and a projection of its hits."""
    return shape.dim * (1.5 * sum(shape.sizes) + 32 * INTEGER_COST * shape.factors)
