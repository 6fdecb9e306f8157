//! Reading the one notation of sizes, conditions and types. Spaces are free between tokens.
//!
//! ```text
//! type      = (dtype | "?") shape ["{" option, ... "}"]
//! shape     = "[" ("..." | size, ...) "]"
//! option    = "device=" (device | "?") | "strides=[" integer, ... "]"
//!           | "stride_properties=[" ("?" | "(" index "," flag "," stride ")"), ... "]"
//!           | ("requires_grad=" | "undefined=" | "inferred=") ("True" | "False" | "?")
//! condition = size ("==" | "!=" | "<" | "<=" | ">" | ">=") size
//! size      = Python's + - * // % min() max() over integers, names and fresh symbols
//! fresh     = "?" [serial ["@" origin]]
//! ```

mod cursor;
mod pattern;
mod size;
mod tensor_type;

use std::fmt::Display;

pub use cursor::{Cursor, Mark, ParseError, Parsed};

/// The items, separated by commas.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The items as Python prints a tuple.
pub fn tuple_text(items: &[impl Display]) -> String {
    format!("({}{})", list(items), if items.len() == 1 { "," } else { "" })
}

/// The value, or the mark of an unknown one.
pub(crate) fn or_else(value: Option<impl Display>, unknown: &str) -> String {
    value.map_or_else(|| unknown.into(), |value| value.to_string())
}
