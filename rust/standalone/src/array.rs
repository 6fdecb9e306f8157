//! Arrays over the caller's slices or over memory of our own.

use std::marker::PhantomData;
use std::sync::Arc;

use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_runtime::{Argument, Header, HostArray};
use anyshape_types::DType;

use crate::Error;

/// A Rust type that is one of NumPy's. A complex number is its two parts.
pub trait Element: Copy + sealed::Bytes {
    /// NumPy's name for it.
    const DTYPE: DType;
}

mod sealed {
    pub trait Bytes {
        fn from_bytes(bytes: &[u8]) -> Self;
    }
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
        impl sealed::Bytes for $type {
            fn from_bytes(bytes: &[u8]) -> Self {
                bytemuck::pod_read_unaligned(bytes)
            }
        }
    )*};
}

elements!(i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64);
elements!(u8 => UInt8, u16 => UInt16, u32 => UInt32, u64 => UInt64);
elements!(f32 => Float32, f64 => Float64, [f32; 2] => Complex64, [f64; 2] => Complex128);

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Bytes for bool {
    fn from_bytes(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }
}

/// Memory that is aligned for any element. Arrays write it through their own pointers.
#[derive(Debug)]
struct Block(#[expect(dead_code, reason = "it is only kept alive")] Vec<u64>);

/// Elements at any strides. Unless it has an owner, they are those of an [`Input`].
#[derive(Clone, Debug)]
pub(crate) struct Array {
    owner: Option<Arc<Block>>,
    data: *mut u8,
    layout: Layout,
    dtype: DType,
    writable: bool,
}

// SAFETY: an array that outlives a run is never written again: it is a model's, or an output.
unsafe impl Send for Array {}
// SAFETY: as above.
unsafe impl Sync for Array {}

// SAFETY: the layout lies within the owner, or within a slice that each `Input` and `Output` borrows.
unsafe impl HostArray for Array {
    fn header(&self) -> Header<'_> {
        let Self { data, dtype, writable, ref layout, .. } = *self;
        Header { dtype, data, dims: &layout.dims, strides: &layout.strides, writable }
    }
}

impl Array {
    /// A new array of zeros, whose `layout` is dense.
    pub fn zeros(dtype: DType, layout: Layout) -> Result<Self, Error> {
        let words = layout.len().saturating_mul(dtype.itemsize()).div_ceil(size_of::<u64>());
        let mut words: Vec<u64> = bytemuck::try_zeroed_vec(words).map_err(|()| Error::TooLarge)?;
        let data = words.as_mut_ptr().cast();
        Ok(Self { owner: Some(Arc::new(Block(words))), data, layout, dtype, writable: true })
    }

    /// A copy of `bytes`, which are the elements of the dense `layout`.
    pub fn from_bytes(dtype: DType, layout: Layout, bytes: &[u8]) -> Result<Self, Error> {
        let array = Self::zeros(dtype, layout)?;
        assert_eq!(bytes.len(), array.layout.len() * dtype.itemsize());
        // SAFETY: the array is new, and has just so many bytes.
        unsafe { array.data.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(array)
    }

    /// The same for a row-major array.
    pub fn from_rows(dtype: DType, dims: &[usize], bytes: &[u8]) -> Result<Self, Error> {
        let layout = Layout::row_major(dims.into(), dtype.itemsize()).ok_or(Error::TooLarge)?;
        Self::from_bytes(dtype, layout, bytes)
    }

    /// # Safety
    ///
    /// `layout`, measured from the first element, must stay within the elements.
    pub unsafe fn view(&self, layout: &Layout) -> Self {
        let (owner, data) = (self.owner.clone(), self.data.wrapping_offset(layout.offset));
        Self { owner, data, layout: Layout { offset: 0, ..layout.clone() }, ..*self }
    }

    /// Its first `count` rows, if it has them.
    pub fn first_rows(mut self, count: i64) -> Option<Self> {
        let rows = self.layout.dims.first_mut()?;
        *rows = usize::try_from(count).ok().filter(|count| count <= rows)?;
        Some(self)
    }

    /// A view that cannot be written, in which it is repeated as NumPy's broadcasting does.
    pub fn broadcast(&self, dims: &[usize]) -> Option<Self> {
        let mut strides = PerAxis::from_elem(0, dims.len());
        let mut axes = dims.iter().zip(&mut strides).rev();
        for (&own, &step) in self.dims().iter().zip(&self.layout.strides).rev() {
            match axes.next() {
                Some((&dim, stride)) if dim == own => *stride = step,
                _ if own == 1 => {}
                _ => return None,
            }
        }
        // SAFETY: each axis is one of its own, or does not move.
        Some(unsafe { self.view(&Layout { dims: dims.into(), strides, offset: 0 }) }.read_only())
    }

    pub fn read_only(self) -> Self {
        Self { writable: false, ..self }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn dims(&self) -> &[usize] {
        &self.layout.dims
    }

    /// The address and the length in bytes of each stretch of its elements, in row-major order.
    fn stretches(&self) -> impl Iterator<Item = (*mut u8, usize)> {
        let (Layout { dims, strides, .. }, itemsize) = (&self.layout, self.dtype.itemsize());
        let (count, len) = match self.layout.is_row_major(itemsize) {
            true => (1, self.layout.len() * itemsize),
            false => (self.layout.len(), itemsize),
        };
        (0..count).filter(move |_| len > 0).map(move |mut rest| {
            let mut offset = 0;
            for (&dim, &stride) in dims.iter().zip(strides).rev() {
                offset += (rest % dim) as isize * stride;
                rest /= dim;
            }
            (self.data.wrapping_offset(offset), len)
        })
    }

    /// A copy of its elements, in row-major order.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let (mut bytes, len) =
            (Vec::new(), self.layout.len().saturating_mul(self.dtype.itemsize()));
        bytes.try_reserve_exact(len).map_err(|_| Error::TooLarge)?;
        for (start, len) in self.stretches() {
            // SAFETY: these are its own elements, and no thread writes them meanwhile.
            bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(start, len) });
        }
        Ok(bytes)
    }

    /// Overwrites its elements with `bytes`, in row-major order.
    pub fn assign(&self, bytes: &[u8]) -> Result<(), Error> {
        if !self.writable {
            return Err(Error::Stopped("the graph writes to an array that is read-only".into()));
        }
        let mut rest = bytes;
        for (start, len) in self.stretches() {
            let own = rest.split_off(..len).expect("there are as many bytes as it has");
            // SAFETY: these are its own elements, and no reference to them exists.
            unsafe { start.copy_from_nonoverlapping(own.as_ptr(), len) };
        }
        Ok(())
    }

    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>, Error> {
        if self.dtype != T::DTYPE {
            return Err(Error::Mismatch(format!("the array is {}, not {}", self.dtype, T::DTYPE)));
        }
        Ok(self.to_bytes()?.chunks_exact(size_of::<T>()).map(T::from_bytes).collect())
    }

    /// Its one element, if that is a bool or an integer that `i64` holds.
    pub fn to_int(&self) -> Option<i64> {
        use anyshape_types::DTypeKind::{Bool, Signed, Unsigned};
        let bytes = self.to_bytes().ok().filter(|_| self.layout.len() == 1)?;
        let unsigned = bytes.iter().rev().fold(0u128, |sum, &byte| sum << 8 | u128::from(byte));
        let unused = 128 - 8 * bytes.len();
        match self.dtype.kind() {
            Signed => ((unsigned << unused) as i128 >> unused).try_into().ok(),
            Bool | Unsigned => unsigned.try_into().ok(),
            _ => None,
        }
    }
}

/// One argument of a call: a row-major array that is read in place, an `i64` or an `f64`.
#[derive(Debug)]
pub struct Input<'a>(Result<Argument<Array>, Error>, PhantomData<&'a mut [u8]>);

impl<'a> Input<'a> {
    /// The array of these sizes. A NumPy scalar has none: `Input::array(&[2.0], &[])`.
    pub fn array<T: Element>(elements: &'a [T], shape: &[usize]) -> Self {
        Self::new::<T>(elements.as_ptr().cast_mut().cast(), elements.len(), shape, false)
    }

    /// The same for an argument that the function writes to. It cannot be of `bool`.
    pub fn array_mut<T: Element + bytemuck::Pod>(elements: &'a mut [T], shape: &[usize]) -> Self {
        Self::new::<T>(elements.as_mut_ptr().cast(), elements.len(), shape, true)
    }

    fn new<T: Element>(data: *mut u8, len: usize, shape: &[usize], writable: bool) -> Self {
        let layout = Layout::row_major(PerAxis::from(shape), size_of::<T>());
        let array = match layout.filter(|layout| layout.len() == len) {
            Some(layout) => Ok(Array { owner: None, data, layout, dtype: T::DTYPE, writable }),
            None => Err(Error::Mismatch(format!("{len} elements cannot have the shape {shape:?}"))),
        };
        Self(array.map(Argument::Array), PhantomData)
    }

    pub(crate) fn into_argument(self) -> Result<Argument<Array>, Error> {
        self.0
    }
}

impl From<i64> for Input<'_> {
    fn from(value: i64) -> Self {
        Self(Ok(Argument::Int(value)), PhantomData)
    }
}

impl From<f64> for Input<'_> {
    fn from(value: f64) -> Self {
        Self(Ok(Argument::Float(value)), PhantomData)
    }
}

/// One array of a result. A number has no sizes. It borrows the inputs, since it may be a view of one.
#[derive(Debug)]
pub struct Output<'a>(Array, PhantomData<&'a [u8]>);

impl Output<'_> {
    pub(crate) fn new(array: Array) -> Self {
        Self(array, PhantomData)
    }

    /// The type of an element.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The sizes.
    pub fn shape(&self) -> &[usize] {
        self.0.dims()
    }

    /// The elements in row-major order, if they are of the type `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>, Error> {
        self.0.to_vec()
    }
}
