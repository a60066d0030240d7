"""Coordinate descent: one pass over the table, block by block."""

from unbundle.model.engine.machine import Machine
from unbundle.model.engine.table import compare_keys, copy_entry, get_event_index
from unbundle.model.engine.trace import is_tracing, record_event
from unbundle.model.engine.vectors import add_bipolar, bind, clear_padding, compute_overlap
from unbundle.spec.events import Signal
from unbundle.spec.passes import Pass
from unbundle.spec.settings import GAIN_SHIFT, Settings
from unbundle.spec.shape import UNIT
from unbundle.spec.timing import REWIND_LATENCY, WEIGHT_UPDATE_LATENCY
from unbundle.support.jit import jit_inline


@jit_inline
def apply_firm_threshold(estimate: int, shrinkage: int, gain: int, unit: int) -> int:
    """Return zero up to `shrinkage`, then a weight that rises with slope `gain` to a cap."""
    magnitude = abs(estimate)
    weight = min(max(0, magnitude - shrinkage) * gain >> GAIN_SHIFT, UNIT if unit else magnitude)
    return -weight if estimate < 0 else weight


@jit_inline
def update_weights(m: Machine, settings: Settings, kind: Pass, shrinkage: int, gain: int) -> bool:
    """Return whether the set of weights above `2 * shrinkage` is unchanged and not empty."""
    params, table = m.params, m.table
    chunks, count, winner = params.chunks, m.reg.candidate_count, m.key
    if kind == Pass.SCORE:
        winner[:] = 0
    kept, any_strong, strong_set_changed = 0, False, False
    m.reg.clock += REWIND_LATENCY - 1 if count else 1
    for first in range(0, count, settings.block):
        entries = min(settings.block, count - first)
        start = m.reg.clock + 1
        for entry in range(entries):
            m.means[entry] = compute_overlap(m, table[first + entry], start + entry * chunks)
        # A step of the weight update unit is a cycle in which no residual update stalls it.
        step = start + entries * chunks + REWIND_LATENCY - 1 - params.weight_update_interval
        elapsed_updates = updates = cycle = 0
        for entry in range(entries):
            measured = start + (entry + 1) * chunks + params.mean_latency + 1
            step += params.weight_update_interval
            while step < measured:
                while elapsed_updates < updates and m.update_steps[elapsed_updates] <= step:
                    elapsed_updates += 1
                if step + elapsed_updates * (chunks - 1) >= measured:
                    break
                step += 1
            old, new = _update_entry(
                m, settings, kind, first + entry, m.means[entry], shrinkage, gain
            )
            any_strong |= abs(new) > 2 * shrinkage
            strong_set_changed |= (abs(new) > 2 * shrinkage) != (abs(old) > 2 * shrinkage)
            row = table[first + entry]
            if new != old:
                bind(m, row)
                add_bipolar(m.residual, m.product, old - new)
                clear_padding(m)
                m.update_steps[updates] = step + WEIGHT_UPDATE_LATENCY
                updates += 1
            cycle = step + WEIGHT_UPDATE_LATENCY + updates * (chunks - 1)
            if is_tracing(m):
                record_event(m, cycle, Signal.WEIGHT, get_event_index(m, row), row[params.factors])
            if row[params.factors] or kind == Pass.RESTORE or kind == Pass.SCORE:
                copy_entry(row, table[kept])
                kept += 1
        m.reg.clock = cycle + 1 + chunks
    m.reg.clock += 1
    m.reg.candidate_count = kept
    return any_strong and not strong_set_changed


@jit_inline
def _update_entry(
    m: Machine, settings: Settings, kind: Pass, entry: int, mean: int, shrinkage: int, gain: int
) -> tuple[int, int]:
    """Update one entry. Return the weight subtracted from the query, before and after."""
    row, winner, weight = m.table[entry], m.key, m.params.factors
    if kind == Pass.REFINE and not row[weight] | (abs(mean) > shrinkage):
        return 0, 0  # Fast path for the most common case.
    if kind == Pass.APPLY and row[weight] == 0 and compare_keys(m, row, winner) == 0:
        row[weight] = winner[weight]
    estimate = row[weight] + (mean if kind == Pass.REFINE or kind == Pass.SCORE else 0)
    estimate = max(
        -m.params.weight_max if settings.signed else 0, min(m.params.weight_max, estimate)
    )
    thresholded = apply_firm_threshold(estimate, shrinkage, gain, m.reg.unit)

    old = new = 0
    if kind == Pass.REFINE:
        old, new = row[weight], thresholded
    elif kind == Pass.RESTORE:
        old = thresholded
    elif kind == Pass.APPLY:
        new = thresholded
    elif row[weight] == 0 and abs(estimate) > abs(winner[weight]):
        copy_entry(row, winner)
        winner[weight] = estimate

    growth_rejected = abs(new) > abs(old) and m.reg.l1_norm >= m.params.l1_limit
    if growth_rejected:
        new = old
    if growth_rejected or kind == Pass.REFINE:
        row[weight] = new
    m.reg.l1_norm += abs(new) - abs(old)
    return old, new
