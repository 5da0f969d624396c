"""Explicit SIMD vectors for numba kernels.

LLVM vectorizes plain loops only where it can hold one accumulator at a time and call no library
function. With vectors as values, a kernel keeps several sums in registers and inlines its powers.
Vectors take `+ - * /` and `<=`, with each other or with a scalar.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from fcmseg.base.jit import intrinsic


def _targets_avx512() -> bool:
    """numba compiles for the host's features, unless its settings name others."""
    settings: Any = config
    if settings.CPU_FEATURES is not None:
        return "+avx512f" in settings.CPU_FEATURES.split(",")
    return bool(settings.ENABLE_AVX and llvmlite.binding.get_host_cpu_features().get("avx512f"))


REGISTER_BYTES = 64 if _targets_avx512() else 32
WIDE = 4  # Registers in a wide vector: enough independent work to hide an instruction's latency.
CACHE_LINE = 64  # Bytes.
_FUSE = ("contract",)
_INT32 = ir.IntType(32)
_INTERLEAVED, _HALVES = ((0, 4, 1, 5), (2, 6, 3, 7)), ((0, 1, 4, 5), (2, 3, 6, 7))


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _vector_of(array: Any, registers: int) -> Vector:
    return Vector(array.dtype, registers * REGISTER_BYTES * 8 // array.dtype.bitwidth)


def _shuffle(builder: Any, first: Any, second: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(picks))(list(picks)))


def _splat(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.VectorType(scalar.type, count)(ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, count)(None))


def _constant(builder: Any, kind: Any, value: float) -> Any:
    """A vector of one value. A literal would spell it out for each lane, and compile slowly."""
    return _splat(builder, kind.element(value), kind.count)


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """Return `value` as a vector, repeating a scalar in every lane."""
    if isinstance(given, Vector):
        return value
    return _splat(builder, context.cast(builder, value, given, vector.dtype), vector.lanes)


def _address(context: Any, builder: Any, signature: Any, args: Any, target: Any) -> Any:
    """Point to `array[row, column]`, the first three arguments, as a `target`."""
    array = signature.args[0]
    if array.layout != "C":
        raise TypeError(f"vectors need a C-contiguous array, not {array}")
    field = partial(context.data_model_manager[array].get, builder, args[0])
    row, column = (context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2))
    offset = builder.add(builder.mul(row, builder.extract_value(field("shape"), 1)), column)
    return builder.bitcast(builder.gep(field("data"), [offset]), target.as_pointer())


def _define_operator(symbol: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def vector_among(operands: Sequence[Any]) -> Any:
        return next((operand for operand in operands if isinstance(operand, Vector)), None)

    @type_callable(symbol)
    def infer(context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            vector = vector_among((left, right))
            return Vector(types.boolean, vector.lanes) if vector and gives_mask else vector

        return result

    @lower_builtin(symbol, Vector, Vector)
    @lower_builtin(symbol, Vector, types.Number)
    @lower_builtin(symbol, types.Number, Vector)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = vector_among(signature.args)
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair, vector) for pair in pairs))


for _symbols, _emit in [
    ((operator.add, operator.iadd), lambda builder, a, b: builder.fadd(a, b, flags=_FUSE)),
    ((operator.sub, operator.isub), lambda builder, a, b: builder.fsub(a, b, flags=_FUSE)),
    ((operator.mul, operator.imul), lambda builder, a, b: builder.fmul(a, b, flags=_FUSE)),
    ((operator.truediv,), lambda builder, a, b: builder.fdiv(a, b)),
]:
    for _symbol in _symbols:
        _define_operator(_symbol, _emit)
_define_operator(operator.le, lambda builder, a, b: builder.fcmp_ordered("<=", a, b), True)


def _define_width(registers: int) -> tuple[Any, Any, Any]:
    @intrinsic
    def lanes(typing: Any, array: Any) -> Any:
        """How many of the array's elements a vector holds."""
        count = _vector_of(array, registers).lanes
        return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)

    @intrinsic
    def zeros(typing: Any, array: Any) -> Any:
        """A vector of zeros of the array's type."""
        vector = _vector_of(array, registers)
        return vector(array), lambda context, *_: context.get_constant_null(vector)

    @intrinsic
    def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
        """The vector that begins at `array[row, column]`. Bounds are not checked."""
        vector = _vector_of(array, registers)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = _address(context, builder, signature, args, context.get_value_type(vector))
            return builder.load(address, align=1)

        return vector(array, row, column), emit

    return lanes, zeros, load


lanes, zeros, load = _define_width(1)
pair_lanes, pair_zeros, pair_load = _define_width(2)
wide_lanes, wide_zeros, wide_load = _define_width(WIDE)


@intrinsic
def element(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column]`, without the code for negative indices, which is slow to compile."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(array.dtype)
        return builder.load(_address(context, builder, signature, args, kind))

    return array.dtype(array, row, column), emit


@intrinsic
def aligned_rows(typing: Any, array: Any, first: Any, count: Any) -> Any:
    """`array[first : first + count]`, moved on to the next cache line. For lean kernels only."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        model, size = context.data_model_manager[array], context.get_value_type(types.intp)
        byte = ir.IntType(8)
        start = _address(context, builder, signature, (*args[:2], args[2].type(0)), byte)
        skip = builder.and_(builder.neg(builder.ptrtoint(start, size)), size(CACHE_LINE - 1))
        data = builder.bitcast(builder.gep(start, [skip]), model.get(builder, args[0], "data").type)
        height = context.cast(builder, args[2], signature.args[2], types.intp)
        shape = builder.insert_value(model.get(builder, args[0], "shape"), height, 0)
        view = model.set(builder, model.set(builder, args[0], data, "data"), shape, "shape")
        return model.set(
            builder, view, builder.mul(height, builder.extract_value(shape, 1)), "nitems"
        )

    return array(array, first, count), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write a vector from `array[row, column]` on. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args, args[3].type), align=1)

    return types.void(array, row, column, vector), emit


@intrinsic
def prefetch(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Ask for the cache line of `array[row, column]`. It may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(2), _INT32(1)])  # Read, to L2, data.

    return types.void(array, row, column), emit


@intrinsic
def load_four_columns(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Four vectors that run down four neighboring columns, from `array[row, column]` on."""
    vector = _vector_of(array, 1)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        quad = ir.VectorType(context.get_value_type(vector.dtype), 4)
        rows = [builder.add(args[1], args[1].type(lane)) for lane in range(vector.lanes)]
        at = [_address(context, builder, signature, (args[0], row, args[2]), quad) for row in rows]
        parts = [builder.load(address, align=1) for address in at]
        # Vector k gets rows k, k + 4 and so on, so that each run of four lanes transposes alone.
        parts = [part for k in range(4) for part in parts[k::4]]
        while len(parts) > 4:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]

        def mixed(pair: Sequence[Any], picks: Sequence[int]) -> Any:
            (a, b), runs = pair, range(0, vector.lanes, 4)
            return _shuffle(
                builder, a, b, [run + k % 4 + k // 4 * vector.lanes for run in runs for k in picks]
            )

        halves = [[mixed(parts[k : k + 2], picks) for k in (0, 2)] for picks in _INTERLEAVED]
        columns = [mixed(half, picks) for half in halves for picks in _HALVES]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(vector, 4)(array, row, column), emit


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane by lane, `chosen` (a vector or a scalar) where the mask is set, else `otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(
            args[0], _broadcast(context, builder, args[1], chosen, otherwise), args[2]
        )

    return otherwise(mask, chosen, otherwise), emit


@intrinsic
def square(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(args[0], args[0], flags=_FUSE)

    return vector(vector), emit


@intrinsic
def minimum(typing: Any, first: Any, second: Any) -> Any:
    """The smaller of two vectors, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), *args)

    return first(first, second), emit


@intrinsic
def maximum(typing: Any, first: Any, second: Any) -> Any:
    """The larger of two vectors, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return first(first, second), emit


@intrinsic
def as_bits(typing: Any, mask: Any) -> Any:
    """A mask as an integer, with a bit for each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return bits(bits), emit


@intrinsic
def add_to(typing: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Add a vector to the float64 values from `array[row, column]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _add_doubles(context, builder, signature, args, args[3])

    return types.void(array, row, column, vector), emit


def _add_doubles(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> None:
    doubles = ir.VectorType(ir.DoubleType(), vector.type.count)
    address = _address(context, builder, signature, args, doubles)
    summed = builder.fadd(builder.load(address, align=1), builder.fpext(vector, doubles))
    builder.store(summed, address, align=1)


def _horizontal_sums(builder: Any, vectors: Sequence[Any]) -> Any:
    """A vector with the sum of each given one's lanes. Folding them together shares the work."""
    parts, width = list(vectors), vectors[0].type.count
    while width > 1:
        # Each run of `width` lanes belongs to one sum. Halve the runs, and join parts in pairs.
        pairs = list(zip(parts[::2], parts[1::2], strict=True)) if parts[1:] else [parts * 2]
        count, half = parts[0].type.count * min(len(parts), 2), width // 2
        low = [lane for lane in range(count) if lane % width < half]
        picks = low, [lane + half for lane in low]
        parts = [builder.fadd(*(_shuffle(builder, a, b, pick) for pick in picks)) for a, b in pairs]
        width = half
    return parts[0]


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, always in the same order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(_horizontal_sums(builder, args), _INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def add_totals(typing: Any, array: Any, row: Any, column: Any, vectors: Any) -> Any:
    """Add the totals of four vectors to the float64 values from `array[row, column]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        totals = _horizontal_sums(builder, cgutils.unpack_tuple(builder, args[3]))
        _add_doubles(context, builder, signature, args, totals)

    return types.void(array, row, column, vectors), emit


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    value, *rest = (_constant(builder, x.type, one) for one in reversed(coefficients))
    for coefficient in rest:
        value = builder.fadd(builder.fmul(value, x, flags=_FUSE), coefficient, flags=_FUSE)
    return value


def _approximate(
    function: Callable[[Any], Any], low: float, high: float, degree: int
) -> list[float]:
    """Coefficients of a polynomial that is nearly the best of its degree on an interval."""
    from numpy.polynomial import Chebyshev, Polynomial

    series: Any = Chebyshev.interpolate(function, degree, (low, high))
    return series.convert(kind=Polynomial).coef.tolist()


def _bit_layout(vector: Vector) -> tuple[Any, Any]:
    """The integer vector of the same size, and the facts about the float format."""
    integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
    return integers, np.finfo(vector.dtype.name)


@intrinsic
def log2(typing: Any, vector: Any) -> Any:
    """The base-2 logarithm of values that are not negative. Zero gives the lowest exponent."""
    integers, floats = _bit_layout(vector)
    series = _approximate(
        lambda square: 2 / math.log(2) * np.arctanh(np.sqrt(square)) / np.sqrt(square),
        0,
        0.0295,
        2 if floats.bits == 32 else 5,
    )

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # x = 2^exponent * mantissa, with the mantissa near 1, where the series of atanh is short.
        real, shift = args[0].type, _constant(builder, integers, floats.nmant)
        one = _constant(builder, real, 1.0)
        bits = builder.bitcast(args[0], integers)
        lowest_mantissa = builder.bitcast(_constant(builder, real, math.sqrt(0.5)), integers)
        exponent = builder.ashr(builder.sub(bits, lowest_mantissa), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), real)
        z = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
        fraction = builder.fmul(z, _polynomial(builder, builder.fmul(z, z), series), flags=_FUSE)
        whole = builder.sitofp(builder.trunc(exponent, ir.VectorType(_INT32, vector.lanes)), real)
        return builder.fadd(fraction, whole, flags=_FUSE)

    return vector(vector), emit


@intrinsic
def exp2(typing: Any, vector: Any) -> Any:
    """Two to the power, which must not overflow. Near the slow subnormal range it gives 0."""
    integers, floats = _bit_layout(vector)
    degree = 4 if floats.bits == 32 else 8
    # The constant term is set apart so that 2^0 is exactly 1. The interval is lopsided to miss 0/0.
    series = [1.0, *_approximate(lambda x: np.expm1(x * math.log(2)) / x, -0.5, 0.501, degree)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,), real = args, args[0].type
        name = f"llvm.rint.v{vector.lanes}f{floats.bits}"
        rint = cgutils.get_or_insert_function(builder.module, ir.FunctionType(real, [real]), name)
        whole = builder.call(rint, [x])
        mantissa = _polynomial(builder, builder.fsub(x, whole), series)
        in_low_bits = builder.fadd(whole, _constant(builder, real, 1.5 * 2.0**floats.nmant))
        shift = _constant(builder, integers, floats.nmant)
        exponent = builder.shl(builder.bitcast(in_low_bits, integers), shift)
        power = builder.bitcast(builder.add(builder.bitcast(mantissa, integers), exponent), real)
        in_range = builder.fcmp_ordered(">", x, _constant(builder, real, floats.minexp + 26.0))
        return builder.select(in_range, power, real(None))

    return vector(vector), emit
