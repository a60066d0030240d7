"""A byte stream between clock domains, in far fewer cells than an asynchronous FIFO."""

from amaranth import Module, Signal
from amaranth.lib import cdc, stream, wiring
from amaranth.lib.wiring import In, Out


class ByteCrossing(wiring.Component):
    """A toggle handshake between unrelated clocks. Reset both domains together.

    Only the request and the acknowledgement are synchronised; the byte is stable between them.

    Parameters:
        i_domain, o_domain: The clock domains of `i` and `o`.

    Ports:
        i (in): The input stream.
        o (out): The output stream.

    Latency: at worst one byte per 4 cycles of each clock.
    Reference: none; it only buffers.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, i_domain: str, o_domain: str) -> None:
        self.i_domain, self.o_domain = i_domain, o_domain
        super().__init__({"i": In(stream.Signature(8)), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        request = Signal()
        synced_request = Signal()
        acknowledge = Signal()
        synced_acknowledge = Signal()
        m.submodules.request = cdc.FFSynchronizer(request, synced_request, o_domain=self.o_domain)
        m.submodules.acknowledge = cdc.FFSynchronizer(
            acknowledge, synced_acknowledge, o_domain=self.i_domain
        )

        m.d.comb += self.i.ready.eq(synced_acknowledge == request)
        with m.If(self.i.valid & self.i.ready):
            m.d[self.i_domain] += [self.o.payload.eq(self.i.payload), request.eq(~request)]

        m.d.comb += self.o.valid.eq(synced_request != acknowledge)
        with m.If(self.o.valid & self.o.ready):
            m.d[self.o_domain] += acknowledge.eq(~acknowledge)
        return m
