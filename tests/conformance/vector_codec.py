"""Between the JSON of the recorded vectors and anyshape's objects."""

import numbers
import re
import typing
from types import SimpleNamespace

import numpy as np
from anyshape import (
    Device,
    Dimname,
    LongVaryingShape,
    ShapeSymbol,
    Stride,
    StrideVaryingShape,
    SymbolicShape,
    SymInt,
    TensorType,
    TypeKind,
)

PYTHON_TYPES = {
    "Any": typing.Any,
    "int": int,
    "float": float,
    "bool": bool,
    "number": numbers.Number,
    "str": str,
    "None": type(None),
    "Tensor": TensorType.get(),
}


def each(convert, items):
    return None if items is None else [convert(item) for item in items]


def stride(parts):
    return None if parts is None else Stride(*parts)


def varying(of, entries):
    return LongVaryingShape(entries) if of == "int" else StrideVaryingShape(each(stride, entries))


def tensor(spec):
    """A NumPy view with these strides, or its attributes if it has to require gradients."""
    if spec == "undefined":
        return None
    sizes, strides = spec["sizes"], spec["strides"]
    reach = sum(max(size - 1, 0) * step for size, step in zip(sizes, strides, strict=True))
    buffer = np.empty(1 + reach, spec["dtype"])
    view = np.lib.stride_tricks.as_strided(buffer, sizes, [s * buffer.itemsize for s in strides])
    if not spec["requires_grad"]:
        return view
    return SimpleNamespace(
        dtype=view.dtype, shape=view.shape, strides=view.strides, requires_grad=True
    )


class Codec:
    """Translates the values of one case, and keeps the labels of its symbols."""

    def __init__(self, args_text):
        labels = dict.fromkeys(re.findall(r'"(s\d+)"', args_text))
        self.symbols = {label: ShapeSymbol.new_symbol() for label in labels}

    def dim(self, dim):
        return self.symbols[dim] if isinstance(dim, str) else ShapeSymbol.from_static_size(dim)

    def sym_int(self, dim):
        return None if dim is None else self.dim(dim).value()

    def shape(self, dims):
        return SymbolicShape(each(self.dim, dims))

    def type(self, spec):
        match spec:
            case str():
                return PYTHON_TYPES[spec]
            case {"optional": inner}:
                return typing.Optional[self.type(inner)]  # noqa: UP045
            case {"list": inner}:
                return list[self.type(inner)]
            case {"tuple": members}:
                return tuple[*map(self.type, members)]
            case {"inferred": True}:
                return TensorType.get_inferred()
        return self.symbolic_type(spec)

    def symbolic_type(self, spec):
        return TensorType.create_from_symbolic(
            spec["dtype"],
            spec["device"],
            self.shape(spec["sizes"]),
            varying("stride", spec["stride_properties"]),
            spec["requires_grad"],
            undefined=spec["undefined"],
        )

    def label(self, symbol):
        for label, known in self.symbols.items():
            if known == symbol:
                return label
        label = f"s{len(self.symbols)}"
        self.symbols[label] = symbol
        return label

    def encode(self, value):
        match value:
            case TypeKind() | Device() | np.dtype():
                return str(value)
            case str():
                labels = {str(symbol): f"SS({label})" for label, symbol in self.symbols.items()}
                return re.sub(r"SS\(-\d+\)", lambda found: labels[found[0]], value)
            case None | bool() | int():
                return value
            case list():
                return each(self.encode, value)
            case dict():
                return {key: self.encode(item) for key, item in value.items()}
            case SymInt():
                return self.encode(ShapeSymbol(value))
            case ShapeSymbol():
                return value.static_size() if value.is_static() else self.label(value)
            case SymbolicShape() | LongVaryingShape() | StrideVaryingShape():
                return self.encode(value.sizes())
            case Stride():
                return [value.stride_index, value.contiguous, value.stride]
            case Dimname():
                return value.name()
            case TensorType():
                fields = {
                    "dtype": value.scalar_type(),
                    "device": value.device(),
                    "sizes": value.symbolic_sizes(),
                    "stride_properties": value.stride_properties(),
                    "requires_grad": value.requires_grad(),
                    "undefined": value.undefined(),
                    "inferred": value.is_inferred_type(),
                }
                return self.encode(fields)
        raise NotImplementedError(f"no encoding for {value!r}")
