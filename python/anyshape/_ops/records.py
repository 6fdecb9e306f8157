"""The records: all that we know of one function, in one place.

Each module of a family ends with its `RECORDS`, such as

    HostFunction(
        np.linalg.inv,
        result=_inv,  # the sizes of the result
        demands=invertible,  # what `verify` must prove of the arguments
        vjp=_inv_vjp,
        names=flipped_names,
    )

Every rule is optional, and a feature that needs a missing one refuses the call with a reason. A new
kind of rule, such as a forward derivative or a batching rule, is one more field.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any, TypeAlias, Unpack

from anyshape._ops.lowering.host_functions import on_host, writing_on_host
from anyshape._tracer.sandbox.guards import Admission
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.vocabulary import Lowering, Rules

Real: TypeAlias = Callable[..., Any] | str
"""A function, or the qualified name of one that may not be there: SciPy's, or a newer NumPy's.

`np.ufunc` stands for a call of any elementwise ufunc, and `np.ufunc.reduce` for any `reduce`.
"""


def in_scipy(module: str, names: str) -> list[str]:
    """The qualified names of some functions in one of SciPy's modules."""
    return [f"scipy.{module}.{name}" for name in names.split()]


class Function:
    """The record of some functions that have the same rules.

    Args:
        lower: The form that traced code calls. With none, only other rules call the function.
        lower_for: Makes that form from the real function, for rules that need to know which.
        method: The methods of arrays that are the first function, separated by spaces.
        attribute: The attribute of arrays whose value it gives.
        setter: What an assignment to that attribute does.
    """

    def __init__(
        self,
        *reals: Real,
        lower: Lowering | None = None,
        lower_for: Callable[[Any], Lowering] | None = None,
        method: str = "",
        attribute: str = "",
        setter: Callable[[TracedArray, Any], None] | None = None,
        **rules: Unpack[Rules],
    ) -> None:
        self.reals, self.rules = reals, rules
        self.lower_for = lower_for or (lower and (lambda real: lower))
        self.methods, self.attribute, self.setter = method.split(), attribute, setter


class HostFunction(Function):
    """The record of functions that have no primitive, and that a plan has NumPy or SciPy run.

    Args:
        result: Takes the permitted arguments, and gives the sizes of the results. The module
            `host_functions` says how to write one.
        writes: The function changes its first argument, and returns nothing.
        extent: How long each axis of the dummies is, from which NumPy's dtypes are learnt.
        model_of: Takes the dummies in the function's place, if that would refuse them.
        shortcut_for: Takes the arguments, and may give a function that gets the same answer sooner.
    """

    def __init__(
        self,
        *reals: Real,
        result: Callable[..., Any],
        writes: bool = False,
        extent: int = 1,
        model_of: Callable[..., object] | None = None,
        shortcut_for: Callable[..., Callable[..., object] | None] | None = None,
        method: str = "",
        **rules: Unpack[Rules],
    ) -> None:
        def lower_for(real: Callable[..., object]) -> Lowering:
            if writes:
                return writing_on_host(real, result)
            return on_host(real, result, extent, model_of, shortcut_for=shortcut_for)

        super().__init__(*reals, lower_for=lower_for, method=method, **rules)


class Value:
    """The record of objects for which `proxy` makes a proxy. By default each is its own."""

    def __init__(
        self,
        *reals: object,
        proxy: Callable[[Any], object] = lambda real: real,
        **rules: Unpack[Rules],
    ) -> None:
        self.reals, self.proxy, self.rules = reals, proxy, rules


@dataclass(frozen=True)
class Instances:
    """The record of all instances of a class, or of all functions that have some code."""

    key: type | CodeType | str
    proxy: Callable[[Any], object] | None = None
    """Gives the proxy of an instance that later calls must find again itself, or `None`."""
    admit: Admission | None = None
    """For instances that are guarded in some other way."""
    construct: Lowering | None = None
    """The traced form of a call of the class. It is given the class first."""


Record: TypeAlias = Function | Value | Instances
