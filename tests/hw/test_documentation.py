# amaranth: UnusedElaboratable=no
"""Each component's docstring matches its constructor, its signature and the reference."""

import importlib
import inspect
import pkgutil
import re

import pytest
from amaranth.lib import wiring
from tests.hw.designs import list_components

import unbundle_boards
import unbundle_hw
from unbundle.spec import standalone, timing
from unbundle_boards.ulpi_pads import UlpiPads


def list_component_classes():
    classes = []
    for package in unbundle_hw, unbundle_boards:
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            members = inspect.getmembers(importlib.import_module(found.name), inspect.isclass)
            classes += [each for _, each in members if each.__module__ == found.name]
    return [each for each in classes if issubclass(each, wiring.Component)]


def read_section(cls, title):
    """The text after `title:`, with its indented lines."""
    section = re.search(rf"(?m)^{title}:(.*(?:\n    .*)*)", inspect.cleandoc(cls.__doc__))
    return section[1] if section else ""


def read_entries(cls, title):
    """The direction, or an empty string, of each name that the section describes."""
    entries = re.findall(r"(?m)^    (\w[\w, ]*?)(?: \((in|out)\))?: \S", read_section(cls, title))
    return {name: direction for names, direction in entries for name in names.split(", ")}


@pytest.fixture(params=list_component_classes(), ids=lambda cls: cls.__name__)
def cls(request):
    return request.param


@pytest.fixture(scope="module")
def instances():
    return [UlpiPads(), *(component for component, _ in list_components())]


def test_every_parameter_is_documented(cls):
    assert set(read_entries(cls, "Parameters")) == set(inspect.signature(cls).parameters)


def test_every_port_is_documented_with_its_direction(cls, instances):
    members = [each.signature.members for each in instances if isinstance(each, cls)]
    assert members, f"no design in tests/hw/designs.py instantiates {cls.__name__}"
    for ports in members:
        expected = {name: member.flow.name.lower() for name, member in ports.items()}
        assert read_entries(cls, "Ports") == expected


def test_the_latency_is_documented(cls):
    latency = read_section(cls, "Latency")
    assert latency.strip()
    modules = timing, standalone, inspect.getmodule(cls)
    for name in re.findall(r"\b[A-Z_]+_LATENCY\b|\bget_\w+_latency\b", latency):
        assert any(hasattr(module, name) for module in modules), name


def test_each_cited_reference_exists(cls):
    reference = read_section(cls, "Reference")
    cited = re.findall(r"`(\w+(?:\.\w+)+)`", reference)
    assert cited or reference.startswith(" none; ")
    for name in cited:
        assert pkgutil.resolve_name(name) is not None
