"""Outputs that replace files, and archives that would expand beyond reason."""

import io
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
from tests.sw.handmade import refused

import unbundle as ub
from unbundle.support import storage
from unbundle.support.storage import replace_atomically

BOOKS = ub.Codebooks.random({"a": 2}, 64, seed=0)
WRITER = """
import sys
from unbundle.support.storage import replace_atomically
with replace_atomically(sys.argv[1]) as draft:
    print(flush=True)
    draft.write_text(input())
"""


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_an_output_keeps_its_link_and_its_mode(tmp_path, mode):
    real, link = tmp_path / "real", tmp_path / "link.npz"
    link.symlink_to("real")
    BOOKS.save(link)
    real.chmod(mode)
    ub.Codebooks.random([3], 64).save(link)
    assert link.is_symlink()
    assert ub.Codebooks.load(real).sizes == (3,)
    assert real.stat().st_mode & 0o777 == mode


def test_the_draft_of_a_killed_run_is_removed_and_that_of_a_live_one_is_not(tmp_path):
    def writer(name):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / name], **pipes)
        process.stdout.readline()
        return process

    with writer("live") as live, writer("killed") as killed:
        killed.kill()
        killed.wait()
        with replace_atomically(tmp_path / "next") as draft:
            draft.write_text("next")
        assert len(list(tmp_path.iterdir())) == 2
        live.communicate("whole\n")
    assert {path.read_text() for path in tmp_path.iterdir()} == {"next", "whole"}


def test_a_draft_that_has_been_written_is_not_taken_for_abandoned(tmp_path):
    with replace_atomically(tmp_path / "first.npz") as draft:
        BOOKS.save(draft)
        storage._remove_stale_temporaries.cache_clear()
        BOOKS.save(tmp_path / "second.npz")
    assert ub.Codebooks.load(tmp_path / "first.npz").sizes == BOOKS.sizes


def test_with_nowhere_to_keep_a_cache_things_are_still_made(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("UNBUNDLE_CACHE", str(tmp_path / "file" / "cache"))
    monkeypatch.setenv("YOWASP_CACHE_DIR", str(tmp_path))
    assert (
        storage.get_or_build("things", 1, lambda directory: (directory / "it").touch()) / "it"
    ).exists()


def loaded_cheaply(load, path):
    tracemalloc.start()
    with refused(path.name) as caught:
        load(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak < 2 << 20 and len(str(caught.value)) < 400


HUGE = {"many": np.zeros(20 << 20, np.int8), "long": np.zeros(2, "U2500000")}


@pytest.mark.parametrize("huge", HUGE)
@pytest.mark.parametrize("member", ["format_version", "query_bits", "a_labels", "b"])
def test_a_huge_member_of_a_codebook_file_is_not_expanded(tmp_path, member, huge):
    np.savez_compressed(tmp_path / "b.npz", a=BOOKS[0], **{member: HUGE[huge]})
    assert loaded_cheaply(ub.Codebooks.load, tmp_path / "b.npz")


@pytest.mark.parametrize("huge", HUGE)
@pytest.mark.parametrize("member", ["indices", "weights", "status", "factors", "total_cycles"])
def test_a_huge_member_of_a_result_file_is_not_expanded(tmp_path, member, huge):
    ub.Decoder(BOOKS).decode(BOOKS[0]).save(path := tmp_path / "r.npz")
    with np.load(path) as stored:
        arrays = {**stored, member: HUGE[huge]}
    np.savez_compressed(path, **arrays)
    assert loaded_cheaply(lambda path: ub.Result.load(path, BOOKS), path)


def test_a_huge_header_and_a_foreign_compression_are_not_expanded(tmp_path):
    np.save(plain := io.BytesIO(), HUGE["many"])
    header = b"\x93NUMPY\x02\x00" + (20 << 20).to_bytes(4, "little") + bytes(20 << 20)
    for method, data in (zipfile.ZIP_DEFLATED, header), (zipfile.ZIP_BZIP2, plain.getvalue()):
        with zipfile.ZipFile(tmp_path / "b.npz", "w", method) as archive:
            archive.writestr("a.npy", data)
        assert loaded_cheaply(ub.Codebooks.load, tmp_path / "b.npz")
