//! The calling convention: a block of rows and columns, and where each operand keeps it.

/// Where one operand keeps a block.
///
/// Element `(r, c)` lies at `ptr + r * row_stride + c * col_stride`.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// The address of element `(0, 0)`.
    pub ptr: *mut u8,
    /// The bytes from one row to the next.
    pub row_stride: isize,
    /// The bytes from one column to the next.
    pub col_stride: isize,
}

/// A loop over a block of `rows` by `cols` elements. The output is `operands[0]`; inputs follow.
///
/// # Safety
///
/// - `rows` and `cols` are at least 1, and every element of every operand is valid memory.
/// - The output's `col_stride` is its item size. An input's is its item size, or 0 for a *splat*:
///   one value for each row. Row strides are free.
/// - The output is either exactly one of the inputs, or overlaps none of them.
pub type Kernel = unsafe fn(rows: usize, cols: usize, operands: &[Operand]);

/// A kernel, and what it does to the floating-point flags.
#[derive(Clone, Copy, Debug)]
pub struct Loop {
    /// The kernel.
    pub run: Kernel,
    /// What to make of the flags after it has run.
    pub flags: FlagUse,
}

/// What a kernel does to this thread's floating-point flags. None clears a flag that was set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagUse {
    /// It sets none.
    Untouched,
    /// It may set some, and NumPy would report none of them.
    Spurious,
    /// It sets the ones that NumPy's loop would.
    Reported,
}

impl Operand {
    /// The address of an element. It wraps, because a position operand points nowhere.
    #[inline(always)]
    pub(crate) fn at(self, row: usize, col: usize) -> *mut u8 {
        self.ptr
            .wrapping_offset(self.row_stride.wrapping_mul(row as isize))
            .wrapping_offset(self.col_stride.wrapping_mul(col as isize))
    }

    /// The value of a position operand: the address of the element, as a number.
    #[inline(always)]
    pub(crate) fn position(self, row: usize, col: usize) -> i64 {
        self.at(row, col).addr() as i64
    }

    /// Reads an element.
    ///
    /// # Safety
    /// It lies in the block and is a `T`.
    #[inline(always)]
    pub(crate) unsafe fn read<T>(self, row: usize, col: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.at(row, col).cast::<T>().read_unaligned() }
    }

    /// Writes an element.
    ///
    /// # Safety
    /// It lies in the block of an output and is a `T`.
    #[inline(always)]
    pub(crate) unsafe fn write<T>(self, row: usize, col: usize, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.at(row, col).cast::<T>().write_unaligned(value) }
    }

    /// The same block from `row` on.
    #[inline(always)]
    pub(crate) fn starting_at(self, row: usize) -> Self {
        Self { ptr: self.at(row, 0), ..self }
    }

    #[inline(always)]
    pub(crate) fn is_splat(self) -> bool {
        self.col_stride == 0
    }

    #[inline(always)]
    pub(crate) fn transposed(self) -> Self {
        Self { ptr: self.ptr, row_stride: self.col_stride, col_stride: self.row_stride }
    }
}

/// The arguments of a [`Kernel`].
///
/// Invariant: they keep that kernel's contract. Every unsafe function that takes a `Block` relies
/// on it, and on the operands having the number and the types that the function works on.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub rows: usize,
    pub cols: usize,
    pub operands: &'a [Operand],
}

impl Block<'_> {
    /// The operand at `index`.
    ///
    /// # Safety
    /// The kernel takes that many.
    #[inline(always)]
    pub unsafe fn operand(self, index: usize) -> Operand {
        // SAFETY: the caller's promise.
        unsafe { *self.operands.get_unchecked(index) }
    }

    /// The one value of the input at `index`, if its strides show that it has only one.
    ///
    /// # Safety
    /// That input exists and holds `T`.
    #[inline(always)]
    pub unsafe fn constant<T>(self, index: usize) -> Option<T> {
        // SAFETY: the caller's promise; a block is never empty.
        unsafe {
            let input = self.operand(index);
            (input.is_splat() && (self.rows == 1 || input.row_stride == 0))
                .then(|| input.read(0, 0))
        }
    }

    /// The same elements as one long row, if in every operand each row continues the last.
    #[inline(always)]
    pub fn flattened(self) -> Self {
        let continues = |operand: &Operand| {
            operand.row_stride == operand.col_stride.wrapping_mul(self.cols as isize)
        };
        if self.rows > 1 && self.operands.iter().all(continues) {
            Self { rows: 1, cols: self.rows * self.cols, ..self }
        } else {
            self
        }
    }
}
