//! Shape contracts: patterns in jaxtyping's notation, and the matching of a call's arrays to them.
//!
//! A [`TypePattern`] is a [`TensorType`](crate::TensorType) with the marks that only an annotation
//! has. [`Bindings`] holds the symbols of several such types to the same values throughout a call.
//!
//! One matcher serves real calls, whose sizes are numbers, and traces, whose sizes are symbolic.
//! They differ only in their [`SizeOracle`], so a contract means the same compiled or not.
//!
//! ```
//! use anyshape_types::Comparison;
//! use anyshape_types::contract::{Bindings, SizeOracle, TypePattern};
//!
//! struct Numbers;
//!
//! impl SizeOracle for Numbers {
//!     type Size = i64;
//!     type Error = &'static str;
//!
//!     fn holds(&self, a: &i64, comparison: Comparison, b: &i64) -> Result<bool, Self::Error> {
//!         Ok(comparison.holds(a, b))
//!     }
//!
//!     fn argument(&self, _: &str) -> Result<i64, Self::Error> {
//!         Err("there are no arguments")
//!     }
//! }
//!
//! let (x, w): (TypePattern, TypePattern) = ("*batch d".parse()?, "d+1 k".parse()?);
//! assert_eq!(w.tensor_type()?.to_string(), "?[d+1, k]{device=?}");
//! let mut bindings = Bindings::default();
//! assert!(bindings.fit(&x, &[2, 5, 3], 0, &Numbers)?.is_none());
//! let problem = bindings.fit(&w, &[3, 7], 1, &Numbers)?.expect("3 is not 3 + 1");
//! assert_eq!(problem.to_string(), "axis 0 is 3, but `d+1` is 4");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bindings;
mod family;
mod pattern;
mod problem;

pub use bindings::{Binding, Bindings, Checkpoint, Size, SizeOracle};
pub use family::Family;
pub use pattern::{Entry, Marks, TypePattern};
pub use problem::Problem;
