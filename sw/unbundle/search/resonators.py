"""The settings of the core's resonators, for `refine` and for `mixed`."""

import math

from unbundle.search.problem import Problem
from unbundle.search.statistics import compute_sign_correlation, compute_tail_z
from unbundle.spec.settings import SETUP_FIELDS, STOP_SHIFT, Settings
from unbundle.spec.shape import MAX_TEAM, Shape

NOISE_DEVIATION = 1.15
"""Of the core's noise source at level zero."""
MIXED_WIDTH = 4
"""The paper's."""
MAX_SLOWDOWN = 8
"""Of a weak term, relative to a strong one."""
SMALL_CODEBOOK = 16
"""Resonators on smaller codebooks enter limit cycles most easily, and need more noise."""


def estimate_iterations(problem: Problem, load: float) -> float:
    """The mean number in which a resonator finds one of `load` equal terms."""
    shape, tuning = problem.shape, problem.tuning
    z_squared = shape.dim * compute_sign_correlation(load) ** 2
    slowdown = min(MAX_SLOWDOWN, 1 + (tuning.weak_z_squared / z_squared) ** 2)
    return tuning.iteration_scale * slowdown * shape.products / _get_mean_size(shape) / shape.dim


def configure_resonators(problem: Problem, settings: Settings, load: int) -> Settings:
    shape, tuning, options = problem.shape, problem.tuning, problem.options
    iterations = 3 * estimate_iterations(problem, load)  # misses a term with probability e^-3
    if settings.mixed:
        iterations = tuning.mixed_iterations + 4 * iterations
    width = options.width or (MIXED_WIDTH if settings.mixed else MAX_TEAM)
    noise = _choose_noise_level(shape)
    return settings._replace(
        resonate=1,
        width=width,
        team=min(width, options.team or shape.team),
        iterations=min(
            tuning.min_iterations + round(iterations / width), (1 << SETUP_FIELDS["iterations"]) - 1
        ),
        threshold=_choose_threshold(problem, noise, load),
        noise=noise,
        stop=_choose_stop(problem, load, bool(settings.mixed)),
    )


def _get_mean_size(shape: Shape) -> float:
    """The geometric mean over the codebooks that offer a choice."""
    return float(shape.products ** (1 / max(1, sum(size > 1 for size in shape.sizes))))


def _choose_noise_level(shape: Shape) -> int:
    is_small = _get_mean_size(shape) < SMALL_CODEBOOK and shape.products < shape.dim**2
    deviation = math.sqrt(shape.dim) / (1 if is_small else 2 if shape.factors <= 2 else 4)
    return min((1 << SETUP_FIELDS["noise"]) - 1, max(0, round(math.log2(deviation))))


def _choose_threshold(problem: Problem, noise: int, load: int) -> int:
    """The similarity that a few codewords exceed by chance."""
    shape, tuning = problem.shape, problem.tuning
    active = tuning.active_codewords + (shape.factors > 2)
    if shape.factors == 2:
        # A bundle of this many codewords that includes the true one still reveals its partner.
        bundle_size = shape.dim * compute_sign_correlation(load) ** 2 / tuning.elements_per_active
        active = max(active, min(bundle_size, min(shape.sizes) / 64))
    deviation = math.hypot(math.sqrt(shape.dim), NOISE_DEVIATION * 2**noise)
    return int(deviation * compute_tail_z(min(0.25, active / _get_mean_size(shape))))


def _choose_stop(problem: Problem, load: int, is_mixed: bool) -> int:
    """A fraction of a term's weight, and no less than chance reaches; relative to mean|r|."""
    shape, tuning = problem.shape, problem.tuning
    fraction = tuning.mixed_stop if is_mixed else tuning.resonator_stop
    chance = math.sqrt(2 * load * math.log(shape.products + 1) / shape.dim)
    stop = max(chance, fraction) / (load * compute_sign_correlation(load))
    return round(2**STOP_SHIFT * min(tuning.mixed_stop, stop))
