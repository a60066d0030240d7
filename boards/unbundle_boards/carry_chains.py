"""Fewer LUTs for the adders of a synthesised ECP5 design, with the same function.

nextpnr puts a slice before a chain to bring in its carry, and one after it to bring that out, even
if the first is constant and nothing reads the second. And Yosys gives each bit of an adder only two
signals, where its LUT has room for the gates before them.

Each half of a CCU2C cell is one bit. While its LUT gives 1, the carry passes. Otherwise the carry
out is the entry of that table for C = D = 0. The sum is the LUT's output XOR the carry in.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count, permutations, product
from typing import Any

Cell = dict[str, Any]
Net = int | str
"""As in Yosys's JSON: a number, or one of the constants."""
Values = dict[Net, int]
Behaviour = Callable[[Values], tuple[int, int]]
"""Whether a half propagates the carry, and its carry out if not."""

PINS = "ABCD"
CONSTANTS: Values = {"0": 0, "1": 1}
OPEN = "x"
"""nextpnr leaves such a port unconnected."""


def optimize_carry_chains(module: dict[str, Any]) -> None:
    """Edit a flat module of a netlist."""
    cells = module["cells"]
    port_counts = Counter(_list_nets(module))
    unused_nets = count(1 + max(net for net in port_counts if isinstance(net, int)))
    luts = {_get_net(cell, "Z"): name for name, cell in cells.items() if cell["type"] == "LUT4"}
    for name, cell in list(cells.items()):
        if cell["type"] != "CCU2C":
            continue
        if port_counts[_get_net(cell, "COUT")] == 1:
            cell["connections"]["COUT"] = [OPEN]
        halves = [Half(cell, index) for index in range(2)]
        if _get_net(cell, "CIN") in CONSTANTS:
            needed = port_counts[_get_net(cell, "S0")] > 1
            if lut := halves.pop(0).remove_carry_in(next(unused_nets), needed):
                cells[f"{name}_sum"] = lut
        for half in halves:
            pin_counts = Counter(half.nets)
            gates = {
                net: cells[luts[net]]
                for net in pin_counts
                if net in luts and port_counts[net] == pin_counts[net] + 1
            }
            for net in half.absorb_gates(gates):
                del cells[luts[net]]


class Half:
    def __init__(self, cell: Cell, index: int) -> None:
        self._cell, self._index = cell, index
        self.nets = [_get_net(cell, f"{pin}{index}") for pin in PINS]
        self._table = int(cell["parameters"][f"INIT{index}"], 2)

    def evaluate(self, values: Values) -> tuple[int, int]:
        row = _get_table_row(self.nets, values)
        return self._table >> row & 1, self._table >> row % 4 & 1

    def remove_carry_in(self, unused_net: Net, sum_needed: bool) -> Cell | None:
        """Fold the constant carry in into the carry out. Returns a LUT for the sum, if needed."""
        connections = self._cell["connections"]
        carry, total = CONSTANTS[_get_net(self._cell, "CIN")], _get_net(self._cell, "S0")

        def evaluate_without_carry(values: Values) -> tuple[int, int]:
            propagates, generated = self.evaluate(values)
            return 0, carry if propagates else generated

        if not self._rewire(self.nets, evaluate_without_carry):
            return None
        connections |= {"CIN": [OPEN], "S0": [unused_net]}
        return _make_lut(self.nets, self._table ^ 0xFFFF * carry, total) if sum_needed else None

    def absorb_gates(self, gates: dict[Net, Cell]) -> list[Net]:
        """Absorb all the LUTs that only this half reads, or else one. Returns their outputs."""
        for absorbed in [list(gates), *([net] for net in gates)] if gates else ():
            inputs = {net: [_get_net(gates[net], pin) for pin in PINS] for net in absorbed}

            def evaluate_with_gates(
                values: Values, inputs: dict[Net, list[Net]] = inputs
            ) -> tuple[int, int]:
                outputs = {
                    net: int(gates[net]["parameters"]["INIT"], 2) >> _get_table_row(nets, values)
                    & 1
                    for net, nets in inputs.items()
                }
                return self.evaluate(values | outputs)

            if self._rewire(
                [each for net in self.nets for each in inputs.get(net, [net])], evaluate_with_gates
            ):
                return absorbed
        return []

    def _rewire(self, nets: Iterable[Net], behaviour: Behaviour) -> bool:
        """Rewire the half, if some order of the nets on its pins has a table for the behaviour."""
        signals = [net for net in dict.fromkeys(nets) if net not in CONSTANTS]
        if len(signals) > len(PINS):
            return False
        cases = [
            (values := CONSTANTS | dict(zip(signals, bits, strict=True)), *behaviour(values))
            for bits in product((0, 1), repeat=len(signals))
        ]
        # An unused pin is high at no cost.
        for order in permutations([*signals, *"1" * (len(PINS) - len(signals))]):
            entries = {
                (_get_table_row(order, values), propagates) for values, propagates, _ in cases
            }
            entries |= {
                (_get_table_row(order, values) % 4, generated)
                for values, on, generated in cases
                if not on
            }
            if len(dict(entries)) == len(entries):
                table = sum(bit << row for row, bit in entries)
                self._cell["parameters"][f"INIT{self._index}"] = f"{table:016b}"
                for pin, net in zip(PINS, order, strict=True):
                    self._cell["connections"][f"{pin}{self._index}"] = [net]
                return True
        return False


def _get_table_row(nets: Iterable[Net], values: Values) -> int:
    return sum(values[net] << position for position, net in enumerate(nets))


def _get_net(cell: Cell, port: str) -> Net:
    net: Net = cell["connections"].get(port, [OPEN])[0]
    return net


def _list_nets(module: dict[str, Any]) -> Iterator[Net]:
    """Each net, once for every port that it touches."""
    for port in module["ports"].values():
        yield from port["bits"]
    for cell in module["cells"].values():
        for nets in cell["connections"].values():
            yield from nets


def _make_lut(inputs: list[Net], table: int, output: Net) -> Cell:
    return {
        "type": "LUT4",
        "parameters": {"INIT": f"{table:016b}"},
        "attributes": {},
        "port_directions": dict.fromkeys(PINS, "input") | {"Z": "output"},
        "connections": {pin: [net] for pin, net in zip("ABCDZ", [*inputs, output], strict=True)},
    }
