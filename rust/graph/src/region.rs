//! Control flow: loops, branches, and the side exits by which compiled code gives way to Python.
//!
//! A *region* is a `for`, a `while` or an `if`. Each *body* is a closed graph: all that it uses is
//! one of its inputs, and so an operand of the region.
//!
//! | Op | Operands | Inputs of a body | Outputs of a body |
//! | --- | --- | --- | --- |
//! | `For` | count, carried, captured | index, carried, captured | go on, carried |
//! | `While` | carried, captured | carried, captured | go on, carried |
//! | `If` | test, the first body's, the second's | captured | results |
//!
//! A `While` runs its body at least once. The region's own value is the first output, which is true
//! for a loop of no turns, and [`Op::Result`] gives the others. An `Int` input takes an `int64`
//! operand. A symbol in the sizes of a carried input or of a result, if nothing has defined it yet,
//! is defined by the array that is there.
//!
//! A value of rank 0 is passed as a copy, and any other by reference. Which arrays share memory may
//! then depend on the data, as after `old, new = new, old`. So a graph with control flow means what
//! its nodes do *in order*, with each write made in place. Versions still pass through regions, but
//! there an [`Op::Store`] only says that an input may have been written.
//!
//! An [`Op::Guard`] that fails is a *side exit*. Its [`Op::Snapshot`] holds the variables as they
//! were at an earlier statement, from which Python runs the rest of the call. Nothing between that
//! statement and the guard has an effect, so nothing that can be seen happens twice.

use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::Arc;

use anyshape_types::{Condition, SymInt, Symbol};

use crate::{Graph, Op};

/// The body of a region. Its constraints hold by construction, as the range of an index does. It has
/// no prologue, layout guard or size warning.
#[derive(Clone, Debug, PartialEq)]
pub struct Body(pub Arc<Graph>);

impl Eq for Body {}

impl Hash for Body {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nodes.len().hash(state);
    }
}

impl Deref for Body {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.0
    }
}

/// What a guard demands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    /// That its second operand, a bool, is true.
    True,
    /// That this holds, and that no part of it overflows or divides by zero.
    Holds(Condition),
    /// That no part of this overflows or divides by zero.
    Fits(SymInt),
}

impl Test {
    /// The symbols in it.
    pub fn symbols(&self) -> Vec<Symbol> {
        match self {
            Self::True => Vec::new(),
            Self::Holds(condition) => condition.expr().symbols().into_iter().collect(),
            Self::Fits(size) => size.symbols().into_iter().collect(),
        }
    }
}

impl Op {
    /// The bodies, if it is a region.
    pub fn bodies(&self) -> &[Body] {
        match self {
            Self::For(body) | Self::While(body) => std::slice::from_ref(body),
            Self::If(bodies) => &bodies[..],
            _ => &[],
        }
    }

    /// Each body, with the position of the operand that goes with its first input. The others
    /// follow in order. The count of a `For` goes with the index.
    pub fn bound_bodies(&self) -> impl Iterator<Item = (&Body, usize)> {
        let first = usize::from(matches!(self, Self::If(_)));
        self.bodies().iter().scan(first, |next, body| {
            Some((body, std::mem::replace(next, *next + body.inputs.len())))
        })
    }

    /// The positions of a loop's carried values among its operands, and among its body's inputs.
    pub fn carried(&self) -> Range<usize> {
        match self {
            Self::For(body) => 1..body.outputs.len(),
            Self::While(body) => 0..body.outputs.len().saturating_sub(1),
            _ => 0..0,
        }
    }

    /// How many values a host call or a region gives. An [`Op::Result`] has each but the first.
    pub fn result_count(&self) -> usize {
        match self {
            Self::Call(call) => call.returns.count(),
            _ => self.bodies().first().map_or(0, |body| body.outputs.len()),
        }
    }

    /// Whether it is one of the ops that only a graph with control flow has.
    pub fn is_control(&self) -> bool {
        let is_scalar = matches!(self, Self::Item(_) | Self::Math(_) | Self::Complex);
        is_scalar || matches!(self, Self::Guard(_) | Self::Snapshot(_)) || !self.bodies().is_empty()
    }
}

impl Graph {
    /// Whether any node [is control](Op::is_control). Any other graph is *flat*.
    pub fn has_control_flow(&self) -> bool {
        self.nodes.iter().any(|(_, node)| node.op.is_control())
    }

    /// Itself and all the bodies in it, at any depth.
    pub fn with_bodies(&self) -> Vec<&Self> {
        let mut graphs = vec![self];
        for position in 0.. {
            let Some(&graph) = graphs.get(position) else { break };
            let bodies = graph.nodes.iter().flat_map(|(_, node)| node.op.bodies());
            graphs.extend(bodies.map(Deref::deref));
        }
        graphs
    }
}
