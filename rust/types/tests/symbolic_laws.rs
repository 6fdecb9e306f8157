//! Random expressions, checked against plain integer arithmetic at every point of a small grid.

use anyshape_types::{Comparison, Condition, Constraints, IntOp, SymError, SymInt, Symbol};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// The values of the sizes `m` and `n` and of the integer `k`.
type Point = [i64; 3];

#[derive(Clone, Debug)]
enum Tree {
    Constant(i64),
    Variable(usize),
    Binary(IntOp, Box<Tree>, Box<Tree>),
}

impl Tree {
    /// The oracle. It shares no arithmetic with the crate, and is `None` on division by zero.
    fn value(&self, point: Point) -> Option<i64> {
        let (op, a, b) = match self {
            Self::Constant(value) => return Some(*value),
            Self::Variable(index) => return Some(point[*index]),
            Self::Binary(op, a, b) => (op, a.value(point)?, b.value(point)?),
        };
        let quotient = || (b != 0).then(|| (a as f64 / b as f64).floor() as i64);
        Some(match op {
            IntOp::Add => a + b,
            IntOp::Sub => a - b,
            IntOp::Mul => a * b,
            IntOp::FloorDiv => quotient()?,
            IntOp::Mod => a - b * quotient()?,
            IntOp::Min => a.min(b),
            IntOp::Max => a.max(b),
        })
    }

    fn build(&self) -> Result<SymInt, SymError> {
        match self {
            Self::Constant(value) => Ok((*value).into()),
            Self::Variable(index) => Ok(symbols()[*index].clone().into()),
            Self::Binary(op, a, b) => SymInt::apply(*op, &a.build()?, &b.build()?),
        }
    }
}

type Claim = (Tree, Comparison, Tree);

fn truth((a, comparison, b): &Claim, point: Point) -> Option<bool> {
    Some(comparison.holds(a.value(point)?, b.value(point)?))
}

fn condition((a, comparison, b): &Claim) -> Result<Condition, SymError> {
    Condition::new(&a.build()?, *comparison, &b.build()?)
}

fn symbols() -> [Symbol; 3] {
    [Symbol::named("m"), Symbol::named("n"), Symbol::integer("k")]
}

fn at(point: Point) -> impl Fn(&Symbol) -> Option<i64> {
    move |symbol| Some(point[["m", "n", "k"].iter().position(|&name| symbol.name() == Some(name))?])
}

fn grid() -> impl Iterator<Item = Point> {
    const SIZES: [i64; 7] = [0, 1, 2, 3, 4, 5, 12];
    let pairs = SIZES.into_iter().flat_map(|m| SIZES.map(|n| (m, n)));
    pairs.flat_map(|(m, n)| [-7, -2, -1, 0, 1, 2, 3, 8].map(|k| [m, n, k]))
}

fn tree(depth: u32, variables: usize) -> impl Strategy<Value = Tree> {
    use IntOp::{Add, FloorDiv, Max, Min, Mod, Mul, Sub};
    let constant = || (-4..7_i64).prop_map(Tree::Constant);
    let leaf = prop_oneof![1 => constant(), 2 => (0..variables).prop_map(Tree::Variable)];
    leaf.prop_recursive(depth, 24, 2, move |inner| {
        let op = select(vec![Add, Add, Sub, Sub, Mul, FloorDiv, Mod, Min, Max]);
        (op, inner.clone(), prop_oneof![2 => inner, 1 => constant()])
            .prop_map(|(op, a, b)| Tree::Binary(op, a.into(), b.into()))
    })
}

fn claim() -> impl Strategy<Value = Claim> {
    (tree(2, 3), select(Comparison::ALL.to_vec()), tree(1, 3))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn the_normal_form_keeps_the_value_within_its_bounds(tree in tree(4, 3)) {
        let expr = match tree.build() {
            Err(SymError::TooComplex) => return Ok(()),
            built => built,
        };
        for (point, value) in grid().filter_map(|point| Some((point, tree.value(point)?))) {
            prop_assert_eq!(expr.as_ref().unwrap().evaluate(&at(point)), Ok(value), "{:?}", expr);
        }
        let Ok(expr) = expr else { return Ok(()) };
        let bounds = expr.bounds();
        let range = bounds.lower().unwrap_or(i64::MIN)..=bounds.upper().unwrap_or(i64::MAX);
        prop_assert!(grid().filter_map(|point| tree.value(point)).all(|v| range.contains(&v)));
    }

    #[test]
    fn printing_then_parsing_is_the_identity(tree in tree(4, 2)) {
        let Ok(expr) = tree.build() else { return Ok(()) };
        prop_assert_eq!(expr.to_string().parse::<SymInt>(), Ok(expr));
    }

    #[test]
    fn substitution_commutes_with_evaluation(outer in tree(3, 3), inner in tree(2, 3)) {
        let (Ok(expr), Ok(value)) = (outer.build(), inner.build()) else { return Ok(()) };
        let replace = |symbol: &Symbol| (!symbol.is_size()).then(|| value.clone());
        let Ok(composed) = expr.substitute(&replace) else { return Ok(()) };
        for point @ [m, n, _] in grid() {
            if let Some(expected) = inner.value(point).and_then(|k| outer.value([m, n, k])) {
                prop_assert_eq!(composed.evaluate(&at(point)), Ok(expected));
            }
        }
    }

    #[test]
    fn a_condition_and_its_negation_keep_their_truth(claim in claim()) {
        let Ok(condition) = condition(&claim) else { return Ok(()) };
        let negated = condition.negated().unwrap();
        for (point, truth) in grid().filter_map(|point| Some((point, truth(&claim, point)?))) {
            prop_assert_eq!(condition.evaluate(&at(point)), Ok(truth));
            prop_assert_eq!(negated.evaluate(&at(point)), Ok(!truth));
        }
    }

    /// Assumes what is true at one point, as a trace does, guarding each divisor first.
    #[test]
    fn constraints_are_exact_and_their_proofs_are_sound(
        witness in select(grid().collect::<Vec<_>>()),
        claims in prop::collection::vec(claim(), 1..6),
        goal in claim(),
        probe in tree(3, 3),
    ) {
        let mut constraints = Constraints::default();
        let mut allowed: Vec<Point> = grid().collect();
        for claim in claims.iter().filter(|claim| truth(claim, witness).is_some()) {
            let mut steps = Vec::new();
            guard_divisors(&claim.0, &mut steps);
            guard_divisors(&claim.2, &mut steps);
            steps.push(claim.clone());
            for step in steps {
                let (seen, stated) = (truth(&step, witness), condition(&step).unwrap());
                let assumed = if seen == Some(true) { stated } else { stated.negated().unwrap() };
                prop_assert_eq!(constraints.assume(assumed), Ok(()));
                allowed.retain(|&point| truth(&step, point) == seen);
            }
        }
        let guards: Vec<_> = constraints.conditions().collect();
        for point in grid() {
            let failed = guards.iter().map(|guard| guard.evaluate(&at(point))).find(|r| *r != Ok(true));
            let expected = (!allowed.contains(&point)).then_some(Ok(false));
            prop_assert_eq!(failed, expected, "{:?} at {:?}", guards, point);
        }
        if let Some(verdict) = condition(&goal).ok().and_then(|goal| constraints.prove(&goal)) {
            prop_assert!(allowed.iter().all(|&point| truth(&goal, point) != Some(!verdict)));
        }
        let Ok(simplified) = probe.build().map(|expr| constraints.simplify(&expr)) else {
            return Ok(());
        };
        for (point, value) in allowed.iter().filter_map(|&p| Some((p, probe.value(p)?))) {
            prop_assert_eq!(simplified.evaluate(&at(point)), Ok(value));
        }
    }

    #[test]
    fn extreme_constants_never_panic_or_wrap(
        ops in prop::collection::vec(select(vec!["+", "-", "*", "//", "%", "min", "max"]), 4),
        leaves in prop::collection::vec(select(EXTREMES.to_vec()), 5),
        comparison in select(Comparison::ALL.to_vec()),
        n in 0..3_i64,
    ) {
        let write = |n: &str| {
            let leaves: Vec<_> = leaves.iter().map(|&leaf| if leaf == "N" { n } else { leaf }).collect();
            let join = |a: &str, op, b: &str| match op {
                "min" | "max" => format!("{op}({a}, {b})"),
                _ => format!("({a}) {op} ({b})"),
            };
            let left = join(&join(leaves[0], ops[0], leaves[1]), ops[1], leaves[2]);
            join(&left, ops[2], &join(leaves[3], ops[3], leaves[4])).parse::<SymInt>()
        };
        let Ok(expr) = write("n") else { return Ok(()) };
        let _ = expr.to_string();
        let exact = write(&n.to_string()).ok().and_then(|value| value.as_const());
        let (Some(exact), Ok(value)) = (exact, expr.evaluate(&|_| Some(n))) else { return Ok(()) };
        prop_assert_eq!(value, exact);
        if let Ok(claim) = Condition::new(&expr, comparison, &SymInt::ZERO) {
            let (mut constraints, holds) = (Constraints::default(), comparison.holds(exact, 0));
            prop_assert_ne!(constraints.prove(&claim), Some(!holds));
            if constraints.assume(claim).is_ok() && holds {
                prop_assert!(constraints.conditions().all(|c| c.evaluate(&|_| Some(n)) != Ok(false)));
            }
        }
    }
}

const EXTREMES: [&str; 10] = [
    "N",
    "N",
    "N",
    "-1",
    "2",
    "4611686018427387904",
    "9223372036854775806",
    "9223372036854775807",
    "-9223372036854775807",
    "-9223372036854775808",
];

fn guard_divisors(tree: &Tree, guards: &mut Vec<Claim>) {
    if let Tree::Binary(op, a, b) = tree {
        guard_divisors(a, guards);
        guard_divisors(b, guards);
        if matches!(op, IntOp::FloorDiv | IntOp::Mod) {
            guards.push(((**b).clone(), Comparison::Ne, Tree::Constant(0)));
        }
    }
}
