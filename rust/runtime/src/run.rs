//! One call of a plan.
//!
//! Each stage evaluates its Python numbers, allocates its results, runs its steps, gives any
//! warnings, and ends with a host call, whose results may settle the next stage's sizes. So
//! `np.sort(x * 2) + 1` has two stages: the product and the sort, and then the sum.

use std::sync::Arc;

use anyshape_graph::layout::Evaluate;
use anyshape_graph::{NodeId, Op};
use anyshape_kernels::OutOfBounds;
use anyshape_kernels::fp::Flags;
use smallvec::SmallVec;

use crate::halt::Halt;
use crate::machine::{LiveBuffers, Machine};
use crate::nest::{Nest, Raised};
use crate::plan::Source;
use crate::program::{Program, Stage};
use crate::schedule::{Schedule, ScheduleError};
use crate::warnings::{Reporter, Warned};
use crate::{Argument, ExecutionPlan, Header, Host, HostArray, RunError, Scalars};

/// The results of a call, in the order of the graph's outputs.
pub type Outputs<A> = SmallVec<[A; 2]>;

/// The operands of a stage: the sizes and strides of the arrays that it is given, and then ints.
type Key = SmallVec<[isize; 32]>;

#[inline(always)]
fn extend_key(key: &mut Key, header: &Header<'_>) {
    for (&size, &stride) in header.dims.iter().zip(header.strides) {
        key.push(size as isize);
        key.push(stride);
    }
}

struct Call<'a, H: Host> {
    host: &'a H,
    arguments: &'a [Argument<H::Array>],
    scalars: &'a mut Scalars,
    arrays: LiveBuffers<H::Array>,
    machine: Machine<'a>,
    /// The flags that the caller wants to hear of.
    warnings: Flags,
    warned: Warned,
}

impl ExecutionPlan {
    /// Takes a schedule whose first stage is ready for `arguments`, and points it at them.
    pub(crate) fn schedule_for<A: HostArray>(
        &self,
        arguments: &[Argument<A>],
        scalars: &Scalars,
        is_interrupted: &mut dyn FnMut() -> bool,
    ) -> Result<Box<Schedule>, ScheduleError> {
        let header = |&(position, node): &(usize, NodeId)| {
            Some((node, arguments[position].array()?.header()))
        };
        let headers = || self.inputs.iter().filter_map(header);
        let (mut key, mut is_aligned, symbols) = (Key::new(), true, &scalars.symbols[..]);
        for (_, header) in headers() {
            extend_key(&mut key, &header);
            is_aligned &= header.is_aligned();
        }
        key.push(is_aligned.into());
        let len = key.len();
        self.shaping_ints.iter().for_each(|&number| key.push(symbols[number] as isize));
        let (mut schedule, is_ready) = self.take_schedule((&key, &key[..len]), symbols)?;
        if !is_ready {
            schedule.set_aligned(is_aligned);
            headers().for_each(|(node, header)| schedule.set_layout(node, &header));
            if let Err(error) = schedule.update(self, 0, &key, symbols, is_interrupted) {
                self.keep_schedule(schedule);
                return Err(error);
            }
        }
        headers().for_each(|(node, header)| schedule.buffers[node.index()] = header.data);
        Ok(schedule)
    }

    /// Runs on arguments that the graph's spec has admitted into `scalars`, and `give`s each output.
    pub(crate) fn run<H: Host>(
        &self,
        host: &H,
        (arguments, scalars): (&[Argument<H::Array>], &mut Scalars),
        warnings: Flags,
        give: impl FnMut(H::Array),
    ) -> Result<(), RunError<H::Error>> {
        let mut schedule =
            self.scheduling(host, 0, |check| self.schedule_for(arguments, scalars, check))?;
        // SAFETY: a schedule keeps its program for life, and outlives the call. A clone would cost
        // two locked instructions.
        let program = unsafe { &*Arc::as_ptr(&schedule.program) };
        let raised = Raised::watching(warnings | self.always_watched);
        let undo = (self.warns_and_writes && host.warnings_may_raise()).then(Box::default);
        let machine = Machine {
            plan: self,
            schedule: &mut schedule,
            blocks: LiveBuffers::new(),
            raised,
            undo,
        };
        let (arrays, warned) = (LiveBuffers::new(), Warned::default());
        let mut call = Call { host, arguments, scalars, arrays, machine, warnings, warned };
        let ran = call.run(program, give).map_err(|error| call.undone(error));
        drop(call);
        self.keep_schedule(schedule);
        ran
    }

    /// Runs `work`, which schedules `stage` and is given a way to ask whether it should stop.
    #[inline]
    fn scheduling<H: Host, T>(
        &self,
        host: &H,
        stage: usize,
        work: impl FnOnce(&mut dyn FnMut() -> bool) -> Result<T, ScheduleError>,
    ) -> Result<T, RunError<H::Error>> {
        let mut error = None;
        let done = work(&mut || {
            error = host.check_interruption().err();
            error.is_some()
        });
        done.map_err(|why| match why {
            ScheduleError::Mismatch(mismatch) => RunError::Mismatch(mismatch),
            ScheduleError::TooBig => too_big(stage),
            ScheduleError::OutOfBounds(node) => {
                RunError::OutOfBounds(self.graph.origin(node).clone())
            }
            ScheduleError::Interrupted => RunError::Host(error.expect("the host has failed")),
        })
    }
}

impl<H: Host> Call<'_, H> {
    fn run(
        &mut self,
        program: &Program,
        mut give: impl FnMut(H::Array),
    ) -> Result<(), RunError<H::Error>> {
        for (number, stage) in program.stages.iter().enumerate() {
            self.evaluate_numbers(number)?;
            self.allocate(stage).map_err(RunError::Host)?;
            let done = self.run_steps(number, stage);
            self.warn(done.is_ok() && stage.call.is_none()).map_err(RunError::Host)?;
            done?;
            if let Some(call) = stage.call {
                if self.machine.plan.graph.nodes[call].op.is_effect_call() {
                    // An effect cannot be taken back, so from here on the call cannot be run again.
                    self.machine.undo = None;
                } else if self.machine.undo.is_some() {
                    self.save_for_host(call, &program.stages[number + 1..])?;
                }
                self.call_host(call, number + 1)?;
                self.arrays.release(&stage.releases, &mut self.machine.schedule.positions);
            }
        }
        let plan = self.machine.plan;
        for (&output, &is_repeated) in plan.graph.outputs.iter().zip(&plan.repeated_outputs) {
            // Each output is an object of its own, and none is one of the caller's.
            let is_input = plan.is_input(self.machine.schedule.memory.buffer_of[output]);
            give(self.export(output, is_input || is_repeated).map_err(RunError::Host)?);
        }
        Ok(())
    }

    /// Gives the warnings that are due, before a host call or when the call `is_over`.
    #[inline]
    fn warn(&mut self, is_over: bool) -> Result<(), H::Error> {
        let Machine { plan, raised, .. } = &mut self.machine;
        if raised.by_node.is_empty() && (!is_over || plan.size_warnings.is_empty()) {
            return Ok(());
        }
        let (host, wanted, symbols) = (self.host, self.warnings, &self.scalars.symbols[..]);
        let mut reporter = Reporter { host, plan, wanted, symbols, warned: &mut self.warned };
        reporter.warn(std::mem::take(&mut raised.by_node), is_over)
    }

    /// Saves the argument that the host `call` writes, if it writes one, ahead of the `later`
    /// stages.
    #[cold]
    fn save_for_host(&mut self, call: NodeId, later: &[Stage]) -> Result<(), RunError<H::Error>> {
        let Machine { plan, schedule, undo, .. } = &mut self.machine;
        let input = schedule.memory.buffer_of[call];
        if !plan.is_input(input) {
            return Ok(());
        }
        // The host stops where NumPy does, so a copy of the whole is needed only before more steps.
        if later.iter().all(|stage| stage.steps.is_empty()) && plan.size_warnings.is_empty() {
            *undo = None;
        }
        let Some(undo) = undo else { return Ok(()) };
        let itemsize = plan.graph.nodes[input].dtype().itemsize();
        let whole = &schedule.memory.layouts[input];
        // SAFETY: it is the layout of an argument.
        unsafe { undo.save((input, schedule.buffers[input.index()], itemsize), whole, whole) }
            .map_err(|halt| self.halted(halt))
    }

    /// `error`, with the call's writes taken back if it is a warning that has been raised.
    #[cold]
    fn undone(&mut self, error: RunError<H::Error>) -> RunError<H::Error> {
        match (error, self.machine.undo.take()) {
            (RunError::Host(error), Some(undo)) if self.host.is_warning(&error) => {
                // SAFETY: the log holds only parts of arguments, which the spec found writable.
                unsafe { undo.restore() };
                RunError::Undone
            }
            (error, _) => error,
        }
    }

    fn evaluate_numbers(&mut self, stage: usize) -> Result<(), RunError<H::Error>> {
        let Machine { plan, schedule, .. } = &mut self.machine;
        for (node, source) in &plan.stage_inputs[stage].numbers {
            schedule.numbers[*node] = match source {
                Source::Float(float) => self.scalars.floats[float.index()].to_bits(),
                Source::Int(formula) => {
                    formula.evaluate(&self.scalars.symbols).ok_or_else(|| too_big(stage))? as u64
                }
            };
            schedule.buffers[node.index()] = (&raw mut schedule.numbers[*node]).cast();
        }
        Ok(())
    }

    fn allocate(&mut self, stage: &Stage) -> Result<(), H::Error> {
        let Machine { plan, schedule, .. } = &mut self.machine;
        let memory = &schedule.memory;
        for &buffer in stage.allocates.iter().filter(|&&buffer| memory.buffer_of[buffer] == buffer)
        {
            let (node, layout) = (&plan.graph.nodes[buffer], &memory.layouts[buffer]);
            let is_zeroed = schedule.program.zeroed.contains(&buffer);
            let allocate = if is_zeroed { H::allocate_zeroed } else { H::allocate };
            let array = allocate(self.host, node.dtype(), layout)?;
            let data = array.header().data;
            let contents = match &node.op {
                Op::Constant(literal) => Some(literal.as_ptr()),
                Op::Number(_) => Some((&raw const schedule.numbers[buffer]).cast()),
                _ => None,
            };
            if let Some(contents) = contents {
                // SAFETY: both are dense arrays of the node's type, and the second is new.
                unsafe {
                    data.copy_from_nonoverlapping(contents, layout.len() * node.dtype().itemsize())
                };
            }
            schedule.buffers[buffer.index()] = data;
            self.arrays.add(buffer, array, &mut schedule.positions);
        }
        Ok(())
    }

    fn run_steps(&mut self, number: usize, stage: &Stage) -> Result<(), RunError<H::Error>> {
        let machine = &mut self.machine;
        let mut done = Ok(());
        if Nest::is_large(machine.schedule.stages[number].cycles) {
            let work = &mut || done = machine.run(number, stage, Some(H::is_interrupted));
            if let Err(error) = self.host.detach(work) {
                // A tile that was cut short has computed on whatever its registers held.
                self.machine.raised.by_node.clear();
                return Err(RunError::Host(error));
            }
        } else {
            done = machine.run(number, stage, None);
        }
        done.map_err(|halt| self.halted(halt))
    }

    #[cold]
    fn halted(&self, halt: Halt) -> RunError<H::Error> {
        match halt {
            Halt::OutOfMemory(bytes) => RunError::OutOfMemory(bytes),
            Halt::BadIndex(node, OutOfBounds { position, index, size }) => {
                let graph = &self.machine.plan.graph;
                let axes = match &graph.nodes[node].op {
                    Op::Gather(axes) => *axes,
                    Op::Scatter(scatter) => scatter.axes,
                    _ => unreachable!("no other op has indices"),
                };
                let axis = axes.iter().nth(position).expect("each index has an axis");
                RunError::BadIndex { index, axis, size, origin: graph.origin(node).clone() }
            }
            Halt::Interrupted => unreachable!("the host has failed, as it does once interrupted"),
        }
    }

    fn input(&self, node: NodeId) -> Option<&H::Array> {
        match self.machine.plan.graph.nodes[node].op {
            Op::Input(position) => self.arguments[position].array(),
            _ => None,
        }
    }

    /// `value` as an array of the host's: the owner of its buffer if it is all of that, or a view.
    fn export(&self, value: NodeId, as_view: bool) -> Result<H::Array, H::Error> {
        let Machine { plan, schedule, .. } = &self.machine;
        let buffer_node = schedule.memory.buffer_of[value];
        let held = self.arrays.get(buffer_node, &schedule.positions);
        let owner = held
            .or_else(|| self.input(buffer_node))
            .expect("the host owns each buffer that it sees");
        if !as_view && (value == buffer_node || !matches!(plan.graph.nodes[value].op, Op::View(_)))
        {
            return Ok(owner.clone());
        }
        // SAFETY: a value's layout lies within its buffer, and is measured from its first element.
        unsafe { self.host.view(owner, &schedule.memory.layouts[value]) }
    }

    /// Runs a host call, and schedules the stage that follows for what it has returned.
    fn call_host(&mut self, id: NodeId, next: usize) -> Result<(), RunError<H::Error>> {
        let plan = self.machine.plan;
        let node = &plan.graph.nodes[id];
        let Op::Call(call) = &node.op else { unreachable!("only a host call ends a stage") };
        let arguments: Result<SmallVec<[_; 4]>, _> =
            node.operands.iter().map(|&operand| self.export(operand, false)).collect();
        let results = arguments.and_then(|arguments| self.host.call(call, &arguments));
        let (results, expected) =
            (results.map_err(RunError::Host)?, &plan.stage_inputs[next].results);

        let schedule = &mut *self.machine.schedule;
        let symbols = &mut self.scalars.symbols;
        let mut is_as_declared = results.len() == expected.len();
        let mut key = Key::new();
        for (&result, array) in expected.iter().zip(results) {
            let (node, header) = (&plan.graph.nodes[result], array.header());
            is_as_declared &=
                header.dtype == node.dtype() && header.dims.len() == node.dims().len();
            for (dim, &size) in node.dims().iter().zip(header.dims) {
                if dim.as_symbol().and_then(|symbol| plan.symbols.number(symbol))
                    == Some(symbols.len())
                {
                    symbols.push(size as i64);
                }
                is_as_declared &= plan.symbols.with(symbols).value(dim) == Some(size as i64);
            }
            extend_key(&mut key, &header);
            schedule.buffers[result.index()] = header.data;
            self.arrays.add(result, array, &mut schedule.positions);
        }
        if !is_as_declared {
            return Err(RunError::Misdeclared(call.short_name().into()));
        }
        if !schedule.is_ready(next, &key) {
            for &result in expected {
                let array =
                    self.arrays.get(result, &schedule.positions).expect("it was just added");
                schedule.set_layout(result, &array.header());
            }
            plan.scheduling(self.host, next, |check| {
                schedule.update(plan, next, &key, symbols, check)
            })?;
        }
        Ok(())
    }
}

/// A size has left the range of addresses. Before the first stage has run, nothing has happened
/// yet.
fn too_big<E>(stage: usize) -> RunError<E> {
    if stage == 0 { RunError::TooBig } else { RunError::OutOfMemory(usize::MAX) }
}
