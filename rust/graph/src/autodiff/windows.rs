//! How the windows of an array lie to each other, which spares the backward pass work.

use anyshape_types::Comparison::Le;
use anyshape_types::SymInt;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Tape;
use super::adjoint::Path;
use crate::error::Result;
use crate::{AxisIndex, Builder, Dims, IndexMap, NodeId, Op, Sizes, View};

/// The writes of a marked tape that replace nothing that depends on a parameter.
///
/// An overwritten element has no say in the result, so its cotangent must be zeroed. That needs a
/// buffer, which a concatenation or a loop of `out[i] = ...` can do without.
pub(super) fn first_writes(tape: &Tape, builder: &Builder) -> FxHashSet<NodeId> {
    let mut found = FxHashSet::default();
    for &id in tape.ids.iter().filter(|&&id| tape.requires_grad(id)) {
        let nodes = builder.nodes();
        let Op::Update(path) = &nodes[id].op else { continue };
        let base = nodes[id].operands[0];
        // The order is transitive, so a window that follows the last follows all.
        let follows =
            || matches!(&nodes[base].op, Op::Update(last) if precedes(last, path, &builder.sizes));
        if !tape.requires_grad(base) || found.contains(&base) && follows() {
            found.insert(id);
        }
    }
    found
}

/// The write of a marked tape that replaces each version.
pub(super) fn next_writes(tape: &Tape, builder: &Builder) -> FxHashMap<NodeId, NodeId> {
    let writes = tape.ids.iter().filter(|&&id| builder.nodes()[id].op.is_write());
    writes.map(|&id| (builder.nodes()[id].operands[0], id)).collect()
}

/// The version that `view` is a view of, and the path between them, if the write that made that
/// version or the `next` goes down the same path. A reshape on it is then known to need no copy.
pub(super) fn written_through(
    builder: &Builder,
    mut view: NodeId,
    next: &FxHashMap<NodeId, NodeId>,
) -> Option<(NodeId, Path)> {
    let (nodes, mut steps) = (builder.nodes(), Vec::new());
    while let Op::View(step) = &nodes[view].op {
        steps.insert(0, (step.clone(), builder.dims(view)));
        view = nodes[view].operands[0];
    }
    let reshapes = steps.last().is_some_and(|(step, _)| *step == View::Reshape);
    let mut writes = [view].into_iter().chain(next.get(&view).copied());
    let is_written = writes.any(|id| nodes[id].op.path().is_some_and(|x| x.starts_with(&steps)));
    (reshapes && is_written).then(|| (view, steps.into()))
}

/// Windows of an array of sizes `whole` that cover all that `path` leaves out: its two ends if it
/// slices one axis, and else the whole array.
pub(super) fn margins(path: &[(View, Dims)], whole: &Dims, sizes: &Sizes) -> Result<Vec<Path>> {
    let everything = || Ok(vec![Path::default()]);
    let [(View::Index(map), dims)] = path else { return everything() };
    let is_slice = |axis: usize| map.0[axis].axis == Some(axis) && map.0[axis].step == SymInt::ONE;
    if !(0..whole.len()).all(is_slice) {
        return everything();
    }
    let cut: Vec<usize> = (0..whole.len()).filter(|&axis| dims[axis] != whole[axis]).collect();
    let [axis] = cut[..] else { return everything() };
    // An empty window may start anywhere.
    let inside = |index: &SymInt| index.maximum(&SymInt::ZERO)?.minimum(&whole[axis]);
    let start = &map.0[axis].start;
    let (start, end) = (inside(start)?, inside(&start.checked_add(&dims[axis])?)?);
    let margin = |(start, length): (SymInt, SymInt)| {
        let (mut map, mut dims) = (IndexMap::identity(whole.len()), whole.clone());
        (map.0[axis].start, dims[axis]) = (sizes.simplify(&start), sizes.simplify(&length));
        let is_empty = sizes.prove(&dims[axis], Le, &SymInt::ZERO) == Some(true);
        (!is_empty).then(|| [(View::Index(map), dims)].into())
    };
    let after = whole[axis].checked_sub(&end)?;
    Ok([(SymInt::ZERO, start), (end, after)].into_iter().filter_map(margin).collect())
}

/// Whether the window `a` ends before `b` begins, on the first axis on which they differ.
fn precedes(a: &[(View, Dims)], b: &[(View, Dims)], sizes: &Sizes) -> bool {
    let ([above_a @ .., (View::Index(a), a_dims)], [above_b @ .., (View::Index(b), b_dims)]) =
        (a, b)
    else {
        return false;
    };
    let spans =
        a.0.iter().zip(&b.0).map(|(a, b)| span(a, a_dims, sizes).zip(span(b, b_dims, sizes)));
    let mut differing = spans.filter(|pair| pair.as_ref().is_none_or(|(a, b)| a != b));
    let is_ordered = |([_, end], [start, _]): ([SymInt; 2], [SymInt; 2])| {
        sizes.prove(&end, Le, &start) == Some(true)
    };
    above_a == above_b && differing.next().flatten().is_some_and(is_ordered)
}

/// The start and the end of the indices that `index` takes, if they are consecutive.
fn span(index: &AxisIndex, dims: &Dims, sizes: &Sizes) -> Option<[SymInt; 2]> {
    let length = match index.axis {
        Some(axis) => (index.step == SymInt::ONE).then(|| &dims[axis])?,
        None => &SymInt::ONE,
    };
    Some([&index.start, &index.start.checked_add(length).ok()?].map(|end| sizes.simplify(end)))
}
