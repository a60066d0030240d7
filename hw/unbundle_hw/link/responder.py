"""Arbitrates between the frames for the host, and outputs their words."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from unbundle.spec.frames import NUMBER_BITS, STATUS_BODY, FrameType, LinkStatus
from unbundle_hw.streams import FRAME_WORD, Stage

_FIELD_BITS = {"?": 8, "B": 8, "H": 16}
STATUS = StructLayout(
    {
        name: _FIELD_BITS[code]
        for name, code in zip(LinkStatus._fields, STATUS_BODY.format[1:], strict=True)
    }
)


class Responder(wiring.Component):
    """Sends the identity and the status on request, and each reply of the core.

    Frames never interleave, so a reply must not stall for long once it has started.

    Parameters:
        identity: The words of the IDENTITY frame's body.

    Ports:
        request_identity, request_status (in): Strobes that request a frame.
        status (in): The body of a STATUS frame.
        number (in): The number for the next header.
        reply_started (out): Pulses after a reply's header has used `number`.
        replies (in): The core's reply words, with `last`.
        o (out): Header and body words, with `last`.

    Latency: 2 cycles from a reply's first word to its header, then one word per 2 cycles.
    Reference: none; docs/protocol.md specifies it.
    """

    def __init__(self, identity: Sequence[int]) -> None:
        self._identity = identity
        super().__init__(
            {
                "request_identity": In(1),
                "request_status": In(1),
                "status": In(STATUS),
                "number": In(NUMBER_BITS),
                "reply_started": Out(1),
                "replies": In(stream.Signature(FRAME_WORD)),
                "o": Out(stream.Signature(FRAME_WORD)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.stage = stage = Stage(FRAME_WORD)
        wiring.connect(m, stage.o, wiring.flipped(self.o))
        word, accepted = stage.i.payload, stage.i.ready

        identity_pending = Signal()
        status_pending = Signal()
        kind = Signal(8)
        m.submodules.rom = rom = Memory(shape=32, depth=len(self._identity), init=self._identity)
        identity = rom.read_port(domain="comb")
        index = identity.addr
        m.d.sync += self.reply_started.eq(0)

        def send_word(value: Value, last: Value | bool, next_state: str) -> None:
            m.d.comb += [word.data.eq(value), word.last.eq(last), stage.i.valid.eq(1)]
            with m.If(accepted):
                m.next = next_state

        with m.FSM():
            with m.State("idle"):
                m.d.sync += index.eq(0)
                with m.If(identity_pending):
                    m.d.sync += [kind.eq(FrameType.IDENTITY), identity_pending.eq(0)]
                with m.Elif(status_pending):
                    m.d.sync += [kind.eq(FrameType.STATUS), status_pending.eq(0)]
                with m.Else():
                    m.d.sync += kind.eq(FrameType.REPLY)
                with m.If(identity_pending | status_pending | self.replies.valid):
                    m.next = "header"
            with m.State("header"):
                send_word(Cat(kind, self.number), False, next_state="reply")
                with m.If(accepted & (kind == FrameType.IDENTITY)):
                    m.next = "identity"
                with m.Elif(accepted & (kind == FrameType.STATUS)):
                    m.next = "flags"
                with m.Elif(accepted):
                    m.d.sync += self.reply_started.eq(1)
            with m.State("identity"):
                last = index == len(self._identity) - 1
                send_word(identity.data, last, next_state="idle")
                with m.If(accepted & ~last):
                    m.d.sync += index.eq(index + 1)
                    m.next = "identity"
            with m.State("flags"):
                send_word(self.status.as_value()[:32], False, next_state="positions")
            with m.State("positions"):
                send_word(self.status.as_value()[32:], True, next_state="idle")
            with m.State("reply"):
                m.d.comb += [
                    word.eq(self.replies.payload),
                    stage.i.valid.eq(self.replies.valid),
                    self.replies.ready.eq(accepted),
                ]
                with m.If(accepted & self.replies.valid & self.replies.payload.last):
                    m.next = "idle"

        with m.If(self.request_identity):
            m.d.sync += identity_pending.eq(1)
        with m.If(self.request_status):
            m.d.sync += status_pending.eq(1)
        return m
