//! The steps in which values cross over to the host: host calls, draws and results.

use anyshape_graph::HostCall;
use anyshape_graph::layout::Layout;
use anyshape_types::DType;
use smallvec::SmallVec;

use super::{Frame, Taken, put};
use crate::control::heap::fill;
use crate::control::kernel::pack;
use crate::control::step::{Descriptor, Shape, WHOLE, take};
use crate::{Argument, Draw, Host, HostArray, RunError};

impl<H: Host> Frame<'_, H> {
    /// Takes a value from the front of `words`, as an array of the host's.
    pub(super) fn export(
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

    pub(super) fn give(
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

    pub(super) fn call_host(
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
        let results = host.call(call, &arrays);
        if results.is_err() && call.is_silent() {
            self.session.flush().map_err(RunError::Host)?;
        }
        let results = results.map_err(RunError::Host)?;
        let found = results.iter().map(|array| (array.header().dtype, array.header().dims.len()));
        // A snapshot's result is not wanted.
        if !types.is_empty() && !found.eq(types.iter().copied()) {
            return Err(RunError::Misdeclared(call.short_name().into()));
        }
        let heap = self.heap.get_mut();
        put(results.into_iter().take(types.len()).map(|array| heap.adopt(array)), words)
    }

    /// Borrows the generator and tries again, or else has the host draw.
    pub(super) fn draw(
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
}
