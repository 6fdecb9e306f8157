//! Pieces inside loops, for when their arrays are small.
//!
//! To schedule a fused plan takes longer than a row of a few hundred elements does. So such a piece
//! is also lowered one operation at a time, and a test of its sizes chooses. A handful of elements
//! of a known number are [unrolled](unrolled), and more are one [direct](crate::control::small::Direct)
//! call of a kernel. Temporaries lie side by side in the frame's arena.

mod chains;
mod gathers;
mod unrolled;

use anyshape_graph::layout::PerAxis;
use anyshape_graph::{Node, NodeId, Op, Order, View};
use anyshape_native::{Int, Kind, Reg};
use anyshape_types::DType;
use rustc_hash::FxHashSet;

use super::value::{Array, Value};
use super::{Body, Result, invalid};
use crate::control::small::{ARENA_BYTES, Direct};
use crate::control::step::{ARENA, Class, Step, WHOLE, WRITABLE};

/// No small array has more elements, and no small product takes 8 times more multiplications.
const MOST_ELEMENTS: i64 = 4096;
/// A reduction along one axis takes a call for each row, and a fused one does not.
const MOST_ROWS_FOLDED: i64 = 128;
/// A piece of more nodes would make too much code.
const MOST_NODES: usize = 256;

/// The temporaries of one piece.
pub struct Arena {
    /// Whether all of them fit, and have the order in memory that NumPy would give them.
    pub is_small: Reg,
    start: Reg,
    /// The bytes that they take so far.
    used: Reg,
    /// Where each update first copies its value, if that may overlap its place.
    staging: Vec<(NodeId, Array)>,
}

/// Room for the scalar operands of one operation, at the start of the arena.
const SCALAR_BYTES: i64 = 64;

impl Body<'_> {
    /// Whether each of `members` is of a kind that can be lowered so.
    pub fn can_be_small(&self, members: &[NodeId], outputs: &[NodeId]) -> bool {
        let nodes = &self.graph.nodes;
        let is_flat = |&id: &NodeId| nodes[id].dims().len() <= 2;
        let can = |&id: &NodeId| match &nodes[id].op {
            _ if !self.roles.is_bulk[id] => true,
            Op::Update(path) => path.last().map_or(nodes[id].dims(), |(_, dims)| dims).len() <= 2,
            Op::Empty(Order::F) | Op::Cast(Order::F) => nodes[id].dims().len() < 2,
            Op::Map(_) | Op::Cast(_) | Op::Empty(_) | Op::Matmul | Op::Gather(_) => is_flat(&id),
            Op::Reduce(_, axes) => {
                (nodes[id].dims().is_empty() || !axes.is_empty()) && is_flat(&nodes[id].operands[0])
            }
            // A view of the arena must not outlive the piece, nor be taken for other memory.
            Op::View(View::Reshape) => {
                !outputs.contains(&id)
                    && members.iter().all(|&x| {
                        !nodes[x].op.is_write() || !self.is_reshaped(nodes[x].operands[0])
                    })
            }
            _ => false,
        };
        // A scalar that is written needs memory of its own.
        let is_plain = |&id: &NodeId| !(nodes[id].dims().is_empty() && self.roles.is_written[id]);
        self.scope.is_in_loop
            && members.iter().all(is_plain)
            && members.len() <= MOST_NODES
            && members.iter().all(can)
    }

    fn is_reshaped(&self, id: NodeId) -> bool {
        self.graph.nodes[self.uses.root[id]].op == Op::View(View::Reshape)
    }

    /// The members whose order in memory can be seen, in that of one of the `outputs`.
    fn with_visible_order(&self, members: &[NodeId], outputs: &[NodeId]) -> FxHashSet<NodeId> {
        let mut found: FxHashSet<_> = outputs.iter().copied().collect();
        for &id in members.iter().rev() {
            let node = &self.graph.nodes[id];
            let is_always_row_major =
                matches!(node.op, Op::Matmul | Op::Cast(Order::C) | Op::Empty(Order::C));
            if node.dims().len() < 2 || is_always_row_major {
                found.remove(&id);
            } else if found.contains(&id) {
                found.extend(node.operands.iter().map(|&operand| self.uses.root[operand]));
            }
        }
        found
    }

    /// The address of the arena. It stays in the loop, since each thread has its own.
    fn arena(&mut self) -> Reg {
        let arena = self.shared.arena.expect("the entry gives it");
        self.b().pinned(arena)
    }

    fn require(&mut self, arena: &mut Arena, op: Int, a: Reg, b: Reg) {
        let holds = self.b().int(op, a, b);
        arena.is_small = self.b().int(Int::And, arena.is_small, holds);
    }

    /// The product of `dims`, which is required to be at most `most`.
    fn volume(&mut self, arena: &mut Arena, dims: &[Reg], most: i64) -> Reg {
        let [mut volume, longest, most] =
            [1, MOST_ELEMENTS, most].map(|value| self.b().integer(value));
        for &dim in dims {
            self.shared.small_sizes.insert(dim);
            self.require(arena, Int::Le, dim, longest);
            volume = self.b().address(Int::Mul, volume, dim);
        }
        self.require(arena, Int::Le, volume, most);
        volume
    }

    /// A row-major array in the arena.
    fn temporary(&mut self, arena: &mut Arena, dtype: DType, dims: PerAxis<Reg>) -> Array {
        let volume = self.volume(arena, &dims, MOST_ELEMENTS);
        let (start, class) = (arena.start, Class::default());
        let b = self.b();
        let [itemsize, one, slack, mask] =
            [dtype.itemsize() as i64, 1, 63, !63].map(|x| b.integer(x));
        let mut strides = PerAxis::from_elem(itemsize, dims.len());
        if let [_, columns] = dims[..] {
            let columns = b.int(Int::Max, columns, one);
            strides[0] = b.address(Int::Mul, columns, itemsize);
        }
        let (data, bytes) =
            (b.address(Int::Add, start, arena.used), b.address(Int::Mul, volume, itemsize));
        let padded = b.address(Int::Add, bytes, slack);
        let padded = b.address(Int::And, padded, mask);
        arena.used = b.address(Int::Add, arena.used, padded);
        let (owner, flags) = (b.constant(Kind::Owner, ARENA), b.integer(WRITABLE as i64));
        Array { dtype, class, owner, flags, data, dims, strides }
    }

    /// Whether every element of `id` is one scalar.
    fn is_uniform(&self, id: NodeId) -> bool {
        self.graph.nodes[self.uses.root[id]].dims().is_empty()
    }

    fn dims(&mut self, id: NodeId) -> Result<PerAxis<Reg>> {
        let exit = self.fault(id);
        self.extents(self.graph.nodes[id].dims(), exit)
    }

    /// Gives each of `members` a place in the arena.
    pub fn lay_out(&mut self, members: &[NodeId], outputs: &[NodeId]) -> Result<Arena> {
        let [is_small, used, zero, room] =
            [1, SCALAR_BYTES, 0, ARENA_BYTES as i64].map(|x| self.b().integer(x));
        let (start, ordered) = (self.arena(), self.with_visible_order(members, outputs));
        let mut arena = Arena { is_small, start, used, staging: Vec::new() };
        for &id in members.iter().filter(|&&id| self.roles.is_bulk[id]) {
            let (node, exit) = (&self.graph.nodes[id], self.fault(id));
            if let Op::Update(path) = &node.op {
                let dims = self.extents(path.last().map_or(node.dims(), |(_, dims)| dims), exit)?;
                let source = self.uses.root[node.operands[1]];
                self.volume(&mut arena, &dims, MOST_ELEMENTS);
                let is_apart = source != self.uses.root[id]
                    && members.contains(&source)
                    && !self.is_reshaped(source);
                if !is_apart && !self.is_uniform(source) {
                    let copy = self.temporary(&mut arena, node.dtype(), dims);
                    arena.staging.push((id, copy));
                }
                continue;
            } else if let Op::View(_) = node.op {
                let source = self.array(node.operands[0])?;
                let (view, is_view) = self.reshaped(&source, node.dims(), id)?;
                // The order of a reshape follows that of its source, which may not be NumPy's here.
                let suits = if ordered.contains(&id) { zero } else { is_view };
                arena.is_small = self.b().int(Int::And, arena.is_small, suits);
                self.values[id] = Some(view.into());
                continue;
            }
            let mut dims = self.dims(id)?;
            self.values[id] = Some(self.temporary(&mut arena, node.dtype(), dims.clone()).into());
            if let Op::Matmul = node.op {
                dims.push(self.dims(node.operands[0])?[1]);
                self.volume(&mut arena, &dims, 8 * MOST_ELEMENTS);
            } else if let Op::Reduce(..) | Op::Gather(_) = node.op {
                if let Op::Reduce(..) = node.op {
                    dims = self.dims(node.operands[0])?;
                    let most =
                        if node.dims().is_empty() { MOST_ELEMENTS } else { MOST_ROWS_FOLDED };
                    let most = self.b().integer(most);
                    dims.first()
                        .into_iter()
                        .for_each(|&rows| self.require(&mut arena, Int::Le, rows, most));
                }
                let volume = self.volume(&mut arena, &dims, MOST_ELEMENTS);
                self.require(&mut arena, Int::Lt, zero, volume);
            }
            if ordered.contains(&id) {
                let is_row_major = self.is_row_major(node)?;
                arena.is_small = self.b().int(Int::And, arena.is_small, is_row_major);
            }
        }
        let used = arena.used;
        self.require(&mut arena, Int::Le, used, room);
        Ok(arena)
    }

    /// Whether NumPy would work through `node` row by row. It does unless the columns of some operand
    /// lie further apart than its rows, and in a map that of no other operand says otherwise.
    fn is_row_major(&mut self, node: &Node) -> Result<Reg> {
        let ([zero, one], is_map) =
            ([0, 1].map(|x| self.b().integer(x)), matches!(node.op, Op::Map(_)));
        let (mut all_allow, mut any_insists) = (one, zero);
        for &operand in &node.operands {
            if self.graph.nodes[operand].dims().len() != 2 || self.is_uniform(operand) {
                continue;
            }
            let (strides, b) = (self.array(operand)?.strides, self.b());
            if is_map && b.value(strides[0]) == Some(0) {
                continue;
            }
            let tests = [(Int::Le, zero), (Int::Lt, zero)].map(|(op, x)| b.int(op, x, strides[1]));
            let is_ordered = b.int(Int::Le, strides[1], strides[0]);
            let [allows, insists] = tests.map(|test| b.int(Int::And, test, is_ordered));
            (all_allow, any_insists) =
                (b.int(Int::And, all_allow, allows), b.int(Int::Or, any_insists, insists));
        }
        Ok(if is_map { self.b().int(Int::Or, all_allow, any_insists) } else { all_allow })
    }

    /// Lowers `members` for when they are small. The `outputs` get memory of their own.
    pub fn run_small(
        &mut self,
        (members, arena): (&[NodeId], &Arena),
        outputs: &[NodeId],
        classes: &[Class],
    ) -> Result<()> {
        let mut rest = members;
        while !rest.is_empty() {
            let chain = rest.split_off(..self.chain_length(rest)?).expect("it has that many");
            let id = chain[chain.len() - 1];
            let node = &self.graph.nodes[id];
            if !self.roles.is_bulk[id] {
                self.node(id, node)?;
            } else if let Op::Update(path) = &node.op {
                let mut value = self.operand(node.operands[1])?;
                if let Some((_, copy)) = arena.staging.iter().find(|staged| staged.0 == id) {
                    self.apply(id, copy, &[value])?;
                    value = copy.clone().into();
                }
                self.give_warnings();
                let window = self.window(id, path)?;
                self.apply(id, &window, &[value])?;
            } else if let Op::View(_) = node.op {
                // Its source has left the arena if it is an output, but has the same strides.
                let (view, source) = (self.array(id)?, self.array(node.operands[0])?);
                self.define(id, Array { dims: view.dims, strides: view.strides, ..source }.into())?;
            } else {
                let mut result = self.array(id)?;
                let output = outputs.iter().zip(classes).find(|(output, _)| **output == id);
                if let Some((_, &class)) = output.filter(|_| !result.dims.is_empty()) {
                    let step = self.add_step(Step::New(result.dtype, result.dims.len(), class));
                    let b = self.b();
                    let new =
                        b.allocating_step(step, result.dims.to_vec(), &[Kind::Owner, Kind::Int]);
                    let flags = b.integer((WHOLE | WRITABLE) as i64);
                    result = Array { class, owner: new[0], flags, data: new[1], ..result };
                }
                match chain {
                    [_] => self.compute_into(id, &result)?,
                    _ => self.run_chain(chain, &result)?,
                }
                let value =
                    if result.dims.is_empty() { self.load(&result).into() } else { result.into() };
                self.define(id, value)?;
            }
        }
        Ok(())
    }

    pub fn compute_into(&mut self, id: NodeId, result: &Array) -> Result<()> {
        let node = &self.graph.nodes[id];
        if let Op::Gather(axes) = node.op {
            return self.gather_into(id, axes, result);
        }
        let operands = node.data_operands().iter().map(|&operand| match node.op {
            Op::Matmul | Op::Reduce(..) => self.array(operand).map(Value::from),
            _ => self.operand(operand),
        });
        let operands: Vec<_> = operands.collect::<Result<_>>()?;
        if !operands.is_empty() {
            self.apply(id, result, &operands)?;
        }
        Ok(())
    }

    pub fn operand(&mut self, id: NodeId) -> Result<Value> {
        if self.is_uniform(id) {
            self.scalar(self.uses.root[id]).map(Value::from)
        } else if self.graph.nodes[id].dims().is_empty() {
            self.scalar(id).map(Value::from)
        } else {
            self.value(id)
        }
    }

    /// Computes the node `id` into `result`, which overlaps none of the `operands`.
    fn apply(&mut self, id: NodeId, result: &Array, operands: &[Value]) -> Result<()> {
        let node = &self.graph.nodes[id];
        let mut sizes = result.dims.clone();
        let expected = match (&node.op, operands) {
            (Op::Matmul, [Value::Array(a), _]) => {
                sizes.push(a.dims[1]);
                vec![[sizes[0], sizes[2]][..].into(), [sizes[2], sizes[1]][..].into()]
            }
            (Op::Reduce(..), _) => {
                sizes = self.dims(node.operands[0])?;
                vec![sizes.clone()]
            }
            _ => vec![sizes.clone(); operands.len()],
        };
        for (operand, expected) in operands.iter().zip(expected) {
            if let Value::Array(array) = operand {
                self.check_sizes(id, array, &expected)?;
            }
        }
        if self.unroll(id, &sizes, result, operands)? {
            return Ok(());
        }
        let (step, words) = self.direct(id, &sizes, result, operands)?;
        let has_warned = self.b().step(step, words, &[Kind::Int])[0];
        self.b().promise(has_warned, (0, 1));
        if !node.op.is_write() {
            self.expect_held_warnings(has_warned);
        }
        Ok(())
    }

    pub fn check_sizes(&mut self, id: NodeId, array: &Array, expected: &[Reg]) -> Result<()> {
        if array.dims.len() != expected.len() {
            return Err(invalid(id, "ranks differ"));
        }
        let exit = self.fault(id);
        for (&dim, &expected) in array.dims.iter().zip(expected) {
            let is_same = self.b().int(Int::Eq, dim, expected);
            self.b().check(is_same, true, exit);
        }
        Ok(())
    }

    /// The step that computes `id` by one call, and its inputs.
    pub fn direct(
        &mut self,
        id: NodeId,
        sizes: &[Reg],
        result: &Array,
        operands: &[Value],
    ) -> Result<(u32, Vec<Reg>)> {
        let node = &self.graph.nodes[id];
        let [zero, one] = [0, 1].map(|value| self.b().integer(value));
        let mut words = match *sizes {
            [] => vec![one, one, zero],
            [columns] => vec![one, columns, zero],
            _ => [sizes, &[zero]].concat()[..3].to_vec(),
        };
        let (mut dtypes, mut owners) = (Vec::new(), Vec::new());
        for (position, operand) in [&result.clone().into()].into_iter().chain(operands).enumerate()
        {
            let array = match operand {
                Value::Array(array) => array.clone(),
                Value::Scalar(scalar) => {
                    let (start, offset) = (self.arena(), 16 * position);
                    let (owner, offset) =
                        (self.b().constant(Kind::Owner, ARENA), self.b().integer(offset as i64));
                    let (data, dims, strides) =
                        (self.b().address(Int::Add, start, offset), PerAxis::new(), PerAxis::new());
                    let place =
                        Array { dtype: scalar.dtype, owner, data, dims, strides, ..*result };
                    self.store(&place, scalar);
                    place
                }
            };
            self.note_access(&array, position == 0);
            owners.push(array.owner);
            words.push(array.data);
            words.extend(&[&[zero; 2], &array.strides[..]].concat()[array.strides.len()..]);
            dtypes.push(array.dtype);
        }
        words
            .extend(owners.into_iter().filter(|&owner| self.shared.builder.value(owner).is_none()));
        dtypes.rotate_left(1);
        let direct = Direct::new(node, &dtypes, self.toolkit)
            .ok_or_else(|| invalid(id, "it has no loop"))?;
        let origin = self.graph.origin(id).clone();
        let name = origin.step.clone().unwrap_or_else(|| node.op.name().into());
        self.hold_warnings();
        Ok((self.add_step(Step::Direct(direct, name, origin)), words))
    }
}
