"""Adapts a user's `Transport` to the full `Device` interface.

No other module inspects an object for the methods that it has.
"""

from collections.abc import Sequence
from typing import TypeIs

from unbundle.spec.arrays import Floats
from unbundle.spec.packets import Device, Packets, Transport, Words


class TransportAdapter(Device):
    """Forwards each member that `transport` has, and uses `Device`'s default for the others."""

    def __init__(self, transport: Transport) -> None:
        self._transport, self.shape = transport, transport.shape
        self.thread_safe = getattr(transport, "thread_safe", False)
        self.interruptible = hasattr(transport, "exchange_within")

    def exchange(self, setup: Words, queries: Packets) -> Packets:
        return self._transport.exchange(setup, queries)

    def exchange_all(self, exchanges: Sequence[tuple[Words, Packets]]) -> Packets:
        return getattr(self._transport, "exchange_all", super().exchange_all)(exchanges)

    def exchange_within(self, setup: Words, queries: Packets, seconds: Floats) -> Packets:
        method = getattr(self._transport, "exchange_within", super().exchange_within)
        return method(setup, queries, seconds)

    def close(self) -> None:
        self._transport.close()


def is_transport(candidate: object) -> TypeIs[Transport]:
    """Distinguish an open transport from a device name."""
    return hasattr(candidate, "exchange")


def adapt_transport(transport: Transport) -> Device:
    return transport if isinstance(transport, Device) else TransportAdapter(transport)
