"""The proxies of the caller's dicts and sets."""

from __future__ import annotations

import itertools
import operator
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from anyshape._base.originals import np
from anyshape._tracer.effects.overlay import UNREAD, Edits, Write
from anyshape._tracer.effects.text import Text
from anyshape._tracer.sandbox.guards import MISSING, GuardBuilder, Source, attribute
from anyshape._tracer.sandbox.instances import real_classes
from anyshape._tracer.sandbox.objects import (
    EnumMember,
    GuardedProxy,
    is_shared,
    remembered,
    seen_by,
    source_of,
    state,
    symbolic_length,
)
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import A_KEY, Size, is_symbolic_int, pinned
from anyshape._tracer.values.proxy import describe
from anyshape._tracer.values.symbolic import is_data_dependent


def _is_plain_key(key: object) -> bool:
    if type(key) is tuple:
        return all(map(_is_plain_key, key))
    return type(key) in (str, int, bool, bytes, type(None))


def _is_inert_key(key: object) -> bool:
    """Whether hashing and comparing `key` run none of the user's code.

    A class must not reach traced code as itself, so such a key can be looked up but not listed.
    """
    if type(key) is tuple:
        return all(map(_is_inert_key, key))
    is_numpys = issubclass(type(key), np.integer) and type(key).__module__ == "numpy"
    return (
        _is_plain_key(key) or type(key) in (float, type) or is_numpys or isinstance(key, np.dtype)
    )


def _pinned_key(key: Any) -> Any:
    if type(key) is TracedArray and key.is_scalar and key.known and key.dtype.kind in "iu":
        return key.dtype.type(operator.index(key))
    return tuple(map(_pinned_key, key)) if type(key) is tuple else real_classes(pinned(key, A_KEY))


def _typed(keys: Iterable[Any]) -> tuple[Any, ...]:
    """`keys` in a form where `(1, 2)` does not equal `(1.0, 2)`."""
    return tuple((type(key), _typed(key) if type(key) is tuple else key) for key in keys)


class DictProxy(GuardedProxy):
    """A dict, or one of the kinds in `collections`."""

    __slots__ = ()

    def __init__(self, guards: GuardBuilder, source: Source) -> None:
        GuardedProxy.__init__(self, guards, source)
        current().journal.overlay.places.append(lambda: source)

    def _edits(self) -> Edits:
        """The changes so far, with every key pinned."""
        journal, real = current().journal, source_of(self).value
        journal.poll()
        edits = journal.overlay.of(real)
        stores, edits.unpinned = edits.unpinned, []
        for key, value in stores:
            journal.overlay.set(real, DictProxy._key(self, key), value)
        return edits

    def _key(self, key: object) -> object:
        """The real key."""
        key = _pinned_key(key)
        if type(key) is EnumMember:
            return source_of(key).value
        if not _is_inert_key(key) or key != key:
            abandon(f"{describe(self)} is given a key that is no string, number, type or tuple")
        return key

    # Reading

    def _original(self, key: object) -> object:
        guards, source = state(self)
        label, value = f"{source.label}[{key!r}]", source.value.get(key, MISSING)
        found = partial(guards.fetch, "entry", source, value, label, key)
        return remembered(self, ("entry", key), lambda: guards.admit(found()))

    def _get(self, key: object, default: object = None, /) -> Any:
        key, edits = DictProxy._key(self, key), DictProxy._edits(self)
        found = (
            edits.entries.get(key, UNREAD) if edits.copy is None else edits.copy.get(key, MISSING)
        )
        edits.read(key)
        if found is UNREAD:
            found = DictProxy._original(self, key)
        return default if found is MISSING else found

    def _copy(self, *, reads_values: bool = False) -> Any:
        """The dict as one that the trace owns, and keeps up to date. It guards the keys."""
        (guards, source), edits = state(self), DictProxy._edits(self)
        edits.read_all()
        kind = OrderedDict if type(source.value) is OrderedDict else dict
        if edits.copy is None:
            if not _is_plain_key(keys := tuple(source.value)):
                abandon(f"`{source.label}` has a key that is no string, int or tuple")
            # This sees neither into a tuple nor the order that an `OrderedDict` keeps for itself.
            guards.check("keys", source, tuple(dict.keys(source.value)))
            if (has_tuples := tuple in map(type, keys)) or kind is OrderedDict:
                form = _typed if has_tuples else tuple
                found = guards.fetch("converted", source, form(keys), source.label, form)
                guards.check("equals", found, found.value)
            edits.start_copy(kind.fromkeys(keys, UNREAD))
        copy: Any = edits.copy
        if not _is_plain_key(tuple(edits.entries)):
            abandon(f"`{source.label}` has a key that is no string, int or tuple")
        if reads_values:
            copy.update([(k, DictProxy._original(self, k)) for k, v in copy.items() if v is UNREAD])
        return copy

    def __getitem__(self, key: object) -> Any:
        if (found := DictProxy._get(self, key, MISSING)) is not MISSING:
            return found
        kind = GuardedProxy._real_type(self)
        if kind is Counter:
            return 0
        factory = attribute(*state(self), "default_factory") if kind is defaultdict else None
        if factory is None:
            raise KeyError(key)
        return DictProxy._setdefault(self, key, factory())

    def __contains__(self, key: object) -> bool:
        return DictProxy._get(self, key, MISSING) is not MISSING

    def __iter__(self) -> Any:
        return iter(DictProxy._copy(self))

    def __reversed__(self) -> Any:
        return reversed(DictProxy._copy(self))

    def _length(self) -> Size:
        edits = DictProxy._edits(self)
        edits.read_all()
        if edits.copy is not None or source_of(self).is_static:
            return len(self)
        return symbolic_length(self) + sum(
            (new is not MISSING) - (DictProxy._original(self, key) is not MISSING)
            for key, new in edits.entries.items()
        )

    def __len__(self) -> int:
        return len(DictProxy._copy(self))

    def __bool__(self) -> bool:
        return DictProxy._length(self) != 0

    def _snapshot(self) -> Any:
        if GuardedProxy._real_type(self) not in (dict, OrderedDict):
            GuardedProxy._refuse(self)
        return DictProxy._copy(self, reads_values=True).copy()

    def __or__(self, other: object) -> Any:
        return DictProxy._snapshot(self) | other

    def __ror__(self, other: object) -> Any:
        return other | DictProxy._snapshot(self)

    # Writing

    def __setitem__(self, key: object, value: object) -> None:  # type: ignore[override]
        journal, source = current().journal, source_of(self)
        write, edits = Write("set_item", (self, key, value)), journal.overlay.of(source.value)
        if (is_symbolic_int(key) or type(key) is Text) and edits.copy is None:
            # As in `history[step] = loss`, which should not need a plan for each step.
            journal.keep_order()
            journal.write(source.label, write)
            journal.overlay.is_written = True
            if current().scope.parent or is_data_dependent(key):
                return journal.overlay.spoil(source.value)
            return edits.unpinned.append((key, value))
        real_key = DictProxy._key(self, key)
        held = DictProxy._edits(self).entries.get(real_key, UNREAD)
        if held is UNREAD:
            held = seen_by(self).get(("entry", real_key))
        if not (is_shared(self, value) and held is value):
            journal.write(f"{source.label}[{real_key!r}]", write, (id(source.value), real_key))
            original = partial(DictProxy._original, self, real_key)
            journal.overlay.set(source.value, real_key, value, original)
        return None

    def _note(self, how: Callable[..., object], *arguments: object) -> None:
        """Notes a write that changes the order of the keys."""
        journal = current().journal
        journal.keep_order()
        journal.write(source_of(self).label, Write(how, (self, *arguments)))
        if current().scope.parent:
            journal.overlay.spoil(source_of(self).value)
        journal.overlay.is_written = True

    def _pop(self, key: object, default: object = MISSING, /) -> object:
        if (found := DictProxy._get(self, key, MISSING)) is MISSING:
            if default is MISSING:
                raise KeyError(key)
            return default
        DictProxy._note(self, operator.delitem, key)
        current().journal.overlay.set(source_of(self).value, DictProxy._key(self, key), MISSING)
        return found

    def __delitem__(self, key: object) -> None:  # type: ignore[override]
        DictProxy._pop(self, key, None if GuardedProxy._real_type(self) is Counter else MISSING)

    def _popitem(self, *args: bool, **kwargs: bool) -> object:
        key, _ = DictProxy._copy(self).copy().popitem(*args, **kwargs)
        return key, DictProxy._pop(self, key)

    def _clear(self) -> None:
        for key in list(self):
            DictProxy._pop(self, key)

    def _setdefault(self, key: object, default: object = None, /) -> object:
        if key not in self:
            self[key] = default
        return DictProxy._get(self, key)

    def _update(self, other: Any = (), /, **more: object) -> None:
        if GuardedProxy._real_type(self) is Counter:
            GuardedProxy._write(self)
        pairs = [(key, other[key]) for key in other.keys()] if hasattr(other, "keys") else other  # noqa: SIM118
        for key, value in itertools.chain(pairs, more.items()):
            self[key] = value

    def _move_to_end(self, key: object, last: bool = True) -> None:
        if key not in self:
            raise KeyError(key)
        real_key, last = DictProxy._key(self, key), bool(last)
        DictProxy._edits(self).change(lambda copy: copy.move_to_end(real_key, last))
        DictProxy._note(self, OrderedDict.move_to_end, key, last)

    def _attribute(self, name: str) -> Any:
        if not hasattr(GuardedProxy._real_type(self), name):
            return MISSING
        if name == "keys":
            return lambda: DictProxy._copy(self).keys()
        if name in ("values", "items"):
            return lambda: getattr(DictProxy._copy(self, reads_values=True), name)()
        if name in _METHODS:
            return partial(getattr(DictProxy, _METHODS[name]), self)
        abandon(f"`{source_of(self).label}.{name}` is not supported", "read it before the call")


_METHODS = {"copy": "_snapshot"} | {
    name: f"_{name}"
    for name in ("get", "pop", "popitem", "clear", "setdefault", "update", "move_to_end")
}


class LocalProxy(GuardedProxy):
    """A `threading.local`. Its attributes are in a dict that each call fetches for its thread."""

    __slots__ = ()

    def _namespace(self) -> DictProxy:
        guards, source = state(self)
        found = partial(guards.fetch, "converted", source, vars(source.value), source.label, vars)
        return remembered(self, ("vars",), lambda: guards.admit(found()))  # type: ignore[no-any-return]

    def _edited(self, name: str) -> object:
        if name.startswith("__"):
            GuardedProxy._refuse(self)
        return DictProxy._get(LocalProxy._namespace(self), name, MISSING)

    _attribute = _edited

    def __setattr__(self, name: str, value: object) -> None:  # type: ignore[override]
        if name.startswith("__"):
            GuardedProxy._write(self)
        LocalProxy._namespace(self)[name] = value

    def __delattr__(self, name: str) -> None:  # type: ignore[override]
        getattr(self, name)
        del LocalProxy._namespace(self)[name]


class SetProxy(GuardedProxy):
    """A set or a frozen set, which may be asked for its members but has no order to rely on."""

    __slots__ = ()

    def __init__(self, guards: GuardBuilder, source: Source) -> None:
        GuardedProxy.__init__(self, guards, source)
        current().journal.overlay.places.append(lambda: source)

    def _attribute(self, name: str) -> Any:
        if name not in ("add", "discard") or GuardedProxy._real_type(self) is not set:
            GuardedProxy._refuse(self)

        def change(member: object, /) -> None:
            if not (is_symbolic_int(member) or _is_plain_key(member)):
                GuardedProxy._write(self)
            journal, source = current().journal, source_of(self)
            journal.write(source.label, Write(getattr(set, name), (self, member)))
            journal.overlay.set(source.value, "members", None)

        return change

    def __contains__(self, key: object) -> bool:
        guards, source = state(self)
        if current().journal.overlay.peek(source.value):
            abandon(f"`{source.label}` is changed, and then asked for a member")
        if not remembered(self, ("plain",), lambda: _is_inert_key(tuple(source.value))):
            abandon(f"`{source.label}` has a member that is no string, number, type or tuple")
        key = _pinned_key(key)
        if not _is_inert_key(key):
            remembered(
                self, ("members",), lambda: guards.check("equals", source, source.value.copy())
            )
            return key in source.value
        test, label = operator.methodcaller("__contains__", key), f"{key!r} in {source.label}"
        found = partial(guards.fetch, "converted", source, test(source.value), label, test)
        return bool(remembered(self, ("member", key), lambda: guards.admit(found())))
