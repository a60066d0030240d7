"""The board's end of the protocol, around any component with the core's ports."""

from typing import Any

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.frames import Identity
from unbundle_hw.link.buffer import ReceiveBuffer
from unbundle_hw.link.command_handler import CommandHandler
from unbundle_hw.link.framing import Deframer, Framer
from unbundle_hw.link.responder import Responder
from unbundle_hw.pipeline import add_local_reset, delay_signal
from unbundle_hw.streams import FRAME_BYTE, FRAME_WORD, Queue, Stage


class Endpoint(wiring.Component):
    """Connects a core to the link protocol. An OPEN frame resets the core.

    Parameters:
        core: A component with the streams `i` and `o` of `Core`.
        identity: The body of the IDENTITY frame.
        queue_words: If nonzero, the depth of a FIFO on each side of the core, which decouples it
            from the link.

    Ports:
        rx (in): Encoded frames from the host. It is always ready.
        tx (out): Encoded frames to the host, with `last` on each delimiter.

    Latency: a frame is forwarded after its CRC has passed. The link moves a word in 5 to 8 cycles.
    Reference: none; docs/protocol.md specifies it.
    """

    def __init__(self, core: wiring.Component, identity: Identity, queue_words: int = 0) -> None:
        self.core, self.identity, self._queue_words = core, identity, queue_words
        super().__init__({"rx": In(stream.Signature(8)), "tx": Out(stream.Signature(FRAME_BYTE))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.deframer = deframer = Deframer()
        m.submodules.command_handler = command_handler = CommandHandler()
        m.submodules.output = output = Stage(8)

        def add_session_block(name: str, block: Any) -> Any:
            m.submodules[name] = add_local_reset(m, block, command_handler.opening)
            return block

        buffer = add_session_block("buffer", ReceiveBuffer(self.identity.buffer_bytes))
        core = add_session_block("core", self.core)
        responder = add_session_block("responder", Responder(self.identity.to_words()))
        framer = add_session_block("framer", Framer())

        wiring.connect(m, wiring.flipped(self.rx), deframer.i)
        wiring.connect(m, deframer.body, buffer.i)
        for name, shape, source, sink in (
            ("requests", 32, buffer.o, core.i),
            ("replies", FRAME_WORD, core.o, responder.replies),
        ):
            if self._queue_words:
                queue = add_session_block(name, Queue(shape, self._queue_words))
                wiring.connect(m, source, queue.i)
                source = queue.o
            wiring.connect(m, source, sink)
        wiring.connect(m, responder.o, framer.i)
        wiring.connect(m, framer.o, output.i)
        m.d.comb += [
            self.tx.payload.data.eq(output.o.payload),
            self.tx.payload.last.eq(output.o.payload == 0),
            self.tx.valid.eq(output.o.valid),
            output.o.ready.eq(self.tx.ready),
        ]

        opened = delay_signal(m, command_handler.opening, 2, "opened", strobe=True)
        m.d.comb += [
            command_handler.header.eq(deframer.header),
            command_handler.frame_valid.eq(deframer.frame_valid),
            command_handler.frame_error.eq(deframer.frame_error),
            command_handler.accepted.eq(buffer.accepted),
            command_handler.consumed.eq(buffer.consumed),
            command_handler.reply_started.eq(responder.reply_started),
            buffer.load.eq(opened),
            buffer.origin.eq(command_handler.number),
            buffer.start.eq(deframer.start),
            buffer.commit.eq(command_handler.commit),
            responder.request_identity.eq(opened),
            responder.request_status.eq(command_handler.request_status),
            responder.status.eq(command_handler.status),
            responder.number.eq(command_handler.number),
        ]
        return m
