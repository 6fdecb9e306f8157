//! Typed 32-bit ids, and side tables indexed by them.

use std::fmt;
use std::ops::{Index, IndexMut};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            /// The id of the entry at `index`.
            pub const fn new(index: usize) -> Self {
                Self(index as u32)
            }

            /// The position of the entry.
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}", $prefix, self.0)
            }
        }
    )*};
}

ids! {
    /// A node of a graph, and the value that it makes. Ids follow the order of execution.
    NodeId "%";
    /// A statement of a graph's prologue, and the Python float that it makes.
    FloatId "$";
    /// A place in the user's source.
    OriginId "@";
}

/// One `T` for each node of a graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerNode<T>(Vec<T>);

impl<T> Default for PerNode<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PerNode<T> {
    /// A table of `len` copies of `value`.
    pub fn filled(len: usize, value: T) -> Self
    where
        T: Clone,
    {
        Self(vec![value; len])
    }

    /// Adds the entry of the next node.
    pub fn push(&mut self, value: T) -> NodeId {
        self.0.push(value);
        NodeId::new(self.0.len() - 1)
    }

    /// The entry of a node, if there is such a node.
    pub fn get(&self, id: NodeId) -> Option<&T> {
        self.0.get(id.index())
    }

    /// The number of nodes.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is no node.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The entries in order, with their ids.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (NodeId, &T)> + ExactSizeIterator {
        self.0.iter().enumerate().map(|(index, value)| (NodeId::new(index), value))
    }

    /// The entries in order, to change.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut()
    }
}

impl<T> FromIterator<T> for PerNode<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl<T> Index<NodeId> for PerNode<T> {
    type Output = T;

    fn index(&self, id: NodeId) -> &T {
        &self.0[id.index()]
    }
}

impl<T> IndexMut<NodeId> for PerNode<T> {
    fn index_mut(&mut self, id: NodeId) -> &mut T {
        &mut self.0[id.index()]
    }
}
