"""The proxy of arrays and NumPy scalars, which turns mutation into pure values.

Arrays that share memory share a `Storage`. A write gives the storage a new *version*, and each view
is taken again from the newest version when it is next read:

    y = x[1:]     %1 = view %0
    x[0] = 5      %2 = update %0, 5       the storage's version is now %2
    y + 1         %3 = view %2; add %3, 1
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, cast, final

from anyshape._base.names.operands import Nameable
from anyshape._base.originals import np
from anyshape._core import DimNames, Untraceable
from anyshape._tracer.advice import RETURN_IT
from anyshape._tracer.callbacks import unpacked_count
from anyshape._tracer.trace import abandon, build, current, here, need_values, paced, user_frame
from anyshape._tracer.values.numbers import (
    COMPARISONS,
    LOOPED_OVER,
    Computed,
    Known,
    Size,
    before_unrolling,
    lacks_example,
    pinned,
    refuse_data,
)
from anyshape._tracer.values.proxy import Proxy, TracedFunction
from anyshape._tracer.values.symbolic import expect, from_sym
from anyshape._tracer.vocabulary import Lowering


class Answer(NamedTuple):
    """The answer to a question about an array's strides."""

    example: bool | None
    """In the traced call, if it is known."""
    guard: Callable[[], bool]
    """Gives it, and holds later calls to it."""


class Storage:
    """One allocation."""

    __slots__ = (
        "aliases",
        "argument",
        "first",
        "is_followed",
        "is_returned",
        "is_working_copy",
        "version",
    )

    def __init__(self, version: int, argument: int | None = None) -> None:
        self.version = version
        """The value that holds its present contents."""
        self.first = version
        """Its first version, which has the strides of all."""
        self.is_working_copy = False
        """Whether a derivative has put a copy in the place of the caller's memory, for now."""
        self.argument = argument
        """The graph's input, if the memory is the caller's."""
        self.aliases: frozenset[int] = frozenset()
        """For what has come out of a region: the inputs whose memory it may be."""
        self.is_returned = False
        self.is_followed = False
        """Whether an emulated view is kept in step with one of its arrays."""

    @property
    def arguments(self) -> frozenset[int]:
        """The inputs that a write to it may change."""
        if self.is_working_copy:
            return frozenset()
        return self.aliases if self.argument is None else frozenset([self.argument])

    @property
    def is_held(self) -> bool:
        """Whether the caller has this memory once the call is over."""
        return self.is_returned or self.argument is not None

    def ask(self, array: TracedArray, question: Any) -> Answer:
        """Whether `array` is contiguous in the order `question`, or can take those sizes."""
        builder, node = current().builder, array.node
        if self.is_working_copy:
            self._require_same_strides()
        example = builder.example_answer(node, question)
        is_whole = current().replayer.resolved(node) == current().replayer.resolved(self.version)
        if (
            example is None
            and type(self) is Storage
            and self.version != self.first
            and (is_whole or not current().scope.parent)
        ):
            # The builder does not follow strides through a loop or a branch.
            node = self._with_same_strides(node, is_whole)
            example = builder.example_answer(node, question)
        return Answer(example, partial(builder.guard_layout, node, question))

    def _with_same_strides(self, view: int, is_whole: bool) -> int:
        """A value that is laid out as a `view` of the present version is, and is never read."""
        if is_whole:
            return self.first
        builder, replayer, model = build(), current().replayer, self.first
        if (
            replayer.describe(model)[0] not in ("view", "alias", "reshape")
            and self.argument is None
        ):
            # A view of the first version would count as a read of it, after it has been written.
            model = builder.empty(replayer.dtype(model), [*builder.dims(model)], "K", [model])
        return builder.rebase(view, self.version, model)

    def _require_same_strides(self) -> None:
        """Holds calls to an array that is contiguous, as its working copy is."""
        builder = current().builder
        if not any(builder.guard_layout(self.first, order) for order in "CF"):
            abandon("it reshapes an array from outside that it writes to, which is not contiguous")

    def write(self, array: TracedArray, value: int) -> None:
        """Does `array[...] = value` for one of its views."""
        array.supersede(build().update(self.version, array.node, value))

    def derivation(self, array: TracedArray) -> tuple[TracedArray, Callable[[Any], Any]] | None:
        """If a plan cannot return `array` itself: one that it can, and how to get from it."""
        return None


def note_write(storage: Storage, version: int) -> None:
    """Makes `version` the contents of `storage`."""
    trace = current()
    if storage.argument is not None and version != storage.argument and not storage.is_working_copy:
        trace.scope.unstored[storage.argument] = version
    if trace.rolls and trace.flow.may_alias and type(storage) is Storage:
        trace.scope.written.setdefault(storage, storage.version)
        trace.flow.written_inputs |= storage.arguments
        trace.forget_contents()
    storage.version = version


def _method(name: str) -> Callable[..., TracedArray]:
    return lambda *operands: cast(Lowering, current().vocabulary.method(name))(*operands)


def _methods(*names: str) -> list[Callable[..., TracedArray]]:
    """Special methods, which Python looks up on the class and never through `__getattr__`."""
    return [_method(f"__{name}__") for name in names]


def _arithmetic(name: str) -> list[Callable[..., TracedArray]]:
    return _methods(name, f"r{name}", f"i{name}")


def _settable(name: str) -> Any:
    def assign(array: TracedArray, value: object) -> None:
        cast(Lowering, current().vocabulary.setter(name))(array, value)

    return property(lambda array: array.__getattr__(name), assign)


@final
class TracedArray(Computed, Nameable):
    """An ndarray, or a NumPy scalar if `is_scalar`. Its methods are in the vocabulary."""

    __slots__ = (
        "_ndim",
        "_node",
        "_storage",
        "_version",
        "dtype",
        "is_scalar",
        "is_writable",
        "pending",
    )

    def __init__(
        self,
        node: int,
        dtype: np.dtype[Any],
        *,
        storage: Storage | None = None,
        is_scalar: bool = False,
        is_writable: bool = True,
        known: Known | None = None,
    ) -> None:
        self._storage = storage or Storage(node)
        self._node, self._version, self._ndim = (
            node,
            self._storage.version,
            0 if is_scalar else None,
        )
        self.known = known
        self.pending: Callable[[], TracedArray] | None = None
        """Makes the contents, if that has been put off until they are needed."""
        self.dtype, self.is_scalar, self.is_writable = dtype, is_scalar, is_writable

    @classmethod
    def result(cls, node: int, dtype: np.dtype[Any]) -> TracedArray:
        """What a ufunc or a reduction gives: a scalar at rank 0."""
        return cls(node, dtype, is_scalar=not current().builder.dims(node))

    @classmethod
    def later(cls, make: Callable[[], TracedArray], dtype: np.dtype[Any], rank: int) -> TracedArray:
        """The array that `make` will give when its contents or its sizes are first needed."""
        array = cls(-1, dtype)
        array.pending, array._ndim = make, rank
        # Its size is found as soon as it is asked for.
        current().has_data_dependent_sizes = True
        return array

    @property
    def storage(self) -> Storage:
        if self.pending:
            made, self.pending = self.pending(), None
            self._node, self._storage, self._version = made.node, made.storage, made.storage.version
        return self._storage

    @property
    def node(self) -> int:
        """The value that holds the present contents."""
        version = self.storage.version
        if self._version != version:
            self._node = build().rebase(self._node, self._version, version)
            self._version = version
        return self._node

    def viewed(self, node: int, *, is_writable: bool = True) -> TracedArray:
        """The array whose value is `node`, a view of this one's."""
        if self.is_scalar:
            return TracedArray(build().cast(node, self.dtype, "C"), self.dtype)
        is_writable &= self.is_writable
        return TracedArray(node, self.dtype, storage=self.storage, is_writable=is_writable)

    def assign(self, value: int) -> None:
        """Does `self[...] = value`."""
        self.check_writable()
        self.storage.write(self, value)

    def check_writable(self) -> None:
        if self.is_scalar:
            raise TypeError("a NumPy scalar cannot be assigned to")
        if not self.is_writable:
            abandon("a broadcast or read-only view is written")

    def ask(self, question: Any) -> Answer:
        return self.storage.ask(self, question)

    def supersede(self, version: int) -> None:
        """Makes `version` the contents of the whole storage."""
        note_write(self.storage, version)

    @property
    def shape(self) -> tuple[Size, ...]:
        return tuple(
            map(from_sym, current().builder.dims(self.node if self.pending else self._node))
        )

    @shape.setter
    def shape(self, sizes: object) -> None:
        cast(Lowering, current().vocabulary.setter("shape"))(self, sizes)

    def become(self, view: int) -> None:
        """Makes this very array `view`, which is taken from its present contents."""
        if current().scope.parent:
            need_values("it assigns to the `shape` of an array in a loop or a branch")
        self._node, self._version, self._ndim = view, self.storage.version, None

    @property
    def ndim(self) -> int:
        if self._ndim is None:
            self._ndim = len(current().builder.dims(self._node))
        return self._ndim

    def _real_type(self) -> type:
        return self.dtype.type if self.is_scalar else np.ndarray

    def _describe(self) -> str:
        return "an array"

    def __getattr__(self, name: str) -> Any:
        getattr(self._real_type(), name)
        if getter := current().vocabulary.getter(name):
            return getter(self)
        if method := current().vocabulary.method(name):
            return TracedFunction(type(len), name, partial(method, self))
        if name.startswith("__array"):
            abandon("an array is given to a function that is not traced")
        abandon(f"`ndarray.{name}` is not supported", RETURN_IT)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        before_unrolling(self.shape[0])
        return int(pinned(self.shape[0], LOOPED_OVER))

    def __iter__(self) -> Iterator[TracedArray]:
        frame = user_frame() if self.ndim and lacks_example(self.shape[0]) else None
        if frame and (count := unpacked_count(frame)) and expect(self.shape[0], "eq", count):
            return map(self.__getitem__, range(count))
        return map(self.__getitem__, paced(range(len(self))))

    def _as_size(self) -> Size:
        if self.ndim:
            abandon("an array is used as a shape or a count", "use a tuple of Python ints")
        if self.dtype.kind not in "iu":
            raise TypeError("only an integer scalar can be a size or an index")
        return super()._as_size()

    def __contains__(self, value: object) -> bool:
        refuse_data("a branch")

    def __round__(self, digits: int | None = None) -> Any:
        if not hasattr(self._real_type(), "__round__"):
            raise TypeError(f"type {self._real_type().__name__} doesn't define __round__ method")
        if digits is not None:
            return _method("round")(self, digits)
        if current().rolls and not self.known:
            return round(current().vocabulary.method("item")(self))  # type: ignore[misc]
        return round(self._number())

    def _proxy_of(self, function: Callable[..., object]) -> Lowering:
        if (lowering := current().vocabulary.proxy_of(function)) is None:
            abandon(f"`{function.__name__}` is not a function that can be compiled")
        return lowering

    def _label(self, names: DimNames) -> None:
        current().builder.name_dims(self.node, names.padded(self.ndim))

    real, imag, flat = map(_settable, ("real", "imag", "flat"))
    __getitem__, __setitem__ = _methods("getitem", "setitem")
    __neg__, __pos__, __abs__, __invert__ = _methods("neg", "pos", "abs", "invert")
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = _methods(*COMPARISONS)  # type: ignore[assignment]
    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("sub")
    __mul__, __rmul__, __imul__ = _arithmetic("mul")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floordiv")
    __mod__, __rmod__, __imod__ = _arithmetic("mod")
    __pow__, __rpow__, __ipow__ = _arithmetic("pow")
    __and__, __rand__, __iand__ = _arithmetic("and")
    __or__, __ror__, __ior__ = _arithmetic("or")
    __xor__, __rxor__, __ixor__ = _arithmetic("xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("lshift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("rshift")
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("matmul")
    __divmod__, __rdivmod__ = _methods("divmod", "rdivmod")
    __hash__ = Proxy.__hash__


def guard_if_shared(source: TracedArray, result: TracedArray, answer: Answer) -> None:
    """Notes that `result` is a view of `source`, or a copy, by `answer`.

    Later calls are held to that answer only if it shows: if either is written or returned.
    """
    storages = {source.storage, result.storage}
    versions = {storage: storage.version for storage in storages}

    location = here()

    def check() -> None:
        is_written = any(storage.version != versions[storage] for storage in storages)
        # A reshape at unknown strides is left to the plan, which copies where NumPy would.
        could_show = answer.example is not None or (len(storages) > 1 and source.storage.is_held)
        if is_written or (result.storage.is_returned and could_show):
            try:
                answer.guard()
            except Untraceable:
                if answer.example is not None:
                    raise
                reason = (
                    "whether this is a view or a copy depends on strides that are not known yet"
                )
                abandon(reason, "take a `.copy()` of the array first", location)

    current().checks_at_end.append(check)
