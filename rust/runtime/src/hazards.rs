//! Groups that write memory which they also read at other indices, as a stencil does.
//!
//! The graph says that every read sees the old contents. So such a write goes to a staging buffer,
//! and is copied home once nothing needs what it replaces. Where the reads stay close to the write,
//! that happens band by band, one band behind, and the staging buffer stays in cache.

use std::ops::Range;

use anyshape_graph::Axes;
use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_kernels::Kernels;

use crate::fused::Formula;
use crate::nest::{Access, Nest, Problem};
use crate::overlap::Footprint;

/// A group of up to this many points runs as one tile, which reads everything before it writes.
const ONE_TILE: f64 = 2048.0;
const BAND_BYTES: usize = 1 << 20;

/// A write, and the reads of the same buffer that other tiles' writes could spoil.
struct Conflict {
    value: usize,
    place: usize,
    reads: Vec<usize>,
}

/// The nests that carry out a group, in order, and the bytes of staging that they need.
pub struct Passes {
    pub nests: Vec<Nest>,
    pub staging_bytes: usize,
}

impl Problem<'_> {
    /// The same problem over a part of one axis.
    fn band(&self, axis: usize, range: Range<usize>) -> Self {
        let mut band = self.clone();
        band.extents[axis] = range.len();
        for access in &mut band.accesses {
            access.offset += access.strides[axis] * range.start as isize;
        }
        band
    }

    /// The sizes of `place`, with 1 for an axis that does not index it.
    fn dims(&self, place: usize) -> PerAxis<usize> {
        let indexed = |(axis, &extent): (usize, &usize)| {
            if self.accesses[place].axes.contains(axis) { extent } else { 1 }
        };
        self.extents.iter().enumerate().map(indexed).collect()
    }
}

/// Whether what `writer` writes may be what `reader` reads.
fn spoils(writer: &Problem<'_>, reader: &Problem<'_>, conflict: &Conflict, read: usize) -> bool {
    fn footprint<'a>(access: &'a Access, dims: &'a [usize], itemsize: usize) -> Footprint<'a> {
        Footprint { start: access.offset, dims, strides: &access.strides, itemsize }
    }
    let itemsize = writer.fused.values[conflict.value].itemsize;
    let (written, wanted) = (writer.dims(conflict.place), reader.dims(read));
    footprint(&writer.accesses[conflict.place], &written, itemsize).may_overlap(&footprint(
        &reader.accesses[read],
        &wanted,
        itemsize,
    ))
}

fn conflicts(problem: &Problem<'_>) -> Vec<Conflict> {
    let Problem { fused, extents, accesses, .. } = problem;
    let conflict = |&(value, place): &(usize, usize)| {
        let mut conflict = Conflict { value, place, reads: Vec::new() };
        let write = &accesses[place];
        for value in &fused.values {
            let Formula::Load(read) = value.formula else { continue };
            let Access { buffer, offset, strides, .. } = &accesses[read];
            let same_step =
                |axis: usize| extents[axis] <= 1 || strides[axis] == write.strides[axis];
            let same_elements = || *offset == write.offset && (0..extents.len()).all(same_step);
            if *buffer == write.buffer
                && !same_elements()
                && spoils(problem, problem, &conflict, read)
            {
                conflict.reads.push(read);
            }
        }
        (!conflict.reads.is_empty()).then_some(conflict)
    };
    fused.writes.iter().filter_map(conflict).collect()
}

/// The problem cut along the outermost axis of its writes, if no band reads what the one before the
/// last has written.
fn bands<'a>(problem: &Problem<'a>, conflicts: &[Conflict]) -> Option<Vec<Problem<'a>>> {
    let (first, write) = (&conflicts[0], &problem.accesses[conflicts[0].place]);
    let free = (write.axes - problem.whole - problem.fused.streamed)
        .iter()
        .filter(|&axis| problem.extents[axis] > 1);
    let axis = free.max_by_key(|&axis| write.strides[axis].unsigned_abs())?;
    let extent = problem.extents[axis];
    let bytes = problem.dims(first.place).iter().product::<usize>()
        * problem.fused.values[first.value].itemsize;
    let len = extent.div_ceil(bytes.div_ceil(BAND_BYTES));
    let is_safe = |done: usize| {
        let (written, unread) =
            (problem.band(axis, 0..done), problem.band(axis, done + len..extent));
        conflicts.iter().all(|conflict| {
            conflict.reads.iter().all(|&read| !spoils(&written, &unread, conflict, read))
        })
    };
    let cut = |start: usize| problem.band(axis, start..extent.min(start + len));
    (len..extent.saturating_sub(len))
        .step_by(len)
        .all(is_safe)
        .then(|| (0..extent).step_by(len).map(cut).collect())
}

/// Schedules a group. `staging` is the position of the staging buffer in the table of a call.
pub fn schedule(mut problem: Problem<'_>, staging: usize, kernels: Kernels) -> Option<Passes> {
    let mut conflicts = conflicts(&problem);
    if !conflicts.is_empty()
        && problem.extents.iter().map(|&extent| extent.max(1) as f64).product::<f64>() <= ONE_TILE
    {
        problem.whole = Axes::all(problem.extents.len());
        conflicts.clear();
    }
    if conflicts.is_empty() {
        return Some(Passes { nests: vec![Nest::new(problem, kernels)], staging_bytes: 0 });
    }

    let mut passes = Passes { nests: Vec::new(), staging_bytes: 0 };
    let (mut waiting, mut end) = (Vec::new(), 0);
    for (number, mut band) in
        bands(&problem, &conflicts).unwrap_or_else(|| vec![problem]).into_iter().enumerate()
    {
        // Bands use the two halves of the buffer in turn. None is longer than the first.
        end = if number % 2 == 0 { 0 } else { end };
        let mut commits = Vec::new();
        for &Conflict { value, place, .. } in &conflicts {
            let (value, extents, home) =
                (&band.fused.values[value], band.dims(place), band.accesses[place].clone());
            let mut order: PerAxis<usize> = (0..extents.len()).collect();
            order.sort_by_key(|&axis| home.strides[axis].unsigned_abs());
            let layout = Layout::dense(extents.clone(), value.itemsize, order)?;
            let staged = Access {
                buffer: staging,
                offset: end as isize,
                strides: layout.strides.clone(),
                ..home.clone()
            };
            end += (layout.len() * value.itemsize).next_multiple_of(64);
            band.accesses[place] = staged.clone();
            commits.push(Nest::copy(
                (value.nodes[0], value.itemsize),
                extents,
                [staged, home],
                kernels,
            ));
        }
        passes.staging_bytes = passes.staging_bytes.max(end);
        passes.nests.push(Nest::new(band, kernels));
        passes.nests.extend(std::mem::replace(&mut waiting, commits));
    }
    passes.nests.extend(waiting);
    Some(passes)
}
