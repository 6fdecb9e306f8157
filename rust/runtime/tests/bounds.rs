//! No graph that safe code can build reads or writes outside an array.

#[expect(dead_code, reason = "other tests use the rest")]
mod plain_host;

use std::cell::Cell;

use anyshape_graph::{
    AxisIndex, BuildError, Builder, Dims, Graph, IndexMap, Literal, NodeId, Op, Order, Subscript,
};
use anyshape_runtime::{Argument, CompileError, Flags, GraphExecutor, Kernels, RunError};
use anyshape_types::{DType, SymInt};
use plain_host::{Array, PlainHost};

fn dims(sizes: &[&str]) -> Dims {
    sizes.iter().map(|size| size.parse().unwrap()).collect()
}

/// Four elements of row 0, from the column `start`.
fn window(g: &mut Builder, x: NodeId, start: SymInt, step: i64) -> Result<NodeId, BuildError> {
    let columns = AxisIndex { start, step: step.into(), axis: Some(0) };
    g.view(x, [AxisIndex::fixed(SymInt::ZERO), columns].into_iter().collect(), dims(&["4"]))
}

/// The graph of a function of a matrix of any sizes.
fn graph(body: impl FnOnce(&mut Builder, NodeId) -> NodeId) -> Graph {
    let mut g = Builder::default();
    let x = g.declared_input("x", DType::Float64, dims(&["n", "d"])).unwrap();
    let result = body(&mut g, x);
    g.output(result);
    g.finish().unwrap()
}

fn compile(graph: Graph) -> Result<GraphExecutor, CompileError> {
    GraphExecutor::new(graph.into(), Kernels::best(), &PlainHost::default())
}

/// Whether a call on one row of so many `columns` runs. If not, it must have changed nothing.
fn runs(executor: &GraphExecutor, columns: usize) -> bool {
    let x = Array::matrix(columns, &vec![1.0; columns]);
    match executor.run(&PlainHost::default(), &[Argument::Array(x.clone())], Flags::NONE) {
        Ok(_) => true,
        Err(RunError::OutOfBounds(_)) if x.elements.iter().map(Cell::get).all(|x| x == 1.0) => {
            false
        }
        Err(error) => panic!("{error:?}"),
    }
}

#[test]
fn the_builder_rejects_a_view_that_plainly_leaves_its_source() {
    let mut g = Builder::default();
    let x = g.declared_input("x", DType::Float64, dims(&["1", "6"])).unwrap();
    for (start, step, is_inside) in
        [(2, 1, true), (3, 1, false), (-1, 1, false), (3, -1, true), (2, -1, false), (0, 2, false)]
    {
        assert_eq!(window(&mut g, x, start.into(), step).is_ok(), is_inside);
    }
    assert!(g.view(x, IndexMap::identity(1), dims(&["1"])).is_err());
    assert!(g.view(x, IndexMap::identity(2), dims(&["1"])).is_err());
}

#[test]
fn a_view_is_checked_at_the_sizes_of_each_call() {
    let uses: [fn(&mut Builder, NodeId, NodeId) -> NodeId; 3] = [
        |_, _, view| view,
        |g, _, view| g.cast(view, DType::Float64, Order::K).unwrap(),
        |g, x, view| {
            let zero = g.constant(DType::Float64, &[], &[0; 8]).unwrap();
            let version = g.update(x, view, zero).unwrap();
            g.store(x, version).unwrap()
        },
    ];
    for used in uses {
        for (start, step) in [("2", 1), ("d-6", 1), ("5", -1)] {
            let executor = compile(graph(|g, x| {
                let view = window(g, x, start.parse().unwrap(), step).unwrap();
                used(g, x, view)
            }));
            let executor = executor.unwrap();
            assert_eq!(
                [6, 5, 9, 1, 6].map(|d| runs(&executor, d)),
                [true, false, true, false, true]
            );
        }
    }
}

#[test]
fn a_reshape_must_keep_the_number_of_elements() {
    let executor = compile(graph(|g, x| g.reshape(x, dims(&["2", "3"])).unwrap())).unwrap();
    assert_eq!([6, 5, 7].map(|columns| runs(&executor, columns)), [true, false, false]);
}

#[test]
fn an_index_is_checked_even_if_its_guard_is_taken_away() {
    let at = [Subscript::At(SymInt::ZERO), Subscript::At(5.into())];
    let unguarded =
        Graph { constraints: Default::default(), ..graph(|g, x| g.index(x, &at).unwrap()) };
    let executor = compile(unguarded).unwrap();
    assert_eq!([6, 5].map(|columns| runs(&executor, columns)), [true, false]);
}

#[test]
fn a_constant_must_have_the_bytes_of_its_sizes() {
    let mut graph = graph(|g, _| g.constant(DType::Float64, &[2], &[0; 16]).unwrap());
    graph.nodes[graph.outputs[0]].op = Op::Constant(Literal::new(&[0; 8]));
    assert!(matches!(compile(graph), Err(CompileError::Invalid(_))));
}
