//! The rules that take a list of names from the user, in which `...` stands for those left out.

use super::{DimNames, DimRef, Dimname, NameError};

type Result<T> = std::result::Result<T, NameError>;

/// A list of names with at most one `...`.
#[derive(Clone, Debug)]
pub struct NamePattern {
    names: Vec<Dimname>,
    /// How many names come before the `...`.
    ellipsis: Option<usize>,
}

impl NamePattern {
    /// The pattern of these entries, among which `None` is `...`.
    pub fn new(entries: Vec<Option<Dimname>>) -> Result<Self> {
        if entries.iter().filter(|entry| entry.is_none()).count() > 1 {
            return Err(NameError::TwoEllipses);
        }
        let ellipsis = entries.iter().position(Option::is_none);
        Ok(Self { names: entries.into_iter().flatten().collect(), ellipsis })
    }

    /// The names, with `rest` in place of the `...`.
    fn filled(&self, rest: &[Dimname]) -> Vec<Dimname> {
        match self.ellipsis {
            Some(at) => [&self.names[..at], rest, &self.names[at..]].concat(),
            None => self.names.clone(),
        }
    }
}

impl DimNames {
    /// The names of `pattern`, whose `...` keeps the names that it covers.
    pub fn renamed(&self, pattern: &NamePattern) -> Result<Self> {
        let covered = |at: usize| self.get(at..at + self.len().checked_sub(pattern.names.len())?);
        let kept = pattern.ellipsis.and_then(covered).unwrap_or_default();
        let names = Self::new(pattern.filled(kept))?;
        names.check_rank(self.len())?;
        Ok(names)
    }

    /// With each old name replaced by its new one, all at once.
    pub fn renamed_by(&self, changes: &[(Dimname, Dimname)]) -> Result<Self> {
        let mut names = self.to_vec();
        for (old, new) in changes {
            names[self.axis(&DimRef::Name(old.clone()))?] = new.clone();
        }
        Self::new(names)
    }

    /// As [`renamed`](Self::renamed), but only wildcards may change.
    pub fn refined(&self, pattern: &NamePattern) -> Result<Self> {
        let names = self.renamed(pattern)?;
        match self.iter().zip(names.iter()).find(|(old, new)| !old.is_wildcard() && old != new) {
            Some((old, new)) => Err(NameError::Refinement { old: old.clone(), new: new.clone() }),
            None => Ok(names),
        }
    }

    /// The names in the order of `pattern`, and for each its old position unless it is new.
    pub fn aligned(&self, pattern: &NamePattern) -> Result<(Self, Vec<Option<usize>>)> {
        let mut sources: Vec<_> = pattern.names.iter().map(|name| self.find(name)).collect();
        let rest: Vec<_> = (0..self.len()).filter(|&axis| !sources.contains(&Some(axis))).collect();
        match (pattern.ellipsis, rest.first()) {
            (None, None) => {}
            (None, Some(&axis)) => return Err(NameError::Unplaced { axis, names: self.clone() }),
            (Some(_), _) if pattern.names.iter().any(Dimname::is_wildcard) => {
                return Err(NameError::WildcardBesideEllipsis);
            }
            (Some(at), _) => drop(sources.splice(at..at, rest.iter().copied().map(Some))),
        }
        let rest: Vec<_> = rest.into_iter().map(|axis| self[axis].clone()).collect();
        Ok((Self::new(pattern.filled(&rest))?, sources))
    }
}
