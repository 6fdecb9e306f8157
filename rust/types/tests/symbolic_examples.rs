//! What the simplifier and the prover must manage: the sizes that slices and reshapes produce.

use anyshape_types::{Comparison, Condition, Constraints, IntOp, SymError, SymInt, Symbol};

fn expr(text: &str) -> SymInt {
    text.parse().unwrap()
}

fn assuming(conditions: &str) -> Constraints {
    let mut constraints = Constraints::default();
    for condition in conditions.split_terminator(';') {
        constraints.assume(condition.parse().unwrap()).unwrap();
    }
    constraints
}

fn guards(constraints: &Constraints) -> String {
    constraints.conditions().map(|guard| guard.to_string()).collect::<Vec<_>>().join("; ")
}

#[test]
fn expressions_take_their_normal_form() {
    for (text, normal) in [
        ("(n + 1) * (n - 1)", "n*n-1"),
        ("3 - n + 0*m", "3-n"),
        ("max(n, 0)", "n"),
        ("n - min(n, 1)", "max(n-1, 0)"),
        ("max(max(n-1, 0) - 1, 0)", "max(n-2, 0)"),
        ("max(max(n-1, 0) - min(n, 1), 0)", "max(n-2, 0)"),
        ("min(min(n, 5), 3)", "min(n, 3)"),
        ("min(n, m, n + 1)", "min(m, n)"),
        ("max(min(n, 3), 0)", "min(n, 3)"),
        ("min(n, 2) + max(n - 2, 0)", "n"),
        ("min(n // 2, n)", "n//2"),
        ("max(n - n // 2, 0)", "n-n//2"),
        ("n // 1", "n"),
        ("2*n // 2", "n"),
        ("(2*n + 1) % 2", "1"),
        ("(4*n + 2) // 8", "n//2"),
        ("-(-n // 2)", "(n+1)//2"),
        ("((n + 1) // 2 + 1) // 2", "(n+3)//4"),
        ("a*b // b", "a"),
        ("a*b % b", "0"),
        ("a*(b + 1) // (b + 1)", "a"),
        ("a * min(b, 3) // min(b, 3)", "a"),
        ("n % 4 // 4", "0"),
        ("n % (n + 1)", "n"),
    ] {
        assert_eq!(expr(text).to_string(), normal, "{text}");
    }
}

#[test]
fn proofs_answer_true_false_or_unknown() {
    for (assumed, goal, verdict) in [
        ("", "n >= 0", Some(true)),
        ("", "n*m + 1 == 0", Some(false)),
        ("", "2*n == 2*m + 1", Some(false)),
        ("", "n > 0", None),
        ("", "min(n, 3) * m >= 0", Some(true)),
        ("", "(n + 1) // 2 <= n", Some(true)),
        ("n != 1", "n == 1", Some(false)),
        ("n != 0; n != 1", "n >= 2", Some(true)),
        ("n > 0; m > 0", "n*m != 0", Some(true)),
        ("n >= m", "max(n - m, 0) == n - m", Some(true)),
        ("n % 2 == 0", "n // 2 * 2 == n", Some(true)),
        ("n % 2 == 0", "(n + 1) // 2 == n // 2", Some(true)),
        ("a == b; b == c; c > 4", "a > 4", Some(true)),
        ("a*b == 12; b == 4", "a == 3", Some(true)),
        ("max(n-2, 0) == max(m-2, 0)", "max(m-2, 0) == max(n-2, 0)", Some(true)),
        ("max(n-2, 0) == max(m-2, 0)", "m == n", None),
    ] {
        assert_eq!(assuming(assumed).prove(&goal.parse().unwrap()), verdict, "{assumed}: {goal}");
    }
}

#[test]
fn equalities_rewrite_to_a_constant_or_the_first_symbol() {
    assert_eq!(assuming("n == m").simplify(&expr("n + m")), expr("2*m"));
    assert_eq!(assuming("n == m; n == 3").simplify(&expr("n * m")), expr("9"));
    assert_eq!(assuming("n >= 3; n <= 3").simplify(&expr("n")), expr("3"));
    assert_eq!(assuming("n < 1").simplify(&expr("n")), expr("0"));
}

#[test]
fn an_integer_equal_to_a_size_is_not_negative() {
    let k = SymInt::from(Symbol::integer("k"));
    let nonnegative = Condition::new(&k, Comparison::Ge, &SymInt::ZERO).unwrap();
    let mut constraints = Constraints::default();
    assert_eq!(constraints.prove(&nonnegative), None);
    constraints.assume(Condition::new(&k, Comparison::Eq, &expr("n")).unwrap()).unwrap();
    assert_eq!(constraints.prove(&nonnegative), Some(true));
}

#[test]
fn guards_are_few_and_in_order() {
    let counting: String = (0..10_000).map(|i| format!("n > {i};")).collect();
    assert_eq!(guards(&assuming(&counting)), "n >= 10000");
    let windows: String =
        (0..100).map(|i| format!("min({i} + 3, n) - min({i}, n) == 3;")).collect();
    assert_eq!(guards(&assuming(&windows)), "n >= 102");
    assert_eq!(guards(&assuming("b != 0; a // b > 2; b > 5")), "b >= 6; a//b >= 3");
    assert_eq!(guards(&assuming("n == m; n != 1; m != 1")), "m == n; m != 1");
}

#[test]
fn a_contradiction_is_refused() {
    let mut constraints = assuming("n > 3");
    assert_eq!(constraints.assume("n == 2".parse().unwrap()), Err(SymError::Contradiction));
    assert_eq!(guards(&constraints), "n >= 4");
}

#[test]
fn arithmetic_fails_rather_than_wraps() {
    assert_eq!(IntOp::FloorDiv.eval(i64::MIN, -1), Err(SymError::Overflow));
    assert_eq!(IntOp::Mod.eval(i64::MIN, -1), Ok(0));
    assert_eq!(expr("2*n").checked_mul(&i64::MAX.into()), Err(SymError::Overflow));
    assert_eq!(expr("n").floor_mod(&SymInt::ZERO), Err(SymError::DivisionByZero));
    assert_eq!(expr("n + 1").evaluate(&|_| Some(i64::MAX)), Err(SymError::Overflow));
    assert_eq!(expr("n").evaluate(&|_| None), Err(SymError::Unbound(Symbol::named("n"))));
}

#[test]
fn growth_without_end_is_refused() {
    for op in [IntOp::Mul, IntOp::FloorDiv, IntOp::Max] {
        let grown = (0..100).try_fold(expr("n + m"), |value, i| {
            SymInt::apply(op, &value, &expr(&format!("a{i} + b{i}")))
        });
        assert_eq!(grown, Err(SymError::TooComplex), "{op:?}");
    }
}
