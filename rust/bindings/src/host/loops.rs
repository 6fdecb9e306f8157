//! Borrowing NumPy's inner loops.
//!
//! NumPy hands them out through two private methods, in a capsule whose name is its version. Where
//! that fails, or a loop needs the GIL, or its first answers are not the ufunc's, there is no loop,
//! and the tracer makes a host call instead.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::Mutex;

use anyshape_graph::HostCall;
use anyshape_runtime::{BorrowedLoop, Draw, HostArray, Loops, StridedLoop};
use anyshape_types::DType;
use pyo3::exceptions::{PyAttributeError, PyException, PyImportError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule, PyDict, PyTuple};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Array, draws};
use crate::dtype;
use crate::invoke::{self, Invoke};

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
pub struct NumPyLoops<'py> {
    py: Python<'py>,
    interruption: Cell<Option<PyErr>>,
}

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
            let found = match self.find(module, name, dtypes) {
                Err(error) if self.is_interruption(&error) => {
                    self.interruption.set(Some(error));
                    return None;
                }
                found => found.ok().flatten(),
            };
            *BORROWED.lock().ok()?.entry(key).or_insert(found)
        })
    }

    fn draw(&self, call: &HostCall) -> Option<Draw> {
        draws::find(self.py, call).unwrap_or_else(|error| {
            if self.is_interruption(&error) {
                self.interruption.set(Some(error));
            }
            None
        })
    }
}

impl<'py> NumPyLoops<'py> {
    /// The result of `work`, unless a signal handler, say, has raised while a loop was being tried.
    pub fn lend<T>(py: Python<'py>, work: impl FnOnce(&Self) -> T) -> PyResult<T> {
        let loops = Self { py, interruption: Cell::new(None) };
        let result = work(&loops);
        loops.interruption.take().map_or(Ok(result), Err)
    }

    /// These are the ways in which NumPy says that it has no such loop to lend.
    fn is_interruption(&self, error: &PyErr) -> bool {
        let py = self.py;
        !(error.is_instance_of::<PyTypeError>(py)
            || error.is_instance_of::<PyValueError>(py)
            || error.is_instance_of::<PyAttributeError>(py)
            || error.is_instance_of::<PyImportError>(py)
            || error.traceback(py).is_none() && error.is_instance_of::<PyException>(py))
    }

    fn find(&self, module: &str, name: &str, dtypes: &[DType]) -> PyResult<Option<BorrowedLoop>> {
        let py = self.py;
        // The public names may be mocks, or wrappers as SciPy's are under `SCIPY_ARRAY_API=1`.
        let module = py.import(match module {
            "scipy.special" => "scipy.special._ufuncs",
            "numpy.linalg" => "numpy.linalg._umath_linalg",
            _ => "numpy._core._multiarray_umath",
        })?;
        let ufunc = module.getattr(name)?;
        let descrs: Vec<_> =
            dtypes.iter().map(|&dtype| dtype::to_descr(py, dtype)).collect::<PyResult<_>>()?;
        let (descrs, options) = (PyTuple::new(py, descrs)?, PyDict::new(py));
        options.set_item("signature", &descrs)?;
        let resolve = ufunc.getattr("_resolve_dtypes_and_context")?;
        let resolved = invoke::call(&resolve, &[descrs.clone().into_any()], Some(&options))?;
        let (chosen, capsule): (Bound<'_, PyAny>, Bound<'_, PyCapsule>) = resolved.extract()?;
        ufunc.invoke_method("_get_strided_loop", (&capsule,))?;
        // SAFETY: the name vouches for the layout, and the call above has filled it in.
        let info =
            unsafe { capsule.pointer_checked(Some(CAPSULE_NAME))?.cast::<CallInfo>().read() };
        let Some(function) = info.function.filter(|_| info.needs_gil == 0) else { return Ok(None) };
        // SAFETY: the capsule and the ufunc, which own the loop's data, are never released once the
        // loop is handed out. The loops of numeric ufuncs only read that data.
        let borrowed = unsafe { BorrowedLoop::new(function, info.context, info.private) };
        // SAFETY: NumPy has chosen the loop for exactly these dtypes.
        if !(chosen.eq(&descrs)? && unsafe { agrees(borrowed, &ufunc, &descrs)? }) {
            return Ok(None);
        }
        std::mem::forget((capsule, ufunc));
        Ok(Some(borrowed))
    }
}

/// Whether `borrowed` gives the bytes that `ufunc` does, on a stack of 1 by 1 matrices.
///
/// # Safety
///
/// The loop must be an elementwise one or one on matrices, for `descrs`, of which the last is the
/// output's.
unsafe fn agrees(
    borrowed: BorrowedLoop,
    ufunc: &Bound<'_, PyAny>,
    descrs: &Bound<'_, PyTuple>,
) -> PyResult<bool> {
    const SAMPLES: [[[f64; 1]; 1]; 4] = [[[0.5]], [[1.0]], [[2.0]], [[7.0]]];
    let (py, numpy) = (ufunc.py(), ufunc.py().import("numpy")?);
    let mut operands = Vec::new();
    for (position, descr) in descrs.iter().enumerate() {
        let mut samples = SAMPLES;
        samples.rotate_left(position);
        operands.push(numpy.invoke_method("array", (samples, descr))?);
    }
    let Some((output, inputs)) = operands.split_last() else { return Ok(false) };
    let modes = [("all", "ignore")].into_py_dict(py)?;
    let quietly = invoke::call(&numpy.getattr("errstate")?, &[], Some(&modes))?;
    let expected = quietly.invoke((ufunc,))?.invoke(PyTuple::new(py, inputs)?)?;

    let arrays: Option<Vec<_>> = operands.iter().map(Array::new).collect();
    let Some(arrays) = arrays else { return Ok(false) };
    let pointers: Vec<_> = arrays.iter().map(|array| array.header().data).collect();
    let steps = arrays.iter().map(|array| array.header().strides[0]);
    let strides: Vec<_> = steps.clone().chain(steps.flat_map(|step| [step; 2])).collect();
    // SAFETY: an elementwise loop reads only the first size, and each operand's first stride.
    unsafe { borrowed.call(&pointers, &[SAMPLES.len() as isize, 1, 1, 1], &strides) };
    output.invoke_method("tobytes", ())?.eq(expected.invoke_method("tobytes", ())?)
}
