"""Devices by name. Only this module imports the simulator's and the boards' packages."""

import os
from collections.abc import Sequence
from contextlib import ExitStack

from unbundle.spec.arrays import Books
from unbundle.spec.errors import UnbundleError
from unbundle.spec.packets import Device
from unbundle.spec.shape import Shape


def get_board_shape(board: str | None, arrays: Books) -> Shape | None:
    """Return the shape of the core for `board`, or None if `board` is None."""
    if board is None:
        return None
    from unbundle_boards import shape_for

    return shape_for(board, tuple(map(len, arrays)), arrays[0].shape[1])


def open_device(
    device: str | Sequence[str],
    arrays: Books,
    shape: Shape | None = None,
    threads: int | None = None,
) -> Device:
    """Open "model", "sim", a serial port or pyserial URL (either may end in `@BAUD`), or a list.

    `shape` is that of the model and the simulation; a board reports its own.
    """
    if isinstance(device, list | tuple) and device:
        from unbundle.host.pool import DevicePool

        with ExitStack() as opened:
            devices = []
            for name in device:
                devices.append(open_device(name, arrays, shape, threads))
                opened.callback(devices[-1].close)
            opened.pop_all()
        return DevicePool(devices)
    if not isinstance(device, str | os.PathLike):
        raise UnbundleError(f"the device is {device!r}; use model, sim, a port, or a list of them")

    shape = shape or Shape.default(tuple(map(len, arrays)), arrays[0].shape[1])
    if device == "model":
        from unbundle.model.engine.device import ModelDevice

        return ModelDevice(shape, arrays, threads)

    from unbundle.host.driver import BoardDevice

    if device == "sim":
        from unbundle_sim.devices import make_simulated_board

        return BoardDevice(make_simulated_board(shape, arrays), arrays)

    from unbundle.host.serial_port import SerialPort

    return BoardDevice(SerialPort(os.fspath(device)), arrays)
