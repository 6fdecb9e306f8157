//! What a `NamedArray` is made of: its names with their rules, and the pair of names and array.

use anyshape_types::{DimNames, DimRef, Dimname, IndexPart, MAX_RANK, NameError, NamePattern};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyInt, PyList, PySlice, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use super::OrRaise;
use super::convert;
use super::names::{PyDimname, PyNamedTensorMeta, read_name, read_names};
use super::raise::Raise;
use crate::Object;
use crate::invoke::Invoke;

pyo3::import_exception!(anyshape._base.errors, ShapeError);
pyo3::import_exception!(numpy.exceptions, AxisError);

impl Raise for NameError {
    fn raise(self) -> PyErr {
        match self {
            Self::OutOfRange { .. } => AxisError::new_err(self.to_string()),
            Self::TooManyIndices(_) | Self::TwoEllipsesInIndex => {
                PyIndexError::new_err(self.to_string())
            }
            _ => ShapeError::new_err(self.to_string()),
        }
    }
}

#[pyclass(frozen, eq, hash, module = "anyshape._core", name = "DimNames")]
#[derive(PartialEq, Hash)]
pub struct PyDimNames(pub DimNames);

fn made(names: Result<DimNames, NameError>) -> PyResult<PyDimNames> {
    names.map(PyDimNames).or_raise()
}

fn read_ref(dim: &Object<'_>) -> PyResult<DimRef> {
    if dim.is_instance_of::<PyString>() || dim.is_instance_of::<PyDimname>() {
        return read_name(dim).map(DimRef::Name);
    }
    convert::integer(dim, "an axis that is not a name").map(DimRef::Position)
}

fn read_refs(dims: &Object<'_>) -> PyResult<Vec<DimRef>> {
    convert::per_dim(dims, "axes", read_ref)
}

fn read_pattern(names: &Object<'_>) -> PyResult<NamePattern> {
    let entry = |name: &Object<'_>| {
        let is_dots = name.cast::<PyString>().is_ok_and(|text| text == "...");
        (!is_dots && !name.is_instance_of::<PyEllipsis>()).then(|| read_name(name)).transpose()
    };
    let entries = convert::items(names, "names", MAX_RANK + 1)?;
    NamePattern::new(entries.iter().map(entry).collect::<PyResult<_>>()?).or_raise()
}

fn read_index_part(part: &Object<'_>) -> PyResult<IndexPart> {
    Ok(if part.is_none() {
        IndexPart::NewAxis
    } else if part.is_instance_of::<PySlice>() {
        IndexPart::Slice
    } else if part.is_exact_instance_of::<PyInt>() {
        IndexPart::Positions(DimNames::unnamed(0).or_raise()?)
    } else if part.is_instance_of::<PyEllipsis>() {
        IndexPart::Ellipsis
    } else {
        match part.extract::<(Bound<'_, PyDimNames>, bool)>()? {
            (names, true) => IndexPart::Mask(names.get().0.clone()),
            (names, false) => IndexPart::Positions(names.get().0.clone()),
        }
    })
}

#[pymethods]
impl PyDimNames {
    #[staticmethod]
    fn unnamed(rank: usize) -> PyResult<Self> {
        made(DimNames::unnamed(rank))
    }

    fn as_tuple<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.iter().map(Dimname::name))
    }

    fn meta(&self) -> Option<PyNamedTensorMeta> {
        self.0.meta().cloned().map(PyNamedTensorMeta)
    }

    fn __contains__(&self, name: &str) -> bool {
        self.0.iter().any(|own| own.name() == Some(name))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }

    fn axis(&self, dim: &Object<'_>) -> PyResult<usize> {
        self.0.axis(&read_ref(dim)?).or_raise()
    }

    fn axes(&self, dims: &Object<'_>) -> PyResult<Vec<usize>> {
        self.0.axes(&read_refs(dims)?).or_raise()
    }

    fn run(&self, dims: &Object<'_>) -> PyResult<(usize, usize)> {
        self.0.run(&read_refs(dims)?).map(|run| (run.start, run.end)).or_raise()
    }

    fn moved(&self, sources: Vec<Option<usize>>) -> PyResult<Self> {
        made(self.0.moved(&sources))
    }

    fn without(&self, axes: Vec<usize>) -> Self {
        Self(self.0.without(&axes))
    }

    fn spliced(&self, start: usize, stop: usize, new: &Object<'_>) -> PyResult<Self> {
        made(self.0.spliced(start..stop, &read_names(new)?))
    }

    fn padded(&self, rank: usize) -> PyResult<Self> {
        made(self.0.padded(rank))
    }

    fn outer(&self, other: &Self) -> PyResult<Self> {
        made(self.0.outer(&other.0))
    }

    fn broadcast<'py>(this: Bound<'py, Self>, other: &Self) -> PyResult<Bound<'py, Self>> {
        // Most operations are between equal names, which need no new object.
        let is_covered = other.0.meta().is_none() && other.0.len() <= this.get().0.len();
        if is_covered || this.get() == other {
            return Ok(this);
        }
        Bound::new(this.py(), made(this.get().0.broadcast(&other.0))?)
    }

    fn joined(&self, other: &Self) -> PyResult<Self> {
        made(self.0.joined(&other.0))
    }

    fn matmul(&self, other: &Self) -> PyResult<Self> {
        made(self.0.matmul(&other.0))
    }

    fn indexed(&self, key: Vec<Object<'_>>) -> PyResult<Self> {
        made(self.0.indexed(&key.iter().map(read_index_part).collect::<PyResult<Vec<_>>>()?))
    }

    fn renamed(&self, names: &Object<'_>) -> PyResult<Self> {
        made(self.0.renamed(&read_pattern(names)?))
    }

    fn renamed_by(&self, old: &Object<'_>, new: &Object<'_>) -> PyResult<Self> {
        let changes: Vec<_> = read_names(old)?.into_iter().zip(read_names(new)?).collect();
        made(self.0.renamed_by(&changes))
    }

    fn refined(&self, names: &Object<'_>) -> PyResult<Self> {
        made(self.0.refined(&read_pattern(names)?))
    }

    fn aligned(&self, names: &Object<'_>) -> PyResult<(Self, Vec<Option<usize>>)> {
        let (names, sources) = self.0.aligned(&read_pattern(names)?).or_raise()?;
        Ok((Self(names), sources))
    }
}

/// The fields of a named array. They are native so that making one runs no Python frame.
#[pyclass(frozen, subclass, module = "anyshape._core")]
pub struct WithNames {
    #[pyo3(get, name = "_array")]
    pub array: Py<PyAny>,
    #[pyo3(get, name = "_names")]
    pub names: Py<PyDimNames>,
}

impl WithNames {
    /// The array inside `object` if it has names, and else `object`.
    pub fn strip<'a, 'py>(object: &'a Object<'py>) -> &'a Object<'py> {
        object.cast::<Self>().map_or(object, |named| named.get().array.bind(object.py()))
    }
}

#[pymethods]
impl WithNames {
    #[new]
    fn new(array: Object<'_>, names: Object<'_>) -> PyResult<Self> {
        let names = names
            .cast_into::<PyDimNames>()
            .map_err(|_| PyTypeError::new_err("a NamedArray is made by `named(array, names)`"))?;
        let rank = match array.cast::<PyUntypedArray>() {
            Ok(array) => array.ndim(),
            Err(_) => array.getattr(intern!(array.py(), "ndim"))?.extract()?,
        };
        names.get().0.check_rank(rank).or_raise()?;
        Ok(Self { array: array.unbind(), names: names.unbind() })
    }

    /// `function` of the two plain operands, under the names of their broadcast.
    ///
    /// Every arithmetic operator comes here, so the common case runs no Python. The subclass's
    /// `_with` names any result but an ndarray of the expected rank, and its `_names_beside` looks
    /// in lists.
    fn _combined<'py>(
        this: &Bound<'py, Self>,
        function: &Object<'py>,
        other: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let (py, Self { array, names }) = (this.py(), this.get());
        let mut names = names.bind(py).clone();
        if let Ok(other) = other.cast::<Self>() {
            names = PyDimNames::broadcast(names, other.get().names.get())?;
        } else if other.is_instance_of::<PyList>() || other.is_instance_of::<PyTuple>() {
            names = this.invoke_method(intern!(py, "_names_beside"), (other,))?.cast_into()?;
        }
        let result = function.invoke((array, Self::strip(other)))?;
        match result.cast_exact::<PyUntypedArray>() {
            Ok(plain) if plain.ndim() == names.get().0.len() => {
                this.get_type().invoke((result, names))
            }
            _ => this.invoke_method(intern!(py, "_with"), (result, names)),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.array)
    }
}
