//! The walk over a graph from its last node to its first, and what placing a node asks of the rest.

use anyshape_graph::{Graph, Node, NodeId, Op, PerNode, View};
use anyshape_types::SymError;
use rustc_hash::FxHashSet;

use super::group::{Member, Order};
use super::oracle::{Answers, Oracle};
use super::pressure::MemoryPressure;
use super::reads::{element_operands, is_work, reads};
use super::recompute::recompute_costs;
use super::zeros::Zeros;
use super::{END, Fuser, Fusion, Use, products};

/// One attempt. Unless it `saves_memory`, it gives up once the memory pressure is too high.
pub(super) fn place_nodes(
    graph: &Graph,
    oracle: &mut Oracle<'_>,
    saves_memory: bool,
) -> Result<Option<Fusion>, SymError> {
    let (count, allocations) = (graph.nodes.len(), graph.allocations());
    let exposed = graph.nodes.iter().flat_map(|(id, node)| {
        let given = node.operands.iter().filter(|_| node.op.is_effect_call());
        given
            .map(|&operand| allocations[operand])
            .chain(matches!(node.op, Op::Input(_)).then_some(id))
    });
    let is_step = |(id, node): (NodeId, &Node)| match node.op {
        Op::Matmul => products::is_for_blas(graph, id, oracle),
        Op::View(View::Reshape) | Op::Call(_) => true,
        _ => false,
    };
    let is_step: PerNode<bool> = graph.nodes.iter().map(is_step).collect();
    let mut fuser = Fuser {
        graph,
        exposed: exposed.collect(),
        costs: recompute_costs(graph, &is_step),
        is_step,
        pressure: MemoryPressure::new(graph, &allocations, saves_memory),
        zeros: Zeros::new(graph, &allocations),
        zeroed: FxHashSet::default(),
        allocations,
        oracle,
        groups: Vec::new(),
        positions: FxHashSet::default(),
        uses: PerNode::filled(count, Vec::new()),
        known_uses: FxHashSet::default(),
        needed_by: PerNode::filled(count, None),
        next_write: PerNode::filled(count, END),
        next_effect: END,
        next_barrier: END,
    };
    graph.outputs.iter().for_each(|&output| fuser.need(output, END));
    let mut unfused = Vec::new();
    for (id, node) in graph.nodes.iter().rev() {
        let uses = std::mem::take(&mut fuser.uses[id]);
        if uses.is_empty() && fuser.needed_by[id].is_none() && !node.op.has_effect() {
            continue;
        }
        match node.op {
            Op::Store(_) => fuser.need(node.operands[0], id),
            _ if fuser.is_step[id] => {
                node.operands.iter().for_each(|&operand| fuser.need(operand, id));
                if node.op.is_write() {
                    fuser.next_write[fuser.allocations[id]] = id;
                }
                if node.op.has_effect() {
                    fuser.next_effect = id;
                }
                if node.op.is_effect_call() {
                    fuser.next_barrier = id;
                }
                fuser.note_stored(id, id);
                unfused.push(id);
            }
            Op::Result(_) => fuser.note_stored(id, id),
            _ if fuser.is_fusible(id) && !fuser.inline(id, &uses)? => {
                fuser.materialize(id, &uses)?
            }
            _ => {}
        }
        if !saves_memory && fuser.pressure.is_too_high() {
            return Ok(None);
        }
    }
    let Fuser { groups, zeroed, exposed, allocations, .. } = fuser;
    let scatters = graph.nodes.iter().filter(|(_, node)| matches!(node.op, Op::Scatter(_)));
    let exposed_scatters =
        scatters.map(|(id, _)| id).filter(|&id| exposed.contains(&allocations[id])).collect();
    Ok(Some(Fusion { groups, unfused, zeroed, exposed_scatters, answers: Answers::default() }))
}

impl Fuser<'_, '_> {
    /// Whether `node` is computed in a group.
    fn is_fusible(&self, node: NodeId) -> bool {
        is_work(&self.graph.nodes[node].op) && !self.is_step[node]
    }

    /// Demands that `value` be in memory before `position`.
    pub(super) fn need(&mut self, mut value: NodeId, position: NodeId) {
        while let Op::View(View::Index(_)) = self.graph.nodes[value].op {
            value = self.graph.nodes[value].operands[0];
        }
        self.needed_by[value] =
            Some(self.needed_by[value].map_or(position, |other| other.min(position)));
        self.pressure.note_read(value, position);
    }

    /// Notes that the step at `position` puts `value` in memory.
    pub(super) fn note_stored(&mut self, value: NodeId, position: NodeId) {
        self.pressure.add(self.graph, (value, self.allocations[value]), position, self.oracle);
    }

    pub(super) fn join(&mut self, group: usize, member: Member) -> Result<(), SymError> {
        for read in reads(self.graph, &member) {
            let (value, at) = read?;
            let wanted = Use { group, at };
            self.pressure.note_read(value, self.groups[group].position);
            if !self.is_fusible(value) || self.groups[group].is_closed() {
                self.need(value, self.groups[group].position);
            } else if self.known_uses.insert((value, wanted.clone())) {
                self.uses[value].push(wanted);
            }
        }
        for &table in self.graph.nodes[member.node].tables() {
            self.need(table, self.groups[group].position);
        }
        self.groups[group].members.push(member);
        Ok(())
    }

    /// Whether `node` can be deferred until `group` runs. What it reads must still be intact, and
    /// must not add to too many temporaries.
    pub(super) fn can_wait_for(&self, node: NodeId, group: usize) -> bool {
        self.can_wait_until(node, self.groups[group].position)
    }

    pub(super) fn can_wait_until(&self, node: NodeId, position: NodeId) -> bool {
        let next_write = |&value: &NodeId| self.next_write[self.allocations[value]];
        // Any tile may read any part of a table, so the group itself may not write to it.
        let is_intact = |table| position < next_write(table);
        let expands = self.costs[node].expands;
        element_operands(self.graph, node).iter().map(next_write).all(|write| position <= write)
            && self.pressure.can_wait((self.graph, &self.allocations), (node, expands), position)
            && self.graph.nodes[node].tables().iter().all(is_intact)
            && position < self.next_barrier
            && (position < self.next_effect || !self.graph.nodes[node].op.may_raise())
    }

    /// `node` as a member for each of `uses`, if their groups can make room for it. Only an
    /// elementwise node may be in several groups.
    pub(super) fn members_for(
        &mut self,
        node: NodeId,
        uses: &[Use],
        is_written: bool,
    ) -> Result<Option<Vec<Member>>, SymError> {
        let (nodes, first) = (&self.graph.nodes, &uses[0]);
        let group = &mut self.groups[first.group];
        let member = |wanted: &Use, operands_at| Member {
            node,
            at: wanted.at.clone(),
            operands_at,
            is_written,
        };
        Ok(match nodes[node].op {
            _ if Order::of(self.graph, node) == Order::OfMemory => None,
            Op::Reduce(_, folded) => {
                let dims = nodes[nodes[node].operands[0]].dims();
                let operand_at = group.nest_reduction(&first.at, (dims, folded), self.oracle);
                operand_at.map(|at| vec![member(first, at)])
            }
            Op::Scan(_, axis) => group
                .nest_sequence(&first.at, (nodes[node].dims(), axis), self.oracle)
                .then(|| vec![member(first, first.at.clone())]),
            Op::Matmul => {
                let maps: Vec<_> = uses.iter().map(|wanted| &wanted.at).collect();
                group.nest_product((self.graph, node), &maps, self.oracle)?.map(|depth| {
                    let at = |wanted: &Use| wanted.at.0.iter().chain([&depth]).cloned().collect();
                    uses.iter().map(|wanted| member(wanted, at(wanted))).collect()
                })
            }
            _ => Some(uses.iter().map(|wanted| member(wanted, wanted.at.clone())).collect()),
        })
    }
}
