//! Taking back a call's writes to the caller's arrays.
//!
//! Where a warning is an error, NumPy stops at the operation that warns. A fused step finds out
//! only afterwards, and may by then have made later writes. So a call under such a filter saves
//! what it overwrites. If a warning does raise, the arrays are restored and NumPy runs the call.

use anyshape_graph::NodeId;
use anyshape_graph::layout::{Layout, PerAxis};
use rustc_hash::FxHashMap;

use crate::halt::Halt;
use crate::scratch::{CACHE_LINE, Scratch};

/// What a call has overwritten. It holds at most twice the bytes of the arrays that were written.
#[derive(Default)]
pub struct UndoLog {
    entries: Vec<Entry>,
    /// The bytes saved of each input. It is `usize::MAX` once the whole has been.
    saved: FxHashMap<NodeId, usize>,
}

// SAFETY: the addresses are those of a call's arguments, which the log never outlives.
unsafe impl Send for UndoLog {}

struct Entry {
    start: *mut u8,
    /// The bytes in each contiguous run, and the size and stride of each axis outside the runs.
    run: usize,
    axes: PerAxis<(usize, isize)>,
    contents: Scratch,
}

impl Entry {
    /// Calls `copy` with the address of each run, and of its saved contents.
    fn for_each_run(&self, copy: impl Fn(*mut u8, *mut u8)) {
        fn walk(start: *mut u8, axes: &[(usize, isize)], visit: &mut impl FnMut(*mut u8)) {
            let Some((&(dim, stride), inner)) = axes.split_last() else { return visit(start) };
            (0..dim as isize).for_each(|at| walk(start.wrapping_offset(at * stride), inner, visit));
        }
        let mut saved = self.contents.as_ptr();
        walk(self.start, &self.axes, &mut |run| {
            copy(run, saved);
            saved = saved.wrapping_add(self.run);
        });
    }
}

impl UndoLog {
    /// Saves the `part` of `input`, whose first element is at `data` and whose layout is `whole`.
    ///
    /// # Safety
    ///
    /// Both layouts must describe valid memory, and `part` must lie within `whole`.
    pub unsafe fn save(
        &mut self,
        (input, data, itemsize): (NodeId, *mut u8, usize),
        part: &Layout,
        whole: &Layout,
    ) -> Result<(), Halt> {
        let saved = self.saved.entry(input).or_default();
        if *saved == usize::MAX || part.is_empty() {
            return Ok(());
        }
        let bytes = |layout: &Layout| layout.len().saturating_mul(itemsize);
        *saved = saved.saturating_add(bytes(part).max(CACHE_LINE) + size_of::<Entry>());
        let layout = if *saved < bytes(whole) {
            part
        } else {
            *saved = usize::MAX;
            whole
        };
        let mut axes: PerAxis<_> =
            layout.dims.iter().copied().zip(layout.strides.iter().copied()).collect();
        axes.retain(|&mut (dim, _)| dim != 1);
        axes.sort_unstable_by_key(|&(_, stride)| stride.unsigned_abs());
        let mut run = itemsize;
        while axes.first().is_some_and(|&(_, stride)| stride == run as isize) {
            run *= axes.remove(0).0;
        }
        let start = data.wrapping_offset(layout.offset);
        let entry = Entry { start, run, axes, contents: Scratch::new(bytes(layout))? };
        // SAFETY: each run is valid by this function's contract, and there is room for them all.
        entry.for_each_run(|from, to| unsafe { to.copy_from_nonoverlapping(from, run) });
        self.entries.push(entry);
        Ok(())
    }

    /// Puts everything back.
    ///
    /// # Safety
    ///
    /// All that was saved must still be valid memory, which may be written.
    pub unsafe fn restore(self) {
        for entry in self.entries.iter().rev() {
            // SAFETY: by this function's contract.
            entry.for_each_run(|to, from| unsafe { to.copy_from_nonoverlapping(from, entry.run) });
        }
    }
}
