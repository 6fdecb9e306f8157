"""Each recorded op as a call of the public API.

Most ops are the method whose name is their snake_case, given the case's arguments in order.
`SPECIAL` lists the rest.
"""

import contextlib
import io
import operator
import re

import anyshape
import numpy as np
from anyshape import Dimname, GraphExecutorState, NamedTensorMeta, TensorType, TraceState
from vector_codec import each, stride, tensor, varying

CLEAN_ERRORS = (ValueError, IndexError, TypeError)


def decode(codec, owner, method, args):
    """Return the class that has the op, and its arguments as objects."""
    args = dict(args)
    of = args.pop("of", None)
    if of is not None:
        owner = {"int": "LongVaryingShape", "stride": "StrideVaryingShape"}[of]
    receiver = {
        "ShapeSymbol": codec.dim,
        "SymbolicShape": codec.shape,
        "Stride": stride,
        "TensorType": codec.type,
        "Dimname": (lambda names: each(Dimname, names)) if "_right" in method else Dimname,
    }.get(owner, lambda entries: varying(of, entries))
    decoders = {
        "self": receiver,
        "other": receiver,
        "type": codec.type,
        "tensor": tensor,
        "stride_properties": lambda entries: varying("stride", entries),
        "memory_format": anyshape.MemoryFormat,
        "sym_sizes": lambda sizes: each(codec.sym_int, sizes),
        "steps": lambda steps: [decode_step(codec, *step) for step in steps],
        "names": NamedTensorMeta,
    }
    if method == "from_symbols":
        decoders["dims"] = lambda dims: each(codec.dim, dims)
    if method in ("create_from_symbolic", "withSymbolicShapes"):
        decoders["sizes"] = codec.shape
    decoded = {key: decoders[key](arg) if key in decoders else arg for key, arg in args.items()}
    return getattr(anyshape, owner), decoded


def decode_step(codec, name, *args):
    return (name, each(codec.sym_int, args[0])) if name == "set_sym_sizes" else (name, *args)


def dump(shape):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        shape.dump()
    return output.getvalue()


def base_methods(t):
    return {
        "kind": t.kind(),
        "annotation_str": t.annotation_str(),
        "containedTypeSize": t.contained_type_size(),
        "hasFreeVariables": t.has_free_variables(),
        "is_module": t.is_module(),
        "isUnionType": t.is_union_type(),
    }


def unify(name, other):
    unified = name.unify(other)
    return None if unified is None else {"name": unified}


def renamed(meta, names):
    meta.set_names(names)
    return meta


def assigned(meta, names):
    """The raw field is all that a `NamedTensorMeta` holds, so assigning it makes a new one."""
    return type(meta)(names)


def read_assigned(meta, names):
    meta = assigned(meta, names)
    return {"names": meta.names(), "slow_dim": meta.slow_dim()}


def clone(meta, names):
    copy = meta.clone()
    return {"original": renamed(meta, names).names(), "clone": copy.names()}


def run_trace(sym_sizes, num_outputs, steps):
    """Outputs are arrays that hold their labels."""
    state = TraceState(sym_sizes, num_outputs)

    def output(label):
        return None if label is None else np.array(label)

    actions = {
        "next_sym_size": state.next_sym_size,
        "debug_asserts": state.debug_asserts,
        "sym_sizes": lambda: state.sym_sizes,
        "sym_sizes_index": lambda: state.sym_sizes_index,
        "outputs": lambda: [None if array is None else array.item() for array in state.outputs],
        "set_sym_sizes": lambda sizes: setattr(state, "sym_sizes", sizes),
        "set_sym_sizes_index": lambda index: setattr(state, "sym_sizes_index", index),
        "set_outputs": lambda labels: setattr(state, "outputs", each(output, labels)),
        "set_output": lambda slot, label: operator.setitem(state.outputs, slot, output(label)),
    }

    def attempt(name, *args):
        try:
            return actions[name](*args)
        except CLEAN_ERRORS:
            return {"raises": True}

    return [attempt(*step) for step in steps]


def new_executor_state():
    state = GraphExecutorState()
    return {
        "graph": state.graph is not None,
        "fallback": state.fallback is not None,
        "execution_plans": list(state.execution_plans),
    }


# Keyed by the whole op, or by its method where every class treats that alike.
SPECIAL = {
    "equals": operator.eq,
    "notEquals": operator.ne,
    "print": str,
    "SymbolicShape.get": operator.getitem,
    "SymbolicShape.dump": dump,
    "VaryingShape.get": operator.getitem,
    "ShapeSymbol.newSymbol": lambda n: [anyshape.ShapeSymbol.new_symbol() for _ in range(n)],
    "Stride.merge": lambda a, b: (anyshape.Stride() if a is None else a).merge(b),
    "TensorType.create_from_tensor": TensorType.create,
    "TensorType.requires_grad": TensorType.may_require_grad,
    "TensorType.print": TensorType.torch_str,
    "TensorType.print_symbolic": lambda t: t.torch_str(symbols=True),
    "TensorType.base_methods": base_methods,
    "TensorType.isSubtypeOfExt": lambda t, other: {"result": t.is_subtype_of_ext(other)[0]},
    "Dimname.unify": unify,
    "NamedTensorMeta.new": NamedTensorMeta.names,
    "NamedTensorMeta.set_names": lambda meta, names: renamed(meta, names).names(),
    "NamedTensorMeta.names_": read_assigned,
    "NamedTensorMeta.check_invariants": lambda *args: assigned(*args).check_invariants(),
    "NamedTensorMeta.clone": clone,
    "TraceState.run": run_trace,
    "GraphExecutorState.new": new_executor_state,
}

KEYWORD_ONLY = ("undefined", "tensor_contiguity", "merge_sizes", "grad_enabled", "memory_format")


def call(codec, op, args):
    owner, method = op.split(".")
    cls, args = decode(codec, owner, method, args)
    snake_case = re.sub(r"(?<=.)(?=[A-Z])", "_", method).lower()
    function = SPECIAL.get(op) or SPECIAL.get(method) or getattr(cls, snake_case)
    options = {key: args.pop(key) for key in KEYWORD_ONLY if key in args}
    return function(*args.values(), **options)
