//! CPython's vectorcall protocol, which PyO3 does not offer. It spares each call a tuple.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::panic::PanicException;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::dispatcher::Dispatcher;
use crate::Object;

/// The field of a [`Dispatcher`] in which CPython finds the function to call.
#[repr(transparent)]
pub struct Entry(ffi::vectorcallfunc);

impl Entry {
    pub const NEW: Self = Self(enter);

    /// Tells the class of `owner` where its instances keep this, unless it overrides `__call__`.
    pub fn announce(&self, owner: &Bound<'_, Dispatcher>) {
        let (class, base) = (owner.get_type_ptr(), owner.py().get_type::<Dispatcher>());
        let offset = std::ptr::from_ref(self).addr() - owner.as_ptr().addr();
        // SAFETY: both classes are live and the GIL is held. Every instance of the first is a
        // `Dispatcher`, and so has an entry at this offset.
        unsafe {
            let call = |class: *mut ffi::PyTypeObject| (*class).tp_call.map(|call| call as usize);
            if call(class) == call(base.as_type_ptr()) {
                (*class).tp_vectorcall_offset = offset as isize;
                (*class).tp_flags |= ffi::Py_TPFLAGS_HAVE_VECTORCALL;
            }
        }
    }
}

unsafe extern "C" fn enter(
    callable: *mut ffi::PyObject,
    values: *const *mut ffi::PyObject,
    count: usize,
    names: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: by the protocol, `callable` owns the entry, `names` is a tuple or null, and `values`
    // has the positional arguments and then one for each name. A `Bound` is laid out as a pointer.
    let call = |py: Python<'_>| unsafe {
        let names = Borrowed::from_ptr_or_opt(py, names).map(|n| n.cast_unchecked::<PyTuple>());
        let names = names.as_ref().map_or(&[][..], |names| names.as_slice());
        let count = ffi::PyVectorcall_NARGS(count) as usize;
        let values: &[Object<'_>] = match count + names.len() {
            0 => &[],
            len => std::slice::from_raw_parts(values.cast(), len),
        };
        let (args, keywords) = values.split_at(count);
        let kwargs = (!names.is_empty()).then(|| PyDict::new(py));
        if let Some(kwargs) = &kwargs {
            names
                .iter()
                .zip(keywords)
                .try_for_each(|(name, value)| kwargs.set_item(name, value))?;
        }
        let this = Borrowed::from_ptr(py, callable).cast_unchecked();
        Dispatcher::dispatch(&this, args, kwargs.as_ref()).map(Bound::into_ptr)
    };
    let guarded = |py: Python<'_>| {
        let panicked =
            |_| Err(PanicException::new_err("anyshape has a bug, and has printed where"));
        catch_unwind(AssertUnwindSafe(|| call(py))).unwrap_or_else(panicked).unwrap_or_else(
            |error| {
                error.restore(py);
                null_mut()
            },
        )
    };
    // SAFETY: a thread that calls a Python object is attached already.
    unsafe { Python::attach_unchecked(guarded) }
}
