//! The steps that any thread can take, in a turn that may be undone. Any other step fails the turn,
//! and so does one that would warn.

use anyshape_kernels::fp::Flags;
use anyshape_native::{Failed, Runtime, Taken, Turns};

use super::{Poll, Rules, take};
use crate::control::step::{Step, reshape};
use crate::warnings::due;

/// The elements that direct calls may work on between two polls.
const WORK_BETWEEN_POLLS: u64 = 1 << 18;

pub struct Worker<'a> {
    rules: Rules<'a>,
    poll: Poll<'a>,
    work: u64,
}

impl<'a> Worker<'a> {
    pub fn new(rules: Rules<'a>, poll: Poll<'a>) -> Self {
        Self { rules, poll, work: 0 }
    }
}

impl Step {
    /// Whether a [`Worker`] takes it.
    pub fn is_for_any_thread(&self) -> bool {
        matches!(self, Self::Kernel(_) | Self::Reshape { .. } | Self::Direct(..) | Self::Chain(_))
            || matches!(self, Self::Replay(..) | Self::Warn(..) | Self::Flush)
    }
}

impl Runtime for Worker<'_> {
    fn step(&mut self, step: u32, words: &mut [u64]) -> Result<(), Failed> {
        let is_quiet = |flags: Flags, origin| due(flags, self.rules.warnings, origin).is_empty();
        let is_taken = match &self.rules.steps[step as usize] {
            Step::Kernel(kernel) => {
                kernel.step(words);
                true
            }
            &Step::Reshape { ranks, itemsize } => {
                reshape(ranks, itemsize, words);
                true
            }
            Step::Direct(direct, _, origin) => {
                self.work += words[0] * words[1] * words[2].max(1);
                // SAFETY: as for the frame, and this thread has an arena of its own.
                let flags = unsafe { direct.run(words) };
                words[0] = 0;
                flags.is_ok_and(|flags| is_quiet(flags, origin))
            }
            Step::Chain(chain) => {
                self.work += words[0] * words[1];
                // SAFETY: as above.
                words[0] = (!unsafe { chain.run(words) }).into();
                true
            }
            Step::Replay(sites, _) => {
                let mut words = &*words;
                sites.iter().all(|site| is_quiet(site.replay(&mut words), &site.origin))
            }
            Step::Warn(..) => words[0] == 0,
            Step::Flush => true,
            _ => false,
        };
        if self.work > WORK_BETWEEN_POLLS {
            self.work = 0;
            self.poll()?;
        }
        is_taken.then_some(()).ok_or(Failed)
    }

    fn poll(&mut self) -> Result<(), Failed> {
        (self.poll)()
    }

    fn take_turns(&mut self, step: u32, words: &[u64], turns: &Turns<'_>) -> Result<Taken, Failed> {
        let Step::Turns(windows, has_arena) = &self.rules.steps[step as usize] else {
            return Err(Failed);
        };
        take(self.rules, (windows, *has_arena, words), turns, self.poll)
    }

    unsafe fn map(
        &mut self,
        step: u32,
        lanes: usize,
        inputs: (*const u8, &[u64]),
        output: *mut u8,
    ) -> Option<bool> {
        let Step::Kernel(kernel) = &self.rules.steps[step as usize] else { return None };
        // SAFETY: by this function's contract.
        unsafe { kernel.map(lanes, inputs, output) }.map(|flags| !flags.is_empty())
    }
}
