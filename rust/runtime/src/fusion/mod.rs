//! Fusion: deciding which values exist in memory, and in which loop nest each node is computed.
//!
//! Nodes are placed from last to first, so all of a node's uses are known when it is placed. It is
//! computed inside its users if that repeats little work. Otherwise it is written to memory: by its
//! first user, by a neighbouring group of the same shape, or by a group of its own. Index views are
//! never placed: they change the indices at which their source is wanted.
//!
//! Invariant: a node only ever moves later, and never past a write to memory that it reads. All the
//! versions of an array can therefore share one buffer. A gather, which may raise, is computed in
//! full, and moves past nothing that the caller could notice. Nothing moves past an effect, so a
//! warning comes before a later `print`, and a clock times the work before it.
//!
//! For a softmax over short rows, all of these become one group, and only `%7` is stored:
//!
//! ```text
//! %1 = reduce.maximum %x over (1)    complete within a tile, so its users can run in the same tile
//! %2 = %1[i0]                        a view: no work, only the indices at which %1 is read
//! %3 = subtract %x, %2
//! %4 = exp %3
//! %5 = reduce.add %4 over (1)
//! %6 = %5[i0]
//! %7 = divide %4, %6
//! ```

mod group;
mod oracle;
mod pressure;
mod products;
mod recompute;
mod zeros;

use anyshape_graph::layout::Evaluate;
use anyshape_graph::{Axes, AxisIndex, Dims, Graph, IndexMap, Node, NodeId, Op, PerNode, View};
use anyshape_types::{SymError, SymInt};
use group::Order;
pub use group::{Group, Member};
pub use oracle::Answers;
use oracle::Oracle;
use pressure::MemoryPressure;
pub use recompute::{CORRELATE_COST, GATHER_COST, moving_axes};
use recompute::{RecomputeCost, recompute_costs};
use rustc_hash::FxHashSet;
use zeros::Zeros;

/// How many of the nearest groups a node looks among for one of its own shape.
const NEIGHBOURS: usize = 4;
/// The most parts of one array that a group writes.
const PARTS: usize = 16;
/// The most uses for each of which a thin product is computed again.
const PRODUCT_USES: usize = 4;
/// The most elements of a value that is taken to stay in cache.
const CACHED: usize = 1 << 18;
/// A position after every node.
const END: NodeId = NodeId::new(u32::MAX as usize);

/// The outcome of fusion.
pub struct Fusion {
    /// Each has a position of its own.
    pub groups: Vec<Group>,
    /// The nodes that are steps by themselves, from last to first: large products, reshapes and calls.
    pub unfused: Vec<NodeId>,
    /// The buffers that must hold zeros when they are allocated.
    pub zeroed: FxHashSet<NodeId>,
    /// The scatters to memory that the caller can see.
    pub exposed_scatters: FxHashSet<NodeId>,
    pub answers: Answers,
}

/// A group reads a value at these indices.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Use {
    group: usize,
    at: IndexMap,
}

struct Fuser<'a, 'b> {
    graph: &'a Graph,
    /// Whether each node is a step by itself.
    is_step: PerNode<bool>,
    costs: PerNode<RecomputeCost>,
    allocations: PerNode<NodeId>,
    oracle: &'a mut Oracle<'b>,
    pressure: MemoryPressure,
    zeros: Zeros,
    zeroed: FxHashSet<NodeId>,
    groups: Vec<Group>,
    /// The positions that groups have.
    positions: FxHashSet<NodeId>,
    uses: PerNode<Vec<Use>>,
    known_uses: FxHashSet<(NodeId, Use)>,
    /// The position before which each value must be in memory, if it must.
    needed_by: PerNode<Option<NodeId>>,
    /// For each allocation, the position of the first write to it that has been placed.
    next_write: PerNode<NodeId>,
    /// The position of the first host call, or write to the caller's memory, that has been placed.
    next_effect: NodeId,
    /// The position of the first effect that has been placed.
    next_barrier: NodeId,
    /// The allocations that the caller can see: inputs, and what effects have been given.
    exposed: FxHashSet<NodeId>,
}

/// The value that `node` at `at` is an element of, and where: index views are looked through.
fn source(graph: &Graph, mut node: NodeId, at: &IndexMap) -> Result<(NodeId, IndexMap), SymError> {
    let is_stretched = graph.nodes[node].dims().is_empty();
    let mut at = if is_stretched { IndexMap::default() } else { at.clone() };
    while let Op::View(View::Index(map)) = &graph.nodes[node].op {
        (node, at) = (graph.nodes[node].operands[0], map.through(&at)?);
    }
    Ok((node, at))
}

/// The operands that a member reads element by element. The base of a write is not among them,
/// nor is a table.
fn element_operands(graph: &Graph, node: NodeId) -> &[NodeId] {
    let node = &graph.nodes[node];
    &node.operands[usize::from(node.op.is_write()) + node.tables().len()..]
}

/// What `member` reads element by element: each value, and where.
pub fn reads<'a>(
    graph: &'a Graph,
    member: &'a Member,
) -> impl Iterator<Item = Result<(NodeId, IndexMap), SymError>> + 'a {
    element_operands(graph, member.node).iter().enumerate().map(|(position, &operand)| match graph
        .nodes[member.node]
        .op
    {
        Op::Matmul => source(graph, operand, &products::factor_at(&member.operands_at, position)),
        _ => source(graph, operand, &member.operands_at),
    })
}

/// The sizes of what `node` writes, if it is a write of only a part of its base.
fn written_dims(graph: &Graph, node: NodeId) -> Option<&[SymInt]> {
    match &graph.nodes[node].op {
        Op::Update(path) => path.last().map(|(_, dims)| &dims[..]),
        Op::Scatter(_) => Some(graph.nodes[graph.nodes[node].operands[2]].dims()),
        _ => None,
    }
}

/// Whether `op` computes elements, and is no host call.
fn is_work(op: &Op) -> bool {
    use Op::{Call, Constant, Empty, Input, Number, Result, Store, View};
    !matches!(
        op,
        Input(_) | Constant(_) | Number(_) | Empty(_) | View(_) | Store(_) | Result(_) | Call(_)
    )
}

/// Fuses `graph` as suits a call with these `sizes`.
pub fn fuse(graph: &Graph, sizes: &impl Evaluate) -> Result<Fusion, SymError> {
    let mut oracle = Oracle { sizes: &|size| sizes.value(size), answers: Answers::default() };
    let mut fusion = place_nodes(graph, &mut oracle, false)?;
    if fusion.is_none() {
        fusion = place_nodes(graph, &mut oracle, true)?;
    }
    Ok(Fusion {
        answers: oracle.answers,
        ..fusion.expect("an attempt that saves memory never gives up")
    })
}

/// One attempt. Unless it `saves_memory`, it gives up once the memory pressure is too high.
fn place_nodes(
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
    fn need(&mut self, mut value: NodeId, position: NodeId) {
        while let Op::View(View::Index(_)) = self.graph.nodes[value].op {
            value = self.graph.nodes[value].operands[0];
        }
        self.needed_by[value] =
            Some(self.needed_by[value].map_or(position, |other| other.min(position)));
        self.pressure.note_read(value, position);
    }

    /// Notes that the step at `position` puts `value` in memory.
    fn note_stored(&mut self, value: NodeId, position: NodeId) {
        self.pressure.add(self.graph, (value, self.allocations[value]), position, self.oracle);
    }

    fn join(&mut self, group: usize, member: Member) -> Result<(), SymError> {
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
    fn can_wait_for(&self, node: NodeId, group: usize) -> bool {
        self.can_wait_until(node, self.groups[group].position)
    }

    fn can_wait_until(&self, node: NodeId, position: NodeId) -> bool {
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
    fn members_for(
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

    /// Computes `node` inside each of its users, if it need not exist and that repeats little work.
    fn inline(&mut self, node: NodeId, uses: &[Use]) -> Result<bool, SymError> {
        let estimate = self.costs[node];
        let op = &self.graph.nodes[node].op;
        let is_elementwise = !matches!(op, Op::Reduce(..) | Op::Scan(..) | Op::Matmul);
        let dims = self.graph.nodes[node].dims();
        let is_in_full = |wanted: &Use| self.groups[wanted.group].visits_once(dims, &wanted.at);
        let may_vanish = self.needed_by[node].is_none()
            && written_dims(self.graph, node).is_none()
            && (!op.may_raise() || uses.iter().any(is_in_full));
        let mut may_repeat = || match op {
            Op::Matmul => {
                uses.len() <= PRODUCT_USES
                    && uses.iter().all(|wanted| wanted.group == uses[0].group)
                    && products::is_repeatable(self.graph, node, self.oracle)
            }
            _ => {
                let is_huge = || !self.oracle.is_within(dims.into(), CACHED);
                is_elementwise && estimate.is_cheaper_to_repeat(uses.len(), is_huge)
            }
        };
        let feasible = may_vanish
            && (uses.len() == 1 || may_repeat())
            && uses.iter().all(|wanted| self.can_wait_for(node, wanted.group));
        let mut computed_once = |wanted: &Use| {
            let group = &mut self.groups[wanted.group];
            let repeats = group.repeats(&wanted.at);
            repeats.is_empty()
                // The same in every tile, so it is computed before the first.
                || (moving_axes(&wanted.at) - group.resident).is_empty() && !estimate.follows_reduction
                // The reduction that it follows will need those axes resident.
                || estimate.follows_reduction && group.keep_resident(repeats, self.oracle)
                || estimate.cost <= 1 && !estimate.follows_reduction
        };
        if !feasible || is_elementwise && !uses.iter().all(&mut computed_once) {
            return Ok(false);
        }
        let Some(members) = self.members_for(node, uses, false)? else { return Ok(false) };
        for (wanted, member) in uses.iter().zip(members) {
            self.join(wanted.group, member)?;
        }
        Ok(true)
    }

    /// Has some group write `node` to memory.
    fn materialize(&mut self, node: NodeId, uses: &[Use]) -> Result<(), SymError> {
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
