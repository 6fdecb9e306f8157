//! Asking for memory before it is needed.
//!
//! A tile loads its inputs in one instruction and computes in the others, so memory and arithmetic
//! would take turns. In a nest that outgrows the caches, each instruction therefore starts a share
//! of the loads for the next tile.

use anyshape_kernels::prefetch_line;
use smallvec::SmallVec;

use super::space::Space;
use super::tiling::Tiling;
use super::{Access, FIRST_CURSOR, Nest, SlotOperand};
use crate::scratch::CACHE_LINE;

/// A nest whose arrays have fewer bytes finds them in a cache.
const FEWEST_BYTES: f64 = 4e6;
/// The fewest lines that repay the start of a burst.
const SHORTEST_BURST: usize = 24;
/// A nest that needs longer bursts has too little arithmetic to hide them behind.
const LONGEST_BURST: usize = 64;

/// Consecutive cache lines that the next tile touches.
#[derive(Clone, Copy)]
struct Run {
    /// An operand that lies in their place, and the bytes from it to the first.
    operand: usize,
    ahead: isize,
    lines: usize,
}

/// The lines that are asked for before one instruction.
#[derive(Default)]
pub struct Burst(SmallVec<[Run; 2]>);

/// Prefetches the first few cache lines of `items`.
#[inline]
pub fn prefetch<T>(items: &[T]) {
    let offsets = (0..size_of_val(items).min(512)).step_by(CACHE_LINE);
    offsets.for_each(|offset| prefetch_line(items.as_ptr().cast::<u8>().wrapping_add(offset)));
}

/// The runs of the block of `access`, measured from `from`. There are none if it has gaps along more
/// than one axis.
fn runs_of((access, itemsize): (&Access, usize), tiling: &Tiling, mut from: Run) -> Vec<Run> {
    let mut axes: SmallVec<[usize; 4]> =
        access.axes.iter().filter(|&axis| tiling.lens[axis] > 1).collect();
    axes.sort_by_key(|&axis| access.strides[axis].unsigned_abs());
    let (mut bytes, mut rows, mut row_stride) = (itemsize, 1, 0);
    for (len, stride) in axes.iter().map(|&axis| (tiling.lens[axis], access.strides[axis])) {
        if stride.unsigned_abs() < bytes + CACHE_LINE {
            bytes += (len - 1) * stride.unsigned_abs();
            from.ahead += (len - 1) as isize * stride.min(0);
        } else if rows == 1 {
            (rows, row_stride) = (len as isize, stride);
        } else {
            return Vec::new();
        }
    }
    let lines = bytes.div_ceil(CACHE_LINE);
    (0..rows).map(|row| Run { ahead: from.ahead + row * row_stride, lines, ..from }).collect()
}

impl Nest {
    /// Prefetches the parts of the nest that a run reads.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(&self.cursors);
        prefetch(&self.body);
        prefetch(&self.operands);
    }

    /// The runs of the large places that move from each tile to the next.
    fn runs(&self, space: &Space<'_>, tiling: &Tiling) -> Vec<Run> {
        let bytes =
            |(access, itemsize): (&Access, usize)| space.volume(access.axes) * itemsize as f64;
        // The reads of a stencil count once.
        let mut buffers: SmallVec<[_; 8]> =
            space.memory().map(|place| (place.0.buffer, bytes(place) as usize)).collect();
        buffers.sort_unstable();
        buffers.dedup_by_key(|&mut (buffer, _)| buffer);
        if buffers.iter().map(|&(_, bytes)| bytes as f64).sum::<f64>() < FEWEST_BYTES {
            return Vec::new();
        }
        let mut runs = Vec::<Run>::new();
        for (index, operand) in self.operands.iter().enumerate() {
            let Some(access) = space.accesses.get(operand.place as usize) else { continue };
            let place = space.memory().find(|&(other, _)| std::ptr::eq(other, access));
            let step = self.cursors[operand.slot as usize - FIRST_CURSOR].steps.first();
            let is_beside = |run: &Run| {
                let other = &self.operands[run.operand];
                other.slot == operand.slot && other.offset.abs_diff(operand.offset) < 2 * CACHE_LINE
            };
            if let (Some(place), Some(&ahead)) = (place, step)
                && ahead != 0
                && bytes(place) * 16.0 >= FEWEST_BYTES
                && !runs.iter().any(is_beside)
            {
                runs.extend(runs_of(place, tiling, Run { operand: index, ahead, lines: 0 }));
            }
        }
        runs
    }

    /// What each instruction of a tile asks for, if that is worth doing.
    pub(super) fn plan_bursts(&self, space: &Space<'_>, tiling: &Tiling) -> Vec<Burst> {
        let runs = self.runs(space, tiling);
        let turns = self.body.iter().filter(|instruction| instruction.depends & 1 != 0).count();
        let lines = runs.iter().map(|run| run.lines).sum::<usize>();
        let each = lines.div_ceil(turns.max(1));
        if each > LONGEST_BURST {
            return Vec::new();
        }
        let (mut bursts, mut room) = (Vec::<Burst>::new(), 0);
        for mut run in runs {
            while run.lines > 0 {
                if room == 0 {
                    bursts.push(Burst::default());
                    room = each.max(SHORTEST_BURST);
                }
                let lines = run.lines.min(room);
                bursts.last_mut().expect("there is room in one").0.push(Run { lines, ..run });
                run.ahead += (lines * CACHE_LINE) as isize;
                (run.lines, room) = (run.lines - lines, room - lines);
            }
        }
        bursts
    }

    /// Asks for the lines of `burst`, in the tile after the one at `slots`.
    pub(super) fn fetch(&self, burst: &Burst, slots: &[*mut u8]) {
        for &Run { operand, ahead, lines } in &burst.0 {
            let SlotOperand { slot, offset, .. } = self.operands[operand];
            let first = slots[slot as usize].wrapping_offset(offset.wrapping_add(ahead));
            (0..lines).for_each(|at| prefetch_line(first.wrapping_add(at * CACHE_LINE)));
        }
    }
}
