//! What the builder makes, and what the verifier refuses.

use anyshape_graph::{Axes, Builder, Graph, NodeId, Op, Reduction, Subscript, Ufunc, verify};
use anyshape_types::DType::Float64;
use insta::assert_snapshot;

/// A graph of `float64` arrays in the making.
#[derive(Default)]
struct Sketch(Builder);

impl Sketch {
    fn input(&mut self, name: &str, sizes: &[&str]) -> NodeId {
        let dims = sizes.iter().map(|size| size.parse().unwrap()).collect();
        self.0.declared_input(name, Float64, dims).unwrap()
    }

    fn constant(&mut self, value: f64) -> NodeId {
        self.0.constant(Float64, &[], &value.to_ne_bytes()).unwrap()
    }

    fn map(&mut self, name: &str, inputs: &[NodeId]) -> NodeId {
        self.0.map(Ufunc::from_name(name).unwrap(), inputs, Float64).unwrap()
    }

    /// The version of `x` after `x[0] = value`.
    fn set_first(&mut self, x: NodeId, value: f64) -> NodeId {
        let (first, value) = (self.0.index(x, &[Subscript::At(0.into())]), self.constant(value));
        self.0.update(x, first.unwrap(), value).unwrap()
    }

    fn returning(mut self, outputs: &[NodeId]) -> Graph {
        outputs.iter().for_each(|&output| _ = self.0.output(output));
        self.0.finish().unwrap()
    }
}

fn broken_rule(graph: &Graph) -> &'static str {
    verify(graph).unwrap_err().rule
}

#[test]
fn broadcasting_is_a_view_and_agreeing_sizes_are_a_guard() {
    let mut g = Sketch::default();
    let (x, y) = (g.input("x", &["n", "d"]), g.input("y", &["k"]));
    let sum = g.map("add", &[x, y]);
    assert_snapshot!(g.returning(&[sum]), @r"
    graph(%x: float64[n, d], %y: float64[k]) {
      guard d == k
      %2: float64[n, d] = %y[i1]
      %3: float64[n, d] = add %x, %2
      return %3
    }
    ");
}

#[test]
fn a_ufunc_takes_only_its_own_number_of_inputs() {
    let mut g = Sketch::default();
    let x = g.input("x", &["n"]);
    let refusal = g.0.map(Ufunc::from_name("add").unwrap(), &[x], Float64).unwrap_err();
    assert_eq!(refusal.to_string(), "add takes 2 inputs, not 1");
}

#[test]
fn a_maximum_guards_that_its_axis_is_not_empty() {
    let mut g = Sketch::default();
    let x = g.input("x", &["n", "d"]);
    let peak = g.0.reduce(Reduction::Max, x, Axes::one(1)).unwrap();
    assert_snapshot!(g.returning(&[peak]), @r"
    graph(%x: float64[n, d]) {
      guard d >= 1
      %1: float64[n] = reduce.maximum %x over (1)
      return %1
    }
    ");
}

#[test]
fn an_overwritten_version_cannot_be_read() {
    let mut g = Sketch::default();
    let x = g.input("x", &["3"]);
    let old = g.map("exp", &[x]);
    g.set_first(old, 7.0);
    let stale = g.map("negative", &[old]);
    assert_eq!(broken_rule(&g.returning(&[stale])), "it reads a version that has been overwritten");
}

#[test]
fn a_written_input_must_be_stored() {
    let mut g = Sketch::default();
    let x = g.input("x", &["3"]);
    let version = g.set_first(x, 7.0);
    assert_eq!(broken_rule(&g.returning(&[version])), "a written input is never stored");
}

#[test]
fn a_node_must_keep_the_rule_of_its_op() {
    let mut g = Sketch::default();
    let (x, other) = (g.input("x", &["n"]), g.input("other", &["m"]));
    let result = g.map("exp", &[x]);
    let graph = g.returning(&[result]);
    let with = |op: Op, operand: NodeId| {
        let mut graph = graph.clone();
        (graph.nodes[result].op, graph.nodes[result].operands[0]) = (op, operand);
        broken_rule(&graph)
    };
    let exp = || graph.nodes[result].op.clone();
    assert_eq!(with(exp(), other), "sizes differ");
    assert_eq!(with(exp(), result), "an operand comes later");
    assert_eq!(with(Op::Matmul, x), "the op does not take these operands");
}
