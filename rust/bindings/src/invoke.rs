//! Calling Python from Rust, in a way that survives the interpreter's exit and deep recursion.
//!
//! Before Python 3.14, a daemon thread that asks for the GIL during shutdown is ended with
//! `pthread_exit`, which unwinds its stack. Unwinding through Rust's frames aborts the process, so
//! such a thread is put to sleep here instead, as newer Pythons do themselves. `clippy.toml` forbids
//! PyO3's own ways of calling.

use std::cell::Cell;
use std::ptr::null_mut;

use pyo3::exceptions::PyRecursionError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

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
    let kwargs = kwargs.map_or(null_mut(), Bound::as_ptr);
    // SAFETY: the function takes positional arguments, and then a dict or null.
    unsafe { vectorcall(ffi::PyObject_VectorcallDict, function, args, args.len(), kwargs) }
}

/// `function(*values)`, where the last values are the keyword arguments called `names`. Those must
/// be distinct strings.
pub fn call_with_names<'py>(
    function: &Object<'py>,
    values: &[Object<'py>],
    names: &Bound<'py, PyTuple>,
) -> PyResult<Object<'py>> {
    // For some versions of Python, PyO3 writes this one in Rust, which could not unwind.
    unsafe extern "C" {
        fn PyObject_Vectorcall(
            f: Pointer,
            args: *const Pointer,
            n: usize,
            names: Pointer,
        ) -> Pointer;
    }
    let count = values.len().checked_sub(names.len()).expect("each name has a value");
    // SAFETY: `values` has the positional arguments, and then one for each name.
    unsafe { vectorcall(PyObject_Vectorcall, function, values, count, names.as_ptr()) }
}

/// # Safety
///
/// `values`, `count` and `keywords` must be as `entry` takes them.
#[inline]
unsafe fn vectorcall<'py>(
    entry: Vectorcall,
    function: &Object<'py>,
    values: &[Object<'py>],
    count: usize,
    keywords: Pointer,
) -> PyResult<Object<'py>> {
    // SAFETY: the two ABIs differ only in that the second may unwind, as this function does.
    let entry = unsafe { std::mem::transmute::<Vectorcall, Unwinding>(entry) };
    // The optimiser must not see the declaration behind the pointer, which promises no unwinding.
    let (entry, sleep) = (std::hint::black_box(entry), Sleep);
    // SAFETY: every object is live, and a `Bound` is laid out as a pointer.
    let result = unsafe { entry(function.as_ptr(), values.as_ptr().cast(), count, keywords) };
    std::mem::forget(sleep);
    // SAFETY: the call has returned a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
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
