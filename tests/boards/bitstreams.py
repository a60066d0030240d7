"""The clock that a bitstream's PLL really makes, read back by the tools that unpack one."""

import re
from dataclasses import replace

from unbundle_hw import tools

# Project IceStorm's map of the UP5K: the row and column of each PLL bit in two I/O tiles.
PLL_BITS = (0, 2), (0, 3), (3, 3), (2, 2), (2, 3), (5, 3), (4, 2), (4, 3), (7, 3)
PLL_TILES = "10 31", "11 31"


def unpack_bitstream(packer, bitstream, *arguments):
    unpacker = replace(packer, command=packer.command.replace("pack", "unpack"), variable="UNPACK")
    unpacker.run(bitstream.name, *arguments, "unpacked.txt", cwd=bitstream.parent)
    return bitstream.with_name("unpacked.txt").read_text()


def read_icebreaker_mhz(bitstream):
    text = unpack_bitstream(tools.ICEPACK, bitstream)
    tiles = [text.partition(f".io_tile {tile}\n")[2].split()[:16] for tile in PLL_TILES]
    bits = [rows[row][column] for rows in tiles for row, column in PLL_BITS]
    divr, divf, divq = (int("".join(bits[a:b])[::-1], 2) for a, b in ((0, 4), (4, 11), (11, 14)))
    return 12 * (divf + 1) / (divr + 1) / 2**divq


def read_ulx3s_mhz(bitstream):
    words = dict(
        re.findall(r"word: (CLK\w+)_DIV ([01]+)", unpack_bitstream(tools.ECPPACK, bitstream))
    )
    reference, feedback, loop, output = (
        int(words.get(name, "0"), 2) + 1 for name in ("CLKI", "CLKFB", "CLKOP", "CLKOS")
    )
    return 25 / reference * feedback * loop / output


def read_tang_nano_mhz(bitstream):
    text = unpack_bitstream(tools.GOWIN_PACK, bitstream, "-d", "GW1N-9C", "-o")
    values = dict(re.findall(r"PLL_0\.(\w+)_SEL = (\d+);", text))
    return 27 * (int(values["FBDIV"]) + 1) / (int(values["IDIV"]) + 1)


CLOCK_MHZ = {
    "icebreaker": read_icebreaker_mhz,
    "ulx3s-25f": read_ulx3s_mhz,
    "tang-nano-9k": read_tang_nano_mhz,
}
