"""The residual and the scratch vector, element by element."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from unbundle.spec.shape import Shape
from unbundle_hw.layouts import make_elements_layout, make_operation_layout
from unbundle_hw.pipeline import add_register, add_register_copy, add_wire

FLAGS = data.StructLayout({"add": 2, "clear": 2, "scratch": 1, "magnitude": 1})
"""`add` and `clear` have a bit for the residual and a bit for the scratch vector."""
ELEMENTS_PER_COPY = 32
"""Control signals reach every bit of every element, which is too much fanout for one register."""
ELEMENTS_PER_ADDRESS = 8
"""In LUT RAM every bit of an element is a load on its address."""


class Accumulators(wiring.Component):
    """Adds one amount to the elements that a mask selects, and sums the residual under a mask.

    The mask is a write enable, so no element needs a negation: a bipolar vector is added as twice
    its set bits, less a constant added everywhere.

    Parameters:
        shape: The core's build parameters.

    Ports:
        op (in): The operation, one cycle before `mask`. One that clears has no mask or amount, and
            its signs are undefined.
        address (in): The chunk, above the `scratch` bit, two cycles before `mask`.
        will_clear (in): `op.clear`, two cycles before `mask`.
        mask (in): A bit for each element of the chunk.
        shift (in): Two cycles later, each of `terms` takes the value of the next. This fits their
            own LUTs, where a read multiplexer would take thousands.
        negative (out): The sign of each element's sum.
        terms (out): Each residual element, inverted where the mask is set.
        total (out): The sum of `terms`.

    Latency: from `mask`, 1 cycle to `negative` and `terms`, and `1 + log2(fold)` to `total`.
    Reference: `unbundle.model.reference.vectors.compute_signs`, and the sums in
        `unbundle.model.reference.vectors.compute_overlap` and
        `unbundle.model.reference.vectors.compute_mean_abs`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        super().__init__(
            {
                "op": In(make_operation_layout(shape)),
                "address": In(range(2 * shape.chunks)),
                "will_clear": In(1),
                "mask": In(shape.fold),
                "shift": In(1),
                "negative": Out(shape.fold),
                "terms": Out(make_elements_layout(shape)),
                "total": Out(signed(shape.residual_bits + shape.fold.bit_length() - 1)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, op = Module(), self.op
        control = Signal(FLAGS)
        m.d.comb += [
            control.add.eq(op.add << op.scratch),
            control.clear.eq(op.clear << op.scratch),
            control.scratch.eq(op.scratch),
            control.magnitude.eq(op.magnitude),
        ]
        folded = self._shape.chunks > 1
        # The mask is also the adders' carry in, which breaks ties.
        amount_minus_one = add_wire(
            m, (op.amount - ~op.clear)[: len(op.amount)], "amount_minus_one"
        )
        terms = [
            Signal(signed(len(op.amount)), name=f"term{element}", reset_less=True)
            for element in range(len(self.mask))
        ]
        negative = []
        for element, bit in enumerate(self.mask):
            if element % ELEMENTS_PER_COPY == 0:
                flags = add_register_copy(m, control, f"flags_from{element}")
                amount = add_register_copy(m, amount_minus_one, f"amount_from{element}")
                clears = folded and add_register_copy(m, self.will_clear, f"clears_from{element}")
                if self._shape.buckets:
                    shift = add_register_copy(m, self.shift, f"slide_from{element}")
            if folded and element % ELEMENTS_PER_ADDRESS == 0:
                read_address = add_register_copy(m, self.address, f"read_address_from{element}")
                write_address = add_register_copy(m, read_address, f"write_address_from{element}")
            if folded:
                residual, sign = self._add_memory_element(
                    m, element, flags, bit, amount, (read_address, clears, write_address)
                )
            else:
                residual, sign = self._add_register_element(m, element, flags, bit, amount)
            negative.append(sign)
            flip = Mux(flags.magnitude, residual[-1], bit)
            term = Mux(flip, ~residual, residual)
            if self._shape.buckets and element + 1 < len(terms):
                term = Mux(shift, terms[element + 1], term)
            m.d.sync += terms[element].eq(term)
        if len(self.terms):
            m.d.comb += self.terms.eq(Cat(terms))
        while len(terms) > 1:
            span = 2 * len(self.mask) // len(terms)
            pairs = enumerate(zip(terms[::2], terms[1::2], strict=True))
            terms = [add_register(m, a + b, f"sum_of{span}_from{i * span}") for i, (a, b) in pairs]
        m.d.comb += [
            self.total.eq(terms[0]),
            self.negative.eq(add_register(m, Cat(negative), "signs")),
        ]
        return m

    def _add_register_element(
        self, m: Module, element: int, flags: Any, bit: Any, amount: Any
    ) -> tuple[Any, Any]:
        """An adder for each vector is no larger than a multiplexer, and packs with its register."""
        names = f"residual{element}", f"scratch{element}"
        values = [Signal(signed(len(amount)), name=name, reset_less=True) for name in names]
        sums = [_add_with_carry(m, value, amount, bit, f"{value.name}_sum") for value in values]
        for value, total, add, clear in zip(values, sums, flags.add, flags.clear, strict=True):
            m.d.sync += value.eq(Mux(clear, 0, Mux(add & bit, total, value)))
        return values[0], Mux(flags.scratch, sums[1][-1], sums[0][-1])

    def _add_memory_element(
        self, m: Module, element: int, flags: Any, bit: Any, amount: Any, access: Any
    ) -> tuple[Any, Any]:
        """A clear uses the read register's synchronous reset, which takes no logic."""
        read_address, clears, write_address = access
        # A chunk is read at least two cycles after its write, so no bypass is needed.
        m.submodules[f"element{element}"] = storage = memory.Memory(
            shape=signed(len(amount)),
            depth=2 * self._shape.chunks,
            init=[],
            attrs={"no_rw_check": 1},
        )
        write = storage.write_port()
        read = storage.read_port(domain="comb")
        value = Signal.like(read.data, name=f"element{element}_read", reset_less=True)
        m.d.sync += value.eq(Mux(clears, 0, read.data))
        total = _add_with_carry(m, value, amount, bit, f"element{element}_sum")
        m.d.comb += [
            read.addr.eq(read_address),
            write.addr.eq(write_address),
            write.data.eq(total),
            write.en.eq(flags.clear.any() | flags.add.any() & bit),
        ]
        return value, total[-1]


def _add_with_carry(m: Module, value: Any, amount: Any, carry: Any, name: str) -> Any:
    return add_wire(m, (Cat(carry, value) + Cat(Const(1), amount))[1:-1], name)
