"""`unbundle verilog`, as the tools of an IP user see it."""

import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from unbundle import Codebooks, UnbundleError
from unbundle.bench.samples import sample_packets
from unbundle.bench.trials import random_terms
from unbundle.cli import main
from unbundle.ip.packet_core import PacketIp
from unbundle_boards import shape_for
from unbundle_boards.ip_sizing import choose_ip_shape
from unbundle_hw import tools

LABELS = ['a "b" \\', "??/ */ %s", "é1\tb", "水"]
BOOKS = Codebooks.random((7, 4), 64, seed=3, labels={"f1": LABELS})
PACKETS = "--name", "dec", "--lanes", "2", "--fold", "32", "--writable"
SHAPE = shape_for(None, BOOKS.sizes, BOOKS.dim, lanes=2, fold=32, writable=True)


def export(directory, *options):
    BOOKS.save(directory / "books.npz")
    arguments = ["verilog", str(directory / "books.npz"), "-o", str(directory), *options]
    return CliRunner().invoke(main, arguments)


def export_to_directory(tmp_path_factory, *options):
    directory = tmp_path_factory.mktemp("ip")
    result = export(directory, *options)
    assert result.exit_code == 0, result.output
    return directory


@pytest.fixture(scope="module")
def packets(tmp_path_factory):
    return export_to_directory(tmp_path_factory, *PACKETS)


@pytest.fixture(scope="module")
def standalone(tmp_path_factory):
    options = "--sample-bits", "7", "--samples-per-beat", "3", "--max-cycles", "1234"
    return export_to_directory(tmp_path_factory, "--name", "dec", "--standalone", *options)


@pytest.fixture(params=["packets", "standalone"])
def ip(request):
    return request.getfixturevalue(request.param)


def test_the_shipped_testbench_passes_in_icarus_and_can_fail(ip):
    tools.IVERILOG.run("-o", "tb", "dec_tb.v", "dec.v", cwd=ip)
    assert "PASS" in tools.VVP.run("tb", cwd=ip)

    replies = ip / "dec_replies.hex"
    replies.write_text("0_0000ffff\n" + replies.read_text().split("\n", 1)[1])
    with pytest.raises(UnbundleError):
        tools.VVP.run("tb", cwd=ip)


def test_verilator_has_no_warning(ip):
    assert "%Warning" not in tools.VERILATOR.run("--lint-only", "-Wall", "dec.v", cwd=ip)


def test_a_module_that_constant_setups_leave_unused_is_not_exported(tmp_path):
    assert export(tmp_path, "--name", "dec", "--standalone", "--lanes", "1").exit_code == 0
    assert "%Warning" not in tools.VERILATOR.run("--lint-only", "-Wall", "dec.v", cwd=tmp_path)


def test_yosys_finds_no_fault_and_no_latch(ip):
    script = "read_verilog dec.v; hierarchy -check -top dec; proc; flatten; check -assert; stat"
    log = tools.run_yosys(script, ip)
    assert "$dff" in log
    assert "$dlatch" not in log


def test_the_description_tells_how_to_read_a_reply(packets, standalone):
    """Codebook 0 is the larger, so the core takes it last and its index lies lowest."""
    assert "`--max-cycles` is 1234." in (standalone / "dec.md").read_text()
    text = (packets / "dec.md").read_text()
    assert "| 4:3 | index into codebook 1, at position 0 |\n| 2:0 | index into codebook 0" in text
    first, second = random_terms(BOOKS, 1, 1, np.random.default_rng(0))[0, 0]
    assert sample_packets(BOOKS, SHAPE)[1].words[0] == 64 << 5 | second << 3 | first


def test_the_fusesoc_file_lists_what_is_there(ip):
    core = yaml.safe_load((ip / "dec.core").read_text())
    listed = [entry for fileset in core["filesets"].values() for entry in fileset["files"]]
    names = {entry if isinstance(entry, str) else next(iter(entry)) for entry in listed}
    assert names == {path.name for path in ip.glob("dec*")} - {"dec.core", "dec.md"}


def test_the_header_gives_the_labels_back_and_reads_a_reply(ip):
    labels = "".join(f"puts(dec_label(1, {index}));" for index in range(len(LABELS)))
    checks = "!dec_label(0, 0) && !dec_label(1, 4) && !dec_factor_name(2) && DEC_SIZE_0 == 7"
    beats = "{2, 1, 3, 0, 0, 0xFD, 0xFF, 0xFF}, closing[8] = {1, 0, 2, 1}"
    (ip / "main.c").write_text(f"""#include <stdio.h>
#include "dec.h"
int main(void) {{
    {labels}
#ifdef DEC_MAX_CYCLES
    const uint8_t term[DEC_BEAT_BYTES] = {beats};
    if (dec_index(term, 0) != 258 || dec_index(term, 1) != 3 || dec_weight(term) != -768) return 1;
    if (dec_status_of(closing) != DEC_APPROXIMATE || dec_count(closing) != 258) return 1;
#endif
    return !({checks});
}}
""")
    strict = "-Wall", "-Wextra", "-pedantic", "-Werror"
    tools.CXX.run("-x", "c", "-std=c99", *strict, "main.c", "-o", "main", cwd=ip)
    assert subprocess.check_output(ip / "main").decode() == "".join(f"{x}\n" for x in LABELS)


def test_the_default_core_is_sized_to_its_problem():
    small, paper = choose_ip_shape(None, (6, 8, 5), 256), choose_ip_shape(None, (110, 110), 256)
    assert small.lanes * small.fold <= 128
    assert (paper.lanes, paper.fold) == (16, 64)


def test_the_cases_of_another_model_are_queries_of_the_cores_own_dimension():
    books = Codebooks.random((5, 4), 48, seed=0, model="fhrr")
    ip = PacketIp(books, choose_ip_shape(None, books.sizes, books.core_dim))
    for queries in None, books.encode([[(1, 2)]]):
        cases = ip.regression(queries).cases
        header, _, *planes = cases.requests[1]
        assert len(planes) == (header >> 2 & 15) * -(-books.core_dim // 32)
        assert len(cases.replies[0]) > 1


def verify(directory, *options):
    BOOKS.save(directory / "books.npz")
    return CliRunner().invoke(main, ["verify", str(directory / "books.npz"), *map(str, options)])


def test_verify_runs_a_users_queries_and_leaves_its_records(tmp_path):
    np.save(tmp_path / "q.npy", 0.37 * BOOKS.encode([[(1, 2)], [(3, 0), (6, 1)]]))
    records = "--junit", tmp_path / "junit.xml", "--waves", tmp_path / "waves"
    result = verify(tmp_path, "--standalone", "--queries", tmp_path / "q.npy", *records)
    assert result.exit_code == 0, result.output
    assert "Cases: 2," in result.output
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase")) == 4
    assert (tmp_path / "waves/unbundle_core.fst").stat().st_size > 1000


def test_verify_fails_a_file_that_was_tampered_with(packets, tmp_path):
    text, edits = re.subn(r"(assign m_axis_tdata = )", r"\1~", (packets / "dec.v").read_text())
    assert edits == 1
    (tmp_path / "dec.v").write_text(text)
    np.save(tmp_path / "q.npy", BOOKS.encode([(1, 2)]))
    files = "--verilog", tmp_path / "dec.v", "--queries", tmp_path / "q.npy"
    result = verify(tmp_path, *PACKETS, *files, "--junit", tmp_path / "junit.xml")
    assert result.exit_code == 1
    assert "FAIL cases_match_the_model: reply 0 is ffff" in result.output
    assert ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")


def test_verify_fails_with_no_cases_and_leaves_no_old_pass(tmp_path):
    np.save(tmp_path / "q.npy", np.empty((0, 64)))
    (tmp_path / "junit.xml").write_text("passed")
    result = verify(tmp_path, "--queries", tmp_path / "q.npy", "--junit", tmp_path / "junit.xml")
    assert result.exit_code == 1
    assert "holds no queries" in result.output
    assert not (tmp_path / "junit.xml").exists()


def test_verify_names_a_verilator_that_is_too_old(tmp_path, monkeypatch):
    (tmp_path / "old").write_text("#!/bin/sh\necho Verilator 5.006 2023-01-22\n")
    (tmp_path / "old").chmod(0o755)
    monkeypatch.setenv("VERILATOR", str(tmp_path / "old"))
    result = verify(tmp_path, "--simulator", "verilator")
    assert result.exit_code == 1
    assert "Verilator 5.006 is too old" in result.output


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--terms", "2"], "add --standalone"), (["--standalone", "--writable"], "leave out")],
)
def test_an_option_of_the_other_core_is_refused(tmp_path, options, message):
    result = export(tmp_path, *options)
    assert result.exit_code == 1
    assert message in result.output


@pytest.mark.parametrize("name", ["a b", "9lives", "x; $system", "../up", "é"])
def test_a_name_that_is_not_an_identifier_is_refused(tmp_path, name):
    result = export(tmp_path, "--name", name)
    assert result.exit_code == 1
    assert "no module name" in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["books.npz"]
