//! A call's dealings with its host: the lock, interruptions, loans, and the warnings held back.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyshape_graph::Origin;

use super::generators::Generators;
use crate::{GeneratorId, Host};

/// How often a loop lets signal handlers and other threads run.
const BETWEEN_PAUSES: Duration = Duration::from_millis(20);
/// How long a loop must do without the host before it gives up the lock. Taking that back may mean
/// a wait of several milliseconds, so a loop that often needs it keeps it.
const BEFORE_UNLOCKING: Duration = Duration::from_micros(500);

pub struct Session<'a, H: Host> {
    host: &'a H,
    is_unlocked: Cell<bool>,
    /// The first poll since the host was last needed.
    idle_since: Cell<Option<Instant>>,
    next_pause: Cell<Option<Instant>>,
    /// Warnings of work that Python would do again after a side exit.
    held: RefCell<Vec<(String, Origin)>>,
    pub generators: Generators,
}

impl<'a, H: Host> Session<'a, H> {
    pub fn new(host: &'a H) -> Self {
        let (is_unlocked, idle_since, next_pause, held, generators) = Default::default();
        Self { host, is_unlocked, idle_since, next_pause, held, generators }
    }

    /// The host, whose lock is held until the next [`poll`](Self::poll).
    #[inline]
    pub fn host(&self) -> &'a H {
        self.idle_since.set(None);
        self.lock();
        self.generators.give_back(self.host);
        self.host
    }

    /// Tries to borrow `generator`. Says whether it is now borrowed, and was not before.
    pub fn borrow(&self, generator: GeneratorId) -> bool {
        self.idle_since.set(None);
        self.lock();
        self.generators.borrow(self.host, generator)
    }

    #[inline]
    fn lock(&self) {
        if self.is_unlocked.replace(false) {
            // SAFETY: `poll` has given the lock up, on this thread.
            unsafe { self.host.relock() };
        }
    }

    /// Fails if the user has interrupted, and lets other threads run, when either is due.
    pub fn poll(&self) -> Result<(), H::Error> {
        let now = Instant::now();
        let due = self.next_pause.get().unwrap_or(now + BETWEEN_PAUSES);
        self.next_pause.set(Some(if now < due { due } else { now + BETWEEN_PAUSES }));
        let idle_since = self.idle_since.get().unwrap_or(now);
        self.idle_since.set(Some(idle_since));
        let mut is_idle = now - idle_since >= BEFORE_UNLOCKING && !self.generators.need_host_lock();
        if now >= due {
            self.lock();
            // The next draw will need the lock.
            is_idle &= !self.generators.pause(self.host);
            self.host.check_interruption()?;
            if !is_idle {
                self.host.detach(&mut || {})?;
            }
        }
        if is_idle && !self.is_unlocked.replace(true) {
            // SAFETY: the host and its arrays are reached only through `host`, which locks again.
            unsafe { self.host.unlock() };
        }
        Ok(())
    }

    pub fn hold(&self, message: String, origin: &Origin) {
        self.held.borrow_mut().push((message, origin.clone()));
    }

    /// Gives the warnings that are held.
    #[inline]
    pub fn flush(&self) -> Result<(), H::Error> {
        self.flush_until(&[])
    }

    /// The same as far as the first from one of these `lines`.
    #[inline]
    pub fn flush_until(&self, lines: &[Origin]) -> Result<(), H::Error> {
        let mut held = self.held.borrow_mut();
        if held.is_empty() {
            return Ok(());
        }
        let count = held.iter().take_while(|(_, origin)| !lines.contains(origin)).count();
        held.drain(..count).try_for_each(|(message, origin)| self.host().warn(&message, &origin))
    }
}

impl<H: Host> Drop for Session<'_, H> {
    fn drop(&mut self) {
        self.host();
    }
}
