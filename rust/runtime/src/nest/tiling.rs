//! The shape of a tile, and the axis along which vectors run.

use anyshape_graph::Axes;
use anyshape_graph::layout::PerAxis;
use anyshape_kernels::PANEL_ROWS;
use smallvec::smallvec;

use super::Access;
use super::space::Space;
use crate::fused::{Formula, Value};
use crate::scratch::CACHE_LINE;

/// The bytes that a tile's live blocks should fit in: most of an L1 cache.
const TILE_BYTES: usize = 24 * 1024;
/// Below this many elements the cost of starting each instruction shows.
const FEWEST_ELEMENTS: usize = 256;
/// A row this long wastes little on its start and its tail.
const LONG_ROW: usize = 64;
/// The rows and the most columns of a tile that reads down the columns as well.
const SQUARE_TILE: (usize, usize) = (8, 512);
/// The most elements that a tile may grow to for the sake of longer rows.
const MOST_ELEMENTS: usize = 16 * 1024;

pub struct Tiling {
    /// The axes of a block in a register, innermost first.
    pub order: PerAxis<usize>,
    /// The length of a whole tile along each axis.
    pub lens: PerAxis<usize>,
}

/// The most elements that any block spans along the axes that no tile splits.
fn whole_volume(space: &Space<'_>) -> usize {
    // A product holds only its result, and what all its tiles share takes no room from their rows.
    let has_products = space.products().next().is_some();
    let held = space.fused.values.iter().enumerate().map(|(index, value)| match value.formula {
        Formula::Product { .. } => space.axes[index],
        _ => space.iterated(index),
    });
    let varying = held.filter(|&axes| !has_products || !(axes - space.whole).is_empty());
    varying.map(|axes| space.volume(axes & space.whole)).fold(1.0, f64::max) as usize
}

/// The orders of the axes that are worth trying. Vectors run along the first, and memory's own order
/// is always among them.
pub fn orders<'a>(space: &'a Space<'_>) -> impl Iterator<Item = PerAxis<usize>> + 'a {
    let across = across_results(space);
    let base = across.clone().unwrap_or_else(|| space.order.clone());
    let innermost = base.first().map_or(usize::MAX, |&axis| space.extents[axis]);
    let promising = move |&axis: &usize| {
        innermost < LONG_ROW
            && !space.ordered_axes().contains(axis)
            && space.extents[axis] > innermost
            && (space.whole.contains(axis) || whole_volume(space) <= MOST_ELEMENTS / 16)
    };
    let moved = base.clone().into_iter().filter(promising).take(3).map(move |vector| {
        std::iter::once(vector).chain(base.iter().copied().filter(|&axis| axis != vector)).collect()
    });
    std::iter::once(space.order.clone()).chain(across).chain(moved)
}

/// The order in which no product of matrices has its depth innermost, unless memory's is that.
fn across_results(space: &Space<'_>) -> Option<PerAxis<usize>> {
    let mut order = space.order.clone();
    for sides in space.products().rev().filter(|sides| sides.is_of_matrices()) {
        let first = |axes: Axes| order.iter().position(|&axis| axes.contains(axis));
        if let Some((depth, kept)) =
            first(sides.depth).zip(first(sides.kept())).filter(|(a, b)| a < b)
        {
            order[depth..=kept].rotate_left(1);
        }
    }
    (order != space.order).then_some(order)
}

/// The length that a tile should have at least along `axis`, and a number that should divide it.
///
/// A product keeps several rows of sums in registers, and loads them once for the whole depth.
fn least_for_products(space: &Space<'_>, axis: usize) -> (usize, usize) {
    let wanted = space.products().filter(|sides| sides.is_of_matrices()).map(|sides| {
        match (sides.depth.contains(axis), sides.kept().contains(axis)) {
            (true, _) => (LONG_ROW, 1),
            (_, true) => (4 * PANEL_ROWS, PANEL_ROWS),
            _ => (1, 1),
        }
    });
    wanted.max().unwrap_or((1, 1))
}

/// Whether the nest only multiplies what lies in memory, and so has no blocks to keep in cache.
fn is_bare_product(space: &Space<'_>, vector: usize) -> bool {
    let is_dense = |(access, itemsize): (&Access, usize)| {
        !access.axes.contains(vector) || access.strides[vector] == itemsize as isize
    };
    let mut work = space.fused.values.iter().filter(|value| value.cost != 0);
    matches!(
        (work.next(), work.next()),
        (Some(Value { formula: Formula::Product { .. }, .. }), None)
    ) && space.memory().all(is_dense)
}

/// The bytes for each point of a tile that are live at the busiest moment.
fn pressure(space: &Space<'_>) -> usize {
    let values = &space.fused.values;
    let mut is_live = vec![false; values.len()];
    let bytes =
        |value: usize| if space.axes[value].is_empty() { 0 } else { values[value].itemsize };
    let (mut live, mut most) = (0, 1);
    for (index, value) in values.iter().enumerate().rev() {
        for &block in value.operands.iter().chain([&index]) {
            if !std::mem::replace(&mut is_live[block], true) {
                live += bytes(block);
            }
        }
        most = most.max(live);
        live -= bytes(index);
    }
    most
}

/// The bytes of cache for each point that a tile holds and does not use, as when it walks a column.
fn line_waste(space: &Space<'_>, vector: usize) -> usize {
    let waste = |(access, itemsize): (&Access, usize)| {
        access.strides[vector].unsigned_abs().min(CACHE_LINE).saturating_sub(itemsize)
    };
    space.memory().map(waste).sum()
}

/// The axes other than `vector` along which a tile should have several rows: those down which a
/// reduction runs, those along which some place is contiguous although vectors are not, and one
/// across a scan or a sum of products, whose rows hide each other's latency.
fn row_axes(space: &Space<'_>, vector: usize) -> Axes {
    let crossing = space.memory().filter(|(access, _)| access.axes.contains(vector));
    let closest = crossing.filter_map(|(access, _)| {
        access.axes.iter().min_by_key(|&axis| access.strides[axis].unsigned_abs())
    });
    let streamed = space.fused.streamed & space.live;
    let folded = space.order.iter().copied().find(|&axis| streamed.contains(axis));
    let is_chained = space.fused.values.iter().any(|value| match value.formula {
        Formula::Scan { along: axes, .. } | Formula::Product { folded: axes, .. } => {
            axes.contains(vector)
        }
        _ => false,
    });
    let is_long = !space.whole.contains(vector);
    let across = space.order.iter().copied().find(|&axis| is_chained && is_long && axis != vector);
    closest.chain(folded).chain(across).collect::<Axes>() - Axes::one(vector) - space.whole
}

impl Tiling {
    pub fn new(space: &Space<'_>, order: PerAxis<usize>) -> Self {
        let mut lens: PerAxis<usize> = smallvec![1; space.extents.len()];
        (space.whole & space.live).iter().for_each(|axis| lens[axis] = space.extents[axis]);
        let Some(&vector) = order.first() else { return Self { order, lens } };

        let rows = row_axes(space, vector);
        let bytes = pressure(space) + if rows.is_empty() { line_waste(space, vector) } else { 0 };
        let (target, widest) = match is_bare_product(space, vector) {
            true => (MOST_ELEMENTS, MOST_ELEMENTS / SQUARE_TILE.0),
            false => ((TILE_BYTES / bytes).max(FEWEST_ELEMENTS), SQUARE_TILE.1),
        };
        let (mut volume, ordered) = (whole_volume(space), space.ordered_axes());
        let mut is_order_split = false;
        for &axis in order.iter().filter(|&&axis| !space.whole.contains(axis)) {
            let (extent, mut room) = (space.extents[axis], (target / volume).max(1));
            if axis == vector {
                let short_rows = rows
                    .iter()
                    .map(|axis| space.extents[axis].min(SQUARE_TILE.0))
                    .product::<usize>();
                room = if rows.is_empty() { room } else { (2 * room / short_rows).min(widest) };
                room = room.max((MOST_ELEMENTS / volume).clamp(8, LONG_ROW));
            } else if rows.contains(axis) && volume < MOST_ELEMENTS {
                room = room.max(SQUARE_TILE.0);
            }
            let (least, multiple) = least_for_products(space, axis);
            room = room.max(least);
            // Tiles of about one length, so that the last is not tiny.
            let len = extent.div_ceil(((extent + room / 2) / room).max(1));
            let granule = if axis == vector { room.min(LONG_ROW) } else { multiple };
            lens[axis] = len.next_multiple_of(granule).min(extent);
            if ordered.contains(axis) {
                // Part of one row must be followed by the rest of it, and not by the next row.
                lens[axis] = if is_order_split { 1 } else { lens[axis] };
                is_order_split |= lens[axis] < extent;
            }
            volume = volume.saturating_mul(lens[axis]);
        }
        Self { order, lens }
    }

    /// The innermost of `axes` that a tile moves along.
    pub fn innermost(&self, axes: Axes) -> Option<usize> {
        self.order.iter().copied().find(|&axis| axes.contains(axis) && self.lens[axis] != 1)
    }

    /// The number of elements in a block over `axes`.
    pub fn volume(&self, axes: Axes) -> usize {
        axes.iter().fold(1, |volume, axis| volume.saturating_mul(self.lens[axis]))
    }
}
