"""Queries grouped by the setup that they need, as packets for a core."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbundle.search.attempts import FAST, MIXED, UNIT, Attempt, Polarity
from unbundle.search.codec import build_query_packets
from unbundle.search.options import Options, parse_term_counts
from unbundle.search.planning import Plan, get_input_power, plan_search
from unbundle.search.problem import Problem, Search
from unbundle.search.quantization import Quantized, compute_scales, quantize
from unbundle.spec.arrays import Ints, Records
from unbundle.spec.errors import UnbundleError
from unbundle.spec.packets import Packets, Request, Words
from unbundle.spec.settings import build_setup_packet
from unbundle.spec.shape import Shape
from unbundle.support.jit import jit_entry_point
from unbundle.vsa.precision import get_precisions


def build_requests(
    problem: Problem,
    attempt: Attempt,
    quantized: Quantized,
    rows: Ints,
    polarities: Ints,
    loads: Ints,
    term_counts: Ints,
) -> list[tuple[Plan, Request]]:
    """One request for each distinct `Search`, the lightest first, for these rows of `quantized`.

    The last three arguments have an entry for each of `rows`.
    """
    keys = loads << 14 | polarities
    if problem.options.method == "mixed":
        keys |= term_counts + 1 << 2
    requests = []
    for key in sorted(set(keys.tolist())):
        plan, setup, power = _prepare_search(problem, attempt, key)
        group = rows[keys == key]
        packets = _build_packets(*quantized, group, power, problem.shape.query_limit, plan.keep)
        requests.append((plan, Request(setup, Packets(*packets), group)))
    return requests


def first_requests(
    shape: Shape,
    queries: NDArray[Any],
    terms: Any = None,
    is_correlated: bool = False,
    **options: Any,
) -> list[Request]:
    """What `Decoder.decode` sends to a core first, for these (B, D) queries and keywords."""
    problem = Problem(shape, Options(**options).validate(), is_correlated)
    if problem.options.proposer == "direct":
        raise UnbundleError("proposer 'direct' sends nothing to a core; leave out proposer")
    epsilons = get_precisions(queries, len(queries))[:, 0].copy()
    quantized = quantize(np.array(queries, float, order="C"), epsilons, problem.tuning)
    term_counts, loads = parse_term_counts(terms, len(queries)), quantized.grids["load"]
    polarities = np.full(len(queries), Polarity.BOTH if options.get("signed") else 1)
    is_unit = is_unit_sum(loads, term_counts) & (not is_correlated)
    groups = [(UNIT, is_unit, loads), (FAST, ~is_unit, 0 * loads)]
    if problem.options.method == "mixed":
        groups = [(MIXED, np.ones(len(queries), bool), loads)]
    return [
        request
        for attempt, mask, own_loads in groups
        for _, request in build_requests(
            problem,
            attempt,
            quantized,
            np.flatnonzero(mask),
            polarities[mask],
            own_loads[mask],
            term_counts[mask],
        )
    ]


def is_unit_sum(loads: Any, term_counts: Any) -> Any:
    """Whether queries could be sums of equal terms. The sign of a sum has a load of only one."""
    return (loads > 0) & (2 * loads >= term_counts)


@lru_cache(maxsize=1024)
def _prepare_search(problem: Problem, attempt: Attempt, key: int) -> tuple[Plan, Words, float]:
    """Return the plan, its setup packet, and the power for `compute_scales`."""
    load, term_count = key >> 14, (key >> 2 & 0xFFF) - 1
    if problem.options.method == "mixed":
        attempt = attempt._replace(has_unit_weights=is_unit_sum(load, term_count))
    plan = plan_search(problem, Search(attempt, Polarity(key & 3), load, term_count))
    setup = build_setup_packet(problem.shape, plan.settings, plan.rounds)
    return plan, setup, 0.0 if attempt.has_unit_weights else float(get_input_power(problem.shape))


@jit_entry_point
def _build_packets(
    levels: NDArray[np.uint16], grids: Records, rows: Ints, power: float, limit: int, keep: int
) -> tuple[Words, Ints]:
    spacings, offsets = compute_scales(grids, rows, power, limit)
    packets = build_query_packets(levels[rows], spacings, offsets, np.full(len(rows), keep))
    return packets.words, packets.starts  # A named tuple is slow to return to Python.
