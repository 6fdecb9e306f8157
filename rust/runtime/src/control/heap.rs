//! The memory of the arrays of one call.
//!
//! A descriptor names its memory by an *owner*, a position in the heap, and copying one costs
//! nothing. Before each step that allocates, the program lists the owners that it still needs, and
//! the rest are freed, unless the step wants only a small array and one is at hand.
//! So an array is gone before anything could want its room.

use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_types::DType;

use super::kernel::Element;
use super::step::{Descriptor, Table, WHOLE};
use crate::halt::Halt;
use crate::scratch::Scratch;
use crate::{Argument, Header, Host, HostArray, RunError};

/// How many free arrays of the host's are kept for the next turn, and how many small ones of our own.
const SPARES: usize = 16;
/// Spare arrays of this many bytes go as soon as one of another layout is needed.
const LARGE: usize = 64 << 10;
/// The most bytes of a small array.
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
    /// A small one has room for any other, and is kept once it is idle. In place of a layout it has
    /// its rank, and its rows and columns.
    small: Option<(usize, [usize; 2])>,
    is_idle: bool,
}

impl<A> Own<A> {
    fn new(data: *mut u8, (dtype, layout): (DType, &Layout), block: Option<Scratch>) -> Self {
        let layout = layout.clone();
        Self { data, dtype, layout, _block: block, copy: None, small: None, is_idle: false }
    }
}

pub struct Heap<A> {
    owners: Vec<Memory<A>>,
    /// How many owners, from the first, are never freed: the arguments, and then the tables.
    pinned: usize,
    spares: Vec<A>,
    /// The small owners that are idle, and how many owners there may be before more are looked for.
    idle: Vec<usize>,
    most_owners: usize,
}

type Outcome<T, H> = Result<T, RunError<<H as Host>::Error>>;

impl<A: HostArray> Heap<A> {
    pub fn new(arguments: &[Argument<A>], tables: &[Table]) -> Self {
        let argument =
            |x: &Argument<A>| x.array().map_or(Memory::Free, |x| Memory::Host(x.clone(), true));
        let table = |&Table { dtype, ref layout, ref elements }| {
            Memory::Own(Own::new(elements.as_ptr().cast_mut(), (dtype, layout), None))
        };
        let owners: Vec<_> =
            arguments.iter().map(argument).chain(tables.iter().map(table)).collect();
        let (pinned, most_owners) = (owners.len(), owners.len() + SPARES);
        Self { pinned, owners, spares: Vec::new(), idle: Vec::new(), most_owners }
    }

    /// Frees all but the `live` owners, which must be in ascending order. It calls `lock` before it
    /// touches an array of the host's.
    pub fn keep_only(&mut self, live: &[u64], lock: impl Fn()) {
        self.most_owners = self.pinned + live.len() + SPARES;
        for (owner, memory) in self.owners.iter_mut().enumerate().skip(self.pinned) {
            if matches!(memory, Memory::Free) || live.binary_search(&(owner as u64)).is_ok() {
                continue;
            }
            match memory {
                Memory::Own(own) if own.small.is_some() => {
                    if !std::mem::replace(&mut own.is_idle, true) {
                        self.idle.push(owner);
                    }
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
        let is_free = |each: &Memory<A>| matches!(each, Memory::Free);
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

    /// Whether a small array can be had with no need to find out which are idle. Having a few to
    /// spare makes that search rare.
    #[inline]
    pub fn has_small(&self) -> bool {
        !self.idle.is_empty() || self.owners.len() < self.most_owners
    }

    /// The owner and the address of a row-major array of these `dims`, if that is small.
    #[inline]
    pub fn allocate_small(&mut self, dtype: DType, dims: &[u64]) -> Option<[u64; 2]> {
        let (rows, columns) = match *dims {
            [] => (1, 1),
            [columns] => (1, columns as usize),
            [rows, columns] => (rows as usize, columns as usize),
            _ => return None,
        };
        let row = columns.max(1).checked_mul(dtype.itemsize())?;
        row.checked_mul(rows).filter(|&bytes| bytes <= SMALL)?;
        let owner = match self.idle.pop() {
            Some(owner) => owner,
            None => self.add_small()?,
        };
        let Memory::Own(own) = &mut self.owners[owner] else { unreachable!("it is idle") };
        own.small = Some((dims.len(), [rows, columns]));
        (own.dtype, own.is_idle) = (dtype, false);
        Some([owner as u64, own.data.expose_provenance() as u64])
    }

    #[cold]
    fn add_small(&mut self) -> Option<usize> {
        let block = Scratch::new(SMALL).ok()?;
        let own = Own::new(block.as_ptr(), (DType::Bool, &Layout::default()), Some(block));
        Some(self.add(Memory::Own(own)).owner as usize)
    }

    /// Drops what the host has been given in place of our own memory, which may now change.
    pub fn forget_copies(&mut self) {
        for memory in &mut self.owners {
            if let Memory::Own(own) = memory {
                own.copy = None;
            }
        }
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
        Ok(self.add(Memory::Own(Own::new(block.as_ptr(), (dtype, layout), Some(block)))))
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
            Memory::Own(Own { data, dtype, layout, copy, small, .. }) => {
                if let Some((rank, dims)) = small {
                    let dims = PerAxis::from_slice(&dims[2 - *rank..]);
                    *layout = Layout::row_major(dims, dtype.itemsize()).expect("it is small");
                }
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
