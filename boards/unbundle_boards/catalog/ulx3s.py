"""Radiona ULX3S: an ECP5 of speed grade 6."""

from amaranth_boards.ulx3s import ULX3S_25F_Platform, ULX3S_85F_Platform

from unbundle_boards.board import Board

ULX3S_25F = Board("ulx3s-25f", ULX3S_25F_Platform, loader="ulx3s", top_baud=3_000_000)
ULX3S_85F = Board(
    "ulx3s-85f", ULX3S_85F_Platform, loader="ulx3s", top_baud=3_000_000, reached_mhz=88
)
