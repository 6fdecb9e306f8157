//! The batching rule of each primitive: the same work for every row of a new first axis.

use anyshape_types::{DType, SymInt, TensorType};
use smallvec::SmallVec;

use crate::autodiff::ufunc_of;
use crate::build::volume;
use crate::error::Result;
use crate::{
    Axes, AxisIndex, Builder, Dims, IndexMap, Node, NodeId, Op, Order, Scatter, Ufunc, View,
};

/// The most arrays of indices that the runtime's gather takes.
const MOST_INDICES: usize = 8;

/// A value, and whether it has the axis of the batch.
pub type Batched = (NodeId, bool);

/// Adds the batched forms of nodes.
pub struct Batcher<'a> {
    /// Where they go.
    pub builder: &'a mut Builder,
    /// The number of rows.
    pub size: SymInt,
}

fn shifted(axes: Axes) -> Axes {
    axes.iter().map(|axis| axis + 1).collect()
}

impl Batcher<'_> {
    /// The batched form of `node`, or `None` if only a loop over the rows can give it.
    ///
    /// The base of a write must be batched already.
    pub fn apply(&mut self, node: NodeId, operands: &[Batched]) -> Result<Option<NodeId>> {
        let new = self.rule(&self.builder.nodes()[node].clone(), operands)?;
        if self.builder.tapes.stopped.contains(&node) {
            self.builder.tapes.stopped.extend(new);
        }
        Ok(new)
    }

    fn rule(&mut self, old: &Node, operands: &[Batched]) -> Result<Option<NodeId>> {
        let (dims, first) = (self.stacked(old.dims()), operands[0].0);
        self.builder.set_origin(old.origin);
        let mut inputs: SmallVec<[NodeId; 4]> = operands.iter().map(|x| x.0).collect();
        let path = old.op.path().unwrap_or_default();
        if let Some(position) = path.iter().position(|(view, _)| *view == View::Reshape) {
            return self.through_reshape(old, position, operands);
        }
        let op = match &old.op {
            Op::Map(_) | Op::Math(_) => {
                let Some(ufunc) = on_arrays(&old.op) else { return Ok(None) };
                inputs = self.all_stretched(operands, &dims)?;
                if matches!(old.op, Op::Math(_)) {
                    self.builder.silence(old.origin);
                }
                Op::Map(ufunc)
            }
            Op::Cast(order) => Op::Cast(if *order == Order::C { Order::C } else { Order::K }),
            Op::Reduce(reduction, axes) if reduction.finds_position() && axes.len() != 1 => {
                let row = volume(&self.builder.dims(first)[1..])?;
                inputs[0] = self.builder.reshape(first, self.stacked(&[row]))?;
                Op::Reduce(*reduction, Axes::one(1))
            }
            Op::Reduce(reduction, axes) => Op::Reduce(*reduction, shifted(*axes)),
            Op::Scan(reduction, axis) => Op::Scan(*reduction, axis + 1),
            Op::Roll(shifts) => {
                Op::Roll(shifts.iter().map(|(i, by)| (i + 1, by.clone())).collect())
            }
            Op::View(view) => match lifted(view) {
                View::Index(map) => return self.builder.view(first, map, dims).map(Some),
                View::Reshape => Op::View(View::Reshape),
            },
            Op::Update(path) => {
                let path = self.lifted_path(path);
                inputs[1] = self.stretched(operands[1], path.last().map_or(&dims, |x| &x.1))?;
                Op::Update(path)
            }
            Op::Gather(axes) if axes.len() < MOST_INDICES => {
                inputs = self.all_stretched(&operands[1..], &dims)?;
                if operands[0].1 {
                    inputs.insert(0, self.row_numbers(&dims)?);
                }
                inputs.insert(0, first);
                Op::Gather(if operands[0].1 { shifted(*axes) | Axes::one(0) } else { *axes })
            }
            Op::Scatter(scatter) if scatter.axes.len() < MOST_INDICES => {
                let each = self.stacked(self.builder.nodes()[old.operands[2]].dims());
                return self.scatter(scatter, operands, &each).map(Some);
            }
            Op::Matmul => return self.product([operands[0], operands[1]], dims).map(Some),
            _ => return Ok(None),
        };
        self.builder.push(op, &inputs, old.dtype(), dims).map(Some)
    }

    /// A write whose path has a reshape at `position`. The batch may not have the strides for that,
    /// so the write is to a copy, which is then written back.
    fn through_reshape(
        &mut self,
        old: &Node,
        position: usize,
        operands: &[Batched],
    ) -> Result<Option<NodeId>> {
        let (mut inner, base, dtype) = (old.clone(), operands[0].0, old.dtype());
        let path = std::mem::take(inner.op.path_mut().expect("it is a write"));
        let (above, sizes) = (self.lifted_path(&path[..position]), &path[position].1);
        *inner.op.path_mut().expect("it is a write") = path[position + 1..].into();
        inner.ty = TensorType::array(dtype, sizes.clone());
        let window = self.builder.along(base, &above)?;
        let reshaped = self.builder.reshape(window, self.stacked(sizes))?;
        let copy = (self.builder.cast(reshaped, dtype, Order::C)?, true);
        let Some(written) = self.rule(&inner, &[&[copy], &operands[1..]].concat())? else {
            return Ok(None);
        };
        let written = self.builder.reshape(written, self.builder.dims(window))?;
        let dims = self.builder.dims(base);
        self.builder.push(Op::Update(above), &[base, written], dtype, dims).map(Some)
    }

    fn stacked(&self, dims: &[SymInt]) -> Dims {
        [&self.size].into_iter().chain(dims).cloned().collect()
    }

    fn lifted_path(&self, path: &[(View, Dims)]) -> Box<[(View, Dims)]> {
        path.iter().map(|(view, dims)| (lifted(view), self.stacked(dims))).collect()
    }

    /// An operand that had the sizes of a row or rank 0, with the sizes `dims` of the batch.
    fn stretched(&mut self, (value, is_batched): Batched, dims: &Dims) -> Result<NodeId> {
        let rank = self.builder.nodes()[value].dims().len();
        let first = usize::from(!is_batched);
        if rank == 0 || is_batched && rank == dims.len() {
            return Ok(value);
        }
        self.builder.view(
            value,
            (first..first + rank).map(AxisIndex::along).collect(),
            dims.clone(),
        )
    }

    fn all_stretched(&mut self, values: &[Batched], dims: &Dims) -> Result<SmallVec<[NodeId; 4]>> {
        values.iter().map(|&value| self.stretched(value, dims)).collect()
    }

    /// For each element of a batch of sizes `dims`, the number of its row.
    fn row_numbers(&mut self, dims: &Dims) -> Result<NodeId> {
        let numbers = self.builder.push(Op::Iota, &[], DType::Int64, dims[..1].into())?;
        self.stretched((numbers, true), dims)
    }

    /// One scatter of the values of all rows, where those of the batch have the sizes `each`.
    fn scatter(&mut self, scatter: &Scatter, operands: &[Batched], each: &Dims) -> Result<NodeId> {
        let base = operands[0].0;
        let table = self.builder.along(base, &self.lifted_path(&scatter.path))?;
        let mut values = self.all_stretched(&operands[1..], each)?;
        values.insert(1, self.row_numbers(each)?);
        let indices = values[1..].iter().map(|&index| self.builder.leading(index, 2));
        let indices: Vec<_> = indices.collect::<Result<_>>()?;
        let axes = shifted(scatter.axes) | Axes::one(0);
        self.builder.scatter([base, table], (axes, &indices), values[0], scatter.combine)
    }

    fn product(&mut self, [a, b]: [Batched; 2], dims: Dims) -> Result<NodeId> {
        if dims.len() == 3 && a.1 != b.1 {
            // With one matrix for all rows, the rows make one tall product.
            let is_left = a.1;
            let (rows, matrix) = match is_left {
                true => (a.0, b.0),
                false => (
                    self.builder.transpose(b.0, &[0, 2, 1])?,
                    self.builder.transpose(a.0, &[1, 0])?,
                ),
            };
            let (mut dims, width) = (self.builder.dims(rows), self.builder.dims(matrix)[1].clone());
            let mut tall: Dims = [volume(&dims[..2])?, dims[2].clone()].into_iter().collect();
            let rows = self.builder.reshape(rows, tall.clone())?;
            (tall[1], dims[2]) = (width.clone(), width);
            let dtype = self.builder.dtype(rows);
            let product = self.builder.push(Op::Matmul, &[rows, matrix], dtype, tall)?;
            let product = self.builder.reshape(product, dims)?;
            return if is_left { Ok(product) } else { self.builder.transpose(product, &[0, 2, 1]) };
        }
        let mut whole = |(value, is_batched): Batched| match is_batched {
            true => Ok(value),
            false => self.stretched((value, false), &self.stacked(&self.builder.dims(value))),
        };
        let operands = [whole(a)?, whole(b)?];
        self.builder.push(Op::Matmul, &operands, self.builder.dtype(a.0), dims)
    }
}

/// The view that does to each row what `view` does.
fn lifted(view: &View) -> View {
    let View::Index(IndexMap(map)) = view else { return View::Reshape };
    let later = map.iter().map(|x| AxisIndex { axis: x.axis.map(|axis| axis + 1), ..x.clone() });
    View::Index([AxisIndex::along(0)].into_iter().chain(later).collect())
}

/// The ufunc that does for arrays what `op` does, which may be for scalars alone.
fn on_arrays(op: &Op) -> Option<Ufunc> {
    match op {
        Op::Map(ufunc) => Ufunc::from_name(ufunc.name().trim_start_matches("scalar_")),
        // Python's differ from NumPy's at NaN.
        Op::Math(op) if !matches!(op.name(), "min" | "max") => {
            ufunc_of(*op).filter(|ufunc| ufunc.module() == "numpy")
        }
        _ => None,
    }
}
