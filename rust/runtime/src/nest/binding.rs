//! Reusing a nest for other sizes: its offsets can always be replaced, and within a *class* of
//! similar sizes so can its extents and strides.
//!
//! A small nest is planned for its extents and strides rounded up, so 100 and 120 rows share the
//! nest for 128. The real ones are then written into it. That is so on the first call too, so the
//! order in which a sum is added never depends on the calls before. A large nest is planned
//! exactly, which costs little beside running it.

use anyshape_graph::layout::PerAxis;
use anyshape_kernels::Kernels;
use smallvec::SmallVec;

use super::space::Space;
use super::{Access, Action, Count, Nest, Problem};

/// The most points of a nest that is planned for a class.
const MOST_POINTS: f64 = 32_768.0;
/// Extents are rounded up to a power of two as far as this, and then by at most a quarter.
const COARSE_EXTENT: usize = 256;
/// All the shorter nests of one axis are in one class.
const SHORTEST_ROW: usize = 64;
/// A stride of up to this many bytes is not rounded: it may be that of dense elements.
const EXACT_STRIDE: usize = 16;

/// The problems of one step that one nest can solve.
pub struct Class {
    /// All that the nest was planned from.
    key: Box<[isize]>,
    /// The nest's estimated cycles for each point.
    cycles: f64,
}

/// A problem that needs a nest of its own.
pub struct Exact<'a>(Space<'a>);

impl Exact<'_> {
    pub fn nest(&self, kernels: Kernels) -> Nest {
        Nest::quickest(&self.0, kernels)
    }
}

/// A problem, and the space that stands for its class.
pub struct Rounded<'a> {
    space: Space<'a>,
    key: SmallVec<[isize; 32]>,
    /// The real extents, after merging.
    extents: PerAxis<usize>,
}

fn round_extent(extent: usize, least: usize) -> usize {
    if extent <= COARSE_EXTENT {
        return extent.next_power_of_two().max(least);
    }
    extent.next_multiple_of(extent.next_power_of_two() / 8)
}

fn round_stride(stride: isize) -> isize {
    match stride.unsigned_abs() {
        ..=EXACT_STRIDE => stride,
        bytes => (1 << bytes.ilog2().clamp(5, 48)) * stride.signum(),
    }
}

impl<'a> Rounded<'a> {
    /// The nest of a class cannot run two axes as one loop. So a problem of several axes gets a
    /// class only if `is_dynamic` says that its extents will change.
    #[expect(clippy::result_large_err, reason = "it is the smaller of the two")]
    pub fn new(problem: Problem<'a>, is_dynamic: bool) -> Result<Self, Exact<'a>> {
        let mut space = Space::new(problem);
        let (rank, points) = (space.order.len(), space.volume(space.live));
        if !(2.0..=MOST_POINTS).contains(&points) || rank > 1 && !is_dynamic {
            return Err(Exact(space));
        }
        let (extents, mut key) = (space.extents.clone(), SmallVec::new());
        key.push(rank as isize);
        for &axis in &space.order {
            let extent = round_extent(extents[axis], if rank == 1 { SHORTEST_ROW } else { 4 });
            space.extents[axis] = extent;
            key.extend([axis as isize, extent as isize, space.whole.contains(axis).into()]);
        }
        for access in &mut space.accesses {
            key.push(access.buffer as isize);
            for &axis in &space.order {
                access.strides[axis] = round_stride(access.strides[axis]);
                key.push(access.strides[axis]);
            }
        }
        space.is_rounded = true;
        Ok(Self { space, key, extents })
    }

    pub fn is_in(&self, class: &Class) -> bool {
        *class.key == self.key[..]
    }

    /// The class and its nest, which must be [bound](Self::bind) before it runs.
    pub fn nest(&self, kernels: Kernels) -> (Class, Nest) {
        let nest = Nest::quickest(&self.space, kernels);
        let cycles = nest.cycles / self.space.volume(self.space.live);
        (Class { key: self.key[..].into(), cycles }, nest)
    }

    /// Writes the problem, whose real accesses are given, into the nest of its class.
    pub fn bind(&self, class: &Class, nest: &mut Nest, accesses: &[Access]) {
        (nest.streamed_tiles, nest.kept_tiles) = (1, 1);
        for split in &mut nest.loops {
            split.extent = self.extents[split.axis];
            split.count = split.extent.div_ceil(split.tile);
            let is_streamed = self.space.fused.streamed.contains(split.axis);
            *if is_streamed { &mut nest.streamed_tiles } else { &mut nest.kept_tiles } *=
                split.count;
        }
        for cursor in &mut nest.cursors {
            let Some(place) = cursor.place else { continue };
            for (step, split) in cursor.steps.iter_mut().zip(&nest.loops) {
                *step = accesses[place].strides[split.axis].wrapping_mul(split.tile as isize);
            }
        }
        for instruction in nest.body.iter_mut().chain(&mut nest.epilogue) {
            let operands = &mut nest.operands[instruction.operands.clone()];
            let (rows, cols) = (instruction.rows.axis(), instruction.cols.axis());
            for (position, operand) in operands.iter_mut().enumerate() {
                let Some(access) = accesses.get(operand.place as usize) else { continue };
                let stride = |axis: Option<usize>, old| axis.map_or(old, |at| access.strides[at]);
                operand.row_stride = stride(rows, operand.row_stride);
                operand.col_stride = stride(cols, operand.col_stride);
                for outer in &mut instruction.outer {
                    outer.strides[position] = stride(outer.count.axis(), 0);
                }
            }
            let outer = instruction.outer.iter_mut().map(|outer| &mut outer.count);
            for count in outer.chain([&mut instruction.rows, &mut instruction.cols]) {
                if let Some(axis) = count.axis().filter(|_| count.along == 0) {
                    count.factor = self.extents[axis];
                }
            }
        }
        nest.set_places(accesses);
        let points = self.space.order.iter().map(|&axis| self.extents[axis] as f64);
        nest.cycles = class.cycles * points.product::<f64>();
    }
}

impl Count {
    fn axis(self) -> Option<usize> {
        self.axis.map(usize::from)
    }
}

impl Nest {
    /// Moves each place to its offset in `accesses`, and gives each table its indexed axes.
    pub fn set_places(&mut self, accesses: &[Access]) {
        for operand in &mut self.operands {
            if let Some(access) = accesses.get(operand.place as usize) {
                operand.offset = access.offset;
            }
        }
        for instruction in &mut self.body {
            if let Action::Indexed(_, axes) | Action::Roll(_, axes) | Action::Correlate(_, axes) =
                &mut instruction.action
            {
                let operands = self.operands[instruction.operands.clone()].iter();
                let places = operands.filter_map(|operand| accesses.get(operand.place as usize));
                let indexed = places.flat_map(|access| &access.indexed);
                axes.iter_mut().zip(indexed).for_each(|(axis, now)| *axis = *now);
            }
        }
    }
}
