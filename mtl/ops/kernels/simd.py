"""A vector of LANES floats for numba, which keeps a kernel's sums in registers.

Numba's own vectoriser cannot do that across a loop's iterations. LLVM lowers these operations to
whatever the CPU has. Loads and stores take a C-contiguous float32 array and a flat offset, and
check no bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

# A vector is two registers wide. Six such sums and their operands then fit the register file.
LANES = 32 if binding.get_host_cpu_features().get("avx512f") else 16
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_VECTOR = _Vector()
_Typed = tuple[Any, Callable[..., Any]]  # an intrinsic's signature, and what emits its code


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a pointer into the array `arguments[0]`, at the flat offset `arguments[1]`."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _FLOATS.as_pointer())


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> _Typed:
    """Return the LANES floats of `array` from the flat `offset` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_FLOATS)

    return _VECTOR(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> _Typed:
    """Write `vector` into `array` from the flat `offset` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.none(array, types.intp, _VECTOR), emit


@intrinsic
def splat(typing: Any, value: Any) -> _Typed:
    """Return a vector that has `value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _VECTOR(types.float32), emit


@intrinsic
def add(typing: Any, a: Any, b: Any) -> _Typed:
    """Return a + b, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments)

    return _VECTOR(_VECTOR, _VECTOR), emit


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> _Typed:
    """Return a × b + c, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        name = f"llvm.fmuladd.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), emit


@intrinsic
def where_above(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> _Typed:
    """Return `then` in the lanes where a > b, and `otherwise` in the rest.

    A lane where a is NaN gets `then` too, since a max must not hide a NaN.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, then, otherwise = arguments
        above = builder.or_(builder.fcmp_ordered(">", a, b), builder.fcmp_unordered("uno", a, a))
        return builder.select(above, then, otherwise)

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR, _VECTOR), emit
