"""The builtins and the parts of the standard library that are not about numbers."""

from __future__ import annotations

import builtins
import collections
import copy
import dataclasses
import functools
import itertools
import operator
import sys
from abc import ABCMeta
from collections.abc import Iterable
from functools import partial
from typing import Any

from anyshape._base.contracts.annotations import ArrayAnnotation, is_union
from anyshape._base.contracts.trees import TreeAnnotation
from anyshape._base.originals import math
from anyshape._ops.records import Function, Value
from anyshape._ops.rules.vjp import Pullback
from anyshape._tracer.effects.text import Text
from anyshape._tracer.sandbox.contracts import fits_annotation
from anyshape._tracer.sandbox.functions import SandboxedFunction
from anyshape._tracer.sandbox.guards import attribute
from anyshape._tracer.sandbox.handlers import certain
from anyshape._tracer.sandbox.instances import (
    Instance,
    Super,
    TracedClass,
    class_proxy,
    real_classes,
)
from anyshape._tracer.sandbox.mappings import DictProxy
from anyshape._tracer.sandbox.objects import (
    GuardedProxy,
    ModuleProxy,
    ObjectProxy,
    source_of,
    state,
)
from anyshape._tracer.sandbox.scan import is_special
from anyshape._tracer.sandbox.sequences import ListProxy
from anyshape._tracer.sandbox.special import defines
from anyshape._tracer.trace import abandon, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, is_symbolic, pinned
from anyshape._tracer.values.proxy import Proxy, TypeProxy, describe, real_type
from anyshape._tracer.values.ranges import TracedRange, traced_range

# These are pure, and reach their arguments only through special methods, which proxies answer
# truly or not at all.
_AS_THEY_ARE = {
    builtins: """abs all any dict divmod enumerate filter format frozenset iter list
        map next pow repr reversed set slice sorted str tuple zip""",
    collections: "OrderedDict defaultdict",
    functools: "partial reduce",
    itertools: """accumulate chain combinations combinations_with_replacement islice pairwise
        permutations product repeat starmap zip_longest""",
    math: "prod",
    operator: """abs and_ eq ge gt iadd imul invert isub itemgetter itruediv le lt matmul
        ne neg not_ or_ pos xor""",
    sys: "float_info",
}


_ATOMS = (type(None), bool, int, float, complex, str, bytes)
"""The types whose objects are their own copies."""


def _deque(iterable: Iterable[object] = (), maxlen: Size | None = None) -> object:
    return collections.deque(iterable, pinned(maxlen))


def _vars(value: object, /) -> object:
    if type(value) is not ObjectProxy:
        abandon(f"`vars` is given {describe(value)}")
    return attribute(*state(value), "__dict__")


def _copy_of_array(x: object) -> object:
    if type(x) is not TracedArray:
        abandon(f"`copy` is given {describe(x)}", "call `.copy()` on each array in it")
    return x.copy("K")


def _deep_copy(x: object) -> object:
    return x if real_type(x) in _ATOMS else _copy_of_array(x)


def _shallow_copy(x: Any) -> Any:
    is_container = issubclass(type(x), list | dict | ListProxy | DictProxy)
    return x.copy() if is_container else _copy_of_array(x)


def _replace(obj: object, /, **changes: object) -> object:
    if not issubclass(type(obj), Instance | GuardedProxy):
        raise TypeError("replace() should be called on dataclass instances")
    kind: Any = real_type(obj)
    fields = dataclasses.fields(kind)
    if len(fields) != len(kind.__dataclass_fields__) or not all(field.init for field in fields):
        abandon("`dataclasses.replace` meets a field that `__init__` does not set")
    kept = {field.name: getattr(obj, field.name) for field in fields if field.name not in changes}
    return class_proxy(obj)(**kept, **changes)


_TESTS_BY_CLASS: tuple[object, ...] = (type.__instancecheck__, ABCMeta.__instancecheck__)


def _isinstance(value: object, classes: object, /) -> bool:
    classes = real_classes(classes)
    if type(classes) is tuple or is_union(classes):
        return any(_isinstance(value, each) for each in getattr(classes, "__args__", classes))
    if type(classes) in (ArrayAnnotation, TreeAnnotation):
        return fits_annotation(value, classes)
    if type(classes).__instancecheck__ not in _TESTS_BY_CLASS:
        abandon("`isinstance` is given a class with a test of its own")
    return issubclass(real_type(value), classes)


def _issubclass(kind: object, classes: object, /) -> bool:
    return issubclass(real_classes(kind), real_classes(classes))


def _callable(value: object, /) -> bool:
    return defines(real_type(value), "__call__")


def _type(value: object, /) -> object:
    kind = real_type(value)
    if issubclass(type(value), GuardedProxy | Instance) and proxy_of(kind) is None:
        return class_proxy(value)
    if issubclass(type(value), tuple):
        return type(value)
    return kind if proxy_of(kind) is None else proxy_of(kind)


def _getattr(value: object, name: str, /, *default: object) -> object:
    if is_special(name := pinned(name)):
        abandon(f"it reads the special attribute `{name}`")
    if default and not _hasattr(value, name):
        return default[0]
    return getattr(value, name)


def _set_part_vjp(back: Pullback, array: Any, name: str, part: Any) -> None:
    """For `z.real = part` and `z.imag = part`. A cotangent holds minus the slope of `imag`."""
    back.discards()
    is_real, g = name == "real", back.g.copy()
    back.add(part, g.real if is_real else -g.imag)
    back.g[...] = 1j * g.imag if is_real else g.real


def _setattr(target: object, name: str, value: object, /) -> None:
    if not issubclass(type(target), GuardedProxy | Instance):
        abandon(f"`setattr` is given {describe(target)}")
    setattr(target, pinned(name), value)


def _delattr(target: object, name: str, /) -> None:
    if not issubclass(type(target), GuardedProxy | Instance):
        abandon(f"`delattr` is given {describe(target)}")
    delattr(target, pinned(name))


_OPEN_TO_VIEW = (ObjectProxy, TracedClass, ModuleProxy, SandboxedFunction)
"""The proxies that can fetch a special attribute under a guard."""


def _hasattr(value: Any, name: str, /) -> bool:
    kind, name = type(value), pinned(name)
    if kind in (TracedArray, TracedRange, Text) or is_symbolic(value):
        return defines(real_type(value), name)
    if issubclass(kind, Proxy) and not issubclass(kind, GuardedProxy | Instance):
        abandon(f"the attributes of {describe(value)} are inspected")
    if is_special(name) and issubclass(kind, Proxy | tuple) and kind not in _OPEN_TO_VIEW:
        real = source_of(value).value if issubclass(kind, GuardedProxy) else None
        if name in getattr(real, "__dict__", ()):
            GuardedProxy._refuse(value)
        return defines(real_type(value), name)
    return hasattr(value, name)


def _len(value: Any, /) -> object:
    if type(value) in (ListProxy, DictProxy, TracedRange):
        return type(value)._length(value)
    if type(value) is TracedArray and not (value.ndim or value.is_scalar):
        raise certain(TypeError("len() of unsized object"))
    if not defines(kind := real_type(value), "__len__") and kind.__module__ in (
        "builtins",
        "numpy",
    ):
        name = f"numpy.{kind.__name__}" if kind.__module__ == "numpy" else kind.__name__
        raise certain(TypeError(f"object of type '{name}' has no len()"))
    return value.shape[0] if type(value) is TracedArray and value.ndim else len(value)


RECORDS = (
    Value(*(getattr(home, name) for home, names in _AS_THEY_ARE.items() for name in names.split())),
    Value(type, proxy=partial(TypeProxy, convert=_type)),
    Value(range, proxy=partial(TypeProxy, convert=traced_range)),
    Value(collections.deque, proxy=partial(TypeProxy, convert=_deque)),
    Function(isinstance, lower=_isinstance),
    Function(issubclass, lower=_issubclass),
    Function(callable, lower=_callable),
    Function(getattr, lower=_getattr),
    Function(setattr, lower=_setattr, vjp=_set_part_vjp, is_holomorphic=True),
    Function(delattr, lower=_delattr),
    Function(hasattr, lower=_hasattr),
    Function(len, lower=_len),
    Function(vars, lower=_vars),
    Function(super, lower=Super),
    Function(copy.copy, lower=_shallow_copy),
    Function(copy.deepcopy, lower=_deep_copy),
    Function(dataclasses.replace, lower=_replace),
)
