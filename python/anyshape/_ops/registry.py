"""The records, indexed by function object. This is the `Vocabulary` that a trace is given.

A record gives the name of a function that we must not import, such as `scipy.linalg.solve`. That
only says where to look: an object matches if it is the one found there, and is the library's own.
"""

from __future__ import annotations

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable
from functools import partial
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
from anyshape._ops.elementwise.ufuncs import module_of, ufunc_named
from anyshape._ops.lowering.folding import folding_if_refused
from anyshape._ops.lowering.host import short_name
from anyshape._ops.python import arithmetic, lists, packed, packed_rows, raising, run_time, tables
from anyshape._ops.records import Function, Instances, Record, Value
from anyshape._tracer.sandbox.guards import Admission
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.overrides import dispatching_on_names, plain_method
from anyshape._tracer.values.proxy import TracedFunction
from anyshape._tracer.values.wrappers import dispatching_on_wrappers
from anyshape._tracer.vocabulary import Lowering, Rules

_PARTS_OF = {"uarray": "scipy", "py_warnings": "warnings"}
_PARTS_OF |= dict.fromkeys(("posix", "posixpath", "ntpath"), "os")
"""Modules whose functions are known under the name of another."""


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


def _loaded(path: str) -> object:
    """What has this qualified name, unless its module is still to be imported."""
    package, *parts = path.split(".")
    found: object = sys.modules.get(package)
    for part in parts:
        # Asking SciPy for a submodule would import it.
        is_module = isinstance(found, ModuleType)
        found = vars(found).get(part) if is_module else getattr(found, part, None)
    return found


def _own_name(real: object) -> str:
    # CPython's own `os.path.normpath` is called `_path_normpath`.
    name = getattr(real, "__name__", "")
    return name.removeprefix("_path_") if type(name) is str else ""


def _author(real: Any) -> str:
    """The package whose code `real` runs. A mock may copy `__module__`, but not the globals."""
    kind = type(real)
    if kind is MethodType:
        return _author(real.__func__)
    if kind.__name__ == "_lru_cache_wrapper":
        return _author(real.__wrapped__)
    if kind is FunctionType:
        module = real.__globals__.get("__name__")
    elif kind in (type, BuiltinMethodType) or kind.__name__ == "cython_function_or_method":
        module = real.__module__
    else:
        module = (real.__objclass__ if kind is MethodDescriptorType else kind).__module__
    package = str(module).partition(".")[0].lstrip("_")
    return _PARTS_OF.get(package, package)


class Registry:
    """Finds the record of a function, and makes its proxy when it is first asked for."""

    operate = staticmethod(arithmetic.operate)
    branch = staticmethod(raising.branch)
    truth = staticmethod(run_time.truth)
    size_of = staticmethod(run_time.size_of)
    run_time_list = staticmethod(lists.run_time_list)
    can_pack = staticmethod(packed_rows.can_pack)
    packed_list = staticmethod(packed_rows.packed_list)
    listed = staticmethod(packed.listed)
    table_of = staticmethod(tables.table_of)
    packed_tuple = staticmethod(tables.packed_tuple)

    def __init__(self, records: Iterable[Record]) -> None:
        self.records = tuple(records)
        self._by_key: dict[object, Function | Value] = {}
        self._by_path: dict[str, Record] = {}
        self._paths: dict[str, dict[str, list[str]]] = {}
        """The keys of `_by_path`, by their first and their last part."""
        self._instances: dict[object, Instances] = {}
        self._members: dict[str, Function] = {}
        self._proxies: dict[object, tuple[object, Any]] = {}
        self._methods: dict[str, Lowering] = {}
        for record in self.records:
            self._enter(record)

    def _enter(self, record: Record) -> None:
        if isinstance(record, Function):
            members = filter(None, [*record.methods, record.attribute])
            self._members |= dict.fromkeys(members, record)
        for real in [record.key] if isinstance(record, Instances) else record.reals:
            if isinstance(real, str):
                package, *_, name = real.split(".")
                self._paths.setdefault(package, {}).setdefault(name, []).append(real)
                entered = self._by_path.setdefault(real, record)
            elif isinstance(record, Instances):
                entered = self._instances.setdefault(real, record)
            else:
                entered = self._by_key.setdefault(_key(real), record)
            if entered is not record:
                raise ValueError(f"{real} has two records")

    def _path_of(self, real: object) -> str:
        """The name under which a record lists `real`, if one does."""
        if type(real) is np.ufunc:
            # It does not say whose it is, and its public name may be a wrapper's.
            path = f"{module_of(real)}.{real.__name__}"
            return path if path in self._by_path else ""
        names = self._paths.get(_author(real))
        paths = names.get(_own_name(real), ()) if names else ()
        return next((path for path in paths if _key(_loaded(path)) == _key(real)), "")

    def record_of(self, real: object) -> Function | Value | None:
        """The record that lists `real` itself."""
        record = self._by_key.get(_key(real)) or self._by_path.get(self._path_of(real))
        return None if isinstance(record, Instances) else record

    def rules_of(self, real: object) -> Rules:
        """The rules of a function. Those of `np.add.reduce` go before those of any `reduce`."""
        rules: Rules = {}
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

    @functools.cached_property
    def _by_name(self) -> dict[str, object]:
        listed = (
            real
            for record in self.records
            if not isinstance(record, Instances)
            for real in record.reals
        )
        return {self.name_of(real): real for real in listed if callable(real)}

    def function_named(self, name: str) -> object:
        """What a graph means by `name`, if a record is for that. SciPy is imported if need be."""
        if name in self._by_path:
            return pkgutil.resolve_name(name)
        return self._by_name.get(name) or ufunc_named(name)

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
        if real is np.ufunc or (type(real) is MethodDescriptorType and _author(real) == "numpy"):
            return None
        record = self.record_of(real)
        if isinstance(record, Value):
            return record.proxy(real)
        generic = self.record_of(_generic(real))
        for each in (record, generic):
            if isinstance(each, Function) and each.lower_for:
                lowering = folding_if_refused(real, each.lower_for(real))
                lowering = dispatching_on_names(real, lowering)
                lowering = dispatching_on_wrappers(real, lowering)
                return TracedFunction(type(real), short_name(real), lowering, real)
        instances = self._instances.get(type(real))
        return instances and instances.proxy and instances.proxy(real)

    def admission(self, key: type | CodeType) -> Admission | None:
        record = self._instances.get(key) or self._by_path.get(self._path_of(key))
        return record.admit if isinstance(record, Instances) else None

    def constructor(self, kind: type) -> Lowering | None:
        record = self._instances.get(kind) or self._by_path.get(self._path_of(kind))
        construct = record.construct if isinstance(record, Instances) else None
        return construct and partial(construct, kind)

    def _member(self, name: str, *, is_attribute: bool) -> Lowering | None:
        record = self._members.get(name)
        if not (record and record.lower_for and is_attribute == (name == record.attribute)):
            return None
        return record.lower_for(record.reals[0] if record.reals else None)

    def method(self, name: str) -> Lowering | None:
        if name not in self._methods and (found := self._member(name, is_attribute=False)):
            self._methods[name] = dispatching_on_wrappers(name, plain_method(name, found))
        return self._methods.get(name)

    def getter(self, name: str) -> Lowering | None:
        return self._member(name, is_attribute=True)

    def setter(self, name: str) -> Callable[[TracedArray, Any], None] | None:
        record = self._members.get(name)
        return record.setter if record else None

    def name_of(self, function: Callable[..., object]) -> str:
        if name := self._path_of(function):
            return name
        owner = getattr(function, "__self__", function)
        if type(owner) is np.ufunc:
            return f"{module_of(owner) or 'numpy'}.{short_name(function)}"
        home = getattr(function, "__objclass__", function).__module__
        module = "anyshape" if home.startswith("anyshape.") else home.lstrip("_")
        return f"{module}.{function.__qualname__.lstrip('_')}"
