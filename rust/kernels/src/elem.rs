//! The element types that kernels work on.

/// One of NumPy's numeric dtypes, in native byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is named after its type")]
pub enum Elem {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    C64,
    C128,
}

impl Elem {
    /// The size of one element in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::C64 => 8,
            Self::C128 => 16,
        }
    }

    /// The unsigned twin of a signed integer; any other type is returned as it is.
    ///
    /// Wrapping arithmetic cannot tell the two apart, so they share their kernels.
    pub(crate) const fn signless(self) -> Self {
        match self {
            Self::I8 => Self::U8,
            Self::I16 => Self::U16,
            Self::I32 => Self::U32,
            Self::I64 => Self::U64,
            other => other,
        }
    }
}

/// Evaluates `$body` with the alias `$t` naming the Rust type of `$elem`.
///
/// The result is `None` for an element outside the family or list given.
macro_rules! with_type {
    ($elem:expr, $t:ident in unsigned => $body:expr) => {
        with_type!($elem, $t in [U8: u8, U16: u16, U32: u32, U64: u64] => $body)
    };
    ($elem:expr, $t:ident in signed => $body:expr) => {
        with_type!($elem, $t in [I8: i8, I16: i16, I32: i32, I64: i64] => $body)
    };
    ($elem:expr, $t:ident in integers => $body:expr) => {
        with_type!($elem, $t in signed => $body)
            .or_else(|| with_type!($elem, $t in unsigned => $body))
    };
    ($elem:expr, $t:ident in floats => $body:expr) => {
        with_type!($elem, $t in [F32: f32, F64: f64] => $body)
    };
    ($elem:expr, $t:ident in reals => $body:expr) => {
        with_type!($elem, $t in integers => $body)
            .or_else(|| with_type!($elem, $t in floats => $body))
    };
    ($elem:expr, $t:ident in [$($variant:ident: $ty:ty),+] => $body:expr) => {
        match $elem {
            $($crate::Elem::$variant => {
                type $t = $ty;
                Some($body)
            })+
            _ => None,
        }
    };
}
pub(crate) use with_type;

/// Evaluates `$body` with the alias `$t` naming a plain type of `$size` bytes.
macro_rules! with_size {
    ($size:expr, $t:ident => $body:expr) => {
        with_size!($size, $t in [1: u8, 2: u16, 4: u32, 8: u64, 16: [u64; 2]] => $body)
    };
    ($size:expr, $t:ident in [$($bytes:literal: $ty:ty),+] => $body:expr) => {
        match $size {
            $($bytes => {
                type $t = $ty;
                $body
            })+
            size => panic!("no element is {size} bytes long"),
        }
    };
}
pub(crate) use with_size;
