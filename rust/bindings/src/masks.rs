//! `array[mask]`, `array[mask] = value` and `nonzero` as plans call them. NumPy runs all but dense
//! arrays.

use std::slice;

use anyshape_graph::layout::Layout;
use anyshape_runtime::{Header, HostArray, masks};
use anyshape_types::DType;
use pyo3::intern;
use pyo3::prelude::*;

use crate::Object;
use crate::host::Array;
use crate::invoke::Invoke;

/// Less work than this is over before another thread could use the GIL.
const FEWEST_BYTES_TO_DETACH: usize = 1 << 20;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(find_picked, module)?)?;
    module.add_function(wrap_pyfunction!(find_picked_flat, module)?)?;
    module.add_function(wrap_pyfunction!(read_masked, module)?)?;
    module.add_function(wrap_pyfunction!(write_masked, module)?)
}

/// An array whose elements are one run of bytes in row-major order, and not none.
struct Dense<'py> {
    array: Array<'py>,
    len: usize,
}

impl<'py> Dense<'py> {
    fn new(object: &Object<'py>) -> Option<Self> {
        let array = Array::new(object)?;
        let (layout, itemsize) = (array.header().layout(), array.header().dtype.itemsize());
        let is_dense = layout.is_row_major(itemsize) && !layout.is_empty();
        is_dense.then(|| Self { len: layout.len() * itemsize, array })
    }

    fn header(&self) -> Header<'_> {
        self.array.header()
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: a dense array owns this many bytes, and outlives the slice.
        unsafe { slice::from_raw_parts(self.header().data, self.len) }
    }

    /// # Safety
    ///
    /// The array must be writable, and share no memory with a slice that is in use.
    unsafe fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `bytes`, and by this function's contract.
        unsafe { slice::from_raw_parts_mut(self.header().data, self.len) }
    }
}

/// The array and the mask, if both are dense and the mask covers the array's leading axes.
fn operands<'py>(array: &Object<'py>, mask: &Object<'py>) -> Option<(Dense<'py>, Dense<'py>)> {
    let (array, mask) = (Dense::new(array)?, Dense::new(mask)?);
    let Header { dtype, dims, .. } = mask.header();
    let covers = dtype == DType::Bool && !dims.is_empty() && array.header().dims.starts_with(dims);
    covers.then_some((array, mask))
}

fn run(py: Python<'_>, bytes: usize, work: impl FnOnce() + Send) {
    if bytes < FEWEST_BYTES_TO_DETACH { work() } else { py.detach(work) }
}

#[pyfunction]
fn find_picked<'py>(a: &Object<'py>) -> PyResult<(Object<'py>,)> {
    find_picked_flat(a).map(|positions| (positions,))
}

#[pyfunction]
fn find_picked_flat<'py>(a: &Object<'py>) -> PyResult<Object<'py>> {
    let py = a.py();
    let Some(mask) = Dense::new(a).filter(|mask| mask.header().dtype == DType::Bool) else {
        let flat = a.invoke_method(intern!(py, "ravel"), ())?;
        return flat.invoke_method(intern!(py, "nonzero"), ())?.get_item(0);
    };
    let (mask, count) = (mask.bytes(), masks::count(mask.bytes()));
    let layout = Layout::row_major([count][..].into(), 8).expect("an address has bits to spare");
    let result = Array::zeros(py, DType::Int64, &layout)?;
    // SAFETY: the result is new, aligned, and has that many elements.
    let positions = unsafe { slice::from_raw_parts_mut(result.header().data.cast(), count) };
    run(py, mask.len(), || masks::find(mask, positions));
    Ok(result.as_any().clone())
}

#[pyfunction]
fn read_masked<'py>(array: &Object<'py>, key: (Object<'py>,)) -> PyResult<Object<'py>> {
    let Some((whole, mask)) = operands(array, &key.0) else { return array.get_item(key.0) };
    let Header { dtype, dims, .. } = whole.header();
    let trailing = dims[mask.header().dims.len()..].iter().copied();
    let dims = [masks::count(mask.bytes())].into_iter().chain(trailing).collect();
    let layout = Layout::row_major(dims, dtype.itemsize()).expect("it is no larger than the array");
    let result = Array::allocate(array.py(), dtype, &layout)?;
    let mut picked = Dense { array: result, len: layout.len() * dtype.itemsize() };
    // SAFETY: the result is new.
    let (to, from, mask) = (unsafe { picked.bytes_mut() }, whole.bytes(), mask.bytes());
    run(array.py(), mask.len() + to.len(), || {
        masks::compress(mask, from.len() / mask.len(), from, to)
    });
    Ok(picked.array.as_any().clone())
}

#[pyfunction]
fn write_masked<'py>(
    array: &Object<'py>,
    key: (Object<'py>,),
    value: &Object<'py>,
) -> PyResult<()> {
    match write_dense(array, &key.0, value) {
        Some(()) => Ok(()),
        None => array.set_item(key.0, value),
    }
}

/// Does the write, unless it needs a cast, a copy or an error.
fn write_dense<'py>(array: &Object<'py>, mask: &Object<'py>, value: &Object<'py>) -> Option<()> {
    let ((mut whole, mask), value) = (operands(array, mask)?, Dense::new(value)?);
    let (target, given) = (whole.header(), value.header());
    let is_apart = !target.may_overlap(&given) && !target.may_overlap(&mask.header());
    let trailing = &target.dims[mask.header().dims.len()..];
    let is_repeated = trailing.ends_with(given.dims);
    let fits =
        is_repeated || given.dims.split_first() == Some((&masks::count(mask.bytes()), trailing));
    if !(fits && is_apart && target.is_free_to_write() && target.dtype == given.dtype) {
        return None;
    }
    // SAFETY: it is writable, and apart from the other two.
    let (to, from, mask) = (unsafe { whole.bytes_mut() }, value.bytes(), mask.bytes());
    let size = to.len() / mask.len();
    run(array.py(), to.len(), || {
        if is_repeated {
            masks::fill(mask, size / from.len(), from, to);
        } else {
            masks::expand(mask, size, from, to);
        }
    });
    Some(())
}
