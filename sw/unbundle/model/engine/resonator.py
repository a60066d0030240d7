"""A team of stochastic, sparsely activated resonators (Hersche et al. 2023, Eq. 4 to 7)."""

from unbundle.model.engine.lfsr import generate_mask, generate_noise, get_next_state
from unbundle.model.engine.machine import Machine
from unbundle.model.engine.scans import (
    begin_scan,
    begin_search,
    list_at_most,
    measure_distances,
    record_lane,
    retire_scan,
)
from unbundle.model.engine.table import copy_entry, finish_merge, merge_proposal
from unbundle.model.engine.trace import is_tracing
from unbundle.model.engine.vectors import add_bipolar, compute_overlap, store_signs
from unbundle.spec.lfsr import SEED_TAP
from unbundle.spec.settings import Settings
from unbundle.spec.timing import DECISION_LATENCY, REWIND_LATENCY
from unbundle.support.jit import jit_inline


@jit_inline
def run_team(m: Machine, settings: Settings, team: int, stop: int) -> None:
    """Run a team, and add the best product of each member to the table.

    An iteration's stop decision takes effect after the next iteration, so the pipeline never
    stalls.
    """
    params = m.params
    window = min(
        params.max_active_scans, (team + params.resonator_probes - 1) // params.resonator_probes
    )
    begin_search(m, 0)
    stopping, decision_cycle = False, 0
    for iteration in range(settings.iterations):
        for factor in range(params.factors):
            for first in range(0, team, params.resonator_probes):
                probes = min(params.resonator_probes, team - first)
                start = begin_scan(m, factor, probes * params.factors * params.chunks, window)
                for probe in range(probes):
                    _update_factor(m, settings, first + probe, factor, start, probe)
                    if factor == params.factors - 1:
                        _score_top_product(m, settings, first + probe, iteration)
                retire_scan(m)
        m.reg.iterations += team
        m.reg.feed_free = max(m.reg.feed_free, decision_cycle)
        decision_cycle = m.reg.drain_free - 1 + params.mean_latency + DECISION_LATENCY
        if stopping or m.halted[0]:
            break
        for member in range(team):
            stopping |= m.best[member, params.factors] >= stop
    m.reg.clock = decision_cycle + 1
    for member in range(team):
        read, written, cycles = merge_proposal(m, m.best[member], settings.table, 0, 0)
        m.reg.clock += REWIND_LATENCY + cycles
        finish_merge(m, read, written)


@jit_inline
def _update_factor(
    m: Machine, settings: Settings, member: int, factor: int, start: int, probe: int
) -> None:
    """Unbind, compare, add noise, threshold and project."""
    params, vectors = m.params, m.resonator_vectors[member]
    for word in range(len(m.probe)):
        bits = vectors[factor, word]
        for slot in range(params.factors + 1):
            bits ^= vectors[slot, word]
        m.probe[word] = bits
    first, length = m.rom.starts[factor], m.rom.lengths[factor]
    distances = m.distances[:length]
    measure_distances(m.probe, m.rom.words, first, distances)
    generate_noise(m.reg.seeds, settings.noise, m.noise, length)
    m.reg.seeds = get_next_state(m.reg.seeds, SEED_TAP)
    for index in range(length if is_tracing(m) else 0):
        record_lane(m, start, probe, index, m.noise[index], settings.threshold)
    deficits = distances  # D minus each noisy similarity
    for index in range(length):
        deficits[index] = 2 * distances[index] - m.noise[index]
    hits = list_at_most(deficits, params.dim - settings.threshold - 1, m.hits)

    m.scratch[:] = 0
    total = highest = top_codeword = 0
    for hit in range(hits):
        index = m.hits[hit]
        activation = params.dim - deficits[index]
        if activation > highest:
            highest, top_codeword = activation, index
        if total < 2 * params.query_limit:
            total += activation
            add_bipolar(m.scratch, m.rom.stripes[first + index], activation)
    m.top_codewords[member, factor] = top_codeword
    m.reg.drain_free += hits * params.chunks
    generate_mask(m)
    store_signs(m, m.scratch, 0, vectors[factor], m.reg.drain_free)
    m.reg.drain_free += 2 * params.chunks  # The signs, and clearing the scratch vector.


@jit_inline
def _score_top_product(m: Machine, settings: Settings, member: int, iteration: int) -> None:
    """Score the product of the top codewords by its overlap with the residual."""
    score = compute_overlap(m, m.top_codewords[member], m.reg.drain_free)
    m.reg.drain_free += m.params.chunks
    if settings.signed:
        score = abs(score)
    if iteration == 0 or score > m.best[member, m.params.factors]:
        copy_entry(m.top_codewords[member], m.best[member])
        m.best[member, m.params.factors] = score
