"""The proposer that uses the scanner: sweeps and resonators."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape
from unbundle_hw import layouts
from unbundle_hw.control.mixed_radix_counter import add_outer_counter
from unbundle_hw.pipeline import add_register


class ScanProposer(wiring.Component):
    """Runs one sweep, or `setup.width` resonators in teams.

    A sweep's hits go directly to the merger. A team's go to the projector, and each resonator's
    best product is then merged in its own pass.

    Parameters:
        shape: The core's build parameters.

    Ports:
        control (in): The proposer interface.
        last_member (out): The index of the team's last resonator.
        sample, search (out): Calls to the sampler and the scan sequencer.
        hits (in): From the scanner.
        to_project (out): The hits of resonators, to the projector.
        retired (out): Pulses when a scan's last hit has been consumed.
        best (out): Reads each resonator's best product from the convergence detector.

    Latency: that of its calls and merge passes, plus 1 cycle per team. Hits pass combinationally.
    Reference: `unbundle.model.reference.sweep.propose_by_sweep` and
        `unbundle.model.reference.resonator.propose_by_resonators`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        hits = stream.Signature(layouts.make_hit_layout(shape))
        super().__init__(
            {
                "control": In(layouts.make_proposer_signature(shape)),
                "last_member": Out(range(shape.team)),
                "sample": Out(layouts.CALL),
                "search": Out(layouts.CALL),
                "hits": In(hits),
                "to_project": Out(hits),
                "retired": Out(1),
                "best": Out(layouts.make_key_lookup_signature(shape)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, setup, hit = Module(), self.control.setup, self.hits.payload
        merge = self.control.merge
        probe_done = self.hits.valid & self.hits.ready & hit.end
        outer, _ = add_outer_counter(m, self._shape, self.hits.valid & hit.end & ~setup.resonate)
        m.d.comb += [self.retired.eq(probe_done & hit.final), self.to_project.payload.eq(hit)]
        with m.If(setup.resonate):
            m.d.comb += [
                self.to_project.valid.eq(self.hits.valid),
                self.hits.ready.eq(self.to_project.ready),
                merge.keys.payload.eq(self.best.key),
            ]
        with m.Else():
            m.d.comb += [
                merge.keys.valid.eq(self.hits.valid & ~hit.end),
                self.hits.ready.eq(merge.keys.ready | hit.end),
                merge.keys.payload.eq(layouts.pack_key(self._shape, [*outer, hit.index])),
            ]

        resonators_left = Signal.like(setup.width, reset_less=True)
        more_teams = Signal()
        last_selected = add_register(m, self.best.member == self.last_member, "last_selected")
        with m.FSM():
            with m.State("IDLE"):
                m.d.sync += resonators_left.eq(Mux(setup.resonate, setup.width, 1))
                with m.If(self.control.run):
                    m.next = "TEAM"

            with m.State("TEAM"):
                m.d.sync += [
                    more_teams.eq(resonators_left > setup.team),
                    self.last_member.eq(
                        Mux(resonators_left > setup.team, setup.team - 1, resonators_left - 1)
                    ),
                    resonators_left.eq(resonators_left - setup.team),
                    self.best.member.eq(0),
                ]
                m.next = "SAMPLE"

            with m.State("SAMPLE"):
                m.d.comb += self.sample.run.eq(1)
                with m.If(self.sample.done):
                    m.next = "SEARCH"

            with m.State("SEARCH"):
                m.d.comb += [self.search.run.eq(1), merge.run.eq(~setup.resonate)]
                with m.If(self.search.done & setup.resonate):
                    m.next = "FETCH"
                with m.Elif(self.search.done):
                    m.next = "FLUSH"

            # `best.key` follows `best.member` by a cycle, in which the merger starts.
            with m.State("FETCH"):
                m.d.comb += merge.run.eq(1)
                m.next = "EMIT"

            with m.State("EMIT"):
                m.d.comb += merge.keys.valid.eq(1)
                with m.If(merge.keys.ready):
                    m.next = "FLUSH"

            with m.State("FLUSH"):
                m.d.comb += merge.flush.eq(1)
                with m.If(merge.done):
                    m.d.sync += self.best.member.eq(self.best.member + 1)
                    with m.If(~last_selected):
                        m.next = "FETCH"
                    with m.Elif(more_teams):
                        m.next = "TEAM"
                    with m.Else():
                        m.d.comb += self.control.done.eq(1)
                        m.next = "IDLE"
        return m
