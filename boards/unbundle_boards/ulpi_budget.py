"""Whether a routed design meets the PHY's timing, which nextpnr cannot be told. All in ns."""

from unbundle.spec.errors import UnbundleError
from unbundle_hw.link.usb import USB_HZ

PERIOD = 1e9 / USB_HZ
# The USB3300, with the traces and the clock's uncertainty, as Intel's AN 702 gives them.
PHY_SETUP, PHY_EARLIEST, PHY_LATEST = 5.0, 2.0, 5.0
TRACE, UNCERTAINTY = 0.1, 0.3
# An ECP5 of the slowest grade, by Project Trellis's cells.json. nextpnr leaves the pads out.
PAD_IN, PAD_IN_SPREAD, PAD_OUT, PAD_RELEASE, PAD_REGISTER = 1.14, 0.15, 2.68, 3.03, 1.2
# Allowances. nextpnr counts nothing for the clock tree, so inputs are checked with none, and
# outputs with this much.
CLOCK_TREE = 4.0
MIN_CLOCK_HIGH = 0.45 * PERIOD


def compute_ulpi_slack(delays: dict[tuple[str, str], float]) -> dict[str, float]:
    """The slack of the inputs, the outputs and the bus turnaround, from `link_pin_delays`."""
    if not {("pin", "negedge"), ("pin", "pin")} <= set(delays):
        raise UnbundleError(
            "nextpnr did not time the ULPI pins; use the nextpnr that unbundle installs"
        )
    arrival = PHY_LATEST + TRACE + UNCERTAINTY
    # A register in a pad has no path in the report.
    driven = TRACE + PAD_IN + CLOCK_TREE + max(PAD_REGISTER, delays.get(("posedge", "pin"), 0))
    released = arrival + PAD_IN + delays["pin", "pin"] + PAD_RELEASE + TRACE
    slack = {
        "in": MIN_CLOCK_HIGH - arrival - PAD_IN_SPREAD - delays["pin", "negedge"],
        "out": PERIOD - UNCERTAINTY - PHY_SETUP - driven - PAD_OUT - TRACE,
        "turnaround": PERIOD + PHY_EARLIEST - released,
    }
    return {name: round(margin, 2) for name, margin in slack.items()}
