"""The stand-alone core: samples in, validated terms out."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.arrays import Books
from unbundle.spec.standalone import FrameStatus, Program
from unbundle_hw.core import Core
from unbundle_hw.pipeline import add_local_reset
from unbundle_hw.standalone.input_buffer import InputBuffer
from unbundle_hw.standalone.packet_generator import PacketGenerator
from unbundle_hw.standalone.reply_parser import ReplyParser
from unbundle_hw.standalone.reply_serializer import ReplySerializer
from unbundle_hw.standalone.result_buffer import ResultBuffer
from unbundle_hw.standalone.sample_unpacker import SampleUnpacker
from unbundle_hw.standalone.statistics_monitor import StatisticsMonitor
from unbundle_hw.standalone.threshold_generator import ThresholdGenerator
from unbundle_hw.standalone.validator import Validator
from unbundle_hw.streams import SkidBuffer, make_framed_layout


class StandaloneCore(wiring.Component):
    """The packet core, with scaling, retries and validation on chip.

    `unbundle.Standalone.component` builds one, and docs/standalone.md defines the beats.

    Parameters:
        program: The stand-alone core's build parameters.
        arrays: A bipolar (M, D) codebook for each factor.

    Ports:
        i (in): Frames of samples, with `last`.
        o (out): Replies, with `last`.

    Latency: at most `program.max_cycles` from a frame's last beat to its reply's.
    Reference: `unbundle.standalone.reference.scale_frame`, the packet core's search, and
        `unbundle.standalone.reference.validate_attempt`.
    """

    def __init__(self, program: Program, arrays: Books) -> None:
        self._program = program
        self.sample_unpacker = SampleUnpacker(program)
        self.input_buffer = InputBuffer(program)
        self.packet_generator = PacketGenerator(program)
        # The smallest chips have no space for logic that no attempt uses.
        setups = [each.setup for each in program.attempts] if program.shape.rows == 1 else []
        self.core = Core(program.shape, arrays, setups)
        self.statistics_monitor = StatisticsMonitor(program.shape)
        self.reply_parser = ReplyParser(program)
        self.result_buffer = ResultBuffer(program)
        self.threshold_generator = ThresholdGenerator(program)
        self.validator = Validator(program)
        self.reply_serializer = ReplySerializer(program)
        super().__init__(
            {
                "i": In(stream.Signature(make_framed_layout(program.frame_bits))),
                "o": Out(stream.Signature(make_framed_layout(program.reply_bits))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        abort = Signal()
        for name in (
            "sample_unpacker",
            "input_buffer",
            "result_buffer",
            "threshold_generator",
            "reply_serializer",
        ):
            m.submodules[name] = getattr(self, name)
        for name in "packet_generator", "core", "statistics_monitor", "reply_parser", "validator":
            m.submodules[name] = add_local_reset(m, getattr(self, name), abort)
        for name, source, sink in (
            ("frames", wiring.flipped(self.i), self.sample_unpacker.i),
            ("samples", self.sample_unpacker.o, self.input_buffer.i),
            ("replies", self.reply_serializer.o, wiring.flipped(self.o)),
        ):
            m.submodules[name] = buffer = SkidBuffer(source.payload.shape())
            wiring.connect(m, source, buffer.i)
            wiring.connect(m, buffer.o, sink)
        self._connect_search(m)
        self._connect_validation(m)
        self._run_attempts(m, abort)
        return m

    def _connect_search(self, m: Module) -> None:
        generator, core, parser = self.packet_generator, self.core, self.reply_parser
        wiring.connect(m, generator.o, core.i)
        wiring.connect(m, core.statistics, self.statistics_monitor.statistics)
        m.d.comb += [
            generator.frame.eq(self.input_buffer.o.payload),
            generator.word.eq(self.input_buffer.word),
            self.input_buffer.address.eq(generator.address),
            self.input_buffer.reading.eq(generator.reading),
            self.statistics_monitor.start.eq(generator.start),
            parser.start.eq(generator.start),
            parser.i.payload.eq(core.o.payload),
            parser.i.valid.eq(core.o.valid),
            parser.sending_trailer.eq(core.statistics.sending_trailer),
            core.o.ready.eq(1),
        ]

    def _connect_validation(self, m: Module) -> None:
        reply_parser, threshold_generator = self.reply_parser, self.threshold_generator
        validator, reply_serializer = self.validator, self.reply_serializer
        exponent = self.input_buffer.o.payload.scale.exponent
        wiring.connect(m, reply_parser.o, self.result_buffer.i)
        m.d.comb += [
            self.result_buffer.write_index.eq(reply_parser.stored_count),
            self.result_buffer.advance.eq(~reply_serializer.call.run | reply_serializer.o.ready),
            threshold_generator.summary.eq(self.statistics_monitor.summary),
            threshold_generator.negligible_count.eq(reply_parser.negligible_count),
            threshold_generator.max_weight.eq(reply_parser.max_weight),
            threshold_generator.exponent.eq(exponent),
            validator.start.eq(reply_parser.done),
            validator.attempt.eq(self.packet_generator.attempt),
            validator.thresholds.eq(threshold_generator.thresholds),
            validator.view.eq(self.result_buffer.view),
            reply_serializer.exponent.eq(exponent),
            reply_serializer.view.eq(self.result_buffer.view),
            self.input_buffer.o.ready.eq(reply_serializer.call.done),
        ]

    def _run_attempts(self, m: Module, abort: Signal) -> None:
        """Attempts alternate between the result banks, so a result survives an aborted attempt."""
        program, validator, result_buffer = self._program, self.validator, self.result_buffer
        frame, attempt = self.input_buffer.o, self.packet_generator.attempt
        result, cycles = self.reply_serializer.result, program.search_cycles
        cycles_left = Signal(range(cycles), reset_less=True)
        timeout = Signal(reset_less=True)
        m.d.sync += [cycles_left.eq(cycles_left - 1), timeout.eq(cycles_left == 1)]
        replying = self.reply_serializer.call.run
        m.d.comb += [
            result_buffer.read_bank.eq(result_buffer.write_bank ^ replying),
            result_buffer.count.eq(
                Mux(replying, result.stored_count, self.reply_parser.stored_count)
            ),
        ]

        with m.FSM():
            with m.State("IDLE"):
                wrong_length = frame.payload.wrong_length
                uniform_parity = frame.payload.scale.uniform_parity
                status = Mux(
                    wrong_length, FrameStatus.WRONG_LENGTH.value, FrameStatus.UNRELIABLE.value
                )
                m.d.sync += [result.stored_count.eq(0), result.status.eq(status)]
                m.d.sync += [cycles_left.eq(cycles - 1), timeout.eq(cycles == 1)]
                m.d.sync += attempt.eq(Mux(uniform_parity, len(program.attempts) - 1, 0))
                with m.If(frame.valid & wrong_length):
                    m.next = "REWIND"
                with m.Elif(frame.valid):
                    m.next = "START"

            with m.State("START"):
                m.d.comb += [self.packet_generator.start.eq(1), abort.eq(timeout)]
                m.next = "ATTEMPT"
                with m.If(timeout):
                    m.next = "REWIND"

            with m.State("ATTEMPT"):
                m.d.comb += [result_buffer.rewind.eq(validator.rewind), abort.eq(timeout)]
                with m.If(validator.done):
                    m.d.sync += [
                        result.stored_count.eq(self.reply_parser.stored_count),
                        result.keep_threshold.eq(validator.keep_threshold),
                        result.status.eq(validator.status),
                        result_buffer.write_bank.eq(~result_buffer.write_bank),
                        attempt.eq(validator.next_attempt),
                    ]
                    m.next = "START"
                with m.If(timeout | validator.done & validator.final):
                    m.next = "REWIND"

            with m.State("REWIND"):
                m.d.comb += result_buffer.rewind.eq(1)
                m.next = "REPLY"

            with m.State("REPLY"):
                m.d.comb += replying.eq(1)
                with m.If(self.reply_serializer.call.done):
                    m.next = "IDLE"
