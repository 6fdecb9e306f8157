//! The caller's `np.errstate`, read on every call in a few nanoseconds, and SciPy's counterpart.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

use anyshape_runtime::Flags;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use crate::invoke::Invoke;

/// The flags that become warnings. `None` if some flag raises, calls or prints instead, which only
/// NumPy can do at the right moment.
type Warnings = Option<Flags>;

/// A reference to the last value of NumPy's context variable, which is immutable, and what that
/// meant. The GIL keeps the two together, at less cost than a lock of their own.
static LAST: (AtomicPtr<ffi::PyObject>, AtomicU8) = (AtomicPtr::new(null_mut()), AtomicU8::new(0));
/// What stands there for `None`.
const MORE_THAN_WARNINGS: u8 = u8::MAX;

/// What the caller wants done about floating-point flags.
#[inline]
pub fn caller_warnings(py: Python<'_>) -> PyResult<Warnings> {
    let Some(setting) = current_setting(py) else { return ask_numpy(py) };
    if LAST.0.load(Relaxed) == setting.as_ptr() {
        let bits = LAST.1.load(Relaxed);
        return Ok((bits != MORE_THAN_WARNINGS).then(|| Flags::from_bits(bits)));
    }
    let warnings = ask_numpy(py)?;
    LAST.1.store(warnings.map_or(MORE_THAN_WARNINGS, Flags::bits), Relaxed);
    // SAFETY: it is null, or the reference that was put there. To drop it may run Python code, so
    // that comes last.
    drop(unsafe { Bound::from_owned_ptr_or_opt(py, LAST.0.swap(setting.into_ptr(), Relaxed)) });
    Ok(warnings)
}

/// The value of the private variable in which NumPy keeps its setting, if it still does.
fn current_setting(py: Python<'_>) -> Option<Bound<'_, PyAny>> {
    static VARIABLE: PyOnceLock<Option<Py<PyAny>>> = PyOnceLock::new();
    let find =
        || Some(py.import("numpy._core.umath").ok()?.getattr("_extobj_contextvar").ok()?.unbind());
    let variable = VARIABLE.get_or_init(py, find).as_ref()?;
    let mut value = null_mut();
    // SAFETY: the function checks the variable's type, and leaves a new reference or null in
    // `value`.
    unsafe {
        if ffi::PyContextVar_Get(variable.as_ptr(), null_mut(), &raw mut value) != 0 {
            drop(PyErr::take(py));
        }
        Bound::from_owned_ptr_or_opt(py, value)
    }
}

#[cold]
fn ask_numpy(py: Python<'_>) -> PyResult<Warnings> {
    let modes = py.import("numpy")?.invoke_method("geterr", ())?;
    let names = [
        ("divide", Flags::DIVIDE),
        ("over", Flags::OVERFLOW),
        ("under", Flags::UNDERFLOW),
        ("invalid", Flags::INVALID),
    ];
    let mut warnings = Flags::NONE;
    for (name, flag) in names {
        match modes.get_item(name)?.extract()? {
            "ignore" => {}
            "warn" => warnings |= flag,
            _ => return Ok(None),
        }
    }
    Ok(Some(warnings))
}

/// Whether `scipy.special.errstate` asks to hear of anything. The setting belongs to one thread,
/// and the loops report each element at once, so only SciPy itself can honour it.
pub fn scipy_reports_errors(py: Python<'_>) -> PyResult<bool> {
    static GETERR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let modes = GETERR.import(py, "scipy.special", "geterr")?.invoke(())?.cast_into::<PyDict>()?;
    let is = |text: &Bound<'_, PyAny>, word| text.extract::<&str>().is_ok_and(|text| text == word);
    // A lack of memory raises by default, but none of the loops that we borrow allocates.
    Ok(modes.iter().any(|(error, mode)| !is(&mode, "ignore") && !is(&error, "memory")))
}
