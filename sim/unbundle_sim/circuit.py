"""A compiled design, running."""

import ctypes
import weakref

import numpy as np
from numpy.typing import NDArray

from unbundle_sim.compiler import Compiled

OUTPUTS_PER_RUN = 1 << 14


class _Run(ctypes.Structure):
    _fields_ = (
        ("input", ctypes.c_void_p),
        ("output", ctypes.c_void_p),
        ("last_flag", ctypes.c_uint64),
        ("inputs", ctypes.c_uint64),
        ("outputs", ctypes.c_uint64),
        ("packets", ctypes.c_uint64),
        ("cycles", ctypes.c_uint64),
    )


class Circuit:
    """One instance of what `compile_design` made. It runs without the GIL.

    Its input is offered back to back and its output is never stalled. An output item is
    `data_bits` of data, and `last` above them. `cycles` counts the clock cycles so far.
    """

    def __init__(self, compiled: Compiled, data_bits: int) -> None:
        self.compiled, self.cycles = compiled, 0
        self._library = ctypes.CDLL(str(compiled.library))
        self._library.create.restype = ctypes.c_void_p
        self._design = ctypes.c_void_p(self._library.create(compiled.memory_image))
        weakref.finalize(self, self._library.destroy, self._design).atexit = False
        self._last_flag = 1 << data_bits
        self._pending = np.empty(0, np.uint32)
        self._output = np.empty(OUTPUTS_PER_RUN, np.uint64)

    def send(self, items: NDArray[np.unsignedinteger]) -> None:
        """Queue items for the input. They must fit its width."""
        self._pending = np.concatenate([self._pending, items], dtype=np.uint32)

    def run(self, cycles: int, packets: int) -> NDArray[np.uint64]:
        """The output of `cycles` cycles, or of fewer if `packets` packets end sooner."""
        run = _Run(
            self._pending.ctypes.data,
            self._output.ctypes.data,
            self._last_flag,
            len(self._pending),
            len(self._output),
            packets,
            cycles,
        )
        self._library.run(self._design, ctypes.byref(run), False)
        self.cycles += cycles - run.cycles
        self._pending = self._pending[len(self._pending) - run.inputs :]
        return self._output[: len(self._output) - run.outputs].copy()

    def reset(self) -> None:
        """Hold `rst` for a cycle, with no input."""
        run = _Run(None, self._output.ctypes.data, self._last_flag, 0, 1, 1, 1)
        self._library.run(self._design, ctypes.byref(run), True)
