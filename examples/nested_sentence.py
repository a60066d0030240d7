"""Bill knows that [John kissed Mary]: a permutation quotes the inner sentence."""

import unbundle as ub

roles = ub.Vocabulary(["agent", "verb", "patient"], dim=1024)
words = ub.Vocabulary(["Bill", "John", "Mary", "knows", "kissed", "saw"], dim=1024)
books = ub.Codebooks({"role": roles, "word": words})

inner = books.encode([("agent", "John"), ("verb", "kissed"), ("patient", "Mary")])
# Unquoted, patient * patient would cancel and leave Mary bound to nothing.
quoted = ub.bind(roles["patient"], ub.permute(inner))
sentence = ub.bundle(books.encode([("agent", "Bill"), ("verb", "knows")]), quoted)

# Each level is noise to the other, so both come back as approximate.
with ub.Decoder(books) as decoder:
    outer = dict(decoder.decode(sentence).terms)
    unquoted = ub.permute(ub.unbind(sentence, roles["patient"]), -1)
    clause = dict(decoder.decode(unquoted).terms)

print(f"{outer['agent']} {outer['verb']} that", clause["agent"], clause["verb"], clause["patient"])
