//! The runtime's host when there is no NumPy.

use anyshape_graph::layout::Layout;
use anyshape_graph::{HostCall, Origin};
use anyshape_runtime::Host;
use anyshape_types::DType;

use crate::array::Array;
use crate::{Error, functions};

pub(crate) struct Standalone;

// SAFETY: each allocation, and each result of a function, is a new array.
unsafe impl Host for Standalone {
    type Array = Array;
    type Error = Error;

    fn allocate(&self, dtype: DType, layout: &Layout) -> Result<Array, Error> {
        Array::zeros(dtype, layout.clone())
    }

    fn allocate_zeroed(&self, dtype: DType, layout: &Layout) -> Result<Array, Error> {
        self.allocate(dtype, layout)
    }

    unsafe fn view(&self, owner: &Array, layout: &Layout) -> Result<Array, Error> {
        // SAFETY: the contracts are the same.
        Ok(unsafe { owner.view(layout) })
    }

    fn call(&self, call: &HostCall, arguments: &[Array]) -> Result<Vec<Array>, Error> {
        functions::run(call, arguments)
    }

    fn detach(&self, work: &mut (dyn FnMut() + Send)) -> Result<(), Error> {
        work();
        Ok(())
    }

    fn warn(&self, _: &str, _: &Origin) -> Result<(), Error> {
        Ok(())
    }
}
