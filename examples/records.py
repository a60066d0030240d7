"""Records of roles and fillers: read one field, or all of them at once."""

import unbundle as ub

roles = ub.Vocabulary(["animal", "colour", "home", "food"], dim=512)
fillers = ub.Vocabulary(
    ["fox", "owl", "frog", "red", "grey", "green", "den", "barn", "pond", "mice", "flies"], dim=512
)

fields = {"animal": "owl", "colour": "grey", "home": "barn", "food": "mice"}
record = ub.bundle([ub.bind(roles[role], fillers[filler]) for role, filler in fields.items()])

with ub.CleanupMemory(fillers) as memory:
    print("home:", memory.cleanup(ub.unbind(record, roles["home"])))

# The decoder needs to know neither which roles are filled nor how many.
with ub.Decoder(ub.Codebooks({"role": roles, "filler": fillers})) as decoder:
    result = decoder.decode(record)
print(result.status, dict(sorted(result.terms)))
