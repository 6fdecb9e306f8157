"""`checked`, and the function that it returns. Each call is checked in Rust, in `_core.Checked`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar, cast, overload

from anyshape import _core
from anyshape._base.contracts.sharing import SharedCall
from anyshape._base.contracts.signatures import local_names, quoted_annotations, source_function
from anyshape._transforms.decorated import Decorated, lookup

if TYPE_CHECKING:
    from anyshape._base.contracts.functions import AnnotatedSignature

F = TypeVar("F")


class _Options(NamedTuple):
    fields: bool = False
    shares_names: bool = False
    is_off: bool = False
    """Carries `no_type_check` through a pickle."""


_USUAL = _Options()
_RUNS_LATER = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)


class CheckedFunction(_core.Checked, Decorated):
    """A function under `checked`. Any other attribute, such as `explain`, is the function's."""

    __qualname__: str
    _local: dict[str, object]
    """What quoted annotations need from the scope in which the function was defined."""
    _options: _Options

    def __new__(
        cls, function: Callable[..., Any], local: dict[str, object], options: _Options = _USUAL
    ) -> Self:
        kind = cast(type[Self], _Sharing) if options.shares_names else cls
        self = super().__new__(kind, function)
        self._pose_as(function, takes_attributes=False)
        self._local, self._options = local, options
        if self._is_off():
            return self
        if not quoted_annotations(function):
            _ = self._own_contract
            return self
        # These may name what is defined later, so they are read again at the first call.
        with contextlib.suppress(AttributeError, NameError, TypeError):
            self._annotated()
        return self

    def _annotated(self) -> AnnotatedSignature:
        from anyshape._base.contracts.functions import AnnotatedSignature

        return AnnotatedSignature(self._function, self._local, self._options.fields)

    @functools.cached_property
    def _own_contract(self) -> _core.Contract:
        return self._annotated().contract()

    def _compile(self) -> _core.Contract:
        """Runs at the first call, by when `no_type_check` has been applied from either side."""
        return _core.Contract([], None, [], TypeError) if self._is_off() else self._own_contract

    def _is_off(self) -> bool:
        # On a class, `no_type_check` marks only the class and its plain functions.
        owner = lookup(self.__module__, getattr(self, "__qualname__", "").rpartition(".")[0])
        is_in_marked = isinstance(owner, type) and vars(owner).get("__no_type_check__", False)
        return self._options.is_off or is_in_marked or getattr(self, "__no_type_check__", False)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __repr__(self) -> str:
        return f"<checked {self._function!r}>"

    def _taken_apart(self) -> tuple[Any, tuple[Any, ...]]:
        if self._is_off():
            return self._function, ({}, {}, *self._options._replace(is_off=True))
        # Quoted annotations may need globals that would not travel with the function.
        scope = self._annotated().scope
        modules = {key: it.__name__ for key, it in scope.items() if isinstance(it, ModuleType)}
        others = {key: it for key, it in scope.items() if key not in modules}
        return self._function, (others, modules, *self._options * any(self._options))

    @classmethod
    def _around(cls, function: Callable[..., Any], options: tuple[Any, ...]) -> Self:
        local, modules, *rest = options
        local |= {key: import_module(name) for key, name in modules.items()}
        return cls(function, local, _Options(*rest))


class _Sharing(CheckedFunction):
    """One whose body's `isinstance` sees the names of the call."""

    @functools.cached_property
    def _start(self) -> Callable[[Any, Any], SharedCall]:
        annotated = self._annotated()
        extended = functools.lru_cache(256)(lambda extra: annotated.contract(extra=extra))
        return functools.partial(SharedCall, annotated, extended)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        body = functools.partial(self._function, *args, **kwargs)
        if self._is_off():
            return body()
        call = self._start(args, kwargs)
        return self._contract().run(lambda *_, **__: call.run(body), args, kwargs)


def _checked(target: object, caller: FrameType, options: _Options) -> Any:
    if isinstance(target, classmethod | staticmethod):
        return type(target)(_checked(target.__func__, caller, options))
    if isinstance(target, property):
        parts = [
            part and _checked(part, caller, options)
            for part in (target.fget, target.fset, target.fdel)
        ]
        return property(parts[0], parts[1], parts[2], target.__doc__)
    if isinstance(target, type):
        if not hasattr(target.__init__, "__annotations__"):  # type: ignore[misc]
            raise TypeError(f"checked on a class checks `__init__`, and {target.__name__} has none")
        target.__init__ = _checked(target.__init__, caller, options)  # type: ignore[misc]
        return target
    if not callable(target):
        raise TypeError(f"checked takes a function, not a `{type(target).__name__}`")
    if options.shares_names and not isinstance(target, FunctionType):
        raise TypeError("`shares_names` needs a plain function: make `checked` the last decorator")
    if options.shares_names and any(test(source_function(target)) for test in _RUNS_LATER):
        raise TypeError("`shares_names` cannot follow a generator or an `async def`")
    return CheckedFunction(target, local_names(target, caller), options)


def checked_if_annotated(target: Any, caller: FrameType) -> Any:
    """`checked(target)`, unless that would check nothing."""
    if isinstance(target, type):
        if type(init := vars(target).get("__init__")) is FunctionType:
            target.__init__ = checked_if_annotated(init, caller)  # type: ignore[misc]
        return target
    wrapped = CheckedFunction(target, local_names(target, caller))
    try:
        return wrapped if wrapped._annotated().checks else target
    except (AttributeError, NameError, TypeError):
        # A quoted annotation names what is defined later.
        return wrapped


@overload
def checked(fn: F, /, *, fields: bool = False, shares_names: bool = False) -> F: ...
@overload
def checked(*, fields: bool = False, shares_names: bool = False) -> Callable[[F], F]: ...
def checked(fn: Any = ..., /, *, fields: bool = False, shares_names: bool = False) -> Any:
    """Holds every call of a function to the shapes and dtypes in its annotations.

    A name such as the `n` of `Float[np.ndarray, "n 3"]` must be one size throughout a call, in the
    arguments and in the result. A call that breaks this raises `ContractError`.

    Args:
        fn: A function, a method or a property. On a class, such as a dataclass, it is `__init__`
            that is checked.
        fields: Check the annotated fields of dataclasses, named tuples and `TypedDict`s too.
        shares_names: Have `isinstance` in the body see the names of the call, and bind more.
    """
    options = _Options(fields, shares_names)
    if fn is ...:
        return lambda fn: _checked(fn, sys._getframe(1), options)
    return _checked(fn, sys._getframe(1), options)
