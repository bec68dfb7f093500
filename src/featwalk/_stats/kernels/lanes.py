"""Eight numbers at a time (SIMD), for loops that are too short for the compiler to vectorise.

*Lanes* are eight integers or floats of 32 bits, or eight booleans. In a kernel they take the usual
operators, with each other or with a plain number, which stands for eight of itself. LLVM maps them
to whatever instructions the processor has, and the results are the same on all.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from featwalk._stats.kernels.layout import N_LANES

# A kernel calls an intrinsic with other arguments than its definition shows.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, N_LANES))


def _vector_of(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, N_LANES), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, cgutils.int32_t(lane))
    return vector


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    if isinstance(kind, Lanes):
        return value
    return _vector_of(builder, [context.cast(builder, value, kind, dtype)] * N_LANES)


def _dtype_among(*kinds: Any) -> Any:
    return next((kind.dtype for kind in kinds if isinstance(kind, Lanes)), None)


# ---- Operators ----

# llvmlite's instructions for integers, and for floats. Empty where no kernel needs one.
_ARITHMETIC = {
    operator.add: ("add", "fadd"),
    operator.iadd: ("add", "fadd"),
    operator.sub: ("sub", "fsub"),
    operator.mul: ("mul", "fmul"),
    operator.truediv: ("", "fdiv"),
    operator.and_: ("and_", ""),
    operator.or_: ("or_", ""),
    operator.ior: ("or_", ""),
}
_COMPARISONS = {operator.gt: ">", operator.ge: ">=", operator.eq: "==", operator.ne: "!="}


def _define(operation: Callable[..., Any]) -> None:
    def result_type(left: Any, right: Any) -> Lanes | None:
        dtype = _dtype_among(left, right)
        return dtype and Lanes(types.boolean if operation in _COMPARISONS else dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = _dtype_among(*signature.args)
        operands = map(partial(_as_lanes, context, builder, dtype=dtype), values, signature.args)
        is_float = dtype == types.float32
        if operation in _COMPARISONS:
            compare = builder.fcmp_ordered if is_float else builder.icmp_signed
            return compare(_COMPARISONS[operation], *operands)
        return getattr(builder, _ARITHMETIC[operation][is_float])(*operands)

    type_callable(operation)(lambda context: result_type)
    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(operation, *kinds)(generate)


for _operation in (*_ARITHMETIC, *_COMPARISONS):
    _define(_operation)


# ---- Functions. Each is given the types of its arguments, and returns how to compile a call. ----


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, span: int = 1) -> Any:
    """Of ``array[index]``. Where bounds are checked, ``span`` elements from there must exist."""
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for each in (index, builder.add(index, index.type(span - 1))):
            cgutils.do_boundscheck(context, builder, each, fields.nitems)
    return builder.gep(fields.data, [index])


def _lanes_address(context: Any, builder: Any, kind: Any, array: Any, first: Any) -> Any:
    pointer = context.get_value_type(Lanes(kind.dtype)).as_pointer()
    return builder.bitcast(_address(context, builder, kind, array, first, N_LANES), pointer)


@intrinsic
def load(typing: Any, array: Any, first: Any) -> Any:
    """``array[first : first + N_LANES]``, of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_lanes_address(context, builder, array, *values), align=1)

    return Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, first: Any, lanes: Any) -> Any:
    """``array[first : first + N_LANES] = lanes``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _as_lanes(context, builder, values[2], lanes, array.dtype)
        builder.store(vector, _lanes_address(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def take(typing: Any, array: Any, indices: Any, first: Any) -> Any:
    """``array[indices[first : first + N_LANES]]`` as integers. The arrays are unsigned."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        taken = []
        for lane in range(N_LANES):
            place = builder.add(values[2], cgutils.intp_t(lane))
            index = builder.load(_address(context, builder, indices, values[1], place))
            index = builder.zext(index, cgutils.intp_t)
            taken.append(builder.load(_address(context, builder, array, values[0], index)))
        return builder.zext(_vector_of(builder, taken), context.get_value_type(Lanes(types.int32)))

    return Lanes(types.int32)(array, indices, types.intp), generate


@intrinsic
def repeated(typing: Any, integer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_lanes(context, builder, values[0], integer, types.int32)

    return Lanes(types.int32)(integer), generate


@intrinsic
def flags(typing: Any) -> Any:
    """Booleans that are all false."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_constant_null(signature.return_type)

    return Lanes(types.boolean)(), generate


@intrinsic
def as_floats(typing: Any, integers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(values[0], context.get_value_type(signature.return_type))

    return Lanes(types.float32)(integers), generate


@intrinsic
def where(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """As NumPy's, for integers. A choice may be a plain number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        as_lanes = partial(_as_lanes, context, builder, dtype=types.int32)
        return builder.select(values[0], *map(as_lanes, values[1:], signature.args[1:]))

    return Lanes(types.int32)(condition, if_true, if_false), generate


@intrinsic
def as_bits(typing: Any, booleans: Any) -> Any:
    """An integer with a bit for each lane, which is zero if none is true."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(N_LANES)), ir.IntType(64))

    return types.int64(booleans), generate


@intrinsic
def bit_patterns(typing: Any, floats: Any) -> Any:
    """``floats.view(np.int32)``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return Lanes(types.int32)(floats), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring ``array.flat[index]`` into the cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, to_keep, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, to_read, to_keep, as_data])

    return types.void(array, types.intp), generate


@intrinsic
def highest(typing: Any, integers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(cgutils.int32_t, [values[0].type])
        name = f"llvm.vector.reduce.smax.v{N_LANES}i32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return types.int32(integers), generate
