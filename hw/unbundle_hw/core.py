"""The decoder core: packets in, replies out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from amaranth import Cat, Const, Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.arrays import Books
from unbundle.spec.errors import UnbundleError
from unbundle.spec.packets import SETTINGS_WORDS, Words
from unbundle.spec.shape import Shape, get_factor_order
from unbundle_hw.bus import SharedBus
from unbundle_hw.collision.collision_proposer import CollisionProposer
from unbundle_hw.control.controller import Controller
from unbundle_hw.control.convergence_detector import ConvergenceDetector
from unbundle_hw.control.loader import Loader
from unbundle_hw.control.merger import Merger
from unbundle_hw.control.projector import Projector
from unbundle_hw.control.proposer_mux import ProposerMux
from unbundle_hw.control.sampler import Sampler
from unbundle_hw.control.scan_proposer import ScanProposer
from unbundle_hw.control.scan_sequencer import ScanSequencer
from unbundle_hw.control.selector import Selector
from unbundle_hw.control.table import Table
from unbundle_hw.control.weight_updater import WeightUpdater
from unbundle_hw.datapath.scanner import Scanner
from unbundle_hw.datapath.unbinder import Unbinder
from unbundle_hw.datapath.vector_unit import VectorUnit
from unbundle_hw.layouts import SETUP, make_statistics_signature
from unbundle_hw.pipeline import add_register, add_register_copy
from unbundle_hw.streams import FRAME_WORD


class Core(wiring.Component):
    """Decodes one query at a time, entirely on chip. `unbundle.spec.packets` defines the words.

    A setup packet must precede the first query, and follow each reset.

    Parameters:
        shape: The core's build parameters.
        arrays: A bipolar (M, D) codebook for each factor.
        setups: Every setup packet that the core will receive, if known. The core then omits the
            logic for other settings, and its trailers are zeros.

    Ports:
        i (in): Packet words.
        o (out): Reply words, with `last`.
        busy (out): High in the cycles that a reply counts: those of its query, without stalls on
            either stream.
        statistics (out): The progress of the search. It may be left unconnected.

    Latency: depends on the query. Each reply's trailer has its cycle count.
    Reference: `unbundle.model.reference.packets.compute_reply`.
    """

    def __init__(self, shape: Shape, arrays: Books, setups: Sequence[Words] = ()) -> None:
        array_shapes = [np.shape(array) for array in arrays]
        if array_shapes != [(size, shape.dim) for size in shape.sizes]:
            raise UnbundleError(
                f"codebook array shapes {array_shapes} do not match "
                f"shape.sizes {shape.sizes} at dim {shape.dim}"
            )
        books = [np.asarray(arrays[factor]) for factor in get_factor_order(shape.sizes)]
        self._shape, self._setups = shape, setups
        self.loader = Loader(shape)
        self.controller = Controller(shape)
        self.vector_unit = VectorUnit(shape, books)
        self.unbinder = Unbinder(shape)
        self.scanner = Scanner(shape, books)
        self.scan_proposer = ScanProposer(shape)
        self.sampler = Sampler(shape)
        self.scan_sequencer = ScanSequencer(shape)
        self.projector = Projector(shape)
        self.convergence_detector = ConvergenceDetector(shape)
        self.table = Table(shape)
        self.merger = Merger(shape)
        self.weight_updater = WeightUpdater(shape)
        self.selector = Selector(shape)
        self.collision_proposer = CollisionProposer(shape) if shape.buckets else None
        self._proposers: list[Any] = [self.scan_proposer, *filter(None, [self.collision_proposer])]
        self.proposer_mux = ProposerMux(shape, len(self._proposers))
        self._ops = {
            "loader": self.loader.op,
            "controller": self.controller.op,
            "sampler": self.sampler.op,
            "scan_sequencer": self.scan_sequencer.op,
            "scanner": self.scanner.op,
            "projector": self.projector.op,
            "weight_updater": self.weight_updater.op,
        }
        if self.collision_proposer:
            self._ops["collision_proposer"] = self.collision_proposer.op
        self.vector_bus = SharedBus(
            "vector unit", **{block: Cat(op.payload, op.valid) for block, op in self._ops.items()}
        )
        self.table_bus = SharedBus(
            "table",
            merger=self.merger.command,
            weight_updater=self.weight_updater.command,
            selector=self.selector.command,
        )
        super().__init__(
            {
                "i": In(stream.Signature(32)),
                "o": Out(stream.Signature(FRAME_WORD)),
                "busy": Out(1),
                "statistics": Out(make_statistics_signature(shape)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for name, block in vars(self).items():
            if isinstance(block, wiring.Component):
                m.submodules[name] = block
        wiring.connect(m, wiring.flipped(self.i), self.loader.i)
        wiring.connect(m, self.selector.o, wiring.flipped(self.o))
        setup = self._get_settings()
        self._connect_settings(m, setup)
        self._connect_controller(m)
        self._connect_proposers(m)
        self._connect_scans(m)
        self._connect_subsampling(m)
        self._connect_weight_updater(m, setup)
        self._connect_vector_unit(m)
        self._connect_table(m)
        self._connect_statistics(m)
        return m

    def _get_settings(self) -> Any:
        """The loader's settings, with constants for the bits in which all of `setups` agree."""
        if not self._setups:
            return self.loader.setup
        headers = np.array([setup[:SETTINGS_WORDS] for setup in self._setups], "<u4")
        columns = np.unpackbits(headers.view(np.uint8), axis=1, bitorder="little").T.tolist()
        pairs = zip(self.loader.setup.as_value(), columns, strict=False)
        return SETUP(
            Cat(bit if len(set(column)) > 1 else Const(column[0], 1) for bit, column in pairs)
        )

    def _connect_settings(self, m: Module, setup: Any) -> None:
        for block in (
            self.controller,
            self.proposer_mux,
            self.scanner,
            self.sampler,
            self.scan_sequencer,
            self.convergence_detector,
            self.merger,
            self.weight_updater,
        ):
            m.d.comb += block.setup.eq(setup)
        reseed = add_register(m, self.loader.call.done, "reseed")
        seeded: list[Any] = [self.vector_unit, self.scanner, self.collision_proposer]
        for block in filter(None, seeded):
            # The fixed top bit excludes the all-zero LFSR state.
            m.d.comb += [block.seed.eq(Cat(setup.seed, 1)), block.reseed.eq(reseed)]

    def _connect_controller(self, m: Module) -> None:
        controller, loader, selector = self.controller, self.loader, self.selector
        wiring.connect(m, controller.load, loader.call)
        wiring.connect(m, controller.propose, self.proposer_mux.call)
        wiring.connect(m, controller.update_weights, self.weight_updater.call)
        wiring.connect(m, controller.select, selector.call)
        m.d.comb += [
            loader.round_index.eq(controller.round_index),
            controller.round.eq(loader.round),
            controller.iteration_done.eq(self.convergence_detector.score_valid),
            controller.sending_trailer.eq(selector.sending_trailer),
            controller.busy.eq(self.busy),
            selector.keep.eq(loader.keep),
            selector.trailer.eq(0 if self._setups else controller.trailer),
            self.busy.eq(loader.busy | ~controller.load.run & (self.o.ready | ~self.o.valid)),
        ]

    def _connect_proposers(self, m: Module) -> None:
        mux, current = self.proposer_mux, self.loader.round
        for port, proposer in zip(mux.proposers, self._proposers, strict=True):
            wiring.connect(m, port, proposer.control)
        wiring.connect(m, mux.merge, self.merger.merge)
        if collisions := self.collision_proposer:
            m.d.comb += [
                mux.select.eq(current.collide),
                collisions.round.eq(current),
                collisions.mask.eq(self.vector_unit.mask),
                collisions.element.eq(self.vector_unit.elements[0]),
                self.vector_unit.shift.eq(collisions.shift),
            ]

    def _connect_scans(self, m: Module) -> None:
        proposer, sequencer, scanner = self.scan_proposer, self.scan_sequencer, self.scanner
        detector = self.convergence_detector
        wiring.connect(m, proposer.sample, self.sampler.call)
        wiring.connect(m, proposer.search, sequencer.call)
        wiring.connect(m, sequencer.scan, scanner.scan)
        wiring.connect(m, scanner.hits, proposer.hits)
        wiring.connect(m, proposer.to_project, self.projector.hits)
        wiring.connect(m, proposer.best, detector.best)
        wiring.connect(m, detector.lookup, self.projector.lookup)
        for block in self.sampler, sequencer, self.projector, detector:
            m.d.comb += block.last_member.eq(proposer.last_member)
        m.d.comb += [
            self.sampler.negate.eq(self.loader.round.negate),
            self.unbinder.fetch.eq(sequencer.fetch),
            scanner.write.eq(self.unbinder.write),
            scanner.probe_loaded.eq(sequencer.probe_loaded),
            scanner.threshold.eq(self.controller.threshold),
            sequencer.retired.eq(proposer.retired),
            sequencer.decision_valid.eq(detector.decision_valid),
            sequencer.converged.eq(detector.converged),
            detector.enable.eq(proposer.search.run),
            detector.stop.eq(self.controller.stop),
        ]

    def _connect_subsampling(self, m: Module) -> None:
        for name in ("scan_sequencer", "unbinder", "scanner") if self._shape.span else ():
            subsample = add_register_copy(m, self.loader.round.subsample, f"{name}_subsample")
            m.d.comb += getattr(self, name).subsample.eq(subsample)
        m.d.comb += [
            self.scanner.gathering.eq(self.scan_sequencer.fetch.gather),
            self.scanner.sketching.eq(self.unbinder.sketching),
            self.unbinder.magnitudes.eq(self.vector_unit.elements),
            self.unbinder.magnitudes_valid.eq(self.vector_unit.magnitudes_valid),
        ]

    def _connect_weight_updater(self, m: Module, setup: Any) -> None:
        updater, controller, current = self.weight_updater, self.controller, self.loader.round
        unit_weights, support_unchanged = setup.unit, updater.support_unchanged
        if self.collision_proposer:
            # A collision round of `refine` has free weights, and a preliminary one never converges.
            unit_weights = add_register(m, setup.unit & (setup.mixed | ~current.collide), "unit")
            support_unchanged &= ~current.preliminary
        m.d.comb += [
            updater.unit_weights.eq(unit_weights),
            updater.new_query.eq(controller.load.run),
            updater.pass_kind.eq(controller.pass_kind),
            updater.shrinkage.eq(controller.shrinkage),
            updater.gain.eq(current.gain),
            controller.support_unchanged.eq(support_unchanged),
        ]

    def _connect_vector_unit(self, m: Module) -> None:
        vector_unit = self.vector_unit
        m.d.comb += Cat(vector_unit.op.payload, vector_unit.op.valid).eq(self.vector_bus.value)
        m.d.comb += [op.last_chunk.eq(vector_unit.op.last_chunk) for op in self._ops.values()]
        for block in self.controller, self.convergence_detector, self.weight_updater:
            m.d.comb += [
                block.mean.eq(vector_unit.mean),
                block.mean_valid.eq(vector_unit.mean_valid),
            ]
        m.d.comb += [
            vector_unit.plane.eq(self.loader.plane),
            self.unbinder.signs.eq(vector_unit.signs),
            self.unbinder.mask.eq(vector_unit.mask),
            self.scanner.mask.eq(vector_unit.mask),
            self.scanner.access.eq(vector_unit.access),
        ]

    def _connect_table(self, m: Module) -> None:
        m.d.comb += self.table.command.eq(self.table_bus.value)
        for block in self.merger, self.weight_updater, self.selector:
            m.d.comb += block.table.eq(self.table.view)

    def _connect_statistics(self, m: Module) -> None:
        statistics = self.statistics
        m.d.comb += [
            statistics.mean.eq(self.vector_unit.mean),
            statistics.mean_valid.eq(self.vector_unit.mean_valid),
            statistics.delta.eq(self.weight_updater.delta),
            statistics.delta_valid.eq(self.weight_updater.delta_valid),
            statistics.candidate_count.eq(self.table.view.count),
            statistics.proposing.eq(self.controller.propose.run),
            statistics.sending_trailer.eq(self.selector.sending_trailer),
        ]
