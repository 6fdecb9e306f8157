//! The text of a graph, in both directions. It may change from one release to the next.
//!
//! ```
//! use anyshape_graph::Graph;
//!
//! let graph: Graph = "graph(%x: float64[n], scale: float) {
//!     guard n >= 1
//!     %scaled = multiply %x, scale
//!     %sorted: float64[n] = call numpy.sort(%scaled, axis=-1)
//!     return %sorted
//! }".parse()?;
//! assert!(graph.to_string().contains("%2: float64[n] = multiply %x, scale"));
//! assert_eq!(format!("{graph:#}").parse::<Graph>()?, graph);
//! # Ok::<(), anyshape_graph::TextError>(())
//! ```
//!
//! One parser reads both forms:
//!
//! - The *plain* form, `{}`, is for people. Inputs and scalars are written where they are used, so
//!   equal scalars parse as one node. It abridges source locations, and leaves out the elements of
//!   a large constant, in which case it does not parse. Otherwise it parses to a graph that
//!   computes the same and prints the same.
//! - The *complete* form, `{:#}`, has a line for every node, statement, premise and location. It
//!   parses to an equal graph.
//!
//! Each of these is one line, and `#` starts a comment. Types, sizes and conditions are in the
//! notation of `anyshape_types`. A name that is not a dotted identifier is in double quotes.
//!
//! ```text
//! graph(%x: type, n: int [as symbol], alpha: float, ...) {
//!   @1 = "file":line in "function" errstate(...) [as "name in warnings"]
//!   guard condition
//!   premise condition
//!   $1 = mul float, float | input alpha | constant 2.0 | float(size)
//!   symbol = int float
//!   guard [not] float < float | float is 2.0 | truediv(float, float) has no answer
//!   guard operand is [not] C-contiguous | F-contiguous | reshaped to (size, ...) with no copy
//!   warn "message" if condition
//!   errstate(divide=ignore, over=warn, ...)
//!   %1[: type] = op
//!   store operand in %x
//!   return operand, ...
//! }
//!
//! float    = $1 | alpha | 2.0 | float(size)
//! operand  = %1 | %x | float | (size) | 2 | true | float32(2.0)
//! view     = [start + step*i0, ... [| size, ...]] | .reshape(size, ...)
//! op       = add operand, operand | operand view | cast[.C] operand | empty.C operand, ...
//!          | reduce.add operand over (axis, ...) | gather operand, ... along (axis, ...)
//!          | roll operand by size along axis, ... | update operand view... with operand
//!          | matmul operand, operand | iota | constant [element, ...] | input %x | number operand
//!          | call name(argument, ..., keyword=argument, ...) [[:count] | writing operand] [via name]
//!          | result 1 of operand
//! ```
//!
//! A statement, a premise, a warning or a node may end in `at @1`, which gives its location. A node
//! without that has the last `errstate` line, and the last location in a comment.

mod arguments;
mod describe;
mod parse;
mod print;
mod tokens;

pub use parse::TextError;
#[cfg(test)]
pub(crate) use parse::parse_unverified;

/// The floating-point flags, by their names in `np.errstate`, with NumPy's bits.
const FLAGS: [(&str, u8); 5] =
    [("all", 15), ("divide", 1), ("over", 2), ("under", 4), ("invalid", 8)];

/// The axis that a word such as `i0` stands for in an index map.
fn index_variable(word: &str) -> Option<usize> {
    word.strip_prefix('i').filter(|digits| digits.bytes().all(|c| c.is_ascii_digit()))?.parse().ok()
}
