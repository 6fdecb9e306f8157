//! The contract of a whole function, and the finding of each parameter's value in a call.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use super::expectation::Expectation;
use super::inspection::Inspection;
use super::values::{Real, Traced, ValueSource};
use crate::Object;
use crate::invoke::{self, Invoke, check_stack};

// The values of `inspect.Parameter.kind`.
const POSITIONAL_OR_KEYWORD: u8 = 1;
const VAR_POSITIONAL: u8 = 2;
const KEYWORD_ONLY: u8 = 3;
const VAR_KEYWORD: u8 = 4;

struct Parameter {
    name: Py<PyString>,
    kind: u8,
    /// `inspect.Parameter.empty` if there is none.
    default: Py<PyAny>,
    expectation: Option<Expectation>,
}

type ParameterFields<'py> = (Py<PyString>, u8, Py<PyAny>, Option<Object<'py>>);

impl Parameter {
    fn has_keyword(&self) -> bool {
        matches!(self.kind, POSITIONAL_OR_KEYWORD | KEYWORD_ONLY)
    }
}

/// An `{argument}` of some shape.
struct Formula {
    text: String,
    /// The positions of the parameters that it names.
    operands: Vec<usize>,
    /// `None` if it is only a name.
    function: Option<Py<PyAny>>,
}

#[pyclass(frozen, module = "anyshape._core")]
pub struct Contract {
    parameters: Vec<Parameter>,
    result: Option<Expectation>,
    formulas: Vec<Formula>,
    /// Turns a violation into the exception to raise.
    make_error: Py<PyAny>,
}

#[pymethods]
impl Contract {
    #[new]
    fn new(
        parameters: Vec<ParameterFields<'_>>,
        result: Option<Object<'_>>,
        formulas: Vec<(String, Vec<usize>, Option<Py<PyAny>>)>,
        make_error: Py<PyAny>,
    ) -> PyResult<Self> {
        let read = |object: Option<Object<'_>>| object.as_ref().map(Expectation::read).transpose();
        if formulas.iter().flat_map(|formula| &formula.1).any(|&at| at >= parameters.len()) {
            return Err(PyTypeError::new_err("a formula names no parameter"));
        }
        let parameters = parameters.into_iter().map(|(name, kind, default, expectation)| {
            Ok(Parameter { name, kind, default, expectation: read(expectation)? })
        });
        let formula = |(text, operands, function)| Formula { text, operands, function };
        Ok(Self {
            parameters: parameters.collect::<PyResult<_>>()?,
            result: read(result)?,
            formulas: formulas.into_iter().map(formula).collect(),
            make_error,
        })
    }

    #[pyo3(signature = (args, tracer = None, kwargs = None))]
    fn accepts<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        tracer: Option<Object<'py>>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<bool> {
        let call = Call { contract: self, args, kwargs };
        match tracer {
            Some(tracer) => call.is_accepted(&Traced(call, tracer)),
            None => call.is_accepted(&Real(call)),
        }
    }

    #[pyo3(signature = (function, args, kwargs, tracer = None))]
    fn run<'py>(
        &self,
        function: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
        tracer: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let call = Call { contract: self, args, kwargs: Some(kwargs) };
        match tracer {
            Some(tracer) => call.run(function, &Traced(call, tracer)),
            None => call.run(function, &Real(call)),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.parameters.iter().try_for_each(|parameter| visit.call(&parameter.default))?;
        self.formulas.iter().try_for_each(|formula| visit.call(&formula.function))?;
        let expected = self.parameters.iter().map(|parameter| &parameter.expectation);
        expected.chain([&self.result]).flatten().try_for_each(|each| each.traverse(&visit))?;
        visit.call(&self.make_error)
    }
}

/// One call of a function that has a contract.
#[derive(Clone, Copy)]
pub struct Call<'a, 'py> {
    pub contract: &'a Contract,
    pub args: &'a Bound<'py, PyTuple>,
    pub kwargs: Option<&'a Bound<'py, PyDict>>,
}

impl<'a, 'py> Call<'a, 'py> {
    /// Checks the arguments, calls `function`, and checks its result.
    #[inline]
    pub fn run(
        self,
        function: &Object<'py>,
        values: &impl ValueSource<'py>,
    ) -> PyResult<Object<'py>> {
        let (py, mut inspection) = (function.py(), Inspection::new(values));
        if self.arguments_fit(&mut inspection)? {
            check_stack()?;
            let result = invoke::call(function, self.args.as_slice(), self.kwargs)?;
            let Some(expectation) = &self.contract.result else { return Ok(result) };
            let name = intern!(py, "return");
            if inspection.fits(name, result.clone(), expectation)? && inspection.settle()? {
                return Ok(result);
            }
        }
        Err(PyErr::from_value(self.contract.make_error.bind(py).invoke(inspection.violation(py)?)?))
    }

    fn is_accepted(self, values: &impl ValueSource<'py>) -> PyResult<bool> {
        self.arguments_fit(&mut Inspection::new(values))
    }

    /// A parameter that is given no value is not checked: it has a default, or the call will fail.
    #[inline]
    fn arguments_fit<V: ValueSource<'py>>(
        self,
        inspection: &mut Inspection<'a, 'py, V>,
    ) -> PyResult<bool> {
        for (position, parameter) in self.contract.parameters.iter().enumerate() {
            if let Some(expectation) = &parameter.expectation
                && let Some(value) = self.value(position)?
                && !inspection.fits(parameter.name.bind(value.py()), value, expectation)?
            {
                return Ok(false);
            }
        }
        inspection.settle()
    }

    /// What the call gives the parameter at `position`.
    #[inline]
    fn value(self, position: usize) -> PyResult<Option<Object<'py>>> {
        let parameter = &self.contract.parameters[position];
        match (parameter.kind, self.kwargs) {
            (..VAR_POSITIONAL, _) if position < self.args.len() => {
                self.args.get_item(position).map(Some)
            }
            (VAR_POSITIONAL, _) => Ok(Some(self.args.get_slice(position, usize::MAX).into_any())),
            (VAR_KEYWORD, _) => self.other_keywords().map(Some),
            (_, Some(kwargs)) if parameter.has_keyword() => kwargs.get_item(&parameter.name),
            _ => Ok(None),
        }
    }

    fn other_keywords(self) -> PyResult<Object<'py>> {
        let others = self.kwargs.map_or_else(|| Ok(PyDict::new(self.args.py())), Bound::copy)?;
        for parameter in &self.contract.parameters {
            if parameter.has_keyword() && others.contains(&parameter.name)? {
                others.del_item(&parameter.name)?;
            }
        }
        Ok(others.into_any())
    }

    /// The value of the `{argument}` with this text. What the contract holds passes through
    /// `admit`.
    pub fn formula(
        self,
        text: &str,
        admit: impl Fn(&Object<'py>) -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, contract) = (self.args.py(), self.contract);
        let unknown = || PyTypeError::new_err(format!("`{text}` is not part of the contract"));
        let formula =
            contract.formulas.iter().find(|each| each.text == text).ok_or_else(unknown)?;
        let mut operands = formula.operands.iter().map(|&position| match self.value(position)? {
            Some(value) => Ok(value),
            None => admit(contract.parameters[position].default.bind(py)),
        });
        match &formula.function {
            Some(function) => {
                let operands = PyTuple::new(py, operands.collect::<PyResult<Vec<_>>>()?)?;
                admit(function.bind(py))?.invoke(operands)
            }
            None => operands.next().ok_or_else(unknown)?,
        }
    }
}
