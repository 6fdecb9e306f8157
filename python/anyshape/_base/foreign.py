"""The headers of arrays that are not NumPy's, read without importing the libraries that made them.

Attributes come first where they include the strides, because DLPack cannot export a tensor that
requires gradients or has no data. DLPack comes next. Last, a shape and a dtype alone will do.
"""

import contextlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from anyshape._core import Device, read_dlpack

_DLPACK_DEVICES = {
    1: "cpu",
    2: "cuda",
    3: "cpu",  # pinned by CUDA
    4: "opencl",
    7: "vulkan",
    8: "mps",
    9: "vpi",
    10: "hip",
    11: "cpu",  # pinned by ROCm
    13: "cuda",  # managed
    14: "xpu",
    15: "webgpu",
    16: "hexagon",
    17: "maia",
}

# What libraries raise when an array has no strides, no single device, or cannot be exported.
_UNAVAILABLE = (AttributeError, BufferError, RuntimeError, TypeError, ValueError)


class Description(NamedTuple):
    """An array's header. A dtype or a device that we have no name for becomes unknown."""

    dtype: str | None
    sizes: Iterable[int]
    strides: Iterable[int] | None
    unit: int  # how much of a stride makes one element
    device: str | None
    requires_grad: bool


def describe(array: Any) -> Description:
    """Read the header of `array`, and none of its elements."""
    requires_grad = bool(getattr(array, "requires_grad", False))
    has_attributes = hasattr(array, "shape") and hasattr(array, "dtype")
    if isinstance(array, type):
        raise TypeError(f"expected an array, not the class {array.__name__}")
    strides, unit = _strides(array) if has_attributes else (None, 1)
    if strides is None and hasattr(array, "__dlpack__"):
        with contextlib.suppress(*(_UNAVAILABLE if has_attributes else ())):
            dtype, sizes, steps, device = read_dlpack(_export(array))
            return Description(dtype, sizes, steps, 1, _dlpack_device(*device), requires_grad)
    if has_attributes:
        dtype = _dtype_name(array.dtype)
        return Description(dtype, array.shape, strides, unit, _device(array), requires_grad)
    if hasattr(array, "__array_interface__") or isinstance(array, memoryview):
        return describe(np.asarray(array))
    raise TypeError(
        f"expected an array (with shape and dtype, or __dlpack__), not {type(array).__name__}"
    )


def _export(array: Any) -> object:
    try:
        return array.__dlpack__(max_version=(1, 0), copy=False)
    except TypeError:  # An exporter from before DLPack 1.0 takes no such keywords.
        return array.__dlpack__()


def _strides(array: Any) -> tuple[Iterable[int] | None, int]:
    with contextlib.suppress(*_UNAVAILABLE):
        if callable(getattr(array, "stride", None)):
            dense = str(getattr(array, "layout", "strided")).endswith("strided")
            return (array.stride() if dense else None), 1
        return array.strides, np.dtype(array.dtype).itemsize
    return None, 1


def _dtype_name(dtype: Any) -> str:
    try:
        return str(np.dtype(dtype).name)
    except (TypeError, ValueError):
        return str(getattr(dtype, "name", dtype)).rpartition(".")[2]


def _device(array: Any) -> str | None:
    device = None
    with contextlib.suppress(*_UNAVAILABLE):
        device = array.device
        parsed = Device(str(device))
        return _device_name(parsed.type(), parsed.index())
    with contextlib.suppress(*_UNAVAILABLE):
        return _dlpack_device(*array.__dlpack_device__())
    if device is None:
        return "cpu"
    platform = getattr(device, "platform", None)
    return _device_name("cuda" if platform == "gpu" else platform, getattr(device, "id", None))


def _dlpack_device(code: int, index: int) -> str | None:
    return _device_name(_DLPACK_DEVICES.get(code), index)


def _device_name(kind: str | None, index: int | None) -> str | None:
    return kind if kind in (None, "cpu") or index is None else f"{kind}:{index}"
