"""Helpers that add registers, wires and counters.

Each `name` is the signal's name in a waveform and in the Verilog.
"""

from typing import Any

from amaranth import (
    Cat,
    ClockDomain,
    ClockSignal,
    Const,
    DomainRenamer,
    Module,
    Mux,
    ResetSignal,
    Signal,
    Value,
)

SLICE_WIDTH = 64
"""Adjacent vector elements that share no wide logic and no control register with others.

The placer can then keep one slice of every lane beside that slice's block RAMs and accumulators,
which shortens the broadcasts. Without that a full array does not route.
"""


def add_register(m: Module, value: Any, name: str) -> Any:
    """`value` one cycle later. It has no reset, so it suits data and not strobes."""
    return _add_register(m, value, name=name, reset_less=True)


def add_delay_line(
    m: Module, value: Any, cycles: int, name: str, *, strobe: bool = False
) -> list[Any]:
    """`value` delayed by 0 to `cycles` cycles, in registers `name_1`, `name_2` and so on.

    The registers have a reset only for a `strobe`.
    """
    if cycles < 0:
        raise ValueError(f"{name} would have to be {-cycles} cycles early; raise its latency")
    values = [value]
    for age in range(1, cycles + 1):
        values.append(_add_register(m, values[-1], name=f"{name}_{age}", reset_less=not strobe))
    return values


def delay_signal(m: Module, value: Any, cycles: int, name: str, *, strobe: bool = False) -> Any:
    """`value` delayed by `cycles`: the last tap of `add_delay_line`."""
    return add_delay_line(m, value, cycles, name, strobe=strobe)[-1]


def add_register_copy(m: Module, value: Any, name: str) -> Any:
    """`value` one cycle later, in a register that synthesis must not merge with its duplicates."""
    return _add_register(m, value, name=name, reset_less=True, attrs={"keep": 1})


def add_local_reset(m: Module, block: Any, clear: Any, domain: str = "local") -> Module:
    """`block`, reset a cycle after `clear` or the domain's reset, from its own register.

    A `ResetInserter` would put a gate into a net that already spans the chip. A nested use needs a
    different `domain`.
    """
    wrapper = Module()
    local_domain = ClockDomain(domain, local=True)
    wrapper.domains += local_domain
    local_domain.clk.name = "clk"  # `timing.CORE_CLOCK` identifies the core's clock by this name.
    reset = add_register_copy(m, clear | ResetSignal(), "local_reset")
    wrapper.d.comb += [local_domain.clk.eq(ClockSignal()), local_domain.rst.eq(reset)]
    wrapper.submodules.block = DomainRenamer(domain)(block)
    return wrapper


def split_slices(bits: Any) -> list[Any]:
    return [bits[offset : offset + SLICE_WIDTH] for offset in range(0, len(bits), SLICE_WIDTH)]


def add_fanout(m: Module, bit: Any, width: int, name: str) -> Any:
    """`bit` one cycle later, replicated to `width` from one register per slice."""
    return Cat(
        add_register_copy(m, bit, f"{name}_slice{index}").replicate(len(part))
        for index, part in enumerate(split_slices(Const(0, width)))
    )


def _add_register(m: Module, value: Any, **options: Any) -> Any:
    register = Signal.like(value, **options)
    m.d.sync += register.eq(value)
    return register


def add_wire(m: Module, value: Any, name: str) -> Any:
    """A wire for an expression, so that using it twice does not build it twice."""
    wire = Signal(Value.cast(value).shape(), name=name)
    m.d.comb += wire.eq(value)
    return wire


def add_or_subtract(a: Any, b: Any, minus: Any) -> Any:
    """`a + b`, or `a - b`, in one adder: `minus` inverts `b` and is the carry in."""
    shape = Mux(minus, Value.cast(a) - b, Value.cast(a) + b).shape()
    wide_a, wide_b = (Value.cast(x) | Const(0, shape) for x in (a, b))
    total = Cat(minus, wide_a) + Cat(minus, wide_b ^ minus.replicate(shape.width))
    return total[1 : 1 + shape.width].as_signed()


def is_greater(a: Any, b: Any) -> Any:
    """`a > b` in a bare carry chain. For the operator, Yosys adds a test of equality."""
    return (b - a)[-1]


def is_at_most_one_hot(bits: Any) -> Any:
    return ~Cat(bit & bits[:i].any() for i, bit in enumerate(bits)).any()


def add_counter(
    m: Module, count: int, advance: Any, name: str, short_mode: tuple[Any, int] | None = None
) -> tuple[Any, Any]:
    """A counter over `range(count)`, and whether it is at its last value.

    `short_mode` is a flag, which may change only at zero, and the count to use while it is set.
    """
    if count == 1:
        return Value.cast(0), Value.cast(1)
    value = Signal(range(count), name=name)
    last = wraps = Signal(name=f"last_{name}")
    before_last = value == count - 2
    if short_mode:
        flag, short_count = short_mode
        before_last = Mux(flag, value == short_count - 2, before_last)
        last = wraps | flag if short_count == 1 else wraps
    with m.If(advance):
        m.d.sync += [value.eq(value + 1), wraps.eq(before_last)]
        with m.If(last):
            m.d.sync += value.eq(0)
    return value, last
