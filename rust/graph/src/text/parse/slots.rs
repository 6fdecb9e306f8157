//! Giving parsed nodes and statements the numbers that the text has for them.
//!
//! The plain form has no line for an input or a scalar, so its numbers have gaps: `%2` may be
//! followed by `%5`. The values that are written inline go back into those gaps, which is what lets
//! the parsed graph print with the same numbers.

use std::collections::BTreeSet;

use crate::Builder;

/// A list in which positions may be left free, to be filled later.
pub(super) struct Slots<T> {
    items: Vec<Option<T>>,
    free: BTreeSet<usize>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self { items: Vec::new(), free: BTreeSet::new() }
    }
}

impl<T> Slots<T> {
    /// Leaves positions free until the next is `number`, unless it is taken or too great.
    pub fn skip_to(&mut self, number: usize) {
        while self.items.len() < number && number <= Builder::NODE_LIMIT {
            self.free.insert(self.items.len());
            self.items.push(None);
        }
    }

    /// Adds `item` at the end, and returns its position.
    pub fn push(&mut self, item: T) -> usize {
        self.items.push(Some(item));
        self.items.len() - 1
    }

    /// Puts `item` in the first free position from `earliest` on, or else at the end.
    pub fn fill(&mut self, earliest: usize, item: T) -> usize {
        let Some(&position) = self.free.range(earliest..).next() else { return self.push(item) };
        self.free.remove(&position);
        self.items[position] = Some(item);
        position
    }

    /// The item at a position that [`push`](Self::push) or [`fill`](Self::fill) has returned.
    pub fn get(&self, position: usize) -> &T {
        self.items[position].as_ref().expect("the position is filled")
    }

    /// The items in order, with `unused` wherever a position is still free.
    pub fn finish(self, unused: impl Fn() -> T) -> impl Iterator<Item = T> {
        self.items.into_iter().map(move |item| item.unwrap_or_else(&unused))
    }
}
