//! The memory that a loop's turns use: checking that they keep apart, and saving what they write.

use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use anyshape_graph::layout::PerAxis;
use anyshape_types::DType;
use smallvec::SmallVec;

use crate::HostArray;
use crate::control::step::{Descriptor, take};

const PAGE: usize = 4096;

/// A part of an array that a loop uses. Its words are the array's, and a start for each axis.
pub struct Window {
    pub dtype: DType,
    /// It is written just if one of these is [`Reach::ByTurn`].
    pub axes: PerAxis<Reach>,
}

/// The positions along one axis that a turn may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    All,
    /// The start alone.
    One,
    /// So many, from the start plus this step for each turn before. They are fewer than the step.
    ByTurn {
        count: i64,
        step: i64,
    },
}

/// A window that is written, with its first turn's elements as an array.
struct Strip {
    first: Descriptor,
    axis: usize,
    step: i64,
}

/// The windows that a loop writes.
pub struct Written(SmallVec<[Strip; 2]>);

// SAFETY: it holds only addresses, and what uses them is unsafe.
unsafe impl Sync for Written {}

/// Narrows `axis` of `array` to these positions, if it has them.
fn narrow(array: &mut Descriptor, axis: usize, positions: Range<i64>) -> Option<()> {
    let is_inside = 0 <= positions.start && positions.end <= array.dims[axis] as i64;
    is_inside.then(|| {
        array.data = array.data.wrapping_offset(positions.start as isize * array.strides[axis]);
        array.dims[axis] = (positions.end - positions.start) as usize;
    })
}

impl Written {
    /// `None` if two of so many `turns` could meet in memory, or one could fail to write.
    pub fn locate(windows: &[Window], mut words: &[u64], turns: u64) -> Option<Self> {
        let (mut strips, mut arrays) = (SmallVec::new(), SmallVec::<[_; 6]>::new());
        for Window { dtype, axes } in windows {
            let mut array = Descriptor::read(*dtype, axes.len(), &mut words);
            let mut by_turn = None;
            for (axis, (&reach, &start)) in
                axes.iter().zip(take(&mut words, axes.len())).enumerate()
            {
                let start = start as i64;
                match reach {
                    Reach::All => {}
                    Reach::One => narrow(&mut array, axis, start..start.checked_add(1)?)?,
                    Reach::ByTurn { count, step } => by_turn = Some((axis, start, count, step)),
                }
            }
            if let Some((axis, start, count, step)) = by_turn {
                let last = step.checked_mul(turns as i64 - 1)?.checked_add(start)?;
                let mut first = array.clone();
                narrow(&mut array, axis, start.min(last)..start.max(last).checked_add(count)?)?;
                narrow(&mut first, axis, start..start + count)?;
                array
                    .header()
                    .is_free_to_write()
                    .then(|| strips.push(Strip { first, axis, step }))?;
            }
            arrays.push((array, by_turn.is_some()));
        }
        let meets_another = |(position, (array, is_written)): (usize, &(Descriptor, bool))| {
            let meets = |(other, _): &(Descriptor, _)| array.header().may_overlap(&other.header());
            *is_written && arrays[..position].iter().chain(&arrays[position + 1..]).any(meets)
        };
        (!arrays.iter().enumerate().any(meets_another)).then_some(Self(strips))
    }

    /// How much one turn may write.
    pub fn turn_bytes(&self) -> usize {
        let bytes = |x: &Descriptor| x.dims.iter().product::<usize>() * x.dtype.itemsize();
        self.0.iter().map(|strip| bytes(&strip.first)).sum()
    }

    /// Visits all that these `turns` may write, as the address and the length of each run of bytes.
    fn runs(&self, turns: Range<u64>, visit: &mut impl FnMut(*mut u8, usize)) {
        for Strip { first, axis, step } in &self.0 {
            let stride = first.strides[*axis].wrapping_mul(*step as isize);
            let mut start = first.data.wrapping_offset(stride.wrapping_mul(turns.start as isize));
            let axes = first.dims.iter().copied().zip(first.strides.iter().copied());
            let mut axes: PerAxis<_> = axes.filter(|&(dim, _)| dim != 1).collect();
            axes.push(((turns.end - turns.start) as usize, stride));
            for (dim, stride) in axes.iter_mut().filter(|(_, stride)| *stride < 0) {
                start = start.wrapping_offset(*stride * (*dim as isize - 1));
                *stride = -*stride;
            }
            axes.sort_unstable_by_key(|&(_, stride)| -stride);
            let mut len = first.dtype.itemsize();
            while let Some(&(dim, _)) = axes.last().filter(|axis| axis.1 == len as isize) {
                len *= dim;
                axes.pop();
            }
            walk(start, &axes, len, visit);
        }
    }

    /// Copies that into `saved`.
    ///
    /// # Safety
    ///
    /// The arrays must be alive, and no other thread may be using those elements.
    pub unsafe fn save(&self, turns: Range<u64>, saved: &mut Vec<u8>) {
        let bytes = self.turn_bytes() * (turns.end - turns.start) as usize;
        saved.clear();
        saved.reserve(bytes);
        let mut to = saved.as_mut_ptr();
        // SAFETY: by this function's contract, and the runs have that many bytes between them.
        unsafe {
            self.runs(turns, &mut |from, len| {
                // A new page that is read before it is written would be faulted in twice.
                for offset in (from.align_offset(PAGE)..len).step_by(PAGE) {
                    let _ = AtomicU8::from_ptr(from.add(offset))
                        .compare_exchange(0, 0, Relaxed, Relaxed);
                }
                to = copy(from, to, len).add(len);
            });
            saved.set_len(bytes);
        }
    }

    /// Copies it back.
    ///
    /// # Safety
    ///
    /// As for [`save`](Self::save), which must have filled `saved` for the same `turns`.
    pub unsafe fn restore(&self, turns: Range<u64>, saved: &[u8]) {
        let mut from = saved.as_ptr();
        // SAFETY: by this function's contract.
        self.runs(turns, &mut |to, len| unsafe {
            copy(from, to, len);
            from = from.add(len);
        });
    }
}

fn walk(
    start: *mut u8,
    axes: &[(usize, isize)],
    len: usize,
    visit: &mut impl FnMut(*mut u8, usize),
) {
    let Some((&(dim, stride), inner)) = axes.split_first() else { return visit(start, len) };
    for start in (0..dim as isize).map(|position| start.wrapping_offset(position * stride)) {
        if inner.is_empty() { visit(start, len) } else { walk(start, inner, len, visit) }
    }
}

/// Returns `to`. A single element needs no call.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) -> *mut u8 {
    // SAFETY: the callers give valid memory that is apart.
    unsafe {
        match len {
            4 => to.copy_from_nonoverlapping(from, 4),
            8 => to.copy_from_nonoverlapping(from, 8),
            _ => to.copy_from_nonoverlapping(from, len),
        }
    }
    to
}
