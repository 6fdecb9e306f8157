//! The cotangent of one value, while its users are still adding to it.
//!
//! A user that reads only a window adds only to that window, in place, and one buffer serves all
//! the versions of an array. So a loop of indexed reads and writes has a backward pass of linear cost.

use anyshape_types::DType;
use indexmap::IndexMap as OrderedMap;

use super::emit::Emitter;
use super::expr::Expr;
use super::windows::margins;
use crate::error::Result;
use crate::{Dims, NodeId, Op, Order, View};

/// A chain of views, as in [`Op::Update`].
pub(super) type Path = Box<[(View, Dims)]>;

/// Whether the zeros of a cotangent may stand for elements on which the result does not depend.
///
/// Such a zero must stay one, whatever it is multiplied by: the square root of a negative number
/// that `where` then drops has no say in the gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gaps {
    /// No.
    None,
    /// Yes, for elements that lost to a maximum or lie outside a slice. Their slopes may be infinite.
    Unused,
    /// Yes, for elements that were masked or overwritten. They may come from missing data, so even
    /// a matrix product must keep them apart.
    Discarded,
}

/// A sum of terms.
#[derive(Debug, Default)]
pub(super) struct Adjoint {
    /// The terms that cover the whole value.
    pub dense: Option<NodeId>,
    /// Memory that is the sweep's to write, with the value's order.
    pub buffer: Option<NodeId>,
    /// The terms that cover a part each.
    pub windows: OrderedMap<Path, NodeId>,
    /// `None` until there is a term.
    gaps: Option<Gaps>,
    /// The elements on which the result does not depend, as a bool, if those are known exactly.
    /// Only they may hide an infinite slope, and not a cotangent that happens to be 0.
    pub mask: Option<NodeId>,
    /// Whether a term has gaps of its own, other than what lies around its window.
    pub has_inner_gaps: bool,
}

impl Adjoint {
    pub fn gaps(&self) -> Gaps {
        self.gaps.unwrap_or(Gaps::None)
    }

    /// Notes the gaps of a new term. A sum has them only if all its terms do.
    pub fn meet(&mut self, gaps: Gaps) {
        (self.mask, self.has_inner_gaps) = (None, true);
        let fills = gaps == Gaps::None || self.gaps == Some(Gaps::None);
        self.gaps = Some(if fills { Gaps::None } else { gaps.max(self.gaps()) });
    }

    pub fn add(&mut self, emitter: &mut Emitter<'_>, term: NodeId) -> Result<()> {
        self.dense = Some(emitter.sum(self.dense, term)?);
        Ok(())
    }

    pub fn add_window(
        &mut self,
        emitter: &mut Emitter<'_>,
        path: Path,
        term: NodeId,
    ) -> Result<()> {
        let sum = emitter.sum(self.windows.get(&path).copied(), term)?;
        self.windows.insert(path, sum);
        Ok(())
    }

    pub fn add_buffer(&mut self, emitter: &mut Emitter<'_>, buffer: NodeId) -> Result<()> {
        match self.buffer.replace(buffer) {
            Some(other) => self.add(emitter, other),
            None => Ok(()),
        }
    }

    /// The [`mask`](Self::mask), which is also known if all the terms are plain windows.
    pub fn exact_mask(&self, emitter: &mut Emitter<'_>, of: NodeId) -> Result<Option<NodeId>> {
        let is_for_a_map = matches!(emitter.builder.nodes()[of].op, Op::Map(_));
        let reshapes = self.windows.keys().flatten().any(|(view, _)| *view == View::Reshape);
        if self.has_inner_gaps || self.windows.is_empty() || reshapes || !is_for_a_map {
            return Ok(self.mask);
        }
        let [no, yes] = [0, 1].map(|truth| emitter.builder.constant(DType::Bool, &[], &[truth]));
        let (no, dims) = (no?, emitter.builder.dims(of));
        let mask = emitter.builder.push(Op::Empty(Order::C), &[], DType::Bool, dims)?;
        let mask = emitter.write(mask, Path::default(), yes?)?;
        let mut paths = self.windows.keys();
        paths.try_fold(mask, |mask, path| emitter.write(mask, path.clone(), no)).map(Some)
    }

    /// The sum as one value, which is the cotangent of `of`.
    pub fn value(&mut self, emitter: &mut Emitter<'_>, of: NodeId) -> Result<NodeId> {
        match self.dense {
            Some(dense) if self.buffer.is_none() && self.windows.is_empty() => Ok(dense),
            _ => self.gather(emitter, of),
        }
    }

    /// Moves every term into the buffer, which it returns.
    pub fn gather(&mut self, emitter: &mut Emitter<'_>, of: NodeId) -> Result<NodeId> {
        let mut windows = std::mem::take(&mut self.windows).into_iter();
        let mut buffer = match (self.buffer, self.dense.take()) {
            (Some(buffer), None) => buffer,
            (Some(buffer), Some(dense)) => emitter.add_into(buffer, Path::default(), dense)?,
            (None, Some(dense)) => emitter.filled_like(of, Some(dense))?,
            (None, None) => match windows.next() {
                Some((path, term)) => emitter.padded(of, path, term)?,
                None => emitter.filled_like(of, None)?,
            },
        };
        for (path, term) in windows {
            buffer = emitter.add_into(buffer, path, term)?;
        }
        self.buffer = Some(buffer);
        Ok(buffer)
    }
}

impl Emitter<'_> {
    pub fn sum(&mut self, sum: Option<NodeId>, term: NodeId) -> Result<NodeId> {
        sum.map_or(Ok(term), |sum| self.eval(Expr::from(sum) + term, term))
    }

    fn empty_like(&mut self, model: NodeId) -> Result<NodeId> {
        let (dtype, dims) = (self.builder.dtype(model), self.builder.dims(model));
        let models = if dims.len() > 1 { &[model][..] } else { &[] };
        self.builder.push(Op::Empty(Order::K), models, dtype, dims)
    }

    /// New memory like that of `model`, which holds `contents` or else zeros.
    pub fn filled_like(&mut self, model: NodeId, contents: Option<NodeId>) -> Result<NodeId> {
        let contents =
            contents.map_or_else(|| self.constant(0.0, self.builder.dtype(model)), Ok)?;
        let empty = self.empty_like(model)?;
        self.write(empty, Path::default(), contents)
    }

    /// New memory like that of `model`, which holds `term` at `path` and zeros around it.
    fn padded(&mut self, model: NodeId, path: Path, term: NodeId) -> Result<NodeId> {
        let zero = self.constant(0.0, self.builder.dtype(model))?;
        let margins = margins(&path, &self.builder.dims(model), &self.builder.sizes)?;
        let mut buffer = self.empty_like(model)?;
        for margin in margins {
            buffer = self.write(buffer, margin, zero)?;
        }
        self.write(buffer, path, term)
    }

    /// The elements of `value` that `path` picks.
    pub fn window(&mut self, value: NodeId, path: &[(View, Dims)]) -> Result<NodeId> {
        path.iter().try_fold(value, |source, (view, dims)| match view {
            View::Index(map) => self.view(source, map.clone(), dims.clone()),
            View::Reshape if self.is_uniform(source) => Ok(source),
            View::Reshape => self.builder.reshape(source, dims.clone()),
        })
    }

    pub fn write(&mut self, buffer: NodeId, path: Path, value: NodeId) -> Result<NodeId> {
        let (dtype, dims) = (self.builder.dtype(buffer), self.builder.dims(buffer));
        self.builder.push(Op::Update(path), &[buffer, value], dtype, dims)
    }

    fn add_into(&mut self, buffer: NodeId, path: Path, term: NodeId) -> Result<NodeId> {
        let old = self.window(buffer, &path)?;
        let sum = self.sum(Some(old), term)?;
        self.write(buffer, path, sum)
    }
}
