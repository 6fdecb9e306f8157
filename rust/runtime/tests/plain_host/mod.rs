//! A host with no Python, whose arrays are vectors of `f64`, and a graph to run on it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyshape_graph::layout::Layout;
use anyshape_graph::{Axes, Builder, HostCall, Origin, Reduction, Subscript, Ufunc};
use anyshape_runtime::{BorrowedLoop, GraphExecutor, Header, Host, HostArray, Kernels, Loops};
use anyshape_types::DType;

#[derive(Clone, Debug)]
pub struct Array {
    pub elements: Rc<[Cell<f64>]>,
    layout: Layout,
}

impl Array {
    /// A row-major matrix.
    pub fn matrix(columns: usize, elements: &[f64]) -> Self {
        let dims = [elements.len() / columns, columns].into_iter().collect();
        let layout = Layout::row_major(dims, size_of::<f64>()).unwrap();
        Self { elements: elements.iter().copied().map(Cell::new).collect(), layout }
    }
}

// SAFETY: each layout lies within its elements, which live as long as a clone does.
unsafe impl HostArray for Array {
    fn header(&self) -> Header<'_> {
        let Layout { dims, strides, offset } = &self.layout;
        let data = self.elements.as_ptr().cast::<u8>().cast_mut().wrapping_offset(*offset);
        Header { dtype: DType::Float64, data, dims, strides, writable: true }
    }
}

#[derive(Default)]
pub struct PlainHost {
    pub warnings: RefCell<Vec<String>>,
}

impl Loops for PlainHost {
    fn borrow(&self, _: &str, _: &str, _: &[DType]) -> Option<BorrowedLoop> {
        None
    }
}

// SAFETY: `allocate` makes a new vector, and `call` returns nothing.
unsafe impl Host for PlainHost {
    type Array = Array;
    type Error = &'static str;

    fn allocate(&self, _: DType, layout: &Layout) -> Result<Array, Self::Error> {
        let elements = (0..layout.len()).map(|_| Cell::new(f64::NAN)).collect();
        Ok(Array { elements, layout: layout.clone() })
    }

    unsafe fn view(&self, owner: &Array, layout: &Layout) -> Result<Array, Self::Error> {
        let layout = Layout { offset: owner.layout.offset + layout.offset, ..layout.clone() };
        Ok(Array { layout, ..owner.clone() })
    }

    fn call(&self, _: &HostCall, _: &[Array]) -> Result<Vec<Array>, Self::Error> {
        Err("this host has no functions")
    }

    fn detach(&self, work: &mut (dyn FnMut() + Send)) -> Result<(), Self::Error> {
        work();
        Ok(())
    }

    fn warn(&self, message: &str, _: &Origin) -> Result<(), Self::Error> {
        self.warnings.borrow_mut().push(message.into());
        Ok(())
    }
}

/// `x / x.sum(axis=1, keepdims=True)`, for a matrix of any sizes.
pub fn row_shares() -> GraphExecutor {
    let mut g = Builder::default();
    let dims = ["n", "d"].iter().map(|size| size.parse().unwrap()).collect();
    let x = g.declared_input("x", DType::Float64, dims).unwrap();
    let sums = g.reduce(Reduction::Sum, x, Axes::one(1)).unwrap();
    let column = g.index(sums, &[Subscript::Slice(None, None, None), Subscript::NewAxis]).unwrap();
    let shares = g.map(Ufunc::from_name("divide").unwrap(), &[x, column], DType::Float64).unwrap();
    g.output(shares);
    GraphExecutor::new(g.finish().unwrap().into(), Kernels::best(), &PlainHost::default()).unwrap()
}
