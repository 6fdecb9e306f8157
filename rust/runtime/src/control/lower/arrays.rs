//! Index views and single elements, as arithmetic on descriptors.

use anyshape_graph::layout::PerAxis;
use anyshape_graph::{Axes, Dims, IndexMap, NodeId, View};
use anyshape_native::{Exit, Int, Kind, Reg};
use anyshape_types::{DType, SymInt};

use super::value::{Array, Scalar};
use super::{Body, Result, invalid};
use crate::control::kernel::cell;
use crate::control::step::{Step, Stop, WRITABLE, parts};

impl Body<'_> {
    /// The address of the element at `indices`, summed so that a loop adds only what it changes.
    pub(super) fn address(&mut self, array: &Array, indices: &[Reg]) -> Reg {
        let b = self.b();
        let offsets = indices.iter().zip(&array.strides);
        let mut terms: PerAxis<_> =
            offsets.map(|(&i, &stride)| b.address(Int::Mul, i, stride)).collect();
        terms.insert(0, array.data);
        terms.sort_by_key(|&term| (b.value(term).is_some(), b.depth(term)));
        terms.into_iter().reduce(|sum, term| b.address(Int::Add, sum, term)).unwrap_or(array.data)
    }

    /// The element of `array` at `indices`, which have been checked, as an array of rank 0.
    pub(super) fn element(&mut self, array: &Array, indices: &[Reg]) -> Array {
        let (data, dims, strides) = (self.address(array, indices), PerAxis::new(), PerAxis::new());
        let element = Array { data, dims, strides, ..*array };
        self.note_view(&element, array, indices.iter().copied().map(Some));
        element
    }

    /// The address of each part of an array of rank 0.
    fn addresses(&mut self, array: &Array) -> PerAxis<Reg> {
        let half = self.b().integer(array.dtype.itemsize() as i64 / 2);
        let second =
            (parts(array.dtype) == 2).then(|| self.b().address(Int::Add, array.data, half));
        [array.data].into_iter().chain(second).collect()
    }

    /// Reads an array of rank 0.
    pub(super) fn load(&mut self, array: &Array) -> Scalar {
        self.note_access(array, false);
        let (dtype, addresses) = (array.dtype, self.addresses(array));
        let b = self.b();
        let parts = addresses.into_iter().map(|address| b.load(cell(dtype), address, array.owner));
        let mut scalar = Scalar { dtype, parts: parts.collect() };
        if dtype == DType::Bool {
            let zero = b.integer(0);
            scalar.parts[0] = b.int(Int::Ne, scalar.parts[0], zero);
        }
        scalar
    }

    pub(super) fn check_writable(&mut self, array: &Array, exit: Exit) {
        let b = self.b();
        let flag = b.integer(WRITABLE as i64);
        let is_writable = b.int(Int::And, array.flags, flag);
        b.check(is_writable, true, exit);
    }

    /// Writes an array of rank 0, which has been checked to be writable.
    pub(super) fn store(&mut self, array: &Array, value: &Scalar) {
        self.note_access(array, true);
        for (address, &part) in self.addresses(array).into_iter().zip(&value.parts) {
            self.b().store(cell(array.dtype), address, array.owner, part);
        }
    }

    /// The values of `dims`, which are checked not to be negative.
    pub(super) fn extents(&mut self, dims: &[SymInt], exit: Exit) -> Result<PerAxis<Reg>> {
        let extent = |dim| {
            let (extent, zero) = (self.size(dim, None)?, self.b().integer(0));
            let is_natural = self.b().int(Int::Le, zero, extent);
            self.b().check(is_natural, true, exit);
            Ok(extent)
        };
        dims.iter().map(extent).collect()
    }

    /// The view of `source` that `node` makes. It is checked to lie within.
    pub(super) fn view(
        &mut self,
        source: &Array,
        (map, dims): (&IndexMap, &[SymInt]),
        node: NodeId,
    ) -> Result<Array> {
        let has_axes = map.0.iter().filter_map(|index| index.axis).all(|axis| axis < dims.len());
        if map.0.len() != source.dims.len() || !has_axes {
            return Err(invalid(node, "an index map has the wrong rank"));
        }
        let exit = self.fault(node);
        let dims = self.extents(dims, exit)?;
        let [zero, one, writable] = [0, 1, WRITABLE as i64].map(|value| self.b().integer(value));
        let b = self.b();
        let is_empty = dims.iter().fold(zero, |any, &dim| {
            let is_zero = b.int(Int::Eq, dim, zero);
            b.int(Int::Or, any, is_zero)
        });
        let (mut starts, mut strides) = (PerAxis::new(), PerAxis::from_elem(zero, dims.len()));
        for (index, (&size, &stride)) in map.0.iter().zip(source.dims.iter().zip(&source.strides)) {
            let (start, step) = (self.size(&index.start, None)?, self.size(&index.step, None)?);
            let b = self.b();
            let mut is_inside = b.int(Int::LtU, start, size);
            if let Some(axis) = index.axis {
                let turns = b.int(Int::Sub, dims[axis], one);
                let (wraps, reach) =
                    (b.int(Int::MulOverflows, step, turns), b.int(Int::Mul, step, turns));
                let (is_exact, last) = (b.not(wraps), b.int(Int::Add, start, reach));
                let ends_inside = b.int(Int::LtU, last, size);
                is_inside = [is_exact, ends_inside]
                    .into_iter()
                    .fold(is_inside, |x, y| b.int(Int::And, x, y));
                if (start, step, dims[axis]) == (zero, one, size) {
                    is_inside = one;
                }
                let scaled = b.address(Int::Mul, step, stride);
                strides[axis] = b.address(Int::Add, strides[axis], scaled);
            }
            let is_safe = b.int(Int::Or, is_empty, is_inside);
            b.check(is_safe, true, exit);
            starts.push(start);
        }
        let first = self.address(source, &starts);
        let data = self.b().select(is_empty, source.data, first);
        let flags = self.b().address(Int::And, source.flags, writable);
        let view = Array { flags, data, dims, strides, ..*source };
        let positions =
            map.0.iter().zip(starts).map(|(index, x)| index.axis.is_none().then_some(x));
        self.note_view(&view, source, positions);
        Ok(view)
    }

    /// The same for a reshape, and the bool that says whether that needs no copy.
    pub(super) fn reshaped(
        &mut self,
        source: &Array,
        dims: &[SymInt],
        node: NodeId,
    ) -> Result<(Array, Reg)> {
        let exit = self.fault(node);
        let dims = self.extents(dims, exit)?;
        let (ranks, itemsize) = ([source.dims.len(), dims.len()], source.dtype.itemsize());
        let step = self.add_step(Step::Reshape { ranks, itemsize });
        let inputs = [&source.dims[..], &source.strides, &dims].concat();
        let outputs = self.b().pure_step(step, inputs, &vec![Kind::Int; 1 + dims.len()]);
        self.b().promise(outputs[0], (0, 1));
        Ok((Array { dims, strides: outputs[1..].into(), ..*source }, outputs[0]))
    }

    /// The part of its base that the update `id` writes, which is checked to be writable.
    pub(super) fn window(&mut self, id: NodeId, path: &[(View, Dims)]) -> Result<Array> {
        let mut window = self.array(self.graph.nodes[id].operands[0])?;
        let exit = self.fault(id);
        self.check_writable(&window, exit);
        for (view, dims) in path {
            window = match view {
                View::Index(map) => self.view(&window, (map, dims), id)?,
                View::Reshape => {
                    let (view, is_view) = self.reshaped(&window, dims, id)?;
                    self.b().check(is_view, true, exit);
                    view
                }
            };
        }
        Ok(window)
    }

    pub(super) fn write_element(&mut self, id: NodeId, path: &[(View, Dims)]) -> Result<()> {
        let value = self.scalar(self.graph.nodes[id].operands[1])?;
        self.settle(id.index())?;
        let window = self.window(id, path)?;
        if window.dtype != value.dtype {
            return Err(invalid(id, "dtypes differ"));
        }
        self.store(&window, &value);
        Ok(())
    }

    /// The position that `index` picks on this `axis` of the table of the gather `id`, or else an error.
    pub(super) fn checked_index(&mut self, id: NodeId, axis: usize, index: Reg, size: Reg) -> Reg {
        let origin = self.graph.origin(id);
        self.b().open_exit();
        self.warn_before_failing();
        let step = self.add_step(Step::BadIndex(axis, origin.clone()));
        self.b().step(step, vec![index, size], &[]);
        let block = self.b().close_exit();
        let exit = self.exit(Some(block), Stop::OutOfBounds(origin.clone()));
        self.b().index(index, size, exit)
    }

    /// One element of a table, at indices that may be out of bounds.
    pub(super) fn gather(&mut self, id: NodeId, axes: Axes) -> Result<Scalar> {
        let operands = &self.graph.nodes[id].operands;
        let table = self.array(operands[0])?;
        if axes != Axes::all(table.dims.len()) || operands.len() != 1 + axes.len() {
            return Err(invalid(id, "it does not pick one element"));
        }
        let mut positions = PerAxis::new();
        for (axis, (&operand, &size)) in operands[1..].iter().zip(&table.dims).enumerate() {
            let index = self.scalar(operand)?.parts[0];
            positions.push(self.checked_index(id, axis, index, size));
        }
        let element = self.element(&table, &positions);
        Ok(self.load(&element))
    }
}
