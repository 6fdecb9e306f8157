//! Which matrix products fuse, and how they take their place in a group.
//!
//! A product is a reduction of two factors, over its *depth*. It fuses if one of its three matrices
//! stays in cache, or if it is thin. Its time then goes to moving memory or to starting calls, and
//! both are saved. Any other is a step of its own, by NumPy's BLAS. So is a long product with a
//! vector that is nearly all of its graph, since BLAS does that as fast as memory allows.

use anyshape_graph::{Axes, AxisIndex, Dims, Graph, IndexMap, NodeId};
use anyshape_types::{DType, SymError, SymInt};

use super::group::{Group, MOST_AXES, RESIDENT_COLUMN};
use super::oracle::Oracle;
use super::reads::{is_work, source};
use super::recompute::moving_axes;

/// The most elements of a factor that every tile reads whole.
pub const SMALL_FACTOR: usize = 1 << 18;
/// The most elements of a result that every tile adds to.
const SMALL_RESULT: usize = 1 << 12;
/// Work on no more elements than this goes mostly to starting it.
const LITTLE_WORK: usize = 1 << 12;
/// A product with a side of up to this many elements is thin.
const THIN: usize = 4;
/// A tile spans a side of up to this many elements whole.
const TINY: usize = 16;

/// A matrix in memory whose rows are longer than this is read along them, a few at a time.
const WIDE: usize = 128;

/// The rows, the columns and the depth of `product`.
fn sides(graph: &Graph, product: NodeId) -> [&SymInt; 3] {
    let node = &graph.nodes[product];
    let ([.., rows, columns], [.., depth]) = (node.dims(), graph.nodes[node.operands[0]].dims())
    else {
        unreachable!("a product is of matrices");
    };
    [rows, columns, depth]
}

/// Whether `product` is left to BLAS.
pub fn is_for_blas(graph: &Graph, product: NodeId, oracle: &mut Oracle<'_>) -> bool {
    !fuses(graph, product, oracle)
        || needs_packing(graph, product, oracle)
        || is_long_with_vector(graph, product, oracle) && is_alone(graph, product, oracle)
}

fn is_long_with_vector(graph: &Graph, product: NodeId, oracle: &mut Oracle<'_>) -> bool {
    let [rows, columns, depth] = sides(graph, product);
    graph.nodes[product].dims().len() == 2
        && [rows, columns].contains(&&SymInt::ONE)
        && !oracle.is_within([depth.clone()].into_iter().collect(), TINY)
        && !oracle.is_within(domain(graph, product), LITTLE_WORK)
}

/// Whether all the other work of the graph is on small arrays. If not, the threads of BLAS would go on
/// spinning, and take the cores that ours need.
fn is_alone(graph: &Graph, product: NodeId, oracle: &mut Oracle<'_>) -> bool {
    let mut others = graph.nodes.iter().filter(|&(id, node)| id != product && is_work(&node.op));
    others.all(|(id, node)| {
        let mut arrays = node.operands.iter().chain([&id]);
        arrays.all(|&array| oracle.is_within(graph.nodes[array].dims().into(), LITTLE_WORK))
    })
}

/// Whether `product` is rich in arithmetic, and its longest side runs along the rows of a wide factor.
/// BLAS repacks such a factor.
fn needs_packing(graph: &Graph, product: NodeId, oracle: &mut Oracle<'_>) -> bool {
    let (sides, domain) = (sides(graph, product), domain(graph, product));
    let at = IndexMap::identity(domain.len());
    let wide = wide_factors((graph, product), (&at, &domain), oracle).unwrap_or_default();
    wide.iter().any(|&(_, along)| sides.iter().all(|side| !oracle.is_shorter(&domain[along], side)))
        && sides.iter().all(|&side| !oracle.is_within([side.clone()].into_iter().collect(), TINY))
}

/// For each factor of the product at `at` that is a large, wide matrix in memory: the axis that counts
/// its rows, and the one along them.
fn wide_factors(
    (graph, product): (&Graph, NodeId),
    (at, extents): (&IndexMap, &[SymInt]),
    oracle: &mut Oracle<'_>,
) -> Result<Vec<(usize, usize)>, SymError> {
    let mut wide = Vec::new();
    for (position, &factor) in graph.nodes[product].operands.iter().enumerate() {
        let (array, in_array) = source(graph, factor, &factor_at(at, position))?;
        let mut axes = in_array.0.iter().rev().filter_map(|index| index.axis);
        let dims = |axes: &[usize]| axes.iter().map(|&axis| extents[axis].clone()).collect();
        if let Some((along, down)) = axes.next().zip(axes.next())
            && !is_work(&graph.nodes[array].op)
            && !oracle.is_within(dims(&[down, along]), SMALL_FACTOR)
            && !oracle.is_within(dims(&[along]), WIDE)
        {
            wide.push((down, along));
        }
    }
    Ok(wide)
}

fn fuses(graph: &Graph, product: NodeId, oracle: &mut Oracle<'_>) -> bool {
    let [rows, columns, depth] = sides(graph, product);
    let mut within = |sides: &[&SymInt], limit| {
        oracle.is_within(sides.iter().copied().cloned().collect(), limit)
    };
    matches!(graph.nodes[product].dtype(), DType::Float32 | DType::Float64)
        && graph.nodes[product].dims().len() < MOST_AXES
        && ([rows, columns, depth].contains(&&SymInt::ONE)
            || within(&[depth, columns], SMALL_FACTOR)
            || within(&[rows, depth], SMALL_FACTOR)
            || within(&[rows, columns], SMALL_RESULT)
            || [rows, columns, depth].iter().any(|side| within(&[side], THIN)))
}

/// Whether `product` may be computed for each of its uses. Each then gets the same bits, since so
/// few terms are always added in order.
pub fn is_repeatable(graph: &Graph, product: NodeId, oracle: &mut Oracle<'_>) -> bool {
    const { assert!(THIN < anyshape_kernels::SHORTEST_DOT) };
    oracle.is_within([sides(graph, product)[2].clone()].into_iter().collect(), THIN)
}

/// The sizes of `product`, and then its depth.
pub fn domain(graph: &Graph, product: NodeId) -> Dims {
    graph.nodes[product].dims().iter().chain([sides(graph, product)[2]]).cloned().collect()
}

/// The indices of one factor, given those of the product and then of its depth.
pub fn factor_at(at: &IndexMap, position: usize) -> IndexMap {
    let [stack @ .., row, column, depth] = &at.0[..] else {
        unreachable!("a product is of matrices")
    };
    stack.iter().chain([[row, depth], [depth, column]][position]).cloned().collect()
}

impl Group {
    /// Makes the group's own axes those of `product`, whose result is only written.
    pub fn stream_product(
        &mut self,
        graph: &Graph,
        product: NodeId,
        oracle: &mut Oracle<'_>,
    ) -> Result<(), SymError> {
        let rank = self.extents.len();
        let at = IndexMap::identity(rank);
        (self.blocks, self.streamed) = (Vec::new(), Axes::one(rank - 1));
        self.matrices.push((0..rank - 1).collect());
        self.note_factors(graph, product, &at)?;
        let cut = self.rows_of_wide((graph, product), &at, oracle)?;
        self.hold_short_sides(&at, cut, oracle);
        Ok(())
    }

    /// Makes room for `product` at each of `uses`. Returns the index along its depth.
    pub fn nest_product(
        &mut self,
        (graph, product): (&Graph, NodeId),
        uses: &[&IndexMap],
        oracle: &mut Oracle<'_>,
    ) -> Result<Option<AxisIndex>, SymError> {
        let ([rows, columns, depth], before) = (sides(graph, product), self.extents.len());
        let matrices = self.matrices.len();
        let taken = uses.iter().fold(Axes::NONE, |all, at| all | moving_axes(at));
        let mut within = |limit| oracle.is_within([depth.clone()].into_iter().collect(), limit);
        // Vectors run across the results of a product of matrices. An axis that is also another's
        // depth would leave no order of the loops that suits both.
        let may_share = [rows, columns].contains(&&SymInt::ONE) || within(TINY);
        let is_spare = |&axis: &usize| !taken.contains(axis) && self.extents[axis] == *depth;
        let axis = (0..before).find(is_spare).filter(|_| may_share).unwrap_or(before);
        if axis == before {
            if before >= MOST_AXES || !within(RESIDENT_COLUMN) {
                return Ok(None);
            }
            self.extents.push(depth.clone());
        }
        let with_depth =
            |at: &&IndexMap| at.0.iter().cloned().chain([AxisIndex::along(axis)]).collect();
        let maps: Vec<IndexMap> = uses.iter().map(with_depth).collect();
        maps.iter().try_for_each(|at| self.note_factors(graph, product, at))?;
        let cut = self.rows_of_wide((graph, product), &maps[0], oracle)?;
        if maps.iter().all(|at| self.repeats(at).is_empty())
            && !(cut - self.resident).contains(axis)
            && self.hold(Axes::one(axis), oracle)
        {
            maps.iter().for_each(|at| self.hold_short_sides(at, cut, oracle));
            return Ok(Some(AxisIndex::along(axis)));
        }
        self.extents.truncate(before);
        self.matrices.truncate(matrices);
        Ok(None)
    }

    /// The axes that count the many rows of a wide factor. A tile that spanned one would take only a
    /// sliver of each row, which the processor cannot fetch ahead.
    fn rows_of_wide(
        &self,
        product: (&Graph, NodeId),
        at: &IndexMap,
        oracle: &mut Oracle<'_>,
    ) -> Result<Axes, SymError> {
        let wide = wide_factors(product, (at, &self.extents), oracle)?;
        let rows = wide
            .into_iter()
            .filter(|&(_, along)| !self.resident.contains(along))
            .map(|(down, _)| down);
        Ok(rows.filter(|&down| !oracle.is_within(self.dims(Axes::one(down)), TINY)).collect())
    }

    fn note_factors(
        &mut self,
        graph: &Graph,
        product: NodeId,
        at: &IndexMap,
    ) -> Result<(), SymError> {
        for (position, &factor) in graph.nodes[product].operands.iter().enumerate() {
            let (_, in_source) = source(graph, factor, &factor_at(at, position))?;
            self.matrices.push(in_source.0.iter().filter_map(|index| index.axis).collect());
        }
        Ok(())
    }

    /// Makes the short sides of the product at `at` resident, so that what computes a factor can be
    /// done once, in the same tile. The longest side is left for tiles to split, as are those in `cut`.
    fn hold_short_sides(&mut self, at: &IndexMap, cut: Axes, oracle: &mut Oracle<'_>) {
        let sides = at.0[at.0.len() - 3..].iter().filter_map(|index| index.axis);
        let mut longer = Vec::new();
        for axis in sides {
            if oracle.is_within(self.dims(Axes::one(axis)), TINY) {
                self.keep_resident(Axes::one(axis), oracle);
            } else if !self.resident.contains(axis) {
                longer.push(axis);
            }
        }
        let longest = longer.iter().copied().reduce(|a, b| {
            if oracle.is_shorter(&self.extents[a], &self.extents[b]) { b } else { a }
        });
        for axis in longer.into_iter().filter(|&axis| Some(axis) != longest && !cut.contains(axis))
        {
            if oracle.is_within(self.dims(Axes::one(axis)), RESIDENT_COLUMN) {
                self.keep_resident(Axes::one(axis), oracle);
            }
        }
    }
}
