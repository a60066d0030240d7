"""What invalidates a cached bitstream, and the option that disables the ECP5 netlist edits."""

import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner
from tests.boards.test_build import FourAdders, make_flow

from unbundle import Codebooks
from unbundle.cli import main
from unbundle_boards import find_board, flow
from unbundle_boards.build import write_outputs
from unbundle_hw import tools


@pytest.fixture
def compute_key(monkeypatch):
    """Returns the cache key of a small design's bitstream, without running a tool."""
    monkeypatch.setattr(flow, "get_or_build", lambda kind, key, make: repr(key))
    monkeypatch.setattr(flow, "get_tool_versions", lambda *programs: {})
    base = make_flow(find_board("ulx3s-25f"), 25)
    plan = base.plan(FourAdders())
    return lambda **changes: replace(base, **changes).route(base.family, plan)


def test_editing_any_flow_source_changes_the_key(compute_key, tmp_path, monkeypatch):
    package = shutil.copytree(flow.PACKAGE_DIRECTORY, tmp_path / "package")
    monkeypatch.setattr(flow, "PACKAGE_DIRECTORY", package)
    monkeypatch.setattr(tools, "__file__", shutil.copy(tools.__file__, tmp_path))
    sources = list(tmp_path.rglob("*.py"))
    assert {"carry_chains.py", "floorplan.py", "ecp5.py", "tools.py"} <= {p.name for p in sources}
    keys = {compute_key(), compute_key()}
    assert len(keys) == 1
    for path in sources:
        path.write_text(path.read_text() + "# edited\n")
        keys.add(compute_key())
    assert len(keys) == 1 + len(sources)


@pytest.mark.parametrize(
    "changes", [{"netlist_edits": False}, {"seed": 2}, {"placer": "static"}, {"cores": 2}], ids=str
)
def test_each_option_changes_the_key(compute_key, changes):
    assert compute_key(**changes) != compute_key()


def test_the_packer_version_changes_the_key(compute_key, monkeypatch):
    assert tools.GOWIN_PACK.get_package_version()
    original = compute_key()
    monkeypatch.setattr(tools.Tool, "get_package_version", lambda tool: "0")
    assert compute_key() != original


def test_disabling_netlist_edits_routes_the_unedited_netlist(tmp_path):
    def count_luts(netlist_edits):
        configured = make_flow(find_board("ulx3s-25f"), 25, netlist_edits=netlist_edits)
        report = write_outputs(configured, FourAdders(), {}, tmp_path, strict=True)
        assert (report["netlist_edits"], report["timing_met"]) == (netlist_edits, True)
        return report["resources"]["luts"]["used"]

    assert count_luts(False) > count_luts(True)


@pytest.mark.parametrize(("options", "expected"), [([], True), (["--no-netlist-edits"], False)])
def test_the_command_line_option_reaches_the_flow(options, expected, tmp_path, monkeypatch):
    flows = []

    def record_flow(configured, *_):
        flows.append(configured)
        raise SystemExit

    monkeypatch.setattr("unbundle_boards.build.Top", lambda *_, **__: None)
    monkeypatch.setattr("unbundle_boards.build.write_outputs", record_flow)
    Codebooks.random((5, 7), 64, seed=0).save(tmp_path / "books.npz")
    arguments = ["build", str(tmp_path / "books.npz"), "--board", "ulx3s-25f", "-o", str(tmp_path)]
    CliRunner().invoke(main, [*arguments, *options])
    assert [each.netlist_edits for each in flows] == [expected]
