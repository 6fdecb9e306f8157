"""The half of a `NamedArray` that it has in common with an ndarray.

Each operation works out the names of its result, and passes the plain arrays to NumPy. So
`x.sum("H")` applies the rule in the record of `np.sum`, and then calls `x._array.sum(2)`.
"""

# mypy: disable-error-code="assignment, override"

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, Self, TypeAlias, TypeVar

from anyshape._base.names.calls import Call, NameRule
from anyshape._base.names.operands import (
    names_of,
    real_or_proxy,
    refuse_xarray,
    resolved,
    stripped,
    unified,
    with_names,
)
from anyshape._base.originals import np
from anyshape._core import DimNames, WithNames

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from anyshape._named.any_array import AnyArray
    from anyshape._named.array import NamedArray
else:
    AnyArray = object

Result = TypeVar("Result")
Function = Callable[..., Any]
Method: TypeAlias = "Callable[Concatenate[NumPyLike, ...], Result]"
Operator: TypeAlias = "Callable[[NumPyLike, object], NamedArray]"

_SPELLINGS = {
    "dims": "x.names",
    "dim": "x.ndim",
    "values": "np.asarray(x)",
    "numpy": "np.asarray(x)",
    "to_numpy": "np.asarray(x)",
    "narrow": "x[{name: slice(start, stop)}]",
    "unbind": "np.unstack(x, axis=name)",
    "expand_dims": "x.align_to(name, ...)",
    "stack": "x.flatten(names, name)",
    "rename_": "x = x.rename(...)",
    "has_names": "x.meta is not None",
}
"""How to write what xarray or PyTorch has under another name."""


@functools.lru_cache(maxsize=1024)
def _rule_for(function: Callable[..., object]) -> NameRule:
    # The records are loaded on first use, which keeps `import anyshape` quick.
    from anyshape._ops import REGISTRY

    return REGISTRY.name_rule(function)


def _binary(function: Function) -> Operator:
    return lambda self, other: self._combined(function, other)


def _reflected(function: Function) -> Operator:
    return _binary(lambda a, b: function(b, a))


def _in_place(function: Function) -> Operator:
    def method(self: NumPyLike, other: object) -> Any:
        refuse_xarray(other)
        result = self._combined(function, other)
        is_same = stripped(result) is self._array and result._names == self._names
        return self if is_same else result

    return method


def _arithmetic(name: str) -> tuple[Operator, Operator, Operator]:
    function, in_place = (getattr(operator, f"__{form}{name}__") for form in ("", "i"))
    return _binary(function), _reflected(function), _in_place(in_place)


def _keeping_names(function: Function) -> Callable[[NumPyLike], NamedArray]:
    return lambda self: with_names(type(self), function(self._array), self._names)


def _of_array(function: Callable[[Any], Result]) -> Callable[[NumPyLike], Result]:
    return lambda self: function(self._array)


def _attribute(name: str) -> Any:
    return property(operator.attrgetter(f"_array.{name}"), doc=f"As `ndarray.{name}`.")


def _complex_part(name: str) -> Any:
    def assign(self: NumPyLike, value: object) -> None:
        unified(self._names, value)
        setattr(self._array, name, stripped(value))

    return property(_keeping_names(operator.attrgetter(name)), assign, doc=f"As `ndarray.{name}`.")


def _any_method(name: str, like: str = "") -> Method[Any]:
    """The ndarray's method `name`, under the rule of the function `np.<name>`, or `np.<like>`."""
    function = getattr(np, like or name)

    def plain(array: object, /, *args: object, **kwargs: object) -> Any:
        return getattr(array, name)(*args, **kwargs)

    def method(self: NumPyLike, /, *args: object, **kwargs: object) -> Any:
        return Call(_rule_for(function), self, (self, *args), kwargs).run(plain)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"As `ndarray.{name}`. Wherever that takes an axis, this takes a name too."
    return method


def _method(name: str, like: str = "") -> Method[NamedArray]:
    return _any_method(name, like)


class NumPyLike(WithNames, AnyArray):  # type: ignore[misc]
    __slots__ = ()

    shape: tuple[int, ...] = _attribute("shape")
    ndim: int = _attribute("ndim")
    size: int = _attribute("size")
    dtype: np.dtype[Any] = _attribute("dtype")
    strides: tuple[int, ...] = _attribute("strides")
    itemsize: int = _attribute("itemsize")
    nbytes: int = _attribute("nbytes")
    flags = _attribute("flags")
    device = _attribute("device")
    real: NamedArray = _complex_part("real")
    imag: NamedArray = _complex_part("imag")

    sum, prod, mean, std, var = map(_method, ("sum", "prod", "mean", "std", "var"))
    min, max, argmin, argmax = map(_method, ("min", "max", "argmin", "argmax"))
    all, any, cumsum, cumprod = map(_method, ("all", "any", "cumsum", "cumprod"))
    argsort, argpartition = map(_method, ("argsort", "argpartition"))
    sort, partition = map(_any_method, ("sort", "partition"))
    searchsorted, nonzero = map(_any_method, ("searchsorted", "nonzero"))
    clip, round, copy, astype = map(_method, ("clip", "round", "copy", "astype"))
    take, repeat, dot, trace = map(_method, ("take", "repeat", "dot", "trace"))
    reshape, ravel, swapaxes, diagonal = map(_method, ("reshape", "ravel", "swapaxes", "diagonal"))
    conj, conjugate = _method("conj", "copy"), _method("conjugate", "copy")
    item, tolist = _any_method("item", "shape"), _any_method("tolist", "shape")
    fill, tobytes = _any_method("fill", "shape"), _any_method("tobytes", "shape")

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("sub")
    __mul__, __rmul__, __imul__ = _arithmetic("mul")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floordiv")
    __mod__, __rmod__, __imod__ = _arithmetic("mod")
    __pow__, __rpow__, __ipow__ = _arithmetic("pow")
    __and__, __rand__, __iand__ = _arithmetic("and")
    __or__, __ror__, __ior__ = _arithmetic("or")
    __xor__, __rxor__, __ixor__ = _arithmetic("xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("lshift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("rshift")
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __neg__, __pos__ = _keeping_names(operator.neg), _keeping_names(operator.pos)
    __abs__, __invert__ = _keeping_names(operator.abs), _keeping_names(operator.invert)
    __bool__, __int__ = _of_array(bool), _of_array(int)
    __float__, __complex__ = _of_array(float), _of_array(complex)
    __len__, __index__ = _of_array(len), _of_array(operator.index)
    __floor__, __ceil__ = _of_array(math.floor), _of_array(math.ceil)
    __trunc__ = _of_array(math.trunc)
    __hash__ = _of_array(hash)

    def _apply(self, function: Function, *args: object, **kwargs: object) -> Any:
        """`function(*args, **kwargs)`, where it is a function of NumPy's with a rule."""
        call = Call(_rule_for(function), self, args, kwargs)
        return call.run(real_or_proxy(function, self._array))

    def _with(self, array: object, names: DimNames) -> Self:
        return with_names(type(self), array, names)  # type: ignore[no-any-return]

    def _names_beside(self, other: object) -> DimNames:
        """For `_combined`, which is in Rust, and calls this to look for names inside a list."""
        return unified(self._names, other)

    def __divmod__(self, other: object) -> Any:
        return self.__array_ufunc__(np.divmod, "__call__", self, other)

    def __rdivmod__(self, other: object) -> Any:
        return self.__array_ufunc__(np.divmod, "__call__", other, self)

    def __matmul__(self, other: object) -> Self:
        names = self._names.matmul(names_of(other, self._array))
        return self._with(self._array @ stripped(other), names)

    def __rmatmul__(self, other: object) -> Self:
        return self._apply(np.matmul, other, self)  # type: ignore[no-any-return]

    def __imatmul__(self, other: object) -> Self:
        array, names = self._array, self._names.matmul(names_of(other, self._array))
        array @= stripped(other)
        return self._with(array, names)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._array, digits)

    def __getitem__(self, key: object) -> Self:
        key, names = resolved(self, key)
        return self._with(self._array[key], names)

    def __setitem__(self, key: object, value: object) -> None:
        key, names = resolved(self, key)
        unified(names, value)
        refuse_xarray(value)
        self._array[key] = stripped(value)

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: object) -> bool:
        return bool(np.any(self == value))

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> np.ndarray[Any, Any]:
        return np.array(self._array, dtype, copy=copy)

    def __dlpack__(self, /, **options: Any) -> Any:
        return np.asarray(self._array).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.asarray(self._array).__dlpack_device__()

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *args: object, **kwargs: object
    ) -> Any:
        function = real_or_proxy(ufunc, self._array)
        # A short cut for the usual call, to which the rule would give the same names.
        if method == "__call__" and args[0] is self and not (kwargs or ufunc.signature):
            if len(args) == ufunc.nout == 1:
                return self._with(function(self._array), self._names)
            if (len(args), ufunc.nout) == (2, 1):
                return self._combined(function, args[1])
        rule = _rule_for(ufunc if method == "__call__" else getattr(ufunc, method))
        return Call(rule, self, args, kwargs).run(
            function if method == "__call__" else getattr(function, method)
        )

    def __array_function__(
        self, func: Function, types: object, args: Sequence[object], kwargs: dict[str, object]
    ) -> Any:
        return Call(_rule_for(func), self, args, kwargs).run(real_or_proxy(func, self._array))

    # Hidden, so that a type checker reports a misspelt attribute.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            has_plain = not name.startswith("_") and hasattr(np.ndarray, name)
            advice = f"\nhelp: drop the names, as in `np.asarray(x).{name}`" if has_plain else ""
            if name in _SPELLINGS:
                advice = f"\nhelp: write `{_SPELLINGS[name]}`"
            message = f"a NamedArray has no attribute {name!r}{advice}"
            raise AttributeError(message, name=name, obj=self)
