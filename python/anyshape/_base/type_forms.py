"""The helpers of `TensorType` that Rust calls: two enums, and comparisons with `typing`'s forms."""

import enum
import numbers
import types
import typing
from typing import NoReturn

from anyshape._core import TensorType

NUMBERS = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
"""Python's numbers, with the dtypes that they count as where an array of rank 0 is allowed."""


class TypeKind(enum.StrEnum):
    """What `TensorType.kind()` returns. PyTorch's other kinds are Python's own types here."""

    __module__ = "anyshape"

    TensorType = "TensorType"


class MemoryFormat(enum.StrEnum):
    """A dense arrangement of a tensor's elements. Its name will do wherever one is expected."""

    __module__ = "anyshape"

    contiguous = "contiguous"
    """Row-major: the last dimension is innermost."""

    channels_last = "channels_last"
    """For rank 4: `NCHW` stored as `NHWC`."""

    channels_last_3d = "channels_last_3d"
    """For rank 5: `NCDHW` stored as `NDHWC`."""


def number_dtype(number_type: object) -> str | None:
    """Return the dtype of a tensor that holds a number of this type, if there is just one."""
    if isinstance(number_type, type) and number_type in (*NUMBERS, numbers.Number):
        return NUMBERS.get(number_type)
    raise TypeError(f"expected bool, int, float, complex or numbers.Number, not {number_type!r}")


def is_subtype_of_form(tensor_type: TensorType, form: object) -> tuple[bool, str]:
    """Return whether a tensor type is a subtype of `form`, and why not."""
    origin, members = typing.get_origin(form), typing.get_args(form)
    if form is typing.Any or form is object:
        return True, ""
    if form is TensorType:
        return tensor_type.is_subtype_of_ext(TensorType.get())
    if origin is typing.Annotated:
        return tensor_type.is_subtype_of_ext(members[0])
    if origin is typing.Union or origin is types.UnionType:
        verdicts, reasons = zip(*map(tensor_type.is_subtype_of_ext, members), strict=True)
        return (True, "") if any(verdicts) else (False, "; ".join(reasons))
    if form is None or isinstance(form, type) or origin is not None:
        name = form.__name__ if isinstance(form, type) else form
        return False, f"kind is Tensor, but must be {name}"
    raise TypeError(f"expected a TensorType, a class or a typing form, not {type(form).__name__}")


class ReadOnlyList(list[object]):
    """A copy of an attribute. Changing it would change nothing else, so that is refused."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("this list is a copy: assign a whole new list to the attribute instead")

    __setitem__ = __delitem__ = append = extend = insert = _refuse
    pop = remove = clear = reverse = sort = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return list, (list(self),)
