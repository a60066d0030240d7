"""The sampled coordinates and hash key bits of a trial."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.collisions import DITHER_BITS, GREEDY_DITHER_BASE, SIGNATURE_BITS
from unbundle.spec.lfsr import SEED_TAP, STATE_BITS
from unbundle.spec.shape import Shape, count_index_bits
from unbundle.spec.timing import COORDINATE_SAMPLER_LATENCY, SIGN_LATENCY
from unbundle_hw import layouts
from unbundle_hw.datapath.lfsr import Lfsr
from unbundle_hw.pipeline import add_counter, add_delay_line, add_register, add_wire, delay_signal

COLUMN_BITS = count_index_bits(SIGNATURE_BITS)
# Pipeline stages, from the element counter. The element's operation is issued at stage 1.
ELEMENT_STAGE = 1 + SIGN_LATENCY
SELECT_STAGE = ELEMENT_STAGE + 2
SCORE_STAGE = SELECT_STAGE + 2
COMPARE_STAGE = SCORE_STAGE + 1


def make_coordinates_layout(shape: Shape) -> data.StructLayout:
    """One trial's coordinates. Only the first `setup.hash_bits` of `hash_columns` are used."""
    return data.StructLayout(
        {
            "rows": data.ArrayLayout(count_index_bits(shape.column_height), SIGNATURE_BITS),
            "signature": SIGNATURE_BITS,  # the residual's
            "is_hash_bit": SIGNATURE_BITS,
            "hash_columns": data.ArrayLayout(COLUMN_BITS, shape.max_hash_bits),
            "bucket": shape.max_hash_bits,  # the residual's
        }
    )


def make_column_best_layout(shape: Shape) -> data.StructLayout:
    """The highest-scoring element of a column so far."""
    score = shape.residual_bits - 1 + GREEDY_DITHER_BASE.bit_length()
    return data.StructLayout(
        {"score": score, "row": count_index_bits(shape.column_height), "negative": 1}
    )


class CoordinateSampler(wiring.Component):
    """Samples the element of highest dithered magnitude in each column of the residual.

    The columns form `setup.hash_bits` runs, and the best of each run is a hash key bit.

    Parameters:
        shape: The core's build parameters.

    Ports:
        call (in): Starts the block, and reports its last cycle.
        setup (in): The settings of the last setup packet.
        negate (in): Search for terms of negative weight.
        seed (in): The LFSR state for a new query.
        reseed (in): Loads `seed`.
        op (out): Empty operations, which advance the vector unit to the next chunk.
        element (in): The first element of the vector unit's current chunk.
        shift (out): Shifts the next element of that chunk into `element`.
        coordinates (out): The result, valid from the cycle after `call.done`.

    Latency: one element per cycle, then `COORDINATE_SAMPLER_LATENCY` to `call.done`.
    Reference: `unbundle.model.reference.collision.sample_coordinates`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "call": In(layouts.CALL),
                "setup": In(layouts.SETUP),
                "negate": In(1),
                "seed": In(STATE_BITS),
                "reseed": In(1),
                "op": Out(layouts.make_operation_signature(shape)),
                "element": In(signed(shape.residual_bits)),
                "shift": Out(1),
                "coordinates": Out(make_coordinates_layout(shape)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, shape = Module(), self._shape
        counting = Signal()
        column, last_column = add_counter(m, SIGNATURE_BITS, counting, "column")
        row, last_row = add_counter(m, shape.column_height, counting & last_column, "row")
        element = add_wire(m, Cat(column, row, Const(0, count_index_bits(shape.fold))), "element")
        lane = element[: count_index_bits(shape.fold)]
        in_range = add_wire(m, counting & (element < shape.dim), "in_range")
        m.d.sync += self.op.valid.eq(in_range & (lane.all() | (element == shape.dim - 1)))

        m.d.comb += self.shift.eq(
            delay_signal(m, in_range & lane.any(), ELEMENT_STAGE - 2, "shift", strobe=True)
        )
        value = delay_signal(m, self.element, SELECT_STAGE - ELEMENT_STAGE, "value")
        in_range = delay_signal(m, in_range, SELECT_STAGE, "in_range")
        magnitude = add_register(
            m, Mux(in_range, Mux(value[-1], ~value, value)[:-1], 0), "magnitude"
        )
        counted = add_delay_line(m, counting, COMPARE_STAGE, "counted", strobe=True)
        dither = self._generate_dither(m, counted[SELECT_STAGE])
        columns = add_delay_line(m, column, COMPARE_STAGE, "column")
        rows = add_delay_line(m, row, SCORE_STAGE, "row")
        current = Signal(make_column_best_layout(shape))
        m.d.comb += [
            current.score.eq(add_register(m, magnitude * dither, "score")),
            current.row.eq(rows[SCORE_STAGE]),
            current.negative.eq(
                delay_signal(m, in_range & (value[-1] ^ self.negate), 2, "negative")
            ),
        ]

        m.submodules.column_best = column_best = memory.Memory(
            shape=make_column_best_layout(shape), depth=SIGNATURE_BITS, init=[]
        )
        write, read = column_best.write_port(), column_best.read_port()
        previous_best = add_register(m, read.data, "previous_best")
        best = Signal(make_column_best_layout(shape), reset_less=True)
        m.d.sync += best.eq(
            Mux((current.row == 0) | (current.score > previous_best.score), current, previous_best)
        )
        m.d.comb += [
            read.addr.eq(columns[SCORE_STAGE - 2]),
            write.addr.eq(columns[COMPARE_STAGE]),
            write.data.eq(best),
            write.en.eq(counted[COMPARE_STAGE]),
        ]
        final = delay_signal(m, counting & last_row, COMPARE_STAGE, "final", strobe=True)
        self._store_coordinates(m, final, best, columns[COMPARE_STAGE])

        last = counting & last_column & last_row
        m.d.comb += self.call.done.eq(
            delay_signal(m, last, COORDINATE_SAMPLER_LATENCY, "last", strobe=True)
        )
        with m.FSM():
            with m.State("IDLE"), m.If(self.call.run):
                m.next = "COUNT"
            with m.State("COUNT"):
                m.d.comb += counting.eq(1)
                with m.If(last):
                    m.next = "DRAIN"
            with m.State("DRAIN"), m.If(self.call.done):
                m.next = "IDLE"
        return m

    def _generate_dither(self, m: Module, selected: Any) -> Any:
        """The dither of the element that was `selected` in the previous cycle."""
        m.submodules.seeds = seeds = Lfsr(SEED_TAP, STATE_BITS)
        greedy = Signal(reset_less=True)
        phase = Signal(STATE_BITS, reset_less=True)
        m.d.comb += [
            seeds.seed.eq(self.seed),
            seeds.load.eq(self.reseed),
            seeds.advance.eq(self.call.done),
        ]
        m.d.sync += [
            greedy.eq(self.reseed | greedy ^ self.call.done),
            phase.eq(Mux(selected, phase + seeds.bits, 0)),
        ]
        return phase[-DITHER_BITS:] | Mux(greedy, GREEDY_DITHER_BASE, 0)

    def _store_coordinates(self, m: Module, final: Any, best: Any, column: Any) -> None:
        """Shift in each column's best element during the last row, and each run's best after it."""
        stored = Signal.like(self.coordinates, reset_less=True)
        m.d.comb += self.coordinates.eq(stored)
        # A run ends where `hash_bits`, added once per column, passes a multiple of
        # `SIGNATURE_BITS`.
        progress = Signal(COLUMN_BITS + 1)
        run_best = Signal.like(best, reset_less=True)
        run_best_column = Signal.like(column, reset_less=True)
        m.d.sync += progress.eq(Mux(final, progress[:-1] + self.setup.hash_bits, 0))
        with m.If(final):
            m.d.sync += [
                stored.rows.eq(Cat(stored.rows[1:], best.row)),
                stored.signature.eq(Cat(stored.signature[1:], best.negative)),
            ]
            with m.If((progress == 0) | progress[-1] | (best.score > run_best.score)):
                m.d.sync += [run_best.eq(best), run_best_column.eq(column)]
        with m.If(final & (progress == 0)):
            m.d.sync += stored.is_hash_bit.eq(0)
        with m.If(progress[-1]):
            m.d.sync += [
                stored.hash_columns.eq(Cat(run_best_column, stored.hash_columns)),
                stored.bucket.eq(Cat(run_best.negative, stored.bucket)),
                stored.is_hash_bit.eq(stored.is_hash_bit | 1 << run_best_column),
            ]
