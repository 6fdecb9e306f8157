//! The text of a graph, in both directions.
//!
//! Saved graphs hold the complete form, so the parser must go on reading that of every release. The
//! plain form may change.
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
//!   prints the same and computes the same, up to a side exit: a snapshot lists only its operands,
//!   and parses as a call of [`ABRIDGED`].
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
//!   check test or exit %1
//!   %1: type = for index < operand [carry(input, ...)] [with(input, ...)] { body }
//!   %1: type = while [carry(input, ...)] [with(input, ...)] { body }
//!   %1: type = if operand [with(input, ...)] { body } else [with(input, ...)] { body }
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
//!          | result 1 of operand | item operand as symbol | math.sqrt operand
//!          | complex operand, operand | snapshot operand, ... | snapshot call name(argument, ...)
//! test     = operand | condition | fits(size)
//! input    = %x: type = operand | symbol = operand | %x | symbol
//! ```
//!
//! A [body](crate::region) starts on the line after its `{`. It has its own names, numbers and
//! locations, and sees nothing outside it. An input that is only a name is the outer input or symbol
//! of that name. A constraint is `given condition`, and the last line is `yield operand, ...`. In a
//! loop, that lists what is carried, and may end in `while operand`, which says whether to go on.
//!
//! ```text
//! graph(%x: float64[n]) {
//!   %3: bool[] = for i < (n) carry(%total: float64[] = 0.0) with(n, %x) {
//!     given i >= 0
//!     %2: float64[] = %x[i]
//!     %3: float64[] = add %total, %2
//!     yield %3
//!   }
//!   %4: float64[] = result 1 of %3
//!   return %4
//! }
//! ```
//!
//! A statement, a premise, a warning or a node may end in `at @1`, which gives its location. A node
//! without that has the last `errstate` line, and the last location in a comment.

mod arguments;
mod describe;
mod parse;
mod print;
mod regions;
mod tokens;

pub use parse::TextError;
#[cfg(test)]
pub(crate) use parse::parse_unverified;

/// The function of a snapshot that has been parsed from the plain form. No host has it.
const ABRIDGED: &str = "...";

/// The floating-point flags, by their names in `np.errstate`, with NumPy's bits.
const FLAGS: [(&str, u8); 5] =
    [("all", 15), ("divide", 1), ("over", 2), ("under", 4), ("invalid", 8)];

/// The axis that a word such as `i0` stands for in an index map.
fn index_variable(word: &str) -> Option<usize> {
    word.strip_prefix('i').filter(|digits| digits.bytes().all(|c| c.is_ascii_digit()))?.parse().ok()
}
