//! Several operations of float arithmetic on small arrays, in one pass.

use anyshape_kernels::{ChainKernel, Link, Operand, fp};
use smallvec::SmallVec;

use crate::host::is_aligned;

/// Its words are the rows and the columns, and then three for the output and for each input: an
/// address and two strides, or the bits of a scalar and two zeros.
pub struct Chain {
    pub kernel: ChainKernel,
    pub links: Vec<Link>,
    /// For each input.
    pub is_scalar: Vec<bool>,
    pub itemsize: usize,
}

impl Chain {
    /// Says whether it has done the work and raised no flag.
    ///
    /// # Safety
    ///
    /// The words must describe valid memory, and a dense output that overlaps no input.
    #[inline]
    pub unsafe fn run(&self, words: &[u64]) -> bool {
        let (rows, cols) = (words[0] as usize, words[1] as usize);
        let (mut operands, mut suits) = (SmallVec::<[_; 8]>::new(), true);
        let triples = words[2..].as_chunks().0.iter();
        for (triple, &is_scalar) in triples.zip([&false].into_iter().chain(&self.is_scalar)) {
            let [first, row_stride, col_stride] = triple;
            let ptr = match is_scalar {
                true => std::ptr::from_ref(first).cast_mut().cast(),
                false => std::ptr::with_exposed_provenance_mut(*first as usize),
            };
            let (row_stride, col_stride) = (*row_stride as isize, *col_stride as isize);
            suits &= (col_stride == 0 || col_stride == self.itemsize as isize)
                && is_aligned(ptr, &[row_stride], self.itemsize);
            operands.push(Operand { ptr, row_stride, col_stride });
        }
        if suits && rows != 0 && cols != 0 {
            // SAFETY: by this function's contract, and the kernel takes these strides.
            unsafe { (self.kernel)(rows, cols, &operands, &self.links) };
        }
        suits && fp::take_own().is_empty()
    }
}
