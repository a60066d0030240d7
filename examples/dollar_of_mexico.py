"""Kanerva's analogy: what is the dollar of Mexico?"""

import unbundle as ub

roles = ub.Vocabulary(["name", "capital", "currency"], dim=1024)
things = ub.Vocabulary(["USA", "Washington", "dollar", "Mexico", "Mexico City", "peso"], dim=1024)
books = ub.Codebooks({"role": roles, "filler": things})

usa = books.encode([("name", "USA"), ("capital", "Washington"), ("currency", "dollar")])
mexico = books.encode([("name", "Mexico"), ("capital", "Mexico City"), ("currency", "peso")])

# The roles cancel in the product, which leaves USA * Mexico + dollar * peso + ... and noise.
mapping = ub.bind(usa, mexico)

with ub.CleanupMemory(things) as memory:
    for thing in ("dollar", "Washington"):
        print(f"The {thing} of Mexico is: {memory.cleanup(ub.unbind(mapping, things[thing]))}")
