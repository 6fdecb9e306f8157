//! The operations on registers.
//!
//! Invariant: each is pure and has an answer for all operands, so it may run earlier or more often
//! than the source says.

/// What a register of 64 bits holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// An integer or an address. A narrower integer is extended, and a bool is 0 or 1.
    Int,
    /// An `f32`, in the low half.
    F32,
    /// An `f64`.
    F64,
    /// The runtime's number for some memory, which it keeps while such a register is live.
    Owner,
}

/// The type of a number in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Cell {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    F32,
    F64,
}

impl Cell {
    /// The kind of register that holds it.
    pub fn kind(self) -> Kind {
        match self {
            Self::F32 => Kind::F32,
            Self::F64 => Kind::F64,
            _ => Kind::Int,
        }
    }

    pub(crate) fn size(self) -> u64 {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// The least and the greatest value of a register that holds it.
    pub fn range(self) -> (i64, i64) {
        match self {
            Self::I8 => (i8::MIN.into(), i8::MAX.into()),
            Self::I16 => (i16::MIN.into(), i16::MAX.into()),
            Self::I32 => (i32::MIN.into(), i32::MAX.into()),
            Self::U8 => (0, u8::MAX.into()),
            Self::U16 => (0, u16::MAX.into()),
            Self::U32 => (0, u32::MAX.into()),
            Self::I64 | Self::F32 | Self::F64 => (i64::MIN, i64::MAX),
        }
    }

    /// The register that holds the low bytes of `bits`.
    #[inline]
    pub fn extend(self, bits: u64) -> u64 {
        match self {
            Self::I8 => bits as i8 as u64,
            Self::I16 => bits as i16 as u64,
            Self::I32 => bits as i32 as u64,
            Self::U8 => bits as u8 as u64,
            Self::U16 => bits as u16 as u64,
            Self::U32 | Self::F32 => bits as u32 as u64,
            Self::I64 | Self::F64 => bits,
        }
    }
}

/// An operation on two integers. Arithmetic wraps, and is signed unless the name ends in `U`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "most names say it all")]
pub enum Int {
    Add,
    Sub,
    Mul,
    /// Python's `//`. A divisor of 0 counts as 1, here and in the next three.
    FloorDiv,
    /// Python's `%`.
    Mod,
    DivU,
    RemU,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// Shifts use the low six bits of the count.
    Shl,
    Shr,
    ShrU,
    Eq,
    Ne,
    Lt,
    Le,
    LtU,
    LeU,
    AddOverflows,
    SubOverflows,
    MulOverflows,
}

impl Int {
    #[inline(always)]
    pub(crate) fn apply(self, a: i64, b: i64) -> i64 {
        let (ua, ub) = (a as u64, b as u64);
        let floored = || {
            let b = b + i64::from(b == 0);
            let (quotient, rest) = (a.wrapping_div(b), a.wrapping_rem(b));
            if rest != 0 && (rest ^ b) < 0 { (quotient - 1, rest + b) } else { (quotient, rest) }
        };
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::FloorDiv => floored().0,
            Self::Mod => floored().1,
            Self::DivU => (ua / ub.max(1)) as i64,
            Self::RemU => (ua % ub.max(1)) as i64,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a.wrapping_shl(b as u32),
            Self::Shr => a.wrapping_shr(b as u32),
            Self::ShrU => ua.wrapping_shr(b as u32) as i64,
            Self::Eq => (a == b).into(),
            Self::Ne => (a != b).into(),
            Self::Lt => (a < b).into(),
            Self::Le => (a <= b).into(),
            Self::LtU => (ua < ub).into(),
            Self::LeU => (ua <= ub).into(),
            Self::AddOverflows => a.overflowing_add(b).1.into(),
            Self::SubOverflows => a.overflowing_sub(b).1.into(),
            Self::MulOverflows => a.overflowing_mul(b).1.into(),
        }
    }

    /// The operation that says whether this one wraps.
    pub fn overflow(self) -> Option<Self> {
        match self {
            Self::Add => Some(Self::AddOverflows),
            Self::Sub => Some(Self::SubOverflows),
            Self::Mul => Some(Self::MulOverflows),
            _ => None,
        }
    }

    pub(crate) fn commutes(self) -> bool {
        use Int::{Add, AddOverflows, And, Eq, Max, Min, Mul, MulOverflows, Ne, Or, Xor};
        matches!(self, Add | Mul | Min | Max | And | Or | Xor | Eq | Ne)
            || matches!(self, AddOverflows | MulOverflows)
    }
}

/// An IEEE operation on one float or two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "most names say it all")]
pub enum Real {
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    Neg,
    Abs,
    CopySign,
    Floor,
    Ceil,
    Trunc,
    /// To the nearest integer, and to the even one on a tie.
    Round,
    Eq,
    Ne,
    Lt,
    Le,
    IsNotFinite,
    /// The float nearest to a signed integer.
    FromInt,
    /// Towards zero, as far as an `i64` goes. NaN gives 0.
    ToInt,
    /// The float nearest to one of the other width.
    FromOther,
}

macro_rules! apply_real {
    ($op:expr, $a:expr, $b:expr, $float:ty, $other:ty) => {{
        let (a, b) = (<$float>::from_bits($a as _), <$float>::from_bits($b as _));
        let bits = |x: $float| u64::from(x.to_bits());
        match $op {
            Real::Add => bits(a + b),
            Real::Sub => bits(a - b),
            Real::Mul => bits(a * b),
            Real::Div => bits(a / b),
            Real::Sqrt => bits(a.sqrt()),
            Real::Neg => bits(-a),
            Real::Abs => bits(a.abs()),
            Real::CopySign => bits(a.copysign(b)),
            Real::Floor => bits(a.floor()),
            Real::Ceil => bits(a.ceil()),
            Real::Trunc => bits(a.trunc()),
            Real::Round => bits(a.round_ties_even()),
            Real::Eq => (a == b).into(),
            Real::Ne => (a != b).into(),
            Real::Lt => (a < b).into(),
            Real::Le => (a <= b).into(),
            Real::IsNotFinite => (!a.is_finite()).into(),
            Real::FromInt => bits($a as i64 as $float),
            Real::ToInt => a as i64 as u64,
            Real::FromOther => bits(<$other>::from_bits($a as _) as $float),
        }
    }};
}

/// A pure function of two `f64`, such as the C library's `pow`. One of a single float ignores the
/// second.
#[derive(Clone, Copy, Debug)]
pub struct Function(pub extern "C" fn(f64, f64) -> f64);

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::fn_addr_eq(self.0, other.0)
    }
}

impl Eq for Function {}

impl std::hash::Hash for Function {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.0 as usize).hash(state);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Int(Int),
    F32(Real),
    F64(Real),
    /// The second operand if the first is true, and otherwise the third.
    Select,
    Extend(Cell),
    Call(Function),
}

impl Op {
    #[inline(always)]
    pub fn apply(self, [a, b, c]: [u64; 3]) -> u64 {
        match self {
            Self::Int(op) => op.apply(a as i64, b as i64) as u64,
            Self::F32(op) => apply_real!(op, a, b, f32, f64),
            Self::F64(op) => apply_real!(op, a, b, f64, f32),
            Self::Select => std::hint::select_unpredictable(a != 0, b, c),
            Self::Extend(cell) => cell.extend(a),
            Self::Call(function) => function.0(f64::from_bits(a), f64::from_bits(b)).to_bits(),
        }
    }

    /// Whether it costs so little that running it in vain beats a branch.
    pub fn is_cheap(self) -> bool {
        match self {
            Self::Int(op) => !matches!(op, Int::FloorDiv | Int::Mod | Int::DivU | Int::RemU),
            Self::F32(op) | Self::F64(op) => !matches!(op, Real::Div | Real::Sqrt),
            Self::Select | Self::Extend(_) => true,
            Self::Call(_) => false,
        }
    }
}
