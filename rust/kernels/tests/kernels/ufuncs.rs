//! The exact ufuncs. Integers are checked against arithmetic in `i128`.

use anyshape_kernels::fp::{self, Flags};
use anyshape_kernels::{Elem, Kernels};

use crate::harness::{Bool, Grid, Random, Sample, cells, check, run, run_row, shapes, with_flags};

#[track_caller]
fn flagged<const N: usize, I: Sample, O: Sample>(name: &str, f: impl Fn([I; N]) -> (O, Flags)) {
    check(name, &|k| k.ufunc(name, &[I::ELEM; N], O::ELEM).expect(name), &f);
}

#[track_caller]
fn quiet<const N: usize, I: Sample, O: Sample>(name: &str, f: impl Fn([I; N]) -> O) {
    flagged(name, |args| (f(args), Flags::NONE));
}

fn comparisons<T: Sample, U: PartialOrd>(value: fn(T) -> U) {
    type Relation<U> = fn(&U, &U) -> bool;
    let relations: [(_, Relation<U>); 6] = [
        ("equal", U::eq),
        ("not_equal", U::ne),
        ("less", U::lt),
        ("less_equal", U::le),
        ("greater", U::gt),
        ("greater_equal", U::ge),
    ];
    for (name, holds) in relations {
        quiet(name, |[a, b]: [T; 2]| Bool::of(holds(&value(a), &value(b))));
    }
}

fn floor_divide(a: i128, b: i128) -> i128 {
    if b < 0 { (-a).div_euclid(-b) } else { a.checked_div_euclid(b).unwrap_or(0) }
}

fn power(base: i128, exponent: u64) -> i128 {
    let half = if exponent == 0 { return 1 } else { power(base, exponent / 2) };
    half.wrapping_mul(half).wrapping_mul(if exponent % 2 == 1 { base } else { 1 })
}

fn integers<T: Sample + Into<i128>>(wrap: fn(i128) -> T) {
    let bits = 8 * size_of::<T>() as i128;
    let unary = |name, f: fn(i128) -> i128| quiet(name, |[x]: [T; 1]| wrap(f(x.into())));
    let binary = |name, f: &dyn Fn(i128, i128) -> i128| {
        quiet(name, |[a, b]: [T; 2]| wrap(f(a.into(), b.into())));
    };
    for name in ["positive", "floor", "ceil", "trunc"] {
        unary(name, |x| x);
    }
    unary("negative", |x| -x);
    unary("absolute", i128::abs);
    unary("sign", i128::signum);
    unary("invert", |x| !x);
    unary("square", |x| x.wrapping_mul(x));
    binary("add", &|a, b| a + b);
    binary("subtract", &|a, b| a - b);
    binary("multiply", &i128::wrapping_mul);
    binary("maximum", &i128::max);
    binary("fmin", &i128::min);
    binary("bitwise_and", &|a, b| a & b);
    binary("bitwise_or", &|a, b| a | b);
    binary("bitwise_xor", &|a, b| a ^ b);
    binary("left_shift", &|a, b| if (0..bits).contains(&b) { a << b } else { 0 });
    binary("right_shift", &|a, b| a >> if (0..bits).contains(&b) { b } else { 127 });
    binary("power", &|a, b| power(a, b.rem_euclid(1 << bits) as u64));
    quiet("clip", |[x, low, high]: [T; 3]| wrap(x.into().max(low.into()).min(high.into())));
    quiet("isnan", |_: [T; 1]| Bool(0));
    quiet("isfinite", |_: [T; 1]| Bool(1));
    comparisons::<T, i128>(T::into);
    flagged("floor_divide", |[a, b]: [T; 2]| match floor_divide(a.into(), b.into()) {
        _ if b.into() == 0 => (wrap(0), Flags::DIVIDE),
        exact if wrap(exact).into() != exact => (wrap(exact), Flags::OVERFLOW),
        exact => (wrap(exact), Flags::NONE),
    });
    flagged("remainder", |[a, b]: [T; 2]| match (a.into(), b.into()) {
        (_, 0) => (wrap(0), Flags::DIVIDE),
        (a, b) => (wrap(a - b * floor_divide(a, b)), Flags::NONE),
    });
    shared_divisors(wrap);
}

fn shared_divisors<T: Sample + Into<i128>>(wrap: fn(i128) -> T) {
    let (mut random, shape) = (Random(3), (1, 45));
    for k in Kernels::available() {
        let divide = k.ufunc("floor_divide", &[T::ELEM; 2], T::ELEM).unwrap();
        for _ in 0..600 {
            let mut a = Grid::<T>::output(&mut random, shape);
            let mut b = Grid::<T>::new(&mut random, shape, (0, 0));
            let mut want = a.clone();
            for (row, col) in cells(shape) {
                want.set(row, col, wrap(floor_divide(a.get(row, col).into(), b.get(0, 0).into())));
            }
            let a_operand = a.operand();
            run(divide, shape, &[a_operand, a_operand, b.operand()]);
            a.assert_same(&want, &b.get(0, 0));
        }
    }
}

#[test]
fn integers_wrap() {
    integers(|x| x as i8);
    integers(|x| x as i16);
    integers(|x| x as i32);
    integers(|x| x as i64);
    integers(|x| x as u8);
    integers(|x| x as u16);
    integers(|x| x as u32);
    integers(|x| x as u64);
}

#[test]
fn any_nonzero_byte_is_true() {
    let binary = |name, f: fn(bool, bool) -> bool| {
        quiet(name, |[a, b]: [Bool; 2]| Bool::of(f(a.get(), b.get())));
    };
    for name in ["logical_and", "bitwise_and", "multiply", "minimum"] {
        binary(name, |a, b| a && b);
    }
    for name in ["logical_or", "bitwise_or", "add", "maximum"] {
        binary(name, |a, b| a || b);
    }
    binary("logical_xor", |a, b| a ^ b);
    quiet("invert", |[x]: [Bool; 1]| Bool::of(!x.get()));
    quiet("absolute", |[x]: [Bool; 1]| Bool::of(x.get()));
    quiet("clip", |[x, low, high]: [Bool; 3]| Bool::of(x.get().max(low.get()).min(high.get())));
    comparisons(Bool::get);
}

macro_rules! floats {
    ($test:ident, $t:ident) => {
        #[test]
        fn $test() {
            let unary = |name, f: fn($t) -> $t| quiet(name, |[x]| f(x));
            let binary = |name, f: fn($t, $t) -> $t| quiet(name, |[a, b]| f(a, b));
            unary("floor", $t::floor);
            unary("ceil", $t::ceil);
            unary("trunc", $t::trunc);
            unary("rint", $t::round_ties_even);
            unary("sign", |x| if x == 0.0 { 0.0 } else { x.signum() });
            binary("copysign", $t::copysign);
            /// Only AArch64 puts -0.0 below 0.0.
            fn is_above(a: $t, b: $t) -> bool {
                a > b || cfg!(target_arch = "aarch64") && a == b && a.total_cmp(&b).is_gt()
            }
            binary("maximum", |a, b| if a.is_nan() || is_above(a, b) { a } else { b });
            binary("minimum", |a, b| if a.is_nan() || is_above(b, a) { a } else { b });
            binary("fmax", |a, b| if b.is_nan() || is_above(a, b) { a } else { b });
            binary("fmin", |a, b| if b.is_nan() || is_above(b, a) { a } else { b });
            quiet("isnan", |[x]: [$t; 1]| Bool::of(x.is_nan()));
            quiet("isinf", |[x]: [$t; 1]| Bool::of(x.is_infinite()));
            quiet("isfinite", |[x]: [$t; 1]| Bool::of(x.is_finite()));
            comparisons(|x: $t| x);
            flagged("reciprocal", |[x]| with_flags(x, $t::recip));
            let pi = std::$t::consts::PI;
            flagged("radians", |[x]| with_flags(x, |x: $t| x * (pi / 180.0)));
            flagged("degrees", |[x]| with_flags(x, |x: $t| x * (180.0 / pi)));

            for k in Kernels::available() {
                let clip = k.ufunc("clip", &[$t::ELEM; 3], $t::ELEM).unwrap();
                let x = [-3.0, 0.5, 3.0, $t::NAN, 0.5, 0.5, 0.0];
                let low = [0.0, 0.0, 0.0, 0.0, $t::NAN, 0.0, 2.0];
                let high = [1.0, 1.0, 1.0, 1.0, 1.0, $t::NAN, 1.0];
                let (got, _) = run_row::<$t, $t>(clip, &[&x, &low, &high]);
                assert_eq!(format!("{got:?}"), "[0.0, 0.5, 1.0, NaN, NaN, NaN, 1.0]");
            }
        }
    };
}
floats!(f32_ufuncs_keep_nan_and_signed_zero, f32);
floats!(f64_ufuncs_keep_nan_and_signed_zero, f64);

fn select<T: Sample>() {
    let mut random = Random(5);
    for k in Kernels::available() {
        let select = k.ufunc("where", &[Elem::Bool, T::ELEM, T::ELEM], T::ELEM).unwrap();
        for shape in shapes() {
            let mut mask = Grid::<Bool>::input(&mut random, shape);
            let [mut a, mut b] = [(); 2].map(|()| Grid::<T>::input(&mut random, shape));
            let mut out = Grid::<T>::output(&mut random, shape);
            let mut want = out.clone();
            for (row, col) in cells(shape) {
                want.set(row, col, if mask.get(row, col).get() { &a } else { &b }.get(row, col));
            }
            run(select, shape, &[out.operand(), mask.operand(), a.operand(), b.operand()]);
            out.assert_same(&want, &(k, shape));
        }
    }
}

#[test]
fn where_selects_items_of_every_size() {
    select::<u8>();
    select::<i16>();
    select::<f32>();
    select::<f64>();
    select::<[f64; 2]>();
}

#[test]
fn a_signature_that_we_lack_is_not_found() {
    let k = Kernels::best();
    assert!(k.ufunc("less", &[Elem::I64, Elem::U64], Elem::Bool).is_none());
    assert!(k.ufunc("maximum", &[Elem::F16; 2], Elem::F16).is_none());
    assert!(k.ufunc("equal", &[Elem::C64; 2], Elem::Bool).is_none());
    assert!(k.ufunc("absolute", &[Elem::C128], Elem::F64).is_none());
    assert!(k.ufunc("nextafter", &[Elem::F64; 2], Elem::F64).is_none());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn flags_raised_by_the_c_library_are_seen() {
    unsafe extern "C" {
        safe fn feraiseexcept(flags: i32) -> i32;
    }
    const FE_OVERFLOW: i32 = 8;
    fp::take();
    feraiseexcept(FE_OVERFLOW);
    assert_eq!([fp::take(), fp::take()], [Flags::OVERFLOW, Flags::NONE]);
}

#[test]
fn taking_flags_clears_them() {
    for bits in 0..16 {
        fp::take();
        fp::raise(Flags::from_bits(bits));
        assert_eq!((fp::take().bits(), fp::take()), (bits, Flags::NONE));
    }
    assert_eq!(with_flags(0.0_f64, |x| 1.0 / x).1, Flags::DIVIDE);
    assert_eq!(with_flags(1e300_f64, |x| x * x).1, Flags::OVERFLOW);
    assert_eq!(with_flags(1e-300_f64, |x| x * x).1, Flags::UNDERFLOW);
    assert_eq!(with_flags(-1.0, f64::sqrt).1, Flags::INVALID);
}
