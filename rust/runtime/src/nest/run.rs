//! Running a nest: sharing its tiles among threads, and merging their partial results.
//!
//! This is where addresses are used. Scheduling derived every one of them from a layout that lies
//! within its buffer, and gave each element that is written to exactly one tile.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyshape_kernels::fp;
use smallvec::SmallVec;

use super::tile::{Raised, Tile};
use super::worker::Worker;
use super::{FIRST_CURSOR, Folding, Nest, REGISTERS, STATES};
use crate::halt::{Halt, Interruption, Poll};
use crate::pool::{self, Sharing};
use crate::scratch::Scratch;

/// The estimated cycles that make one more thread worth having, and that a thread draws at a time.
const CYCLES_PER_THREAD: f64 = 15_000.0;
const CYCLES_PER_BATCH: f64 = 6_000.0;
/// The same for a nest that writes down a column. Whole cache lines must then move between cores,
/// which costs more than a helper saves until the column outgrows one core's cache.
const CYCLES_PER_THREAD_OF_COLUMN: f64 = 30_000.0;
/// A search such as `any` runs for this many cycles before it wakes helpers.
const CYCLES_ALONE: f64 = 200_000.0;
/// A job of this many cycles is longer than the time slice for which a helper may lose its CPU.
const LONG_CYCLES: f64 = 1e7;
/// A streamed reduction with fewer output tiles than this is cut into about as many pieces.
const PIECES: usize = 64;
/// The most bytes of registers, and the most slots, that a nest of one tile takes from the stack.
const STACK_REGISTERS: usize = 16 * 1024;
const STACK_SLOTS: usize = 64;

/// The address of each buffer of a call.
#[derive(Clone, Copy)]
pub struct Buffers<'a>(pub &'a [*mut u8]);

// SAFETY: threads use these addresses only for their own tiles, whose writes are disjoint.
unsafe impl Sync for Buffers<'_> {}

impl Nest {
    /// Whether the estimated work is enough to be shared, so that the GIL must be released.
    pub fn is_large(cycles: f64) -> bool {
        cycles >= 2.0 * CYCLES_PER_THREAD
    }

    /// Runs every tile, unless `poll` says to stop.
    ///
    /// # Safety
    ///
    /// Each access that the nest was made from must lie within its buffer, and no other thread may
    /// use what it writes.
    #[inline]
    pub unsafe fn run(
        &self,
        buffers: Buffers<'_>,
        raised: &mut Raised,
        poll: Option<Poll>,
    ) -> Result<(), Halt> {
        let is_tiny = self.loops.is_empty()
            && self.register_bytes <= STACK_REGISTERS
            && FIRST_CURSOR + self.cursors.len() <= STACK_SLOTS;
        if !is_tiny {
            return Job { nest: self, buffers, interruption: Interruption::new(poll) }.run(raised);
        }
        // Small calls and unrolled loops are made of such nests, so they need no worker.
        #[repr(align(64))]
        struct Registers(#[expect(dead_code, reason = "reached by pointer")] [u8; STACK_REGISTERS]);
        let mut registers = MaybeUninit::<Registers>::uninit();
        let mut slots = [MaybeUninit::<*mut u8>::uninit(); STACK_SLOTS];
        let slots = &mut slots[..FIRST_CURSOR + self.cursors.len()];
        slots[REGISTERS].write(registers.as_mut_ptr().cast());
        slots[STATES].write(std::ptr::null_mut());
        for (slot, cursor) in slots[FIRST_CURSOR..].iter_mut().zip(&self.cursors) {
            slot.write(buffers.0[cursor.buffer]);
        }
        // SAFETY: each of these slots has just been written.
        let slots = unsafe { std::slice::from_raw_parts(slots.as_ptr().cast(), slots.len()) };
        let interruption = &Interruption::new(poll);
        Tile { nest: self, slots, lens: &[1], raised, interruption }.run_body(u64::MAX, || ());
        if interruption.has_come() { Err(Halt::Interrupted) } else { Ok(()) }
    }
}

/// One run of a nest of many tiles. It is made only in [`Nest::run`], on whose contract it relies.
pub(super) struct Job<'a> {
    pub nest: &'a Nest,
    pub buffers: Buffers<'a>,
    pub interruption: Interruption,
}

impl Job<'_> {
    #[inline(never)]
    fn run(&self, raised: &mut Raised) -> Result<(), Halt> {
        let Nest { kept_tiles, streamed_tiles, state_bytes, is_sequential, .. } = *self.nest;
        if self.nest.states.is_empty() && !is_sequential {
            let tiles = kept_tiles.saturating_mul(streamed_tiles);
            return self.share(tiles, raised, |worker, tile| worker.tile(tile));
        }
        let cuts = match self.nest.folding {
            _ if is_sequential => 1,
            Folding::InOrder => 1,
            _ => (PIECES / kept_tiles).clamp(1, streamed_tiles.div_ceil(2)),
        };
        let start =
            |piece: usize| piece / cuts * streamed_tiles + piece % cuts * streamed_tiles / cuts;
        if cuts == 1 {
            return self.share(kept_tiles, raised, |worker, piece| {
                let states = worker.levels;
                let memory = (states, states.wrapping_add(state_bytes));
                worker.fold(start(piece)..start(piece + 1), memory, &|| false);
                worker.finish(start(piece), states);
            });
        }
        let partials = Scratch::new(kept_tiles * cuts * state_bytes)?;
        let address = partials.as_ptr().expose_provenance();
        let partial = |piece: usize| with_exposed_provenance_mut(address + piece * state_bytes);
        // For each tile of the output, how many of its pieces matter: none after one that settles
        // it.
        let needed: SmallVec<[AtomicUsize; 4]> = (0..kept_tiles).map(|_| cuts.into()).collect();
        let needed = &needed[..];
        self.share(kept_tiles * cuts, raised, |worker, piece| {
            let (needed, cut) = (&needed[piece / cuts], piece % cuts);
            let is_overtaken = || needed.load(Relaxed) <= cut;
            let tiles = || start(piece)..start(piece + 1);
            if !is_overtaken()
                && worker.fold(tiles(), (partial(piece), worker.levels), &is_overtaken)
            {
                needed.fetch_min(cut + 1, Relaxed);
            }
        })?;
        let mut worker = Worker::new(self, 0, raised)?;
        for (tile, needed) in needed.iter().enumerate() {
            let (first, needed) = (tile * cuts, needed.load(Relaxed));
            for gap in (0..needed.next_power_of_two().ilog2()).map(|level| 1 << level) {
                for cut in (first..first + needed - gap).step_by(2 * gap) {
                    worker.merge(partial(cut), partial(cut + gap));
                }
            }
            worker.finish(start(first), partial(first));
        }
        Ok(())
    }

    /// Runs the first pieces of a search on this thread, since it may end before a helper could
    /// wake. Returns how many it has run.
    fn begin_alone(
        &self,
        count: usize,
        raised: &mut Raised,
        piece: &impl Fn(&mut Worker<'_>, usize),
    ) -> Result<usize, Halt> {
        let Nest { kept_tiles, streamed_tiles, cycles, .. } = *self.nest;
        let most_tiles = CYCLES_ALONE / cycles * kept_tiles as f64 * streamed_tiles as f64;
        let (mut worker, mut done) = (Worker::new(self, 0, raised)?, 0);
        while done < count && worker.tiles as f64 <= most_tiles {
            piece(&mut worker, done);
            done += 1;
        }
        if self.interruption.has_come() { Err(Halt::Interrupted) } else { Ok(done) }
    }

    /// Runs `piece` for each of `0..count`, on as many threads as the work is worth.
    fn share(
        &self,
        count: usize,
        raised: &mut Raised,
        piece: impl Fn(&mut Worker<'_>, usize) + Sync,
    ) -> Result<(), Halt> {
        let (mut done, mut count, mut cycles) = (0, count, self.nest.cycles);
        if self.nest.folding == Folding::UntilSettled {
            done = self.begin_alone(count, raised, &piece)?;
            if done == count {
                return Ok(());
            }
            cycles *= (count - done) as f64 / count as f64;
            count -= done;
        }
        let work =
            |thread_index, raised: &mut _, batches: &mut dyn Iterator<Item = Range<usize>>| {
                let mut worker = Worker::new(self, thread_index, raised)?;
                batches.flatten().try_for_each(|index| {
                    piece(&mut worker, done + index);
                    if self.interruption.has_come() { Err(Halt::Interrupted) } else { Ok(()) }
                })
            };
        let each =
            if self.nest.writes_sparsely { CYCLES_PER_THREAD_OF_COLUMN } else { CYCLES_PER_THREAD };
        let worth = ((cycles / each) as usize).min(count);
        let threads = if worth < 2 { 1 } else { worth.min(pool::thread_count()) };
        if threads < 2 {
            return work(0, raised, &mut std::iter::once(0..count));
        }
        let batch =
            ((CYCLES_PER_BATCH * count as f64 / cycles) as usize).max(count / (threads * 64));
        let watched = raised.watched;
        let outcome = Mutex::new((raised, Ok(())));
        let (is_long, while_waiting) = (cycles > LONG_CYCLES, &|| _ = self.interruption.check());
        let sharing = Sharing { threads, batch: batch.max(1), is_long, while_waiting };
        pool::share(count, sharing, |thread_index, batches| {
            let mut own = Raised::watching(watched);
            fp::take();
            let done = work(thread_index, &mut own, batches);
            if done.is_err() || !own.is_empty() {
                let (raised, result) =
                    &mut *outcome.lock().expect("nothing panics under this lock");
                raised.absorb(own);
                *result = result.and(done);
            }
        });
        outcome.into_inner().expect("nothing panics under this lock").1
    }
}
