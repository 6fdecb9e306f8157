//! The loops over columns. Each is compiled for every SIMD level, and the compiler vectorises it.
//!
//! A *column* holds one register's value in each of several turns: 4 bytes for an `f32`, and 8 for
//! any other. Arithmetic works on groups of [`GROUP`] lanes, of which the last may overlap the one
//! before. So a column has at least that many, whatever the rest hold.

use fearless_simd::{Level, dispatch};

use crate::op::{Cell, Int, Kind, Op, Real};
use crate::screen::{magnitude, may_raise};

pub const GROUP: usize = 16;

/// An operand: a column, or one group that stands for every group.
#[derive(Clone, Copy)]
pub struct Source {
    pub start: *const u8,
    pub moves: bool,
}

trait Word: Copy + Into<u64> {
    fn low(bits: u64) -> Self;
}

impl Word for u32 {
    #[inline(always)]
    fn low(bits: u64) -> Self {
        bits as u32
    }
}

impl Word for u64 {
    #[inline(always)]
    fn low(bits: u64) -> Self {
        bits
    }
}

impl Source {
    /// # Safety
    ///
    /// It must have a group of `W` from the `first` lane on.
    #[inline(always)]
    unsafe fn group<W: Word>(self, first: usize) -> [W; GROUP] {
        let first = first * usize::from(self.moves);
        // SAFETY: by this function's contract.
        unsafe { self.start.cast::<W>().add(first).cast::<[W; GROUP]>().read_unaligned() }
    }
}

/// Applies `op` to a first operand of `A` and two of `B`, for results of `R`.
#[inline(always)]
unsafe fn map<A: Word, B: Word, R: Word>(op: Op, lanes: usize, to: *mut u8, from: [Source; 3]) {
    let last = lanes.saturating_sub(GROUP);
    for first in (0..lanes.div_ceil(GROUP)).map(|group| last.min(group * GROUP)) {
        // SAFETY: by the contract of `apply`.
        unsafe {
            let (a, b) = (from[0].group::<A>(first), from[1].group::<B>(first));
            let (c, mut results) = (from[2].group::<B>(first), [R::low(0); GROUP]);
            for lane in 0..GROUP {
                results[lane] = R::low(op.apply([a[lane].into(), b[lane].into(), c[lane].into()]));
            }
            to.cast::<R>().add(first).cast::<[R; GROUP]>().write(results);
        }
        // The compiler is to vectorise within a group, and not across them.
        std::hint::black_box(());
    }
}

#[inline(always)]
unsafe fn map_any(op: Op, is_narrow: bool, lanes: usize, to: *mut u8, from: [Source; 3]) {
    /// One loop for each op that is listed, in which that op is a constant.
    macro_rules! loops {
        ($($family:ident($kind:ident) $a:ident -> $r:ident: $($name:ident)+;)+) => {
            match op {
                $($(Op::$family($kind::$name) => {
                    map::<$a, $a, $r>(Op::$family($kind::$name), lanes, to, from)
                })+)+
                Op::Select if is_narrow => map::<u64, u32, u32>(Op::Select, lanes, to, from),
                Op::Select => map::<u64, u64, u64>(Op::Select, lanes, to, from),
                _ => map::<u64, u64, u64>(op, lanes, to, from),
            }
        };
    }
    // SAFETY: by the contract of `apply`.
    unsafe {
        loops! {
            Int(Int) u64 -> u64: Add Sub Mul Min Max And Or Xor Shl Shr ShrU Eq Ne Lt Le LtU LeU;
            Extend(Cell) u64 -> u64: I8 I16 I32 U8 U16 U32;
            F64(Real) u64 -> u64: Add Sub Mul Div Sqrt Neg Abs CopySign Floor Ceil Trunc Round;
            F64(Real) u64 -> u64: Eq Ne Lt Le IsNotFinite FromInt ToInt;
            F64(Real) u32 -> u64: FromOther;
            F32(Real) u32 -> u32: Add Sub Mul Div Sqrt Neg Abs CopySign Floor Ceil Trunc Round;
            F32(Real) u32 -> u64: Eq Ne Lt Le IsNotFinite ToInt;
            F32(Real) u64 -> u32: FromInt FromOther;
            Int(Int) u64 -> u64: AddOverflows SubOverflows;
        }
    }
}

/// Fills so many `lanes` of a column with `op` of the operands. It `is_narrow` if it is of `f32`.
///
/// # Safety
///
/// Each operand must have the width that the op takes. The result must be apart.
pub unsafe fn apply(op: Op, is_narrow: bool, lanes: usize, to: *mut u8, from: [Source; 3]) {
    // SAFETY: by this function's contract.
    dispatch!(Level::new(), _ => unsafe { map_any(op, is_narrow, lanes, to, from) });
}

/// Whether any of these floats is not finite.
pub fn any_not_finite(wide: &[f64], narrow: &[f32]) -> bool {
    #[inline(always)]
    fn find(wide: &[f64], narrow: &[f32]) -> bool {
        let (mut widest, mut narrowest) = (0, 0);
        wide.iter().for_each(|x| widest = x.abs().to_bits().max(widest));
        narrow.iter().for_each(|x| narrowest = x.abs().to_bits().max(narrowest));
        widest >= f64::INFINITY.to_bits() || narrowest >= f32::INFINITY.to_bits()
    }
    dispatch!(Level::new(), _ => find(wide, narrow))
}

/// Whether an operation [`may_raise`] in any lane, given its result and its operands.
///
/// # Safety
///
/// Each column must have so many `lanes` of its kind. Both operands must be of one kind.
pub unsafe fn any_may_raise(columns: [(*const u8, Kind); 3], lanes: usize) -> bool {
    #[inline(always)]
    unsafe fn find<R: Word, A: Word>([r, a, b]: [*const u8; 3], lanes: usize) -> bool {
        #[inline(always)]
        unsafe fn at<W: Word>(column: *const u8, lane: usize) -> u64 {
            let kind = if size_of::<W>() == 4 { Kind::F32 } else { Kind::F64 };
            // SAFETY: by the contract of `any_may_raise`, here and below.
            magnitude(unsafe { column.cast::<W>().add(lane).read() }.into(), kind)
        }
        let mut any = 0;
        for lane in 0..lanes {
            // SAFETY: as above.
            let magnitudes = unsafe { [at::<R>(r, lane), at::<A>(a, lane), at::<A>(b, lane)] };
            any |= u64::from(may_raise(magnitudes));
        }
        any != 0
    }
    let starts = columns.map(|column| column.0);
    // SAFETY: by this function's contract.
    dispatch!(Level::new(), _ => unsafe {
        match (columns[0].1, columns[1].1) {
            (Kind::F32, Kind::F32) => find::<u32, u32>(starts, lanes),
            (Kind::F32, _) => find::<u32, u64>(starts, lanes),
            (_, Kind::F32) => find::<u64, u32>(starts, lanes),
            _ => find::<u64, u64>(starts, lanes),
        }
    })
}

/// Sets `to` to whether a lane is in `mask` and its `test` is `truth`. Returns how many are.
pub fn restrict(to: &mut [u64], mask: Option<&[u64]>, test: &[u64], truth: bool) -> usize {
    #[inline(always)]
    fn fill(to: &mut [u64], mask: Option<&[u64]>, test: &[u64], truth: bool) -> usize {
        let (mut count, all) = (0, u64::from(mask.is_none()));
        for ((to, &test), &mask) in to.iter_mut().zip(test).zip(mask.unwrap_or(test)) {
            *to = u64::from((test != 0) == truth) & (mask | all);
            count += *to;
        }
        count as usize
    }
    dispatch!(Level::new(), _ => fill(to, mask, test, truth))
}

/// Sets `to` to the `indices`, with `size` added to the negative ones. Says whether those in `mask`
/// are then below it.
pub fn wrap(to: &mut [u64], mask: Option<&[u64]>, indices: &[u64], size: u64) -> bool {
    #[inline(always)]
    fn fill(to: &mut [u64], mask: Option<&[u64]>, indices: &[u64], size: u64) -> bool {
        let (mut outside, all) = (0, u64::from(mask.is_none()));
        for ((to, &index), &mask) in to.iter_mut().zip(indices).zip(mask.unwrap_or(indices)) {
            *to = if (index as i64) < 0 { index.wrapping_add(size) } else { index };
            outside |= u64::from(*to >= size) & (mask | all);
        }
        outside == 0
    }
    dispatch!(Level::new(), _ => fill(to, mask, indices, size))
}

/// Sets `to` to `first`, `first + step` and so on.
pub fn count_from(to: &mut [u64], first: u64, step: u64) {
    #[inline(always)]
    fn fill(to: &mut [u64], mut value: u64, step: u64) {
        for to in to {
            (*to, value) = (value, value.wrapping_add(step));
        }
    }
    dispatch!(Level::new(), _ => fill(to, first, step));
}

/// Where the elements of a load or a store are.
#[derive(Clone, Copy)]
pub enum Addresses<'a> {
    /// Side by side, from this address.
    Dense(u64),
    /// At each of these plus an offset.
    Each(&'a [u64], u64),
}

/// Moves a number of `M` in memory to or from each lane of `W` that `mask` has.
#[inline(always)]
unsafe fn transfer<M: Copy, W: Copy, const STORES: bool>(
    (column, lanes): (*mut u8, usize),
    (addresses, mask): (Addresses<'_>, Option<&[u64]>),
    (widen, narrow): (impl Fn(M) -> W, impl Fn(W) -> M),
) {
    let one = |lane: usize, place: *mut M| {
        let value = column.cast::<W>().wrapping_add(lane);
        // SAFETY: by the contract of `load_or_store`.
        unsafe {
            match STORES {
                true => place.write_unaligned(narrow(value.read_unaligned())),
                false => value.write(widen(place.read_unaligned())),
            }
        }
    };
    let at = |address: u64| std::ptr::with_exposed_provenance_mut::<M>(address as usize);
    match (addresses, mask) {
        (Addresses::Dense(first), None) => {
            (0..lanes).for_each(|lane| one(lane, at(first).wrapping_add(lane)));
        }
        (Addresses::Dense(first), Some(mask)) => {
            for (lane, &is_active) in mask.iter().enumerate() {
                if is_active != 0 {
                    one(lane, at(first).wrapping_add(lane));
                }
            }
        }
        (Addresses::Each(addresses, offset), _) => {
            for (lane, &address) in addresses.iter().enumerate() {
                if mask.is_none_or(|mask| mask[lane] != 0) {
                    one(lane, at(address.wrapping_add(offset)));
                }
            }
        }
    }
}

/// Loads into so many lanes of a column, or stores from them, as far as they are in the mask.
///
/// # Safety
///
/// The column must have those lanes, and the address of each in the mask must be that of a `cell`.
pub unsafe fn load_or_store<const STORES: bool>(
    cell: Cell,
    column: (*mut u8, usize),
    places: (Addresses<'_>, Option<&[u64]>),
) {
    macro_rules! by_cell {
        ($($cell:pat => $m:ty, $w:ty;)+) => {
            match cell {
                $($cell => transfer::<$m, $w, STORES>(column, places, (<$w>::from, |x| x as _)),)+
            }
        };
    }
    // SAFETY: by this function's contract.
    dispatch!(Level::new(), _ => unsafe {
        by_cell! {
            Cell::I8 => i8, i64;
            Cell::I16 => i16, i64;
            Cell::I32 => i32, i64;
            Cell::U8 => u8, u64;
            Cell::U16 => u16, u64;
            Cell::U32 => u32, u64;
            Cell::F32 => u32, u32;
            Cell::I64 | Cell::F64 => u64, u64;
        }
    });
}
