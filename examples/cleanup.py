"""A cleanup memory recovers items after 30% of their bits are flipped.

Give a device to run it elsewhere: `python cleanup.py sim`, or a board's serial port.
"""

import sys

import numpy as np

import unbundle as ub

DIM = 1024
items = ub.Vocabulary([f"item{i}" for i in range(200)], DIM)

rng = np.random.default_rng(0)
flips = np.where(np.arange(DIM) < 0.3 * DIM, -1, 1)
damaged = [vector * rng.permutation(flips) for vector in items.values()]

with ub.CleanupMemory(items, device=sys.argv[1] if sys.argv[1:] else "model") as memory:
    recovered = memory.cleanup(damaged)
    stranger = memory.cleanup(rng.choice([-1, 1], DIM))

right = sum(found == name for found, name in zip(recovered, items, strict=True))
print(f"recovered {right} of {len(items)}")
print(f"a vector that was never stored: {stranger}")
