//! Turning a fused program's values into instructions, and choosing where each value lives: in a
//! register, or in place in the array that it is read from or written to.

use anyshape_graph::Axes;
use anyshape_kernels::{FlagUse, Kernels, Reducer, Scanner};
use smallvec::SmallVec;

use super::assembler::{Assembler, Block, Operation, Walk};
use super::space::Space;
use super::tiling::Tiling;
use super::{Action, FIRST_STREAMED, Folding, Identity, Instruction, Nest, STATES, State};
use crate::fused::{Formula, Value};

struct Emitter<'a> {
    space: &'a Space<'a>,
    tiling: &'a Tiling,
    kernels: Kernels,
    code: Assembler<'a>,
    /// The block of each value so far.
    blocks: Vec<Block>,
    /// The buffers that the nest both reads and writes, in ascending order.
    updated: SmallVec<[usize; 8]>,
    /// The first instruction that advances a scan across tiles, or that scatters.
    first_change: usize,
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
    let (code, blocks) = (Assembler::new(space, tiling), Vec::with_capacity(space.axes.len()));
    let updated = updated(space);
    let mut emitter =
        Emitter { space, tiling, kernels, code, blocks, updated, first_change: usize::MAX };
    emitter.program();
    let mut sequences = space.fused.values.iter().map(|value| value.formula.sequence());
    emitter.code.nest.is_sequential = sequences.any(|axes| !(axes & emitter.code.split).is_empty());
    emitter.code.nest.folding = emitter.folding();
    emitter.code.nest.bursts = emitter.code.nest.plan_bursts(space, tiling);
    emitter.code.nest
}

fn updated(Space { fused, accesses, .. }: &Space<'_>) -> SmallVec<[usize; 8]> {
    let written = fused.writes.iter().copied().chain(fused.targets());
    let mut written: SmallVec<[usize; 8]> =
        written.map(|(_, place)| accesses[place].buffer).collect();
    written.sort_unstable();
    let read = fused.values.iter().filter_map(|value| match value.formula {
        Formula::Load(place) => Some(accesses[place].buffer),
        _ => None,
    });
    let mut both: SmallVec<_> = read.filter(|read| written.binary_search(read).is_ok()).collect();
    both.sort_unstable();
    both
}

/// A cheap operation on behalf of `value`, which touches no flag.
fn plain(action: Action, value: &Value, itemsize: usize) -> Operation<'_> {
    let (flags, walk) = (FlagUse::Untouched, Walk::Elementwise);
    Operation { action, flags, nodes: &value.nodes, itemsize, cost: 1, walk }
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
                let takes_strides = match value.formula {
                    // All of NumPy's loops take any strides, but for narrower elements a copy lets
                    // them use vectors.
                    Formula::Borrowed(_) => fused.values[operand].itemsize == 16,
                    Formula::Reduce { reducer, folded, .. } => {
                        reducer.is_ordered && (vector - folded).is_empty()
                    }
                    _ => false,
                };
                if !takes_strides {
                    demands[operand].vector_axes = demands[operand].vector_axes | vector;
                }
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
            let destination = direct.map(|place| self.code.in_memory(place));
            let block = self.value(index, value, demand, destination);
            self.blocks.push(block);
            for &operand in
                value.operands.iter().filter(|&&operand| demands[operand].last_use == index)
            {
                self.code.release(&mut self.blocks[operand]);
            }
        }
        let is_once_only = |instruction: &Instruction| {
            matches!(instruction.action, Action::Borrowed(_))
                || self.code.nest.operands[instruction.operands.start].slot as usize == STATES
        };
        let harmless = self.code.nest.body.iter().take(self.first_change);
        self.code.nest.repeatable = harmless.take_while(|&next| !is_once_only(next)).count();
        written_directly.sort_unstable();
        // Writes come last, so that a tile has read all that it needs of memory that it replaces.
        for &(value, place) in
            fused.writes.iter().filter(|(_, place)| written_directly.binary_search(place).is_err())
        {
            let (to, from) = (self.code.in_memory(place), self.blocks[value].clone());
            let mark = self.code.nest.body.len();
            self.copy(&fused.values[value], self.space.accesses[place].axes, &to, &from);
            if self.is_streamed(value) {
                self.code.nest.epilogue.extend(self.code.nest.body.drain(mark..));
            }
        }
    }

    fn folding(&self) -> Folding {
        let (fused, body) = (self.space.fused, &self.code.nest.body);
        let mut streamed =
            fused.values.iter().enumerate().filter_map(|(index, value)| match &value.formula {
                Formula::Reduce { reducer, folded, position } if self.is_streamed(index) => {
                    Some((reducer, *folded & self.space.live, position))
                }
                _ => None,
            });
        if streamed.clone().any(|(reducer, ..)| reducer.is_ordered) {
            return Folding::InOrder;
        }
        // A tile can be skipped only if it would write nothing, and could neither warn nor raise.
        let is_quiet = |instruction: &Instruction| {
            instruction.flags != FlagUse::Reported
                && !matches!(instruction.action, Action::Indexed(..))
        };
        // Over several axes, a later tile may hold an earlier position.
        let can_stop = !self.code.nest.states.is_empty()
            && !self.code.nest.is_sequential
            && streamed.all(|(reducer, folded, position)| {
                reducer.is_settled.is_some() && (position.is_none() || folded.len() == 1)
            })
            && fused.writes.iter().all(|&(value, _)| self.is_streamed(value))
            && body.iter().all(is_quiet);
        if can_stop { Folding::UntilSettled } else { Folding::Pairwise }
    }

    fn is_streamed(&self, value: usize) -> bool {
        !((self.space.iterated(value) - self.space.axes[value]) & self.code.split).is_empty()
    }

    /// Whether `value` is a product that one call of its kernel does not finish.
    fn needs_states(&self, value: usize) -> bool {
        let depth = self.space.iterated(value) - self.space.axes[value];
        self.is_streamed(value) || self.tiling.volume(depth) == 0
    }

    /// Whether the nest both reads and writes the buffer of `place`.
    fn is_updated_in_place(&self, place: usize) -> bool {
        self.updated.binary_search(&self.space.accesses[place].buffer).is_ok()
    }

    /// Whether the kernel of `value` can write straight to `place`.
    fn can_compute_into(&self, index: usize, place: usize) -> bool {
        let (value, access) = (&self.space.fused.values[index], &self.space.accesses[place]);
        let dense = |axis| access.strides[axis] == value.itemsize as isize;
        self.space.is_aligned
            && !matches!(value.formula, Formula::Load(_) | Formula::Reduce { .. })
            && !self.needs_states(index)
            && access.axes == self.space.axes[index]
            && self.tiling.innermost(access.axes).is_none_or(dense)
            && !self.is_updated_in_place(place)
    }

    fn value(
        &mut self,
        index: usize,
        value: &'a Value,
        demand: &Demand,
        mut destination: Option<Block>,
    ) -> Block {
        let (axes, mut walk) = (self.space.axes[index], Walk::Elementwise);
        let mut inputs: SmallVec<[Block; 3]> =
            value.operands.iter().map(|&operand| self.blocks[operand].clone()).collect();
        let (action, flags) = match &value.formula {
            Formula::Load(place) => return self.load(value, *place, demand),
            Formula::Reduce { reducer, position, .. } => {
                inputs.extend(position.map(|place| self.code.in_memory(place)));
                let accumulate = Operation {
                    flags: reducer.accumulate.flags,
                    ..plain(Action::Kernel(reducer.accumulate.run), value, reducer.state_size)
                };
                return self.reduce(index, value, (reducer, accumulate), &inputs);
            }
            Formula::Product { multiplier, sum, folded } => {
                let (iterated, continues) = (self.space.iterated(index), self.needs_states(index));
                let is_along = self.tiling.innermost(iterated).is_some_and(|x| folded.contains(x));
                let kernel = if is_along { multiplier.along } else { multiplier.across };
                let multiply = Operation {
                    flags: FlagUse::Reported,
                    walk: Walk::Product { depth: iterated - axes, is_along },
                    ..plain(Action::Product(kernel, continues), value, value.itemsize)
                };
                if continues {
                    return self.reduce(index, value, (sum, multiply), &inputs);
                }
                let output =
                    destination.unwrap_or_else(|| self.code.register(axes, value.itemsize));
                self.code.instruction(multiply, iterated, &output, &inputs);
                return output;
            }
            Formula::Scan { scanner, along } => {
                inputs.push(self.carries(value, scanner, axes, *along));
                walk = Walk::Carried;
                (Action::Kernel(scanner.advance.run), scanner.advance.flags)
            }
            Formula::Scatter { scatterer, target, .. } => {
                self.first_change = self.first_change.min(self.code.nest.body.len());
                destination = Some(self.code.in_memory(*target));
                let axes = self.space.accesses[*target].indexed.clone();
                (Action::Indexed(scatterer.run, axes), scatterer.flags)
            }
            Formula::Correlate(kernel, places) => {
                inputs.extend(places.iter().map(|&place| self.code.in_memory(place)));
                let axes = places.iter().flat_map(|&place| &self.space.accesses[place].indexed);
                (Action::Correlate(*kernel, axes.copied().collect()), FlagUse::Spurious)
            }
            Formula::Iota(place) => {
                inputs.push(self.code.in_memory(*place));
                (Action::Kernel(self.kernels.iota()), FlagUse::Untouched)
            }
            Formula::Gather(kernel, table) => {
                inputs.insert(0, self.code.in_memory(*table));
                let axes = self.space.accesses[*table].indexed.clone();
                (Action::Indexed(*kernel, axes), FlagUse::Untouched)
            }
            Formula::Roll(copy, places) => {
                inputs.extend(places.iter().map(|&place| self.code.in_memory(place)));
                let axes = self.space.accesses[places[0]].indexed.clone();
                (Action::Roll(*copy, axes), FlagUse::Untouched)
            }
            Formula::Kernel(kernel) => (Action::Kernel(kernel.run), kernel.flags),
            Formula::Borrowed(borrowed) => (Action::Borrowed(*borrowed), FlagUse::Reported),
            Formula::Chain(kernel, links) => {
                (Action::Chain(*kernel, links[..].into()), FlagUse::Reported)
            }
        };
        let output = destination.unwrap_or_else(|| self.code.register(axes, value.itemsize));
        let Value { nodes, itemsize, cost, .. } = value;
        self.code.instruction(
            Operation { action, flags, nodes, itemsize: *itemsize, cost: *cost, walk },
            axes,
            &output,
            &inputs,
        );
        output
    }

    /// The elements of `place`: where they lie if kernels can use them there, and else a copy.
    fn load(&mut self, value: &Value, place: usize, demand: &Demand) -> Block {
        let (access, source) = (&self.space.accesses[place], self.code.in_memory(place));
        let dense = |axis| access.strides[axis] == value.itemsize as isize;
        let outlives_writes = self.is_updated_in_place(place)
            && (demand.destination.is_some() || self.space.fused.targets().next().is_some());
        if (demand.vector_axes & access.axes).iter().all(dense)
            && self.space.is_aligned
            && !outlives_writes
        {
            return source;
        }
        let register = self.code.register(access.axes, value.itemsize);
        self.copy(value, access.axes, &register, &source);
        register
    }

    /// The block in which the scan `value`, over `axes`, keeps the last result of each line.
    fn carries(&mut self, value: &Value, scanner: &Scanner, axes: Axes, along: Axes) -> Block {
        let (size, mark) = (value.itemsize, self.code.nest.body.len());
        let carries = self.code.register(axes - along, size);
        let fill = Action::Fill(self.kernels.copy(size), Identity(scanner.identity).into());
        self.code.instruction(plain(fill, value, size), axes - along, &carries, &[]);
        let is_streamed = !(along & self.code.split).is_empty();
        if let Some(fill) = self.code.nest.body.get_mut(mark).filter(|_| is_streamed) {
            fill.depends = FIRST_STREAMED;
            self.first_change = self.first_change.min(mark + 1);
        }
        carries
    }

    /// The result of a reduction or a product, whose states `accumulate` adds `inputs` to.
    fn reduce(
        &mut self,
        index: usize,
        value: &Value,
        (reducer, accumulate): (&Reducer, Operation<'_>),
        inputs: &[Block],
    ) -> Block {
        let (axes, size, nodes) = (self.space.axes[index], reducer.state_size, &value.nodes[..]);
        let (copy, identity) = (self.kernels.copy(size), Identity(reducer.identity));
        let plain = |action| plain(action, value, size);
        let is_streamed = self.is_streamed(index);
        let states = if is_streamed {
            let (offset, len) = (self.code.nest.state_bytes, self.tiling.volume(axes));
            self.code.nest.state_bytes += (len * size).next_multiple_of(64);
            self.code.nest.states.push(State {
                offset,
                len,
                size,
                identity,
                copy,
                merge: reducer.merge,
                is_settled: reducer.is_settled,
                node: nodes[0],
            });
            Block {
                slot: STATES,
                place: None,
                offset: offset as isize,
                strides: self.code.dense_strides(axes, size),
                reusable: 0,
            }
        } else {
            let states = self.code.register(axes, size);
            self.code.instruction(plain(Action::Fill(copy, identity.into())), axes, &states, &[]);
            states
        };
        let mark = self.code.nest.body.len();
        self.code.instruction(accumulate, self.space.iterated(index), &states, inputs);
        if let Some(instruction) = self.code.nest.body.get_mut(mark).filter(|_| is_streamed) {
            instruction.depends = u64::MAX;
        }
        let Some(finish) = reducer.finish else { return states };
        let (mark, result) = (self.code.nest.body.len(), self.code.register(axes, value.itemsize));
        self.code.instruction(plain(Action::Kernel(finish)), axes, &result, &[states]);
        if is_streamed {
            self.code.nest.epilogue.extend(self.code.nest.body.drain(mark..));
        }
        result
    }

    fn copy(&mut self, value: &Value, axes: Axes, to: &Block, from: &Block) {
        let operation =
            plain(Action::Kernel(self.kernels.copy(value.itemsize)), value, value.itemsize);
        self.code.instruction(operation, axes, to, std::slice::from_ref(from));
    }
}
