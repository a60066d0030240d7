"""What chance can explain, for K of P products at dimension D.

The schedule, the host's validation and the stand-alone core's tables all derive from these.
"""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from unbundle.spec.arrays import Floats
from unbundle.spec.shape import MAX_TERMS

RMS_PER_MEAN_MAGNITUDE = math.sqrt(math.pi / 2)
"""Of Gaussian noise. The core measures the mean magnitude."""
MIN_DETECTION_Z = 2.0


def get_max_terms(dim: int) -> int:
    """The largest support that is fitted. The other degrees of freedom measure the noise."""
    return min(MAX_TERMS, 3 * dim // 4)


def compute_tail_z(probability: float) -> float:
    """The z-score that a normal variable exceeds with this probability, or 0 above one half."""
    return -NormalDist().inv_cdf(min(probability, 0.5))


def compute_chance_z(product_count: float, term_count: float) -> float:
    """The z-score that about `term_count` products exceed by chance. It is always positive."""
    return compute_tail_z(0.75 * term_count / max(product_count, 2 * term_count))


def compute_detection_z(product_count: float, term_count: float, false_term_rate: float) -> float:
    """The threshold at which noise adds `false_term_rate` terms for each of `term_count`."""
    return max(MIN_DETECTION_Z, compute_tail_z(false_term_rate * term_count / product_count))


def compute_information_rate(dim: int, product_count: float, term_count: float) -> float:
    """Roughly the nats that identify the terms, for each element. Capacity is near 0.85."""
    return term_count * math.log1p(product_count / term_count) / dim


def estimate_capacity(dim: int, product_count: float, rate: float) -> int:
    """The largest number of terms with at most this information rate."""
    counts = np.arange(1, min(dim, product_count) + 1)
    return max(1, int((counts * np.log1p(float(product_count) / counts) <= rate * dim).sum()))


def compute_sign_correlation(term_count: float) -> float:
    """A term's mean cosine with the sign of a sum of `term_count`, with random ties."""
    others = round(term_count) - 1
    return math.comb(others, others // 2) / (1 << others)


@lru_cache(maxsize=64)
def tabulate_log_supports(product_count: int, max_count: int) -> Floats:
    """ln C(P, K) for K from 0 to `max_count`, held at its maximum past K = P / 2."""
    counts = np.arange(max_count)
    ratios = np.maximum(1, (float(product_count) - counts) / (counts + 1))
    return np.append(0, np.cumsum(np.log(ratios)))


@lru_cache(maxsize=64)
def tabulate_thresholds(product_count: int, max_count: int, false_term_rate: float) -> Floats:
    """For K from 0 to `max_count`, the z-score that noise exceeds `false_term_rate * K` times."""
    counts = np.maximum(1, np.arange(max_count + 1)).tolist()
    return np.array([compute_tail_z(false_term_rate * count / product_count) for count in counts])


def compute_evidence(dim: int, term_count: int, power_ratio: float, log_supports: float) -> float:
    """The log odds against chance of terms that divide the query's power by `power_ratio`."""
    return (dim - term_count) / 2 * math.log(power_ratio) - log_supports


def compute_max_residual_ratio(
    dim: int, term_count: int, evidence: float, log_supports: float
) -> float:
    """The inverse of `compute_evidence`: the residual's RMS over the query's, at `evidence`."""
    return math.exp(-(evidence + log_supports) / (dim - term_count))
