import sys

import pytest

from unbundle import UnbundleError
from unbundle_boards.router_watchdog import RouterWatchdog
from unbundle_hw.tools import Tool

LINES = {
    "router1": "Info:      31000 |     3389      27610 |  108   892 | {:9}|       0.92      31.14|",
    "router2": "Info:     iter=9 wires=1010113 overused=5052 overuse={} archfail=NA",
}


def run_watchdog(line, remaining_work):
    """Placement takes ten minutes, and then a line comes each minute."""
    minutes = iter([0, *range(10, 1000)])
    watchdog = RouterWatchdog(clock=lambda: 60 * next(minutes))
    watchdog.check_line("Info: Routing..")
    for remaining in remaining_work:
        watchdog.check_line(line.format(remaining))


@pytest.mark.parametrize("line", LINES.values(), ids=LINES)
def test_the_stall_timeout_is_the_run_time_at_the_last_progress(line):
    falling, stalled = [80_000, 40_000, 9000], [8900, 9500] * 6
    run_watchdog(line, falling + stalled + [7000] + stalled * 2)
    with pytest.raises(UnbundleError, match="stalled"):
        run_watchdog(line, [*falling, *stalled, 8000])


def test_a_callback_that_raises_kills_the_program(monkeypatch):
    def raise_error(line):
        raise UnbundleError(line.strip())

    monkeypatch.setenv("ENDLESS", sys.executable)
    with pytest.raises(UnbundleError, match="stuck"):
        Tool("endless", "ENDLESS", "", "").run(
            "-uc", "print('stuck')\nwhile 1: pass", on_line=raise_error
        )
