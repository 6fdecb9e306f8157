//! A host with no Python that keeps count of what is asked of it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyshape_graph::layout::Layout;
use anyshape_graph::{Graph, HostCall, Origin};
use anyshape_runtime::{
    Argument, BorrowedLoop, Flags, GraphExecutor, Header, Host, HostArray, Kernels, Loops, RunError,
};
use anyshape_types::DType;

/// An array of a dtype of 8 bytes, or a bool of rank 0.
#[derive(Clone, Debug)]
pub struct Array {
    /// Two arrays are one object if they share this.
    pub layout: Rc<Layout>,
    words: Rc<[Cell<u64>]>,
    dtype: DType,
}

impl Array {
    fn new(dtype: DType, layout: Layout) -> Self {
        Self { words: vec![Cell::new(0); layout.len()].into(), layout: layout.into(), dtype }
    }

    pub fn vector(elements: &[f64]) -> Self {
        let array =
            Self::new(DType::Float64, Layout::row_major([elements.len()][..].into(), 8).unwrap());
        array.words.iter().zip(elements).for_each(|(word, x)| word.set(x.to_bits()));
        array
    }

    /// Every second element.
    pub fn alternate(&self) -> Self {
        let (dims, strides) = ([self.words.len() / 2][..].into(), [16][..].into());
        Self { layout: Layout { dims, strides, offset: 0 }.into(), ..self.clone() }
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.layout, &other.layout)
    }

    /// The elements of a vector or a scalar.
    pub fn values(&self) -> Vec<f64> {
        let stride = self.layout.strides.first().copied().unwrap_or(0);
        let word =
            |at| self.words[((self.layout.offset + at as isize * stride) / 8) as usize].get();
        let value =
            |x| if self.dtype == DType::Float64 { f64::from_bits(x) } else { x as i64 as f64 };
        (0..self.layout.len()).map(word).map(value).collect()
    }
}

// SAFETY: each layout lies within its words, which live as long as a clone does.
unsafe impl HostArray for Array {
    fn header(&self) -> Header<'_> {
        let Layout { dims, strides, offset } = &*self.layout;
        let data = self.words.as_ptr().cast::<u8>().cast_mut().wrapping_offset(*offset);
        Header { dtype: self.dtype, data, dims, strides, writable: true }
    }
}

#[derive(Default)]
pub struct Counter {
    pub warnings: RefCell<Vec<String>>,
    pub warnings_are_errors: bool,
    /// The operands of each host call.
    pub calls: RefCell<Vec<Vec<Array>>>,
    pub allocations: Cell<usize>,
    /// Whether the lock has been given up, and whether it is at present.
    pub has_unlocked: Cell<bool>,
    pub is_unlocked: Cell<bool>,
    pub is_interrupting: bool,
}

pub type Outcome = Result<Vec<Array>, RunError<&'static str>>;

pub fn compile(text: &str) -> GraphExecutor {
    let graph: Graph = text.parse().unwrap_or_else(|error| panic!("{error}"));
    assert!(graph.has_control_flow());
    GraphExecutor::new(graph.into(), Kernels::best(), &Counter::default()).unwrap()
}

impl Counter {
    pub fn run(&self, executor: &GraphExecutor, arrays: &[&Array], ints: &[i64]) -> Outcome {
        let arrays = arrays.iter().map(|&array| Argument::Array(array.clone()));
        let arguments: Vec<_> = arrays.chain(ints.iter().copied().map(Argument::Int)).collect();
        let outcome = executor.run(self, &arguments, !Flags::UNDERFLOW);
        assert!(!self.is_unlocked.get());
        outcome.map(|outputs| outputs.into_vec())
    }
}

impl Loops for Counter {
    fn borrow(&self, _: &str, _: &str, _: &[DType]) -> Option<BorrowedLoop> {
        None
    }
}

// SAFETY: `allocate` and `call` make new arrays.
unsafe impl Host for Counter {
    type Array = Array;
    type Error = &'static str;

    fn allocate(&self, dtype: DType, layout: &Layout) -> Result<Array, Self::Error> {
        assert!(!self.is_unlocked.get());
        self.allocations.set(self.allocations.get() + 1);
        Ok(Array::new(dtype, layout.clone()))
    }

    unsafe fn view(&self, owner: &Array, layout: &Layout) -> Result<Array, Self::Error> {
        let layout = Layout { offset: owner.layout.offset + layout.offset, ..layout.clone() };
        Ok(Array { layout: layout.into(), ..owner.clone() })
    }

    /// Each function keeps its operands, and returns the vector `0, 1, ...` of one element for each
    /// call so far.
    fn call(&self, _: &HostCall, operands: &[Array]) -> Result<Vec<Array>, Self::Error> {
        assert!(!self.is_unlocked.get());
        self.calls.borrow_mut().push(operands.into());
        let counts: Vec<_> = (0..self.calls.borrow().len()).map(|count| count as f64).collect();
        Ok(vec![Array::vector(&counts)])
    }

    fn detach(&self, work: &mut (dyn FnMut() + Send)) -> Result<(), Self::Error> {
        assert!(!self.is_unlocked.get());
        self.has_unlocked.set(true);
        work();
        Ok(())
    }

    unsafe fn unlock(&self) {
        assert!(!self.is_unlocked.replace(true));
        self.has_unlocked.set(true);
    }

    unsafe fn relock(&self) {
        assert!(self.is_unlocked.replace(false));
    }

    /// The user interrupts once other threads have had a chance to run.
    fn check_interruption(&self) -> Result<(), Self::Error> {
        assert!(!self.is_unlocked.get());
        if self.is_interrupting && self.has_unlocked.get() { Err("interrupted") } else { Ok(()) }
    }

    fn warn(&self, message: &str, _: &Origin) -> Result<(), Self::Error> {
        assert!(!self.is_unlocked.get());
        self.warnings.borrow_mut().push(message.into());
        if self.warnings_are_errors { Err("warning") } else { Ok(()) }
    }

    fn warnings_may_raise(&self) -> bool {
        self.warnings_are_errors
    }

    fn is_warning(&self, error: &Self::Error) -> bool {
        *error == "warning"
    }
}
