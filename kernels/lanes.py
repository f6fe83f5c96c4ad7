"""Vectors of 64 numbers for kernels, with the usual operators.

LLVM does not vectorise an argmin, a gather or error diffusion by itself. These values are its own
portable vectors, which it lays out on whatever registers the CPU has. Every operation rounds as
IEEE 754 says and every sum has a fixed order, so results do not depend on the CPU. Loads, stores
and gathers check their positions only in the debug mode.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from farm.kernels.jit import CHECK_BOUNDS, helper

LANES = 64
intrinsic: Any = extending.intrinsic  # Its stubs would have callers pass the typing context.

Lanes = Any  # How kernels annotate these values, which exist only in compiled code.


def lane_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that counts no references: that takes a call, which would spill every vector."""
    compiled: Any = helper(function)
    compiled.targetoptions["_nrt"] = False
    return compiled


class _Vector(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


_FLOATS, _INTS, _MASK = _Vector(types.float32), _Vector(types.int32), _Vector(types.boolean)
_I8, _I32 = ir.IntType(8), ir.IntType(32)
_LAYOUT = {
    _FLOATS: ir.VectorType(ir.FloatType(), LANES),
    _INTS: ir.VectorType(_I32, LANES),
    _MASK: ir.VectorType(ir.IntType(1), LANES),
}
# Orders that take turns between two vectors, from the low or the high half of each four lanes.
_ZIPPED = [
    [(at & -4) + at % 4 // 2 + half + at % 2 * LANES for at in range(LANES)] for half in (0, 2)
]


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _LAYOUT[kind])


def _kind(*operands: types.Type) -> _Vector:
    """The vector type of an operation: that of its first vector, or else of its first number."""
    vectors = [operand for operand in operands if isinstance(operand, _Vector)]
    return vectors[0] if vectors else _FLOATS if isinstance(operands[0], types.Float) else _INTS


def _shuffle(builder: Any, vector: Any, order: Any, second: Any = None) -> Any:
    places = ir.VectorType(_I32, len(order))(list(order))
    return builder.shuffle_vector(vector, second or vector, places)


def _splat(builder: Any, value: Any) -> Any:
    return _shuffle(
        builder,
        builder.insert_element(ir.VectorType(value.type, 1)(None), value, _I32(0)),
        [0] * LANES,
    )


def _vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The operands as vectors of one type: a plain number stands for itself in every lane."""
    dtype = _kind(*kinds).dtype
    return [
        value
        if isinstance(kind, _Vector)
        else _splat(builder, context.cast(builder, value, kind, dtype))
        for kind, value in zip(kinds, values, strict=True)
    ]


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _is_float(vector: Any) -> bool:
    return vector.type.element == ir.FloatType()


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, "f" + name if _is_float(a) else name)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: (builder.fcmp_ordered if _is_float(a) else builder.icmp_signed)(
        symbol, a, b
    )


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(_comparison(symbol)(builder, a, b), a, b)


def _define(functions: list[Any], emit: Callable[..., Any], result: _Vector | None = None) -> None:
    """Make binary functions work lane by lane, on two vectors or on a vector and a number."""

    def typer(a: types.Type, b: types.Type) -> _Vector | None:
        if isinstance(a, _Vector) or isinstance(b, _Vector):
            return result or _kind(a, b)
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_vectors(context, builder, signature.args, values))

    for function in functions:
        type_callable(function)(lambda context: typer)
        for operands in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
            lower_builtin(function, *operands)(lower)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    """The lesser in each lane."""


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """The greater in each lane."""


_define([operator.add, operator.iadd], _arithmetic("add"))
_define([operator.sub, operator.isub], _arithmetic("sub"))
_define([operator.mul, operator.imul], _arithmetic("mul"))
_define([operator.truediv], _arithmetic("div"))
_define([operator.and_], ir.IRBuilder.and_)
_define([operator.or_], ir.IRBuilder.or_)
_define([operator.lshift], ir.IRBuilder.shl)
_define([operator.rshift], ir.IRBuilder.lshr)  # Zeros come in: packed pixels have no sign.
_define([operator.lt], _comparison("<"), _MASK)
_define([operator.le], _comparison("<="), _MASK)
_define([operator.gt], _comparison(">"), _MASK)
_define([operator.ge], _comparison(">="), _MASK)
_define([operator.eq], _comparison("=="), _MASK)
_define([minimum], _extreme("<"))
_define([maximum], _extreme(">"))


def _reduce(builder: Any, emit: Callable[..., Any], vector: Any) -> Any:
    while half := vector.type.count // 2:
        halves = (_shuffle(builder, vector, range(at, at + half)) for at in (0, half))
        vector = emit(builder, *halves)
    return builder.extract_element(vector, _I32(0))


def _reduction(emit: Callable[..., Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _reduce(builder, emit, values[0])

    return intrinsic(lambda typing, vector: (vector.dtype(vector), lower))


least = _reduction(_extreme("<"))
greatest = _reduction(_extreme(">"))
total = _reduction(_arithmetic("add"))


def _conversion(instruction: str, result: _Vector) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], _LAYOUT[result])

    return intrinsic(lambda typing, vector: (result(vector), lower))


to_float = _conversion("sitofp", _FLOATS)
to_int = _conversion("fptosi", _INTS)
float_bits = _conversion("bitcast", _INTS)
from_float_bits = _conversion("bitcast", _FLOATS)


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """One number in every lane."""
    return _kind(number)(number), lambda c, b, signature, v: _vectors(c, b, signature.args, v)[0]


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, 2 and so on."""
    return _INTS(), lambda *_: _LAYOUT[_INTS](list(range(LANES)))


@intrinsic
def shift_in(typing: Any, vector: Any, number: Any) -> Any:
    """Each lane's value moved to the next lane, and the number in lane 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        moved = _shuffle(builder, values[0], [0, *range(LANES - 1)])
        return builder.insert_element(moved, values[1], _I32(0))

    return vector(vector, vector.dtype), lower


@intrinsic
def last_lane(typing: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda c, builder, s, v: builder.extract_element(
        v[0], _I32(LANES - 1)
    )


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes of the mask and `b` in the others."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _vectors(context, builder, signature.args[1:], values[1:])
        return builder.select(values[0], *operands)

    return _kind(a, b)(mask, a, b), lower


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _vectors(context, builder, signature.args, values)
        return _call(builder, f"llvm.fma.v{LANES}f32", _LAYOUT[_FLOATS], *operands)

    return _FLOATS(a, b, c), lower


@intrinsic
def magnitude(typing: Any, vector: Any) -> Any:
    """The absolute value of floats."""
    return vector(vector), lambda c, b, s, v: _call(b, f"llvm.fabs.v{LANES}f32", v[0].type, *v)


@intrinsic
def mask_bits(typing: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""
    return types.int64(mask), lambda c, builder, s, v: builder.bitcast(v[0], ir.IntType(LANES))


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return bits(bits), lambda c, builder, s, v: builder.cttz(v[0], cgutils.true_bit)


def _check(context: Any, builder: Any, array: Any, at: Any, size: int) -> None:
    """Raise IndexError unless the array has `size` bytes from the flat position `at` on."""
    first, length = builder.mul(at, array.itemsize), builder.mul(array.nitems, array.itemsize)
    for byte in first, builder.add(first, at.type(size - 1)):
        cgutils.do_boundscheck(context, builder, byte, length)


def _address(context: Any, builder: Any, signature: Any, values: Any, pointee: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    if CHECK_BOUNDS and isinstance(pointee, ir.VectorType):
        size = pointee.count * context.get_abi_sizeof(pointee.element)
        _check(context, builder, array, values[1], size)
    return builder.bitcast(builder.gep(array.data, [values[1]]), pointee.as_pointer())


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """Bytes or 32-bit numbers of a contiguous array from the flat position `at` on."""
    kind = _kind(array.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        layout = ir.VectorType(context.get_data_type(array.dtype), LANES)
        loaded = builder.load(_address(context, builder, signature, values, layout), align=1)
        return builder.zext(loaded, _LAYOUT[kind]) if array.dtype == types.uint8 else loaded

    return kind(array, types.intp), lower


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write a vector to a contiguous array from the flat position `at` on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = values[2]
        if array.dtype == types.uint8:
            value = builder.trunc(value, ir.VectorType(_I8, LANES))
        builder.store(value, _address(context, builder, signature, values, value.type), align=1)

    return types.none(array, types.intp, vector), lower


@intrinsic
def load_triples(typing: Any, array: Any, at: Any) -> Any:
    """Bytes from `at` on, three to a lane; each lane's highest byte is a copy."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        layout = ir.VectorType(_I8, 3 * LANES)
        loaded = builder.load(_address(context, builder, signature, values, layout), align=1)
        order = [3 * lane + byte for lane in range(LANES) for byte in (0, 1, 2, 2)]
        return builder.bitcast(_shuffle(builder, loaded, order), _LAYOUT[_INTS])

    return _INTS(array, types.intp), lower


@intrinsic
def load_quads(typing: Any, array: Any, at: Any) -> Any:
    """Bytes from `at` on, four to a lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, _LAYOUT[_INTS]), align=1)

    return _INTS(array, types.intp), lower


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Ask for a flat position of a contiguous array to be cached. It may lie outside."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, _I8)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.none(array, types.intp), lower


def _load_each(context: Any, builder: Any, signature: Any, values: Any, layout: Any) -> list[Any]:
    """One value from each lane's flat position. LLVM's own gather is slower on AVX2."""
    array, loaded = context.make_array(signature.args[0])(context, builder, values[0]), []
    for symbol in "<>" if CHECK_BOUNDS else "":
        extreme = builder.sext(_reduce(builder, _extreme(symbol), values[1]), cgutils.intp_t)
        _check(context, builder, array, extreme, context.get_abi_sizeof(layout))
    for lane in range(LANES):
        at = builder.zext(builder.extract_element(values[1], _I32(lane)), cgutils.intp_t)
        address = builder.bitcast(builder.gep(array.data, [at]), layout.as_pointer())
        loaded.append(builder.load(address, align=1))
    return loaded


@intrinsic
def gather(typing: Any, array: Any, positions: Any) -> Any:
    """The four bytes at each flat position of a contiguous array, as integers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _LAYOUT[_INTS](None)
        for lane, number in enumerate(_load_each(context, builder, signature, values, _I32)):
            vector = builder.insert_element(vector, number, _I32(lane))
        return vector

    return _INTS(array, positions), lower


@intrinsic
def gather_quads(typing: Any, array: Any, positions: Any) -> Any:
    """The four floats from each flat position on, as four vectors. Faster than four gathers."""
    result = types.UniTuple(_FLOATS, 4)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = _load_each(context, builder, signature, values, ir.VectorType(ir.FloatType(), 4))
        # Four vectors of every fourth quad, whose 4 x 4 blocks are then transposed in two rounds.
        while len(parts) > 4:
            order = range(2 * parts[0].type.count)
            pairs = [(parts[at], parts[at + 4]) for at in range(len(parts)) if at % 8 < 4]
            parts = [_shuffle(builder, first, order, second) for first, second in pairs]
        for _ in range(2):
            parts = [
                _shuffle(builder, parts[at], _ZIPPED[half], parts[at + 2])
                for at, half in ((0, 0), (0, 1), (1, 0), (1, 1))
            ]
        return context.make_tuple(builder, result, parts)

    return result(array, positions), lower
