"""The fastest core that fits a board."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product, takewhile
from typing import NamedTuple

from unbundle.spec.collisions import MIN_COLLISION_SPACE_BITS, get_max_useful_buckets
from unbundle.spec.errors import UnbundleError
from unbundle.spec.shape import (
    MAX_PROBES,
    MAX_ROWS,
    Shape,
    check_problem,
    count_index_bits,
    get_max_useful_table,
)
from unbundle.spec.subsampling import should_subsample
from unbundle_boards.board import Board, Limits
from unbundle_boards.catalog import BOARDS, find_board
from unbundle_boards.collision_sizing import (
    choose_collision_shape,
    estimate_trial_cycles,
    list_collision_shapes,
)
from unbundle_boards.cycle_estimate import estimate_round_cycles, estimate_round_time
from unbundle_boards.resources import estimate_resources, get_max_codebook_bits

MIN_TABLE = 64
MIN_TEAM = 4
"""The width of the paper's `mixed`."""
CLUSTER_FILL, SPARE_FILL = 0.73, 0.77
"""The maximum utilisation of a cluster, and of one with spare probes, whose wires are shorter."""
MIN_USEFUL_ROUND_CYCLES = 350
"""No link keeps up with faster rounds, so below this the smaller design is preferred."""
TRIALS_PER_SWEEP = 4
"""The approximate number of hash trials that find as many terms as one sweep."""


class Overrides(NamedTuple):
    """The shape parameters that the user has fixed."""

    lanes: int | None = None
    fold: int | None = None
    cores: int | None = None
    team: int | None = None
    table: int | None = None
    writable: bool = False
    stride: int | None = None
    span: int | None = None


NO_OVERRIDES = Overrides()


def shape_for(
    board: str | None,
    sizes: tuple[int, ...],
    dim: int,
    *,
    lanes: int | None = None,
    fold: int | None = None,
    cores: int | None = None,
    team: int | None = None,
    table: int | None = None,
    buckets: int | None = None,
    stride: int | None = None,
    span: int | None = None,
    writable: bool = False,
) -> Shape:
    """The core that `build` makes for a board, or an error that says what would fit.

    With no board, nothing has to fit.
    """
    sizes = tuple(sizes)
    check_problem(sizes, dim)
    max_lanes = MAX_ROWS * MAX_PROBES
    if lanes is not None and (not 1 <= lanes <= max_lanes or lanes & (lanes - 1)):
        raise UnbundleError(f"lanes is {lanes}; use a power of two from 1 to {max_lanes}")
    overrides = Overrides(lanes, fold, cores, team, table, writable, stride, span)
    large = math.prod(sizes) * dim > MIN_COLLISION_SPACE_BITS
    if stride is not None and not (large if buckets is None else buckets):
        raise UnbundleError("a stride is for the collision proposer; give it --buckets")
    if board is None:
        widest = Limits().fold if span == 0 else Shape.default(sizes, dim).fold
        plain = list_candidates(Limits(probes=4, fold=widest), sizes, dim, overrides)[0]
        buckets = large * get_max_useful_buckets(sizes) if buckets is None else buckets
        return replace(plain, buckets=buckets, stride=1 if stride is None else stride)
    found = find_board(board)
    if shape := find_fastest_fit(found, sizes, dim, overrides):
        if buckets or (large and buckets is None):
            return add_collision_proposer(found, shape, overrides, buckets)
        return shape

    *_, smallest = list_candidates(found.limits, sizes, dim, overrides)
    smallest = replace(smallest, team=team or min(smallest.team, MIN_TEAM))
    needs = " and ".join(list_overused_resources(found, smallest, overrides))
    cause = f"the core does not fit {board}: it needs about {needs}"
    if shape := find_fastest_fit(found, sizes, dim, Overrides(writable=writable)):
        lanes = shape.rows * shape.resonator_probes
        raise UnbundleError(f"{cause}; --lanes {lanes} --fold {shape.fold} would fit")
    raise UnbundleError(f"{cause}; {suggest_remedies(found, sizes, dim, writable)}")


@lru_cache
def find_fastest_fit(
    board: Board, sizes: tuple[int, ...], dim: int, overrides: Overrides = NO_OVERRIDES
) -> Shape | None:
    if sum(sizes) * dim > get_max_codebook_bits(board.family):
        return None
    max_cores = 1 if overrides.cores or overrides.lanes or overrides.fold else board.limits.cores
    best: Shape | None = None
    for shape in list_candidates(board.limits, sizes, dim, overrides):
        if best and rank_shape(shape, max_cores)[:-1] > rank_shape(best, best.cores)[:-1]:
            break
        if fitted := fit_team(board, shape, overrides):
            clusters = (replace(fitted, cores=count) for count in range(2, max_cores + 1))
            fitting = takewhile(
                lambda each: not list_overused_resources(board, each, overrides), clusters
            )
            best = min(
                best or fitted, fitted, *fitting, key=lambda each: rank_shape(each, each.cores)
            )
    return add_spare_probes(board, best, overrides) if best and max_cores > 1 else best


def add_spare_probes(board: Board, shape: Shape, overrides: Overrides) -> Shape:
    """Fill the area that is too small for another core with probes that only sweep."""
    max_probes = min(2 * shape.probes, board.limits.probes) if shape.cores > 1 else 0
    wider = (replace(shape, probes=count) for count in range(shape.probes + 1, max_probes))
    fitting = takewhile(lambda each: not list_overused_resources(board, each, overrides), wider)
    return min([shape, *fitting], key=lambda each: rank_shape(each, each.cores))


def fit_team(board: Board, shape: Shape, overrides: Overrides) -> Shape | None:
    """`shape` with the largest team that fits. Each resonator stores `factors + 1` vectors."""
    teams = list_halvings(shape.team, overrides.team or min(shape.team, MIN_TEAM))
    shapes = (replace(shape, team=team) for team in teams)
    return next(
        (each for each in shapes if not list_overused_resources(board, each, overrides)), None
    )


@lru_cache
def add_collision_proposer(
    board: Board, plain: Shape, overrides: Overrides, buckets: int | None
) -> Shape:
    """The fastest core with a collision proposer, or `plain` if that is no slower."""
    shapes = [
        colliding
        for shape in list_candidates(board.limits, plain.sizes, plain.dim, overrides)
        if (buckets or shape.table == plain.table) and bool(shape.span) == bool(plain.span)
        for colliding in list_collision_shapes(
            replace(shape, team=plain.team), buckets, overrides.stride
        )
    ]
    if not buckets:
        max_trial_cycles = estimate_round_cycles(plain) / plain.cores / TRIALS_PER_SWEEP
        shapes = [
            shape
            for shape in shapes
            if estimate_trial_cycles(shape) / shape.cores < max_trial_cycles
        ]
    if best := choose_collision_shape(
        shapes, lambda shape: not list_overused_resources(board, shape, overrides)
    ):
        return best
    if buckets:
        needs = " and ".join(list_overused_resources(board, shapes[-1], overrides))
        raise UnbundleError(
            f"the core does not fit {board.name}: it needs about {needs}; use fewer --buckets"
        )
    return plain


def list_candidates(
    limits: Limits, sizes: tuple[int, ...], dim: int, overrides: Overrides
) -> list[Shape]:
    """Candidate shapes, in the order of `rank_shape`."""
    lanes, fold = overrides.lanes, overrides.fold
    folds = (
        list_halvings(min(limits.fold, 1 << count_index_bits(dim)), 4) if fold is None else [fold]
    )
    if lanes is None:
        # A sweep of one codebook has only one probe to compare.
        probes = limits.probes if len(sizes) > 1 else 1
        tiles = list(product(list_halvings(limits.rows), list_halvings(probes)))
    else:
        max_rows = min(lanes, max(limits.rows, lanes // limits.probes), MAX_ROWS)
        tiles = [(rows, lanes // rows) for rows in list_halvings(max_rows, lanes / MAX_PROBES)]
    tables = list_halvings(min(limits.table, get_max_useful_table(dim)), MIN_TABLE)
    team = limits.team if overrides.team is None else overrides.team
    cores = 1 if overrides.cores is None else overrides.cores
    subsamples = should_subsample(sizes, dim)
    shapes = [
        Shape(
            sizes, dim, rows, probes, width, table, team, overrides.writable, span=span, cores=cores
        )
        for (rows, probes), width, table in product(
            tiles, folds, tables if overrides.table is None else [overrides.table]
        )
        for span in list_spans(limits, rows, width, subsamples, overrides.span)
    ]
    if not shapes:
        raise UnbundleError(f"span is {overrides.span}; use 0, or a power of two from the fold up")
    return sorted(shapes, key=lambda shape: rank_shape(shape, 1))


def list_spans(
    limits: Limits, rows: int, fold: int, subsamples: bool, requested: int | None
) -> list[int]:
    """Only a single row can be wider than the vector unit."""
    if requested is None:
        return (
            [*list_halvings(max(fold, limits.span if rows == 1 else 0), fold), 0]
            if subsamples
            else [0]
        )
    return [requested] if requested in (0, fold) or (rows == 1 and requested > fold) else []


def rank_shape(shape: Shape, cores: int) -> tuple[int, bool, float, int]:
    """A sort key. The table and subsampling outrank speed, since they change the results."""
    size = cores * shape.fold * (shape.lanes + shape.residual_bits)
    return (
        -shape.table,
        not shape.span,
        max(MIN_USEFUL_ROUND_CYCLES, estimate_round_time(shape) / cores),
        size,
    )


def list_halvings(start: int, lowest: float = 1) -> Iterator[int]:
    return (start >> shift for shift in range(start.bit_length()) if start >> shift >= lowest)


def list_overused_resources(board: Board, shape: Shape, overrides: Overrides) -> list[str]:
    """A message for each resource that the core needs too much of.

    With both `lanes` and `fold` overridden, no logic is reserved for routing.
    """
    needed = estimate_resources(shape, board.family, board.links[0])
    usable = board.family.get_capacity()
    if not (overrides.lanes and overrides.fold):
        cluster_fill = SPARE_FILL if shape.probes > shape.resonator_probes else CLUSTER_FILL
        fill = max(board.family.logic_fill, cluster_fill if shape.cores > 1 else 0)
        for kind in {"luts", "flip_flops"} & set(usable):
            usable[kind] = int(usable[kind] * fill)
    return [
        f"{needed[kind]:,} {kind.replace('_', ' ')} where {limit:,} can be used"
        for kind, limit in usable.items()
        if needed.get(kind, 0) > limit
    ]


def suggest_remedies(board: Board, sizes: tuple[int, ...], dim: int, writable: bool) -> str:
    remedies = []
    for limit in list_halvings(1 << count_index_bits(max(sizes)) - 1):
        if find_fastest_fit(
            board, tuple(min(m, limit) for m in sizes), dim, Overrides(writable=writable)
        ):
            remedies.append(f"codebooks of at most {limit:,} codewords")
            break
    for smaller in list_halvings(1 << count_index_bits(dim) - 1, 16):
        if find_fastest_fit(board, sizes, smaller, Overrides(writable=writable)):
            remedies.append(f"a dimension of {smaller:,}")
            break
    for other in BOARDS.values():
        if find_fastest_fit(other, sizes, dim, Overrides(writable=writable)):
            remedies.append(f"--board {other.name}")
            break
    return f"{' or '.join(remedies)} would fit" if remedies else "use the model on this computer"
