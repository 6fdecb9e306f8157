"""The records, indexed by function object. This is the `Vocabulary` that a trace is given."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from anyshape._base.names.calls import NameRule
from anyshape._base.originals import np
from anyshape._ops.elementwise.ufuncs import module_of
from anyshape._ops.legacy import tables
from anyshape._ops.lowering.host import short_name
from anyshape._ops.python import arithmetic, raising
from anyshape._ops.records import Function, Instances, Record, Value
from anyshape._tracer.sandbox.guards import Admission
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.overrides import dispatching_on_names, plain_method
from anyshape._tracer.values.proxy import TracedFunction
from anyshape._tracer.vocabulary import Lowering, Rules


def _key(real: object) -> object:
    """An identity, since a user's object may have any `__eq__`. Bound methods are made anew."""
    if type(real) is BuiltinMethodType and type(real.__self__) is np.ufunc:
        return id(real.__self__), real.__name__
    return id(real.__func__ if type(real) is MethodType else real)


def _generic(real: object) -> object:
    """What stands in the records for all functions like `real`, if anything does."""
    if type(real) is np.ufunc:
        return None if real.signature else np.ufunc
    if type(real) is BuiltinMethodType and type(real.__self__) is np.ufunc:
        return getattr(np.ufunc, real.__name__)
    return None


def _loaded(name: str) -> object:
    """The function that has this qualified name, unless its module is still to be imported."""
    package, *parts = name.split(".")
    found = np if package == "numpy" else sys.modules.get(package)
    for part in parts:
        # Asking SciPy for a submodule would import it.
        is_module = isinstance(found, ModuleType)
        found = vars(found).get(part) if is_module else getattr(found, part, None)
    return found


def _is_scipys(real: object) -> bool:
    """Whether `real` runs SciPy's code. A mock may copy `__module__`, but not the globals."""
    real = real.__func__ if type(real) is MethodType else real
    module = (
        real.__globals__.get("__name__") if type(real) is FunctionType else type(real).__module__
    )
    # The transforms of `scipy.fft` are objects of its dispatcher, `uarray`.
    return str(module).partition(".")[0] in ("scipy", "uarray")


class Registry:
    """Finds the record of a function, and makes its proxy when it is first asked for."""

    operate = staticmethod(arithmetic.operate)
    branch = staticmethod(raising.branch)

    def __init__(self, records: Iterable[Record]) -> None:
        self.records = tuple(records)
        self._by_key: dict[object, Function | Value] = {}
        self._scipy: dict[str, Function] = {}
        self._instances: dict[type | CodeType, Instances] = {}
        self._members: dict[str, Function] = {}
        self._proxies: dict[object, tuple[object, Any]] = {}
        self._methods: dict[str, Lowering] = {}
        for record in self.records:
            self._enter(record)

    def _enter(self, record: Record) -> None:
        if isinstance(record, Instances):
            self._instances[record.key] = record
            return
        if isinstance(record, Function):
            self._members |= dict.fromkeys(
                filter(None, [*record.methods, record.attribute]), record
            )
        for real in record.reals:
            if isinstance(real, str) and isinstance(record, Function) and real.startswith("scipy."):
                self._scipy[real] = record
                continue
            found = _loaded(real) if isinstance(real, str) else real
            if found is not None and self._by_key.setdefault(_key(found), record) is not record:
                raise ValueError(f"{real} has two records")

    def _scipy_name(self, real: object) -> str | None:
        names = self._scipy if _is_scipys(real) else ()
        return next((name for name in names if _key(_loaded(name)) == _key(real)), None)

    def record_of(self, real: object) -> Function | Value | None:
        """The record that lists `real` itself."""
        return self._by_key.get(_key(real)) or self._scipy.get(self._scipy_name(real) or "")

    def rules_of(self, real: object) -> Rules:
        """The rules of a function. Those of `np.add.reduce` go before those of any `reduce`."""
        rules: Rules = tables.rules_of(real, self._scipy_name(real))
        for record in (self.record_of(_generic(real)), self.record_of(real)):
            if record:
                rules |= record.rules
        return rules

    def name_rule(self, real: Callable[..., object]) -> NameRule:
        """The rule for the names of a function's result, which may be missing."""
        rules, path = self.rules_of(real), self.name_of(real).removeprefix("numpy.")
        if "names" not in rules:
            return NameRule(path, None)
        parameters = inspect.signature(rules.get("parameters", real)).parameters.values()
        unset = (inspect.Parameter.empty, vars(np)["_NoValue"])
        return NameRule(
            path,
            rules["names"],
            tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD),
            {p.name: p.default for p in parameters if all(p.default is not x for x in unset)},
        )

    # The rest is documented in `Vocabulary`.

    def proxy_of(self, real: object) -> Lowering | None:
        if type(real) is MethodType:
            return None
        if (known := self._proxies.get(_key(real))) is None:
            if (proxy := self._new_proxy(real)) is None:
                return None
            # One proxy for each object, so that `is` gives the real answer.
            known = self._proxies.setdefault(_key(real), (real, proxy))
        return known[1]  # type: ignore[no-any-return]

    def _new_proxy(self, real: Any) -> object:
        if real is np.ufunc or type(real) is MethodDescriptorType:
            return None
        record = self.record_of(real)
        if isinstance(record, Value):
            return record.proxy(real)
        generic = self.record_of(_generic(real))
        for each in (record, generic):
            if isinstance(each, Function) and each.lower_for:
                lowering = dispatching_on_names(real, each.lower_for(real))
                return TracedFunction(type(real), short_name(real), lowering, real)
        if (found := tables.proxy_of(real)) is not None:
            return found
        instances = self._instances.get(type(real))
        return instances and instances.proxy and instances.proxy(real)

    def admission(self, key: type | CodeType) -> Admission | None:
        instances = self._instances.get(key)
        return instances.admit if instances else None

    def _member(self, name: str, *, is_attribute: bool) -> Lowering | None:
        record = self._members.get(name)
        if not (record and record.lower_for and is_attribute == (name == record.attribute)):
            return (tables.ATTRIBUTES if is_attribute else tables.METHODS).get(name)
        return record.lower_for(record.reals[0] if record.reals else None)

    def method(self, name: str) -> Lowering | None:
        if name not in self._methods and (found := self._member(name, is_attribute=False)):
            self._methods[name] = plain_method(name, found)
        return self._methods.get(name)

    def getter(self, name: str) -> Lowering | None:
        return self._member(name, is_attribute=True)

    def setter(self, name: str) -> Callable[[TracedArray, Any], None] | None:
        record = self._members.get(name)
        return (record and record.setter) or tables.SETTERS.get(name)

    def name_of(self, function: Callable[..., object]) -> str:
        if name := self._scipy_name(function):
            return name
        owner = getattr(function, "__self__", function)
        if type(owner) is np.ufunc:
            return f"{module_of(owner) or 'numpy'}.{short_name(function)}"
        home = getattr(function, "__objclass__", function).__module__
        module = "anyshape" if home.startswith("anyshape.") else home.lstrip("_")
        return f"{module}.{function.__qualname__.lstrip('_')}"
