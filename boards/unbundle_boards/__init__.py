"""Boards: which core fits each, and building it to a bitstream."""

from unbundle_boards.board import Board, Limits
from unbundle_boards.catalog import BOARDS, find_board
from unbundle_boards.sizing import shape_for

__all__ = ["BOARDS", "Board", "Limits", "find_board", "shape_for"]
