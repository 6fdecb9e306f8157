//! Saved graphs: their files, and what ties a graph to the process that has traced it.

use std::collections::BTreeSet;

use anyshape_file::{Dependence, FileError, Header, SavedGraph, dependence};
use anyshape_graph::Op;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::host::{Functions, LinkedCall};
use crate::tracing::PyIr;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("HEADER_BYTES", Header::SIZE)?;
    module.add_function(wrap_pyfunction!(check_header, module)?)?;
    module.add_function(wrap_pyfunction!(check_limits, module)?)?;
    module.add_function(wrap_pyfunction!(header_of, module)?)?;
    module.add_function(wrap_pyfunction!(read_saved, module)?)?;
    module.add_function(wrap_pyfunction!(host_calls, module)?)?;
    module.add_function(wrap_pyfunction!(input_uses, module)?)
}

fn refusal(error: FileError) -> PyErr {
    PyValueError::new_err(error.to_string())
}

#[pyfunction]
fn check_header(start: &[u8], length: u64) -> PyResult<()> {
    Header::read(start, length).map(drop).map_err(refusal)
}

#[pyfunction]
fn check_limits(manifest: u64, data: u64) -> PyResult<()> {
    anyshape_file::check_limits(manifest, data).map_err(refusal)
}

#[pyfunction]
fn header_of<'py>(py: Python<'py>, json: &str, data: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    let header = py.detach(|| SavedGraph::from_parts(json, data).map(|saved| saved.header()));
    Ok(PyBytes::new(py, &header.map_err(refusal)?))
}

#[pyfunction]
fn read_saved<'a>(py: Python<'_>, bytes: &'a [u8]) -> PyResult<(PyIr, &'a str, usize)> {
    let saved = py.detach(|| SavedGraph::from_bytes(bytes)).map_err(refusal)?;
    Ok((PyIr(saved.graph.into(), Functions::default()), saved.json, bytes.len() - saved.data.len()))
}

type Place<'a> = (&'a str, u32, &'a str);
type CallUse<'a> = (&'a str, Option<&'a Py<LinkedCall>>, bool, Option<&'a str>, Place<'a>);

#[pyfunction]
fn host_calls(ir: &PyIr) -> Vec<CallUse<'_>> {
    let mut calls = Vec::new();
    for graph in ir.0.with_bodies() {
        for (id, node) in graph.nodes.iter() {
            let Op::Call(call) = &node.op else { continue };
            let (is_effect, object) = match dependence(call) {
                Some(Dependence::Object(class)) => (false, Some(class)),
                other => (other.is_some(), None),
            };
            let linked = ir.1.of(call).ok();
            calls.push((&*call.function, linked, is_effect, object, graph.origin(id).place()));
        }
    }
    calls
}

#[pyfunction]
fn input_uses(ir: &PyIr) -> (Vec<usize>, BTreeSet<usize>) {
    let (graph, mut laid_out) = (&ir.0, BTreeSet::new());
    let mut is_needed = vec![false; graph.nodes.len()];
    graph.layout_guards.iter().for_each(|guard| is_needed[guard.value.index()] = true);
    for (id, node) in graph.nodes.iter().rev() {
        if is_needed[id.index()] {
            node.operands.iter().for_each(|operand| is_needed[operand.index()] = true);
            laid_out.extend(if let Op::Input(position) = node.op { Some(position) } else { None });
        }
    }
    (graph.written_inputs(), laid_out)
}
