//! Choosing the group that stores a node: its first user, a neighbour, or a new one.

use anyshape_graph::{Axes, AxisIndex, Dims, IndexMap, NodeId, Op, View};
use anyshape_types::SymError;

use super::group::{Group, Member, Order};
use super::oracle::Oracle;
use super::reads::written_dims;
use super::{END, Fuser, Use, products};

/// How many of the nearest groups a node looks among for one of its own shape.
const NEIGHBOURS: usize = 4;
/// The most parts of one array that a group writes.
const PARTS: usize = 16;

impl Fuser<'_, '_> {
    /// Has some group write `node` to memory.
    pub(super) fn materialize(&mut self, node: NodeId, uses: &[Use]) -> Result<(), SymError> {
        if self.zeros.stays_untouched(self.graph, node, self.oracle) {
            self.zeroed.insert(self.allocations[node]);
            return Ok(());
        }
        let deadline =
            self.needed_by[node].unwrap_or(END).min(self.next_write[self.allocations[node]]);
        let (group, member) = match self.in_first_user(node, uses, deadline)? {
            Some(placed) => placed,
            None => {
                let users = uses.iter().map(|wanted| self.groups[wanted.group].position);
                self.before(node, deadline, users.min().unwrap_or(END))?
            }
        };
        let position = self.groups[group].position;
        if written_dims(self.graph, node).is_some() {
            self.need(self.graph.nodes[node].operands[0], position);
        }
        self.join(group, member)?;
        self.note_stored(node, position);
        let allocation = self.allocations[node];
        self.next_write[allocation] = position;
        if self.exposed.contains(&allocation) {
            self.next_effect = self.next_effect.min(position);
        }
        Ok(())
    }

    /// Places `node` in the first group that uses it, if that group meets each element once.
    fn in_first_user(
        &mut self,
        node: NodeId,
        uses: &[Use],
        deadline: NodeId,
    ) -> Result<Option<(usize, Member)>, SymError> {
        let first = uses.iter().min_by_key(|wanted| self.groups[wanted.group].position);
        let Some(first) = first else { return Ok(None) };
        let group = &self.groups[first.group];
        let feasible = written_dims(self.graph, node).is_none()
            && group.position < deadline
            && uses.iter().filter(|wanted| wanted.group == first.group).count() == 1
            && group.visits_once(self.graph.nodes[node].dims(), &first.at)
            && self.can_wait_for(node, first.group);
        let members = feasible.then(|| self.members_for(node, std::slice::from_ref(first), true));
        Ok(members
            .transpose()?
            .flatten()
            .and_then(|mut members| Some((first.group, members.pop()?))))
    }

    /// Whether `group` writes the next version of `node`'s array, and only other parts of it, as
    /// `np.stack` does.
    fn writes_beside(&self, group: &Group, node: NodeId) -> bool {
        let part = |node: NodeId| match &self.graph.nodes[node].op {
            Op::Update(path) => match &path[..] {
                [(View::Index(map), _)] => Some(map),
                _ => None,
            },
            _ => None,
        };
        let allocation = self.allocations[node];
        let Some(own) = part(node).filter(|_| self.next_write[allocation] == group.position) else {
            return false;
        };
        let mut writes =
            group.members.iter().filter(|member| self.allocations[member.node] == allocation);
        writes.by_ref().take(PARTS - 1).all(|member| {
            part(member.node).is_some_and(|other| own.is_apart_from(other, group.domain()))
        }) && writes.next().is_none()
    }

    /// For a node that reads a small part of an array, as `u[7]` does, the position just after the
    /// next group that reads that array. That group can then be the one to compute it.
    fn behind_next_reader(&self, node: NodeId, deadline: NodeId) -> Option<NodeId> {
        let nodes = &self.graph.nodes;
        let is_plain = matches!(nodes[node].op, Op::Map(_) | Op::Cast(_) | Op::Reduce(..));
        let view = &nodes
            [*nodes[node].operands.first().filter(|_| is_plain && self.pressure.saves_memory)?];
        let Op::View(View::Index(_)) = view.op else { return None };
        let readers = self.uses[view.operands[0]].iter();
        let reader = readers.map(|wanted| self.groups[wanted.group].position).min()?;
        let position = NodeId::new(reader.index() + 1);
        let is_free = position < deadline
            && position.index() < nodes.len()
            && !self.positions.contains(&position)
            && !self.is_step[position];
        (is_free && self.can_wait_until(node, position)).then_some(position)
    }

    /// Places `node` in a group that runs by `deadline` and before its first user: a neighbour of
    /// its shape, or a new one.
    fn before(
        &mut self,
        node: NodeId,
        deadline: NodeId,
        user: NodeId,
    ) -> Result<(usize, Member), SymError> {
        let (graph, nodes) = (self.graph, &self.graph.nodes);
        let is_product = nodes[node].op == Op::Matmul;
        let (domain, folded): (Dims, _) = match nodes[node].op {
            Op::Reduce(_, folded) => (nodes[nodes[node].operands[0]].dims().into(), Some(folded)),
            Op::Matmul => {
                (products::domain(graph, node), Some(Axes::one(nodes[node].dims().len())))
            }
            _ => (written_dims(graph, node).unwrap_or(nodes[node].dims()).into(), None),
        };
        let along = match nodes[node].op {
            Op::Scan(_, axis) => Some(axis),
            Op::Scatter(_) => Some(0),
            _ => None,
        };
        let (operands_at, order) = (IndexMap::identity(domain.len()), Order::of(graph, node));
        let kept = Axes::all(domain.len()) - folded.unwrap_or_default();
        let at = kept.iter().map(AxisIndex::along).collect();
        let goes_in_order = |group: &mut Group, oracle: &mut Oracle<'_>| {
            along.is_none_or(|axis| group.nest_sequence(&at, (&domain, axis), oracle))
        };

        let nearest = if is_product { 0 } else { NEIGHBOURS };
        let neighbour = (0..self.groups.len()).rev().take(nearest).find(|&index| {
            let group = &self.groups[index];
            group.position < user
                && group.holds_domain()
                // Work that can be shared among threads stays so.
                && group.is_sequential == along.is_some()
                && (group.position < deadline
                    || group.position == deadline && self.writes_beside(group, node))
                && *group.domain() == domain[..]
                && self.can_wait_for(node, index)
                && folded.is_none_or(|axes| {
                    self.groups[index].stream_reduction(axes, order, self.oracle)
                })
                && goes_in_order(&mut self.groups[index], self.oracle)
        });
        if let Some(group) = neighbour {
            return Ok((group, Member { node, at, operands_at, is_written: true }));
        }
        let position = self.behind_next_reader(node, deadline.min(user)).unwrap_or(node);
        self.positions.insert(position);
        let mut group = Group::new(position, domain.clone());
        group.streamed = folded.unwrap_or_default();
        group.order = folded.map(|_| order);
        goes_in_order(&mut group, self.oracle);
        if is_product {
            group.stream_product(graph, node, self.oracle)?;
        }
        self.groups.push(group);
        Ok((self.groups.len() - 1, Member { node, at, operands_at, is_written: true }))
    }
}
