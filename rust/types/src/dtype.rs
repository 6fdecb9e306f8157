//! Element types, named as NumPy names them.

use std::fmt;

/// The type of an array's elements, in no particular byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum DType {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float16,
    BFloat16,
    Float32,
    Float64,
    Complex64,
    Complex128,
}

/// A family of element types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum DTypeKind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
}

impl DType {
    /// Every dtype, each at the position `dtype as usize`.
    pub const ALL: [Self; 15] = [
        Self::Bool,
        Self::Int8,
        Self::Int16,
        Self::Int32,
        Self::Int64,
        Self::UInt8,
        Self::UInt16,
        Self::UInt32,
        Self::UInt64,
        Self::Float16,
        Self::BFloat16,
        Self::Float32,
        Self::Float64,
        Self::Complex64,
        Self::Complex128,
    ];

    /// NumPy's name, PyTorch's name, the kind and the size in bytes.
    #[inline]
    const fn facts(self) -> (&'static str, &'static str, DTypeKind, usize) {
        use DTypeKind::{Bool, Complex, Float, Signed, Unsigned};
        match self {
            Self::Bool => ("bool", "Bool", Bool, 1),
            Self::Int8 => ("int8", "Char", Signed, 1),
            Self::Int16 => ("int16", "Short", Signed, 2),
            Self::Int32 => ("int32", "Int", Signed, 4),
            Self::Int64 => ("int64", "Long", Signed, 8),
            Self::UInt8 => ("uint8", "Byte", Unsigned, 1),
            Self::UInt16 => ("uint16", "UInt16", Unsigned, 2),
            Self::UInt32 => ("uint32", "UInt32", Unsigned, 4),
            Self::UInt64 => ("uint64", "UInt64", Unsigned, 8),
            Self::Float16 => ("float16", "Half", Float, 2),
            Self::BFloat16 => ("bfloat16", "BFloat16", Float, 2),
            Self::Float32 => ("float32", "Float", Float, 4),
            Self::Float64 => ("float64", "Double", Float, 8),
            Self::Complex64 => ("complex64", "ComplexFloat", Complex, 8),
            Self::Complex128 => ("complex128", "ComplexDouble", Complex, 16),
        }
    }

    /// NumPy's name, such as `float32`.
    pub const fn name(self) -> &'static str {
        self.facts().0
    }

    /// The word that PyTorch prints, such as `Float`.
    pub const fn torch_name(self) -> &'static str {
        self.facts().1
    }

    /// The family it belongs to.
    #[inline]
    pub const fn kind(self) -> DTypeKind {
        self.facts().2
    }

    /// The size of one element in bytes.
    #[inline]
    pub const fn itemsize(self) -> usize {
        self.facts().3
    }

    /// The dtype with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.name() == name)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
