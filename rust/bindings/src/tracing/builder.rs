//! The graph builder, for the tracer. Values and floats are their ids. `_core.pyi` has the docs.

use std::mem::take;
use std::sync::Arc;

use anyshape_graph::layout::Evaluate;
use anyshape_graph::{
    AxisIndex, BuildError, Builder, ErrorState, FloatId, FloatOp, HostCall, NodeId, Number, Origin,
    OriginId, Reduction, Returns, Ufunc,
};
use anyshape_runtime::HostArray;
use anyshape_types::SymInt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::PyIr;
use super::convert::{
    Dtype, Size, comparison, dims, int_op, named, order, query, raise, sizes, subscript,
};
use crate::Object;
use crate::contract::{Conditions, Examples};
use crate::host::{Array, Describer, Functions, Linker};
use crate::invoke::Invoke;
use crate::types::PyDimNames;

/// The graph so far, its linked host calls, and the live objects that those refer to.
#[pyclass(subclass, name = "Builder", module = "anyshape._core")]
#[derive(Default)]
pub struct PyBuilder(pub(super) Builder, pub(super) Functions, Vec<Py<PyAny>>);

pub(super) fn node(index: usize) -> NodeId {
    NodeId::new(index)
}

pub(super) fn nodes(indices: Vec<usize>) -> Vec<NodeId> {
    indices.into_iter().map(node).collect()
}

pub(super) fn value(built: Result<NodeId, BuildError>) -> PyResult<usize> {
    built.map(NodeId::index).map_err(raise)
}

fn float(built: Result<FloatId, BuildError>) -> PyResult<usize> {
    built.map(FloatId::index).map_err(raise)
}

fn readable<'py>(object: &Bound<'py, PyAny>) -> PyResult<Array<'py>> {
    Array::new(object).ok_or_else(|| PyTypeError::new_err("a plain numeric array is needed"))
}

#[pymethods]
impl PyBuilder {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn origin(
        &mut self,
        place: (String, u32, String),
        flags: (u8, u8),
        step: Option<&str>,
    ) -> usize {
        let ((file, line, function), (ignore, warn)) = (place, flags);
        let (error_state, step) = (ErrorState { ignore, warn }, step.map(Into::into));
        self.0
            .origin(Origin {
                file: file.into(),
                line,
                function: function.into(),
                error_state,
                step,
            })
            .index()
    }

    fn set_origin(&mut self, origin: usize) {
        self.0.set_origin(OriginId::new(origin));
    }

    fn dims<'py>(&self, py: Python<'py>, x: usize) -> PyResult<Bound<'py, PyTuple>> {
        sizes(py, &self.0.dims(node(x)))
    }

    fn name_dims(&mut self, x: usize, names: &PyDimNames) {
        if let Some(names) = names.0.meta() {
            self.0.name_dims(node(x), names);
        }
    }

    fn node_count(&self) -> usize {
        self.0.nodes().len()
    }

    fn work_from(&self, first: usize) -> (u64, u64, f64) {
        let work = self.0.work_from(first);
        (work.array_operations, work.light_operations, work.elements)
    }

    fn effort(&mut self) -> u64 {
        self.0.sizes().effort()
    }

    fn line(&self, x: usize) -> (&str, u32, &str) {
        self.0.origin_of(node(x)).place()
    }

    fn shaped_at(&self, x: usize) -> (&str, u32, &str) {
        self.0.shaped_at(node(x)).place()
    }

    fn is_same(&self, a: usize, b: usize) -> bool {
        self.0.is_same(node(a), node(b))
    }

    // Inputs

    fn array_input(
        &mut self,
        name: &str,
        example: &Bound<'_, PyAny>,
        fixed: bool,
    ) -> PyResult<usize> {
        let example = readable(example)?;
        let header = example.header();
        value(self.0.array_input(name, header.dtype, header.layout(), fixed))
    }

    fn declared_input(&mut self, name: &str, dtype: Dtype, shape: Vec<Size>) -> PyResult<usize> {
        value(self.0.declared_input(name, dtype.0, dims(shape)))
    }

    fn declare(&mut self, is_row_major: bool, sizes: Vec<Size>) {
        self.0.declare(is_row_major);
        sizes.iter().for_each(|size| self.0.reserve(&size.0));
    }

    fn unknowns(&self, sizes: Vec<Size>, floats: Vec<usize>) -> Vec<(&str, Option<usize>)> {
        self.0.unknowns(&dims(sizes), &floats.into_iter().map(FloatId::new).collect::<Vec<_>>())
    }

    fn int_input(&mut self, name: &str, example: Option<i64>) -> Size {
        Size(self.0.int_input(name, example))
    }

    fn float_input(&mut self, name: &str, example: Option<f64>) -> PyResult<usize> {
        float(self.0.float_input(name, example))
    }

    // Ints

    fn int_apply(&mut self, op: &str, a: Size, b: Size) -> PyResult<Size> {
        let result = SymInt::apply(int_op(op)?, &a.0, &b.0).map_err(raise)?;
        Ok(Size(self.0.sizes().simplify(&result)))
    }

    fn prove(&mut self, a: Size, how: &str, b: Size) -> PyResult<Option<bool>> {
        Ok(self.0.sizes().prove(&a.0, comparison(how)?, &b.0))
    }

    fn decide(&mut self, a: Size, how: &str, b: Size) -> PyResult<bool> {
        self.0.sizes().decide(&a.0, comparison(how)?, &b.0).map_err(raise)
    }

    fn expect(&mut self, a: Size, how: &str, b: Size) -> PyResult<bool> {
        self.0.sizes().expect(&a.0, comparison(how)?, &b.0).map_err(raise)
    }

    fn prefer(&mut self, a: Size, how: &str, b: Size) -> PyResult<bool> {
        self.expect(a, how, b)
    }

    fn pin(&mut self, size: Size, why: &str) -> PyResult<i64> {
        self.0.sizes().pin(&size.0, why).map_err(raise)
    }

    fn pins<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        let pins = self.0.pins().map(|(pin, origin)| {
            (pin.size.to_string(), pin.value, &pin.why, origin.place()).into_pyobject(py)
        });
        pins.collect()
    }

    fn example(&mut self, size: Size) -> Option<i64> {
        self.0.sizes().value(&size.0)
    }

    fn samples(&mut self, size: Size, are_large: bool) -> Vec<i64> {
        self.0.sizes().samples(&size.0, are_large)
    }

    fn suppose(&mut self, conditions: Conditions, examples: Examples) -> PyResult<()> {
        self.0.sizes().suppose(&conditions.0, examples.0).map_err(raise)
    }

    fn data_dependent_size(&mut self) -> Size {
        Size(self.0.sizes().data_dependent())
    }

    fn depends_on_data(&mut self, size: Size) -> bool {
        self.0.sizes().depends_on_data(&size.0)
    }

    fn broadcast_shapes<'py>(
        &mut self,
        py: Python<'py>,
        shapes: Vec<Vec<Size>>,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let shapes: Vec<_> = shapes.into_iter().map(dims).collect();
        sizes(py, &self.0.sizes().broadcast(&shapes).map_err(raise)?)
    }

    // Floats

    fn float_constant(&mut self, constant: f64) -> PyResult<usize> {
        float(self.0.float_constant(constant))
    }

    fn float_from_int(&mut self, size: Size) -> PyResult<usize> {
        float(self.0.float_from_int(&size.0))
    }

    fn float_apply(&mut self, op: &str, a: usize, b: usize) -> PyResult<usize> {
        float(self.0.float_apply(named(op, FloatOp::from_name)?, FloatId::new(a), FloatId::new(b)))
    }

    fn float_truncate(&mut self, a: usize) -> PyResult<Size> {
        self.0.float_truncate(FloatId::new(a)).map(Size).map_err(raise)
    }

    fn float_decide(&mut self, a: usize, how: &str, b: usize) -> PyResult<bool> {
        self.0.float_decide(FloatId::new(a), comparison(how)?, FloatId::new(b)).map_err(raise)
    }

    fn float_assume(&mut self, a: usize, how: &str, b: usize, outcome: bool) -> PyResult<()> {
        let (a, b) = (FloatId::new(a), FloatId::new(b));
        self.0.float_assume(a, comparison(how)?, b, outcome).map_err(raise)
    }

    fn float_pin(&mut self, a: usize) -> PyResult<f64> {
        self.0.float_pin(FloatId::new(a)).map_err(raise)
    }

    // New arrays

    fn constant(&mut self, array: &Bound<'_, PyAny>) -> PyResult<usize> {
        let (array, bytes) = (readable(array)?, array.invoke_method("tobytes", ())?);
        value(self.0.constant(
            array.header().dtype,
            array.header().dims,
            bytes.cast::<PyBytes>()?.as_bytes(),
        ))
    }

    fn int_value(&mut self, size: Size) -> PyResult<usize> {
        value(self.0.number(Number::Int(size.0)))
    }

    fn float_value(&mut self, a: usize) -> PyResult<usize> {
        value(self.0.number(Number::Float(FloatId::new(a))))
    }

    fn iota(&mut self, length: Size) -> PyResult<usize> {
        value(self.0.iota(length.0))
    }

    fn empty(
        &mut self,
        dtype: Dtype,
        shape: Vec<Size>,
        layout: &str,
        models: Vec<usize>,
    ) -> PyResult<usize> {
        value(self.0.empty(dtype.0, &dims(shape), order(layout)?, &nodes(models)))
    }

    fn cast(&mut self, x: usize, dtype: Dtype, layout: &str) -> PyResult<usize> {
        value(self.0.cast(node(x), dtype.0, order(layout)?))
    }

    fn map(&mut self, ufunc: &str, inputs: Vec<usize>, dtype: Dtype) -> PyResult<usize> {
        value(self.0.map(named(ufunc, Ufunc::from_name)?, &nodes(inputs), dtype.0))
    }

    fn reduce(&mut self, reduction: &str, x: usize, axes: Vec<usize>) -> PyResult<usize> {
        value(self.0.reduce(
            named(reduction, Reduction::from_name)?,
            node(x),
            axes.into_iter().collect(),
        ))
    }

    fn gather(&mut self, table: usize, axes: Vec<usize>, indices: Vec<usize>) -> PyResult<usize> {
        value(self.0.gather(node(table), axes.into_iter().collect(), &nodes(indices)))
    }

    fn scan(&mut self, reduction: &str, x: usize, axis: usize) -> PyResult<usize> {
        value(self.0.scan(named(reduction, Reduction::from_name)?, node(x), axis))
    }

    fn correlate(&mut self, vectors: [usize; 2], start: Size, length: Size) -> PyResult<usize> {
        value(self.0.correlate(vectors.map(node), start.0, length.0))
    }

    fn scatter(
        &mut self,
        target: [usize; 2],
        axes: Vec<usize>,
        indices: Vec<usize>,
        values: usize,
        combine: Option<&str>,
    ) -> PyResult<usize> {
        let combine = combine.map(|name| named(name, Reduction::from_name)).transpose()?;
        let indices = (axes.into_iter().collect(), &nodes(indices)[..]);
        value(self.0.scatter(target.map(node), indices, node(values), combine))
    }

    fn roll(&mut self, table: usize, shifts: Vec<(usize, Size)>) -> PyResult<usize> {
        value(self.0.roll(node(table), shifts.into_iter().map(|(axis, by)| (axis, by.0)).collect()))
    }

    fn matmul(&mut self, a: usize, b: usize) -> PyResult<usize> {
        value(self.0.matmul(node(a), node(b)))
    }

    fn call<'py>(
        &mut self,
        function: (String, Option<String>, Object<'py>, bool),
        template: (Vec<Object<'py>>, Vec<(String, Object<'py>)>),
        site: Py<PyAny>,
        operands: Vec<usize>,
        results: Option<Vec<(Dtype, Vec<Size>)>>,
        is_sequence: bool,
    ) -> PyResult<Vec<usize>> {
        let ((function, substitute, callable, is_effect), (args, kwargs)) = (function, template);
        let py = callable.py();
        let mut describer = Describer { objects: &mut self.2, classes: Vec::new() };
        let mut describe = |value: &Object<'py>| describer.describe(value, 0);
        let arguments = args.iter().map(&mut describe).collect::<PyResult<_>>()?;
        let keywords = kwargs.iter().map(|(name, value)| Ok((name[..].into(), describe(value)?)));
        let call = Arc::new(HostCall {
            function: function.into(),
            substitute: substitute.map(Into::into),
            arguments,
            keywords: keywords.collect::<PyResult<_>>()?,
            returns: match &results {
                None => Returns::Nothing,
                Some(results) if is_sequence => Returns::Items(results.len()),
                Some(_) => Returns::Value,
            },
            is_effect,
        });
        // The tracer already holds all that the names refer to.
        let Describer { objects, classes } = describer;
        let lookup = &|name: &str| {
            let class = classes.iter().find(|(known, _)| known == name);
            Ok(class.map_or(&callable, |(_, class)| class).clone())
        };
        let linked = Linker { py, lookup, objects }.link(call.clone(), site)?;
        let types = results.into_iter().flatten().map(|(dtype, shape)| (dtype.0, dims(shape)));
        let made = self.0.call(call, &nodes(operands), types.collect()).map_err(raise)?;
        self.1.add(py, linked)?;
        Ok(made.into_iter().map(NodeId::index).collect())
    }

    // Views and writes

    fn index(&mut self, x: usize, key: Vec<Bound<'_, PyAny>>) -> PyResult<usize> {
        value(self.0.index(node(x), &key.iter().map(subscript).collect::<PyResult<Vec<_>>>()?))
    }

    fn view(
        &mut self,
        x: usize,
        map: Vec<(Size, Size, Option<usize>)>,
        shape: Vec<Size>,
    ) -> PyResult<usize> {
        let map = map.into_iter().map(|(start, step, axis)| AxisIndex {
            start: start.0,
            step: step.0,
            axis,
        });
        value(self.0.view(node(x), map.collect(), dims(shape)))
    }

    fn transpose(&mut self, x: usize, axes: Vec<usize>) -> PyResult<usize> {
        value(self.0.transpose(node(x), &axes))
    }

    fn broadcast_to(&mut self, x: usize, shape: Vec<Size>) -> PyResult<usize> {
        let shape = self.0.checked_dims(&dims(shape)).map_err(raise)?;
        value(self.0.broadcast_to(node(x), &shape))
    }

    fn reshaped_dims<'py>(
        &mut self,
        py: Python<'py>,
        x: usize,
        shape: Vec<Size>,
    ) -> PyResult<Bound<'py, PyTuple>> {
        sizes(py, &self.0.reshaped_dims(node(x), &dims(shape)).map_err(raise)?)
    }

    fn reshape_may_copy(&self, x: usize, shape: Vec<Size>) -> bool {
        Builder::map_of_unit_axes(&self.0.dims(node(x)), &dims(shape)).is_none()
    }

    fn reshape(&mut self, x: usize, shape: Vec<Size>) -> PyResult<usize> {
        value(self.0.reshape(node(x), dims(shape)))
    }

    fn example_answer(&mut self, x: usize, question: &Bound<'_, PyAny>) -> PyResult<Option<bool>> {
        Ok(self.0.example_answer(node(x), &query(question)?))
    }

    fn guard_layout(&mut self, x: usize, question: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.0.guard_layout(node(x), query(question)?).map_err(raise)
    }

    fn rebase(&mut self, view: usize, base: usize, version: usize) -> PyResult<usize> {
        value(self.0.rebase(node(view), node(base), node(version)))
    }

    fn update(&mut self, base: usize, window: usize, x: usize) -> PyResult<usize> {
        value(self.0.update(node(base), node(window), node(x)))
    }

    fn store(&mut self, input: usize, version: usize) -> PyResult<()> {
        self.0.store(node(input), node(version)).map(drop).map_err(raise)
    }

    // The end

    fn warn_unless_positive(&mut self, count: Size, message: &str) -> PyResult<()> {
        self.0.warn_unless_positive(&count.0, message).map_err(raise)
    }

    fn output(&mut self, x: usize) -> usize {
        self.0.output(node(x))
    }

    fn finish(&mut self) -> PyResult<PyIr> {
        Ok(PyIr(take(&mut self.0).finish().map_err(raise)?.into(), take(&mut self.1)))
    }

    fn abandon(&mut self) -> PyIr {
        PyIr(take(&mut self.0).abandon().into(), Functions::default())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.1.traverse(&visit)?;
        self.2.iter().try_for_each(|object| visit.call(object))
    }
}
