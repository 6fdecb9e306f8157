//! Using the memory of large results again.
//!
//! The C allocator gives such memory back to the system when it is freed, and faulting it in afresh
//! costs more than most arithmetic on it. So large results are made under a memory handler (NEP 49)
//! that takes its blocks from NumPy's default one, and keeps a few when their arrays die.

use std::collections::VecDeque;
use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCapsule;

/// The C allocator keeps smaller blocks by itself.
pub const FEWEST_BYTES: usize = 128 << 10;
/// The most bytes, and the most blocks, that are kept. The oldest goes first.
const KEPT: (usize, usize) = (256 << 20, 32);
const CACHE_LINE: usize = 64;
const CAPSULE_NAME: &CStr = c"mem_handler";

/// NumPy's `PyDataMem_Handler`.
#[repr(C)]
struct Handler {
    name: [u8; 127],
    version: u8,
    context: *mut c_void,
    malloc: unsafe extern "C" fn(*mut c_void, usize) -> *mut u8,
    calloc: unsafe extern "C" fn(*mut c_void, usize, usize) -> *mut u8,
    realloc: unsafe extern "C" fn(*mut c_void, *mut u8, usize) -> *mut u8,
    free: unsafe extern "C" fn(*mut c_void, *mut u8, usize),
}

/// What the default handler has given. A copy stands just before the data.
#[derive(Clone, Copy)]
struct Block {
    start: NonNull<u8>,
    capacity: usize,
}

// SAFETY: an idle block is the only owner of its memory.
unsafe impl Send for Block {}

impl Block {
    const OVERHEAD: usize = size_of::<Self>() + CACHE_LINE;

    /// The address of the data, which starts a cache line.
    fn open(self) -> *mut u8 {
        let data =
            self.start.as_ptr().wrapping_add(Self::OVERHEAD).map_addr(|at| at & !(CACHE_LINE - 1));
        // SAFETY: the overhead leaves room for this, and the data's alignment suits it.
        unsafe { data.cast::<Self>().sub(1).write(self) };
        data
    }

    /// # Safety
    /// `data` must come from [`open`](Self::open).
    unsafe fn of(data: *mut u8) -> Self {
        // SAFETY: `open` wrote it there.
        unsafe { data.cast::<Self>().sub(1).read() }
    }

    /// # Safety
    /// The block must come from `default`, and be used no more.
    unsafe fn release(self, default: &Handler) {
        // SAFETY: by this function's contract.
        unsafe {
            (default.free)(default.context, self.start.as_ptr(), self.capacity + Self::OVERHEAD)
        }
    }
}

/// The idle blocks, oldest first. NumPy holds the GIL meanwhile, so a fork never finds them locked.
fn idle() -> MutexGuard<'static, VecDeque<Block>> {
    static IDLE: Mutex<VecDeque<Block>> = Mutex::new(VecDeque::new());
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

// In each of these four, `context` is the default handler, and `data` is null or one of our
// blocks'.

unsafe extern "C" fn malloc(context: *mut c_void, bytes: usize) -> *mut u8 {
    let mut idle = idle();
    // A result may live long, so it is not given much more than it needs.
    let suits =
        |block: &Block| block.capacity.checked_sub(bytes).is_some_and(|spare| spare <= bytes / 4);
    if let Some(block) = idle.iter().rposition(suits).and_then(|position| idle.remove(position)) {
        return block.open();
    }
    // SAFETY: see above.
    unsafe {
        let default = &*context.cast::<Handler>();
        let fresh = || {
            NonNull::new((default.malloc)(default.context, bytes.saturating_add(Block::OVERHEAD)))
        };
        let start = fresh().or_else(|| {
            idle.drain(..).for_each(|block| block.release(default));
            fresh()
        });
        start.map_or(null_mut(), |start| Block { start, capacity: bytes }.open())
    }
}

unsafe extern "C" fn calloc(context: *mut c_void, count: usize, size: usize) -> *mut u8 {
    let bytes = count.saturating_mul(size);
    // SAFETY: the new block has that many bytes.
    unsafe { NonNull::new(malloc(context, bytes)).inspect(|data| data.write_bytes(0, bytes)) }
        .map_or(null_mut(), NonNull::as_ptr)
}

unsafe extern "C" fn realloc(context: *mut c_void, data: *mut u8, bytes: usize) -> *mut u8 {
    // SAFETY: see above. No more is copied than either block holds.
    unsafe {
        let moved = malloc(context, bytes);
        if !moved.is_null() && !data.is_null() {
            moved.copy_from_nonoverlapping(data, bytes.min(Block::of(data).capacity));
            free(context, data, 0);
        }
        moved
    }
}

unsafe extern "C" fn free(context: *mut c_void, data: *mut u8, _bytes: usize) {
    if data.is_null() {
        return;
    }
    // SAFETY: see above.
    let (default, block) = unsafe { (&*context.cast::<Handler>(), Block::of(data)) };
    if !(FEWEST_BYTES..=KEPT.0).contains(&block.capacity) {
        // SAFETY: its array has died.
        return unsafe { block.release(default) };
    }
    let mut idle = idle();
    idle.push_back(block);
    while idle.iter().map(|block| block.capacity).sum::<usize>() > KEPT.0 || idle.len() > KEPT.1 {
        // SAFETY: an idle block belongs to no array.
        idle.pop_front().into_iter().for_each(|oldest| unsafe { oldest.release(default) });
    }
}

/// The part of NumPy's C API that the `numpy` crate leaves out, and our handler.
struct Handlers {
    set: unsafe extern "C" fn(*mut ffi::PyObject) -> *mut ffi::PyObject,
    get: unsafe extern "C" fn() -> *mut ffi::PyObject,
    default: Py<PyCapsule>,
    ours: Py<PyAny>,
}

impl Handlers {
    fn new(py: Python<'_>) -> PyResult<Self> {
        let api = py.import("numpy._core.multiarray")?.getattr("_ARRAY_API")?;
        let api = api.cast::<PyCapsule>()?.pointer_checked(None)?.cast::<*mut c_void>();
        // SAFETY: since NumPy 1.22 these slots are `PyDataMem_SetHandler`, `PyDataMem_GetHandler`
        // and the address of `PyDataMem_DefaultHandler`. Our handler is leaked, as arrays outlive
        // modules.
        unsafe {
            let default = Bound::from_borrowed_ptr(py, *api.add(306).read().cast())
                .cast_into::<PyCapsule>()?;
            let context = default.pointer_checked(Some(CAPSULE_NAME))?.as_ptr();
            let mut ours =
                Handler { name: [0; _], version: 1, context, malloc, calloc, realloc, free };
            ours.name[..8].copy_from_slice(b"anyshape");
            let ours = ffi::PyCapsule_New(
                Box::into_raw(Box::new(ours)).cast(),
                CAPSULE_NAME.as_ptr(),
                None,
            );
            let ours = Bound::from_owned_ptr_or_err(py, ours)?.unbind();
            Ok(Self {
                set: api.add(304).cast().read(),
                get: api.add(305).cast().read(),
                default: default.unbind(),
                ours,
            })
        }
    }
}

/// Runs `allocate` under our handler, unless the user has set one of their own.
pub fn recycled<T>(py: Python<'_>, allocate: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    static HANDLERS: PyOnceLock<Handlers> = PyOnceLock::new();
    let Handlers { set, get, default, ours } =
        HANDLERS.get_or_try_init(py, || Handlers::new(py))?;
    // SAFETY: both functions return a new reference or null, and `set` is given a handler's
    // capsule.
    unsafe {
        if !Bound::from_owned_ptr_or_err(py, get())?.is(default) {
            return allocate();
        }
        Bound::from_owned_ptr_or_err(py, set(ours.as_ptr()))?;
        let allocated = allocate();
        Bound::from_owned_ptr_or_err(py, set(default.as_ptr()))?;
        allocated
    }
}
