//! Operations on a few elements of a known number, as instructions on scalars.
//!
//! Invariant: each gives the bits that its [direct](crate::control::small::Direct) call does, so no result
//! depends on whether a plan has been specialised for its sizes.

use anyshape_graph::{NodeId, Op};
use anyshape_kernels::fp::Flags;
use anyshape_native::{Cell, Int, Kind, Real, Reg};

use crate::control::kernel::cell;
use crate::control::lower::value::{Array, Scalar, Value};
use crate::control::lower::{Body, Result, ufuncs};
use crate::control::small::{MOST_IN_ORDER, Summing};

impl Body<'_> {
    /// Computes `id`, which has these `sizes`, into `result` with no call. Says whether it could.
    pub fn unroll(
        &mut self,
        id: NodeId,
        sizes: &[Reg],
        result: &Array,
        operands: &[Value],
    ) -> Result<bool> {
        let (op, b) = (&self.graph.nodes[id].op, &self.shared.builder);
        let size = |&size: &Reg| b.value(size).and_then(|size| usize::try_from(size).ok());
        let dims = sizes.iter().map(size).collect::<Option<Vec<_>>>();
        if matches!(op, Op::Matmul | Op::Reduce(..)) {
            // An underflow leaves no sign in the result.
            let watched =
                Flags::from_bits(self.graph.origin(id).error_state.warn) & Flags::UNDERFLOW;
            let is_dot = *op == Op::Matmul && sizes[..2].iter().all(|x| size(x) == Some(1));
            let is_called = is_dot && size(&sizes[2]).is_none_or(|depth| depth > MOST_IN_ORDER);
            let suspect = match (
                Summing::of(&self.graph.nodes[id]).filter(|_| watched.is_empty()),
                dims,
                operands,
            ) {
                (Some(summing), Some(dims), _) if summing.is_in_order(&dims) => {
                    self.add_up(&dims, result, operands)
                }
                (Some(summing), _, [Value::Array(a), Value::Array(b)]) if is_dot => {
                    self.dot(summing, [a, b], result)
                }
                _ => return Ok(false),
            };
            // If a result is not finite, the direct call does it all again and finds the warnings.
            let (step, words) = self.direct(id, sizes, result, operands)?;
            let b = self.b();
            let alarm = b.real(b.kind(suspect), Real::IsNotFinite, suspect, suspect);
            b.alarm(vec![alarm], step, words);
            if is_called {
                // With long strides, it is only that call which gives the result.
                b.forget_memory();
            }
            self.expect_held_warnings(alarm);
            return Ok(true);
        }
        let Some(dims) = dims else { return Ok(false) };
        let count = dims.iter().fold(1_usize, |count, &dim| count.saturating_mul(dim));
        if count > MOST_IN_ORDER {
            return Ok(false);
        }
        let first_site = self.watch.len();
        for position in 0..count {
            let read = |operand: &Value| self.read(operand, &dims, position);
            let inputs: Vec<Scalar> = operands.iter().map(read).collect();
            // One call of a kernel is better than one for each element.
            if (position, op.is_write()) == (0, false)
                && count > 1
                && ufuncs::inline(self.b(), op, &inputs, result.dtype).is_none()
            {
                return Ok(false);
            }
            let value =
                if op.is_write() { inputs[0].clone() } else { self.elementwise(id, &inputs)? };
            let place = self.nth(result, &dims, position);
            self.store(&place, &value);
        }
        self.watch.merge_from(first_site);
        Ok(true)
    }

    /// The element of `array`, whose sizes are `dims`, at this position in row-major order.
    fn nth(&mut self, array: &Array, dims: &[usize], position: usize) -> Array {
        let columns = dims.last().map_or(1, |&columns| columns);
        let indices = [position / columns, position % columns].map(|x| self.b().integer(x as i64));
        self.element(array, &indices[2 - dims.len()..])
    }

    fn read(&mut self, operand: &Value, dims: &[usize], position: usize) -> Scalar {
        match operand {
            Value::Scalar(scalar) => scalar.clone(),
            Value::Array(array) => {
                let element = self.nth(array, dims, position);
                self.load(&element)
            }
        }
    }

    /// A dot product by a plain call, with no step. Returns it, or NaN if the strides are too long.
    fn dot(&mut self, summing: Summing, [a, b]: [&Array; 2], result: &Array) -> Reg {
        let (kind, builder, strides) =
            (cell(result.dtype).kind(), self.b(), [a.strides[1], b.strides[0]]);
        let [zero, half] = [0, 32].map(|value| builder.integer(value));
        let [short, long] = strides.map(|stride| {
            let narrow = builder.extend(Cell::I32, stride);
            builder.int(Int::Eq, narrow, stride)
        });
        let (low, high) =
            (builder.extend(Cell::U32, strides[0]), builder.int(Int::Shl, strides[1], half));
        let (fits, strides) = (builder.int(Int::And, short, long), builder.int(Int::Or, low, high));
        let len = builder.select(fits, a.dims[1], zero);
        let sum = builder.reading(summing.dot(), [a.data, b.data, strides, len]);
        let nan = builder.constant(Kind::F64, f64::NAN.to_bits());
        let sum = builder.select(fits, sum, nan);
        let sum =
            if kind == Kind::F32 { builder.real(kind, Real::FromOther, sum, sum) } else { sum };
        let place = self.nth(result, &[1, 1], 0);
        self.store(&place, &Scalar::new(result.dtype, sum));
        sum
    }

    /// A sum or a product of matrices. Returns a float that is finite only if every result is.
    fn add_up(&mut self, dims: &[usize], result: &Array, operands: &[Value]) -> Reg {
        let (dtype, kind) = (result.dtype, cell(result.dtype).kind());
        let mut read = |operand: usize, dims: &[usize]| -> Vec<Reg> {
            let positions = 0..dims.iter().product();
            positions
                .map(|position| self.read(&operands[operand], dims, position).parts[0])
                .collect()
        };
        // A sum has one result, and no second factor.
        let (a, b, shape, [columns, depth]) = match *dims {
            [rows, columns, depth] => {
                (read(0, &[rows, depth]), read(1, &[depth, columns]), &dims[..2], [columns, depth])
            }
            _ => (read(0, dims), Vec::new(), &[][..], [1, dims.iter().product()]),
        };
        let (zero, mut all) = (self.b().constant(kind, 0), None);
        for position in 0..shape.iter().product() {
            let (row, column) = (position / columns, position % columns);
            let sum = (0..depth).fold(zero, |sum, k| {
                let (x, y) = (a[row * depth + k], b.get(k * columns + column));
                let term = y.map_or(x, |&y| self.b().real(kind, Real::Mul, x, y));
                self.b().real(kind, Real::Add, sum, term)
            });
            all = Some(all.map_or(sum, |all| self.b().real(kind, Real::Add, all, sum)));
            let place = self.nth(result, shape, position);
            self.store(&place, &Scalar::new(dtype, sum));
        }
        all.unwrap_or(zero)
    }
}
