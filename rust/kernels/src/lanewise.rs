//! Turns a function of single elements, such as `|a: f64, b: f64| a.copysign(b)`, into a loop over a
//! block.
//!
//! A row is walked in groups of a fixed number of lanes. Each group is read whole before any of it
//! is written, so LLVM vectorises it with no alias check, and an output that is also an input runs
//! at full speed. A *splat*, which is an input with one value for the whole row, is copied into a
//! small buffer that the loop never advances through. One loop thus serves every mix of splats and
//! rows.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;

use crate::block::{Block, Operand};
use crate::fp::{self, Flags};
use crate::vector::opaque;

const MAX_INPUTS: usize = 3;

/// The bytes that a full group takes in its widest operand, at most.
const GROUP_BYTES: usize = 128;

/// Room for one group of copies of a splat's value.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub(crate) struct SplatBuffer(
    #[expect(dead_code, reason = "reached by pointer")] [u8; GROUP_BYTES],
);

/// The arguments of one lane: a tuple with an element of each input.
pub(crate) trait Inputs: Copy {
    const COUNT: usize;
    const WIDEST: usize;

    /// Reads the elements at `(row, col)`.
    unsafe fn read(block: Block, row: usize, col: usize) -> Self;

    /// Where the first group of `row` lies in each input.
    unsafe fn start<const N: usize>(
        block: Block,
        row: usize,
        spreads: *mut SplatBuffer,
    ) -> [*const u8; MAX_INPUTS];

    /// Reads one lane of the groups at `groups`.
    unsafe fn lane(groups: [*const u8; MAX_INPUTS], lane: usize) -> Self;
}

macro_rules! inputs {
    ($count:literal: $($t:ident $index:literal),+) => {
        impl<$($t: Copy),+> Inputs for ($($t,)+) {
            const COUNT: usize = $count;
            const WIDEST: usize = 1 << (0 $(| size_of::<$t>())+).ilog2();

            #[inline(always)]
            unsafe fn read(block: Block, row: usize, col: usize) -> Self {
                // SAFETY: the caller names an element of the block.
                unsafe { ($(block.operand(1 + $index).read::<$t>(row, col),)+) }
            }

            #[inline(always)]
            unsafe fn start<const N: usize>(
                block: Block,
                row: usize,
                spreads: *mut SplatBuffer,
            ) -> [*const u8; MAX_INPUTS] {
                let mut groups = [std::ptr::null(); MAX_INPUTS];
                // SAFETY: the caller names a row of the block, and has a spread for each input.
                unsafe {
                    $(groups[$index] =
                        start::<$t, N>(block.operand(1 + $index), row, spreads.add($index));)+
                }
                groups
            }

            #[inline(always)]
            unsafe fn lane(groups: [*const u8; MAX_INPUTS], lane: usize) -> Self {
                // SAFETY: the caller names a lane that each group has.
                unsafe { ($(groups[$index].cast::<$t>().add(lane).read_unaligned(),)+) }
            }
        }
    };
}
inputs!(1: A 0);
inputs!(2: A 0, B 1);
inputs!(3: A 0, B 1, C 2);

/// Where `row` of an input can be read in groups of `N`. Rows must be started in order.
#[inline(always)]
unsafe fn start<T: Copy, const N: usize>(
    input: Operand,
    row: usize,
    spread: *mut SplatBuffer,
) -> *const u8 {
    assert!(size_of::<[T; N]>() <= GROUP_BYTES);
    if !input.is_splat() {
        return input.at(row, 0);
    }
    if row == 0 || input.row_stride != 0 {
        // SAFETY: the row is in the block, and a group fits in a spread.
        unsafe {
            let value: T = input.read(row, 0);
            for lane in 0..N {
                spread.cast::<T>().add(lane).write(value);
            }
        }
    }
    spread.cast()
}

/// Applies `f` to every element, with vectors. The flags it collects are raised at the end.
#[inline(always)]
pub(crate) unsafe fn map<S: Simd, I: Inputs, O: Copy>(
    block: Block,
    f: impl Fn(I, &mut Flags) -> O,
) {
    // SAFETY: the block is passed on as it is.
    unsafe {
        if const { I::WIDEST > 8 || size_of::<O>() > 8 } {
            map_groups::<S, I, O, 8, 2>(block, f);
        } else if const { I::WIDEST > 4 || size_of::<O>() > 4 } {
            map_groups::<S, I, O, 16, 4>(block, f);
        } else if const { I::WIDEST > 1 || size_of::<O>() > 1 || S::u8s::LEN < 64 } {
            map_groups::<S, I, O, 32, 8>(block, f);
        } else {
            map_groups::<S, I, O, 64, 8>(block, f);
        }
    }
}

#[inline(always)]
unsafe fn map_groups<S: Simd, I: Inputs, O: Copy, const FULL: usize, const SHORT: usize>(
    block: Block,
    f: impl Fn(I, &mut Flags) -> O,
) {
    let mut spreads = MaybeUninit::<[SplatBuffer; MAX_INPUTS]>::uninit();
    let mut raised = Flags::NONE;
    // SAFETY: the walk covers each row of the block and stops at its end.
    unsafe {
        let operands = block.operands.get_unchecked(..=I::COUNT);
        let block = Block { operands, ..block }.flattened();
        let mut steps = [0; MAX_INPUTS];
        for (index, step) in steps[..I::COUNT].iter_mut().enumerate() {
            *step = block.operand(1 + index).col_stride as usize;
        }
        for row in 0..block.rows {
            let mut walk = Walk {
                out: block.operand(0).at(row, 0).cast(),
                groups: I::start::<FULL>(block, row, spreads.as_mut_ptr().cast()),
                steps,
                left: block.cols,
            };
            // So few CPUs stop at SSE2 that its longest loop is not worth compiling.
            if const { cfg!(target_arch = "aarch64") || S::u8s::LEN > 16 } {
                walk.by::<I, FULL>(&f, &mut raised);
            }
            walk.by::<I, SHORT>(&f, &mut raised);
            walk.by::<I, 1>(&f, &mut raised);
        }
    }
    fp::raise(raised);
}

/// What is left of one row.
struct Walk<O> {
    out: *mut O,
    groups: [*const u8; MAX_INPUTS],
    steps: [usize; MAX_INPUTS],
    left: usize,
}

impl<O: Copy> Walk<O> {
    /// Takes as many groups of `N` lanes as are left.
    #[inline(always)]
    unsafe fn by<I: Inputs, const N: usize>(
        &mut self,
        f: &impl Fn(I, &mut Flags) -> O,
        raised: &mut Flags,
    ) {
        while self.left >= N {
            let mut results = MaybeUninit::<[O; N]>::uninit();
            let results = results.as_mut_ptr().cast::<O>();
            let mut raised_here = Flags::NONE;
            // SAFETY: `N` elements are left in the row, and a spread holds a full group.
            unsafe {
                for lane in 0..N {
                    results.add(lane).write(f(I::lane(self.groups, lane), &mut raised_here));
                }
                for lane in 0..N {
                    self.out.add(lane).write_unaligned(results.add(lane).read());
                }
                self.out = self.out.add(N);
                for index in 0..I::COUNT {
                    self.groups[index] = self.groups[index].add(self.steps[index] * N);
                }
            }
            *raised |= raised_here;
            self.left = opaque(self.left - N);
        }
    }
}

/// Applies `f` to one element at a time, at any strides, and raises the flags it collects.
#[inline(always)]
pub(crate) unsafe fn map_each<I: Inputs, O>(block: Block, f: impl Fn(I, &mut Flags) -> O) {
    let mut raised = Flags::NONE;
    // SAFETY: every element named is in the block.
    unsafe {
        // A copy, which the stores below cannot be thought to change.
        let mut operands = [block.operand(0); 1 + MAX_INPUTS];
        operands[..=I::COUNT].copy_from_slice(block.operands.get_unchecked(..=I::COUNT));
        let block = Block { operands: &operands, ..block };
        for row in 0..block.rows {
            let mut col = 0;
            while col < block.cols {
                operands[0].write(row, col, f(I::read(block, row, col), &mut raised));
                col = opaque(col + 1);
            }
        }
    }
    fp::raise(raised);
}

/// Runs `$body` on every element of `$block`, with [`map`] at the level `S` or with [`map_each`].
///
/// A last parameter after a semicolon names the flags to be raised.
macro_rules! apply {
    (map, $($rest:tt)+) => {
        $crate::lanewise::apply!($crate::lanewise::map::<S, _, _>, $($rest)+)
    };
    (map_each, $($rest:tt)+) => {
        $crate::lanewise::apply!($crate::lanewise::map_each, $($rest)+)
    };
    ($map:expr, $block:expr, |$($arg:ident: $ty:ty),+ $(; $raised:ident)?| $body:expr) => {
        $map(
            $block,
            #[inline(always)]
            |($($arg,)+): ($($ty,)+), _raised: &mut $crate::fp::Flags| {
                $(let $raised = _raised;)?
                $body
            },
        )
    };
}
pub(crate) use apply;

/// The vectorised kernel that applies a function of single elements.
macro_rules! lanewise {
    ($kernels:expr, $($function:tt)+) => {
        $crate::level::kernel!($kernels, |_, block| {
            $crate::lanewise::apply!(map, block, $($function)+)
        })
    };
}
pub(crate) use lanewise;

/// The scalar kernel that applies a function of single elements.
macro_rules! one_by_one {
    ($($function:tt)+) => {
        $crate::level::scalar_kernel!(|block| {
            $crate::lanewise::apply!(map_each, block, $($function)+)
        })
    };
}
pub(crate) use one_by_one;
