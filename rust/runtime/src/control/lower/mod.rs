//! Lowering a graph with control flow to a register program.
//!
//! Each body is walked in order. Work on scalars and single elements becomes instructions. Work on
//! whole arrays joins the *open piece*, which is closed when something else needs its results.
//!
//! Invariant: the program reaches no memory outside an array, whatever the graph claims. The sizes
//! of a descriptor are the real ones, and each index is checked against them unless the builder
//! proves it from the checks before. A body's constraints only simplify expressions.

mod arrays;
mod calls;
mod draws;
mod elements;
mod entry;
mod independence;
mod pieces;
mod regions;
mod scalars;
mod sizes;
mod small;
mod ufuncs;
mod value;
mod watch;

use anyshape_graph::{Graph, Node, NodeId, Op, Origin, PerNode, VerifyError};
use anyshape_native::{Builder, Exit, ExitBlock, Guess, Program, Reg};
use anyshape_types::{Constraints, Symbol};
use independence::Accesses;
use indexmap::IndexSet;
use pieces::{OpenPiece, Roles};
use rustc_hash::{FxHashMap, FxHashSet};
use value::{Classes, Value};
use watch::Watch;

use super::cut::Uses;
use super::piece::Toolkit;
use super::step::{Step, Stop, Table};
use crate::CompileError;
use crate::formula::Symbols;

type Result<T> = std::result::Result<T, CompileError>;

/// A line of a plan's description.
pub enum Line {
    Text(String),
    /// A loop's name and line. Its position in the outline is its label in the program.
    Loop(&'static str, Origin),
    /// The steps of the piece of this number.
    Piece(usize),
}

pub struct Lowered {
    pub program: Program,
    pub steps: Vec<Step>,
    pub stops: Vec<Stop>,
    /// The graph of each piece.
    pub cuts: Vec<Graph>,
    pub tables: Vec<Table>,
    /// Each line, with its depth.
    pub outline: Vec<(usize, Line)>,
    /// The numbers of the symbols that are sizes of small arrays, and have not been fixed.
    pub small_sizes: Vec<usize>,
}

/// What all the bodies of a graph add to.
#[derive(Default)]
struct Shared {
    builder: Builder,
    steps: Vec<Step>,
    stops: IndexSet<Stop>,
    cuts: Vec<Graph>,
    tables: Vec<Table>,
    outline: Vec<(usize, Line)>,
    classes: Classes,
    /// The number of arguments, whose owners come before those of the tables.
    arguments: usize,
    /// The floats of the prologue.
    floats: Vec<Reg>,
    /// The address of the memory for small temporaries.
    arena: Option<Reg>,
    accesses: Accesses,
    /// The register of each symbol that a call gives.
    given: Vec<Reg>,
    /// The sizes of small arrays.
    small_sizes: FxHashSet<Reg>,
    /// What is guessed of the values that each loop carries, by the address of its body.
    guesses: FxHashMap<*const Graph, Vec<Guess>>,
}

/// What a body takes over from the one around it.
#[derive(Clone, Default)]
struct Scope {
    symbols: FxHashMap<Symbol, Reg>,
    /// What sizes are simplified by.
    known: Constraints,
    /// Whether that is contradictory, so that no run comes this far.
    is_unreachable: bool,
    is_in_loop: bool,
    depth: usize,
}

/// The lowering of one body, or of the top level.
struct Body<'a> {
    shared: &'a mut Shared,
    toolkit: &'a Toolkit,
    graph: &'a Graph,
    uses: &'a Uses,
    roles: &'a Roles,
    scope: Scope,
    /// The value of each node that is worked out where it stands.
    values: PerNode<Option<Value>>,
    /// All the values of the last host call or region.
    results: Vec<Value>,
    snapshots: FxHashMap<NodeId, ExitBlock>,
    piece: OpenPiece,
    watch: Watch,
}

/// The program for calls in which the symbols of these numbers are `fixed` at these values.
pub fn lower(
    graph: &Graph,
    symbols: &Symbols,
    toolkit: &Toolkit,
    fixed: &[(usize, i64)],
) -> Result<Lowered> {
    let mut shared = Shared { arguments: graph.inputs.len(), ..Shared::default() };
    let scope = Scope { known: graph.constraints.clone(), ..Scope::default() };
    Body::lower(&mut shared, toolkit, (graph, scope), |body| body.top_level(symbols, fixed))?;
    let is_small = |&number: &usize| {
        let register = shared.given[number];
        shared.small_sizes.contains(&register) && shared.builder.value(register).is_none()
    };
    let small_sizes = (0..symbols.len()).filter(is_small).collect();
    let Shared { builder, mut steps, stops, cuts, tables, outline, classes, .. } = shared;
    for step in &mut steps {
        let own = match step {
            Step::Piece { classes, .. } => &mut classes[..],
            Step::Box(_, class)
            | Step::New(_, _, class)
            | Step::Zeros(_, _, class)
            | Step::Matrix(.., class) => std::slice::from_mut(class),
            _ => &mut [],
        };
        own.iter_mut().for_each(|class| class.is_seen = classes.is_seen(*class));
    }
    let (program, stops) = (builder.finish(), stops.into_iter().collect());
    Ok(Lowered { program, steps, stops, cuts, tables, outline, small_sizes })
}

fn invalid(node: NodeId, rule: &'static str) -> CompileError {
    VerifyError { node, rule, within: Vec::new() }.into()
}

impl Body<'_> {
    fn lower<T>(
        shared: &mut Shared,
        toolkit: &Toolkit,
        (graph, scope): (&Graph, Scope),
        work: impl FnOnce(&mut Body<'_>) -> Result<T>,
    ) -> Result<T> {
        let uses = &Uses::new(graph);
        let (roles, values) = (&Roles::new(graph, uses), PerNode::filled(graph.nodes.len(), None));
        let (results, snapshots, piece, watch) = Default::default();
        work(&mut Body {
            shared,
            toolkit,
            graph,
            uses,
            roles,
            scope,
            values,
            results,
            snapshots,
            piece,
            watch,
        })
    }

    /// The builder.
    fn b(&mut self) -> &mut Builder {
        &mut self.shared.builder
    }

    fn add_step(&mut self, step: Step) -> u32 {
        self.shared.steps.push(step);
        self.shared.steps.len() as u32 - 1
    }

    fn exit(&mut self, block: Option<ExitBlock>, stop: Stop) -> Exit {
        Exit { block, tag: self.shared.stops.insert_full(stop).0 as u32 }
    }

    /// The exit for a check on `node` that no right graph can fail.
    fn fault(&mut self, node: NodeId) -> Exit {
        self.exit(None, Stop::OutOfBounds(self.graph.origin(node).clone()))
    }

    fn note(&mut self, text: &str, node: NodeId) {
        let line = Line::Text(format!("{text}  # {}", self.graph.origin(node)));
        self.shared.outline.push((self.scope.depth, line));
    }

    /// Lowers all the nodes, given the value of each input.
    fn nodes(&mut self, inputs: &[Option<Value>]) -> Result<()> {
        let mut size_warnings: Vec<_> = self.graph.size_warnings.iter().collect();
        for (id, node) in self.graph.nodes.iter() {
            let place =
                |origin: anyshape_graph::OriginId| self.graph.origins[origin.index()].place();
            let is_here = |warning: &mut &anyshape_graph::SizeWarning| {
                !super::cut::is_lazy(&node.op) && place(warning.origin) == place(node.origin)
            };
            for warning in size_warnings.extract_if(.., is_here).collect::<Vec<_>>() {
                self.warn_of_size(warning)?;
            }
            if let Op::Input(position) = node.op {
                let value = inputs.get(position).cloned().flatten();
                self.define(id, value.ok_or_else(|| invalid(id, "no such array input"))?)?;
            } else if !self.starts_array(id, node)? && !self.joins_piece(id, node)? {
                self.node(id, node)?;
            }
        }
        size_warnings.into_iter().try_for_each(|warning| self.warn_of_size(warning))?;
        self.settle(self.graph.nodes.len())
    }

    fn node(&mut self, id: NodeId, node: &Node) -> Result<()> {
        let value = match &node.op {
            Op::Constant(_) | Op::Number(_) if self.roles.is_written[id] => self.scalar(id)?.into(),
            op if super::cut::is_lazy(op) => return Ok(()),
            Op::Guard(test) => return self.guard(id, test),
            Op::Update(path) => return self.write_element(id, path),
            Op::Call(_) | Op::For(_) | Op::While(_) | Op::If(_) => {
                if matches!(&node.op, Op::Call(call) if call.is_silent()) {
                    self.close_piece(id.index())?;
                    self.hold_warnings();
                } else {
                    self.settle(id.index())?;
                }
                self.results = match &node.op {
                    Op::Call(call) => self.call(id, call)?,
                    Op::If(arms) => self.branch(id, arms)?,
                    op => self.repeat(id, &op.bodies()[0])?,
                };
                return if node.op.is_write() { Ok(()) } else { self.result(id, id, 0) };
            }
            Op::Result(position) => return self.result(id, node.operands[0], *position),
            Op::Gather(axes) => self.gather(id, *axes)?.into(),
            _ => self.compute(id, node)?.into(),
        };
        self.define(id, value)
    }

    /// Defines `id` as one of the values of the host call or region `source`.
    fn result(&mut self, id: NodeId, source: NodeId, position: usize) -> Result<()> {
        let value =
            self.results.get(position).cloned().ok_or_else(|| invalid(id, "no such result"))?;
        let exit = match &self.graph.nodes[source].op {
            Op::Call(call) => self.exit(None, Stop::Misdeclared(call.short_name().into())),
            _ => self.fault(id),
        };
        let value = self.declare(value, self.graph.nodes[id].dims(), exit)?;
        let value = self.own(id, value);
        self.define(id, value)
    }

    /// Finishes all that is pending, before the node at `position` does something that can be seen.
    fn settle(&mut self, position: usize) -> Result<()> {
        self.close_piece(position)?;
        self.give_warnings();
        Ok(())
    }
}
