"""Choosing a board, a core that fits it, and a clock."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from unbundle import Codebooks, Decoder, UnbundleError
from unbundle.bench.trials import random_terms
from unbundle.cli import main
from unbundle.spec.shape import Shape
from unbundle_boards import BOARDS, find_board, shape_for
from unbundle_boards.resources import estimate_resources

PAPER = (110, 110), 256
LARGE = (100,) * 4, 1024


@pytest.mark.parametrize("board", BOARDS)
def test_every_board_holds_the_papers_codebooks_and_has_its_clock(board):
    assert shape_for(board, *PAPER).table >= 256
    found = find_board(board)
    assert found.family.find_fastest_setting(found.target_mhz).hz == found.target_mhz * 1e6


@pytest.mark.parametrize(
    ("board", "cores", "lanes", "fold", "span"),
    [
        ("icebreaker", 1, 1, 4, 32),
        ("tang-nano-9k", 1, 1, 8, 64),
        ("ulx3s-25f", 1, 16, 64, 64),
        ("ulx3s-85f", 1, 32, 128, 128),
        ("ecpix5-85f", 4, 20, 64, 64),
    ],
)
def test_the_paper_problem_gets_the_documented_designs(board, cores, lanes, fold, span):
    shape = shape_for(board, *PAPER)
    assert (shape.cores, shape.lanes, shape.fold, shape.span) == (cores, lanes, fold, span)


def test_a_clusters_clock_is_between_a_wide_cores_and_the_target():
    board = BOARDS["ecpix5-85f"]
    assert board.expected_mhz(1) < board.expected_mhz(4) < board.target_mhz


def test_a_tiny_problem_does_not_fill_the_chip():
    board, shape = BOARDS["ecpix5-85f"], shape_for("ecpix5-85f", (12, 10), 128)
    assert (
        estimate_resources(shape, board.family, "usb")["luts"]
        < board.family.get_capacity()["luts"] / 3
    )


def test_long_vectors_fit_with_a_smaller_team():
    assert shape_for("ecpix5-85f", (100, 100), 10_000).team == 4
    with pytest.raises(UnbundleError, match="block rams"):
        shape_for("ecpix5-85f", (100, 100), 10_000, team=32)


def test_cores_team_table_and_span_can_be_chosen():
    shape = shape_for("ecpix5-85f", *PAPER, cores=2, team=2, table=64, span=0)
    assert (shape.cores, shape.team, shape.table, shape.span) == (2, 2, 64, 0)
    with pytest.raises(UnbundleError, match="span is 3"):
        shape_for("ecpix5-85f", *PAPER, span=3)


def test_the_lanes_that_a_refusal_names_leave_out_spare_probes():
    with pytest.raises(UnbundleError, match="--lanes 16 --fold 64 would fit"):
        shape_for("ecpix5-85f", *PAPER, lanes=256, fold=256)


def test_lanes_and_fold_can_be_chosen():
    shape = shape_for("ulx3s-85f", *PAPER, lanes=64, fold=32, writable=True)
    assert (shape.lanes, shape.fold, shape.writable) == (64, 32, True)


def test_with_no_board_the_core_is_the_one_that_sim_runs():
    assert shape_for(None, *LARGE) == Shape.default(*LARGE)
    assert shape_for(None, *PAPER) == replace(Shape.default(*PAPER), buckets=0)


@pytest.mark.parametrize("board", BOARDS)
def test_a_small_space_gets_no_collision_proposer(board):
    assert shape_for(board, *PAPER).buckets == 0


def test_a_large_space_gets_a_bucket_for_each_build_side_key():
    assert shape_for("ecpix5-85f", *LARGE).buckets >= 100 * 100


def test_three_codebooks_get_a_stride_and_keep_their_lanes():
    shape = shape_for("ecpix5-85f", (256,) * 3, 256)
    assert (shape.lanes, shape.fold) == (32, 256)
    assert shape.stride >= 16
    assert shape.buckets >= 16 * 256


def test_a_space_too_large_to_sweep_gets_few_lanes():
    board, shape = BOARDS["ecpix5-85f"], shape_for("ecpix5-85f", (100,) * 4, 2048)
    assert (
        estimate_resources(shape, board.family, "usb")["luts"]
        < board.family.get_capacity()["luts"] / 2
    )


@pytest.mark.parametrize("board", [None, "ecpix5-85f"])
def test_a_stride_can_be_chosen(board):
    assert shape_for(board, (256,) * 3, 256, stride=8).stride == 8
    with pytest.raises(UnbundleError, match="stride is 3"):
        shape_for(board, (256,) * 3, 256, stride=3)
    with pytest.raises(UnbundleError, match="give it --buckets"):
        shape_for(board, *PAPER, stride=8)


def test_buckets_can_be_chosen():
    assert shape_for("ulx3s-25f", *PAPER, buckets=128).buckets == 128
    assert shape_for("ecpix5-85f", *LARGE, buckets=0).buckets == 0
    with pytest.raises(UnbundleError, match="fewer --buckets"):
        shape_for("ulx3s-25f", *PAPER, buckets=1 << 20)


@pytest.mark.parametrize(
    "option", [{"lanes": 0}, {"lanes": 3}, {"fold": 0}, {"fold": 48}, {"buckets": 3}]
)
def test_lanes_and_fold_are_powers_of_two(option):
    with pytest.raises(UnbundleError, match="power of two"):
        shape_for("ulx3s-85f", *PAPER, **option)


def test_too_many_lanes_are_refused_with_a_number_that_fits():
    with pytest.raises(UnbundleError, match="does not fit") as error:
        shape_for("ulx3s-25f", *PAPER, lanes=64, fold=256)
    lanes, fold = map(int, re.search(r"--lanes (\d+) --fold (\d+)", str(error.value)).groups())
    assert shape_for("ulx3s-25f", *PAPER, lanes=lanes, fold=fold).lanes == lanes


def test_codebooks_too_large_are_refused_with_remedies_that_fit():
    with pytest.raises(UnbundleError, match="block rams") as error:
        shape_for("icebreaker", (819, 819), 512)
    size = int(re.search(r"at most (\d+) codewords", str(error.value))[1])
    assert shape_for("icebreaker", (size, size), 512).sizes == (size, size)
    assert shape_for(re.search(r"--board (\S+)", str(error.value))[1], (819, 819), 512).dim == 512
    with pytest.raises(UnbundleError, match="does not fit"):
        shape_for("ulx3s-85f", (65_536,) * 8, 65_536)


def test_any_amaranth_platform_with_a_uart_is_a_board():
    name = "amaranth_boards.ulx3s:ULX3S_45F_Platform"
    small, middle, large = (shape_for(b, *PAPER) for b in ("ulx3s-25f", name, "ecpix5-85f"))
    assert small.lanes < middle.lanes < large.cores * large.lanes


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ulx4s", "there is no board"),
        ("no_such_module:Platform", "cannot load"),
        ("amaranth_boards.ulx3s:Missing", "cannot load"),
        ("json:JSONDecoder", "not an Amaranth platform"),
        ("amaranth.vendor:LatticeECP5Platform", "cannot create"),
        ("amaranth_boards.tinyfpga_bx:TinyFPGABXPlatform", "no resource `uart`"),
    ],
)
def test_a_wrong_board_is_named(name, cause):
    with pytest.raises(UnbundleError, match=cause):
        find_board(name)


@pytest.mark.parametrize("board", ["icebreaker", "ecpix5-85f"])
def test_estimate_predicts_the_cycles_of_other_queries(board, tmp_path):
    books = Codebooks.random(*PAPER, seed=5)
    books.save(tmp_path / "books.npz")
    arguments = ["estimate", str(tmp_path / "books.npz"), "--board", board, "--terms", "16"]
    figures = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    queries = books.encode(random_terms(books, 200, 16, np.random.default_rng(1)))
    result = Decoder(books, board=board).decode(queries)
    assert figures["cycles"] == pytest.approx(result.cycles.mean(), rel=0.1)
    assert figures["accuracy"] > 0.99
    assert 0 < figures["end_to_end_rate"] < figures["link_limited_rate"] <= figures["core_rate"]
    assert 0 < figures["model_rate"] < figures["host_rate"]
