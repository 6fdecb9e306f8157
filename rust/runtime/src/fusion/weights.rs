//! What fusion wants to know of a node's ancestry, worked out in one pass from the inputs.

use anyshape_graph::{Axes, Graph, IndexMap, Node, Op, PerNode, View};
use anyshape_types::SymInt;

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
    pub fn is_cheaper_to_repeat(self, uses: usize) -> bool {
        let budget = if self.expands { 128 } else { 8 };
        uses <= 8 && self.cost.saturating_mul(uses as u32 - 1) <= budget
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
            Op::Map(ufunc) => of_operands(ufunc.cost()),
            Op::Cast(_) | Op::Iota => of_operands(1),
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
