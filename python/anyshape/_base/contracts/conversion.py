"""The `TensorType` of an annotation, for `TensorType.from_annotation`."""

from __future__ import annotations

import functools

import numpy as np

from anyshape._base.contracts.errors import annotation_text
from anyshape._base.contracts.expectations import Expectation
from anyshape._base.contracts.reading import Namespace, expectation_of
from anyshape._base.type_forms import NUMBERS
from anyshape._core import TensorType, WithNames

_ON_THE_CPU = (np.ndarray, np.generic, WithNames)


def _merged(a: TensorType, b: TensorType) -> TensorType:
    # A merge of sizes would forget even the names that both have.
    return a.merge(b, merge_sizes=a.symbolic_sizes() != b.symbolic_sizes())


def _of(expectation: Expectation) -> TensorType:
    if expectation.pattern:
        is_on_cpu = all(issubclass(each, _ON_THE_CPU) for each in expectation.classes)
        return expectation.pattern.tensor_type().with_device("cpu" if is_on_cpu else None)
    if expectation.form == "union":
        members = [each for each in expectation.parts if each.annotation is not type(None)]
        merged = functools.reduce(_merged, map(_of, members))
        return merged.with_possibly_undefined() if len(members) < len(expectation.parts) else merged
    if number := next((each for each in NUMBERS if each is expectation.annotation), None):
        return TensorType.from_number_type(number)
    raise TypeError(
        'expected an annotation such as `Float32[np.ndarray, "n 3"]`, or a union of those,'
        f" not `{annotation_text(expectation.annotation)}`"
    )


def tensor_type_of(annotation: object) -> TensorType:
    if isinstance(annotation, str):
        raise TypeError(
            "expected an annotation, not a str\nhelp: `TensorType.parse` reads a type,"
            " and `typing.get_type_hints` evaluates quoted annotations"
        )
    return _of(expectation_of(annotation, Namespace({}, {})))
