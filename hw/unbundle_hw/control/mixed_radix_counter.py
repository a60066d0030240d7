"""Counters that enumerate products in key order."""

from typing import Any

from amaranth import Const, Module

from unbundle.spec.shape import Shape
from unbundle_hw.pipeline import add_counter


def add_product_counter(
    m: Module, shape: Shape, factors: range, advance: Any
) -> tuple[list[Any], Any]:
    """Count through `factors`. Returns their indices, and whether those are the last.

    The counter wraps, so a complete search leaves it at zero.
    """
    indices: list[Any] = []
    last = Const(1)
    for factor in reversed(factors):
        index, wraps = add_counter(m, shape.lengths[factor], advance & last, f"index{factor}")
        indices.insert(0, index)
        last &= wraps
    return indices, last


def add_outer_counter(m: Module, shape: Shape, advance: Any) -> tuple[list[Any], Any]:
    """A sweep's counter, over every factor but the last."""
    return add_product_counter(m, shape, range(shape.factors - 1), advance)
