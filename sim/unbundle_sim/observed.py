"""The core with its inner signals brought out to ports."""

from collections.abc import Iterator
from typing import Any

from amaranth import Cat, Fragment, Module, Mux, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import Out

from unbundle.spec.arrays import Books
from unbundle.spec.collisions import SIGNATURE_BITS
from unbundle.spec.shape import Shape
from unbundle_hw.core import Core
from unbundle_hw.pipeline import add_register, delay_signal
from unbundle_sim.benches.core import LANE_FIELD_BITS

COVERAGE_BITS = 96


class ObservedCore(wiring.Component):
    """`coverage` has a bit for each of `points`: every controller state, and some rare events.

    `violations` has a bit for each of `rules`, which the buses and streams between the blocks must
    keep in every cycle.
    """

    def __init__(self, shape: Shape, arrays: Books) -> None:
        self._shape, self._core = shape, Core(shape, arrays)
        self.points: list[str] = []
        self._buses = self._core.vector_bus, self._core.table_bus
        self._streams = {
            "scans": self._core.scan_sequencer.scan,
            "hits": self._core.scanner.hits,
            "hits to project": self._core.scan_proposer.to_project,
            "keys": self._core.merger.merge.keys,
            "replies": self._core.selector.o,
        }
        self.rules = [
            *(
                f"the {block} drives the {bus.name} while another block does"
                for bus in self._buses
                for block in bus.detect_conflicts()
            ),
            *(f"the stream of {name} changed its payload while stalled" for name in self._streams),
        ]
        values = Out(data.ArrayLayout(signed(LANE_FIELD_BITS), shape.lanes))
        super().__init__(
            {
                "i": self._core.signature.members["i"],
                "o": self._core.signature.members["o"],
                **dict.fromkeys(("similarities", "noise", "activations"), values),
                **dict.fromkeys(("live", "active"), Out(shape.lanes)),
                **dict.fromkeys(("estimate_valid", "mean_valid", "weight_valid"), Out(1)),
                **dict.fromkeys(("mean", "weight"), Out(signed(LANE_FIELD_BITS))),
                **dict.fromkeys(("signature_valid", "collision_valid"), Out(1)),
                "signature_bits": Out(SIGNATURE_BITS),
                "collision": Out(range(SIGNATURE_BITS + 1)),
                "collision_key": Out(shape.key_bits),
                "busy": Out(1),
                "estimate": Out(shape.fold),
                "key": Out(shape.key_bits),
                "violations": Out(len(self.rules)),
                "coverage": Out(COVERAGE_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, core = Module(), self._core
        m.submodules.core = fragment = Fragment.get(core, platform)
        wiring.connect(m, wiring.flipped(self.i), core.i)
        wiring.connect(m, core.o, wiring.flipped(self.o))
        for lane, threshold in enumerate(core.scanner.threshold_units):
            m.d.comb += [
                self.similarities[lane].eq(self._shape.dim - 2 * threshold.distance),
                self.noise[lane].eq(threshold.noise),
                self.activations[lane].eq(threshold.activation),
                self.active[lane].eq(threshold.active),
            ]
        weight_update_unit = core.weight_updater.weight_update_unit
        result = weight_update_unit.result
        points = dict(self._list_coverage_points(fragment))
        self.points = list(points)
        assert len(points) <= COVERAGE_BITS
        m.d.comb += [
            self.busy.eq(core.busy),
            self.live.eq(core.scanner.live),
            self.estimate_valid.eq(core.vector_unit.signs.valid),
            self.estimate.eq(core.vector_unit.signs.bits),
            self.mean_valid.eq(core.vector_unit.mean_valid),
            self.mean.eq(core.vector_unit.mean),
            self.weight_valid.eq(core.weight_updater.result_accepted),
            self.key.eq(result.key),
            self.weight.eq(Mux(result.negative, -result.weight, result.weight)),
            self.coverage.eq(Cat(points.values())),
        ]
        if collision_proposer := core.collision_proposer:
            m.d.comb += [
                self.signature_valid.eq(
                    collision_proposer.signature_generator.codeword.factors.any()
                ),
                self.signature_bits.eq(collision_proposer.signature_generator.codeword.signature),
                self.collision_valid.eq(
                    collision_proposer.hash_table.found
                    & ~collision_proposer.control.merge.keys.valid
                ),
                self.collision.eq(collision_proposer.hash_table.mismatch_count),
                self.collision_key.eq(collision_proposer.hash_table.found_key),
            ]
        conflicts = [
            conflict for bus in self._buses for conflict in bus.detect_conflicts().values()
        ]
        m.d.comb += self.violations.eq(
            Cat(*conflicts, *(_detect_unstable_payload(m, s) for s in self._streams.values()))
        )
        return m

    def _list_coverage_points(self, fragment: Any) -> Iterator[tuple[str, Any]]:
        core = self._core
        yield from _list_fsm_states(fragment)
        weight_update_unit = core.weight_updater.weight_update_unit
        yield "table full", core.table.view.count == self._shape.table
        yield "weight saturated", weight_update_unit.valid & weight_update_unit.result.weight.all()
        yield "growth blocked", weight_update_unit.growth_blocked
        yield "projection saturated", core.projector.saturated
        if core.collision_proposer:
            yield "collision stalled", core.collision_proposer.control.merge.keys.valid
            if core.collision_proposer.occupancy_bitmap:
                yield "bitmap queue full", core.collision_proposer.occupancy_bitmap.full


def _list_fsm_states(fragment: Any) -> Iterator[tuple[str, Any]]:
    """Whether each state machine among a fragment's blocks, or theirs, is in each of its states."""
    for block, name, _ in fragment.subfragments:
        if machine := block.generated.get("fsm"):
            for state, code in machine.encoding.items():
                yield f"{name} {state}", machine.state == code
        yield from _list_fsm_states(block)


def _detect_unstable_payload(m: Module, port: Any) -> Any:
    """Whether a stream that was stalled a cycle ago has dropped `valid` or changed its payload."""
    stalled = delay_signal(m, port.valid & ~port.ready, 1, "stalled", strobe=True)
    payload = Value.cast(port.payload)
    return stalled & (~port.valid | (payload != add_register(m, payload, "previous_payload")))
