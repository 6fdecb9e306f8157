//! The steps on small arrays, which take only nanoseconds.

use anyshape_graph::layout::Layout;
use anyshape_graph::{HostCall, Origin};
use anyshape_types::DType;
use smallvec::SmallVec;

use super::{Frame, Taken, put};
use crate::Host;
use crate::control::heap::out_of_memory;
use crate::control::small::{Direct, MatrixFunction};
use crate::control::step::{Class, Descriptor, Shape, WHOLE, WRITABLE};
use crate::warnings::{due, messages};

impl<H: Host> Frame<'_, H> {
    /// The owner and the address of a new row-major array, if it is small and not for the host.
    /// Otherwise room is made for one.
    #[inline]
    pub(super) fn small_array(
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

    #[inline]
    pub(super) fn run_direct(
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

    pub(super) fn run_matrix(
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
}
