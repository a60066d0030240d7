"""The optional dependencies, and the error for a missing one."""

from importlib.util import find_spec
from typing import NamedTuple

from unbundle.spec.errors import UnbundleError


class Extra(NamedTuple):
    """One of the package's extras."""

    name: str
    purpose: str
    modules: tuple[str, ...]

    @property
    def advice(self) -> str:
        return f"run `pip install 'unbundle[{self.name}]'`"

    def find_missing(self) -> list[str]:
        return [module for module in self.modules if not find_spec(module)]

    def require(self) -> None:
        if missing := self.find_missing():
            raise UnbundleError(f"{missing[0]} is needed for {self.purpose}; {self.advice}")


PLOT = Extra("plot", "plots", ("matplotlib",))
VERIFY = Extra("verify", "the RTL benches", ("cocotb", "cocotbext"))
RAVEN = Extra("raven", "the RAVEN encoder", ("torch", "huggingface_hub", "safetensors"))
PEERS = Extra("peers", "benchmarks against other libraries", ("sklearn", "torchhd"))
PANDAS = Extra("pandas", "data frames", ("pandas",))
TORCH = Extra("torch", "training", ("torch",))
EXTRAS = PLOT, PANDAS, TORCH, VERIFY, RAVEN, PEERS
