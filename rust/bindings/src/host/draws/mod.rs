//! Draws of single numbers that a loop makes without Python, from the caller's own generators.
//!
//! [`table`] lists the methods that have a C function, and [`loans`] gives those functions a
//! generator's state. Before a method is first used so, both draw from twin generators, and must
//! agree on every number and on the state afterwards. A method that fails that stays a host call.

mod loans;
mod pcg;
mod source;
mod table;
mod twister;
mod ziggurat;

use std::sync::OnceLock;

use anyshape_graph::call::{Argument, Form};
use anyshape_graph::{HostCall, Returns};
use anyshape_runtime::{Draw, GeneratorId, Parameter};
use anyshape_types::DType;
use loans::Class;
pub use loans::{Loans, free_lent_generators};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};
use table::{METHODS, Method, Takes};

use crate::invoke::{self, Invoke};

/// How often each of a method's examples is drawn when it is checked. It is odd, so that a spare
/// normal number or half a word is left over.
const TRIALS: usize = 101;

/// For each method and class, once it has been checked: the address of the function of NumPy's that
/// it needs, which is 0 if it needs none, or `None` if it has failed.
static CHECKED: [[OnceLock<Option<u64>>; Class::ALL.len()]; METHODS.len()] =
    [const { [const { OnceLock::new() }; Class::ALL.len()] }; METHODS.len()];

/// How to make `call` without Python, if it is a draw that can be.
pub fn find(py: Python<'_>, call: &HostCall) -> PyResult<Option<Draw>> {
    let named = call.callee().rsplit_once('.').and_then(|(class, name)| {
        Some((Class::ALL.into_iter().find(|each| each.name() == class)?, name))
    });
    let (Some((class, name)), Some(&Argument::Fetched(position)), Returns::Value) =
        (named, call.arguments.first(), call.returns)
    else {
        return Ok(None);
    };
    let fitting = METHODS.iter().zip(&CHECKED).find_map(|(method, checked)| {
        let is_named = method.classes.contains(&class) && method.name == name;
        Some((method, is_named.then(|| method.bind(call))??, &checked[class as usize]))
    });
    let Some((method, [a, b], checked)) = fitting else { return Ok(None) };
    if checked.get().is_none() {
        // No lock is held while Python runs. Another thread may be first.
        let _ = checked.set(method.check(py, class)?);
    }
    Ok(checked.get().copied().flatten().map(|exported| Draw {
        generator: GeneratorId { position, class: class as u8 },
        function: method.function,
        parameters: [Parameter::Constant(exported), a, b],
        dtype: method.dtype,
    }))
}

impl Takes {
    fn parameter(self, argument: Option<&Argument>) -> Option<Parameter> {
        Some(match (self, argument) {
            (_, Some(Argument::Operand(x))) if x.form == Form::Array || x.part.is_some() => None?,
            (Self::Int, Some(Argument::Operand(x))) => Parameter::Int(x.position),
            (_, Some(Argument::Operand(x))) => Parameter::Float(x.position),
            (Self::Int, Some(&Argument::Int(value))) => Parameter::Constant(value as u64),
            (Self::Int, _) => None?,
            (_, Some(&Argument::Int(value))) => Parameter::Constant((value as f64).to_bits()),
            (_, Some(&Argument::Float(bits))) => Parameter::Constant(bits),
            (Self::FloatOr(default), None) => Parameter::Constant(default.to_bits()),
            _ => None?,
        })
    }
}

impl Method {
    /// The parameters that `call` gives, if it gives nothing else that matters.
    fn bind(&self, call: &HostCall) -> Option<[Parameter; 2]> {
        let mut given = [None; 2];
        for (at, argument) in call.arguments[1..].iter().enumerate() {
            self.parameters.get(at)?;
            given[at] = Some(argument);
        }
        let mut flag = None;
        for (name, argument) in &call.keywords {
            match (self.parameters.iter().position(|(own, _)| *own == &**name), argument) {
                (Some(at), _) if given[at].is_none() => given[at] = Some(argument),
                (None, Argument::None) if matches!(&**name, "size" | "high") => {}
                (None, Argument::Bool(true)) if flag.is_none() => flag = Some(&**name),
                _ => return None,
            }
        }
        let mut parameters = [Parameter::Constant(0); 2];
        for (at, (_, takes)) in self.parameters.iter().enumerate() {
            parameters[at] = takes.parameter(given[at])?;
        }
        (flag == self.flag).then_some(parameters)
    }

    /// The address of the function of NumPy's that it needs, if it draws just as the method does.
    fn check(&self, py: Python<'_>, class: Class) -> PyResult<Option<u64>> {
        let Some(exported) = self.exported.map_or(Ok(Some(0)), |name| exported(py, name))? else {
            return Ok(None);
        };
        let (ours, theirs, loans) = (class.seeded(py)?, class.seeded(py)?, Loans::default());
        let method = theirs.getattr(self.name)?;
        let options = self.flag.map(|flag| [(flag, true)].into_py_dict(py)).transpose()?;
        let Some(loan) = loans.lend(ours.clone(), class as u8) else { return Ok(None) };
        let word = (&raw const loan.address).expose_provenance() as u64;
        for example in self.examples {
            let (mut words, mut arguments) = ([word, exported, 0, 0], Vec::new());
            for (at, (&value, (_, takes))) in example.iter().zip(self.parameters).enumerate() {
                let (bits, argument) = match takes {
                    Takes::Int => (value as i64 as u64, (value as i64).into_bound_py_any(py)?),
                    _ => (value.to_bits(), value.into_bound_py_any(py)?),
                };
                words[2 + at] = bits;
                arguments.push(argument);
            }
            for _ in 0..TRIALS {
                let expected = invoke::call(&method, &arguments, options.as_ref())?;
                let expected = match self.dtype {
                    DType::Int64 => expected.extract::<i64>()? as u64,
                    _ => expected.extract::<f64>()?.to_bits(),
                };
                // SAFETY: the loan lasts, and the exported function is the one that it names.
                if unsafe { self.function.attempt(words) } != Some(expected) {
                    return Ok(None);
                }
            }
        }
        loans.end();
        Ok(class.state(&ours)?.eq(class.state(&theirs)?)?.then_some(exported))
    }
}

/// The address of one of the C functions that NumPy exports for its distributions.
fn exported(py: Python<'_>, name: &str) -> PyResult<Option<u64>> {
    let (ctypes, module) = (py.import("ctypes")?, py.import(Class::Generator.module())?);
    let library = match ctypes.invoke_method("CDLL", (module.getattr("__file__")?,)) {
        Err(error) if error.is_instance_of::<PyOSError>(py) => return Ok(None),
        library => library?,
    };
    let Some(function) = library.getattr_opt(name)? else { return Ok(None) };
    let arguments = PyTuple::new(py, [function, ctypes.getattr("c_void_p")?])?;
    ctypes.invoke_method("cast", arguments)?.getattr("value")?.extract()
}
