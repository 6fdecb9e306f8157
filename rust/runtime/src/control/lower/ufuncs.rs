//! The usual ufuncs and casts on scalars, as instructions. Any other is left to its kernel.

use anyshape_graph::Op;
use anyshape_native::{Builder, Cell, Function, Int, Kind, Real, Reg};
use anyshape_types::{DType, DTypeKind};

use super::value::Scalar;
use super::watch::Sign;
use crate::control::kernel::cell;

/// NumPy's results on a tie of zeros, and for floats that no integer holds, are the machine's.
const X86: bool = cfg!(target_arch = "x86_64");

type Part = (Reg, Sign);

fn quiet(result: Reg) -> Option<Part> {
    Some((result, Sign::None))
}

/// The result of `op`, and for each of its parts how to tell whether it may have raised a flag.
pub fn inline(
    b: &mut Builder,
    op: &Op,
    operands: &[Scalar],
    dtype: DType,
) -> Option<(Scalar, [Sign; 2])> {
    let is_half = |dtype: DType| matches!(dtype, DType::Float16 | DType::BFloat16);
    let (first, last) = (operands.first()?, operands.last()?);
    let (x, y) = (first.parts[0], last.parts[0]);
    let (part, imaginary) = match op {
        Op::Map(ufunc) if ufunc.name() == "where" => {
            let parts = operands[1].parts.iter().zip(&last.parts).map(|(&p, &q)| b.select(x, p, q));
            return Some((Scalar { dtype, parts: parts.collect() }, [Sign::None; 2]));
        }
        _ if is_half(dtype) || is_half(first.dtype) || operands.len() > 2 => return None,
        Op::Cast(_) if dtype.kind() == DTypeKind::Complex => {
            let to = if dtype == DType::Complex64 { DType::Float32 } else { DType::Float64 };
            let imaginary = match first.parts.get(1) {
                Some(&imaginary) => cast(b, imaginary, first.dtype, to)?,
                None => (b.constant(cell(to).kind(), 0), Sign::None),
            };
            (cast(b, x, first.dtype, to)?, Some(imaginary))
        }
        Op::Cast(_) if dtype == DType::Bool && first.parts.len() == 2 => return None,
        Op::Cast(_) => (cast(b, x, first.dtype, dtype)?, None),
        Op::Map(ufunc) if ufunc.module() == "numpy" && first.dtype == last.dtype => {
            let name = ufunc.name();
            if dtype != first.dtype && !ufunc.is_predicate() && name != "imag" {
                return None;
            }
            match first.dtype.kind() {
                DTypeKind::Bool => (logic(b, name, x, y)?, None),
                DTypeKind::Signed | DTypeKind::Unsigned => {
                    (integer(b, name, first.dtype, x, y)?, None)
                }
                DTypeKind::Float => (float(b, name, x, y)?, None),
                DTypeKind::Complex => {
                    let (u, v) = (first.parts[1], last.parts[1]);
                    match name {
                        "imag" => (quiet(u)?, None),
                        "conjugate" => (quiet(x)?, float(b, "negative", u, u)),
                        "add" | "subtract" | "negative" | "positive" => {
                            (float(b, name, x, y)?, float(b, name, u, v))
                        }
                        _ => return None,
                    }
                }
            }
        }
        _ => return None,
    };
    let parts = [part.0].into_iter().chain(imaginary.map(|part| part.0)).collect();
    Some((Scalar { dtype, parts }, [part.1, imaginary.map_or(Sign::None, |part| part.1)]))
}

/// A real number, or one part of a complex one, in the real dtype `to`.
fn cast(b: &mut Builder, x: Reg, from: DType, to: DType) -> Option<Part> {
    let (source, target) = (cell(from).kind(), cell(to).kind());
    let zero = b.constant(source, 0);
    match (source, target) {
        (Kind::Int, _) if to == DType::Bool => quiet(b.int(Int::Ne, x, zero)),
        _ if to == DType::Bool => quiet(b.real(source, Real::Ne, x, zero)),
        (Kind::Int, Kind::Int) => quiet(b.extend(cell(to), x)),
        (Kind::Int, _) if from == DType::UInt64 => None,
        (Kind::Int, _) => quiet(b.real(target, Real::FromInt, x, x)),
        (_, Kind::Int) if matches!(to, DType::Int64 | DType::Int32) && X86 => {
            let least = cell(to).range().0;
            let least = b.integer(least);
            let fits = b.fits(x, cell(to));
            let value = b.real(source, Real::ToInt, x, x);
            Some((b.select(fits, value, least), Sign::Alarm(b.not(fits))))
        }
        (_, Kind::Int) => None,
        _ if source == target => quiet(x),
        _ => {
            let result = b.real(target, Real::FromOther, x, x);
            Some((result, Sign::NotFinite(result, [x; 2], 1)))
        }
    }
}

fn logic(b: &mut Builder, name: &str, x: Reg, y: Reg) -> Option<Part> {
    quiet(match name {
        "logical_and" | "bitwise_and" | "multiply" | "minimum" => b.int(Int::And, x, y),
        "logical_or" | "bitwise_or" | "add" | "maximum" => b.int(Int::Or, x, y),
        "logical_xor" | "bitwise_xor" => b.int(Int::Xor, x, y),
        "logical_not" | "invert" => b.not(x),
        _ => return compare(b, name, DType::Bool, x, y),
    })
}

fn compare(b: &mut Builder, name: &str, dtype: DType, x: Reg, y: Reg) -> Option<Part> {
    let (less, at_most) =
        if dtype == DType::UInt64 { (Int::LtU, Int::LeU) } else { (Int::Lt, Int::Le) };
    let (int, real, x, y) = match name {
        "equal" => (Int::Eq, Real::Eq, x, y),
        "not_equal" => (Int::Ne, Real::Ne, x, y),
        "less" => (less, Real::Lt, x, y),
        "less_equal" => (at_most, Real::Le, x, y),
        "greater" => (less, Real::Lt, y, x),
        "greater_equal" => (at_most, Real::Le, y, x),
        _ => return None,
    };
    quiet(match b.kind(x) {
        Kind::Int => b.int(int, x, y),
        kind => b.real(kind, real, x, y),
    })
}

fn integer(b: &mut Builder, name: &str, dtype: DType, x: Reg, y: Reg) -> Option<Part> {
    let (cell, bits) = (cell(dtype), 8 * dtype.itemsize() as i64);
    let [zero, ones, width, last_bit] = [0, -1, bits, bits - 1].map(|value| b.integer(value));
    // The signed operations are wrong for the upper half of `uint64`.
    let is_wide = dtype == DType::UInt64;
    let wide = match name.strip_prefix("scalar_").unwrap_or(name) {
        "add" | "subtract" | "multiply" if name.starts_with("scalar_") => {
            let op = [("scalar_add", Int::Add), ("scalar_subtract", Int::Sub)];
            let op = op.iter().find(|entry| entry.0 == name).map_or(Int::Mul, |entry| entry.1);
            let wide = b.int(op, x, y);
            let result = b.extend(cell, wide);
            let wraps = match op {
                _ if cell != Cell::I64 => b.int(Int::Ne, wide, result),
                _ if !is_wide => b.int(op.overflow()?, x, y),
                Int::Add => b.int(Int::LtU, wide, x),
                Int::Sub => b.int(Int::LtU, x, y),
                _ => return None,
            };
            return Some((result, Sign::Alarm(wraps)));
        }
        "add" => b.int(Int::Add, x, y),
        "subtract" => b.int(Int::Sub, x, y),
        "multiply" | "square" => b.int(Int::Mul, x, y),
        "negative" => b.int(Int::Sub, zero, x),
        "positive" | "conjugate" => x,
        "bitwise_and" => b.int(Int::And, x, y),
        "bitwise_or" => b.int(Int::Or, x, y),
        "bitwise_xor" => b.int(Int::Xor, x, y),
        "invert" => b.int(Int::Xor, x, ones),
        "maximum" | "fmax" if !is_wide => b.int(Int::Max, x, y),
        "minimum" | "fmin" if !is_wide => b.int(Int::Min, x, y),
        "absolute" if !is_wide => {
            let negated = b.int(Int::Sub, zero, x);
            b.int(Int::Max, x, negated)
        }
        "left_shift" | "right_shift" => {
            let is_short = b.int(Int::LtU, y, width);
            if name == "right_shift" && dtype.kind() == DTypeKind::Signed {
                let count = b.select(is_short, y, last_bit);
                b.int(Int::Shr, x, count)
            } else {
                let shifted = b.int(if name == "left_shift" { Int::Shl } else { Int::ShrU }, x, y);
                b.select(is_short, shifted, zero)
            }
        }
        "floor_divide" | "remainder" => {
            let op = match (name == "remainder", is_wide) {
                (true, true) => Int::RemU,
                (true, false) => Int::Mod,
                (false, true) => Int::DivU,
                (false, false) => Int::FloorDiv,
            };
            let (by_zero, by_minus_one) = (b.int(Int::Eq, y, zero), b.int(Int::Eq, y, ones));
            let wide = b.int(op, x, y);
            let result = if name == "remainder" { wide } else { b.select(by_zero, zero, wide) };
            return Some((
                b.extend(cell, result),
                Sign::Alarm(b.int(Int::Or, by_zero, by_minus_one)),
            ));
        }
        _ => return compare(b, name, dtype, x, y),
    };
    quiet(b.extend(cell, wide))
}

/// The C library's, which NumPy calls for `float_power` and for `**` of scalars.
extern "C" fn pow(x: f64, y: f64) -> f64 {
    x.powf(y)
}

fn float(b: &mut Builder, name: &str, x: Reg, y: Reg) -> Option<Part> {
    let kind = b.kind(x);
    let mut real = |op: Real, x: Reg, y: Reg| b.real(kind, op, x, y);
    let watched = |result: Reg, covered| Some((result, Sign::NotFinite(result, [x, y], covered)));
    match name {
        "add" => watched(real(Real::Add, x, y), 2),
        "subtract" => watched(real(Real::Sub, x, y), 2),
        "multiply" | "square" => watched(real(Real::Mul, x, y), 2),
        "divide" => watched(real(Real::Div, x, y), 1),
        "sqrt" => watched(real(Real::Sqrt, x, x), 1),
        "float_power" if kind == Kind::F64 => watched(b.function(Function(pow), x, y), 0),
        "positive" | "conjugate" => quiet(x),
        "sign" => {
            let [zero, one] = [0, 1].map(|value| b.integer(value));
            let [zero, one] = [zero, one].map(|x| b.real(kind, Real::FromInt, x, x));
            let (unit, size) =
                (b.real(kind, Real::CopySign, one, x), b.real(kind, Real::Abs, x, x));
            let [is_zero, is_more] = [Real::Eq, Real::Lt].map(|op| b.real(kind, op, zero, size));
            let otherwise = b.select(is_zero, zero, x);
            quiet(b.select(is_more, unit, otherwise))
        }
        "negative" => quiet(real(Real::Neg, x, x)),
        "absolute" | "fabs" => {
            let result = real(Real::Abs, x, x);
            Some((result, Sign::AsFinite(result, x)))
        }
        "copysign" => quiet(real(Real::CopySign, x, y)),
        "floor" => quiet(real(Real::Floor, x, x)),
        "ceil" => quiet(real(Real::Ceil, x, x)),
        "trunc" => quiet(real(Real::Trunc, x, x)),
        "rint" => quiet(real(Real::Round, x, x)),
        "isnan" => quiet(real(Real::Ne, x, x)),
        "isfinite" => {
            let is_not_finite = real(Real::IsNotFinite, x, x);
            quiet(b.not(is_not_finite))
        }
        "isinf" => {
            let (is_not_finite, is_number) = (real(Real::IsNotFinite, x, x), real(Real::Eq, x, x));
            quiet(b.int(Int::And, is_not_finite, is_number))
        }
        "maximum" | "minimum" if X86 => {
            let wins = if name == "maximum" { real(Real::Lt, y, x) } else { real(Real::Lt, x, y) };
            let is_nan = real(Real::Ne, x, x);
            let best = b.select(wins, x, y);
            quiet(b.select(is_nan, x, best))
        }
        _ => compare(b, name, DType::Float64, x, y),
    }
}
