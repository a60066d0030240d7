"""Cleanup memory: the decoder with one factor."""

import math
from typing import Any, Self

from unbundle.decoder import Decoder
from unbundle.estimation.validation import KNOWN_COUNT_EVIDENCE
from unbundle.results.result import QueryResult, Result
from unbundle.search.tuning import DEFAULT_TUNING
from unbundle.spec.errors import UnbundleError
from unbundle.vsa.codebooks import Codebooks
from unbundle.vsa.naming import Label


class CleanupMemory:
    """Finds the stored items in noisy vectors, on any device.

    `items` is a `Vocabulary`, a dict of vectors or an (M, D) array. `labels`, `bits`, `model` and
    `blocks` are those of `Codebooks`, and the other options those of `Decoder`.
    """

    def __init__(
        self,
        items: Any,
        labels: Any = None,
        bits: str | None = None,
        model: str | None = None,
        blocks: int | None = None,
        **options: Any,
    ) -> None:
        named = {} if labels is None else {"item": labels}
        self.books = Codebooks({"item": items}, named, bits, model, blocks)
        self._decoder = Decoder(self.books, **options)

    def recall(self, vectors: Any, terms: Any = None, **settings: Any) -> Result | QueryResult:
        """Every item that is bundled in each vector, with weights and a status."""
        return self._decoder.decode(vectors, terms, **settings)

    def cleanup(self, vectors: Any) -> Label | list[Label | None] | None:
        """The label of the strongest item, or None where no item stands clear of chance.

        A batch gives a list.
        """
        return _labels(self.recall(vectors, terms=1, signed=False))

    def close(self) -> None:
        self._decoder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _labels(result: Result | QueryResult) -> Any:
    return list(map(_labels, result)) if isinstance(result, Result) else _label(result)


def _label(result: QueryResult) -> Label | None:
    if not result.counts:
        return None
    # A similar row that is nearly as near also makes an answer unreliable.
    evidence = DEFAULT_TUNING.min_evidence - KNOWN_COUNT_EVIDENCE
    chance = math.sqrt(2 * (math.log(result.books.sizes[0]) + evidence))
    if result.status == "unreliable" and result.scores[0] <= chance:
        return None
    term = result.terms[0]
    if term.alternatives:
        raise UnbundleError(f"the answer is {term}, stored as one vector; use recall to get all")
    return term[0]
