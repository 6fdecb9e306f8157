//! Why work stops short, and how long work learns that it should.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The estimated cycles after which the host is asked whether the user has interrupted.
pub const CYCLES_BETWEEN_POLLS: f64 = 1e8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// The allocator refused this many bytes.
    OutOfMemory(usize),
    /// The host has the exception.
    Interrupted,
}

/// [`Host::is_interrupted`](crate::Host::is_interrupted).
pub type Poll = fn() -> bool;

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

    /// Asks the host. Python code may run meanwhile.
    #[cold]
    pub fn poll(&self) {
        if !self.has_come() && self.poll.is_some_and(|poll| poll()) {
            self.has_come.store(true, Relaxed);
        }
        anyshape_kernels::fp::take();
    }

    #[inline]
    pub fn has_come(&self) -> bool {
        self.has_come.load(Relaxed)
    }
}
