//! The space that a nest runs over, made as simple as its strides allow.
//!
//! Axes of length 1 are dropped, the rest are put in the order of memory, and neighbours that every
//! place walks as one are merged.

use anyshape_graph::Axes;
use anyshape_graph::layout::PerAxis;

use super::{Access, Problem};
use crate::fused::{Formula, Fused};

pub struct Space<'a> {
    pub fused: &'a Fused,
    pub extents: PerAxis<usize>,
    pub accesses: Vec<Access>,
    /// The axes that matter, innermost first.
    pub order: PerAxis<usize>,
    /// The same axes as a set.
    pub live: Axes,
    pub whole: Axes,
    pub is_aligned: bool,
    /// Whether the extents and strides only stand for those of a [`Class`](super::Class).
    pub is_rounded: bool,
    /// The axes along which each value varies.
    pub axes: Vec<Axes>,
}

/// The axes of a product, apart from those of its stack.
#[derive(Clone, Copy)]
pub struct Sides {
    /// For each factor, the axes of the result that it alone has.
    pub own: [Axes; 2],
    pub depth: Axes,
}

impl Sides {
    /// Whether each element of both factors is used several times, unlike with a vector.
    pub fn is_of_matrices(self) -> bool {
        !self.own.contains(&Axes::NONE)
    }

    pub fn kept(self) -> Axes {
        self.own[0] | self.own[1]
    }
}

impl<'a> Space<'a> {
    pub fn new(Problem { fused, extents, mut accesses, whole, is_aligned }: Problem<'a>) -> Self {
        let empty: Axes = (0..extents.len()).filter(|&axis| extents[axis] == 0).collect();
        for access in &mut accesses {
            // An input that was broadcast before the call does not vary either.
            let varies = |&axis: &usize| extents[axis] > 1 && access.strides[axis] != 0;
            access.axes = access.axes.iter().filter(varies).collect::<Axes>() | access.axes & empty;
        }
        let order = (0..extents.len()).rev().filter(|&axis| extents[axis] != 1).collect();
        let mut space = Self {
            fused,
            extents,
            accesses,
            order,
            live: Axes::NONE,
            whole: whole | empty,
            is_aligned,
            is_rounded: false,
            axes: Vec::new(),
        };
        space.sort_axes();
        space.merge_axes();
        space.live = space.order.iter().copied().collect();
        for access in &mut space.accesses {
            access.axes = access.axes & space.live;
        }
        space.axes = fused.value_axes(empty, |place| space.accesses[place].axes);
        if !empty.is_empty() {
            // An axis that only empty blocks span needs no tiles, however long it is.
            let blocks = (0..fused.values.len()).map(|value| space.iterated(value));
            let blocks =
                blocks.chain(fused.writes.iter().map(|&(_, place)| space.accesses[place].axes));
            let used =
                blocks.filter(|&axes| (axes & empty).is_empty()).fold(Axes::NONE, |a, b| a | b);
            space.whole = space.whole | (space.live - used);
        }
        space
    }

    /// The axes that computing `value` runs over: its own, and those that it folds.
    pub fn iterated(&self, value: usize) -> Axes {
        self.axes[value] | self.fused.values[value].formula.folded() & self.live
    }

    /// The axes of each product.
    pub fn products(&self) -> impl DoubleEndedIterator<Item = Sides> + Clone {
        self.fused.values.iter().filter_map(|value| {
            let Formula::Product { folded, .. } = value.formula else { return None };
            let [a, b] = [0, 1].map(|side| self.axes[value.operands[side]] - folded);
            Some(Sides { own: [a - b, b - a], depth: folded & self.live })
        })
    }

    /// The axes of a reduction that must meet its elements in order, if it has more than one.
    pub fn ordered_axes(&self) -> Axes {
        let ordered = self.fused.values.iter().find_map(|value| match value.formula {
            Formula::Reduce { reducer, folded, .. } if reducer.is_ordered => {
                Some(folded & self.live)
            }
            _ => None,
        });
        ordered.filter(|axes| axes.len() > 1).unwrap_or_default()
    }

    /// The places that are memory, with the size of their elements.
    pub fn memory(&self) -> impl Iterator<Item = (&Access, usize)> {
        let values = &self.fused.values;
        let loads = values.iter().filter_map(|value| match value.formula {
            Formula::Load(place) => Some((place, value.itemsize)),
            _ => None,
        });
        let writes =
            self.fused.writes.iter().map(|&(value, place)| (place, values[value].itemsize));
        loads.chain(writes).map(|(place, itemsize)| (&self.accesses[place], itemsize))
    }

    /// The number of points that `axes` span.
    pub fn volume(&self, axes: Axes) -> f64 {
        axes.iter().map(|axis| self.extents[axis] as f64).product()
    }

    /// An insertion sort: an axis moves inside another if it has the shorter stride in most of the
    /// bytes that the nest touches.
    fn sort_axes(&mut self) {
        for next in 1..self.order.len() {
            let (axis, mut place) = (self.order[next], next);
            for earlier in (0..next).rev() {
                let other = self.order[earlier];
                let accesses = self.memory().filter(|(access, _)| {
                    access.axes.contains(axis) && access.axes.contains(other)
                });
                let preferences = accesses.map(|(access, itemsize)| {
                    let inwards =
                        access.strides[axis].unsigned_abs() < access.strides[other].unsigned_abs();
                    self.volume(access.axes) * itemsize as f64 * if inwards { 1.0 } else { -1.0 }
                });
                match preferences.reduce(|a, b| a + b) {
                    Some(balance) if balance > 0.0 => place = earlier,
                    Some(_) => break,
                    None => {}
                }
            }
            self.order[place..=next].rotate_right(1);
        }
    }

    fn merge_axes(&mut self) {
        let mut position = 1;
        while let Some(&outer) = self.order.get(position) {
            let inner = self.order[position - 1];
            let alike = |axes: Axes| axes.contains(inner) == axes.contains(outer);
            let walks_as_one = |access: &Access| {
                let spanned = access.strides[inner].wrapping_mul(self.extents[inner] as isize);
                alike(access.axes)
                    && (!access.axes.contains(inner) || access.strides[outer] == spanned)
            };
            let folds_both = |formula: &Formula| alike(formula.folded() | formula.sequence());
            let merged = self.extents[inner].checked_mul(self.extents[outer]).filter(|&extent| {
                extent != 0
                    && alike(self.whole)
                    && self.accesses.iter().all(walks_as_one)
                    && self.fused.values.iter().all(|value| folds_both(&value.formula))
            });
            if let Some(extent) = merged {
                (self.extents[inner], self.extents[outer]) = (extent, 1);
                self.order.remove(position);
            } else {
                position += 1;
            }
        }
    }
}
