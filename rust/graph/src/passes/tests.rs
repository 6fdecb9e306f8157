//! Each pass on small graphs, as text.

use insta::assert_snapshot;

use super::{fold_constants, merge_common_subexpressions, remove_dead_code};
use crate::text::parse_unverified;
use crate::{Graph, autodiff, verify};

/// Parses and verifies, transforms, drops what has died, and verifies again.
fn run_pass(pass: fn(Graph) -> Graph, text: &str) -> Graph {
    let graph = text.parse().unwrap_or_else(|error| panic!("{error}"));
    let graph = remove_dead_code(pass(graph));
    verify(&graph).unwrap();
    graph
}

/// The same for the step that ends differentiation, whose input may read overwritten versions.
fn settled(text: &str) -> Graph {
    let (graph, _) = parse_unverified(text).unwrap_or_else(|error| panic!("{error}"));
    let graph = autodiff::settle(graph).unwrap();
    verify(&graph).unwrap();
    graph
}

#[test]
fn folding_leaves_a_division_that_would_warn() {
    let before = "graph(%x: float64[n]) {
        %half = divide 1.0, 2.0
        %infinite = divide 1.0, 0.0
        %a = multiply %x, %half
        %b = multiply %x, %infinite
        return %a, %b
    }";
    assert_snapshot!(run_pass(fold_constants, before), @r"
    graph(%x: float64[n]) {
      %3: float64[] = divide 1.0, 0.0
      %5: float64[n] = multiply %x, 0.5
      %6: float64[n] = multiply %x, %3
      return %5, %6
    }
    ");
}

#[test]
fn folding_leaves_a_cast_that_would_overflow_or_lose_a_fraction() {
    let before = "graph(%x: float32[n], %k: int64[n]) {
        %tenth: float32[] = cast 0.1
        %huge: float32[] = cast 1e300
        %three: int64[] = cast 3.0
        %fraction: int64[] = cast 3.5
        %a = clip %x, %tenth, %huge
        %b = clip %k, %three, %fraction
        return %a, %b
    }";
    assert_snapshot!(run_pass(fold_constants, before), @r"
    graph(%x: float32[n], %k: int64[n]) {
      %2: float32[] = cast 1e300
      %5: int64[] = cast 3.5
      %7: float32[n] = clip %x, float32(0.1), %2
      %9: int64[n] = clip %k, 3, %5
      return %7, %9
    }
    ");
}

#[test]
fn folding_leaves_a_result_that_is_returned_and_a_float_input() {
    let before = "graph(alpha: float) {
        %returned = add 1.0, 2.0
        %scaled = multiply alpha, 2.0
        %root = sqrt %scaled
        return %returned, %root
    }";
    assert_snapshot!(run_pass(fold_constants, before), @r"
    graph(alpha: float) {
      %2: float64[] = add 1.0, 2.0
      %4: float64[] = multiply alpha, 2.0
      %5: float64[] = sqrt %4
      return %2, %5
    }
    ");
}

#[test]
fn twins_merge_unless_they_are_returned() {
    let before = "graph(%x: float64[n]) {
        %1 = exp %x
        %2 = negative %1
        %3 = exp %x
        %4 = negative %3
        return %2, %4
    }";
    assert_snapshot!(run_pass(merge_common_subexpressions, before), @r"
    graph(%x: float64[n]) {
      %1: float64[n] = exp %x
      %2: float64[n] = negative %1
      %3: float64[n] = negative %1
      return %2, %3
    }
    ");
}

#[test]
fn twins_that_warn_differently_do_not_merge() {
    let before = "graph(%x: float64[n]) {
        %1 = log %x
        errstate(divide=ignore)
        %2 = log %x
        errstate()
        %3 = add %1, %2
        return %3
    }";
    assert_snapshot!(run_pass(merge_common_subexpressions, before), @r"
    graph(%x: float64[n]) {
      %1: float64[n] = log %x
      errstate(divide=ignore)
      %2: float64[n] = log %x
      errstate()
      %3: float64[n] = add %1, %2
      return %3
    }
    ");
}

#[test]
fn a_twin_that_is_written_does_not_merge() {
    let before = "graph(%x: float64[3]) {
        %1 = exp %x
        %2 = exp %x
        %4 = update %2[0] with 7.0
        %5 = add %1, %4
        return %5
    }";
    assert_snapshot!(run_pass(merge_common_subexpressions, before), @r"
    graph(%x: float64[3]) {
      %1: float64[3] = exp %x
      %2: float64[3] = exp %x
      %4: float64[3] = update %2[0] with 7.0
      %5: float64[3] = add %1, %4
      return %5
    }
    ");
}

#[test]
fn gathers_merge_but_host_calls_do_not() {
    let before = "graph(%x: float64[n], %i: int64[n]) {
        %2: float64[n] = gather %x, %i along (0)
        %3: float64[n] = gather %x, %i along (0)
        %4: float64[n] = call numpy.sort(%2)
        %5: float64[n] = call numpy.sort(%3)
        %6 = add %4, %5
        return %6
    }";
    assert_snapshot!(run_pass(merge_common_subexpressions, before), @r"
    graph(%x: float64[n], %i: int64[n]) {
      %2: float64[n] = gather %x, %i along (0)
      %3: float64[n] = call numpy.sort(%2)
      %4: float64[n] = call numpy.sort(%2)
      %5: float64[n] = add %3, %4
      return %5
    }
    ");
}

#[test]
fn a_store_is_not_dead_although_nothing_reads_it() {
    let before = "graph(%x: float64[3]) {
        %1 = exp %x
        %3 = update %x[0] with 7.0
        store %3 in %x
        return
    }";
    assert_snapshot!(run_pass(remove_dead_code, before), @r"
    graph(%x: float64[3]) {
      %2: float64[3] = update %x[0] with 7.0
      store %2 in %x
      return
    }
    ");
}

#[test]
fn what_may_raise_or_is_guarded_is_not_dead() {
    let before = "graph(%a: float64[n, n]) {
        guard %1 is not C-contiguous
        %1: float64[n, n] = %a[i1, i0]
        %2 = exp %a
        %3: float64[n] = call numpy.linalg.eigh(%2)[:2]
        %4: float64[n, n] = result 1 of %3
        %5 = negative %4
        return
    }";
    assert_snapshot!(run_pass(remove_dead_code, before), @r"
    graph(%a: float64[n, n]) {
      guard %1 is not C-contiguous
      %1: float64[n, n] = %a[i1, i0]
      %2: float64[n, n] = exp %a
      %3: float64[n] = call numpy.linalg.eigh(%2)[:2]
      %4: float64[n, n] = result 1 of %3
      return
    }
    ");
}

#[test]
fn settling_copies_only_the_window_that_is_read_after_a_write() {
    let before = "graph(%x: float64[8]) {
        %old = exp %x
        %new = update %old[i0 | 4] with 0.0
        %window: float64[2] = %old[1 + i0]
        %late = negative %window
        return %new, %late
    }";
    assert_snapshot!(settled(before), @r"
    graph(%x: float64[8]) {
      %1: float64[8] = exp %x
      %3: float64[2] = %1[1 + i0]
      %4: float64[2] = cast %3
      %5: float64[8] = update %1[i0 | 4] with 0.0
      %6: float64[2] = %1[1 + i0]
      %7: float64[2] = negative %4
      return %5, %7
    }
    ");
}

#[test]
fn settling_moves_the_reader_of_a_total_past_what_does_not_wait_for_it() {
    let before = "graph(%x: float64[n]) {
        %total = reduce.add %x over (0)
        %root = sqrt %total
        %slope = negative %x
        return %root, %slope
    }";
    assert_snapshot!(settled(before), @r"
    graph(%x: float64[n]) {
      %1: float64[] = reduce.add %x over (0)
      %2: float64[n] = negative %x
      %3: float64[] = sqrt %1
      return %3, %2
    }
    ");
}
