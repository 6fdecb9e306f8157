//! Graphs parse as they print, and bad text gets an error that points at the fault.

use anyshape_graph::{Graph, Op};
use insta::assert_snapshot;

/// Every kind of line, op, operand and argument, exactly as the plain form prints it.
const EVERYTHING: &str = r#"graph(%x: float64[N=n, C=d], %"p['w']": float32[d], %z: complex128[n], i0: int, self.k: int as self_k, beta: float, "inf": float, %z~7: bool[]) {
  guard n >= 2
  guard i0 >= 0
  guard rounded <= 9
  $2 = mul beta, 2.0
  rounded = int $2
  $6 = atan2 float(rounded), "inf"
  guard not $6 < 2.0
  guard beta is -0.0
  guard log(beta) has no answer
  guard %x is not F-contiguous
  guard %10 is reshaped to (d*n) with no copy
  warn "Mean of \"nothing\"" if d <= 0
  %10: float64[d, n] = %x[i1, i0]  # model.py:3 in f
  %11: float64[d*n] = %10.reshape(d*n)
  %12: float64[2] = %x[(i0) + (self_k)*i0, d-1 + -2*i0]
  %13: float64[] = %x[(i0), 0]
  errstate(divide=ignore, over=warn)
  %15: float64[N=n, d]{requires_grad=True} = beta %x, beta
  errstate(all=ignore)
  %17: float32[d] = add %"p['w']", float32(-NaN)  # model.py:4 in <lambda>
  %19: complex128[n] = multiply %z, complex128(1.0-infj)
  %20: float16[3] = constant [0.5, -0.0, 0x7e01]
  errstate()
  %21: int64[n] = iota
  %22: float64[n, d] = empty.K %x, %15
  %23: int8[n] = cast.F %21
  %24: int64[n] = reduce.argmax %x over (1)
  %26: float64[d] = gather %x, (n-1) along (0)
  %27: float64[n, d] = roll %x by 1 along 0, -self_k along 1
  %28: float64[n, n] = matmul %27, %10
  %29: float64[n, d] = update %22[1 + i0, i1 | n-1, d].reshape(d*n-d)[0] with %13
  %30: int64[_data0] = call numpy.nonzero(%x)[:2]
  %31: int64[_data0] = result 1 of %30
  %33: float64[] = call math.pow(item((_data0)), scalar(%13), operand(true), %z.real, item(%13).imag)
  %34: bool[] = call "odd name"((), (1,), [None, ..., True], slice(item(%13), -1, None), a=%z~7)
  %35: bool[] = call f(int(-0x10000000000000000), 1e-7, float(0x7ff0000000000001), complex(0.0+1.0j))
  %36: bool[] = call f("a\n# b", b"\u{0}ÿ", range(0, 9, 2), dtype(int8), uint8(255), int8(-128))
  %37: bool[] = call f(array(bool[2, 1], [true, false]), class(builtins.int), object(0, "Odd"))
  %38: complex128[n] = call operator.setitem(%z, (%21,), 0) writing %z via anyshape.write_masked
  store %38 in %z
  return %29, $6, 7
}"#;

fn parse(text: &str) -> Graph {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}

/// The error for a graph of `%x` with this one line.
fn error(line: &str) -> String {
    let text = format!("graph(%x: float64[n]) {{\n  {line}\n  return\n}}");
    text.parse::<Graph>().unwrap_err().to_string()
}

#[test]
fn the_plain_form_is_a_fixed_point() {
    let printed = parse(EVERYTHING).to_string();
    assert_eq!(printed.lines().collect::<Vec<_>>(), EVERYTHING.lines().collect::<Vec<_>>());
}

#[test]
fn the_complete_form_parses_to_an_equal_graph() {
    let graph = parse(EVERYTHING);
    assert_eq!(parse(&format!("{graph:#}")), graph);
}

#[test]
fn the_complete_form_has_a_line_for_everything() {
    let graph = parse(
        "graph(%x: float64[n], alpha: float) {
            guard n >= 1
            $2 = mul alpha, 2.0
            errstate(over=ignore)
            %2 = add %x, $2  # model.py:7 in f
            return %2
        }",
    );
    assert_snapshot!(format!("{graph:#}"), @r#"
    graph(%x: float64[n], alpha: float) {
      @1 = "model.py":7 in "f" errstate(over=ignore)
      guard n >= 1
      premise n >= 1
      $0 = input alpha
      $1 = constant 2.0
      $2 = mul $0, $1
      %0: float64[n] = input %x
      %1: float64[] = number $2
      %2: float64[n] = add %0, %1 at @1
      return %2
    }
    "#);
}

#[test]
fn only_the_complete_form_has_a_large_constant() {
    let elements = vec!["7"; 33].join(", ");
    let graph = parse(&format!("graph() {{\n%0: int8[33] = constant [{elements}]\nreturn %0\n}}"));
    assert_eq!(parse(&format!("{graph:#}")), graph);
    assert_snapshot!(graph.to_string().parse::<Graph>().unwrap_err(), @r"
    line 2, column 28: expected the elements, which only the complete form from `to_text()` has
        %0: int8[33] = constant [...]
                                 ^
    ");
}

#[test]
fn a_guard_is_kept_as_stated_although_it_follows_from_others() {
    let text = "graph(%x: float64[n, m]) {\n  guard n == 3\n  guard m >= n\n  return\n}";
    assert_eq!(parse(text).to_string(), text);
}

#[test]
fn types_that_follow_from_the_operands_may_be_left_out() {
    let graph = parse(
        "graph(%a: float32[n, k], %b: float32[k, m]) {
            %product = matmul %a, %b
            %best = reduce.argmax %product over (1)
            %is_first = equal 0, %best
            return %is_first
        }",
    );
    assert_snapshot!(graph, @r"
    graph(%a: float32[n, k], %b: float32[k, m]) {
      %2: float32[n, m] = matmul %a, %b
      %3: int64[n] = reduce.argmax %2 over (1)
      %5: bool[n] = equal 0, %3
      return %5
    }
    ");
}

#[test]
fn a_host_call_has_a_short_name_for_messages() {
    let names = [
        ("numpy.linalg.solve", "solve"),
        ("numpy.add.at", "add.at"),
        ("numpy.outer", "outer"),
        ("numpy.linalg.outer", "outer"),
        ("round", "round"),
    ];
    for (name, short) in names {
        let graph = parse(&format!("graph() {{\n%0: bool[] = call {name}()\nreturn\n}}"));
        let Some((_, node)) = graph.nodes.iter().next() else { panic!("there is no node") };
        assert!(matches!(&node.op, Op::Call(call) if call.short_name() == short), "{name}");
    }
}

#[test]
fn an_error_gives_the_line_and_the_column() {
    assert_snapshot!(error("%1 = add %x, %y"), @r"
    line 2, column 16: no input or earlier node has this name
        %1 = add %x, %y
                     ^
    ");
}

#[test]
fn each_fault_has_its_own_words() {
    let faults = [
        ("%1 = frobnicate %x", "column 8: expected an operation"),
        ("%1 = cast %x", "the type of this result must be stated"),
        ("%1: float64[m] = exp %x", "no size or int is called `m`"),
        ("%1: float64[3] = exp %x", "line 2, column 3: sizes differ"),
        ("%1: ?[n] = exp %x", "needs a dtype and a rank"),
        ("%x = exp %x", "this name is already taken"),
        ("%1 = add %x, int8(128)", "a value that int8 can hold"),
        ("%1 = reduce.add %x over (64)", "no array has this many axes"),
        ("%1: float64[2] = constant [1.0]", "the bytes do not match the sizes"),
        ("%1: float64[n] = %x[n-2*i0]", "expected `start + step*i0`"),
        ("%1: float64[n] = call f(item(%x))", "a scalar argument is not of rank 0"),
        ("%1: float64[n] = call f(%x)[:2]", "the results of a call or a region do not follow"),
        ("%1: float64[n] = call f(a=1, a=2)", "this keyword is already given"),
        ("%1: float64[n] = call f(\"open)", "the string does not end"),
        ("%1 = update %x[0] with 1.0", "a written input is never stored"),
        ("%1 = exp %x at @3", "no location has this name"),
        ("%1 = exp %x %x", "expected the end of the line"),
        ("guard n < 0", "line 2, column 9"),
        ("}", "expected a node, a statement, a guard or `return`"),
    ];
    for (line, words) in faults {
        assert!(error(line).contains(words), "{}", error(line));
    }
    assert!("".parse::<Graph>().unwrap_err().to_string().contains("expected `graph(`"));
}

#[test]
fn nesting_is_bounded() {
    let deep = "(".repeat(100_000);
    for line in [format!("%1: bool[] = call f({deep})"), format!("guard {deep}")] {
        assert!(error(&line).contains("nested too deeply"));
    }
}

/// Cuts out or replaces each character in turn. What still parses must survive its own text.
#[test]
fn damaged_text_gives_an_error_or_a_valid_graph() {
    let patches = ["", "9", "99999999999", "-", "é", "\"", ")", ",", " ", "%x", "+", "*i9"];
    let mut parsed = 0;
    for text in [EVERYTHING.into(), format!("{:#}", parse(EVERYTHING))] {
        for (turn, (offset, old)) in text.char_indices().enumerate() {
            assert!(text[..offset].parse::<Graph>().is_err());
            for patch in [patches[turn % patches.len()], patches[turn / 7 % patches.len()]] {
                let damaged = [&text[..offset], patch, &text[offset + old.len_utf8()..]].concat();
                let Ok(graph) = damaged.parse::<Graph>() else { continue };
                assert!(parse(&format!("{graph:#}")) == graph, "{damaged}");
                parsed += 1;
            }
        }
    }
    assert!(parsed > 100);
}
