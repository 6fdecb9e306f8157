//! What an annotation asks of a value, as `anyshape._base.contracts.reading` has worked it out.

use anyshape_types::DType;
use anyshape_types::contract::{Family, TypePattern};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use crate::Object;
use crate::invoke::Invoke;
use crate::types::{OrRaise, PySymInt, PyTensorType};

#[pyclass(frozen, module = "anyshape._core")]
pub struct ArrayPattern {
    pub types: TypePattern,
    /// Says whether a dtype that is none of ours is allowed, in place of the family.
    pub test: Option<Py<PyAny>>,
}

#[pymethods]
impl ArrayPattern {
    #[new]
    #[pyo3(signature = (prefixes, shape, test = None))]
    fn new(prefixes: Vec<String>, shape: &str, test: Option<Object<'_>>) -> PyResult<Self> {
        let family = match &test {
            Some(test) => {
                let mut allowed = Vec::new();
                for dtype in DType::ALL {
                    allowed.extend(test.invoke((dtype.name(),))?.is_truthy()?.then_some(dtype));
                }
                Family::of_dtypes(&allowed)
            }
            None => Family::new(prefixes),
        };
        let types = shape.parse::<TypePattern>().or_raise()?.with_family(family);
        Ok(Self { types, test: test.map(Bound::unbind) })
    }

    fn allows(&self, dtype: &str) -> bool {
        self.types.allows_name(dtype)
    }

    fn dtypes(&self) -> Vec<&'static str> {
        DType::ALL.into_iter().filter(|&dtype| self.types.allows(dtype)).map(DType::name).collect()
    }

    fn labels(&self) -> Vec<Option<&str>> {
        let marks = self.types.entries().map(|entry| entry.marks);
        marks.map(|marks| marks.label.as_deref().filter(|_| !marks.is_run)).collect()
    }

    fn axes(&self) -> Vec<(Option<String>, Option<PySymInt>, bool, bool)> {
        let axes = self.types.entries().map(|entry| {
            let (name, formula) = (entry.name().map(ToString::to_string), entry.formula().cloned());
            (name, formula.map(PySymInt), entry.marks.is_run, entry.marks.broadcasts)
        });
        axes.collect()
    }

    fn has_plain_shape(&self) -> bool {
        self.types.has_plain_shape()
    }

    fn tensor_type(&self) -> PyResult<PyTensorType> {
        self.types.tensor_type().map(PyTensorType).or_raise()
    }
}

/// What is asked beyond the class.
pub enum Form {
    Instance,
    Array(Py<ArrayPattern>),
    /// The first of the parts that fits.
    Union,
    /// One item for each part.
    Tuple,
    /// Any number of items, each of which fits the one part.
    Items,
    /// The same of a mapping's values.
    Values,
    /// The parts that this `anyshape._base.contracts.trees.Split` finds.
    Parts(Py<PyAny>),
}

pub struct Expectation {
    pub form: Form,
    /// For messages.
    pub annotation: Py<PyAny>,
    /// What `isinstance` takes.
    pub classes: Py<PyAny>,
    pub parts: Vec<Expectation>,
}

impl Expectation {
    pub fn read(object: &Object<'_>) -> PyResult<Self> {
        let parts = object.getattr("parts")?;
        let parts: Vec<_> =
            parts.try_iter()?.map(|part| Self::read(&part?)).collect::<PyResult<_>>()?;
        let form = match (object.getattr("form")?.extract::<&str>()?, parts.len()) {
            ("instance", 0) => Form::Instance,
            ("array", 0) => Form::Array(object.getattr("pattern")?.extract()?),
            ("union", 1..) => Form::Union,
            ("tuple", _) => Form::Tuple,
            ("items", 1) => Form::Items,
            ("values", 1) => Form::Values,
            ("parts", _) => Form::Parts(object.getattr("split")?.unbind()),
            _ => return Err(PyValueError::new_err(format!("{object} is no expectation"))),
        };
        let (annotation, classes) = (object.getattr("annotation")?, object.getattr("classes")?);
        Ok(Self { form, annotation: annotation.unbind(), classes: classes.unbind(), parts })
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.annotation)?;
        visit.call(&self.classes)?;
        if let Form::Parts(split) = &self.form {
            visit.call(split)?;
        }
        self.parts.iter().try_for_each(|part| part.traverse(visit))
    }
}
