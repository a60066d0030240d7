"""The scenes of Frady et al. (2020): coloured digits in a 3 x 3 grid, all in one vector."""

import numpy as np

import unbundle as ub

labels = {
    "vertical": ["top", "middle", "bottom"],
    "horizontal": ["left", "centre", "right"],
    "colour": ["blue", "green", "cyan", "red", "pink", "yellow", "white"],
    "digit": [str(digit) for digit in range(10)],
}
books = ub.Codebooks({name: ub.Vocabulary(words, dim=500) for name, words in labels.items()})

scene = [
    ("top", "left", "cyan", "7"),
    ("middle", "right", "pink", "3"),
    ("bottom", "left", "red", "8"),
]
# A network that maps an image to this vector does so imperfectly.
vector = books.encode(scene) + np.random.default_rng(0).normal(0, 1, books.dim)

with ub.Decoder(books) as decoder:
    result = decoder.decode(vector)

print(result)
for vertical, horizontal, colour, digit in sorted(result.terms):
    print(f"a {colour} {digit} at the {vertical} {horizontal}")
