//! A plan's cache of the schedules that no call is using.
//!
//! Any schedule of a program can be updated for any call, so one is enough. A further one is made
//! only when earlier sizes and strides come back: with batches of 64, 64, 17, 64, the short batch
//! first reuses the one schedule, and the next full batch then gets one of its own.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use crate::program::Program;
use crate::schedule::Schedule;

/// The most schedules that a plan keeps.
const KEPT: usize = 8;
/// A schedule is about as big as its graph, so a plan keeps them for only this many nodes in all.
const KEPT_NODES: usize = 100_000;

pub struct ScheduleCache {
    /// The one that was used last comes last.
    #[expect(clippy::vec_box, reason = "a schedule is taken out and put back on every call")]
    schedules: Vec<Box<Schedule>>,
    capacity: usize,
    /// Hashes of the last few layouts whose schedules were reused for other layouts.
    evicted: VecDeque<u64>,
}

/// The first `len` numbers of the key that `schedule` last served, which describe the arrays.
fn layouts_of(schedule: &Schedule, len: usize) -> Option<&[isize]> {
    schedule.stages.first()?.key.get(..len)
}

impl ScheduleCache {
    pub fn new(nodes: usize) -> Self {
        let capacity = (KEPT_NODES / nodes.max(1)).clamp(1, KEPT);
        Self { schedules: Vec::new(), capacity, evicted: VecDeque::new() }
    }

    /// Takes the newest schedule, if it is ready for `key` as it stands.
    #[inline]
    pub fn take_ready(&mut self, key: &[isize]) -> Option<Box<Schedule>> {
        self.schedules.pop_if(|schedule| schedule.is_ready(0, key))
    }

    /// Takes the newest schedule that last served arrays of these `layouts`, and that `suits`.
    #[inline]
    pub fn take(
        &mut self,
        layouts: &[isize],
        suits: impl Fn(&Schedule) -> bool,
    ) -> Option<Box<Schedule>> {
        let position = self.schedules.iter().rposition(|schedule| {
            layouts_of(schedule, layouts.len()) == Some(layouts) && suits(schedule)
        })?;
        Some(self.schedules.remove(position))
    }

    /// Takes a schedule of `program` to update for other `layouts`, unless those were evicted
    /// lately and so should get a new one.
    pub fn repurpose(
        &mut self,
        layouts: &[isize],
        program: &Arc<Program>,
    ) -> Option<Box<Schedule>> {
        let hash = |layouts: &[isize]| FxBuildHasher.hash_one(layouts);
        let mut candidates = (0..self.schedules.len())
            .filter(|&position| Arc::ptr_eq(&self.schedules[position].program, program));
        let position = match self.evicted.contains(&hash(layouts)) {
            true => candidates.next().filter(|_| self.schedules.len() >= self.capacity)?,
            false => candidates.next_back()?,
        };
        let schedule = self.schedules.remove(position);
        self.evicted.truncate(KEPT - 1);
        self.evicted.push_front(layouts_of(&schedule, layouts.len()).map_or(0, hash));
        Some(schedule)
    }

    #[inline]
    pub fn keep(&mut self, schedule: Box<Schedule>) {
        if self.schedules.len() >= self.capacity {
            self.schedules.remove(0);
        }
        self.schedules.push(schedule);
    }
}
