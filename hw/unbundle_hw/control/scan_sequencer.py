"""Sequences the scans of a sweep or of a team of resonators."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape
from unbundle.spec.timing import FEED_LATENCY, RETIRE_LATENCY
from unbundle_hw import layouts
from unbundle_hw.control.mixed_radix_counter import add_outer_counter
from unbundle_hw.datapath.scanner import make_scan_layout
from unbundle_hw.datapath.unbinder import make_fetch_layout
from unbundle_hw.pipeline import add_counter, add_register, add_wire, delay_signal


class ScanSequencer(wiring.Component):
    """Loads each scan's probes while the previous scan runs.

    A team with more resonators than probes runs in groups, so that one group's projection overlaps
    another's scan. A group is reloaded only after its last scan has retired. Iteration `n` waits
    for the decision on iteration `n - 2`. A subsampled sweep starts with a pass over the last
    codebook, which gathers its sketches.

    Parameters:
        shape: The core's build parameters.

    Ports:
        call (in): Starts the block, and reports its last cycle.
        setup (in): The settings of the last setup packet.
        last_member (in): The index of the team's last resonator.
        subsample (in): The current round is a subsampled sweep.
        op (out): Operations for the vector unit; zero when idle.
        fetch (out): The unbinder's read for each chunk of a probe.
        probe_loaded (out): Pulses with a probe's last chunk, one bit per probe.
        scan (out): A scan whose probes are loaded, to the scanner.
        retired (in): A scan's last hit has been consumed.
        decision_valid, converged (in): The convergence detector's decision on an iteration.

    Latency: `FEED_LATENCY` cycles from loading a scan's last chunk to its start, and
        `RETIRE_LATENCY` from `retired` to reloading.
    Reference: the loops of `unbundle.model.reference.sweep.propose_by_sweep` and
        `unbundle.model.reference.resonator._run_team`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "call": In(layouts.CALL),
                "setup": In(layouts.SETUP),
                "last_member": In(range(shape.team)),
                "subsample": In(1),
                "op": Out(layouts.make_operation_signature(shape)),
                "fetch": Out(make_fetch_layout(shape)),
                "probe_loaded": Out(shape.probes),
                "scan": Out(stream.Signature(make_scan_layout(shape))),
                "retired": In(1),
                "decision_valid": In(1),
                "converged": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape, resonate = Module(), self._shape, self.setup.resonate
        job = self.scan.payload
        loading_probes = Signal()
        gathering = self.fetch.gather
        scan_issued = Signal()
        # A loaded scan becomes valid when its bit has passed through this shift register.
        load_pipeline = Signal(FEED_LATENCY - 1)
        loaded = load_pipeline[0]
        probe = Signal(shape.probes, reset_less=True)
        member = Signal.like(self.last_member, reset_less=True)
        last_member = add_wire(m, member == self.last_member, "last_member")
        operand, last_operand = add_counter(m, shape.factors, loading_probes & resonate, "operand")
        chunk_done = add_wire(m, loading_probes & (last_operand | ~resonate), "chunk_done")
        chunk, last_chunk = add_counter(m, shape.chunks, chunk_done, "chunk")
        probe_done = add_wire(m, chunk_done & last_chunk, "probe_done")
        outer, last_outer = add_outer_counter(m, shape, probe_done & ~resonate & ~gathering)
        groups = shape.row_groups[-1] if shape.span else 1
        group, last_group = add_counter(m, groups, probe_done & gathering, "group")
        factor, last_factor = add_counter(
            m, shape.factors, probe_done & resonate & last_member, "factor"
        )

        m.d.comb += [
            self.fetch.vector.member.eq(member),
            self.fetch.vector.slot.eq(Mux(resonate & (operand != factor), operand, shape.factors)),
            self.fetch.chunk.eq(chunk),
            self.fetch.first.eq(operand == 0),
            self.fetch.with_mask.eq(~resonate),
            self.fetch.probes.eq(Mux(chunk_done, probe, 0)),
            self.fetch.bank.eq(job.bank),
            self.probe_loaded.eq(Mux(probe_done, probe, 0)),
        ]
        with m.If(loading_probes & ~resonate):
            m.d.comb += [
                self.op.valid.eq(1),
                self.op.payload.key.eq(layouts.pack_key(shape, [*outer, group])),
                self.op.payload.factors.eq(Cat((~gathering).replicate(len(outer)), gathering)),
            ]

        m.d.comb += self.scan.valid.eq(load_pipeline[-1])
        m.d.sync += load_pipeline[1:].eq(load_pipeline)
        with m.If(self.scan.valid & self.scan.ready):
            m.d.sync += [load_pipeline.eq(0), job.bank.eq(~job.bank)]

        active_scans = Signal(range(shape.max_active_scans + 1))
        retired = delay_signal(m, self.retired, RETIRE_LATENCY - 1, "retired", strobe=True)
        with m.If(scan_issued & ~retired):
            m.d.sync += active_scans.eq(active_scans + 1)
        with m.Elif(retired & ~scan_issued):
            m.d.sync += active_scans.eq(active_scans - 1)
        other_groups = self.last_member.shift_right(shape.resonator_probes.bit_length() - 1)
        max_scans = shape.max_active_scans
        scan_limit = Mux(resonate & (other_groups < max_scans), other_groups, max_scans - 1)
        can_issue = add_wire(
            m, ~loaded & (active_scans <= add_register(m, scan_limit, "scan_limit")), "can_issue"
        )

        # Decisions on even and odd iterations, each held until the iteration that needs it starts.
        decision_known = Signal(2, init=3)
        decision_stop = Signal(2)
        write_slot = Signal()
        read_slot = Signal()
        iterations_left = Signal.like(self.setup.iterations, reset_less=True)
        iteration_start = Signal()
        iterations_exhausted = add_register(m, iterations_left == 0, "iterations_exhausted")
        with m.If(self.decision_valid):
            m.d.sync += [
                decision_known.bit_select(write_slot, 1).eq(1),
                decision_stop.bit_select(write_slot, 1).eq(self.converged),
                write_slot.eq(~write_slot),
            ]

        with m.FSM():
            with m.State("IDLE"):
                m.d.sync += [member.eq(0), decision_stop.eq(0), iteration_start.eq(resonate)]
                m.d.sync += iterations_left.eq(self.setup.iterations)
                with m.If(self.call.run):
                    m.next = "ISSUE"
                if shape.span:
                    m.d.sync += [probe.eq(0), job.factor.eq(shape.factors - 1)]
                    with m.If(self.call.run & self.subsample):
                        m.next = "GATHER"

            if shape.span:
                with m.State("GATHER"):
                    m.d.comb += [loading_probes.eq(1), gathering.eq(1)]
                    with m.If(probe_done & last_group):
                        m.next = "ISSUE"

            with m.State("ISSUE"):
                decision_ready = decision_known.bit_select(read_slot, 1)
                m.d.sync += probe.eq(1)
                with m.If(
                    iteration_start
                    & decision_ready
                    & (decision_stop.bit_select(read_slot, 1) | iterations_exhausted)
                ):
                    m.next = "FINISH"
                with m.Elif(can_issue & (~iteration_start | decision_ready)):
                    m.d.comb += scan_issued.eq(1)
                    m.d.sync += [
                        job.probes.eq(0),
                        job.factor.eq(Mux(resonate, factor, shape.factors - 1)),
                        iteration_start.eq(0),
                    ]
                    with m.If(iteration_start):
                        m.d.sync += [
                            decision_known.bit_select(read_slot, 1).eq(0),
                            read_slot.eq(~read_slot),
                        ]
                        m.d.sync += iterations_left.eq(iterations_left - 1)
                    m.next = "FEED"

            with m.State("FEED"):
                m.d.comb += loading_probes.eq(1)
                with m.If(probe_done):
                    m.d.sync += [probe.eq(probe << 1), job.probes.eq(job.probes | probe)]
                    m.d.sync += member.eq(Mux(last_member, 0, member + 1))
                    m.d.sync += iteration_start.eq(resonate & last_member & last_factor)
                    with m.If(~resonate & last_outer):
                        m.d.sync += loaded.eq(1)
                        m.next = "FINISH"
                    with m.Elif(
                        probe[-1] | resonate & (last_member | probe[shape.resonator_probes - 1])
                    ):
                        m.d.sync += loaded.eq(1)
                        m.next = "ISSUE"

            with m.State("FINISH"):
                with m.If((active_scans == 0) & decision_known.all()):
                    m.d.comb += self.call.done.eq(1)
                    m.next = "IDLE"
        return m
