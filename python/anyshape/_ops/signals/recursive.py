"""The recursive filters of `scipy.signal`: `lfilter`, `sosfilt` and their zero-phase forms.

The transpose of a causal filter is the same filter, run from the end of the signal.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import Axis, Shape
from anyshape._ops.lowering.host import size_on_host
from anyshape._ops.lowering.host_functions import Operand, dims, resized, volume
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.views import narrowed
from anyshape._ops.records import HostFunction
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.signals.stencils import padded, signal_shape, slide, surrounded, traced_scipy
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.symbolic import int_apply


def _taps(b: Operand, a: Operand) -> Size:
    return int_apply("max", volume(b), volume(a))


def _lfilter(
    b: Operand, a: Operand, x: Operand, axis: Axis = -1, zi: Operand = None
) -> Shape | list[Shape]:
    shape = signal_shape(x, b, a, zi)
    return shape if zi is None else [shape, resized(x, axis, _taps(b, a) - 1)]


def _sosfilt(sos: Operand, x: Operand, axis: Axis = -1, zi: Operand = None) -> Shape | list[Shape]:
    shape = signal_shape(x, sos, zi)
    return shape if zi is None else [shape, dims(zi)]


def _filtfilt(
    b: Operand,
    a: Operand,
    x: Operand,
    axis: Axis = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
) -> Shape:
    return signal_shape(x, b, a)


def _sosfiltfilt(
    sos: Operand,
    x: Operand,
    axis: Axis = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
) -> Shape:
    return signal_shape(x, sos)


# Models of the results, since dummies make no valid filter.


def _promoted(x: Any, zi: Any, *coefficients: Any) -> object:
    given = [np.asarray(each) for each in (x, zi, *coefficients) if each is not None]
    y = np.array(x, np.result_type(*given))
    return y if zi is None else (y, y.copy())


def _lfilter_model(b: Any, a: Any, x: Any, axis: Axis = -1, zi: Any = None) -> object:
    return _promoted(x, zi, b, a)


def _sosfilt_model(sos: Any, x: Any, axis: Axis = -1, zi: Any = None) -> object:
    return _promoted(x, zi, sos)


def _zero_phase_model(count: int, *args: Any, **options: object) -> object:
    *coefficients, x = args[:count]
    if np.result_type(*map(np.asarray, coefficients)).char not in "dD":
        # The dtype of the initial state differs between releases of SciPy.
        abandon("a zero-phase filter has coefficients of less than double precision")
    return _promoted(x, None, *coefficients)


# Derivatives. They work along the last axis.


def _lagged(signal: Any, vector: Any, length: Size) -> Any:
    """`result[t]` is the sum over `k` of `signal[t + k] * vector[k]`."""
    line = vector[(None,) * (signal.ndim - 1)]
    return slide(signal, line, [0] * signal.ndim, (*signal.shape[:-1], length))


def _lags(signal: Any, other: Any, count: Size) -> Any:
    """`result[k]` is the sum over all rows and all `t` of `signal[t + k] * other[t]`."""
    ones = [1] * (signal.ndim - 1)
    return slide(signal, other, [0] * signal.ndim, (*ones, count))[(0,) * len(ones)]


def _backwards(function: Callable[[Any], Any], g: Any) -> Any:
    return function(g[..., ::-1])[..., ::-1]


class _Recurrence:
    """The cotangents of one `lfilter`, from those of its output and of its final state.

    As polynomials in the delay `d`, a call on `n` samples solves

        a y + a[0] d**n zf = b x + a[0] zi

    Every cotangent follows from `multiplier`, which is that of the right side.
    """

    def __init__(self, b: Any, a: Any, x: Any, y: Any, g: Any, g_final: Any) -> None:
        self.b, self.a, self.x, self.y, self.g, self.g_final = b, a, x, y, g, g_final
        self.length, self.order = x.shape[-1], _taps(b, a) - 1

    @cached_property
    def multiplier(self) -> Any:
        g, starts = self.g, [0] * self.g.ndim
        shape = (*g.shape[:-1], self.length + self.order)
        tail = xp.zeros(shape, g.dtype)
        if self.g_final is not None:
            tail = surrounded(self.g_final / self.a[0], [*starts[1:], self.length], shape)
            g = g - _lagged(tail, self.a, self.length)
        head = _backwards(partial(traced_scipy("signal").lfilter, xp.ones(1, g.dtype), self.a), g)
        return surrounded(head, starts, shape) + tail

    def to_x(self) -> Any:
        if self.g_final is None:
            return _backwards(partial(traced_scipy("signal").lfilter, self.b, self.a), self.g)
        return _lagged(self.multiplier, self.b, self.length)

    def to_b(self) -> Any:
        return _lags(self.multiplier, self.x, self.b.size)

    def to_zi(self) -> Any:
        return self.a[0] * narrowed(self.multiplier, self.x.ndim - 1, 0, self.order)

    def to_a(self, zi: Any, zf: Any) -> Any:
        term = -_lags(self.multiplier, self.y, self.a.size)
        if zi is not None:
            term[0] += (self.to_zi() * zi).sum() / self.a[0]
        if self.g_final is not None:
            term[0] -= (self.g_final * zf).sum() / self.a[0]
        return term


def _moved(axis: Any, *arrays: Any) -> list[Any]:
    return [None if array is None else xp.moveaxis(array, axis, -1) for array in arrays]


def _cotangents(back: Pullback) -> tuple[Any, Any]:
    g = xp.zeros(back.y.shape, back.y.dtype) if back.g is None else back.g
    return g, back.cotangents[1] if len(back.cotangents) > 1 else None


def _lfilter_vjp(back: Pullback, b: Any, a: Any, x: Any, axis: Axis = -1, zi: Any = None) -> None:
    step = _Recurrence(xp.ravel(b), xp.ravel(a), *_moved(axis, x, back.y, *_cotangents(back)))
    if back.wants(x):
        back.add(x, xp.moveaxis(step.to_x(), -1, axis))
    if back.wants(zi):
        back.add(zi, xp.moveaxis(step.to_zi(), -1, axis))
    if back.wants(b):
        back.add(b, step.to_b())
    if back.wants(a):
        back.add(a, step.to_a(*_moved(axis, zi, None if zi is None else back.results[1])))


def _sosfilt_vjp(back: Pullback, sos: Any, x: Any, axis: Axis = -1, zi: Any = None) -> None:
    signal, g = _moved(axis, x, (cotangents := _cotangents(back))[0])
    if zi is None and not back.wants(sos):
        term = _backwards(partial(traced_scipy("signal").sosfilt, sos), g)
        return back.add(x, xp.moveaxis(term, -1, axis))
    rows = xp.atleast_2d(sos)
    count, lfilter = operator.index(rows.shape[0]), traced_scipy("signal").lfilter

    def section_of(states: Any, i: int) -> Any:
        return None if states is None else xp.moveaxis(states[i], axis, -1)

    sections = []
    for i in range(count):
        b, a, start = rows[i, :3], rows[i, 3:], section_of(zi, i)
        y, final = (lfilter(b, a, signal), None) if zi is None else lfilter(b, a, signal, zi=start)
        sections.append((b, a, signal, y, start, final))
        signal = y
    to_rows, to_states = [], []
    for i, (b, a, signal, y, start, final) in reversed(list(enumerate(sections))):
        step = _Recurrence(b, a, signal, y, g, section_of(cotangents[1], i))
        if back.wants(sos):
            to_rows.append(xp.concatenate([step.to_b(), step.to_a(start, final)]))
        if back.wants(zi):
            to_states.append(xp.moveaxis(step.to_zi(), -1, axis))
        g = step.to_x()
    back.add(x, xp.moveaxis(g, -1, axis))
    for argument, terms in (sos, to_rows), (zi, to_states):
        if terms:
            back.add(argument, xp.stack(terms[::-1]))


def _both_ways(
    run: Callable[[Any], Any], gain: Any, x: Any, axis: Axis, padtype: str | None, edge: Size
) -> Any:
    """`x` filtered forwards and backwards, each time from the steady state of its first sample."""
    y = signal = xp.moveaxis(x, axis, -1)
    edge = 0 if padtype is None else edge
    margins: Sequence[tuple[Size, Size]] = [*[(0, 0)] * (x.ndim - 1), (edge, edge)]
    if padtype is not None:
        y = padded(signal, margins, "edge" if padtype == "constant" else "reflect")
    if padtype == "odd":
        y = 2 * padded(signal, margins, "edge") - y
    for _ in range(2):
        first = narrowed(y, x.ndim - 1, 0, 1)
        y = (run(y - first) + gain * first)[..., ::-1]
    return xp.moveaxis(narrowed(y, x.ndim - 1, edge, signal.shape[-1]), -1, axis)


def _filtfilt_vjp(
    back: Pullback,
    b: Any,
    a: Any,
    x: Any,
    axis: Axis = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
) -> None:
    edge = 3 * _taps(b, a) if padlen is None else max(padlen, 0)

    def filtered(b: Any, a: Any, x: Any) -> Any:
        run = partial(traced_scipy("signal").lfilter, b, a)
        return _both_ways(run, b.sum() / a.sum(), x, axis, padtype, edge)

    back.through(filtered, as_operand(b), as_operand(a), x)


def _sosfiltfilt_vjp(
    back: Pullback,
    sos: Any,
    x: Any,
    axis: Axis = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
) -> None:
    def filtered(sos: Any, x: Any) -> Any:
        rows = xp.atleast_2d(sos)
        # The default is three times the taps, of which a section of first order has one fewer.
        spare = xp.minimum((rows[:, 2] == 0).sum(), (rows[:, 5] == 0).sum())
        edge = (
            size_on_host(3 * (2 * rows.shape[0] + 1 - spare)) if padlen is None else max(padlen, 0)
        )
        gain = (rows[:, :3].sum(1) / rows[:, 3:].sum(1)).prod()
        return _both_ways(
            partial(traced_scipy("signal").sosfilt, sos), gain, x, axis, padtype, edge
        )

    back.through(filtered, sos, x)


RECORDS = (
    HostFunction(
        "scipy.signal.lfilter",
        result=_lfilter,
        model_of=_lfilter_model,
        is_holomorphic=True,
        vjp=_lfilter_vjp,
    ),
    HostFunction(
        "scipy.signal.sosfilt",
        result=_sosfilt,
        model_of=_sosfilt_model,
        is_holomorphic=True,
        vjp=_sosfilt_vjp,
    ),
    HostFunction(
        "scipy.signal.filtfilt",
        result=_filtfilt,
        model_of=partial(_zero_phase_model, 3),
        is_holomorphic=True,
        vjp=_filtfilt_vjp,
    ),
    HostFunction(
        "scipy.signal.sosfiltfilt",
        result=_sosfiltfilt,
        model_of=partial(_zero_phase_model, 2),
        is_holomorphic=True,
        vjp=_sosfiltfilt_vjp,
    ),
)
