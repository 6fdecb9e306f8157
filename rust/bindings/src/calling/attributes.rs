//! Fetching an attribute for a guard, which must run none of the user's code.
//!
//! A `cached_property` would be computed too early, and a mock would count a call too many.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyModule, PyString, PyType};

use super::dispatcher::Dispatcher;
use crate::Object;
use crate::contract::Checked;

unsafe extern "C" {
    /// What a class or one of its bases holds under a name, borrowed, or null. It never raises.
    fn _PyType_Lookup(
        class: *mut ffi::PyTypeObject,
        name: *mut ffi::PyObject,
    ) -> *mut ffi::PyObject;
}

/// What `class` or one of its bases holds under `name`.
pub fn member_of<'py>(
    class: &Bound<'py, PyType>,
    name: &Bound<'py, PyString>,
) -> Option<Object<'py>> {
    // SAFETY: the class is live, and the name is a string.
    unsafe {
        Bound::from_borrowed_ptr_or_opt(
            class.py(),
            _PyType_Lookup(class.as_type_ptr(), name.as_ptr()),
        )
    }
}

/// `owner.name`, or the descriptor itself if that would compute it. No guard takes one for the other.
#[inline]
pub fn attribute<'py>(owner: &Object<'py>, name: &Object<'py>) -> Option<Object<'py>> {
    let py = owner.py();
    if let Ok(module) = owner.cast_exact::<PyModule>() {
        return module.dict().get_item(name).ok()?;
    }
    let name = name.cast::<PyString>().ok()?;
    let class = owner.cast::<PyType>().ok();
    // SAFETY: the class is live, and the name is a string.
    let member = unsafe {
        let class = class.map_or(owner.get_type_ptr(), |class| class.as_type_ptr());
        Bound::from_borrowed_ptr_or_opt(py, _PyType_Lookup(class, name.as_ptr()))
    };
    // Each store is guarded by what the class lacks, and an `AttributeError` is slow to make.
    if member.is_none() && class.is_some_and(|class| is_absent_from_metaclass(class, name)) {
        return None;
    }
    match member.filter(runs_python) {
        Some(member) => Some(in_spite_of(member, owner, name)),
        None if class.is_some() => owner.getattr(name).ok(),
        // SAFETY: both are live. This lookup skips a class's own `__getattr__`.
        None => unsafe {
            let found = ffi::PyObject_GenericGetAttr(owner.as_ptr(), name.as_ptr());
            Bound::from_owned_ptr_or_err(py, found).ok()
        },
    }
}

/// Whether the metaclass of `class` has neither `name` nor a way of its own to find attributes.
fn is_absent_from_metaclass(class: &Bound<'_, PyType>, name: &Bound<'_, PyString>) -> bool {
    let metaclass = class.get_type();
    let lookup = |class: *const ffi::PyTypeObject| {
        // SAFETY: both classes that this is given are live.
        unsafe { (*class).tp_getattro }.map(|function| function as usize)
    };
    lookup(metaclass.as_type_ptr()) == lookup(&raw const ffi::PyType_Type)
        && member_of(&metaclass, name).is_none()
}

/// Whether `member` is a property, or a descriptor whose class is written in Python.
fn runs_python(member: &Object<'_>) -> bool {
    let class = member.get_type_ptr();
    // SAFETY: the class of a live object is live.
    let computes = unsafe {
        (*class).tp_descr_get.is_some()
            && (class == &raw mut ffi::PyProperty_Type
                || ffi::PyType_HasFeature(class, ffi::Py_TPFLAGS_IMMUTABLETYPE) == 0)
    };
    computes && !(member.is_instance_of::<Dispatcher>() || member.is_instance_of::<Checked>())
}

/// What `owner` holds itself under a name for which its class has the descriptor `member`.
#[cold]
fn in_spite_of<'py>(
    member: Object<'py>,
    owner: &Object<'py>,
    name: &Bound<'py, PyString>,
) -> Object<'py> {
    let py = owner.py();
    let own = if owner.is_instance_of::<PyType>() {
        // An enum hands out its members through a descriptor.
        owner.getattr(pyo3::intern!(py, "_member_map_")).ok()
    } else {
        // SAFETY: both objects are live. A descriptor that can be set hides the instance's entry.
        unsafe {
            (*member.get_type_ptr()).tp_descr_set.is_none().then(|| {
                let own = ffi::PyObject_GenericGetDict(owner.as_ptr(), std::ptr::null_mut());
                Bound::from_owned_ptr_or_err(py, own).ok()
            })
        }
        .flatten()
    };
    own.and_then(|own| own.cast_into::<PyDict>().ok()?.get_item(name).ok()?).unwrap_or(member)
}
