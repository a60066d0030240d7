"""One query, from its packet to its reply."""

from unbundle.model.engine.collision import propose_collisions
from unbundle.model.engine.machine import Machine
from unbundle.model.engine.resonator import run_team
from unbundle.model.engine.sampler import sample_sub_queries
from unbundle.model.engine.sweep import propose_by_sweep
from unbundle.model.engine.table import get_key_word, select_strongest, shift_into_word
from unbundle.model.engine.trace import is_tracing, record_event
from unbundle.model.engine.vectors import add_where, clear_padding, compute_mean_abs_residual
from unbundle.model.engine.weight_update import update_weights
from unbundle.spec.arrays import Ints
from unbundle.spec.events import Signal
from unbundle.spec.lfsr import STATE_BITS
from unbundle.spec.packets import (
    CYCLES_LSB,
    KEEP_LSB,
    LONG_LSB,
    PLANES_LSB,
    QUERY_HEADER_WORDS,
    ROUNDS_LSB,
    SPACING_LSB,
    SUMMARY_CYCLE_BITS,
    SUMMARY_ROUND_BITS,
    Outcome,
    Packets,
    Words,
)
from unbundle.spec.passes import Pass
from unbundle.spec.settings import STOP_SHIFT, Settings
from unbundle.spec.timing import TRAILER_CYCLES
from unbundle.support.jit import jit_entry_point, jit_inline
from unbundle.support.lanes import ELEMENTS


@jit_entry_point
def decode_all(
    m: Machine, settings: Settings, schedule: Ints, queries: Packets, replies: Words, starts: Ints
) -> None:
    for row in range(len(starts) - 1):
        query = queries.words[queries.starts[row] : queries.starts[row + 1]]
        starts[row + 1] = starts[row] + decode(m, settings, schedule, query, replies[starts[row] :])


@jit_inline
def decode(m: Machine, settings: Settings, schedule: Ints, query: Words, reply: Words) -> int:
    """Decode `query` into `reply`, and return its length. Each row of `schedule` is a `Round`."""
    params, reg = m.params, m.reg
    # The fixed top bit keeps every seed off the all-zero state, which an LFSR never leaves.
    reg.ties = reg.seeds = reg.trial_seeds = settings.seed | 1 << STATE_BITS - 1
    reg.candidate_count = reg.l1_norm = reg.iterations = reg.trial_count = reg.events = 0
    max_terms = _load_query(m, query)
    index = rounds = stable_rounds = 0
    while True:
        admit, shrinkage, gain, propose, negate, collides, preliminary, subsample = schedule[index]
        mean_abs_residual = compute_mean_abs_residual(m, reg.clock)
        reg.clock += params.chunks + params.mean_latency + 2
        if mean_abs_residual <= settings.tolerance:
            outcome = Outcome.EXPLAINED
            break
        if settings.convergence_rounds and stable_rounds == settings.convergence_rounds:
            outcome = Outcome.CONVERGED
            break
        if rounds == settings.budget or m.halted[0]:
            outcome = Outcome.EXHAUSTED
            break
        if propose and collides:
            propose_collisions(m, settings, admit, negate)
        elif propose:
            stop = mean_abs_residual * settings.stop >> STOP_SHIFT
            _propose_by_scans(m, settings, admit << params.admit_shift, stop, negate, subsample)
        reg.unit = settings.unit if settings.mixed or not collides else 0
        if settings.mixed:
            for kind in (Pass.RESTORE, Pass.SCORE, Pass.APPLY):
                update_weights(m, settings, kind, 0, gain)
        else:
            shrinkage = min(
                params.weight_max, mean_abs_residual * shrinkage >> params.shrinkage_shift
            )
            unchanged = update_weights(m, settings, Pass.REFINE, shrinkage, gain)
            stable_rounds = stable_rounds + 1 if unchanged and not preliminary else 0
        reg.clock += 1
        rounds += 1
        index = index + 1 if index + 1 < len(schedule) else settings.loop
    select_strongest(m, max_terms)
    return _write_reply(m, outcome.value, rounds, reply)


@jit_inline
def _load_query(m: Machine, query: Words) -> int:
    """Build the residual from the query's bit planes. Return the maximum number of terms."""
    params, residual, header = m.params, m.residual, int(query[0])
    planes = header % (1 << KEEP_LSB) >> PLANES_LSB
    residual[:] = (int(query[1]) ^ 1 << 31) - (1 << 31)
    for plane in range(planes):
        amount = header >> SPACING_LSB << plane
        for word in range(params.plane_words):
            bits = int(query[QUERY_HEADER_WORDS + plane * params.plane_words + word])
            for part in range(0, 32, ELEMENTS):
                add_where(residual, 32 * word + part, bits >> part, amount)
    clear_padding(m)
    m.reg.clock = (
        QUERY_HEADER_WORDS + 3 * params.chunks + planes * max(params.plane_words, params.chunks)
    )
    return header % (1 << SPACING_LSB) >> KEEP_LSB


@jit_inline
def _propose_by_scans(
    m: Machine, settings: Settings, level: int, stop: int, negate: int, subsample: int
) -> None:
    m.reg.clock += 1
    remaining = settings.width if settings.resonate else 1
    while remaining:
        team = min(remaining, settings.team)
        remaining -= team
        m.reg.clock += 1
        sample_sub_queries(m, settings, negate, team)
        if settings.resonate:
            run_team(m, settings, team, stop)
        else:
            propose_by_sweep(m, level, settings.table, subsample)


@jit_inline
def _write_reply(m: Machine, outcome: int, rounds: int, reply: Words) -> int:
    terms = end = _write_terms(m, reply)
    cycles = m.reg.clock + terms + TRAILER_CYCLES
    high_rounds, high_cycles = rounds >> SUMMARY_ROUND_BITS, cycles >> SUMMARY_CYCLE_BITS
    summary = outcome | rounds % (1 << SUMMARY_ROUND_BITS) << ROUNDS_LSB | cycles << CYCLES_LSB
    if m.reg.iterations or high_rounds or high_cycles:
        reply[end] = m.reg.iterations & 0xFFFF_FFFF
        reply[end + 1] = high_rounds
        reply[end + 2] = high_cycles
        end += 3
        summary |= 1 << LONG_LSB
    reply[end] = summary & 0xFFFF_FFFF
    for word in range(end + 1 if is_tracing(m) else 0):
        cycle = m.reg.clock + word if word < terms else cycles - 1 - end + word
        record_event(m, cycle, Signal.REPLY, int(word == end), int(reply[word]))
    return end + 1


@jit_inline
def _write_terms(m: Machine, reply: Words) -> int:
    """Return the number of words written."""
    params = m.params
    for entry in range(m.reg.candidate_count):
        weight = m.table[entry, params.factors]
        field = params.weight_max + 1 - weight if weight < 0 else weight
        for word in range(params.term_words):
            bits = get_key_word(m, m.table[entry], word) | shift_into_word(
                field, params.key_bits - 32 * word
            )
            reply[entry * params.term_words + word] = bits
    return m.reg.candidate_count * params.term_words
