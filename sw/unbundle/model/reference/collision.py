"""The collision proposer: a hash join on a few of the residual's largest elements.

A true term probably has the residual's sign at all of those coordinates, which form the hash key.
There, the product of its probe-side factors, times that sign, equals the product of its build-side
factors, so a hash table of build-side products finds it in one lookup.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from unbundle.model.reference.state import State
from unbundle.model.reference.vectors import Key
from unbundle.spec.arrays import Ints
from unbundle.spec.collisions import DITHER_BITS, GREEDY_DITHER_BASE, SIGNATURE_BITS
from unbundle.spec.events import Signal
from unbundle.spec.lfsr import STATE_BITS
from unbundle.spec.settings import Round


def propose_collisions(state: State, current: Round) -> Iterator[Key]:
    """Run `width` hash trials, and yield the collisions at a distance below `current.admit`."""
    for _ in range(state.settings.width):
        coordinates, hash_columns = sample_coordinates(state)
        negative = (state.residual < 0) != current.negate
        books = [extract_signatures(book < 0, coordinates) for book in state.books]
        for book in books:
            state.observe(Signal.SIGNATURE, book)
        for key, distance in find_collisions(
            state, books, extract_signatures(negative, coordinates), hash_columns
        ):
            state.observe(Signal.COLLISION, (key, distance))
            if distance < current.admit:
                yield key


def sample_coordinates(state: State) -> tuple[Ints, Ints]:
    """Return the coordinate sampled in each column, and the columns that form the hash key."""
    seed, greedy = state.next_trial_seed(), state.trial_count % 2 == 0
    state.trial_count += 1
    phases = np.arange(1, state.shape.dim + 1) * seed % (1 << STATE_BITS)
    dither = (phases >> STATE_BITS - DITHER_BITS) + greedy * GREEDY_DITHER_BASE
    scores = np.maximum(state.residual, ~state.residual) * dither
    scores = np.pad(scores, (0, -len(scores) % SIGNATURE_BITS)).reshape(-1, SIGNATURE_BITS)
    columns, best, count = np.arange(SIGNATURE_BITS), scores.max(axis=0), state.settings.hash_bits
    runs = (columns[columns * count // SIGNATURE_BITS == run] for run in range(count))
    hash_columns = [run[best[run].argmax()] for run in runs]
    return scores.argmax(axis=0) * SIGNATURE_BITS + columns, np.array(hash_columns)


def extract_signatures(negative: NDArray[np.bool_], coordinates: Ints) -> Ints:
    """Return the bits at `coordinates`. A product's signature is the XOR of its factors'."""
    in_range = coordinates < negative.shape[-1]
    return (negative[..., coordinates * in_range] & in_range).astype(np.int64)


def find_collisions(
    state: State, books: list[Ints], target: Ints, hash_columns: Ints
) -> Iterator[tuple[Key, int]]:
    """Yield the products that match `target` in `hash_columns`, with their Hamming distances.

    A bucket keeps only the last build-side product of a partition that hashes to it.
    """

    def bind_signatures(first: int, key: Key) -> Ints:
        return (
            sum((books[first + offset][index] for offset, index in enumerate(key)), 0 * target) % 2
        )

    split, lengths = state.shape.join_split.probe_side_factors, state.shape.lengths
    build_keys = np.ndindex(*lengths[split:])
    while partition := list(islice(build_keys, 1 << len(hash_columns))):
        buckets = {
            bind_signatures(split, build_key)[hash_columns].tobytes(): build_key
            for build_key in partition
        }
        for probe_key in np.ndindex(*lengths[:split]):
            required = bind_signatures(0, probe_key) ^ target
            if (build_key := buckets.get(required[hash_columns].tobytes())) is not None:
                yield (
                    probe_key + build_key,
                    int((required ^ bind_signatures(split, build_key)).sum()),
                )
