"""An object pool of machines. Each proposer's ROM layout is built on first use."""

from collections import defaultdict
from queue import Empty, SimpleQueue
from threading import Lock

from unbundle.model.engine.machine import Machine, build_machine
from unbundle.model.engine.rom import add_collision_layout, add_sweep_layout, build_rom
from unbundle.spec.arrays import Books
from unbundle.spec.settings import Proposer
from unbundle.spec.shape import Shape

LAYOUT_BUILDERS = {Proposer.SWEEP: add_sweep_layout, Proposer.COLLISION: add_collision_layout}


class MachinePool:
    def __init__(self, shape: Shape, arrays: Books) -> None:
        self._shape, self._rom = shape, build_rom(shape, arrays)
        self._pending_layouts, self._lock = dict(LAYOUT_BUILDERS), Lock()
        self._idle: dict[frozenset[Proposer], SimpleQueue[Machine]] = defaultdict(SimpleQueue)
        """Released machines, keyed by the proposers that their ROM supports."""

    def acquire(self, proposers: frozenset[Proposer]) -> Machine:
        try:
            return self._idle[proposers].get_nowait()
        except Empty:
            return self.build(proposers)

    def release(self, proposers: frozenset[Proposer], machine: Machine) -> None:
        self._idle[proposers].put(machine)

    def build(self, proposers: frozenset[Proposer], events: int = 0) -> Machine:
        with self._lock:
            for proposer in proposers.intersection(self._pending_layouts):
                self._rom = self._pending_layouts[proposer](self._shape, self._rom)
                del self._pending_layouts[proposer]
        return build_machine(self._shape, self._rom, events)
