//! The loop that computes each node: a kernel of ours where there is one, and else NumPy's.

use anyshape_graph::{Graph, Node, Op, PerNode, Reduction, Ufunc};
use anyshape_kernels::{
    ChainKernel, CorrelateKernel, Elem, GatherKernel, Kernel, Kernels, Link, Loop, MAX_INDICES,
    Multiplier, Reducer, Scanner, Scatterer,
};
use anyshape_types::{DType, list};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{BorrowedLoop, CompileError, Loops};

/// How a node is computed.
#[derive(Clone, Copy)]
pub enum Routine {
    /// It only moves elements, or the host computes it.
    None,
    Kernel(Loop),
    /// Float arithmetic, which joins its neighbours in a chain.
    Link(Link, ChainKernel),
    Borrowed(BorrowedLoop),
    Reducer(Reducer),
    Scan(Scanner),
    Correlate(CorrelateKernel),
    Gather(GatherKernel),
    Scatter(Scatterer),
    /// A roll, whose pieces this kernel copies.
    Roll(Kernel),
}

fn elem(dtype: DType) -> Option<Elem> {
    Some(match dtype {
        DType::Bool => Elem::Bool,
        DType::Int8 => Elem::I8,
        DType::Int16 => Elem::I16,
        DType::Int32 => Elem::I32,
        DType::Int64 => Elem::I64,
        DType::UInt8 => Elem::U8,
        DType::UInt16 => Elem::U16,
        DType::UInt32 => Elem::U32,
        DType::UInt64 => Elem::U64,
        DType::Float16 => Elem::F16,
        DType::Float32 => Elem::F32,
        DType::Float64 => Elem::F64,
        DType::Complex64 => Elem::C64,
        DType::Complex128 => Elem::C128,
        DType::BFloat16 => return None,
    })
}

/// The routine of `ufunc` for `dtypes`, the output's last.
fn map_routine(
    ufunc: Ufunc,
    dtypes: &[DType],
    kernels: Kernels,
    loops: &dyn Loops,
) -> Option<Routine> {
    let elems: SmallVec<[Elem; 4]> =
        dtypes.iter().map(|&dtype| elem(dtype)).collect::<Option<_>>()?;
    let (&output, inputs) = elems.split_last()?;
    let uniform = inputs.iter().all(|&input| input == output);
    let link = Link::of(ufunc.name()).filter(|_| uniform).zip(kernels.chain(output));
    link.map(|(link, kernel)| Routine::Link(link, kernel))
        .or_else(|| kernels.ufunc(ufunc.name(), inputs, output).map(Routine::Kernel))
        .or_else(|| loops.borrow(ufunc.module(), ufunc.name(), dtypes).map(Routine::Borrowed))
}

/// Whether a graph may apply `ufunc` to these dtypes, the output's last.
pub fn can_map(ufunc: Ufunc, dtypes: &[DType], kernels: Kernels, loops: &dyn Loops) -> bool {
    map_routine(ufunc, dtypes, kernels, loops).is_some()
}

/// Whether a graph may apply `reduction` to `dtype`.
pub fn can_reduce(reduction: Reduction, dtype: DType, kernels: Kernels) -> bool {
    elem(dtype).and_then(|elem| kernels.reducer(reduction.name(), elem)).is_some()
}

/// Whether a graph may scan by `reduction` in `dtype`, and scatter by it.
pub fn can_scan(reduction: Reduction, dtype: DType, kernels: Kernels) -> bool {
    elem(dtype).and_then(|elem| kernels.scanner(reduction.name(), elem)).is_some()
}

/// The loops of a fused product, and of the sum of its parts.
pub fn product(dtype: DType, kernels: Kernels) -> Option<(Multiplier, Reducer)> {
    kernels.multiplier(elem(dtype)?).zip(kernels.reducer("add", elem(dtype)?))
}

/// The routine of `op` for the dtypes of its operands and then of its result.
pub fn find(op: &Op, dtypes: &[DType], kernels: Kernels, loops: &dyn Loops) -> Option<Routine> {
    match (op, dtypes) {
        (Op::Map(ufunc), _) => map_routine(*ufunc, dtypes, kernels, loops),
        (Op::Cast(_), [from, to]) if from != to => {
            Some(Routine::Kernel(kernels.cast(elem(*from)?, elem(*to)?)))
        }
        (Op::Reduce(reduction, _), [from, _]) => {
            kernels.reducer(reduction.name(), elem(*from)?).map(Routine::Reducer)
        }
        (Op::Scan(reduction, _), [from, _]) => {
            kernels.scanner(reduction.name(), elem(*from)?).map(Routine::Scan)
        }
        (Op::Correlate(_), [from, ..]) => kernels.correlate(elem(*from)?).map(Routine::Correlate),
        (Op::Scatter(scatter), [table, ..]) => kernels
            .scatterer(scatter.combine.map(Reduction::name), elem(*table)?)
            .filter(|_| scatter.axes.len() <= MAX_INDICES)
            .map(Routine::Scatter),
        (Op::Gather(axes), [table, ..]) => {
            (axes.len() <= MAX_INDICES).then(|| Routine::Gather(kernels.gather(table.itemsize())))
        }
        (Op::Roll(shifts), [table, _]) => {
            (shifts.len() <= MAX_INDICES).then(|| Routine::Roll(kernels.copy(table.itemsize())))
        }
        (Op::Matmul, _) => loops.borrow("numpy", "matmul", dtypes).map(Routine::Borrowed),
        _ => Some(Routine::None),
    }
}

/// Whether `kernels` or `loops` have what it takes to compute `node`.
pub fn has_routine(graph: &Graph, node: &Node, kernels: Kernels, loops: &dyn Loops) -> bool {
    find(&node.op, &dtypes_of(graph, node), kernels, loops).is_some()
}

/// The dtypes of the operands, and then that of the result.
fn dtypes_of(graph: &Graph, node: &Node) -> SmallVec<[DType; 4]> {
    node.operands.iter().map(|&id| graph.nodes[id].dtype()).chain([node.dtype()]).collect()
}

/// The routine of every node.
pub fn choose(
    graph: &Graph,
    kernels: Kernels,
    loops: &dyn Loops,
) -> Result<PerNode<Routine>, CompileError> {
    let mut chosen = FxHashMap::default();
    let choose = |(_, node): (_, &Node)| {
        if !node.op.may_warn() && !matches!(node.op, Op::Gather(_) | Op::Roll(_) | Op::Scatter(_)) {
            return Ok(Routine::None);
        }
        let dtypes = dtypes_of(graph, node);
        if let Op::Map(ufunc) = node.op
            && ufunc.name() == "power"
            && !graph.nodes[node.operands[1]].dims().is_empty()
            && elem(node.dtype()).is_some_and(|elem| kernels.yields_power_of_arrays(elem))
            && let Some(borrowed) = loops.borrow(ufunc.module(), ufunc.name(), &dtypes)
        {
            return Ok(Routine::Borrowed(borrowed));
        }
        let found = chosen.entry((node.op.clone(), dtypes));
        let found = *found.or_insert_with_key(|(op, dtypes)| find(op, dtypes, kernels, loops));
        found.ok_or_else(|| {
            let dtypes = list(node.operands.iter().map(|&id| graph.nodes[id].dtype()));
            CompileError::NoLoop(format!(
                "`{}` from {dtypes} to {}",
                graph.node_text(node),
                node.ty
            ))
        })
    };
    graph.nodes.iter().map(choose).collect()
}
