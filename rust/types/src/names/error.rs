//! The ways in which the names of an operation's operands can fail to fit.

use super::{DimNames, Dimname};
use crate::Error;

/// Why a rule for names refused its operands.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum NameError {
    #[error("the names {left} and {right} do not fit together: {}", conflict(left, right, cause))]
    Conflict { left: DimNames, right: DimNames, cause: Box<Error> },
    #[error("two dimensions would both be named {0}\nhelp: {advice}", advice = repeated(.0))]
    Repeated(Dimname),
    #[error("the array has rank {rank}, but the names are {names}{}", miscounted(*rank, names))]
    Miscounted { rank: usize, names: DimNames },
    #[error("no dimension of {names} is named {name}")]
    Absent { name: Dimname, names: DimNames },
    #[error("axis {position} is out of bounds for {names}")]
    OutOfRange { position: i64, names: DimNames },
    #[error("axis {axis} of {names} is given twice")]
    RepeatedAxis { axis: usize, names: DimNames },
    #[error("only neighbouring dimensions of {0} can be flattened, and only in that order")]
    NotConsecutive(DimNames),
    #[error("the arrays must be of one rank, but their names are {0} and {1}")]
    DifferentRanks(DimNames, DimNames),
    #[error("a matrix product needs at least one dimension on each side")]
    ScalarProduct,
    #[error("too many indices for {0}")]
    TooManyIndices(DimNames),
    #[error("an index can have only one `...`")]
    TwoEllipsesInIndex,
    #[error("`...` may be given only once")]
    TwoEllipses,
    #[error("{old} cannot be refined to {new}\nhelp: to change a name, use `rename`")]
    Refinement { old: Dimname, new: Dimname },
    #[error(
        "axis {axis} of {names} has no place in the new order\n\
         help: list every dimension by name, or let `...` stand for the rest"
    )]
    Unplaced { axis: usize, names: DimNames },
    #[error("an order with `...` cannot have a wildcard")]
    WildcardBesideEllipsis,
    #[error(transparent)]
    Invalid(#[from] Error),
}

fn repeated(name: &Dimname) -> &'static str {
    match name.name() {
        Some("_" | "None") => "that is an ordinary name; in a string, the wildcard is `*`",
        _ => "give one another name with `rename`",
    }
}

/// A hint for letters that were run together, as in `"NCHW"`.
fn miscounted(rank: usize, names: &DimNames) -> &'static str {
    match &names[..] {
        [only] if only.name().is_some_and(|name| name.len() == rank) => {
            "\nhelp: put spaces between the names"
        }
        _ => "",
    }
}

/// What is wrong between two lists of names, and the fix that is most likely to be right.
fn conflict(left: &DimNames, right: &DimNames, cause: &Error) -> String {
    let (what, is_misplaced) = match cause {
        Error::NameClash(ours, theirs) => {
            (format!("{ours} meets {theirs}"), left.contains(theirs) || right.contains(ours))
        }
        Error::MisalignedName(name) => {
            (format!("{name} is in both, but at different places"), true)
        }
        other => return other.to_string(),
    };
    let help = match is_misplaced {
        true => "dimensions pair up from the right; line them up with `align_as` or `align_to`",
        false => "`rename` one if they are the same dimension, or keep them apart with `align_to`",
    };
    format!("{what}\nhelp: {help}")
}
