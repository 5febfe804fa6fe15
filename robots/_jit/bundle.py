"""Many arrays and numbers behind one address.

numba copies seven words for each array at every call, and takes microseconds to accept a tuple of them from Python.
A bundle is one pointer. In compiled code its attributes read like those of the Python object.
"""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, models, register_model

_WORD = ir.IntType(64)

# What a kernel takes in place of a bundle: the array of its words, which keeps alive all that they point to.
Address: TypeAlias = Any


class _Memory(bytearray):
    """The buffer under a bundle's words. They hold only pointers, so it holds the arrays and bundles pointed to."""

    __slots__ = ("referents",)
    referents: dict[str, Any]


@dataclass
class _Field:
    """A descriptor for `words` words of a bundle's memory, from `slot` on.

    It has no `__get__`, so Python reads an array or a nested bundle straight from the instance's dictionary.
    """

    kind: Any
    dtype: Any = None
    words: int = 1
    slot: int = 0
    name: str = ""

    def __post_init__(self) -> None:
        self.layout = struct.Struct("d" if self.dtype is np.float64 else f"{self.words}q")

    def __set__(self, bundle: "Bundle", value: Any) -> None:
        if self.dtype is None:
            self.layout.pack_into(bundle._memory, 8 * self.slot, _address_of(value._memory))
        elif value.dtype == self.dtype and value.ndim == self.words - 1 and (flags := value.flags).c_contiguous:
            # The second way takes three times as long, but for records, whose format the first would spell out.
            address = (
                _address_of(value) if flags.writeable and value.size and not self.dtype.names else value.ctypes.data
            )
            self.layout.pack_into(bundle._memory, 8 * self.slot, address, *value.shape)
        else:
            raise TypeError(f"{self.name} must be a contiguous {self.kind}")
        bundle._memory.referents[self.name] = vars(bundle)[self.name] = value


class _Number(_Field):
    """Kernels change these, so they are read from the memory."""

    def __get__(self, bundle: "Bundle", owner: type) -> Any:
        return self.layout.unpack_from(bundle._memory, 8 * self.slot)[0]

    def __set__(self, bundle: "Bundle", value: Any) -> None:
        self.layout.pack_into(bundle._memory, 8 * self.slot, value if self.dtype is np.float64 else int(value))


def _address_of(buffer: Any) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def table(dtype: Any, dimensions: int = 1) -> Any:
    return _Field(types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C"), np.dtype(dtype), 1 + dimensions)


def integer() -> Any:
    """Numbers start at zero, and compiled code may set them."""
    return _Number(types.int64, np.int64)


def real() -> Any:
    return _Number(types.float64, np.float64)


def nested(bundle: type["Bundle"]) -> Any:
    return _Field(BundleType(bundle))


class Bundle:
    """Subclasses declare fields with `table`, `integer`, `real` and `nested`.

    A kernel takes `bundle.address` and opens it with the function that `opener` makes. The address owns the memory,
    so it stays good after the bundle itself is dropped.
    """

    _fields: ClassVar[dict[str, _Field]]
    _word_count: ClassVar[int]

    def __init_subclass__(cls) -> None:
        cls._fields = {name: field for name, field in vars(cls).items() if isinstance(field, _Field)}
        cls._word_count = 0
        for name, field in cls._fields.items():
            field.name, field.slot = name, cls._word_count
            cls._word_count += field.words

    def __init__(self, **values: Any) -> None:
        self._own(_Memory(8 * self._word_count), {})
        for name, field in self._fields.items():
            if name in values or not isinstance(field, _Number):
                field.__set__(self, values[name])

    def _own(self, memory: _Memory, referents: dict[str, Any]) -> None:
        vars(self).update(referents)
        self._memory, memory.referents = memory, referents
        self.address: Address = np.frombuffer(memory, np.int64)

    def replaced(self, **changes: Any) -> Self:
        """A bundle that shares all but the changed fields."""
        twin = object.__new__(type(self))
        twin._own(_Memory(self._memory), self._memory.referents.copy())
        for name, value in changes.items():
            self._fields[name].__set__(twin, value)
        return twin

    def __reduce__(self) -> Any:
        raise TypeError("a bundle holds addresses, which mean nothing in another process")


def address_table(bundles: Sequence[Bundle], rows: Sequence[int] | None = None) -> Address:
    """A row for each of some bundles of one class, which an `opener` takes. Like an address, it owns their memory.

    The rows are copies, so the bundles must have no numbers that change. `rows` may repeat them, by their indices.
    """
    words = [bundle._memory for bundle in bundles]
    memory = _Memory(b"".join(words if rows is None else map(words.__getitem__, rows)))
    memory.referents = {str(row): bundle.address for row, bundle in enumerate(bundles)}
    return np.frombuffer(memory, np.int64).reshape(-1, bundles[0]._word_count)


class BundleType(types.Type):
    def __init__(self, bundle: type[Bundle]) -> None:
        self.bundle = bundle
        super().__init__(name=f"{bundle.__module__}.{bundle.__name__}")


@register_model(BundleType)
class _BundleModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: BundleType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


def opener(bundle: type[Bundle]) -> Any:
    """A compiled function from an address to the bundle that is there."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return context.make_array(call.args[0])(context, builder, args[0]).data

    return intrinsic(lambda typing, address: (BundleType(bundle)(types.int64[::1]), generate))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = BundleType

    def generic_resolve(self, kind: BundleType, name: str) -> Any:
        field = kind.bundle._fields.get(name)
        return field and field.kind


def _word(builder: Any, words: Any, slot: int, holding: Any) -> Any:
    return builder.bitcast(builder.gep(words, [_WORD(slot)]), holding.as_pointer())


@lower_getattr_generic(BundleType)
def _get(context: Any, builder: Any, kind: BundleType, words: Any, name: str) -> Any:
    field = kind.bundle._fields[name]
    if not isinstance(field.kind, types.Array):
        return builder.load(_word(builder, words, field.slot, context.get_value_type(field.kind)))
    array = context.make_array(field.kind)(context, builder)
    data = builder.load(_word(builder, words, field.slot, array.data.type))
    shape = [builder.load(_word(builder, words, field.slot + axis, _WORD)) for axis in range(1, field.words)]
    strides = [_WORD(field.dtype.itemsize)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@lower_setattr_generic(BundleType)
def _set(context: Any, builder: Any, call: Any, args: Any, name: str) -> None:
    field = call.args[0].bundle._fields[name]
    value = context.cast(builder, args[1], call.args[1], field.kind)
    builder.store(value, _word(builder, args[0], field.slot, value.type))
