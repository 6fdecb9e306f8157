//! Sets of dtypes, such as the one that `Float` names.

use crate::DType;

/// The dtypes whose names start in one of some ways: `float`, `uint8`, or nothing for all.
#[derive(Clone, Debug)]
pub struct Family {
    prefixes: Vec<String>,
    /// The answer for each dtype of ours.
    known: [bool; DType::ALL.len()],
}

impl Family {
    /// The family of these prefixes.
    pub fn new(prefixes: Vec<String>) -> Self {
        let mut family = Self { prefixes, known: Default::default() };
        family.known = DType::ALL.map(|dtype| family.has_name(dtype.name()));
        family
    }

    /// The family that has these of our dtypes, and knows of no others.
    pub fn of_dtypes(dtypes: &[DType]) -> Self {
        Self { prefixes: Vec::new(), known: DType::ALL.map(|dtype| dtypes.contains(&dtype)) }
    }

    /// Its one dtype, if it is named after that.
    pub(super) fn only(&self) -> Option<DType> {
        let [name] = &self.prefixes[..] else { return None };
        DType::from_name(name)
    }

    #[inline]
    pub(super) fn has(&self, dtype: DType) -> bool {
        self.known[dtype as usize]
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        let is_width = |rest: &str| !rest.starts_with(char::is_alphabetic);
        let has = |prefix: &String| name.strip_prefix(prefix).is_some_and(is_width);
        self.prefixes.iter().any(|prefix| prefix.is_empty() || has(prefix))
    }
}
