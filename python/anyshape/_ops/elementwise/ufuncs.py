"""Calls of ufuncs. NumPy resolves the loop, and its dtypes become explicit casts.

For an `int32` array, `np.add(x, 0.5)` is a cast to `float64` and then the primitive `add`. A ufunc
or a loop that has no primitive becomes a host call.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from anyshape import _core
from anyshape._base.originals import np
from anyshape._ops.elementwise.masked import (
    MOST_WORK,
    deferred_of,
    map_deferred,
    may_sweep,
    note_no_pass,
    passes_of,
    work_of,
)
from anyshape._ops.lowering import known
from anyshape._ops.lowering.arguments import ArrayLike, Casting, DType, DTypeLike, Out
from anyshape._ops.lowering.host import (
    Result,
    broadcast_on_host,
    can_write_into,
    host_call,
    host_call_into,
)
from anyshape._ops.lowering.operands import (
    BOOL,
    INT64,
    as_array,
    as_operand,
    can_broadcast,
    constant,
    dtype_of,
    fits,
    require_shape,
    value_as,
)
from anyshape._ops.lowering.out import write_out
from anyshape._ops.lowering.probing import outer_keeps_numbers_weak
from anyshape._ops.lowering.scalars import is_either_float
from anyshape._ops.lowering.views import allocated
from anyshape._ops.records import Function, Instances
from anyshape._ops.rules.batching import by_elements
from anyshape._ops.rules.demands import require_broadcast, sizes_of
from anyshape._ops.rules.names import elementwise_names
from anyshape._ops.rules.vjp import Pullback, stretch_to, stretched_to, sum_to, xp
from anyshape._tracer.trace import abandon, build, current, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    Number,
    TracedNumber,
    either_of,
    is_int,
    is_weak,
    scalar_of,
    weak_type,
)
from anyshape._tracer.values.overrides import dispatching_on_names
from anyshape._tracer.values.proxy import FunctionProxy
from anyshape._tracer.values.symbolic import expect
from anyshape._tracer.values.wrappers import dispatching_on_wrappers

SCIPY_UFUNCS = "scipy.special._ufuncs"
"""The module that has the ufuncs themselves. Their public names may be wrappers."""

Input: TypeAlias = Number | TracedArray
"""An input of a ufunc. A Python number stays one, since it takes the dtype of the arrays."""

_PUBLIC_MODULES = {"numpy._core.umath": "numpy", SCIPY_UFUNCS: "scipy.special"}
_PRIMITIVES = frozenset(_core.UFUNCS)
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_CHECKED_ON_SCALARS = (np.add, np.subtract, np.multiply)
_REAL_SCALARS = (int, float, complex, np.generic)
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor, np.logical_not)
_OF_ANY_INTEGER = {np.isnan: False, np.isinf: False, np.isfinite: True}


def as_input(value: object) -> Input:
    return value if is_weak(value) else as_operand(value)


def module_of(ufunc: np.ufunc) -> str | None:
    """The module that defines `ufunc`, if it is one whose ufuncs are known to be pure."""
    if getattr(np, ufunc.__name__, None) is ufunc:
        return "numpy"
    for module, public in _PUBLIC_MODULES.items():
        if getattr(sys.modules.get(module), ufunc.__name__, None) is ufunc:
            return public
    return None


def ufunc_named(name: str) -> object:
    """The ufunc of such a module, or its method, that has a qualified name. Otherwise `None`."""
    path, _, method = name.rpartition(".")
    if method not in ("accumulate", "at", "outer", "reduce", "reduceat"):
        path, method = name, ""
    public, _, own = path.rpartition(".")
    homes = [home for home, each in {"numpy": "numpy", **_PUBLIC_MODULES}.items() if each == public]
    found = (vars(importlib.import_module(home)).get(own) for home in homes)
    ufunc = next((each for each in found if type(each) is np.ufunc), None)
    return getattr(ufunc, method) if ufunc and method else ufunc


@functools.lru_cache(maxsize=4096)
def _loop(
    ufunc: np.ufunc, kinds: tuple[Any, ...], dtype: DType | None, casting: Casting
) -> tuple[list[DType], bool]:
    """The dtypes of the loop that NumPy picks, and whether a fused group can run it."""
    fixed: Any = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout}
    loop = [dtype_of(chosen) for chosen in ufunc.resolve_dtypes(kinds, casting=casting, **fixed)]
    if ufunc in _LOGICAL:
        loop = [BOOL] * len(loop)
    return loop, (module_of(ufunc), ufunc.__name__) in _PRIMITIVES and _core.can_map(
        ufunc.__name__, loop
    )


def _compared(value: Input, other: Input) -> Input:
    """NumPy compares with a Python int exactly, even one that the other side cannot hold."""
    if type(other) is TracedArray and other.dtype.kind in "iu" and is_int(value):
        return value if fits(value, other.dtype) else as_operand(value)
    return value


def _may_raise(ufunc: np.ufunc, operands: list[Input], loop: list[DType]) -> bool:
    """Whether the loop could meet the one input that NumPy raises for: a negative integer power."""
    if ufunc is not np.power or loop[1].kind != "i":
        return False
    if not is_int(operands[1]):
        return as_operand(operands[1]).dtype.kind == "i"
    if not expect(operands[1], "ge", 0):
        raise ValueError("Integers to negative integer powers are not allowed.")
    return False


def _folded(ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: DType | None) -> Any:
    """The real result for known scalars, unless it comes with a warning."""
    with suppress(FloatingPointError), np.errstate(all="raise"):
        if module_of(ufunc) != "scipy.special":
            return ufunc(*inputs, dtype=dtype)
        special = sys.modules["scipy.special"]
        with suppress(special.SpecialFunctionError), special.errstate(all="raise"):
            return ufunc(*inputs, dtype=dtype)
    return None


def _decided(value: object, inputs: Sequence[Any]) -> object:
    """A number such as `max(x[i], 0.0)` with one of its two types, if both give the same result."""
    if not (either := either_of(value)):
        return value
    scalar = scalar_of(value)
    if len(inputs) == 1:
        return scalar if either.dtype == scalar.dtype and not either.may_be_int else value
    dtypes = [x.dtype for x in inputs if issubclass(type(x), TracedArray | np.generic)]
    kinds = "fc" if is_either_float(value) else "ifc"
    if not dtypes or not all(d.kind in kinds and np.can_cast(either.dtype, d) for d in dtypes):
        return value
    return TracedNumber.of_scalar(scalar) if is_either_float(value) else scalar


def _masked(ufunc: np.ufunc, node: int, dtype: DType, mask: TracedArray) -> int:
    """An input of `ufunc`, with a value that raises no flag wherever `mask` is false."""
    harmless = int(ufunc is not np.arctanh)
    return build().map("where", [mask.node, node, value_as(harmless, dtype)], dtype)


def apply(
    ufunc: np.ufunc,
    *inputs: object,
    out: object = None,
    dtype: DTypeLike = None,
    casting: Casting = "same_kind",
    where: ArrayLike = True,
    scalar_op: str | None = None,
    step: str | None = None,
) -> Any:
    """`ufunc(*inputs, ...)`: a proxy, or a real scalar if all the inputs are.

    `scalar_op` is set for an operator on NumPy scalars, which NumPy computes with no ufunc. Its
    warnings then say "scalar add", and integer overflow gives one. `step` is any other name for
    them to give.
    """
    if len(inputs) > ufunc.nin and out is None:
        inputs, out = inputs[: ufunc.nin], inputs[ufunc.nin :]
    outs: tuple[Any, ...] = out if type(out) is tuple else (out,) * ufunc.nout
    if len(inputs) != ufunc.nin or len(outs) != ufunc.nout:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} inputs and {ufunc.nout} outputs")
    dtype = None if dtype is None else dtype_of(dtype)
    is_plain = out is None and casting == "same_kind" and where is True
    is_real = is_plain and all(issubclass(type(x), _REAL_SCALARS) for x in inputs)
    if is_real and (folded := _folded(ufunc, inputs, dtype)) is not None:
        return folded

    if any(map(either_of, inputs)) and dtype is None and casting == "same_kind":
        inputs = tuple(_decided(x, inputs) for x in inputs)
    operands = list(map(as_input, inputs))
    if ufunc in _LOGICAL and not all(fits(x, INT64) for x in operands if type(x) is int):
        abandon(f"`{ufunc.__name__}` is given an int that 64 bits cannot hold")
    if ufunc in _COMPARISONS:
        operands = [_compared(*operands), _compared(*reversed(operands))]
    kinds: list[object] = [x.dtype if type(x) is TracedArray else weak_type(x) for x in operands]
    kinds += [target.dtype if type(target) is TracedArray else None for target in outs]
    loop, fuses = _loop(ufunc, tuple(kinds), dtype, casting)
    arrays = [x for x in operands if type(x) is TracedArray]
    is_deferred = fuses and dtype is None and where is True and any(x.pending for x in arrays)
    if is_deferred and (result := _apply_to_deferred(ufunc, operands, loop, outs[0])) is not None:
        return result
    fuses = fuses and can_broadcast(x.shape for x in arrays)
    fuses = fuses and not _may_raise(ufunc, operands, loop)
    options: dict[str, Any] = {} if dtype is None else {"dtype": dtype}
    options |= {} if casting == "same_kind" else {"casting": casting}
    if where is not True:
        options["where"] = mask = as_operand(where)
        if fuses and (result := _apply_where(ufunc, operands, loop, outs[0], mask)) is not None:
            return result
    if where is not True or not fuses:
        return _apply_on_host(ufunc, operands, loop, outs, options)

    if ufunc in _OF_ANY_INTEGER and arrays and arrays[0].ndim and arrays[0].dtype.kind in "biu":
        # Given twice, the array sets the memory order as for a ufunc, and not as for a copy.
        answers = allocated(arrays[0].shape, BOOL, "K", [arrays[0], arrays[0]])
        answers.assign(value_as(_OF_ANY_INTEGER[ufunc], BOOL))
        return write_out(answers, outs[0])
    nodes = [value_as(x, chosen) for x, chosen in zip(operands, loop, strict=False)]
    is_checked = scalar_op and loop[0].kind in "iu" and ufunc in _CHECKED_ON_SCALARS
    name = f"scalar_{ufunc.__name__}" if is_checked else ufunc.__name__
    node = build(f"scalar {scalar_op}" if scalar_op else step).map(name, nodes, loop[-1])
    result = TracedArray(node, loop[-1], is_scalar=not any(x.ndim for x in arrays))
    current().costs.note_fused(is_scalar=result.is_scalar)
    if loop[0] == BOOL and not passes_of(*arrays):
        note_no_pass(result)
    if result.is_scalar and loop[-1].kind != "c" and all(map(known.is_known, operands)):
        result.known = known.of_ufunc(ufunc, operands, loop, is_checked=bool(is_checked))
    return write_out(result, outs[0])


def _apply_to_deferred(ufunc: np.ufunc, operands: list[Input], loop: list[DType], out: Any) -> Out:
    """The ufunc on `x[m]` and its like with nothing gathered, or `None` if that cannot be done."""

    def on_wholes(inputs: list[Input], mask: TracedArray) -> TracedArray:
        nodes = []
        for x, dtype in zip(inputs, loop, strict=False):
            if type(x) is TracedArray and x.ndim:
                x = TracedArray(_masked(ufunc, x.node, x.dtype, mask), x.dtype)
            elif ufunc is np.divide and x is inputs[1] and (type(x) not in (int, float) or x == 0):
                # A divisor of zero must not warn of elements outside the mask.
                x = TracedArray(_masked(ufunc, value_as(x, dtype), dtype, mask), dtype)
            nodes.append(value_as(x, dtype))
        return TracedArray(build().map(ufunc.__name__, nodes, loop[-1]), loop[-1])

    is_in_place = deferred_of(out) and out is operands[0] and as_operand(out).dtype == loop[-1]
    can_deliver = out is None or is_in_place
    if module_of(ufunc) != "numpy" or not can_deliver or _may_raise(ufunc, operands, loop):
        return None
    if (deferred := map_deferred(ufunc, operands, loop, partial(call, ufunc), on_wholes)) is None:
        return None
    if out is None:
        return TracedArray.later(deferred, loop[-1], 1)
    require_shape(deferred.whole, out.pending.whole.shape, ValueError("`out` is too small"))
    out.pending = deferred
    return as_operand(out)


def _apply_on_host(
    ufunc: np.ufunc,
    operands: list[Input],
    loop: list[DType],
    outs: tuple[Any, ...],
    options: dict[str, Any],
) -> object:
    mask = options.get("where")
    if ufunc.nout == 1 and can_write_into(outs[0]) and (mask is None or mask.dtype == BOOL):
        host_call_into(ufunc, operands, options, outs[0])
        if mask is not None:
            note_no_pass(outs[0])
        return outs[0]
    if mask is not None:
        abandon(
            f"this form of `{ufunc.__name__}` with `where=` is not supported",
            "give an `out=` of the result's dtype",
        )
    shape = broadcast_on_host((), *(x.shape for x in operands if type(x) is TracedArray))
    results = [Result(chosen, shape, not shape) for chosen in loop[ufunc.nin :]]
    delivered = tuple(map(write_out, host_call(ufunc, operands, options, results), outs))
    return delivered[0] if ufunc.nout == 1 else delivered


def _apply_where(
    ufunc: np.ufunc, operands: list[Input], loop: list[DType], out: object, mask: TracedArray
) -> Out:
    """A call with `where=` as a sweep over every element, or `None` if that may not be done."""
    if not (
        type(out) is TracedArray
        and (out.dtype, mask.dtype, module_of(ufunc)) == (loop[-1], BOOL, "numpy")
        and work_of(ufunc, loop) <= MOST_WORK
        and may_sweep(passes_of(mask, *(x for x in operands if type(x) is TracedArray), out))
    ):
        return None
    nodes = [value_as(x, dtype) for x, dtype in zip(operands, loop, strict=False)]
    nodes = [_masked(ufunc, node, dtype, mask) for node, dtype in zip(nodes, loop, strict=False)]
    chosen = [mask.node, build().map(ufunc.__name__, nodes, loop[-1]), out.node]
    return write_out(TracedArray(build().map("where", chosen, out.dtype), out.dtype), out)


def _outer(
    ufunc: np.ufunc, a: ArrayLike, b: ArrayLike, /, *, out: Out = None, dtype: DTypeLike = None
) -> object:
    if (is_weak(a) or is_weak(b)) and outer_keeps_numbers_weak():
        return apply(ufunc, a, b, out=out, dtype=dtype)
    left, right = as_array(a), as_array(b)
    return apply(ufunc, left[(..., *[None] * right.ndim)], right, out=out, dtype=dtype)


def call(ufunc: np.ufunc, *inputs: object, **options: Any) -> TracedArray:
    """`ufunc(*inputs, ...)` as a proxy, for a ufunc of one result."""
    result = apply(ufunc, *inputs, **options)
    return result if type(result) is TracedArray else constant(result)


class TracedUfunc(FunctionProxy):
    __slots__ = ("_real",)

    def __init__(self, real: np.ufunc) -> None:
        self._real = real

    def _real_type(self) -> type:
        return np.ufunc

    def _describe(self) -> str:
        return f"`{self._real.__name__}`"

    def _mark(self) -> object:
        return self._real

    def __call__(self, *inputs: object, **options: object) -> object:
        if unknown := options.keys() - {"out", "dtype", "casting", "where"}:
            abandon(f"`{self._real.__name__}` with `{min(unknown)}=` is not supported")
        lowering = dispatching_on_names(self._real, partial(apply, self._real))
        return dispatching_on_wrappers(self._real, lowering)(*inputs, **options)

    def __getattr__(self, name: str) -> object:
        real = getattr(self._real, name)
        if name in ("nin", "nout", "identity", "__name__"):
            return real
        if not callable(real) or (method := proxy_of(real)) is None:
            abandon(f"`{self._real.__name__}.{name}` is not supported")
        return method


def _proxy(ufunc: np.ufunc) -> TracedUfunc | None:
    return TracedUfunc(ufunc) if module_of(ufunc) and not ufunc.signature else None


def _vjp(back: Pullback, *operands: Input, where: TracedArray | None = None, **_: object) -> None:
    """For a call that the host ran: under a mask, or since only the run knows how it broadcasts."""

    def stretched(x: Input) -> Input:
        return stretched_to(x, back.y.shape) if type(x) is TracedArray else x

    def fused(*inputs: Input) -> object:
        ufunc, inputs = proxy_of(back.function), tuple(map(stretched, inputs))
        if where is None:
            return ufunc(*inputs)
        mask, harmless = stretched(where), int(back.function is not np.arctanh)
        masked = (xp.where(mask, x, harmless) if type(x) is TracedArray else x for x in inputs)
        return xp.where(mask, ufunc(*masked), 0)

    if len(back.results) == 1:
        back.through(fused, *operands)


RECORDS = (
    Instances(np.ufunc, proxy=_proxy),
    Function(
        np.ufunc,
        vjp=_vjp,
        batch=by_elements,
        is_holomorphic=True,
        demands=lambda *inputs, **options: require_broadcast(*map(sizes_of, inputs)),
        names=elementwise_names,
        parameters=lambda *inputs: None,
    ),
    Function(
        np.ufunc.outer,
        lower_for=lambda method: partial(_outer, method.__self__),
        names=lambda call: call.names(0).outer(call.names(1)),
        parameters=lambda a, b, /: None,
    ),
    Function(
        sum_to,
        vjp=lambda back, a, shape: back.add(a, stretched_to(back.g, a.shape)),
        is_holomorphic=True,
    ),
    Function(stretch_to, vjp=lambda back, a, shape: back.add(a, back.g), is_holomorphic=True),
)
