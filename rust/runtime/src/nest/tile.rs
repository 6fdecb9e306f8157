//! The interpreter that runs the instructions of one tile, and finds the node behind a
//! floating-point flag.
//!
//! Reading the flags stalls the pipeline, and they are seldom set. So a tile first runs every
//! instruction that is safe to repeat, and reads the flags once. If one is set, it starts over, and
//! from there on the thread reads them after each instruction.

use std::array;
use std::mem::MaybeUninit;

use anyshape_graph::NodeId;
use anyshape_kernels::fp::{self, Flags};
use anyshape_kernels::{Depth, FlagUse, MAX_LINKS, Operand, OutOfBounds, roll};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Action, Count, Instruction, Nest, Outer};
use crate::halt::Interruption;

/// What nodes have raised: the floating-point flags that are watched, and an index out of bounds.
#[derive(Debug)]
pub struct Raised {
    pub watched: Flags,
    pub by_node: FxHashMap<NodeId, Flags>,
    /// The bad index of the earliest gather or scatter. Whatever was computed from that node means nothing.
    pub bad_index: Option<(NodeId, OutOfBounds)>,
    /// Whether a tile has had to start over.
    checks_each_instruction: bool,
}

impl Raised {
    pub fn watching(watched: Flags) -> Self {
        Self {
            watched,
            by_node: FxHashMap::default(),
            bad_index: None,
            checks_each_instruction: false,
        }
    }

    /// Attributes this thread's flags to `node`, and clears them.
    pub fn collect(&mut self, node: NodeId) {
        self.add(node, fp::take() & self.watched);
    }

    pub fn is_empty(&self) -> bool {
        self.by_node.is_empty() && self.bad_index.is_none()
    }

    /// Adds what another thread has recorded.
    pub(super) fn absorb(&mut self, other: Self) {
        other.by_node.into_iter().for_each(|(node, flags)| self.add(node, flags));
        other.bad_index.into_iter().for_each(|(node, index)| self.add_bad_index(node, index));
    }

    #[cold]
    fn add_bad_index(&mut self, gather: NodeId, index: OutOfBounds) {
        if self.bad_index.is_none_or(|(other, _)| gather < other) {
            self.bad_index = Some((gather, index));
        }
    }

    fn add(&mut self, node: NodeId, flags: Flags) {
        if !flags.is_empty() {
            *self.by_node.entry(node).or_default() |= flags;
        }
    }
}

/// One tile of a nest. It is made only inside [`Nest::run`], on whose contract it relies.
pub(super) struct Tile<'a> {
    pub nest: &'a Nest,
    /// The addresses that operands are measured from.
    pub slots: &'a [*mut u8],
    /// 1, and then the tile's length along each loop.
    pub lens: &'a [usize],
    pub raised: &'a mut Raised,
    pub interruption: &'a Interruption,
}

impl Tile<'_> {
    /// Runs the instructions that depend on a loop whose bit is in `moved`, and calls `before`
    /// ahead of each.
    #[inline]
    pub fn run_body(&mut self, moved: u64, mut before: impl FnMut()) {
        let is_due = |instruction: &&Instruction| instruction.depends & moved != 0;
        let mut body = &self.nest.body[..];
        if !self.raised.checks_each_instruction {
            let (repeatable, rest) = body.split_at(self.nest.repeatable);
            for due in repeatable.iter().filter(is_due) {
                before();
                self.execute::<false>(due);
            }
            if (fp::take_own() & self.raised.watched).is_empty() {
                body = rest;
            } else {
                self.raised.checks_each_instruction = true;
            }
        }
        for due in body.iter().filter(is_due) {
            before();
            self.execute::<true>(due);
        }
    }

    pub fn run_epilogue(&mut self) {
        self.nest.epilogue.iter().for_each(|instruction| self.execute::<true>(instruction));
    }

    fn count(&self, count: Count) -> usize {
        count.factor * self.lens[count.along as usize]
    }

    #[inline(always)]
    fn execute<const LOOK: bool>(&mut self, instruction: &Instruction) {
        let slotted = &self.nest.operands[instruction.operands.clone()];
        let mut storage = [const { MaybeUninit::<Operand>::uninit() }; MAX_LINKS + 2];
        for (operand, slotted) in storage[..slotted.len()].iter_mut().zip(slotted) {
            operand.write(Operand {
                ptr: self.slots[slotted.slot as usize].wrapping_offset(slotted.offset),
                row_stride: slotted.row_stride,
                col_stride: slotted.col_stride,
            });
        }
        // SAFETY: the loop above has written exactly these.
        let operands =
            unsafe { std::slice::from_raw_parts_mut(storage.as_mut_ptr().cast(), slotted.len()) };
        let taken = usize::from(matches!(instruction.action, Action::Product(..)));
        if instruction.outer.len() == taken {
            self.call::<LOOK>(instruction, operands);
        } else {
            let loops = &instruction.outer[..instruction.outer.len() - taken];
            self.repeat::<LOOK>(instruction, loops, operands);
        }
    }

    fn repeat<const LOOK: bool>(
        &mut self,
        instruction: &Instruction,
        loops: &[Outer],
        operands: &mut [Operand],
    ) {
        let Some((outer, inner)) = loops.split_first() else {
            return self.call::<LOOK>(instruction, operands);
        };
        let advance = |operands: &mut [Operand], steps: isize| {
            for (operand, stride) in operands.iter_mut().zip(&outer.strides) {
                operand.ptr = operand.ptr.wrapping_offset(stride.wrapping_mul(steps));
            }
        };
        let count = self.count(outer.count);
        for _ in 0..count {
            self.repeat::<LOOK>(instruction, inner, operands);
            advance(operands, 1);
        }
        advance(operands, -(count as isize));
    }

    #[inline(always)]
    fn call<const LOOK: bool>(&mut self, instruction: &Instruction, operands: &[Operand]) {
        let (rows, cols) = (self.count(instruction.rows), self.count(instruction.cols));
        // SAFETY: the operands are blocks of this tile, laid out as kernels demand.
        unsafe {
            match &instruction.action {
                Action::Kernel(kernel) => kernel(rows, cols, operands),
                Action::Chain(kernel, links) => kernel(rows, cols, operands, links),
                Action::Fill(copy, identity) => {
                    copy(rows, cols, &[operands[0], row(identity.0.as_ptr().cast_mut(), 0)])
                }
                &Action::Product(kernel, continues) => {
                    let Outer { count, strides } = &instruction.outer[instruction.outer.len() - 1];
                    let (len, strides) = (self.count(*count), [strides[1], strides[2]]);
                    kernel(rows, cols, operands, Depth { len, strides, continues })
                }
                Action::Correlate(kernel, axes) => kernel(rows, cols, operands, axes),
                Action::Indexed(kernel, axes) => {
                    if let Err(index) = kernel(rows, cols, operands, axes) {
                        self.raised.add_bad_index(self.nest.nodes[instruction.nodes.start], index);
                    }
                }
                Action::Roll(copy, axes) => roll(*copy, (rows, cols), operands, axes),
                Action::Borrowed(_) => return self.call_borrowed(instruction, operands),
            }
        }
        if LOOK && instruction.flags != FlagUse::Untouched {
            let flags = fp::take_own() & self.raised.watched;
            if !flags.is_empty() && instruction.flags == FlagUse::Reported {
                self.blame(instruction, operands, flags);
            }
        }
    }

    fn call_borrowed(&mut self, instruction: &Instruction, operands: &[Operand]) {
        let Action::Borrowed(borrowed) = &instruction.action else { return };
        // Such a loop may take any time, so look for Ctrl-C before each call of it.
        if self.interruption.check() {
            return;
        }
        // NumPy puts the output last, and no ufunc has more than three inputs.
        let operands: [_; 4] = array::from_fn(|at| *operands.get(at + 1).unwrap_or(&operands[0]));
        let strides = operands.map(|operand| operand.col_stride);
        let mut pointers = operands.map(|operand| operand.ptr);
        for _ in 0..self.count(instruction.rows) {
            // SAFETY: as in `call`, one row at a time.
            unsafe { borrowed.call(&pointers, &[self.count(instruction.cols) as isize], &strides) };
            self.raised.collect(self.nest.nodes[instruction.nodes.start]);
            for (pointer, operand) in pointers.iter_mut().zip(&operands) {
                *pointer = pointer.wrapping_offset(operand.row_stride);
            }
        }
    }

    /// Finds the node that raised `flags`. A chain is run again link by link, which its output,
    /// never one of its inputs, allows.
    #[cold]
    fn blame(&mut self, instruction: &Instruction, operands: &[Operand], flags: Flags) {
        let nodes = &self.nest.nodes[instruction.nodes.clone()];
        let Action::Chain(kernel, links) = &instruction.action else {
            return self.raised.add(nodes[0], flags);
        };
        let known = nodes.iter().filter_map(|node| self.raised.by_node.get(node));
        if known.fold(flags, |new, &known| new & !known).is_empty() {
            return;
        }
        let (rows, cols) = (self.count(instruction.rows), self.count(instruction.cols));
        let (mut seed, mut rest) = (operands[1], operands[2..].iter());
        for (link, &node) in links.iter().zip(nodes) {
            let mut step: SmallVec<[Operand; 3]> = smallvec![operands[0], seed];
            step.extend(link.is_binary().then(|| rest.next().copied()).flatten());
            // SAFETY: the same blocks as in `call`. A kernel's output may be exactly its input.
            unsafe { kernel(rows, cols, &step, &[*link]) };
            self.raised.collect(node);
            seed = operands[0];
        }
    }
}

/// A single row of elements that are `stride` apart.
pub(super) fn row(ptr: *mut u8, stride: usize) -> Operand {
    Operand { ptr, row_stride: 0, col_stride: stride as isize }
}
