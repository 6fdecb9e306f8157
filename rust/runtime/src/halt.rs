//! Why work stops short, and how long work learns that it should.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyshape_graph::NodeId;
use anyshape_kernels::{OutOfBounds, fp};

/// The estimated cycles after which the host is asked whether the user has interrupted.
pub const CYCLES_BETWEEN_POLLS: f64 = 1e8;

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

/// Asks the host. Python code may run meanwhile, and the flags that it raises are none of ours.
pub fn is_interrupted(poll: Poll) -> bool {
    let answer = poll();
    fp::take();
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

    #[cold]
    pub fn poll(&self) {
        if !self.has_come() && self.poll.is_some_and(is_interrupted) {
            self.has_come.store(true, Relaxed);
        }
    }

    #[inline]
    pub fn has_come(&self) -> bool {
        self.has_come.load(Relaxed)
    }
}
