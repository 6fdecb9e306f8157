//! Solving a stack of small systems, with vectors across the stack and threads along it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyshape_kernels::{Kernels, fp};
pub use anyshape_kernels::{LARGEST_SYSTEM, Stack, Systems};

use crate::pool::{self, Sharing};

/// The systems that a thread draws at a time. Two such batches repay a helper.
const BATCH: usize = 256;

struct Shared<'a>(&'a Systems);

// SAFETY: each thread writes only the solutions of its own batches.
unsafe impl Sync for Shared<'_> {}

/// Solves `count` systems. Returns `false` if LAPACK must decide one, which is nearly singular or is
/// not finite.
///
/// # Safety
///
/// As for a [`SolveKernel`](anyshape_kernels::SolveKernel). No other thread may use the output.
pub unsafe fn solve(systems: &Systems, count: usize, kernels: Kernels) -> bool {
    let (kernel, shared, is_declined) =
        (kernels.solver(), &Shared(systems), AtomicBool::new(false));
    let run = |first: usize, end: usize| {
        let mut is_solved = true;
        // SAFETY: by this function's contract.
        unsafe { kernel({ shared }.0, first, end, &mut is_solved) };
        fp::take();
        is_declined.fetch_or(!is_solved, Relaxed);
    };
    let threads = (count / (2 * BATCH)).min(pool::thread_count());
    if threads < 2 {
        run(0, count);
    } else {
        let sharing = Sharing { threads, batch: BATCH, is_long: false, while_waiting: &|| () };
        pool::share(count, sharing, |_, batches| {
            let wanted = batches.take_while(|_| !is_declined.load(Relaxed));
            wanted.for_each(|batch| run(batch.start, batch.end));
        });
    }
    !is_declined.into_inner()
}
