"""Each recorded operation on named tensors as a function of the arrays that it takes."""

import math
import operator

import numpy as np
from anyshape import named

UNARY = {"abs": abs, "neg": operator.neg, "exp": np.exp}
BINARY = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
REDUCTIONS = {"sum": np.sum, "mean": np.mean}


def plain(shape):
    return np.linspace(1, 2, math.prod(shape)).reshape(shape)


def operands(op, args):
    """Return the arrays of a case."""
    if op == "create":
        return [plain(args["shape"])]
    tensors = args.get("tensors") or [args[key] for key in ("self", "other") if key in args]
    return [named(plain(tensor["shape"]), tensor["names"]) for tensor in tensors]


def subscript(item):
    return slice(*item) if isinstance(item, list) else ... if item == "..." else item


def function(op, args):
    """Return what the case does to its arrays."""
    key = tuple(map(subscript, args["index"])) if op == "index" else None
    return {
        "create": lambda x: named(x, args["names"]),
        "unary": lambda x: UNARY[args["fn"]](x),
        "binary": lambda x, y: BINARY[args["fn"]](x, y),
        "reduce": lambda x: REDUCTIONS[args["fn"]](x, args["dims"], keepdims=args["keepdim"]),
        "transpose": lambda x: x.swapaxes(args["dim0"], args["dim1"]),
        "permute": lambda x: x.permute(args["dims"]),
        "matmul": lambda x, y: x @ y,
        "cat": lambda *tensors: np.concatenate(tensors, axis=args["dim"]),
        "select": lambda x: x.select(args["dim"], args["index"]),
        "index": lambda x: x[key],
        "squeeze": lambda x: x.squeeze(args["dim"]),
        "refine_names": lambda x: x.refine_names(args["names"]),
        "rename": lambda x: x.rename(args["names"]),
        "rename_map": lambda x: x.rename(**args["map"]),
        "align_to": lambda x: x.align_to(args["names"]),
        "align_as": lambda x, y: x.align_as(y),
        "flatten": lambda x: x.flatten(args["dims"], args["out"]),
        "flatten_range": lambda x: x.flatten(args["start"], args["end"], args["out"]),
        "unflatten": lambda x: x.unflatten(args["dim"], args["parts"]),
    }[op]
