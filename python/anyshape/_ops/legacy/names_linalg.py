"""The rules of functions on stacks of matrices."""

from __future__ import annotations

from anyshape._base.names.calls import Call, Outcome
from anyshape._core import DimNames
from anyshape._ops.legacy.tables import rule_of
from anyshape._ops.rules.names import flipped_names, matrix_names


def _part(call: Call, *last: int | None) -> DimNames:
    """The stack's names, and then the rows' for a 0, the columns' for a 1 and none for `None`."""
    names = matrix_names(call)
    stack = len(names) - 2
    return names.moved([*range(stack), *(None if side is None else stack + side for side in last)])


@rule_of("linalg.solve")
def _solve(call: Call) -> DimNames:
    return flipped_names(call).matmul(call.names(1))


@rule_of("linalg.det linalg.slogdet linalg.trace linalg.cond linalg.matrix_norm linalg.matrix_rank")
def _number_each(call: Call) -> DimNames:
    return _part(call, 0, 1) if call["keepdims"] else _part(call)


@rule_of("linalg.eigvals linalg.eigvalsh linalg.svdvals linalg.diagonal")
def _vector_each(call: Call) -> DimNames:
    return _part(call, None)


@rule_of("linalg.cholesky")
def _cholesky(call: Call) -> DimNames:
    return _part(call, None, 1) if call["upper"] else _part(call, 0, None)


@rule_of("linalg.eig linalg.eigh")
def _eig(call: Call) -> Outcome:
    return [_part(call, None), _part(call, 0, None)]


@rule_of("linalg.svd")
def _svd(call: Call) -> Outcome:
    values = _part(call, None)
    return [_part(call, 0, None), values, _part(call, None, 1)] if call["compute_uv"] else values


@rule_of("linalg.qr")
def _qr(call: Call) -> Outcome:
    if call["mode"] not in ("reduced", "complete", "r"):
        call.refuse(f"in the mode {call['mode']!r}")
    triangle = _part(call, None, 1)
    return triangle if call["mode"] == "r" else [_part(call, 0, None), triangle]


rule_of("matrix_transpose linalg.matrix_transpose linalg.inv linalg.pinv")(flipped_names)
