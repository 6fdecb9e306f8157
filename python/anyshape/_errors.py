"""The exceptions of anyshape."""


class TraceError(Exception):
    """A function could not be traced, and there is no running it as plain Python instead."""

    __module__ = "anyshape"


class ShapeError(ValueError):
    """Shapes, or the names of dimensions, do not fit together."""

    __module__ = "anyshape"


class ContractError(ShapeError, TypeError):
    """An argument or a result breaks its annotation."""

    __module__ = "anyshape"
