//! Sets of axes, one bit for each.

/// A set of axes. NumPy allows 64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Axes(u64);

impl Axes {
    /// The most axes that an array can have.
    pub const LIMIT: usize = 64;
    /// No axis.
    pub const NONE: Self = Self(0);

    /// The axes `0..rank`.
    pub fn all(rank: usize) -> Self {
        Self(u64::MAX.checked_shr((Self::LIMIT - rank) as u32).unwrap_or(0))
    }

    /// Only `axis`.
    pub fn one(axis: usize) -> Self {
        Self(1 << axis)
    }

    /// Whether `axis` is a member.
    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    /// Whether there is no member.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The number of members.
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// The members, in ascending order.
    pub fn iter(self) -> impl Iterator<Item = usize> + Clone {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let axis = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
            rest &= rest - 1;
            Some(axis)
        })
    }
}

impl FromIterator<usize> for Axes {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        axes.into_iter().fold(Self::NONE, |set, axis| set | Self::one(axis))
    }
}

impl std::ops::BitOr for Axes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl std::ops::BitAnd for Axes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl std::ops::Sub for Axes {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
