//! A first attempt at a call of a flat graph that is [all elements](super).
//!
//! Such a call is over in less time than a [`Frame`](crate::control::frame::Frame) takes to set up. So it
//! starts with no heap and no session, and gives up at the first step that needs one, as a warning
//! does. It has changed nothing by then, and a frame does it all again.

use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_kernels::fp;
use anyshape_native::{Failed, Runtime};
use anyshape_types::DType;
use smallvec::SmallVec;

use crate::control::heap::fill;
use crate::control::kernel::pack;
use crate::control::step::{Shape, Site, Step, enter, take};
use crate::warnings::due;
use crate::{Argument, Flags, Host, HostArray, Results, Scalars};

pub struct Brief<'a, H: Host> {
    pub host: &'a H,
    pub steps: &'a [Step],
    pub given: (&'a [Argument<H::Array>], &'a Scalars),
    /// The flags that the caller wants to hear of.
    pub warnings: Flags,
    /// The new arrays. An owner is a position among them.
    pub arrays: SmallVec<[H::Array; 2]>,
    pub results: &'a mut Results<H::Array>,
}

impl<H: Host> Brief<'_, H> {
    #[inline]
    fn take_step(&mut self, step: &Step, words: &mut [u64]) -> Option<()> {
        match step {
            Step::Enter => enter(self.given, words)?,
            Step::Kernel(kernel) => kernel.step(words),
            &Step::New(dtype, rank, _) | &Step::Zeros(dtype, rank, _) => {
                let (mut dims, mut strides) = (PerAxis::new(), PerAxis::new());
                for (axis, &dim) in words[..rank].iter().enumerate() {
                    dims.push(dim as usize);
                    strides.push(
                        dtype.itemsize() as isize
                            * words[axis + 1..rank].iter().product::<u64>() as isize,
                    );
                }
                let allocate =
                    if let Step::New(..) = step { H::allocate } else { H::allocate_zeroed };
                let array =
                    allocate(self.host, dtype, &Layout { dims, strides, offset: 0 }).ok()?;
                words[0] = self.arrays.len() as u64;
                words[1] = array.header().data.expose_provenance() as u64;
                self.arrays.push(array);
            }
            Step::Return { outputs, .. } => {
                let mut words = &*words;
                for &(shape, _) in outputs {
                    let result = self.result(shape, &mut words)?;
                    self.results.push(result);
                }
            }
            Step::Replay(sites, _) => self.is_quiet(sites, words).then_some(())?,
            _ => return None,
        }
        Some(())
    }

    /// Takes a result from the front of `words`.
    #[inline]
    fn result(&self, shape: Shape, words: &mut &[u64]) -> Option<Argument<H::Array>> {
        Some(match shape {
            Shape::Scalar(DType::Float64) => Argument::Float(f64::from_bits(take(words, 1)[0])),
            Shape::Scalar(DType::Int64) => Argument::Int(take(words, 1)[0] as i64),
            Shape::Scalar(dtype) => {
                let array = self.host.allocate(dtype, &Layout::default()).ok()?;
                // SAFETY: the array is new, and of that dtype.
                unsafe { fill(&array.header(), pack(dtype, words)) };
                Argument::Array(array)
            }
            // Each array that such a graph returns is the whole of a new one.
            Shape::Array(_, rank) => {
                Argument::Array(self.arrays[take(words, 3 + 2 * rank)[0] as usize].clone())
            }
        })
    }

    /// Whether none of these operations warns, as none does that only passes a NaN on. The flags are
    /// slow to read, so that is done once for all.
    #[cold]
    fn is_quiet(&self, sites: &[Site], mut words: &[u64]) -> bool {
        fp::take();
        for site in sites {
            (0..site.elements).for_each(|_| _ = site.kernel.compute(&mut words));
        }
        let flags = fp::take();
        sites.iter().all(|site| due(flags, self.warnings, &site.origin).is_empty())
    }
}

impl<H: Host> Runtime for Brief<'_, H> {
    fn step(&mut self, step: u32, words: &mut [u64]) -> Result<(), Failed> {
        self.take_step(&self.steps[step as usize], words).ok_or(Failed)
    }

    fn poll(&mut self) -> Result<(), Failed> {
        Ok(())
    }
}
