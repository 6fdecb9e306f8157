//! `Stride`, and the two kinds of `VaryingShape`.

use anyshape_types::{Partial, Stride, VaryingShape};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PySlice};

use super::{OrRaise, convert, pickle};
use crate::Object;

/// What is known of one dimension's stride.
#[pyclass(frozen, eq, hash, module = "anyshape", name = "Stride")]
#[derive(PartialEq, Hash)]
pub struct PyStride(Stride);

impl PyStride {
    fn read(object: &Object<'_>) -> PyResult<Stride> {
        let stride = object.cast::<Self>();
        Ok(stride
            .map_err(|_| convert::wrong_type(object, "a stride property", "a Stride"))?
            .get()
            .0)
    }

    fn parts(&self) -> (Option<usize>, Option<bool>, Option<i64>) {
        (self.0.stride_index, self.0.contiguous, self.0.stride)
    }
}

#[pymethods]
impl PyStride {
    #[new]
    #[pyo3(signature = (stride_index = None, contiguous = None, stride = None))]
    fn new(
        stride_index: Option<&Object<'_>>,
        contiguous: Option<bool>,
        stride: Option<&Object<'_>>,
    ) -> PyResult<Self> {
        Ok(Self(Stride {
            stride_index: stride_index.map(|n| convert::count(n, "a stride index")).transpose()?,
            contiguous,
            stride: stride.map(|n| convert::integer(n, "a stride")).transpose()?,
        }))
    }

    #[getter]
    fn stride_index(&self) -> Option<usize> {
        self.0.stride_index
    }

    #[getter]
    fn contiguous(&self) -> Option<bool> {
        self.0.contiguous
    }

    #[getter]
    fn stride(&self) -> Option<i64> {
        self.0.stride
    }

    fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    fn merge(&self, other: &Object<'_>) -> PyResult<Option<Self>> {
        Ok(convert::optional(other, Self::read)?.and_then(|other| self.0.merge(other)).map(Self))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("Stride{}", self.parts().into_pyobject(py)?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        pickle::reduce::<Self>(py, None, self.parts())
    }
}

/// Defines the class of a `VaryingShape<$entry>`, whose entries Python sees as `$wrapped`.
macro_rules! varying_shape {
    (
        $(#[$doc:meta])*
        $class:ident, $name:literal, $entry:ty, $wrapped:ty, read: $read:expr, wrap: $wrap:expr,
        $($methods:tt)*
    ) => {
        $(#[$doc])*
        #[pyclass(frozen, sequence, module = "anyshape", name = $name)]
        pub struct $class(pub VaryingShape<$entry>);

        impl $class {
            /// One of these, `None` for an unknown length, or a sequence of entries and `None`s.
            pub fn read(object: &Object<'_>) -> PyResult<VaryingShape<$entry>> {
                if let Ok(shape) = object.cast::<Self>() {
                    return Ok(shape.get().0.clone());
                } else if object.is_none() {
                    return Ok(VaryingShape::default());
                }
                let entry = |entry: &Object<'_>| convert::optional(entry, $read);
                VaryingShape::new(convert::per_dim(object, "the list", entry)?).or_raise()
            }
        }

        #[pymethods]
        impl $class {
            #[new]
            #[pyo3(signature = (sizes = None))]
            fn new(sizes: Option<&Object<'_>>) -> PyResult<Self> {
                sizes.map_or(Ok(VaryingShape::default()), Self::read).map(Self)
            }

            #[staticmethod]
            fn from_rank(rank: &Object<'_>) -> PyResult<Self> {
                VaryingShape::from_rank(convert::rank(rank)?).map(Self).or_raise()
            }

            fn size(&self) -> Option<usize> {
                self.0.size()
            }

            fn sizes(&self) -> Option<Vec<Option<$wrapped>>> {
                Some(self.0.entries()?.iter().map(|entry| entry.map($wrap)).collect())
            }

            fn concrete_sizes(&self) -> Option<Vec<$wrapped>> {
                Some(self.0.concrete_sizes()?.into_iter().map($wrap).collect())
            }

            fn is_complete(&self) -> bool {
                self.0.is_complete()
            }

            fn merge(&self, other: &Object<'_>) -> PyResult<Self> {
                Ok(Self(self.0.merge(&Self::read(other)?)))
            }

            fn __getitem__<'py>(&self, index: &Object<'py>) -> PyResult<Object<'py>> {
                let py = index.py();
                if !index.is_instance_of::<PySlice>() {
                    let entry = self.0.at(convert::index(index)?).or_raise()?;
                    return entry.map($wrap).into_bound_py_any(py);
                }
                let entries = convert::ranked(self.sizes())?.into_pyobject(py)?;
                Self(Self::read(&entries.get_item(index)?)?).into_bound_py_any(py)
            }

            fn __len__(&self) -> PyResult<usize> {
                convert::ranked(self.size())
            }

            fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
                convert::ranked(self.sizes())?.into_pyobject(py)?.try_iter()
            }

            fn __eq__(&self, other: &Object<'_>) -> PyResult<Py<PyAny>> {
                match other.cast::<Self>() {
                    Ok(shape) => (self.0 == shape.get().0).into_py_any(other.py()),
                    Err(_) => convert::equals_tuple(self.sizes(), other),
                }
            }

            fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
                convert::hash_as_tuple(py, self.sizes())
            }

            fn __bool__(&self) -> bool {
                true
            }

            fn __str__(&self) -> String {
                self.0.to_string()
            }

            fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
                Ok(format!("{}({})", $name, self.sizes().into_pyobject(py)?))
            }

            fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
                pickle::reduce::<Self>(py, None, (self.sizes(),))
            }

            $($methods)*
        }
    };
}

varying_shape! {
    /// A list of integers whose length, or any entry, may be unknown.
    PyLongVaryingShape, "LongVaryingShape", i64, i64,
    read: |entry| convert::integer(entry, "an entry"), wrap: std::convert::identity,

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        this: &Bound<'py, Self>,
        dtype: Option<&Object<'py>>,
        copy: Option<bool>,
    ) -> PyResult<Object<'py>> {
        convert::to_array(this.py(), this.get().0.concrete_sizes(), dtype, copy)
    }
}

varying_shape! {
    /// A list of `Stride`s whose length, or any entry, may be unknown.
    PyStrideVaryingShape, "StrideVaryingShape", Stride, PyStride,
    read: PyStride::read, wrap: PyStride,
}
