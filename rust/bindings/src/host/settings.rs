//! What holds for the whole process: the number of threads, and the SIMD level of new plans.

use std::num::NonZero;
use std::sync::{Mutex, PoisonError};

use anyshape_runtime::{Kernels, MAX_THREADS};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::draws::free_lent_generators;

static CHOSEN: Mutex<Option<Kernels>> = Mutex::new(None);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::invoke::in_each_child(wrap_pyfunction!(free_lent_generators, module.py())?)?;
    // These import parts of NumPy on first use, which cannot be done during shutdown.
    module.py().get_type::<numpy::PyUntypedArray>();
    super::caller_warnings(module.py())?;
    module.add("MAX_THREADS", MAX_THREADS)?;
    module.add_function(wrap_pyfunction!(thread_count, module)?)?;
    module.add_function(wrap_pyfunction!(set_thread_count, module)?)?;
    module.add_function(wrap_pyfunction!(simd_levels, module)?)?;
    module.add_function(wrap_pyfunction!(use_simd_level, module)?)
}

/// The kernels that new plans use.
pub fn kernels() -> Kernels {
    CHOSEN.lock().unwrap_or_else(PoisonError::into_inner).unwrap_or_else(Kernels::best)
}

#[pyfunction]
fn thread_count() -> usize {
    anyshape_runtime::thread_count()
}

#[pyfunction]
fn set_thread_count(count: NonZero<usize>) {
    anyshape_runtime::set_thread_count(count);
}

#[pyfunction]
fn simd_levels() -> Vec<&'static str> {
    Kernels::available().into_iter().map(Kernels::name).collect()
}

#[pyfunction]
fn use_simd_level(name: Option<&str>) -> PyResult<()> {
    let find = |name| {
        let level = Kernels::available().into_iter().find(|level| level.name() == name);
        level.ok_or_else(|| PyValueError::new_err(format!("this CPU has no SIMD level {name:?}")))
    };
    *CHOSEN.lock().unwrap_or_else(PoisonError::into_inner) = name.map(find).transpose()?;
    Ok(())
}
