"""Order by permutation: a word as a sum of letters in their places, and as a bag of trigrams."""

from string import ascii_lowercase

import unbundle as ub

letters = ub.Vocabulary(list(ascii_lowercase), dim=512)
word = "resonator"

spelled = ub.bundle([ub.permute(letters[c], len(word) - 1 - i) for i, c in enumerate(word)])
with ub.Decoder(letters.positions(len(word))) as decoder:
    terms = decoder.decode(spelled).terms
# The codebook lists every letter at place 0, then at place 1, and so on.
in_order = sorted(terms, key=lambda term: term.indices)
print("letters:", *(label for (label,) in in_order))

# A trigram is one term, whose factors are the same codebook permuted twice, once and not at all.
trigrams = ub.bundle(
    [
        ub.bind(ub.permute(letters[a], 2), ub.permute(letters[b]), letters[c])
        for a, b, c in zip(word, word[1:], word[2:], strict=False)
    ]
)
with ub.Decoder(letters.ngrams(3)) as decoder:
    print("trigrams:", *sorted("".join(term) for term in decoder.decode(trigrams).terms))
