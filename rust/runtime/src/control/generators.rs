//! The random generators that a call has borrowed from its host.
//!
//! A generator is borrowed at a loop's first draw, and all are given back before the host does
//! anything else. Borrowing never waits: if another thread has the generator, the draw is a host
//! call, which waits with nothing borrowed. So two threads cannot wait for each other.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::{GeneratorId, Host};

/// So many draws after a pause are host calls. A thread that waits for a generator needs that long
/// to wake, and would otherwise find it borrowed again.
const DRAWS_AFTER_A_PAUSE: u32 = 128;

#[derive(Default)]
pub struct Generators {
    /// For each, the word in which its draws find the address of its loan. That never moves.
    words: RefCell<Vec<(GeneratorId, Rc<Cell<u64>>)>>,
    are_borrowed: Cell<bool>,
    need_host_lock: Cell<bool>,
    /// How many more draws must be host calls.
    delay: Cell<u32>,
}

impl Generators {
    /// The word of `generator`.
    pub fn word(&self, generator: GeneratorId) -> Rc<Cell<u64>> {
        let mut words = self.words.borrow_mut();
        let position = words.iter().position(|entry| entry.0 == generator).unwrap_or_else(|| {
            words.push((generator, Rc::default()));
            words.len() - 1
        });
        words[position].1.clone()
    }

    /// Tries to borrow `generator`, under the host's lock. Says whether that has changed anything.
    pub fn borrow(&self, host: &impl Host, generator: GeneratorId) -> bool {
        let (word, delay) = (self.word(generator), self.delay.get());
        self.delay.set(delay.saturating_sub(1));
        let is_due = delay == 0 && word.get() == 0;
        let Some(loan) = is_due.then(|| host.lend(generator)).flatten() else { return false };
        word.set(loan.address);
        self.are_borrowed.set(true);
        self.need_host_lock.update(|before| before | loan.needs_host_lock);
        true
    }

    /// Whether the host's lock must be kept.
    pub fn need_host_lock(&self) -> bool {
        self.need_host_lock.get()
    }

    /// Gives all back, under the host's lock.
    #[inline]
    pub fn give_back(&self, host: &impl Host) {
        if self.are_borrowed.replace(false) {
            self.words.borrow().iter().for_each(|(_, word)| word.set(0));
            self.need_host_lock.set(false);
            host.take_back();
        }
    }

    /// The same, so that other threads may have a turn. Says whether any was borrowed.
    pub fn pause(&self, host: &impl Host) -> bool {
        let were_borrowed = self.are_borrowed.get();
        if were_borrowed {
            self.give_back(host);
            self.delay.set(DRAWS_AFTER_A_PAUSE);
        }
        were_borrowed
    }
}
