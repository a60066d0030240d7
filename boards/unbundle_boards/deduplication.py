"""Module deduplication: a cluster's cores as one module, which Yosys synthesises once.

Amaranth writes a module for each instance. Flattened, they take Yosys longer than their sum, since
it indexes the whole design again after mapping each memory.
"""

import re

WRAPPER_INSTANCE = re.compile(r"^  cell (\S+\.core_wrapper\d) ", re.MULTILINE)
MODULE = re.compile(r"^module (\S+)$.*?^end$", re.MULTILINE | re.DOTALL)
UNNAMED_PORT = re.compile(r"port\$\d+")
FLATTEN = "setattr -unset keep_hierarchy c:*; flatten -noscopeinfo"
"""Runs after synthesis, so that each core's cells are placed independently."""


def deduplicate_cores(rtlil: str) -> str:
    """Make each core wrapper an instance of the first that differs from it only in names."""
    modules = {match[1]: match[0] for match in MODULE.finditer(rtlil)}
    canonical_names: dict[str, str] = {}

    def replace_instance(match: re.Match[str]) -> str:
        parts = (text for name, text in modules.items() if name.startswith(match[1]))
        first = canonical_names.setdefault(
            _renumber_ports("".join(parts).replace(match[1], "")), match[1]
        )
        return f"  attribute \\keep_hierarchy 1\n  cell {first} "

    return WRAPPER_INSTANCE.sub(replace_instance, rtlil)


def _renumber_ports(text: str) -> str:
    """Amaranth numbers such ports through the whole design."""
    numbers: dict[str, int] = {}
    return UNNAMED_PORT.sub(lambda port: f"port${numbers.setdefault(port[0], len(numbers))}", text)
