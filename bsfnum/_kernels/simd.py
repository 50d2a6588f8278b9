"""A vector of float64 lanes for kernels, which LLVM maps onto the processor's own registers.

The auto-vectoriser does not keep a tile of sums in registers, and it treats a loop's tail
differently from its body. With explicit lanes every row meets the same IEEE operations.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


@functools.cache
def has_fma() -> bool:
    """Tell whether the processor that Numba compiles for fuses a multiply and an add."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    return not triple.startswith("x86") or {"+fma", "+avx"} <= {*features.split(",")}


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _operation(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into a compiled function with the given signature."""

    def define(emit: Callable[..., Any]) -> Any:
        typed = result(*arguments), lambda context, builder, _, values: emit(builder, *values)
        typers: list[Callable[..., Any]] = [
            lambda context, a: typed,
            lambda context, a, b: typed,
            lambda context, a, b, c: typed,
        ]
        return intrinsic(typers[len(arguments) - 1])

    return define


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, mask)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())


@intrinsic
def load(context: Any, array: Any, offset: Any) -> Any:
    """Read `LANES` values at a flat offset into a C-ordered float64 array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _lanes(array, types.intp), emit


@intrinsic
def store(context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `LANES` values at a flat offset into a C-ordered float64 array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, types.intp, _lanes), emit


@_operation(_lanes, types.float64)
def splat(builder: Any, value: Any) -> Any:
    """Put one value in every lane."""
    first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), value, _INDEX(0))
    return _shuffle(builder, first, [0] * LANES)


@_operation(types.float64, _lanes, types.intp)
def lane(builder: Any, vector: Any, index: Any) -> Any:
    """Read one lane."""
    return builder.extract_element(vector, index)


@_operation(_lanes, _lanes, _lanes, _lanes)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute `a * b + c`, with one rounding if the processor can."""
    if not has_fma():  # LLVM would call a library for each lane, a thousand times slower
        return builder.fadd(builder.fmul(a, b), c)
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fma.v{LANES}f64")
    return builder.call(fused, [a, b, c])


@_operation(_lanes, _lanes)
def round_to_float32(builder: Any, vector: Any) -> Any:
    """Round every lane to the nearest float32."""
    return builder.fpext(builder.fptrunc(vector, ir.VectorType(ir.FloatType(), LANES)), _VECTOR)


@_operation(_lanes, _lanes, _lanes)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Take the lesser of each pair of lanes. No lane may be NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_operation(_lanes, _lanes, _lanes)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Take the greater of each pair of lanes. No lane may be NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _reduce(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    half = LANES // 2
    while half:
        low = _shuffle(builder, vector, list(range(half)))
        vector = combine(low, _shuffle(builder, vector, list(range(half, 2 * half))))
        half //= 2
    return builder.extract_element(vector, _INDEX(0))


@_operation(types.float64, _lanes)
def smallest(builder: Any, vector: Any) -> Any:
    """Find the least lane. No lane may be NaN."""
    return _reduce(
        builder, vector, lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
    )


@_operation(types.float64, _lanes)
def largest(builder: Any, vector: Any) -> Any:
    """Find the greatest lane. No lane may be NaN."""
    return _reduce(
        builder, vector, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


@_operation(types.float64, _lanes)
def total(builder: Any, vector: Any) -> Any:
    """Add up the lanes."""
    return _reduce(builder, vector, builder.fadd)


def _define_operator(symbol: Any, instruction: str) -> None:
    apply = _operation(_lanes, _lanes, _lanes)(lambda on, a, b: getattr(on, instruction)(a, b))

    @overload(symbol)
    def implementation(a, b):  # type: ignore[no-untyped-def]
        return (lambda a, b: apply(a, b)) if a == b == _lanes else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
