//! `ShapeSymbol` and `SymbolicShape`.

use anyshape_types::{ShapeSymbol, SymbolicShape, list};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PySlice};

use super::{OrRaise, PySymInt, convert, pickle, sym_int};
use crate::Object;
use crate::invoke::Invoke;

/// One size of a shape: a number, a symbol or an expression.
#[pyclass(frozen, module = "anyshape", name = "ShapeSymbol")]
pub struct PyShapeSymbol(pub ShapeSymbol);

pub fn read_size(object: &Object<'_>) -> PyResult<ShapeSymbol> {
    ShapeSymbol::new(sym_int::read(object, "a size")?).or_raise()
}

#[pymethods]
impl PyShapeSymbol {
    #[new]
    fn new(size: &Object<'_>) -> PyResult<Self> {
        read_size(size).map(Self)
    }

    #[staticmethod]
    fn from_static_size(size: &Object<'_>) -> PyResult<Self> {
        ShapeSymbol::from_static_size(convert::integer(size, "a size")?).map(Self).or_raise()
    }

    #[staticmethod]
    fn new_symbol() -> Self {
        Self(ShapeSymbol::new_symbol())
    }

    fn is_static(&self) -> bool {
        self.0.is_static()
    }

    fn static_size(&self) -> PyResult<i64> {
        let symbolic = || PyValueError::new_err(format!("`{}` is not static", self.0.value()));
        self.0.static_size().ok_or_else(symbolic)
    }

    fn value(&self) -> PySymInt {
        PySymInt(self.0.value().clone())
    }

    fn merge(&self, other: &Object<'_>) -> PyResult<Self> {
        Ok(Self(self.0.merge(&read_size(other)?)))
    }

    fn __index__(&self) -> PyResult<i64> {
        sym_int::to_index(self.0.value())
    }

    fn __bool__(&self) -> PyResult<bool> {
        Ok(self.__index__()? != 0)
    }

    fn __eq__(&self, other: &Object<'_>) -> Py<PyAny> {
        sym_int::equals(self.0.value(), other)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        sym_int::hash(py, self.0.value())
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("ShapeSymbol({})", sym_int::literal(self.0.value()))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        pickle::reduce::<Self>(py, None, (self.value(),))
    }
}

/// The sizes of a tensor, whose rank may be unknown and whose sizes may be symbolic.
#[pyclass(frozen, sequence, module = "anyshape", name = "SymbolicShape")]
pub struct PySymbolicShape(pub SymbolicShape);

/// A shape, `None` for an unranked one, or a sequence of sizes with `None` for each new symbol.
pub fn read_shape(object: &Object<'_>) -> PyResult<SymbolicShape> {
    if let Ok(shape) = object.cast::<PySymbolicShape>() {
        return Ok(shape.get().0.clone());
    } else if object.is_none() {
        return Ok(SymbolicShape::unranked());
    }
    let size = |size: &Object<'_>| {
        Ok(convert::optional(size, read_size)?.unwrap_or_else(ShapeSymbol::new_symbol))
    };
    SymbolicShape::from_symbols(convert::per_dim(object, "sizes", size)?).or_raise()
}

#[pymethods]
impl PySymbolicShape {
    #[new]
    #[pyo3(signature = (sizes = None))]
    fn new(sizes: Option<&Object<'_>>) -> PyResult<Self> {
        sizes.map_or(Ok(SymbolicShape::unranked()), read_shape).map(Self)
    }

    #[staticmethod]
    fn unranked() -> Self {
        Self(SymbolicShape::unranked())
    }

    #[staticmethod]
    fn from_rank(rank: &Object<'_>) -> PyResult<Self> {
        SymbolicShape::from_rank(convert::rank(rank)?).map(Self).or_raise()
    }

    #[staticmethod]
    fn from_sizes(sizes: &Object<'_>) -> PyResult<Self> {
        SymbolicShape::from_sizes(&convert::sizes(sizes)?).map(Self).or_raise()
    }

    #[staticmethod]
    fn from_optional_sizes(sizes: &Object<'_>) -> PyResult<Self> {
        let size = |size: &Object<'_>| convert::optional(size, |n| convert::integer(n, "a size"));
        let sizes = convert::per_dim(sizes, "sizes", size)?;
        SymbolicShape::from_optional_sizes(&sizes).map(Self).or_raise()
    }

    #[staticmethod]
    fn from_symbols(sizes: &Object<'_>) -> PyResult<Self> {
        let sizes = convert::per_dim(sizes, "sizes", read_size)?;
        SymbolicShape::from_symbols(sizes).map(Self).or_raise()
    }

    fn rank(&self) -> Option<usize> {
        self.0.rank()
    }

    fn sizes(&self) -> Option<Vec<PyShapeSymbol>> {
        Some(self.0.sizes()?.into_iter().map(PyShapeSymbol).collect())
    }

    fn symbolic_dims(&self) -> Option<Vec<bool>> {
        self.0.symbolic_dims()
    }

    fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    fn at(&self, index: &Object<'_>) -> PyResult<PyShapeSymbol> {
        self.0.at(convert::index(index)?).map(PyShapeSymbol).or_raise()
    }

    fn merge(&self, other: &Object<'_>) -> PyResult<Self> {
        Ok(Self(self.0.merge(&read_shape(other)?)))
    }

    fn dump(&self, py: Python<'_>) -> PyResult<()> {
        py.import("builtins")?.invoke_method("print", (self.0.to_string(),)).map(drop)
    }

    fn __getitem__<'py>(&self, index: &Object<'py>) -> PyResult<Object<'py>> {
        let py = index.py();
        if !index.is_instance_of::<PySlice>() {
            return self.at(index)?.into_bound_py_any(py);
        }
        let sizes = convert::ranked(self.sizes())?.into_pyobject(py)?;
        Self::from_symbols(&sizes.get_item(index)?)?.into_bound_py_any(py)
    }

    fn __len__(&self) -> PyResult<usize> {
        convert::ranked(self.rank())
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

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<&Object<'py>>,
        copy: Option<bool>,
    ) -> PyResult<Object<'py>> {
        convert::to_array(py, self.0.static_sizes().concrete_sizes(), dtype, copy)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        let Some(dims) = self.0.dims() else { return "SymbolicShape(None)".into() };
        format!("SymbolicShape([{}])", list(dims.iter().map(sym_int::literal)))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        pickle::reduce::<Self>(py, None, (self.sizes(),))
    }
}
