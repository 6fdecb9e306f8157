//! One call of a plan: stage after stage, with the buffers that each needs.

use anyshape_graph::layout::Evaluate;
use anyshape_graph::{NodeId, Op};
use anyshape_kernels::OutOfBounds;
use anyshape_kernels::fp::Flags;
use smallvec::SmallVec;

use crate::halt::Halt;
use crate::machine::{Held, Machine};
use crate::nest::{Nest, Raised};
use crate::plan::Source;
use crate::program::{Program, Stage};
use crate::schedule::{Refusal, Schedule};
use crate::{Argument, ExecutionPlan, Header, Host, HostArray, RunError, Scalars};

/// NumPy's words for each flag, in the order in which it reports them.
const WARNINGS: [(Flags, &str); 4] = [
    (Flags::DIVIDE, "divide by zero"),
    (Flags::OVERFLOW, "overflow"),
    (Flags::UNDERFLOW, "underflow"),
    (Flags::INVALID, "invalid value"),
];

/// The results of a call, in the order of the graph's outputs.
pub type Outputs<A> = SmallVec<[A; 2]>;

/// The sizes and strides that tell one schedule of a stage from another.
type Key = SmallVec<[isize; 32]>;

#[inline]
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
    arrays: Held<H::Array>,
    machine: Machine<'a>,
}

impl ExecutionPlan {
    /// Takes a schedule whose first stage is ready for `arguments`, and points it at them.
    pub(crate) fn schedule_for<A: HostArray>(
        &self,
        arguments: &[Argument<A>],
        scalars: &Scalars,
    ) -> Result<Box<Schedule>, Refusal> {
        let header = |&(position, node): &(usize, NodeId)| {
            Some((node, arguments[position].array()?.header()))
        };
        let headers = || self.inputs.iter().filter_map(header);
        let mut key: Key =
            self.shaping_ints.iter().map(|&number| scalars.symbols[number] as isize).collect();
        let mut is_aligned = true;
        for (_, header) in headers() {
            extend_key(&mut key, &header);
            is_aligned &= header.is_aligned();
        }
        key.push(is_aligned.into());
        let mut schedule = self.take_schedule(&key);
        if !schedule.is_ready(0, &key) {
            schedule.is_aligned = is_aligned;
            headers().for_each(|(node, header)| schedule.layouts[node] = header.layout());
            schedule.prepare(self, 0, &key, self.symbols.with(&scalars.symbols))?;
        }
        headers().for_each(|(node, header)| schedule.buffers[node.index()] = header.data);
        Ok(schedule)
    }

    /// Runs on arguments that the graph's spec has admitted into `scalars`.
    pub(crate) fn run<H: Host>(
        &self,
        host: &H,
        (arguments, scalars): (&[Argument<H::Array>], &mut Scalars),
        warnings: Flags,
    ) -> Result<Outputs<H::Array>, RunError<H::Error>> {
        let mut schedule =
            self.schedule_for(arguments, scalars).map_err(|refusal| match refusal {
                Refusal::Mismatch(mismatch) => RunError::Mismatch(mismatch),
                Refusal::TooBig => RunError::TooBig,
            })?;
        let program = schedule.program.clone().expect("a schedule with a stage has a program");
        let raised = Raised::watching(warnings | self.always_watched);
        let machine =
            Machine { plan: self, schedule: &mut schedule, blocks: Held(SmallVec::new()), raised };
        let mut call = Call { host, arguments, scalars, arrays: Held(SmallVec::new()), machine };
        let outputs = call.run(&program, warnings);
        drop(call);
        self.keep_schedule(schedule);
        outputs
    }
}

impl<H: Host> Call<'_, H> {
    fn run(
        &mut self,
        program: &Program,
        warnings: Flags,
    ) -> Result<Outputs<H::Array>, RunError<H::Error>> {
        for (number, stage) in program.stages.iter().enumerate() {
            self.evaluate_numbers(number)?;
            self.allocate(stage).map_err(RunError::Host)?;
            if let Err(error) = self.run_stage(number, stage) {
                self.warn_of_flags(warnings).map_err(RunError::Host)?;
                return Err(error);
            }
        }
        self.warn_of_sizes().and_then(|()| self.warn_of_flags(warnings)).map_err(RunError::Host)?;
        let outputs = &self.machine.plan.graph.outputs;
        let mut arrays = Outputs::new();
        for (position, &output) in outputs.iter().enumerate() {
            // Each output is an object of its own, and none is one of the caller's.
            let is_input = self.input(self.machine.schedule.homes[output]).is_some();
            arrays.push(
                self.export(output, is_input || outputs[..position].contains(&output))
                    .map_err(RunError::Host)?,
            );
        }
        Ok(arrays)
    }

    fn evaluate_numbers(&mut self, stage: usize) -> Result<(), RunError<H::Error>> {
        let Machine { plan, schedule, .. } = &mut self.machine;
        for (node, source) in &plan.arrivals[stage].numbers {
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
        for &buffer in stage.allocates.iter().filter(|&&buffer| schedule.homes[buffer] == buffer) {
            let (node, layout) = (&plan.graph.nodes[buffer], &schedule.layouts[buffer]);
            let array = self.host.allocate(node.dtype(), layout)?;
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
            self.arrays.0.push((buffer, array));
        }
        Ok(())
    }

    fn run_stage(&mut self, number: usize, stage: &Stage) -> Result<(), RunError<H::Error>> {
        self.run_steps(number, stage)?;
        if let Some(call) = stage.call {
            self.call_host(call, number + 1)?;
            self.arrays.release(&stage.releases);
        }
        Ok(())
    }

    fn run_steps(&mut self, number: usize, stage: &Stage) -> Result<(), RunError<H::Error>> {
        let machine = &mut self.machine;
        let mut done = Ok(());
        if Nest::is_large(machine.schedule.stages[number].cycles) {
            let work = &mut || done = machine.run(number, stage, Some(H::is_interrupted));
            self.host.detach(work).map_err(RunError::Host)?;
        } else {
            done = machine.run(number, stage, None);
        }
        done.map_err(|halt| match halt {
            Halt::OutOfMemory(bytes) => RunError::OutOfMemory(bytes),
            Halt::BadIndex(gather, OutOfBounds { position, index }) => {
                let Machine { plan, schedule, .. } = &self.machine;
                let (table, axes) = plan.graph.nodes[gather].table().expect("it is a gather");
                let axis = axes.iter().nth(position).expect("each index has an axis");
                let (size, origin) =
                    (schedule.layouts[table].dims[axis], plan.graph.origin(gather));
                RunError::BadIndex { index, axis, size, origin: origin.clone() }
            }
            Halt::Interrupted => unreachable!("the host has failed, as it does once interrupted"),
        })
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
        let home = schedule.homes[value];
        let held = self.arrays.position(home).map(|position| &self.arrays.0[position].1);
        let owner =
            held.or_else(|| self.input(home)).expect("the host owns each buffer that it sees");
        if !as_view && (value == home || !matches!(plan.graph.nodes[value].op, Op::View(_))) {
            return Ok(owner.clone());
        }
        // SAFETY: a value's layout lies within its buffer, and is measured from its first element.
        unsafe { self.host.view(owner, &schedule.layouts[value]) }
    }

    /// Runs a host call, and schedules the stage that follows for what it has returned.
    fn call_host(&mut self, id: NodeId, next: usize) -> Result<(), RunError<H::Error>> {
        let plan = self.machine.plan;
        let node = &plan.graph.nodes[id];
        let Op::Call(call) = &node.op else { unreachable!("only a host call ends a stage") };
        let arguments: Result<SmallVec<[_; 4]>, _> =
            node.operands.iter().map(|&operand| self.export(operand, false)).collect();
        let results = arguments.and_then(|arguments| self.host.call(call, &arguments));
        let (results, expected) = (results.map_err(RunError::Host)?, &plan.arrivals[next].results);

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
            schedule.layouts[result] = header.layout();
            schedule.buffers[result.index()] = header.data;
            self.arrays.0.push((result, array));
        }
        if !is_as_declared {
            schedule.stages.truncate(next);
            return Err(RunError::Misdeclared(call.name.to_string()));
        }
        if !schedule.is_ready(next, &key) {
            schedule
                .prepare(plan, next, &key, plan.symbols.with(symbols))
                .map_err(|_| too_big(next))?;
        }
        Ok(())
    }

    fn warn_of_sizes(&self) -> Result<(), H::Error> {
        let plan = self.machine.plan;
        for (notice, formula) in plan.graph.notices.iter().zip(&plan.notices) {
            let holds = |value| notice.condition.comparison().holds(value, 0);
            if formula.evaluate(&self.scalars.symbols).is_some_and(holds) {
                self.host.warn(&notice.message, &plan.graph.origins[notice.origin.index()])?;
            }
        }
        Ok(())
    }

    fn warn_of_flags(&self, warnings: Flags) -> Result<(), H::Error> {
        let Machine { plan, raised, .. } = &self.machine;
        if raised.by_node.is_empty() {
            return Ok(());
        }
        let mut raised: Vec<_> = raised.by_node.iter().collect();
        raised.sort_unstable_by_key(|(node, _)| **node);
        for (&node, &flags) in raised {
            let origin = plan.graph.origin(node);
            let [warn, ignore] =
                [origin.error_state.warn, origin.error_state.ignore].map(Flags::from_bits);
            let reported = flags & (warnings | warn) & !ignore;
            let step = origin.step.as_deref().unwrap_or(plan.graph.nodes[node].op.name());
            for (_, what) in WARNINGS.iter().filter(|(flag, _)| !(reported & *flag).is_empty()) {
                self.host.warn(&format!("{what} encountered in {step}"), origin)?;
            }
        }
        Ok(())
    }
}

/// A size has left the range of addresses. Before the first stage has run, nothing has happened yet.
fn too_big<E>(stage: usize) -> RunError<E> {
    if stage == 0 { RunError::TooBig } else { RunError::OutOfMemory(usize::MAX) }
}
