"""The workloads on which the decode loop's constants are tuned."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unbundle import Codebooks
from unbundle.bench import DIM, SIZES
from unbundle.bench.trials import Distortion, Terms, noisy, random_terms, signs


class Inputs(NamedTuple):
    books: Codebooks
    queries: NDArray[Any]
    expected: Terms
    options: dict[str, Any]


class Workload(NamedTuple):
    term_count: int
    query_count: int
    distortion: Distortion | None = None
    options: dict[str, Any] | None = None
    sizes: tuple[int, ...] = SIZES
    dim: int = DIM
    model: str = "map"
    weights: tuple[float, ...] = (1,)
    """Repeated for as many terms as there are."""

    def draw(self, query_count: int, seed: int) -> Inputs:
        rng = np.random.default_rng([seed, self.term_count])
        books = Codebooks.random(self.sizes, self.dim, rng, model=self.model)
        terms = random_terms(books, query_count, self.term_count, rng)
        weights = np.tile(np.resize(self.weights, self.term_count), (query_count, 1))
        queries = books.encode(terms, weights)
        queries = self.distortion(queries, rng) if self.distortion else queries
        return Inputs(books, queries, terms, self.options or {})


def add_spike(queries: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    return noisy(0.5)(queries, rng) + 500 * np.eye(1, queries.shape[1], 7)


def add_offset(queries: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    return noisy(1)(queries, rng) + rng.uniform(0, 2, (len(queries), 1))


WORKLOADS = {
    "light": Workload(8, 100),
    "medium": Workload(20, 60),
    "near capacity": Workload(34, 20),
    "noisy": Workload(12, 60, noisy(1)),
    "very noisy": Workload(20, 30, noisy(2)),
    "over capacity": Workload(60, 2),
    "weak terms": Workload(8, 40, noisy(1), weights=(2, 1, 0.5, 0.3)),
    "wide weights": Workload(13, 30, weights=(1000, *[1] * 12)),
    "integer weights": Workload(24, 10, weights=(1, 2, 3)),
    "signed": Workload(8, 40, weights=(1, -1)),
    "spike": Workload(12, 20, add_spike),
    "offset": Workload(8, 30, add_offset),
    "one bit": Workload(10, 30, signs, {"terms": 10}),
    "sign, small space": Workload(5, 30, signs, sizes=(3, 4, 5), dim=2048),
    "scenes": Workload(9, 60, noisy(1), sizes=(22, 5, 6, 10), dim=512),
    "tiny": Workload(4, 60, noisy(1), sizes=(8, 8)),
    "collisions": Workload(16, 20, sizes=(819, 819), dim=512),
    "resonators": Workload(8, 20, options={"proposer": "resonator"}),
    "three factors": Workload(2, 20, None, {"proposer": "resonator"}, (40,) * 3, 1024),
    "mixed": Workload(8, 40, options={"terms": 8, "method": "mixed"}),
    "FHRR": Workload(20, 20, noisy(1), sizes=(40, 40), dim=128, model="fhrr"),
    "large FHRR": Workload(8, 6, noisy(1), sizes=(400, 400), model="fhrr"),
}
