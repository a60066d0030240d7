"""What a core must show for one query: the reference's values, in the engine's cycles."""

from typing import Any

import numpy as np

from unbundle.model.engine.device import ModelDevice
from unbundle.model.reference.packets import compute_reply, pack_key
from unbundle.spec.arrays import Books, Ints, Records
from unbundle.spec.events import Signal
from unbundle.spec.packets import Words
from unbundle.spec.shape import Shape


def compute_expected_events(
    model: ModelDevice, arrays: Books, setup: Words, query: Words
) -> Records:
    """The engine's events in its order, with every value replaced."""
    shape, events = model.shape, model.events(setup, query)
    values: dict[Signal, list[int]] = {signal: [] for signal in Signal}
    keys: dict[Signal, list[int]] = {Signal.WEIGHT: [], Signal.COLLISION: []}

    def record_value(signal: Signal, value: Any) -> None:
        if signal in keys:
            key, value = value
            keys[signal].append(pack_key(shape, key) % (1 << 62))
        elif signal == Signal.SIGNATURE:
            value = value.reshape(-1, 32) @ (1 << np.arange(32))
        elif signal == Signal.ESTIMATE:
            value = _pack_vector(shape, value)
        values[signal].extend(np.ravel(value).tolist())

    cycles = int(events["cycle"][-1]) + 1
    values[Signal.REPLY] = compute_reply(shape, arrays, setup, query, record_value, cycles)
    for signal, series in values.items():
        selected = events["signal"] == signal
        if selected.sum() != len(series):
            raise AssertionError(
                f"{signal.name.lower()} has {selected.sum()} values in the engine "
                f"and {len(series)} in the reference"
            )
        events["value"][selected] = series
    for signal, indices in keys.items():
        events["index"][events["signal"] == signal] = indices
    return events


def _pack_vector(shape: Shape, vector: Ints) -> Ints:
    """As the vector unit shows it: in whole chunks, and at most 32 bits at a time."""
    width = min(32, shape.fold)
    bits = np.pad(vector < 0, (0, -shape.dim % shape.fold))
    return bits.reshape(-1, width) @ (1 << np.arange(width))
