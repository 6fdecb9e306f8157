"""The tools for the records of SciPy's functions. Nothing here imports SciPy until it is used."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.host_functions import on_host
from anyshape._ops.lowering.operands import FLOAT64, as_array, as_type
from anyshape._ops.lowering.probing import probe
from anyshape._ops.python.pure import constants_first
from anyshape._ops.records import Function
from anyshape._ops.rules.vjp import Pullback, stretched_to, with_vjp
from anyshape._tracer.trace import current, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber
from anyshape._tracer.values.wrappers import is_wrapper


def real_module(name: str) -> Any:
    """One of SciPy's modules, such as `special`, for a function that the host runs."""
    return importlib.import_module(f"scipy.{name}")


class _TracedModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return proxy_of(getattr(real_module(self._name), name))


special, linalg = _TracedModule("special"), _TracedModule("linalg")
"""SciPy's modules, as traced code sees them."""


def converted_array(value: object) -> TracedArray:
    """`np.asarray(value)`, which also takes a Series or a DataFrame."""
    return as_array(proxy_of(np.asarray)(value) if is_wrapper(value) else value)


def scipy_function(
    module: str,
    name: str,
    result: Callable[..., Any],
    vjp: Callable[..., None],
    demands: Callable[..., object] = lambda *args, **kwargs: NotImplemented,
    model_of: Callable[..., object] | None = None,
) -> Function:
    """A `HostFunction`, but one that runs while tracing if its arguments are constants."""
    lower_for = constants_first(lambda real: on_host(real, result, model_of=model_of))
    return Function(f"scipy.{module}.{name}", lower_for=lower_for, vjp=vjp, demands=demands)


def number_on_host(real: Callable[..., object], *args: object) -> object:
    """`real(*args)`, which is a `float64` or a Python float, as it is for dummies."""
    is_python = type(probe(real, *args)) is float
    (number,) = host_call(real, args, {}, [Result(FLOAT64, (), is_scalar=True)])
    return TracedNumber.of_scalar(number) if is_python else number


def vjp_of(function: Callable[..., object]) -> Callable[..., None]:
    """The rule of another function, for a call that has the same results."""
    return current().vocabulary.rules_of(function)["vjp"]


def is_differentiating() -> bool:
    """Whether the code that is being traced is inside a derivative, and so cannot run as Python."""
    return current().replayer.is_taping()


def held(value: TracedArray) -> TracedArray:
    """`value`, a new array that every derivative takes for a constant."""
    return with_vjp(value, lambda back: None)


def add_slope(back: Pullback, argument: TracedArray, slope: TracedArray) -> None:
    """Passes on the cotangent of an elementwise call that has this `slope` in `argument`.

    Unlike `back.add(argument, back.g * slope)`, a masked element stays 0 where the slope is NaN.
    """
    shape, dtype = back.y.shape, back.y.dtype
    back.through(
        lambda x: as_type(stretched_to(x, shape) * stretched_to(slope, shape), dtype), argument
    )
