"""A fake core, so that the link can be tested alone.

A query is returned after the delay in its header, with the setup's key added to its words.
"""

import numpy as np
from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from unbundle.spec.frames import Identity, hash_codebooks
from unbundle.spec.packets import Kind, Packets
from unbundle.spec.shape import Shape
from unbundle_hw.link.endpoint import Endpoint
from unbundle_hw.streams import FRAME_WORD

SHAPE = Shape.default((5, 7), 64)
ARRAYS = [np.random.default_rng(m).choice(np.int8([-1, 1]), (m, SHAPE.dim)) for m in SHAPE.sizes]
HEADER = data.StructLayout({"kind": 2, "length": 9, "echoed": 9, "wait": 12})
WAIT_UNIT = 256


class Echo(wiring.Component):
    i: In(stream.Signature(32))
    o: Out(stream.Signature(FRAME_WORD))

    def elaborate(self, platform):
        m = Module()
        m.submodules.held = held = SyncFIFOBuffered(width=32, depth=512)
        header = HEADER(self.i.payload)
        kind, left, echoed, wait = Signal(2), Signal(9), Signal(9), Signal(20)
        key = Signal(32)
        with m.FSM():
            with m.State("header"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += [kind.eq(header.kind), left.eq(header.length)]
                m.d.sync += [echoed.eq(header.echoed), wait.eq(header.wait * WAIT_UNIT)]
                with m.If(self.i.valid):
                    m.next = "body"
            with m.State("body"):
                m.d.comb += [self.i.ready.eq(1), held.w_data.eq(self.i.payload + key)]
                with m.If(self.i.valid):
                    m.d.sync += left.eq(left - 1)
                    with m.If(kind == Kind.SETUP):
                        m.d.sync += key.eq(self.i.payload)
                    with m.Else():
                        m.d.comb += held.w_en.eq(left <= echoed)
                    with m.If((left == 1) & (kind == Kind.QUERY)):
                        m.next = "wait"
                    with m.Elif(left == 1):
                        m.next = "header"
            with m.State("wait"):
                m.d.sync += wait.eq(wait - 1)
                with m.If(wait == 0):
                    m.next = "reply"
            with m.State("reply"):
                m.d.comb += [
                    self.o.payload.data.eq(held.r_data),
                    self.o.payload.last.eq(held.level == 1),
                    self.o.valid.eq(held.r_rdy),
                    held.r_en.eq(self.o.ready),
                ]
                with m.If(held.level == 0):
                    m.next = "header"
        return m


def make_echo_endpoint(buffer_bytes=2048, queue_words=0):
    return Endpoint(Echo(), Identity(SHAPE, hash_codebooks(ARRAYS), buffer_bytes), queue_words)


def build_setup_packet(key):
    return np.uint32([Kind.SETUP | 1 << 2, key])


def query_packet(body, echoed=None, wait=0):
    """A query whose last `echoed` words come back after `wait` cycles."""
    fields = {"length": len(body), "echoed": echoed or len(body), "wait": wait // WAIT_UNIT}
    return np.uint32([HEADER.const({"kind": Kind.QUERY.value, **fields}).as_bits(), *body])


def make_random_queries(count, seed=0, longest=40, wait=0):
    """Queries of mixed lengths. Every other one is rich in zero bytes."""
    rng = np.random.default_rng(seed)
    masks = [0xFFFFFFFF, 0x00FF0001]
    bodies = [rng.integers(2**32, size=rng.integers(longest) + 1) for _ in range(count)]
    return Packets.join([query_packet(b & masks[n % 2], wait=wait) for n, b in enumerate(bodies)])


def echoes(queries, key):
    """The replies that `queries` must get, as lists."""
    return [
        (query[-HEADER.from_bits(int(query[0])).echoed :] + np.uint32(key)).tolist()
        for query in queries.split()
    ]
