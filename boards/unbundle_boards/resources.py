"""Estimates a core's FPGA resources, without synthesis.

Each memory is mapped by the costs that Yosys uses. Logic is linear in `compute_logic_terms`, with
each family's coefficients fitted to syntheses; benchmarks/resources.py compares the two.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from unbundle.spec.collisions import SIGNATURE_BITS
from unbundle.spec.shape import MAX_BLOCK, MAX_SCHEDULE, Shape, ceil_div, count_index_bits
from unbundle_boards.families.base import Family, Resources
from unbundle_boards.families.costs import Costs
from unbundle_hw import layouts
from unbundle_hw.cluster.cluster import ORDER_QUEUE_DEPTH
from unbundle_hw.cluster.core_wrapper import REPLY_FIFO_DEPTH, REQUEST_FIFO_DEPTH
from unbundle_hw.collision.coordinate_sampler import make_column_best_layout
from unbundle_hw.datapath.rom import LOGIC_ROM_DEPTH
from unbundle_hw.streams import FRAME_WORD

LINK_BUFFERS = {
    "uart": {"buffer_bytes": 8192, "queue_words": 0},
    "usb": {"buffer_bytes": 32_768, "queue_words": 256},
}
"""Enough to keep each link busy through a host's round trip."""
USB_PORT = {"luts": 2000, "flip_flops": 1100, "block_rams": 7}
"""LUNA, the crossings and the queues, less the UART that they replace."""
SINGLE_PORT_BITS = 16
SPARE_PROBE_COST = 0.5
"""The fraction of the logic after a lane's popcount that remains without noise and activations."""
UART_LINK = {"luts": 900, "flip_flops": 600}
CLUSTER_COSTS = {"luts": (250, 205), "flip_flops": (230, 316)}
"""The logic that all the cores share, and that which each adds."""
COLLISION_COSTS = {"luts": (900, 2, 55, 10, 1.9), "flip_flops": (1150, 0, 10, 20, 4.7)}
"""A coefficient for each of `compute_collision_terms`, fitted to ECP5 syntheses."""

SUBSAMPLING_COSTS = {"luts": (60, 12, 1), "flip_flops": (50, 5, 1)}
"""The same for `compute_subsampling_terms`."""


class Memory(NamedTuple):
    copies: int
    width: int
    depth: int
    read_only: bool = False
    in_blocks: bool = False
    single_port: bool = False
    """It goes into a single-port RAM, where a chip has those."""


def estimate_resources(shape: Shape, family: Family, link: str) -> Resources:
    capacity = family.get_capacity()
    used = Counter(estimate_memories(list_link_memories(family, link), family.costs))
    single_ports = bool(capacity.get("single_port_rams"))
    used["single_port_rams"] = int(single_ports)
    if link == "usb":
        used.update(USB_PORT)
    core = estimate_core(replace(shape, cores=1), family.costs, single_ports)
    used.update({kind: shape.cores * count for kind, count in core.items()})
    if shape.cores > 1:
        used.update(estimate_cluster(shape.cores, family.costs))
    used["luts"] = round(used["luts"] * family.costs.lut_share)
    return {kind: count for kind, count in used.items() if kind in capacity or not capacity}


@cache
def estimate_cluster(cores: int, costs: Costs) -> Resources:
    """The cluster's own logic, less the link that `estimate_core` counts for each extra core."""
    queues = (
        Memory(cores, 32, REQUEST_FIFO_DEPTH),
        Memory(cores, FRAME_WORD.size, REPLY_FIFO_DEPTH),
        Memory(1, cores, ORDER_QUEUE_DEPTH),
    )
    used = estimate_memories(queues, costs)
    for kind, (shared, each) in CLUSTER_COSTS.items():
        used[kind] += shared + cores * each - (cores - 1) * UART_LINK[kind]
    return used


@lru_cache(maxsize=4096)
def estimate_core(shape: Shape, costs: Costs, single_ports: bool) -> Resources:
    """With the logic of a UART link, which every synthesis behind the coefficients had."""
    separate = [
        memory for memory in list_core_memories(shape) if memory.single_port and single_ports
    ]
    used = estimate_memories(
        (memory for memory in list_core_memories(shape) if memory not in separate), costs
    )
    used["single_port_rams"] = sum(ceil_div(memory.width, SINGLE_PORT_BITS) for memory in separate)
    terms = compute_logic_terms(shape)
    for kind, coefficients in (("luts", costs.luts), ("flip_flops", costs.flip_flops)):
        used[kind] += round(sum(c * term for c, term in zip(coefficients, terms, strict=True)))
    if not costs.lut_ram:
        # Each resonator's two keys and score then take registers and read multiplexers.
        used["luts"] += shape.team * 5 * (2 * shape.key_bits + shape.residual_bits) // 2
    parts = (
        (shape.buckets, COLLISION_COSTS, compute_collision_terms),
        (shape.span, SUBSAMPLING_COSTS, compute_subsampling_terms),
    )
    for present, part, compute_terms in parts:
        for kind, coefficients in part.items() if present else ():
            amounts = zip(coefficients, compute_terms(shape), strict=True)
            used[kind] += round(sum(c * term for c, term in amounts))
    return used


def get_max_codebook_bits(family: Family) -> float:
    """More codebook bits than this cannot fit, whatever the shape."""
    block_bits = max(width * depth for width, depth in family.costs.block_shapes)
    return family.get_capacity().get("block_rams", math.inf) * block_bits


def compute_logic_terms(shape: Shape) -> tuple[float, ...]:
    """The quantities in which the logic is linear."""
    residual = shape.fold * shape.residual_bits
    unfolded, spare = shape.chunks == 1, shape.probes - shape.resonator_probes
    return (
        1,
        shape.key_bits,
        shape.residual_bits,
        shape.rows * (shape.resonator_probes + SPARE_PROBE_COST * spare),
        shape.lanes * shape.lane_bits,
        residual,
        unfolded * (residual + shape.probes * shape.fold),
    )


def compute_collision_terms(shape: Shape) -> tuple[int, ...]:
    bitmap_bits = shape.stride * shape.max_hash_bits if shape.stride > 1 else 0
    return 1, shape.fold, shape.max_hash_bits, shape.key_bits, bitmap_bits


def compute_subsampling_terms(shape: Shape) -> tuple[int, ...]:
    return 1, shape.fold, shape.span * (shape.rows + 1 if shape.rows > 1 else 1)


def list_core_memories(shape: Shape) -> Iterator[Memory]:
    """The core's memories that may map to block RAM."""
    fold, chunks, groups = shape.fold, shape.chunks, shape.row_groups
    codebooks = [(1, size * chunks, not shape.writable) for size in shape.sizes]
    if shape.rows > 1:
        depth = sum(groups) * chunks + shape.sketch_words
        codebooks.append((shape.rows, depth, not (shape.writable or shape.span)))
    elif shape.span:
        yield Memory(1, shape.span, shape.sketch_words, single_port=True)
    for copies, depth, read_only in codebooks:
        yield Memory(copies, fold, depth, read_only, in_blocks=depth > LOGIC_ROM_DEPTH)
    if shape.span:
        yield Memory(1, fold // 2, chunks)
    if chunks > 1:
        yield Memory(fold, shape.residual_bits, 2 * chunks)
        yield Memory(shape.probes, shape.lane_bits, 2 * chunks)
    yield Memory(
        1, fold, 1 << layouts.make_vector_address_layout(shape).size + (chunks - 1).bit_length()
    )
    row = layouts.make_hit_row_layout(shape)
    depth = 1 << count_index_bits(shape.max_active_scans * max(groups))
    yield Memory(shape.resonator_probes, row.size, depth)
    yield Memory(shape.probes - shape.resonator_probes, row["activations"].offset, depth)
    yield Memory(1, layouts.make_entry_layout(shape).size, shape.table)
    yield Memory(1, layouts.ROUND.size, MAX_SCHEDULE)
    yield Memory(1, shape.residual_bits + 1, MAX_BLOCK)
    if shape.buckets:
        yield Memory(1, make_column_best_layout(shape).size, SIGNATURE_BITS)
        yield Memory(1, shape.build_side_bits, shape.buckets)
        for size in shape.sizes:
            yield from (Memory(1, SIGNATURE_BITS, size), Memory(1, shape.max_hash_bits, size))
    if shape.buckets and shape.stride > 1:
        *outer, run = shape.lengths[: shape.join_split.probe_side_factors]
        yield Memory(min(run, shape.stride), 1, shape.buckets)
        yield Memory(min(run, shape.stride), shape.max_hash_bits, ceil_div(run, shape.stride))
        for depth in *outer, shape.build_partition_size:
            yield Memory(1, shape.max_hash_bits, depth)


def list_link_memories(family: Family, link: str) -> Iterator[Memory]:
    """The encoder's, and the receive buffer unless a single-port RAM holds that."""
    yield Memory(1, 8, 512)
    if not family.get_capacity().get("single_port_rams"):
        yield Memory(1, 16, LINK_BUFFERS[link]["buffer_bytes"] // 2)


def estimate_memories(memories: Iterable[Memory], costs: Costs) -> Resources:
    used = {"luts": 0, "flip_flops": 0, "block_rams": 0}
    for memory in memories:
        _, kind, amount = min(list_memory_mappings(memory, costs))
        used[kind] += round(memory.copies * amount)
    return used


def list_memory_mappings(memory: Memory, costs: Costs) -> Iterator[tuple[float, str, float]]:
    """Each way to build a memory: its cost to Yosys, the resource that it takes, and how much."""
    _, width, depth, read_only, in_blocks, _ = memory
    for block_width, block_depth in costs.block_shapes:
        slices = ceil_div(depth, block_depth)
        # Slices share a block side by side, if each can be written without the others.
        grain = 1 if read_only else min(block_width, costs.write_grain)
        blocks = ceil_div(ceil_div(width, grain) * grain * slices, block_width)
        yield blocks * costs.block_cost + width * (slices - 1) / 2, "block_rams", blocks
    if in_blocks:
        return
    if read_only:
        yield width * depth / 16, "luts", width * depth * costs.luts_per_rom_bit
    elif costs.lut_ram:
        cell = costs.lut_ram
        slices = ceil_div(depth, cell.depth)
        cells, multiplexers = ceil_div(width, cell.width) * slices, width * (slices - 1) / 2
        yield cells * cell.cost + multiplexers, "luts", cells * cell.luts + multiplexers
    else:
        # One less, since Yosys gives a tie to the flip-flops.
        yield width * depth - 1, "luts", 2 * width * depth
