"""The events of a decode, each with the cycle in which the gateware shows it."""

from unbundle.model.engine.machine import Machine
from unbundle.spec.events import Signal
from unbundle.support.jit import jit_inline


@jit_inline
def is_tracing(m: Machine) -> bool:
    return len(m.events) > 0


@jit_inline
def record_event(m: Machine, cycle: int, signal: Signal, index: int, value: int) -> None:
    """Count an event, and store it unless `events` is full."""
    row = m.reg.events
    if row < len(m.events):
        m.events[row, 0] = cycle
        m.events[row, 1] = signal.value
        m.events[row, 2] = index
        m.events[row, 3] = value
    m.reg.events = row + 1
