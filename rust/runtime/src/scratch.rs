//! Memory that the host never sees: temporaries and registers.
//!
//! Fresh pages cost more than most arithmetic on them, so each thread keeps the blocks that it has
//! used, up to [`KEPT_LIMIT`] for the whole process. There is no lock, and so none to lose in a
//! fork.

use std::alloc::{Layout, alloc, alloc_zeroed, dealloc};
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::halt::Halt::{self, OutOfMemory};

/// The most bytes that free large blocks may hold between them.
const KEPT_LIMIT: usize = 256 << 20;
/// Blocks from this size count against the limit. Smaller ones are rounded up to a power of two.
const LARGE: usize = 256 << 10;
/// A large block has this many sizes to choose from between one power of two and the next.
const STEPS: usize = 16;
/// How many free small blocks of one size a thread keeps.
const KEPT_SMALL: usize = 16;
const SMALL_SIZES: usize = LARGE.ilog2() as usize;
/// A multiple of any size that a page may have.
#[cfg(target_os = "linux")]
const PAGE: usize = 64 << 10;
const HUGE_PAGE: usize = 2 << 20;
const ZEROED_ALIGNMENT: usize = 16;
pub const CACHE_LINE: usize = 64;

static KEPT: AtomicUsize = AtomicUsize::new(0);

/// One thread's free blocks.
struct FreeLists {
    /// By the logarithm of their size.
    small: [Vec<Memory>; SMALL_SIZES],
    large: Vec<Memory>,
}

thread_local! {
    static FREE: RefCell<FreeLists> =
        const { RefCell::new(FreeLists { small: [const { Vec::new() }; _], large: Vec::new() }) };
}

impl FreeLists {
    #[inline]
    fn take(&mut self, size: usize) -> Option<Memory> {
        if size < LARGE { self.small[size.ilog2() as usize].pop() } else { self.take_large(size) }
    }

    /// The smallest block that serves, and of those the one that was used last.
    fn take_large(&mut self, size: usize) -> Option<Memory> {
        let serves =
            |block: usize, wanted: usize| (wanted..wanted.saturating_mul(2)).contains(&block);
        let sizes = self.large.iter().map(|memory| memory.layout.size()).enumerate().rev();
        if let Some((position, _)) =
            sizes.clone().filter(|&(_, block)| serves(block, size)).min_by_key(|&(_, block)| block)
        {
            return Some(self.large.remove(position));
        }
        // The new block takes the place of a smaller one, or an array that keeps growing would
        // leave one block of each size.
        if let Some((position, _)) = sizes.clone().find(|&(_, block)| serves(size, block)) {
            self.large.remove(position);
        }
        None
    }

    #[inline]
    fn keep(&mut self, mut memory: Memory) {
        let size = memory.layout.size();
        if size < LARGE {
            let free = &mut self.small[size.ilog2() as usize];
            if free.len() < KEPT_SMALL {
                free.push(memory);
            }
        } else if size <= KEPT_LIMIT {
            memory.counted = size;
            if KEPT.fetch_add(size, Relaxed) + size <= KEPT_LIMIT {
                self.large.push(memory);
            }
        }
    }
}

/// The size of a new block for `bytes`.
#[inline]
fn block_size(bytes: usize) -> Option<usize> {
    if bytes <= LARGE {
        return Some(bytes.max(CACHE_LINE).next_power_of_two());
    }
    // A block that is too large to keep will never be asked to hold more.
    let step = if bytes > KEPT_LIMIT { CACHE_LINE } else { (1 << bytes.ilog2()) / STEPS };
    bytes.checked_next_multiple_of(step)
}

struct Memory {
    start: NonNull<u8>,
    layout: Layout,
    /// What it adds to [`KEPT`] at present.
    counted: usize,
}

impl Memory {
    fn new(size: usize) -> Option<Self> {
        let alignment = if size >= HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE };
        Self::allocate(Layout::from_size_align(size, alignment).ok()?, alloc)
    }

    /// The allocator leaves the clearing of pages to the system only at its own alignment.
    fn zeroed(size: usize) -> Option<Self> {
        Self::allocate(Layout::from_size_align(size, ZEROED_ALIGNMENT).ok()?, alloc_zeroed)
    }

    /// If the allocator refuses, this thread's free blocks are released and it is asked again.
    fn allocate(layout: Layout, allocator: unsafe fn(Layout) -> *mut u8) -> Option<Self> {
        // SAFETY: no block is smaller than a cache line.
        let attempt = || NonNull::new(unsafe { allocator(layout) });
        let start = attempt().or_else(|| {
            FREE.try_with(|free| free.borrow_mut().large.clear()).ok()?;
            attempt()
        })?;
        #[cfg(target_os = "linux")]
        if layout.size() >= HUGE_PAGE {
            let skipped = start.align_offset(PAGE);
            // SAFETY: the range was just allocated, and this advice changes no contents.
            unsafe {
                let first = start.add(skipped).as_ptr().cast();
                libc::madvise(first, layout.size() - skipped, libc::MADV_HUGEPAGE)
            };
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
        // SAFETY: it was allocated with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) };
    }
}

/// Bytes that return to the thread's store when dropped.
pub struct Scratch(Option<Memory>);

// SAFETY: a block is the only owner of its memory.
unsafe impl Send for Scratch {}

impl Scratch {
    /// Bytes with no contents, aligned to a cache line.
    pub fn new(bytes: usize) -> Result<Self, Halt> {
        let size = block_size(bytes).ok_or(OutOfMemory(bytes))?;
        let free = FREE.try_with(|free| free.borrow_mut().take(size)).ok().flatten();
        let mut memory = free.or_else(|| Memory::new(size)).ok_or(OutOfMemory(bytes))?;
        memory.uncount();
        Ok(Self(Some(memory)))
    }

    /// Zeros, aligned for any dtype, which take up memory only where they are touched.
    pub fn zeroed(bytes: usize) -> Result<Self, Halt> {
        Ok(Self(Some(Memory::zeroed(bytes.max(CACHE_LINE)).ok_or(OutOfMemory(bytes))?)))
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.0.as_ref().map_or(std::ptr::null_mut(), |memory| memory.start.as_ptr())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(memory) = self.0.take().filter(|memory| memory.layout.align() >= CACHE_LINE) {
            // A thread that is ending has no store left, and the memory is freed.
            let _ = FREE.try_with(|free| free.borrow_mut().keep(memory));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn idle_sizes() -> Vec<usize> {
        FREE.with_borrow(|free| free.large.iter().map(|memory| memory.layout.size()).collect())
    }

    #[test]
    fn a_dropped_block_is_used_again() {
        for (bytes, other_bytes) in [(5000, 8000), (3 * LARGE, 2 * LARGE)] {
            let first = Scratch::new(bytes).unwrap().as_ptr();
            let [again, other] = [other_bytes; 2].map(|bytes| Scratch::new(bytes).unwrap());
            assert_eq!(again.as_ptr(), first);
            assert_ne!(other.as_ptr(), first);
        }
    }

    #[test]
    fn a_large_block_is_little_more_than_was_asked_for() {
        for bytes in [LARGE + 1, 5 * LARGE - 1, (64 << 20) + 1, 520 << 20] {
            assert!((bytes..=bytes + bytes / STEPS).contains(&block_size(bytes).unwrap()));
        }
    }

    #[test]
    fn a_growing_array_leaves_one_block_behind() {
        (4..40).for_each(|step| drop(Scratch::new(step * LARGE / 4).unwrap()));
        assert_eq!(idle_sizes(), [10 * LARGE]);
    }

    #[test]
    fn a_block_past_the_limit_is_not_kept() {
        drop(Scratch::new(2 * KEPT_LIMIT).unwrap());
        assert_eq!(idle_sizes(), []);
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        assert_eq!(Scratch::new(1 << 62).err(), Some(OutOfMemory(1 << 62)));
        assert_eq!(Scratch::zeroed(usize::MAX).err(), Some(OutOfMemory(usize::MAX)));
    }
}
