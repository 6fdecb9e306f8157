//! Running a nest: walking its tiles, sharing them among threads, and merging partial results.
//!
//! This is where addresses are used. Scheduling derived every one of them from a layout that lies
//! within its buffer, and gave each element that is written to exactly one tile.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;

use anyshape_kernels::{FlagUse, fp};
use smallvec::{SmallVec, smallvec};

use super::tile::{Raised, Tile, row};
use super::{FIRST_CURSOR, Nest, REGISTERS, STATES};
use crate::pool;
use crate::scratch::{Block, OutOfMemory};

/// The estimated cycles that make one more thread worth having, and that a thread draws at a time.
const CYCLES_PER_THREAD: f64 = 15_000.0;
const CYCLES_PER_BATCH: f64 = 6_000.0;
/// How many tiles are folded one after another. Such runs are then merged pairwise.
const RUN: usize = 16;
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
    /// Whether the estimated work is enough to be shared, so that the host's lock must be let go.
    pub fn is_large(cycles: f64) -> bool {
        cycles >= 2.0 * CYCLES_PER_THREAD
    }

    /// # Safety
    ///
    /// Each access that the nest was made from must lie within its buffer, and no other thread may
    /// use what it writes.
    #[inline]
    pub unsafe fn run(&self, buffers: Buffers<'_>, raised: &mut Raised) -> Result<(), OutOfMemory> {
        let is_tiny = self.loops.is_empty()
            && self.register_bytes <= STACK_REGISTERS
            && FIRST_CURSOR + self.cursors.len() <= STACK_SLOTS;
        if !is_tiny {
            return self.run_tiles(buffers, raised);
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
        Tile { nest: self, slots, lens: &[1], raised }.run_body(u64::MAX);
        Ok(())
    }

    #[inline(never)]
    fn run_tiles(&self, buffers: Buffers<'_>, raised: &mut Raised) -> Result<(), OutOfMemory> {
        if self.states.is_empty() {
            let tiles = self.kept_tiles.saturating_mul(self.streamed_tiles);
            return self.share(tiles, buffers, raised, |worker, tile| worker.tile(tile));
        }
        let cuts = (PIECES / self.kept_tiles).clamp(1, self.streamed_tiles.div_ceil(2));
        let tiles = |piece: usize| {
            let start = |piece: usize| {
                piece / cuts * self.streamed_tiles + piece % cuts * self.streamed_tiles / cuts
            };
            start(piece)..start(piece + 1)
        };
        if cuts == 1 {
            return self.share(self.kept_tiles, buffers, raised, |worker, piece| {
                worker.fold(
                    tiles(piece),
                    worker.levels,
                    worker.levels.wrapping_add(self.state_bytes),
                );
                worker.finish(tiles(piece).start, worker.levels);
            });
        }
        let partials = Block::new(self.kept_tiles * cuts * self.state_bytes)?;
        let address = partials.as_ptr().expose_provenance();
        let partial = |piece: usize| {
            std::ptr::with_exposed_provenance_mut(address + piece * self.state_bytes)
        };
        self.share(self.kept_tiles * cuts, buffers, raised, |worker, piece| {
            worker.fold(tiles(piece), partial(piece), worker.levels);
        })?;
        let mut worker = Worker::new(self, buffers, raised)?;
        for first in (0..self.kept_tiles).map(|tile| tile * cuts) {
            for gap in (0..cuts.next_power_of_two().ilog2()).map(|level| 1 << level) {
                for cut in (first..first + cuts - gap).step_by(2 * gap) {
                    worker.merge(partial(cut), partial(cut + gap));
                }
            }
            worker.finish(tiles(first).start, partial(first));
        }
        Ok(())
    }

    /// Runs `piece` for each of `0..count`, on as many threads as the work is worth.
    fn share(
        &self,
        count: usize,
        buffers: Buffers<'_>,
        raised: &mut Raised,
        piece: impl Fn(&mut Worker<'_>, usize) + Sync,
    ) -> Result<(), OutOfMemory> {
        let mut worker = Worker::new(self, buffers, raised)?;
        let worth = ((self.cycles / CYCLES_PER_THREAD) as usize).min(count);
        if worth < 2 || pool::thread_count() < 2 {
            (0..count).for_each(|index| piece(&mut worker, index));
            return Ok(());
        }
        drop(worker);
        let threads = worth.min(pool::thread_count());
        let batch = ((CYCLES_PER_BATCH * count as f64 / self.cycles) as usize)
            .max(count / (threads * 64))
            .max(1);
        let watched = raised.watched;
        let outcome = Mutex::new((raised, Ok(())));
        pool::share((count, batch), threads, |batches| {
            let mut own = Raised::watching(watched);
            fp::take();
            let done = Worker::new(self, buffers, &mut own).map(|mut worker| {
                batches.flatten().for_each(|index| piece(&mut worker, index));
            });
            if done.is_err() || !own.by_node.is_empty() {
                let (raised, result) =
                    &mut *outcome.lock().expect("nothing panics under this lock");
                own.by_node.into_iter().for_each(|(node, flags)| raised.add(node, flags));
                *result = result.and(done);
            }
        });
        outcome.into_inner().expect("nothing panics under this lock").1
    }
}

/// One thread's place in a nest. It is made only inside [`Nest::run`], on whose contract it relies.
struct Worker<'a> {
    nest: &'a Nest,
    buffers: Buffers<'a>,
    raised: &'a mut Raised,
    /// Room for the states at each depth of pairwise merging.
    levels: *mut u8,
    slots: SmallVec<[*mut u8; 16]>,
    /// The tile's number along each loop.
    indices: SmallVec<[usize; 4]>,
    /// 1, and then the tile's length along each loop.
    lens: SmallVec<[usize; 4]>,
    is_fresh: bool,
    _registers: Block,
}

impl<'a> Worker<'a> {
    #[inline]
    fn new(
        nest: &'a Nest,
        buffers: Buffers<'a>,
        raised: &'a mut Raised,
    ) -> Result<Self, OutOfMemory> {
        let register_bytes = nest.register_bytes.next_multiple_of(64);
        let depth = nest.streamed_tiles.ilog2() as usize + 2;
        let registers = Block::new(register_bytes + depth * nest.state_bytes)?;
        let mut slots = smallvec![std::ptr::null_mut(); FIRST_CURSOR + nest.cursors.len()];
        slots[REGISTERS] = registers.as_ptr();
        Ok(Self {
            nest,
            buffers,
            raised,
            levels: registers.as_ptr().wrapping_add(register_bytes),
            slots,
            indices: smallvec![0; nest.loops.len()],
            lens: smallvec![1; 1 + nest.loops.len()],
            is_fresh: true,
            _registers: registers,
        })
    }

    /// Points the cursors at a tile. Returns the bits of the loops that have moved.
    fn move_to(&mut self, mut tile: usize) -> u64 {
        let mut moved = if std::mem::take(&mut self.is_fresh) { u64::MAX } else { 0 };
        for (position, split) in self.nest.loops.iter().enumerate() {
            let index;
            (tile, index) = if tile < split.count {
                (0, tile)
            } else {
                (tile / split.count, tile % split.count)
            };
            moved |= u64::from(std::mem::replace(&mut self.indices[position], index) != index)
                << position;
            self.lens[position + 1] = split.tile.min(split.extent - index * split.tile);
        }
        for (slot, cursor) in self.slots[FIRST_CURSOR..].iter_mut().zip(&self.nest.cursors) {
            let offset = cursor
                .steps
                .iter()
                .zip(&self.indices)
                .map(|(step, &index)| step.wrapping_mul(index as isize));
            *slot = offset.fold(self.buffers.0[cursor.buffer], <*mut u8>::wrapping_offset);
        }
        moved
    }

    fn tile(&mut self, tile: usize) {
        let moved = self.move_to(tile);
        self.present_tile().run_body(moved);
    }

    fn present_tile(&mut self) -> Tile<'_> {
        Tile { nest: self.nest, slots: &self.slots, lens: &self.lens, raised: self.raised }
    }

    /// Folds `tiles` into the states at `states`, pairwise. The memory from `spare` on is free.
    fn fold(&mut self, tiles: Range<usize>, states: *mut u8, spare: *mut u8) {
        if tiles.len() > RUN {
            let middle = tiles.start + tiles.len() / 2;
            self.fold(tiles.start..middle, states, spare);
            self.fold(middle..tiles.end, spare, spare.wrapping_add(self.nest.state_bytes));
            return self.merge(states, spare);
        }
        for state in self.nest.states.iter().filter(|state| state.len != 0) {
            let operands = [
                row(states.wrapping_add(state.offset), state.size),
                row(state.identity.0.as_ptr().cast_mut(), 0),
            ];
            // SAFETY: each set of states has `state_bytes` of this worker's or this piece's own.
            unsafe { (state.copy)(1, state.len, &operands) };
        }
        self.slots[STATES] = states;
        tiles.for_each(|tile| self.tile(tile));
    }

    fn merge(&mut self, into: *mut u8, from: *mut u8) {
        for state in self.nest.states.iter().filter(|state| state.len != 0) {
            let operands =
                [into, into, from].map(|states| row(states.wrapping_add(state.offset), state.size));
            // SAFETY: `fold` has filled both sets of states, and no other thread uses them now.
            unsafe { (state.merge.run)(1, state.len, &operands) };
            if state.merge.flags == FlagUse::Reported {
                self.raised.collect(state.node);
            } else {
                fp::take();
            }
        }
    }

    /// Writes out the streamed reductions for the output tile that `tile` belongs to.
    fn finish(&mut self, tile: usize, states: *mut u8) {
        self.move_to(tile);
        self.slots[STATES] = states;
        self.present_tile().run_epilogue();
        // The cursors have moved without the body's knowledge.
        self.is_fresh = true;
    }
}
