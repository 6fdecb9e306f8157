//! `TraceState`.

use anyshape_graph::TraceState;
use anyshape_types::SymInt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyList;
use pyo3::{PyTraverseError, PyVisit};

use super::{OrRaise, PySymInt, convert, pickle, shape};
use crate::Object;
use crate::invoke::Invoke;

/// The most sizes, and the most outputs, of one trace.
const MAX_ENTRIES: usize = 1 << 20;

/// The sizes that a trace will meet, in order, and the outputs that it has produced.
#[pyclass(module = "anyshape", name = "TraceState")]
pub struct PyTraceState {
    sizes: TraceState<()>,
    /// A real list, so that `state.outputs[i] = x` takes effect.
    outputs: Py<PyList>,
}

fn read_sizes(object: &Object<'_>) -> PyResult<Vec<Option<SymInt>>> {
    let size = |size: &Object<'_>| Ok(shape::read_size(size)?.value().clone());
    let entries = convert::items(object, "sym_sizes", MAX_ENTRIES)?;
    entries.iter().map(|entry| convert::optional(entry, size)).collect()
}

impl PyTraceState {
    fn size_list(&self) -> Vec<Option<PySymInt>> {
        self.sizes.sym_sizes.iter().map(|size| size.clone().map(PySymInt)).collect()
    }
}

// The setters read their value before they borrow, since reading may run any Python code.
#[pymethods]
impl PyTraceState {
    #[new]
    fn new(py: Python<'_>, sym_sizes: &Object<'_>, num_outputs: &Object<'_>) -> PyResult<Self> {
        let num_outputs = convert::count(num_outputs, "num_outputs")?;
        if num_outputs > MAX_ENTRIES {
            return Err(PyValueError::new_err(format!("num_outputs may be at most {MAX_ENTRIES}")));
        }
        let outputs = PyList::new(py, (0..num_outputs).map(|_| py.None()))?.unbind();
        Ok(Self { sizes: TraceState::new(read_sizes(sym_sizes)?, 0), outputs })
    }

    fn next_sym_size(&mut self) -> PyResult<Option<PySymInt>> {
        Ok(self.sizes.next_sym_size().or_raise()?.map(PySymInt))
    }

    fn debug_asserts(&self) -> PyResult<()> {
        self.sizes.debug_asserts().or_raise()
    }

    #[getter]
    fn sym_sizes<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let sizes = this.try_borrow()?.size_list();
        this.py().import("anyshape._base.type_forms")?.invoke_method("ReadOnlyList", (sizes,))
    }

    #[setter]
    fn set_sym_sizes(this: &Bound<'_, Self>, sym_sizes: &Object<'_>) -> PyResult<()> {
        let sym_sizes = read_sizes(sym_sizes)?;
        this.try_borrow_mut()?.sizes.sym_sizes = sym_sizes;
        Ok(())
    }

    #[getter]
    fn sym_sizes_index(&self) -> usize {
        self.sizes.sym_sizes_index
    }

    #[setter]
    fn set_sym_sizes_index(this: &Bound<'_, Self>, index: &Object<'_>) -> PyResult<()> {
        let index = convert::count(index, "sym_sizes_index")?;
        this.try_borrow_mut()?.sizes.sym_sizes_index = index;
        Ok(())
    }

    #[getter]
    fn outputs(&self, py: Python<'_>) -> Py<PyList> {
        self.outputs.clone_ref(py)
    }

    #[setter]
    fn set_outputs(this: &Bound<'_, Self>, outputs: &Object<'_>) -> PyResult<()> {
        let outputs = PyList::new(this.py(), convert::items(outputs, "outputs", MAX_ENTRIES)?)?;
        let old = std::mem::replace(&mut this.try_borrow_mut()?.outputs, outputs.unbind());
        drop(old);
        Ok(())
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (sizes, index) = (self.size_list().into_pyobject(py)?, self.sym_sizes_index());
        let outputs = self.outputs.bind(py).repr()?;
        Ok(format!("TraceState(sym_sizes={sizes}, sym_sizes_index={index}, outputs={outputs})"))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let recipe = pickle::reduce::<Self>(py, None, (self.size_list(), 0))?;
        recipe.add(((self.sym_sizes_index(), self.outputs(py)),))
    }

    fn __setstate__(this: &Bound<'_, Self>, state: (Object<'_>, Object<'_>)) -> PyResult<()> {
        Self::set_sym_sizes_index(this, &state.0)?;
        Self::set_outputs(this, &state.1)
    }

    // A cycle passes through the list, which the collector can clear, so `__clear__` is not needed.
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.outputs)
    }
}
