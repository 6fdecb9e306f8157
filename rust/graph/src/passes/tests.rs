//! Each pass on small graphs, as text.

use insta::assert_snapshot;

use super::{fold_constants, merge_common_subexpressions, optimize, remove_dead_code};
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

#[test]
fn a_loop_stops_carrying_what_only_feeds_itself() {
    let before = "graph(%x: float64[n], %y: float64[n]) {
        %loop = for i < (n) carry(%a: float64[] = 0.0, %b: float64[] = 0.0, %c: float64[] = 1.0) with(n, %y, %x) {
            %p: float64[] = %x[i]
            %q: float64[] = %y[i]
            %idle = add %a, %q
            %sum = add %b, %c
            %product = multiply %c, %p
            yield %idle, %sum, %product
        }
        %a: float64[] = result 1 of %loop
        %b: float64[] = result 2 of %loop
        %c: float64[] = result 3 of %loop
        return %b
    }";
    assert_snapshot!(run_pass(optimize, before), @r"
    graph(%x: float64[n], %y: float64[n]) {
      %4: bool[] = for i < (n) carry(%b: float64[] = 0.0, %c: float64[] = 1.0) with(n, %x) {
        %1: float64[] = %x[i]
        %4: float64[] = add %b, %c
        %5: float64[] = multiply %c, %1
        yield %4, %5
      }
      %5: float64[] = result 1 of %4
      %6: float64[] = result 2 of %4
      return %5
    }
    ");
}

#[test]
fn a_branch_keeps_the_result_that_is_used_and_the_one_that_defines_a_size() {
    let before = "graph(%x: float64[n], %test: bool[]) {
        %unused: float64[n] = if %test with(n, %x) {
            %e = exp %x
            %half: float64[n//2] = %x[i0]
            yield %e, %half, 1.0
        } else with(n, %x) {
            yield %x, %x, 2.0
        }
        %part: float64[_data0] = result 1 of %unused
        %scale: float64[] = result 2 of %unused
        return %scale, (_data0)
    }";
    assert_snapshot!(run_pass(optimize, before), @r"
    graph(%x: float64[n], %test: bool[]) {
      %3: float64[_data0] = if %test with(n, %x) {
        %1: float64[n//2] = %x[i0]
        yield %1, 1.0
      } else with(n, %x) {
        yield %x, 2.0
      }
      %4: float64[] = result 1 of %3
      return %4, (_data0)
    }
    ");
}

#[test]
fn regions_with_no_effect_go_but_a_while_may_never_end() {
    let before = "graph(%test: bool[], n: int) {
        %0: float64[] = if %test {
            yield 1.0
        } else {
            yield 2.0
        }
        %for = for i < (n) {
            %own: float64[3] = empty.C
            %written = update %own with 0.0
            yield
        }
        %while = while with(%test) {
            yield while %test
        }
        return
    }";
    assert_snapshot!(run_pass(optimize, before), @r"
    graph(%test: bool[], n: int) {
      %1: bool[] = while with(%test) {
        yield while %test
      }
      return
    }
    ");
}

#[test]
fn a_write_to_memory_from_outside_the_body_is_an_effect() {
    let before = "graph(%x: float64[3], %test: bool[]) {
        %local = exp %x
        %new: float64[3] = if %test with(%v: float64[3] = %local) {
            %written = update %v[0] with 1.0
            yield %written
        } else with(%v: float64[3] = %local) {
            yield %v
        }
        return
    }";
    assert_snapshot!(run_pass(optimize, before), @r"
    graph(%x: float64[3], %test: bool[]) {
      %1: float64[3] = exp %x
      %3: bool[] = if %test with(%v: float64[3] = %1) {
        %2: float64[3] = update %v[0] with 1.0
        yield true
      } else {
        yield true
      }
      return
    }
    ");
}

#[test]
fn a_write_stays_if_its_memory_may_be_seen_under_another_name() {
    let before = "graph(%x: float64[3], %test: bool[]) {
        %seen = exp %x
        %twin = exp %x
        %either: float64[3] = if %test with(%v: float64[3] = %seen) {
            yield %v
        } else with(%x) {
            yield %x
        }
        %a = update %seen[0] with 1.0
        %b = update %twin[0] with 2.0
        return %either
    }";
    assert_snapshot!(run_pass(optimize, before), @r"
    graph(%x: float64[3], %test: bool[]) {
      %1: float64[3] = exp %x
      %3: float64[3] = if %test with(%v: float64[3] = %1) {
        yield %v
      } else with(%x) {
        yield %x
      }
      %5: float64[3] = update %1[0] with 1.0
      return %3
    }
    ");
}

#[test]
fn an_item_stays_for_its_symbol_and_a_check_for_its_exit() {
    let before = "graph(%x: float64[n], %at: int64[], %other: int64[]) {
        %item = item %at as k
        %idle = item %other as m
        %early = negative (k*n)
        %unused = snapshot %other
        %exit = snapshot %x
        check k < n or exit %exit
        return (k*n)
    }";
    assert_snapshot!(run_pass(optimize, before), @r"
    graph(%x: float64[n], %at: int64[], %other: int64[]) {
      %1: int64[] = item %at as k
      %3 = snapshot %x
      check n >= k+1 or exit %3
      return (n*k)
    }
    ");
}

#[test]
fn a_graph_with_control_flow_never_becomes_flat() {
    let before = "graph(%x: float64[3]) {
        %root = math.sqrt 2.0
        %new = update %x[0] with 1.0
        %late = exp %x
        return %late
    }";
    assert_snapshot!(run_pass(optimize, before), @r"
    graph(%x: float64[3]) {
      %1: float64[] = math.sqrt 2.0
      %4: float64[3] = update %x[0] with 1.0
      %5: float64[3] = exp %x
      return %5
    }
    ");
}
