"""The exceptions of anyshape."""

from inspect import BoundArguments


class TraceError(Exception):
    """A function could not be traced, and there is no running it as plain Python instead."""

    __module__ = "anyshape"


class ShapeError(ValueError):
    """Shapes, or the names of dimensions, do not fit together."""

    __module__ = "anyshape"
    counterexample: BoundArguments | None = None
    """From `verify`: arguments with which the function fails."""


class ContractError(ShapeError, TypeError):
    """An argument or a result breaks its annotation."""

    __module__ = "anyshape"
