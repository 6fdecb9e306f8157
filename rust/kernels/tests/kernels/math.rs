//! The transcendental functions against the C library and a table made with mpmath.

use anyshape_kernels::fp::Flags;
use anyshape_kernels::{Elem, Kernels, Loop};

use crate::harness::{Grid, Random, Sample, cells, run, run_row, shapes, with_flags};

unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
}

fn expit(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    (if x.is_sign_negative() { small } else { 1.0 }) / (1.0 + small)
}

/// A name, a number of inputs, and the C library's version.
type Function = (&'static str, usize, fn([f64; 2]) -> f64);

const POWER: Function = ("power", 2, |[x, y]| x.powf(y));
const FUNCTIONS: [Function; 21] = [
    ("exp", 1, |[x, _]| x.exp()),
    ("exp2", 1, |[x, _]| x.exp2()),
    ("expm1", 1, |[x, _]| x.exp_m1()),
    ("tanh", 1, |[x, _]| x.tanh()),
    ("sinh", 1, |[x, _]| x.sinh()),
    ("cosh", 1, |[x, _]| x.cosh()),
    ("expit", 1, |[x, _]| expit(x)),
    ("erf", 1, |[x, _]| erf(x)),
    ("log", 1, |[x, _]| x.ln()),
    ("log2", 1, |[x, _]| x.log2()),
    ("log10", 1, |[x, _]| x.log10()),
    ("log1p", 1, |[x, _]| x.ln_1p()),
    ("sin", 1, |[x, _]| x.sin()),
    ("cos", 1, |[x, _]| x.cos()),
    ("tan", 1, |[x, _]| x.tan()),
    ("arcsin", 1, |[x, _]| x.asin()),
    ("arccos", 1, |[x, _]| x.acos()),
    ("arctan", 1, |[x, _]| x.atan()),
    ("arctan2", 2, |[y, x]| y.atan2(x)),
    ("hypot", 2, |[x, y]| x.hypot(y)),
    POWER,
];

trait Float: Sample + Into<f64> {
    /// How far from the C library's `f64` result, which has an error of its own, ours may be.
    const TOLERANCE: f64;
    const LARGEST_EXPONENT: f64;
    fn of(x: f64) -> Self;
    /// The spacing of floats at `x`.
    fn ulp(x: f64) -> f64;
}

macro_rules! float {
    ($t:ident, $tolerance:literal) => {
        impl Float for $t {
            const TOLERANCE: f64 = $tolerance;
            const LARGEST_EXPONENT: f64 = $t::MAX_EXP as f64;
            fn of(x: f64) -> Self {
                x as Self
            }
            fn ulp(x: f64) -> f64 {
                let x = (x as Self).abs().min(Self::MAX.next_down());
                (x.next_up() - x).into()
            }
        }
    };
}
float!(f32, 2.0);
float!(f64, 3.0);

/// The function's loop at each level with FMA.
fn loops<T: Float>((name, arity, _): Function) -> Vec<Loop> {
    let find = |k: Kernels| k.ufunc(name, &[T::ELEM; 2][..arity], T::ELEM);
    let levels = Kernels::available().into_iter().filter(|k| k.name() != "baseline");
    let is_numpys = |k: &Kernels| k.name() == "avx512" && matches!(name, "sinh" | "cosh" | "tan");
    levels.filter(|k| !is_numpys(k)).map(|k| find(k).expect(name)).collect()
}

#[track_caller]
fn assert_close<T: Float>(name: &str, args: [f64; 2], got: T, want: f64) {
    let rounded: f64 = T::of(want).into();
    let close = rounded.is_finite()
        && got.into().is_sign_negative() == want.is_sign_negative()
        && (got.into() - want).abs() <= T::TOLERANCE * T::ulp(want);
    assert!(close || got.same(T::of(want)), "{name}{args:?}: got {got:?}, want {want:e}");
}

/// An argument near 0, near 1, near a multiple of `pi / 2`, or of any magnitude at all.
fn argument<T: Float>(random: &mut Random) -> T {
    let magnitude = match random.below(6) {
        0 => random.between(-1.2 * T::LARGEST_EXPONENT, T::LARGEST_EXPONENT).exp2(),
        1 => random.between(-12.0, 12.0).exp2(),
        2 => 1.0 + random.between(-1.0, 1.0).powi(9),
        3 => random.between(0.0, 31.0).exp2().round() * std::f64::consts::FRAC_PI_2,
        _ => random.between(0.0, 2.0),
    };
    T::of(random.pick(&[magnitude, -magnitude]))
}

fn accuracy<T: Float>() {
    let mut random = Random(31);
    for function @ (name, arity, exact) in FUNCTIONS {
        let [a, b] = [(); 2].map(|()| Vec::from_iter((0..100_000).map(|_| argument(&mut random))));
        for found in loops::<T>(function) {
            let (results, _) = run_row::<T, T>(found, &[&a[..], &b[..]][..arity]);
            for (index, got) in results.into_iter().enumerate() {
                let args = [a[index].into(), b[index].into()];
                assert_close(name, args, got, exact(args));
            }
        }
    }
}

#[test]
fn results_are_close_to_the_c_librarys() {
    accuracy::<f32>();
    accuracy::<f64>();
}

#[test]
fn f64_results_are_within_two_ulp_of_mpmaths() {
    for line in include_str!("reference.txt").lines().skip(1) {
        let (name, numbers) = line.split_once(' ').unwrap();
        let numbers: Vec<f64> = numbers.split(' ').map(|text| text.parse().unwrap()).collect();
        let (args, &[want, remainder]) = numbers.split_last_chunk().unwrap();
        let function = FUNCTIONS.into_iter().find(|function| function.0 == name).unwrap();
        for found in loops::<f64>(function) {
            let (got, _) = run_row::<f64, f64>(found, &Vec::from_iter(args.chunks(1)));
            assert!((got[0] - want - remainder).abs() <= 2.0 * f64::ulp(want), "{line}: {got:?}");
        }
    }
}

fn special_values<T: Float>() -> Vec<T> {
    let edges = [88.5, 89.0, 100.0, 127.5, 128.0, 709.5, 710.0, 740.0, 800.0, 1023.5, 1024.0];
    let extremes = [1e-320, 1e-42, 1e-18, 1e9, 1e22, 3e38, f64::MAX, f64::INFINITY, f64::NAN];
    let magnitudes = [&[0.0, 0.5, 1.0, 1.5, 2.0, 3.0][..], &edges, &extremes].concat();
    magnitudes.into_iter().flat_map(|x| [T::of(x), T::of(-x)]).collect()
}

/// Checks the value and the flags of one argument, or pair of them, among harmless neighbours.
#[track_caller]
fn check_special<T: Float>(function: Function, args: [T; 2], second_is_splat: bool) {
    let (name, arity, exact) = function;
    let (mut random, shape) = (Random(37), (1, 21));
    let [mut out, mut a] = [(); 2].map(|()| Grid::<T>::new(&mut random, shape, (0, 1)));
    let mut b = Grid::<T>::new(&mut random, shape, (0, (!second_is_splat).into()));
    a.data.fill(T::of(1.0));
    b.data.fill(T::of(1.0));
    a.set(0, 6, args[0]);
    b.set(0, 6, args[1]);
    let args = args.map(T::into);
    let (_, want_flags) = with_flags(args, |args| T::of(exact(args)));
    for found in loops::<T>(function) {
        let flags = run(found, shape, &[out.operand(), a.operand(), b.operand()][..=arity]);
        assert_close(name, args, out.get(0, 6), exact(args));
        assert_eq!(flags & !Flags::UNDERFLOW, want_flags & !Flags::UNDERFLOW, "{name}{args:?}");
    }
}

fn specials<T: Float>() {
    for function in FUNCTIONS {
        let seconds = if function.1 == 2 { special_values() } else { vec![T::of(1.0)] };
        for first in special_values::<T>() {
            seconds.iter().for_each(|&second| check_special(function, [first, second], false));
        }
    }
}

#[test]
fn special_values_give_the_c_librarys_results_and_flags() {
    specials::<f32>();
    specials::<f64>();
}

fn shared_exponents<T: Float>() {
    let mut random = Random(41);
    let halves = (-34..=34).map(|count| T::of(f64::from(count) / 2.0));
    for exponent in halves.chain(special_values()) {
        // NumPy takes the root, which differs from `pow` at -0.0 and -inf.
        let root: Function = ("power", 2, |[x, _]| x.sqrt());
        let function = if exponent.into() == 0.5 { root } else { POWER };
        let ordinary: Vec<T> = (0..150).map(|_| argument(&mut random)).collect();
        for base in [special_values(), ordinary].concat() {
            check_special(function, [base, exponent], true);
        }
    }
}

#[test]
fn a_shared_exponent_keeps_the_bound_and_the_flags() {
    shared_exponents::<f32>();
    shared_exponents::<f64>();
}

fn layouts<T: Float>() {
    let mut random = Random(43);
    for function @ (name, arity, _) in FUNCTIONS {
        for (found, shape) in
            loops::<T>(function).into_iter().flat_map(|l| shapes().map(move |s| (l, s)))
        {
            let mut out = Grid::<T>::output(&mut random, shape);
            let [mut a, mut b] = [(); 2].map(|()| Grid::<T>::input(&mut random, shape));
            let mut operands = [out.operand(), a.operand(), b.operand()];
            if random.below(3) == 0 {
                (a, operands[1]) = (out.clone(), operands[0]);
            }
            let mut want = out.clone();
            for (row, col) in cells(shape) {
                let mut alone = [a.get(row, col), a.get(row, col), b.get(row, col)];
                let mut single = operands;
                for (operand, value) in single.iter_mut().zip(&mut alone) {
                    operand.ptr = (&raw mut *value).cast();
                }
                run(found, (1, 1), &single[..=arity]);
                want.set(row, col, alone[0]);
            }
            run(found, shape, &operands[..=arity]);
            out.assert_same(&want, &(name, shape));
        }
    }
}

#[test]
fn a_result_does_not_depend_on_its_place_or_its_neighbours() {
    layouts::<f32>();
    layouts::<f64>();
}

#[test]
fn whole_powers_and_their_logarithms_are_exact() {
    let counts: Vec<f64> = (0..=22).map(f64::from).collect();
    let tens: Vec<f64> = (0..=22).map(|count| 10_u128.pow(count) as f64).collect();
    let twos: Vec<f64> = (0..=22).map(|count| f64::from(1 << count)).collect();
    for k in Kernels::available().into_iter().filter(|k| k.name() != "baseline") {
        let apply = |name, inputs: &[&[f64]]| {
            let found = k.ufunc(name, &[Elem::F64; 2][..inputs.len()], Elem::F64).unwrap();
            run_row::<f64, f64>(found, inputs).0
        };
        assert_eq!(apply("power", &[&[10.0; 23], &counts]), tens);
        assert_eq!(apply("power", &[&[2.0; 23], &counts]), twos);
        assert_eq!(apply("exp2", &[&counts]), twos);
        assert_eq!(apply("log10", &[&tens]), counts);
        assert_eq!(apply("log2", &[&twos]), counts);
    }
}
