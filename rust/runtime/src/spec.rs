//! What a call must satisfy for a graph to be right for it.
//!
//! For `graph(%x: float64[n], %y: float64[n], alpha: float)` with `guard n >= 1`, admitting a call
//! checks the dtypes and ranks, takes `n` from `x`, checks that `y` agrees, runs the prologue on
//! `alpha`, and evaluates the guard. If an input is written, it must also overlap no other.

use anyshape_graph::{FloatId, FloatOp, Graph, InputKind, Statement, exact_float, truncate};
use anyshape_kernels::fp::Mode;
use anyshape_types::{Comparison, DType, SymInt, Symbol};
use smallvec::SmallVec;

use crate::formula::{SizeFormula, Symbols};
use crate::overlap::{ArrayRange, find_overlap, meet};
use crate::{Argument, CompileError, HostArray};

/// So many written arrays are quicker to compare with all the others than to sort among them.
const FEW_WRITTEN: usize = 3;

/// A graph's signature and guards, in a form that is quick to check.
#[derive(Debug)]
pub struct ArgumentSpec {
    pub(crate) symbols: Symbols,
    inputs: Vec<Expected>,
    /// The sizes that define no symbol: the input, the axis, and what its size must be.
    derived_sizes: Vec<(usize, usize, SizeFormula)>,
    prologue: Vec<CompiledStatement>,
    /// Each formula compares so with zero.
    conditions: Vec<(SizeFormula, Comparison)>,
    written: Vec<usize>,
    /// Constants were folded, and kernels chosen, in this mode.
    mode: Mode,
}

#[derive(Debug)]
enum Expected {
    /// The dtype, and for each axis whether its size defines the next symbol.
    Array(DType, SmallVec<[bool; 8]>),
    Int,
    Float,
}

/// A [`Statement`] whose ints are formulas.
#[derive(Debug)]
enum CompiledStatement {
    Input(usize),
    Constant(f64),
    FromInt(SizeFormula),
    Apply(FloatOp, [FloatId; 2]),
    Truncate(FloatId),
    Compare(FloatId, Comparison, FloatId, bool),
    Pin(FloatId, f64),
    Raises(FloatOp, [FloatId; 2]),
}

/// The Python numbers of one call.
#[derive(Debug, Default)]
pub struct Scalars {
    /// The value of each symbol that is known so far.
    pub(crate) symbols: SmallVec<[i64; 16]>,
    /// The value of each statement of the prologue.
    pub floats: SmallVec<[f64; 16]>,
}

/// The first reason why a graph is not right for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// The number of arguments.
    Count,
    /// The type of the input at this position.
    Type(usize),
    /// The thread's way of rounding, or of treating subnormal numbers.
    Mode,
    /// The statement of the prologue.
    Statement(FloatId),
    /// One of the constraints.
    Condition,
    /// The layout guard at this position.
    Layout(usize),
    /// The input at this position is written, but cannot be.
    ReadOnly(usize),
    /// The first input is written, and may share memory with the second, or with itself.
    Overlap(usize, usize),
}

impl ArgumentSpec {
    /// The spec of `graph`.
    pub fn new(graph: &Graph) -> Result<Self, CompileError> {
        let mut symbols = Symbols::default();
        let mut derived = Vec::new();
        let mut inputs = Vec::new();
        for (position, input) in graph.inputs.iter().enumerate() {
            inputs.push(match &input.kind {
                InputKind::Array(ty) => {
                    let (dtype, dims) =
                        ty.scalar_type().zip(ty.dims()).ok_or(CompileError::Untyped)?;
                    let defines = dims.iter().enumerate().map(|(axis, dim)| {
                        let defines = dim.as_symbol().is_some_and(|symbol| symbols.define(symbol));
                        derived.extend((!defines).then_some((position, axis, dim)));
                        defines
                    });
                    Expected::Array(dtype, defines.collect())
                }
                InputKind::Int(symbol) if symbols.define(symbol) => Expected::Int,
                InputKind::Int(_) => return Err(CompileError::Untyped),
                InputKind::Float => Expected::Float,
            });
        }
        for (statement, _) in &graph.prologue {
            if let Statement::Truncate(_, symbol) = statement {
                symbols.define(symbol);
            }
        }
        let compile = |size: &SymInt| symbols.compile(size).map_err(CompileError::Undefined);
        let derived_sizes =
            derived.into_iter().map(|(input, axis, dim)| Ok((input, axis, compile(dim)?)));
        let prologue = graph.prologue.iter().map(|(statement, _)| {
            Ok(match *statement {
                Statement::Input(position) => CompiledStatement::Input(position),
                Statement::Constant(value) => CompiledStatement::Constant(value),
                Statement::FromInt(ref value) => CompiledStatement::FromInt(compile(value)?),
                Statement::Apply(op, operands) => CompiledStatement::Apply(op, operands),
                Statement::Truncate(float, _) => CompiledStatement::Truncate(float),
                Statement::Compare(a, comparison, b, outcome) => {
                    CompiledStatement::Compare(a, comparison, b, outcome)
                }
                Statement::Pin(float, value) => CompiledStatement::Pin(float, value),
                Statement::Raises(op, operands) => CompiledStatement::Raises(op, operands),
            })
        });
        let conditions = graph.constraints.conditions();
        let conditions =
            conditions.map(|condition| Ok((compile(condition.expr())?, condition.comparison())));
        Ok(Self {
            inputs,
            derived_sizes: derived_sizes.collect::<Result<_, CompileError>>()?,
            prologue: prologue.collect::<Result<_, CompileError>>()?,
            conditions: conditions.collect::<Result<_, CompileError>>()?,
            written: graph.written_inputs(),
            mode: Mode::current(),
            symbols,
        })
    }

    /// Checks `arguments`, and works out the call's Python numbers in `scalars`.
    pub fn admit<A: HostArray>(
        &self,
        arguments: &[Argument<A>],
        scalars: &mut Scalars,
    ) -> Result<(), Mismatch> {
        scalars.symbols.clear();
        scalars.floats.clear();
        self.check_types(arguments, scalars)?;
        if Mode::current() != self.mode {
            return Err(Mismatch::Mode);
        }
        for (index, step) in self.prologue.iter().enumerate() {
            let value =
                step.run(arguments, scalars).ok_or(Mismatch::Statement(FloatId::new(index)))?;
            scalars.floats.push(value);
        }
        for (formula, comparison) in &self.conditions {
            if !formula.evaluate(&scalars.symbols).is_some_and(|value| comparison.holds(value, 0)) {
                return Err(Mismatch::Condition);
            }
        }
        if self.written.is_empty() { Ok(()) } else { self.check_writable(arguments) }
    }

    /// The value of each symbol that `scalars` holds.
    pub fn symbol_values<'a>(
        &'a self,
        scalars: &'a Scalars,
    ) -> impl Iterator<Item = (&'a Symbol, i64)> {
        self.symbols.iter().zip(scalars.symbols.iter().copied())
    }

    /// The graph takes each input for memory of its own, which matters only once one is written.
    fn check_writable<A: HostArray>(&self, arguments: &[Argument<A>]) -> Result<(), Mismatch> {
        let header = |position: usize| arguments[position].array().map(A::header);
        let bounds = |position| header(position).map_or(0..0, |array| array.footprint().bounds());
        let mut needs_search = self.written.len() > FEW_WRITTEN;
        for &input in &self.written {
            let written = header(input).ok_or(Mismatch::Type(input))?;
            if !written.writable {
                return Err(Mismatch::ReadOnly(input));
            }
            if written.footprint().may_overlap_itself() {
                return Err(Mismatch::Overlap(input, input));
            }
            if !needs_search {
                let own = written.footprint().bounds();
                needs_search =
                    (0..arguments.len()).any(|other| other != input && meet(&own, &bounds(other)));
            }
        }
        if needs_search { self.check_apart(arguments) } else { Ok(()) }
    }

    #[inline(never)]
    fn check_apart<A: HostArray>(&self, arguments: &[Argument<A>]) -> Result<(), Mismatch> {
        let mut written = self.written.iter().peekable();
        let ranges = arguments.iter().enumerate().filter_map(|(position, argument)| {
            let is_written = written.next_if_eq(&&position).is_some();
            Some(ArrayRange::new(position, argument.array()?.header().footprint(), is_written))
        });
        let overlap = find_overlap(&mut ranges.collect::<SmallVec<[_; 8]>>());
        overlap.map_or(Ok(()), |(input, other)| Err(Mismatch::Overlap(input, other)))
    }

    fn check_types<A: HostArray>(
        &self,
        arguments: &[Argument<A>],
        scalars: &mut Scalars,
    ) -> Result<(), Mismatch> {
        if arguments.len() != self.inputs.len() {
            return Err(Mismatch::Count);
        }
        for (position, pair) in self.inputs.iter().zip(arguments).enumerate() {
            match pair {
                (Expected::Array(dtype, defines), Argument::Array(array)) => {
                    let header = array.header();
                    if header.dtype != *dtype || header.dims.len() != defines.len() {
                        return Err(Mismatch::Type(position));
                    }
                    for (&size, _) in header.dims.iter().zip(defines).filter(|pair| *pair.1) {
                        scalars.symbols.push(size as i64);
                    }
                }
                (Expected::Int, Argument::Int(value)) => scalars.symbols.push(*value),
                (Expected::Float, Argument::Float(_)) => {}
                _ => return Err(Mismatch::Type(position)),
            }
        }
        for (position, axis, formula) in &self.derived_sizes {
            let size = arguments[*position].array().map(|array| array.header().dims[*axis] as i64);
            if size != formula.evaluate(&scalars.symbols) {
                return Err(Mismatch::Type(*position));
            }
        }
        Ok(())
    }
}

impl<A> Argument<A> {
    /// The array, if it is one.
    pub fn array(&self) -> Option<&A> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }
}

impl CompiledStatement {
    /// The step's value, which is 0 for one that only checks, or `None` if it refuses the call.
    fn run<A>(&self, arguments: &[Argument<A>], scalars: &mut Scalars) -> Option<f64> {
        let float = |id: &FloatId| scalars.floats[id.index()];
        let check = |holds: bool| holds.then_some(0.0);
        match self {
            Self::Input(position) => match arguments[*position] {
                Argument::Float(value) => Some(value),
                _ => None,
            },
            Self::Constant(value) => Some(*value),
            Self::FromInt(formula) => exact_float(formula.evaluate(&scalars.symbols)?),
            Self::Apply(op, [a, b]) => op.apply(float(a), float(b)),
            Self::Compare(a, comparison, b, outcome) => {
                check(comparison.holds(float(a), float(b)) == *outcome)
            }
            Self::Pin(id, value) => check(float(id).to_bits() == value.to_bits()),
            Self::Raises(op, [a, b]) => check(op.apply(float(a), float(b)).is_none()),
            Self::Truncate(id) => {
                let value = truncate(float(id))?;
                scalars.symbols.push(value);
                Some(0.0)
            }
        }
    }
}
