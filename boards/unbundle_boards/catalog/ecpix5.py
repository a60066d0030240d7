"""LambdaConcept ECPIX-5: an ECP5 of speed grade 8, with a high-speed USB PHY."""

from typing import ClassVar

from amaranth_boards.ecpix5 import ECPIX585Platform

from unbundle_boards.board import Board, Limits


class Ecpix5(ECPIX585Platform):
    # Where the PHY's pins are on the die, by Project Trellis's iodb.json.
    ulpi_column = 124
    ulpi_rows: ClassVar = {
        "data": (53, 53, 53, 50, 53, 41, 86, 47),
        "dir": (35,),
        "nxt": (35,),
        "stp": (38,),
    }


ECPIX5_85F = Board(
    "ecpix5-85f",
    Ecpix5,
    loader="ecpix5",
    clock_mhz=140,
    reached_mhz=113,
    cluster_mhz=126,
    top_baud=12_000_000,
    links=("usb", "uart"),
    limits=Limits(cores=4),
)
