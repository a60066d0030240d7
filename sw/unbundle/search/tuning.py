"""Every constant of the decode loop that comes from measurement, not from theory.

`benchmarks/ablation.py` halves and doubles each number, turns off each flag, and reports the
workloads that suffer. A *cost* is in bit comparisons, of which a sweep makes P * D.
"""

from typing import NamedTuple


class Stage(NamedTuple):
    """The thresholds of a round, in multiples of `statistics.compute_chance_z`, and its gain."""

    admission: float
    shrinkage: float
    gain: float


class Tuning(NamedTuple):
    # Schedule
    sharp: Stage = Stage(0.88, 1.05, 3.9)
    """Finds a few strong terms in two sweeps, and keeps cross-talk out of the table."""
    steady: Stage = Stage(0.83, 0.87, 2.2)
    """Converges in the fewest rounds at a moderate sparsity."""
    unit: Stage = Stage(0.89, 0.93, 2.07)
    """The same for equal terms, none of which is weak enough to need a lower threshold."""
    annealing_start: Stage = Stage(0.92, 1.0, 1.5)
    """Removes the weak candidates of the previous run."""
    annealing_end: Stage = Stage(0.68, 0.6, 0.85)
    """Lets many candidates share the query, which gives the last third of the capacity."""
    annealing_runs: tuple[int, ...] = (8, 12, 30)
    """Rounds in each run. Unequal lengths prevent a limit cycle."""
    fast_sweeps: int = 4
    """The budget of the fast attempt. A query that needs more is cheaper in the converged one."""
    unit_sweeps: int = 11
    """Subsampled sweeps of equal terms before annealing. Each costs a quarter of a full one."""
    first_gain: float = 0.125
    """Of the first sweep of equal terms, over their squared z-score. Saves a later sweep."""
    first_shrinkage: float = 1.3
    """Its largest shrinkage, over that of `unit`. Keeps the terms that cross-talk weakens."""
    first_ratio: float = 0.4
    """The cost of one of its chance candidates over that of a missed term. Shortens its revisit."""
    fast_sparsity: int = 4
    """The sparsity that the fast attempt assumes. The converged one assumes its square."""
    convergence_rounds: int = 3
    """Rounds with an unchanged support that end a search in noise."""
    converged_budget: int = 24
    """Rounds. Saves the annealed attempt for a query that converges slowly."""
    max_budget: int = 3000
    """Rounds of a clean sum near capacity. The last terms of capacity need them."""
    annealing_rate: float = 0.55
    """The information rate above which a clean sum gets dither, a tight tolerance and every run."""
    capacity_rate: float = 1.15
    """The information rate above which no budget helps, so the search gives up early."""

    # Cost model
    revisit_cost: float = 45_000.0
    """Of one candidate, beside its elements. Balances admissions against further sweeps."""
    trial_cost: float = 200_000.0
    """Of one hash trial, beside its lookups. Keeps small spaces on sweeps."""
    lookup_cost: float = 400.0
    """Of one bucket lookup. Sets the number of hash bits, and the choice of proposer."""
    attempt_seconds: float = 6.0
    """Estimated work at which an attempt gives up, unless `budget` is given."""

    # Collisions
    stall_waits: float = 16.0
    """The stall limit, in mean waits for a term. Finds the terms that fit the samples poorly."""
    load_margin: float = 3.0
    """Multiplier on the load that selects the hash bits, for terms weaker than expected."""
    trials_per_revisit: float = 4.0
    """The cost of a round's trials over that of its revisit. Amortizes the revisit."""

    # Resonators
    iteration_scale: float = 12.0
    """A strong term takes this many times P / (M D) iterations, for codebooks of M."""
    weak_z_squared: float = 50.0
    """The squared z-score at which a term takes twice those iterations."""
    min_iterations: int = 8
    """Added to each resonator's share, so that it can leave its random start."""
    active_codewords: float = 3.3
    """Codewords that exceed the activation threshold by chance, for two factors."""
    elements_per_active: float = 20.0
    """Two large codebooks activate one codeword for this many elements: 10 times as fast."""
    resonator_stop: float = 0.6
    """The fraction of a term's weight at which a team stops."""
    mixed_stop: float = 0.9
    """The same for `mixed`, which cannot undo a false stop."""
    mixed_iterations: int = 400
    """Added to each step of `mixed`, which has one chance at each term."""

    # Estimation
    false_term_rate: float = 0.002
    """The false terms that white noise may add for each true one."""
    working_rate: float = 0.5
    """The same for the working set, which lets weak terms accumulate over several searches."""
    admission_rate: float = 0.25
    """The same for the candidates of direct scoring. More of them make the fit slower."""
    discovery_rate: float = 0.2
    """The probability that direct scoring refits a query whose residual is only noise."""
    offset_z: float = 4.5
    """The z-score at which a constant offset is fitted."""
    min_evidence: float = 10.0
    """The log odds against chance that a trusted answer needs."""
    min_evidence_gain: float = 4.0
    """The log odds that count as progress, and that reveal terms below the threshold."""
    max_missing_terms: float = 0.15
    """The expected number of terms below the detection threshold in a trusted answer."""
    resolution: float = 0.02
    """The fraction of its input's RMS below which a search by the core shows nothing."""
    outlier_ratio: float = 8.0
    """Elements are clipped at this multiple of the mean magnitude before they are quantized."""
    low_weight: float = 0.4
    """Relative to the strongest term. No heavier term is treated as cross-talk."""
    one_per_low_weight: float = 0.3
    """The same with `one_per`, which removes most cross-talk itself. Keeps uncertain digits."""
    error_bound: float = 8.0
    """Nor is a term that weighs this multiple of the residual's RMS."""
    structure_z: float = 3.0
    """The z-score at which a residual is not white. Keeps weak terms in white noise."""
    rival_margin: float = 9.0
    """Twice the log odds by which a trusted term must beat each correlated neighbor."""

    # Searches on the host
    tiny_direct_cost: float = 2.0**19
    """Multiplications up to which direct scoring is cheaper than one more exchange."""
    small_direct_cost: float = 2.0**25
    """Up to which it is faster than the core, if the codebooks are not bipolar. If they are, it
    finishes the queries that the core leaves."""
    max_direct_cost: float = 2.0**30
    """Up to which it does that for other codebooks, whose signs lose part of the signal."""
    high_coherence: float = 0.7
    """Above it the host searches each term's neighbors, which finds the exact level of a code."""
    host_stall_rounds: int = 3
    """Rounds without progress that end a search on the host which has found nothing."""

    # The stand-alone core
    pruning_shrinkage: float = 0.82
    """Of the detection threshold, in an attempt's last rounds. It takes the place of a refit."""
    clean_revisits: int = 5
    """After each sweep of a clean frame. They make its answer exact."""
    confidence_slope: float = 5.0
    """How the z-scores that end a search grow with the information rate."""

    # Special cases
    checks_equal_weights: bool = True
    """Verifies a sum of equal terms without least squares."""
    checks_integer_sums: bool = True
    """A query of integers of one parity is searched until it is exact."""
    detects_nonlinearity: bool = True
    """Drops the intermodulation terms of a sign, clip or tanh."""
    refines_one_bit: bool = True
    """Uses sign consistency for one-bit queries."""


DEFAULT_TUNING = Tuning()
