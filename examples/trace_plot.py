"""Plot one decode of 28 terms to a file. Needs `pip install matplotlib`."""

import sys

import numpy as np

import unbundle as ub

books = ub.Codebooks.random((110, 110), dim=256, seed=0)
query = books.encode(np.random.default_rng(1).integers(110, size=(28, 2)))

with ub.Decoder(books) as decoder:
    figure = ub.plot_trace(decoder, query)
path = sys.argv[1] if sys.argv[1:] else "trace.png"
figure.savefig(path, dpi=100)
print(f"wrote {path}")
