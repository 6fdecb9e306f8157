//! The backward passes that small graphs get.

use anyshape_graph::autodiff::{Backward, Gaps, GradError, Obstacle, Tape};
use anyshape_graph::passes::optimize;
use anyshape_graph::{
    Axes, BuildError, Builder, Graph, NodeId, Order, Reduction, Subscript, TraceStateError, Ufunc,
    verify,
};
use anyshape_types::DType::Float64;
use insta::assert_snapshot;

fn map(builder: &mut Builder, name: &str, inputs: &[NodeId]) -> NodeId {
    builder.map(Ufunc::from_name(name).unwrap(), inputs, Float64).unwrap()
}

fn at(builder: &mut Builder, x: NodeId, index: i64) -> NodeId {
    builder.index(x, &[Subscript::At(index.into())]).unwrap()
}

fn input(builder: &mut Builder, name: &str, sizes: &[&str]) -> NodeId {
    let dims = sizes.iter().map(|size| size.parse().unwrap()).collect();
    builder.declared_input(name, Float64, dims).unwrap()
}

/// The graph of the gradient in `w[d]` of the sum of `body(w, x[n, d])`.
fn gradient(body: fn(&mut Builder, NodeId, NodeId) -> NodeId) -> Result<Graph, GradError> {
    let builder = &mut Builder::default();
    let (w, x) = (input(builder, "w", &["d"]), input(builder, "x", &["n", "d"]));
    let mut tape = Tape::open(builder);
    let w = tape.watch(builder, w)?;
    let terms = body(builder, w, x);
    let loss = builder.reduce(Reduction::Sum, terms, Axes::all(builder.dims(terms).len()))?;
    tape.close(builder)?;
    let mut backward = Backward::new(&tape, builder);
    let one = builder.constant(Float64, &[], &1f64.to_ne_bytes())?;
    backward.add(builder, loss, one, Gaps::None)?;
    assert_eq!(backward.advance(builder, |_| false)?, None);
    backward.finish(builder)?.into_iter().for_each(|gradient| _ = builder.output(gradient));
    let graph = std::mem::take(builder).finish()?;
    verify(&graph).unwrap();
    Ok(optimize(graph))
}

#[test]
fn a_constant_operand_gets_no_cotangent_and_a_divisor_leaves_the_sum() {
    let graph = gradient(|builder, w, x| {
        let sine = map(builder, "sin", &[x]);
        let ratio = map(builder, "divide", &[sine, w]);
        map(builder, "square", &[ratio])
    });
    assert_snapshot!(graph.unwrap(), @r"
    graph(%w: float64[d], %x: float64[n, d]) {
      %2: float64[d]{requires_grad=True} = %w[i0]
      %3: float64[n, d] = sin %x
      %4: float64[n, d]{requires_grad=True} = %2[i1]
      %5: float64[n, d]{requires_grad=True} = divide %3, %4
      errstate(all=ignore)
      %7: float64[n, d] = multiply %5, %5
      %8: float64[d] = reduce.add %7 over (0)
      %9: float64[d] = negative %8
      %10: float64[d] = divide %9, %2
      %11: float64[d] = multiply %10, 2.0
      return %11
    }
    ");
}

#[test]
fn only_the_element_that_is_read_is_kept_of_an_old_version() {
    let graph = gradient(|builder, w, _| {
        let copy = builder.cast(w, Float64, Order::K).unwrap();
        let first = at(builder, copy, 0);
        let squared = map(builder, "square", &[first]);
        builder.update(copy, first, squared).unwrap()
    });
    assert_snapshot!(graph.unwrap(), @r"
    graph(%w: float64[d], %x: float64[n, d]) {
      guard d >= 1
      %1: float64[d]{requires_grad=True} = %w[i0]
      %2: float64[d]{requires_grad=True} = cast %1
      %3: float64[]{requires_grad=True} = %2[0]
      %4: float64[] = cast %3
      errstate(all=ignore)
      %6: float64[d] = empty.K
      %7: float64[d] = update %6 with 1.0
      %9: float64[d] = update %7[0] with 0.0
      %11: float64[] = multiply 2.0, %4
      %12: float64[] = %9[0]
      %13: float64[] = add %12, %11
      %14: float64[d] = update %9[0] with %13
      return %14
    }
    ");
}

#[test]
fn a_gradient_that_is_known_to_be_zero_is_undefined() {
    let graph = gradient(|builder, w, _| map(builder, "floor", &[w])).unwrap();
    assert_eq!(graph.nodes[graph.outputs[0]].ty.fields().undefined, Some(true));
}

#[test]
fn a_write_to_an_input_is_refused() {
    let refusal = gradient(|builder, w, x| {
        let row = at(builder, x, 0);
        builder.update(x, row, w).unwrap()
    });
    assert!(matches!(refusal, Err(GradError::At(Obstacle::Write, _))));
}

/// The sweep of `cos(sin(x[n, 3]))`, stopped at `cos` for the host's rule, with `x` and `sin(x)`.
fn interrupted(builder: &mut Builder) -> (Backward, [NodeId; 2]) {
    let x = input(builder, "x", &["n", "3"]);
    let mut tape = Tape::open(builder);
    let x = tape.watch(builder, x).unwrap();
    let sine = map(builder, "sin", &[x]);
    let cosine = map(builder, "cos", &[sine]);
    tape.close(builder).unwrap();
    let mut backward = Backward::new(&tape, builder);
    backward.add(builder, cosine, cosine, Gaps::None).unwrap();
    assert_eq!(backward.advance(builder, |value| value == cosine), Ok(Some(cosine)));
    backward.take(builder, cosine).unwrap();
    (backward, [x, sine])
}

#[test]
fn a_rule_must_give_the_sizes_that_the_forward_pass_listed() {
    let outcome = |target: usize, sizes: &[&str]| {
        let builder = &mut Builder::default();
        let (mut backward, values) = interrupted(builder);
        let term = input(builder, "term", sizes);
        backward.add(builder, values[target], term, Gaps::None)?;
        backward.advance(builder, |_| false)?;
        backward.finish(builder).map(drop)
    };
    for target in [0, 1] {
        assert_eq!(outcome(target, &["n", "3"]), Ok(()));
        assert_eq!(outcome(target, &[]), Ok(()));
        for sizes in [&["3", "n"][..], &["n", "4"], &["n+1", "3"], &["m", "3"], &["n"]] {
            let wanted = Obstacle::Sizes { found: sizes.join(", "), wanted: "n, 3".into() };
            let refusal = outcome(target, sizes);
            assert!(matches!(refusal, Err(GradError::At(why, _)) if why == wanted), "{sizes:?}");
        }
    }
}

#[test]
fn a_sweep_that_stops_short_gives_no_gradient() {
    let builder = &mut Builder::default();
    let (mut backward, [_, sine]) = interrupted(builder);
    backward.add(builder, sine, sine, Gaps::None).unwrap();
    let unread = TraceStateError::Unfinished { index: 4, len: 6 };
    assert_eq!(backward.finish(builder), Err(BuildError::Sizes(unread).into()));
}
