//! `solve`, `inv` and `det` of `np.linalg` as plans call them on stacks. NumPy runs all but many
//! small regular matrices of `float64`.

use anyshape_graph::layout::Layout;
use anyshape_runtime::HostArray;
use anyshape_runtime::stacks::{self, LARGEST_SYSTEM, Stack, Systems};
use anyshape_types::DType;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::Object;
use crate::host::{Array, kernels};
use crate::invoke::Invoke;

/// Fewer matrices than this are solved before another thread could use the GIL.
const FEWEST_TO_DETACH: usize = 1024;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(solve_stack, module)?)?;
    module.add_function(wrap_pyfunction!(invert_stack, module)?)?;
    module.add_function(wrap_pyfunction!(stack_determinants, module)?)
}

/// A stack of small matrices, whose leading axes can be walked as one.
struct Matrices {
    leading: Layout,
    rows: usize,
    columns: usize,
    stack: Stack,
}

impl Matrices {
    /// With `is_vector`, the array is a single column.
    fn new(object: &Object<'_>, is_vector: bool) -> Option<Self> {
        let array = Array::new(object)?;
        let header = array.header();
        let mut leading = header.layout();
        let mut last = || leading.dims.pop().zip(leading.strides.pop());
        let (columns, across) = if is_vector { (1, 0) } else { last()? };
        let (rows, down) = last()?;
        let is_small = [rows, columns].iter().all(|size| (1..=LARGEST_SYSTEM).contains(size));
        (is_small && header.dtype == DType::Float64 && !leading.is_empty()).then_some(())?;
        let next = leading.reshaped([leading.len()][..].into(), 8)?.strides[0];
        let next = if leading.dims.is_empty() { 0 } else { next };
        let stack = Stack { ptr: header.data, strides: [next, down, across] };
        Some(Self { leading, rows, columns, stack })
    }

    fn square(object: &Object<'_>) -> Option<Self> {
        Self::new(object, false).filter(|matrices| matrices.rows == matrices.columns)
    }
}

struct Detached(Systems);

// SAFETY: the caller keeps the arrays alive, and nothing else has the output.
unsafe impl Sync for Detached {}

/// The solutions for `columns` of `sides`, each with the sizes `dims`, unless one is declined.
fn solved<'py>(
    py: Python<'py>,
    matrices: &Matrices,
    (sides, columns): (Stack, usize),
    dims: &[usize],
) -> PyResult<Option<Object<'py>>> {
    let (count, size) = (matrices.leading.len(), matrices.rows);
    let all = matrices.leading.dims.iter().chain(dims).copied().collect();
    let Some(layout) = Layout::row_major(all, 8) else { return Ok(None) };
    let result = Array::allocate(py, DType::Float64, &layout)?;
    let strides = [dims.iter().product(), columns, 1].map(|elements: usize| 8 * elements as isize);
    let out = Stack { ptr: result.header().data, strides };
    let systems = &Detached(Systems { size, columns, matrices: matrices.stack, sides, out });
    let kernels = kernels();
    // SAFETY: each stack has been measured from its array, and the output is new.
    let run = move || unsafe { stacks::solve(&{ systems }.0, count, kernels) };
    let is_solved = if count < FEWEST_TO_DETACH { run() } else { py.detach(run) };
    Ok(is_solved.then(|| result.as_any().clone()))
}

fn by_numpy<'py>(name: &str, arguments: &[&Object<'py>]) -> PyResult<Object<'py>> {
    let py = arguments[0].py();
    let function = py.import("anyshape._base.originals")?.getattr("np")?.getattr("linalg")?;
    function.invoke_method(name, PyTuple::new(py, arguments)?)
}

#[pyfunction]
fn solve_stack<'py>(a: &Object<'py>, b: &Object<'py>) -> PyResult<Object<'py>> {
    let is_vector = Array::new(b).is_some_and(|b| b.header().dims.len() == 1);
    if let Some((matrices, sides)) = Matrices::square(a).zip(Matrices::new(b, is_vector))
        && sides.rows == matrices.rows
        && (sides.leading.dims.is_empty() || sides.leading.dims == matrices.leading.dims)
    {
        let dims = &[sides.rows, sides.columns][..2 - usize::from(is_vector)];
        if let Some(solutions) = solved(a.py(), &matrices, (sides.stack, sides.columns), dims)? {
            return Ok(solutions);
        }
    }
    by_numpy("solve", &[a, b])
}

#[pyfunction]
fn invert_stack<'py>(a: &Object<'py>) -> PyResult<Object<'py>> {
    // Each row of the identity is a window of this.
    let mut ones = [0.0_f64; 2 * LARGEST_SYSTEM];
    ones[LARGEST_SYSTEM] = 1.0;
    let ptr = ones.as_mut_ptr().wrapping_add(LARGEST_SYSTEM).cast();
    let sides = Stack { ptr, strides: [0, -8, 8] };
    if let Some(matrices @ Matrices { rows, .. }) = Matrices::square(a)
        && let Some(inverses) = solved(a.py(), &matrices, (sides, rows), &[rows, rows])?
    {
        return Ok(inverses);
    }
    by_numpy("inv", &[a])
}

#[pyfunction]
fn stack_determinants<'py>(a: &Object<'py>) -> PyResult<Object<'py>> {
    if let Some(matrices) = Matrices::square(a)
        && let Some(determinants) = solved(a.py(), &matrices, (matrices.stack, 0), &[])?
    {
        return Ok(determinants);
    }
    by_numpy("det", &[a])
}
