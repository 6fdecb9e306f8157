//! What an annotation asks of a value, as `anyshape._base.contracts.reading` has worked it out.

use anyshape_types::DType;
use anyshape_types::contract::{DTypePattern, Extent, ShapePattern};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use crate::Object;
use crate::invoke::Invoke;
use crate::types::{OrRaise, PySymInt};

#[pyclass(frozen, module = "anyshape._core")]
pub struct ArrayPattern {
    pub dtypes: DTypePattern,
    /// Says whether any other dtype is allowed, in place of `dtypes`.
    pub test: Option<Py<PyAny>>,
    pub shape: ShapePattern,
}

#[pymethods]
impl ArrayPattern {
    #[new]
    #[pyo3(signature = (families, shape, test = None))]
    fn new(families: Vec<String>, shape: &str, test: Option<Object<'_>>) -> PyResult<Self> {
        let dtypes = match &test {
            Some(test) => {
                let mut allowed = Vec::new();
                for dtype in DType::ALL {
                    allowed.extend(test.invoke((dtype.name(),))?.is_truthy()?.then_some(dtype));
                }
                DTypePattern::of_dtypes(&allowed)
            }
            None => DTypePattern::new(families),
        };
        Ok(Self { dtypes, test: test.map(Bound::unbind), shape: shape.parse().or_raise()? })
    }

    fn allows(&self, dtype: &str) -> bool {
        self.dtypes.allows_name(dtype)
    }

    fn dtypes(&self) -> Vec<&'static str> {
        DType::ALL.into_iter().filter(|&dtype| self.dtypes.allows(dtype)).map(DType::name).collect()
    }

    fn labels(&self) -> Vec<Option<&str>> {
        self.shape
            .axes()
            .iter()
            .map(|axis| axis.label.as_deref().filter(|_| !axis.is_run))
            .collect()
    }

    fn axes(&self) -> Vec<(Option<String>, Option<PySymInt>, bool, bool)> {
        let axes = self.shape.axes().iter().map(|axis| {
            let (name, formula) = match &axis.extent {
                Extent::Any => (None, None),
                Extent::Name(name) => (Some(name.to_string()), None),
                Extent::Exactly(formula) => (None, Some(PySymInt(formula.clone()))),
            };
            (name, formula, axis.is_run, axis.broadcasts)
        });
        axes.collect()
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
