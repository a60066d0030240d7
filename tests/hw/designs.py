# amaranth: UnusedElaboratable=no
"""Small designs that together instantiate every component of the gateware."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from amaranth import Fragment

from unbundle import Codebooks, Standalone
from unbundle.spec.shape import Shape
from unbundle_boards.design import UartBridge
from unbundle_hw.export import AxiCore
from unbundle_hw.link.usb import UsbSerial
from unbundle_hw.top import Top
from unbundle_sim.scenarios import make_random_books

ONE_ROW = Shape((3, 4), 16, rows=1, probes=1, fold=4, table=16, team=2, span=8, writable=True)
TWO_ROWS = Shape(
    (3, 4),
    16,
    2,
    1,
    fold=16,
    table=16,
    team=1,
    writable=True,
    buckets=4,
    stride=2,
    span=16,
    cores=2,
)


@cache
def elaborate_designs() -> list[Fragment]:
    books = make_random_books(np.random.default_rng(0), ONE_ROW)
    standalone = Standalone(Codebooks.random((4, 3), 32, seed=0), max_cycles=2000)
    designs = [
        UartBridge(Top(ONE_ROW, books, queue_words=4), 25e6, 3_000_000),
        AxiCore(TWO_ROWS, books),
        standalone.component(),
        UsbSerial(),
    ]
    return [Fragment.get(design, None) for design in designs]


def walk_fragments(fragment: Fragment) -> Iterator[Fragment]:
    yield fragment
    for subfragment, _, _ in fragment.subfragments:
        yield from walk_fragments(subfragment)


def list_components() -> list[tuple[object, Fragment]]:
    """Each elaborated instance of one of this project's classes, with its fragment."""
    return [
        (origin, fragment)
        for design in elaborate_designs()
        for fragment in walk_fragments(design)
        for origin in fragment.origins or ()
        if type(origin).__module__.startswith("unbundle_")
    ]
