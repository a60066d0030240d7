"""torchhd's tensors in, labels out. Needs `pip install torch-hd`."""

import torch
import torchhd

import unbundle as ub

labels = {"colour": ["red", "green", "blue"], "shape": ["circle", "square", "star"]}
torch.manual_seed(0)

# MAP tensors are bipolar. BSC tensors are bits, and their type says how to read them.
for vsa in ("MAP", "BSC"):
    colours, shapes = torchhd.random(3, 1000, vsa), torchhd.random(3, 1000, vsa)
    # Red square, green star and blue circle.
    scene = torchhd.multiset(torchhd.bind(colours, shapes[[1, 2, 0]]))

    books = ub.Codebooks({"colour": colours, "shape": shapes}, labels=labels)
    with ub.Decoder(books) as decoder:
        result = decoder.decode(scene)
    print(vsa, result.status, sorted(result.terms))
