"""`np.ma.MaskedArray` of `float64`, as its data and its mask. It can be read, but not written.

Only a derivative traces one, since `jit` can leave it to NumPy.

Views, arithmetic and sums follow the mask. Where NumPy's result would depend on it in another way,
as for `np.dot`, or where a single number would be `np.ma.masked`, the plan assumes that nothing is
masked there, and leaves if that is false.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NoReturn

from anyshape._base.originals import np
from anyshape._ops.kinds.arraylike import ArrayWrapper
from anyshape._ops.lowering.operands import BOOL, FLOAT64, as_array
from anyshape._ops.lowering.questions import assume
from anyshape._ops.records import Instances, Value
from anyshape._ops.rules.vjp import silently, xp
from anyshape._tracer.advice import MASKED
from anyshape._tracer.sandbox.guards import GuardBuilder, Source, attribute, held
from anyshape._tracer.sandbox.objects import opaque
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_real_number
from anyshape._tracer.values.proxy import TracedFunction
from anyshape._tracer.values.wrappers import Call, Derivation, is_wrapper

_FILL_VALUE = 1e20


def _refuse(what: str) -> NoReturn:
    abandon(f"{what} of a masked array is not supported", MASKED)


class Masked(ArrayWrapper):
    """`_mask` is `None` for `nomask`. If it `_may_shrink`, NumPy may have `nomask` instead."""

    __slots__ = ("_data", "_mask", "_may_shrink")
    _OWN_HEADER = ("dtype", "ndim", "shape", "size")
    _data: Any
    _mask: Any
    _may_shrink: bool

    def __init__(self, data: TracedArray, mask: Any, *, may_shrink: bool = False) -> None:
        if data.dtype != FLOAT64 or not data.ndim:
            _refuse("another dtype than `float64`, or a rank of 0,")
        for name, value in zip(self.__slots__, (data, mask, may_shrink), strict=True):
            object.__setattr__(self, name, value)

    def _real_type(self) -> type:
        return np.ma.MaskedArray

    def _describe(self) -> str:
        return "a masked array"

    def _header(self, name: str) -> Any:
        return getattr(self._data, name)

    def __getattr__(self, name: str) -> Any:
        if name in ("data", "mask"):
            return _getdata(self) if name == "data" else _getmask(self)
        if name in _METHODS:
            return TracedFunction(type(len), name, partial(_METHODS[name], self))
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        _refuse(f"assigning to the `{name}`")

    def _derivation(self) -> Derivation:
        _refuse("returning or storing")

    def _takes(self, call: Call) -> bool:
        return True

    def _make(self, call: Call) -> Any:
        name = _name_of(call.real)
        has_others = any(is_wrapper(x) and type(x) is not Masked for x in call.leaves())
        if name not in _RULES or has_others or "out" in call.kwargs:
            _refuse(f"`{name}`")
        return _RULES[name](call)


def _name_of(real: Any) -> str:
    if type(real) is operator.attrgetter:
        return str(real.__reduce__()[1][0])
    name = real if type(real) is str else current().vocabulary.name_of(real)
    return name.removeprefix("numpy.")


def _data_of(value: Any) -> Any:
    return value._data if type(value) is Masked else value


def _read_only(array: TracedArray) -> TracedArray:
    """A view by which nothing can be written, since a mask may be shared in ways not known here."""
    return TracedArray(array.node, array.dtype, is_writable=False)


def _on_data(call: Call) -> Any:
    return call.mapped(_data_of).lower()


def _result(data: Any, mask: Any, *operands: object) -> Any:
    if data.ndim:
        may_shrink = any(type(x) is Masked and x._may_shrink for x in operands)
        return Masked(data, mask, may_shrink=may_shrink)
    if mask is not None:
        assume(~mask, "a number is masked")
    return data


def _only_operand(call: Call) -> Masked:
    first, *others = call.leaves()
    if type(call.args[0]) is not Masked or any(map(is_wrapper, others)):
        _refuse(f"this form of `{_name_of(call.real)}`")
    return first  # type: ignore[no-any-return]


def _moved(call: Call) -> Any:
    """A call that only picks and arranges elements."""
    array = _only_operand(call)
    mask = None if array._mask is None else call.mapped(lambda x: x._mask if x is array else x)
    return _result(_on_data(call), mask and mask.lower(), array)


def _assigned(call: Call) -> None:
    """A plain array takes the data, masked or not."""
    if type(call.args[0]) is not TracedArray or type(call.args[2]) is not Masked:
        _refuse("writing to the elements")
    if any(type(x) is Masked for x in call._replace(args=call.args[1:2]).leaves()):
        _refuse("indexing by the elements")
    _on_data(call)


def _arithmetic(operate: Callable[[Any, Any], Any], call: Call, *, is_reflected: bool) -> Any:
    operands = call.args[::-1] if is_reflected else call.args
    a, b = map(_data_of, operands)
    if not all(
        type(x) is TracedArray or is_real_number(x) or type(x) is np.float64 for x in (a, b)
    ):
        _refuse("arithmetic on a list and the elements")
    if operate is operator.pow and type(operands[0]) is not Masked:
        _refuse("raising to the power")
    with xp.errstate(divide="ignore", invalid="ignore"):
        data = operate(a, b)
    masks = [x._mask for x in operands if type(x) is Masked and x._mask is not None]
    mask = xp.zeros(data.shape, BOOL) | masks[0] | masks[-1] if masks else None
    if operate in (operator.truediv, operator.pow):
        # NumPy masks what is not finite, and a quotient that is about to overflow.
        is_usual = xp.isfinite(data)
        if operate is operator.truediv:
            with silently():
                is_usual = is_usual & (abs(a) * float(np.finfo(float).tiny) < abs(b))
            mask = xp.zeros(data.shape, BOOL) if mask is None else mask
        is_usual = is_usual if mask is None else is_usual | mask
        assume(is_usual.all(), "a power or a quotient of a masked array is not finite")
    if mask is None:
        return Masked(data, None)
    if operate is operator.pow:
        a = xp.where(xp.isfinite(a), a, _FILL_VALUE)
    return Masked(xp.where(mask, a, data), mask, may_shrink=True)


def _sum(call: Call) -> Any:
    array = _only_operand(call)
    if len(call.args) > 2 or not call.kwargs.keys() <= {"axis", "keepdims"}:
        _refuse("this form of `sum`")
    if array._mask is None:
        return _result(_on_data(call), None)
    total = xp.where(array._mask, 0, array._data).sum(*call.args[1:], **call.kwargs)
    return _result(total, array._mask.all(*call.args[1:], **call.kwargs), array)


def _unaware(call: Call) -> Any:
    """A function that ignores masks, but whose result takes its type from its last operand."""
    if len(call.args) != 2 or call.kwargs or type(call.args[1]) is not Masked:
        _refuse(f"this form of `{_name_of(call.real)}`")
    for each in call.leaves():
        if type(each) is Masked and each._mask is not None:
            assume(~each._mask.any(), f"`{_name_of(call.real)}` is given masked elements")
    data = _on_data(call)
    return Masked(data, xp.zeros(data.shape, BOOL), may_shrink=True)


_OPERATORS = ("add", "sub", "mul", "truediv", "pow")
_RULES: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(("__getitem__", "T", "transpose", "reshape", "ravel"), _moved),
    **dict.fromkeys(("builtins.len", "shape", "ndim", "size"), _on_data),
    **dict.fromkeys(("dot", "linalg.solve"), _unaware),
    **{
        f"__{side}{name}__": partial(_arithmetic, getattr(operator, name), is_reflected=bool(side))
        for name in _OPERATORS
        for side in ("", "r")
    },
    "__setitem__": _assigned,
    "sum": _sum,
}


# The functions of `np.ma`.


def _getdata(a: Any) -> object:
    return a._data if type(a) is Masked else as_array(a)


def _getmask(a: Any) -> object:
    if type(a) is not Masked:
        as_array(a)
    elif a._may_shrink:
        _refuse("asking for the mask after arithmetic")
    elif a._mask is not None:
        return _read_only(a._mask)
    return np.False_


def _getmaskarray(a: Any) -> object:
    is_masked = type(a) is Masked and a._mask is not None
    return _read_only(a._mask) if is_masked else xp.zeros(as_array(_data_of(a)).shape, BOOL)


def _filled(a: Any, fill_value: object) -> object:
    if type(a) is not Masked or not is_real_number(fill_value):
        _refuse("this form of `filled`")
    return _read_only(xp.where(_getmaskarray(a), fill_value, a._data))


def _compressed(a: Masked) -> object:
    return _read_only(a._data[~_getmaskarray(a)])  # type: ignore[operator]


def _widened(name: str, a: Any) -> Masked:
    """`atleast_1d` or `atleast_2d`, which always give a whole mask."""
    widen = getattr(xp, name)
    return Masked(widen(_getdata(a)), widen(_getmaskarray(a)))


_METHODS: dict[str, Callable[..., object]] = {"filled": _filled, "compressed": _compressed}


def _has_usual_fill(array: Any) -> bool:
    return array._fill_value is None or bool(array._fill_value == _FILL_VALUE)


def _admit(guards: GuardBuilder, source: Source) -> object:
    def make(guards: GuardBuilder, source: Source) -> object:
        if not current().speculation:
            return opaque(guards, source)
        guards.check("has_type", source, type(source.value))
        view = np.ma.getdata(source.value)
        data = guards.admit(guards.fetch("converted", source, view, source.label, np.ma.getdata))
        mask = attribute(guards, source, "_mask")
        if type(data) is not TracedArray or data.dtype != FLOAT64 or not data.ndim:
            return opaque(guards, source)
        if not held(guards, source, _has_usual_fill):
            return opaque(guards, source)
        return Masked(data, mask if mask.ndim else None)

    return guards.shared(source, make)


def _proxy(lowering: Any, real: Any) -> TracedFunction:
    """The proxy of a function that takes wrappers itself."""

    @wraps(lowering)
    def function(*args: object, **kwargs: object) -> object:
        if not current().speculation:
            abandon(f"`np.ma.{real.__name__}` is not a function that can be compiled", MASKED)
        return lowering(*args, **kwargs)

    return TracedFunction(type(real), real.__name__, function, real)


RECORDS = (
    Instances("numpy.ma.MaskedArray", admit=_admit),
    *(
        Value(f"numpy.ma.{name}", proxy=partial(_proxy, lowering))
        for name, lowering in {
            "getdata": _getdata,
            "getmask": _getmask,
            "getmaskarray": _getmaskarray,
            "filled": _filled,
            "atleast_1d": partial(_widened, "atleast_1d"),
            "atleast_2d": partial(_widened, "atleast_2d"),
        }.items()
    ),
)
