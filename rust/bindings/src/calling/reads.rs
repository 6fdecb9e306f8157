//! Replaying what a trace read from outside, and checking that it would be traced alike.
//!
//! The tracer's guard builder records a list of steps. One kind fetches an object into the next slot; the
//! other checks a slot, and may make it the graph's next input. No step runs the user's code.

use anyshape_runtime::{Argument, HostArray};
use anyshape_types::DType;
use numpy::PyUntypedArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit, ffi};
use smallvec::SmallVec;

use super::Call;
use super::attributes::attribute;
use crate::host::{Array, scalars};
use crate::{Object, dtype, invoke};

/// A step, the slot that it starts from, and the object that it needs.
pub struct GuardStep {
    action: Action,
    pub slot: usize,
    object: Py<PyAny>,
}

#[derive(Clone, Copy)]
enum Action {
    Fetch(Fetch),
    Check(Check),
}

#[derive(Clone, Copy)]
enum Fetch {
    Function,
    Argument(usize),
    Keyword,
    Constant,
    /// A function's globals.
    Globals,
    /// What a cell of a function's closure holds.
    Cell(usize),
    /// The cell itself.
    CellObject(usize),
    Attribute,
    Entry,
    Item(usize),
    TypeOf,
    /// An item counted from the end, where 1 is the last.
    ItemFromEnd(usize),
    /// The length of a list, a deque or a dict.
    Length,
    /// What the object, a function of ours, makes of it: a number, say, or an array.
    Converted,
    /// What such a function makes of it and of the object in another slot.
    Compared(usize),
}

#[derive(Clone, Copy)]
enum Check {
    /// The call has this many positional arguments, and these keywords in this order.
    Signature(usize),
    Is,
    /// It is of the same type as the object, and equal to it.
    Equals,
    HasType,
    Length(usize),
    /// It is a dict with these keys in this order.
    Keys,
    /// It is a function with this code.
    Code,
    SameAs(usize),
    /// No two of the slots that the object lists hold the same object.
    Distinct,
    Missing,
    /// It is an ndarray or an int, but not one that a plan can take.
    Foreign,
    Array(DType, usize),
    /// It is a NumPy scalar of this type.
    Scalar,
    Int,
    Float,
}

/// What the steps have found. A slot is empty where there was nothing to fetch.
#[derive(Default)]
pub struct Found<'py> {
    pub slots: SmallVec<[Option<Object<'py>>; 32]>,
    pub inputs: SmallVec<[Argument<Array<'py>>; 8]>,
    /// The items of containers that have been looked through.
    items: usize,
}

impl<'py> Found<'py> {
    /// The slots as the list that a call's effects use, with room for the objects that they make.
    pub fn listed(&self, py: Python<'py>, made: usize) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, (0..self.slots.len() + made).map(|at| self.slots.get(at)?.as_ref()))
    }

    /// Roughly how many nanoseconds it has taken to find all this, and to check its sizes.
    pub fn cost(&self) -> i64 {
        (40 + 15 * self.slots.len() + 40 * self.items) as i64
    }
}

/// Whether a plan can read `object` in place.
#[pyfunction]
pub fn is_readable(object: &Object<'_>) -> bool {
    Array::new(object).is_some()
}

/// Runs `steps` with no arguments. Gives the slots, and the position of a check that fails.
#[pyfunction]
pub fn replayed<'py>(
    steps: Vec<GuardStep>,
    function: &Object<'py>,
) -> PyResult<(Vec<Option<Object<'py>>>, Option<usize>)> {
    let mut found = Found::default();
    let failed = replay(&steps, Call { function, args: &[], kwargs: None }, &mut found)?;
    Ok((found.slots.into_vec(), failed))
}

impl FromPyObject<'_, '_> for GuardStep {
    type Error = PyErr;

    fn extract(step: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, slot, object, number): (Bound<'_, PyString>, usize, Object<'_>, usize) =
            step.extract()?;
        let (fetch, check) = (Action::Fetch, Action::Check);
        let action = match name.to_str()? {
            "function" => fetch(Fetch::Function),
            "argument" => fetch(Fetch::Argument(number)),
            "keyword" => fetch(Fetch::Keyword),
            "constant" => fetch(Fetch::Constant),
            "globals" => fetch(Fetch::Globals),
            "cell" => fetch(Fetch::Cell(number)),
            "cell_object" => fetch(Fetch::CellObject(number)),
            "attribute" => fetch(Fetch::Attribute),
            "entry" => fetch(Fetch::Entry),
            "item" => fetch(Fetch::Item(number)),
            "item_from_end" => fetch(Fetch::ItemFromEnd(number)),
            "length_of" => fetch(Fetch::Length),
            "type_of" => fetch(Fetch::TypeOf),
            "converted" => fetch(Fetch::Converted),
            "compared" => fetch(Fetch::Compared(number)),
            "signature" => check(Check::Signature(number)),
            "is" => check(Check::Is),
            "equals" => check(Check::Equals),
            "has_type" => check(Check::HasType),
            "length" => check(Check::Length(number)),
            "keys" => check(Check::Keys),
            "code" => check(Check::Code),
            "same_as" => check(Check::SameAs(number)),
            "distinct" => check(Check::Distinct),
            "missing" => check(Check::Missing),
            "foreign" => check(Check::Foreign),
            "array" => check(Check::Array(dtype::from_python(&object)?, number)),
            "scalar"
                if object
                    .cast::<PyType>()?
                    .is_subclass(&step.py().import("numpy")?.getattr("generic")?)? =>
            {
                check(Check::Scalar)
            }
            "int" => check(Check::Int),
            "float" => check(Check::Float),
            name => return Err(PyValueError::new_err(format!("unknown step {name:?}"))),
        };
        Ok(Self { action, slot, object: object.unbind() })
    }
}

/// Runs `steps` for `call`. Returns the position of the first check that does not hold, if any.
///
/// An error is not the function's, but comes from a signal handler or a lack of memory.
#[inline]
pub fn replay<'py>(
    steps: &[GuardStep],
    call: Call<'_, 'py>,
    found: &mut Found<'py>,
) -> PyResult<Option<usize>> {
    let py = call.function.py();
    for (position, step) in steps.iter().enumerate() {
        let (subject, object) =
            (found.slots.get(step.slot).and_then(Option::as_ref), step.object.bind(py));
        let holds = match (step.action, subject) {
            (Action::Fetch(Fetch::Converted), Some(subject)) => {
                found.items += 4 + subject.cast::<PyList>().map_or(0, |list| list.len());
                let converted = invoke::call(object, std::slice::from_ref(subject), None)?;
                found.slots.push(Some(converted));
                true
            }
            (Action::Fetch(Fetch::Compared(other)), Some(subject)) => {
                let other = found.slots.get(other).cloned().flatten();
                let compare = |other| invoke::call(object, &[subject.clone(), other], None);
                found.slots.push(other.map(compare).transpose()?);
                true
            }
            (Action::Fetch(fetch), _) => {
                let fetched = fetch.run(call, subject, object);
                found.slots.push(fetched);
                true
            }
            (Action::Check(Check::Signature(count)), _) => {
                let no_keywords = || object.cast::<PyTuple>().is_ok_and(|names| names.is_empty());
                call.args.len() == count
                    && call.kwargs.map_or_else(no_keywords, |kwargs| has_keys(kwargs, object))
            }
            (Action::Check(Check::Distinct), _) => are_distinct(object.cast()?, &found.slots),
            (Action::Check(check), None) => matches!(check, Check::Missing),
            (Action::Check(Check::SameAs(other)), Some(subject)) => found
                .slots
                .get(other)
                .and_then(Option::as_ref)
                .is_some_and(|other| other.is(subject)),
            (Action::Check(check), Some(subject)) => check.run(subject, object, &mut found.inputs),
        };
        if !holds {
            return Ok(Some(position));
        }
    }
    Ok(None)
}

pub fn traverse(steps: &[GuardStep], visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
    steps.iter().try_for_each(|step| visit.call(&step.object))
}

fn is_function(object: &Object<'_>) -> bool {
    // SAFETY: the object is live.
    unsafe { ffi::PyFunction_Check(object.as_ptr()) != 0 }
}

/// A part of a Python function, which `part` gives as a borrowed reference or null.
pub(super) fn function_part<'py>(
    function: &Object<'py>,
    part: unsafe extern "C" fn(*mut ffi::PyObject) -> *mut ffi::PyObject,
) -> Option<Object<'py>> {
    // SAFETY: `part` is one of CPython's accessors of functions, and this is a function.
    is_function(function).then(|| unsafe {
        Bound::from_borrowed_ptr_or_opt(function.py(), part(function.as_ptr()))
    })?
}

fn equals(a: &Object<'_>, b: &Object<'_>) -> bool {
    a.is(b) || a.get_type_ptr() == b.get_type_ptr() && a.eq(b).unwrap_or(false)
}

fn are_distinct(positions: &Bound<'_, PyTuple>, slots: &[Option<Object<'_>>]) -> bool {
    let address = |position: &Object<'_>| {
        Some(slots.get(position.extract::<usize>().ok()?)?.as_ref()?.as_ptr())
    };
    let mut addresses: SmallVec<[_; 32]> = positions.as_slice().iter().map(address).collect();
    addresses.sort_unstable();
    addresses.windows(2).all(|pair| pair[0] != pair[1])
}

fn cell<'py>(function: &Object<'py>, position: usize) -> Option<Object<'py>> {
    let cells = function_part(function, ffi::PyFunction_GetClosure)?.cast_into::<PyTuple>().ok()?;
    cells.as_slice().get(position).cloned()
}

/// An item of a tuple, a list or a deque. An earlier step has checked that it is one.
#[inline]
fn item<'py>(sequence: &Object<'py>, position: usize) -> Option<Object<'py>> {
    if let Ok(tuple) = sequence.cast::<PyTuple>() {
        return tuple.as_slice().get(position).cloned();
    }
    match sequence.cast::<PyList>() {
        Ok(list) => list.get_item(position).ok(),
        Err(_) => sequence.get_item(position).ok(),
    }
}

fn has_keys(dict: &Bound<'_, PyDict>, keys: &Object<'_>) -> bool {
    keys.cast::<PyTuple>().is_ok_and(|keys| {
        dict.len() == keys.len()
            && dict.iter().zip(keys.iter_borrowed()).all(|((key, _), wanted)| equals(&key, &wanted))
    })
}

impl Fetch {
    #[inline]
    fn run<'py>(
        self,
        call: Call<'_, 'py>,
        from: Option<&Object<'py>>,
        key: &Object<'py>,
    ) -> Option<Object<'py>> {
        let py = key.py();
        match self {
            Self::Function => Some(call.function.clone()),
            Self::Argument(position) => call.args.get(position).cloned(),
            Self::Keyword => call.kwargs?.get_item(key).ok()?,
            Self::Constant => Some(key.clone()),
            Self::Globals => function_part(from?, ffi::PyFunction_GetGlobals),
            // SAFETY: a closure holds only cells. An empty one gives null, with no exception.
            Self::Cell(position) => unsafe {
                Bound::from_owned_ptr_or_opt(py, ffi::PyCell_Get(cell(from?, position)?.as_ptr()))
            },
            Self::CellObject(position) => cell(from?, position),
            Self::Attribute => attribute(from?, key),
            Self::Entry => from?.cast::<PyDict>().ok()?.get_item(key).ok()?,
            Self::Item(position) => item(from?, position),
            Self::TypeOf => Some(from?.get_type().into_any()),
            Self::ItemFromEnd(distance) => item(from?, from?.len().ok()?.checked_sub(distance)?),
            Self::Length => Some(PyInt::new(py, from?.len().ok()?).into_any()),
            // `replay` runs these, since they can raise.
            Self::Converted | Self::Compared(_) => None,
        }
    }
}

impl Check {
    #[inline]
    fn run<'py>(
        self,
        subject: &Object<'py>,
        object: &Object<'py>,
        inputs: &mut SmallVec<[Argument<Array<'py>>; 8]>,
    ) -> bool {
        let has_type = || subject.get_type_ptr().cast() == object.as_ptr();
        let int = || subject.cast_exact::<PyInt>().ok()?.extract::<i64>().ok();
        let input = match self {
            Self::Is => return subject.is(object),
            Self::Equals => return equals(subject, object),
            Self::HasType => return has_type(),
            Self::Length(len) => return subject.len().is_ok_and(|actual| actual == len),
            Self::Keys => return subject.cast::<PyDict>().is_ok_and(|dict| has_keys(dict, object)),
            Self::Code => {
                return function_part(subject, ffi::PyFunction_GetCode)
                    .is_some_and(|code| code.is(object));
            }
            Self::Foreign => {
                return subject.is_exact_instance_of::<PyUntypedArray>() && !is_readable(subject)
                    || subject.is_exact_instance_of::<PyInt>() && int().is_none();
            }
            Self::Signature(_) | Self::SameAs(_) | Self::Distinct | Self::Missing => return false,
            Self::Array(dtype, rank) => {
                let fits = |array: &Array<'py>| {
                    array.header().dtype == dtype && array.header().dims.len() == rank
                };
                Array::new(subject).filter(fits).map(Argument::Array)
            }
            // SAFETY: the step was made only for a subclass of `numpy.generic`.
            Self::Scalar => has_type()
                .then(|| unsafe { scalars::as_input(subject) })
                .flatten()
                .map(Argument::Array),
            Self::Int => int().map(Argument::Int),
            Self::Float => {
                subject.cast_exact::<PyFloat>().ok().map(|float| Argument::Float(float.value()))
            }
        };
        input.map(|input| inputs.push(input)).is_some()
    }
}
