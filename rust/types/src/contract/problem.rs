//! The ways in which a value can break its annotation. They are data until they are printed,
//! because a union meets them on calls that pass.

use std::fmt::{self, Display};

use super::Entry;
use crate::notation::{list, tuple_text};
use crate::{SymError, SymInt};

/// Why a value does not fit, with sizes of type `S`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Problem<'p, S> {
    Class,
    Length { length: usize, wanted: usize },
    Structure(String),
    DType,
    Rank { rank: usize, wanted: usize, or_more: bool },
    Sizes { axis: usize, entry: Entry<'p>, sizes: Vec<S>, wanted: Vec<S> },
    Name { axis: usize, name: String, wanted: &'p str },
    Undefined { size: &'p SymInt, why: SymError },
}

impl<S> Problem<'_, S> {
    /// How far the match had come. Of a union's alternatives, the farthest is the one to report.
    pub fn progress(&self) -> u8 {
        match self {
            Self::Class => 0,
            Self::Length { .. } | Self::Structure(_) | Self::DType => 1,
            Self::Rank { .. } => 2,
            Self::Sizes { .. } | Self::Name { .. } | Self::Undefined { .. } => 3,
        }
    }
}

impl<S: Display> Display for Problem<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Class => write!(f, "it is of the wrong type"),
            Self::Length { length, wanted } => write!(f, "its length is {length}, not {wanted}"),
            Self::Structure(text) => f.write_str(text),
            Self::DType => write!(f, "it has the wrong dtype"),
            Self::Rank { rank, wanted, or_more } => {
                let more = if *or_more { " or more" } else { "" };
                write!(f, "its rank is {rank}, but must be {wanted}{more}")
            }
            Self::Sizes { axis, entry, sizes, wanted } => {
                let (size, value) = (list(sizes), list(wanted));
                match (entry.name(), entry.formula()) {
                    (Some(name), _) if entry.marks.is_run => {
                        let (sizes, wanted) = (tuple_text(sizes), tuple_text(wanted));
                        write!(f, "its axes `*{name}` are {sizes}, but `*{name}` is {wanted}")
                    }
                    (Some(name), _) => {
                        write!(f, "axis {axis} is {size}, but `{name}` is {value}")
                    }
                    (_, Some(formula)) if formula.as_const().is_none() => {
                        write!(f, "axis {axis} is {size}, but `{formula}` is {value}")
                    }
                    _ => write!(f, "axis {axis} is {size}, but must be {value}"),
                }
            }
            Self::Name { axis, name, wanted } => {
                write!(f, "axis {axis} is named `{name}`, but must be `{wanted}`")
            }
            Self::Undefined { size, why } => write!(f, "`{size}` has no value: {why}"),
        }
    }
}
