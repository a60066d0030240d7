"""The tiers of the suite, and where it keeps its caches."""

import os
import signal
from pathlib import Path

TESTS = Path(__file__).parent
NEEDS_TORCH = TESTS / "pytorch"
SLOW = {
    TESTS / name
    for name in (
        "boards",
        "sim",
        "hw/test_core.py",
        "hw/test_formal.py",
        "hw/test_link.py",
        "hw/test_standalone.py",
        "hw/test_mutations.py",
    )
}
"""What `--quick` leaves out, along with the cases that run on the `sim` device."""

# In the checkout and not a temporary directory, so that a second run need not compile again.
CACHE = TESTS.parent / ".test_cache"
for variable in "UNBUNDLE_CACHE", "YOWASP_CACHE_DIR", "MPLCONFIGDIR", "HF_HOME":
    os.environ[variable] = str(CACHE / variable.lower())
# Numba then keeps its code beside the sources.
os.environ.pop("NUMBA_CACHE_DIR", None)
# Its cache key omits this option, so checked and unchecked code must not share a directory.
if os.environ.get("NUMBA_BOUNDSCHECK") == "1":
    os.environ["NUMBA_CACHE_DIR"] = str(CACHE / "numba_bounds_checked")
# Background jobs of a shell, such as CI, inherit an ignored SIGINT, and tests of Ctrl-C would hang.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run about a minute's worth of tests")
    parser.addoption("--torch", action="store_true", help="add the tests that need PyTorch")


def pytest_ignore_collect(collection_path, config):
    if collection_path == NEEDS_TORCH and not config.getoption("--torch"):
        return True
    if collection_path in SLOW and config.getoption("--quick"):
        return True
    return None


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=list(filter(on_sim, items)))
        items[:] = [item for item in items if not on_sim(item)]


def on_sim(item):
    return hasattr(item, "callspec") and "sim" in item.callspec.id.split("-")


def pytest_terminal_summary(terminalreporter, config):
    if not config.getoption("--torch"):
        terminalreporter.write_line("The tests that need PyTorch run with --torch.")
