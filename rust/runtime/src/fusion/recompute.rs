//! What it costs to compute a value again at each use, instead of storing it once.
//!
//! `x + 1` is cheap enough to repeat in every group that uses it, and `np.exp(x)` is not. An outer
//! product such as `a[:, None] * b` is far larger than its inputs, so repeating it saves memory
//! too.

use anyshape_graph::{Axes, Graph, IndexMap, Node, Op, PerNode, View};
use anyshape_types::{DType, SymInt};

/// The work of looking one element up, in additions.
pub const GATHER_COST: u32 = 8;

/// That of one sum of a correlation, at a usual number of taps.
pub const CORRELATE_COST: u32 = 16;

/// The cost of computing a value from the nearest arrays that are in memory anyway.
#[derive(Clone, Copy, Default)]
pub struct RecomputeCost {
    /// The work for one element, in additions.
    pub cost: u32,
    /// Whether all of those arrays are broadcast, so that the value is larger than they are.
    pub expands: bool,
    /// Whether it is a reduction, or an elementwise function of one.
    pub follows_reduction: bool,
}

impl RecomputeCost {
    /// A value that is repeated along some axis is computed outside that loop, or is stored.
    const BROADCAST: Self = Self { cost: 0, expands: true, follows_reduction: false };

    /// Whether computing the value at each of its `uses` beats storing and loading it.
    /// `is_huge` says whether it would be too big for the caches.
    pub fn is_cheaper_to_repeat(self, uses: usize, is_huge: impl FnOnce() -> bool) -> bool {
        match self.cost.saturating_mul(uses.saturating_sub(1) as u32) {
            _ if uses > 8 => false,
            ..=8 => true,
            9..=24 => self.expands,
            25..=128 => self.expands && is_huge(),
            _ => false,
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            cost: self.cost.saturating_add(other.cost),
            expands: self.expands && other.expands,
            follows_reduction: self.follows_reduction || other.follows_reduction,
        }
    }
}

/// The axes along which `map` moves.
pub fn moving_axes(map: &IndexMap) -> Axes {
    map.0.iter().filter_map(|index| index.axis).collect()
}

/// The work for one element of `node`, in additions.
fn cost(node: &Node) -> u32 {
    let Op::Map(ufunc) = node.op else { return 1 };
    // These dtypes have few kernels, and NumPy's loops for them are often scalar.
    let is_slow = matches!(node.dtype(), DType::Float16 | DType::Complex64 | DType::Complex128);
    ufunc.cost() * if is_slow { 4 } else { 1 }
}

pub fn recompute_costs(graph: &Graph, is_step: &PerNode<bool>) -> PerNode<RecomputeCost> {
    let mut costs: PerNode<RecomputeCost> = PerNode::default();
    for (id, node) in graph.nodes.iter() {
        let of_operands = |cost| {
            let operands = node.data_operands().iter().map(|&id| {
                let stretched = graph.nodes[id].dims().len() < node.dims().len();
                if stretched { RecomputeCost::BROADCAST } else { costs[id] }
            });
            operands.fold(RecomputeCost { cost, ..RecomputeCost::BROADCAST }, RecomputeCost::and)
        };
        costs.push(match &node.op {
            Op::Map(_) | Op::Cast(_) => of_operands(cost(node)),
            Op::Gather(_) => RecomputeCost { expands: false, ..of_operands(GATHER_COST) },
            Op::Roll(_) => RecomputeCost { cost: 2, ..RecomputeCost::default() },
            Op::Iota => RecomputeCost { cost: 1, ..RecomputeCost::default() },
            Op::Update(path) if path.is_empty() => of_operands(0),
            Op::View(View::Index(map)) if broadcasts(node, map) => RecomputeCost::BROADCAST,
            Op::View(View::Index(_)) => costs[node.operands[0]],
            Op::Correlate(_) => RecomputeCost { cost: CORRELATE_COST, ..RecomputeCost::default() },
            Op::Reduce(..) | Op::Matmul if !is_step[id] => {
                RecomputeCost { follows_reduction: true, ..RecomputeCost::default() }
            }
            _ => RecomputeCost::default(),
        });
    }
    costs
}

fn broadcasts(view: &Node, map: &IndexMap) -> bool {
    let still = Axes::all(view.dims().len()) - moving_axes(map);
    still.iter().any(|axis| view.dims()[axis] != SymInt::ONE)
}
