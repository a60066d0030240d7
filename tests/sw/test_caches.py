"""The caches, under processes that race, fail or are killed, and under changed sources."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from unbundle.support import jit
from unbundle.support.storage import get_or_build

BUILDER_SOURCE = """
import sys
from unbundle.support.storage import get_or_build

def build(directory):
    (directory / "first").write_text("half")
    print("making", flush=True)
    (directory / "second").write_text(input())

print("asking", flush=True)
print((get_or_build("things", ("inputs", 1), build) / "second").read_text())
"""
ENTRY_POINT_SOURCE = """
from unbundle.support.jit import jit_entry_point

@jit_entry_point
def value():
    return {}
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNBUNDLE_CACHE", str(tmp_path))


@pytest.fixture
def start_builder():
    """Starts a process that asks for an entry, and that waits for a line if it has to make it."""
    with ExitStack() as stack:

        def start():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", BUILDER_SOURCE], **pipes)
            )
            assert process.stdout.readline() == "asking\n"
            return process

        yield start


def test_of_two_processes_one_builds_the_entry_and_both_get_it_complete(start_builder):
    first = start_builder()
    assert first.stdout.readline() == "making\n"
    second = start_builder()
    with pytest.raises(subprocess.TimeoutExpired):
        second.wait(0.5)
    assert first.communicate("first's\n")[0] == second.stdout.read() == "first's\n"


def test_a_killed_process_leaves_neither_partial_output_nor_its_lock(start_builder):
    first = start_builder()
    assert first.stdout.readline() == "making\n"
    second = start_builder()
    first.kill()
    assert second.stdout.readline() == "making\n"
    assert second.communicate("second's\n")[0] == "second's\n"


def test_an_interrupted_entry_is_rebuilt_from_scratch():
    def raise_interrupt(directory):
        (directory / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        get_or_build("things", 1, raise_interrupt)
    directory = get_or_build("things", 1, lambda directory: (directory / "whole").touch())
    assert [path.name for path in directory.iterdir()] == ["whole"]
    assert (
        get_or_build("things", 1, raise_interrupt)
        == directory
        != get_or_build("things", 2, lambda _: None)
    )


@pytest.mark.parametrize(
    "line", ["from unbundle.near import far", "from unbundle.near.middle import (\n    far,\n)"]
)
def test_compiled_code_follows_a_constant_in_another_package(tmp_path, line):
    package = tmp_path / "unbundle"
    for directory in "near", "support":
        (package / directory).mkdir(parents=True)
    (package / "__init__.py").touch()
    shutil.copy(jit.__file__, package / "support")
    (package / "near/middle.py").write_text("from unbundle.near import far")
    (package / "own.py").write_text(line + ENTRY_POINT_SOURCE.format("far.VALUE"))
    command = [sys.executable, "-B", "-c", "import unbundle.own; print(unbundle.own.value())"]
    for value in "1", "2":
        (package / "near/far.py").write_text(f"VALUE = {value}")
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == value
    assert list(tmp_path.rglob("*.nbc"))


def test_compiling_needs_no_cache_and_says_so_on_a_terminal(tmp_path):
    package = tmp_path / "unbundle"
    (package / "support").mkdir(parents=True)
    shutil.copy(jit.__file__, package / "support")
    for name in "__init__.py", "__pycache__":  # A file in place of the directory stops root too.
        (package / name).touch()
    (package / "own.py").write_text(ENTRY_POINT_SOURCE.format(7))
    unwritable_home = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(package / "own.py"))
    command = [sys.executable, "-B", "-c", "import unbundle.own; print(unbundle.own.value())"]
    screen, terminal = os.openpty()
    assert (
        subprocess.check_output(command, cwd=tmp_path, env=unwritable_home, stderr=terminal)
        == b"7\n"
    )
    os.close(terminal)
    assert os.read(screen, 1000).startswith(b"Compiling")
    os.close(screen)


def test_the_suite_keeps_out_of_the_users_cache(monkeypatch):
    monkeypatch.undo()
    checkout = Path(__file__).parents[2]
    assert get_or_build("things", 1, lambda _: None).is_relative_to(checkout / ".test_cache")
