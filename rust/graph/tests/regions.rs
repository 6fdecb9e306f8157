//! Loops, branches and side exits: what the builder makes of them, and what the verifier refuses.

use std::sync::Arc;

use anyshape_graph::call::{Argument, Form, Operand};
use anyshape_graph::{
    Builder, Carried, Dims, Graph, HostCall, NodeId, Number, Order, Returns, Subscript, Ufunc,
    verify,
};
use anyshape_types::DType::{Bool, Float64, Int64};
use anyshape_types::{Comparison, SymInt};
use insta::assert_snapshot;

/// A graph that can exit, in the making, with its input `x: float64[n]`.
struct Sketch {
    builder: Builder,
    x: NodeId,
    n: SymInt,
}

impl Sketch {
    fn new() -> Self {
        let (mut builder, n): (_, SymInt) = (Builder::default(), "n".parse().unwrap());
        let x = builder.declared_input("x", Float64, [n.clone()].into_iter().collect()).unwrap();
        builder.allow_exits();
        Self { builder, x, n }
    }

    fn float(&mut self, value: f64) -> NodeId {
        self.builder.constant(Float64, &[], &value.to_ne_bytes()).unwrap()
    }

    fn always(&mut self) -> NodeId {
        self.builder.constant(Bool, &[], &[1]).unwrap()
    }

    fn add(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.builder.map(Ufunc::from_name("add").unwrap(), &[a, b], Float64).unwrap()
    }

    fn at(&mut self, array: NodeId, index: SymInt) -> NodeId {
        self.builder.index(array, &[Subscript::At(index)]).unwrap()
    }

    /// Opens the body of a loop over `x`, and returns it with its index.
    fn open_loop(&mut self) -> (usize, SymInt) {
        let (body, index) = (self.builder.open_body(false), self.builder.loop_index("i"));
        self.builder.given(&index, Comparison::Ge, &SymInt::ZERO).unwrap();
        self.builder.given(&index, Comparison::Lt, &self.n).unwrap();
        (body, index)
    }

    fn close_loop(&mut self, body: usize, carried: &[Carried]) -> Vec<NodeId> {
        let go_on = self.always();
        self.builder.leave_body();
        let count = self.builder.number(Number::Int(self.n.clone())).unwrap();
        self.builder.add_loop(body, Some(count), carried, go_on).unwrap()
    }

    /// A host call of `value`, whose one result has these sizes.
    fn call(&mut self, value: NodeId, dims: Dims) -> NodeId {
        let operand = Operand { position: 0, form: Form::Array, part: None };
        let call = HostCall {
            function: "f".into(),
            substitute: None,
            arguments: vec![Argument::Operand(operand)],
            keywords: Vec::new(),
            returns: Returns::Value,
            is_effect: false,
        };
        self.builder.call(Arc::new(call), &[value], vec![(Float64, dims)]).unwrap()[0]
    }

    /// The finished graph, which must verify and survive both forms of its text.
    fn returning(mut self, outputs: &[NodeId]) -> Graph {
        outputs.iter().for_each(|&output| _ = self.builder.output(output));
        let graph = self.builder.finish().unwrap();
        assert_eq!(verify(&graph), Ok(()), "{graph}");
        assert_eq!(parse(&format!("{graph:#}")), graph);
        assert_eq!(parse(&graph.to_string()).to_string(), graph.to_string());
        graph
    }
}

fn parse(text: &str) -> Graph {
    text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn scalar(initial: NodeId, inside: NodeId, next: NodeId) -> Carried {
    Carried { initial, inside, next, dims: Dims::new() }
}

#[test]
fn an_inner_body_captures_through_the_outer_one() {
    let mut g = Sketch::new();
    let zero = g.float(0.0);
    let (outer, i) = g.open_loop();
    let total = g.builder.parameter(Float64, Dims::new()).unwrap();
    g.builder.start_body();
    let (inner, j) = g.open_loop();
    let partial = g.builder.parameter(Float64, Dims::new()).unwrap();
    g.builder.start_body();
    let (a, b) = (g.at(g.x, i), g.at(g.x, j));
    let pair = g.add(a, b);
    let next = g.add(partial, pair);
    let next = g.close_loop(inner, &[scalar(total, partial, next)])[1];
    let sum = g.close_loop(outer, &[scalar(zero, total, next)])[1];
    assert_snapshot!(g.returning(&[sum]), @r"
    graph(%x: float64[n]) {
      %4: bool[] = for i < (n) carry(%v1: float64[] = 0.0) with(n, %x) {
        given i >= 0
        given n >= i+1
        %5: bool[] = for i_v2 < (n) carry(%v1) with(n, i, %x) {
          given i_v2 >= 0
          given n >= i_v2+1
          %2: float64[] = %x[i]
          %3: float64[] = %x[i_v2]
          %4: float64[] = add %2, %3
          %5: float64[] = add %v1, %4
          yield %5
        }
        %6: float64[] = result 1 of %5
        yield %6
      }
      %5: float64[] = result 1 of %4
      return %5
    }
    ");
}

#[test]
fn a_view_is_made_again_from_the_base_that_a_loop_carries() {
    let mut g = Sketch::new();
    let base = g.builder.empty(Float64, &[3.into()], Order::C, &[]).unwrap();
    let first = g.at(base, 0.into());
    let (body, _) = g.open_loop();
    g.builder.start_body();
    let one = g.float(1.0);
    let more = g.add(first, one);
    let next = g.builder.update(base, first, more).unwrap();
    let carried = || Carried { initial: base, inside: base, next, dims: g.builder.dims(base) };
    // Two variables may hold the one array.
    let carried = [carried(), carried()];
    let results = g.close_loop(body, &carried);
    assert_snapshot!(g.returning(&results[1..]), @r"
    graph(%x: float64[n]) {
      %1: float64[3] = empty.C
      %2: float64[] = %1[0]
      %5: bool[] = for i < (n) carry(%v1: float64[3] = %1, %v2: float64[3] = %1) with(n) {
        given i >= 0
        given n >= i+1
        %3: float64[] = %v2[0]
        %4: float64[] = add %3, 1.0
        %5: float64[3] = update %v2[0] with %4
        yield %5, %5
      }
      %6: float64[3] = result 1 of %5
      %7: float64[3] = result 2 of %5
      return %6, %7
    }
    ");
}

#[test]
fn a_body_defines_its_own_sizes_and_captures_one_made_while_it_was_left() {
    let mut g = Sketch::new();
    let test = g.builder.declared_input("test", Bool, Dims::new()).unwrap();
    let size = |g: &mut Sketch| Dims::from_iter([g.builder.sizes().data_dependent()]);
    let then = g.builder.open_body(true);
    let own = size(&mut g);
    let given = g.call(g.x, own);
    g.builder.leave_body();
    let otherwise = g.builder.open_body(true);
    g.builder.leave_body();
    let late = size(&mut g);
    let outside = g.call(g.x, late.clone());
    g.builder.enter_body(otherwise);
    let other = g.call(outside, late);
    g.builder.leave_body();
    let (arms, merged) = ([(then, vec![given]), (otherwise, vec![other])], size(&mut g));
    let results = g.builder.add_branch(test, arms, vec![merged]).unwrap();
    assert_snapshot!(g.returning(&results), @r"
    graph(%x: float64[n], %test: bool[]) {
      %2: float64[_data1] = call f(%x)
      %5: float64[_data2] = if %test with(n, %x) {
        %1: float64[_data0] = call f(%x)
        yield %1
      } else with(_data1, %v1: float64[_data1] = %2) {
        %1: float64[_data1] = call f(%v1)
        yield %1
      }
      return %5
    }
    ");
}

#[test]
fn a_check_on_the_index_goes_first_and_one_on_data_stays_in_place() {
    let mut g = Sketch::new();
    let jump = g.builder.declared_input("jump", Int64, Dims::new()).unwrap();
    let (body, i) = g.open_loop();
    g.builder.start_body();
    let start = g.builder.nodes().len();
    let k = g.builder.item(jump, "k").unwrap();
    assert!(g.builder.sizes().expect(&k, Comparison::Gt, &i).unwrap());
    assert!(g.builder.sizes().expect(&i, Comparison::Lt, &9.into()).unwrap());
    for is_at_start in [true, false] {
        assert!(g.builder.needs_snapshot(is_at_start));
        let snapshot = g.call(g.x, Dims::new());
        g.builder.attach_snapshot(snapshot, start, is_at_start).unwrap();
        assert!(!g.builder.needs_snapshot(is_at_start));
    }
    g.close_loop(body, &[]);
    assert_snapshot!(g.returning(&[]), @r"
    graph(%x: float64[n], %jump: int64[]) {
      %4: bool[] = for i < (n) with(n, %x, %jump) {
        given i >= 0
        given n >= i+1
        %1 = snapshot %x
        check i <= 8 or exit %1
        %4: int64[] = item %jump as k
        %5 = snapshot %x
        check i <= k-1 or exit %5
        yield
      }
      return
    }
    ");
}

#[test]
fn a_check_cannot_follow_a_write_that_python_would_make_again() {
    let mut g = Sketch::new();
    let (start, zero, test) = (g.builder.nodes().len(), g.float(0.0), g.always());
    g.builder.update(g.x, g.x, zero).unwrap();
    g.builder.guard(test);
    let snapshot = g.call(zero, Dims::new());
    let refusal = g.builder.attach_snapshot(snapshot, start, false).unwrap_err();
    assert!(refusal.to_string().contains("follows a write"), "{refusal}");
}

#[test]
fn a_check_needs_a_snapshot() {
    let mut g = Sketch::new();
    let test = g.always();
    g.builder.guard(test);
    assert!(g.builder.finish().unwrap_err().to_string().contains("has no statement"));
}

#[test]
fn a_body_that_no_region_takes_is_dropped_and_its_values_cannot_leak() {
    let abandoned = || {
        let mut g = Sketch::new();
        g.builder.open_body(true);
        let inside = g.add(g.x, g.x);
        g.builder.leave_body();
        (g, inside)
    };
    let (g, _) = abandoned();
    assert_eq!(g.returning(&[]).nodes.len(), 1);
    let (mut g, inside) = abandoned();
    g.builder.output(inside);
    assert!(g.builder.finish().unwrap_err().to_string().contains("used outside the loop"));
}

/// Every kind of line that only control flow has, exactly as the plain form prints it.
const EVERYTHING: &str = r"graph(%x: float64[n], %at: int64[], steps: int) {
  %2: int64[] = item %at as k  # model.py:2 in f
  %3 = snapshot %x, %2
  check fits(k*steps) or exit %3
  errstate(over=ignore)
  %8: bool[] = for i < (k*steps) carry(%part: float64[_data0] = %x, %z: float64[] = 0.0) with(n, m = %2, %x) {  # model.py:3 in f
    given i >= 0
    %4 = snapshot %part, (i)
    check i <= m or exit %4
    %6: bool[] = isfinite %z  # model.py:4 in f
    %9: float64[_data1] = if %6 with(n, i, %x) {
      %1: float64[i] = %x[i0]
      yield %1, 1.0
    } else with(_data0, %part, %z) {
      %2: float64[] = math.sqrt %z
      %3: bool[] = while with(%v: float64[] = %2) {
        %1: bool[] = isnan %v
        %2 = snapshot
        check %1 or exit %2
        yield while %1
      }
      yield %part, %2
    }
    %10: float64[] = result 1 of %9
    yield %9, %10 while %6
  }
  %9: float64[_data2] = result 1 of %8
  %10: float64[] = result 2 of %8
  %11: complex128[] = complex %10, %10
  return %9, %11
}";

#[test]
fn both_forms_parse_back() {
    let graph = parse(EVERYTHING);
    assert!(graph.to_string() == EVERYTHING, "{graph}");
    assert_eq!(parse(&format!("{graph:#}")), graph);
}

#[test]
fn each_fault_has_its_own_words_and_its_line() {
    let faults = [
        ("for i < (k*steps)", "for i < %x", 6, "the count is not an int64"),
        ("while with(%v: float64[] = %2)", "for _data0 < 3 with(%v: float64[] = %2)", 16, "twice"),
        ("m = %2", "steps = %2", 9, "no size or int is called `m`"),
        ("m = %2", "m = %2, steps = (n)", 6, "a symbol is defined twice"),
        ("m = %2", "m = 2.0", 6, "an int is not an int64"),
        ("float64[] = 0.0", "float64[] = 0", 6, "dtypes differ"),
        ("float64[_data0] = %x", "float64[_data0] = 0.0", 6, "ranks differ"),
        ("float64[_data2] = result", "float64[3] = result", 6, "sizes differ"),
        ("%10: float64[] = result 2", "%10: float64[] = exp %9 #", 6, "do not follow it"),
        ("%8: bool[] = for", "%8: int8[] = for", 6, "the test is not a bool"),
        ("%8: bool[] = for", "%3: bool[] = for", 6, "this name is already taken"),
        ("yield %9, %10", "yield %9", 25, "one value for each that is carried"),
        ("yield %1, 1.0", "yield %1, 1", 11, "dtypes differ"),
        ("yield %part, %2", "yield %part", 11, "too few or too many outputs"),
        ("yield %1, 1.0", "return %1, 1.0", 13, "expected a node, a check, `given` or `yield`"),
        ("if %6", "if %z", 11, "the test is not a bool"),
        ("with(n, i, %x)", "with(n, %x)", 12, "no size or int is called `i`"),
        ("with(n, i, %x)", "with(n, i, %x, %w: float64[m] = %x)", 11, "does not capture"),
        ("math.sqrt %z", "math.sqrt %x", 15, "no input or earlier node has this name"),
        ("math.sqrt %z", "math.sqrt %part", 15, "not a scalar"),
        ("math.sqrt %z", "math.sqrt float(_data0)", 11, "a body has a prologue"),
        ("isnan %v", "isnan %v\nstore %v in %v", 18, "a store is in a body"),
        ("or exit %2", "or exit %1", 19, "the first operand of a guard is not a snapshot"),
        ("yield while %1", "yield while %2", 18, "a snapshot or a guard is used as a value"),
        ("} else with", "} with", 14, "expected `else`"),
    ];
    let missed = faults.into_iter().filter_map(|(right, wrong, line, words)| {
        match EVERYTHING.replacen(right, wrong, 1).parse::<Graph>() {
            Err(error) if error.line == line && error.problem.contains(words) => None,
            Err(error) => Some(format!("`{wrong}` gives {error}")),
            Ok(_) => Some(format!("`{wrong}` is accepted")),
        }
    });
    let missed: Vec<_> = missed.collect();
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[test]
fn a_check_explains_a_difference_of_sizes() {
    let text = "graph(%x: float64[n], %y: float64[m]) {
        %exit = snapshot
        check n == m or exit %exit
        %sum = add %x, %y
        return %sum
    }";
    parse(text);
    let unchecked = text.replace("n == m", "true").parse::<Graph>();
    assert_eq!(unchecked.unwrap_err().problem, "sizes differ");
}

#[test]
fn an_input_with_a_size_of_its_own_states_its_type() {
    let carried = "carry(%x: float64[_data0] = %x)";
    let text = format!(
        "graph(%x: float64[n]) {{
            %loop = while {carried} {{
                yield %x
            }}
            %last: float64[_data1] = result 1 of %loop
            return
        }}"
    );
    assert!(parse(&text).to_string().contains(carried));
}

#[test]
fn nesting_is_bounded() {
    let text = format!("graph() {{\n{}", "%0 = while {\n".repeat(100_000));
    assert!(text.parse::<Graph>().unwrap_err().problem.contains("nested too deeply"));
}

/// Cuts out or replaces each character in turn. What still parses must survive its own text and
/// the passes.
#[test]
fn damaged_text_gives_an_error_or_a_valid_graph() {
    let patches = ["", "9", "n", "é", ")", ",", " ", "%x", "\n", "}", "1"];
    let mut parsed = 0;
    for text in [EVERYTHING.into(), format!("{:#}", parse(EVERYTHING))] {
        for (turn, (offset, old)) in text.char_indices().enumerate() {
            assert!(text[..offset].parse::<Graph>().is_err());
            for patch in [patches[turn % patches.len()], patches[turn / 7 % patches.len()]] {
                let damaged = [&text[..offset], patch, &text[offset + old.len_utf8()..]].concat();
                let Ok(graph) = damaged.parse::<Graph>() else { continue };
                assert!(parse(&format!("{graph:#}")) == graph, "{damaged}");
                assert_eq!(verify(&anyshape_graph::passes::optimize(graph)), Ok(()), "{damaged}");
                parsed += 1;
            }
        }
    }
    assert!(parsed > 100);
}
