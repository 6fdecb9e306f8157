//! Borrowing NumPy's inner loops.
//!
//! NumPy hands them out through two private methods, in a capsule whose name is its version. Where
//! that fails, or a loop needs the GIL, there is no loop, and the tracer makes a host call instead.

use std::ffi::{CStr, c_void};
use std::sync::Mutex;

use anyshape_runtime::{BorrowedLoop, Loops, StridedLoop};
use anyshape_types::DType;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyTuple};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::dtype;

const CAPSULE_NAME: &CStr = c"numpy_1.24_ufunc_call_info";

/// What a capsule of that name points to.
#[repr(C)]
struct CallInfo {
    function: Option<StridedLoop>,
    context: *mut c_void,
    private: *mut c_void,
    needs_gil: u8,
    sets_no_flags: u8,
}

type Key = (&'static str, &'static str, Vec<DType>);

static BORROWED: Mutex<FxHashMap<Key, Option<BorrowedLoop>>> =
    Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

/// The loops of NumPy's and SciPy's ufuncs.
pub struct NumPyLoops<'py>(pub Python<'py>);

impl Loops for NumPyLoops<'_> {
    fn borrow(
        &self,
        module: &'static str,
        name: &'static str,
        dtypes: &[DType],
    ) -> Option<BorrowedLoop> {
        let key = (module, name, dtypes.to_vec());
        // The lock is not held while Python runs, which may hand the GIL to another thread.
        let known = BORROWED.lock().ok()?.get(&key).copied();
        known.unwrap_or_else(|| {
            let found = self.find(module, name, dtypes).ok().flatten();
            *BORROWED.lock().ok()?.entry(key).or_insert(found)
        })
    }
}

impl NumPyLoops<'_> {
    fn find(&self, module: &str, name: &str, dtypes: &[DType]) -> PyResult<Option<BorrowedLoop>> {
        let py = self.0;
        let module = py.import(if name == "clip" { "numpy._core.umath" } else { module })?;
        let ufunc = module.getattr(name)?;
        let descrs: Vec<_> =
            dtypes.iter().map(|&dtype| dtype::to_descr(py, dtype)).collect::<PyResult<_>>()?;
        let (descrs, options) = (PyTuple::new(py, descrs)?, PyDict::new(py));
        options.set_item("signature", &descrs)?;
        let resolved =
            ufunc.call_method("_resolve_dtypes_and_context", (&descrs,), Some(&options))?;
        let (chosen, capsule): (Bound<'_, PyAny>, Bound<'_, PyCapsule>) = resolved.extract()?;
        ufunc.call_method1("_get_strided_loop", (&capsule,))?;
        // SAFETY: the name vouches for the layout, and the call above has filled it in.
        let info =
            unsafe { capsule.pointer_checked(Some(CAPSULE_NAME))?.cast::<CallInfo>().read() };
        let is_usable = chosen.eq(&descrs)? && info.needs_gil == 0;
        Ok(info.function.filter(|_| is_usable).map(|function| {
            std::mem::forget((capsule, ufunc));
            // SAFETY: the capsule and the ufunc, which own the loop's data, are never released. The
            // loops of numeric ufuncs only read that data.
            unsafe { BorrowedLoop::new(function, info.context, info.private) }
        }))
    }
}
