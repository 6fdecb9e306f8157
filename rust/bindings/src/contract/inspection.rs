//! The check of one call: a walk over its values, through unions and containers, down to arrays.

use anyshape_types::contract::{Bindings, Checkpoint, Problem};
use anyshape_types::tuple_text;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyString, PyTuple};
use smallvec::SmallVec;

use super::expectation::{ArrayPattern, Expectation, Form};
use super::values::ValueSource;
use crate::Object;
use crate::invoke::Invoke;

/// A value that has been looked at, kept so that a message can say where it is.
struct Seen<'a, 'py> {
    /// The number of its container.
    parent: Option<usize>,
    /// Its key in that, or else the name of its parameter.
    key: Object<'py>,
    value: Object<'py>,
    expectation: &'a Expectation,
    before: Checkpoint,
}

pub struct Inspection<'a, 'py, V: ValueSource<'py>> {
    values: &'a V,
    bindings: Bindings<'a, V::Size>,
    seen: SmallVec<[Seen<'a, 'py>; 6]>,
    /// What the names of the structures of trees stand for, if any is bound.
    structures: Option<Object<'py>>,
    /// Why the last check failed, and the number of the value at fault.
    fault: Option<(usize, Problem<'a, V::Size>)>,
}

impl<'a, 'py, V: ValueSource<'py>> Inspection<'a, 'py, V> {
    #[inline]
    pub fn new(values: &'a V) -> Self {
        Self {
            values,
            bindings: Bindings::default(),
            seen: SmallVec::new(),
            structures: None,
            fault: None,
        }
    }

    /// Whether the value of the parameter `name` is as expected, given the values before it.
    #[inline]
    pub fn fits(
        &mut self,
        name: &Bound<'py, PyString>,
        value: Object<'py>,
        expectation: &'a Expectation,
    ) -> PyResult<bool> {
        self.visit(None, name.clone().into_any(), value, expectation)
    }

    /// Whether the formulas that had to wait for their names hold.
    #[inline]
    pub fn settle(&mut self) -> PyResult<bool> {
        self.fault = self.bindings.settle(self.values)?;
        Ok(self.fault.is_none())
    }

    #[inline]
    fn visit(
        &mut self,
        parent: Option<usize>,
        key: Object<'py>,
        value: Object<'py>,
        expectation: &'a Expectation,
    ) -> PyResult<bool> {
        let before = self.bindings.checkpoint();
        self.seen.push(Seen { parent, key, value: value.clone(), expectation, before });
        self.test(self.seen.len() - 1, &value, expectation)
    }

    fn test(&mut self, at: usize, value: &Object<'py>, wanted: &'a Expectation) -> PyResult<bool> {
        let problem = match &wanted.form {
            Form::Union => return self.first_fit(at, value, &wanted.parts),
            _ if !self.values.is_instance(value, wanted.classes.bind(value.py()))? => {
                Some(Problem::Class)
            }
            Form::Instance => None,
            Form::Parts(split) => return self.parts(at, value, split, &wanted.parts),
            Form::Array(pattern) => self.array(at, value, pattern.get())?,
            Form::Tuple if value.len()? != wanted.parts.len() => {
                Some(Problem::Length { length: value.len()?, wanted: wanted.parts.len() })
            }
            Form::Tuple | Form::Items | Form::Values => return self.contents(at, value, wanted),
        };
        let Some(problem) = problem else { return Ok(true) };
        self.fault = Some((at, problem));
        Ok(false)
    }

    #[inline]
    fn array(
        &mut self,
        at: usize,
        value: &Object<'py>,
        pattern: &'a ArrayPattern,
    ) -> PyResult<Option<Problem<'a, V::Size>>> {
        let Some(array) = self.values.array(value, pattern)? else {
            return Ok(Some(Problem::Class));
        };
        if !array.has_allowed_dtype {
            return Ok(Some(Problem::DType));
        }
        if let Some(names) = &array.names
            && let Some(problem) = pattern.types.misnamed(&names.get().0)
        {
            return Ok(Some(problem));
        }
        self.bindings.fit(&pattern.types, &array.sizes, at, self.values)
    }

    fn contents(
        &mut self,
        at: usize,
        value: &Object<'py>,
        wanted: &'a Expectation,
    ) -> PyResult<bool> {
        for ((index, item), part) in value.try_iter()?.enumerate().zip(wanted.parts.iter().cycle())
        {
            let (key, item) = match (&wanted.form, item?) {
                (Form::Values, key) => (key.clone(), value.get_item(key)?),
                (_, item) => (PyInt::new(value.py(), index).into_any(), item),
            };
            if !self.visit(Some(at), key, item, part)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn parts(
        &mut self,
        at: usize,
        value: &Object<'py>,
        split: &Py<PyAny>,
        wanted: &'a [Expectation],
    ) -> PyResult<bool> {
        let py = value.py();
        let known = self.structures.clone().unwrap_or_else(|| PyDict::new(py).into_any());
        let found = split.bind(py).invoke((value, self.values.type_of(py)?, known))?;
        if let Ok(problem) = found.cast::<PyString>() {
            self.fault = Some((at, Problem::Structure(problem.to_string())));
            return Ok(false);
        }
        let (parts, known): (Vec<(Object<'py>, Object<'py>, usize, u64)>, _) = found.extract()?;
        self.structures = Some(known);
        let outer = self.bindings.leaf;
        for (route, part, position, leaf) in parts {
            self.bindings.leaf = if leaf == 0 { outer } else { leaf };
            if !self.visit(Some(at), route, part, &wanted[position])? {
                return Ok(false);
            }
        }
        self.bindings.leaf = outer;
        Ok(true)
    }

    fn first_fit(
        &mut self,
        at: usize,
        value: &Object<'py>,
        parts: &'a [Expectation],
    ) -> PyResult<bool> {
        let before = self.bindings.checkpoint();
        let (leaf, structures) = (self.bindings.leaf, self.structures.clone());
        let (mut closest, mut farthest) = (&parts[0], (false, 0));
        for part in parts {
            if self.test(at, value, part)? {
                return Ok(true);
            }
            self.bindings.restore(before);
            (self.bindings.leaf, self.structures) = (leaf, structures.clone());
            if let Some((culprit, problem)) = &self.fault
                && (*culprit != at, problem.progress()) > farthest
            {
                (closest, farthest) = (part, (*culprit != at, problem.progress()));
            }
        }
        // Test it once more, so that the fault and the bindings are those of the likeliest
        // alternative.
        self.test(at, value, closest)
    }

    /// The name of the parameter that holds a value, and then the keys that lead to it.
    fn path(&self, at: usize) -> Vec<Object<'py>> {
        let Seen { parent, key, .. } = &self.seen[at];
        let mut path = parent.map_or_else(Vec::new, |parent| self.path(parent));
        path.push(key.clone());
        path
    }

    /// Whether a matrix that does not fit would if it were transposed.
    fn fits_transposed(&mut self, at: usize) -> PyResult<bool> {
        let Seen { ref value, expectation, before, .. } = self.seen[at];
        let Form::Array(pattern) = &expectation.form else { return Ok(false) };
        let (pattern, array) = (pattern.get(), self.values.array(value, pattern.get())?);
        let Some([rows, columns]) = array.as_ref().map(|array| &array.sizes[..]) else {
            return Ok(false);
        };
        self.bindings.restore(before);
        let sizes = [columns.clone(), rows.clone()];
        Ok(self.bindings.fit(&pattern.types, &sizes, at, self.values)?.is_none()
            && self.bindings.settle(self.values)?.is_none())
    }

    /// The fields of an `anyshape._base.contracts.errors.Violation`, after a failed check.
    #[cold]
    pub fn violation(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let (at, problem) = self.fault.take().unwrap_or((0, Problem::Class));
        let bound = self.bindings.iter().map(|bound| {
            let (name, sizes) = match bound.marks.is_run {
                true => (format!("*{}", bound.name), tuple_text(&bound.sizes)),
                false => (bound.name.to_string(), bound.sizes[0].to_string()),
            };
            (name, sizes, self.path(bound.source), (!bound.marks.is_run).then_some(bound.axis))
        });
        let bound: Vec<_> = bound.collect();
        let is_of_sizes = matches!(problem, Problem::Sizes { .. });
        let is_transposed = V::IS_REAL && is_of_sizes && self.fits_transposed(at)?;
        let Seen { value, expectation, .. } = &self.seen[at];
        let actual = self.values.describe(value)?;
        (self.path(at), problem.to_string(), &expectation.annotation, actual, bound, is_transposed)
            .into_pyobject(py)
    }
}
