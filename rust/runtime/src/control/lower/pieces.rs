//! Gathering operations on whole arrays into pieces.
//!
//! Work on scalars that does not depend on the open piece is lowered ahead of it, so it does not
//! cut the piece in two. Work that does depend on it joins it, if more work on arrays follows.

use anyshape_graph::{Graph, Node, NodeId, Op, PerNode, View};
use anyshape_native::{Arm, Reg};
use anyshape_types::SymInt;
use rustc_hash::FxHashSet;

use super::value::{Array, Value, flatten};
use super::{Body, Line, Result};
use crate::control::cut::{Cut, Cutter, Uses, is_lazy, needs};
use crate::control::step::{Class, Step};

/// How each node of one graph is lowered.
pub struct Roles {
    /// Whether it is memory that is written.
    pub is_written: PerNode<bool>,
    /// Whether it works on whole arrays.
    pub is_bulk: PerNode<bool>,
    /// Whether such a node follows, with only nodes that a flat graph can hold between.
    leads_to_bulk: PerNode<bool>,
}

fn is_flat(op: &Op) -> bool {
    !op.is_control() && !matches!(op, Op::Call(_) | Op::Result(_))
}

impl Roles {
    pub fn new(graph: &Graph, uses: &Uses) -> Self {
        let marks = PerNode::filled(graph.nodes.len(), false);
        let (mut is_written, mut escapes, mut leads_to_bulk) =
            (marks.clone(), marks.clone(), marks);
        let allocations = graph.allocations();
        graph.outputs.iter().for_each(|&output| escapes[allocations[output]] = true);
        for (id, node) in graph.nodes.iter() {
            is_written[uses.root[id]] |= node.op.is_write();
            is_written[allocations[id]] |= node.op.is_write();
            if matches!(node.op, Op::Call(_)) || !node.op.bodies().is_empty() {
                node.operands.iter().for_each(|&operand| escapes[allocations[operand]] = true);
            }
        }
        let is_bulk = |(id, node): (NodeId, &Node)| match &node.op {
            Op::Constant(_) => !node.dims().is_empty() && (is_written[id] || escapes[id]),
            op if is_lazy(op) || !is_flat(op) => false,
            Op::Update(path) => !path.last().map_or(node.dims(), |(_, dims)| dims).is_empty(),
            Op::Map(_) | Op::Cast(_) | Op::Gather(_) | Op::Empty(_) => !node.dims().is_empty(),
            _ => true,
        };
        let is_bulk: PerNode<bool> = graph.nodes.iter().map(is_bulk).collect();
        let mut leads = false;
        for (id, node) in graph.nodes.iter().rev() {
            leads = is_bulk[id] || leads && (is_flat(&node.op) || is_lazy(&node.op));
            leads_to_bulk[id] = leads;
        }
        Self { is_written, is_bulk, leads_to_bulk }
    }
}

#[derive(Default)]
pub struct OpenPiece {
    members: Vec<NodeId>,
    is_member: FxHashSet<NodeId>,
    /// The last use of any reshape among them.
    reshapes_end: Option<usize>,
    /// Whether one of them writes or may raise.
    has_effect: bool,
}

impl Body<'_> {
    /// Adds `node` to the open piece, or closes that if the node must come after it.
    pub(super) fn joins_piece(&mut self, id: NodeId, node: &Node) -> Result<bool> {
        let (graph, root, piece) = (self.graph, &self.uses.root, &self.piece);
        let is_in_memory = |x: NodeId| {
            !matches!(self.values[root[x]], Some(Value::Scalar(_)))
                && !matches!(graph.nodes[root[x]].op, Op::Number(_) | Op::Constant(_) if !self.roles.is_written[root[x]])
        };
        let waits =
            |x: NodeId| piece.is_member.contains(&root[x]) || piece.has_effect && is_in_memory(x);
        let must_follow = !piece.members.is_empty()
            && !is_lazy(&node.op)
            && (node.op.is_write()
                || piece.has_effect && node.op.has_effect()
                || needs(graph, node).any(waits));
        // If only an element of a small array is wanted, the array can be a temporary.
        let is_read =
            matches!(node.op, Op::Cast(_)) && piece.is_member.contains(&root[node.operands[0]]);
        let joins = self.roles.is_bulk[id]
            || must_follow && (self.roles.leads_to_bulk[id] || is_read && self.scope.is_in_loop);
        // A flat graph cannot tell which version a reshape shows, nor write through one.
        let spoils_reshape = node.op.is_write() && piece.reshapes_end > Some(id.index())
            || node.op.is_write()
                && piece.is_member.contains(&root[id])
                && graph.nodes[root[id]].op == Op::View(View::Reshape);
        if must_follow && (!joins || spoils_reshape) {
            self.close_piece(id.index())?;
        }
        if joins {
            if self.piece.members.is_empty() || node.op.is_write() {
                self.hold_warnings();
            }
            let piece = &mut self.piece;
            piece.members.push(id);
            piece.is_member.insert(id);
            piece.has_effect |= node.op.is_write() || node.op.may_raise();
            if node.op == Op::View(View::Reshape) {
                piece.reshapes_end = piece.reshapes_end.max(Some(self.uses.last[id]));
            }
        }
        Ok(joins)
    }

    /// Runs the open piece, before the node at `position`.
    pub(super) fn close_piece(&mut self, position: usize) -> Result<()> {
        let OpenPiece { members, .. } = std::mem::take(&mut self.piece);
        let Some(&last) = members.last() else { return Ok(()) };
        let (graph, scope, values) = (self.graph, &self.scope, &self.values);
        let simplify = |size: &SymInt| scope.simplify(size);
        let is_same = |a: NodeId, b: NodeId| match (&values[a], &values[b]) {
            (Some(a @ Value::Array(_)), Some(b)) => {
                a.shape() == b.shape() && a.registers() == b.registers()
            }
            _ => false,
        };
        let cut = Cutter::new((graph, self.uses), &simplify, &is_same).cut(&members, position);
        let outputs = cut.outputs.clone();
        let classes: &Vec<_> = &outputs.iter().map(|_| self.shared.classes.add()).collect();
        let arena = self
            .can_be_small(&members, &outputs)
            .then(|| self.lay_out(&members, &outputs))
            .transpose()?;
        let is_small =
            arena.as_ref().map_or(Some(0), |arena| self.shared.builder.value(arena.is_small));
        let fused = |this: &mut Self| this.run_fused(cut, classes, last);
        let small = |this: &mut Self, arena| {
            this.run_small((&members, arena), &outputs, classes)?;
            outputs.iter().map(|&output| this.value(output)).collect::<Result<Vec<_>>>()
        };
        let (values, may_hold) = match (&arena, is_small) {
            (None, _) | (_, Some(0)) => self.watch_apart(fused)?,
            (Some(arena), Some(_)) => {
                self.note("small arrays, one operation at a time", last);
                self.watch_apart(|this| small(this, arena))?
            }
            (Some(arena), None) => {
                self.note("small arrays one operation at a time, and others as follows", last);
                let accesses = self.shared.accesses.len();
                let (otherwise, values) = self.arm((arena.is_small, false), fused)?;
                // A turn that comes to a piece is never run ahead of its time.
                self.shared.accesses.truncate(accesses);
                let (then, _) = self.arm((arena.is_small, true), |this| small(this, arena))?;
                let mut registers = self.b().branch(arena.is_small, [then, otherwise]).into_iter();
                let values = values.iter().map(|value| value.with(&mut registers)).collect();
                (values, registers.next().expect("it follows the values"))
            }
        };
        self.reset_held_warnings(may_hold);
        outputs.iter().zip(values).try_for_each(|(&output, value)| self.define(output, value))
    }

    /// The arm that does `work`. Its last output says whether it may have held warnings.
    pub(super) fn arm(
        &mut self,
        (test, truth): (Reg, bool),
        work: impl FnOnce(&mut Self) -> Result<Vec<Value>>,
    ) -> Result<(Arm, Vec<Value>)> {
        self.b().open_arm(test, truth);
        let (values, may_hold) = self.watch_apart(work)?;
        Ok((self.b().close_arm([flatten(&values), vec![may_hold]].concat()), values))
    }

    /// Has the flat executor run `cut`, whose last node is `last`. Returns its outputs, which are
    /// of these `classes`.
    fn run_fused(&mut self, cut: Cut, classes: &[Class], last: NodeId) -> Result<Vec<Value>> {
        let (graph, Cut { graph: flat, symbols, inputs, outputs }) = (self.graph, cut);
        let has =
            |is_wanted: fn(&Op) -> bool| flat.nodes.iter().any(|(_, node)| is_wanted(&node.op));
        let may_give_views = has(|op| *op == Op::View(View::Reshape));
        if has(|op| matches!(op, Op::Store(_))) {
            self.give_held_warnings();
        }
        let always = self.b().integer(1);
        self.expect_held_warnings(always);

        let exit = self.fault(last);
        let ints = symbols.iter().map(|symbol| self.size(&symbol.clone().into(), None));
        let mut registers: Vec<_> = ints.collect::<Result<_>>()?;
        let inputs: Vec<_> =
            inputs.iter().map(|&input| self.value(input)).collect::<Result<_>>()?;
        registers.extend(flatten(&inputs));
        if let Some(&first) = classes.first().filter(|_| may_give_views) {
            let given = inputs.iter().filter_map(|input| match input {
                Value::Array(array) => Some(&array.class),
                Value::Scalar(_) => None,
            });
            given.chain(classes).for_each(|&other| self.shared.classes.join(first, other));
        }
        let number = self.shared.cuts.len();
        if self.scope.is_unreachable {
            // Its sizes may not even agree.
            let never = self.b().integer(0);
            self.b().check(never, true, exit);
        } else {
            self.shared.cuts.push(flat);
            self.shared.outline.push((self.scope.depth, Line::Piece(number)));
        }
        let inputs = inputs.iter().map(Value::shape).collect();
        let (symbols, class) = (symbols.len(), Class::default());
        let step = self.add_step(Step::Piece { number, symbols, inputs, classes: classes.into() });
        let nodes = outputs.iter().map(|&output| &graph.nodes[output]);
        let types: Vec<_> = nodes.map(|node| (node.dtype(), node.dims().len())).collect();
        let arrays = match may_give_views {
            true => self.arrays_of(step, registers, &types, class),
            false => self.new_arrays(step, registers, &types, class),
        };
        let arrays =
            arrays.into_iter().zip(classes).map(|(array, &class)| Array { class, ..array });
        let value = |(output, array): (NodeId, Array)| {
            let node = &graph.nodes[output];
            let value = self.declare(array.into(), node.dims(), exit)?;
            Ok(if node.op == Op::View(View::Reshape) { value } else { self.own(output, value) })
        };
        outputs.into_iter().zip(arrays).map(value).collect()
    }
}
