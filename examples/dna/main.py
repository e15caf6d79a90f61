"""The other strand of some DNA, from a slow C extension. docs/extensions.md builds it and finds out why."""

import dna

strand = b"GATTACA" * 50_000
print(dna.complement(strand).count(b"T"), "thymines")
