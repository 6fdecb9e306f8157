//! Tensor types, symbolic sizes and dimension names, with PyTorch's semantics.
//!
//! A [`TensorType`] says what is known of an array: its dtype, device, sizes and strides, any of
//! which may be unknown. Types form a lattice under [`merge`](TensorType::merge), and a size may be
//! a [`SymInt`], about which [`Constraints`] proves things.
//!
//! ```
//! use anyshape_types::{DType, TensorDescription, TensorType};
//!
//! let images: TensorType = "float32[batch, n, n]".parse()?;
//! let square = TensorDescription::new(DType::Float32, &[8, 32, 32], &[1024, 32, 1])?;
//! let oblong = TensorDescription::new(DType::Float32, &[8, 32, 16], &[512, 16, 1])?;
//! assert!(images.match_tensor(Some(&square), true));
//! assert!(!images.match_tensor(Some(&oblong), true));
//!
//! let either = TensorType::create(&square).merge(&TensorType::create(&oblong), true);
//! assert_eq!(either.sizes().entries(), Some(&[Some(8), Some(32), None][..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

pub mod contract;
mod device;
mod dtype;
mod error;
mod layout;
mod names;
mod notation;
mod shape;
mod symbolic;
mod tensor_type;
mod varying;

pub use device::Device;
pub use dtype::{DType, DTypeKind};
pub use error::{Error, MAX_RANK};
pub use layout::MemoryFormat;
pub use names::{DimNames, DimRef, Dimname, IndexPart, NameError, NamePattern, NamedTensorMeta};
pub use notation::{Cursor, Mark, ParseError, Parsed, list, tuple_text};
pub use shape::{ShapeSymbol, SymbolicShape};
pub use symbolic::{
    Algebra, Bounds, Comparison, Condition, Constraints, Fit, IntOp, Solution, SymError, SymInt,
    Symbol, Values, fit, solve,
};
pub use tensor_type::{Mismatch, TensorDescription, TensorFields, TensorType};
pub use varying::{Partial, Stride, VaryingShape};
