"""The host's side of the link: ports, the driver, and device pools."""

from unbundle.host.errors import DecodeInterrupt, DeviceError

__all__ = ["DecodeInterrupt", "DeviceError"]
