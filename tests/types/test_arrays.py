"""The types of real arrays: NumPy's at any layout, and other libraries' by protocol."""

import subprocess
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from anyshape import LongVaryingShape, Stride, SymbolicShape, TensorType
from numpy.lib.stride_tricks import as_strided

BASE = np.arange(24.0).reshape(2, 3, 4)
NUMERIC = "?bBhHiIlLqQefdFD"


@pytest.mark.parametrize(
    "array",
    [
        BASE,
        BASE.T,
        BASE[::-1, :, ::-2],
        BASE[:0],
        np.broadcast_to(BASE[0, 0], (5, 4)),
        BASE.astype(">f4"),
        np.zeros((1,) * 64),
        np.array(1),
        np.ma.masked_array(BASE),
        np.float32(1),
        *(np.zeros(2, code) for code in NUMERIC),
    ],
)
def test_the_type_says_what_numpy_says(array):
    t = TensorType.create(array)
    assert t.scalar_type() == array.dtype.newbyteorder("=")
    assert tuple(t.sizes()) == array.shape
    assert tuple(stride * array.itemsize for stride in t.strides()) == array.strides
    assert (t.device(), t.requires_grad(), t.undefined()) == ("cpu", False, False)
    assert t.match_tensor(array)


def test_a_memory_map_is_described(tmp_path):
    BASE.tofile(tmp_path / "data")
    mapped = np.memmap(tmp_path / "data", BASE.dtype, "r", shape=BASE.shape)
    assert TensorType.create(mapped) == TensorType.create(BASE)


def test_no_element_is_read():
    far_beyond_its_buffer = as_strided(np.zeros(1), (2**28, 2**28), (2**31, 8))
    assert TensorType.create(far_beyond_its_buffer).numel() == 2**56


def test_a_backward_dimension_keeps_its_place_but_is_not_contiguous():
    properties = TensorType.create(BASE[0, ::-1]).stride_properties()
    assert list(properties) == [Stride(1, True, 1), Stride(0, False, -4)]


def test_a_fractional_stride_is_unknown():
    field = np.zeros(3, [("x", "f4", 2), ("flag", "u1")])["x"]
    t = TensorType.create(field)
    assert list(t.strides()) == [None, 1]
    assert t.match_tensor(field)
    assert not TensorType.create(field.copy()).match_tensor(field)


@pytest.mark.parametrize("dtype", [object, "U3", "M8[s]", "V0", "f4,i2", "T"])
def test_other_dtypes_are_unknown(dtype):
    array = np.zeros(3, dtype)
    t = TensorType.create(array)
    assert (t.scalar_type(), list(t.sizes())) == (None, [3])
    assert t.match_tensor(array)
    assert not TensorType.parse("float64[3]").match_tensor(array)


@pytest.mark.parametrize("dtype", ["float32", "f4", "<f4", "single", np.float32, np.dtype(">f4")])
def test_dtypes_are_accepted_as_numpy_accepts_them(dtype):
    assert TensorType.get().with_scalar_type(dtype).scalar_type() == np.dtype("float32")


def test_bfloat16_is_described_without_being_installed():
    code = "import sys; sys.modules['ml_dtypes'] = None; from anyshape import TensorType\n"
    code += "print(repr(TensorType.get().with_scalar_type('bfloat16').scalar_type()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "'bfloat16'"


def test_sizes_and_strides_come_from_and_go_to_integer_arrays():
    t = TensorType.get().with_sizes_strides(np.array([2, 3], "u1"), np.array([1, 2], "i4"))
    np.testing.assert_array_equal(np.asarray(t.strides()), np.array([1, 2]), strict=True)
    np.testing.assert_array_equal(np.array(t.symbolic_sizes(), "i2"), np.int16([2, 3]), strict=True)
    assert np.zeros(t.symbolic_sizes()).shape == (2, 3)
    for incomplete in SymbolicShape(["n"]), LongVaryingShape([None]), LongVaryingShape():
        with pytest.raises(ValueError, match="known number"):
            np.asarray(incomplete)


class Exporter:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("exporter", [Exporter, OldExporter])
@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T[::-1], lambda a: a[0, 0, 0, ...]])
@pytest.mark.parametrize("dtype", NUMERIC)
def test_dlpack_gives_the_same_type_and_keeps_no_reference(exporter, view, dtype):
    array = view(BASE.astype(dtype))
    expected, alive = TensorType.create(array), weakref.ref(array)
    found = TensorType.create(exporter(array))
    del array
    assert (found, alive()) == (expected, None)


def test_a_tensor_like_pytorchs_is_read_by_its_attributes():
    tensor = SimpleNamespace(
        shape=(2, 3),
        stride=lambda: (1, 2),
        dtype="torch.bfloat16",
        device="cuda:1",
        requires_grad=True,
    )
    t = TensorType.create(tensor)
    assert str(t) == "bfloat16[2, 3]{device=cuda:1, strides=[1, 2], requires_grad=True}"
    assert t.match_tensor(tensor)
    assert not t.match_tensor(tensor, grad_enabled=False)


@pytest.mark.parametrize(
    ("attributes", "device"),
    [
        ({}, "cpu"),
        ({"device": "cpu:0"}, "cpu"),
        ({"device": SimpleNamespace(platform="gpu", id=1)}, "cuda:1"),
        ({"device": object(), "__dlpack_device__": lambda: (2, 3)}, "cuda:3"),
        ({"device": "abacus"}, None),
    ],
)
def test_a_shape_and_a_dtype_are_enough(attributes, device):
    t = TensorType.create(SimpleNamespace(shape=(2, 3), dtype=np.dtype("i2"), **attributes))
    assert t == TensorType.create_from_sizes_strides("i2", device, [2, 3], None, False)


def test_buffers_are_arrays_too():
    assert TensorType.create(memoryview(BASE.T)) == TensorType.create(BASE.T)
    exposed = SimpleNamespace(__array_interface__=BASE.__array_interface__)
    assert TensorType.create(exposed) == TensorType.create(BASE)
