import pkgutil
import signal
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import unbundle as ub
from unbundle.cli import main
from unbundle.host import DeviceError

BOOKS = ub.Codebooks.random((110, 110), 256, seed=0)
TERMS = np.random.default_rng(1).integers(110, size=(1100, 3, 2))
QUERIES = BOOKS.encode(TERMS).astype(np.int8)


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("books.npz", f0=BOOKS[0], f1=BOOKS[1])
    np.save("many.npy", QUERIES)
    np.save("few.npy", QUERIES[:4])


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def names():
    return {path.name for path in Path().iterdir()}


def test_random_encode_decode():
    Path("terms.csv").write_text("query,colour,shape,weight\n0,3,4,1\n0,5,1,2\n1,0,0,1\n")
    assert run("random --sizes colour=8,shape=5 --dim 128 -o b.npz").exit_code == 0
    assert "2 queries, 3 terms" in run("encode b.npz terms.csv -o q.npy").stdout
    lines = [line.split() for line in run("decode b.npz q.npy").stdout.splitlines()]
    assert lines[1:4] == [["colour", "shape", "weight"], ["5", "1", "2"], ["3", "4", "1"]]
    assert lines[-1][:4] == ["2", "queries:", "2", "exact;"]
    run("decode b.npz q.npy -o found.csv")
    run("encode b.npz found.csv -o again.npz")
    assert np.array_equal(np.load("again.npz")["queries"], np.load("q.npy"))


@pytest.mark.parametrize("suffix", ["csv", "json", "npz"])
def test_a_file_of_several_blocks_decodes_as_one_batch(suffix):
    assert run(f"decode books.npz many.npy -o out.{suffix}").exit_code == 0
    loaded = ub.Result.load(f"out.{suffix}", BOOKS)
    assert np.array_equal(BOOKS.encode(loaded.indices, loaded.weights), QUERIES)
    assert np.array_equal(loaded.cycles, ub.Decoder(BOOKS).decode(QUERIES).cycles)


@pytest.mark.parametrize(
    "settings",
    [
        {"terms": 3, "method": "mixed", "width": 4, "depth": 5, "sampler": "magnitude", "seed": 9},
        {"proposer": "resonator", "team": 2, "budget": 2, "table": 32},
        {"signed": True},
        {"board": "icebreaker"},
    ],
)
def test_options_reach_the_decoder(settings):
    options = " ".join(f"--{key} {value}".removesuffix(" True") for key, value in settings.items())
    run(f"decode books.npz few.npy --threads 1 {options} -o out.npz")
    keywords = {key: value for key, value in settings.items() if key != "board"}
    expected = ub.Decoder(BOOKS, board=settings.get("board")).decode(QUERIES[:4], **keywords)
    assert np.array_equal(np.load("out.npz")["cycles"], expected.cycles)
    assert np.array_equal(np.load("out.npz")["indices"], expected.indices)


def test_bits_are_named_once_for_codebooks_and_queries():
    np.save("bits.npy", np.array(BOOKS.arrays) < 0)
    np.savetxt("bits.csv", [(BOOKS[0][7] < 0) ^ (BOOKS[1][9] < 0)], "%d", ",")
    assert "--bits" in run("decode bits.npy bits.csv").stderr
    run("decode bits.npy bits.csv --bits xor -o out.json")
    assert ub.Result.load("out.json", BOOKS).terms == [[(7, 9)]]


def test_labels_print_in_any_encoding():
    ub.Codebooks(BOOKS[0][:1], labels=["赤"]).save("red.npz")
    np.save("red.npy", BOOKS[0][0])
    result = CliRunner(charset="cp1252").invoke(main, ["decode", "red.npz", "red.npy"])
    assert "\\u8d64" in result.stdout


def test_an_empty_file_gives_an_empty_result():
    np.save("none.npy", QUERIES[:0])
    assert run("decode books.npz none.npy -o out.npz").stdout.startswith("0 queries")
    assert np.load("out.npz")["indices"].shape == (0, 0, 2)


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line():
    np.savez("twice.npz", a=BOOKS[0], b=BOOKS[0])
    [line] = run("decode twice.npz few.npy --budget 1").stderr.splitlines()
    assert line.startswith("Warning: answers can be ambiguous")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("decode nothing.npz few.npy", "nothing.npz: No such file"),
        ("decode books.npz nothing.csv -o out.csv", "nothing.csv: No such file"),
        ("decode books.npz narrow.npy", "255 elements"),
        ("decode books.npz nan.npy -o out.npz", "row 0 has NaN"),
        ("decode few.npy books.npz", "codewords must be bipolar"),
        ("decode books.npz few.npy -o out.xlsx", ".csv or .json or .npz"),
        ("decode books.npz few.npy -o nowhere/out.csv", "directory that exists"),
        ("decode books.npz few.npy -o books.npz", "also an input"),
        ("decode books.npz few.npy --terms 2000 -o out.csv", "1,024"),
        ("decode books.npz few.npy --method best", "'best'"),
        ("decode books.npz few.npy --board nonesuch", "nonesuch"),
        ("decode books.npz", "Missing argument"),
        ("encode books.npz few.npy -o q.npy", "not UTF-8 text"),
        ("random --sizes 110x110 --dim 256 -o b.npz", "110,110"),
        ("random --sizes 110 --dim 8 -o b.npz", "16 to 65,536"),
        ("random --sizes 110 --dim 64 -o b.npy", ".npz"),
        ("decdoe", "No such command"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(line, cause):
    np.save("narrow.npy", QUERIES[:4, :255])
    np.save("nan.npy", np.where(np.arange(1100)[:, None] == 0, np.nan, QUERIES))
    before, result = names(), run(line)
    assert result.exit_code != 0
    [message] = result.stderr.splitlines()
    assert cause in message
    assert names() == before


def test_a_failed_device_keeps_the_results_so_far(monkeypatch):
    decode = ub.Decoder.decode

    def fail_in_the_last_block(self, block, **settings):
        result = decode(self, block, **settings)
        if len(block) == 1024:
            return result
        error = DeviceError("the board fell silent")
        error.rows = np.array([0, 1, 5])
        error.result = result[error.rows]
        raise error

    monkeypatch.setattr(ub.Decoder, "decode", fail_in_the_last_block)
    result = run("decode books.npz many.npy -o out.csv")
    assert result.exit_code == 1
    assert "fell silent; the first 1,026 results are in out.partial.csv" in result.stderr
    kept = ub.Result.load("out.partial.csv", BOOKS)
    assert np.array_equal(BOOKS.encode(kept.indices, kept.weights), QUERIES[:1026])
    assert "out.csv" not in names()


@pytest.mark.parametrize(("name", "row"), [("q.npy", 1050), ("q.csv", 1024), ("q.csv", 7)])
def test_a_bad_row_keeps_the_results_before_it(name, row):
    np.save("q.npy", np.where(np.arange(1100)[:, None] == row, np.nan, QUERIES))
    np.savetxt("q.csv", QUERIES[:row], "%d", ",", footer="1,2,3", comments="")
    result = run(f"decode books.npz {name} -o out.npz")
    assert result.exit_code == 1
    assert f"row {row} has" in result.stderr
    kept = ub.Result.load("out.partial.npz", BOOKS)
    assert np.array_equal(BOOKS.encode(kept.indices, kept.weights), QUERIES[:row])
    assert "out.npz" not in names()


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    ("during", "call"), [("unbundle.Decoder.decode", 2), ("unbundle.Result.padded", 1)]
)
def test_an_interruption_keeps_the_results_so_far(interruption, during, call, monkeypatch):
    original, calls = pkgutil.resolve_name(during), count(1)

    def interrupting(*args, **options):
        if next(calls) == call:
            signal.raise_signal(interruption)
        return original(*args, **options)

    monkeypatch.setattr(during, interrupting)
    before, result = set(names()), run("decode books.npz many.npy -o out.csv")
    assert result.stderr == "Error: interrupted; the first 1,024 results are in out.partial.csv\n"
    assert result.exit_code == 130
    assert set(names()) == before | {"out.partial.csv"}
    assert len(ub.Result.load("out.partial.csv", BOOKS)) == 1024


def test_no_output_replaces_codebooks():
    np.save("stack.npy", np.array(BOOKS.arrays) < 0)
    ub.Codebooks.random({"a": 2}, 64, labels=["x", "y"]).save("other.npz")
    Path("terms.csv").write_text("1,2\n")
    encode, decode = "encode books.npz terms.csv -o ", "decode books.npz few.npy -o "
    for line in encode + "stack.npy", encode + "other.npz", decode + "other.npz":
        assert "holds codebooks" in run(line).stderr
    with pytest.raises(ub.UnbundleError, match="holds codebooks"):
        ub.Decoder(BOOKS).decode(QUERIES[0]).save("books.npz")
    for line in [encode + "q.npy", encode + "q.npz", decode + "q.npz"] * 2:
        assert run(line).exit_code == 0


@pytest.mark.parametrize("settings", [{"proposer": "sweep"}, {"width": 4000}])
def test_ctrl_c_halts_a_query_that_would_take_minutes(settings):
    books = ub.Codebooks.random((256,) * 4, 256, seed=0)
    decoder, query = ub.Decoder(books), np.random.default_rng(0).normal(size=256)
    ub.Decoder(BOOKS).decode(QUERIES[0])  # compiles
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    with pytest.raises(KeyboardInterrupt):
        decoder.decode(query, budget=10**6, **settings)
    signal.signal(signal.SIGALRM, previous)
    assert decoder.decode(0 * query).status == "exact"


def test_help_lists_every_command():
    commands = run("--help").stdout.partition("Commands:")[2]
    assert {"demo", "random", "encode", "decode"} <= set(commands.split())
    assert "_options" not in commands


def test_the_demo_finds_its_terms():
    output = run("demo").stdout
    assert "exact: 8 terms" in output
    assert "1200 of 1200" in output
    assert "pure noise comes back unreliable" in output
