//! What fusion wants to know of a node's ancestry, worked out in one pass from the inputs.

use anyshape_graph::{Axes, Graph, IndexMap, Node, Op, PerNode, View};
use anyshape_types::{DType, SymInt};

/// The work of looking one element up, in additions.
pub const GATHER_COST: u32 = 8;

/// How a value comes about, back to the nearest arrays that exist in memory anyway.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    /// The work for one element, in additions.
    pub cost: u32,
    /// Whether all of those arrays are broadcast, so that the value outgrows what it is made of.
    pub expands: bool,
    /// Whether it is a reduction, or an elementwise function of one.
    pub follows_reduction: bool,
}

impl Weight {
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

pub fn weigh(graph: &Graph) -> PerNode<Weight> {
    let mut weights: PerNode<Weight> = PerNode::default();
    for (_, node) in graph.nodes.iter() {
        let of_operands = |cost| {
            let operands = node.data_operands().iter().map(|&id| {
                let stretched = graph.nodes[id].dims().len() < node.dims().len();
                if stretched { Weight::BROADCAST } else { weights[id] }
            });
            operands.fold(Weight { cost, ..Weight::BROADCAST }, Weight::and)
        };
        weights.push(match &node.op {
            Op::Map(_) | Op::Cast(_) => of_operands(cost(node)),
            Op::Gather(_) => Weight { expands: false, ..of_operands(GATHER_COST) },
            Op::Roll(_) => Weight { cost: 2, ..Weight::default() },
            Op::Iota => Weight { cost: 1, ..Weight::default() },
            Op::Update(path) if path.is_empty() => of_operands(0),
            Op::View(View::Index(map)) if broadcasts(node, map) => Weight::BROADCAST,
            Op::View(View::Index(_)) => weights[node.operands[0]],
            Op::Reduce(..) => Weight { follows_reduction: true, ..Weight::default() },
            _ => Weight::default(),
        });
    }
    weights
}

fn broadcasts(view: &Node, map: &IndexMap) -> bool {
    let still = Axes::all(view.dims().len()) - moving_axes(map);
    still.iter().any(|axis| view.dims()[axis] != SymInt::ONE)
}
