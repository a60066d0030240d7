"""Selects the proposer of a round."""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape
from unbundle_hw import layouts


class ProposerMux(wiring.Component):
    """Calls the selected proposer, and connects it to the merger.

    Only a running proposer asserts its strobes, so they are ORed and `select` stays off their
    paths.

    Parameters:
        shape: The core's build parameters.
        proposer_count: The number of proposers.

    Ports:
        call (in): From the controller.
        select (in): The index of the proposer to call. It is constant during a call.
        setup (in): The settings of the last setup packet.
        proposers (out): The interface of each proposer.
        merge (out): To the merger.

    Latency: 0; it is combinational.
    Reference: `unbundle.model.reference.controller.decode`, where it indexes `PROPOSERS`.
    """

    def __init__(self, shape: Shape, proposer_count: int) -> None:
        super().__init__(
            {
                "call": In(layouts.CALL),
                "select": In(range(proposer_count)),
                "setup": In(layouts.SETUP),
                "proposers": Out(layouts.make_proposer_signature(shape)).array(proposer_count),
                "merge": Out(layouts.make_merge_signature(shape)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, merges = Module(), [proposer.merge for proposer in self.proposers]
        for index, proposer in enumerate(self.proposers):
            m.d.comb += [
                proposer.run.eq(self.call.run & (self.select == index)),
                proposer.setup.eq(self.setup),
                proposer.merge.done.eq(self.merge.done),
                proposer.merge.keys.ready.eq(self.merge.keys.ready),
            ]
        key = merges[0].keys.payload
        for merge in merges[1:]:
            key = Mux(merge.keys.valid, merge.keys.payload, key)
        m.d.comb += [
            self.call.done.eq(Cat(proposer.done for proposer in self.proposers).any()),
            self.merge.run.eq(Cat(merge.run for merge in merges).any()),
            self.merge.flush.eq(Cat(merge.flush for merge in merges).any()),
            self.merge.keys.valid.eq(Cat(merge.keys.valid for merge in merges).any()),
            self.merge.keys.payload.eq(key),
        ]
        return m
