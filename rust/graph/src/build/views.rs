//! Building views and writes: indexing, transposes, broadcasts, reshapes, updates and stores.
//!
//! Every basic index is one [`IndexMap`]. `x[1:, 0]` becomes `%x[1 + i0, 0]`, where `i0` runs along
//! the view's only axis, and `x.T` becomes `%x[i1, i0]`. A view of a view is composed into one map.

use anyshape_types::Comparison::{Eq, Ge, Gt, Lt, Ne};
use anyshape_types::SymInt;

use super::{Builder, Sizes};
use crate::error::{BuildError, Result};
use crate::layout::Evaluate;
use crate::{Axes, AxisIndex, Dims, IndexMap, NodeId, Op, View};

/// One item of a basic index.
#[derive(Clone, Debug)]
pub enum Subscript {
    /// An integer, which drops its axis.
    At(SymInt),
    /// A slice: start, stop and step.
    Slice(Option<SymInt>, Option<SymInt>, Option<SymInt>),
    /// `None`, which adds an axis of size 1.
    NewAxis,
}

impl Sizes {
    /// `index` as a distance from the start of an axis of `size`, where a negative one counts from
    /// the end.
    fn wrapped(&self, index: &SymInt, size: &SymInt) -> Result<SymInt> {
        let wraps = match self.prove(index, Lt, &SymInt::ZERO) {
            Some(negative) => SymInt::from(i64::from(negative)),
            // Arithmetic and not a branch, so that the sign costs no second trace.
            None => index.checked_neg()?.maximum(&SymInt::ZERO)?.minimum(&SymInt::ONE)?,
        };
        Ok(index.checked_add(&size.checked_mul(&wraps)?)?)
    }

    /// The same for an index that is known to be in range, where one remainder serves either sign.
    fn wrapped_within(&self, index: &SymInt, size: &SymInt) -> Result<SymInt> {
        match self.prove(index, Lt, &SymInt::ZERO) {
            Some(true) => Ok(index.checked_add(size)?),
            Some(false) => Ok(index.clone()),
            None => Ok(index.floor_mod(size)?),
        }
    }

    /// The first index and the length of a slice of an axis of `size`, with Python's clamping.
    fn slice(
        &mut self,
        (start, stop, step): (Option<&SymInt>, Option<&SymInt>, &SymInt),
        size: &SymInt,
    ) -> Result<(SymInt, SymInt)> {
        self.require((step, Ne, &SymInt::ZERO), |_| "slice step cannot be zero".into())?;
        let forwards = self.settle((step, Gt, &SymInt::ZERO), Some(true))?;
        [start, stop].into_iter().flatten().try_for_each(|end| self.note_end(end))?;
        // The slice covers `low..high`. Each end is clamped on its own side only: past the other
        // side the slice is empty anyway, and the simpler expressions are easier to prove equal.
        let past = SymInt::from(i64::from(!forwards));
        let end = |index: &SymInt| -> Result<_> {
            // No array is this long, and the sums below must not overflow.
            let index =
                index.as_const().map_or(index.clone(), |i| i.clamp(-1 << 61, 1 << 61).into());
            Ok(self.wrapped(&index, size)?.checked_add(&past)?)
        };
        let (low, high) = if forwards { (start, stop) } else { (stop, start) };
        let low = low.map_or(Ok(SymInt::ZERO), end)?.maximum(&SymInt::ZERO)?;
        let high = high.map_or(Ok(size.clone()), end)?.minimum(size)?;
        let span = high.checked_sub(&low)?.maximum(&SymInt::ZERO)?;
        let stride = if forwards { step.clone() } else { step.checked_neg()? };
        let length = span.checked_add(&stride)?.checked_sub(&SymInt::ONE)?.floor_div(&stride)?;
        let first = if forwards { low } else { high.checked_sub(&SymInt::ONE)? };
        Ok((self.simplify(&first), self.simplify(&length.maximum(&SymInt::ZERO)?)))
    }

    /// Whether an axis of `size` must be stretched to `target`, as opposed to matching it.
    /// `None` if it can do neither.
    fn stretches(&mut self, size: &SymInt, target: &SymInt) -> Result<Option<bool>> {
        if self.is_sure_to_clash(size, target) {
            // The body may not run in this call, and then its plan should serve sizes that agree.
            return self.demand((size, Eq, target)).map(|()| Some(false));
        }
        let is_one = *size == SymInt::ONE || self.is_meant_as_one(size, target);
        if !is_one && self.expect(size, Eq, target)? {
            return Ok(Some(false));
        }
        Ok(self.expect(size, Eq, &SymInt::ONE)?.then_some(*target != SymInt::ONE))
    }

    /// The sizes that `shapes` broadcast to.
    pub fn broadcast(&mut self, shapes: &[Dims]) -> Result<Dims> {
        let rank = shapes.iter().map(Dims::len).max().unwrap_or(0);
        let mut dims = Dims::from_elem(SymInt::ONE, rank);
        for shape in shapes {
            for (dim, size) in dims.iter_mut().rev().zip(shape.iter().rev()) {
                let size = self.simplify(size);
                *dim = self.simplify(dim);
                if *dim == SymInt::ONE {
                    *dim = size;
                } else if self.is_meant_as_one(dim, &size) || self.stretches(&size, dim)?.is_none()
                {
                    self.require((dim, Eq, &SymInt::ONE), |sizes| {
                        let shapes: Vec<_> = shapes.iter().map(|s| sizes.show_all(s)).collect();
                        format!("shapes {} cannot be broadcast together", shapes.join(" and "))
                    })?;
                    *dim = size;
                }
            }
        }
        Ok(dims.iter().map(|dim| self.simplify(dim)).collect())
    }
}

/// The product of `dims`.
pub(crate) fn volume<'a>(dims: impl IntoIterator<Item = &'a SymInt>) -> Result<SymInt> {
    Ok(dims.into_iter().try_fold(SymInt::ONE, |product, dim| product.checked_mul(dim))?)
}

impl Builder {
    /// The view of sizes `dims` that `map` picks from `x`.
    ///
    /// It is rejected if it leaves `x` at the sizes that are known. No guard is recorded: a plan
    /// checks again at the sizes of each call.
    pub fn view(&mut self, x: NodeId, map: IndexMap, dims: Dims) -> Result<NodeId> {
        let source = self.graph.nodes[x].dims();
        let has_axes = map.0.iter().filter_map(|index| index.axis).all(|axis| axis < dims.len());
        let value = |size: &SymInt| self.sizes.value(size).map(i128::from);
        let leaves = |(index, size): (&AxisIndex, &SymInt)| {
            let len = index.axis.map_or(Some(1), |axis| value(&dims[axis]))?;
            let (first, inside) = (value(&index.start)?, 0..value(size)?);
            let last = first + value(&index.step)? * (len - 1);
            Some(!inside.contains(&first) || !inside.contains(&last))
        };
        if map.0.len() != source.len()
            || !has_axes
            || map.0.iter().zip(source).any(|pair| leaves(pair) == Some(true))
                && dims.iter().all(|dim| value(dim).is_some_and(|len| len > 0))
        {
            let (view, source) = (self.sizes.show_all(&dims), self.sizes.show_all(source));
            return Err(BuildError::Rejected(format!(
                "a view of shape {view} reaches outside its source of shape {source}"
            )));
        }
        self.inner_view(x, map, dims)
    }

    /// The same, for a map that stays inside `x` by the way in which it was made.
    pub(crate) fn inner_view(&mut self, x: NodeId, map: IndexMap, dims: Dims) -> Result<NodeId> {
        let x = self.resolved(x);
        let node = &self.graph.nodes[x];
        let (source, map) = match &node.op {
            // A view that changes nothing is a tape's parameter, which must not be bypassed.
            Op::View(View::Index(inner))
                if !inner.is_identity() || self.dims(node.operands[0]) != self.dims(x) =>
            {
                (node.operands[0], inner.through(&map)?)
            }
            _ => (x, map),
        };
        if map.is_identity() && self.dims(source) == dims {
            return Ok(source);
        }
        self.push(Op::View(View::Index(map)), &[source], self.dtype(x), dims)
    }

    /// A view of all of `x`, which later views do not bypass.
    pub fn alias(&mut self, x: NodeId) -> Result<NodeId> {
        let dims = self.dims(x);
        self.push(Op::View(View::Index(IndexMap::identity(dims.len()))), &[x], self.dtype(x), dims)
    }

    /// The first `rank` axes of `x`, which only repeats along the others.
    pub(crate) fn leading(&mut self, x: NodeId, rank: usize) -> Result<NodeId> {
        let dims = self.dims(x);
        let index = |axis| match axis < rank {
            true => AxisIndex::along(axis),
            false => AxisIndex::fixed(SymInt::ZERO),
        };
        self.inner_view(x, (0..dims.len()).map(index).collect(), dims[..rank].into())
    }

    /// `x[key]`. Axes that the key does not reach are kept whole.
    pub fn index(&mut self, x: NodeId, key: &[Subscript]) -> Result<NodeId> {
        let source = self.dims(x);
        let (mut map, mut dims) = (IndexMap::default(), Dims::new());
        for subscript in key {
            let size = source.get(map.0.len());
            match (subscript, size) {
                (Subscript::NewAxis, _) => dims.push(SymInt::ONE),
                (_, None) => {
                    let why = format!("too many indices for an array of rank {}", source.len());
                    return Err(BuildError::Rejected(why));
                }
                (Subscript::At(index), Some(size)) => {
                    let why = |sizes: &Sizes| {
                        let (index, size) = (sizes.show(index), sizes.show(size));
                        format!("index {index} is out of bounds for an axis of size {size}")
                    };
                    self.sizes.require((index, Lt, size), why)?;
                    self.sizes.require((index, Ge, &size.checked_neg()?), why)?;
                    map.0.push(AxisIndex::fixed(self.sizes.wrapped_within(index, size)?));
                }
                (Subscript::Slice(start, stop, step), Some(size)) => {
                    let step = step.clone().unwrap_or(SymInt::ONE);
                    let ends = [start, stop].into_iter().flatten();
                    let (start, length) =
                        self.sizes.slice((start.as_ref(), stop.as_ref(), &step), size)?;
                    if self.sizes.may_exit() {
                        // An end that a run works out may be any int, and a loop's arithmetic wraps.
                        // The factor leaves room to add the terms up in any order.
                        for end in ends.filter(|end| end.as_const().is_none()) {
                            self.guard_fits(&end.checked_mul(&SymInt::from(4))?);
                        }
                        [&start, &length].into_iter().for_each(|size| self.guard_fits(size));
                    }
                    map.0.push(AxisIndex { start, step, axis: Some(dims.len()) });
                    dims.push(length);
                }
            }
        }
        for size in &source[map.0.len()..] {
            map.0.push(AxisIndex::along(dims.len()));
            dims.push(size.clone());
        }
        self.inner_view(x, map, dims)
    }

    /// `x` with axis `order[i]` moved to position `i`.
    pub fn transpose(&mut self, x: NodeId, order: &[usize]) -> Result<NodeId> {
        let source = self.dims(x);
        let place = |axis| order.iter().position(|&moved| moved == axis).map(AxisIndex::along);
        let map: Option<IndexMap> = (0..source.len()).map(place).collect();
        let Some(map) = map.filter(|_| order.len() == source.len()) else {
            let why = format!("{order:?} is no ordering of {} axes", source.len());
            return Err(BuildError::Rejected(why));
        };
        self.inner_view(x, map, order.iter().map(|&axis| source[axis].clone()).collect())
    }

    /// `x` stretched to `dims`.
    pub fn broadcast_to(&mut self, x: NodeId, dims: &Dims) -> Result<NodeId> {
        let source = self.dims(x);
        let rejected = |sizes: &Sizes| {
            let (from, to) = (sizes.show_all(&source), sizes.show_all(dims));
            BuildError::Rejected(format!("shape {from} cannot be broadcast to {to}"))
        };
        let added = dims.len().checked_sub(source.len()).ok_or_else(|| rejected(&self.sizes))?;
        let mut map = IndexMap::default();
        for (axis, size) in (added..).zip(&source) {
            map.0.push(match self.sizes.stretches(size, &dims[axis])? {
                Some(true) => AxisIndex::fixed(SymInt::ZERO),
                Some(false) => AxisIndex::along(axis),
                None => return Err(rejected(&self.sizes)),
            });
        }
        if added == 0 && map.is_identity() {
            return Ok(x);
        }
        self.inner_view(x, map, dims.clone())
    }

    /// The sizes that `x.reshape(wanted)` has. One negative size stands for whatever fits.
    pub fn reshaped_dims(&mut self, x: NodeId, wanted: &Dims) -> Result<Dims> {
        let source = self.dims(x);
        let why = |sizes: &Sizes| {
            format!(
                "shape {} cannot be reshaped to {}",
                sizes.show_all(&source),
                sizes.show_all(wanted)
            )
        };
        let mut free = Axes::NONE;
        for (axis, dim) in wanted.iter().enumerate().take(Axes::LIMIT) {
            if !self.sizes.expect(dim, Ge, &SymInt::ZERO)? {
                free = free | Axes::one(axis);
            }
        }
        if free.len() > 1 || wanted.len() > Axes::LIMIT {
            return Err(BuildError::Rejected(why(&self.sizes)));
        }
        let mut dims: Dims = wanted.iter().map(|dim| self.sizes.simplify(dim)).collect();
        let total = volume(&source)?;
        if let Some(axis) = free.iter().next() {
            dims[axis] = SymInt::ONE;
            let rest = volume(&dims)?;
            self.sizes.require((&rest, Gt, &SymInt::ZERO), why)?;
            dims[axis] = total.floor_div(&rest)?.maximum(&SymInt::ZERO)?;
        }
        self.sizes.require((&volume(&dims)?, Eq, &total), why)?;
        Ok(dims)
    }

    /// The elements of `x` under the sizes that [`reshaped_dims`](Self::reshaped_dims) gave.
    pub fn reshape(&mut self, x: NodeId, dims: Dims) -> Result<NodeId> {
        match Self::map_of_unit_axes(&self.dims(x), &dims) {
            Some(map) => self.inner_view(x, map, dims),
            None => self.push(Op::View(View::Reshape), &[x], self.dtype(x), dims),
        }
    }

    /// The index map of a reshape that only adds and drops axes of size 1, and so never copies.
    pub fn map_of_unit_axes(source: &Dims, dims: &Dims) -> Option<IndexMap> {
        let mut kept = dims.iter().enumerate().filter(|&(_, dim)| *dim != SymInt::ONE);
        let place = |size: &SymInt| {
            if *size == SymInt::ONE {
                return Some(AxisIndex::fixed(SymInt::ZERO));
            }
            kept.next().filter(|&(_, dim)| dim == size).map(|(axis, _)| AxisIndex::along(axis))
        };
        let map = source.iter().map(place).collect::<Option<_>>()?;
        kept.next().is_none().then_some(map)
    }

    /// The chain of views that leads from `base` to `view`.
    pub(super) fn path(&self, base: NodeId, mut view: NodeId) -> Result<Box<[(View, Dims)]>> {
        let mut path = Vec::new();
        while self.resolved(view) != self.resolved(base) {
            let node = &self.graph.nodes[view];
            let Op::View(step) = &node.op else {
                return Err(BuildError::Untraceable(format!("{view} is no view of {base}")));
            };
            // What makes a size simpler in a body may not hold where the view was made.
            let dims = if self.sizes.may_exit() { node.dims().into() } else { self.dims(view) };
            path.push((step.clone(), dims));
            view = node.operands[0];
        }
        Ok(path.into_iter().rev().collect())
    }

    /// The view of `version` that `view` is of `base`.
    pub fn rebase(&mut self, view: NodeId, base: NodeId, version: NodeId) -> Result<NodeId> {
        self.along(version, &self.path(base, view)?)
    }

    /// The view of `x` to which `path` leads.
    pub(crate) fn along(&mut self, x: NodeId, path: &[(View, Dims)]) -> Result<NodeId> {
        let dtype = self.dtype(x);
        path.iter()
            .cloned()
            .try_fold(x, |source, (step, dims)| self.push(Op::View(step), &[source], dtype, dims))
    }

    /// The next version of `base`, after `window[...] = value`, where `window` is a view of `base`.
    pub fn update(&mut self, base: NodeId, window: NodeId, mut value: NodeId) -> Result<NodeId> {
        let (dims, given) = (self.dims(window), self.dims(value));
        // NumPy lets the value have more axes than the window, if they lead and are of size 1.
        let extra = given.len().saturating_sub(dims.len());
        for size in &given[..extra] {
            self.sizes.require((size, Eq, &SymInt::ONE), |sizes| {
                format!(
                    "shape {} cannot be assigned to {}",
                    sizes.show_all(&given),
                    sizes.show_all(&dims)
                )
            })?;
        }
        value = self.index(value, &vec![Subscript::At(SymInt::ZERO); extra])?;
        value = self.converted(value, self.dtype(base))?;
        value = self.stretched(value, &dims)?;
        // `a[i] += b` ends by assigning the updated view to itself.
        let (written, read) = (&self.graph.nodes[window], &self.graph.nodes[value]);
        let same_view = matches!(written.op, Op::View(_))
            && (&written.op, &written.operands, written.dims())
                == (&read.op, &read.operands, read.dims());
        if window == value || same_view {
            return Ok(base);
        }
        let path = self.path(base, window)?;
        self.push(Op::Update(path), &[base, value], self.dtype(base), self.dims(base))
    }

    /// Makes `version` the contents of the caller's array `input`.
    pub fn store(&mut self, input: NodeId, version: NodeId) -> Result<NodeId> {
        let Op::Input(position) = self.graph.nodes[input].op else {
            return Err(BuildError::Untraceable(format!("{input} is no input")));
        };
        self.push(Op::Store(position), &[version], self.dtype(version), self.dims(version))
    }
}
