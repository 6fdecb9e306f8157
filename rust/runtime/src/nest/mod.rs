//! A fused program at real sizes and strides: loops over tiles, and the instructions for one tile.
//!
//! Within a tile each value is a block over the axes along which it varies, held in a register or
//! used where it lies in memory. An instruction is one kernel applied to such blocks.
//!
//! Invariant: tiles, and the order in which partial sums are added, depend on sizes and strides
//! alone. Threads only share them out, so no result depends on how many there are.
//!
//! For example, `out = np.exp(x * w)` with `x` of 1000 by 512 and `w` of 512 may become:
//!
//! ```text
//! for each tile of 2 rows:
//!     r0  = multiply x[tile], w    into a register, which is a small scratch block that stays in L1
//!     out[tile] = exp r0           straight into the result
//! ```
//!
//! A *place* is an array, or a window of one, that the nest reads or writes. A *cursor* is the
//! address of the current tile within a place.

mod assembler;
mod binding;
mod cost;
mod emit;
mod prefetch;
mod run;
mod space;
mod tile;
mod tiling;
mod worker;

use std::ops::Range;

use anyshape_graph::layout::PerAxis;
use anyshape_graph::{Axes, NodeId};
use anyshape_kernels::{
    ChainKernel, CorrelateKernel, FlagUse, GatherKernel, IndexedAxis, Kernel, Kernels, Link, Loop,
    MAX_LINKS, ProductKernel,
};
pub use binding::{Class, Rounded};
use prefetch::Burst;
pub use prefetch::prefetch;
pub use run::Buffers;
use smallvec::SmallVec;
use space::Space;
pub use tile::Raised;
use tiling::Tiling;

use crate::BorrowedLoop;
use crate::fused::Fused;

/// Where a place's elements are: an address for each point of the nest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    /// The buffer's position in the table of a call.
    pub buffer: usize,
    pub offset: isize,
    pub strides: PerAxis<isize>,
    /// The axes along which the place is indexed.
    pub axes: Axes,
    /// For a table, the further axes that it is looked up along.
    pub indexed: Box<[IndexedAxis]>,
}

/// A fused program with the sizes and strides of a call.
#[derive(Clone)]
pub struct Problem<'a> {
    pub fused: &'a Fused,
    pub extents: PerAxis<usize>,
    /// One for each place.
    pub accesses: Vec<Access>,
    /// The axes that no tile may split.
    pub whole: Axes,
    /// Whether every array is aligned. If not, memory is touched only by copies to and from
    /// registers.
    pub is_aligned: bool,
}

/// The loops and instructions that run one [`Problem`].
#[derive(Default)]
pub struct Nest {
    /// The axes that tiles split, innermost first. The streamed ones come first.
    loops: SmallVec<[Split; 2]>,
    /// The number of tiles along the streamed axes together, and along the others.
    streamed_tiles: usize,
    kept_tiles: usize,
    cursors: Vec<Cursor>,
    /// What is fetched for the next tile while one runs.
    bursts: Vec<Burst>,
    /// What runs for each tile.
    body: Vec<Instruction>,
    /// How many of those, from the first, can run twice. They replace nothing that the tile reads,
    /// add to no running result, and call no loop of NumPy's, which may clear the flags.
    repeatable: usize,
    /// What runs once the streamed reductions have seen all their tiles.
    epilogue: Vec<Instruction>,
    /// The operands and the nodes of all instructions.
    operands: Vec<SlotOperand>,
    nodes: Vec<NodeId>,
    register_bytes: usize,
    states: Vec<State>,
    state_bytes: usize,
    folding: Folding,
    /// Whether a scan or a scatter needs the streamed tiles to run in order, on one thread.
    is_sequential: bool,
    /// Roughly how long one thread takes.
    pub cycles: f64,
    /// Whether it writes a single element of each cache line, as down a column.
    writes_sparsely: bool,
}

/// How the tiles of streamed reductions are folded.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Folding {
    /// In pieces, which are merged in pairs.
    #[default]
    Pairwise,
    /// One after another, on one thread.
    InOrder,
    /// In pieces, and only until the result is settled, as that of `any` is by a true element.
    UntilSettled,
}

struct Split {
    axis: usize,
    extent: usize,
    tile: usize,
    count: usize,
}

/// The address in a buffer that moves with the tile.
#[derive(PartialEq)]
struct Cursor {
    buffer: usize,
    /// The bytes from one tile to the next along each loop.
    steps: SmallVec<[isize; 2]>,
    /// The one place that it is for, if that place's strides may change.
    place: Option<usize>,
}

/// The running results of one streamed reduction, for one tile of its output.
struct State {
    offset: usize,
    len: usize,
    size: usize,
    identity: Identity,
    copy: Kernel,
    merge: Loop,
    is_settled: Option<unsafe fn(*const u8) -> bool>,
    node: NodeId,
}

#[derive(Clone, Copy)]
#[repr(align(16))]
struct Identity([u8; 16]);

/// The slots that hold a tile's base addresses. Each cursor has one after these.
const REGISTERS: usize = 0;
const STATES: usize = 1;
const FIRST_CURSOR: usize = 2;

/// Stands for the place of a register or a state.
const NO_PLACE: u32 = u32::MAX;

/// An operand of an instruction, measured from the address in a slot.
#[derive(Clone, Copy)]
struct SlotOperand {
    slot: u32,
    /// The place that it lies in, or [`NO_PLACE`].
    place: u32,
    offset: isize,
    row_stride: isize,
    col_stride: isize,
}

/// A trip count: `factor` times the tile's length along a loop. `along` counts from 1, and 0
/// stands for no loop.
#[derive(Clone, Copy)]
struct Count {
    factor: usize,
    along: u32,
    /// The innermost axis that it counts.
    axis: Option<u8>,
}

/// A loop of an instruction outside its rows, with the stride of each operand.
struct Outer {
    count: Count,
    strides: PerAxis<isize>,
}

struct Instruction {
    action: Action,
    flags: FlagUse,
    /// It runs only for a tile that differs from the last in one of these bits: one for each loop.
    depends: u64,
    rows: Count,
    cols: Count,
    /// For a product, the last of these is its depth, which the kernel takes.
    outer: Box<[Outer]>,
    /// The output first.
    operands: Range<usize>,
    nodes: Range<usize>,
}

/// A bit of `depends` that is set for a thread's first tile.
const FIRST_TILE: u64 = 1 << 63;
/// One that is set for the first tile along the streamed axes.
const FIRST_STREAMED: u64 = 1 << 62;

enum Action {
    Kernel(Kernel),
    Chain(ChainKernel, SmallVec<[Link; MAX_LINKS]>),
    Borrowed(BorrowedLoop),
    /// A gather or a scatter.
    Indexed(GatherKernel, Box<[IndexedAxis]>),
    Correlate(CorrelateKernel, Box<[IndexedAxis]>),
    /// With `true`, it adds to what its output holds.
    Product(ProductKernel, bool),
    Roll(Kernel, Box<[IndexedAxis]>),
    /// Sets every element to a reduction's identity, with this copying kernel.
    Fill(Kernel, Box<Identity>),
}

impl Nest {
    /// The quickest of the nests that run vectors along each promising axis.
    pub fn new(problem: Problem<'_>, kernels: Kernels) -> Self {
        Self::quickest(&Space::new(problem), kernels)
    }

    fn quickest(space: &Space<'_>, kernels: Kernels) -> Self {
        let nests = tiling::orders(space)
            .map(|order| emit::emit(space, &Tiling::new(space, order), kernels));
        nests.min_by(|a, b| a.cycles.total_cmp(&b.cycles)).expect("there is always a candidate")
    }

    /// The nest that copies the elements at `from` to `to`, on behalf of `node`.
    pub fn copy(
        (node, itemsize): (NodeId, usize),
        extents: PerAxis<usize>,
        [from, to]: [Access; 2],
        kernels: Kernels,
    ) -> Self {
        let fused = &Fused::copy(node, itemsize);
        Self::new(
            Problem {
                fused,
                extents,
                accesses: vec![from, to],
                whole: Axes::NONE,
                is_aligned: true,
            },
            kernels,
        )
    }
}
