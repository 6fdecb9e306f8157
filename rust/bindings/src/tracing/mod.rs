//! What the tracer builds with, and the graph that it ends with.

mod autodiff;
mod builder;
mod convert;
mod graph;
mod regions;
mod replay;

use anyshape_graph::{Builder, Reduction, Ufunc};
use anyshape_types::DType;
pub use convert::Size;
use convert::{DependsOnData, Dtype, Rejected, TooComplex, TooLong, Untraceable, named};
pub use graph::PyIr;
use pyo3::prelude::*;

use crate::host::{LinkedCall, NumPyLoops, PyOperand, kernels};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    module.add_class::<builder::PyBuilder>()?;
    module.add_class::<PyIr>()?;
    module.add_class::<PyOperand>()?;
    module.add_class::<regions::RegionBuilder>()?;
    module.add_class::<replay::Replayer>()?;
    module.add_class::<replay::PyPoint>()?;
    module.add_class::<crate::host::Fetched>()?;
    module.add_class::<LinkedCall>()?;
    module.add_class::<autodiff::PyTape>()?;
    module.add_class::<autodiff::PyBackward>()?;
    module.add("NoGradient", py.get_type::<autodiff::NoGradient>())?;
    module.add("Rejected", py.get_type::<Rejected>())?;
    module.add("DependsOnData", py.get_type::<DependsOnData>())?;
    module.add("TooComplex", py.get_type::<TooComplex>())?;
    module.add("TooLong", py.get_type::<TooLong>())?;
    module.add("Untraceable", py.get_type::<Untraceable>())?;
    module.add("NODE_LIMIT", Builder::NODE_LIMIT)?;
    module.add(
        "UFUNCS",
        Ufunc::all().map(|ufunc| (ufunc.module(), ufunc.name())).collect::<Vec<_>>(),
    )?;
    module.add_function(wrap_pyfunction!(ufunc_cost, module)?)?;
    module.add_function(wrap_pyfunction!(can_map, module)?)?;
    module.add_function(wrap_pyfunction!(can_scan, module)?)?;
    module.add_function(wrap_pyfunction!(can_reduce, module)?)
}

#[pyfunction]
fn ufunc_cost(name: &str) -> PyResult<u32> {
    Ok(named(name, Ufunc::from_name)?.cost())
}

#[pyfunction]
fn can_map(py: Python<'_>, name: &str, dtypes: Vec<Dtype>) -> PyResult<bool> {
    let dtypes: Vec<DType> = dtypes.into_iter().map(|dtype| dtype.0).collect();
    let Some(ufunc) = Ufunc::from_name(name) else { return Ok(false) };
    NumPyLoops::lend(py, |loops| anyshape_runtime::can_map(ufunc, &dtypes, kernels(), loops))
}

#[pyfunction]
fn can_reduce(name: &str, dtype: Dtype) -> PyResult<bool> {
    Ok(anyshape_runtime::can_reduce(named(name, Reduction::from_name)?, dtype.0, kernels()))
}

#[pyfunction]
fn can_scan(name: &str, dtype: Dtype) -> bool {
    Reduction::from_name(name).is_some_and(|by| anyshape_runtime::can_scan(by, dtype.0, kernels()))
}
