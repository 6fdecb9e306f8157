//! Groups that write memory which they also read at other indices, as `u[1:] += u[:-1]` does.
//!
//! The graph says that every read sees the old contents. So such a write goes to a staging buffer,
//! and is copied to its destination once nothing needs what it replaces. Where the reads stay close
//! to the write, that happens band by band, one band behind, and the staging buffer stays in cache.

use std::ops::Range;

use anyshape_graph::Axes;
use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_kernels::Kernels;
use smallvec::SmallVec;

use crate::fused::Formula;
use crate::nest::{Access, Nest, Problem};
use crate::overlap::Footprint;

/// A group of up to this many points runs as one tile, which reads everything before it writes.
const ONE_TILE: f64 = 2048.0;
const BAND_BYTES: usize = 1 << 20;

/// A write, and the reads of the same buffer that other tiles' writes could spoil.
pub struct Conflict {
    value: usize,
    place: usize,
    reads: Vec<usize>,
}

/// The nests that carry out a group, in order, and the bytes of staging that they need.
#[derive(Default)]
pub struct Passes {
    pub nests: Vec<Nest>,
    pub staging_bytes: usize,
}

impl Passes {
    /// One nest, which writes where its results belong.
    pub fn direct(nest: Nest) -> Self {
        Self { nests: vec![nest], staging_bytes: 0 }
    }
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
    pub fn dims(&self, place: usize) -> PerAxis<usize> {
        self.accesses[place].dims(&self.extents)
    }
}

impl Access {
    /// The `extents` of a nest, with 1 for an axis that does not index this place.
    pub fn dims(&self, extents: &[usize]) -> PerAxis<usize> {
        let indexed =
            |(axis, &extent): (usize, &usize)| if self.axes.contains(axis) { extent } else { 1 };
        extents.iter().enumerate().map(indexed).collect()
    }
}

/// Whether what `writer` writes may be what `reader` reads.
fn clobbers(writer: &Problem<'_>, reader: &Problem<'_>, conflict: &Conflict, read: usize) -> bool {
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

/// The writes that must be staged. A small problem has none: it is made one tile instead.
pub fn conflicts(problem: &mut Problem<'_>) -> Vec<Conflict> {
    let Problem { fused, extents, accesses, .. } = &*problem;
    let points: f64 = extents.iter().map(|&extent| extent.max(1) as f64).product();
    if points == 1.0 {
        return Vec::new();
    }
    let mut reads = SmallVec::<[(usize, usize); 8]>::new();
    for value in &fused.values {
        if let Formula::Load(read) = value.formula {
            reads.push((accesses[read].buffer, read));
        }
    }
    reads.sort_unstable();
    let is_read =
        |(_, target): (usize, usize)| reads.iter().any(|read| read.0 == accesses[target].buffer);
    if fused.targets().any(is_read) {
        // A scatter may write anywhere, so all that it replaces must have been read.
        problem.whole = Axes::all(problem.extents.len());
        return Vec::new();
    }
    let conflict = |&(value, place): &(usize, usize)| {
        let mut conflict = Conflict { value, place, reads: Vec::new() };
        let write = &accesses[place];
        let first = reads.partition_point(|&(buffer, _)| buffer < write.buffer);
        for &(_, read) in reads[first..].iter().take_while(|&&(buffer, _)| buffer == write.buffer) {
            let Access { offset, strides, .. } = &accesses[read];
            let same_step =
                |axis: usize| extents[axis] <= 1 || strides[axis] == write.strides[axis];
            let same_elements = *offset == write.offset && (0..extents.len()).all(same_step);
            if !same_elements && clobbers(problem, problem, &conflict, read) {
                conflict.reads.push(read);
            }
        }
        (!conflict.reads.is_empty()).then_some(conflict)
    };
    let mut conflicts = fused.writes.iter().filter_map(conflict);
    if points > ONE_TILE {
        return conflicts.collect();
    }
    if conflicts.next().is_some() {
        problem.whole = Axes::all(problem.extents.len());
    }
    Vec::new()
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
            conflict.reads.iter().all(|&read| !clobbers(&written, &unread, conflict, read))
        })
    };
    let cut = |start: usize| problem.band(axis, start..extent.min(start + len));
    (len..extent.saturating_sub(len))
        .step_by(len)
        .all(is_safe)
        .then(|| (0..extent).step_by(len).map(cut).collect())
}

/// Schedules a group that has `conflicts`. `staging` is the position of the staging buffer in the
/// table of a call.
pub fn in_bands(
    problem: &Problem<'_>,
    conflicts: &[Conflict],
    staging: usize,
    kernels: Kernels,
) -> Option<Passes> {
    let bands = bands(problem, conflicts).unwrap_or_else(|| vec![problem.clone()]);
    staged(bands, conflicts, staging, kernels)
}

/// Schedules a group whose first nest does all the work, and writes nothing that `must_wait`.
pub fn all_at_end(
    problem: &Problem<'_>,
    must_wait: impl Fn(&Access) -> bool,
    mut conflicts: Vec<Conflict>,
    staging: usize,
    kernels: Kernels,
) -> Option<Passes> {
    let waits = |place: usize| must_wait(&problem.accesses[place]);
    conflicts.retain(|conflict| !waits(conflict.place));
    let waiting = problem.fused.writes.iter().filter(|&&(_, place)| waits(place));
    conflicts.extend(waiting.map(|&(value, place)| Conflict { value, place, reads: Vec::new() }));
    staged(vec![problem.clone()], &conflicts, staging, kernels)
}

fn staged(
    bands: Vec<Problem<'_>>,
    conflicts: &[Conflict],
    staging: usize,
    kernels: Kernels,
) -> Option<Passes> {
    let mut passes = Passes::default();
    let (mut waiting, mut end) = (Vec::new(), 0);
    for (number, mut band) in bands.into_iter().enumerate() {
        // Bands use the two halves of the buffer in turn. None is longer than the first.
        end = if number % 2 == 0 { 0 } else { end };
        let mut commits = Vec::new();
        for &Conflict { value, place, .. } in conflicts {
            let (value, extents, destination) =
                (&band.fused.values[value], band.dims(place), band.accesses[place].clone());
            let mut order: PerAxis<usize> = (0..extents.len()).collect();
            order.sort_by_key(|&axis| destination.strides[axis].unsigned_abs());
            let layout = Layout::dense(extents.clone(), value.itemsize, order)?;
            let staged = Access {
                buffer: staging,
                offset: end as isize,
                strides: layout.strides.clone(),
                ..destination.clone()
            };
            end += (layout.len() * value.itemsize).next_multiple_of(64);
            band.accesses[place] = staged.clone();
            commits.push(Nest::copy(
                (value.nodes[0], value.itemsize),
                extents,
                [staged, destination],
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
