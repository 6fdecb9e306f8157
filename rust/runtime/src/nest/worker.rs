//! One thread's walk over the tiles of a nest.

use std::ops::Range;

use anyshape_kernels::{FlagUse, fp};
use smallvec::{SmallVec, smallvec};

use super::run::Job;
use super::tile::{Raised, Tile, row};
use super::{FIRST_CURSOR, FIRST_STREAMED, Folding, Nest, REGISTERS, STATES};
use crate::halt::{CYCLES_BETWEEN_CHECKS, Halt};
use crate::scratch::Scratch;

/// How many tiles are folded one after another. Such runs are then merged pairwise.
const RUN: usize = 16;

pub(super) struct Worker<'a> {
    job: &'a Job<'a>,
    nest: &'a Nest,
    raised: &'a mut Raised,
    /// Room for the states at each depth of pairwise merging.
    pub levels: *mut u8,
    slots: SmallVec<[*mut u8; 16]>,
    /// The tile's number along each loop.
    indices: SmallVec<[usize; 4]>,
    /// 1, and then the tile's length along each loop.
    lens: SmallVec<[usize; 4]>,
    is_fresh: bool,
    /// What a tile adds to the cycles since the last poll: nothing, on a thread that may not poll.
    tile_cycles: f64,
    cycles: f64,
    /// How many tiles it has run.
    pub tiles: usize,
    _registers: Scratch,
}

impl<'a> Worker<'a> {
    /// The worker of one thread. The caller has the index 0.
    #[inline]
    pub fn new(
        job: &'a Job<'a>,
        thread_index: usize,
        raised: &'a mut Raised,
    ) -> Result<Self, Halt> {
        let nest = job.nest;
        let register_bytes = nest.register_bytes.next_multiple_of(64);
        let depth = nest.streamed_tiles.ilog2() as usize + 2;
        let registers = Scratch::new(register_bytes + depth * nest.state_bytes)?;
        let mut slots = smallvec![std::ptr::null_mut(); FIRST_CURSOR + nest.cursors.len()];
        slots[REGISTERS] = registers.as_ptr();
        let tiles = nest.kept_tiles as f64 * nest.streamed_tiles as f64;
        Ok(Self {
            job,
            nest,
            raised,
            levels: registers.as_ptr().wrapping_add(register_bytes),
            slots,
            indices: smallvec![0; nest.loops.len()],
            lens: smallvec![1; 1 + nest.loops.len()],
            is_fresh: true,
            tile_cycles: if thread_index == 0 { nest.cycles / tiles } else { 0.0 },
            cycles: 0.0,
            tiles: 0,
            _registers: registers,
        })
    }

    /// Points the cursors at a tile. Returns the bits of the loops that have moved.
    fn move_to(&mut self, mut tile: usize) -> u64 {
        let mut moved = if std::mem::take(&mut self.is_fresh) { !FIRST_STREAMED } else { 0 };
        if self.nest.is_sequential && tile.is_multiple_of(self.nest.streamed_tiles) {
            moved |= FIRST_STREAMED;
        }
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
            *slot = offset.fold(self.job.buffers.0[cursor.buffer], <*mut u8>::wrapping_offset);
        }
        moved
    }

    pub fn tile(&mut self, tile: usize) {
        let moved = self.move_to(tile);
        let mut present = self.present_tile();
        let (nest, slots, mut bursts) = (present.nest, present.slots, present.nest.bursts.iter());
        present.run_body(moved, || {
            bursts.next().into_iter().for_each(|burst| nest.fetch(burst, slots))
        });
        self.tiles += 1;
        self.cycles += self.tile_cycles;
        if self.cycles > CYCLES_BETWEEN_CHECKS {
            self.cycles = 0.0;
            self.job.interruption.check();
        }
    }

    fn present_tile(&mut self) -> Tile<'_> {
        let (nest, interruption) = (self.nest, &self.job.interruption);
        Tile { nest, slots: &self.slots, lens: &self.lens, raised: self.raised, interruption }
    }

    /// Folds `tiles` into the states at `states`, and says whether that has settled them. The
    /// memory from `spare` on is free. A search is given up once it `is_overtaken`.
    pub fn fold(
        &mut self,
        tiles: Range<usize>,
        (states, spare): (*mut u8, *mut u8),
        is_overtaken: &impl Fn() -> bool,
    ) -> bool {
        let (nest, interruption) = (self.nest, &self.job.interruption);
        if nest.folding == Folding::Pairwise && tiles.len() > RUN && !interruption.has_come() {
            let middle = tiles.start + tiles.len() / 2;
            self.fold(tiles.start..middle, (states, spare), is_overtaken);
            self.fold(
                middle..tiles.end,
                (spare, spare.wrapping_add(nest.state_bytes)),
                is_overtaken,
            );
            self.merge(states, spare);
            return false;
        }
        for state in nest.states.iter().filter(|state| state.len != 0) {
            let operands = [
                row(states.wrapping_add(state.offset), state.size),
                row(state.identity.0.as_ptr().cast_mut(), 0),
            ];
            // SAFETY: each set of states has `state_bytes` of this worker's or this piece's own.
            unsafe { (state.copy)(1, state.len, &operands) };
        }
        self.slots[STATES] = states;
        for tile in tiles.take_while(|_| !interruption.has_come() && !is_overtaken()) {
            self.tile(tile);
            if nest.folding == Folding::UntilSettled && self.is_settled(states) {
                return true;
            }
        }
        false
    }

    fn is_settled(&self, states: *const u8) -> bool {
        self.nest.states.iter().all(|state| {
            let mut each =
                (0..state.len).map(|at| states.wrapping_add(state.offset + at * state.size));
            // SAFETY: `fold` has filled these states.
            state.is_settled.is_some_and(|is_settled| each.all(|one| unsafe { is_settled(one) }))
        })
    }

    pub fn merge(&mut self, into: *mut u8, from: *mut u8) {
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
    pub fn finish(&mut self, tile: usize, states: *mut u8) {
        self.move_to(tile);
        self.slots[STATES] = states;
        self.present_tile().run_epilogue();
        // The cursors have moved, so no hoisted instruction of the body may be skipped next time.
        self.is_fresh = true;
    }
}
