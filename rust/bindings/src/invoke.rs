//! Calling Python from Rust, in a way that survives the interpreter's exit and deep recursion.
//!
//! Before Python 3.14, a daemon thread that asks for the GIL during shutdown is ended with
//! `pthread_exit`, which unwinds its stack. Unwinding through Rust's frames aborts the process, so
//! such a thread is put to sleep here instead, as newer Pythons do themselves. `clippy.toml`
//! forbids PyO3's own ways of calling.

use std::cell::Cell;
use std::ptr::null_mut;

use pyo3::exceptions::PyRecursionError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCFunction, PyDict, PyString, PyTuple};

use crate::Object;

type Pointer = *mut ffi::PyObject;
type Vectorcall = unsafe extern "C" fn(Pointer, *const Pointer, usize, Pointer) -> Pointer;
type Unwinding = unsafe extern "C-unwind" fn(Pointer, *const Pointer, usize, Pointer) -> Pointer;

/// Never lets an unwinding thread get past it.
struct Sleep;

impl Drop for Sleep {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// `function(*args, **kwargs)`.
pub fn call<'py>(
    function: &Object<'py>,
    args: &[Object<'py>],
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    let (kwargs, values) = (kwargs.map_or(null_mut(), Bound::as_ptr), args.as_ptr().cast());
    // SAFETY: every object is live, and a `Bound` is laid out as a pointer. The call returns a new
    // reference, or null with an exception set.
    unsafe {
        let result =
            vectorcall(ffi::PyObject_VectorcallDict, function.as_ptr(), values, args.len(), kwargs);
        Bound::from_owned_ptr_or_err(function.py(), result)
    }
}

/// # Safety
///
/// The arguments must be as `entry` takes them.
#[inline]
unsafe fn vectorcall(
    entry: Vectorcall,
    function: Pointer,
    values: *const Pointer,
    count: usize,
    keywords: Pointer,
) -> Pointer {
    // SAFETY: the two ABIs differ only in that the second may unwind, as this function does.
    let entry = unsafe { std::mem::transmute::<Vectorcall, Unwinding>(entry) };
    // The optimiser must not see the declaration behind the pointer, which promises no unwinding.
    let (entry, sleep) = (std::hint::black_box(entry), Sleep);
    // SAFETY: by this function's contract.
    let result = unsafe { entry(function, values, count, keywords) };
    std::mem::forget(sleep);
    result
}

/// A callable that passes its last arguments on to `function` as the keywords `names`, which must
/// be distinct. Unlike `**kwargs`, it builds and unpacks no dict.
pub fn with_keywords<'py>(
    function: &Object<'py>,
    names: &[Bound<'py, PyString>],
) -> PyResult<Object<'py>> {
    struct Definition(ffi::PyMethodDef);
    // SAFETY: it points only to a static string and to a function, and is never written.
    unsafe impl Sync for Definition {}
    static DEFINITION: Definition = Definition(ffi::PyMethodDef {
        ml_name: c"with_keywords".as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunctionFast: pass_keywords },
        ml_flags: ffi::METH_FASTCALL,
        ml_doc: std::ptr::null(),
    });
    let py = function.py();
    let pair = (function, PyTuple::new(py, names)?).into_pyobject(py)?;
    // SAFETY: CPython only reads the definition, and takes its own reference to the pair.
    unsafe {
        let made = ffi::PyCFunction_New((&raw const DEFINITION.0).cast_mut(), pair.as_ptr());
        Bound::from_owned_ptr_or_err(py, made)
    }
}

unsafe extern "C" fn pass_keywords(pair: Pointer, values: *mut Pointer, len: isize) -> Pointer {
    // For some versions of Python, PyO3 writes this one in Rust, which could not unwind.
    unsafe extern "C" {
        fn PyObject_Vectorcall(
            f: Pointer,
            args: *const Pointer,
            n: usize,
            names: Pointer,
        ) -> Pointer;
    }
    // SAFETY: `pair` is the tuple that `with_keywords` made, and CPython gives `len` live values.
    unsafe {
        let [function, names] = [0, 1].map(|position| ffi::PyTuple_GET_ITEM(pair, position));
        let Ok(count) = usize::try_from(len - ffi::PyTuple_GET_SIZE(names)) else {
            ffi::PyErr_SetString(ffi::PyExc_TypeError, c"a keyword has no value".as_ptr());
            return null_mut();
        };
        vectorcall(PyObject_Vectorcall, function, values, count, names)
    }
}

/// [`call`], with arguments that are yet to be converted.
pub trait Invoke<'py> {
    fn invoke(&self, args: impl IntoPyObject<'py, Target = PyTuple>) -> PyResult<Object<'py>>;

    fn invoke_method(
        &self,
        name: impl IntoPyObject<'py, Target = PyString>,
        args: impl IntoPyObject<'py, Target = PyTuple>,
    ) -> PyResult<Object<'py>>;
}

impl<'py, T> Invoke<'py> for Bound<'py, T> {
    fn invoke(&self, args: impl IntoPyObject<'py, Target = PyTuple>) -> PyResult<Object<'py>> {
        let args =
            pyo3::BoundObject::into_bound(args.into_pyobject(self.py()).map_err(Into::into)?);
        call(self.as_any(), args.as_slice(), None)
    }

    fn invoke_method(
        &self,
        name: impl IntoPyObject<'py, Target = PyString>,
        args: impl IntoPyObject<'py, Target = PyTuple>,
    ) -> PyResult<Object<'py>> {
        self.as_any().getattr(name)?.invoke(args)
    }
}

/// Raises `RecursionError` if the C stack is nearly full.
///
/// Python's own functions call each other without using that stack, so the recursion limit does
/// not protect it from a function that calls itself through one of ours.
#[pyfunction]
pub fn check_stack() -> PyResult<()> {
    const RESERVE: usize = 256 << 10;
    thread_local!(static MOST_ROOM: Cell<usize> = const { Cell::new(0) });
    let Some(room) = stacker::remaining_stack() else { return Ok(()) };
    MOST_ROOM.set(MOST_ROOM.get().max(room));
    // A thread with a small stack keeps a part of what it has.
    if room < RESERVE.min(MOST_ROOM.get() / 3) {
        return Err(PyRecursionError::new_err(
            "maximum recursion depth exceeded: the stack is full",
        ));
    }
    Ok(())
}

/// Has `hook` called in the child after each fork.
pub fn in_each_child(hook: Bound<'_, PyCFunction>) -> PyResult<()> {
    let py = hook.py();
    if let Some(register_at_fork) = py.import("os")?.getattr_opt("register_at_fork")? {
        call(&register_at_fork, &[], Some(&[("after_in_child", hook)].into_py_dict(py)?))?;
    }
    Ok(())
}
