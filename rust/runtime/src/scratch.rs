//! Memory that the host never sees: temporaries and registers.
//!
//! Fresh pages cost more than most arithmetic on them, so each thread keeps the blocks that it has
//! used, up to [`KEPT_LIMIT`] for the whole process. There is no lock, and so none to lose in a fork.

use std::alloc::{Layout, alloc, dealloc};
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::halt::Halt::{self, OutOfMemory};

/// The most bytes that idle large blocks may hold between them.
const KEPT_LIMIT: usize = 256 << 20;
/// Blocks from this size count against the limit.
const LARGE: usize = 256 << 10;
/// How many idle small blocks of one size a thread keeps.
const KEPT_SMALL: usize = 16;
const HUGE_PAGE: usize = 2 << 20;
pub const CACHE_LINE: usize = 64;

static KEPT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// This thread's idle blocks, by the logarithm of their size.
    static IDLE: RefCell<[Vec<Memory>; 64]> = const { RefCell::new([const { Vec::new() }; 64]) };
}

struct Memory {
    start: NonNull<u8>,
    layout: Layout,
    /// What it adds to [`KEPT`] at present.
    counted: usize,
}

impl Memory {
    fn new(size: usize) -> Option<Self> {
        let is_huge = size >= HUGE_PAGE;
        let layout =
            Layout::from_size_align(size, if is_huge { HUGE_PAGE } else { CACHE_LINE }).ok()?;
        // SAFETY: the size is a power of two, so it is not zero.
        let start = NonNull::new(unsafe { alloc(layout) })?;
        #[cfg(target_os = "linux")]
        if is_huge {
            // SAFETY: the range was just allocated, and this advice changes no contents.
            unsafe { libc::madvise(start.as_ptr().cast(), size, libc::MADV_HUGEPAGE) };
        }
        Some(Self { start, layout, counted: 0 })
    }

    fn uncount(&mut self) {
        if self.counted != 0 {
            KEPT.fetch_sub(std::mem::take(&mut self.counted), Relaxed);
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.uncount();
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) };
    }
}

/// Bytes with no contents, aligned to a cache line, that return to the thread's store when dropped.
pub struct Scratch(Option<Memory>);

// SAFETY: a block is the only owner of its memory.
unsafe impl Send for Scratch {}

impl Scratch {
    pub fn new(bytes: usize) -> Result<Self, Halt> {
        let size = bytes.max(CACHE_LINE).checked_next_power_of_two().ok_or(OutOfMemory(bytes))?;
        let idle =
            IDLE.try_with(|idle| idle.borrow_mut()[size.ilog2() as usize].pop()).ok().flatten();
        let mut memory = idle.or_else(|| Memory::new(size)).ok_or(OutOfMemory(bytes))?;
        memory.uncount();
        Ok(Self(Some(memory)))
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.0.as_ref().map_or(std::ptr::null_mut(), |memory| memory.start.as_ptr())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Some(mut memory) = self.0.take() else { return };
        let size = memory.layout.size();
        // A thread that is ending has no store left, and the memory is freed.
        let _ = IDLE.try_with(|idle| {
            let idle = &mut idle.borrow_mut()[size.ilog2() as usize];
            let has_room = if size < LARGE {
                idle.len() < KEPT_SMALL
            } else {
                memory.counted = size;
                KEPT.fetch_add(size, Relaxed) + size <= KEPT_LIMIT
            };
            if has_room {
                idle.push(memory);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_block_is_used_again() {
        let first = Scratch::new(5000).unwrap().as_ptr();
        let (again, other) = (Scratch::new(8000).unwrap(), Scratch::new(8000).unwrap());
        assert_eq!(again.as_ptr(), first);
        assert_ne!(other.as_ptr(), first);
    }

    #[test]
    fn a_block_past_the_limit_is_not_kept() {
        drop(Scratch::new(2 * KEPT_LIMIT).unwrap());
        assert!(IDLE.with_borrow(|idle| idle[(2 * KEPT_LIMIT).ilog2() as usize].is_empty()));
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        assert_eq!(Scratch::new(1 << 62).err(), Some(OutOfMemory(1 << 62)));
    }
}
