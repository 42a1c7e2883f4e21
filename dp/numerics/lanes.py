"""Sixteen floats held in SIMD registers, for numba kernels.

numba's own vector loops keep their sums in memory and take dozens of cycles to start, which is most of the time where
rows are short. LLVM maps these operations onto whatever vector units the machine has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16
_operation: Callable[..., Callable[..., Any]] = intrinsic  # Callers leave out the first argument.
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@_operation
def load(typing: Any, array: Any, index: Any) -> Any:
    """`array[index : index + LANES]` of a contiguous float array, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(array, types.int64), generate


@_operation
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.none(array, types.int64, _lanes), generate


@_operation
def spread(typing: Any, value: Any) -> Any:
    """The same number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)([0] * LANES))

    return _lanes(types.float64), generate


@_operation
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(builder.fmul(*arguments[:2], flags=["contract"]), arguments[2], flags=["contract"])

    return _lanes(_lanes, _lanes, _lanes), generate


@_operation
def where_negative(typing: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", arguments[0], _VECTOR([0.0] * LANES)), *arguments[1:])

    return _lanes(_lanes, _lanes, _lanes), generate


@_operation
def subtract(typing: Any, a: Any, b: Any) -> Any:
    return _lanes(_lanes, _lanes), lambda context, builder, signature, arguments: builder.fsub(*arguments)


def _extreme(relation: str) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(relation, *arguments), *arguments)

    return _operation(lambda typing, a, b: (_lanes(_lanes, _lanes), generate))


minimum, maximum = _extreme("<"), _extreme(">")


@_operation
def following(typing: Any, value: Any) -> Any:
    """Each lane gets the next one's number. The last keeps its own."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        order = ir.VectorType(cgutils.int32_t, LANES)([*range(1, LANES), LANES - 1])
        return builder.shuffle_vector(arguments[0], arguments[0], order)

    return _lanes(_lanes), generate


def _lanes_where(relation: str) -> Callable[..., Any]:
    """A bit for each lane in which it holds, from the lowest bit up."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        holds = builder.fcmp_ordered(relation, *arguments)
        return builder.zext(builder.bitcast(holds, ir.IntType(LANES)), ir.IntType(64))

    return _operation(lambda typing, a, b: (types.int64(_lanes, _lanes), generate))


equal_lanes, lesser_lanes = _lanes_where("=="), _lanes_where("<")


@_operation
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set, of which there must be one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@_operation
def opaque(typing: Any, number: Any) -> Any:
    """The same whole number, which LLVM cannot follow. A loop that counts so is not unrolled, as suits a short one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.asm(ir.FunctionType(arguments[0].type, [arguments[0].type]), "", "=r,0", arguments, False)

    return number(number), generate


@_operation
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Asks for the lanes at `index` ahead of their `load`. The index may be out of range."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        first = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        for line in range(0, 8 * LANES, 64):
            builder.call(fetch, [builder.gep(first, [cgutils.int32_t(line)]), *map(cgutils.int32_t, (0, 3, 1))])

    return types.none(array, types.int64), generate
