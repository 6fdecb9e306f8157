"""`named`, and the methods of a `NamedArray` that are about its names."""

# mypy: disable-error-code="override"

from __future__ import annotations

import importlib
import math
from collections.abc import Iterable, Mapping
from types import EllipsisType
from typing import Any, Self, SupportsIndex, TypeAlias, cast, final

import numpy as np

from anyshape import _pickle
from anyshape._base.errors import ShapeError
from anyshape._base.names.operands import (
    Nameable,
    is_mapping,
    is_single,
    is_xarray,
    listed,
    unified,
    with_names,
)
from anyshape._core import Dimname, DimNames, NamedTensorMeta
from anyshape._named.numpy_like import NumPyLike
from anyshape._named.selection import selected

Name: TypeAlias = str | Dimname | None
Names: TypeAlias = Name | EllipsisType | Iterable[Name | EllipsisType]
Dim: TypeAlias = str | Dimname | SupportsIndex


def _spread(arguments: tuple[object, ...]) -> list[Any]:
    """What was given one by one, as one sequence, or as one string."""
    return listed(arguments[0]) if len(arguments) == 1 else list(arguments)


def _place_of_dots(dims: Iterable[object]) -> int | None:
    are_dots = [dim is ... or (isinstance(dim, str) and dim == "...") for dim in dims]
    return are_dots.index(True) if any(are_dots) else None


@final
class NamedArray(NumPyLike):
    """A NumPy array with a name, or a wildcard, for each dimension. `named` makes one.

    Operators, indexing and NumPy's functions check the names and pass them on, and take a name
    wherever they take an axis. The names of one object never change. `np.asarray` gives the plain
    array, with no copy.
    """

    __module__ = "anyshape"
    __slots__ = ()

    def __init_subclass__(cls) -> None:
        raise TypeError("NamedArray cannot be subclassed")

    @property
    def names(self) -> tuple[str | None, ...]:
        """The name of each dimension, or `None` for a wildcard."""
        return self._names.as_tuple()

    @property
    def meta(self) -> NamedTensorMeta | None:
        """A copy of the names, or `None` if all are wildcards."""
        return self._names.meta()

    @property
    def sizes(self) -> dict[str, int]:
        """The size of each dimension that has a name."""
        return {name: size for name, size in zip(self.names, self.shape, strict=True) if name}

    # Changing names

    def rename(self, /, *names: Names | Mapping[str, Name], **changes: Name) -> Self:
        """The same array under other names.

        Give all the names, where `...` keeps those that it covers; or some, as a mapping or as in
        `rename(N="batch")`; or `None`, to make them all wildcards.
        """
        if len(names) == 1 and is_mapping(mapping := cast(Any, names[0])):
            changes, names = {**mapping, **changes}, names[1:]
        if names and changes:
            raise TypeError("`rename` takes either a list of names or pairs of old and new ones")
        if not names:
            return self._with(self._array, self._names.renamed_by(list(changes), changes.values()))
        if len(names) == 1 and names[0] is None:
            return self._with(self._array, DimNames.unnamed(self.ndim))
        return self._with(self._array, self._names.renamed(_spread(names)))

    def refine_names(self, *names: Names) -> Self:
        """The same array with names for its wildcards. A dimension that has a name must keep it."""
        return self._with(self._array, self._names.refined(_spread(names)))

    # Moving, adding and dropping dimensions. Each gives a view.

    def align_to(self, *names: Names) -> Self:
        """The dimensions in this order, where `...` stands for the rest.

        A name that the array lacks becomes a new dimension of size 1.
        """
        aligned, sources = self._names.aligned(_spread(names))
        view = self._array.transpose([axis for axis in sources if axis is not None])
        if None in sources:
            view = view[tuple(None if axis is None else slice(None) for axis in sources)]
        return self._with(view, aligned)

    def align_as(self, other: NamedArray) -> Self:
        """`align_to` the names of `other`, after which the two broadcast."""
        if not isinstance(other, NamedArray):
            raise TypeError("`align_as` takes a NamedArray\nhelp: `align_to` takes names")
        return self.align_to(other.names)

    def permute(self, *dims: Dim | EllipsisType | Iterable[Dim]) -> Self:
        """All the dimensions in this order, where `...` stands for the rest."""
        order = _spread(dims)
        if (dots := _place_of_dots(order)) is None:
            axes = self._names.axes(order)
        else:
            axes = self._names.axes(order[:dots] + order[dots + 1 :])
            axes[dots:dots] = [axis for axis in range(self.ndim) if axis not in axes]
        if len(axes) != self.ndim:
            raise ShapeError(
                f"an order must list all of {self._names}, but has only {len(axes)}\n"
                "help: let `...` stand for the rest"
            )
        return self._with(self._array.transpose(axes), self._names.moved(axes))

    def transpose(self, *dims: Dim | EllipsisType | Iterable[Dim] | None) -> Self:
        """With two arguments, those dimensions swapped. Otherwise as `ndarray.transpose`.

        Two positions are the whole order of a matrix, as in NumPy.
        """
        if not dims or (len(dims) == 1 and dims[0] is None):
            return self.T
        is_by_name = any(isinstance(dim, str | Dimname) for dim in dims)
        if len(dims) == 2 and _place_of_dots(dims) is None and (is_by_name or self.ndim != 2):
            return self.swapaxes(*dims)
        return self.permute(_spread(dims))

    @property
    def T(self) -> Self:
        """The dimensions in reverse order."""
        return self._with(self._array.T, self._names.moved(range(self.ndim)[::-1]))

    @property
    def mT(self) -> Self:
        """The last two dimensions swapped."""
        return self.swapaxes(-2, -1)

    def select(self, dim: Dim, index: SupportsIndex) -> Self:
        """The slice at `index` along `dim`, without that dimension."""
        if isinstance(index, slice) or not is_single(index):
            raise TypeError("`select` takes one integer\nhelp: for more, write `x[{dim: index}]`")
        return self[{dim: index}]

    def isel(
        self, indexers: Mapping[Any, object] | None = None, /, **by_name: object
    ) -> NamedArray:
        """Indexes each of these dimensions on its own, as xarray's `isel` does.

        An indexer is an int, a slice, a mask or a list of positions. Positions that are a
        `NamedArray` bring their own dimensions, which pair up with those of the same name.
        """
        if indexers is not None and not is_mapping(indexers):
            raise TypeError("`isel` takes keywords or a mapping, as in `x.isel(time=0)`")
        if indexers is not None and by_name:
            raise ValueError("`isel` takes either keywords or a mapping, not both")
        return selected(self, by_name if indexers is None else indexers)

    def squeeze(self, axis: Dim | Iterable[Dim] | None = None) -> Self:
        """Without those of these dimensions, by default all, that have size 1."""
        axes = range(self.ndim) if axis is None else self._names.axes(listed(axis))
        ones = tuple(axis for axis in axes if self.shape[axis] == 1)
        return self._with(self._array.squeeze(ones), self._names.without(ones))

    def unsqueeze(self, axis: SupportsIndex) -> Self:
        """With an unnamed dimension of size 1 at this position."""
        return self._apply(np.expand_dims, self, axis)  # type: ignore[no-any-return]

    # Reshaping. Each gives a view wherever `ndarray.reshape` would.

    def flatten(self, *dims: Any, name: Name = None, order: str | None = None) -> Self:
        """With neighbouring dimensions merged into one, which is called `name`.

        Either list them, as in `flatten(["H", "W"], "pixels")`, or give the first and the last, as
        in `flatten("C", "W", "features")`. The last is by default the array's. With no dimensions
        this is `ndarray.flatten`, which copies.
        """
        if not dims:
            flat = self._array.flatten(order or "C")
            return self._with(flat, DimNames.unnamed(1).renamed([name]))
        if order is not None:
            raise TypeError("`flatten` takes an `order` only when it is given no dimensions")
        if len(dims) == 1 and isinstance(dims[0], str) and dims[0] in ("C", "F", "A", "K"):
            raise TypeError(
                f"in `flatten({dims[0]!r})`, {dims[0]!r} could be a dimension or an order\n"
                f"help: write `flatten({dims[0]!r}, -1)` or `flatten(order={dims[0]!r})`"
            )
        if is_single(dims[0]):
            first, last, *rest = (*dims, -1) if len(dims) == 1 else dims
            merged: Any = range(self._names.axis(first), self._names.axis(last) + 1)
        else:
            merged, rest = listed(dims[0]), list(dims[1:])
        if len(rest) + (name is not None) > 1:
            raise TypeError("`flatten` takes one name for the result, after the dimensions")
        start, stop = self._names.run(merged)
        return self._spliced(start, stop, rest or [name], [math.prod(self.shape[start:stop])])

    def unflatten(self, dim: Dim, parts: Any = (), /, **sizes: int) -> Self:
        """With `dim` split into parts, whose sizes multiply to its size. One size may be -1.

        The parts are pairs such as `[("H", 8), ("W", -1)]`, a mapping, keywords, or bare sizes.
        """
        axis = self._names.axis(dim)
        if is_single(parts) or isinstance(parts, str):
            raise TypeError('the parts of `unflatten` are pairs such as `[("H", 8), ("W", -1)]`')
        given = [*(parts.items() if is_mapping(parts) else parts), *sizes.items()]
        pairs: list[Any] = [(None, part) if is_single(part) else tuple(part) for part in given]
        if not pairs or any(len(pair) != 2 or isinstance(pair[1], str) for pair in pairs):
            raise TypeError("`unflatten` needs a name and a size for each of one or more parts")
        shape = _completed([size for _, size in pairs], self.shape[axis])
        return self._spliced(axis, axis + 1, [name for name, _ in pairs], shape)

    def _spliced(self, start: int, stop: int, names: list[Name], sizes: list[int]) -> Self:
        spliced = self._names.spliced(start, stop, names)
        shape = (*self.shape[:start], *sizes, *self.shape[stop:])
        return self._with(self._array.reshape(shape), spliced)

    # Other forms

    @staticmethod
    def from_xarray(array: Any) -> NamedArray:
        """The data and the `dims` of a `DataArray` or a `Variable`. Coordinates are left behind."""
        if not is_xarray(array):
            raise TypeError(f"expected a DataArray or a Variable, not {type(array).__name__}")
        return named(array.to_numpy(), array.dims)

    def to_xarray(self) -> Any:
        """A `DataArray` over the same memory. A wildcard becomes `dim_0`, `dim_1` and so on."""
        dims = [name or f"dim_{axis}" for axis, name in enumerate(self.names)]
        return importlib.import_module("xarray").DataArray(self.__array__(), dims=dims)

    @classmethod
    def _restore(cls, array: np.ndarray[Any, Any], names: tuple[str | None, ...]) -> Self:
        return cls(array, DimNames.unnamed(array.ndim).renamed(names))

    def __reduce__(self) -> _pickle.Reduced:
        return _pickle.reduce(NamedArray, "_restore", (self._array, self.names))

    def __copy__(self) -> Self:
        return self._with(self._array.copy("K"), self._names)

    def __repr__(self) -> str:
        elements, pairs = str(self._array), zip(self.names, self.shape, strict=True)
        dims = ", ".join(f"{name}={size}" if name else str(size) for name, size in pairs)
        return f"<NamedArray {self.dtype}[{dims}]>" + ("\n" if self.ndim else " ") + elements

    def __str__(self) -> str:
        return repr(self) if self.ndim else str(self._array)

    def __format__(self, spec: str) -> str:
        return format(self._array, spec) if spec else str(self)


def _completed(sizes: list[int], whole: int) -> list[int]:
    """`sizes` with a number in the place of any -1, such that they multiply to `whole`."""
    known = [size for size in sizes if size != -1]
    product, unknown = math.prod(known), len(sizes) - len(known)
    if all(size >= 0 for size in known):
        if unknown == 0 and product == whole:
            return sizes
        if unknown == 1 and product != 0 and whole % product == 0:
            return [whole // product if size == -1 else size for size in sizes]
    raise ShapeError(f"a dimension of size {whole} cannot be split into the sizes {sizes}")


def _plain(array: Any) -> np.ndarray[Any, Any] | Nameable:
    """`array` as an ndarray, over the same memory if it has any."""
    if type(array) is np.ndarray or isinstance(array, Nameable):
        return array
    if isinstance(array, np.ndarray) and hasattr(array, "mask"):
        raise TypeError("a NamedArray cannot hold a mask\nhelp: name `array.filled()` instead")
    is_only_dlpack = hasattr(array, "__dlpack__") and not hasattr(array, "__array__")
    return np.from_dlpack(array) if is_only_dlpack else np.asarray(array)


def named(array: object, names: Names) -> NamedArray:
    """Gives an array's dimensions names, with no copy.

    Args:
        array: Anything that `np.asarray` or `np.from_dlpack` takes. If its dimensions have names
            already, they must keep them.
        names: A string such as `"N C H W"`, or a sequence. `None` or `*` is a wildcard, and `...`
            stands for as many wildcards as are needed.

    Raises:
        ShapeError: The names are not one for each dimension, or one repeats.
    """
    if is_xarray(array):
        array = NamedArray.from_xarray(array)
    if isinstance(array, NamedArray):
        return array.refine_names(names)
    return named_as(_plain(array), array, names)


def named_as(plain: np.ndarray[Any, Any] | Nameable, source: object, names: Names) -> NamedArray:
    """`plain` under `names`. If it was made from a list of named arrays, their names must stay."""
    own = unified(DimNames.unnamed(plain.ndim), source)
    given = own if names is None else own.refined(listed(names))
    return with_names(NamedArray, plain, given)  # type: ignore[no-any-return]
