//! Picking a few elements or rows by arrays of indices, as loops of the program's own.

use anyshape_graph::layout::PerAxis;
use anyshape_graph::{Axes, NodeId};
use anyshape_native::Reg;

use crate::control::lower::value::{Array, Value};
use crate::control::lower::{Body, Result, invalid};

/// A known count up to this is unrolled.
const MOST_UNROLLED: i64 = 4;
/// The label of a loop that the source does not have.
const UNLISTED: usize = usize::MAX;

type Visit<'a, 'b> = &'a mut dyn FnMut(&mut Body<'b>, &[Reg]) -> Result<()>;

impl<'b> Body<'b> {
    /// Has `visit` add its work for each position within `dims` that begins with `front`.
    fn for_each_position(
        &mut self,
        dims: &[Reg],
        front: &[Reg],
        visit: Visit<'_, 'b>,
    ) -> Result<()> {
        let Some(&count) = dims.get(front.len()) else { return visit(self, front) };
        if let Some(count) = self.b().value(count).filter(|&count| count <= MOST_UNROLLED) {
            return (0..count).try_for_each(|index| {
                let index = self.b().integer(index);
                self.for_each_position(dims, &[front, &[index]].concat(), visit)
            });
        }
        let ((index, _), always) =
            (self.b().open_loop(Some(count), &[], &mut []), self.b().integer(1));
        self.for_each_position(dims, &[front, &[index]].concat(), visit)?;
        self.b().close_loop((UNLISTED, always), &[], &mut []);
        Ok(())
    }

    /// Computes the gather `id`, which picks along these `axes`, into `result`.
    pub fn gather_into(&mut self, id: NodeId, axes: Axes, result: &Array) -> Result<()> {
        let operands = &self.graph.nodes[id].operands;
        let table = self.array(operands[0])?;
        let indices = operands[1..].iter().map(|&operand| self.operand(operand));
        let indices: Vec<_> = indices.collect::<Result<_>>()?;
        let kept: PerAxis<_> = (0..table.dims.len()).filter(|&axis| !axes.contains(axis)).collect();
        let first_kept = result.dims.len().checked_sub(kept.len());
        let first_kept = first_kept.filter(|_| indices.len() + kept.len() == table.dims.len());
        let first_kept = first_kept.ok_or_else(|| invalid(id, "ranks differ"))?;
        let dims = kept.iter().map(|&axis| table.dims[axis]).collect();
        self.check_sizes(id, &Array { dims, ..table.clone() }, &result.dims[first_kept..])?;
        for index in &indices {
            if let Value::Array(index) = index {
                self.check_sizes(id, index, &result.dims)?;
            }
        }
        self.hold_warnings();
        self.for_each_position(&result.dims[..first_kept], &[], &mut |this, front| {
            // The indices do not vary along the axes that are kept.
            let zero = this.b().integer(0);
            let mut positions = PerAxis::from_elem(zero, table.dims.len());
            for (axis, index) in axes.iter().zip(&indices) {
                let index = match index {
                    Value::Scalar(index) => index.clone(),
                    Value::Array(indices) => {
                        let element =
                            this.element(indices, &[front, &vec![zero; kept.len()]].concat());
                        this.load(&element)
                    }
                };
                positions[axis] = this.checked_index(id, axis, index.parts[0], table.dims[axis]);
            }
            this.for_each_position(&result.dims, front, &mut |this, place| {
                kept.iter().zip(&place[first_kept..]).for_each(|(&axis, &at)| positions[axis] = at);
                let (from, to) = (this.element(&table, &positions), this.element(result, place));
                let value = this.load(&from);
                this.store(&to, &value);
                Ok(())
            })
        })
    }
}
