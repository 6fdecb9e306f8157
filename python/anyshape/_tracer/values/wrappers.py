"""Proxies of objects that have a plain array's data, but another type: a memmap, a Series.

No lowering knows them. As with NumPy's `__array_function__`, a wrapper among the arguments is asked
to make the call: it passes plain arrays on, and gives the result the type that it would have had. A
wrapper that reaches a lowering in any other way abandons the trace, so a type is never just lost.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from anyshape._base.originals import np
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber
from anyshape._tracer.values.proxy import Proxy, describe
from anyshape._tracer.vocabulary import Lowering

Derivation = tuple[Callable[..., object], Sequence[object]]
"""A function that makes a real object once the plan has run, and the proxies of its arguments."""

_TAKE_ARRAYS = (len, hasattr, copy.copy, copy.deepcopy)
_PLAIN = frozenset((TracedArray, TracedNumber, int, float, bool, slice, str, type(None)))
"""The types of most arguments, which neither are wrappers nor hold any."""


class Call(NamedTuple):
    """A call that has a wrapper among its arguments."""

    real: Callable[..., Any] | str
    """The function, or the name of a method of arrays."""
    lowering: Lowering
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def mapped(self, change: Callable[[Any], object]) -> Call:
        """The same call, with `change` applied to each argument or item of one."""
        kwargs = {name: _mapped(change, value) for name, value in self.kwargs.items()}
        return self._replace(args=[_mapped(change, value) for value in self.args], kwargs=kwargs)

    def leaves(self) -> Iterator[Any]:
        return leaves([*self.args, *self.kwargs.values()])

    def lower(self) -> Any:
        return self.lowering(*self.args, **self.kwargs)


class Wrapper(Proxy):
    """Its methods are called through the class, since its attributes are the real object's."""

    __slots__ = ()

    def _takes(self, call: Call) -> bool:
        return False

    def _make(self, call: Call) -> Any:
        """The result of a call that it takes."""
        raise NotImplementedError

    def _items(self) -> TracedArray | None:
        """The array whose rows a loop over it gets, if there is one."""
        return None

    def _derivation(self) -> Derivation:
        """How a call gets the real object, if that is returned or stored."""
        abandon(f"it returns or stores {describe(self)}", "return a plain array")


def is_wrapper(value: object) -> bool:
    return issubclass(type(value), Wrapper)


def _has_items(value: Any) -> bool:
    """Whether `value` is a sequence in which NumPy would find a wrapper."""
    holds = getattr(type(value), "_holds", None)
    return type(value) in (tuple, list) or bool(holds and holds(value, np.memmap))


def leaves(values: Iterable[object]) -> Iterator[Any]:
    """`values`, with the items of each tuple or list in its place."""
    for value in values:
        if _has_items(value):
            yield from leaves(value)  # type: ignore[arg-type]
        else:
            yield value


def _mapped(change: Callable[[Any], object], value: Any) -> object:
    if not _has_items(value):
        return change(value)
    return (tuple if type(value) is tuple else list)(_mapped(change, item) for item in value)


def _is_offered(real: object) -> bool:
    owner = getattr(real, "__self__", real)
    if type(real) is str or type(owner) is np.ufunc or real in _TAKE_ARRAYS:
        return True
    module = str(getattr(real, "__module__", ""))
    return module.startswith(("numpy", "scipy")) and not module.startswith("numpy.random")


def dispatching_on_wrappers(real: Callable[..., Any] | str, lowering: Lowering) -> Lowering:
    """`lowering`, which is the traced form of `real`, made to ask the wrappers that it is given."""
    if not _is_offered(real):
        return lowering

    def function(*args: Any, **kwargs: Any) -> Any:
        if not kwargs and _PLAIN.issuperset(map(type, args)):
            return lowering(*args)
        # The builtins look at an object itself, and not into a list.
        given = args[:1] if real in _TAKE_ARRAYS else leaves((*args, *kwargs.values()))
        for value in filter(is_wrapper, given):
            call = Call(real, function, args, kwargs)
            if type(value)._takes(value, call):
                return type(value)._make(value, call)
        return lowering(*args, **kwargs)

    function.__wrapped__ = lowering  # type: ignore[attr-defined]
    return function
