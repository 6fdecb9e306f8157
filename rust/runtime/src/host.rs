//! Everything that the runtime needs of NumPy.

use std::ffi::{c_int, c_void};

use anyshape_graph::call::Form;
use anyshape_graph::layout::Layout;
use anyshape_graph::{HostCall, Origin};
use anyshape_types::DType;

use crate::overlap::Footprint;
use crate::{Draw, GeneratorId, Loan};

/// One argument of a call, or one of its results.
#[derive(Clone, Debug)]
pub enum Argument<A> {
    /// An array, read in place.
    Array(A),
    /// A Python int.
    Int(i64),
    /// A Python float.
    Float(f64),
}

/// The results of a call, in the order of the graph's outputs. A number stands for an array of rank 0.
pub type Results<A> = smallvec::SmallVec<[Argument<A>; 8]>;

impl<A: HostArray> Argument<A> {
    /// The array, which for a number is a new one of rank 0.
    pub fn into_array<H: Host<Array = A>>(self, host: &H) -> Result<A, H::Error> {
        let (dtype, bits) = match self {
            Self::Array(array) => return Ok(array),
            Self::Int(value) => (DType::Int64, value as u64),
            Self::Float(value) => (DType::Float64, value.to_bits()),
        };
        let array = host.allocate(dtype, &Layout::default())?;
        // SAFETY: the array is new and aligned, and has one element of eight bytes.
        unsafe { array.header().data.cast::<u64>().write(bits) };
        Ok(array)
    }
}

/// Where an array's elements are.
#[derive(Clone, Copy, Debug)]
pub struct Header<'a> {
    /// The type of an element.
    pub dtype: DType,
    /// The address of the first element.
    pub data: *mut u8,
    /// The sizes.
    pub dims: &'a [usize],
    /// The distance in bytes between neighbours along each axis.
    pub strides: &'a [isize],
    /// Whether the elements may be changed.
    pub writable: bool,
}

impl<'a> Header<'a> {
    /// The sizes and strides, measured from [`data`](Self::data).
    pub fn layout(&self) -> Layout {
        Layout { dims: self.dims.into(), strides: self.strides.into(), offset: 0 }
    }

    /// Whether the elements are aligned. Those of a network buffer or a packed record often are not.
    #[inline]
    pub fn is_aligned(&self) -> bool {
        is_aligned(self.data, self.strides, self.dtype.itemsize())
    }

    /// Whether each element can be changed, and changes no other.
    pub fn is_free_to_write(&self) -> bool {
        self.writable && !self.footprint().may_overlap_itself()
    }

    /// Whether a byte may belong to both arrays.
    pub fn may_overlap(&self, other: &Self) -> bool {
        self.footprint().may_overlap(&other.footprint())
    }

    pub(crate) fn footprint(&self) -> Footprint<'a> {
        let Self { dims, strides, .. } = *self;
        Footprint { start: self.data as isize, dims, strides, itemsize: self.dtype.itemsize() }
    }
}

/// Whether the elements that `strides` reach from `start` are aligned, complex ones as their parts.
#[inline]
pub fn is_aligned(start: *const u8, strides: &[isize], itemsize: usize) -> bool {
    let bits = strides.iter().fold(start.addr(), |bits, &stride| bits | stride as usize);
    bits & (itemsize.min(8) - 1) == 0
}

/// A counted reference to an array.
///
/// # Safety
///
/// The header must describe elements in native byte order, which stay valid for as long as a clone
/// of the reference lives.
pub unsafe trait HostArray: Clone {
    /// Where the elements are.
    fn header(&self) -> Header<'_>;
}

/// The signature of NumPy's inner loops: context, pointers, sizes, strides and private data.
pub type StridedLoop = unsafe extern "C" fn(
    *mut c_void,
    *const *mut u8,
    *const isize,
    *const isize,
    *mut c_void,
) -> c_int;

/// One of NumPy's inner loops.
#[derive(Clone, Copy, Debug)]
pub struct BorrowedLoop {
    function: StridedLoop,
    context: *mut c_void,
    private: *mut c_void,
}

// SAFETY: `new` demands a loop that any thread may call at any time.
unsafe impl Send for BorrowedLoop {}
// SAFETY: as above.
unsafe impl Sync for BorrowedLoop {}

impl BorrowedLoop {
    /// # Safety
    ///
    /// It must be sound to call `function` with `context` and `private` for the rest of the
    /// process, from several threads at once, none of which holds the host's lock.
    pub unsafe fn new(function: StridedLoop, context: *mut c_void, private: *mut c_void) -> Self {
        Self { function, context, private }
    }

    /// Runs the loop. `pointers` has the inputs first.
    ///
    /// # Safety
    ///
    /// The arguments must describe valid memory of the loop's dtypes, as NumPy lays them out.
    pub unsafe fn call(&self, pointers: &[*mut u8], sizes: &[isize], strides: &[isize]) {
        // Some of SciPy's loops advance the pointers that they are given.
        let mut pointers = smallvec::SmallVec::<[*mut u8; 4]>::from_slice(pointers);
        // SAFETY: by the contracts of this function and of `new`. A loop that fails has set an
        // error in the host, which finds it there.
        unsafe {
            (self.function)(
                self.context,
                pointers.as_mut_ptr(),
                sizes.as_ptr(),
                strides.as_ptr(),
                self.private,
            );
        }
    }
}

/// The source of the loops that we have no kernel for.
pub trait Loops {
    /// The loop of the ufunc `name` in `module` for exactly these dtypes, the output's last.
    fn borrow(
        &self,
        module: &'static str,
        name: &'static str,
        dtypes: &[DType],
    ) -> Option<BorrowedLoop>;

    /// A way to make `call` without the host, if it draws one random number.
    fn draw(&self, _call: &HostCall) -> Option<Draw> {
        None
    }
}

/// The owner of arrays, and of the lock (Python's GIL) that is released during large work.
///
/// # Safety
///
/// Both ways to allocate must give aligned, writable memory that nothing else refers to, and
/// [`call`](Self::call) such results, which share none with each other or with its arguments.
pub unsafe trait Host {
    /// A reference to an array.
    type Array: HostArray;
    /// An exception.
    type Error;

    /// A new array with no contents, whose layout is dense.
    fn allocate(&self, dtype: DType, layout: &Layout) -> Result<Self::Array, Self::Error>;

    /// The same with every byte 0. A host can leave that to the system, which clears a page only
    /// once it is touched.
    fn allocate_zeroed(&self, dtype: DType, layout: &Layout) -> Result<Self::Array, Self::Error> {
        let array = self.allocate(dtype, layout)?;
        // SAFETY: the array is new, and its layout is dense.
        unsafe { array.header().data.write_bytes(0, layout.len() * dtype.itemsize()) };
        Ok(array)
    }

    /// Some of the elements of `owner`.
    ///
    /// # Safety
    ///
    /// `layout`, measured from the first element of `owner`, must stay within its elements.
    unsafe fn view(&self, owner: &Self::Array, layout: &Layout)
    -> Result<Self::Array, Self::Error>;

    /// Runs a function that has no primitive.
    fn call(
        &self,
        call: &HostCall,
        arguments: &[Self::Array],
    ) -> Result<Vec<Self::Array>, Self::Error>;

    /// Lends a generator, which no other thread then draws from, unless that would take a wait.
    /// Until [`take_back`](Self::take_back), the host is asked only for more loans and for its lock.
    fn lend(&self, _generator: GeneratorId) -> Option<Loan> {
        None
    }

    /// Ends every loan.
    fn take_back(&self) {}

    /// Adds a number, given as it lies in memory, to the list at this position among the objects
    /// that the call has fetched.
    fn append(&self, _list: isize, _: (DType, [u64; 2]), _: Form) -> Result<(), Self::Error> {
        unreachable!("only a host that has lists makes a graph that appends to one")
    }

    /// Runs `work` while other threads may use the host. Fails if `work` was interrupted.
    fn detach(&self, work: &mut (dyn FnMut() + Send)) -> Result<(), Self::Error>;

    /// Lets other threads use the host until [`relock`](Self::relock).
    ///
    /// # Safety
    ///
    /// Until then, nothing of the host's may be used, cloned or dropped, apart from the elements of
    /// arrays.
    unsafe fn unlock(&self) {}

    /// Ends that.
    ///
    /// # Safety
    ///
    /// It must follow each [`unlock`](Self::unlock) once, on the same thread.
    unsafe fn relock(&self) {}

    /// Whether the user has interrupted. Long work asks now and then, on the detached thread.
    fn is_interrupted() -> bool {
        false
    }

    /// Fails if the user has interrupted. It is for long work that holds the host's lock.
    fn check_interruption(&self) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Gives a `RuntimeWarning`.
    fn warn(&self, message: &str, origin: &Origin) -> Result<(), Self::Error>;

    /// Whether [`warn`](Self::warn) may fail, because warnings are errors at present.
    fn warnings_may_raise(&self) -> bool {
        false
    }

    /// Whether `error` is such a warning.
    fn is_warning(&self, _error: &Self::Error) -> bool {
        false
    }
}
