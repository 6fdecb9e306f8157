//! Turning values into instructions: where each block lives, and the loops of each kernel call.

use anyshape_graph::layout::PerAxis;
use anyshape_graph::{Axes, NodeId};
use anyshape_kernels::{FlagUse, Kernels, Reducer};
use smallvec::{SmallVec, smallvec};

use super::space::Space;
use super::tiling::Tiling;
use super::{
    Action, Count, Cursor, FIRST_CURSOR, FIRST_TILE, Identity, Instruction, Nest, Outer, REGISTERS,
    STATES, Slotted, Split, State,
};
use crate::fused::{Formula, Value};

/// Estimated cycles: to start an instruction, to start a row, and to finish folding one.
const START_CYCLES: f64 = 25.0;
const ROW_CYCLES: f64 = 10.0;
const FOLD_CYCLES: f64 = 20.0;
/// The same for one byte of an addition in vectors, and for moving one element between strides.
const BYTE_CYCLES: f64 = 1.0 / 32.0;
const STRIDED_CYCLES: f64 = 1.0;

/// Where a block lives.
#[derive(Clone, Default)]
struct Block {
    slot: usize,
    offset: isize,
    /// Zero along the axes that it does not vary along.
    strides: PerAxis<isize>,
    /// The bytes of register that it holds, if they can be used again once it is dead.
    reusable: usize,
}

/// What an instruction does, apart from its operands.
struct Operation<'a> {
    action: Action,
    flags: FlagUse,
    nodes: &'a [NodeId],
    itemsize: usize,
    /// The work for one element, in additions.
    cost: u32,
}

struct Emitter<'a> {
    space: &'a Space<'a>,
    tiling: &'a Tiling,
    kernels: Kernels,
    nest: Nest,
    /// The axis of each loop.
    loop_axes: PerAxis<usize>,
    split: Axes,
    /// The offsets and sizes of registers that are free.
    free: Vec<(usize, usize)>,
    /// The block of each value so far.
    blocks: Vec<Block>,
}

/// How each value is consumed.
#[derive(Clone, Default)]
struct Demand {
    /// The last value that reads it, or `usize::MAX` if it is written out at the end.
    last_use: usize,
    /// The axes along which kernels run vectors over it.
    vector_axes: Axes,
    /// A place that it is written to.
    destination: Option<usize>,
}

pub fn emit(space: &Space<'_>, tiling: &Tiling, kernels: Kernels) -> Nest {
    let is_split = |&axis: &usize| tiling.lens[axis] < space.extents[axis];
    let mut loop_axes: PerAxis<usize> = space.order.iter().copied().filter(is_split).collect();
    loop_axes.sort_by_key(|&axis| !space.fused.streamed.contains(axis));
    let mut nest = Nest { streamed_tiles: 1, kept_tiles: 1, ..Nest::default() };
    for &axis in &loop_axes {
        let (extent, tile) = (space.extents[axis], tiling.lens[axis]);
        let tiles = if space.fused.streamed.contains(axis) {
            &mut nest.streamed_tiles
        } else {
            &mut nest.kept_tiles
        };
        *tiles = tiles.saturating_mul(extent.div_ceil(tile));
        nest.loops.push(Split { extent, tile, count: extent.div_ceil(tile) });
    }
    let (split, blocks) =
        (loop_axes.iter().copied().collect(), Vec::with_capacity(space.axes.len()));
    let mut emitter =
        Emitter { space, tiling, kernels, nest, loop_axes, split, free: Vec::new(), blocks };
    emitter.program();
    emitter.nest
}

impl<'a> Emitter<'a> {
    fn demands(&self) -> Vec<Demand> {
        let fused = self.space.fused;
        let mut demands = vec![Demand::default(); fused.values.len()];
        for (index, value) in fused.values.iter().enumerate() {
            let vector: Axes =
                self.tiling.innermost(self.space.iterated(index)).into_iter().collect();
            for &operand in &value.operands {
                demands[operand].last_use = index;
                demands[operand].vector_axes = demands[operand].vector_axes | vector;
            }
        }
        for &(value, place) in &fused.writes {
            (demands[value].last_use, demands[value].destination) = (usize::MAX, Some(place));
        }
        demands
    }

    fn program(&mut self) {
        let (fused, demands) = (self.space.fused, self.demands());
        let mut written_directly = SmallVec::<[usize; 4]>::new();
        for (index, (value, demand)) in fused.values.iter().zip(&demands).enumerate() {
            let direct = demand.destination.filter(|&place| self.can_compute_into(index, place));
            written_directly.extend(direct);
            let destination = direct.map(|place| self.in_memory(place));
            let block = self.value(index, value, demand, destination);
            self.blocks.push(block);
            for &operand in
                value.operands.iter().filter(|&&operand| demands[operand].last_use == index)
            {
                let block = &mut self.blocks[operand];
                if block.reusable != 0 {
                    self.free.push((block.offset as usize, std::mem::take(&mut block.reusable)));
                }
            }
        }
        let is_once_only = |instruction: &Instruction| {
            matches!(instruction.action, Action::Borrowed(_))
                || self.nest.operands[instruction.operands.start].slot == STATES
        };
        self.nest.repeatable =
            self.nest.body.iter().take_while(|&next| !is_once_only(next)).count();
        // Writes come last, so that a tile has read all that it needs of memory that it replaces.
        for &(value, place) in
            fused.writes.iter().filter(|(_, place)| !written_directly.contains(place))
        {
            let (to, from) = (self.in_memory(place), self.blocks[value].clone());
            let mark = self.nest.body.len();
            self.copy(&fused.values[value], self.space.accesses[place].axes, &to, &from);
            if self.is_streamed(value) {
                self.nest.epilogue.extend(self.nest.body.drain(mark..));
            }
        }
    }

    fn is_streamed(&self, value: usize) -> bool {
        !((self.space.iterated(value) - self.space.axes[value]) & self.split).is_empty()
    }

    /// Whether the nest both reads and writes the buffer of `place`.
    fn is_updated_in_place(&self, place: usize) -> bool {
        let (fused, accesses) = (self.space.fused, &self.space.accesses);
        let same_buffer = |other: usize| accesses[other].buffer == accesses[place].buffer;
        let reads =
            |value: &Value| matches!(value.formula, Formula::Load(read) if same_buffer(read));
        fused.writes.iter().any(|&(_, written)| same_buffer(written))
            && fused.values.iter().any(reads)
    }

    /// Whether the kernel of `value` can write straight to `place`.
    fn can_compute_into(&self, index: usize, place: usize) -> bool {
        let (value, access) = (&self.space.fused.values[index], &self.space.accesses[place]);
        let dense = |axis| access.strides[axis] == value.itemsize as isize;
        self.space.is_aligned
            && !matches!(value.formula, Formula::Load(_) | Formula::Reduce { .. })
            && access.axes == self.space.axes[index]
            && self.tiling.innermost(access.axes).is_none_or(dense)
            && !self.is_updated_in_place(place)
    }

    fn value(
        &mut self,
        index: usize,
        value: &'a Value,
        demand: &Demand,
        destination: Option<Block>,
    ) -> Block {
        let axes = self.space.axes[index];
        let mut inputs: SmallVec<[Block; 3]> =
            value.operands.iter().map(|&operand| self.blocks[operand].clone()).collect();
        let (action, flags) = match &value.formula {
            Formula::Load(place) => return self.load(value, *place, demand),
            Formula::Reduce { reducer, position, .. } => {
                inputs.extend(position.map(|place| self.in_memory(place)));
                return self.reduce(index, value, reducer, &inputs);
            }
            Formula::Iota(place) => {
                inputs.push(self.in_memory(*place));
                (Action::Kernel(self.kernels.iota()), FlagUse::Untouched)
            }
            Formula::Gather(kernel, table) => {
                inputs.insert(0, self.in_memory(*table));
                let axes = self.space.accesses[*table].indexed.clone();
                (Action::Gather(*kernel, axes), FlagUse::Untouched)
            }
            Formula::Kernel(kernel) => (Action::Kernel(kernel.run), kernel.flags),
            Formula::Borrowed(borrowed) => (Action::Borrowed(*borrowed), FlagUse::Reported),
            Formula::Chain(kernel, links) => {
                (Action::Chain(*kernel, links[..].into()), FlagUse::Reported)
            }
        };
        let output = destination.unwrap_or_else(|| self.register(axes, value.itemsize));
        let Value { nodes, itemsize, cost, .. } = value;
        self.instruction(
            Operation { action, flags, nodes, itemsize: *itemsize, cost: *cost },
            axes,
            &output,
            &inputs,
        );
        output
    }

    /// The elements of `place`: where they lie if kernels can use them there, and else a copy.
    fn load(&mut self, value: &Value, place: usize, demand: &Demand) -> Block {
        let (access, source) = (&self.space.accesses[place], self.in_memory(place));
        let dense = |axis| access.strides[axis] == value.itemsize as isize;
        let outlives_writes = demand.destination.is_some() && self.is_updated_in_place(place);
        if (demand.vector_axes & access.axes).iter().all(dense)
            && self.space.is_aligned
            && !outlives_writes
        {
            return source;
        }
        let register = self.register(access.axes, value.itemsize);
        self.copy(value, access.axes, &register, &source);
        register
    }

    fn reduce(
        &mut self,
        index: usize,
        value: &Value,
        reducer: &Reducer,
        inputs: &[Block],
    ) -> Block {
        let (axes, size, nodes) = (self.space.axes[index], reducer.state_size, &value.nodes[..]);
        let (copy, identity) = (self.kernels.copy(size), Identity(reducer.identity));
        let plain = |action| Operation {
            action,
            flags: FlagUse::Untouched,
            nodes,
            itemsize: size,
            cost: 1,
        };
        let is_streamed = self.is_streamed(index);
        let states = if is_streamed {
            let (offset, len) = (self.nest.state_bytes, self.tiling.volume(axes));
            self.nest.state_bytes += (len * size).next_multiple_of(64);
            self.nest.states.push(State {
                offset,
                len,
                size,
                identity,
                copy,
                merge: reducer.merge,
                node: nodes[0],
            });
            Block {
                slot: STATES,
                offset: offset as isize,
                strides: self.dense_strides(axes, size),
                reusable: 0,
            }
        } else {
            let states = self.register(axes, size);
            self.instruction(plain(Action::Fill(copy, identity.into())), axes, &states, &[]);
            states
        };
        let accumulate = Operation {
            flags: reducer.accumulate.flags,
            ..plain(Action::Kernel(reducer.accumulate.run))
        };
        let mark = self.nest.body.len();
        self.instruction(accumulate, self.space.iterated(index), &states, inputs);
        if let Some(instruction) = self.nest.body.get_mut(mark).filter(|_| is_streamed) {
            instruction.depends = u64::MAX;
        }
        let Some(finish) = reducer.finish else { return states };
        let (mark, result) = (self.nest.body.len(), self.register(axes, value.itemsize));
        self.instruction(plain(Action::Kernel(finish)), axes, &result, &[states]);
        if is_streamed {
            self.nest.epilogue.extend(self.nest.body.drain(mark..));
        }
        result
    }

    fn copy(&mut self, value: &Value, axes: Axes, to: &Block, from: &Block) {
        let Value { itemsize, ref nodes, .. } = *value;
        let action = Action::Kernel(self.kernels.copy(itemsize));
        let operation = Operation { action, flags: FlagUse::Untouched, nodes, itemsize, cost: 1 };
        self.instruction(operation, axes, to, std::slice::from_ref(from));
    }

    fn dense_strides(&self, axes: Axes, itemsize: usize) -> PerAxis<isize> {
        let mut strides = smallvec![0; self.space.extents.len()];
        let mut stride = itemsize as isize;
        for &axis in self.tiling.order.iter().filter(|&&axis| axes.contains(axis)) {
            strides[axis] = stride;
            stride = stride.wrapping_mul(self.tiling.lens[axis] as isize);
        }
        strides
    }

    fn register(&mut self, axes: Axes, itemsize: usize) -> Block {
        let bytes = self.tiling.volume(axes).saturating_mul(itemsize);
        let alignment = if bytes < 64 { 16 } else { 64 };
        let bytes = bytes.next_multiple_of(alignment);
        // A block that is not computed for every tile must outlast the others.
        let reusable = if (self.split - axes).is_empty() { bytes } else { 0 };
        let offset = match self.free.iter().rposition(|&(_, size)| size == reusable) {
            Some(position) => self.free.remove(position).0,
            None => {
                let offset = self.nest.register_bytes.next_multiple_of(alignment);
                self.nest.register_bytes = offset + bytes;
                offset
            }
        };
        Block {
            slot: REGISTERS,
            offset: offset as isize,
            strides: self.dense_strides(axes, itemsize),
            reusable,
        }
    }

    fn in_memory(&mut self, place: usize) -> Block {
        let access = &self.space.accesses[place];
        let stride =
            |axis: usize| if access.axes.contains(axis) { access.strides[axis] } else { 0 };
        let steps = self
            .loop_axes
            .iter()
            .map(|&axis| stride(axis).wrapping_mul(self.tiling.lens[axis] as isize));
        let cursor = Cursor { buffer: access.buffer, steps: steps.collect() };
        // The reads of a stencil are neighbours, and share one cursor.
        let cursors = &mut self.nest.cursors;
        let shared = cursors.iter().enumerate().rev().take(8).find(|&(_, other)| *other == cursor);
        let position = shared.map_or(cursors.len(), |(position, _)| position);
        if position == cursors.len() {
            cursors.push(cursor);
        }
        let strides = (0..self.space.extents.len()).map(stride).collect();
        Block { slot: FIRST_CURSOR + position, offset: access.offset, strides, reusable: 0 }
    }

    /// The loops over `axes`, innermost first, with the axis whose strides each has. Axes that all
    /// the operands walk as one make one loop.
    fn loops(&self, axes: Axes, blocks: &[&Block]) -> PerAxis<(Count, usize)> {
        let mut loops = PerAxis::<(Count, usize)>::new();
        for &axis in self
            .tiling
            .order
            .iter()
            .filter(|&&axis| axes.contains(axis) && self.tiling.lens[axis] != 1)
        {
            let count = match self.loop_axes.iter().position(|&split| split == axis) {
                Some(position) => Count { factor: 1, along: position + 1 },
                None => Count { factor: self.tiling.lens[axis], along: 0 },
            };
            let follows = |(inner, inner_axis): &(Count, usize)| {
                let spanned =
                    |block: &Block| block.strides[*inner_axis].wrapping_mul(inner.factor as isize);
                inner.along == 0 && blocks.iter().all(|block| block.strides[axis] == spanned(block))
            };
            match loops.last_mut().filter(|last| follows(last)) {
                Some((inner, _)) => {
                    *inner = Count { factor: inner.factor * count.factor, along: count.along }
                }
                None => loops.push((count, axis)),
            }
        }
        loops
    }

    fn instruction(
        &mut self,
        operation: Operation<'_>,
        axes: Axes,
        output: &Block,
        inputs: &[Block],
    ) {
        if self.tiling.volume(axes) == 0 {
            return;
        }
        let blocks: SmallVec<[&Block; 4]> = std::iter::once(output).chain(inputs).collect();
        let loops = self.loops(axes, &blocks);
        let count = |level: usize| {
            loops.get(level).map_or(Count { factor: 1, along: 0 }, |&(count, _)| count)
        };
        let stride = |block: &Block, level: usize| {
            loops.get(level).map_or(0, |&(_, axis)| block.strides[axis])
        };
        let outer = (2..loops.len()).rev().map(|level| Outer {
            count: count(level),
            strides: blocks.iter().map(|block| stride(block, level)).collect(),
        });

        let (first_operand, first_node) = (self.nest.operands.len(), self.nest.nodes.len());
        self.nest.nodes.extend_from_slice(operation.nodes);
        self.nest.operands.extend(blocks.iter().map(|block| Slotted {
            slot: block.slot,
            offset: block.offset,
            row_stride: stride(block, 1),
            col_stride: stride(block, 0),
        }));
        let operands = &mut self.nest.operands[first_operand..];
        if loops.is_empty() {
            // Kernels expect an output to be dense, even one of a single element.
            operands[0].col_stride = operation.itemsize as isize;
        }

        let len = |level| {
            count(level).factor
                * count(level).along.checked_sub(1).map_or(1, |at| self.nest.loops[at].tile)
        };
        let (cols, rows, elements) =
            (len(0) as f64, len(1) as f64, self.tiling.volume(axes) as f64);
        let is_strided = operands.iter().any(|operand| !(0..=16).contains(&operand.col_stride))
            || operands.iter().any(|operand| operand.col_stride > operation.itemsize as isize)
                && operation.cost == 1
                && inputs.len() == 1;
        let per_element = if is_strided {
            STRIDED_CYCLES
        } else {
            BYTE_CYCLES * f64::from(operation.cost) * operation.itemsize.max(4) as f64
        };
        let per_row = ROW_CYCLES * operation.nodes.len() as f64
            + if operands[0].col_stride == 0 { FOLD_CYCLES } else { 0.0 };
        let per_tile = elements * (per_element + per_row / cols + START_CYCLES / (cols * rows));
        // It runs again whenever the innermost loop that it depends on, or one outside that, moves.
        let moving = self
            .loop_axes
            .iter()
            .zip(&self.nest.loops)
            .skip_while(|(axis, _)| !axes.contains(**axis));
        self.nest.cycles += per_tile * moving.map(|(_, split)| split.count as f64).product::<f64>();

        let depends = self.loop_axes.iter().enumerate().filter(|(_, axis)| axes.contains(**axis));
        self.nest.body.push(Instruction {
            action: operation.action,
            flags: operation.flags,
            depends: depends.fold(FIRST_TILE, |bits, (position, _)| bits | 1 << position),
            rows: count(1),
            cols: count(0),
            outer: outer.collect(),
            operands: first_operand..self.nest.operands.len(),
            nodes: first_node..self.nest.nodes.len(),
        });
    }
}
