"""Lists that grow in a loop or a branch, and that cannot be packed (`packed.py`).

Such a list is a real one while the plan runs. Each change is an effect, and each read is a host
call that also says whether it has found what the trace expects. If it has not, the plan exits.
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import BuiltinMethodType
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.operands import BOOL, INT64, as_operand, dtype_of
from anyshape._ops.python.buffers import format_of
from anyshape._ops.records import Function
from anyshape._tracer.effects.overlay import Write
from anyshape._tracer.sandbox.guards import Source
from anyshape._tracer.sandbox.objects import GuardedProxy, seen_by, source_of
from anyshape._tracer.sandbox.sequences import ListProxy
from anyshape._tracer.trace import current, need_values
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, TracedNumber, as_size, is_weak
from anyshape._tracer.values.packed import is_packed
from anyshape._tracer.values.proxy import Proxy, describe, real_type
from anyshape._tracer.values.symbolic import expect, new_size
from anyshape._tracer.values.wrappers import Call, Derivation, Wrapper

JOINS = (np.stack, np.concatenate, np.vstack, np.hstack, np.column_stack, np.dstack)
_JOINS_BY_NAME: dict[str, Any] = {join.__name__: join for join in (*JOINS, np.array, np.asarray)}
_DONE = np.array(True)
_OPTIONS = (int, str, type(None), np.dtype)
_CHANGES = ("append", "appendleft", "clear", "extend", "reverse")


def checked_item(items: Sequence[object], index: int, kind: type, model: Any) -> tuple[bool, Any]:
    """Whether `items[index]` is there and is like `model`, and that item or else the model."""
    found: Any = items[index] if -len(items) <= index < len(items) else None
    is_like = bool(type(found) is kind)
    if is_like and kind is int:
        is_like = -(2**63) <= found < 2**63
    elif is_like and kind is np.ndarray:
        is_like = _is_like(found, model) and found.flags.carray
    return (True, found) if is_like else (False, model)


def checked_join(join: str, model: Any, *args: object, **kwargs: object) -> Any:
    """Whether NumPy's `join` gives an array like `model`, and that array or else the model."""
    found = _JOINS_BY_NAME[join](*args, **kwargs)
    return (True, found) if _is_like(found, model) else (False, model)


def checked_fold(name: str, items: Sequence[object], kind: type, model: Any) -> tuple[bool, Any]:
    """As `checked_item`, for Python's `sum`, `min` or `max` of `items`."""
    return checked_item([getattr(builtins, name)(items)], 0, kind, model)


def append_number(items: list[object], number: object) -> object:
    """`items.append(number)`, with a result, since every host call has one."""
    items.append(number)
    return _DONE


def _is_like(array: Any, model: Any) -> bool:
    return type(array) is np.ndarray and (array.dtype, array.ndim) == (model.dtype, model.ndim)


def _is_plain_number(value: Any) -> bool:
    return value.is_scalar if type(value) is TracedArray else is_weak(value)


def _model(value: object) -> Any:
    """A small real value of the same type."""
    if type(value) is TracedArray and not value.is_scalar:
        return np.zeros((1,) * value.ndim, value.dtype)
    if type(value) in (tuple, list):
        return [_model(item) for item in value]  # type: ignore[attr-defined]
    if is_packed(value):
        return [kind(0) for kind in format_of(value._fields[0]).types]
    kind = real_type(value)
    if not issubclass(kind, int | float | complex | np.number | np.bool_):
        need_values(f"a list that grows in a loop or a branch holds {describe(value)}, and is read")
    return kind(0)


def read(function: Callable[..., object], args: Sequence[object], kwargs: Any, model: Any) -> Any:
    """The second result of a host call, on the paths where its first is true."""
    dummy = np.asarray(model)
    result = Result(dummy.dtype, [new_size() for _ in dummy.shape], type(model) is not np.ndarray)
    is_like, found = host_call(function, args, kwargs, [Result(BOOL, (), True), result])
    current().flow.regions.guard(is_like.node)
    return found if isinstance(model, np.ndarray | np.generic) else TracedNumber.of_scalar(found)


class _Method(Proxy):
    """A bound method of a run-time list, which a variable may hold across a region."""

    __slots__ = ("name", "owner")

    def __init__(self, owner: RunTimeList, name: str) -> None:
        self.owner, self.name = owner, name

    def _real_type(self) -> type:
        return BuiltinMethodType

    def _derivation(self) -> Derivation:
        return getattr, [self.owner, self.name]

    def __call__(self, *args: object) -> None:
        RunTimeList._change(self.owner, self.name, *args)


class RunTimeList(GuardedProxy, Wrapper):
    """A list or a deque, of which the trace knows only the type of the last item that it added."""

    __slots__ = ()

    def _real(self) -> object:
        current().before_raising_step()
        return current().journal.fetched(self)

    def _length(self) -> Size:
        (length,) = host_call(len, [RunTimeList._real(self)], {}, [Result(INT64, (), True)])
        expect(size := as_size(length), "ge", 0)
        return size

    def __bool__(self) -> bool:
        return bool(RunTimeList._length(self) != 0)

    def __getitem__(self, index: object) -> Any:
        if type(index) is slice:
            return RunTimeList._derived(self, operator.getitem, index)
        model = _model(example := seen_by(self)["example",])
        if type(model) is list:
            need_values("a list that grows in a loop or a branch holds sequences, and is indexed")
        args = [RunTimeList._real(self), as_size(index), real_type(example), np.asarray(model)]
        return read(checked_item, args, {}, model)

    def _folded(self, fold: Callable[..., object]) -> Any:
        """`sum(self)`, `min(self)` or `max(self)`, if the items are numbers."""
        model = _model(seen_by(self)["example",])
        if type(model) in (list, np.ndarray):
            RunTimeList._refuse(self)
        model = fold([model])
        args = [fold.__name__, RunTimeList._real(self), type(model), np.asarray(model)]
        return read(checked_fold, args, {}, model)

    def _derived(self, function: Callable[..., object], /, *args: object) -> RunTimeList:
        """The new list `function(self, *args)`."""
        if GuardedProxy._real_type(self) is not list:
            RunTimeList._refuse(self)
        call = current().journal.call
        proxy = _new_list(partial(call, function, [self, *args], {}, name="anyshape.copy_list"))
        seen_by(proxy)["example",] = seen_by(self)["example",]
        return proxy

    def _change(self, name: str, /, *args: Any) -> None:
        if name == "extend":
            (items,) = args
            for item in items:
                RunTimeList._change(self, "append", item)
            return
        method = getattr(GuardedProxy._real_type(self), name)
        journal, label = current().journal, source_of(self).label
        if current().flow.is_in_body and name == "append" and _is_plain_number(args[0]):
            # This costs less than a commit, which follows a recipe.
            journal.note_write(label)
            given = [RunTimeList._real(self), *args]
            host_call(append_number, given, {}, [Result(BOOL, (), True)], is_effect=True)
        else:
            journal.write(label, Write(method, (self, *args)))
        if args:
            seen_by(self)["example",] = args[0]

    def __iadd__(self, items: object) -> Any:
        RunTimeList._change(self, "extend", items)
        return self

    def _attribute(self, name: str) -> Any:
        if name == "copy":
            return partial(RunTimeList._derived, self, list.copy)
        if name not in _CHANGES or not hasattr(GuardedProxy._real_type(self), name):
            need_values(f"`{name}` is used on a list that changes in a loop or a branch")
        return _Method(self, name)

    def _refuse(self, *args: object, **kwargs: object) -> Any:
        need_values("a list that changes in a loop or a branch is used as a whole")

    def _refuse_store(self, *args: object) -> Any:
        need_values("an item is assigned or deleted in a list that changes in a loop or a branch")

    def __iter__(self) -> Any:
        need_values("Python goes over the items of a list that changes in a loop or a branch")

    __setitem__ = __delitem__ = _refuse_store
    __len__ = __radd__ = __eq__ = _refuse

    def _takes(self, call: Call) -> bool:
        return call.real is not hasattr

    def _joined(self, join: Callable[..., Any], /, *args: object, **kwargs: object) -> TracedArray:
        if not all(issubclass(type(x), _OPTIONS) for x in (*args, *kwargs.values())):
            RunTimeList._refuse(self)
        model = np.asarray(join([_model(seen_by(self)["example",])], *args, **kwargs))
        given = [join.__name__, model, RunTimeList._real(self), *args]
        return as_operand(read(checked_join, given, kwargs, model))

    def _make(self, call: Call) -> Any:
        if call.real is len:
            return RunTimeList._length(self)
        if any(call.real is join for join in JOINS):
            if call.args[0] is not self:
                RunTimeList._refuse(self)
            return RunTimeList._joined(self, call.real, *call.args[1:], **call.kwargs)  # type: ignore[arg-type]
        if not converts_first(call) or call.args[0] is not self:
            RunTimeList._refuse(self)
        array = RunTimeList._joined(self, np.array, *asked_dtype(call))
        return call._replace(args=[array, *call.args[1:]]).lower()


def converts_first(call: Call) -> bool:
    return "copy" not in call.kwargs and any(call.real is each for each in _CONVERT_FIRST)


def asked_dtype(call: Call) -> list[DType]:
    """The dtype that `call` converts to, if any. Unlike a cast, that checks Python's numbers."""
    given = call.args[1] if len(call.args) > 1 else call.kwargs.get("dtype")
    is_conversion = any(call.real is each for each in _CONVERSIONS)
    return [dtype_of(given)] if is_conversion and given is not None else []


_CONVERSIONS = (np.array, np.asarray, np.ascontiguousarray)
_CONVERT_FIRST = (
    *(*_CONVERSIONS, np.sum, np.mean, np.std, np.var, np.max, np.min),
    *(np.argmax, np.argmin, np.median, np.cumsum, np.diff, np.sort),
)
"""The functions that begin by making an array of their first argument."""


def _new_list(make: Callable[..., None]) -> RunTimeList:
    """The proxy of a list that the plan makes here, as `make(result=proxy)` has it do."""
    journal = current().journal
    make(result=(proxy := RunTimeList(journal.guards, Source([], -1, "a list"))))
    journal.recipe.make_lasting(proxy)
    return proxy


def run_time_list(items: Any, example: object) -> RunTimeList:
    """The proxy that takes the place of a list, which is the trace's own or the caller's."""
    journal = current().journal
    proxy: RunTimeList = items
    if type(items) is ListProxy:
        # In place, since the proxies of the caller's objects may hold it.
        vars(object)["__class__"].__set__(proxy, RunTimeList)
        seen_by(proxy).clear()
    else:
        proxy = _new_list(partial(journal.share, items))
        journal.recipe.forget(items)
    journal.overlay.is_written = journal.overlay.has_written_lists = True
    seen_by(proxy)["example",] = example
    return proxy


RECORDS = (
    Function(append_number),
    Function(checked_item, checked_join, checked_fold, reads_lists=True),
)
