"""Vector values for numba: one value holds a number for each of WIDTH configurations.

LLVM turns them into AVX-512, AVX2 or NEON, whichever the processor has. Lanes are float32 unless made `wide`.
Arithmetic mixes lanes with plain numbers. `a < b` gives a mask: an integer with one bit for each lane.

`load`, `store`, `where`, `greater`, `lesser`, `absolute` and `sqrt` also take plain float64 numbers, whose mask is a
bool. So one function can be compiled for a single configuration and for WIDTH of them.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.core.typing.templates import ConcreteTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

Lanes: TypeAlias = Any
Mask: TypeAlias = int

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# One register of AVX-512 or of AVX2, or two of NEON's. With more lanes than that, registers run out.
_WIDTH_BITS = 4 if "+avx512f" in _FEATURES else 3
WIDTH = 1 << _WIDTH_BITS
ALL_LANES = (1 << WIDTH) - 1

_ALIGNMENT = 64
# Lets a multiply and an add fuse, and keeps the meaning of NaN and infinity.
_FUSE = ("contract",)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(name=f"float{bits}x{WIDTH}")

    @property
    def element(self) -> Any:
        return types.float32 if self.bits == 32 else types.float64

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.bits == 32 else ir.DoubleType(), WIDTH)


NARROW, _WIDE = _LanesType(32), _LanesType(64)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, kind.vector)


def empty_lanes(rows: int, dtype: type = np.float32) -> Any:
    """Zeroed memory for `rows` values, each on its own cache line."""
    size = rows * WIDTH * np.dtype(dtype).itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(rows, WIDTH)


def _kind_of(*kinds: Any) -> _LanesType:
    return _WIDE if _WIDE in kinds else NARROW


def _are_plain(*kinds: Any) -> bool:
    return all(kind == types.float64 for kind in kinds)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, target: _LanesType) -> Any:
    if kind == target:
        return value
    if isinstance(kind, _LanesType):
        return (builder.fpext if target is _WIDE else builder.fptrunc)(value, target.vector)
    empty = ir.Constant(target.vector, ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, target.element), _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INDEX, WIDTH), None))


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    target = _kind_of(*kinds)
    return [_as_lanes(context, builder, value, kind, target) for value, kind in zip(values, kinds, strict=True)]


def _define_operator(operation: Any, emit: Callable[..., Any], result: Any = None) -> None:
    pairs: list[tuple[Any, Any]] = []
    for lanes in (NARROW, _WIDE):
        pairs += [(lanes, lanes), (lanes, types.float32), (types.float32, lanes)]
        pairs += [(lanes, types.float64), (types.float64, lanes)]

    @infer_global(operation)
    class _Typing(ConcreteTemplate):
        cases = tuple(signature(result or _kind_of(*pair), *pair) for pair in pairs)

    for pair in pairs:
        lower_builtin(operation, *pair)(lambda c, builder, s, args: emit(builder, *_operands(c, builder, s.args, args)))


def _less(builder: Any, a: Any, b: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH)), ir.IntType(64))


_define_operator(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define_operator(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define_operator(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define_operator(operator.lt, _less, types.int64)


def _llvm_function(name: str) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        kind = call.return_type
        if _are_plain(kind):
            return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", [ir.DoubleType()]), args)
        shape = ir.FunctionType(kind.vector, [kind.vector])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.v{WIDTH}f{kind.bits}"), args
        )

    return intrinsic(lambda typing, x: (x(x), generate))


absolute, sqrt, nearest_integer = map(_llvm_function, ("fabs", "sqrt", "rint"))


def _selection(comparison: str) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        a, b = args if _are_plain(*call.args) else _operands(context, builder, call.args, args)
        return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)

    return intrinsic(lambda typing, a, b: ((a if _are_plain(a, b) else _kind_of(a, b))(a, b), generate))


# Where the first argument is NaN, these give the second.
greater, lesser = _selection(">"), _selection("<")


def _conversion(target: _LanesType) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return _as_lanes(context, builder, args[0], call.args[0], target)

    return intrinsic(lambda typing, x: (target(x), generate))


# Each takes a number, which it repeats, or lanes.
narrow, wide = _conversion(NARROW), _conversion(_WIDE)


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    if mask == types.boolean and _are_plain(chosen, other):
        return chosen(mask, chosen, other), lambda context, builder, call, args: builder.select(*args)

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.trunc(args[0], ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH))
        return builder.select(bits, *_operands(context, builder, call.args[1:], args[1:]))

    return _kind_of(chosen, other)(types.int64, chosen, other), generate


def by_kind(for_numbers: Any, for_lanes: Any) -> Any:
    """One name for two compiled functions. The type of the first argument chooses between them."""

    def choose(typing: Any, *kinds: Any) -> Any:
        callee = typing.resolve_value_type(for_numbers if _are_plain(kinds[0]) else for_lanes)
        inner = callee.get_call_type(typing, kinds, {})

        def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
            return context.get_function(callee, inner)(builder, cgutils.unpack_tuple(builder, args[0]))

        return inner.return_type(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(choose)


@intrinsic
def lane(typing: Any, value: Any, index: Any) -> Any:
    return value.element(value, types.int64), lambda context, builder, call, args: builder.extract_element(*args)


@intrinsic
def least_of(typing: Any, value: Any) -> Any:
    """The least lane's value, in every lane."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        least = args[0]
        for step in (1 << bit for bit in reversed(range(_WIDTH_BITS))):
            order = ir.Constant(ir.VectorType(_INDEX, WIDTH), [index ^ step for index in range(WIDTH)])
            other = builder.shuffle_vector(least, least, order)
            least = builder.select(builder.fcmp_ordered("<", other, least), other, least)
        return least

    return value(value), generate


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, 2 and so on, wide."""
    return _WIDE(), lambda *_: ir.Constant(_WIDE.vector, [float(index) for index in range(WIDTH)])


@intrinsic
def first_lane(typing: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, call, args: builder.cttz(args[0], cgutils.false_bit)


@intrinsic
def block_and_lane(typing: Any, index: Any) -> Any:
    """`divmod(index, WIDTH)` for an index that is not negative, without the cost of allowing for one that is."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        width = args[0].type(WIDTH)
        return context.make_tuple(
            builder, call.return_type, [builder.udiv(args[0], width), builder.urem(args[0], width)]
        )

    return types.UniTuple(types.int64, 2)(types.int64), generate


def _stored_in(array: Any) -> _LanesType:
    return NARROW if array.dtype == types.float32 else _WIDE


def _index_type(index: Any) -> Any:
    return types.UniTuple(types.int64, len(index)) if isinstance(index, types.BaseTuple) else types.int64


def _value_at(array: Any, index: Any) -> Any:
    """A number if the index is of every axis, and lanes if it leaves the last."""
    return array.dtype if array.ndim == getattr(_index_type(index), "count", 1) else _stored_in(array)


def _address(context: Any, builder: Any, call: Any, args: Any) -> Any:
    array, kind = context.make_array(call.args[0])(context, builder, args[0]), _value_at(*call.args[:2])
    indices = [args[1]] if call.args[1] == types.int64 else cgutils.unpack_tuple(builder, args[1])
    offset = indices[0]
    for axis, index in enumerate(indices):
        length = builder.extract_value(array.shape, axis)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, index, length, axis)
        if axis:
            offset = builder.add(builder.mul(offset, length), index)
    if not isinstance(kind, _LanesType):
        return builder.gep(array.data, [offset])
    return builder.bitcast(builder.gep(array.data, [builder.mul(offset, offset.type(WIDTH))]), kind.vector.as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]`, for a contiguous array and an integer or a tuple. An axis that is left over has WIDTH lanes."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, call, args), align=4)

    return _value_at(array, index)(array, _index_type(index)), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, call, args), align=4)
        return context.get_dummy_value()

    return types.none(array, _index_type(index), _value_at(array, index)), generate


@intrinsic
def load_triples(typing: Any, array: Any, first: Any) -> Any:
    """The columns of WIDTH rows, from `first` on, of a contiguous array shaped (rows, 3). All of them must exist."""
    kind = _stored_in(array)

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        rows = context.make_array(call.args[0])(context, builder, args[0])
        if context.enable_boundscheck:
            for row in (args[1], builder.add(args[1], args[1].type(WIDTH - 1))):
                cgutils.do_boundscheck(context, builder, row, builder.extract_value(rows.shape, 0), 0)
        element = builder.gep(rows.data, [builder.mul(args[1], args[1].type(3))])
        block = builder.load(
            builder.bitcast(element, ir.VectorType(kind.vector.element, 3 * WIDTH).as_pointer()), align=4
        )
        orders = (ir.Constant(ir.VectorType(_INDEX, WIDTH), list(range(axis, 3 * WIDTH, 3))) for axis in range(3))
        return context.make_tuple(builder, call.return_type, [builder.shuffle_vector(block, block, o) for o in orders])

    return types.UniTuple(kind, 3)(array, types.int64), generate
