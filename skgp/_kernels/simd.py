"""A vector of eight floats for kernels, which LLVM maps onto whatever the processor has.

Spelling vectors out, instead of leaving loops to the auto-vectoriser, spares the alias
checks and remainder loops, compiles faster, and gives every row the same rounding.
Arithmetic and comparisons take vectors and numbers alike.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)

# Kernels annotate vectors with this; numba infers the real type.
Vector = Any


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("skgp_vector")


class MaskType(types.Type):
    def __init__(self) -> None:
        super().__init__("skgp_mask")


_vector = VectorType()
_mask = MaskType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


@register_model(MaskType)
class _MaskModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.IntType(1), LANES))


def _repeat(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    first = builder.insert_element(empty, scalar, _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INDEX, LANES), None))


def _widened(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a code generator of ``emit(builder, *arguments)`` that repeats floats into vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        widened = [
            _repeat(builder, value) if value.type == ir.DoubleType() else value
            for value in arguments
        ]
        return emit(builder, *widened)

    return generate


def _define_operator(function: Any, result: Any, emit: Callable[..., Any]) -> None:
    pairs = [(_vector, _vector), (_vector, types.float64), (types.float64, _vector)]
    type_callable(function)(lambda _: lambda a, b: result if (a, b) in pairs else None)
    for a, b in pairs:
        patterns = [VectorType if side == _vector else types.Float for side in (a, b)]
        lower_builtin(function, *patterns)(_widened(emit))


_define_operator(operator.add, _vector, lambda builder, a, b: builder.fadd(a, b))
_define_operator(operator.sub, _vector, lambda builder, a, b: builder.fsub(a, b))
_define_operator(operator.mul, _vector, lambda builder, a, b: builder.fmul(a, b))
_define_operator(operator.truediv, _vector, lambda builder, a, b: builder.fdiv(a, b))
_define_operator(operator.lt, _mask, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define_operator(operator.gt, _mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define_operator(operator.ge, _mask, lambda builder, a, b: builder.fcmp_ordered(">=", a, b))
_define_operator(operator.eq, _mask, lambda builder, a, b: builder.fcmp_ordered("==", a, b))


def _llvm(builder: Any, name: str, *arguments: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(arguments))
    function = builder.module.declare_intrinsic(f"llvm.{name}.v8f64", fnty=signature)
    return builder.call(function, arguments)


def _on_bits(builder: Any, operation: str, vector: Any, integer: Any) -> Any:
    bits = getattr(builder, operation)(builder.bitcast(vector, _BITS), _repeat(builder, integer))
    return builder.bitcast(bits, _FLOATS)


def _pointer(builder: Any, address: Any, target: Any = _FLOATS) -> Any:
    return builder.inttoptr(address, target.as_pointer())


@intrinsic
def splat(_: Any, x: Any) -> Any:
    return _vector(types.float64), _widened(lambda builder, x: x)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, rounded once."""
    return _vector(a, b, c), _widened(lambda builder, *abc: _llvm(builder, "fma", *abc))


@intrinsic
def absolute(_: Any, x: Any) -> Any:
    return _vector(x), _widened(lambda builder, x: _llvm(builder, "fabs", x))


@intrinsic
def root(_: Any, x: Any) -> Any:
    return _vector(x), _widened(lambda builder, x: _llvm(builder, "sqrt", x))


@intrinsic
def copy_sign(_: Any, x: Any, sign: Any) -> Any:
    return _vector(x, sign), _widened(lambda builder, *both: _llvm(builder, "copysign", *both))


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    return _vector(mask, a, b), _widened(lambda builder, *three: builder.select(*three))


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    def emit(builder: Any, mask: Any) -> Any:
        bits = builder.bitcast(mask, ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), _widened(emit)


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the lanes, always in the same order."""

    def emit(builder: Any, x: Any) -> Any:
        for step in (4, 2, 1):
            partner = ir.Constant(ir.VectorType(_INDEX, LANES), [i ^ step for i in range(LANES)])
            x = builder.fadd(x, builder.shuffle_vector(x, x, partner))
        return builder.extract_element(x, _INDEX(0))

    return types.float64(x), _widened(emit)


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule on a tuple of coefficients, the constant one first."""

    def emit(builder: Any, x: Any, coefficients: Any) -> Any:
        places = range(len(coefficients.type))
        *rest, value = (_repeat(builder, builder.extract_value(coefficients, i)) for i in places)
        for coefficient in reversed(rest):
            value = _llvm(builder, "fma", value, x, coefficient)
        return value

    return _vector(x, coefficients), _widened(emit)


@intrinsic
def shift_left(_: Any, x: Any, bits: Any) -> Any:
    return _vector(x, types.int64), _widened(lambda b, x, bits: _on_bits(b, "shl", x, bits))


@intrinsic
def shift_right(_: Any, x: Any, bits: Any) -> Any:
    return _vector(x, types.int64), _widened(lambda b, x, bits: _on_bits(b, "lshr", x, bits))


@intrinsic
def keep_bits(_: Any, x: Any, bits: Any) -> Any:
    return _vector(x, types.int64), _widened(lambda b, x, bits: _on_bits(b, "and_", x, bits))


@intrinsic
def set_bits(_: Any, x: Any, bits: Any) -> Any:
    return _vector(x, types.int64), _widened(lambda b, x, bits: _on_bits(b, "or_", x, bits))


@intrinsic
def load(_: Any, address: Any) -> Any:
    return _vector(types.int64), _widened(lambda b, address: b.load(_pointer(b, address), align=8))


@intrinsic
def store(_: Any, address: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[1], _pointer(builder, arguments[0]), align=8)
        return context.get_dummy_value()

    return types.void(types.int64, x), generate


@intrinsic
def peek(_: Any, address: Any) -> Any:
    """The one float at an address."""
    emit = _widened(lambda b, address: b.load(_pointer(b, address, ir.DoubleType())))
    return types.float64(types.int64), emit


@intrinsic
def poke(_: Any, address: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[1], _pointer(builder, arguments[0], ir.DoubleType()))
        return context.get_dummy_value()

    return types.void(types.int64, types.float64), generate


@intrinsic
def move(_: Any, source: Any, start: Any, n: Any, target: Any, at: Any) -> Any:
    """Copy a run of items by ``memmove``, which compiles faster than a loop and branches less."""
    if source.dtype != target.dtype or not source.layout == target.layout == "C":
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def place(kind: Any, array: Any, index: Any) -> Any:
            data = context.make_array(kind)(context, builder, array).data
            return builder.bitcast(builder.gep(data, [index]), ir.IntType(8).as_pointer())

        n_bytes = builder.mul(arguments[2], arguments[2].type(source.dtype.bitwidth // 8))
        operands = [place(target, *arguments[3:]), place(source, *arguments[:2]), n_bytes]
        function = builder.module.declare_intrinsic("llvm.memmove", [o.type for o in operands])
        builder.call(function, [*operands, ir.IntType(1)(0)])
        return context.get_dummy_value()

    return types.void(source, types.int64, types.int64, target, types.int64), generate


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return types.int64(array), generate
