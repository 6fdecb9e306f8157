//! Finding the Python function behind a callable, and making the same callable with other code.
//!
//! The copy is made for each call. It then has the function's globals, cells and defaults as they
//! are now, and nothing keeps a function alive that its owner has let go.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyInt, PyTuple, PyType};
use pyo3::{ffi, intern};

use super::attributes::member_of;
use super::reads::function_part;
use crate::Object;
use crate::invoke;

type Pointer = *mut ffi::PyObject;

unsafe extern "C" {
    static mut PyMethod_Type: ffi::PyTypeObject;
    fn PyMethod_New(function: Pointer, receiver: Pointer) -> Pointer;
}

/// Given a function and its code, gives another function to call in its place, or none.
type Replace<'a, 'py> = &'a dyn Fn(&Object<'py>, &Object<'py>) -> PyResult<Option<Object<'py>>>;

/// `callee` with its function replaced. It may be a function, a method, a `partial` or an instance.
pub fn with_function<'py>(
    callee: &Object<'py>,
    replace: Replace<'_, 'py>,
) -> PyResult<Option<Object<'py>>> {
    static PARTIAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = callee.py();
    // SAFETY: both objects are live.
    let bind = |function: Object<'py>, receiver: &Object<'py>| unsafe {
        Bound::from_owned_ptr_or_err(py, PyMethod_New(function.as_ptr(), receiver.as_ptr()))
    };
    if let Some(code) = function_part(callee, ffi::PyFunction_GetCode) {
        return replace(callee, &code);
    }
    if callee.get_type_ptr() == &raw mut PyMethod_Type {
        let function = with_function(&callee.getattr(intern!(py, "__func__"))?, replace)?;
        return function.map(|f| bind(f, &callee.getattr(intern!(py, "__self__"))?)).transpose();
    }
    let partial = PARTIAL.import(py, "functools", "partial")?;
    if callee.is_exact_instance(partial) {
        let Some(function) = with_function(&callee.getattr(intern!(py, "func"))?, replace)? else {
            return Ok(None);
        };
        let leading = callee.getattr(intern!(py, "args"))?.cast_into::<PyTuple>()?;
        let keywords = callee.getattr(intern!(py, "keywords"))?.cast_into()?;
        let args: Vec<_> = std::iter::once(function).chain(leading).collect();
        return invoke::call(partial.as_any(), &args, Some(&keywords)).map(Some);
    }
    let method = member_of(&callee.get_type(), intern!(py, "__call__"));
    let code = method.as_ref().and_then(|method| function_part(method, ffi::PyFunction_GetCode));
    let Some((method, code)) = method.zip(code) else { return Ok(None) };
    replace(&method, &code)?.map(|function| bind(function, callee)).transpose()
}

/// A copy of `function` with other code and cells. An int among those stands for the cell that
/// `function` has at that position.
pub fn rebuilt<'py>(
    function: &Object<'py>,
    code: &Object<'py>,
    cells: Bound<'py, PyTuple>,
) -> PyResult<Object<'py>> {
    let py = function.py();
    let closure = match function_part(function, ffi::PyFunction_GetClosure) {
        Some(own) => {
            let cell = |cell: Object<'py>| {
                if cell.is_exact_instance_of::<PyInt>() { own.get_item(cell) } else { Ok(cell) }
            };
            PyTuple::new(py, cells.iter().map(cell).collect::<PyResult<Vec<_>>>()?)?
        }
        None => cells,
    };
    let name = function.getattr(intern!(py, "__qualname__"))?;
    let pointer = function.as_ptr();
    // SAFETY: `function` is a function, whose parts are borrowed or null, and the splitter gives
    // the closure a cell for each free variable of the code.
    unsafe {
        let globals = ffi::PyFunction_GetGlobals(pointer);
        let copy = ffi::PyFunction_NewWithQualName(code.as_ptr(), globals, name.as_ptr());
        let copy = Bound::from_owned_ptr_or_err(py, copy)?;
        let set = |setter: unsafe extern "C" fn(Pointer, Pointer) -> i32, part: Pointer| {
            let has_failed = !part.is_null() && setter(copy.as_ptr(), part) != 0;
            if has_failed { Err(PyErr::fetch(py)) } else { Ok(()) }
        };
        set(ffi::PyFunction_SetClosure, closure.as_ptr())?;
        set(ffi::PyFunction_SetDefaults, ffi::PyFunction_GetDefaults(pointer))?;
        set(ffi::PyFunction_SetKwDefaults, ffi::PyFunction_GetKwDefaults(pointer))?;
        Ok(copy)
    }
}
