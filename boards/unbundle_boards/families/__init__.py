"""What differs from one FPGA family to the next: its PLL, its tools and its cells."""

from amaranth.build import Platform

from unbundle_boards.families.base import Family
from unbundle_boards.families.ecp5 import Ecp5
from unbundle_boards.families.gowin import Gowin
from unbundle_boards.families.ice40 import Ice40
from unbundle_boards.families.xilinx import Series7


def detect_family(platform: Platform) -> Family:
    families = (family(platform) for family in (Ice40, Ecp5, Gowin, Series7))
    return next((family for family in families if family.matches()), Family(platform))
