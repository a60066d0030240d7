"""Executes the host's frames."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.frames import ATTEMPT_BITS, NUMBER_BITS, POSITION_BITS, FrameType
from unbundle_hw.link.framing import HEADER
from unbundle_hw.link.responder import STATUS
from unbundle_hw.pipeline import delay_signal


class CommandHandler(wiring.Component):
    """Executes OPEN and DATA frames, and keeps the link status.

    Ports:
        header (in): The frame's header.
        frame_valid, frame_error (in): The result of the deframer's checks.
        accepted, consumed (in): The receive buffer's positions.
        reply_started (in): Increments `number`.
        opening (out): A valid OPEN frame.
        commit (out): A valid DATA frame that starts at `accepted`, in an open session.
        request_status (out): Any valid DATA frame.
        status (out): The body of a STATUS frame.
        number (out): The number of the next reply, which OPEN sets.

    Latency: 0 cycles from `frame_valid` to `opening`, and 1 to `commit` and `request_status`.
    Reference: none; docs/protocol.md specifies it.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "header": In(HEADER),
                "frame_valid": In(1),
                "frame_error": In(1),
                "accepted": In(POSITION_BITS),
                "consumed": In(POSITION_BITS),
                "reply_started": In(1),
                "opening": Out(1),
                "commit": Out(1),
                "request_status": Out(1),
                "status": Out(STATUS),
                "number": Out(NUMBER_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        position = self.header.number[:POSITION_BITS]
        # The header is complete a word before `frame_valid`, so these are ready in time.
        is_open = Signal()
        is_data = Signal()
        in_order = Signal()
        ahead = Signal()
        m.d.sync += [
            is_open.eq(self.header.type == FrameType.OPEN),
            is_data.eq(self.header.type == FrameType.DATA),
            in_order.eq(position == self.accepted),
            ahead.eq((self.accepted - position)[POSITION_BITS - 1]),
        ]

        opened = Signal()
        gap = Signal()
        attempt = Signal(ATTEMPT_BITS)
        dropped = Signal.like(self.status.dropped)
        m.d.comb += self.opening.eq(self.frame_valid & is_open)
        m.d.sync += [
            self.request_status.eq(self.frame_valid & is_data),
            self.commit.eq(self.frame_valid & is_data & in_order & opened),
        ]
        with m.If(delay_signal(m, self.opening, 1, "opening", strobe=True)):
            m.d.sync += [opened.eq(1), self.number.eq(self.header.number)]
        with m.Elif(self.reply_started):
            m.d.sync += self.number.eq(self.number + 1)
        with m.If(self.frame_valid & is_data):
            m.d.sync += [gap.eq(ahead), attempt.eq(self.header.number[POSITION_BITS:])]
        with m.If(self.frame_error):
            m.d.sync += dropped.eq(dropped + 1)

        m.d.comb += [
            self.status.opened.eq(opened),
            self.status.gap.eq(gap),
            self.status.attempt.eq(attempt),
            self.status.dropped.eq(dropped),
            self.status.accepted.eq(self.accepted),
            self.status.consumed.eq(self.consumed),
        ]
        return m
