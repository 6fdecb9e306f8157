//! Building the nodes that make new arrays: sources, maps, folds, gathers, products and calls.

use std::sync::Arc;

use anyshape_types::Comparison::{Eq, Ge, Gt};
use anyshape_types::{DType, SymInt};
use smallvec::SmallVec;

use super::{Builder, volume};
use crate::error::{BuildError, Result};
use crate::{
    Axes, Dims, HostCall, IndexMap, Literal, NodeId, Number, Op, Order, Reduction, Returns,
    Scatter, Ufunc,
};

impl Builder {
    /// A row-major array of known elements.
    pub fn constant(&mut self, dtype: DType, dims: &[usize], bytes: &[u8]) -> Result<NodeId> {
        assert_eq!(bytes.len(), dims.iter().product::<usize>() * dtype.itemsize());
        let dims = dims.iter().map(|&dim| SymInt::from(dim as i64)).collect();
        self.push(Op::Constant(Literal::new(bytes)), &[], dtype, dims)
    }

    /// A Python number as a value of rank 0.
    pub fn number(&mut self, number: Number) -> Result<NodeId> {
        let dtype = match number {
            Number::Int(_) => DType::Int64,
            Number::Float(_) => DType::Float64,
        };
        self.push(Op::Number(number), &[], dtype, Dims::new())
    }

    /// `dims` as the sizes of a new array.
    pub fn checked_dims(&mut self, dims: &[SymInt]) -> Result<Dims> {
        for dim in dims {
            let why = |_: &_| "negative dimensions are not allowed".into();
            self.sizes.require((dim, Ge, &SymInt::ZERO), why)?;
        }
        Ok(dims.iter().map(|dim| self.sizes.simplify(dim)).collect())
    }

    /// The vector `0, 1, ..., length - 1`.
    pub fn iota(&mut self, length: SymInt) -> Result<NodeId> {
        let dims = self.checked_dims(&[length])?;
        self.push(Op::Iota, &[], DType::Int64, dims)
    }

    /// A new array with no contents. Its `order` may refer to `models` of the same rank.
    pub fn empty(
        &mut self,
        dtype: DType,
        dims: &[SymInt],
        order: Order,
        models: &[NodeId],
    ) -> Result<NodeId> {
        let dims = self.checked_dims(dims)?;
        let follows = matches!(order, Order::A | Order::K)
            && models.iter().all(|&model| self.graph.nodes[model].dims().len() == dims.len());
        self.push(Op::Empty(order), if follows { models } else { &[] }, dtype, dims)
    }

    /// A copy of `x` in `dtype`.
    pub fn cast(&mut self, x: NodeId, dtype: DType, order: Order) -> Result<NodeId> {
        self.push(Op::Cast(order), &[x], dtype, self.dims(x))
    }

    /// `x` in `dtype`, with no copy if it is already.
    pub fn converted(&mut self, x: NodeId, dtype: DType) -> Result<NodeId> {
        if self.dtype(x) == dtype { Ok(x) } else { self.cast(x, dtype, Order::K) }
    }

    /// `x` as an operand of sizes `dims`. One of rank 0 needs no view.
    pub(super) fn stretched(&mut self, x: NodeId, dims: &Dims) -> Result<NodeId> {
        if self.graph.nodes[x].dims().is_empty() { Ok(x) } else { self.broadcast_to(x, dims) }
    }

    /// `ufunc` of `inputs`, which are broadcast together and have the dtypes of one of its loops.
    pub fn map(&mut self, ufunc: Ufunc, inputs: &[NodeId], dtype: DType) -> Result<NodeId> {
        if inputs.len() != ufunc.arity() {
            let why = format!("{ufunc:?} takes {} inputs, not {}", ufunc.arity(), inputs.len());
            return Err(BuildError::Rejected(why));
        }
        let shapes: SmallVec<[Dims; 3]> = inputs.iter().map(|&x| self.dims(x)).collect();
        let dims = self.sizes.broadcast(&shapes)?;
        let operands: SmallVec<[NodeId; 3]> =
            inputs.iter().map(|&x| self.stretched(x, &dims)).collect::<Result<_>>()?;
        self.push(Op::Map(ufunc), &operands, dtype, dims)
    }

    /// `x` with `axes` folded away, in its own dtype.
    pub fn reduce(&mut self, reduction: Reduction, x: NodeId, axes: Axes) -> Result<NodeId> {
        let source = self.dims(x);
        if let Some(axis) = axes.iter().find(|&axis| axis >= source.len()) {
            let why = format!("axis {axis} is out of bounds for an array of rank {}", source.len());
            return Err(BuildError::Rejected(why));
        }
        for axis in axes.iter().filter(|_| !reduction.has_identity()) {
            let why = |_: &_| format!("{} has no answer for an empty axis", reduction.name());
            self.sizes.require((&source[axis], Gt, &SymInt::ZERO), why)?;
        }
        let dims = (Axes::all(source.len()) - axes).iter().map(|axis| source[axis].clone());
        let dtype = if reduction.finds_position() { DType::Int64 } else { self.dtype(x) };
        self.push(Op::Reduce(reduction, axes), &[x], dtype, dims.collect())
    }

    /// `table` at `indices`, which are `int64` and are broadcast together, one for each of `axes`.
    pub fn gather(&mut self, table: NodeId, axes: Axes, indices: &[NodeId]) -> Result<NodeId> {
        let source = self.dims(table);
        let shapes: SmallVec<[Dims; 3]> = indices.iter().map(|&index| self.dims(index)).collect();
        let leading = self.sizes.broadcast(&shapes)?;
        let kept = (Axes::all(source.len()) - axes).iter().map(|axis| &source[axis]);
        let dims: Dims = leading.iter().chain(kept).cloned().collect();
        let mut operands = vec![table];
        for &index in indices {
            let index = self.broadcast_to(index, &leading)?;
            operands.push(if leading.is_empty() || leading.len() == dims.len() {
                index
            } else {
                self.view(index, IndexMap::identity(leading.len()), dims.clone())?
            });
        }
        self.push(Op::Gather(axes), &operands, self.dtype(table), dims)
    }

    /// The running results of `reduction` along `axis`, in the dtype of `x`.
    pub fn scan(&mut self, reduction: Reduction, x: NodeId, axis: usize) -> Result<NodeId> {
        self.push(Op::Scan(reduction, axis), &[x], self.dtype(x), self.dims(x))
    }

    /// `length` sliding products of two vectors, the first of which has `taps` begin at `start`.
    pub fn correlate(
        &mut self,
        vectors: [NodeId; 2],
        start: SymInt,
        length: SymInt,
    ) -> Result<NodeId> {
        let dims = self.checked_dims(&[length])?;
        self.push(Op::Correlate(start), &vectors, self.dtype(vectors[0]), dims)
    }

    /// The next version of `base`, in whose view `table` each element that a
    /// [`gather`](Self::gather) would read is combined with `value`, or else replaced by it.
    pub fn scatter(
        &mut self,
        [base, table]: [NodeId; 2],
        (axes, indices): (Axes, &[NodeId]),
        value: NodeId,
        combine: Option<Reduction>,
    ) -> Result<NodeId> {
        let source = self.dims(table);
        let shapes: SmallVec<[Dims; 3]> = indices.iter().map(|&index| self.dims(index)).collect();
        let leading = self.sizes.broadcast(&shapes)?;
        let kept = (Axes::all(source.len()) - axes).iter().map(|axis| source[axis].clone());
        let count = self.sizes.simplify(&volume(&leading)?);
        let dims: Dims = [count.clone()].into_iter().chain(kept.clone()).collect();

        let mut value = self.stretched(value, &leading.iter().cloned().chain(kept).collect())?;
        if leading.len() != 1 && !self.dims(value).is_empty() {
            value = self.reshape(value, dims.clone())?;
        }
        let mut operands = vec![base, value];
        for &index in indices {
            let mut index = self.broadcast_to(index, &leading)?;
            if leading.len() != 1 {
                index = self.reshape(index, [count.clone()].into_iter().collect())?;
            }
            operands.push(self.view(index, IndexMap::identity(1), dims.clone())?);
        }
        let scatter = Scatter { path: self.path(base, table)?, axes, combine };
        self.push(Op::Scatter(scatter.into()), &operands, self.dtype(base), self.dims(base))
    }

    /// `table` moved around each of some axes, which ascend, by a shift.
    pub fn roll(&mut self, table: NodeId, shifts: Box<[(usize, SymInt)]>) -> Result<NodeId> {
        self.push(Op::Roll(shifts), &[table], self.dtype(table), self.dims(table))
    }

    /// `a @ b` for stacks of matrices of one dtype, whose leading axes are broadcast together.
    pub fn matmul(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        let (left, right) = (self.dims(a), self.dims(b));
        let ([left_stack @ .., rows, inner], [right_stack @ .., depth, columns]) =
            (&left[..], &right[..])
        else {
            return Err(BuildError::Rejected("matmul needs two axes on each side".into()));
        };
        self.sizes.require((inner, Eq, depth), |sizes| {
            format!(
                "matmul cannot contract shapes {} and {}",
                sizes.show_all(&left),
                sizes.show_all(&right)
            )
        })?;
        let stack = self.sizes.broadcast(&[left_stack.into(), right_stack.into()])?;
        let stacked = |matrix: [&SymInt; 2]| stack.iter().chain(matrix).cloned().collect::<Dims>();
        let a = self.broadcast_to(a, &stacked([rows, inner]))?;
        let b = self.broadcast_to(b, &stacked([depth, columns]))?;
        self.push(Op::Matmul, &[a, b], self.dtype(a), stacked([rows, columns]))
    }

    /// The results of a host call, which have these `types`. A call that writes has none, and gives
    /// the next version of its first operand.
    pub fn call(
        &mut self,
        call: Arc<HostCall>,
        operands: &[NodeId],
        mut types: Vec<(DType, Dims)>,
    ) -> Result<Vec<NodeId>> {
        if types.len() != call.returns.count() || !call.takes(operands.len()) {
            let why = format!("{} is not given its operands and result types", call.function);
            return Err(BuildError::Untraceable(why));
        }
        if call.returns == Returns::Nothing {
            let base = &self.graph.nodes[operands[0]];
            types.push((base.dtype(), base.dims().into()));
        }
        self.push_with_results(Op::Call(call), operands, types)
    }

    /// Adds an op that has a value of each of `types`.
    pub(super) fn push_with_results(
        &mut self,
        op: Op,
        operands: &[NodeId],
        types: Vec<(DType, Dims)>,
    ) -> Result<Vec<NodeId>> {
        let mut results: Vec<NodeId> = Vec::new();
        for (dtype, dims) in types {
            results.push(match results.first() {
                None => self.push(op.clone(), operands, dtype, dims)?,
                Some(&first) => self.push(Op::Result(results.len()), &[first], dtype, dims)?,
            });
        }
        Ok(results)
    }
}
