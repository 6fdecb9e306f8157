//! Why a step can stop early, and how a long step polls for Ctrl-C.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyshape_graph::NodeId;
use anyshape_kernels::{OutOfBounds, fp};

/// The estimated cycles after which the clock is read. Few, since an estimate can be far too low.
pub const CYCLES_BETWEEN_CHECKS: f64 = 1e6;
/// How often the host is asked whether the user has interrupted. That takes its lock, for which
/// another thread may make us wait several milliseconds.
const BETWEEN_POLLS: Duration = Duration::from_millis(40);

thread_local! {
    /// When this thread next asks. A thread of the pool never does.
    static NEXT_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// The allocator refused this many bytes.
    OutOfMemory(usize),
    /// An index of this gather is out of bounds.
    BadIndex(NodeId, OutOfBounds),
    /// The host has the exception.
    Interrupted,
}

/// [`Host::is_interrupted`](crate::Host::is_interrupted).
pub type Poll = fn() -> bool;

/// Starts the wait for this thread's next poll.
pub fn start_clock() {
    NEXT_POLL.set(Some(Instant::now() + BETWEEN_POLLS));
}

/// Asks the host, if it is time to.
pub fn is_interrupted(poll: Poll) -> bool {
    if NEXT_POLL.get().is_none_or(|due| Instant::now() < due) {
        return false;
    }
    let answer = poll();
    // Python code may have run, and the flags that it raised are none of ours.
    fp::take();
    start_clock();
    answer
}

/// The interruption of one nest. Only the calling thread may ask the host, and it tells the others.
pub struct Interruption {
    poll: Option<Poll>,
    has_come: AtomicBool,
}

impl Interruption {
    /// With no `poll`, it never comes.
    pub fn new(poll: Option<Poll>) -> Self {
        Self { poll, has_come: AtomicBool::new(false) }
    }

    /// Whether the user has interrupted, after asking the host if that is due.
    #[inline]
    pub fn check(&self) -> bool {
        if !self.has_come() && self.poll.is_some_and(is_interrupted) {
            self.has_come.store(true, Relaxed);
        }
        self.has_come()
    }

    #[inline]
    pub fn has_come(&self) -> bool {
        self.has_come.load(Relaxed)
    }
}
