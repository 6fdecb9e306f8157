//! Whether the filters of Python's `warnings` can turn a `RuntimeWarning` into an error.

use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyTuple, PyType};
use pyo3::{PyTypeInfo, ffi, intern};

use crate::invoke::Invoke;

/// Errs towards "yes", which costs only a copy of what the call overwrites.
pub fn runtime_warnings_may_raise(py: Python<'_>) -> bool {
    /// The filters as they last were, which keeps their addresses from being used again, and the
    /// answer.
    static LAST: Mutex<(Vec<Py<PyAny>>, bool)> = Mutex::new((Vec::new(), false));
    let Some(filters) = filters(py) else { return true };
    let last = || LAST.lock().unwrap_or_else(PoisonError::into_inner);
    {
        let (known, answer) = &*last();
        // SAFETY: the position is within the list, and the item is only compared.
        let item = |at: usize| unsafe { ffi::PyList_GET_ITEM(filters.as_ptr(), at as isize) };
        if known.len() == filters.len() && (0..known.len()).all(|at| known[at].as_ptr() == item(at))
        {
            return *answer;
        }
    }
    let known: Vec<_> = filters.iter().map(Bound::unbind).collect();
    let answer = known.iter().find_map(|filter| verdict(filter.bind(py))).unwrap_or(false);
    // The old filters are dropped after the lock, since that may run Python code.
    let _old = std::mem::replace(&mut *last(), (known, answer));
    answer
}

fn filters(py: Python<'_>) -> Option<Bound<'_, PyList>> {
    static MODULE: PyOnceLock<(Py<PyDict>, bool)> = PyOnceLock::new();
    let find = || {
        // From Python 3.14, each context may have filters of its own.
        let flag = py.import("sys")?.getattr("flags")?.getattr_opt("context_aware_warnings")?;
        let is_by_context = flag.map_or(Ok(false), |flag| flag.is_truthy())?;
        PyResult::Ok((py.import("warnings")?.dict().unbind(), is_by_context))
    };
    let (names, is_by_context) = MODULE.get_or_try_init(py, find).ok()?;
    let filters = match is_by_context {
        true => names.bind(py).get_item(intern!(py, "_get_filters")).ok()??.invoke(()).ok()?,
        false => names.bind(py).get_item(intern!(py, "filters")).ok()??,
    };
    filters.cast_into().ok()
}

/// Whether a `RuntimeWarning` that gets as far as `filter` may raise, unless later ones decide.
fn verdict(filter: &Bound<'_, PyAny>) -> Option<bool> {
    let Some([action, message, category, module, line]) =
        filter.cast::<PyTuple>().ok().map(|filter| filter.as_slice())
    else {
        return Some(true);
    };
    let ours = PyRuntimeWarning::type_object_raw(filter.py());
    // SAFETY: both are live classes.
    let is_other = |class: &Bound<'_, PyType>| unsafe {
        ffi::PyType_IsSubtype(ours, class.as_type_ptr()) == 0
    };
    if category.cast::<PyType>().is_ok_and(is_other) {
        return None;
    }
    if action.extract::<&str>().map_or(true, |action| action == "error") {
        return Some(true);
    }
    let takes_all = message.is_none() && module.is_none() && matches!(line.extract(), Ok(0));
    takes_all.then_some(false)
}
