//! Casts against Rust's own, and against answers recorded from NumPy where C defines none.

use anyshape_kernels::fp::Flags;
use anyshape_kernels::{Elem, Kernels};

use crate::harness::{Bool, Sample, check, run_row, with_flags};

#[track_caller]
fn cast<F: Sample, T: Sample>(f: impl Fn(F) -> T) {
    check("cast", &|k| k.cast(F::ELEM, T::ELEM), &|[x]| with_flags(x, &f));
}

macro_rules! from_integers {
    ($($from:ty),+) => {$(
        from_integers!($from => i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);
        cast(|x: $from| Bool::of(x != 0));
        cast(|x: Bool| <$from>::from(x.get()));
        cast(|x: $from| [x as f32, 0.0]);
        cast(|x: $from| [x as f64, 0.0]);
    )+};
    ($from:ty => $($to:ty),+) => { $(cast(|x: $from| x as $to);)+ };
}

#[test]
#[allow(clippy::unnecessary_cast, reason = "the table has a diagonal")]
fn integers_wrap_or_round_once() {
    from_integers!(i8, i16, i32, i64, u8, u16, u32, u64);
}

#[test]
fn floats_and_complex_numbers_convert_by_parts() {
    cast(|x: f32| f64::from(x));
    cast(|x: f64| x as f32);
    cast(|x: f32| Bool::of(x != 0.0));
    cast(|x: f64| Bool::of(x != 0.0));
    cast(|x: Bool| f64::from(x.get()));
    cast(|x: f64| [x as f32, 0.0]);
    cast(|z: [f64; 2]| z.map(|part| part as f32));
    cast(|z: [f32; 2]| f64::from(z[0]));
    cast(|z: [f32; 2]| Bool::of(z != [0.0; 2]));
}

/// Casts a row of copies of `x` from both float types.
#[track_caller]
fn truncates<T: Sample>(x: f64, want: T, flags: Flags) {
    for k in Kernels::available() {
        for len in [1, 45] {
            let want = (vec![want; len], flags);
            assert_eq!(run_row(k.cast(Elem::F64, T::ELEM), &[&vec![x; len]]), want, "{x}");
            assert_eq!(run_row(k.cast(Elem::F32, T::ELEM), &[&vec![x as f32; len]]), want, "{x}");
        }
    }
}

#[test]
fn floats_truncate_towards_zero() {
    truncates(-2.75, -2_i8, Flags::NONE);
    truncates(300.5, 44_u8, Flags::NONE);
    truncates(-0.5, 0_u16, Flags::NONE);
    truncates(-2_147_483_648.0, i32::MIN, Flags::NONE);
    truncates(3e9, 3_000_000_000_u32, Flags::NONE);
    truncates(-3e9, -3_000_000_000_i64, Flags::NONE);
    truncates(2_f64.powi(63), 1_u64 << 63, Flags::NONE);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn floats_out_of_range_give_what_numpy_gives() {
    truncates(-300.0, 0xd4_u8, Flags::NONE);
    truncates(-1.0, u64::MAX, Flags::NONE);
    truncates(3e9, 0_i16, Flags::INVALID);
    truncates(2_147_483_648.0, i32::MIN, Flags::INVALID);
    truncates(f64::NAN, i64::MIN, Flags::INVALID);
    truncates(f64::NAN, 1_u64 << 63, Flags::INVALID);
    truncates(f64::INFINITY, 0_u64, Flags::INVALID);
    truncates(5e9, 0_u32, Flags::INVALID);
}

#[test]
fn halves_round_once_to_the_nearest_even() {
    let k = Kernels::best();
    let to_half = |x: f64| {
        let (half, flags) = run_row::<f64, u16>(k.cast(Elem::F64, Elem::F16), &[&[x]]);
        (half[0], flags)
    };
    let finite: Vec<u16> = (0..0x7c00).collect();
    let (values, _) = run_row::<u16, f64>(k.cast(Elem::F16, Elem::F64), &[&finite]);
    assert_eq!([values[1], values[0x3c00], values[0x7bff]], [2_f64.powi(-24), 1.0, 65504.0]);
    for (half, pair) in (0..).zip(values.windows(2)) {
        let tie = pair[0].midpoint(pair[1]);
        assert_eq!(to_half(-pair[0]), (half | 0x8000, Flags::NONE));
        assert_eq!(to_half(tie.next_down()).0, half);
        assert_eq!(to_half(tie).0, half + half % 2);
        assert_eq!(to_half(tie.next_up()).0, half + 1);
    }
    assert_eq!(to_half(65519.9), (0x7bff, Flags::NONE));
    assert_eq!(to_half(65520.0), (0x7c00, Flags::OVERFLOW));
    assert_eq!(to_half(f64::INFINITY), (0x7c00, Flags::NONE));
    assert_eq!(to_half(f64::NAN), (0x7e00, Flags::NONE));
    assert_eq!(to_half(1e-10), (0, Flags::UNDERFLOW));
}

#[test]
fn one_survives_a_trip_through_any_two_types() {
    use Elem::*;
    let all = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, C64, C128];
    let k = Kernels::best();
    for (first, second) in all.into_iter().flat_map(|first| all.map(|second| (first, second))) {
        let mut item = [1_u64, 0];
        for (from, to) in [(U64, first), (first, second), (second, U64)] {
            let operand = |item: &mut [u64; 2], elem: Elem| anyshape_kernels::Operand {
                ptr: item.as_mut_ptr().cast(),
                row_stride: 0,
                col_stride: elem.size() as isize,
            };
            let mut next = [0; 2];
            let operands = [operand(&mut next, to), operand(&mut item, from)];
            crate::harness::run(k.cast(from, to), (1, 1), &operands);
            item = next;
        }
        assert_eq!(item, [1, 0], "{first:?} to {second:?}");
    }
}
