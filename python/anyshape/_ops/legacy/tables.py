"""Tables that records are replacing. A record goes before an entry here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from anyshape._base.originals import np
from anyshape._tracer.values.overrides import dispatching_on_names
from anyshape._tracer.values.proxy import TracedFunction

F = TypeVar("F", bound=Callable[..., Any])
PROXIES: dict[int, tuple[object, Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}
ATTRIBUTES: dict[str, Callable[[Any], Any]] = {}
SETTERS: dict[str, Callable[[Any, Any], None]] = {}
UFUNC_METHODS: dict[str, Any] = {}
FAMILIES: dict[type, Callable[[Any], Any]] = {}
VJPS: dict[object, Any] = {}
DEMANDS: dict[object, Any] = {}
NAMES: dict[int, dict[str, Any]] = {}
SCIPY_NAME: list[Any] = []


def allow(real: object, proxy: object) -> None:
    PROXIES[id(real)] = (real, proxy)


def proxy_of(real: Any) -> Any:
    if entry := PROXIES.get(id(real)):
        return entry[1]
    if (
        type(real) is type(len)
        and type(real.__self__) is np.ufunc
        and real.__name__ in UFUNC_METHODS
    ):
        method = dispatching_on_names(real, UFUNC_METHODS[real.__name__](real.__self__))
        return TracedFunction(type(real), f"{real.__self__.__name__}.{real.__name__}", method)
    return FAMILIES.get(type(real), FAMILIES.get(object, lambda real: None))(real)


def implements(*reals: Any, method: str = "", attribute: str = "") -> Callable[[F], F]:
    def register(implementation: F) -> F:
        for real in reals:
            function = dispatching_on_names(real, implementation)
            allow(real, TracedFunction(type(real), real.__name__, function, real))
        for name in method.split():
            METHODS[name] = implementation
        if attribute:
            ATTRIBUTES[attribute] = implementation
        return implementation

    return register


def rule(*functions: object) -> Callable[[F], F]:
    return lambda rule: VJPS.update(dict.fromkeys(functions, rule)) or rule


def legacy_demands(*functions: object) -> Callable[[F], F]:
    return lambda rule: DEMANDS.update(dict.fromkeys(functions, rule)) or rule


def rule_of(paths: str, signature: Any = None) -> Callable[[F], F]:
    def register(rule: F) -> F:
        for path in paths.replace("ufunc.__call__", "ufunc").split():
            found: Any = np
            for part in path.split("."):
                found = getattr(found, part, None)
            if found is not None:
                NAMES[id(found)] = {"names": rule} | (
                    {"parameters": signature} if signature else {}
                )
        return rule

    return register


def rules_of(real: Any, name: str | None) -> Any:
    owner = getattr(real, "__self__", None)
    generic = np.ufunc if type(real) is np.ufunc and not real.signature else None
    generic = getattr(np.ufunc, real.__name__) if type(owner) is np.ufunc else generic
    rules = {}
    for key in (generic, real, name or (SCIPY_NAME and SCIPY_NAME[0](real)) or None):
        rules |= NAMES.get(id(key), {})
        rules |= {
            field: table[key]
            for field, table in (("vjp", VJPS), ("demands", DEMANDS))
            if key in table
        }
    return rules
