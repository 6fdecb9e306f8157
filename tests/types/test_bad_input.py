"""Bad input raises the fitting exception, which says what is wrong."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from anyshape import (
    Device,
    Dimname,
    LongVaryingShape,
    NamedTensorMeta,
    ShapeSymbol,
    Stride,
    StrideVaryingShape,
    SymbolicShape,
    SymInt,
    TensorType,
    TraceState,
)

ANY, N = TensorType.get(), SymInt("n")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ShapeSymbol(-1), ValueError, "negative, but got -1"),
        (lambda: ShapeSymbol("-n - 1"), ValueError, "negative"),
        (lambda: ShapeSymbol(2**63), ValueError, "64 bits"),
        (lambda: ShapeSymbol(True), TypeError, "not bool"),
        (lambda: ShapeSymbol("n").static_size(), ValueError, "not static"),
        (lambda: SymbolicShape([1.0]), TypeError, "not float"),
        (lambda: SymbolicShape(3), TypeError, "sequence, not int"),
        (lambda: SymbolicShape("nm"), TypeError, "sequence, not str"),
        (lambda: SymbolicShape({2, 3}), TypeError, "sequence, not set"),
        (lambda: SymbolicShape(itertools.count()), ValueError, "at most 64"),
        (lambda: SymbolicShape.from_sizes(np.ones(2)), TypeError, "not float64"),
        (lambda: SymbolicShape.from_sizes(np.ones((2, 2), int)), TypeError, "not ndarray"),
        (lambda: SymbolicShape.from_rank(10**9), ValueError, "limit of 64"),
        (lambda: SymbolicShape.from_rank(-1), ValueError, "negative"),
        (lambda: SymbolicShape([2])[1], IndexError, "index 1 is out of range for rank 1"),
        (lambda: SymbolicShape([2]).at(-2), IndexError, "out of range"),
        (lambda: SymbolicShape([2])[10**30], IndexError, "out of range"),
        (lambda: SymbolicShape()[0], ValueError, "rank is unknown"),
        (lambda: len(LongVaryingShape()), ValueError, "rank is unknown"),
        (lambda: LongVaryingShape.from_rank(10**9), ValueError, "limit of 64"),
        (lambda: StrideVaryingShape([1]), TypeError, "Stride, not int"),
        (lambda: Stride(-1), ValueError, "negative"),
        (lambda: Device("gpu"), ValueError, "not a device"),
        (lambda: Device("cuda:-1"), ValueError, "not a device"),
        (lambda: Device("cuda:0", 1), ValueError, "already has an index"),
        (lambda: Device(0), TypeError, "not int"),
        (lambda: Dimname("a b"), ValueError, "not a valid name"),
        (lambda: Dimname("\ud800"), ValueError, "not a valid name"),
        (lambda: NamedTensorMeta(["N", "N"]), ValueError, "'N' is given twice"),
        (lambda: NamedTensorMeta("NC"), TypeError, "sequence, not str"),
        (lambda: NamedTensorMeta(["N"])[1], IndexError, "out of range"),
        (lambda: ANY.with_dim(10**9), ValueError, "limit of 64"),
        (lambda: ANY.with_sizes([2**40] * 3), OverflowError, "overflow"),
        (lambda: ANY.with_scalar_type(object), TypeError, "object is not supported"),
        (lambda: ANY.with_scalar_type("floaty"), TypeError, "floaty"),
        (lambda: ANY.with_requires_grad("yes"), TypeError, "bool"),
        (lambda: ANY.contiguous(), ValueError, "static"),
        (lambda: ANY.merge(None), TypeError, "TensorType"),
        (lambda: ANY.is_subtype_of(3), TypeError, "not int"),
        (lambda: ANY.match_tensor([1.0]), TypeError, "not list"),
        (lambda: ANY.contained_type(0), IndexError, "contains no types"),
        (lambda: ANY.with_contained([ANY]), ValueError, "at most 0"),
        (lambda: TensorType.create(None), TypeError, "expected an array"),
        (lambda: TensorType.create(np.ndarray), TypeError, "class ndarray"),
        (lambda: TensorType.create(SimpleNamespace(shape=[-1], dtype="f")), ValueError, "negative"),
        (lambda: TensorType.create(SimpleNamespace(shape=[None], dtype="f")), TypeError, "a size"),
        (lambda: TensorType.from_number_type(str), TypeError, "expected bool, int"),
        (lambda: ANY.contiguous_strides_of([1], memory_format="f"), ValueError, "not one of"),
        (lambda: TraceState([], 10**9), ValueError, "at most"),
        (lambda: TraceState([-1], 0), ValueError, "negative"),
        (lambda: TraceState([], 0).next_sym_size(), IndexError, "no size is left"),
        (lambda: TraceState([1], 0).debug_asserts(), ValueError, "read 0 sizes"),
        (lambda: TraceState([1], 0).sym_sizes.append(2), TypeError, "whole new list"),
        (lambda: SymInt(2**63), OverflowError, "large"),
        (lambda: N * 2**62 * 2, OverflowError, "overflow"),
        (lambda: N // 0, ZeroDivisionError, "by zero"),
        (lambda: N + 0.5, TypeError, "unsupported operand"),
        (lambda: N < 3, TypeError, "not supported"),
        (lambda: bool(N), TypeError, "not a constant"),
        (lambda: N.evaluate({}), ValueError, "`n` has no value"),
        (lambda: N.evaluate({"n": -1}), ValueError, "negative"),
        (lambda: N.substitute({"2*n": 4}), ValueError, "not a symbol"),
        (lambda: N.prove("=", 1), ValueError, "not one of"),
        (lambda: N.bounds(assuming=["n > 3", "n < 2"]), ValueError, "contradict"),
        (lambda: N.bounds(assuming=3), TypeError, "sequence, not int"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a dtype such as float32 at position 0"),
        ("float[3]", "expected a dtype"),
        ("float32", r"expected `\[` at position 7"),
        ("float32[n m]", "expected `,` or `]` at position 10"),
        ("float32[é, n/2]", "position 12"),
        ("float32[2n]", "position 9"),
        ("float32[3]]", "expected the end"),
        ("float32[n+]", "expected a size"),
        ("float32[3, -1]", "negative, but got -1 at position 11"),
        ("float32[n//0]", "by zero"),
        ("float32[min(n)]", "two operands"),
        (f"float32[{2**63}]", "out of range"),
        (f"float32[?{2**63}]", "no symbol has this number"),
        ("float32[n]{strides=[1]}", "static"),
        ("float32[2]{strides=[1, 1]}", "number of strides is 2"),
        ("float32[2]{device=cpu, device=cpu}", "already given"),
        ("float32[2]{colour=red}", "expected an option"),
        ("float32[2]{inferred=True}", "can be inferred"),
        pytest.param("float32[" + "1," * 10**6 + "]", "at most 64", id="rank"),
        pytest.param("float32[" + "(" * 10**6, "nested too deeply", id="brackets"),
        pytest.param("float32[" + "-" * 10**6, "nested too deeply", id="signs"),
        pytest.param("float32[n" + "//m" * 10**6, "too complex", id="divisions"),
        pytest.param("float32[1" + "*(a+b+c+d)" * 99 + "]", "too complex", id="powers"),
    ],
)
def test_malformed_text(text, message):
    with pytest.raises(ValueError, match=message) as caught:
        TensorType.parse(text)
    assert len(str(caught.value)) < 300
