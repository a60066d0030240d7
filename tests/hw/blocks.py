"""What the benches of single blocks share."""

import numpy as np

from unbundle_hw import layouts
from unbundle_sim.scenarios import make_random_books


def pack_fields(layout, **fields):
    return layout.const(fields).as_value().value


def pack_setup(**fields):
    return pack_fields(layouts.SETUP, **fields)


def pack_word(bits):
    return sum(int(bit) << i for i, bit in enumerate(bits))


def split_chunks(shape, bits):
    return [
        pack_word(bits[offset : offset + shape.fold]) for offset in range(0, shape.dim, shape.fold)
    ]


def pack_indices(shape, indices):
    return sum(int(i) << offset for i, offset in zip(indices, shape.key_offsets, strict=False))


def pack_entry(shape, indices, weight):
    return pack_fields(
        layouts.make_entry_layout(shape),
        key=pack_indices(shape, indices),
        weight=abs(weight),
        negative=weight < 0,
    )


def make_books(shape):
    return make_random_books(np.random.default_rng(0), shape)
