//! Random programs give one answer as trees, in the interpreter and as machine code.
//!
//! The tree is evaluated with no optimisation at all, so it is the oracle for every proof that the
//! builder makes. A wrong proof about an index would reach outside `memory`, or miss an exit.

use anyshape_native::{
    Builder, Cell, Engine, Exit, Failed, Guess, Int, Kind, Options, Reg, Runtime, Stop,
};
use proptest::prelude::*;

const VARIABLES: usize = 4;
const SIZE: i64 = 7;
const EDGES: [i64; 8] =
    [i64::MIN, i64::MIN + 1, -1 << 32, 1 << 31, 1 << 32, 1 << 62, i64::MAX - 1, i64::MAX];
const OPS: [Int; 28] = {
    use Int::*;
    [
        Add,
        Add,
        Add,
        Sub,
        Sub,
        Mul,
        FloorDiv,
        Mod,
        Mod,
        DivU,
        RemU,
        Min,
        Max,
        And,
        Or,
        Xor,
        Shl,
        Shr,
        ShrU,
        Eq,
        Ne,
        Lt,
        Le,
        LtU,
        LeU,
        AddOverflows,
        SubOverflows,
        MulOverflows,
    ]
};

#[derive(Clone, Debug)]
enum Expr {
    Constant(i64),
    Variable(usize),
    Binary(Int, Box<[Expr; 2]>),
    Element(Box<Expr>),
}

#[derive(Clone, Debug)]
enum Statement {
    Assign(usize, Expr),
    Store(Expr, Expr),
    Check(Expr),
    If(Expr, [Vec<Statement>; 2]),
    /// The count, the variable that holds the index, the body, and whether to go on.
    For(Expr, usize, Vec<Statement>, Expr),
}

fn numbers() -> impl Strategy<Value = i64> {
    prop_oneof![8 => -3..=SIZE, 1 => prop::sample::select(&EDGES[..])]
}

fn expressions() -> impl Strategy<Value = Expr> {
    let leaves =
        prop_oneof![numbers().prop_map(Expr::Constant), (0..VARIABLES).prop_map(Expr::Variable)];
    leaves.prop_recursive(3, 8, 2, |inner| {
        let binary = (prop::sample::select(&OPS[..]), [inner.clone(), inner.clone()]);
        prop_oneof![
            6 => binary.prop_map(|(op, operands)| Expr::Binary(op, operands.into())),
            1 => inner.prop_map(|index| Expr::Element(index.into())),
        ]
    })
}

fn blocks() -> impl Strategy<Value = Vec<Statement>> {
    let simple = prop_oneof![
        6 => (0..VARIABLES, expressions()).prop_map(|(to, value)| Statement::Assign(to, value)),
        3 => (expressions(), expressions()).prop_map(|(at, value)| Statement::Store(at, value)),
        1 => expressions().prop_map(Statement::Check),
    ];
    let statements = simple.prop_recursive(3, 16, 3, |inner| {
        let block = prop::collection::vec(inner, 0..4);
        let go_on = prop_oneof![Just(Expr::Constant(1)), expressions()];
        prop_oneof![
            (expressions(), [block.clone(), block.clone()])
                .prop_map(|(x, arms)| Statement::If(x, arms)),
            (expressions(), 0..VARIABLES, block, go_on)
                .prop_map(|(count, index, body, go_on)| Statement::For(count, index, body, go_on)),
        ]
    });
    prop::collection::vec(statements, 1..5)
}

/// What each op means, in integers that cannot overflow.
fn meaning(op: Int, a: i64, b: i64) -> i64 {
    let (x, y, u, v) = (i128::from(a), i128::from(b), a as u64, b as u64);
    let divisor = if y == 0 { 1 } else { y };
    let floor = (x * divisor.signum()).div_euclid(divisor.abs());
    let overflows = |exact: i128| i64::try_from(exact).is_err().into();
    (match op {
        Int::Add => x + y,
        Int::Sub => x - y,
        Int::Mul => x * y,
        Int::FloorDiv => floor,
        Int::Mod => x - floor * divisor,
        Int::DivU => (u / v.max(1)).into(),
        Int::RemU => (u % v.max(1)).into(),
        Int::Min => x.min(y),
        Int::Max => x.max(y),
        Int::And => x & y,
        Int::Or => x | y,
        Int::Xor => x ^ y,
        Int::Shl => x << (y & 63),
        Int::Shr => x >> (y & 63),
        Int::ShrU => (u >> (y & 63)).into(),
        Int::Eq => (x == y).into(),
        Int::Ne => (x != y).into(),
        Int::Lt => (x < y).into(),
        Int::Le => (x <= y).into(),
        Int::LtU => (u < v).into(),
        Int::LeU => (u <= v).into(),
        Int::AddOverflows => overflows(x + y),
        Int::SubOverflows => overflows(x - y),
        Int::MulOverflows => overflows(x * y),
    }) as i64
}

/// The variables as they are at the end or at an exit, and the memory.
#[derive(Clone, Debug, PartialEq)]
struct State {
    variables: [i64; VARIABLES],
    memory: [i64; SIZE as usize],
}

impl State {
    fn position(&self, index: &Expr) -> Option<usize> {
        let index = self.value(index)?;
        (-SIZE..SIZE).contains(&index).then(|| index.rem_euclid(SIZE) as usize)
    }

    fn value(&self, expr: &Expr) -> Option<i64> {
        Some(match expr {
            Expr::Constant(value) => *value,
            Expr::Variable(variable) => self.variables[*variable],
            Expr::Binary(op, operands) => {
                meaning(*op, self.value(&operands[0])?, self.value(&operands[1])?)
            }
            Expr::Element(index) => self.memory[self.position(index)?],
        })
    }

    fn run(&mut self, block: &[Statement]) -> Option<()> {
        for statement in block {
            match statement {
                Statement::Assign(to, value) => self.variables[*to] = self.value(value)?,
                Statement::Store(at, value) => {
                    self.memory[self.position(at)?] = self.value(value)?
                }
                Statement::Check(test) => (self.value(test)? != 0).then_some(())?,
                Statement::If(test, arms) => {
                    self.run(&arms[usize::from(self.value(test)? == 0)])?
                }
                Statement::For(count, index, body, go_on) => {
                    for turn in 0..self.value(count)?.min(SIZE) {
                        self.variables[*index] = turn;
                        self.run(body)?;
                        if self.value(go_on)? == 0 {
                            break;
                        }
                    }
                }
            }
        }
        Some(())
    }
}

const ENTER: u32 = 0;
const LEAVE: u32 = 1;

impl Runtime for State {
    fn step(&mut self, step: u32, words: &mut [u64]) -> Result<(), Failed> {
        if step == LEAVE {
            self.variables = std::array::from_fn(|at| words[at] as i64);
        } else {
            let given = [self.memory.as_mut_ptr().expose_provenance() as i64, SIZE, 8];
            let given = self.variables.into_iter().chain(given);
            words.iter_mut().zip(given).for_each(|(word, value)| *word = value as u64);
        }
        Ok(())
    }

    fn poll(&mut self) -> Result<(), Failed> {
        Ok(())
    }
}

struct Lowering {
    b: Builder,
    variables: Vec<Reg>,
    /// The address, the size and the stride of the memory.
    memory: [Reg; 3],
}

impl Lowering {
    fn exit(&mut self) -> Exit {
        self.b.open_exit();
        self.b.step(LEAVE, self.variables.clone(), &[]);
        Exit { block: Some(self.b.close_exit()), tag: 0 }
    }

    fn address(&mut self, index: &Expr) -> Reg {
        let ([data, size, stride], index, exit) = (self.memory, self.value(index), self.exit());
        let position = self.b.index(index, size, exit);
        let offset = self.b.address(Int::Mul, position, stride);
        self.b.address(Int::Add, data, offset)
    }

    fn value(&mut self, expr: &Expr) -> Reg {
        match expr {
            Expr::Constant(value) => self.b.integer(*value),
            Expr::Variable(variable) => self.variables[*variable],
            Expr::Binary(op, operands) => {
                let (a, b) = (self.value(&operands[0]), self.value(&operands[1]));
                self.b.int(*op, a, b)
            }
            Expr::Element(index) => {
                let (address, owner) = (self.address(index), self.b.constant(Kind::Owner, 0));
                self.b.load(Cell::I64, address, owner)
            }
        }
    }

    fn truth(&mut self, expr: &Expr) -> Reg {
        let (value, zero) = (self.value(expr), self.b.integer(0));
        self.b.int(Int::Ne, value, zero)
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Assign(to, value) => self.variables[*to] = self.value(value),
            Statement::Store(at, value) => {
                let (value, address) = (self.value(value), self.address(at));
                let owner = self.b.constant(Kind::Owner, 0);
                self.b.store(Cell::I64, address, owner, value);
            }
            Statement::Check(test) => {
                let (test, exit) = (self.truth(test), self.exit());
                self.b.check(test, true, exit);
            }
            Statement::If(test, arms) => {
                let (test, before) = (self.truth(test), self.variables.clone());
                let arms = [0, 1].map(|side| {
                    self.b.open_arm(test, side == 0);
                    arms[side].iter().for_each(|statement| self.statement(statement));
                    self.b.close_arm(std::mem::replace(&mut self.variables, before.clone()))
                });
                self.variables = self.b.branch(test, arms);
            }
            Statement::For(count, index, body, go_on) => {
                let (count, before) = (self.value(count), self.variables.clone());
                let count = self.b.int(Int::Min, count, self.memory[1]);
                let (mut guesses, mut after) = ([Guess::Unchanged; VARIABLES], None);
                while after.is_none() {
                    let turn;
                    (turn, self.variables) = self.b.open_loop(Some(count), &before, &mut guesses);
                    self.variables[*index] = turn;
                    body.iter().for_each(|statement| self.statement(statement));
                    let go_on = self.truth(go_on);
                    after = self.b.close_loop((0, go_on), &self.variables, &mut guesses);
                }
                self.variables = after.unwrap();
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_engine_gives_the_answer_of_the_tree(
        body in blocks(),
        starts in prop::collection::vec(([(); VARIABLES].map(|()| numbers()), [(); SIZE as usize].map(|()| numbers())), 8),
    ) {
        let mut b = Builder::default();
        let mut variables = b.step(ENTER, Vec::new(), &[Kind::Int; VARIABLES + 3]);
        let memory: [Reg; 3] = variables.split_off(VARIABLES).try_into().unwrap();
        b.promise(memory[1], (0, 1 << 56));
        b.expect(memory[2], 8);
        // Only what is in a loop becomes machine code.
        let whole = [Statement::For(Expr::Constant(3), 0, body, Expr::Constant(1))];
        let mut lowering = Lowering { b, variables, memory };
        lowering.statement(&whole[0]);
        lowering.b.step(LEAVE, lowering.variables, &[]);
        let program = lowering.b.finish();
        for (variables, memory) in starts {
            let mut expected = State { variables, memory };
            let outcome = expected.run(&whole).ok_or(Stop::Exit(0));
            for is_interpreted in [true, false] {
                let mut state = State { variables, memory };
                // SAFETY: each index is checked against the size of the memory.
                let ran = unsafe { program.run(&mut state, Options { is_interpreted, ..Options::default() }) };
                prop_assert_eq!((ran, &state), (outcome, &expected), "interpreted: {}", is_interpreted);
            }
        }
        prop_assert_eq!(program.histories()[0].engine, Engine::Native);
    }
}
