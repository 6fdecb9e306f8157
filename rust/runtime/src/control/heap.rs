//! The memory of the arrays of one call.
//!
//! A descriptor names its memory by an *owner*, a position in the heap, and copying one costs
//! nothing. Before each step that allocates, the program lists the owners that it still needs, and
//! the rest are freed. So an array is gone before anything could want its room.

use anyshape_graph::layout::Layout;
use anyshape_types::DType;

use super::kernel::Element;
use super::step::{Descriptor, Table, WHOLE};
use crate::halt::Halt;
use crate::scratch::Scratch;
use crate::{Argument, Header, Host, HostArray, RunError};

/// How many free arrays of the host's are kept for the next turn.
const SPARES: usize = 16;
/// Spare arrays of this many bytes go as soon as one of another layout is needed.
const LARGE: usize = 64 << 10;
/// The most bytes of an array of our own that stays in the heap when it is idle.
const SMALL: usize = 1 << 10;

enum Memory<A> {
    Free,
    /// An array of the host's, and whether the host has had a chance to keep it.
    Host(A, bool),
    Own(Own<A>),
}

/// Dense memory that is not the host's.
struct Own<A> {
    data: *mut u8,
    dtype: DType,
    layout: Layout,
    /// A table has none.
    _block: Option<Scratch>,
    /// What the host is given in its place, when the call ends in a side exit.
    copy: Option<A>,
    /// Whether it is small and row-major, and so is kept for the next turn once it is idle.
    is_reusable: bool,
    is_idle: bool,
}

pub struct Heap<A> {
    owners: Vec<Memory<A>>,
    /// How many owners, from the first, are never freed: the arguments, and then the tables.
    pinned: usize,
    spares: Vec<A>,
}

type Outcome<T, H> = Result<T, RunError<<H as Host>::Error>>;

impl<A: HostArray> Heap<A> {
    pub fn new(arguments: &[Argument<A>], tables: &[Table]) -> Self {
        let argument =
            |x: &Argument<A>| x.array().map_or(Memory::Free, |x| Memory::Host(x.clone(), true));
        let table = |&Table { dtype, ref layout, ref elements }| {
            let (data, layout) = (elements.as_ptr().cast_mut(), layout.clone());
            Memory::Own(Own {
                data,
                dtype,
                layout,
                _block: None,
                copy: None,
                is_reusable: false,
                is_idle: false,
            })
        };
        let owners: Vec<_> =
            arguments.iter().map(argument).chain(tables.iter().map(table)).collect();
        Self { pinned: owners.len(), owners, spares: Vec::new() }
    }

    /// Frees all but the `live` owners, which must be in ascending order. It calls `lock` before it
    /// touches an array of the host's.
    pub fn keep_only(&mut self, live: &[u64], lock: impl Fn()) {
        for (owner, memory) in self.owners.iter_mut().enumerate().skip(self.pinned) {
            if matches!(memory, Memory::Free) || live.binary_search(&(owner as u64)).is_ok() {
                continue;
            }
            match memory {
                Memory::Own(own) if own.is_reusable => {
                    own.is_idle = true;
                    continue;
                }
                Memory::Host(..) => lock(),
                _ => {}
            }
            if let Memory::Host(array, false) = std::mem::replace(memory, Memory::Free) {
                if self.spares.len() == SPARES {
                    self.spares.remove(0);
                }
                self.spares.push(array);
            }
        }
    }

    #[inline]
    fn add(&mut self, memory: Memory<A>) -> Descriptor {
        let is_free = |each: &Memory<A>| {
            matches!(each, Memory::Free | Memory::Own(Own { is_idle: true, .. }))
        };
        let free = self.owners[self.pinned..].iter().position(is_free);
        let owner = free.map_or(self.owners.len(), |position| self.pinned + position);
        let descriptor = match &memory {
            Memory::Host(array, _) => Descriptor::whole(owner, &array.header()),
            &Memory::Own(Own {
                data, dtype, layout: Layout { ref dims, ref strides, .. }, ..
            }) => Descriptor::whole(owner, &Header { dtype, data, dims, strides, writable: true }),
            Memory::Free => unreachable!("only memory is added"),
        };
        match self.owners.get_mut(owner) {
            Some(place) => *place = memory,
            None => self.owners.push(memory),
        }
        descriptor
    }

    /// The owner and the address of an idle row-major array of this type, if there is one.
    #[inline]
    pub fn reuse(&mut self, dtype: DType, dims: &[u64]) -> Option<[u64; 2]> {
        self.owners.iter_mut().enumerate().skip(self.pinned).find_map(|(owner, memory)| {
            let Memory::Own(own @ Own { is_idle: true, .. }) = memory else { return None };
            let has_dims = own.layout.dims.iter().map(|&dim| dim as u64).eq(dims.iter().copied());
            (has_dims && own.dtype == dtype).then(|| {
                own.is_idle = false;
                [owner as u64, own.data.expose_provenance() as u64]
            })
        })
    }

    /// Takes over a result of a host call.
    pub fn adopt(&mut self, array: A) -> Descriptor {
        self.add(Memory::Host(array, true))
    }

    /// A new array of a dense `layout`, which the host will not see unless there is a side exit.
    #[inline]
    pub fn allocate_own<E>(
        &mut self,
        (dtype, layout): (DType, &Layout),
        is_zeroed: bool,
    ) -> Result<Descriptor, RunError<E>> {
        let bytes = layout.len().saturating_mul(dtype.itemsize());
        let block = if is_zeroed { Scratch::zeroed(bytes) } else { Scratch::new(bytes) };
        let block = block.map_err(out_of_memory)?;
        let row_major = || Layout::row_major(layout.dims.clone(), dtype.itemsize());
        let is_reusable = bytes <= SMALL && row_major().as_ref() == Some(layout);
        let (data, layout) = (block.as_ptr(), layout.clone());
        Ok(self.add(Memory::Own(Own {
            data,
            dtype,
            layout,
            _block: Some(block),
            copy: None,
            is_reusable,
            is_idle: false,
        })))
    }

    /// The same for one that the host may be given.
    pub fn allocate<H: Host<Array = A>>(
        &mut self,
        host: &H,
        (dtype, layout): (DType, &Layout),
        is_zeroed: bool,
    ) -> Outcome<Descriptor, H> {
        let serves = |array: &A| {
            let header = array.header();
            (header.dtype, header.dims, header.strides) == (dtype, &layout.dims, &layout.strides)
        };
        let array = match self.spares.iter().rposition(serves).filter(|_| !is_zeroed) {
            Some(position) => self.spares.remove(position),
            None => {
                let bytes = |x: Header<'_>| x.dims.iter().product::<usize>() * x.dtype.itemsize();
                if layout.len().saturating_mul(dtype.itemsize()) >= LARGE {
                    self.spares.retain(|array| bytes(array.header()) < LARGE);
                }
                let allocate = if is_zeroed { H::allocate_zeroed } else { H::allocate };
                allocate(host, dtype, layout).map_err(RunError::Host)?
            }
        };
        Ok(self.add(Memory::Host(array, false)))
    }

    /// `array` as the host's: its owner if it is all of that, and otherwise a new view.
    pub fn export<H: Host<Array = A>>(&mut self, host: &H, array: Descriptor) -> Outcome<A, H> {
        let (owner, start) = match &mut self.owners[array.owner as usize] {
            Memory::Free => unreachable!("an owner is kept while it is live"),
            Memory::Host(owner, is_seen) => {
                *is_seen = true;
                (&*owner, owner.header().data)
            }
            Memory::Own(Own { copy: Some(copy), data, .. }) => (&*copy, *data),
            Memory::Own(Own { data, dtype, layout, copy, .. }) => {
                let new = host.allocate(*dtype, layout).map_err(RunError::Host)?;
                // SAFETY: both have one dense layout, and the second is new.
                unsafe {
                    new.header()
                        .data
                        .copy_from_nonoverlapping(*data, layout.len() * dtype.itemsize());
                }
                (&*copy.insert(new), *data)
            }
        };
        if array.flags & WHOLE != 0 {
            return Ok(owner.clone());
        }
        let offset = array.data.addr().wrapping_sub(start.addr()) as isize;
        let layout = Layout { dims: array.dims, strides: array.strides, offset };
        // SAFETY: the program has checked each view against its source.
        unsafe { host.view(owner, &layout) }.map_err(RunError::Host)
    }
}

/// The error of an allocation, which fails in no other way.
pub fn out_of_memory<E>(halt: Halt) -> RunError<E> {
    RunError::OutOfMemory(if let Halt::OutOfMemory(bytes) = halt { bytes } else { usize::MAX })
}

/// Writes a scalar into an array of rank 0.
///
/// # Safety
///
/// The array must be writable, and of the scalar's dtype.
pub unsafe fn fill(array: &Header<'_>, element: Element) {
    // SAFETY: by this function's contract. No dtype is larger than an element.
    unsafe { array.data.copy_from_nonoverlapping(element.as_ptr().cast(), array.dtype.itemsize()) };
}
