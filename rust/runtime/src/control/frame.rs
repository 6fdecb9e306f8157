//! One call of a control plan: it takes the steps that the register program asks for.

use std::cell::RefCell;
use std::ops::Range;

use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_graph::{HostCall, Origin};
use anyshape_kernels::fp::Flags;
use anyshape_native::{self as native, Failed, Runtime, Turns};
use anyshape_types::DType;
use smallvec::SmallVec;

use super::ControlPlan;
use super::direct::{ARENA_BYTES, Direct};
use super::heap::{Heap, fill, out_of_memory};
use super::kernel::{Element, pack};
use super::linalg::MatrixFunction;
use super::piece::{LENT, Piece, PieceHost};
use super::session::Session;
use super::step::{
    Class, Delivery, Descriptor, Shape, Site, Step, Stop, WHOLE, WRITABLE, enter, reshape, take,
};
use super::turns::{self, Rules};
use crate::scratch::Scratch;
use crate::warnings::{due, messages};
use crate::{Argument, Draw, Host, HostArray, Results, RunError, Scalars};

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

    /// The owner and the address of a new row-major array, if it is small and not for the host.
    /// Otherwise room is made for one.
    #[inline]
    fn small_array(
        &mut self,
        (dtype, dims): (DType, &[u64]),
        class: Class,
        words: &[u64],
    ) -> Option<[u64; 2]> {
        if !self.heap.get_mut().has_small() {
            self.free_dead(words);
        }
        let new =
            (!class.is_seen).then(|| self.heap.get_mut().allocate_small(dtype, dims)).flatten();
        if new.is_none() {
            self.free_dead(words);
        }
        // The list says nothing of the new array.
        self.roots = None;
        new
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
    fn run_direct(
        &mut self,
        direct: &Direct,
        (name, origin): (&str, &Origin),
        words: &mut [u64],
    ) -> Taken<H> {
        let work = words[0] * words[1] * words[2].max(1);
        // SAFETY: the lowering has checked each operand's sizes, and gives the result memory apart.
        let flags = unsafe { direct.run(words) }.map_err(out_of_memory)?;
        words[0] = 0;
        if !flags.is_empty() {
            let flags = due(flags, self.warnings, origin);
            words[0] = (!flags.is_empty()).into();
            messages(flags, name).for_each(|message| self.session.hold(message, origin));
        }
        self.count_work(work)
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

    /// Takes a value from the front of `words`, as an array of the host's.
    fn export(
        &self,
        shape: Shape,
        words: &mut &[u64],
        flags: u64,
    ) -> Result<H::Array, RunError<H::Error>> {
        let host = self.session.host();
        match shape {
            Shape::Array(dtype, rank) => {
                let mut array = Descriptor::read(dtype, rank, words);
                if (array.owner as usize) < self.arguments.len() {
                    array.flags &= flags;
                }
                self.heap.borrow_mut().export(host, array)
            }
            Shape::Scalar(dtype) => {
                let array = host.allocate(dtype, &Layout::default()).map_err(RunError::Host)?;
                // SAFETY: the array is new, and of that dtype.
                unsafe { fill(&array.header(), pack(dtype, words)) };
                Ok(array)
            }
        }
    }

    fn give(
        &mut self,
        outputs: &[(Shape, Option<usize>)],
        gives_views: bool,
        mut words: &[u64],
    ) -> Taken<H> {
        let flags = if gives_views { !WHOLE } else { !0 };
        for &(shape, repeated) in outputs {
            let result = match shape {
                Shape::Scalar(DType::Float64) => {
                    Argument::Float(f64::from_bits(take(&mut words, 1)[0]))
                }
                Shape::Scalar(DType::Int64) => Argument::Int(take(&mut words, 1)[0] as i64),
                _ => Argument::Array(self.export(shape, &mut words, flags)?),
            };
            let result = match (result, repeated) {
                (result, None) => result,
                (result, Some(earlier)) => {
                    self.repeat(result, earlier, gives_views).map_err(RunError::Host)?
                }
            };
            self.results.push(result);
        }
        Ok(())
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

    fn call_host(
        &mut self,
        call: &HostCall,
        operands: &[Shape],
        types: &[(DType, usize)],
        words: &mut [u64],
    ) -> Taken<H> {
        let (host, mut given, mut arrays) =
            (self.session.host(), &*words, SmallVec::<[_; 4]>::new());
        for &shape in operands {
            arrays.push(self.export(shape, &mut given, !0)?);
        }
        let results = host.call(call, &arrays).map_err(RunError::Host)?;
        let found = results.iter().map(|array| (array.header().dtype, array.header().dims.len()));
        // A snapshot's result is not wanted.
        if !types.is_empty() && !found.eq(types.iter().copied()) {
            return Err(RunError::Misdeclared(call.short_name().into()));
        }
        let heap = self.heap.get_mut();
        put(results.into_iter().take(types.len()).map(|array| heap.adopt(array)), words)
    }

    /// Borrows the generator and tries again, or else has the host draw.
    fn draw(
        &self,
        (draw, call): (&Draw, &HostCall),
        operands: &[Shape],
        words: &[u64],
    ) -> Result<u64, RunError<H::Error>> {
        let (&inputs, mut given) = words.split_first_chunk().expect("a step is given its inputs");
        if self.session.borrow(draw.generator)
            // SAFETY: the program has just given it the same inputs.
            && let Some(drawn) = unsafe { draw.function.attempt(inputs) }
        {
            return Ok(drawn);
        }
        let arrays = operands.iter().map(|&shape| self.export(shape, &mut given, !0));
        let arrays: SmallVec<[_; 4]> = arrays.collect::<Result<_, _>>()?;
        let results = self.session.host().call(call, &arrays).map_err(RunError::Host)?;
        let number = results.first().map(HostArray::header);
        let number = number.filter(|number| number.dtype == draw.dtype && number.dims.is_empty());
        let number = number.ok_or_else(|| RunError::Misdeclared(call.short_name().into()))?;
        // SAFETY: it has one element, and both of a draw's dtypes have eight bytes.
        Ok(unsafe { number.data.cast::<u64>().read_unaligned() })
    }

    fn run_matrix(
        &mut self,
        function: &MatrixFunction,
        (call, shapes): (&HostCall, &[Shape]),
        class: Class,
        words: &mut [u64],
    ) -> Taken<H> {
        let mut given = &*words;
        let read = |&shape: &Shape| match shape {
            Shape::Array(dtype, rank) => Descriptor::read(dtype, rank, &mut given),
            Shape::Scalar(_) => unreachable!("no operand of a matrix function is of rank 0"),
        };
        let operands: SmallVec<[_; 2]> = shapes.iter().map(read).collect();
        let last = &operands[operands.len() - 1];
        if let Some(layout) = function.layout(&operands) {
            let dims: SmallVec<[_; 2]> = layout.dims.iter().map(|&dim| dim as u64).collect();
            let result = match self.small_array((last.dtype, &dims), class, words) {
                Some([owner, data]) => {
                    let data = std::ptr::with_exposed_provenance_mut(data as usize);
                    let (Layout { dims, strides, .. }, flags) = (layout, WHOLE | WRITABLE);
                    Descriptor { dtype: last.dtype, owner, flags, data, dims, strides }
                }
                None => self.piece_host(class).make((last.dtype, &layout), false)?,
            };
            // SAFETY: the result is new, and has that layout.
            if unsafe { function.run(&operands, &result) } {
                put([result], words)?;
                return self.count_work(last.dims[0].pow(3) as u64);
            }
        }
        self.free_dead(words);
        // The program has not expected the host to see the operands, and may write them again.
        let rank = if function.gives_scalar { 0 } else { last.dims.len() };
        let called = self.call_host(call, shapes, &[(last.dtype, rank)], words);
        self.heap.get_mut().forget_copies();
        called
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
