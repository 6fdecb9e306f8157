//! The strides that NumPy would give each value.
//!
//! Fusion changes which arrays exist, but results must still have NumPy's order in memory, and a
//! reshape must be a view exactly where NumPy's is. So these rules are applied to every node, with
//! real sizes, whether or not it is ever stored.
//!
//! For example, if `x` is row-major then `x.T + 1` is column-major, so `(x.T + 1).reshape(-1)`
//! copies and `(x.T + 1).T.reshape(-1)` does not.

use anyshape_types::SymInt;
use smallvec::{SmallVec, smallvec};

use crate::{Axes, Dims, IndexMap, Node, NodeId, Op, Order, View};

/// One number for each axis.
pub type PerAxis<T> = SmallVec<[T; 4]>;

/// Where the elements of a value lie, in bytes from the start of its allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// The sizes.
    pub dims: PerAxis<usize>,
    /// The distance between neighbours along each axis.
    pub strides: PerAxis<isize>,
    /// The place of the first element.
    pub offset: isize,
}

/// A question about a value's strides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LayoutQuery {
    /// Is it dense in row-major order?
    RowMajor,
    /// Is it dense in column-major order?
    ColumnMajor,
    /// Can it take these sizes with no copy?
    Reshapes(Dims),
}

/// The values of size expressions. `None` stands for one that is unknown or out of range.
pub trait Evaluate {
    /// The value of `size`.
    fn value(&self, size: &SymInt) -> Option<i64>;

    /// The values of `dims`.
    fn dims(&self, dims: &[SymInt]) -> Option<PerAxis<usize>> {
        dims.iter().map(|dim| self.value(dim)?.try_into().ok()).collect()
    }
}

impl Layout {
    /// A new array whose axes run from innermost to outermost in `order`. `None` if it is too big
    /// to address.
    pub fn dense(
        dims: PerAxis<usize>,
        itemsize: usize,
        order: impl IntoIterator<Item = usize>,
    ) -> Option<Self> {
        let mut strides = smallvec![0; dims.len()];
        let mut stride = itemsize as isize;
        for axis in order {
            strides[axis] = stride;
            stride = stride.checked_mul(dims[axis].max(1).try_into().ok()?)?;
        }
        Some(Self { dims, strides, offset: 0 })
    }

    /// A new row-major array.
    pub fn row_major(dims: PerAxis<usize>, itemsize: usize) -> Option<Self> {
        let order = (0..dims.len()).rev();
        Self::dense(dims, itemsize, order)
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.dims.iter().fold(1, |len, &dim| len.saturating_mul(dim))
    }

    /// Whether there is no element.
    pub fn is_empty(&self) -> bool {
        self.dims.contains(&0)
    }

    fn is_dense(&self, itemsize: usize, order: impl Iterator<Item = usize>) -> bool {
        let mut expected = itemsize as isize;
        self.is_empty()
            || order.filter(|&axis| self.dims[axis] != 1).all(|axis| {
                let matches = self.strides[axis] == expected;
                expected = expected.wrapping_mul(self.dims[axis] as isize);
                matches
            })
    }

    /// NumPy's `c_contiguous`.
    pub fn is_row_major(&self, itemsize: usize) -> bool {
        self.is_dense(itemsize, (0..self.dims.len()).rev())
    }

    /// NumPy's `f_contiguous`.
    pub fn is_column_major(&self, itemsize: usize) -> bool {
        self.is_dense(itemsize, 0..self.dims.len())
    }

    /// The answer to `query`.
    pub fn answers(
        &self,
        query: &LayoutQuery,
        itemsize: usize,
        sizes: &impl Evaluate,
    ) -> Option<bool> {
        Some(match query {
            LayoutQuery::RowMajor => self.is_row_major(itemsize),
            LayoutQuery::ColumnMajor => self.is_column_major(itemsize),
            LayoutQuery::Reshapes(dims) => self.reshaped(sizes.dims(dims)?, itemsize).is_some(),
        })
    }

    /// The offset of the first element that `map` picks, and the strides along its `rank` axes.
    fn walk(
        &self,
        map: &IndexMap,
        rank: usize,
        sizes: &impl Evaluate,
    ) -> Option<(isize, PerAxis<isize>)> {
        let (mut offset, mut strides): (_, PerAxis<isize>) = (self.offset, smallvec![0; rank]);
        // A product can wrap only where it is never used: in an empty view, or on an axis of one.
        for (index, &stride) in map.0.iter().zip(&self.strides) {
            let scaled = |size| Some((sizes.value(size)? as isize).wrapping_mul(stride));
            offset = offset.wrapping_add(scaled(&index.start)?);
            if let Some(axis) = index.axis {
                strides[axis] = strides[axis].wrapping_add(scaled(&index.step)?);
            }
        }
        Some((offset, strides))
    }

    /// The view of sizes `dims` that `map` picks.
    fn indexed(&self, map: &IndexMap, dims: PerAxis<usize>, sizes: &impl Evaluate) -> Option<Self> {
        let (offset, strides) = self.walk(map, dims.len(), sizes)?;
        Some(Self { offset: if dims.contains(&0) { self.offset } else { offset }, dims, strides })
    }

    /// The same elements under the sizes `dims`, if strides can express that.
    pub fn reshaped(&self, dims: PerAxis<usize>, itemsize: usize) -> Option<Self> {
        if self.is_row_major(itemsize) {
            return Some(Self { offset: self.offset, ..Self::row_major(dims, itemsize)? });
        }
        // From the innermost axis out, each new axis must divide a run of evenly spaced elements.
        let axes = self.dims.iter().zip(&self.strides);
        let mut old = axes.rev().filter(|&(&dim, _)| dim != 1);
        let (mut run, mut stride) = (1, itemsize as isize);
        let mut strides: PerAxis<isize> = smallvec![0; dims.len()];
        for (&dim, new_stride) in dims.iter().zip(&mut strides).rev() {
            while run % dim != 0 {
                let (&old_dim, &old_stride) = old.next()?;
                if run == 1 {
                    stride = old_stride;
                } else if old_stride != stride * run as isize {
                    return None;
                }
                run *= old_dim;
            }
            *new_stride = stride;
            (run, stride) = (run / dim, stride.wrapping_mul(dim as isize));
        }
        Some(Self { dims, strides, offset: self.offset })
    }

    /// The axes of a copy, from innermost to outermost.
    fn order_of_copy(&self, order: Order, itemsize: usize) -> PerAxis<usize> {
        let mut axes: PerAxis<usize> = (0..self.dims.len()).rev().collect();
        match order {
            Order::C => {}
            Order::A | Order::K if self.is_row_major(itemsize) => {}
            Order::F => axes.reverse(),
            Order::A | Order::K if self.is_column_major(itemsize) => axes.reverse(),
            Order::A => {}
            Order::K => axes.sort_by_key(|&axis| self.strides[axis].unsigned_abs()),
        }
        axes
    }
}

/// The first `rank` axes from innermost to outermost, as NumPy's iterator orders them: an axis
/// moves inwards only if every operand that steps along both agrees.
fn agreed_order<'a>(
    rank: usize,
    operands: impl Iterator<Item = &'a Layout> + Clone,
) -> PerAxis<usize> {
    let mut order: PerAxis<usize> = (0..rank).rev().collect();
    for next in 1..rank {
        let mut place = next;
        for earlier in (0..next).rev() {
            let steps = |layout: &Layout, axis: usize| {
                let moves = *layout.dims.get(axis)? != 1 && layout.strides[axis] != 0;
                moves.then(|| layout.strides[axis].unsigned_abs())
            };
            let prefers_inside =
                |layout| Some(steps(layout, order[next])? < steps(layout, order[earlier])?);
            match operands.clone().filter_map(prefers_inside).reduce(|a, b| a && b) {
                Some(true) => place = earlier,
                Some(false) => break,
                None => {}
            }
        }
        order[place..=next].rotate_right(1);
    }
    order
}

/// The layout of `node`, given those of its operands with their item sizes. `None` for an input or
/// a host call's result, whose strides are given, and for sizes that are unknown or too big.
pub fn infer<'a>(
    node: &Node,
    operand: impl Fn(NodeId) -> (&'a Layout, usize),
    sizes: &impl Evaluate,
) -> Option<Layout> {
    if node.op.is_write() || matches!(node.op, Op::Store(_)) {
        return Some(operand(node.operands[0]).0.clone());
    }
    let (dims, source) = (sizes.dims(node.dims())?, || operand(node.operands[0]).0);
    match &node.op {
        op if op.defines_sizes() => None,
        Op::View(View::Index(map)) => source().indexed(map, dims, sizes),
        Op::View(View::Reshape) => {
            let view = source().reshaped(dims.clone(), node.dtype().itemsize());
            view.or_else(|| of_new_array(node, dims, operand))
        }
        _ => of_new_array(node, dims, operand),
    }
}

/// The layout of the memory of sizes `dims` that `node` makes. Below rank 2, no operand is asked
/// for.
pub fn of_new_array<'a>(
    node: &Node,
    dims: PerAxis<usize>,
    operand: impl Fn(NodeId) -> (&'a Layout, usize),
) -> Option<Layout> {
    let (rank, itemsize) = (dims.len(), node.dtype().itemsize());
    let operands = node.operands.iter().map(|&id| operand(id).0);
    let first = || operand(node.operands[0]);
    let order = match &node.op {
        _ if rank < 2 => return Layout::row_major(dims, itemsize),
        Op::Empty(Order::F) => (0..rank).collect(),
        Op::Empty(order) | Op::Cast(order) if node.operands.len() == 1 => {
            first().0.order_of_copy(*order, first().1)
        }
        Op::Roll(_) => first().0.order_of_copy(Order::K, itemsize),
        Op::Map(_) | Op::Empty(_) | Op::Scan(..) => agreed_order(rank, operands),
        Op::Reduce(reduction, folded) if !reduction.finds_position() => {
            let order = agreed_order(rank + folded.len(), operands).into_iter();
            let kept = order.filter(|&axis| !folded.contains(axis));
            kept.map(|axis| axis - folded.iter().filter(|&gone| gone < axis).count()).collect()
        }
        Op::Gather(axes) => {
            // Each part of the table keeps its order. The indices order only single elements.
            let table = first().0;
            let kept: PerAxis<usize> = (Axes::all(table.dims.len()) - *axes).iter().collect();
            let leading = rank - kept.len();
            let mut part: PerAxis<usize> = (leading..rank).rev().collect();
            part.sort_by_key(|&axis| table.strides[kept[axis - leading]].unsigned_abs());
            let is_single = dims[leading..].iter().all(|&dim| dim == 1);
            let deciding = operands.skip(1).filter(|_| is_single);
            part.into_iter().chain(agreed_order(leading, deciding)).collect()
        }
        Op::Matmul => {
            [rank - 1, rank - 2].into_iter().chain(agreed_order(rank - 2, operands)).collect()
        }
        _ => return Layout::row_major(dims, itemsize),
    };
    Layout::dense(dims, itemsize, order)
}
