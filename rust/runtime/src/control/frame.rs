//! One call of a control plan: it takes the steps that the register program asks for.

use std::cell::RefCell;

use anyshape_graph::HostCall;
use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_kernels::fp::Flags;
use anyshape_native::{self as native, Failed, Runtime};
use anyshape_types::DType;
use smallvec::SmallVec;

use super::ControlPlan;
use super::heap::{Heap, fill};
use super::kernel::{Element, pack};
use super::piece::{LENT, Piece, PieceHost};
use super::session::Session;
use super::step::{Class, Delivery, Descriptor, Shape, Site, Step, Stop, WHOLE, parts, take};
use crate::warnings::{due, messages};
use crate::{Argument, Host, HostArray, Outputs, RunError, Scalars};

/// How many small pieces run between two looks at the clock.
const PIECES_BETWEEN_POLLS: u32 = 16;

pub struct Frame<'a, H: Host> {
    // It is dropped first, and so takes the lock back before any array of the host's is dropped.
    session: Session<'a, H>,
    heap: RefCell<Heap<H::Array>>,
    plan: &'a ControlPlan,
    arguments: &'a [Argument<H::Array>],
    scalars: &'a Scalars,
    /// The flags that the caller wants to hear of.
    warnings: Flags,
    /// The owners that were live at the last step that allocated, in ascending order.
    live: SmallVec<[u64; 16]>,
    pieces: u32,
    /// The results once there are any, or why a step has failed.
    outcome: Result<Outputs<H::Array>, RunError<H::Error>>,
}

type Taken<H> = Result<(), RunError<<H as Host>::Error>>;

impl<'a, H: Host> Frame<'a, H> {
    pub fn new(
        plan: &'a ControlPlan,
        host: &'a H,
        (arguments, scalars): (&'a [Argument<H::Array>], &'a Scalars),
        warnings: Flags,
    ) -> Self {
        let (session, heap) = (Session::new(host), Heap::new(arguments, &plan.tables).into());
        let (live, outcome) = (SmallVec::new(), Ok(Outputs::new()));
        Self { session, heap, plan, arguments, scalars, warnings, live, pieces: 0, outcome }
    }

    /// The outcome of the call, given how its program `ran`.
    pub fn finish(
        self,
        ran: Result<(), native::Stop>,
    ) -> Result<Outputs<H::Array>, RunError<H::Error>> {
        self.session.host();
        if let Err(RunError::BadIndex { .. } | RunError::OutOfMemory(_)) = self.outcome {
            self.session.flush().map_err(RunError::Host)?;
        }
        let Err(native::Stop::Exit(tag)) = ran else { return self.outcome };
        Err(match self.plan.stops[tag as usize].clone() {
            Stop::Exited(origin) => RunError::Exited(origin),
            Stop::TooBig => RunError::TooBig,
            Stop::OutOfBounds(origin) => RunError::OutOfBounds(origin),
            Stop::Misdeclared(name) => RunError::Misdeclared(name),
        })
    }

    fn take_step(&mut self, step: &Step, words: &mut [u64]) -> Taken<H> {
        match step {
            Step::Enter => return self.enter(words).ok_or(RunError::TooBig),
            Step::Return { outputs, gives_views } => self.give(outputs, *gives_views, words)?,
            Step::Piece { number, symbols, inputs, class } => {
                self.run_piece(&self.plan.pieces[*number], (*symbols, inputs), *class, words)?;
            }
            Step::Box(dtype, class) => {
                let array = self.piece_host(*class).make((*dtype, &Layout::default()), false)?;
                // SAFETY: the array is new, and of that dtype.
                unsafe { fill(&array.header(), pack(*dtype, &mut &*words)) };
                put([array], words)?;
            }
            Step::Reshape { ranks, itemsize } => reshape(*ranks, *itemsize, words),
            Step::Call(call, operands, results) => {
                self.call_host(call, operands, results, words)?
            }
            Step::Kernel(kernel) => {
                let ((result, flags), count) = (kernel.run(&mut &*words), parts(kernel.output));
                words[..count].copy_from_slice(&result[..count]);
                words[count] = (!flags.is_empty()).into();
            }
            Step::Replay(sites, delivery) => self.replay(sites, *delivery, words)?,
            Step::Warn(message, origin) => self.session.hold(message.to_string(), origin),
            Step::Flush => self.session.flush().map_err(RunError::Host)?,
            &Step::BadIndex(axis, ref origin) => {
                let (index, size, origin) = (words[0] as i64, words[1] as usize, origin.clone());
                return Err(RunError::BadIndex { index, axis, size, origin });
            }
        }
        Ok(())
    }

    fn enter(&self, words: &mut [u64]) -> Option<()> {
        let Scalars { symbols, floats } = self.scalars;
        let numbers = symbols.iter().map(|&x| x as u64).chain(floats.iter().map(|x| x.to_bits()));
        let (front, mut rest) = words.split_at_mut(symbols.len() + floats.len());
        front.iter_mut().zip(numbers).for_each(|(word, number)| *word = number);
        for (position, argument) in self.arguments.iter().enumerate() {
            if let Some(array) = argument.array() {
                rest = Descriptor::whole(position, &array.header()).write(rest)?;
            }
        }
        Some(())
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
        self.pieces = if has_detached { 0 } else { self.pieces + 1 };
        match self.pieces.is_multiple_of(PIECES_BETWEEN_POLLS) {
            true => self.session.poll().map_err(RunError::Host),
            false => Ok(()),
        }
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
        let mut arrays: Outputs<H::Array> = Outputs::new();
        for &(shape, repeated) in outputs {
            let array = self.export(shape, &mut words, if gives_views { !WHOLE } else { !0 })?;
            arrays.push(match repeated {
                // SAFETY: it is the array's own layout.
                Some(_) if gives_views => unsafe {
                    self.session
                        .host()
                        .view(&array, &array.header().layout())
                        .map_err(RunError::Host)?
                },
                Some(earlier) => arrays[earlier].clone(),
                None => array,
            });
        }
        self.outcome = Ok(arrays);
        Ok(())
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

    #[cold]
    fn replay(&self, sites: &[Site], delivery: Delivery, mut words: &[u64]) -> Taken<H> {
        for Site { kernel, name, origin } in sites {
            let flags = due(kernel.run(&mut words).1, self.warnings, origin);
            messages(flags, name).for_each(|message| self.session.hold(message, origin));
        }
        match delivery {
            Delivery::Now => self.session.flush().map_err(RunError::Host),
            Delivery::Held => Ok(()),
        }
    }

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

fn reshape([rank, new_rank]: [usize; 2], itemsize: usize, words: &mut [u64]) {
    let mut given = &*words;
    let mut next = |count| take(&mut given, count).iter().copied();
    let (dims, strides) = (next(rank).map(|x| x as usize), next(rank).map(|x| x as isize));
    let source = Layout { dims: dims.collect(), strides: strides.collect(), offset: 0 };
    let dims: PerAxis<_> = next(new_rank).map(|x| x as usize).collect();
    let len = dims.iter().try_fold(1_usize, |len, &dim| len.checked_mul(dim));
    let fits = len == Some(source.len()) && source.len() <= isize::MAX as usize;
    let view = fits.then(|| source.reshaped(dims, itemsize)).flatten();
    words[0] = view.is_some().into();
    for (word, stride) in words[1..].iter_mut().zip(view.unwrap_or_default().strides) {
        *word = stride as u64;
    }
}

impl<H: Host> Runtime for Frame<'_, H> {
    fn step(&mut self, step: u32, words: &mut [u64]) -> Result<(), Failed> {
        let taken = self.take_step(&self.plan.steps[step as usize], words);
        self.note(taken)
    }

    fn keep_only(&mut self, owners: &[u64]) {
        self.session.host();
        self.live.clear();
        self.live.extend_from_slice(owners);
        self.live.sort_unstable();
        self.heap.get_mut().keep_only(&self.live);
    }

    fn poll(&mut self) -> Result<(), Failed> {
        let polled = self.session.poll().map_err(RunError::Host);
        self.note(polled)
    }
}
