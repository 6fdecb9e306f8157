//! Graphs with control flow, on a host with no Python. The Python tests compare many more with NumPy.

mod host;

use anyshape_runtime::{Mismatch, RunError};
use host::{Array, Counter, compile};

/// A length at which a piece in a loop runs one operation at a time, and one at which it is fused.
const LENGTHS: [usize; 2] = [5, 5000];

fn ramp(len: usize) -> Vec<f64> {
    (0..len).map(|at| at as f64).collect()
}

#[test]
fn one_program_serves_every_trip_count_and_stride() {
    let executor = compile(
        "graph(%x: float64[n]) {
            %loop = for i < (n) carry(%total: float64[] = 0.0) with(n, %x) {
                %element: float64[] = %x[i]
                %next = add %total, %element
                yield %next
            }
            %sum: float64[] = result 1 of %loop
            return %sum
        }",
    );
    let long = Array::vector(&ramp(100_000));
    for x in [Array::vector(&[]), long.clone(), long.alternate(), Array::vector(&[2.5])] {
        let outputs = Counter::default().run(&executor, &[&x], &[]).unwrap();
        assert_eq!(outputs[0].values(), [x.values().iter().sum::<f64>()]);
    }
    assert!(executor.plan().describe()[0].starts_with("for, as native code"));
}

#[test]
fn a_result_is_the_very_array_that_was_passed() {
    let executor = compile(
        "graph(%x: float64[n], %y: float64[n], turns: int) {
            %loop = for i < (turns) carry(%a: float64[n] = %x, %b: float64[n] = %y) with(n) {
                yield %b, %a
            }
            %first: float64[n] = result 1 of %loop
            %second: float64[n] = result 2 of %loop
            %tail: float64[n//2] = %first[i0]
            return %first, %second, %x, %tail
        }",
    );
    let (x, y) = (Array::vector(&[1.0, 2.0]), Array::vector(&[3.0, 4.0]));
    for (turns, [first, second]) in [(0, [&x, &y]), (3, [&y, &x]), (4, [&x, &y])] {
        let outputs = Counter::default().run(&executor, &[&x, &y], &[turns]).unwrap();
        assert!(outputs[0].is(first) && outputs[1].is(second) && outputs[2].is(&x));
        assert!(!outputs[3].is(first) && outputs[3].values() == first.values()[..1]);
    }
}

#[test]
fn allocations_do_not_grow_with_the_trip_count() {
    let executor = compile(
        "graph(%x: float64[n], turns: int) {
            %loop = for i < (turns) carry(%a: float64[n] = %x) with(n) {
                %next = add %a, 1.0
                yield %next
            }
            %last: float64[n] = result 1 of %loop
            return %last
        }",
    );
    for len in LENGTHS {
        let host = Counter::default();
        let outputs = host.run(&executor, &[&Array::vector(&ramp(len))], &[100]).unwrap();
        assert_eq!(outputs[0].values(), ramp(len + 100)[100..]);
        assert_eq!(host.allocations.get(), 2);
    }
}

#[test]
fn an_array_that_the_host_has_seen_is_never_used_again() {
    let executor = compile(
        "graph(%x: float64[n]) {
            %loop = for i < (4) carry(%a: float64[n] = %x) with(n) {
                %next = add %a, 1.0
                %counts: float64[_data0] = call keep(%next) effect
                %size: float64[] = cast (_data0)
                %later = add %next, %size
                yield %later
            }
            %last: float64[n] = result 1 of %loop
            return
        }",
    );
    let host = Counter::default();
    host.run(&executor, &[&Array::vector(&[0.0])], &[]).unwrap();
    let kept: Vec<_> = host.calls.borrow().iter().flat_map(|call| call[0].values()).collect();
    assert_eq!(kept, [1.0, 3.0, 6.0, 10.0]);
}

#[test]
fn arrays_that_alias_are_written_in_order() {
    let executor = compile(
        "graph(%x: float64[n]) {
            guard n >= 2
            %head: float64[n-1] = %x[i0]
            %tail: float64[n-1] = %x[1 + i0]
            %loop = for i < (1) carry(%a: float64[n-1] = %head, %b: float64[n-1] = %tail) with(n) {
                %moved = update %b with %a
                %sum: float64[] = reduce.add %a over (0)
                %marked = update %a[0] with %sum
                yield %marked, %moved
            }
            %first: float64[n-1] = result 1 of %loop
            %second: float64[n-1] = result 2 of %loop
            store %x in %x
            return
        }",
    );
    for len in LENGTHS {
        let x = Array::vector(&ramp(len));
        Counter::default().run(&executor, &[&x], &[]).unwrap();
        let sum = ramp(len - 2).iter().sum();
        assert_eq!(x.values(), [vec![sum], ramp(len - 1)].concat());
    }
}

#[test]
fn a_warning_that_is_an_error_keeps_just_the_writes_before_it() {
    let executor = compile(
        "graph(%x: float64[n], %y: float64[n]) {
            %loop = for i < (2) with(n, %x, %y) {
                %more = add %x, 1.0
                %new = update %x with %more
                %inverse = divide 1.0, %new
                %other = update %y with %inverse
                yield
            }
            store %x in %x
            store %y in %y
            return
        }",
    );
    for len in LENGTHS {
        let (x, y) = (Array::vector(&vec![-2.0; len]), Array::vector(&vec![7.0; len]));
        let host = Counter { warnings_are_errors: true, ..Counter::default() };
        assert!(matches!(host.run(&executor, &[&x, &y], &[]), Err(RunError::Host("warning"))));
        assert_eq!((x.values(), y.values()), (vec![0.0; len], vec![-1.0; len]));
        assert_eq!(host.warnings.take(), ["divide by zero encountered in divide"]);
    }
}

#[test]
fn an_exit_hands_over_the_variables_and_drops_the_warnings_since_the_last_write() {
    let executor = compile(
        "graph(%x: float64[n], limit: int) {
            %own = add %x, 1.0
            %loop = for i < (n) with(n, limit, %own: float64[n] = %own, %x) {
                %element: float64[] = %x[i]
                %first = divide 1.0, %element
                %written = update %own[i] with %first
                %second = subtract %first, %first
                %exit = snapshot %written, (i)
                check i < limit or exit %exit
                %again = update %written[i] with %second
                yield
            }
            return
        }",
    );
    let host = Counter::default();
    let outcome = host.run(&executor, &[&Array::vector(&[0.0, 2.0, 0.0, 4.0])], &[2]);
    assert!(matches!(outcome, Err(RunError::Exited(_))));
    let [snapshot] = &host.calls.take()[..] else { panic!("one snapshot is made") };
    assert_eq!(snapshot[0].values()[1..], [0.0, f64::INFINITY, 5.0]);
    assert_eq!(snapshot[1].values(), [2.0]);
    let (divide, subtract) =
        ("divide by zero encountered in divide", "invalid value encountered in subtract");
    assert_eq!(host.warnings.take(), [divide, subtract, divide]);
}

#[test]
fn a_scalar_of_numpys_warns_when_it_wraps() {
    let executor = compile(
        "graph(start: int) {
            %loop = for i < (3) carry(%count: int64[] = (start)) {
                %next = scalar_add %count, 1
                yield %next
            }
            %last: int64[] = result 1 of %loop
            return %last
        }",
    );
    let host = Counter::default();
    let outputs = host.run(&executor, &[], &[i64::MAX - 1]).unwrap();
    assert_eq!(outputs[0].values(), [i64::MIN as f64]);
    assert_eq!(host.warnings.take(), ["overflow encountered in scalar_add"]);
}

#[test]
fn a_scalar_can_be_written_within_its_body() {
    let executor = compile(
        "graph(turns: int) {
            %loop = for i < (turns) carry(%total: float64[] = 1.0) {
                %cell: float64[] = cast %total
                %view: float64[2] = %cell[]
                %double = add %cell, %cell
                %new = update %cell with %double
                %sum: float64[] = reduce.add %view over (0)
                yield %sum
            }
            %last: float64[] = result 1 of %loop
            return %last
        }",
    );
    assert_eq!(Counter::default().run(&executor, &[], &[3]).unwrap()[0].values(), [64.0]);
}

#[test]
fn no_claim_of_a_graph_lets_it_reach_outside_an_array() {
    for work in [
        "%y = update %x[i] with 1.0",
        "%y = update %x[n-1-i] with 1.0",
        "%window: float64[2] = %x[i-1 + i0]\n%y = update %x[0 + i0 | 2] with %window",
        "%y = update %x[0 + i*i0 | 2] with 1.0",
    ] {
        let executor = compile(&format!(
            "graph(%x: float64[n], turns: int) {{
                %loop = for i < (turns) with(n, %x) {{
                    given i < n
                    {work}
                    yield
                }}
                store %x in %x
                return
            }}"
        ));
        let outcome = Counter::default().run(&executor, &[&Array::vector(&[0.0; 3])], &[4]);
        assert!(matches!(outcome, Err(RunError::OutOfBounds(_))), "{work}");
    }
}

#[test]
fn an_index_from_data_wraps_or_raises() {
    let executor = compile(
        "graph(%x: float64[n], start: int) {
            %loop = for i < (2) carry(%last: float64[] = 0.0) with(n, start, %x) {
                %element: float64[] = gather %x, (start+i) along (0)
                yield %element
            }
            %last: float64[] = result 1 of %loop
            return %last
        }",
    );
    let run = |start| Counter::default().run(&executor, &[&Array::vector(&ramp(3))], &[start]);
    assert_eq!([-3, -2, 0].map(|start| run(start).unwrap()[0].values()[0]), [1.0, 2.0, 1.0]);
    assert!(matches!(run(2), Err(RunError::BadIndex { index: 3, axis: 0, size: 3, .. })));
    assert!(matches!(run(-4), Err(RunError::BadIndex { index: -4, .. })));
}

#[test]
fn what_can_miss_does_so_before_anything_has_happened() {
    let executor = compile(
        "graph(%x: float64[n], scale: int) {
            guard %x is C-contiguous
            %filled = update %x with 1.0
            store %filled in %x
            %item = item (scale*scale) as square
            return %item
        }",
    );
    let (host, x) = (Counter::default(), Array::vector(&[0.0; 4]));
    assert!(matches!(host.run(&executor, &[&x], &[1 << 32]), Err(RunError::TooBig)));
    let outcome = host.run(&executor, &[&x.alternate()], &[3]);
    assert!(matches!(outcome, Err(RunError::Mismatch(Mismatch::Layout(0)))));
    assert_eq!(x.values(), [0.0; 4]);
    assert_eq!(host.run(&executor, &[&x], &[3]).unwrap()[0].values(), [9.0]);
    assert_eq!(x.values(), [1.0; 4]);
}

#[test]
fn an_endless_loop_lets_others_run_and_can_be_interrupted() {
    for work in ["", "%more = negative %x\n%new = update %x with %more"] {
        let executor = compile(&format!(
            "graph(%x: float64[n]) {{
                %loop = while with(n, %x) {{
                    {work}
                    yield while true
                }}
                store %x in %x
                return %loop
            }}"
        ));
        for len in LENGTHS {
            let host = Counter { is_interrupting: true, ..Counter::default() };
            let outcome = host.run(&executor, &[&Array::vector(&ramp(len))], &[]);
            assert!(matches!(outcome, Err(RunError::Host("interrupted"))));
        }
    }
}
