//! A nest under construction: the address of each block, and the loops of each kernel call.

use anyshape_graph::layout::PerAxis;
use anyshape_graph::{Axes, NodeId};
use anyshape_kernels::FlagUse;
use smallvec::{SmallVec, smallvec};

use super::space::Space;
use super::tiling::Tiling;
use super::{
    Action, Count, Cursor, FIRST_CURSOR, FIRST_TILE, Instruction, NO_PLACE, Nest, Outer, REGISTERS,
    SlotOperand, Split, cost,
};

/// Where a block lives.
#[derive(Clone, Default)]
pub struct Block {
    pub slot: usize,
    /// The place that it lies in, if it is in memory.
    pub place: Option<usize>,
    pub offset: isize,
    /// Zero along the axes that it does not vary along.
    pub strides: PerAxis<isize>,
    /// The bytes of register that it holds, if they can be used again once it is dead.
    pub reusable: usize,
}

/// What an instruction does, apart from its operands.
pub struct Operation<'a> {
    pub action: Action,
    pub flags: FlagUse,
    pub nodes: &'a [NodeId],
    pub itemsize: usize,
    /// The work for one element, in additions.
    pub cost: u32,
    pub walk: Walk,
}

/// How an instruction goes over its block, where it is not one vector after another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Walk {
    Elementwise,
    /// It is a product, whose vectors run along its depth or else across its results.
    Product {
        depth: Axes,
        is_along: bool,
    },
    /// It is a scan.
    Carried,
}

pub struct Assembler<'a> {
    space: &'a Space<'a>,
    tiling: &'a Tiling,
    pub nest: Nest,
    /// The axis of each loop.
    loop_axes: PerAxis<usize>,
    /// The same axes as a set.
    pub split: Axes,
    /// The offsets and sizes of registers that are free.
    free: Vec<(usize, usize)>,
}

impl<'a> Assembler<'a> {
    /// Starts a nest with its loops over tiles, and an empty body.
    pub fn new(space: &'a Space<'a>, tiling: &'a Tiling) -> Self {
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
            nest.loops.push(Split { axis, extent, tile, count: extent.div_ceil(tile) });
        }
        let split = loop_axes.iter().copied().collect();
        Self { space, tiling, nest, loop_axes, split, free: Vec::new() }
    }

    pub fn dense_strides(&self, axes: Axes, itemsize: usize) -> PerAxis<isize> {
        let mut strides = smallvec![0; self.space.extents.len()];
        let mut stride = itemsize as isize;
        for &axis in self.tiling.order.iter().filter(|&&axis| axes.contains(axis)) {
            strides[axis] = stride;
            stride = stride.wrapping_mul(self.tiling.lens[axis] as isize);
        }
        strides
    }

    /// A new block over `axes`, in a register.
    pub fn register(&mut self, axes: Axes, itemsize: usize) -> Block {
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
            place: None,
            offset: offset as isize,
            strides: self.dense_strides(axes, itemsize),
            reusable,
        }
    }

    /// Lets later blocks have the register of one that is dead.
    pub fn release(&mut self, block: &mut Block) {
        if block.reusable != 0 {
            self.free.push((block.offset as usize, std::mem::take(&mut block.reusable)));
        }
    }

    /// The block of `place`, where it lies.
    pub fn in_memory(&mut self, place: usize) -> Block {
        let access = &self.space.accesses[place];
        let stride =
            |axis: usize| if access.axes.contains(axis) { access.strides[axis] } else { 0 };
        let steps = self
            .loop_axes
            .iter()
            .map(|&axis| stride(axis).wrapping_mul(self.tiling.lens[axis] as isize));
        let owner = (self.space.is_rounded && !self.loop_axes.is_empty()).then_some(place);
        let cursor = Cursor { buffer: access.buffer, steps: steps.collect(), place: owner };
        // The reads of a stencil are neighbours, and share one cursor.
        let cursors = &mut self.nest.cursors;
        let shared = cursors.iter().enumerate().rev().take(8).find(|&(_, other)| *other == cursor);
        let position = shared.map_or(cursors.len(), |(position, _)| position);
        if position == cursors.len() {
            cursors.push(cursor);
        }
        let strides = (0..self.space.extents.len()).map(stride).collect();
        Block {
            slot: FIRST_CURSOR + position,
            place: Some(place),
            offset: access.offset,
            strides,
            reusable: 0,
        }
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
            let (factor, along) = match self.loop_axes.iter().position(|&split| split == axis) {
                Some(position) => (1, position as u32 + 1),
                None => (self.tiling.lens[axis], 0),
            };
            let count = Count { factor, along, axis: Some(axis as u8) };
            let follows = |(inner, inner_axis): &(Count, usize)| {
                let spanned =
                    |block: &Block| block.strides[*inner_axis].wrapping_mul(inner.factor as isize);
                inner.along == 0 && blocks.iter().all(|block| block.strides[axis] == spanned(block))
            };
            match loops.last_mut().filter(|last| !self.space.is_rounded && follows(last)) {
                Some((inner, _)) => {
                    *inner = Count { factor: inner.factor * factor, along, ..*inner }
                }
                None => loops.push((count, axis)),
            }
        }
        loops
    }

    /// Adds to the body of the nest an instruction that runs over `axes`.
    pub fn instruction(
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
        let depth = match operation.walk {
            Walk::Product { depth, .. } => Some(depth),
            _ => None,
        };
        let loops = self.loops(axes - depth.unwrap_or_default(), &blocks);
        let once = Count { factor: 1, along: 0, axis: None };
        let count = |level: usize| loops.get(level).map_or(once, |&(count, _)| count);
        let stride = |block: &Block, level: usize| {
            loops.get(level).map_or(0, |&(_, axis)| block.strides[axis])
        };
        let outer = (2..loops.len()).rev().map(|level| Outer {
            count: count(level),
            strides: blocks.iter().map(|block| stride(block, level)).collect(),
        });
        let terms = depth.map(|depth| {
            let (count, axis) = self.loops(depth, &blocks).pop().unzip();
            let strides = blocks.iter().map(|block| axis.map_or(0, |axis| block.strides[axis]));
            Outer { count: count.unwrap_or(once), strides: strides.collect() }
        });

        let (first_operand, first_node) = (self.nest.operands.len(), self.nest.nodes.len());
        self.nest.nodes.extend_from_slice(operation.nodes);
        self.nest.operands.extend(blocks.iter().map(|block| SlotOperand {
            slot: block.slot as u32,
            place: block.place.map_or(NO_PLACE, |place| place as u32),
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
                * count(level)
                    .along
                    .checked_sub(1)
                    .map_or(1, |at| self.nest.loops[at as usize].tile)
        };
        let call = (len(1), len(0));
        let elements = self.tiling.volume(axes);
        let per_tile = match operation.walk {
            Walk::Product { is_along, .. } => {
                let terms = self.tiling.volume(depth.unwrap_or_default());
                let sizes = [call.0, call.1, terms];
                cost::of_product(operation.itemsize, operands, sizes, is_along, elements)
            }
            _ => cost::cycles(&operation, operands, call, elements),
        };
        self.nest.writes_sparsely |= cost::is_sparse(&operands[0], len(1));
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
            outer: outer.chain(terms).collect(),
            operands: first_operand..self.nest.operands.len(),
            nodes: first_node..self.nest.nodes.len(),
        });
    }
}
