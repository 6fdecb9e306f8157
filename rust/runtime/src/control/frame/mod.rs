//! One call of a control plan: it takes the steps that the register program asks for.

mod calls;
mod small;

use std::cell::RefCell;
use std::ops::Range;

use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_kernels::fp::Flags;
use anyshape_native::{self as native, Failed, Runtime, Turns};
use smallvec::SmallVec;

use crate::control::ControlPlan;
use crate::control::heap::{Heap, fill, out_of_memory};
use crate::control::kernel::{Element, pack};
use crate::control::piece::{LENT, Piece, PieceHost};
use crate::control::session::Session;
use crate::control::small::ARENA_BYTES;
use crate::control::step::{
    Class, Delivery, Descriptor, Shape, Site, Step, Stop, enter, reshape, take,
};
use crate::control::turns::{self, Rules};
use crate::scratch::Scratch;
use crate::warnings::{due, messages};
use crate::{Argument, Host, HostArray, Results, RunError, Scalars};

/// The work between two looks at the clock, in elements.
const WORK_BETWEEN_POLLS: u64 = 1 << 16;
/// What a piece counts for, unless it has been long enough to release the host's lock.
const WORK_OF_A_PIECE: u64 = 1 << 12;

pub struct Frame<'a, H: Host> {
    // It is dropped first, and so takes the lock back before any array of the host's is dropped.
    session: Session<'a, H>,
    heap: RefCell<Heap<H::Array>>,
    plan: &'a ControlPlan,
    arguments: &'a [Argument<H::Array>],
    scalars: &'a Scalars,
    /// The flags that the caller wants to hear of.
    warnings: Flags,
    /// The owners that were live when the rest were last freed, in ascending order.
    live: SmallVec<[u64; 16]>,
    /// Where the present step's words list the owners that are live, until the rest are freed.
    roots: Option<Range<usize>>,
    arena: Option<Scratch>,
    /// The work of the steps since the last poll.
    work: u64,
    results: &'a mut Results<H::Array>,
    /// Why a step has failed, if one has.
    outcome: Taken<H>,
}

type Taken<H> = Result<(), RunError<<H as Host>::Error>>;

impl<'a, H: Host> Frame<'a, H> {
    pub fn new(
        plan: &'a ControlPlan,
        host: &'a H,
        (arguments, scalars): (&'a [Argument<H::Array>], &'a Scalars),
        warnings: Flags,
        results: &'a mut Results<H::Array>,
    ) -> Self {
        let (session, heap) = (Session::new(host), Heap::new(arguments, &plan.tables).into());
        let (live, outcome) = (SmallVec::new(), Ok(()));
        Self {
            session,
            heap,
            plan,
            arguments,
            scalars,
            warnings,
            live,
            roots: None,
            arena: None,
            work: 0,
            results,
            outcome,
        }
    }

    /// The outcome of the call, given how its program `ran`.
    pub fn finish(&mut self, ran: Result<(), native::Stop>) -> Taken<H> {
        self.session.host();
        if let Err(RunError::BadIndex { .. } | RunError::OutOfMemory(_)) = self.outcome {
            self.session.flush().map_err(RunError::Host)?;
        }
        let Err(native::Stop::Exit(tag)) = ran else {
            return std::mem::replace(&mut self.outcome, Ok(()));
        };
        Err(match self.plan.stops[tag as usize].clone() {
            Stop::Exited(origin) => RunError::Exited(origin),
            Stop::TooBig => RunError::TooBig,
            Stop::OutOfBounds(origin) => RunError::OutOfBounds(origin),
            Stop::Misdeclared(name) => RunError::Misdeclared(name),
        })
    }

    #[inline(never)]
    fn take_step(&mut self, step: &Step, words: &mut [u64]) -> Taken<H> {
        match step {
            Step::Enter => {
                return enter((self.arguments, self.scalars), words).ok_or(RunError::TooBig);
            }
            Step::Return { outputs, gives_views } => self.give(outputs, *gives_views, words)?,
            Step::Piece { number, symbols, inputs, classes } => {
                let class = classes.iter().copied().find(|class| class.is_seen).unwrap_or_default();
                self.run_piece(&self.plan.pieces[*number], (*symbols, inputs), class, words)?;
            }
            Step::Box(dtype, class) => {
                let array = self.piece_host(*class).make((*dtype, &Layout::default()), false)?;
                // SAFETY: the array is new, and of that dtype.
                unsafe { fill(&array.header(), pack(*dtype, &mut &*words)) };
                put([array], words)?;
            }
            &Step::New(dtype, rank, class) | &Step::Zeros(dtype, rank, class) => {
                let dims = words[..rank].iter().map(|&dim| dim as usize).collect();
                let layout = Layout::row_major(dims, dtype.itemsize());
                let layout = layout.ok_or(RunError::OutOfMemory(usize::MAX))?;
                let array = self
                    .piece_host(class)
                    .make((dtype, &layout), matches!(step, Step::Zeros(..)))?;
                words[..2].copy_from_slice(&[array.owner, array.data.expose_provenance() as u64]);
            }
            Step::Arena => {
                let arena = self.arena.insert(Scratch::new(ARENA_BYTES).map_err(out_of_memory)?);
                words[0] = arena.as_ptr().expose_provenance() as u64;
            }
            Step::Reshape { ranks, itemsize } => reshape(*ranks, *itemsize, words),
            Step::Call(call, operands, results) => {
                self.call_host(call, operands, results, words)?
            }
            &Step::Generator(generator) => {
                words[0] =
                    self.session.generators.word(generator).as_ptr().expose_provenance() as u64;
            }
            Step::Draw(draw, call, operands) => {
                words[0] = self.draw((draw, call), operands, words)?
            }
            Step::Direct(..) | Step::Chain(_) | Step::Matrix(..) | Step::Turns(..) => {
                unreachable!("it is taken elsewhere")
            }
            &Step::Append { list, dtype, form } => {
                let element = pack(dtype, &mut &*words);
                self.session.host().append(list, (dtype, element), form).map_err(RunError::Host)?;
            }
            Step::Kernel(kernel) => kernel.step(words),
            Step::Replay(sites, delivery) => self.replay(sites, *delivery, words)?,
            Step::Warn(..) if words[0] == 0 => {}
            Step::Warn(message, origin) => self.session.hold(message.to_string(), origin),
            Step::Flush => self.session.flush().map_err(RunError::Host)?,
            &Step::BadIndex(axis, ref origin) => {
                let (index, size, origin) = (words[0] as i64, words[1] as usize, origin.clone());
                return Err(RunError::BadIndex { index, axis, size, origin });
            }
        }
        Ok(())
    }

    fn free_dead(&mut self, words: &[u64]) {
        if let Some(roots) = self.roots.take() {
            self.live.clear();
            self.live.extend_from_slice(&words[roots]);
            self.live.sort_unstable();
            self.heap.get_mut().keep_only(&self.live, || _ = self.session.host());
        }
    }

    fn piece_host(&self, class: Class) -> PieceHost<'_, 'a, H> {
        PieceHost {
            session: &self.session,
            heap: &self.heap,
            toolkit: &self.plan.toolkit,
            warnings: self.warnings,
            is_seen: class.is_seen,
            refuses_warnings: false.into(),
            has_detached: false.into(),
        }
    }

    fn run_piece(
        &mut self,
        piece: &Piece,
        (symbols, inputs): (usize, &[Shape]),
        class: Class,
        words: &mut [u64],
    ) -> Taken<H> {
        // A plan's caches are locked only under the host's lock.
        self.session.host();
        let (mut given, mut arguments) = (&*words, SmallVec::<[_; 12]>::new());
        arguments.extend(take(&mut given, symbols).iter().map(|&x| Argument::Int(x as i64)));
        let mut lent = SmallVec::<[Element; 12]>::from_elem(Element::default(), inputs.len());
        for (&shape, element) in inputs.iter().zip(&mut lent) {
            arguments.push(Argument::Array(match shape {
                Shape::Array(dtype, rank) => Descriptor::read(dtype, rank, &mut given),
                Shape::Scalar(dtype) => {
                    *element = pack(dtype, &mut given);
                    let (data, dims, strides) =
                        (element.as_mut_ptr().cast(), PerAxis::new(), PerAxis::new());
                    Descriptor { dtype, owner: LENT, flags: 0, data, dims, strides }
                }
            }));
        }
        let host = self.piece_host(class);
        put(host.run(piece, &arguments, &self.live)?, words)?;
        let has_detached = host.has_detached.get();
        self.count_work(if has_detached { WORK_BETWEEN_POLLS } else { WORK_OF_A_PIECE })
    }

    #[inline]
    fn count_work(&mut self, work: u64) -> Taken<H> {
        self.work += work;
        if self.work < WORK_BETWEEN_POLLS {
            return Ok(());
        }
        self.work = 0;
        self.session.poll().map_err(RunError::Host)
    }

    /// A `result` that is the same value as an `earlier` one: that very array, or a view of it.
    #[cold]
    fn repeat(
        &mut self,
        result: Argument<H::Array>,
        earlier: usize,
        gives_views: bool,
    ) -> Result<Argument<H::Array>, H::Error> {
        let host = self.session.host();
        let array = self.results[earlier].clone().into_array(host)?;
        self.results[earlier] = Argument::Array(array.clone());
        if !gives_views {
            return Ok(Argument::Array(array));
        }
        let array = result.array().unwrap_or(&array);
        // SAFETY: it is the array's own layout.
        unsafe { host.view(array, &array.header().layout()) }.map(Argument::Array)
    }

    #[cold]
    fn replay(&self, sites: &[Site], delivery: Delivery, mut words: &[u64]) -> Taken<H> {
        for site @ Site { name, origin, .. } in sites {
            let flags = due(site.replay(&mut words), self.warnings, origin);
            messages(flags, name).for_each(|message| self.session.hold(message, origin));
        }
        match delivery {
            Delivery::Now => self.session.flush().map_err(RunError::Host),
            Delivery::Held => Ok(()),
        }
    }

    #[inline]
    fn note(&mut self, taken: Taken<H>) -> Result<(), Failed> {
        taken.map_err(|error| {
            self.outcome = Err(error);
            Failed
        })
    }
}

/// Makes `arrays` the outputs of a step.
#[inline]
fn put<E>(
    arrays: impl IntoIterator<Item = Descriptor>,
    mut words: &mut [u64],
) -> Result<(), RunError<E>> {
    for array in arrays {
        words = array.write(words).ok_or(RunError::OutOfMemory(usize::MAX))?;
    }
    Ok(())
}

impl<H: Host> Runtime for Frame<'_, H> {
    fn step(&mut self, step: u32, words: &mut [u64]) -> Result<(), Failed> {
        // The steps of small arrays come first, since they take only nanoseconds.
        let step = &self.plan.steps[step as usize];
        if let &Step::New(dtype, rank, class) = step
            && let Some(new) = self.small_array((dtype, &words[..rank]), class, words)
        {
            words[..2].copy_from_slice(&new);
            return Ok(());
        }
        let taken = match step {
            Step::Direct(direct, name, origin) => self.run_direct(direct, (name, origin), words),
            Step::Chain(chain) => {
                let work = words[0] * words[1];
                // SAFETY: the lowering has checked each operand's sizes, and gives the result memory apart.
                words[0] = (!unsafe { chain.run(words) }).into();
                self.count_work(work)
            }
            Step::Matrix(function, call, operands, class) => {
                self.run_matrix(function, (call, operands), *class, words)
            }
            _ => {
                self.free_dead(words);
                self.take_step(step, words)
            }
        };
        self.note(taken)
    }

    fn keep_only(&mut self, words: Range<usize>) {
        self.roots = Some(words);
    }

    fn poll(&mut self) -> Result<(), Failed> {
        let polled = self.session.poll().map_err(RunError::Host);
        self.note(polled)
    }

    fn take_turns(
        &mut self,
        step: u32,
        words: &[u64],
        turns: &Turns<'_>,
    ) -> Result<native::Taken, Failed> {
        let rules = Rules { steps: &self.plan.steps, warnings: self.warnings };
        let Step::Turns(windows, has_arena) = &rules.steps[step as usize] else {
            unreachable!("no other step comes with turns")
        };
        turns::take(rules, (windows, *has_arena, words), turns, &mut || self.poll())
    }
}
