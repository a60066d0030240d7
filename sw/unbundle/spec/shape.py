"""The parameters of one core, and the widths that follow from them."""

import math
from dataclasses import asdict, dataclass

from unbundle.spec.collisions import (
    MAX_BUCKETS,
    MAX_STRIDE,
    SIGNATURE_BITS,
    JoinSplit,
    choose_join_split,
    get_max_useful_buckets,
)
from unbundle.spec.errors import UnbundleError
from unbundle.spec.subsampling import SUBSAMPLE_RATIO, should_subsample

MAX_FACTORS = 8
MAX_SIZE = 65_536
MIN_DIM, MAX_DIM = 16, 65_536
MAX_TERMS = 1024
MAX_TABLE = 4096
MAX_TEAM = 32
MAX_CORES = 8
MAX_ROWS, MAX_PROBES = 16, 32
MAX_PLANES = 12
MAX_BLOCK = 16
MAX_SCHEDULE = 256
UNIT = 64
"""A weight of one, in the fixed point of the residual."""


def count_index_bits(count: int) -> int:
    """Return the width of an index into `count` items: at least one bit."""
    return max(1, (count - 1).bit_length())


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def get_max_useful_table(dim: int) -> int:
    """The table size past which capacity no longer grows."""
    return min(MAX_TABLE, max(64, 2 << count_index_bits(dim)))


def get_factor_order(sizes: tuple[int, ...]) -> list[int]:
    """The factors as the core numbers them: the largest last, since a sweep streams that one."""
    return sorted(range(len(sizes)), key=sizes.__getitem__)


def check_problem(sizes: tuple[int, ...], dim: int) -> None:
    """Raise `UnbundleError` if `sizes` or `dim` exceeds the limits."""
    if not 1 <= len(sizes) <= MAX_FACTORS:
        raise UnbundleError(f"{len(sizes)} codebooks given; use 1 to {MAX_FACTORS}")
    for size in sizes:
        if not 1 <= size <= MAX_SIZE:
            raise UnbundleError(f"a codebook has {size:,} codewords; use 1 to {MAX_SIZE:,}")
    if not MIN_DIM <= dim <= MAX_DIM:
        raise UnbundleError(f"codewords have dimension {dim:,}; use {MIN_DIM} to {MAX_DIM:,}")


@dataclass(frozen=True)
class Shape:
    """One core, and how many such share the queries.

    `rows`, `probes`, `fold`, `stride` and `cores` change the speed and never the results. `table`,
    `team` and `buckets` cap the settings.
    """

    sizes: tuple[int, ...]
    dim: int
    rows: int
    """Codewords read in a cycle. With one row the core holds the codebooks once, not twice."""
    probes: int
    """Vectors that each row is compared with."""
    fold: int
    """Elements of a vector handled in a cycle."""
    table: int
    """Candidates that the table holds."""
    team: int = MAX_TEAM
    """Resonators that can run together."""
    writable: bool = False
    """Whether codeword packets may replace the codebooks."""
    buckets: int = 0
    """Entries in the collision proposer's table. A core with none lacks that proposer."""
    span: int = 0
    """Bits of a sketch that a lane compares in a cycle. 0 disables subsampled sweeps."""
    stride: int = 1
    """Probe-side products whose buckets the collision proposer tests in a cycle."""
    cores: int = 1
    """Each decodes a query of its own, so they raise the rate and leave the cycles as they are."""

    def __post_init__(self) -> None:
        check_problem(self.sizes, self.dim)
        for name, high in ("cores", MAX_CORES), ("probes", MAX_PROBES):
            if not 1 <= getattr(self, name) <= high:
                raise UnbundleError(f"{name} is {getattr(self, name)}; use 1 to {high}")
        for name, low, high in (
            ("rows", 1, MAX_ROWS),
            ("fold", 4, 1024),
            ("table", 16, MAX_TABLE),
            ("team", 1, MAX_TEAM),
            ("stride", 1, MAX_STRIDE),
        ):
            value = getattr(self, name)
            if not low <= value <= high or value & (value - 1):
                raise UnbundleError(f"{name} is {value}; use a power of two from {low} to {high}")
        widest = 1024 if self.rows == 1 else self.fold
        if self.span and not (self.fold <= self.span <= widest and self.span.bit_count() == 1):
            raise UnbundleError(
                f"span is {self.span}; use 0, the fold, or with one row a larger power of two"
            )
        if self.buckets not in (0, *(2 << bits for bits in range(count_index_bits(MAX_BUCKETS)))):
            raise UnbundleError(
                f"buckets is {self.buckets}; use 0, or a power of two from 2 to {MAX_BUCKETS}"
            )

    @classmethod
    def default(cls, sizes: tuple[int, ...], dim: int) -> Shape:
        """The core that `model` and `sim` run when no board is named."""
        subsamples = should_subsample(sizes, dim)
        fold = min(256, 1 << count_index_bits(dim // SUBSAMPLE_RATIO if subsamples else dim))
        table, buckets = get_max_useful_table(dim), get_max_useful_buckets(sizes)
        return cls(sizes, dim, 4, 4, fold, table, buckets=buckets, span=fold * subsamples)

    def as_dict(self) -> dict[str, object]:
        """As reports show it."""
        return {**asdict(self), "lanes": self.lanes}

    @property
    def factors(self) -> int:
        return len(self.sizes)

    @property
    def products(self) -> int:
        return math.prod(self.sizes)

    @property
    def lanes(self) -> int:
        return self.rows * self.probes

    @property
    def resonator_probes(self) -> int:
        """A power of two. The others only sweep, and so need no noise."""
        return 1 << self.probes.bit_length() - 1

    @property
    def chunks(self) -> int:
        """Cycles that one vector takes to pass."""
        return ceil_div(self.dim, self.fold)

    @property
    def lane_bits(self) -> int:
        return self.span or self.fold

    @property
    def sketch_bits(self) -> int:
        return ceil_div(self.dim, SUBSAMPLE_RATIO)

    @property
    def sketch_chunks(self) -> int:
        """Cycles that a lane takes for one sketch."""
        return ceil_div(self.sketch_bits, self.lane_bits)

    @property
    def sketch_words(self) -> int:
        """Memory words per row that the last codebook's sketches occupy."""
        return self.row_groups[-1] * self.sketch_chunks if self.span else 0

    @property
    def lengths(self) -> tuple[int, ...]:
        """The sizes in the core's order."""
        return tuple(sorted(self.sizes))

    @property
    def row_groups(self) -> list[int]:
        """The cycles, for each chunk, that a scan of each factor takes."""
        return [ceil_div(length, self.rows) for length in self.lengths]

    @property
    def index_bits(self) -> tuple[int, ...]:
        return tuple(count_index_bits(length) for length in self.lengths)

    @property
    def key_bits(self) -> int:
        """Width of a key: the indices of one product, the core's last factor lowest."""
        return sum(self.index_bits)

    @property
    def key_offsets(self) -> tuple[int, ...]:
        return tuple(sum(self.index_bits[factor + 1 :]) for factor in range(self.factors))

    @property
    def join_split(self) -> JoinSplit:
        return choose_join_split(self.lengths)

    @property
    def build_side_bits(self) -> int:
        """The number of low key bits that identify the build-side product."""
        return self.key_offsets[self.join_split.probe_side_factors - 1]

    @property
    def max_hash_bits(self) -> int:
        return max(0, self.buckets.bit_length() - 1)

    @property
    def build_partition_size(self) -> int:
        """The maximum number of build-side products in the hash table at once."""
        return min(self.join_split.build_side_size, self.buckets)

    def count_lookups(self, hash_bits: int) -> int:
        """Bucket accesses in one hash trial: the build side once, the probe side per partition."""
        _, probe_side_size, build_side_size = self.join_split
        return build_side_size + probe_side_size * ceil_div(build_side_size, 1 << hash_bits)

    @property
    def column_height(self) -> int:
        """The elements, including padding, from which a hash trial samples each coordinate."""
        return ceil_div(self.dim, SIGNATURE_BITS)

    @property
    def max_active_scans(self) -> int:
        """Scans that may be in progress at once. A single copy of the codebooks serves only one."""
        return 1 if self.rows == 1 else 4

    @property
    def sigma_bits(self) -> int:
        """About log2(sqrt(D)): similarities between random vectors are of this order."""
        return count_index_bits(self.dim) // 2

    @property
    def residual_bits(self) -> int:
        """Signed width of an element of the residual."""
        return max(8, count_index_bits(self.dim)) + 7

    @property
    def weight_bits(self) -> int:
        """Width of a weight's magnitude; larger values saturate."""
        return (self.residual_bits + 1) // 2 + 3

    @property
    def reciprocal(self) -> int:
        """With `mean_shift`, a division by D: x / D is (x >> mean_shift) * reciprocal >> 10."""
        return (1 << self.mean_shift + 10) // self.dim

    @property
    def mean_shift(self) -> int:
        return count_index_bits(self.dim) - 3

    @property
    def query_limit(self) -> int:
        """The largest magnitude of a query element, in the residual's fixed point."""
        return 1 << (self.residual_bits - 3)

    @property
    def l1_limit(self) -> int:
        """The sum of the weights' magnitudes at which none may grow further.

        With the query and the sampler's dither each within `query_limit`, it keeps the residual
        inside `residual_bits`.
        """
        return 2 * self.query_limit - (1 << self.weight_bits)
