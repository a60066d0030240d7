"""Arithmetic on *atoms*, the vectors of products, for every model.

An atom is a row of 64-bit words. It holds bits for bipolar codebooks, where a set bit is -1, and
the float64 coordinates of an `Embedding` otherwise. No other compiled code tells the two apart.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from unbundle.spec.arrays import Bits, Floats, Ints
from unbundle.support.jit import jit_allocating, jit_inline, jit_no_refcount, popcount
from unbundle.support.signs import WORD, subtract_signed, sum_signed
from unbundle.vsa.codebooks import Codebooks


class Binding(IntEnum):
    XOR = 0
    REAL = 1
    COMPLEX = 2
    OUTER = 3


XOR, REAL, COMPLEX, OUTER = map(int, Binding)

GRAM_CHUNK = 1024
"""Coordinates that are multiplied at a time, so that six atoms stay in the cache."""


MAX_GROUP_WORDS = 1 << 18
"""The products of adjacent factors are tabulated up to this size, which saves multiplications."""


class Dictionary(NamedTuple):
    codewords: Bits
    """The products of each group of factors, end to end and padded to one length."""
    constant: Bits
    """The atom of the all-ones vector, whose weight is the offset."""
    sizes: Ints
    """(F,)"""
    groups: Ints
    """(G, 4): the first factor, the end of the factors, the first row and the words in a row."""
    binding: int
    dim: int
    """The degrees of freedom of a query."""


def build_dictionary(books: Codebooks) -> Dictionary:
    if embedding := books.embedding:
        tables, dim = list(embedding.factors), embedding.dim
        constant = embedding.compute_coordinates(np.ones(books.dim)).view(np.uint64)
        binding = OUTER if embedding.is_outer else COMPLEX if embedding.is_complex else REAL
    else:
        tables, dim, binding = list(books.packed), books.dim, XOR
        constant = np.zeros_like(tables[0][0])
    bounds = list(range(len(tables) + 1))
    for index in range(len(tables) - 1, 0, -1) if binding in (REAL, COMPLEX) else ():
        if len(tables[index - 1]) * len(tables[index]) * len(constant) <= MAX_GROUP_WORDS:
            products = tables[index - 1][:, None] * tables.pop(index)
            tables[index - 1] = products.reshape(-1, products.shape[2])
            del bounds[index]
    tables = [table.view(np.uint64) for table in tables]
    starts, lengths = np.cumsum([0, *map(len, tables)]), [table.shape[1] for table in tables]
    codewords = np.zeros((starts[-1], max(lengths)), np.uint64)
    for start, table in zip(starts, tables, strict=False):
        codewords[start : start + len(table), : table.shape[1]] = table
    groups = np.column_stack([bounds[:-1], bounds[1:], starts[:-1], lengths])
    return Dictionary(codewords, constant, np.array(books.sizes), groups, binding, dim)


@jit_allocating
def build_atoms(dictionary: Dictionary, terms: Ints) -> Bits:
    """Return an atom for each of the (K, F) terms, followed by the constant's."""
    atoms = np.empty((len(terms) + 1, len(dictionary.constant)), np.uint64)
    for index in range(len(terms)):
        _bind(dictionary, terms[index], atoms[index])
    for word in range(atoms.shape[1]):
        atoms[-1, word] = dictionary.constant[word]
    return atoms


@jit_inline
def _bind(dictionary: Dictionary, term: Ints, atom: Bits) -> None:
    # The last group comes first, because its index runs fastest in an outer product.
    filled = 0
    for group in range(len(dictionary.groups) - 1, -1, -1):
        row, length = 0, dictionary.groups[group, 3]
        for factor in range(dictionary.groups[group, 0], dictionary.groups[group, 1]):
            row = row * dictionary.sizes[factor] + term[factor]
        codeword = dictionary.codewords[dictionary.groups[group, 2] + row]
        if not filled:
            for word in range(length):
                atom[word] = codeword[word]
            filled = length
            continue
        if dictionary.binding == XOR:
            for word in range(filled):
                atom[word] ^= codeword[word]
            continue
        values, others = atom.view(np.float64), codeword.view(np.float64)
        if dictionary.binding == REAL:
            for i in range(filled):
                values[i] *= others[i]
        elif dictionary.binding == COMPLEX:
            for pair in range(filled // 2):
                j = np.uint64(2 * pair)  # An unsigned index needs no test for wraparound.
                real, imaginary = values[j], values[j + np.uint64(1)]
                other_real, other_imaginary = others[j], others[j + np.uint64(1)]
                values[j] = real * other_real - imaginary * other_imaginary
                values[j + np.uint64(1)] = real * other_imaginary + imaginary * other_real
        else:
            for outer in range(length - 1, -1, -1):
                block = values[outer * filled : (outer + 1) * filled]
                for i in range(filled):
                    block[i] = values[i] * others[outer]
            filled *= length


@jit_no_refcount
def compute_dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@jit_inline
def compute_overlap(dictionary: Dictionary, a: Bits, b: Bits) -> float:
    """The dot product of two atoms."""
    if dictionary.binding != XOR:
        return compute_dot(a.view(np.float64), b.view(np.float64))
    return float(dictionary.dim - 2 * _count_differences(a, b))


@jit_allocating
def compute_gram(dictionary: Dictionary, atoms: Bits) -> Floats:
    if dictionary.binding != XOR:
        return _compute_float_gram(atoms.view(np.float64))
    gram = np.empty((len(atoms), len(atoms)))
    for a in range(len(atoms)):
        for b in range(a + 1):
            gram[a, b] = gram[b, a] = dictionary.dim - 2 * _count_differences(atoms[a], atoms[b])
    return gram


@jit_allocating
def correlate(dictionary: Dictionary, atoms: Bits, vector: Floats) -> Floats:
    """Return the dot product of each atom with `vector`."""
    dots = np.empty(len(atoms))
    for index in range(len(atoms)):
        atom, previous = atoms[index], atoms[index - 1]
        if dictionary.binding != XOR:
            dots[index] = compute_dot(atom.view(np.float64), vector)
        elif index and _count_differences(atom, previous) < len(atom):
            dots[index] = dots[index - 1] + _correlate_difference(atom, previous, vector)
        else:
            dots[index] = _correlate_bits(atom, vector)
    return dots


@jit_allocating
def subtract_atoms(dictionary: Dictionary, vector: Floats, atoms: Bits, weights: Floats) -> Floats:
    """Return `vector` minus the weighted sum of the atoms."""
    residual = vector.copy()
    for index in range(len(weights)):
        if weights[index]:
            subtract_atom(dictionary, residual, atoms[index], weights[index])
    return residual


@jit_no_refcount
def subtract_atom(dictionary: Dictionary, vector: Floats, atom: Bits, weight: float) -> None:
    if dictionary.binding != XOR:
        values = atom.view(np.float64)
        for i in range(len(vector)):
            vector[i] -= weight * values[i]
        return
    word_count = len(vector) // WORD
    for word in range(word_count):
        subtract_signed(vector, WORD * word, atom[word], weight)
    for i in range(WORD * word_count, len(vector)):
        vector[i] -= -weight if atom[-1] >> np.uint64(i % WORD) & np.uint64(1) else weight


@jit_allocating
def _compute_float_gram(atoms: Floats) -> Floats:
    """In tiles of 3 x 3, whose sums stay in registers. BLAS would compute both triangles."""
    last, gram = len(atoms) - 1, np.zeros((len(atoms) + 2, len(atoms) + 2))
    for start in range(0, atoms.shape[1], GRAM_CHUNK):
        stop = start + GRAM_CHUNK
        for a in range(0, len(atoms), 3):
            a0, a1 = atoms[a, start:stop], atoms[min(a + 1, last), start:stop]
            a2 = atoms[min(a + 2, last), start:stop]
            for b in range(0, a + 1, 3):
                _add_tile(gram, a, b, a0, a1, a2, atoms, start)
    result = np.empty((len(atoms), len(atoms)))
    for a in range(len(atoms)):
        for b in range(a + 1):
            result[a, b] = result[b, a] = gram[a, b]
    return result


@jit_no_refcount
def _add_tile(
    gram: Floats, a: int, b: int, a0: Floats, a1: Floats, a2: Floats, atoms: Floats, start: int
) -> None:
    b0, b1 = atoms[b, start:], atoms[min(b + 1, len(atoms) - 1), start:]
    b2 = atoms[min(b + 2, len(atoms) - 1), start:]
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
    for i in range(len(a0)):
        s00, s01, s02 = s00 + a0[i] * b0[i], s01 + a0[i] * b1[i], s02 + a0[i] * b2[i]
        s10, s11, s12 = s10 + a1[i] * b0[i], s11 + a1[i] * b1[i], s12 + a1[i] * b2[i]
        s20, s21, s22 = s20 + a2[i] * b0[i], s21 + a2[i] * b1[i], s22 + a2[i] * b2[i]
    for index, total in enumerate((s00, s01, s02, s10, s11, s12, s20, s21, s22)):
        gram[a + index // 3, b + index % 3] += total


@jit_inline
def _count_differences(a: Bits, b: Bits) -> int:
    count = 0
    for word in range(len(a)):
        count += popcount(a[word] ^ b[word])
    return count


@jit_no_refcount
def _correlate_bits(atom: Bits, vector: Floats) -> float:
    total, word_count = 0.0, len(vector) // WORD
    for word in range(word_count):
        total += sum_signed(vector, WORD * word, atom[word])
    for i in range(WORD * word_count, len(vector)):
        total += -vector[i] if atom[-1] >> np.uint64(i % WORD) & np.uint64(1) else vector[i]
    return total


@jit_no_refcount
def _correlate_difference(atom: Bits, previous: Bits, vector: Floats) -> float:
    """Of `atom - previous`. A scan along a level code then reads each element only once."""
    total = 0.0
    for word in range(len(atom)):
        flipped, negative = np.int64(previous[word] ^ atom[word]), np.int64(atom[word])
        while flipped:
            bit = popcount(~flipped & flipped - 1)
            total += (
                -vector[WORD * word + bit] if negative >> bit & 1 else vector[WORD * word + bit]
            )
            flipped &= flipped - 1
    return 2 * total
