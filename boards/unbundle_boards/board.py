"""What a build needs to know about a board."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from amaranth.build import Platform

from unbundle.spec.errors import UnbundleError
from unbundle.spec.shape import MAX_TABLE, MAX_TEAM
from unbundle_boards.families import Family, detect_family
from unbundle_boards.families.ecp5 import Ecp5

MIN_BAUD = 184
BAUD_TOLERANCE = 0.02


class Limits(NamedTuple):
    """The maxima of `shape_for`, where the user gives no override."""

    rows: int = 4
    probes: int = 8
    fold: int = 256
    team: int = MAX_TEAM
    table: int = MAX_TABLE
    span: int = 0
    """For a single row, where that is more than the fold."""
    cores: int = 1
    """More than one helps only behind a link that is faster than a UART."""


@dataclass(frozen=True)
class Board:
    name: str
    platform: Callable[[], Platform]
    loader: str | None = None
    """openFPGALoader's name for the board."""
    clock_mhz: float | None = None
    """The target clock, if it differs from the family's."""
    reached_mhz: float | None = None
    """The clock that one full-size core reaches, if below the target. Estimates use it."""
    cluster_mhz: float | None = None
    """The same for several cores."""
    links: tuple[str, ...] = ("uart",)
    """The first is the default. `usb` needs an ECP5 with a resource named `ulpi`."""
    limits: Limits = field(default_factory=Limits)
    top_baud: int | None = None
    """The rate that the board's FTDI chip divides down from. Without it any rate is built."""

    @cached_property
    def family(self) -> Family:
        """For queries only: a platform can build only once, so each build creates its own."""
        return detect_family(self.platform())

    def choose_link(self, link: str | None) -> str:
        if link not in (None, *self.links):
            raise UnbundleError(f"{self.name} has no {link} link; use {' or '.join(self.links)}")
        link = link or self.links[0]
        if link == "usb" and not isinstance(self.family, Ecp5):
            raise UnbundleError(f"the usb link needs an ECP5, and {self.name} has none; use uart")
        return link

    def check_baud(self, baud: int) -> None:
        """Reject a rate that the FTDI chip lacks, since its driver would silently round it."""
        if not self.top_baud:
            return
        eighths = max(16, round(8 * self.top_baud / max(baud, MIN_BAUD)))
        rates = (self.top_baud / divisor for divisor in (1, 1.5, eighths / 8))
        nearest = min(rates, key=lambda rate: abs(rate - baud))
        if abs(nearest - baud) > BAUD_TOLERANCE * nearest:
            raise UnbundleError(
                f"the serial chip of {self.name} cannot run at {baud:,} baud; "
                f"the nearest is --baud {nearest:.0f}"
            )

    @property
    def target_mhz(self) -> float:
        oscillator_mhz = self.family.platform.default_clk_frequency / 1e6
        return self.clock_mhz or self.family.clock_mhz or oscillator_mhz

    def expected_mhz(self, cores: int) -> float:
        return (self.reached_mhz if cores == 1 else self.cluster_mhz) or self.target_mhz
