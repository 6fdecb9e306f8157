//! The names of a tensor's dimensions, and the rules by which operations pass them on.

mod error;
mod indexing;
mod patterns;
mod rules;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub use error::NameError;
pub use indexing::IndexPart;
pub use patterns::NamePattern;
pub use rules::{DimNames, DimRef};

use crate::error::{Error, check_rank, check_same_rank};

/// The name of a dimension, or the wildcard of one that has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dimname(Option<Arc<str>>);

impl Dimname {
    /// The name of an unnamed dimension.
    pub const WILDCARD: Self = Self(None);

    /// Whether the text is ASCII letters, digits and `_`, and starts with no digit.
    pub fn is_valid_name(text: &str) -> bool {
        text.starts_with(|first: char| !first.is_ascii_digit())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    }

    /// Its text, unless it is the wildcard.
    pub fn name(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// Whether it is the wildcard.
    pub fn is_wildcard(&self) -> bool {
        self.0.is_none()
    }

    /// The name that serves for both: a wildcard gives way, and two different names give `None`.
    pub fn unify<'a>(&'a self, other: &'a Self) -> Option<&'a Self> {
        if self.is_wildcard() {
            Some(other)
        } else {
            (other.is_wildcard() || self == other).then_some(self)
        }
    }

    /// Whether the two [`unify`](Self::unify).
    pub fn matches(&self, other: &Self) -> bool {
        self.unify(other).is_some()
    }

    /// The names of a broadcast: the lists are aligned at their ends and unified place by place.
    pub fn unify_from_right(a: &[Self], b: &[Self]) -> Result<Vec<Self>, Error> {
        let wildcard = Self::WILDCARD;
        let unify = |from_end: usize| {
            let [ours, theirs] = [a, b].map(|names| names.iter().nth_back(from_end));
            let (ours, theirs) = (ours.unwrap_or(&wildcard), theirs.unwrap_or(&wildcard));
            let name = ours.unify(theirs);
            let name = name.ok_or_else(|| Error::NameClash(ours.clone(), theirs.clone()))?;
            if ours != theirs && a.contains(name) && b.contains(name) {
                return Err(Error::MisalignedName(name.clone()));
            }
            Ok(name.clone())
        };
        (0..a.len().max(b.len())).rev().map(unify).collect()
    }
}

/// Reads a name, or `*` for the wildcard.
impl FromStr for Dimname {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "*" => Ok(Self::WILDCARD),
            _ if Self::is_valid_name(text) => Ok(Self(Some(text.into()))),
            _ => Err(Error::InvalidName(text.into())),
        }
    }
}

/// PyTorch's form: `'N'` or `None`.
impl fmt::Display for Dimname {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "'{name}'"),
            None => f.write_str("None"),
        }
    }
}

/// One name for each dimension of a tensor. At least one is no wildcard, and none repeats.
///
/// ```
/// use anyshape_types::{Dimname, NamedTensorMeta};
///
/// let mut meta = NamedTensorMeta::new(vec!["N".parse()?, Dimname::WILDCARD])?;
/// assert!(meta.set_names(vec!["C".parse()?, "C".parse()?]).is_err());
/// assert_eq!(meta.names()[0].name(), Some("N"));
/// # Ok::<(), anyshape_types::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NamedTensorMeta {
    names: Vec<Dimname>,
}

impl NamedTensorMeta {
    /// Checks the names and holds them.
    pub fn new(names: Vec<Dimname>) -> Result<Self, Error> {
        let meta = Self { names };
        meta.check_invariants()?;
        Ok(meta)
    }

    /// The names.
    pub fn names(&self) -> &[Dimname] {
        &self.names
    }

    /// The number of dimensions.
    pub fn slow_dim(&self) -> usize {
        self.names.len()
    }

    /// Replaces the names by as many others. On failure nothing changes.
    pub fn set_names(&mut self, names: Vec<Dimname>) -> Result<(), Error> {
        check_same_rank(self.slow_dim(), names.len(), "names")?;
        *self = Self::new(names)?;
        Ok(())
    }

    /// Checks that some name is no wildcard, and that none repeats.
    pub fn check_invariants(&self) -> Result<(), Error> {
        check_rank(self.names.len())?;
        for (position, name) in self.names.iter().enumerate() {
            if !name.is_wildcard() && self.names[..position].contains(name) {
                return Err(Error::RepeatedName(name.clone()));
            }
        }
        if self.names.iter().all(Dimname::is_wildcard) { Err(Error::OnlyWildcards) } else { Ok(()) }
    }
}
