//! One operation on small arrays of at most two axes, by a single call of its kernel.

use anyshape_graph::layout::Layout;
use anyshape_graph::{Node, NodeId, Op};
use anyshape_kernels::fp::{self, Flags};
use anyshape_kernels::{FlagUse, Kernel, Loop, Operand, Reducer};
use anyshape_types::DType;
use smallvec::SmallVec;

use super::sums::Summing;
use crate::control::piece::Toolkit;
use crate::halt::Halt;
use crate::host::is_aligned;
use crate::product::Product;
use crate::routine::{self, Routine};
use crate::scratch::Scratch;

/// The bytes of the memory in which such operations keep their temporaries.
pub const ARENA_BYTES: usize = 32 << 10;

/// Its words are the rows, the columns and the depth of a product. Then come the output and each
/// input: an address, and the strides from row to row and from column to column. Their owners are last.
pub struct Direct {
    /// With none, it copies.
    routine: Routine,
    /// The dtype of each operand, the output's first, and the kernel that copies it.
    operands: SmallVec<[(DType, Kernel); 4]>,
    itemsizes: [usize; 4],
    is_product: bool,
    summing: Option<Summing>,
    /// The axis that a reduction keeps, if any.
    kept: Option<usize>,
}

impl Direct {
    /// For a map, a cast, a product, a reduction or, with an update, a copy. The
    /// output's dtype is last.
    pub fn new(node: &Node, dtypes: &[DType], toolkit: &Toolkit) -> Option<Self> {
        let op = &node.op;
        let routine = routine::find(op, dtypes, toolkit.kernels, toolkit)?;
        let (output, inputs) = dtypes.split_last()?;
        let operand = |&dtype: &DType| (dtype, toolkit.kernels.copy(dtype.itemsize()));
        let operands: SmallVec<[_; 4]> = [output].into_iter().chain(inputs).map(operand).collect();
        let itemsizes = std::array::from_fn(|at| operands.get(at).map_or(0, |x| x.0.itemsize()));
        let summing = Summing::of(node).filter(|_| inputs[0] == *output);
        let kept = match op {
            Op::Reduce(_, axes) if !node.dims().is_empty() => Some(usize::from(axes.contains(0))),
            _ => None,
        };
        Some(Self { routine, operands, itemsizes, is_product: *op == Op::Matmul, summing, kept })
    }

    /// Does the work, and gives the flags that it has raised.
    ///
    /// # Safety
    ///
    /// The words must describe valid memory, and an output that overlaps no input. That is dense
    /// along its rows, unless this is a copy. A reduction must have an element.
    #[inline]
    pub unsafe fn run(&self, words: &[u64]) -> Result<Flags, Halt> {
        let sizes @ [rows, cols, _] = [0, 1, 2].map(|at| words[at] as usize);
        if rows == 0 || cols == 0 {
            return Ok(Flags::NONE);
        }
        let operand = |words: &[u64]| Operand {
            ptr: std::ptr::with_exposed_provenance_mut(words[0] as usize),
            row_stride: words[1] as isize,
            col_stride: words[2] as isize,
        };
        let count = self.operands.len();
        let mut operands: [_; 4] =
            std::array::from_fn(|at| operand(&words[3 + 3 * at.min(count - 1)..]));
        let operands = &mut operands[..count];
        // SAFETY: by this function's contract.
        unsafe {
            if let Routine::None = self.routine {
                (self.operands[0].1)(rows, cols, operands);
                return Ok(Flags::NONE);
            }
            let suits = |position: usize| self.suits(operands[position], position);
            match self.is_product || (1..count).all(suits) {
                true => self.compute_with_flags(sizes, operands),
                false => self.run_on_copies(sizes, operands),
            }
        }
    }

    /// Whether the routine can read this input, which is at this `position`, where it lies.
    #[inline]
    fn suits(&self, input: Operand, position: usize) -> bool {
        let itemsize = self.itemsizes[position];
        let is_splat = input.col_stride == 0 && !matches!(self.routine, Routine::Reducer(_));
        (is_splat || input.col_stride == itemsize as isize)
            && is_aligned(input.ptr, &[input.row_stride], itemsize)
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    #[inline(never)]
    unsafe fn run_on_copies(
        &self,
        sizes @ [rows, cols, _]: [usize; 3],
        operands: &mut [Operand],
    ) -> Result<Flags, Halt> {
        let mut copies = SmallVec::<[_; 3]>::new();
        for (position, input) in operands.iter_mut().enumerate().skip(1) {
            if self.suits(*input, position) {
                continue;
            }
            let itemsize = self.itemsizes[position];
            let block = Scratch::new(rows * cols * itemsize)?;
            let (row_stride, col_stride) = ((cols * itemsize) as isize, itemsize as isize);
            let dense = Operand { ptr: block.as_ptr(), row_stride, col_stride };
            // SAFETY: the block is new, and has room for every element.
            unsafe {
                (self.operands[position].1)(rows, cols, &[dense, std::mem::replace(input, dense)])
            };
            copies.push(block);
        }
        // SAFETY: by this function's contract, and each input now suits the routine.
        unsafe { self.compute_with_flags(sizes, operands) }
    }

    /// # Safety
    ///
    /// As for [`compute`](Self::compute).
    #[inline(always)]
    unsafe fn compute_with_flags(
        &self,
        sizes: [usize; 3],
        operands: &[Operand],
    ) -> Result<Flags, Halt> {
        let take = || match self.routine {
            Routine::Kernel(Loop { flags, .. })
            | Routine::Reducer(Reducer { accumulate: Loop { flags, .. }, .. })
                if flags != FlagUse::Reported =>
            {
                Flags::NONE
            }
            Routine::Borrowed(_) if !self.is_product => fp::take(),
            _ => fp::take_own(),
        };
        // Earlier work may have raised a flag. To clear them beforehand would slow every call.
        for is_second_time in [false, true] {
            // SAFETY: by this function's contract.
            unsafe { self.compute(sizes, operands)? };
            let flags = take();
            if flags.is_empty() || is_second_time {
                return Ok(flags);
            }
        }
        unreachable!("the second time returns")
    }

    /// # Safety
    ///
    /// As for [`compute`](Self::compute).
    #[inline]
    unsafe fn reduce(
        &self,
        reducer: Reducer,
        [rows, cols]: [usize; 2],
        output: Operand,
        input: Operand,
    ) {
        let operand = |ptr: *mut u8, [row_stride, col_stride]: [usize; 2]| Operand {
            ptr,
            row_stride: row_stride as isize,
            col_stride: col_stride as isize,
        };
        // How many results there are, and how the state and the position move with a row and a column.
        let (count, moves, counts) = match self.kept {
            None => (1, [0, 0], [cols, 1]),
            Some(0) => (rows, [reducer.state_size, 0], [0, 1]),
            Some(_) => (cols, [0, reducer.state_size], [1, 0]),
        };
        let mut room =
            SmallVec::<[u128; 4]>::from_elem(u128::from_ne_bytes(reducer.identity), count);
        let start = room.as_mut_ptr().cast::<u8>();
        let operands = [operand(start, moves), input, operand(std::ptr::null_mut(), counts)];
        let (output, states) =
            (operand(output.ptr, [0, self.itemsizes[0]]), operand(start, [0, reducer.state_size]));
        // SAFETY: by this function's contract. A state has at most 16 bytes.
        unsafe {
            for state in 1..count {
                start
                    .add(state * reducer.state_size)
                    .copy_from_nonoverlapping(start, reducer.state_size);
            }
            (reducer.accumulate.run)(
                rows,
                cols,
                &operands[..2 + usize::from(reducer.finish.is_some())],
            );
            reducer.finish.unwrap_or(self.operands[0].1)(1, count, &[output, states]);
        }
    }

    /// # Safety
    ///
    /// The operands must keep the contract of the routine.
    #[inline]
    unsafe fn compute(
        &self,
        [rows, cols, depth]: [usize; 3],
        operands: &[Operand],
    ) -> Result<(), Halt> {
        // SAFETY: by this function's contract.
        unsafe {
            match (self.routine, operands) {
                _ if self.summing.is_some_and(|x| x.run([rows, cols, depth], operands)) => {}
                (Routine::Kernel(kernel), _) => (kernel.run)(rows, cols, operands),
                (Routine::Link(link, chain), _) => chain(rows, cols, operands, &[link]),
                (Routine::Reducer(reducer), &[output, input]) => {
                    self.reduce(reducer, [rows, cols], output, input);
                }
                (Routine::Borrowed(routine), &[output, a, b]) if self.is_product => {
                    let (dtype, all) = (self.operands[0].0, [a, b, output]);
                    let steps = all.map(|x| [x.row_stride, x.col_stride]);
                    if depth > 1
                        && (0..2).all(|at| is_aligned(all[at].ptr, &steps[at], dtype.itemsize()))
                    {
                        let mut strides = [0; 9];
                        strides[3..].copy_from_slice(steps.as_flattened());
                        routine.call(
                            &all.map(|x| x.ptr),
                            &[1, rows, depth, cols].map(|x| x as isize),
                            &strides,
                        );
                        return Ok(());
                    }
                    let dims = [[rows, depth], [depth, cols], [rows, cols]];
                    let layout = |at: usize| Layout {
                        dims: dims[at][..].into(),
                        strides: steps[at][..].into(),
                        offset: 0,
                    };
                    let operands = std::array::from_fn(|at| (at, layout(at)));
                    Product { node: NodeId::default(), routine, operands, dtype }
                        .run(&all.map(|x| x.ptr))?;
                }
                (Routine::Borrowed(routine), _) => {
                    // NumPy puts the output last.
                    let all: [_; 4] =
                        std::array::from_fn(|at| *operands.get(at + 1).unwrap_or(&operands[0]));
                    for row in 0..rows as isize {
                        let pointers = all.map(|x| x.ptr.wrapping_offset(row * x.row_stride));
                        routine.call(&pointers, &[cols as isize], &all.map(|x| x.col_stride));
                    }
                }
                _ => unreachable!("no other op is direct"),
            }
        }
        Ok(())
    }
}
